"""What an export wrote, what it takes on a chip, and what it cost in accuracy."""

from dataclasses import dataclass
from pathlib import Path

from netwright.core.text import counted, quoted
from netwright.export.simulator import AccuracyLoss, TargetLoss


@dataclass(frozen=True)
class Report:
    """Print it for a summary. Sizes are for C, and the loss for integer C; or else None."""

    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    loss: AccuracyLoss | None = None
    checked_on: str | None = None  # "probe points" or "data"

    def __str__(self) -> str:
        return "\n".join([*self.lines(), *(f"Note: {note}" for note in self.notes)])

    def lines(self) -> list[str]:
        """All but the notes."""
        facts = {"Wrote": ", ".join(map(str, self.files))}
        if self.flash_bytes is not None:
            facts["Flash"] = (
                f"about {self.flash_bytes:,} bytes on a Cortex-M0, library routines included"
            )
            facts["RAM"] = f"about {self.ram_bytes:,} bytes, stack included"
        if (loss := self.loss) is not None:
            rows = counted(loss.n_rows, "row") + " of data"
            facts["Checked on"] = (
                rows if self.checked_on == "data" else f"{loss.n_rows:,} probe points"
            )
            facts["Accuracy lost"] = describe_difference(loss)
            if loss.changed is not None:
                facts["Class changed"] = f"in {loss.changed:.2%} of them"
            if loss.errors is not None:
                facts["Error"] = _describe_errors(*loss.errors, classifies=loss.changed is not None)
        lines = [f"{name + ':':<15}{value}" for name, value in facts.items()]
        return lines + [_describe_target(each) for each in (loss.targets if loss else ())]


def _describe_target(loss: TargetLoss) -> str:
    unit = f" {loss.unit}" if loss.unit else ""
    text = (
        f"In its units:  {quoted(loss.name)} moves by {loss.difference:.2g}{unit}, and at worst by "
        f"{loss.worst:.2g}{unit} where it is {loss.worst_at:.7g}"
    )
    if loss.errors:
        before, after = loss.errors
        text += f"; its error of {before:.4g}{unit} is now {after:.4g}"
    return text


def describe_difference(loss: AccuracyLoss) -> str:
    sizes = f"{100 * loss.difference:.2g}%"
    if loss.changed is None:
        return f"outputs move by {sizes} of the target's spread (at worst {100 * loss.worst:.2g}%)"
    return f"class outputs move by {loss.difference:.2g} (at worst {loss.worst:.2g})"


def _describe_errors(before: float, after: float, *, classifies: bool) -> str:
    if classifies:
        return f"{before:.2%} wrong, now {after:.2%} ({100 * (after - before):+.2f} points)"
    growth = f" ({after / before - 1:+.2%})" if before else ""
    return f"{before:.4g} of the target's spread, now {after:.4g}{growth}"

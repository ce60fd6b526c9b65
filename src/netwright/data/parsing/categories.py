"""Labels: which spellings are one category, which mean "missing", and which are too rare."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

import polars as pl

from netwright.core.errors import DataError
from netwright.core.models.schema import Column
from netwright.core.models.spellings import FORMS, MISSING, digest, folded, tidied
from netwright.core.text import counted, listed, quoted
from netwright.data.limits import MAX_CATEGORIES

_REAL_WORDS = {"none", "nil", "missing", "--", "---"}  # As in "coating: none", or a rating.
_MIN_POOL_ROWS = 5  # Every new label gets the effect of the pool, so that must not be noise.


def as_labels(values: pl.Series) -> pl.Series:
    """Any column as text, in which the number 3 is "3" whether it was an integer or a float."""
    if values.dtype == pl.Duration:
        values = values.dt.total_seconds(fractional=True)
    if values.dtype.is_float():
        return (values.fill_nan(None) + 0.0).cast(pl.String).str.strip_suffix(".0")
    try:
        return values.cast(pl.String)
    except pl.exceptions.PolarsError:
        kind = values.dtype.base_type()
        raise DataError(
            f"column {quoted(values.name)} holds {kind} cells, not numbers or text"
        ) from None


def tally(text: pl.Series) -> pl.DataFrame:
    """Each different label, and the number of cells that hold it."""
    return text.to_frame("label").lazy().group_by("label").len("count").drop_nulls().collect()


def unify(text: pl.Series) -> tuple[pl.Series, list[str]]:
    """A column with one spelling for each category and null for missing cells, and notes."""
    meant, notes = _meanings(text.name, dict(tally(text).iter_rows()))
    notes += _respelling_notes(text.name, meant, set(meant.values()))
    changes = {old: new for old, new in meant.items() if new != old}
    return (text.replace(changes) if changes else text), notes


def learn(name: str, tallied: pl.DataFrame, *, required: bool) -> tuple[Column | None, list[str]]:
    """The categories of a column, or None if it has none to learn from; and notes."""
    unusable = [f"Left out {quoted(name)}: it looks like identifiers or free text."]
    if (n_distinct := tallied.height) > MAX_CATEGORIES:
        if not required and 2 * (tallied["count"] == 1).sum() > n_distinct:
            return None, unusable
        raise DataError(
            f"column {quoted(name)} has {n_distinct:,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Merge some, or leave the column out with `ignore=`."
        )
    written = dict(tallied.iter_rows())
    meant, notes = _meanings(name, written)
    counts: Counter[str] = Counter()
    for label, category in meant.items():
        if category is not None:
            counts[category] += written[label]
    if not counts:
        return None, [f"Left out {quoted(name)}: it is empty."]
    fewest = min(5, max(2, counts.total() / 100))
    repeated = {label for label, count in counts.items() if count > 1}
    kept = {label for label in repeated if counts[label] >= fewest}
    if sum(counts[label] for label in kept) < 0.2 * counts.total():
        if not required:
            return None, unusable
        kept = repeated
    elif len(counts) == len(kept) + 1:
        kept = repeated  # A pool of one label would only hide its name.
    if not kept:
        return None, [f"Left out {quoted(name)}: no label in it occurs twice."]
    notes += _respelling_notes(name, meant, kept)
    n_rare_rows = counts.total() - sum(counts[label] for label in kept)
    has_pool = n_rare_rows >= _MIN_POOL_ROWS
    if n_rare_rows:
        rare = counted(len(counts) - len(kept), "rare category is", "rare categories are")
        notes.append(f"In {quoted(name)}, {rare} {'pooled' if has_pool else 'read as unknown'}.")
    return Column(name, "category", tuple(sorted(kept)), has_pool), notes


def encode(column: Column, text: pl.Series, labels: pl.Series) -> pl.Series:
    """The code of each cell, given the different labels. That of a missing cell is null."""
    values = pl.Series(codes_of(column, labels.to_list()), dtype=pl.Float64)
    positions = pl.first().cast(pl.Enum(labels)).to_physical()
    return text.to_frame().lazy().select(pl.lit(values).gather(positions)).collect().to_series()


def codes_of(column: Column, labels: Sequence[str]) -> list[float | None]:
    """The code of each label. Exact matches come first, then ever looser unambiguous ones."""
    exact = {label: float(code) for code, label in enumerate(column.labels)}
    found: dict[str, float | None] = {label: exact[label] for label in labels if label in exact}
    for form_name, form in FORMS.items():
        if not (unmatched := [label for label in labels if label not in found]):
            break
        named, hidden = defaultdict(set), defaultdict(set)
        for code, label in enumerate(column.categories):
            named[form(label)].add(code)
        for fingerprint, code in column.digests:
            hidden[fingerprint].add(code)
        for label in unmatched:
            options: set[int] = set()
            if (value := form(label)) is not None:
                options |= named[value]
                if hidden:
                    options |= hidden[digest(column.name, form_name, value)]
            if len(options) == 1:
                found[label] = float(options.pop())
            elif form_name == "caseless" and folded(label) in MISSING:
                found[label] = None
    return [found.get(label, column.unknown_code) for label in labels]


def _meanings(name: str, written: Mapping[str, int]) -> tuple[dict[str, str | None], list[str]]:
    """The category that each label stands for, or None if it is missing; and notes."""
    counts: Counter[str] = Counter()
    for label, count in written.items():
        counts[tidied(label)] += count
    missing = {label for label in counts if _means_missing(label, counts)}
    usual = _usual_spellings({label: n for label, n in counts.items() if label not in missing})

    notes = []
    if spelt_missing := sorted(missing - {""}):
        notes.append(f"In {quoted(name)}, {listed(spelt_missing)} is read as missing.")
    if "NA" in usual:
        notes.append(f"In {quoted(name)}, 'NA' is read as a category, not as missing.")
    return {label: usual.get(tidied(label)) for label in written}, notes


def _respelling_notes(
    name: str, meant: Mapping[str, str | None], named: Container[str | None]
) -> list[str]:
    """Notes are saved with a model, so they show only the categories that it names anyway."""
    strays = {tidied(old): new for old, new in meant.items() if new not in (None, tidied(old))}
    shown = sorted(old for old, new in strays.items() if new in named)
    if not shown:
        return []
    more = f", and likewise {len(strays) - 1} more" if len(strays) > 1 else ""
    return [f"In {quoted(name)}, {quoted(shown[0])} is read as {quoted(strays[shown[0]])}{more}."]


def _means_missing(label: str, counts: Counter[str]) -> bool:
    if (
        label.lower() not in MISSING
        or label.lower() in _REAL_WORDS
        or label in ("Na", "Nan", "Nat")
    ):
        return False
    others = [other for other in counts if other.lower() not in MISSING]
    if label == "-":
        return not any(other.startswith("+") for other in others)
    if label == "NA" and others:
        among_codes = all(other.isupper() and 2 <= len(other) <= 5 for other in others)
        return not (among_codes or counts[label] >= 0.15 * counts.total())
    return True


def _usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """The commonest spelling of each label, unless case carries meaning in this column."""
    groups = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        groups[folded(label)].append(label)
    for spellings in groups.values():
        if len(spellings) > 1 and _look_like_symbols(spellings):
            first, second = (counts[label] for label in spellings[:2])
            if len(groups) == 1 or second >= max(2, first / 5):
                return {label: label for label in counts}
    return {label: spellings[0] for spellings in groups.values() for label in spellings}


def _look_like_symbols(spellings: Iterable[str]) -> bool:
    """Whether case seems to matter, as in Aa, Co and AaBb, but not in Steel, STEEL and No."""
    return any(
        (len(label) <= 2 and label.lower() not in ("no", "ok", "on"))
        or label not in (label.lower(), label.upper(), label.title(), label.capitalize())
        for label in spellings
    )

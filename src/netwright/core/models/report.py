"""The report of a fit, which a model stores: its description, scores, history and notes."""

import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Literal, Self, cast, get_args

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.models.model import read_score, read_texts, require_agreement
from netwright.core.models.storage import Json, TensorStore
from netwright.core.networks.layers import Activation, CustomActivation, Dense, Periodic, Piecewise
from netwright.core.networks.network import Network
from netwright.core.results import figure
from netwright.core.text import counted, listed

History = dict[str, Doubles]  # Columns of equal length, by name.
HISTORY = ("member", "epoch", "loss", "validation_loss")  # The columns that every history has.
_OUTLIERS = "Left out as outliers, with a value far from all others: {}."


@dataclass(frozen=True)
class Description:
    """A model in words."""

    parts: tuple[str, ...]  # One for each kind of network in the ensemble.
    later: str = ""  # How it was last trained further, if it was.

    @classmethod
    def of(cls, text: str) -> Self:
        return cls((text,))

    @property
    def lines(self) -> list[str]:
        *first, last = self.parts
        return [*first, f"{last}; {self.later}" if self.later else last]

    def __str__(self) -> str:
        return " + ".join(self.lines)


def outlier_note(row_numbers: Sequence[int]) -> str:
    """The note on the outliers in these rows of a file."""
    return _OUTLIERS.format(f"row {listed(row_numbers, 10, str)}")


_FEATURES = {Piecewise: "piecewise-linear", Periodic: "periodic"}


def hidden_activation(network: Network) -> str:
    """The name of the units after the first dense layer."""
    for layer, following in itertools.pairwise(network.layers):
        is_link = isinstance(following, Activation) and following.name == "exp"
        if (
            not is_link
            and isinstance(layer, Dense)
            and isinstance(following, Activation | CustomActivation)
        ):
            return following.name if isinstance(following, Activation) else "custom"
    return "linear"


def describe_networks(networks: Sequence[Network]) -> str:
    """Networks of one shape, such as "6 networks of 8-64-1 silu"."""
    network = networks[0]
    count = "1 network" if len(networks) == 1 else f"{len(networks)} networks"
    text = f"{count} of {'-'.join(map(str, network.sizes))} {hidden_activation(network)}"
    features = [_FEATURES[type(layer)] for layer in network.layers if type(layer) in _FEATURES]
    return f"{text} with {' and '.join(features)} features" if features else text


Metric = Literal["r2", "accuracy", "d2"]  # D² is R² for a quantile's loss.


@dataclass(frozen=True)
class Validation:
    """How well a model does out of sample, and how that was found."""

    method: str = "not scored: every row was used for training"
    score: float | None = None  # Averaged over the targets.
    linear_score: float | None = None  # That of a linear model, on the same rows.
    _: KW_ONLY
    metric: Metric = "r2"
    describes: str = "new rows"  # The future rows for which the score holds.
    target_scores: tuple[float, ...] = ()  # The score of each target.
    rmse: tuple[float, ...] = ()  # Each target's root mean square error, in its own units.
    cost: float | None = None  # The mean cost of a row, under a cost matrix.
    score_with_outliers: float | None = None  # If any rows were left out.

    def headline(self) -> str:
        """The score in a few words."""
        if self.score is None:
            return self.method
        if self.metric == "accuracy":
            accuracy = f"accuracy {self.score:.1%}"
            return accuracy if self.cost is None else f"cost {figure(self.cost)} a row, {accuracy}"
        shown = f"{self.score:.3f}" if self.score > -100 else "below -100"
        score = f"{'R²' if self.metric == 'r2' else 'D²'} {shown}"
        return f"typical error {figure(self.rmse[0])}, {score}" if len(self.rmse) == 1 else score

    @classmethod
    def from_json(cls, data: Json) -> Self:
        method, describes, metric = read_texts([data["method"], data["describes"], data["metric"]])
        require_agreement(metric in get_args(Metric), "records")
        return cls(
            method,
            read_score(data["score"]),
            read_score(data["linear_score"]),
            metric=cast(Metric, metric),
            describes=describes,
            target_scores=tuple(map(float, data["target_scores"])),
            rmse=tuple(map(float, data["rmse"])),
            cost=read_score(data["cost"]),
            score_with_outliers=read_score(data["score_with_outliers"]),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class FitReport:
    """The record of a table's fit."""

    description: Description
    history: History
    stop_reasons: tuple[str, ...] = ()
    validation: Validation = field(default_factory=Validation)
    other_validations: tuple[Validation, ...] = ()  # Scores for other kinds of new row.
    outlier_rows: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    outlier_note: str = ""  # Kept apart, so that a command can renumber its rows as in the file.
    notes: tuple[str, ...] = ()  # What was left out, guessed or found.
    size_history: History | None = None  # The sizes that a design function tried.

    def unscored(self, reason: str) -> Self:
        return replace(self, validation=Validation(reason), other_validations=())

    def with_outliers(self, rows: Indices) -> Self:
        """The report with these positions in X, and a note that names them."""
        which = f"{counted(len(rows), 'row')} ({listed(rows.tolist(), 10, str)}, counting from 0)"
        return replace(
            self, outlier_rows=rows, outlier_note=_OUTLIERS.format(which) if len(rows) else ""
        )

    def in_file(self, row_numbers: Sequence[int]) -> Self:
        """The report with a file's own numbers for the outliers in its note."""
        if not len(row_numbers):
            return self
        return replace(self, outlier_note=outlier_note(row_numbers))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    @property
    def score_notes(self) -> list[str]:
        """Notes on the further scores: for other kinds of new row, and with the outliers."""
        notes, validation = [], self.validation
        if self.other_validations:
            answers = (validation, *self.other_validations)
            notes.append(" ".join(f"For {each.describes}: {each.headline()}." for each in answers))
        if (score := validation.score_with_outliers) is not None:
            with_them = Validation(score=score, metric=validation.metric)
            notes.append(f"With the outliers counted too: {with_them.headline()}.")
        return notes

    def to_json(self, tensors: TensorStore) -> Json:
        return {
            "recipe": {"parts": self.description.parts, "later": self.description.later},
            "history": tensors.put_columns(self.history),
            "stop_reasons": self.stop_reasons,
            "validations": [asdict(each) for each in (self.validation, *self.other_validations)],
            "wild_rows": tensors.put(self.outlier_rows),
            "outlier_note": self.outlier_note,
            "notes": self.notes,
            "sizes": self.size_history and tensors.put_columns(self.size_history),
        }

    @classmethod
    def from_json(cls, header: Json, tensors: TensorStore) -> Self:
        recipe, history = header["recipe"], tensors.get_columns(header["history"])
        later, outlier_note = read_texts([recipe["later"], header["outlier_note"]])
        require_agreement(parts := read_texts(recipe["parts"]), "texts")
        validation, *others = map(Validation.from_json, header["validations"])
        return cls(
            description=Description(parts, later),
            history={name: history[name] for name in dict.fromkeys([*HISTORY, *history])},
            stop_reasons=read_texts(header["stop_reasons"]),
            validation=validation,
            other_validations=tuple(others),
            outlier_rows=tensors.get(header["wild_rows"], np.intp),
            outlier_note=outlier_note,
            notes=read_texts(header["notes"]),
            size_history=tensors.get_columns(header["sizes"]) if header["sizes"] else None,
        )

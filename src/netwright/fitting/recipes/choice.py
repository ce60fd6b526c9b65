"""The automatic recipe's choice of model: a constant, a linear or quadratic formula, or a mix."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles
from netwright.engine.objectives.losses import FLOOR
from netwright.fitting.drift import is_spurious
from netwright.fitting.pipeline import Prepared
from netwright.fitting.preprocessing import Preprocessor
from netwright.fitting.stacking import (
    NETWORKS_OVER_LINE,
    OutOfFold,
    Stack,
    simplest_adequate,
    simplest_formula,
)

_NOTHING_LEARNT = "Nothing was learnt: no model clearly beat a constant on held-out rows."
_FORMULA = "{} did as well as any network on held-out rows, so it is the model."
_BY_LOSS = (
    "A linear model scores a little higher, but this model was chosen because its held-out loss "
    "is clearly lower."
)
_MIN_LINKED = 0.02  # The weight of a network with the link, which keeps a mean above zero.


@dataclass(frozen=True)
class Choice:
    """The candidates' weights, and the held-out outputs of that choice and of a linear model."""

    weights: Doubles
    outputs: Doubles
    line: int  # Which candidate the linear model is.
    linear: Doubles
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Chooser:
    stack: Stack
    prepared: Prepared
    preprocessor: Preprocessor
    mixes: bool  # If not, only one candidate gets any weight.

    def choose(self) -> Choice:
        if self._is_coincidence():
            return self._of_constant()
        # A design is laid out to measure a surface. Elsewhere that is one guess among others.
        is_design = self.prepared.is_design
        formulas = self._lines + self._surfaces if is_design else self._lines
        weights, outputs = self.stack.select(
            functools.partial(
                simplest_adequate, formulas=formulas, mixes=self.mixes, is_design=is_design
            )
        )
        notes: tuple[str, ...] = ()
        if np.delete(weights, self._lines).any() and self._trails_line(outputs):
            # Folds that chose something simpler may be to blame, so ask these candidates alone.
            outputs = self._outputs_among(np.flatnonzero(weights).tolist())
            rows = self.stack.out_of_fold
            gain = rows.deviance(self._only(self._line)) - rows.deviance_of(outputs)
            if self._trails_line(outputs) and gain > NETWORKS_OVER_LINE:
                notes = (_BY_LOSS,)
            elif self._trails_line(outputs):
                sample = rows.only(np.arange(len(outputs)))
                weights = simplest_formula(sample, formulas=self._lines, is_design=is_design)

        used = np.flatnonzero(weights).tolist()
        if not used:
            return self._of_constant()
        if len(used) == 1 and used[0] in self._lines + self._surfaces:
            return self._of_formula(used[0], weights)
        if all(map(self._reaches_zero, used)):
            weights = (1 - _MIN_LINKED) * weights + _MIN_LINKED * self._only(0)
        return Choice(weights, outputs, self._line, self._linear, notes)

    def _of_constant(self) -> Choice:
        weights = np.zeros(len(self.stack.candidates))
        outputs = self.stack.out_of_fold.outputs(weights)
        return Choice(weights, outputs, self._line, self._linear, (_NOTHING_LEARNT,))

    def _of_formula(self, formula: int, weights: Doubles) -> Choice:
        """Choose this formula, and score it alone, whatever some folds would have chosen."""
        candidate = self.stack.candidates[formula]
        if self.prepared.is_design and not self.prepared.data.classifies:
            # So few runs cannot tell how much to stretch it.
            weights, outputs = self._only(formula), candidate.out_of_fold
        else:
            outputs = self._outputs_among([formula])
        notes = (_FORMULA.format(candidate.describe().capitalize()),)
        if formula in self._lines:
            return Choice(weights, outputs, formula, outputs, notes)
        return Choice(weights, outputs, self._line, self._linear, notes)

    def _formulas(self, kind: str) -> list[int]:
        specs = enumerate(each.spec for each in self.stack.candidates)
        return [at for at, spec in specs if spec.formula == kind and not self._reaches_zero(at)]

    @functools.cached_property
    def _lines(self) -> list[int]:
        return self._formulas("linear")

    @functools.cached_property
    def _surfaces(self) -> list[int]:
        return self._formulas("quadratic")

    @functools.cached_property
    def _line(self) -> int:
        return min(self._lines, key=lambda at: self.stack.out_of_fold.error(self._only(at)))

    @property
    def _linear(self) -> Doubles:
        return self.stack.candidates[self._line].out_of_fold

    def _only(self, candidate: int) -> Doubles:
        return np.eye(len(self.stack.candidates))[candidate]

    def _outputs_among(self, candidates: Sequence[int]) -> Doubles:
        return self.stack.select(functools.partial(OutOfFold.best_weights, among=candidates))[1]

    def _trails_line(self, outputs: Doubles) -> bool:
        graph = self.preprocessor.graph(self.stack.candidates[0].networks)
        own, line = (self.prepared.held_out(graph, each) for each in (outputs, self._linear))
        return own.score(self.stack.loss) < line.score(self.stack.loss)

    def _reaches_zero(self, at: int) -> bool:
        """Whether a candidate without the link predicts 0, where the deviance is unbounded."""
        candidate, loss = self.stack.candidates[at], self.stack.loss
        is_floored = candidate.networks[0].layers[-1] == FLOOR
        return is_floored and not loss.is_quadratic and not candidate.out_of_fold.all()

    def _is_coincidence(self) -> bool:
        """Whether the rows are a time series, and every candidate learnt a spurious trend."""
        stack = self.stack
        if self.prepared.data.classifies or not stack.splits.in_blocks:
            return False
        in_order = np.argsort(self.prepared.rows.rows[stack.splits.test_rows])
        targets = stack.out_of_fold.targets[in_order]
        return all(is_spurious(each.out_of_fold[in_order], targets) for each in stack.candidates)

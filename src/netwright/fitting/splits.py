"""Which rows each network trains on, and which it is tested on."""

import functools
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Floats, Indices
from netwright.core.errors import DataError
from netwright.fitting.dataset import Dataset, UniqueRows, is_complete_design, is_truth_table
from netwright.fitting.drift import drifts
from netwright.fitting.settings import Settings

MIN_ROWS = 4  # With fewer independent rows, none is held out.
MIN_CLASS_ROWS = 5  # With fewer rows of a class, none of them is held out.
NOT_HELD_OUT = -1  # In place of a fold's number.
DRIFT_NOTE = (
    "The rows drift with their order, as in a time series, so they were held out in blocks. If "
    "their order means nothing, say so with `ordered=False`."
)
_MIN_MEMBERS, _MAX_MEMBERS = 3, 32  # Of each kind, whatever the effort.
_LONE_FRACTION = 0.2  # Held out for a single network.
_STRATUM = 20  # Groups with neighbouring targets, which are shuffled among themselves.
_BLOCK_WORTH = 30  # One block of a time series counts as at most this many independent rows.
_MAX_ROWS_FOR_STRETCHES = 5000  # Among more, one stretch of time gives a steady score.
_MAX_TEST_ROWS = 100_000  # More would cost time and memory, and move no score's second digit.
_MAX_TEST_CELLS, _MIN_TEST_ROWS = 2**22, 20_000  # Stacking holds ten copies of their outputs.


def no_rows() -> Indices:
    return np.empty(0, np.intp)


@dataclass(frozen=True)
class Fold:
    """Rows to train on and rows to test on. Any `dev` rows are a separate validation set."""

    pool: Indices  # The training rows, and any `excluded` ones.
    test: Indices = field(default_factory=no_rows)
    dev: Indices = field(default_factory=no_rows)
    # Thousands of leave-one-out folds share one pool, where a list for each would fill the memory.
    excluded: Indices = field(default_factory=no_rows)
    half: Indices = field(default_factory=no_rows)  # For each test row, 0 or 1.

    @property
    def train(self) -> Indices:
        if not len(self.excluded):
            return self.pool
        return self.pool[np.isin(self.pool, self.excluded, invert=True)]

    @property
    def halves(self) -> tuple[Indices, Indices]:
        """The test rows in two parts, so that each is scored at an epoch that the other chose."""
        return self.test[self.half == 0], self.test[self.half == 1]

    def among(self, rows: Indices) -> Self:
        """The fold with each of its numbers replaced by the entry of `rows` at that position."""
        return type(self)(rows[self.train], rows[self.test], rows[self.dev], half=self.half)


@dataclass(frozen=True)
class Splits:
    """How a table's rows are held out."""

    folds: list[Fold]
    group_ids: Indices  # For every row. Related rows share one.
    in_blocks: bool  # Whether the folds are stretches of a log.
    method: str  # In words, for the user.
    n_members: int = 1  # Networks of each kind. They take the folds in turn.
    unscored: Indices = field(default_factory=no_rows)  # Test rows that must not count.
    notes: tuple[str, ...] = ()
    looks_ahead: bool = False  # Whether each fold is tested on what comes after its training rows.

    @classmethod
    def of(
        cls, data: Dataset, unique: UniqueRows, fold_of: Indices, half_of: Indices, method: str
    ) -> Self:
        """From each row's fold and half, with a member for each fold."""
        unscored = _rare_class_rows(data, unique, fold_of, fold_of.max() + 1)
        folds = _folds(fold_of, half_of, unscored, data.n_outputs)
        return cls(folds, unique.group_ids, False, method, len(folds), unscored)

    def training_also_on(self, rows: Indices) -> Self:
        folds = [replace(fold, pool=np.append(fold.pool, rows)) for fold in self.folds]
        return replace(self, folds=folds)

    @property
    def member_folds(self) -> list[Fold]:
        return [self.folds[member % len(self.folds)] for member in range(self.n_members)]

    @functools.cached_property
    def _order(self) -> Indices:
        return np.argsort(np.concatenate([fold.test for fold in self.folds]), kind="stable")

    @functools.cached_property
    def test_rows(self) -> Indices:
        """Those of all folds, in rising order. Out-of-fold outputs are listed in this order."""
        return np.concatenate([fold.test for fold in self.folds])[self._order]

    @functools.cached_property
    def fold_of(self) -> Indices:
        """The fold of each of `test_rows`."""
        sizes = [len(fold.test) for fold in self.folds]
        return np.repeat(np.arange(len(sizes)), sizes)[self._order]

    @property
    def selection_folds(self) -> Indices:
        """Each test row's part in cross-selection: its fold, or its half of a single fold."""
        return self.fold_of if len(self.folds) > 1 else self.folds[0].half[self._order]

    @property
    def is_scored(self) -> NDArray[np.bool_]:
        """Which of `test_rows` count."""
        return np.isin(self.test_rows, self.unscored, invert=True)

    @property
    def effective_size(self) -> float:
        """The effective sample size of the test rows: how many independent rows they are worth."""
        n_rows, n_groups = len(self.test_rows), len(np.unique(self.group_ids[self.test_rows]))
        # A group's rows may be anything from copies to independent, so take the geometric mean.
        as_strangers = min(n_rows, _BLOCK_WORTH * n_groups)
        size = max((n_groups * as_strangers) ** 0.5, min(n_rows, _BLOCK_WORTH))
        return min(size, _BLOCK_WORTH * len(self.folds)) if self.in_blocks else size


@dataclass(frozen=True, kw_only=True)
class Splitter:
    """Decides whether rows can be held out, and how.

    Parameters
    ----------
    n_members : int, optional
        The number of networks of each kind. By default the table's size decides.
    fraction : float, optional
        A fraction of the rows to hold out for all members. By default each member holds out its own
        fold, and a single member holds out a fifth of the rows.
    ordered : bool, optional
        Whether the rows are in time order, and so are held out in blocks. By default this is
        decided by testing them for drift.
    min_rows : int
        With fewer independent rows than this, none is held out.
    spares_designs : bool
        Whether a complete design is left whole, with no rows held out.
    needs_score : bool
        Whether it is an error if all rows are in one group.
    stretch : float
        A factor on the default number of members.
    """

    n_members: int | None = None
    fraction: float | None = None
    ordered: bool | None = None
    min_rows: int = MIN_ROWS
    spares_designs: bool = False
    needs_score: bool = True
    stretch: float = 1.0

    @classmethod
    def of(cls, settings: Settings) -> Self:
        n_members = settings.n_members or (None if settings.hidden is None else 1)
        stretch = settings.stretch if settings.is_automatic else 1.0
        return cls(
            n_members=n_members,
            fraction=settings.held_out,
            ordered=settings.ordered,
            stretch=stretch,
        )

    def can_hold_out(self, data: Dataset, unique: UniqueRows) -> bool:
        if data.n_validation:
            return True
        if data.groups is not None and unique.n_groups < 2:
            if self.needs_score:
                raise DataError(
                    "All rows are in one group, so none can be held out. Give more groups."
                )
            return False
        if data.classifies and np.bincount(data.labels(unique.rows)).max() < MIN_CLASS_ROWS:
            return False
        if is_truth_table(data, unique):
            return False
        if self.spares_designs and is_complete_design(data, unique):
            return False
        return (unique.n_groups if data.groups is None else len(unique)) >= self.min_rows

    def split(self, data: Dataset, unique: UniqueRows, rng: np.random.Generator) -> Splits:
        """Folds of places in `unique`, after which come those of any validation set."""
        n_folds, usual = _fold_counts(data, unique)
        n_members = int(np.clip(round(usual * self.stretch), _MIN_MEMBERS, _MAX_MEMBERS))
        n_folds = n_members if n_folds == usual else max(n_folds, n_members)
        if self.n_members:
            n_folds = n_members = self.n_members
        if data.n_validation:
            return validation_set(data, unique, n_members)
        in_blocks = drifts(data, unique.rows) if self.ordered is None else self.ordered
        if self.fraction or n_members == 1:
            fraction = self.fraction or _LONE_FRACTION
            splits = hold_out(data, unique, fraction, rng, n_members=n_members, in_blocks=in_blocks)
        else:
            if in_blocks or data.groups is not None:  # They are few, so each must be tested.
                n_folds = n_members
            splits = k_fold(data, unique, n_folds, rng, n_members=n_members, in_blocks=in_blocks)
        return (
            replace(splits, notes=(DRIFT_NOTE,)) if in_blocks and self.ordered is None else splits
        )


def _fold_counts(data: Dataset, unique: UniqueRows) -> tuple[int, int]:
    """Into how many folds to cut the rows, and how many of those get networks of their own.

    Large tables need few rows for a good score, so their networks can train on nearly all,
    unless every row of the rarest class is needed.
    """
    if unique.n_groups < 400:
        return (4, 4) if unique.n_groups >= 100 and len(unique) >= 8000 else (8, 8)
    if data.classifies:
        counts = np.bincount(data.labels(unique.rows))
        if counts[counts > 0].min() < 100:
            return 6, 6
    return (10, 6) if unique.n_groups < 2000 else (16, 4) if unique.n_groups < 8000 else (16, 3)


def k_fold(
    data: Dataset,
    unique: UniqueRows,
    n_folds: int,
    rng: np.random.Generator,
    *,
    n_members: int,
    in_blocks: bool,
) -> Splits:
    """Cross-validation in which only the first `n_members` folds are tested."""
    n_cut = min(n_folds, unique.n_groups)
    fold_of, half_of = assign_folds(data, unique, n_cut, rng, in_blocks=in_blocks)
    fold_of[fold_of >= n_members] = NOT_HELD_OUT
    unscored = _rare_class_rows(data, unique, fold_of, n_cut)
    folds = _folds(fold_of, half_of, unscored, data.n_outputs)
    if in_blocks:
        method = f"cross-validation on {len(folds)} blocks of consecutive {_noun(data)}"
    elif n_members < n_folds:
        method = f"cross-validation on {len(folds)} of {n_folds} folds of {_noun(data)}"
    else:
        method = f"cross-validation on {len(folds)} folds of {_noun(data)}"
    return Splits(folds, unique.group_ids, in_blocks, method, n_members, unscored)


def assign_folds(
    data: Dataset, unique: UniqueRows, n_folds: int, rng: np.random.Generator, *, in_blocks: bool
) -> tuple[Indices, Indices]:
    """Each row's fold, and its half of that fold. Folds are stratified by the target."""
    places = np.empty(unique.n_groups, np.intp)
    places[_group_order(data, unique, in_blocks, rng)] = np.arange(unique.n_groups)
    if in_blocks:
        fold, half = np.divmod(places * 2 * n_folds // unique.n_groups, 2)
    else:
        fold, half = places % n_folds, places // n_folds % 2
    return fold[unique.group_ids], half[unique.group_ids]


def hold_out(
    data: Dataset,
    unique: UniqueRows,
    fraction: float,
    rng: np.random.Generator,
    *,
    n_members: int = 1,
    in_blocks: bool,
) -> Splits:
    """One fold: the last rows of a log, and otherwise a stratified sample."""
    order, n_groups = _group_order(data, unique, in_blocks, rng), unique.n_groups
    fewest = 1 if len(unique) > 2 * n_groups else 2  # Each half needs a row.
    count = min(max(round(fraction * n_groups), fewest), n_groups - 1)
    places = np.arange(count)
    if in_blocks:
        chosen, halves = order[-count:], 2 * places // count
    else:
        chosen, halves = order[(2 * places + 1) * n_groups // (2 * count)], places % 2
    fold, half = np.full(n_groups, NOT_HELD_OUT), np.zeros(n_groups, np.intp)
    fold[chosen], half[chosen] = 0, halves
    fold_of, half_of = fold[unique.group_ids], half[unique.group_ids]
    unscored = _rare_class_rows(data, unique, fold_of, n_folds=round(1 / fraction))
    folds = _folds(fold_of, half_of, unscored, data.n_outputs)
    method = hold_out_method(_noun(data), in_blocks=in_blocks)
    return Splits(folds, unique.group_ids, in_blocks, method, n_members, unscored)


def forward(data: Dataset, unique: UniqueRows, times: Floats) -> Splits | None:
    """Forward-chaining folds: each period is tested after training on all earlier rows.

    Return None if no period has enough rows.
    """
    starts = [1 / 2, 2 / 3, 5 / 6] if len(unique) <= _MAX_ROWS_FOR_STRETCHES else [3 / 4]
    cuts = np.unique(np.nanquantile(times, starts, method="lower"))
    stretch_of = np.where(np.isnan(times), 0, np.searchsorted(cuts, times))
    folds = []
    for stretch in range(1, len(cuts) + 1):
        test = np.flatnonzero(stretch_of == stretch)
        test = test[:: len(test) // _MIN_TEST_ROWS + 1]
        if len(test) >= MIN_ROWS:
            half = (times[test] > np.median(times[test])).astype(np.intp)
            half = half if half.any() else np.arange(len(test)) % 2
            folds.append(Fold(np.flatnonzero(stretch_of < stretch), test, half=half))
    method = f"later {data.row_noun}, each predicted by a model trained on earlier ones"
    splits = Splits(folds, unique.group_ids, True, method, len(folds), looks_ahead=True)
    return splits if folds else None


def hold_out_method(noun: str, *, in_blocks: bool) -> str:
    return f"{'the last' if in_blocks else 'some'} {noun}, held out"


def validation_set(data: Dataset, unique: UniqueRows, n_members: int) -> Splits:
    """Every member trains on all of `unique`, and is tested on the rows that follow those."""
    places = np.arange(data.n_validation)
    fold_of = np.append(np.full(len(unique), NOT_HELD_OUT), np.zeros_like(places))
    half_of = np.append(np.zeros(len(unique), np.intp), 2 * places // len(places))
    folds = _folds(fold_of, half_of, no_rows(), data.n_outputs)
    group_ids = np.append(unique.group_ids, unique.n_groups + places)
    method = "your own validation set"
    return Splits(folds, group_ids, in_blocks=False, method=method, n_members=n_members)


def _noun(data: Dataset) -> str:
    return data.row_noun if data.groups is None else data.group_noun


def _group_order(
    data: Dataset, unique: UniqueRows, in_blocks: bool, rng: np.random.Generator
) -> Indices:
    """The groups in table order for blocks, and otherwise sorted into strata of the target."""
    sizes = np.bincount(unique.group_ids)
    if in_blocks:
        return np.argsort(np.bincount(unique.group_ids, unique.rows) / sizes, kind="stable")
    strata = np.empty(len(sizes))
    strata[unique.group_ids] = data.targets[unique.rows, 0]  # Unmeasured ones come last.
    if not data.classifies:  # Dealing in the exact order of the targets would ignore the seed.
        strata[np.argsort(strata, kind="stable")] = np.arange(len(sizes)) // _STRATUM
    # Groups of over 4% of the rows are dealt first, so that the folds come out alike in size.
    bulk = np.floor(np.log2(np.maximum(sizes * 50 / len(unique), 1)))
    return np.lexsort((rng.random(len(sizes)), strata, -bulk))


def _rare_class_rows(data: Dataset, unique: UniqueRows, fold_of: Indices, n_folds: int) -> Indices:
    """The rows of rare classes. Every network must see every class, so these always train."""
    if not data.classifies:
        return no_rows()
    labels, is_held = data.labels(unique.rows), fold_of != NOT_HELD_OUT
    counts = np.bincount(labels, minlength=data.n_outputs)
    by_fold = np.zeros((data.n_outputs, fold_of.max() + 1), np.intp)
    np.add.at(by_fold, (labels[is_held], fold_of[is_held]), 1)
    is_rare = (counts < min(n_folds, MIN_CLASS_ROWS)) | (by_fold.max(axis=1) == counts)
    return np.flatnonzero(np.isin(unique.group_ids, unique.group_ids[is_rare[labels]]))


def _folds(fold_of: Indices, half_of: Indices, unscored: Indices, n_outputs: int) -> list[Fold]:
    tested = np.flatnonzero(fold_of != NOT_HELD_OUT)
    most = int(np.clip(_MAX_TEST_CELLS // n_outputs, _MIN_TEST_ROWS, _MAX_TEST_ROWS))
    if len(tested) > most:
        tested = tested[np.linspace(0, len(tested) - 1, most).astype(np.intp)]
    folds = []
    for number in range(fold_of[tested].max() + 1):
        trains, test = fold_of != number, tested[fold_of[tested] == number]
        trains[unscored] = True
        half = half_of[test]
        if half.min() == half.max():  # A lone group has to be halved row by row.
            half = np.arange(len(test)) % 2
        folds.append(Fold(np.flatnonzero(trains), test, half=half))
    return folds

"""Which experiments to run next."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from netwright.analysis.design.planning.acquisition import Acquisition, choose_batch
from netwright.analysis.design.planning.campaign import Campaign
from netwright.analysis.design.planning.domain import Domain
from netwright.analysis.design.planning.posterior import ResponsePosterior
from netwright.analysis.design.planning.space_filling import fill_space
from netwright.analysis.design.suggesting.goals import Formulas, Goals, Target, quantity_names
from netwright.analysis.design.suggesting.region import Region, by_name
from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DataError, DataWarning, NetwrightError
from netwright.core.options import Seed, generator, require_count, require_number
from netwright.core.parallel import serial_blas
from netwright.core.text import counted, listed, quoted
from netwright.data.parsing import names
from netwright.data.parsing.missing import Missing
from netwright.data.runs import CANDIDATE, PREDICTION_ENDINGS, REASON
from netwright.data.user_values import as_table

MIN_RUNS = 5
_MAX_BATCH, _MAX_RUNS, _MAX_WIDTH = 1000, 5000, 300
_POOL, _FIRST_POOL, _SHORTLIST = 700, 4000, 2000
_REACHES, _NEIGHBOURS = (0.15, 0.07, 0.03), 300  # Of each round of the search, in ranges.
_N_TYPICAL = 64
_BEYOND = 0.08  # In ranges. The best settings often lie on a bound.
_REPEAT = 0.01  # In ranges. A setting so close to a run would only repeat it.


def plan(
    X: Any = None,
    y: Any = None,
    maximize: Formulas = None,
    minimize: Formulas = None,
    target: Target = None,
    *,
    n: int = 4,
    candidates: Any = None,
    fixed: Mapping[Any, Any] | None = None,
    bounds: Mapping[Any, Any] | None = None,
    constraints: Formulas = None,
    whole: names.Selection = None,
    apart: float = 0.1,
    coverage: float = 0.9,
    categorical: names.Selection = (),
    ignore: names.Selection = (),
    missing: Missing = "auto",
    rng: Seed = 0,
) -> Any:
    """A table of the experiments to run next, the most useful first.

    From five finished runs on, the batch is chosen by Bayesian optimisation: it balances settings
    that are predicted to do well against those of which little is known. With fewer runs, or none,
    it is a space-filling design.

    Parameters
    ----------
    X : table, optional
        The settings of the runs so far.
    y : array-like or table, optional
        Their responses. A run whose responses are all missing is pending, and the plan keeps away
        from it.
    maximize, minimize : str or list of str, optional
        The objectives, as for `suggest`. Each is a response, a setting, a class or a formula.
    target : float or mapping, optional
        Values to reach, by name.
    n : int
        The number of runs to plan.
    candidates : table, optional
        Settings to choose from, in place of all that the bounds allow.
    fixed : mapping, optional
        Values that settings must have, by name.
    bounds : mapping, optional
        By name, a pair (low, high) that replaces a setting's range in X, or the categories that are
        allowed. With no runs, this is what names the settings.
    constraints : str or list of str, optional
        Comparisons of settings and responses, such as "a + b + c == 1" or "impurity <= 2".
    whole : sequence of str or int, optional
        The settings that must be whole numbers. By default, those that always are in X.
    apart : float
        The least distance between two planned runs, where each setting's range counts as 1.
    coverage : float
        The coverage of the interval for each run's measurement.
    categorical, ignore, missing : optional
        How the columns of X are read, as for `NetRegressor`.
    rng : int or Generator
        The random seed.

    Returns
    -------
    DataFrame
        Of the same kind as X, or else a Polars one. It has the settings; each response's name with
        `_predicted`, `_low` and `_high`; `why` the run was chosen; and, with candidates, the
        position of each `candidate` in their table.
    """
    require_count("n", n)
    require_number("n", n, _MAX_BATCH + 1)
    require_number("apart", apart, zero=True)
    require_number("coverage", coverage, 1)
    fixed, bounds, rng = by_name("fixed", fixed), by_name("bounds", bounds), generator(rng)
    campaign = Campaign.read(
        X,
        y,
        candidates,
        limits={**bounds, **fixed},
        categorical=categorical,
        ignore=ignore,
        codes=missing,
    )
    signature, notes = campaign.signature, list(campaign.notes)
    if len(campaign.runs) and y is None and (maximize or minimize or target is not None):
        raise NetwrightError("An objective needs the responses of the runs. Give them as y.")
    objectives = (maximize, minimize, target) if signature.target_names else (None, None, None)
    goals = Goals(signature, *objectives, constraints)
    with serial_blas():
        domain = Domain(_region(campaign, fixed, bounds, whole), goals, rng)
        is_first = campaign.is_finished.sum() < MIN_RUNS
        pool, positions = _pool(campaign, domain, notes, is_first=is_first)
        if is_first:
            pool, chosen, more = _first_design(campaign, domain, pool, n, rng)
        else:
            acquisition = _acquisition(campaign, goals, domain, pool, rng, notes)
            pool, chosen = _search(campaign, domain, acquisition, pool, n, apart)
            more = _predictions(campaign, acquisition, pool[chosen], coverage)
            more[REASON] = acquisition.reasons(pool[chosen])
    if positions is not None:
        more[CANDIDATE] = positions[chosen]
    if len(chosen) < n:
        notes.append(f"Only {counted(len(chosen), 'setting is', 'settings are')} left to run.")
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    like, whole_columns = candidates if X is None else X, np.flatnonzero(domain.region.is_whole)
    return as_table(signature.schema, pool[chosen], more, like, whole_columns)


def _region(
    campaign: Campaign, fixed: Mapping[Any, Any], bounds: Mapping[Any, Any], whole: names.Selection
) -> Region:
    schema, rows = campaign.signature.schema, campaign.runs
    if sum(column.n_codes or 1 for column in schema.columns) > _MAX_WIDTH:
        raise DataError(
            f"A plan takes up to {_MAX_WIDTH} settings, where each category's label counts as one. "
            "Leave some out with `ignore=`."
        )
    if campaign.candidates is not None:
        rows = np.vstack([rows, campaign.candidates])
    is_blank = not len(rows)
    region = Region(schema, np.zeros((1, rows.shape[1])) if is_blank else rows)
    # One or two runs say nothing of whether a setting must be whole.
    is_unclear = len(region.rows) < MIN_RUNS and campaign.candidates is None
    region.restrict(fixed, bounds, () if whole is None and is_unclear else whole)
    if is_blank:
        region.rows = region.box.copy()
    return region


def _pool(
    campaign: Campaign, domain: Domain, notes: list[str], *, is_first: bool
) -> tuple[Doubles, Indices | None]:
    """Allowed settings that have not been run, and for candidates their positions."""
    points, positions = campaign.candidates, campaign.positions
    if points is not None and positions is not None:
        if not (allowed := np.flatnonzero(domain.holds(points))).size:
            raise domain.unmet(points)
        kept = allowed[_new(points[allowed], campaign.runs)]
        points, positions = points[kept], positions[kept]
    else:
        size, beyond = (_FIRST_POOL, 0.0) if is_first else (_POOL, _BEYOND)
        mixtures = domain.learn_sums(campaign.runs) if len(campaign.runs) else []
        if not len(points := domain.sample(size, beyond)):
            # The user's limits go before those that the runs only suggest.
            domain.limit_sums(np.empty((0, points.shape[1])), np.empty((2, 0)))
            if not len(points := domain.sample(4 * size, beyond)):
                raise domain.unmet(None)
            if mixtures:
                raise NetwrightError(
                    f"{_mixture(campaign, *mixtures[0])} in every run, and the limits rule that "
                    "out. Loosen them, or give the total that you want in `constraints=`."
                )
        totals = [_mixture(campaign, *each) for each in mixtures]
        notes += [f"{total} in every run, so the plan keeps that total." for total in totals]
        points = points[_new(points, campaign.runs)]
    if not len(points):
        raise NetwrightError(
            "Every allowed setting has been run. Widen `bounds=`, add candidates, or allow "
            "fractions with `whole=`."
        )
    return points, positions


def _mixture(campaign: Campaign, parts: Indices, total: float) -> str:
    columns = campaign.signature.schema.columns
    return f"{listed([columns[at].name for at in parts])} add up to {total:g}"


def _new(points: Doubles, earlier: Doubles) -> Indices:
    """The positions of the points that repeat neither an earlier point nor each other."""
    firsts = np.unique(np.vstack([earlier, points]) + 0.0, axis=0, return_index=True)[1]
    return np.sort(firsts[firsts >= len(earlier)]) - len(earlier)


def _first_design(
    campaign: Campaign, domain: Domain, pool: Doubles, n: int, rng: np.random.Generator
) -> tuple[Doubles, Indices, dict[str, Any]]:
    some = rng.permutation(len(pool))[: max(_FIRST_POOL, 8 * n)]
    chosen = some[fill_space(domain, pool[some], campaign.runs[-_MAX_BATCH:], min(n, len(some)))]
    if campaign.candidates is None and not len(campaign.runs):
        pool, chosen = domain.stratified(pool[chosen]), np.arange(len(chosen))
    reason = f"Fills the space: a model needs {MIN_RUNS} finished runs"
    return pool, rng.permutation(chosen), {REASON: [reason] * len(chosen)}


def _acquisition(
    campaign: Campaign,
    goals: Goals,
    domain: Domain,
    pool: Doubles,
    rng: np.random.Generator,
    notes: list[str],
) -> Acquisition:
    goals.require_objective()
    places, posteriors = domain.places(campaign.runs), []
    labels, used = quantity_names(campaign.signature), goals.used_outputs()
    for at, (label, values) in enumerate(zip(labels, campaign.responses.T, strict=True)):
        rows = np.flatnonzero(~np.isnan(values))
        if len(rows) < (2 if at in used else 1):
            raise DataError(
                f"The response {quoted(label)} was measured in {counted(len(rows), 'run')}, which "
                "is too few to predict it. Measure it in more runs, or leave it out."
            )
        if at in used and not np.ptp(values[rows]):
            notes.append(f"{quoted(label)} is the same in every run, so this plan only explores.")
        if len(rows) > _MAX_RUNS:
            rows = rng.choice(rows, _MAX_RUNS, replace=False)
        posteriors.append(ResponsePosterior(places[rows], domain.n_codes, values[rows], rng))
    typical, classifies = pool[:: len(pool) // _N_TYPICAL + 1], campaign.signature.classifies
    return Acquisition(
        goals, domain, posteriors, campaign.runs, typical, rng, classifies=classifies
    )


def _search(
    campaign: Campaign,
    domain: Domain,
    acquisition: Acquisition,
    pool: Doubles,
    n: int,
    apart: float,
) -> tuple[Doubles, Indices]:
    """The pool, with any settings that the search added, and the batch's places in it."""
    pending = domain.places(campaign.runs[~campaign.is_finished])

    def choose(points: Doubles, gains: Floats, ties: Doubles) -> Indices:
        places, gaps = domain.places(points), np.full(len(points), np.inf)
        for other in pending:
            gaps = np.minimum(gaps, domain.distances(places, other))
        return choose_batch(
            gains, ties, gaps, lambda at: domain.distances(places, places[at]), n, apart
        )

    if campaign.candidates is not None:
        best = acquisition.shortlist(pool, max(_SHORTLIST, 4 * n))
        return pool, best[choose(pool[best], *acquisition.gains(pool[best]))]

    gains, ties = acquisition.gains(pool)
    centres, leaders = acquisition.leaders[:3], domain.places(acquisition.leaders)
    for reach in (_REACHES[0], *_REACHES):
        fresh = domain.repaired(domain.around(centres, max(_NEIGHBOURS, 2 * n), reach))
        fresh = fresh[_new(fresh, np.vstack([campaign.runs, pool]))]
        fresh = fresh[
            domain.distances(domain.places(fresh)[:, None], leaders[:20]).min(axis=1) > _REPEAT
        ]
        if len(fresh):
            more_gains, more_ties = acquisition.gains(fresh)
            pool, gains = np.vstack([pool, fresh]), np.vstack([gains, more_gains])
            ties = np.append(ties, more_ties)
        chosen = choose(pool, gains, ties)
        centres = pool[chosen]
    return pool, chosen


def _predictions(
    campaign: Campaign, acquisition: Acquisition, points: Doubles, coverage: float
) -> dict[str, Any]:
    columns: dict[str, Doubles] = {}
    labels, tail = quantity_names(campaign.signature), (1 - coverage) / 2
    draws = acquisition.draws(points, with_noise=True)
    for label, values, measured in zip(labels, draws, campaign.responses.T, strict=True):
        parts = np.quantile(values, [0.5, tail, 1 - tail], axis=1)
        if np.nanmin(measured) >= 0:
            parts = parts.clip(min=0)
        columns |= {label + end: part for end, part in zip(PREDICTION_ENDINGS, parts, strict=True)}
    return columns

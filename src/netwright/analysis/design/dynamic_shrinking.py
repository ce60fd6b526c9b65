"""A dynamic model as one small network, which learns from the large one's free runs."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from netwright.analysis.design.dynamic_students import PlantStructure, students, without_whitening
from netwright.core.arrays import Doubles
from netwright.core.errors import DataError, DivergenceError, NetwrightError
from netwright.core.models.dynamic import WARM_UP, DynamicModel
from netwright.core.models.report import Validation
from netwright.core.networks.system import System
from netwright.core.options import Seed, generator, require_count, require_number
from netwright.core.parallel import run_all
from netwright.core.results import figure
from netwright.core.text import counted
from netwright.data.dated import on_even_times
from netwright.data.signals import paired
from netwright.fitting.dynamic.arguments import DynamicArguments, NARXArguments
from netwright.fitting.dynamic.design import Design
from netwright.fitting.dynamic.fit import fit_dynamic
from netwright.fitting.dynamic.kalman import fit_filter
from netwright.fitting.dynamic.recordings import Recordings, spans_of
from netwright.fitting.identification import identify_as

_MIN_SAMPLES, _MIN_SYNTHETIC, _MAX_SYNTHETIC = 40, 2000, 8000
_USUAL_WEIGHTS, _MAX_WEIGHTS, _MAX_EFFORT = 30, 300, 100
_N_FINALISTS, _N_RETRIES = 2, 3
_WORTH_IT = 1.02  # A smaller student is kept if its error is within this of the best.
_FELT = 0.02  # A dead time ends where the impulse response reaches this share of its peak.
_LONGEST_RESPONSE = 500

Pair = tuple[Doubles, Doubles]  # Inputs and outputs.


class _Student(NamedTuple):
    design: DynamicArguments
    model: DynamicModel
    error: float  # Its distance from the teacher and the teacher's own error, added in squares.


@dataclass(frozen=True)
class _Shrinking:
    """The model to shrink, its recordings and the budget."""

    teacher: DynamicModel
    recordings: list[Pair]
    max_weights: int
    max_bytes: int | None
    effort: float
    progress: Callable[[float], Any]
    rng: np.random.Generator

    def fits(self, model: DynamicModel) -> bool:
        if model.n_weights > self.max_weights:
            return False
        if not self.max_bytes:
            return True
        from netwright.export.writing import dynamic_flash_bytes

        return dynamic_flash_bytes(model) <= self.max_bytes


def _read_recordings(model: DynamicModel, u: Any, y: Any) -> list[Pair]:
    even = on_even_times(u, y)
    model.check_sample_time(even.sample_time)
    measured = [
        (own_u, model.read_measured(own_y, gaps=True)) for own_u, own_y in paired(even.u, even.y)
    ]
    recordings = [(model.inputs.read(own_u, len(own_y)), own_y) for own_u, own_y in measured]
    longest = max(np.isfinite(own_y).sum(axis=0).min() for _, own_y in recordings)
    if longest < _MIN_SAMPLES:
        raise DataError(f"too few samples: {longest:,}, and shrinking needs {_MIN_SAMPLES}")
    return recordings


def _shape(system: System) -> PlantStructure:
    """The teacher's dead times, from its impulse responses, and whether it integrates."""
    A, B, C, D = system.linearised(system.rest, system.input_centres)
    responses = [D]
    for _ in range(_LONGEST_RESPONSE):
        responses.append(C @ B)
        B = A @ B
    sizes = np.abs(np.array(responses) / system.output_scales[:, None]).max(axis=1)
    increments = bool((np.abs(np.linalg.eigvals(A) - 1) < 1e-9).any())
    changes = np.abs(np.diff(sizes, axis=0, prepend=0))
    felt = (changes > _FELT * changes.max(axis=0)).argmax(axis=0)
    return PlantStructure(len(C), tuple(np.maximum(felt - 1, 0).tolist()), increments)


def _synthetic_runs(job: _Shrinking, n_samples: int) -> list[Pair]:
    """The teacher's runs on stretches of the inputs, joined in new orders and some reversed.

    Each run starts where a recording did, and is no longer, so that an integrator stays near.
    """
    runs: list[Pair] = []
    rng, teacher = job.rng, job.teacher
    lengths = np.array([len(u) for u, _ in job.recordings])
    while sum(len(u) for u, _ in runs) < n_samples:
        u, y = job.recordings[rng.choice(len(lengths), p=lengths / lengths.sum())]
        count = min(len(u), _MAX_SYNTHETIC // 4)
        first, warmup = rng.integers(len(u) - count + 1), min(WARM_UP, count // 4)
        pieces = [u[first : first + warmup]]
        while sum(map(len, pieces)) < count:
            length = rng.integers(count // 16 + 1, count // 4 + 2)
            start = rng.integers(len(u) - length + 1)
            pieces.append(u[start : start + length][:: rng.choice([1, -1])])
        inputs, system = np.concatenate(pieces)[:count], teacher.system
        state = system.filter(system.rest, inputs[:warmup], y[first : first + warmup])[1]
        runs.append((inputs[warmup:], system.run(state, inputs[warmup:])))
    return runs


def _free_run_rmse(student: DynamicModel, runs: Sequence[Pair]) -> Doubles:
    """Each output's root mean square error in free run."""
    try:
        errors = [(student.free_run(u, y).rmse, len(u)) for u, y in runs]
    except DivergenceError:
        return np.full(runs[0][1].shape[1], np.inf)
    known = [(rmse**2, count) for rmse, count in errors if rmse is not None]
    if not known:
        raise DataError("y has no measured samples after the warm-up to score")
    return np.sqrt(np.average([each for each, _ in known], 0, [count for _, count in known]))


def _trained(
    job: _Shrinking, arguments: DynamicArguments, runs: Sequence[Pair]
) -> DynamicModel | None:
    try:
        model = fit_dynamic(arguments, [u for u, _ in runs], [y for _, y in runs])
    except (DataError, DivergenceError):  # It is too long for the runs, or it is unstable.
        return None
    members = tuple(map(without_whitening, model.system.members))
    model = replace(model, system=replace(model.system, members=members))
    return model if job.fits(model) else None


def _best_student(job: _Shrinking, shape: PlantStructure, own_error: Doubles) -> DynamicModel:
    n_samples = int(
        np.clip(3 * sum(len(u) for u, _ in job.recordings), _MIN_SYNTHETIC, _MAX_SYNTHETIC)
    )
    training, choosing = _synthetic_runs(job, n_samples), _synthetic_runs(job, n_samples // 2)
    how: dict[str, Any] = {"validation": None, "feedback": False, "missing": None, "n_jobs": 1}
    how["regularization"] = 0.1  # The runs have no noise to overfit.
    n_jobs, scales = job.teacher.arguments.get("n_jobs", -1), job.teacher.system.output_scales

    def error_of(model: DynamicModel) -> float:
        return float(np.linalg.norm(np.hypot(own_error, _free_run_rmse(model, choosing)) / scales))

    def tried(designs: Iterable[DynamicArguments]) -> list[_Student]:
        seeded = [replace(each, random_state=int(job.rng.integers(2**31))) for each in designs]
        tasks = [functools.partial(_trained, job, each, training) for each in seeded]
        pairs = zip(seeded, run_all(tasks, n_jobs), strict=True)
        return [_Student(design, model, error_of(model)) for design, model in pairs if model]

    budget = min(job.max_weights, _MAX_WEIGHTS)
    results = tried(students(shape, budget, **how))
    while job.max_bytes and budget > 10 and not any(each.design.hidden for each in results):
        budget = 2 * budget // 3
        results += tried(each for each in students(shape, budget, **how) if each.hidden)
    results = sorted((each for each in results if each.error < np.inf), key=lambda each: each.error)
    if not results:
        raise NetwrightError("No stable model of this plant fits in so little. Raise the budget.")
    job.progress(0.6)
    finalists = [each.design for each in results if each.design.hidden][:_N_FINALISTS]
    results += tried(finalists * round(_N_RETRIES * job.effort))
    bar = _WORTH_IT * min(each.error for each in results)
    near_the_best = (each for each in results if each.error <= bar)
    return min(near_the_best, key=lambda each: (each.model.n_weights, each.error)).model


def _with_filter(student: DynamicModel, job: _Shrinking, shape: PlantStructure) -> System:
    """The teacher's runs have no noise, so the filter is tuned on the measurements."""
    system = student.system
    inputs, outputs = map(np.concatenate, zip(*job.recordings, strict=True))
    spans = spans_of([len(u) for u, _ in job.recordings])
    data = Recordings(system.scaled_inputs(inputs), system.scaled_outputs(outputs), spans)
    design = Design(increments=shape.increments)
    return replace(system, members=tuple(fit_filter(each, data, design) for each in system.members))


def _distilled(job: _Shrinking, held_out: list[Pair] | None) -> DynamicModel:
    teacher, shape = job.teacher, _shape(job.teacher.system)
    before, scales = teacher.report.validation_rmse, teacher.system.output_scales
    student = _best_student(job, shape, 0 * scales if before is None else before)
    # The recorded inputs are the truest test, but pieces of them were trained on.
    recorded = [(u, teacher.free_run(u, y).outputs.reshape(y.shape)) for u, y in job.recordings]
    extra = np.maximum(
        _free_run_rmse(student, _synthetic_runs(job, _MIN_SYNTHETIC)),
        _free_run_rmse(student, recorded),
    )
    model = replace(
        teacher,
        estimator=student.estimator,
        arguments=student.arguments | {"missing": teacher.arguments.get("missing", "auto")},
        system=_with_filter(student, job, shape),
        warmup=student.warmup,
    )
    rmse, method = None, "not scored, as the large model was not"
    if held_out:
        before, rmse = _free_run_rmse(teacher, held_out), _free_run_rmse(model, held_out)
        method = f"free run on {sum(len(u) for u, _ in held_out):,} samples that were given for it"
    elif before is not None:
        rmse = np.hypot(before, extra)
        method = (
            "the large model's error on held-out stretches, with this one's distance from it on "
            "new inputs added in squares"
        )
    score = None if rmse is None else float(np.mean(1 - (rmse / scales) ** 2))
    was = "" if before is None else f", whose RMSE is {', '.join(map(figure, before))}"
    note = (
        f"Shrunk from {counted(teacher.n_weights, 'weight')}{was}. The two models' free runs "
        f"differ by {', '.join(map(figure, extra))}."
    )
    report = replace(
        teacher.report,
        description=student.report.description,
        history=student.report.history,
        validation=Validation(
            method, score, None if held_out else teacher.report.validation.linear_score
        ),
        validation_rmse=rmse,
        linear_rmse=None if held_out else teacher.report.linear_rmse,
        notes=(note,),
    )
    if growth := teacher.error_growth:
        # The distance builds up as the errors do.
        reached = growth.deviations / np.maximum(growth.deviations.max(axis=0), 1e-300)
        growth = replace(growth, deviations=np.hypot(growth.deviations, extra * reached))
    return replace(model, report=report, error_growth=growth)


def _refitted(job: _Shrinking) -> DynamicModel:
    """Fit a small model afresh. A series or a closed loop has no free run that is worth copying."""
    teacher, designs = job.teacher, list[NARXArguments]()
    how: dict[str, Any] = {"random_state": int(job.rng.integers(2**31))}
    how["missing"] = teacher.arguments.get("missing", "auto")
    if teacher.forecasting:
        seasons = teacher.seasons or None
        designs = [NARXArguments(seasons=seasons, n_members=count, **how) for count in (3, 2, 1)]
    elif teacher.inputs.names:
        designs = [NARXArguments(hidden, feedback=True, **how) for hidden in [(2,), ()]]
    else:
        shape = PlantStructure(len(teacher.outputs.names), (), increments=False)
        sized = students(shape, job.max_weights)
        distinct = {
            (each.hidden, each.output_lags) for each in sized if isinstance(each, NARXArguments)
        }
        designs = [NARXArguments(*each, n_members=1, **how) for each in sorted(distinct, key=str)]
    inputs, outputs = map(list, zip(*job.recordings, strict=True))
    models = []
    for done, design in enumerate(designs, 1):
        with contextlib.suppress(DivergenceError):
            models.append(identify_as(design, inputs if teacher.inputs.names else None, outputs))
        job.progress(done / len(designs))
    if not (fitting := [each for each in models if job.fits(each)]):
        least = min((each.n_weights for each in models), default=teacher.n_weights)
        raise NetwrightError(
            f"The smallest model of this kind has {least:,} weights. Raise the budget."
        )
    best = fitting[0]  # For a forecaster, the largest ensemble.
    if not teacher.forecasting:
        best = max(fitting, key=lambda each: each.report.validation.score or 0)
    note = f"Fitted anew in place of {counted(teacher.n_weights, 'weight')}."
    kept = ("inputs", "outputs", "one_dimensional", "sample_time", "time_name", "cell_units")
    report = replace(best.report, notes=(note,))
    return replace(best, report=report, **{name: getattr(teacher, name) for name in kept})


def shrink_dynamic(
    teacher: DynamicModel,
    u: Any,
    y: Any,
    max_weights: int | None = None,
    *,
    max_bytes: int | None = None,
    effort: float = 1.0,
    progress: Callable[[float], Any] | None = None,
    rng: Seed = None,
    u_val: Any = None,
    y_val: Any = None,
) -> DynamicModel:
    """See `design.shrink`."""
    if teacher.classifies:
        raise NetwrightError("A model of labels cannot be shrunk. Fit one with fewer `hidden=`.")
    require_number("effort", effort, _MAX_EFFORT)
    for name, value in {"max_weights": max_weights, "max_bytes": max_bytes}.items():
        if value is not None:
            require_count(name, value)
    most = max_weights or (_MAX_WEIGHTS if max_bytes else _USUAL_WEIGHTS)
    recordings, show = _read_recordings(teacher, u, y), progress or (lambda _: None)
    job = _Shrinking(teacher, recordings, most, max_bytes, effort, show, generator(rng))
    if job.fits(teacher):
        notes = ["It was within the budget already."]
        return teacher.annotated(teacher.time_name, teacher.cell_units, notes)
    if teacher.forecasting or teacher.report.under_feedback or not teacher.inputs.names:
        if y_val is not None:
            raise NetwrightError("This model is fitted anew and scores itself: give no other data.")
        return _refitted(job)
    return _distilled(job, None if y_val is None else _read_recordings(teacher, u_val, y_val))

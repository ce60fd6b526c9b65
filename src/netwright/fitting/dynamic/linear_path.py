"""Cells with a linear path, which starts at the best linear model: NARX and state space."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from netwright.core.arrays import Doubles
from netwright.core.networks.cell import Builder, Cell, Link, UntrainedCell, lagged
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.fitting.dynamic.design import Design, random_matrix
from netwright.fitting.dynamic.kalman import states_at
from netwright.fitting.dynamic.recordings import Recordings

_MAX_ROWS = 20_000  # Enough for a least-squares start.
_SHARPNESS = 2.0


def _lag_table(data: Recordings, links: list[Link]) -> tuple[Doubles, Doubles]:
    """The links' values and the outputs, at samples with enough history. Outputs follow inputs."""
    samples = data.after(max(delay for _, delay in links)).samples
    samples = samples[:: len(samples) // _MAX_ROWS + 1]
    n_inputs = data.inputs.shape[1]
    columns = [
        data.inputs[samples - d, s]
        if s < n_inputs
        else data.interpolated[samples - d, s - n_inputs]
        for s, d in links
    ]
    return np.column_stack(columns), data.interpolated[samples]


def _whitening(table: Doubles, floor: float) -> Doubles:
    """A matrix that decorrelates the columns, which as neighbouring samples are nearly equal.

    Axes with less than `floor` of the largest variance are mostly noise, and are amplified less.
    """
    variances, axes = np.linalg.eigh(table.T @ table / len(table))
    return axes / np.sqrt(np.abs(variances) + floor * variances.max() + 1e-30)


def _step_sizes(series: Doubles) -> Doubles:
    return np.maximum(np.std(np.diff(series, axis=0), axis=0), 1e-3)


def _hidden_units(
    builder: Builder, groups: Sequence[Sequence[Link]], design: Design, rng: np.random.Generator
) -> list[Link]:
    """The last hidden layer of one network, in a copy for each group of links."""
    for width in design.hidden:
        matrix = random_matrix(len(groups[0]), width, rng, 0.7)
        matrix[-1] = rng.normal(0, 0.7, width)
        if design.reads == "inputs":  # Bends all over the range, as dead zones and limits need.
            matrix *= 2.5
        first = builder.n_stages
        groups = [
            lagged(builder.add(group, matrix, design.unit, shares_with=first if at else None), 0)
            for at, group in enumerate(groups)
        ]
    return [link for group in groups for link in group]


def _add_nonlinear_path(
    builder: Builder,
    links: Sequence[Link],
    n_fed_back: int,
    taps: Sequence[Sequence[Link]],
    linear: Doubles,
    step_sizes: Doubles,
    design: Design,
    rng: np.random.Generator,
) -> range:
    """Add a linear function of the links plus a network of them, whose output weights are zero.

    `step_sizes` say how far each output usually moves in a step, which scales the penalty.
    The links that are fed back come first. `taps` are the inputs at each time that is read.
    """
    read = {"all": [links], "state": [links[:n_fed_back]], "inputs": taps}[design.reads]
    below = _hidden_units(builder, read, design, rng) if design.hidden else []
    matrix = np.vstack([np.zeros((len(below), linear.shape[1])), linear])
    strengths = np.zeros(matrix.shape)
    strengths[: len(below)] = step_sizes**-2.0
    return builder.add([*below, *links], matrix, strengths=strengths)


def _friction_units(
    builder: Builder, speeds: Sequence[Link], pushes: Doubles, design: Design
) -> tuple[Link, ...]:
    """Add units that read each output's last change, with one that switches at zero speed.

    Dry friction is far sharper than a penalty would allow, or training find. These start as sharp
    as one step can follow, given the `pushes` that the inputs give in a step.
    """
    (width,), count = design.hidden, len(speeds)
    # The sharpness is a stage of its own, so that one damping suits all weights.
    sharpness = np.diag(_SHARPNESS / np.clip(pushes, 1e-3, 1.0))
    both = builder.fix(speeds, np.hstack([sharpness, np.eye(count)]))
    # The other units bend to one side, since friction is seldom the same both ways.
    units = np.arange(width)
    is_sharp, matrix = units < count, np.zeros((2 * count + 1, width))
    matrix[units % count + np.where(is_sharp, 0, count), units] = 1
    matrix[-1] = np.where(is_sharp, 0, (-1) ** (units // count))
    return lagged(builder.add(lagged(both, 0), matrix, design.unit, matrix != 0, ~is_sharp), 0)


def measured_links(design: Design, n_outputs: int) -> list[Link]:
    """What a NARX reads, with the outputs numbered after the inputs, and listed before them."""
    all_lags = (*design.input_lags, *design.output_lags(n_outputs))
    return [Link(signal, delay) for signal, lags in enumerate(all_lags) for delay in lags][::-1]


def slopes_of(linear: Cell) -> Doubles:
    """A linear NARX as a row for each of its measured links, and one of biases."""
    whitening, weights = (each.matrices()[0] for each in linear.networks())
    return np.vstack([whitening[:-1] @ weights[:-1], weights[-1]])


def narx(
    design: Design, data: Recordings, rng: np.random.Generator, slopes: Doubles | None = None
) -> UntrainedCell:
    """Its linear path starts from least squares, or from `slopes` as `slopes_of` gives them."""
    builder, n_outputs = Builder(data.inputs.shape[1]), data.outputs.shape[1]
    measured = measured_links(design, n_outputs)
    n_fed_back = sum(map(len, design.output_lags(n_outputs)))
    table, targets = _lag_table(data, measured)
    whitening = _whitening(table, 1e-3)
    if design.reads == "state" and n_fed_back:  # Its first axes must hold nothing of the inputs.
        whitening = block_diag(*(_whitening(part, 1e-3) for part in np.hsplit(table, [n_fed_back])))
    elif n_fed_back:  # Turned so that only its first axes hold anything of the outputs.
        whitening = whitening @ np.linalg.qr(whitening[:n_fed_back].T, mode="complete")[0]
    if slopes is None:
        white_table = np.c_[table @ whitening, np.ones(len(table))]
        linear = np.linalg.lstsq(white_table, targets, rcond=1e-9)[0]
    else:
        linear = np.vstack([np.linalg.solve(whitening, slopes[:-1]), slopes[-1]])
    # The shortest list of delays sets how often the network can read all of the inputs.
    by_input = [lagged([column], *lags) for column, lags in enumerate(design.input_lags) if lags]
    taps = list(zip(*by_input, strict=False))
    n_copies = len(taps) if design.reads == "inputs" else 1
    n_between = n_copies * sum(design.hidden) + (2 * n_outputs if design.reads == "speed" else 0)
    sources = [*builder.inputs, *builder.upcoming(n_outputs, len(measured) + n_between)]
    white = builder.fix([Link(sources[signal], delay) for signal, delay in measured], whitening)
    step_sizes = _step_sizes(data.interpolated[data.samples])
    if design.reads == "speed":
        speeds = lagged(sources[-n_outputs:], 1)
        pushes = np.abs((whitening @ linear[:-1])[n_fed_back:].sum(axis=0))
        units = _friction_units(builder, speeds, pushes, design)
        matrix = np.vstack([np.zeros((len(units), n_outputs)), linear])
        return builder.finish(builder.add([*units, *lagged(white, 0)], matrix, strengths=0.0))
    outputs = _add_nonlinear_path(
        builder, lagged(white, 0), n_fed_back, taps, linear.astype(float), step_sizes, design, rng
    )
    return builder.finish(outputs)


def _observer_form(design: Design, linear: FilteredCell) -> tuple[Doubles, Doubles, Doubles]:
    """A linear NARX in observer form, as three matrices.

    The first two give y and the next x from [x, u, 1]. The third gives x from the cell's state.

    Block k of x is what past samples add to the output k steps from now.
    """
    cell, n_outputs = linear.cell, len(linear.measurement_noise)
    n_inputs, order = cell.n_inputs, design.order
    *rows, biases = slopes_of(cell)
    slopes = dict(zip(cell.stages[0].links, rows, strict=True))
    signals, dead_times = (*range(n_inputs), *cell.outputs), (*design.dead_times, *[0] * n_outputs)
    n_states = order * n_outputs
    terms = np.zeros((order + 1, len(signals), n_outputs))
    from_state = np.zeros((len(cell.state), order, n_outputs))
    for number, (signal, dead) in enumerate(zip(signals, dead_times, strict=True)):
        for lag in range(order + 1):
            terms[lag, number] = slopes.get(Link(signal, dead + lag), 0.0)
            for ahead in range(lag):
                entry = cell.state.index(Link(signal, dead + lag - ahead))
                from_state[entry, ahead] = terms[lag, number]
    to_output = np.vstack([np.eye(n_states, n_outputs), terms[0, :n_inputs], biases])
    passed_on = terms[1:].swapaxes(0, 1).reshape(len(signals), n_states)
    to_state = to_output @ passed_on[n_inputs:]
    to_state[:n_states] += np.eye(n_states, k=-n_outputs)
    to_state[n_states:-1] += passed_on[:n_inputs]
    return to_output, to_state, from_state.reshape(len(cell.state), n_states)


def state_space(
    design: Design, data: Recordings, linear: FilteredCell, rng: np.random.Generator
) -> UntrainedCell:
    """A state-space cell that starts as this linear NARX, reduced to the design's states.

    The states are whitened, and those that affect the outputs most are kept.
    """
    to_output, to_state, from_state = _observer_form(design, linear)
    n_outputs, n_states = to_output.shape[1], design.states(to_output.shape[1])
    samples = data.thinned(4096).after(design.order + 1).samples
    states = states_at(linear, data, samples) @ from_state
    centre, full = states.mean(axis=0), states.shape[1]
    white = _whitening(states - centre, 1e-10)
    responses = [to_output[:full]]
    for _ in range(50):
        responses.append(to_state[:full] @ responses[-1])
    axes = np.linalg.svd(np.linalg.solve(white, np.hstack(responses)), full_matrices=False)[0]
    encode, decode = white @ axes[:, :n_states], axes[:, :n_states].T @ np.linalg.inv(white)

    system = np.hstack([to_output, to_state @ encode])
    system[-1] += centre @ system[:full]
    system[-1, n_outputs:] -= centre @ encode
    system = np.vstack([decode @ system[:full], system[full:]])
    builder = Builder(data.inputs.shape[1])
    signals = builder.upcoming(n_outputs + n_states, sum(design.hidden))
    links = [*lagged(signals[n_outputs:], 1), *map(Link, builder.inputs, design.dead_times)]
    step_sizes = np.append(
        _step_sizes(data.interpolated[data.samples]), _step_sizes(states @ encode)
    )
    _add_nonlinear_path(
        builder, links, n_states, [links[n_states:]], system, step_sizes, design, rng
    )
    return builder.finish(signals[:n_outputs])


def with_poles_scaled(cell: Cell, design: Design, shrink: float) -> tuple[Cell, NDArray[np.bool_]]:
    """The cell with its linear path's poles times `shrink`, where training cannot move them.

    Also gives which of the earlier parameters are still free.
    """
    stage, _, place = list(cell.laid_out())[-1 - design.increments]
    weights, owners, n_outputs = cell.weights.copy(), cell.owners.copy(), len(cell.outputs)
    matrix, own = weights[place].reshape(-1, stage.width), owners[place].reshape(-1, stage.width)
    held: tuple[slice, slice]
    if design.kind == "narx":
        first = cell.stages[0]
        count = sum(map(len, design.output_lags(n_outputs)))
        held = np.s_[-1 - first.width : count - 1 - first.width, :]
        whitening = weights[: first.n_weights].reshape(-1, first.width)[:count, :count]
        factors = shrink ** np.array([[delay] for _, delay in first.links[:count]])
        matrix[held] = np.linalg.lstsq(whitening, factors * (whitening @ matrix[held]))[0]
    else:
        count = stage.width - n_outputs
        held = np.s_[-1 - cell.n_inputs - count : -1 - cell.n_inputs, n_outputs:]
        matrix[held] *= shrink
    is_free = ~np.isin(np.arange(len(cell.parameters)), own[held])
    own[held] = -1
    owners = np.where(owners >= 0, np.cumsum(is_free)[owners] - 1, -1)
    return replace(cell, weights=weights, param_index=owners), is_free


def with_poles_frozen(untrained: UntrainedCell, design: Design) -> UntrainedCell:
    """Freeze the poles of the linear path, in a cell that does not yet sum its increments."""
    cell, is_free = with_poles_scaled(untrained.cell, replace(design, increments=False), shrink=1.0)
    return UntrainedCell(cell, untrained.strengths[is_free])


def grown(narrow: Cell, wide: Cell, rng: np.random.Generator) -> Cell:
    """The wide cell, made to do what the narrow one does. They have one hidden layer.

    The new units copy the old ones' directions with other slopes and biases, and no output weights.
    """
    matrices, n_old, n_new, n_copies = [], 0, 0, 0
    for old, new in zip(narrow.networks(), wide.networks(), strict=True):
        (matrix,), shape = old.matrices(), new.matrices()[0].shape
        if len(old.layers) > 1:
            if not n_copies:
                n_old, n_new = matrix.shape[1], shape[1]
                added = matrix[:, np.arange(n_new - n_old) % n_old]
                added = added * rng.uniform(0.7, 2.0, n_new - n_old)
                added[-1] += rng.normal(0, 0.7, n_new - n_old)
            matrix, n_copies = np.hstack([matrix, added]), n_copies + 1
        elif shape != matrix.shape:
            by_unit, rest = np.split(matrix, [n_copies * n_old])
            by_unit = by_unit.reshape(n_copies, n_old, -1)
            padded = np.pad(by_unit, ((0, 0), (0, n_new - n_old), (0, 0)))
            matrix = np.vstack([*padded, rest])
        matrices.append(matrix.ravel())
    return replace(wide, weights=np.concatenate(matrices))

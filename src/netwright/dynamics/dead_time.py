"""How many samples pass before an input first shows in the outputs."""

import numpy as np

from netwright.dynamics.recordings import Recordings

_ORDER, _TAPS, _LONGEST = 3, 3, 200
_EVIDENCE = 14.0  # In twice the log-likelihood: chance rarely gives so much to any of the delays.


def dead_times(data: Recordings) -> tuple[int, ...]:
    """For each input, the delay from which a few of its samples best foretell the outputs.

    Its square is offered too, so that an input which acts alike in both directions is seen.
    """
    longest = min(max(span.length for span in data.spans) // 8, _LONGEST)
    samples = data.thinned(4000).after(longest + _ORDER + _TAPS).samples[:, None]
    past = data.outputs[samples - np.arange(1, _ORDER + 1)].reshape(len(samples), -1)
    targets, found = data.outputs[samples[:, 0]], [0] * data.inputs.shape[1]

    def taps(column: int, dead: int) -> np.ndarray:
        values = data.inputs[samples - dead - np.arange(_TAPS), column]
        return np.hstack([values, values**2])

    for column in [*range(len(found))] * min(len(found), 2):
        others = [taps(at, dead) for at, dead in enumerate(found) if at != column]
        known = np.linalg.qr(np.hstack([past, np.ones(samples.shape), *others]))[0]
        rest, costs = targets - known @ (known.T @ targets), []
        for dead in range(longest + 1):
            table = taps(column, dead)
            table -= known @ (known.T @ table)
            slopes = np.linalg.lstsq(table.T @ table, table.T @ rest, rcond=1e-12)[0]
            squares = np.mean((rest - table @ slopes) ** 2, axis=0) + 1e-14
            costs.append(len(samples) * np.log(squares).sum())
        best = int(np.argmin(costs))
        found[column] = best if costs[best] < costs[0] - _EVIDENCE else 0
    return tuple(found)

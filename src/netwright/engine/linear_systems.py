"""Linear systems in discrete time: their frequency response, and their minimal balanced form."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, schur, solve_sylvester

from netwright.core.arrays import Doubles
from netwright.core.networks.system import Linearisation

_STABLE = 1 - 1e-7  # Poles from this size on integrate or grow, and have no Gramians.
_MARGIN = 1.05  # Those are balanced as if they were so much inside the unit circle.
_DOUBLINGS = 32  # The Gramians sum 2³² steps.
_ROUNDING = 1e-7  # Of the largest Hankel singular value. Below it there is only noise.
_FREQUENCIES = np.geomspace(1e-4, np.pi, 150)  # In radians per sample.
_SLOW, _FLOOR = 0.02, 0.1  # No gain counts as less than a tenth of that at this frequency.


def frequency_response(system: Linearisation, frequencies: Doubles) -> NDArray[np.complex128]:
    """C(zI − A)⁻¹B + D at z = exp(i·frequency): by frequency, output and input."""
    A, B, C, D = system
    shifted = np.exp(1j * frequencies)[:, None, None] * np.eye(len(A)) - A
    return np.asarray(C @ np.linalg.solve(shifted, B[None].astype(complex)) + D, np.complex128)


def _gramian_root(A: Doubles, B: Doubles) -> Doubles:
    """R with RRᵀ = ΣAᵏBBᵀAᵏᵀ. Doubling the root itself keeps the digits of small states."""
    for _ in range(_DOUBLINGS):
        B, A = np.asarray(np.linalg.qr(np.hstack([B, A @ B]).T, mode="r")).T, A @ A
    return B


def _balanced(system: Linearisation, radius: float) -> Linearisation:
    """The balanced realisation, without uncontrollable or unobservable states."""
    A, B, C, D = system
    if not len(A):
        return system
    reach, sight = _gramian_root(A / radius, B), _gramian_root(A.T / radius, C.T)
    left, sizes, right = np.linalg.svd(sight.T @ reach, full_matrices=False)
    kept = sizes > _ROUNDING * sizes[0]
    into = (left[:, kept] / np.sqrt(sizes[kept])).T @ sight.T
    out_of = reach @ right[kept].T / np.sqrt(sizes[kept])
    return Linearisation(into @ A @ out_of, into @ B, C @ out_of, D)


def _split(system: Linearisation) -> tuple[Linearisation, Linearisation]:
    """Two systems that add up to this one: the part that does not decay, and the part that does."""
    A, B, C, D = system
    T, axes, n = schur(A, sort=lambda real, imaginary: np.hypot(real, imaginary) >= _STABLE)
    B, C = axes.T @ B, C @ axes
    coupling = np.zeros((n, len(A) - n))
    if coupling.size:
        coupling = solve_sylvester(T[:n, :n], -T[n:, n:], -T[:n, n:])
    lasting = Linearisation(T[:n, :n], B[:n] - coupling @ B[n:], C[:, :n], 0 * D)
    return lasting, Linearisation(T[n:, n:], B[n:], C[:, :n] @ coupling + C[:, n:], D)


def _truncated(system: Linearisation, order: int) -> Linearisation:
    A, B, C, D = system
    return Linearisation(A[:order, :order], B[:order], C[:, :order], D)


def _lowest_order(system: Linearisation, frequencies: Doubles, allowed: Doubles) -> Linearisation:
    exact = frequency_response(system, frequencies)
    for order in range(len(system.A)):
        errors = frequency_response(_truncated(system, order), frequencies) - exact
        if (np.linalg.norm(errors, axis=2) <= allowed).all():
            return _truncated(system, order)
    return system


def minimal(system: Linearisation, tolerance: float) -> Linearisation:
    """The balanced truncation (Moore 1981) with the fewest states that stays within `tolerance`.

    That is a share of each output's gain, at every frequency. Inputs should be of like sizes.
    """
    if not len(system.A):
        return system
    lasting, fading = _split(system)
    radius = _MARGIN * np.abs(np.linalg.eigvals(lasting.A)).max(initial=1)
    lasting, fading = _balanced(lasting, radius), _balanced(fading, radius=1.0)
    resonances = np.abs(np.angle(np.linalg.eigvals(fading.A)))
    frequencies = np.union1d(_FREQUENCIES, resonances[resonances > _FREQUENCIES[0]])
    response = frequency_response(lasting, frequencies) + frequency_response(fading, frequencies)
    # A notch need not be matched to a share of its own depth.
    gains = np.maximum.accumulate(np.linalg.norm(response, axis=2)[::-1])[::-1]
    allowed = tolerance * np.maximum(gains, _FLOOR * gains[frequencies.searchsorted(_SLOW)])
    share = 0.5 if len(lasting.A) else 1.0
    lasting, fading = (
        _lowest_order(each, frequencies, share * allowed) for each in (lasting, fading)
    )
    return Linearisation(
        block_diag(lasting.A, fading.A),
        np.vstack([lasting.B, fading.B]),
        np.hstack([lasting.C, fading.C]),
        system.D,
    )

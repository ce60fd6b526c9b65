"""What a few runs say of a response: draws from an ensemble of Bayesian networks.

Each network has one wide layer of cosine units with random weights (Rahimi and Recht 2007), units
that see one input each, and links that skip them all. Only the output weights are learnt. The
Gauss-Newton matrix is then their exact posterior precision, so a draw is a whole network that fits
the runs. How much each input matters, how rough and how noisy the response is, and how skewed, are
sampled from the evidence for each network, since a few runs cannot settle them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices

_N_NETWORKS, _DRAWS_EACH = 16, 64
N_DRAWS = _N_NETWORKS * _DRAWS_EACH
_MIN_UNITS, _MAX_UNITS = 160, 384
_MAX_EVIDENCE_RUNS = 160
_N_STEPS, _USUAL_ACCEPTANCE, _SHARE_MOVED = 40, 0.35, 0.4  # Of the Markov chains.
_SMOOTHNESS = 5  # Degrees of freedom of the hidden weights, as in the Matérn 5/2 kernel.
_HARMONICS = np.arange(3, 8)
_MIN_NOISE = 1e-4  # A variance, of the standardised response.
_NOISE_PRIOR_RUNS = 4
_FAR = 1.5

# Each hyperparameter is exp(centre + spread·z), where z is standard normal under the prior.
_RELEVANCE_SPREAD = 0.55
_LOG_CENTRES, _LOG_SPREADS = np.transpose(
    [
        (-0.8, 1.1),  # The size of the output weights: of the skip links,
        (-1.3, 1.1),  # of the units of one number,
        (-0.7, 1.1),  # of those of one category,
        (-0.3, 1.1),  # and of the cosine units.
        (0.8, 0.7),  # The size of the hidden weights.
        (-2.0, 1.1),  # The noise's standard deviation.
        (0.0, 2.0),  # The odds of a skew towards low values.
    ]
)
_SKIP, _CURVE, _LEVEL = range(3)


class _Hyperparameters(NamedTuple):
    """Each has a row for each network."""

    relevances: Doubles  # Of each input. Their squares add up to 1.
    additive_sizes: Doubles  # By kind of unit.
    hidden_size: Doubles
    frequency: Doubles
    noise: Doubles  # A variance.
    skew: Doubles  # From -1 to 1: the Yeo-Johnson power, less 1.

    @classmethod
    def of(cls, normals: Doubles) -> "_Hyperparameters":
        own, others = np.split(normals, [len(_LOG_CENTRES)], axis=1)
        values = np.exp(_LOG_CENTRES + _LOG_SPREADS * own)
        sizes, hidden_size, frequency, deviation, odds = np.split(values, [3, 4, 5, 6], axis=1)
        relevances = np.exp(_RELEVANCE_SPREAD * others)
        relevances /= np.linalg.norm(relevances, axis=1, keepdims=True)
        skew = 0.99 * (odds - 1) / (odds + 1)
        return cls(relevances, sizes, hidden_size, frequency, deviation**2 + _MIN_NOISE, skew)


@dataclass(frozen=True)
class Features:
    """Settings as the networks read them."""

    inputs: Floats  # Of the cosine units.
    input_columns: Indices  # The setting that each of those comes from.
    additive: Floats  # The outputs of the units that see one setting, and of the skip links.
    additive_columns: Indices
    additive_kinds: Indices

    @classmethod
    def of(cls, places: Doubles, n_codes: Indices) -> "Features":
        """`places` holds a code for each category, and for each number a share of its range."""
        inputs, additive, kinds = [], [], []
        for cells, n_levels in zip(places.T[..., None], n_codes.tolist(), strict=True):
            if n_levels:
                flags = cells == np.arange(n_levels)
                inputs.append(flags * 0.5**0.5)
                additive.append(flags - 1 / n_levels)
                kinds += [_LEVEL] * n_levels
                continue
            centred = 2 * cells - 1
            waves = np.cos(np.pi * cells * _HARMONICS) * 2 / (_HARMONICS - 1) ** 1.5
            inputs.append(centred)
            additive.append(np.hstack([1.5 * centred, 0.75 * (3 * centred**2 - 1), waves]))
            kinds += [_SKIP, *[_CURVE] * (1 + len(_HARMONICS))]

        def joined(blocks: list[Doubles]) -> tuple[Floats, Indices]:
            widths = [block.shape[1] for block in blocks]
            return np.hstack(blocks, dtype=np.float32), np.repeat(range(len(blocks)), widths)

        return cls(*joined(inputs), *joined(additive), np.array(kinds))


class _Networks:
    """The hidden layers, whose weights are drawn once and scaled by the hyperparameters."""

    def __init__(self, n_inputs: int, n_units: int, rng: np.random.Generator) -> None:
        shape = _N_NETWORKS, 1, n_units
        widths = np.sqrt(_SMOOTHNESS / rng.chisquare(_SMOOTHNESS, shape))
        self._weights = (rng.standard_normal((_N_NETWORKS, n_inputs, n_units)) * widths).astype("f")
        self._phases = rng.uniform(0, 2 * np.pi, shape).astype("f")

    def units(self, features: Features, given: _Hyperparameters, n_units: int | None) -> Floats:
        """Networks by settings by units, scaled so that the output weights are standard normal."""
        gains = (given.relevances * given.frequency)[:, features.input_columns, None].astype("f")
        hidden = features.inputs @ (gains * self._weights[..., :n_units])
        hidden += self._phases[..., :n_units]
        np.cos(hidden, out=hidden)
        hidden *= (given.hidden_size * (2 / hidden.shape[2]) ** 0.5).astype("f")[..., None]
        sizes = given.relevances[:, features.additive_columns]
        sizes = (sizes * given.additive_sizes[:, features.additive_kinds]).astype("f")
        bias = np.ones_like(hidden[..., :1])
        return np.concatenate([hidden, features.additive * sizes[:, None], bias], axis=2)


class _YeoJohnson:
    """Each network's Yeo-Johnson transform of a response, standardised over the runs."""

    def __init__(self, values: Doubles, skew: Doubles) -> None:
        powers, logs = 1 + np.sign(values) * skew, np.log1p(abs(values))
        warped = np.sign(values) * np.expm1(powers * logs) / powers
        means, deviations = warped.mean(axis=1, keepdims=True), warped.std(axis=1, keepdims=True)
        deviations[deviations == 0] = 1
        self.targets = (warped - means) / deviations
        self.log_jacobian = ((powers - 1) * logs - np.log(deviations)).sum(axis=1)
        self._by_draw = [each.repeat(_DRAWS_EACH).astype("f") for each in (means, deviations, skew)]

    def undone(self, draws: Floats) -> Floats:
        means, deviations, skew = self._by_draw
        warped = draws * deviations + means
        powers = 1 + np.sign(warped) * skew
        # The cap keeps a far tail of a logarithm finite.
        return np.copysign(np.expm1((np.log1p(powers * abs(warped)) / powers).clip(max=20)), warped)


class ResponsePosterior:
    """`N_DRAWS` networks, any of which could be the truth behind the runs."""

    def __init__(
        self, places: Doubles, n_codes: Indices, responses: Doubles, rng: np.random.Generator
    ) -> None:
        self._centre = np.median(responses)
        # The transform can tame a far value only if that value does not set the scale.
        usual = _FAR * np.quantile(abs(responses - self._centre), 0.8, method="lower")
        self._scale = min(responses.std(), usual or np.inf) or abs(self._centre) or 1.0
        values, features = (responses - self._centre) / self._scale, Features.of(places, n_codes)
        n_units = int(np.clip(2 * len(values), _MIN_UNITS, _MAX_UNITS))
        self._networks = _Networks(features.inputs.shape[1], n_units, rng)
        sample = rng.permutation(len(values))[:_MAX_EVIDENCE_RUNS]
        sampled = Features.of(places[sample], n_codes)
        self._given = self._sample_hyperparameters(sampled, values[sample], len(n_codes), rng)
        self._warp = _YeoJohnson(values, self._given.skew)
        units = self._networks.units(features, self._given, None)
        layers = [
            _fit_output_layer(*each, rng)
            for each in zip(units, self._warp.targets, self._given.noise[:, 0], strict=True)
        ]
        self._weights = np.array([layer.weights for layer in layers], np.float32)
        deviations = np.sqrt(self._given.noise).repeat(_DRAWS_EACH)
        self._errors = (deviations * rng.standard_normal(N_DRAWS)).astype("f")
        self._levels = (units @ self._weights.mean(axis=2, keepdims=True)).mean(axis=(0, 2))
        self._surprises = np.mean([layer.surprises for layer in layers], axis=0)

    def draws(self, features: Features, *, with_noise: bool = False) -> Doubles:
        """Settings by draws: the true response or, `with_noise`, a measurement of it."""
        outputs = self._networks.units(features, self._given, None) @ self._weights
        outputs = outputs.swapaxes(0, 1).reshape(-1, N_DRAWS)
        if with_noise:
            outputs += self._noise_factors(outputs.mean(axis=1, keepdims=True)) * self._errors
        return self._centre + self._scale * self._warp.undone(outputs).astype(np.float64)

    def _noise_factors(self, levels: Floats) -> Doubles:
        """Noise need not follow the transform, so it is corrected by the runs of a like level."""
        alike = np.argsort(abs(levels - self._levels), axis=1)[:, : len(self._levels) // 8 + 4]
        total = self._surprises[alike].sum(axis=1, keepdims=True)
        return np.sqrt((total + _NOISE_PRIOR_RUNS) / (alike.shape[1] + _NOISE_PRIOR_RUNS))

    def _log_evidence(self, features: Features, values: Doubles, normals: Doubles) -> Doubles:
        given, n_runs = _Hyperparameters.of(normals), len(values)
        units, warp = (
            self._networks.units(features, given, _MIN_UNITS),
            _YeoJohnson(values, given.skew),
        )
        # With the targets as a last row, the factor's last row holds them whitened.
        matrix = np.full((_N_NETWORKS, n_runs + 1, n_runs + 1), 1e30)
        matrix[:, :-1, :-1], matrix[:, -1, :-1] = units @ units.swapaxes(1, 2), warp.targets
        diagonal = np.einsum("nii->ni", matrix)[:, :-1]
        diagonal += given.noise + 1e-5 * diagonal  # Single precision can spoil the rank.
        factor = np.linalg.cholesky(matrix)
        log_determinant = np.log(np.einsum("nii->ni", factor)[:, :-1]).sum(axis=1)
        return warp.log_jacobian - log_determinant - 0.5 * (factor[:, -1, :-1] ** 2).sum(axis=1)

    def _sample_hyperparameters(
        self, features: Features, values: Doubles, n_columns: int, rng: np.random.Generator
    ) -> _Hyperparameters:
        """A Metropolis chain for each network, with Crank-Nicolson moves (Cotter et al. 2013)."""
        normals = 0.5 * rng.standard_normal((_N_NETWORKS, len(_LOG_CENTRES) + n_columns))
        evidence, step = self._log_evidence(features, values, normals), 0.75
        for _ in range(_N_STEPS):
            moves = step * (rng.random(normals.shape) < _SHARE_MOVED)
            trials = np.sqrt(1 - moves**2) * normals + moves * rng.standard_normal(normals.shape)
            new_evidence = self._log_evidence(features, values, trials)
            accepted = new_evidence - evidence > -rng.exponential(size=_N_NETWORKS)
            normals[accepted], evidence[accepted] = trials[accepted], new_evidence[accepted]
            step = min(step * np.exp(0.5 * (accepted.mean() - _USUAL_ACCEPTANCE)), 1.0)
        return _Hyperparameters.of(normals)


class _OutputLayer(NamedTuple):
    weights: Doubles  # Units by draws.
    surprises: Doubles  # Each run's squared leave-one-out error, over what was expected of it.


def _fit_output_layer(
    units: Floats, targets: Doubles, noise: float, rng: np.random.Generator
) -> _OutputLayer:
    jacobian, n_units = units.astype(np.float64), units.shape[1]
    # Fitting to disturbed targets, from a disturbed prior, gives exact draws. Each has its mirror.
    prior_draws = rng.standard_normal((n_units, _DRAWS_EACH // 2))
    noise_draws = rng.standard_normal((len(targets), _DRAWS_EACH // 2))
    precision = jacobian.T @ jacobian + noise * np.eye(n_units)
    solved = np.linalg.solve(precision, np.c_[jacobian.T, noise * prior_draws])
    gain, offsets = np.split(solved, [len(targets)], axis=1)
    mean, offsets = gain @ targets, offsets + noise**0.5 * gain @ noise_draws
    leverages = np.einsum("nu,un->n", jacobian, gain)
    surprises = (targets - jacobian @ mean) ** 2 / (noise * (1 - leverages).clip(min=1e-9))
    return _OutputLayer(mean[:, None] + np.hstack([offsets, -offsets]), surprises)

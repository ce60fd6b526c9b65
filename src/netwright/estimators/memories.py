"""The Hopfield and Boltzmann estimators for binary patterns, around `fitting.memories`."""

import warnings
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from netwright.core.arrays import Doubles, Indices
from netwright.core.models.memories import BoltzmannModel, HopfieldModel, MemoryModel
from netwright.core.models.report import History
from netwright.core.models.schema import Schema
from netwright.core.options import Seed, generator
from netwright.estimators.base import Estimator
from netwright.fitting.memories import boltzmann, hopfield
from netwright.fitting.memories.boltzmann import BoltzmannArguments, Distribution
from netwright.fitting.memories.boltzmann_learning import schedule
from netwright.fitting.memories.boltzmann_sampling import state_numbers
from netwright.fitting.memories.hopfield import HopfieldArguments, Recall
from netwright.fitting.memories.patterns import read_cues

Memory = TypeVar("Memory", bound=MemoryModel)


class MemoryEstimator(Estimator[Memory]):
    """An estimator of binary patterns, coded as 0/1, ±1 or booleans. Results keep that coding."""

    @property
    def weights_(self) -> Doubles:
        return self._fitted.weights

    @property
    def n_patterns_(self) -> int:
        return self._fitted.n_patterns

    @property
    def off_value_(self) -> int:
        return self._fitted.off_value

    @property
    def notes_(self) -> list[str]:
        return list(self._fitted.notes)

    @property
    def schema_(self) -> Schema:
        return self._fitted.schema

    @property
    def n_features_in_(self) -> int:
        return self._fitted.n_visible

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not self.schema_.named:
            raise AttributeError("The patterns had no column names.")
        return np.array(self.schema_.names, object)


class Hopfield(MemoryEstimator[HopfieldModel], HopfieldArguments):
    """A Hopfield network, which recalls a stored binary pattern from a noisy or partial copy.

    The copy is called a probe. Recall repeats s = sign(Ws) until the state s stops changing, which
    lowers the energy -½sᵀWs (Hopfield 1982).

    Parameters
    ----------
    rule : {"hebb", "projection"}
        How the n × n weight matrix W is computed from the patterns ξ. "hebb" is W = Σξξᵀ/n.
        "projection" is the projection onto the span of the patterns, which suits correlated
        patterns. Both set the diagonal to zero.
    random_state : int, optional
        The seed of the order in which units are updated. Every probe uses the same order.
    n_jobs : int
        The number of threads for large batches. -1 uses every core.

    Attributes
    ----------
    weights_ : ndarray
        The weight matrix W. The patterns can be recalled from it, so it is as confidential as they
        are.
    n_patterns_ : int
        The number of distinct patterns stored.
    load_ : float
        The number of distinct patterns divided by the number of units.
    notes_ : list of str
        Any problems with the memory, such as too many patterns. `fit` also gives them as warnings.
    off_value_ : int
        The value of a unit that is off: 0 or -1, as in the patterns.
    """

    model_class = HopfieldModel

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the patterns, which are rows or images of 0/1, ±1 or booleans."""
        model = hopfield.fit_hopfield(self, X)
        for note in model.notes:
            warnings.warn(note, stacklevel=2)
        self._model = model
        return self

    @property
    def load_(self) -> float:
        return self._fitted.load

    @property
    def order_(self) -> Indices:
        return self._fitted.order

    def settle(
        self, X: Any, mode: str = "asynchronous", *, max_sweeps: int = 200, clamp: bool = False
    ) -> Recall:
        """Recall a pattern from each probe, and report how each recall ended.

        Parameters
        ----------
        X : array-like
            One probe or many. NaN marks an unknown unit, and so does 0 if the patterns are ±1.
        mode : {"asynchronous", "synchronous"}
            "asynchronous" updates one unit at a time, and always converges. "synchronous" updates
            all units at once, and may end in a cycle of two states.
        max_sweeps : int
            The maximum number of passes over the units.
        clamp : bool
            Whether the known units are held at their given values.

        Returns
        -------
        Recall
            The recalled `patterns`, with each probe's final energy (`energies`), its number of
            `sweeps`, and whether it `settled` at a fixed point or `cycles`.
        """
        return hopfield.settle(
            self._fitted, X, mode, max_sweeps=max_sweeps, clamp=clamp, n_jobs=self.n_jobs
        )

    def recall(
        self, X: Any, mode: str = "asynchronous", *, max_sweeps: int = 200, clamp: bool = False
    ) -> NDArray[np.intp]:
        """Return the pattern that is recalled from each probe, in the shape of X.

        The parameters are as for `settle`. It warns if any probe does not converge.
        """
        result = self.settle(X, mode, max_sweeps=max_sweeps, clamp=clamp)
        if not result.settled.all():
            n_cycles, n_probes = result.cycles.sum(), len(result.cycles)
            warnings.warn(
                f"Of {n_probes} probes, {n_cycles} ended in a cycle of two states and "
                f"{(~result.settled).sum() - n_cycles} ran out of sweeps. `settle` says which.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return result.patterns

    def energy(self, X: Any) -> Doubles:
        """Return the energy -½sᵀWs of each pattern s, with units as ±1 and unknown units as 0."""
        return hopfield.energies(self._fitted, X, self.n_jobs)


class Boltzmann(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    MemoryEstimator[BoltzmannModel],
    BoltzmannArguments,
):
    """A Boltzmann machine, which learns the probability distribution of binary patterns.

    A unit is on with probability σ((Ws + b)/T), for the state s and the temperature T. Each
    training step changes the weights by ΔW = learning_rate · (⟨ssᵀ⟩clamped - ⟨ssᵀ⟩free). The first
    average is taken with the visible units clamped to the patterns, and the second with all units
    running free (Ackley, Hinton and Sejnowski 1985).

    Parameters
    ----------
    n_hidden : int
        The number of hidden units. They are numbered after the visible units.
    connections : {"full", "restricted"} or array of bool
        Which units are connected: all pairs, only visible to hidden units, or those marked in a
        symmetric matrix over all units.
    method : {"auto", "exact", "sampled"}
        How the two averages are computed. "exact" sums over all states, and "sampled" estimates
        them by simulated annealing. "auto" is exact for up to 16 units.
    epochs : int or "auto"
        The number of passes over the patterns. "auto" gives about 2,000 steps.
    learning_rate : float or "auto"
        The step size. "auto" is 0.1, or less for a large machine.
    momentum : float
        The fraction of the previous step that is added to each step.
    centred : bool
        Whether each step subtracts each unit's mean activity (the centring trick), which finds
        better hidden codes.
    temperatures : (float, float)
        The temperatures at which annealing starts and ends. The second is the machine's T.
    sweeps : int
        The number of passes over the units in one annealing run. The second half of them are at the
        final temperature.
    random_state : int, optional
        The random seed.

    Attributes
    ----------
    weights_, biases_ : ndarray
        W and b over all units, for states coded as 0/1.
    history_ : dict of ndarray
        The columns "epoch" and "mismatch". The mismatch is the root mean square of ⟨ssᵀ⟩clamped -
        ⟨ssᵀ⟩free.
    off_value_ : int
        The value of a unit that is off: 0 or -1, as in the patterns.
    """

    model_class = BoltzmannModel

    @classmethod
    def from_weights(
        cls, weights: ArrayLike, biases: ArrayLike = 0.0, n_hidden: int = 0, **arguments: Any
    ) -> Self:
        """Create a machine of 0/1 units from its weight matrix and biases.

        The last `n_hidden` units are hidden. `arguments` are passed on to the constructor.
        """
        machine = cls(n_hidden, **arguments)
        return machine.with_model(boltzmann.with_weights(machine, weights, biases))

    @classmethod
    def from_model(cls, model: BoltzmannModel) -> Self:
        machine = super().from_model(model)
        schedule(machine.temperatures, machine.sweeps)  # Refuses an invalid annealing schedule.
        return machine

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from patterns, which are rows or images of 0/1, ±1 or booleans."""
        self._model = boltzmann.fit_boltzmann(self, X)
        return self

    @property
    def biases_(self) -> Doubles:
        return self._fitted.biases

    @property
    def history_(self) -> History:
        mismatches = self._fitted.mismatches
        return {
            "epoch": np.arange(1, len(mismatches) + 1, dtype=np.float64),
            "mismatch": mismatches,
        }

    @property
    def _n_features_out(self) -> int:
        return self._fitted.n_hidden

    def _distribution(self, sweeps: int | None = None) -> Distribution:
        sweeps = self.sweeps if sweeps is None else sweeps
        return Distribution(self._fitted, schedule(self.temperatures, sweeps))

    def probabilities(self, X: Any = None) -> Doubles:
        """Return the exact probability of each pattern in X.

        Without X, return those of all possible patterns, in the order of binary counting.
        """
        return np.exp(
            self._distribution().log_probabilities() if X is None else self.score_samples(X)
        )

    def score_samples(self, X: Any) -> Doubles:
        """Return the exact log-probability of each pattern in X."""
        on = read_cues(self._fitted, X, partial=False).signs > 0
        return self._distribution().log_probabilities()[state_numbers(on)]

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-probability of the patterns in X."""
        return float(self.score_samples(X).mean())

    def sample(
        self, n_samples: int = 1, *, sweeps: int | None = None, rng: Seed = None
    ) -> NDArray[np.intp]:
        """Draw independent patterns, each from its own annealed Markov chain.

        Parameters
        ----------
        n_samples : int
            The number of patterns.
        sweeps : int, optional
            The length of each chain, in place of the machine's `sweeps`. Longer chains come closer
            to the exact distribution.
        rng : int or Generator, optional
            The random seed. Without it, a machine that has a `random_state` returns the same
            samples every time.
        """
        if rng is None and self.random_state is not None:
            rng = self._fitted.seed
        return self._distribution(sweeps).sample(n_samples, generator(rng))

    def complete(self, X: Any, *, probabilities: bool = False) -> NDArray[Any]:
        """Fill in the unknown units of each pattern with their most probable values.

        The result is exact if at most 16 units are unknown or hidden, and is estimated by annealing
        otherwise.

        Parameters
        ----------
        X : array-like
            The partial patterns. NaN marks an unknown unit, and so does 0 if the patterns are ±1.
        probabilities : bool
            Whether to return each unit's probability of being on instead.
        """
        distribution = self._distribution()
        return distribution.visible_marginals(X) if probabilities else distribution.likeliest(X)

    def transform(self, X: Any) -> Doubles:
        """Return the probability that each hidden unit is on, for each pattern in X."""
        return self._distribution().hidden_marginals(X)

    def energy(self, states: ArrayLike) -> Doubles:
        """Return the energy -½sᵀWs - bᵀs of each state: a row of 0/1 that includes hidden units."""
        return boltzmann.energies(self._fitted, states)

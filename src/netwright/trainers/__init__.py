"""Training algorithms. Pass one as an estimator's `trainer`, or just its name for the defaults."""

from netwright.trainers.adam import Adam
from netwright.trainers.backprop import Backprop, ChenMars, Momentum
from netwright.trainers.base import Trainer
from netwright.trainers.lbfgs import LBFGS
from netwright.trainers.levenberg import BayesianLM, LevenbergMarquardt
from netwright.trainers.line_search import (
    FletcherReeves,
    PolakRibiere,
    ScaledConjugateGradient,
    SteepestDescent,
)
from netwright.trainers.names import BY_NAME, from_text
from netwright.trainers.per_weight import DeltaBarDelta, DeltaDelta, Quickprop, Rprop
from netwright.trainers.runs import Run
from netwright.trainers.searches import (
    AntColony,
    GeneticAlgorithm,
    ParticleSwarm,
    SimulatedAnnealing,
)
from netwright.trainers.single_layer import Delta, Hebb, Perceptron
from netwright.trainers.slopes import AdaptiveSlope, Fuzzy

__all__ = [
    "BY_NAME",
    "LBFGS",
    "Adam",
    "AdaptiveSlope",
    "AntColony",
    "Backprop",
    "BayesianLM",
    "ChenMars",
    "Delta",
    "DeltaBarDelta",
    "DeltaDelta",
    "FletcherReeves",
    "Fuzzy",
    "GeneticAlgorithm",
    "Hebb",
    "LevenbergMarquardt",
    "Momentum",
    "ParticleSwarm",
    "Perceptron",
    "PolakRibiere",
    "Quickprop",
    "Rprop",
    "Run",
    "ScaledConjugateGradient",
    "SimulatedAnnealing",
    "SteepestDescent",
    "Trainer",
    "from_text",
]

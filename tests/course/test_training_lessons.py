"""Chapters 1 to 3. Each test has the name of its lesson, and checks what that says to see."""

import numpy as np
import pytest


def n_solved(entrant):
    return np.count_nonzero(entrant.training_errors == 0)


def test_the_perceptron(lesson):
    runs = [found["mistakes"] for found in lesson.demos(5)]
    assert np.median([each["And"][-1] for each in runs]) == 0
    assert runs[0]["And"][-1] == 0 or not lesson.is_as_written
    assert all(min(each["Exclusive or"]) > 0 for each in runs)


def test_hebbs_rule_and_the_delta_rule(lesson):
    hebb, delta = lesson.race("hebb", "delta")
    assert delta.new < 0.07 and hebb.new > 0.7
    lesson.quotes("0.05 0.8", delta.new, hebb.new)


def test_back_propagation_by_hand(lesson):
    (found,) = lesson.demos(1)
    hidden, output = found["step"].layers
    y = 1 / (1 + np.exp(1.2 / (1 + np.exp(0.3)) - 1.1 / (1 + np.exp(-1)) + 0.3))
    assert output.deltas[0] == pytest.approx((1 - y) * y * (1 - y))
    assert f"{output.deltas[0]:.4f}" in lesson.text
    assert abs(hidden.deltas).max() < output.deltas[0] / 3
    assert len(found["changes"]) == len(found["network"].weights)  # The biases too.


def test_hidden_layers(lesson):
    none, two, eight = map(n_solved, lesson.race(r"\(\)", "2", "8"))
    assert none == 0 and 6 <= two <= 15 and eight == 20


def test_approximating_a_function(lesson):
    plane, two, four, eight = (each.new for each in lesson.race(r"\(\)", "2", "4", "8"))
    assert plane > 1.15 * two > 3 * four > 9 * eight
    lesson.quotes("0.8 0.55 0.09 0.01", plane, two, four, eight)


def test_error_surfaces(lesson):
    for found in lesson.demos():
        steps = np.diff(found["paths"]["Steepest descent"][:6], axis=0)
        steps /= np.linalg.norm(steps, axis=1, keepdims=True)
        assert abs(np.sum(steps[1:] * steps[:-1], axis=1)).max() < 0.05  # Right angles.
        plain, *others, conjugate = (found["error"](path) for path in found["paths"].values())
        assert all(plain[-1] > 10 * each[-1] for each in others)
        assert conjugate[8] < 1e-8


def test_local_minima_and_momentum(lesson):
    shares = [list(each["shares"].values()) for each in lesson.demos()]
    plain, rolling = np.mean(shares, axis=0)
    assert rolling > 2 * plain
    lesson.quotes("10% 45%", *shares[0])
    without, with_it = lesson.race("0", "0.9")
    assert abs(n_solved(with_it) - n_solved(without)) <= 3 <= 20 - n_solved(with_it)
    lesson.quotes("9 8", 20 - n_solved(without), 20 - n_solved(with_it))
    both = (without.training_errors == 0) & (with_it.training_errors == 0)
    assert np.median(with_it.all_epochs[both] / without.all_epochs[both]) < 0.5


def test_restarts(lesson):
    one, ten = map(n_solved, lesson.race("1", "10"))
    assert 6 <= one <= 15 and ten == 20


def test_sequential_and_batch_mode(lesson):
    sequential, small, batch = (each.training for each in lesson.race("1", "16", "None"))
    assert 3 * sequential < small < batch
    lesson.quotes("0.15 0.66 0.8", sequential, small, batch)


def test_the_learning_rate(lesson):
    tiny, small, good, large = lesson.race("0.003", "0.03", "0.3", "3")
    assert tiny.training > small.training > 1.5 * good.training
    assert large.n_diverged == 5 and large.epochs <= 20
    lesson.quotes("0.87 0.72 0.28", tiny.training, small.training, good.training)


def test_annealing_the_rate(lesson):
    constant, annealed, frozen = (each.training for each in lesson.race("None", "5", "0.01"))
    assert annealed < 0.92 * constant and annealed < 0.96 * frozen
    lesson.quotes("0.44 0.34 0.38", constant, annealed, frozen)


def test_activation_functions(lesson):
    linear, logistic, *good = lesson.race("linear", "logistic", "tanh", "relu")
    assert min(linear.training, logistic.training) > 0.7
    assert max(each.training for each in good) < 0.25


def test_saturated_and_dead_units(lesson):
    for found in lesson.demos():
        idle, errors = (
            {name: dict(zip(found["rates"], row, strict=True)) for name, row in found[of].items()}
            for of in ("idle", "errors")
        )
        assert idle["relu"][0.01] < 10 < 50 <= idle["relu"][0.1]
        assert idle["tanh"][0.01] < 10 < 50 <= idle["tanh"][1]
        assert all(each[1] > 3 * each[0.01] for each in errors.values())


def test_scaling_and_decorrelating_inputs(lesson):
    raw, standard, whitened = lesson.race("none", "standard", "whiten")
    assert raw.n_diverged == 5
    assert 10 * whitened.epochs < standard.epochs < 2000
    lesson.quotes("430 16", standard.epochs, whitened.epochs)


def test_first_weights(lesson):
    tiny, lecun, large = lesson.race("uniform:0.001", "lecun", "uniform:20")
    assert tiny.training > 0.98 and large.training > 2 * lecun.training
    lesson.quotes("0.15 0.7", lecun.training, large.training)


def test_symmetry_from_zero_weights(lesson):
    for found in lesson.demos():
        assert list(found["n_different"].values()) == [1, 1, 4]
        zero, equal, random = found["errors"].values()
        assert zero[-1] == pytest.approx(zero[0])
        assert equal[-1] > 0.2 and random[-1] < 0.01


def test_the_order_of_examples(lesson):
    orders = "given", "worst-first", "shuffled", "interleaved", "emphasised", "most-different"
    given, worst, shuffled, interleaved, *clever = (x.training for x in lesson.race(*orders))
    assert given > 0.6 and worst > 0.4 and max(shuffled, interleaved) < 0.06
    assert min(clever) > shuffled - 0.02
    lesson.quotes("67% 1% 1%", given, shuffled, interleaved)


def test_cost_functions(lesson):
    squared, atanh, entropy = lesson.race("squared", "atanh", "cross-entropy")
    assert squared.training > 0 == entropy.training
    assert 3 * entropy.epochs < atanh.epochs and n_solved(atanh) > n_solved(squared)
    lesson.quotes("25", entropy.epochs)


def test_stopping_rules(lesson):
    hasty, strict = lesson.race("0.01", "0.0001")
    assert hasty.epochs <= 20 and hasty.training > 2.5 * strict.training
    lesson.quotes("0.77 0.2", hasty.training, strict.training)


def test_momentum(lesson):
    none, half, much = (each.epochs for each in lesson.race("0", "0.5", "0.9"))
    assert 1.7 < none / half < 2.3 and 5 < none / much < 11
    lesson.quotes("750 380 100", none, half, much)


def test_a_rate_for_each_weight(lesson):
    names = "backprop.*", "delta-delta", "delta-bar-delta", "rprop"
    plain, delta, bar, rprop = (each.epochs for each in lesson.race(*names))
    assert plain > 1.3 * delta > 2 * bar > 3 * rprop
    lesson.quotes("750 380 160 70", plain, delta, bar, rprop)


def test_quickprop(lesson):
    plain, quick = lesson.race("backprop.*", "quickprop")
    assert plain.epochs > 8 * quick.epochs
    lesson.quotes("70", quick.epochs)


def test_the_flat_spot(lesson):
    true, lifted = lesson.race("0", "0.1")
    assert true.training > 0 and n_solved(lifted) == 9 and lifted.epochs < 120
    lesson.quotes("60", lifted.epochs)


def test_differential_steps(lesson):
    saturating, linear = lesson.races()
    assert 1.8 * saturating("chen-mars").epochs < saturating("backprop").epochs
    lesson.quotes("30 90", saturating("chen-mars").epochs, saturating("backprop").epochs)
    assert 1.5 * linear("backprop").training < linear("chen-mars").training


def test_adaptive_slopes_and_fuzzy_control(lesson):
    plain, slopes, fuzzy = (x.epochs for x in lesson.race("backprop.*", "adaptive-slope", "fuzzy"))
    assert fuzzy < plain / 2 and 0.7 < slopes / plain < 0.9
    lesson.quotes("390 1,070", fuzzy, plain)


def test_omitting_redundant_learning(lesson):
    for found in lesson.demos(2):
        every, skipping, _ = (passes[-1] for passes in found["passes"].values())
        full, careful, eager = (np.median(wrong[-15:]) for wrong in found["wrong"].values())
        assert skipping < 0.5 * every and careful < full + 1 and eager > 3 * full
        to_border = abs(abs(np.hypot(*found["points"].T) - 2) - 0.5)
        is_trained = found["still_trained"]["Skip below 0.05"]
        assert to_border[is_trained].mean() < to_border[~is_trained].mean()


def test_second_order_methods(lesson):
    names = "steepest", "fletcher-reeves", "polak-ribiere", "scg", "lbfgs", "lm"
    steepest, *middle, lm = (each.epochs for each in lesson.race(*names))
    assert steepest > 4 * max(middle) and min(middle) > 4 * lm
    lesson.quotes("1,000 60 90 7", steepest, min(middle), max(middle), lm)


def test_modular_networks(lesson):
    encoder, rings = lesson.races()
    shared, modular = encoder("False").epochs, encoder("True").epochs
    assert 2 * modular < shared
    in_modules, in_one = rings("3 modular=True").new, rings("9 modular=False").new
    assert in_modules > 3 * in_one
    lesson.quotes("900 330 10% 1%", shared, modular, in_modules, in_one)


def test_fixed_point_arithmetic(lesson):
    for found in lesson.demos(2):
        assert found["errors"]["In integers"] == pytest.approx(found["errors"]["Shrunk"], abs=0.005)

"""Testing held-out rows inside a compiled slice stops where a pause after each epoch would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netwright as nw
from netwright.core.events import Meter
from netwright.trainers.minibatch_runs import MiniBatchRun


def fitted(trainer="adam:patience=8", **arguments):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.5, 400)
    model = nw.NetRegressor((12, 12), trainer=trainer, n_members=3, random_state=0, **arguments)
    return model.fit(X, y), X


@pytest.mark.parametrize("dropout", [0, 0.2])
def test_watching_and_threads_change_nothing(dropout):
    alone, X = fitted(n_jobs=1, dropout=dropout)
    assert all("no better" in reason for reason in alone.stop_reasons_)
    heard = []
    for arguments in {"n_jobs": 2}, {"callbacks": [heard.append]}, {"callbacks": [Meter(abs)]}:
        other, _ = fitted(dropout=dropout, **arguments)
        assert_array_equal(other.predict(X), alone.predict(X))
        for name, column in alone.history_.items():
            assert_array_equal(other.history_[name], column)
    assert len(heard) == len(alone.history_["epoch"])


@pytest.mark.parametrize("trainer", ["adam:patience=8", "momentum:patience=None,epochs=40"])
def test_it_agrees_with_testing_between_epochs(trainer, monkeypatch):
    inside, X = fitted(trainer, n_jobs=1)
    monkeypatch.setattr(MiniBatchRun, "test_each_epoch", lambda *_: False)
    between, _ = fitted(trainer, n_jobs=1)
    assert_array_equal(inside.history_["epoch"], between.history_["epoch"])
    assert_allclose(inside.history_["validation_loss"], between.history_["validation_loss"], 1e-5)
    assert_array_equal(inside.predict(X), between.predict(X))


def test_a_slice_holds_many_epochs(monkeypatch):
    lengths, advance = [], MiniBatchRun.advance

    def counting(run, until_epoch):
        advance(run, until_epoch)
        lengths.extend([len(run.tested.losses)] if run.tested else [])

    monkeypatch.setattr(MiniBatchRun, "advance", counting)
    model, _ = fitted("adam", n_jobs=1, callbacks=[Meter(abs)])
    assert sum(lengths) == len(model.history_["epoch"]) > 10 * len(lengths)


@pytest.mark.parametrize("trainer", ["adam", "rprop"])
def test_validating_less_often_tests_the_same_run_at_fewer_epochs(trainer):
    always, seldom = (
        fitted(f"{trainer}:epochs=23,patience=none,validate_every={every}", n_jobs=1)[0].history_
        for every in (1, 5)
    )
    is_tested = np.isfinite(seldom["validation_loss"])
    assert seldom["epoch"][is_tested].tolist() == [5, 10, 15, 20, 23] * 3
    assert_array_equal(seldom["loss"], always["loss"])
    assert_allclose(*(each["validation_loss"][is_tested] for each in (seldom, always)), 1e-5)


def test_patience_runs_out_only_at_a_tested_epoch():
    history = fitted("rprop:patience=8,validate_every=5", n_jobs=1)[0].history_
    for member in range(3):
        losses = history["validation_loss"][history["member"] == member]
        assert len(losses) == np.nanargmin(losses) + 1 + 10
    with pytest.raises(nw.NetwrightError, match="validate_every"):
        fitted("adam:validate_every=0")

"""The callback, and the server's guards. Every request goes to a server that the test started."""

import asyncio
import http.client
import json
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from sklearn.model_selection import cross_val_score
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

import netwright as nw
from netwright.cli.main import main
from netwright.views.live.screen import Screen

TABLE = nw.data.example_table(120)
X, y, labels = TABLE.drop("strength"), TABLE["strength"], np.where(TABLE["strength"] > 50, "a", "b")
SMALL = {"hidden": (5,), "n_jobs": 1, "random_state": 0}


@pytest.fixture
def scope():
    with nw.views.Scope(browser=False) as scope:
        yield scope


def frame_of(screen):
    return json.loads(screen.frame().partition(b"\n")[0])[0]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (nw.NetRegressor, {"hidden": "auto", "n_members": 2, "n_jobs": 2}),
        (nw.NetRegressor, {"trainer": "adam:input_noise=0.1", "dropout": 0.2, "validation": None}),
        (nw.NetRegressor, {"trainer": "pso:epochs=5+lm:epochs=9", "scaling": "whiten"}),
        (nw.NetRegressor, {"trainer": "lbfgs:epochs=9", "penalties": [nw.penalties.SoftSharing()]}),
        (nw.NetClassifier, {"trainer": "rprop:epochs=30", "modular": True}),
        (nw.NetClassifier, {"trainer": "perceptron", "hidden": ()}),
    ],
)
def test_watching_changes_no_result(scope, kind, arguments):
    target = y if kind is nw.NetRegressor else labels
    alone = kind(**SMALL | arguments).fit(X, target)
    screen = Screen(scope)
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(kind(**SMALL | arguments, callbacks=[scope]).fit, X, target)
        while not fit.done():
            screen.frame()
            time.sleep(0.01)
    watched = fit.result()
    for ours, theirs in zip(watched.graph_.members, alone.graph_.members, strict=True):
        assert np.array_equal(ours.weights, theirs.weights)
    np.testing.assert_equal(watched.history_, alone.history_)
    frame = frame_of(Screen(scope))
    assert (len(frame["panels"]), frame["notice"]["text"]) == (5, "The fit has finished.")


def test_the_scope_shows_every_epoch_and_the_last_weights(scope):
    model = nw.NetRegressor(**SMALL, trainer="adam:epochs=60", callbacks=[scope]).fit(X, y)
    training, validation = scope.records[0].errors
    assert np.array_equal(training[1], model.history_["loss"])
    assert validation[1, 1:] == pytest.approx(model.history_["validation_loss"])
    model.set_params(validation=None).fit(X, y)
    assert np.array_equal(scope.records[0].network.weights, model.graph_.members[0].weights)
    assert [name for name, _ in scope.earlier] == ["1: adam 9-5-1"]


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [(nw.NARX, {}), (nw.RecurrentNet, {"kind": "elman", "trainer": "adam:epochs=4"})],
)
def test_a_dynamic_fit_is_shown_and_not_changed(scope, kind, arguments):
    pump, level = nw.data.tank(200)
    settings = {"random_state": 0, "n_jobs": 1, **arguments}
    runs = [
        kind(**settings, callbacks=callbacks).fit(pump, level).simulate(pump, level[:40])
        for callbacks in ([], [scope])
    ]
    assert np.array_equal(*runs)
    assert len(frame_of(Screen(scope))["panels"]) == 5
    for record in scope.records:
        backdrop, cell = record.backdrop, record.network
        points = backdrop.picture(cell, "", None).result.data["points"]
        loss = np.mean((points["x"] - points["y"]) ** 2) / 2
        assert loss == pytest.approx(backdrop.objective.loss(cell.parameters))


def test_a_search_measures_its_steps_and_needs_only_one_drawing(scope, monkeypatch):
    monkeypatch.setattr("netwright.views.live.scope._TIME_FRACTION", 100)  # Show every run.
    monkeypatch.setattr("netwright.views.live.scope._MAX_NETWORKS", 10_000)
    nw.NARX(hidden=(2,), n_jobs=1, random_state=0, callbacks=[scope]).fit(*nw.data.tank(150))
    trained = [each for each in scope.records if each.epoch]
    assert all(each.curves["rate"].size for each in trained)
    assert len({len(each.network.stages) for each in trained}) > 1
    screen = Screen(scope)
    screen.frame()
    for each in {each.label: each for each in trained}.values():
        scope.followed = each
        assert not any("item" in panel for panel in frame_of(screen)["panels"].values())


def test_batches_of_a_stream_make_one_curve(scope):
    model = nw.NetRegressor(**SMALL, n_members=2, callbacks=[scope])
    for _ in range(3):
        model.partial_fit(X, y)
    assert [each.epoch for each in scope.records] == [3, 3]
    assert np.array_equal(scope.records[1].network.weights, model.graph_.members[1].weights)


def test_a_pause_holds_a_fit_and_a_step_is_one_epoch(scope):
    model = nw.NetRegressor(**SMALL, trainer="adam:epochs=50", validation=None, callbacks=[scope])
    model.fit(X, y)
    scope.receive("pause", "")
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(model.fit, X, y)
        until(lambda: scope.earlier and scope.records)
        scope.receive("step", "")
        until(lambda: scope.records[0].epoch)
        epoch = scope.records[0].epoch
        scope.receive("run", "")
    assert (epoch, len(fit.result().history_["loss"])) == (1, 50)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_step_of_the_automatic_recipe_shows_one_more_epoch(n_jobs, monkeypatch):
    monkeypatch.setattr("netwright.fitting.training._gains_from_threads", lambda *_: True)
    monkeypatch.setattr("netwright.views.live.scope._TURN", 60)  # However busy the machine is.
    with ThreadPoolExecutor(1) as pool, nw.views.Scope(browser=False, paused=True) as scope:
        model = nw.NetRegressor(n_members=2, n_jobs=n_jobs, random_state=0, callbacks=[scope])
        pool.submit(model.fit, X, y)
        until(lambda: len(scope.records) == n_jobs and scope.followed)
        screen = Screen(scope)
        for epoch in range(1, 8):
            screen.receive("step", "")
            until(lambda: scope.pacer.delay())
            assert frame_of(screen)["readouts"]["Epoch"] == str(epoch)
            assert sum(each.epoch for each in scope.records) == epoch
        scope.receive("stop", "")


def test_bare_progress_gives_curves(scope):
    for epoch, loss in enumerate([0.5, 0.25], 1):
        scope(nw.Progress(0, epoch, loss, None, epoch / 2, 0.0))
    frame = frame_of(Screen(scope))
    assert frame["readouts"] == {"Epoch": "2", "Training loss": "0.250"}


def test_clones_and_pickles(scope):
    model = nw.NetRegressor(**SMALL, trainer="adam:epochs=2", callbacks=[scope])
    cross_val_score(model, X, y, cv=3)
    assert len(scope.earlier) == 2
    copy = pickle.loads(pickle.dumps(model)).fit(X, y)
    assert (len(scope.earlier), len(copy.history_["loss"])) == (2, 2)


def test_a_diverging_fit_is_told_on_the_page(scope):
    model = nw.NetRegressor(**SMALL, trainer="backprop:learning_rate=99", callbacks=[scope])
    with pytest.raises(nw.DivergenceError) as caught:
        model.fit(X, y)
    assert frame_of(Screen(scope))["notice"] == {"text": str(caught.value), "is_error": True}


def test_closing_the_scope_frees_a_paused_fit_and_the_port():
    n_threads = threading.active_count()
    with ThreadPoolExecutor(1) as pool:
        with nw.views.Scope(browser=False, paused=True) as scope:
            model = nw.NetRegressor(**SMALL, trainer="adam:epochs=5", callbacks=[scope])
            fit = pool.submit(model.fit, X, y)
            until(lambda: scope.records)
            assert not fit.done()
        assert len(fit.result().history_["loss"]) == 5
    scope.wait()
    nw.views.Scope(urlsplit(scope.url).port, browser=False).close()
    assert threading.active_count() <= n_threads


def status_of(scope, path="/", method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(scope.url).netloc)
    connection.request(method, path, headers=headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_it_listens_on_loopback_and_serves_only_its_own_files(scope):
    port = urlsplit(scope.url).port
    sockets = psutil.Process().net_connections()
    assert [each.laddr.ip for each in sockets if each.laddr.port == port] == ["127.0.0.1"]
    assert status_of(scope) == status_of(scope, Host=f"localhost:{port}") == 200
    assert status_of(scope, Host=f"other.example:{port}") == 403
    assert status_of(scope, Origin="http://other.example") == 403
    for path in "/server.py", "/../page.py", "/%2e%2e/page.css", "/live/scope.js":
        assert status_of(scope, path) == 404
    assert status_of(scope, method="PUT") == 405


def test_only_its_own_page_gets_a_socket(scope):
    async def answer(message, **headers):
        url = scope.url.replace("http", "ws") + "ws"
        socket = await websocket_connect(HTTPRequest(url, headers=headers, request_timeout=120))
        await socket.write_message(message)
        reply = await socket.read_message()
        socket.close()
        return reply

    def ask(message='["frame", ""]', **headers):
        with ThreadPoolExecutor(1) as pool:  # A browser test may own this thread's event loop.
            return pool.submit(asyncio.run, answer(message, **headers)).result()

    own = scope.url.rstrip("/")
    for headers in [
        *({"Origin": other} for other in ("http://other.example", "null", "http://127.0.0.1")),
        {"Origin": "http://other.example", "Host": "other.example"},
    ]:
        with pytest.raises(HTTPClientError, match="403"):
            ask(**headers)
    assert ask("{not json", Origin=own) is None
    assert b"Waiting for a fit" in ask(Origin=own)


def test_the_command_names_its_mistakes(scope, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("resin.csv")
    port = urlsplit(scope.url).port
    for line, words in [
        (f"--port {port}", f"Port {port} is in use. Choose another, or leave out --port"),
        ("resin.csv", "--target"),
        ("-t strength", "name the table"),
        ("resin.csv -t strength --problem xor", "only one"),
        ("resin.csv -t strength -o resin.csv", "would be overwritten"),
        ("--trainer hebb --hidden 4", "--hidden 0"),
    ]:
        assert main(["scope", "--no-browser", *line.split()]) == 1
        assert words in capsys.readouterr().err

import logging

import distributed
import joblib
import pytest

from netwright.cli.main import main


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """Two worker processes on loopback. A nanny replaces any that a test kills."""
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("workers"),
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    client.wait_for_workers(2)
    return lambda: joblib.parallel_config(backend="dask", client=client)


@pytest.fixture
def finished(client):
    """Gives the number of tasks of a kind that workers have finished since the test began."""
    scheduler = client.cluster.scheduler

    class Log(distributed.SchedulerPlugin):
        keys = ()

        def transition(self, key, start, finish, *_, **__):
            if (start, finish) == ("processing", "memory"):
                self.keys += (str(key),)

    scheduler.add_plugin(log := Log(), name="log")
    yield lambda kind: sum(f"netwright_{kind}" in key for key in log.keys)
    scheduler.remove_plugin("log")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), *capsys.readouterr())

"""A dynamic model's search on a cluster."""

from numpy.testing import assert_array_equal

import netwright as nw


def test_identify_gives_the_local_model(client, finished, command):
    assert command("example --recording --rows 100 tank.csv")[0] == 0
    line = "identify tank.csv -i pump -t level --hidden 2 --output-lags 1 --input-lags 1 -o"
    assert command(f"{line} local.nw")[0] == 0 and not finished("fit")
    assert command(f"{line} far.nw --scheduler {client.scheduler.address}")[0] == 0
    u, y = nw.data.tank(50, rng=1)
    assert_array_equal(*(nw.load(name).simulate(u, y[:5]) for name in ("local.nw", "far.nw")))
    assert finished("fit") > 8

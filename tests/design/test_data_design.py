import numpy as np
import pytest

import netwright as nw

BOX = [(-1, 3), (10, 11)]


def test_the_arm_matches_a_drawing_and_its_inverse_undoes_it():
    arm = nw.data.TwoLinkArm(2, 1)
    np.testing.assert_allclose(arm.joints([0, np.pi / 2]), [[0, 0], [2, 0], [2, 1]], atol=1e-12)
    points = np.random.default_rng(0).uniform(-3, 3, (500, 2))
    reached = arm.reaches(points)
    np.testing.assert_array_equal(reached, abs(np.hypot(*points.T) - 2) <= 1)
    angles = arm.angles(points[reached])
    np.testing.assert_allclose(arm.tip(angles), points[reached], atol=1e-9)
    assert (angles[:, 1] >= 0).all()
    with pytest.raises(nw.DataError, match=r"cannot reach \[4.0, 0.0\]"):
        arm.angles([4, 0])


def test_regular_sampling_gives_the_nodes_of_a_grid():
    points = nw.data.sample_workspace(BOX, (3, 2), "regular")
    assert points.tolist() == [[x, y] for x in (-1, 1, 3) for y in (10, 11)]
    assert nw.data.sample_workspace(BOX, 1, "regular").tolist() == [[1, 10.5]]


def test_semi_random_sampling_hits_each_cell_once_and_random_does_not():
    def counts(method):
        points = nw.data.sample_workspace(BOX, (7, 5), method, rng=0)
        return np.histogram2d(*points.T, bins=(7, 5), range=BOX)[0]

    assert (counts("semi-random") == 1).all()
    assert counts("random").sum() == 35 and counts("random").max() > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([(1, 0)], 3), "low < high"),
        (([0, 1], 3), "for each axis"),
        ((BOX, (1, 2, 3)), "each of 2 axes"),
        ((BOX, 2.5), "whole number"),
        ((BOX, 3, "semirandom"), "Did you mean 'semi-random'"),
        (([(0, 1)] * 30, 10), "Lower `per_axis=`"),
    ],
)
def test_sampling_names_mistakes(arguments, message):
    with pytest.raises(nw.NetwrightError, match=message):
        nw.data.sample_workspace(*arguments)

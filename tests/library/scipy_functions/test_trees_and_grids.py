"""k-d trees and regular grids that are made of differentiated data, against SciPy's own."""

import numpy as np
import pytest

import pyad

spatial = pytest.importorskip("scipy.spatial")
interpolate = pytest.importorskip("scipy.interpolate")
stats = pytest.importorskip("scipy.stats")

EAST, NORTH = np.linspace(0.0, 1.0, 4), np.array([1.0, 0.7, 0.0])
GAUGES = np.array([[0.1, 0.2], [0.6, 0.9], [0.8, 0.4]])


def agrees(f, *shape, backend="interpreted"):
    """One prep is right at several points, which have different neighbours."""
    rng = np.random.default_rng(0)
    prep = pyad.prepare_pullback(f, rng.random(shape), outputs="return", wrt=0, backend=backend)
    for _ in range(3):
        x, v, seed = (
            rng.random(shape),
            rng.random(shape),
            rng.random(np.shape(f(rng.random(shape)))),
        )
        value, cotangent = prep.value_and_pullback(x, seed=seed if seed.ndim else float(seed))
        np.testing.assert_allclose(value, f(x), rtol=1e-12, strict=True)
        slope = np.sum(seed * (f(x + 1e-7 * v) - f(x - 1e-7 * v))) / 2e-7
        np.testing.assert_allclose(np.sum(cotangent * v), slope, rtol=1e-6, atol=1e-8)
    return prep


def pairs_in_an_array(x):
    i, j = spatial.cKDTree(x).query_pairs(0.5, output_type="ndarray").T
    return np.sum((x[i] - x[j]) ** 2)


def pairs_in_a_set(x):
    return sum(np.sum(x[i] * x[j]) for i, j in spatial.KDTree(x, leafsize=2).query_pairs(0.5))


def balls(x):
    return sum(np.sum(x[found] ** 2) for found in spatial.KDTree(x).query_ball_point(x[:2], 0.5))


def nearest(x):
    lengths, index = spatial.KDTree(x).query(x, k=3)
    return lengths[:, 1:] * x[index[:, 1:], 0]


def nearest_within_reach(x):
    lengths, _ = spatial.cKDTree(x).query(GAUGES, p=1, distance_upper_bound=0.3)
    return np.minimum(lengths, 5.0)


def nearest_to_one(x):
    length, k = spatial.KDTree(x).query([0.5, 0.5])
    return np.float64(length * x[k, 1])


@pytest.mark.parametrize("backend", ["interpreted", "compiled", "dynamic"])
@pytest.mark.parametrize(
    "f", [pairs_in_an_array, pairs_in_a_set, balls, nearest, nearest_within_reach, nearest_to_one]
)
def test_tree_of_differentiated_points(f, backend):
    agrees(f, 6, 2, backend=backend)


def test_nearest_neighbours_need_one_recording():
    assert agrees(nearest, 6, 2).stats.recordings == 1


@pytest.mark.parametrize("kind", [spatial.KDTree, spatial.cKDTree])
def test_fixed_tree_at_differentiated_points(kind):
    trees = [kind(GAUGES)]

    def f(x):
        own, grid = kind(np.eye(2) / 2), kind(np.eye(2)).query(GAUGES)[0]
        return trees[0].query(x)[0] * own.query(x, 2)[0][:, 1] * grid.sum()

    prep = agrees(f, 4, 2)
    assert prep.stats.recordings == 1
    trees[0], x = kind(GAUGES[::-1] ** 2), np.full((4, 2), 0.45)
    np.testing.assert_allclose(prep.value_and_pullback(x, seed=np.ones(4))[0], f(x))


def test_tree_whose_points_have_moved_is_refused():
    def f(x):
        points = 2 * x
        tree = spatial.KDTree(points)
        points += 1
        return tree.query([0.0, 0.0])[0]

    with pytest.raises(pyad.UnsupportedError, match="written"):
        pyad.gradient(f, GAUGES)


@pytest.mark.parametrize("backend", ["interpreted", "compiled", "dynamic"])
@pytest.mark.parametrize("shape", [(4, 3), (4, 3, 2)])
def test_grid_of_differentiated_values(shape, backend):
    def f(v):
        grid = interpolate.RegularGridInterpolator((EAST, NORTH), v, "linear", False, 2.0)
        moved = GAUGES * np.ravel(v)[:2]
        return interpolate.interpn((EAST, NORTH), v, moved) * grid(1.5 * GAUGES)

    agrees(f, *shape, backend=backend)


def test_grid_raises_as_scipy_does():
    with pytest.raises(ValueError, match="out of bounds"):
        pyad.gradient(lambda v: interpolate.interpn((EAST, NORTH), v, [2, 0])[0], np.ones((4, 3)))


def test_normal_density_that_allows_a_singular_covariance():
    def f(x):
        return stats.multivariate_normal.logpdf(x[:2], None, np.diag(x[2:]), True)

    agrees(f, 4)
    with pytest.raises(pyad.UnsupportedError, match="singular"):
        pyad.gradient(f, np.array([1.0, 0.0, 1.0, 0.0]))

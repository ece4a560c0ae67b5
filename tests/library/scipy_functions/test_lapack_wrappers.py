"""The solvers of `scipy.linalg.lapack`, held to LAPACK's own results and to their differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import get_lapack_funcs, lapack

import pyad

QUICK = {"backend": "interpreted"}
N = 5


def operands(name, x):
    """Arguments from the four rows of `x`. Those of the general solvers need pivoting."""
    low, middle, high, b = x
    dense = np.diag(middle) + np.outer(low, high)
    return {
        "gtsv": lambda: (low[1:] * [2, 0.1, 2, 2], middle.copy(), high[1:].copy(), b.copy()),
        "ptsv": lambda: (4 + middle.real, low[1:].copy(), np.array([b, high]).T),
        "gbsv": lambda: (2, 1, np.array([b, b, high, middle, 2 * low, b], order="F"), b.copy()),
        "pbsv": lambda: (np.array([low, 8 + middle], order="F"), b.copy()),
        "pbsv lower": lambda: (np.array([8 + middle, low, high]), b.copy(), 1),
        "gesv": lambda: (dense.T, np.array([b, high]).T),
        "posv": lambda: (dense + 20 * np.eye(N), b.copy()),
        "posv lower": lambda: ((dense + 20 * np.eye(N)).T, b.copy(), 1),
    }[name]()


NAMES = ["gtsv", "ptsv", "gbsv", "pbsv", "pbsv lower", "gesv", "posv", "posv lower"]


def sample(prefix="d", seed=0):
    real, imaginary = np.random.default_rng(seed).uniform(-1.5, 1.5, (2, 4, N))
    dtype = {"s": np.float32, "d": float, "z": complex}[prefix]
    return (real + 1j * imaginary if prefix == "z" else real).astype(dtype)


def assert_derivatives(f, x, **options):
    options, v, h = QUICK | options, sample("z" if x.dtype.kind == "c" else "d", 1), 1e-4
    before, value, after = (f(x + k * h * v) for k in (-1, 0, 1))
    slope = pytest.approx((after - before) / (2 * h), rel=1e-4)
    assert np.vdot(pyad.gradient(f, x, **options), v).real == slope
    assert pyad.pushforward(f, x, tangent=v, **options) == slope
    curvature = pytest.approx((after - 2 * value + before) / h**2, rel=1e-3)
    assert np.vdot(pyad.hvp(f, x, tangent=v, **options), v).real == curvature


def assert_same_results(f, x):
    for found, expected in zip(pyad.preallocate(f, x, **QUICK)(x), f(x), strict=True):
        assert type(found) is type(expected)
        assert np.asarray(found).dtype == np.asarray(expected).dtype
        assert np.shape(found) == np.shape(expected)
        assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("prefix", "dz")
@pytest.mark.parametrize("name", NAMES)
def test_solution_has_its_derivative(name, prefix):
    solve = getattr(lapack, prefix + name[:4])
    assert_derivatives(
        lambda x: np.sum(abs(solve(*operands(name, x))[-2] + 1) ** 2), sample(prefix)
    )


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("prefix", "sdz")
@pytest.mark.parametrize("name", NAMES)
def test_results_and_arguments_are_left_as_lapack_leaves_them(name, prefix, overwrite):
    solve = getattr(lapack, prefix + name[:4])
    words = solve.__doc__.partition("]")[0].replace("[", ",").split(",")
    flags = {word: overwrite for word in words if word.startswith("overwrite")}

    def f(x):
        given = operands(name, x)
        results = solve(*given, **flags)
        return *results, *given, results[-2] is given[-1]

    assert_same_results(f, sample(prefix))


@pytest.mark.parametrize("prefix", "dz")
@pytest.mark.parametrize("trans", "NTC")
def test_tridiagonal_factors_and_their_solves(prefix, trans):
    def solve(x):
        factor, substitute = get_lapack_funcs(("gttrf", "gttrs"), (x,))
        *diagonals, b = operands("gtsv", x)
        *factors, info = factor(*diagonals, overwrite_d=True)
        return *factors, info, *diagonals, *substitute(*factors, b, trans, True), b

    assert 0 < np.count_nonzero(solve(sample(prefix))[4] - np.arange(1, N + 1)) < N - 1
    assert_same_results(solve, sample(prefix))
    assert_derivatives(lambda x: np.sum(abs(solve(x)[-1] + 1) ** 2), sample(prefix))


@pytest.mark.parametrize("backend", ["compiled", "dynamic"])
def test_steps_that_overwrite_and_check_info_stay_a_native_loop(backend):
    def f(x):
        u, side = x[3].copy(), -np.ones(N - 1)
        for _ in range(20):
            *_, info = lapack.dgtsv(side, 2 + x[1] ** 2 + u**2, side, u, 0, 1, 0, 1)
            if info != 0:
                raise ValueError("singular")
        return np.sum(u)

    assert_derivatives(f, sample(), backend=backend)
    report = pyad.prepare_gradient(f, sample(), **QUICK).explain()
    assert "`gtsv`" not in report and ": it " not in report.partition("Unrolled loops")[2]


def test_info_tells_of_a_singular_matrix_in_any_call():
    def f(d):
        *_, x, info = lapack.dgtsv(np.zeros(N - 1), d, np.zeros(N - 1), np.ones(N))
        return x.sum() if info == 0 else info * d.sum()

    prep = pyad.prepare_gradient(f, np.ones(N), **QUICK)
    assert_allclose(prep.gradient(np.full(N, 2.0)), -0.25)
    assert_allclose(prep.gradient(np.arange(N) - 2.0), 3)


def test_factors_beside_a_solution_have_no_derivative():
    with pytest.raises(pyad.UnsupportedError, match="the factors that `gesv` gives"):
        pyad.gradient(lambda x: lapack.dgesv(*operands("gesv", x))[0].sum(), sample())

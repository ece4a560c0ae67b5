"""Functions of NumPy and SciPy that pyad follows through their own source."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from numpy.polynomial import chebyshev
from numpy.testing import assert_allclose
from operation_checker import MODES, check_lines, expectations

import pyad

X = np.array([0.3, -1.1, 0.7, 1.9])
UNLISTED = [
    "sl.cosm(M), sl.fiedler(v), sd.cosine(v, w)",
    "F = np.polynomial; F.chebyshev.chebvander(v, 3), F.legendre.legval2d(v, w, M)",
]


def prepared(f, *args):
    return pyad.prepare_gradient(f, *args, backend="interpreted")


def differences(f, x):
    return [(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]


@pytest.mark.parametrize("mode", MODES)
def test_an_unlisted_function_has_its_derivative(mode):
    check_lines(expectations(UNLISTED, "float64"), "interpreted", mode)


def test_a_function_outside_the_array_modules_is_followed():
    found = prepared(lambda x: scipy.optimize.rosen(x), X).gradient(X)
    assert_allclose(found, scipy.optimize.rosen_der(X))


@pytest.mark.parametrize(
    "step",
    [
        lambda x: chebyshev.chebvander(x, 2).sum(),
        lambda x: np.kron(x, x).sum() + np.cov(x, x**2)[0, 1],
        lambda x: np.ptp(x[x > 0.5]) + np.nan_to_num(x[x > 0.5]).sum(),
    ],
    ids=["unlisted", "listed", "run-time length"],
)
def test_a_loop_stays_staged_and_only_the_users_lines_are_named(step):
    def f(x):
        for _ in range(40):
            x = x + 0.01 * np.sin(step(x))
        return x.sum()

    prep = prepared(f, X)
    assert_allclose(prep.gradient(X), differences(f, X), rtol=1e-6)
    assert "Unrolled loops: none" in prep.explain()
    assert "1 recorded" in prep.explain()
    assert np.__path__[0] not in prep.explain()


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda x: scipy.linalg.schur(x.reshape(2, 2))[0].sum(), "scipy.linalg.schur"),
        # It would drop the last coefficient, which is zero, and its derivative too.
        (lambda x: chebyshev.chebmul(x - X[-1], [1, 2]).sum(), "chebyshev.chebmul"),
    ],
    ids=["compiled code", "shortcut"],
)
def test_a_refusal_names_the_function_and_the_users_line(f, name):
    with pytest.raises(pyad.UnsupportedError, match=f"{name}` on differentiated data") as caught:
        prepared(f, X)
    assert f'"{__file__}", line {f.__code__.co_firstlineno}' in str(caught.value)


def test_a_callback_is_the_users_code_again():
    def f(x):
        return np.apply_along_axis(lambda row: chebyshev.chebmul(row, row), 0, x).sum()

    with pytest.raises(pyad.UnsupportedError, match="chebmul"):
        prepared(f, X)


def test_a_check_in_the_source_raises_in_a_later_call():
    prep = prepared(lambda x: np.geomspace(x[0], x[2], 3).sum(), X)
    with pytest.raises(ValueError, match="zero"):
        prep.gradient(np.array([0.0, -1.0, 2.0, -2.0]))

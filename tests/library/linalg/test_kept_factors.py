"""A matrix is factorised once, for its value and its derivatives of every order."""

import re

import numpy as np
import pytest
from numpy import linalg as la
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad import debug
from pyad.library.linalg import lapack

N = 15
RNG = np.random.default_rng(0)
A, DIRECTION, B = *RNG.normal(size=(2, 2, N, N)), RNG.normal(size=(N, 3))
A += 4 * np.eye(N)[::-1]  # so that rows are swapped

FUNCTIONS = {
    "solve": lambda a: np.sum(la.solve(a, B) ** 2),
    "slogdet": lambda a: la.slogdet(a)[1].sum(),
    "det": lambda a: la.det(a / 4).sum(),
    "cholesky": lambda a: np.sum(la.cholesky(a @ a.mT + np.eye(N)) ** 3),
}

needs_lapack = pytest.mark.skipif(lapack.of_numpy() is None, reason="NumPy's LAPACK is hidden")


def factorisations(prep):
    return re.findall(r"call (getrf|solve|inv|slogdet|cholesky_lo)\(", str(debug.optimised(prep)))


@needs_lapack
@pytest.mark.parametrize("name", ["solve", "slogdet", "cholesky"])
def test_second_derivatives_factorise_once(name):
    prep = pyad.prepare_hvp(FUNCTIONS[name], A, backend="interpreted")
    assert len(factorisations(prep)) == 1


@pytest.mark.parametrize("is_found", [True, False])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_whether_or_not_lapack_is_found(name, is_found, monkeypatch):
    if not is_found:
        monkeypatch.setattr(lapack, "of_numpy", lambda: None)
    f, h = FUNCTIONS[name], 1e-6
    prep = pyad.prepare_gradient(f, A, backend="interpreted")
    slope = (f(A + h * DIRECTION) - f(A - h * DIRECTION)) / (2 * h)
    assert_allclose(np.vdot(prep.gradient(A), DIRECTION), slope, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_a_solution_has_numpys_bits(dtype):
    a, b = (A + 1j * DIRECTION if dtype == "complex128" else A).astype(dtype), B.astype(dtype)
    prep = pyad.prepare_pullback(lambda a: la.solve(a, b), a, backend="interpreted")
    expected = la.solve(a, b)
    assert_array_equal(prep.value_and_pullback(a, seed=expected)[0], expected)


@pytest.mark.parametrize("entry", [0.0, -2.0, np.inf, np.nan, 1j])
def test_determinants_of_a_stack_with_one_awkward_matrix(entry):
    a = np.stack([A[0], np.diag([entry, *[-1.0] * (N - 1)])[::-1]])

    def f(a):
        return *la.slogdet(a), la.det(a)

    with np.errstate(all="ignore"):
        expected = f(a)
    prep = pyad.prepare_pullback(f, a, backend="interpreted")
    found, _ = prep.value_and_pullback(a, seed=tuple(map(np.ones_like, expected)))
    assert_allclose(found, expected, rtol=1e-13)


def test_one_singular_matrix_in_a_stack_raises():
    prep = pyad.prepare_gradient(FUNCTIONS["solve"], A, backend="interpreted")
    with pytest.raises(la.LinAlgError, match="Singular matrix"):
        prep.gradient(A * [[[1]], [[0]]])

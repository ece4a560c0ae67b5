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


def implicit_steps(a):
    u = B[:, 0].copy()
    for _ in range(5):
        for _ in range(40):
            u = np.sin(la.solve(np.eye(N) + 0.01 * a[0], u))
    return u @ u


def steps_until_small(a):
    u = B[:, 0].copy()
    for _ in range(100):
        if u @ u < 0.1:
            break
        u = np.sin(la.solve(np.eye(N) * 1.1 + 0.01 * a[0], u))
    return u @ u


def steps_that_change_the_matrix(a):
    u, matrix = B[:, 0].copy(), np.eye(N) + 0.01 * a[0]
    for _ in range(40):
        u = np.sin(la.solve(matrix, u))
        matrix[0, 1] += 0.01
    return u @ u


def steps_with_a_matrix_of_the_state(a):
    u = B[:, 0].copy()
    for _ in range(40):
        matrix = np.eye(N) + 0.01 * a[0]
        matrix[0] += 0.01 * u
        u = np.sin(la.solve(matrix, u))
    return u @ u


@needs_lapack
@pytest.mark.parametrize(
    ("f", "is_hoisted"),
    [
        (implicit_steps, True),
        (steps_until_small, True),
        (steps_that_change_the_matrix, False),
        (steps_with_a_matrix_of_the_state, False),
    ],
)
def test_a_loop_factorises_an_unchanging_matrix_once(f, is_hoisted):
    prep, h = pyad.prepare_gradient(f, A, backend="compiled"), 1e-6
    slope = (f(A + h * DIRECTION) - f(A - h * DIRECTION)) / (2 * h)
    assert_allclose(np.vdot(prep.gradient(A), DIRECTION), slope, rtol=1e-6)
    indents = re.findall(r"^( +)%.* = call getrf", str(debug.optimised(prep)), re.MULTILINE)
    assert (indents == ["    "]) == is_hoisted

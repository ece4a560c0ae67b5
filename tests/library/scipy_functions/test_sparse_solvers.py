"""Sparse solves: their options, singular systems, and iterations that stop short."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from numpy.testing import assert_allclose

import pyad

QUICK = {"backend": "interpreted"}
N = 8
METHODS = "bicg bicgstab cg cgs gcrotmk gmres lgmres minres tfqmr".split()
DIFFERENCE = sp.csr_array(np.diff(np.eye(N), axis=0))
LAPLACIAN = sp.csr_array(2 * np.eye(N) - np.eye(N, k=1) - np.eye(N, k=-1))
WEIGHTS = np.cos(np.arange(N) ** 2.0)


def sample(*shape, seed=0):
    return 1 + np.random.default_rng(seed).random(shape)


def assert_derivatives(f, x, *, second=False, **options):
    """Hold the value to a plain call, and both modes to differences of plain calls."""
    options, v, h = QUICK | options, sample(*x.shape, seed=1) - 1.5, 5e-3
    values = np.array([f(x + k * h * v) for k in range(-2, 3)])
    slope = pytest.approx(values @ [1, -8, 0, 8, -1] / (12 * h), rel=1e-6)
    value, gradient = pyad.value_and_gradient(f, x, **options)
    assert value == pytest.approx(values[2], rel=1e-9)
    assert gradient.ravel() @ v.ravel() == slope
    assert pyad.pushforward(f, x, tangent=v, outputs="return", **options) == slope
    if second:
        curvature = pytest.approx(values @ [-1, 16, -30, 16, -1] / (12 * h * h), rel=1e-4)
        assert np.vdot(pyad.hvp(f, x, tangent=v, **options), v) == curvature


def neumann(conductances):
    return DIFFERENCE.T @ sp.diags_array(conductances[1:]) @ DIFFERENCE


@pytest.mark.parametrize("name", METHODS)
def test_singular_system_whose_cotangent_has_a_part_in_the_null_space(name):
    method = getattr(sla, name)

    def f(x):
        return WEIGHTS @ method(neumann(x[0]), x[1] - x[1].mean(), rtol=1e-13)[0]

    assert_derivatives(f, sample(2, N))


@pytest.mark.parametrize("backend", ["interpreted", "compiled"])
def test_the_preconditioner_and_the_start_pick_among_the_solutions(backend):
    def f(x):
        matrix = neumann(x[0])
        jacobi = sp.diags_array(1 / matrix.diagonal())
        return np.sin(WEIGHTS @ sla.cg(matrix, x[1] - x[1].mean(), x[2], M=jacobi, rtol=1e-13)[0])

    assert_derivatives(f, sample(3, N), second=backend == "interpreted", backend=backend)


@pytest.mark.parametrize("name", ["gmres", "bicgstab"])
def test_unsymmetric_system_whose_null_spaces_move(name):
    method = getattr(sla, name)

    def f(x):
        matrix = sp.diags_array(x[0]) @ neumann(x[1]) @ sp.diags_array(x[2])
        return WEIGHTS @ method(matrix, matrix @ x[3], rtol=1e-13, maxiter=30)[0]

    assert_derivatives(f, sample(4, N), second=name == "gmres")


def test_cotangent_that_lies_wholly_in_the_null_space():
    matrix = neumann(sample(N))
    gradient = pyad.gradient(lambda b: sla.cg(matrix, b - b.mean())[0].sum(), sample(N), **QUICK)
    assert_allclose(gradient, 0, atol=1e-12)


SOLUTION = np.linalg.solve(LAPLACIAN.toarray(), WEIGHTS)


@pytest.mark.parametrize(
    ("b", "options", "scale"),
    [
        (WEIGHTS, {"x0": SOLUTION}, 1),
        (WEIGHTS, {"x0": "Mb", "M": sp.eye_array(N) / 2}, 1),
        (np.zeros(N), {}, 1),
        (WEIGHTS, {"atol": 1e-8, "rtol": 0}, 1e-200),
        (1e-12 * WEIGHTS, {"atol": 1e-8}, 1),
    ],
    ids=["warm start", "start from M", "zero b", "tiny cotangent", "b under atol"],
)
def test_a_solve_with_nothing_to_do_still_has_its_derivative(b, options, scale):
    def f(b):
        return scale * WEIGHTS @ sla.cg(LAPLACIAN, b, **options)[0]

    assert_allclose(pyad.gradient(f, b, **QUICK), scale * SOLUTION, rtol=1e-9)
    slope = pyad.pushforward(f, b, tangent=WEIGHTS, outputs="return", **QUICK)
    assert_allclose(slope, scale * SOLUTION @ WEIGHTS, rtol=1e-9)


@pytest.mark.parametrize("name", ["bicg", "bicgstab", "cgs", "tfqmr"])
def test_adjoint_recovers_from_the_breakdown_that_one_sensor_causes(name):
    upwind, method = sp.csr_array(2 * np.eye(N) - np.eye(N, k=-1)), getattr(sla, name)
    gradient = pyad.gradient(lambda b: method(upwind, b, rtol=1e-10)[0][-1], sample(N), **QUICK)
    assert_allclose(gradient, np.linalg.inv(upwind.toarray())[-1], atol=1e-9)


def test_adjoint_takes_the_transposed_preconditioner_and_factorises_nothing(monkeypatch):
    matrix = LAPLACIAN + sp.eye_array(N, k=2)
    inverse = np.linalg.inv(matrix.toarray())

    def f(b):  # One iteration is enough only with the exact inverse.
        return WEIGHTS @ sla.gmres(matrix, b, M=inverse, restart=1, maxiter=1)[0]

    prep = pyad.prepare_gradient(f, sample(N), **QUICK)
    monkeypatch.delattr(sla, "splu")
    assert_allclose(prep.gradient(sample(N)), WEIGHTS @ inverse)


def test_a_solve_that_stops_at_maxiter_warns():
    def f(b):
        return WEIGHTS @ sla.cg(LAPLACIAN, b, maxiter=3)[0]

    with pytest.warns(pyad.DerivativeWarning) as caught:
        value, _ = pyad.value_and_gradient(f, sample(N), **QUICK)
    assert value == pytest.approx(f(sample(N)))
    assert "that of a converged solution" in str(caught[0].message)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_derivative_that_stops_at_maxiter_warns(mode):
    def f(b):
        return WEIGHTS @ sla.cg(LAPLACIAN, b, SOLUTION, maxiter=3)[0]

    forward = functools.partial(pyad.pushforward, tangent=sample(N), outputs="return")
    with pytest.warns(pyad.DerivativeWarning, match="the system that gives its derivative"):
        assert np.any((pyad.gradient if mode == "reverse" else forward)(f, WEIGHTS, **QUICK))


@pytest.mark.parametrize("direct", ["spsolve", "splu"])
def test_ring_that_is_solvable_only_in_the_callers_ordering(direct):
    n = 400
    ring = 64 * sp.diags([1.0, 1, -2, 1, 1], [1 - n, -1, 0, 1, n - 1], (n, n), "csc")

    def power(current):
        b, ordering = current - current.mean(), "MMD_AT_PLUS_A"
        if direct == "splu":
            return np.sum(np.diff(sla.splu(ring, ordering).solve(b)) ** 2)
        return np.sum(np.diff(sla.spsolve(ring.tocsr(), b, ordering)) ** 2)

    assert_derivatives(power, sample(n))


@pytest.mark.parametrize(
    ("solve", "error"),
    [
        (lambda a, b: sla.splu(a).solve(b), RuntimeError),
        (sla.spsolve_triangular, np.linalg.LinAlgError),
    ],
    ids=["splu", "spsolve_triangular"],
)
def test_singular_matrix_raises_what_scipy_raises(solve, error):
    def f(d):
        return solve(sp.diags_array(d).tocsc(), WEIGHTS).sum()

    for run in (f, pyad.prepare_gradient(f, sample(N), **QUICK).gradient):
        with pytest.raises(error):
            run(np.arange(float(N)))


def test_spsolve_of_a_singular_matrix_warns_and_gives_nans():
    def f(d):
        return sla.spsolve(sp.diags_array(d).tocsc(), WEIGHTS)

    for run in (f, pyad.preallocate(f, sample(N), **QUICK)):
        with pytest.warns(sla.MatrixRankWarning):
            assert np.isnan(run(np.arange(float(N)))).all()

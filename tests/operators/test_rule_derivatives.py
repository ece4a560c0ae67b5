"""Rules that take and give sparse matrices, and higher derivatives through rules."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from numpy.testing import assert_allclose

import pyad

QUICK = {"backend": "interpreted"}
X, V = np.array([0.7, 1.3, 1.9]), np.array([0.5, -1.0, 2.0])
K = sp.csr_array([[4.0, -1, 0], [-2, 5, -1], [0, -1, 6]])


def ruled(function, reverse=None, forward=None, **options):
    def g(*args, **keywords):
        return function(*args, **keywords)

    if reverse:
        pyad.rule(g, **options)(reverse)
    if forward:
        pyad.forward_rule(g, **options)(forward)
    return g


def assert_same_derivatives(model, g, function, *, forward=True, **options):
    """`model(g, x)` has the derivatives that pyad finds by following `function` itself."""

    def each(h):
        def f(x):
            return model(h, x)

        def gradient(x):
            return pyad.gradient(f, x)

        settings = QUICK | options
        yield pyad.gradient(f, X, **settings)
        yield pyad.hvp(f, X, tangent=V, **settings)
        yield pyad.pullback(gradient, X, seed=V, **settings)
        yield pyad.pushforward(gradient, X, tangent=V, **settings)
        if forward:
            yield pyad.pushforward(f, X, tangent=V, **settings)

    for found, expected in zip(each(g), each(function), strict=True):
        assert_allclose(found, expected, rtol=1e-11)


def power(a, k, n=3):
    return k * a**n


def power_reverse(config, a, k, n=3):
    return k * a**n, lambda d: (n * k * a ** (n - 1) * d, np.sum(a**n * d))


def power_forward(config, args, tangents, n=3):
    (a, k), (da, dk) = args, tangents
    return k * a**n, n * k * a ** (n - 1) * da + dk * a**n


@pytest.mark.parametrize(
    ("reverse", "forward", "backend"),
    [
        (power_reverse, None, "interpreted"),
        (power_reverse, power_forward, "compiled"),
        (power_reverse, power_forward, "dynamic"),
    ],
)
def test_second_derivatives_follow_the_rule(reverse, forward, backend):
    def model(g, x):
        for _ in range(3):
            x = np.sin(g(x, x[0], n=2))
        return x @ V

    g = ruled(power, reverse, forward)
    assert_same_derivatives(model, g, power, forward=bool(forward), backend=backend)


def test_forward_rule_alone_serves_a_hessian():
    g = ruled(power, forward=power_forward)
    assert_allclose(pyad.hessian(lambda x: g(x, 2.0).sum(), X, **QUICK), np.diag(12 * X))


def test_rule_that_calls_its_own_function_serves_every_order():
    def exp(a):
        return np.reshape([ctypes.c_double(np.exp(x)).value for x in np.ravel(a)], np.shape(a))

    @pyad.rule(exp)
    def exp_rule(config, a):
        value = exp(a)
        return value, lambda d: (d * value,)

    def curvature(x):
        return pyad.hvp(lambda y: exp(2 * y).sum(), x, tangent=V) @ V

    assert_allclose(pyad.gradient(curvature, X, **QUICK), 8 * np.exp(2 * X) * V**2)


def test_second_derivative_is_that_of_the_rule_and_sees_its_present_globals():
    state = SimpleNamespace(slope=1.0)
    g = ruled(np.round, lambda config, a: (np.round(a), lambda d: (state.slope * a * d,)))
    prep = pyad.prepare_hessian(lambda x: g(x).sum(), X, **QUICK)
    for state.slope in (1.0, 5.0):
        assert_allclose(prep.hessian(X), state.slope * np.eye(3))


def test_second_derivative_through_a_rule_that_writes_to_a_structure():
    def scale(state, b):
        state.u *= b
        return {"total": state.u.sum()}

    def reverse(config, state, b):
        entry = state.u.copy()

        def pullback(dvalue, dstate):
            du = dstate.u + dvalue["total"]
            return SimpleNamespace(u=du * b), du * entry

        return scale(state, b), pullback

    def model(g, x):
        state = SimpleNamespace(u=np.sin(x), name="rod")
        return g(state, x**2)["total"] * (state.u @ x)

    assert_same_derivatives(model, ruled(scale, reverse, mutates=(0,)), scale, forward=False)


def test_second_derivative_through_a_rule_that_cannot_be_followed_is_refused():
    twice = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda a: 2 * a)
    g = ruled(np.square, lambda config, a: (a * a, lambda d: (twice(a) * d,)))
    with pytest.raises(pyad.UnsupportedError, match=r"(?s)rule for `g`.*twice\(a\)"):
        pyad.hessian(lambda x: g(x[0]), X, **QUICK)


def solve_reverse(config, matrix, b):
    x = sla.spsolve(matrix.tocsc(), b)

    def pullback(dx):
        db = sla.spsolve(matrix.T.tocsc(), dx)
        return -np.outer(db, x), db

    return x, pullback


def solve_forward(config, args, tangents):
    x = sla.spsolve(args[0].tocsc(), args[1])
    return x, sla.spsolve(args[0].tocsc(), tangents[1] - tangents[0] @ x)


@pytest.mark.parametrize("format", ["csr", "csc", "repeated"])
def test_rule_takes_a_differentiated_sparse_matrix(format):
    def model(g, x):
        places = [0, 0, 1, 2, 2, 1], [0, 0, 1, 2, 0, 2]
        matrix = sp.coo_array((np.r_[x, x**2 - X**2 + [1, 0, 1]], places))  # it stores a zero
        return g(matrix if format == "repeated" else matrix.asformat(format), np.cos(x)) @ V

    def solve(matrix, b):
        return sla.spsolve(matrix.tocsc(), b)

    assert_same_derivatives(model, ruled(solve, solve_reverse, solve_forward), solve)


def test_rule_gives_a_sparse_cotangent_for_an_eigenvalue():
    def lowest(matrix):
        return sla.eigsh(matrix, k=1, sigma=0)[0][0]

    @pyad.rule(lowest)
    def lowest_rule(config, matrix):
        values, vectors = sla.eigsh(matrix, k=1, sigma=0)
        return values[0], lambda d: ((matrix != 0).multiply(d * np.outer(vectors, vectors)),)

    expected = np.linalg.eigh((K + K.T).toarray() + np.diag(X))[1][:, 0] ** 2
    assert_allclose(pyad.gradient(lambda x: lowest(K + K.T + sp.diags(x)), X, **QUICK), expected)


def assemble(x):
    return K + sp.diags_array(x**2)


def assembling(tangent=lambda x, dx: sp.diags_array(2 * x * dx)):
    return ruled(
        assemble,
        lambda config, x: (assemble(x), lambda dmatrix: (2 * x * dmatrix.diagonal(),)),
        lambda config, args, tangents: (assemble(*args), tangent(*args, *tangents)),
    )


def test_rule_gives_a_sparse_matrix():
    assert_same_derivatives(lambda g, x: sla.spsolve(g(x), x) @ V, assembling(), assemble)


def test_another_pattern_from_a_rule_records_again():
    def kept(x):
        return sp.csr_array(np.diag(x * (x > 1)))

    g = ruled(kept, lambda config, x: (kept(x), lambda d: (d.diagonal(),)))
    prep = pyad.prepare_gradient(lambda x: (g(x) @ V).sum(), X, **QUICK)
    for x in (X, X[::-1].copy()):
        assert_allclose(prep.gradient(x), V * (x > 1))


@pytest.mark.parametrize(
    ("tangent", "text"), [(np.outer, "stores none"), (np.multiply, r"shape \(3, 3\)")]
)
def test_tangent_that_does_not_fit_the_sparse_value_is_refused(tangent, text):
    g = assembling(tangent)
    with pytest.raises(pyad.PreparationMismatchError, match=text):
        pyad.pushforward(lambda x: g(x) @ x, X, tangent=V, **QUICK)


def test_rule_that_writes_to_a_differentiated_sparse_matrix_is_refused():
    def reverse(config, matrix):
        matrix.data *= 2
        return matrix.sum(), lambda d: (None,)

    g = ruled(lambda matrix: matrix.sum(), reverse)
    with pytest.raises(pyad.MutationError, match="new sparse matrix"):
        pyad.gradient(lambda x: g(K * x[0]), X, **QUICK)

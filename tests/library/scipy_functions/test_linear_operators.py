"""Iterative solvers on matrix-free operators, and factors that are made beforehand.

Each is held to a plain call for its value, and to a dense solve for its derivatives.
"""

import ctypes
import functools

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import pyad

QUICK = {"backend": "interpreted"}
N = 8
K = sp.csc_array(2 * np.eye(N) - np.eye(N, k=1) - np.eye(N, k=-1))
SKEW = sp.csc_array(K + 0.5 * np.eye(N, k=2))
WEIGHTS = np.cos(np.arange(N) ** 2.0)
X, V = 1 + np.random.default_rng(0).random((2, N))
TIGHT = {"rtol": 1e-13}


def derivatives(f, x, second, options):
    v = np.resize(V, x.shape).astype(x.dtype)
    yield pyad.gradient(f, x, **options)
    yield pyad.pushforward(f, x, tangent=v, outputs="return", **options)
    if second:
        yield pyad.hvp(f, x, tangent=v, **options)


def assert_like(f, dense, x=X, *, second=False, rtol=1e-8, **options):
    options = QUICK | options
    assert pyad.value_and_gradient(f, x, **options)[0] == pytest.approx(f(x), rel=rtol)
    pairs = zip(
        derivatives(f, x, second, options), derivatives(dense, x, second, QUICK), strict=True
    )
    for found, expected in pairs:
        assert_allclose(found, expected, atol=rtol * np.abs(expected).max())


def loss(u):
    return np.sum(abs(u + WEIGHTS) ** 2)


def densely(x, base=SKEW):
    return loss(np.linalg.solve(base.toarray() + np.diag(x**2), np.sin(x)))


def stencil(x, base=SKEW, **more):
    return LinearOperator((N, N), lambda w: base @ w + x**2 * w, **more)


@pytest.mark.parametrize("name", "bicgstab cg cgs gcrotmk gmres lgmres minres tfqmr".split())
def test_matrix_free_operator_with_no_rmatvec(name):
    base, method = K if name in ("cg", "minres") else SKEW, getattr(sla, name)

    def f(x):
        return loss(method(stencil(x, base), np.sin(x), **TIGHT)[0])

    assert_like(f, functools.partial(densely, base=base), second=name in ("cg", "gmres"))


@pytest.mark.parametrize("name", ["bicg", "qmr"])
def test_methods_that_use_the_adjoint(name):
    def f(x):
        operator = stencil(x, rmatvec=lambda w: SKEW.T @ w + x**2 * w)
        return loss(getattr(sla, name)(operator, np.sin(x), **TIGHT)[0])

    assert_like(f, densely)


class Stencil(LinearOperator):
    def __init__(self, x):
        super().__init__(float, (N, N))
        self.x, self.out = x, np.zeros(N)

    def _matvec(self, w):
        self.out[:] = SKEW @ w
        for i in range(N):
            self.out[i] += self.x[i] ** 2 * w[i]
        return self.out.copy()


class Duck:
    shape, dtype = (N, N), np.dtype(float)

    def __init__(self, x):
        self.x = x

    def matvec(self, w):
        return SKEW @ w + self.x**2 * w


def algebra(x):
    scaling = aslinearoperator(sp.diags_array(x / x[0]))
    return (aslinearoperator(SKEW.T).T * 3 - -3 * x[0] ** 2 * scaling**2 @ IDENTITY.H) / 3


IDENTITY = aslinearoperator(np.eye(N))


def squaring(x, w):
    return x**2 * w


pyad.rule(squaring)(lambda config, x, w: (x**2 * w, lambda d: (2 * x * w * d, x**2 * d)))
pyad.forward_rule(squaring)(lambda _, a, t: (squaring(*a), a[0] * (2 * t[0] * a[1] + a[0] * t[1])))


def with_a_rule(x):
    return LinearOperator((N, N), lambda w: SKEW @ w + squaring(x, w), dtype=float)


@pytest.mark.parametrize("make", [Stencil, Duck, algebra, with_a_rule])
def test_other_ways_to_make_an_operator(make):
    assert_like(lambda x: loss(sla.gmres(make(x), np.sin(x), **TIGHT)[0]), densely)


def test_products_with_an_operator():
    def f(x):
        operator = algebra(x)
        assert isinstance(operator, LinearOperator)
        return loss(operator @ x + x @ operator + operator.rmatvec(x) + (operator @ np.eye(N))[0])

    def dense(x):
        matrix = SKEW.toarray() + np.diag(x**2)
        return loss(matrix @ x + 2 * x @ matrix + matrix[0])

    assert_like(f, dense)


def test_operator_that_is_itself_a_derivative():
    def f(x):
        def energy(u):
            return np.sum(x * np.cosh(u)) + u @ (K @ u)

        hessian = LinearOperator((N, N), lambda w: pyad.hvp(energy, x, tangent=w), dtype=float)
        return loss(sla.cg(hessian, x, **TIGHT)[0])

    assert_like(f, lambda x: loss(np.linalg.solve(2 * K.toarray() + np.diag(x * np.cosh(x)), x)))


def test_complex_operator():
    def f(x):
        return loss(sla.gmres(stencil(x, dtype=complex), np.sin(x), **TIGHT)[0])

    assert_like(f, densely, X + 0.3j * V, second=True)


@pytest.mark.parametrize("backend", ["compiled", "dynamic"])
def test_solves_in_a_loop_see_the_present_state_of_an_outside_operator(backend):
    operator = Stencil(X.copy())

    def steps(solve, u):
        for k in range(12):
            u = solve(u, k)
        return loss(u)

    def f(x):
        def solve(u, k):
            return sla.gmres(operator + stencil(u / (k + 1)), x + u, **TIGHT)[0]

        return steps(solve, x)

    def dense(x):
        def solve(u, k):
            diagonal = operator.x**2 + (u / (k + 1)) ** 2
            return np.linalg.solve(2 * SKEW.toarray() + np.diag(diagonal), x + u)

        return steps(solve, x)

    prep = pyad.prepare_gradient(f, X, backend=backend)
    for operator.x in (X.copy(), V):
        assert_allclose(prep.gradient(X), pyad.gradient(dense, X, **QUICK), rtol=1e-8)
    assert "range(12)" not in prep.explain().partition("Unrolled")[2]


def test_index_out_of_range_in_an_operator_raises_what_numpy_raises():
    def f(x, order):
        return sla.gmres(LinearOperator((N, N), lambda w: x * w[order], dtype=float), x)[0].sum()

    prep = pyad.prepare_gradient(f, X, np.arange(N), **QUICK)
    with pytest.raises(IndexError):
        prep.gradient(X, np.arange(N) + 1)


def test_shift():
    def f(x):
        return loss(sla.minres(K, np.sin(x), shift=x[0], **TIGHT)[0])

    assert_like(f, lambda x: loss(np.linalg.solve(K - x[0] * np.eye(N), np.sin(x))), second=True)
    with pytest.raises(pyad.UnsupportedError, match="`shift` and `x0`"):
        pyad.gradient(lambda x: sla.minres(K, x, x, shift=0.5)[0].sum(), X)


def test_matrix_free_solve_that_stops_short_warns():
    with pytest.warns(pyad.DerivativeWarning, match="did not converge"):
        pyad.gradient(lambda x: loss(sla.cg(stencil(x, K), x, maxiter=2)[0]), X, **QUICK)


# Preconditioners

HALF = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda a: a / 2)
IN_C = LinearOperator((N, N), lambda w: np.array([HALF(a) for a in w]), dtype=float)
ILU = LinearOperator((N, N), sla.spilu(SKEW, drop_tol=0.2).solve)

PRECONDITIONERS = {
    "fixed factors": lambda matrix: ILU,
    "compiled code": lambda matrix: IN_C,
    "own factors": lambda matrix: LinearOperator((N, N), sla.spilu(matrix, 0.2).solve),
    "Jacobi": lambda matrix: LinearOperator((N, N), lambda w: w / matrix.diagonal()),
}


@pytest.mark.parametrize("name", PRECONDITIONERS)
def test_preconditioner_has_no_effect_on_the_derivative(name):
    make = PRECONDITIONERS[name]

    def f(x):
        matrix = SKEW + sp.diags_array(x**2)
        return loss(sla.gmres(matrix, np.sin(x), M=make(matrix), **TIGHT)[0])

    assert_like(f, densely, second=name == "own factors")


def test_operator_in_compiled_code_serves_where_its_adjoint_is_known():
    assert_like(lambda x: loss(sla.cg(IN_C, x)[0]), lambda x: loss(2 * x))
    with pytest.raises(pyad.UnsupportedError, match="rmatvec"):
        pyad.gradient(lambda x: loss(sla.gmres(IN_C, x)[0]), X, **QUICK)


def neumann(x):
    difference = sp.csr_array(np.diff(np.eye(N), axis=0))
    return difference.T @ sp.diags_array(x[1:]) @ difference


def test_singular_operator_gives_the_derivative_of_the_solution_that_is_picked():
    def f(x, wrap=aslinearoperator):
        jacobi = wrap(sp.diags_array(1 / V))
        return loss(sla.cg(wrap(neumann(x)), x - x.mean(), M=jacobi, **TIGHT)[0])

    assert_like(f, functools.partial(f, wrap=lambda matrix: matrix))


@pytest.mark.parametrize(
    "operator", [pyad.gradient, functools.partial(pyad.pushforward, tangent=V)]
)
def test_varying_preconditioner_that_picks_among_solutions_warns(operator):
    def f(x):
        jacobi = PRECONDITIONERS["Jacobi"](neumann(x))
        return loss(sla.cg(neumann(x), x - x.mean(), M=jacobi, **TIGHT)[0])

    with pytest.warns(pyad.DerivativeWarning, match="depends on the preconditioner"):
        operator(f, X, **QUICK)


def test_incomplete_factors_have_no_derivative_in_their_matrix():
    with pytest.raises(pyad.UnsupportedError, match="`spilu`"):
        pyad.gradient(lambda x: loss(sla.spilu(SKEW * x[0]).solve(x)), X)
    matrix = sla.spilu(SKEW, 0.2).solve(np.eye(N))
    assert_like(lambda x: loss(sla.spilu(SKEW, 0.2).solve(x)), lambda x: loss(matrix @ x))


# Callbacks


@pytest.mark.parametrize(
    ("name", "options"), [("cg", {}), ("gmres", {"callback_type": "pr_norm", "restart": 3})]
)
def test_callback_sees_each_iteration_once(name, options):
    seen = []

    def f(x):
        count = 0

        def watch(state):
            nonlocal count
            count += 1
            pyad.callback(seen.append, np.sum(state))

        u, _ = getattr(sla, name)(stencil(x, K), np.sin(x), callback=watch, **options)
        return loss(u), count

    prep = pyad.prepare_gradient(f, X, has_aux=True, **QUICK)
    for x in (X, 5 * V):
        (_, count), expected = f(x), seen.copy()
        seen.clear()
        assert prep.value_and_gradient(x)[0][1] == count == len(expected)
        assert_allclose(seen, expected)
        seen.clear()
    assert prep.stats.recordings == 1


def test_iterates_have_no_derivative_and_cannot_be_changed():
    def f(x, use):
        total = np.zeros(N)
        sla.cg(K, x, callback=lambda u: use(total, u))
        return total.sum()

    with pytest.raises(pyad.UnsupportedError, match="cg's callback"):
        pyad.gradient(f, X, lambda total, u: np.add(total, u, out=total))
    with pytest.raises(pyad.MutationError, match="iterate of `cg`"):
        pyad.gradient(f, X, lambda total, u: u.fill(0))


# Factors that are made beforehand


@pytest.mark.parametrize("trans", "NTH")
@pytest.mark.parametrize("factorise", [sla.splu, functools.partial(sla.spilu, drop_tol=0.2)])
def test_factors_made_beforehand(factorise, trans):
    factors = factorise(sp.csc_array(SKEW + 1j * np.eye(N, k=1)))
    inverse = factors.solve(np.eye(N, dtype=complex), trans)

    def f(x):
        return loss(factors.solve(np.sin(x), trans=trans) * factors.solve(np.c_[x, x], trans)[:, 1])

    assert_like(f, lambda x: loss(inverse @ np.sin(x) * (inverse @ x)), second=trans == "T")


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_other_factors_are_never_stale(backend):
    def f(x, solve):
        for _ in range(20):
            x = solve(x)
        return x @ WEIGHTS

    prep = pyad.prepare_gradient(f, X, sla.factorized(K), backend=backend)
    for matrix in (K, SKEW):
        expected = WEIGHTS @ np.linalg.matrix_power(np.linalg.inv(matrix.toarray()), 20)
        assert_allclose(prep.gradient(X, sla.factorized(matrix)), expected)


# Least squares

CONVERGED = {"atol": 1e-14, "btol": 1e-14}
SHAPES = {"tall": np.s_[:, :5], "wide": np.s_[:5], "deficient": np.s_[[0, 1, 2, 0, 1, 2], :5]}


@pytest.mark.parametrize(
    ("name", "shape", "is_damped", "is_matrix_free"),
    [
        ("lsqr", "tall", False, False),
        ("lsqr", "wide", False, True),
        ("lsqr", "wide", True, False),
        ("lsmr", "deficient", False, False),
        ("lsmr", "tall", True, True),
    ],
)
def test_least_squares_and_its_norms(name, shape, is_damped, is_matrix_free):
    def problem(x):
        matrix = (SKEW.toarray() + np.diag(x) + np.outer(x, V))[SHAPES[shape]]
        m, n = matrix.shape
        return matrix, np.sin(3 * x[:m]), x[0] / 2 if is_damped else 0.0, np.cos(x[:n])

    def f(x):
        matrix, b, damp, start = problem(x)
        free = LinearOperator(matrix.shape, lambda w: matrix @ w, lambda w: w @ matrix)
        given = free if is_matrix_free else sp.csr_array(matrix)
        found = getattr(sla, name)(given, b, damp, 1e-14, 1e-14, 1e8, 100, x0=start)
        residual, length = (found[4], found[8]) if name == "lsqr" else (found[3], found[7])
        return np.sum(np.sin(found[0])) + residual**2 + length

    def dense(x):
        matrix, b, damp, start = problem(x)
        n = len(start)
        whole, right = np.r_[matrix, damp * np.eye(n)], np.r_[b - matrix @ start, np.zeros(n)]
        step = np.linalg.pinv(whole, 1e-10) @ right
        length = np.linalg.norm(step if name == "lsqr" else start + step)
        return np.sum(np.sin(start + step)) + np.sum((right - whole @ step) ** 2) + length

    assert_like(f, dense, second=True, rtol=1e-7)


def test_complex_least_squares():
    def f(x):
        return loss(
            sla.lsmr(sp.vstack([SKEW, sp.diags_array(x)]), np.r_[x, V], 0, 0, 0, 1e8, 99)[0]
        )

    def dense(x):
        return loss(np.linalg.pinv(np.r_[SKEW.toarray(), np.diag(x)]) @ np.r_[x, V])

    assert_like(f, dense, X + 0.3j * V)


def test_least_squares_that_cannot_be_trusted_says_so():
    with pytest.warns(pyad.DerivativeWarning, match="`lsqr` did not converge"):
        pyad.gradient(lambda x: loss(sla.lsqr(SKEW, x, iter_lim=2)[0]), X, **QUICK)
    scaled = LinearOperator((N, N), lambda w: SKEW @ w, lambda w: SKEW @ w)
    with pytest.warns(pyad.DerivativeWarning) as caught:
        pyad.gradient(lambda x: loss(sla.lsqr(scaled, x)[0]), X, **QUICK)
    assert any("not the adjoint" in str(warning.message) for warning in caught)
    with pytest.raises(pyad.UnsupportedError, match="an estimate of lsqr's"):
        pyad.gradient(lambda x: sla.lsqr(SKEW * x[0], x)[5], X)


# Eigenvalues


def spectral_loss(values, vectors):
    return np.sum(np.arange(1, 3) * values * abs(WEIGHTS @ vectors) ** 2)


@pytest.mark.parametrize(
    ("make", "has_mass", "options", "chosen"),
    [
        (sp.csr_array, False, {"which": "SA"}, [0, 1]),
        (sp.csc_array, True, {"sigma": 0}, [0, 1]),
        (np.asarray, True, {}, [-2, -1]),
        (aslinearoperator, False, {"which": "BE"}, [0, -1]),
        (sp.csc_array, True, {"sigma": 0.1, "mode": "buckling"}, [0, 1]),
    ],
)
def test_eigenvalues_and_vectors(make, has_mass, options, chosen):
    def pencil(x):
        return K.toarray() + np.diag(x**2), np.diag(2 + np.sin(x)) if has_mass else None

    def f(x):
        stiffness, mass = pencil(x)
        return spectral_loss(
            *sla.eigsh(make(stiffness), 2, make(mass) if has_mass else None, **options)
        )

    def dense(x):
        values, vectors = scipy.linalg.eigh(*pencil(x))
        vectors = vectors / np.sqrt(values) if "mode" in options else vectors
        return spectral_loss(values[chosen], vectors[:, chosen])

    assert_like(f, dense, second="mode" not in options)


@pytest.mark.parametrize("has_mass", [False, True])
def test_hermitian_matrix(has_mass):
    def pencil(x):
        twist = 1j * np.diag(x[1:], 1)
        return K.toarray() + twist + twist.conj().T, np.diag(x + 0j) if has_mass else None

    def f(x):
        stiffness, mass = pencil(x)
        values, vectors = sla.eigsh(stiffness, 1, mass)
        return spectral_loss(values, vectors)

    v, h = V, 1e-5
    slope = pytest.approx((f(X + h * v) - f(X - h * v)) / (2 * h), rel=1e-6)
    assert pyad.gradient(f, X, **QUICK) @ v == slope
    assert pyad.pushforward(f, X, tangent=v, **QUICK) == slope


def test_values_alone_come_in_scipys_order():
    def f(x):
        return sla.eigsh(K + sp.diags_array(x), 3, which="SM", return_eigenvectors=False) @ V[:3]

    order = sla.eigsh(K + sp.diags_array(X), 3, which="SM", return_eigenvectors=False).argsort()
    assert_like(f, lambda x: np.linalg.eigvalsh(K.toarray() + np.diag(x))[:3] @ V[order])


def ring(x):
    """Its second and third eigenvalues are equal where `x` is constant."""
    return sp.csc_array(K - np.eye(N, k=N - 1) - np.eye(N, k=1 - N)) + sp.diags_array(x)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("options", [{"sigma": 0}, {"which": "SA"}])
def test_only_the_vectors_of_equal_values_warn(k, options):
    def f(x, column):
        values, vectors = sla.eigsh(ring(x), k, **options)
        return (WEIGHTS @ vectors[:, column]) ** 2 + values[0]

    def dense(x):
        values, vectors = np.linalg.eigh(ring(x).toarray())
        return (WEIGHTS @ vectors[:, 0]) ** 2 + values[0]

    assert_like(functools.partial(f, column=0), dense, np.ones(N))
    with pytest.warns(pyad.DerivativeWarning, match="equal"):
        pyad.gradient(f, np.ones(N), 1, **QUICK)


def test_matrix_that_is_not_symmetric_warns():
    with pytest.warns(pyad.DerivativeWarning, match="does not solve"):
        pyad.gradient(lambda x: sla.eigsh(SKEW + sp.diags_array(x), 1)[0][0], X, **QUICK)


def test_eigsh_on_data_with_no_derivative_records_once():
    def f(x):
        v = sla.eigsh(K + sp.diags_array(pyad.stop_gradient(x)), k=1, sigma=0)[1][:, 0]
        return v**2 @ x

    prep = pyad.prepare_gradient(f, X, **QUICK)
    assert_allclose(prep.gradient(V), np.linalg.eigh(K.toarray() + np.diag(V))[1][:, 0] ** 2)
    assert prep.stats.recordings == 1


def test_other_functions_of_scipy_get_real_values_from_an_operator():
    def f(x):
        return x[0] * sla.eigs(stencil(V), 1, v0=None, return_eigenvectors=False)[0].real

    assert pyad.gradient(f, X, **QUICK)[0] == pytest.approx(f(X) / X[0])


def test_operator_may_count_its_products_but_not_print_them():
    def f(x, prints=False):
        products = 0

        def matvec(w):
            nonlocal products
            products += 1
            if prints:
                print("product")
            return SKEW @ w + x**2 * w

        return loss(sla.gmres(LinearOperator((N, N), matvec, dtype=float), np.sin(x), **TIGHT)[0])

    assert_like(f, densely)
    with pytest.raises(pyad.UnsupportedError, match="an effect, such as printing"):
        pyad.gradient(f, X, True)


def test_outside_operators_serve_a_function_that_takes_their_adjoint():
    matrix = aslinearoperator(SKEW)
    jacobian = pyad.linear_operator(lambda x: SKEW @ x, X, outputs="return", wrt=0)

    def f(x):
        return loss(matrix.H @ x + sla.gmres(jacobian, x, **TIGHT)[0])

    assert_like(f, lambda x: loss(SKEW.T @ x + np.linalg.solve(SKEW.toarray(), x)))
    assert_allclose(pyad.gradient(lambda x: x @ (jacobian @ V), X), SKEW @ V)

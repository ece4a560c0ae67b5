"""Each matrix rule at the matrices where formulas break, in both modes and to second order.

Where a function is smooth, differences of NumPy's or SciPy's own values judge its derivatives.
Those can't judge ill-conditioned matrices, for which mpmath does.
"""

import functools
import warnings
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
import scipy.linalg as sl
from numpy import linalg as la
from numpy.testing import assert_allclose
from operation_checker import without_llvm_optimisation

import pyad


def noise(shape, dtype=float, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imaginary if np.dtype(dtype).kind == "c" else real


def basis(n, dtype=float, seed=1):
    return la.qr(noise((n, n), dtype, seed))[0]


def with_singular_values(sizes, shape=(4, 4), dtype=float):
    u, v = (basis(n, dtype, seed)[:, : len(sizes)] for seed, n in enumerate(shape, 1))
    return u * sizes @ v.conj().T


def similar_to(core, dtype=float):
    q = basis(len(core), dtype)
    return q @ core @ q.conj().T


JORDAN = np.diag([1.0, 1, 2, 4]) + np.diag([1.0, 0, 1], 1)
MATRICES = {
    "identity": np.eye(4),
    "zero": np.zeros((4, 4)),
    "ones": np.ones((4, 4)),
    "tied": similar_to(np.diag([1.0, 2, 2, 4])),
    "tied exactly": np.diag([1.0, 2, 2, 4]),
    "rank 3": with_singular_values([3, 2, 1]),
    "rank 2": with_singular_values([2, 2]),
    "small values": with_singular_values([3, 3, 0.5, 0.5]),
    "defective": similar_to(JORDAN),
    "defective exactly": JORDAN,
    "nilpotent": np.eye(4, k=1),
    "negative": similar_to(np.diag([-2.0, -2, 1, 3])) + 0j,
    "complex identity": np.eye(4) + 0j,
    "complex tied": similar_to(np.diag([1.0, 2, 2, 4]), complex),
    "complex rank 3": with_singular_values([3, 2, 1], dtype=complex),
    "complex rank 1": with_singular_values([3], dtype=complex),
    "complex small values": with_singular_values([3, 2, 0.5, 0.2], (4, 5), complex),
    "tall tied": with_singular_values([3, 2, 2], (5, 3)),
    "tall rank 2": with_singular_values([3, 2], (5, 3)),
    "tall rank 1": with_singular_values([3], (5, 3)),
    "tall small values": with_singular_values([3, 2, 0.5], (5, 3)),
    "wide tied": with_singular_values([3, 2, 2], (3, 5)),
    "wide rank 1": with_singular_values([3], (3, 5)),
    "3 by 3 identity": np.eye(3),
    "3 by 3 zero": np.zeros((3, 3)),
    "3 by 3 rank 1": np.outer([0.0, 1, 2], [0, 3, 1]),
    "14 by 14 identity": np.eye(14),
}
MATRICES["stack"] = np.stack([MATRICES[name] for name in ("tied", "rank 2", "zero", "rank 3")])
MATRICES["tied stack"] = np.stack([MATRICES["tied"], similar_to(np.diag([1.0, 2, 3, 4]))])


def hermitian(a):
    return (a + a.conj().mT) / 2


def projector(vectors, k):
    return vectors[..., :, k, None] * vectors[..., None, :, k].conj()


def lowest_state(a):
    values, vectors = la.eigh(hermitian(a))
    return values[..., 0, None, None] * projector(vectors, 0)


def logarithm_by_eigh(a):
    values, vectors = la.eigh(hermitian(a))
    return vectors * np.log(values) @ vectors.conj().T


def top_mode(a):
    values, vectors = la.eig(a)
    k = values.real.argmax()
    return values[k] * projector(vectors, k) + 0j


def logarithm_by_eig(a):
    values, vectors = la.eig(a + 0j)
    return vectors * np.log(values) @ la.inv(vectors)


def best_of_rank_one(a):
    u, s, vh = la.svd(a, full_matrices=False)
    return s[..., :1, None] * u[..., :1] @ vh[..., :1, :]


def root_by_svd(a):
    u, s, vh = la.svd(a, full_matrices=False)
    return u * np.sqrt(s) @ vh


def signless_qr(a, columns):
    q, r = la.qr(a)
    return q[:, :columns] @ r[:columns] + q[:, :columns] @ q[:, :columns].conj().T @ a**2


def packed_lu(a):
    return sl.lu_factor(a)[0]


class Row(NamedTuple):
    """A function, and the matrices at which so many orders of its derivative are right.

    The next order, if it is the first or second, draws a warning.
    """

    f: object
    two: str
    one: str = ""
    none: str = ""


ROWS = {
    "det": Row(
        la.det,
        "identity, zero, ones, rank 3, rank 2, nilpotent, complex rank 3, complex rank 1, stack, "
        "3 by 3 identity, 3 by 3 zero, 3 by 3 rank 1",
    ),
    "slogdet": Row(lambda a: la.slogdet(a)[1], "identity, defective, complex tied"),
    "inv": Row(la.inv, "identity, defective exactly, 14 by 14 identity"),
    "solve": Row(lambda a: la.solve(a, a[0] ** 2), "identity, complex tied, 14 by 14 identity"),
    "cholesky": Row(la.cholesky, "identity, tied, complex identity, 14 by 14 identity"),
    "lu": Row(packed_lu, "identity, rank 3"),
    "qr": Row(lambda a: signless_qr(a, 4), "identity, rank 3", none="rank 2, zero"),
    "qr's first columns": Row(lambda a: signless_qr(a, 2), "rank 2, tall rank 2", none="ones"),
    "pinv": Row(
        lambda a: la.pinv(a, 0.3),
        "identity, ones, rank 2, small values, complex small values, tall rank 1, "
        "tall small values, wide tied, wide rank 1",
    ),
    "pinv with an absolute cutoff": Row(lambda a: sl.pinv(a, atol=0.7), "zero, small values"),
    "pinv of a stack": Row(lambda a: la.pinv(a, [0.7, 0.1]), "tied stack"),
    "lstsq": Row(
        lambda a: la.lstsq(a, np.cos(a[:, :2] + 1), 0.3)[0],
        "identity, rank 2, small values, complex small values, tall tied, tall small values, "
        "wide tied",
    ),
    "sum over eigvalsh": Row(
        lambda a: np.cos(la.eigvalsh(hermitian(a))).sum(-1),
        "",
        one="identity, zero, tied, complex tied, stack",
    ),
    "lowest state": Row(lowest_state, "tied, tied exactly, complex tied, tied stack"),
    "scipy's lowest state": Row(lambda a: projector(sl.eigh(hermitian(a))[1], 0), "tied"),
    "logarithm by eigh": Row(logarithm_by_eigh, "", none="identity, tied, complex identity"),
    "sum over eigvals": Row(
        lambda a: np.cos(la.eigvals(a + 0j)).sum(),
        "",
        one="identity, tied",
        none="defective, defective exactly, nilpotent",
    ),
    "largest of eigvals": Row(lambda a: la.eigvals(a + 0j).real.max(), "tied", one="defective"),
    "top mode": Row(lambda a: top_mode(a + 0j), "tied, tied exactly"),
    "logarithm by eig": Row(logarithm_by_eig, "", none="identity, defective"),
    "sum over svdvals": Row(
        lambda a: np.cos(la.svdvals(a)).sum(-1),
        "rank 3",
        one="identity, zero, rank 2, complex rank 3, tall rank 2, wide tied",
    ),
    "best of rank one": Row(
        best_of_rank_one,
        "ones, tied, rank 3, complex rank 1, tall tied, tall rank 1, wide rank 1, tied stack",
    ),
    "null vector": Row(
        lambda a: projector(la.svd(a, full_matrices=False)[2].conj().T, -1),
        "rank 3, tall rank 2, complex rank 3",
        none="tall rank 1",
    ),
    "root by svd": Row(root_by_svd, "", none="identity, tall tied"),
    "expm": Row(sl.expm, "identity, zero, defective, nilpotent, complex tied"),
    "sqrtm": Row(sl.sqrtm, "identity, tied, defective exactly, complex identity"),
    "logm": Row(sl.logm, "identity, tied, defective exactly, complex tied"),
    "sylvester": Row(lambda a: sl.solve_sylvester(a, a.T, a * a), "identity, defective exactly"),
    "discrete lyapunov": Row(
        lambda a: sl.solve_discrete_lyapunov(a / 5, a + 1), "zero, nilpotent, complex tied"
    ),
    "riccati": Row(
        lambda a: sl.solve_continuous_are(a, np.eye(4), np.eye(4), np.eye(4)), "zero, nilpotent"
    ),
}
CASES = [
    (name, matrix, orders)
    for name, row in ROWS.items()
    for orders, matrices in zip((2, 1, 0), row[1:])
    for matrix in filter(None, matrices.split(", "))
]
QUICK = {"backend": "interpreted"}


def inner(a, b):
    return np.vdot(a, b).real


@functools.cache
def operators(name, shape, dtype, backend):
    """A number made of the function's result, and its three derivatives."""
    f, start = ROWS[name].f, noise(shape, dtype) / 9 + np.eye(*shape[-2:])
    weights = noise(np.shape(f(start)), complex, seed=2)

    def score(a):
        terms = (weights * f(a)).real
        return np.sum(terms + terms**2 / 8)

    return (
        score,
        pyad.prepare_gradient(score, start, backend=backend),
        pyad.prepare_pushforward(score, start, outputs="return", backend=backend),
        pyad.prepare_hvp(score, start, backend=backend),
    )


def differences(f, a, direction, h=2e-3):
    """The first and second derivatives along `direction`, to sixth order in `h`."""
    values = np.array([f(a + k * h * direction) for k in range(-3, 4)])
    first = values @ [-1, 9, -45, 0, 45, -9, 1] / (60 * h)
    return first, values @ [2, -27, 270, -490, 270, -27, 2] / (180 * h * h)


def check(name, matrix, orders, backend):
    a = MATRICES[matrix]
    score, reverse, forward, second = operators(name, a.shape, a.dtype, backend)
    u, v = (noise(a.shape, a.dtype, seed) / 2 for seed in (3, 4))
    slopes = [lambda: inner(reverse.gradient(a), v), lambda: forward.pushforward(a, tangent=v)]
    for slope in slopes:
        if orders:
            assert slope() == pytest.approx(differences(score, a, v)[0], rel=1e-7, abs=1e-9)
        else:
            with pytest.warns(pyad.DerivativeWarning):
                slope()
    if orders == 2:
        mixed = (differences(score, a, u + v)[1] - differences(score, a, u - v)[1]) / 4
        assert inner(second.hvp(a, tangent=v), u) == pytest.approx(mixed, rel=1e-6, abs=1e-6)
    else:
        with pytest.warns(pyad.DerivativeWarning):
            second.hvp(a, tangent=v)


@pytest.mark.parametrize(("name", "matrix", "orders"), CASES)
def test_derivatives_are_right_or_draw_a_warning(name, matrix, orders):
    check(name, matrix, orders, "interpreted")


@pytest.mark.parametrize(
    ("name", "matrix", "orders"),
    [("det", "3 by 3 rank 1", 2), ("lowest state", "tied", 2), ("logarithm by eigh", "tied", 0)],
)
@pytest.mark.parametrize("backend", ["compiled", "dynamic"])
def test_other_backends(name, matrix, orders, backend):
    with without_llvm_optimisation():
        check(name, matrix, orders, backend)


@pytest.mark.parametrize(
    ("name", "matrix"),
    [("det", "rank 2"), ("lowest state", "tied"), ("lstsq", "small values")],
)
def test_gradient_of_a_gradient(name, matrix):
    a = MATRICES[matrix]
    (score, _, _, second), v = operators(name, a.shape, a.dtype, "interpreted"), noise(a.shape)
    found = pyad.gradient(lambda a: np.sum(pyad.gradient(score, a) * v), a, **QUICK)
    assert_allclose(found, second.hvp(a, tangent=v), atol=1e-10)


def test_third_derivative_of_a_simple_vector_warns_of_other_ties():
    a, v = MATRICES["tied"], noise((4, 4))

    def curvature(a):
        return np.sum(pyad.hvp(lambda a: lowest_state(a)[0, 1], a, tangent=v) * v)

    with pytest.warns(pyad.DerivativeWarning, match="third derivative"):
        pyad.gradient(curvature, a, **QUICK)


@pytest.mark.parametrize(
    "stretches", [la.svdvals, lambda f: np.sqrt(la.eigvalsh(f.T @ f))], ids=["svd", "eigvalsh"]
)
def test_stiffness_of_an_undeformed_solid_warns_though_it_has_no_stress(stretches):
    def energy(f):
        return np.sum((stretches(f) - 1) ** 2)

    assert not pyad.gradient(energy, np.eye(2), **QUICK).any()
    with pytest.warns(pyad.DerivativeWarning, match="equal up to rounding"):
        pyad.hvp(energy, np.eye(2), tangent=np.eye(2, k=1), **QUICK)


def test_what_depends_only_on_the_space_of_tied_vectors_is_right_despite_the_warning():
    def rotation(a):
        u, _, vh = la.svd(a)
        return np.sum(weights * (u @ vh))

    weights = noise((3, 3))
    with pytest.warns(pyad.DerivativeWarning, match="singular values"):
        gradient = pyad.gradient(rotation, np.eye(3), **QUICK)
    assert_allclose(gradient, (weights - weights.T) / 2, atol=1e-14)


def test_poles_of_an_oscillator_warn_only_at_critical_damping():
    def squares(damping, stiffness):
        return np.sum(la.eigvals(np.array([[0.0, 1], [-stiffness, -damping]])) ** 2).real

    prep = pyad.prepare_gradient(squares, 1.0, 1.0, wrt=0, **QUICK)
    for damping, stiffness in [(2.000001, 1.0), (1.999999, 1.0), (1e5, 1e12)]:
        assert prep.gradient(damping, stiffness) == pytest.approx(2 * damping)
    with pytest.warns(pyad.DerivativeWarning, match="defective"):
        prep.gradient(2.0, 1.0)


@pytest.mark.parametrize("place", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("block", [np.eye(2) + np.eye(2, k=1), np.eye(4, k=1)], ids=["2", "4"])
def test_a_jordan_block_is_right_or_warns_whichever_element_changes(block, place):
    change = np.zeros_like(block)
    change[place] = 1

    def f(t):
        values = la.eigvals(block + t * change + 0j)
        return np.sum(values + values**2).real

    expected = np.trace(change + 2 * block @ change)
    forward = functools.partial(pyad.pushforward, tangent=1.0, outputs="return")
    for operator in (pyad.gradient, forward):
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = operator(f, 0.0, **QUICK)
        assert caught or found == pytest.approx(expected)


def test_a_simple_vector_beside_a_jordan_block_warns():
    def f(t):
        return abs(la.eig(np.diag([0, 0, t]) + np.eye(3, k=1))[1][0, 2])

    with pytest.warns(pyad.DerivativeWarning, match="defective"):
        pyad.gradient(f, 2.0, **QUICK)


@pytest.mark.filterwarnings("ignore:Matrix is singular")
def test_root_of_a_singular_matrix_warns_only_of_what_moves_its_null_space():
    def f(d):
        return np.trace(sl.sqrtm(np.diag(d) + 0j)).real

    assert pyad.gradient(lambda t: f([t, 1, 0]), 4.0, **QUICK) == pytest.approx(0.25)
    with pytest.warns(pyad.DerivativeWarning, match="singular"):
        pyad.gradient(lambda t: f([4, 1, t]), 0.0, **QUICK)


def test_pseudo_inverse_of_a_matrix_that_keeps_rank_one():
    a, b = np.array([2.0, 1, -0.5]), np.array([1.0, -2, 0.5, 3])
    gradient = pyad.gradient(lambda a: la.pinv(np.outer(a, b), 1e-10).sum(), a, **QUICK)
    assert_allclose(gradient, b.sum() / (b @ b) * (1 / (a @ a) - 2 * a.sum() * a / (a @ a) ** 2))


def test_cholesky_gives_nothing_to_the_triangle_that_it_does_not_read():
    a = MATRICES["tied"]
    gradient = pyad.gradient(lambda a: 2 * np.log(np.diag(sl.cholesky(a))).sum(), a, **QUICK)
    assert_allclose(gradient, np.triu(la.inv(a)) + np.triu(la.inv(a), 1), atol=1e-14)


# Ill conditioning and scaling


def exact_least_squares(a, b):
    return (mpmath.inverse(a.T * a) * (a.T * b))[a.cols - 1]


HILBERT, POWERS = sl.hilbert(7), np.vander(np.linspace(0, 1, 12), 8)
GRADED = np.diag(10.0 ** np.array([-60, 0, 30, 45])) @ noise((4, 4))
MAP_TRIANGLE = np.c_[np.array([5e5, 5e6]) + 0.01 * noise((3, 2)), np.ones(3)]
# A function, its twin in mpmath, the matrix, and the relative error that its condition allows.
ILL_CONDITIONED = {
    "det": (la.det, mpmath.det, HILBERT, 1e-6),
    "det of graded rows": (la.det, mpmath.det, GRADED, 1e-12),
    "det in map coordinates": (la.det, mpmath.det, MAP_TRIANGLE, 1e-6),
    "det that overflows": (la.det, mpmath.det, 1e80 * noise((4, 4)), 1e-12),
    "det that underflows": (la.det, mpmath.det, 1e-80 * noise((4, 4)), 1e-12),
    "inv": (lambda a: la.inv(a)[0, 1], lambda a: (a**-1)[0, 1], HILBERT, 1e-6),
    "pinv": (lambda a: la.pinv(a)[0, 1], lambda a: (a**-1)[0, 1], HILBERT, 1e-6),
    "square lstsq": (
        lambda a: la.lstsq(a, HILBERT.sum(1))[0][-1],
        lambda a: exact_least_squares(a, mpmath.matrix(HILBERT.sum(1))),
        HILBERT,
        1e-6,
    ),
    "tall lstsq": (
        lambda a: la.lstsq(a, np.cos(np.arange(12)))[0][-1],
        lambda a: exact_least_squares(a, mpmath.matrix(np.cos(np.arange(12)))),
        POWERS,
        1e-9,
    ),
    "qr": (
        lambda a: la.qr(a, "r")[-1, -1] ** 2,
        lambda a: 1 / ((a.T * a) ** -1)[7, 7],
        POWERS,
        1e-9,
    ),
    "cholesky": (
        lambda a: la.cholesky(hermitian(a))[-1, -1],
        lambda a: mpmath.cholesky((a + a.T) / 2)[6, 6],
        HILBERT,
        1e-6,
    ),
    "singular vectors of a huge matrix": (
        lambda a: la.svd(1e170 * a)[0][0, 0] ** 2,
        lambda a: mpmath.svd_r(a)[0][0, 0] ** 2,
        noise((3, 3)),
        1e-12,
    ),
}


@pytest.mark.parametrize("name", ILL_CONDITIONED)
def test_derivatives_are_as_accurate_as_the_condition_allows(name):
    f, twin, a, tolerance = ILL_CONDITIONED[name]
    v = noise(a.shape, seed=3) * (a if a is GRADED else 1)
    with mpmath.workdps(250):
        h = mpmath.mpf(abs(a).max() / abs(v).max()) * 1e-60
        back, here, ahead = (twin(mpmath.matrix(a) + k * h * mpmath.matrix(v)) for k in (-1, 0, 1))
        first, second = float((ahead - back) / (2 * h)), float((ahead - 2 * here + back) / h**2)
    close = functools.partial(pytest.approx, rel=tolerance, abs=0)
    assert inner(pyad.gradient(f, a, **QUICK), v) == close(first)
    assert pyad.pushforward(f, a, tangent=v, outputs="return", **QUICK) == close(first)
    assert inner(pyad.hvp(f, a, tangent=v, **QUICK), v) == close(second)

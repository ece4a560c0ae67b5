"""The routines that programs call, in an exported library."""

import numpy as np
import pytest
from exported_library import OK, Library, needs_lapack
from numpy.testing import assert_allclose

import pyad

sparse = pytest.importorskip("scipy.sparse")
linalg = pytest.importorskip("scipy.linalg")
integrate = pytest.importorskip("scipy.integrate")
special = pytest.importorskip("scipy.special")

RNG = np.random.default_rng(0)
MATRIX = sparse.random(300, 300, 0.05, "csr", random_state=0)
needs_numpys_loops = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="svd, qr and lstsq run in Python"
)


def check(f, x, folder, link=()):
    """Against NumPy's value, and the gradient that the prep has from NumPy's own loops."""
    prep = pyad.prepare_gradient(f, x, backend="interpreted")
    library = Library(prep, folder, x, link=link)
    x, value, dx = x + 0.01 * RNG.random(x.shape), np.zeros(()), np.zeros_like(x)
    assert library.call("pullback", x, value, dx, 1) == OK
    assert_allclose(value, f(x), 1e-11)
    expected = prep.gradient(x)
    assert_allclose(dx, expected, 1e-9, 1e-11 * abs(expected).max())
    return library


def weighed(y):
    return np.sum(y.real * np.cos(np.arange(y.size)).reshape(y.shape)) + np.sum(y.imag**2)


def transforms(x):
    odd = np.fft.irfft(np.fft.rfft(x[:21].reshape(7, 3), axis=0) * (1 + 2j), 7, axis=0)
    return weighed(odd) + weighed(np.fft.ifft(x[:13] * 1j, norm="ortho")) + weighed(np.fft.rfft(x))


def sorts(x):
    return weighed(np.sort(x.reshape(5, 4), axis=0)) + weighed(
        x[np.argsort((x * 3).astype(int), stable=True)]
    )


def decisions(x):
    y = x * 1.0
    while y @ y > 1 and y.sum() > 0 and y[y > 0.01].sum() > 0:
        y *= 0.5
    return np.sum(np.sin(MATRIX @ y) * special.gammaln(x + 1) * special.erf(x))


@pytest.mark.parametrize(("f", "size"), [(transforms, 1024), (sorts, 20), (decisions, 300)])
def test_routines_that_need_only_the_c_library(f, size, tmp_path):
    check(f, RNG.random(size), tmp_path)


def test_large_products_need_no_blas(tmp_path):
    check(lambda a: np.sum(np.sin(a @ a.T / 100)), RNG.random((520, 520)), tmp_path)


def test_stiff_integration(tmp_path):
    def f(k):
        run = integrate.solve_ivp(lambda t, u: -k * u, (0, 1), [1, 1], "BDF", [1], rtol=1e-8)
        return run.y.sum()

    k, slope = np.array([1.0, 2.0]), np.zeros(2)
    library = Library(pyad.prepare_gradient(f, k, backend="interpreted"), tmp_path, k)
    assert library.call("pullback", 1.5 * k, None, slope, 1) == OK
    assert_allclose(slope, -np.exp(-1.5 * k), 1e-6)
    assert "Frozen at export: only the code" in library.header, library.header


def systems(a):
    x = np.linalg.solve(a + 3 * np.eye(13), a[:, :, :2])
    lower = np.linalg.cholesky(a @ a.mT + np.eye(13))
    return weighed(x) + weighed(linalg.solve_triangular(lower[0], a[1], lower=True))


def factorisations(a):
    values, vectors = np.linalg.eigh(a, "U")
    u, sizes, vh = np.linalg.svd(a[:, :3], full_matrices=False)
    q, r = np.linalg.qr(a[..., :3])
    parts = values, vectors * vectors.conj(), u @ vh, sizes, q, r
    return sum(map(weighed, parts)) + weighed(np.linalg.lstsq(a[0, :, :2], a[1])[0])


def spectrum(a):
    return np.sum(np.sin(np.linalg.eigvals(a - a.mT + a * a))).real


@pytest.mark.parametrize(
    "f", [systems, pytest.param(factorisations, marks=needs_numpys_loops), spectrum]
)
def test_lapack_by_its_standard_symbols(f, tmp_path):
    needs_lapack(tmp_path)
    shape = (2, 13, 13) if f is systems else (2, 4, 4)  # small systems need no LAPACK
    library = check(f, RNG.random(shape), tmp_path, link=["-llapack"])
    assert "LAPACK" in library.header
    if f is not systems:  # reference LAPACK would end the process
        assert library.call("forward", np.full(shape, np.nan), None) > 0


@needs_numpys_loops
@pytest.mark.parametrize("unit", [1, 1j])
def test_other_forms_of_the_factorisations(unit, tmp_path):
    def f(x):
        a = x + unit * x * x
        values, vectors = np.linalg.eig(a)
        (u, _, vh), (q, r) = np.linalg.svd(a[:3]), np.linalg.qr(a[:, :2], "complete")
        parts = (vectors * values) @ np.linalg.inv(vectors), abs(u), abs(vh), q, r
        rest = np.linalg.eigvalsh(a), np.linalg.lstsq(a[:2], a[2:])[0]
        return sum(map(weighed, (*parts, *rest)))

    needs_lapack(tmp_path)
    x, value = RNG.normal(size=(4, 4)) + 3 * np.roll(np.eye(4), 1, 0), np.zeros(())
    library = Library(pyad.preallocate(f, x, backend="interpreted"), tmp_path, x, link=["-llapack"])
    assert library.call("forward", x, value) == OK
    assert_allclose(value, f(x), 1e-11)


def test_loops_of_scipy_are_refused_with_their_line(tmp_path):
    def f(x):
        return special.j0(x).sum()

    prep = pyad.prepare_gradient(f, np.ones(3), backend="interpreted")
    with pytest.raises(pyad.UnsupportedError, match=r"(?s)`j0`.*line \d+\n +return special.j0"):
        pyad.export(prep, tmp_path, np.ones(3), name="bessel")

"""Code that raises on its own raises the same type of error under pyad."""

import numpy as np
import pytest
from operation_checker import functions_of, lines_of, names_in, sample

import pyad

RAISES = """
    ip.interp1d(KNOTS, x)(p + 1)
    CURVES[0](p + 2)
    M.T.copy("K").view(complex)
    x.copy().view(complex)
    A + u
    np.add(A, B, out=v)
    K += 0.5; K
    np.copyto(K, v)
    np.exp(v, where=w, out=p)
    K ** -K
    K.astype(np.int8) + 300
    K.astype(np.int8) + 100 * n
    m - m
    v << 1
    v[4]
    v[K[0]]
    v[K]
    v[[0, -5]]
    A[0, 0, 0]
    v[s]
    v[w]
    v[s:]
    v[::0]
    u[m]
    A[I, J]
    v[0] = w; v
    v[:2] = u; v
    v[m] = w; v
    v[0] = 1j; v
    K[0] = float("nan"); K
    np.broadcast_to(v, (2, 4))[0] = 1; v
    A.diagonal()[0] = 1; A
    A.reshape(5, -1)
    A.transpose(0, 0)
    A.sum(axis=2)
    A.squeeze(0)
    v[v > 5].max()
    v[:0].argmin()
    A @ u
    np.dot(A, v, out=u.astype(np.float32))
    np.einsum("ij,j", A, u)
    np.concatenate([A, C])
    np.stack([u, v])
    np.split(x, 2)
    np.array([u, v])
    np.zeros(-n)
    np.bincount(K)
    np.take(v, K)
    la.inv(0 * M)
    la.cholesky(-M @ M.T)
    la.solve(A, u)
    sl.solve_triangular(M / 0, v)
    bool(v)
    float(v)
    len(z)
    s / (n - 2)
    n % (n - 2)
    (s - s) ** t
    (1e200 * s) ** 2
    int(v[0] / 0)
    n << -n
    s[0]
    s.shape
    math.sqrt(t)
    math.remainder(t, 0 * s)
    math.ldexp(t, 2000 * n)
    math.log(s - s)
    math.exp(2000 * s)
    math.acos(t)
"""


def run(line):
    f = functions_of([line, "q"]).f
    return f, [[sample(name, "float64") for name in names_in(text)] for text in (line, "q")]


@pytest.mark.parametrize("line", lines_of(RAISES))
def test_same_error_as_numpy(line):
    f, arguments = run(line)
    with np.errstate(all="ignore"), pytest.raises(Exception) as expected:
        f(arguments)
    f, arguments = run(line)
    with np.errstate(all="ignore"), pytest.raises(type(expected.value)) as caught:
        pyad.prepare_pullback(f, arguments, outputs="return", backend="interpreted")(arguments)
    assert not isinstance(caught.value, pyad.UnsupportedError)


REFUSED = """
    sl.schur(M)
    np.gcd.at(K, [0], 5); K
    np.gcd(K, K, out=K)
    sp.zeta(p + 1)
    sp.jv(p, 1.0)
    np.quantile(v, 0.3, method="hazen")
    np.pad(v, 5, "reflect", reflect_type="odd")
    nd.laplace(M, M)
    np.add(v, w, signature="dd->d")
    v.view(np.int64)
    v.tobytes()
    v.astype(np.float16)
    la.qr(M, "raw")
    s.as_integer_ratio()
    K.base
    Fraction(1, 3) < s
    np.lib.stride_tricks.as_strided(v, (9,), (8,))
    v.shape = (2, 2); v
    b = v.copy(); b.resize(6); b
    ip.CubicSpline(KNOTS, x).integrate(0, 1)
    (n + 2**40) ** 2
"""


@pytest.mark.parametrize("line", lines_of(REFUSED))
def test_what_is_not_handled_is_refused_at_its_line(line):
    f, arguments = run(line)
    with pytest.raises(pyad.UnsupportedError, match=r"<operations \d+>.*line \d+"):
        pyad.prepare_pullback(f, arguments, outputs="return", backend="interpreted")(arguments)

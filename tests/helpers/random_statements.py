"""Statements that random programs draw on, by topic.

In a template, `{u}`, `{v}` and `{w}` are vectors of one length, which may overlap; `{h}` is a name
that can be rebound to one; `{e}` is a new one; `{s}` is a number; `{i}` is an index from -1 to 3;
and `{c}` is a threshold. `m` has three such vectors as rows, `z` is a complex one, and `g` is 4x4.
"""

import numpy as np

HELPERS = """
import math

import numpy as np
import scipy.fft
import scipy.linalg as sl
import scipy.ndimage as nd
import scipy.sparse as ss
import scipy.sparse.linalg as sla
import scipy.special as sp
from numpy import fft
from numpy import linalg as la

def regular(u, v):
    wave = np.sin(u[:, None] + RAMP * v)
    return np.diag(2 + 8 * RAMP).astype(wave.dtype) + wave / len(u)

def definite(u, v):
    matrix = regular(u, v)
    return (matrix + matrix.conj().T) / 2

def bands(u, v):
    return np.stack([np.sin(u), 4 + np.cos(v), np.sin(u * v)])

def scattered(u):
    return ss.coo_array((np.sin(u), (ORDER, REPEATS)), (len(u), len(u)))

def function_of(values, vectors, v):
    return vectors @ (np.cos(values) * (vectors.conj().T @ np.sin(v)))
"""


def constants(length, dtype):
    """What the statements read beside their state. None of it has a derivative."""
    rng = np.random.default_rng(length)
    return {
        "ORDER": rng.permutation(length),
        "REPEATS": rng.integers(0, length, length),
        "MASK": np.arange(length) % 3 != 1,
        "RAMP": np.linspace(0, 1, length, dtype=dtype),
        "JITTER": rng.uniform(-0.5, 0.5, length).astype(dtype),  # it parts values that are equal
        "GRID": rng.uniform(-1, 1, (4, 4)).astype(dtype),
    }


_TEMPLATES = {
    "stencils": """
        {u}[1:-1] += 0.2 * np.sin({v}[2:] - 2 * {v}[1:-1] + {v}[:-2])
        {h} = 0.4 * (np.roll({u}, 1) + np.roll({v}, -2))
        {u}[:] = np.tanh(np.roll({v}, {i}) * {w})
        {u}[::2] = np.cos({v}[::-2])
        {u}[:] = np.sin(np.diff(np.pad({v}, (1, 0), 'edge')) + np.gradient({w}))
        {h} = np.convolve(np.sin({u}), np.tanh({v}[:3]), 'same') / 3
        m[1:, 1:] = np.sin(m[:-1, :-1] + {u}[1:])
        m[:] = np.tanh(np.roll(m, 1, 0) * {u} + m.mean(1, keepdims=True))
        m.T[1:-1] -= 0.1 * np.sin(np.diff(m.T, 2, axis=0))
        {h} = np.concatenate([{u}[2:], np.sin({v}[:2])])
        np.multiply(np.sin({u}), np.cos({v}), out={w})
        {u}[:] = nd.correlate1d(np.sin({v}), [0.2, 0.5, -0.3], mode='wrap')
    """,
    "reductions": """
        t = np.tanh({u} @ {v} / len(x))
        s = np.sin(la.norm({u} + JITTER) / len(x) + ({v} + JITTER).std())
        {h} = np.sin(m.sum(0) * m.mean())
        {h} = np.sin(np.einsum('ij,j,i->j', m, {u}, {v}[:3]))
        {u}[:3] = np.tanh(m @ {v} / len(x))
        g[:3, :3] = np.tanh(m @ m.T / len(x))
        {h} = np.tanh(np.cumsum(np.sin({u})) / len(x))
        t = np.sin(sp.logsumexp({u}) + np.trapezoid({v}, RAMP))
        {u}[:] = np.exp(-{v} ** 2) * np.log1p({w} ** 2) / np.sqrt(1 + {w} ** 2)
        {h} = sp.erf({u}) * sp.expit({v}) + 0.2 * sp.j0({w})
        t = math.atan2({s}, 2.0) + 0.1 * math.erf({s})
    """,
    "gathers": """
        {u}[:] = np.sin({v}[REPEATS])
        {u}[ORDER] = {v}
        {u}[REPEATS] = {e}
        {u}[REPEATS] += 0.2 * np.sin({v})
        np.add.at({u}, REPEATS, 0.1 * np.sin({v}))
        {h} = np.sin(np.bincount(REPEATS, {u}, len(x))).astype(x.dtype)
        {h} = {u}.take(REPEATS + {i}, mode='wrap')
        m[[2, 0]] = np.sin(m[:2, ORDER])
        m[REPEATS % 3, ORDER] *= np.cos({u})
        {u}[MASK] = np.cos({v}[MASK])
        m[:, MASK] *= np.cos({u}[MASK])
        {h} = np.tanh(scattered({u}).tocsr() @ {v})
    """,
    "complex": """
        z *= np.exp(1j * np.sin({u}))
        z = 0.5 * z[::-1].conj() + 0.3j * np.cos({u})
        z.real = np.sin(z.imag + {u})
        z.imag[1:] += 0.2 * np.sin(z.real[:-1])
        z[{i}] = complex(np.sin({s}), 0.3) * np.exp(-abs(z[0]) ** 2)
        z[1:] = z[:-1] / (1 + abs(z[1:]) ** 2)
        {h} = np.angle(3 + np.exp(1j * z.real)) + np.sin(z.imag)
        {h} = z.imag
        z = np.sqrt(2 + np.exp(1j * {u})) / (2j + np.cos(z.real))
        t = np.sin(np.vdot(z, {u}).imag / len(x))
    """,
    "fft": """
        z = fft.fft(z, norm='ortho') * np.cos({u})
        z[:] = fft.ifft(fft.fft(z) * np.exp(1j * np.sin({u})))
        {h} = np.sin(fft.irfft(fft.rfft({u}) * fft.rfft({v}), len(x)) / len(x))
        m[:] = np.sin(fft.fft2(m, norm='ortho').imag + {u})
        m[:] = np.tanh(fft.irfft2(fft.rfft2(m) * np.cos({u}[0]), m.shape))
        g[:] = np.sin(fft.irfft(g, 4, axis=0))
        {u}[:] = np.sin(scipy.fft.dct({v}, norm='ortho') + scipy.fft.idst({w}, 3))
    """,
    "masks": """
        {u}[{v} > {c}] *= 0.7
        {u}[{v} > {c}] = np.sin({w}[{v} > {c}])
        {u}[{v} < {c}] = np.cos({s})
        t = np.sin({u}[{v} > {c}].sum())
        t = np.sin(({u}[{v} > {c}] * {w}[{v} > {c}]).cumsum().sum() / len(x))
        {h} = np.where({u} > {c}, np.sqrt({u} - {c} + 0.1), np.sin({v}))
        {h} = np.clip({u} + JITTER, -0.41421, 0.73205) * np.tanh(np.maximum({v}, {c}))
        m[m > {c}] -= 0.3
        {u}[{v} > {c}] += np.sqrt({v}[{v} > {c}] - {c} + 0.1) * np.cos({w}[{v} > {c}])
        t = np.sin((m[:, {u} > {c}] * {v}[{u} > {c}]).sum(1)[0] + {w}[{u} > {c}].size)
        m.T[{u} < {c}] = np.sin(m.T[{u} < {c}] + {v}[:3])
        picked = {u}[{v} > {c}]; {v}[:] = np.roll({v}, 1); {w}[{v} > {c}] = np.sin(picked)
        np.maximum.at({u}, ORDER[:1], np.sin({s}))
        z[{u} > {c}] *= 0.6j
        {u}[np.nonzero({v} > {c})[0][:2]] *= np.cos({s})
        np.sin({u}, out={v}, where={w} > {c})
        {h} = np.sin(np.sort({u} + JITTER) + {v}[np.argsort({w} + JITTER)])
        t = np.sin({u}[({v} + JITTER).argmax()] + np.median({w} + JITTER) + (m + JITTER).max())
        {h} = np.interp({u} + JITTER, RAMP, np.sin({v})).astype(x.dtype)
        {h} = np.cumprod(np.cos({u}))
    """,
    "ragged": """
        {u}[:{i}] += 0.2 * np.sin({v}[:{i}])
        {u}[{i}:] = np.cos({v}[{i}:] * {s})
        t = np.sin({u}[{i}:] @ {v}[{i}:])
        {u}[{i}::-1] *= 0.9
        {u}[{i}] = np.tanh(({v}[:{i}] * {w}[:{i}]).sum())
        m[:, :{i}] = np.sin(m[:, :{i}] + {u}[:{i}])
        g[{i} + 1 :, {i}] = np.sin(g[{i} + 1 :, {i}] - g[{i} + 1 :, :{i}] @ g[{i}, :{i}])
        g[{i}:, {i}:] -= 0.2 * np.sin(np.outer(g[{i}:, {i}], g[{i}, {i}:]))
        g[{i}, :{i}] = np.tanh(g[:{i}, {i}] * {u}[:4][:{i}])
        g[{i}, {i}] = np.cos((g * g).sum() + {s})
        {u}[:4] = np.tanh(g @ {v}[:4])
        z[:{i}] *= np.exp(1j * {u}[:{i}])
        {h} = np.concatenate([{u}[{i}:], np.sin({v}[:{i}])])
    """,
    "linalg": """
        {h} = la.solve(regular({u}, {v}), np.sin({w}))
        z = la.solve(regular({u}, {v}) * (1 + 1j), z)
        {u}[:] = la.inv(regular({v}, {w}))[{i}]
        t = np.sin(la.slogdet(regular({u}, {v}))[1] + la.det(np.sin(g) / 3))
        {h} = np.sin(la.cholesky(definite({u}, {v})).sum(0))
        {h} = function_of(*la.eigh(definite({u}, {v})), {w})
        z[:] = function_of(*la.eigh(definite({u}, 1j * np.sin({v}))), {w}) / 2
        {h} = np.sin(la.svdvals(regular({u}, {v})))
        U, S, Vh = la.svd(regular({u}, {v})[:, :3], False); m[:] = (U * np.cos(S) @ Vh).T
        {h} = la.qr(regular({u}, {v}))[0][:, {i}].copy()
        {u}[:3] = la.lstsq(regular({v}, {w})[:, :3], np.sin({u}))[0]
        {u}[:] = sl.solve_triangular(regular({v}, {w}), np.sin({u}), lower=True)
        {h} = sl.cho_solve(sl.cho_factor(definite({u}, {v})), np.sin({w}))
        {h} = sl.lu_solve(sl.lu_factor(regular({u}, {v})[::-1]), np.sin({w}), 1)
        {u}[:] = sl.solve_banded((1, 1), bands({v}, {w}), {u})
        m[:] = sl.solveh_banded(bands({u}, {v})[:2], m.T).T
        g[:] = sl.expm(np.sin(g) / 4) / 2
        {h} = sla.spsolve(ss.csc_array(regular({u}, {v})), np.sin({w}))
    """,
}
STATEMENTS = {
    topic: [line.strip() for line in text.strip().splitlines()]
    for topic, text in _TEMPLATES.items()
}
FOR_LONG_VECTORS = ("stencils", "reductions", "gathers", "complex", "fft")
"""The others cost too much there, or have a kink within every finite difference."""

"""Small simulations from many fields: one recording serves all values and trip counts."""

import inspect

import numpy as np
import pytest
from case import Case
from check import check_case
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from scipy.interpolate import CubicSpline, interp1d
from scipy.stats import norm

import pyad

TABLEAU = np.diag([0.5, 0.5, 1.0], -1)
WEIGHTS = [1 / 6, 1 / 3, 1 / 3, 1 / 6]
KNOTS = np.linspace(-3, 3, 9)
DRAG = CubicSpline(KNOTS, np.tanh(KNOTS))

# How to draw the argument of each name.
ARGUMENTS = {
    "x": lambda rng: rng.uniform(-1, 1, 12),
    "v": lambda rng: rng.uniform(-1, 1, 12),
    "A": lambda rng: rng.uniform(-1, 1, (6, 8)),
    "M": lambda rng: rng.uniform(-1, 1, (5, 5)),
    "P": lambda rng: rng.uniform(0, 1, (7, 3)),
    "E": lambda rng: rng.integers(0, 7, (10, 2), np.int32),
    "k": lambda rng: rng.uniform(0.1, 0.4),
}
STEPS = (3, 0, 1, 4)


def ghost_cells(A, k, n):
    u = np.zeros((A.shape[0] + 2, A.shape[1] + 2))
    inner = u[1:-1, 1:-1]
    inner[:] = A
    for _ in range(n):
        u[0], u[-1] = u[-2], u[1]
        u[:, [0, -1]] = u[:, [1, -2]]
        inner += (
            k
            * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner)
            * np.cos(inner)
        )
    A[...] = inner


def buffers_by_parity(x, k, n):
    u = np.zeros((2, 12))
    u[0] = x
    for t in range(n):
        a, b = u[t % 2], u[(t + 1) % 2]
        b[:] = a + k * np.tanh(np.roll(a, -1) - a)
    x[:] = u[n % 2]


def runge_kutta_tableau(A, k, n):
    K = np.empty((4,) + A.shape)
    for _ in range(n):
        for s in range(4):
            K[s] = np.sin(A + k * np.tensordot(TABLEAU[s, :s], K[:s], axes=1))
        A += k * np.einsum("s,s...->...", WEIGHTS, K)


def particle_in_cell(x, v, k, n):
    for _ in range(n):
        s = x % 2 * 4
        i = np.floor(s).astype(int)
        w = s - i
        rho = np.bincount(i % 8, 1 - w, 8) + np.bincount((i + 1) % 8, weights=w, minlength=8)
        e = np.cumsum(rho - rho.mean())
        v += k * (e[i % 8] * (1 - w) + e.take(i + 1, mode="wrap") * w)
        x += k * v
        hit = x > 1
        x[hit] = 2 - x[hit]
        v[hit] *= -1


def springs(P, E, k, n):
    V = np.zeros_like(P)
    i, j = E.T
    for _ in range(n):
        d = P[i] - P[j]
        r = np.sqrt((d * d).sum(1) + 0.1)
        f = ((r - 0.3) / r)[:, None] * d
        F = np.zeros_like(P)
        np.add.at(F, j, f)
        np.subtract.at(F, i, f)
        V += k * F
        P += k * V


def constraints_edge_by_edge(P, E, k, n):
    for _ in range(n):
        for a, b in E:
            if a == b:
                continue
            d = P[a] - P[b]
            d -= np.rint(d)
            c = k * d / np.linalg.norm(d)
            P[a] -= c
            P[b] += c


def flocking(P, k, n):
    for _ in range(n):
        for i in range(len(P)):
            d = np.linalg.norm(P - P[i], axis=1)
            near = np.where((d < 0.7) & (d > 0))[0]
            if len(near) > 0:
                P[i] += k * (P[near].mean(axis=0) - P[i])


def writes_through_views(A, k, n):
    for _ in range(n):
        A.flat[::9] += k * A.flat[1::9]
        A.T[::2].T[1] *= A[2, ::2]
        A.ravel()[3] = A[1, 1] ** 2
        A.reshape(4, 12)[1] *= k


def masked_outputs(x, v, k, n):
    for _ in range(n):
        np.divide(x, v, out=x, where=np.abs(v) > 0.5)
        np.clip(x, -1.2, 1.3, out=x)
        np.copyto(v, x * k, where=x > v)
        np.putmask(x, x < -0.9, v * 2)
        np.maximum(v[1:], v[:-1] * 0.9, out=v[1:])


def weighted_stencils(x, k, n):
    for _ in range(n):
        w = sliding_window_view(np.r_[x[-2:], x, x[:2]], 5)
        b = np.diff(w, axis=1) ** 2
        a = 1 / (0.01 + b)
        a /= a.sum(-1, keepdims=True)
        x -= k * (a * np.diff(w)).sum(1)


def strided_windows(x, k, n):
    for _ in range(n):
        w = as_strided(x, (10, 3), x.strides * 2)
        x[1:-1] = np.tanh(w @ [k, 1, k])


def elimination_with_pivoting(M):
    N = len(M)
    for c in range(N - 1):
        p = c + np.argmax(np.abs(M[c:, c]))
        M[[c, p]] = M[[p, c]]
        M[c + 1 :, c] /= M[c, c]
        M[c + 1 :, c + 1 :] -= np.outer(M[c + 1 :, c], M[c, c + 1 :])


def split_step_on_pairs(A, k, n):
    z = A.copy().view(complex)
    for _ in range(n):
        z *= np.exp(1j * k * abs(z) ** 2)
        z[:] = np.fft.ifft(np.fft.fft(z) * np.exp(-1j * np.fft.fftfreq(4)))
    A[:] = z.view(float)


def spiking_cells(x, k, n):
    spikes = np.zeros(12, np.uint8)
    ref = np.zeros(12, int)
    for _ in range(n):
        fired = (x > 0.3) & (ref == 0)
        spikes += fired
        ref[fired] = 2
        ref -= ref > 0
        x[fired] = -x[fired]
        x += k * (spikes + np.roll(fired, 1)) * np.cos(x)


def binomial_tree(x, k):
    V = np.exp(x)
    for i in range(11, 0, -1):
        V[:i] = np.maximum(k * V[1 : i + 1] + (1 - k) * V[:i], 0.9 * np.exp(x[:i]))
    return V[0]


def changing_mask(x, v, n):
    m = x > 0
    for _ in range(n):
        v[m] = v[m] * x[m]
        m &= v > -0.2
        x[~m] += 0.3
        m |= x > 0.9


def spectral_vorticity(A, k, n):
    kx = np.fft.fftfreq(6)[:, None]
    ky = np.fft.rfftfreq(8)
    k2 = kx**2 + ky**2
    k2[0, 0] = 1
    w = np.fft.rfft2(A)
    for _ in range(n):
        u = np.fft.irfft2(1j * ky * w / k2, s=A.shape)
        w = (w - k * 0.1 * np.fft.rfft2(u * np.fft.irfft2(1j * kx * w))) / (1 + k * k2)
        w[k2 > 0.3] = 0
        w.imag *= 0.9
    A[:] = np.fft.irfft2(w)


def linked_cells(P, k, n):
    for _ in range(n):
        cell = np.minimum((P[:, 0] % 1 * 3).astype(int), 2)
        head = np.full(3, -1)
        nxt = np.empty(7, int)
        for i in range(7):
            nxt[i] = head[cell[i]]
            head[cell[i]] = i
        for i in range(7):
            j = head[cell[i]]
            while j != -1:
                if j != i:
                    P[i, 1:] += k * np.sin(P[j, 1:] - P[i, 1:])
                    P[i, 0] += 0.1 * P[j, 1]
                j = nxt[j]


def tabulated_forces(x, v, k, n):
    for _ in range(n):
        x -= k * DRAG(x) * norm.cdf(x) + 0.1 * interp1d(KNOTS, v[:9])(np.sin(x))


PROGRAMS = [
    ghost_cells,
    buffers_by_parity,
    runge_kutta_tableau,
    particle_in_cell,
    springs,
    constraints_edge_by_edge,
    flocking,
    writes_through_views,
    masked_outputs,
    weighted_stencils,
    strided_windows,
    elimination_with_pivoting,
    split_step_on_pairs,
    spiking_cells,
    binomial_tree,
    changing_mask,
    spectral_vorticity,
    linked_cells,
    tabulated_forces,
]


def case_of(f):
    names = list(inspect.signature(f).parameters)

    def make_args(rng):
        (draw,) = np.atleast_1d(rng.bit_generator.seed_seq.entropy)
        return [STEPS[draw] if name == "n" else ARGUMENTS[name](rng) for name in names]

    outputs = "return" if f is binomial_tree else 0
    wrt = tuple(name for name in names if name not in ("n", "E"))
    return Case(f, make_args, outputs, wrt, step=1e-7, rtol=1e-5)


@pytest.mark.parametrize("f", PROGRAMS)
def test_one_recording_with_no_unrolled_loop(f):
    prep = check_case(case_of(f), tuple(range(len(STEPS))), backend="interpreted")
    assert prep.stats.recordings == 1
    assert "Unrolled loops: none" in prep.explain()


@pytest.mark.parametrize("f", [ghost_cells, linked_cells, split_step_on_pairs])
def test_compiled(f):
    check_case(case_of(f), tuple(range(len(STEPS))))


def test_edited_and_replaced_interpolators_are_seen():
    def f(x):
        return curve(x).sum()

    x, curve = np.array([0.2, 1.7]), CubicSpline(KNOTS, np.sin(KNOTS))
    prep = pyad.prepare_gradient(f, x, backend="interpreted")
    curve.c[...] *= 2
    np.testing.assert_allclose(prep.gradient(x), curve(x, 1))
    curve = CubicSpline(KNOTS[2:], np.exp(KNOTS[2:]))
    np.testing.assert_allclose(prep.gradient(x), curve(x, 1))
    curve = interp1d(KNOTS, 3 * KNOTS)
    np.testing.assert_allclose(prep.gradient(x), 3)


@pytest.mark.parametrize("steps", [0, 2])
def test_new_shape_reaches_every_name_of_the_array(steps):
    def f(x, n):
        first = last = 2 * x
        for _ in range(n):
            last = last * last
        last.shape = (2, 2)
        return first[1].sum() + last[0].sum()

    x = np.arange(4.0)
    assert pyad.preallocate(f, x, 1, backend="interpreted")(x, steps) == f(x, steps)


def test_question_about_overlap_is_asked_of_each_call():
    def f(y, x):
        y[:] = x * (3 if np.shares_memory(x, y) else 2)

    prep = pyad.prepare_pullback(f, np.zeros(3), np.ones(3), backend="interpreted")
    memory = np.ones(6)
    for start, factor in ((3, 2), (2, 3), (3, 2)):
        dx = prep.pullback(memory[:3], memory[start : start + 3], seed=np.ones(3))
        np.testing.assert_array_equal(dx, factor)

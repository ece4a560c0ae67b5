"""Matrix-vector products and loops of them: their values, and the form that they take."""

import functools
import re

import numpy as np
import pytest
from fences import SIDES, fenced
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad import _core as core
from pyad import debug

STEP = 1e-100


def scaled(y, a, x):
    y[:] = x
    for _ in range(5):
        y[:] = x + 0.1 * a @ y


def both_ways(y, a, x):
    y[:] = np.sin(a @ x) + x @ a


def there_and_back(y, a, x):
    y[:] = np.tanh(a @ x) @ a


def normalised_rows(y, a, x):
    weights = np.exp(a * x)
    y[:] = weights / weights.sum(axis=1, keepdims=True)


def column_major(y, a, x):
    y[:] = a.T @ x + (x * x) @ a.T


def strided(y, a, x):
    y[:] = a[::2, ::2] @ x


def stacked(y, a, x):
    y[:] = np.einsum("bij,bi->bj", a, x) + np.sum(a * x[:, :, None], axis=(0, 1))


def convolved(y, w, x):
    y[:] = np.convolve(x, w, "same")
    y[: 1 - len(w)] += np.convolve(x[::-1], w * w, "valid")


def sliding_windows(y, w, x):
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape)
    y[:] = np.einsum("ijkl,kl->ij", windows, w)


def lower_triangle(y, a, x):
    for t in range(len(y)):
        for s in range(y.shape[1]):
            y[t, s] = np.dot(a[t, : t + 1], x[: t + 1, s])


def upper_triangle(y, a, x):
    for t in range(len(y)):
        y[t] = a[t, t + 1 :] @ x[t + 1 :]


def shrinking_triangle(y, a, x):
    for t in range(len(y)):
        y[t, : t + 1] = a[t, : len(y) - t] @ x[: len(y) - t, : t + 1]


def covariance(y, a, x):
    for i in range(len(y)):
        y[i:, i] = y[i, i:] = a[:, i] @ x[:, i:]


def triangle_in_place(y, a, x):
    y[:] = x
    for i in range(len(y)):
        for j in range(y.shape[1]):
            y[i, j] += np.dot(a[i + 1 :, i], y[i + 1 :, j])


def symmetric_update(y, a, x):
    for i in range(len(y)):
        for k in range(a.shape[1]):
            y[i, : i + 1] += a[i, k] * x[: i + 1, k]


def orthogonalised(y, a, x):
    y[:] = a + np.eye(*a.shape)
    for k in range(y.shape[1]):
        q = y[:, k] / np.sqrt(y[:, k] @ y[:, k])
        for j in range(k + 1, y.shape[1]):
            y[:, j] -= q * (x[k] * np.dot(q, y[:, j]))


def factorised(y, a, x):
    y[:] = a + np.diag(3 + x)
    for i in range(len(y)):
        for j in range(i):
            y[i, j] = (y[i, j] - y[i, :j] @ y[:j, j]) / y[j, j]
        for j in range(i, len(y)):
            y[i, j] -= y[i, :i] @ y[:i, j]


def dependent_columns(y, a, x):
    y[:] = a
    for j in range(1, y.shape[1]):
        y[:, j] += x * np.dot(y[:, j - 1], x)


def overlapping_reads(y, a, x):
    y[:] = a
    for i in range(len(y) - 1):
        for j in range(i, len(y)):
            y[i, j] -= x[j] * (y[i, : i + 1] @ y[: i + 1, j])  # the first trip writes y[i, i]


def running_total(y, a, x):
    total = np.zeros(len(a), a.dtype)
    for k in range(a.shape[1]):
        total += a[:, k] * x[k]
        y[:, k] = total


def last_column(y, a, x):
    for k in range(a.shape[1]):
        y[:] = a[:, k] * x[k]


def layers(y, a, x):
    for t in range(len(x)):
        y[t] = np.tanh(a @ x[t]) @ a


def recurrent(y, a, x):
    for t in range(len(x)):
        y[:] = np.tanh(a @ y + x[t] @ a)


def two_steps_a_trip(y, a, x):
    for t in range(len(x)):
        for _ in range(2):
            y[:] = np.sin(a @ y + x[t])


def gibbs(y, a, x):
    y[:] = x
    for _ in range(9):
        y[:] = np.exp(-a / 3) @ y + a.T @ x


def changed_midway(y, a, x):
    for _ in range(4):
        t = np.exp(x)
        y += t * y
        t += a @ x
        y += np.sin(t)


# The shapes of the output and of the two arguments.
SHAPES = {
    scaled: [(259,), (259, 259), (259,)],
    both_ways: [(262,), (262, 262), (262,)],
    there_and_back: [(523,), (521, 523), (523,)],
    normalised_rows: [(520, 523), (520, 523), (523,)],
    column_major: [(257,), (257, 257), (257,)],
    strided: [(258,), (515, 521), (261,)],
    stacked: [(3, 77), (3, 41, 77), (3, 41)],
    convolved: [(700,), (23,), (700,)],
    sliding_windows: [(38, 55), (3, 6), (40, 60)],
    lower_triangle: [(53, 171), (53, 53), (53, 171)],
    upper_triangle: [(75, 19), (75, 75), (75, 19)],
    shrinking_triangle: [(67, 67), (67, 67), (67, 67)],
    covariance: [(59, 59), (21, 59), (21, 59)],
    triangle_in_place: [(17, 29), (17, 17), (17, 29)],
    symmetric_update: [(19, 19), (19, 27), (19, 27)],
    orthogonalised: [(23, 15), (23, 15), (15,)],
    factorised: [(18, 18), (18, 18), (18,)],
    dependent_columns: [(9, 14), (9, 14), (9,)],
    overlapping_reads: [(14, 14), (14, 14), (14,)],
    running_total: [(9, 14), (9, 14), (14,)],
    last_column: [(9,), (9, 14), (14,)],
    layers: [(15, 21), (19, 21), (15, 21)],
    recurrent: [(51,), (51, 51), (61, 51)],
    two_steps_a_trip: [(48,), (48, 48), (12, 48)],  # whole batches, with no trip left over
    gibbs: [(33,), (33, 33), (33,)],
    changed_midway: [(13,), (13, 13), (13,)],
}
CONFIGURATIONS = ["interpreted", 16, 32, 64, "threads"]


def arguments(f, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 1, shape) / np.sqrt(shape[-1]) for shape in SHAPES[f]]


def prepared(f, *args, **options):
    options = {"backend": "compiled", "threads": 1} | options
    return pyad.prepare_pullback(f, *args, outputs=0, wrt=(1, 2), **options)


def check_against_complex_step(f, configuration, side, monkeypatch):
    def program(function, make=core.Program, **options):
        if options and isinstance(configuration, int):
            options["vector_bytes"] = configuration
        return make(function, fences=side, **options)

    monkeypatch.setattr(core, "Program", program)
    seed, *directions = arguments(f, 1)
    y, *moved = (a + 1j * STEP * d for a, d in zip(arguments(f), [0, *directions], strict=True))
    f(y, *moved)
    args = [fenced(a, side) for a in arguments(f)]
    options = {"interpreted": {"backend": "interpreted"}, "threads": {"threads": 3}}
    with debug.passes(verify=True):
        prep = prepared(f, *args, **options.get(configuration, {}))
    _, cotangents = prep.value_and_pullback(*args, seed=seed)
    assert_allclose(args[0], y.real, rtol=1e-10, atol=1e-12)
    slope = sum(map(np.vdot, cotangents, directions))
    assert_allclose(slope, np.vdot(seed, y.imag / STEP), rtol=1e-9)


@pytest.mark.parametrize("turn", [0, 2])
@pytest.mark.parametrize("f", SHAPES, ids=lambda f: f.__name__)
def test_pullback_agrees_with_the_complex_step(f, turn, monkeypatch):
    # Each function takes its turn in some of the configurations.
    number = list(SHAPES).index(f) + turn
    configuration = CONFIGURATIONS[number % len(CONFIGURATIONS)]
    check_against_complex_step(f, configuration, SIDES[turn // 2], monkeypatch)


@functools.cache
def optimised(f):
    return re.sub(r"  ;.*", "", str(debug.optimised(prepared(f, *arguments(f)))))


def test_scaled_matrix_is_never_stored():
    assert not re.search(r"buffer .*\[259, 259\]|matmul", optimised(scaled))


def test_strided_matrix_is_never_packed():
    assert "matmul" not in optimised(strided)


def test_product_and_its_transpose_are_one_sweep():
    assert optimised(both_ways).count("over [262, 262]") == 2


@pytest.mark.parametrize(("rows", "is_prefetched"), [(100, False), (1100, True)])
def test_only_a_large_matrix_is_prefetched(rows, is_prefetched):
    rng = np.random.default_rng(0)
    a, x, seed = fenced(rng.random((rows, 1001)), "after"), rng.random(1001), rng.random(rows)
    prep = pyad.prepare_pullback(np.matmul, a, x, outputs="return", wrt=1, threads=1)
    assert_allclose(prep.pullback(a, x, seed=seed), seed @ a, rtol=1e-13)
    assert ("llvm.prefetch" in debug.llvm_ir(prep)) == is_prefetched


def test_dependent_sweeps_run_over_blocks_of_rows():
    assert "over [521, 523]" not in optimised(there_and_back)


@pytest.mark.parametrize("f", [triangle_in_place, symmetric_update, orthogonalised])
def test_loop_over_columns_is_raised(f):
    assert optimised(f).count("for %") == 2


def test_loop_of_independent_matvecs_is_a_matrix_product():
    assert "for %" not in optimised(layers)


def test_triangular_loop_is_summed_in_bands():
    assert re.search(r"over \[[^]]* of 32, [^]]* of 53, 171\]", optimised(lower_triangle))


def test_outer_products_of_a_recurrence_are_batched():
    assert re.search(r"over \[51, 51, %batched", optimised(recurrent))


def test_costly_invariant_is_computed_outside_its_loop():
    loops = re.findall(r"^    for .*?^    }", optimised(gibbs), re.MULTILINE | re.DOTALL)
    assert loops
    assert not any("exp(" in loop for loop in loops)


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_triangle_hides_what_lies_outside_it(backend):
    y, a, x = arguments(lower_triangle)
    a[np.triu_indices(len(a), 1)] = np.nan
    x[40:], seed = np.inf, np.ones_like(y)
    seed[40:] = 0
    prep = prepared(lower_triangle, y, a, x, backend=backend)
    _, (d_a, d_x) = prep.value_and_pullback(y, a, x, seed=seed)
    lower = np.tril(a[:40, :40])
    assert_allclose(y[:40], lower @ x[:40], atol=1e-13)
    assert_allclose(d_x[:40], lower.T @ seed[:40], atol=1e-13)
    assert_allclose(d_a[:40, :40], np.tril(seed[:40] @ x[:40].T), atol=1e-13)
    assert not (d_x[40:].any() or d_a[40:].any() or d_a[:, 40:].any())


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_products_that_no_trip_uses_leave_no_nan(backend):
    def f(y, a, x):
        for i in range(len(y)):
            y[i, i:] = a[:, i] @ x[:, i:]

    y, a, x = arguments(covariance)
    a[:, -1] = np.inf  # which meets only the last column of x
    d_x = prepared(f, y, a, x, backend=backend).pullback(y, a, x, seed=np.ones_like(y))[1]
    assert_allclose(d_x[:, :-1], np.cumsum(a[:, :-1], axis=1), atol=1e-13)


def test_product_that_decides_a_branch_rounds_as_numpys():
    def f(y, a, x, known):
        y[:] = np.where(a @ x == known, x, 0.0)

    y, a, x = arguments(scaled)
    args = y, a, x, a @ x
    prepared(f, *args).value_and_pullback(*args, seed=np.ones_like(y))
    assert_array_equal(y, x)


def test_index_out_of_range_in_a_raised_loop_still_raises():
    def f(y, a, x, shift):
        for j in range(y.shape[1]):
            y[:, j] = a[:, j + shift[0]] * x

    y, a, x = arguments(dependent_columns)
    prep, before = prepared(f, y, a, x, np.array([0])), y.copy()
    with pytest.raises(IndexError):
        prep.value_and_pullback(y, a, x, np.array([1]), seed=np.ones_like(y))
    assert_array_equal(y, before)

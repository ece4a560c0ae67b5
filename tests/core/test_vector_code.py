"""Shuffles, packed transposes, whole powers and shared reciprocals, at every vector width."""

import dataclasses
import functools
import itertools
from fractions import Fraction

import numpy as np
import pytest
from fences import SIDES, fenced
from numpy.testing import assert_allclose, assert_array_equal
from random_ir import CONFIGURATIONS

import pyad
from pyad import _core as core
from pyad import debug, jit

WIDTHS = ["128-bit", "256-bit", "512-bit"]
ROW = core.axis(0)
prepare = functools.partial(pyad.prepare_pullback, outputs="return", backend="compiled")
needs_fma = pytest.mark.skipif(not jit.host().fma, reason="the C library takes these powers")


@pytest.fixture(params=[16, 32, 64])
def fence(request, monkeypatch):
    """Compiles for each vector width, among guard pages, and gives the function that adds them."""
    side = SIDES[request.param != 32]
    target = dataclasses.replace(jit.host(), vector_bytes=request.param)
    monkeypatch.setattr(jit, "host", lambda: target)
    monkeypatch.setattr(core, "Program", functools.partial(core.Program, fences=side))
    return functools.partial(fenced, side=side)


def run(function, width, arrays, side="after"):
    program = CONFIGURATIONS[width](function, fences=side)
    arena = core.Arena(program)
    assert arena.run(core.FORWARD, [fenced(a, side) for a in arrays]) == 0
    return [arena.result(k).copy() for k in range(len(function.results))], program.llvm_ir()


def field(buffer, stride, offset):
    return core.load(buffer, [core.affine(offset, [(stride, ROW)])])


RECORDS = [
    ("float64", 2, [0, 1]),
    ("float64", 3, [0]),
    ("float32", 3, [0, 1, 2]),
    ("int64", 4, [0, 2]),
    ("float64", 9, range(9)),
    ("int16", 7, [0, 1, 5]),
    ("float64", 32, [0, 19]),
    ("float32", 50, range(16)),
    ("float64", 41, [0, 1, 2, 4, 9]),
]


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(("dtype", "stride", "offsets"), RECORDS)
def test_fields_move_by_shuffles_in_arrays_that_end_with_one(dtype, stride, offsets, width):
    builder, arrays, expected = core.Builder("fields"), [], []
    for rows, mode in [(32, "set"), (37, "add")]:
        x = np.arange((rows - 1) * stride + offsets[-1] + 1).astype(dtype)
        source, result = builder.input("x", dtype, x.shape), builder.result("y", dtype, x.shape)
        builder.assign(x.shape, field(result, 1, 0), core.constant(7, dtype))
        arrays.append(x)
        expected.append(np.full_like(x, 7))
        columns = [builder.result("column", dtype, [rows]) for _ in offsets]
        for to, offset in zip(columns, offsets, strict=True):
            builder.assign([rows], field(to, 1, 0), field(source, stride, offset))
        y = expected[-1]
        for to, offset in zip(offsets, offsets[::-1], strict=True):
            builder.assign([rows], field(result, stride, to), field(source, stride, offset), mode)
            y[to::stride] = x[offset::stride] + (7 if mode == "add" else 0)
        expected += [x[offset::stride] for offset in offsets]
    results, code = run(builder.finish(), width, arrays)
    for got, want in zip(results, expected, strict=True):
        assert_array_equal(got, want)
    if width == "512-bit" or len(offsets) == stride:  # elsewhere a store with gaps is a scatter
        assert "masked.gather" not in code


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_products_of_small_blocks(dtype, fence):
    a, b, seed = map(fence, np.random.default_rng(0).random((3, 53, 3, 3), dtype))
    prep = prepare(lambda a, b: a @ b, a, b, wrt=(0, 1))
    value, (da, db) = prep.value_and_pullback(a, b, seed=seed)
    want = [a @ b, seed @ b.swapaxes(1, 2), a.swapaxes(1, 2) @ seed]
    assert_allclose([value, da, db], want, rtol=10 * np.finfo(dtype).eps)
    assert not any(word in debug.llvm_ir(prep) for word in ["masked.gather", "masked.scatter"])


@pytest.mark.parametrize(("rows", "threads"), [(301, 1), (40_016, 3)])
def test_short_rows_are_spelt_out(rows, threads, fence):
    def f(x, w):
        return x * w[:, None] + np.sum(x * x, axis=1)[:, None]

    rng = np.random.default_rng(0)
    x, seed, w = map(fence, [*rng.random((2, rows, 5)), rng.random(rows)])
    prep = prepare(f, x, w, wrt=(0, 1), threads=threads)
    value, (dx, dw) = prep.value_and_pullback(x, w, seed=seed)
    assert_allclose(value, f(x, w), rtol=1e-14)
    assert_allclose(dx, seed * w[:, None] + 2 * x * seed.sum(axis=1)[:, None], rtol=1e-14)
    assert_allclose(dw, np.sum(seed * x, axis=1), rtol=1e-14)
    assert "masked.gather" not in debug.llvm_ir(prep)


@pytest.mark.parametrize(
    ("shape", "dtype", "threads"),
    [((33, 1103), np.float64, 1), ((40, 12, 90), np.float32, 1), ((421, 515), np.float64, 2)],
)
def test_transposes_are_packed_in_tiles(shape, dtype, threads, fence):
    rng = np.random.default_rng(0)
    a, seed = map(fence, rng.random((2, *shape), dtype))
    b = fence(rng.random(shape[::-1], dtype))
    prep = prepare(lambda a, b: a * a * b.T, a, b, wrt=(0, 1), threads=threads)
    value, (da, db) = prep.value_and_pullback(a, b, seed=seed)
    assert_array_equal(value, a * a * b.T)
    assert_allclose([da, db.T], [2 * a * b.T * seed, a * a * seed], rtol=4 * np.finfo(dtype).eps)
    assert "%panel" in str(debug.optimised(prep))


def test_a_complex_transpose_is_packed(fence):
    a, seed = map(fence, np.random.default_rng(0).random((2, 131, 262)).view(complex))
    prep = prepare(lambda a: a + 2 * a.T, a)
    assert_allclose(prep.value_and_pullback(a, seed=seed), [a + 2 * a.T, seed + 2 * seed.T])
    assert "%panel" in str(debug.optimised(prep))


def powers(bases, exponents, width):
    """Each power three ways: by a constant exponent, a scalar one, and one among fractions."""
    dtype, n = str(bases.dtype), len(bases)
    builder = core.Builder("powers")
    x = field(builder.input("x", dtype, [n]), 1, 0)
    given, mixed = builder.input("k", dtype, [len(exponents)]), builder.input("m", dtype, [2 * n])
    shape = (len(exponents), n)
    fixed, scalar = (builder.result("y", dtype, shape) for _ in range(2))
    for row, k in enumerate(exponents):
        if abs(k) > 12:  # the smaller constants are plain products
            power = core.apply("power", x, core.constant(k, dtype))
            builder.assign([n], core.load(fixed, [core.affine(row), ROW]), power)
    base = core.load(builder.input("x", dtype, [n]), [core.axis(1)])
    power = core.apply("power", base, field(given, 1, 0))
    builder.assign(shape, core.load(scalar, [ROW, core.axis(1)]), power)
    among = builder.result("y", dtype, [2 * n])
    power = core.apply("power", field(builder.input("x", dtype, [2 * n]), 1, 0), field(mixed, 1, 0))
    builder.assign([2 * n], field(among, 1, 0), power)

    k = np.array(exponents, dtype)
    rows = np.arange(n) % len(k)
    m = np.stack([k[rows], np.full(n, 0.3, dtype)], axis=1).ravel()
    inputs = [bases, k, m, bases, np.repeat(bases, 2)]
    (fixed, scalar, among), _ = run(builder.finish(), width, inputs)
    assert_array_equal(fixed[abs(k) > 12], scalar[abs(k) > 12])
    assert_array_equal(among[::2], scalar[rows, np.arange(n)])
    return scalar


EXPONENTS = [-63, -22, -13, -2, -1, 0, 1, 2, 3, 7, 14, 31, 63, 64]


@needs_fma
@pytest.mark.parametrize("width", WIDTHS[1:])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_are_rounded_once_however_the_exponent_is_given(dtype, width):
    bases = np.random.default_rng(0).uniform(0.3, 3, 100).astype(dtype)
    bases[::2] *= -1
    got = powers(bases, EXPONENTS, width)
    for (row, k), (column, x) in itertools.product(enumerate(EXPONENTS), enumerate(bases)):
        error = Fraction(float(got[row, column])) - Fraction(float(x)) ** k
        assert abs(error) <= (1 if k == 64 else 0.501) * np.spacing(abs(got[row, column]))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_at_awkward_bases(dtype, width):
    limits = np.finfo(dtype)
    roots = [float(limits.max) ** (1.01 / k) for k in (2, 13, 63)]  # whose powers just overflow
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 1, *roots, limits.max, np.inf])
    bases = np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)
    got = powers(bases, EXPONENTS, width)
    with np.errstate(all="ignore"):
        want = (bases.astype(np.longdouble) ** np.array(EXPONENTS)[:, None]).astype(dtype)
    assert_allclose(got, want, rtol=limits.eps, atol=2 * limits.smallest_subnormal)
    assert_array_equal(np.signbit(got[:, :-1]), np.signbit(want[:, :-1]))


@pytest.mark.parametrize("orders", [np.arange(10), np.array([3.0, 0, 1, 20, 2]), np.arange(40)])
def test_a_table_of_exponents_at_zero_and_negative_bases(orders, fence):
    rng = np.random.default_rng(0)
    x, seed = fence(np.linspace(-1, 1, 1025)), fence(rng.random((1025, len(orders))))
    prep = prepare(lambda x: x[:, None] ** orders, x)
    value, slope = prep.value_and_pullback(x, seed=seed)
    assert_allclose(value, x[:, None] ** orders, rtol=1e-15)
    terms = seed * orders * x[:, None] ** np.maximum(orders - 1, 0)
    assert_allclose(slope, terms.sum(axis=1), rtol=1e-13, atol=1e-13)


def test_shared_reciprocals_give_way_where_a_divisor_leaves_the_normal_numbers(fence):
    def f(m, q):
        return m / (q * np.sqrt(q))

    m, q, seed = np.random.default_rng(0).uniform(0.5, 2, (3, 80))
    m[[9, 30, 50, 70]] = 1e-300, 1e300, 1, 0
    q[[9, 30, 50, 70]] = 1e-207, 1e250, 0, np.inf
    seed[[9, 50]] = 1e-100, 0
    m, q, seed = map(fence, (m, q, seed))

    def slopes(backend):
        def total(m, q):
            return np.sum(seed * f(m, q) * m)

        with np.errstate(all="ignore"):
            return pyad.prepare_gradient(total, m, q, wrt=(0, 1), backend=backend).gradient(m, q)

    got = np.array(slopes("compiled"))
    assert_allclose(got, slopes("interpreted"), rtol=1e-14)
    usual = np.setdiff1d(np.arange(80), [9, 30, 50, 70])
    m, q, seed = m[usual], q[usual], seed[usual]
    want = [2 * seed * m * q**-1.5, -1.5 * seed * m * m * q**-2.5]
    assert_allclose(got[:, usual], want, rtol=1e-14)


def test_slices_that_interleave_read_what_numpy_reads():
    def f(y, x):
        y[::2] = x[::2] + x[1::2]
        y[1::2] = x[::2] * x[1::2]
        y[1:-1:2] *= y[2::2]
        y[2::4] += y[:-2:4] * y[2::4]
        y[3::3] *= y[:-3:3]  # one step apart, and so not disjoint

    pyad.testing.check_pullback(f, np.zeros(100), np.linspace(0.5, 1.5, 100))


def test_roots_taken_a_vector_ahead_stay_inside_the_row(fence):
    def pull(x, m):
        d = x[None, :] - x[:, None]
        q = d * d + 0.1
        return np.sum(d * m / (q * np.sqrt(q)), axis=1)

    x, m, seed, dx, dm = map(fence, np.random.default_rng(0).random((5, 107)))
    seed[50], m[60] = 0, 0
    prep = prepare(pull, x, m, wrt=(0, 1))
    slopes = prep.pullback(x, m, seed=seed)
    assert ("store volatile <" in debug.llvm_ir(prep)) == (jit.host().vector_bytes == 64)
    step = pull(x + 1e-100j * dx, m + 1e-100j * dm).imag / 1e-100
    assert_allclose(np.vdot(slopes, [dx, dm]), seed @ step, rtol=1e-12)

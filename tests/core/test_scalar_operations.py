"""Every scalar operation of the core, in every dtype and backend, against NumPy and SciPy."""

import itertools
from functools import partial

import numpy as np
import pytest
import scipy
from random_ir import CONFIGURATIONS
from scipy import special

from pyad import _core as core

FLOATS = ["float32", "float64"]
DTYPES = ["bool", "int8", "int32", "int64", "uint8", "uint16", "uint64", *FLOATS]
BACKENDS = ["interpreted", "compiled", "128-bit"]
OTHERS = {
    "erf": special.erf,
    "erfc": special.erfc,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
}
UFUNCS = {op: OTHERS.get(op) or getattr(np, op, None) for op in core.OPS}
UFUNCS = {op: ufunc for op, ufunc in UFUNCS.items() if isinstance(ufunc, np.ufunc)}


# With no FMA, `log10` is the C library's, and glibc's is good to 2.
ULPS = dict.fromkeys(["exp2", "log2", "power"], 1) | {"log10": 2, "hypot": 2, "tan": 4}
ULPS |= dict.fromkeys(["exp", "expm1", "log", "log1p", "sinh", "cosh", "tanh", "sin", "cos"], 3)
ULPS |= dict.fromkeys(["arcsin", "arccos", "arctan", "arctan2"], 3)


def awkward(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in FLOATS:
        tiny = np.finfo(dtype).smallest_subnormal
        sizes = np.array([0, tiny, 1e-5, 0.5, 1, 1.5, 2, 2.5, 7.25, 100, 1e10, np.inf], dtype)
        return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
    limits = np.iinfo(dtype)
    small = [n for n in (-7, -2, -1, 0, 1, 2, 3, 7, 64) if n >= limits.min]
    return np.array([limits.min, limits.max, *small], dtype)


def elementwise(formulas, arrays):
    """A function with one result for each formula of the arrays' elements."""
    builder, at = core.Builder("elementwise"), [core.axis(0)]
    operands = [core.load(builder.input("x", str(a.dtype), a.shape), at) for a in arrays]
    for formula in formulas:
        value = formula(*operands)
        result = builder.result("y", value.dtype, arrays[0].shape)
        builder.assign(result.shape, core.load(result, at), value)
    return builder.finish()


def run(function, backend, arrays):
    arena = core.Arena(CONFIGURATIONS[backend](function))
    assert arena.run(core.FORWARD, arrays) == 0
    return [arena.result(k) for k in range(len(function.results))]


def applying(op):
    return lambda a, b: core.apply(op, *(a, b)[: UFUNCS[op].nin])


def applies(op, dtype):
    value = core.load(core.local("x", dtype))
    try:
        applying(op)(value, value)
    except core.InternalError:
        return False
    return True


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_values_at_awkward_operands(dtype, backend):
    a, b = (np.array(x) for x in zip(*itertools.product(awkward(dtype), repeat=2), strict=True))
    ops = [op for op in UFUNCS if applies(op, dtype)]
    results = run(elementwise(map(applying, ops), [a, b]), backend, [a, b])
    for op, got in zip(ops, results, strict=True):
        # NumPy refuses negative integer powers, and SciPy overflows early near the poles.
        kept = b >= 0 if op == "power" and dtype not in FLOATS else np.full(a.shape, True)
        if op in ("gamma", "lgamma"):
            kept = np.isfinite(a) & (abs(a) > 1e-30)
        if op == "gamma" and np.lib.NumpyVersion(scipy.__version__) < "1.15.0":
            kept &= (a > 0) | (a != np.floor(a))  # it gives inf at the poles, and later ones NaN
        with np.errstate(all="ignore"):
            want = UFUNCS[op](*(a[kept], b[kept])[: UFUNCS[op].nin])
        assert got.dtype == want.dtype, op
        if got.dtype.kind == "f":
            limits = np.finfo(dtype)
            np.testing.assert_allclose(got[kept], want, 8 * limits.eps, limits.tiny, err_msg=op)
        else:
            np.testing.assert_array_equal(got[kept], want, op)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("source", DTYPES)
def test_casts(source, backend):
    x = awkward(source)
    if source in FLOATS:  # C leaves the others undefined
        x = x[(x >= 0) & (x < 127)]
    casts = [lambda value, to=to: core.cast(value, to) for to in DTYPES]
    for to, got in zip(DTYPES, run(elementwise(casts, [x]), backend, [x]), strict=True):
        np.testing.assert_array_equal(got, x.astype(to), strict=True)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="needs a wider float to judge by")
@pytest.mark.parametrize("backend", ["compiled", "128-bit"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ULPS)
def test_inline_functions_are_within_a_few_ulp(op, dtype, backend):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    exponents = rng.uniform(np.log(limits.smallest_subnormal), np.log(limits.max) - 1e-3, 20_000)
    near_zeros = np.pi / 2 * rng.integers(1, 10**6, 5_000)
    sizes = np.concatenate([np.exp(exponents), rng.uniform(0, 4, 40_000), near_zeros])
    signed = sizes * rng.choice([-1, 1], sizes.size)
    if op == "power":
        operands = [
            np.append(sizes, sizes),
            np.append(
                rng.choice(exponents, sizes.size) / np.log(sizes), rng.uniform(-1, 1, sizes.size)
            ),
        ]
    else:
        operands = [np.append(exponents, signed)] * UFUNCS[op].nin
        operands[-1] = rng.permutation(operands[-1])
    with np.errstate(all="ignore"):
        operands = [x.astype(dtype) for x in operands]
        want = UFUNCS[op](*(x.astype(np.longdouble) for x in operands))
    (got,) = run(elementwise([partial(core.apply, op)], operands), backend, operands)
    kept = abs(want) < limits.max
    assert kept.sum() > 10_000
    assert (
        np.max(abs(got[kept] - want[kept]) / np.spacing(abs(want[kept]).astype(dtype))) <= ULPS[op]
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_answers_that_are_floats_are_exact(dtype, backend):
    def answers(op, *operands):
        arrays = [np.array(x, dtype) for x in operands]
        return run(elementwise([partial(core.apply, op)], arrays), backend, arrays)[0].tolist()

    whole = [
        (b, n) for b in range(1, 3000) for n in range(54) if b**n <= 2 / float(np.finfo(dtype).eps)
    ]
    assert answers("power", *zip(*whole)) == [b**n for b, n in whole]
    assert answers("power", np.arange(4000) ** 2, [0.5] * 4000) == list(range(4000))
    twos = range(-120, 120)
    assert answers("exp2", twos) == answers("power", [2] * 240, twos) == [2.0**n for n in twos]
    assert answers("log2", [2.0**n for n in twos]) == list(twos)
    assert answers("log10", [10**n for n in range(11)]) == list(range(11))
    assert answers("hypot", [3, 5, 0.7], [4, 12, 0]) == [5, 13, float(np.array(0.7, dtype))]


@pytest.mark.parametrize("backend", ["interpreted", "compiled"])
def test_every_partial_against_central_differences(backend):
    ops = [op for op in UFUNCS if applies(op, "float64") and op != "nextafter"]
    ops = [op for op in ops if "d" * UFUNCS[op].nin + "->d" in UFUNCS[op].types]
    a, b = np.array([-0.8, -0.3, 0.4, 0.9, 1.7, 3.3]), np.array([2.1, -1.3, 0.7, -0.2, 1.1, 0.6])
    function, step = elementwise(map(applying, ops), [a, b]), 1e-6
    for k, (da, db) in enumerate(step * np.eye(2)):
        tangent = function.tangent([k], range(len(ops)))
        partials = run(tangent, backend, [a, b, np.ones(6)])[len(ops) :]
        for op, got in zip(ops, partials, strict=True):
            with np.errstate(all="ignore"):
                high, low = (
                    UFUNCS[op](*(a + s * da, b + s * db)[: UFUNCS[op].nin]) for s in (1, -1)
                )
            want = (high - low) / (2 * step)
            defined = np.isfinite(want)
            assert defined.sum() >= 2, op
            np.testing.assert_allclose(got[defined], want[defined], 1e-7, 1e-8, err_msg=op)


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_polygamma(order):
    x = np.array([-3.3, -0.4, 1e-3, 0.5, 1.0, 4.7, 30.0, 1e5])
    formula = [lambda a: core.apply("polygamma", core.constant(order, "float64"), a)]
    (got,) = run(elementwise(formula, [x]), "interpreted", [x])
    np.testing.assert_allclose(got, special.polygamma(order, x), rtol=1e-12)


@pytest.mark.parametrize("backend", BACKENDS)
def test_long_single_precision_sum_keeps_its_digits(backend):
    x = np.full(3_000_000, 0.1, np.float32)
    builder = core.Builder("sum")
    element = core.load(builder.input("x", "float32", x.shape), [core.axis(0)])
    total = core.load(builder.result("total", "float32"))
    builder.assign([], total, core.constant(0, "float32"))
    builder.assign(x.shape, total, element, "add")
    (got,) = run(builder.finish(), backend, [x])
    np.testing.assert_allclose(got, x.sum(dtype=np.float64), rtol=2e-7)


@pytest.mark.parametrize("backend", BACKENDS)
def test_any_byte_but_zero_is_true(backend):
    flags = np.array([0, 1, 2, 128, 255] * 5, np.uint8).view(bool)
    formulas = [partial(core.apply, "invert"), lambda flag: core.cast(flag, "float64")]
    inverted, counted = run(elementwise(formulas, [flags]), backend, [flags])
    assert inverted.view(np.uint8).tolist() == [1, 0, 0, 0, 0] * 5
    assert counted.tolist() == [0, 1, 1, 1, 1] * 5

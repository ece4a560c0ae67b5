"""Python's numbers beside NumPy's narrow ones: after a branch, in comparisons and in stores."""

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from recording_checks import unrolled_loops

import pyad

QUICK = {"backend": "interpreted"}
PIXELS, SINGLES = np.array([130, 3], np.uint8), np.array([0.3, 1.7], np.float32)

pytestmark = pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")


def by_branch(x, start, data):
    level = start
    if x < 0:
        level = data[0]
    return level


def by_loop(x, start, data):
    level = start
    for k in range(int(x < 0)):
        level = data[k]
    return level


def by_attribute(x, start, data):
    state = {"level": start}
    if x < 0:
        state["level"] = data[0]
    return state["level"]


def by_max(x, start, data):
    return max(start, (data if x < 0 else 0 * data)[0])


def stored(level):
    out = np.zeros(2)
    out[0] = level / 3
    out[1:] += level + level
    return out.sum()


USES = {
    "itself": lambda v: v,
    "twice": lambda v: v + v,
    "with Python's numbers": lambda v: (v + 1e-9) / 3 - v * 2,
    "negated": lambda v: -v if v is not True else v,
    "compared": lambda v: (v + 1e-9 > v) + 1,
    "math": lambda v: math.sqrt(v / 7) + float(v * 0.1),
    "ufunc": lambda v: np.add(v, v) + np.exp(v / 700),
    "in an array": lambda v: (np.array([v, v]) * 2).sum() + (np.full(2, v) * 2)[0],
    "nested": lambda v: (np.array([[v], [v]]) * 2).sum() + (PIXELS + [v, v]).sum(),
    "keyword": lambda v: (np.full(2, fill_value=v) * 2)[0],
    "stored": stored,
    "isinstance": lambda v: 1 + isinstance(v, int | float),
    "type": lambda v: len(type(v).__name__),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("choose", [by_branch, by_loop, by_attribute, by_max])
@pytest.mark.parametrize("is_float", [False, True])
def test_a_number_keeps_the_type_of_its_path(choose, use, is_float):
    data = SINGLES if is_float else PIXELS

    def f(x, data):
        start = 0.25 if is_float else 129
        return x * USES[use](choose(x, start, data))

    prep = pyad.prepare_gradient(f, 1.1, data, **QUICK)
    for x in 1.1, -1.1, 2.3:
        value, slope = prep.value_and_gradient(x, data)
        # pyad's exp is its own, and may differ in the last place.
        rounding = 1e-15 if x > 0 or not is_float else 2e-7
        assert value == pytest.approx(f(x, data), rel=rounding)
        assert slope == pytest.approx(f(x, data) / x, rel=2e-7)


def test_pythons_bools_add_as_ints():
    def f(x):
        flag = True
        if x < 0:
            flag = np.float64(x) < 1
        return x * (flag + flag)

    prep = pyad.prepare_gradient(f, 1.0, **QUICK)
    assert (prep.gradient(1.0), prep.gradient(-1.0)) == (2.0, 1.0)


def test_an_int_that_is_a_float_on_another_path_is_still_an_int():
    def f(x):
        step = 1 if x > 0 else 0.5
        return x * (3 if isinstance(step, int) else 4)

    prep = pyad.prepare_gradient(f, 1.0, **QUICK)
    assert (prep.gradient(1.0), prep.gradient(-1.0), prep.stats.recordings) == (3.0, 4.0, 1)


def test_a_third_type_that_comes_on_a_later_trip():
    def f(x, pixels):
        level, total = pixels[0], 0.0
        for k in range(50):
            total += x * (level + level)
            level = np.float64(k) if isinstance(level, np.uint8) else 200.5
        return total

    assert pyad.gradient(f, 1.0, PIXELS, **QUICK) == f(1.0, PIXELS)


def test_max_with_an_int_out_of_range():
    def f(x, pixels):
        return x * (min(pixels[0], 256) + min(pixels[0], 256) + float(max(pixels[1], 300) * 2))

    assert pyad.gradient(f, 1.0, PIXELS, **QUICK) == f(1.0, PIXELS) == 604


def test_ints_that_a_loop_appends_beside_small_ones():
    def f(x, pixels):
        levels = []
        for k in range(40):
            levels.append(pixels[0] if k * x < 5 else 200)
        return x * (levels[-1] + levels[-2])

    assert pyad.gradient(f, 1.0, PIXELS, **QUICK) == 400


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_single_precision_loops_stay_loops(backend):
    def f(y, x, index):
        smooth, best = 0.0, -1
        for k in range(len(x)):
            wet = x[k] if x[k] > 0 else 0.0
            smooth = 0.9 * smooth + x[k]
            if x[k] > 0.5:
                best = index[k]
            y[k] = 0.1 * wet + max(0.0, x[k]) / 3 + smooth * x[best + 1]

    x = np.random.default_rng(0).normal(size=50).astype(np.float32)
    y, wanted, index = np.zeros_like(x), np.zeros_like(x), np.arange(50, dtype=np.int32) // 2
    prep = pyad.prepare_pullback(f, y, x, index, backend=backend)
    found = prep.pullback(y, x, index, seed=np.ones_like(y))
    f(wanted, x, index)
    assert_array_equal(y, wanted)
    assert (unrolled_loops(prep), prep.stats.recordings) == ([], 1)
    doubles = pyad.pullback(f, np.zeros(50), x.astype(float), index, seed=np.ones(50), **QUICK)
    np.testing.assert_allclose(found, doubles, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint32", "uint64", "int64"])
def test_ints_of_any_size_compare_exactly(dtype):
    limits = np.iinfo(dtype)
    data = np.array([limits.min, 3, limits.max - 1, limits.max], dtype)
    numbers = -(10**30), -(2**63), -129, -1, 256, 2**63 - 1, 2**63, 2**64 - 2, 2**64, 10**400

    def f(data, n):
        tests = operator.lt, operator.eq, operator.ge, np.not_equal
        arrays = [test(data, number) for test in tests for number in (*numbers, n, np.int64(n))]
        scalars = [[data[0] < number, number <= data[3], n < number, False] for number in numbers]
        return np.array([*arrays, *scalars])

    prep = pyad.preallocate(f, data, 0, **QUICK)
    for n in -1, 300:
        assert_array_equal(prep(data, n), f(data, n))


def outcome(function, *args):
    try:
        return function(*args).tolist()
    except (OverflowError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("key", [0, slice(None), [0]], ids=str)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_stores_check_the_range_where_numpy_does(key, dtype):
    def f(counts, value):
        counts[key] = value
        return counts

    floats = 1e10, 1e19, -1.5, -0.5, 127.9, -128.9, math.nan, math.inf
    for values in floats, (300, -1, 127), [*map(np.int64, (300, -1, 5))]:
        prep = pyad.preallocate(f, np.zeros(2, dtype), values[-1], **QUICK)
        for value in values:
            found, wanted = (outcome(g, np.zeros(2, dtype), value) for g in (prep, f))
            assert found == wanted, value

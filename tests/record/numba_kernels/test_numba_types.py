"""A kernel computes in the types that Numba gives it, and raises only what Numba would."""

import cmath
import collections
import math

import numba
import numpy as np
import pytest
from kernel_checks import X, agrees, check, prepare
from numba import njit
from numba.typed import Dict, List

import pyad

PIXELS = np.array([200, 210, 220, 230, 240, 250, 255], np.uint8)
SINGLE = X.astype(np.float32)


def test_small_integers_widen():
    @njit
    def weighted(x, image, signed):
        total = 0.0
        for i in range(len(x)):
            a, b = image[i], image[i + 1]
            total += x[i] * ((a + b) + (a << 3) + (signed[i] - b) * signed[i] + abs(signed[i]))
            total += x[i] * ((a > 215) + (b > 215) - ~(a > 230) + (np.uint64(a) - 300))
            total += x[i] * (np.add(a, b) + max(a, signed[i]) + (a - b) / 2**60 + (-a) + (~b))
        return total

    signed = np.array([-128, 100, -100, 127, 3, -7], np.int8)
    check(lambda x: weighted(x, PIXELS, signed), backend="compiled")


def test_only_the_result_of_an_array_expression_is_narrowed():
    @njit
    def blend(x, image):
        a, b = image[:-1], image[1:]
        wrapped = a + b
        return x * ((a + b) / 2) + x * wrapped + x * (a + 100) + ((x > 0) + (x > 0.5)) * x

    check(lambda x: blend(x, PIXELS))


@pytest.mark.parametrize("backend", ["interpreted", "compiled"])
def test_integers_wrap_at_64_bits(backend):
    @njit
    def shaken(x):
        state, total = 12345, 0.0
        for i in range(len(x)):
            state = state * 6364136223846793005 + 1
            total += x[i] * (state % 1000)
        return total

    check(shaken, backend=backend)


def test_a_negative_power_of_an_integer_is_truncated():
    @njit
    def series(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i] * (2 ** (2 - i) + (-1) ** (i - 3) + (i + 1) ** -1 + x[i] ** (i - 2))
        return total

    check(series)


def test_a_literal_is_not_weak():
    @njit
    def scaled(x):
        return x * 0.1 + np.maximum(x, 0.1) + x[0] * 3

    check(scaled, SINGLE)


def test_single_precision_stays_where_numba_keeps_it():
    @njit
    def twice(x):
        y = 2 * x + np.sqrt(x * x + 1)
        y *= 0.5
        for i in range(len(y)):
            y[i] += math.exp(x[i]) * 0.1
        return y

    check(twice, SINGLE)


def test_the_builtin_sum_adds_in_double_precision():
    check(njit(lambda x: sum(x)), np.array([1e8, 1, -1e8], np.float32), slopes=False)


def test_python_is_handed_its_own_numbers():
    @njit
    def first(x, image):
        return x[0], image[0]

    def f(x):
        value, pixel = first(x, PIXELS)
        return np.asarray(value * (pixel + pixel))

    check(f, SINGLE)


@pytest.mark.parametrize("flag", [True, False])
def test_a_variable_has_one_type_on_all_paths(flag):
    @njit
    def filled(x, flag):
        level = 1
        index = level + 1
        if not flag:
            level = 2.5
        out = np.full(len(x), level)
        out[index] = x[index]
        return out

    check(lambda x: filled(x, flag))


def test_paths_of_two_precisions_merge():
    @njit
    def clipped(x, i):
        if x[i] < 0:
            return 0
        return x[i]

    @njit
    def total(x):
        best, count = x[0], np.uint8(0)
        for i in range(len(x)):
            if x[i] > 0.5:
                best = best * 0.1 + x[i]
                count += 200
            best += (x[i] if x[i] > 0 else 0.1) + clipped(x, i)
        return best * count

    check(total, SINGLE)


def test_signatures_and_locals_cast():
    @njit("int64(float64)")
    def cell(position):
        return position / 0.25

    @njit(["float64(int32, float64)"], locals={"k": numba.uint8})
    def wrapped(n, z):
        k = n * 100
        return k * z

    @njit
    def inside(x):
        return x * cell(x[3]) + wrapped(x[3] * 2, x[1])

    check(lambda x: x * cell(x[0]) + wrapped(x[3] * 2, x[2]) + inside(x))
    with pytest.raises(TypeError, match="No matching definition"):
        prepare(cell)


def test_stores_and_conversions_cast_as_in_c():
    @njit
    def stored(x):
        bytes_, whole = np.zeros(3, np.uint8), np.zeros(2, numba.int64)
        bytes_[0], bytes_[1], bytes_[2] = 300, -1, np.uint8(len(x) * 50)
        bytes_ += np.uint8(200)
        whole[0] = x[3]
        whole[1] = round(x[1] * 2.1) + int(x[1]) + math.floor(x[1]) + numba.int8(200)
        return x * (bytes_[0] + bytes_[1] * 2 + bytes_[2] * 3 + whole[0] + whole[1] * 5)

    check(stored)


def test_math_functions_do_not_raise():
    @njit
    def tails(x):
        z = x[0]
        return (
            1 / (1 + math.exp(-z)) + z,
            math.sqrt(z), math.log(z + 800), math.asin(z), math.cosh(z), math.pow(z, 0.5),
            z ** (1 / 3), 10**-3, math.lgamma(z), max(z, math.nan), min(math.nan, z),
            round(z / 7, 2), cmath.exp(-z).real,
        )  # fmt: skip

    check(lambda x: np.array(tails(x)), np.array([-800.0]), slopes=False)


def ratios(x):
    total = 0.0
    for i in numba.prange(1, len(x)):
        total += x[0] / x[i]
    return total


def test_a_division_by_zero_raises_under_pythons_error_model():
    kernel = njit(ratios)
    prep = check(kernel)
    for call in kernel, lambda x: prep.pullback(x, seed=1.0):
        with pytest.raises(ZeroDivisionError):
            call(np.array([1.0, 2.0, 0.0, 1.0, 1.0, 1.0]))


@pytest.mark.parametrize(
    "options", [{"error_model": "numpy"}, {"parallel": True, "fastmath": True}]
)
def test_a_division_by_zero_is_infinite_under_numpys(options):
    kernel = njit(**options)(ratios)
    agrees(check(kernel), kernel, np.array([1.0, 2.0, 0.0, 1.0, 1.0, 1.0]), slopes=False)


def test_a_kernel_takes_the_error_model_of_its_first_caller():
    inner = njit(ratios)
    outer = njit(error_model="numpy")(lambda x: inner(x))
    check(lambda x: outer(x) + inner(x), np.array([1.0, 0.0]), slopes=False)


def test_a_kernel_may_catch_a_division_by_zero():
    @njit
    def ratio(x):
        try:
            return x[0] / x[1]
        except Exception:
            return x[0]

    at_zero = np.array([1.0, 0.0])
    agrees(check(ratio, X[:2]), ratio, at_zero, slopes=False)


def test_an_index_out_of_bounds_is_refused_unless_numba_checks_it():
    def beyond(x):
        return x[-1] + x[int(x[0] * 100)]

    with pytest.raises(pyad.UnsupportedError, match="does not check bounds"):
        pyad.gradient(njit(beyond), X, backend="interpreted")
    with pytest.raises(IndexError):
        pyad.gradient(njit(boundscheck=True)(beyond), X, backend="interpreted")


def test_an_operation_in_place_reads_what_it_has_written():
    @njit
    def running(x):
        y = x.copy()
        tail = y[1:]
        tail *= y[:-1]
        return y

    check(running)


def test_lists_and_dicts_hold_one_type():
    @njit
    def gathered(x):
        singles, table, plain = List.empty_list(numba.float32), Dict(), [1]
        table[0] = x[3]
        table[1] = 7
        for i in range(len(x)):
            singles.append(np.float32(i / 3))
        plain.append(x[0])
        return x * (singles[1] + table[0] * table[1] ** -1) * plain[0] * plain[1]

    agrees(prepare(gathered), gathered)


def test_a_kernel_may_ask_for_a_literal():
    power = njit(lambda z, n: z ** numba.literally(n))
    outer = njit(lambda x, n: power(x[0], n))
    check(lambda x: outer(x, 3) + power(x[1], 2))


Point = collections.namedtuple("Point", "x count")


def test_defaults_keywords_tuples_closures_and_recursion():
    @njit
    def power(z, n=3, scale=None):
        if n == 0:
            return 1.0 if scale is None else scale
        return z * power(z, n - 1, scale)

    @njit
    def kernel(point, function, *rest):
        def doubled(k):
            return k + k

        return function(point.x[0]) + power(point.x[1], scale=rest[0]) * doubled(point.count)

    check(lambda x: kernel(Point(x, PIXELS[0]), power, x[2]) + power(x[4], n=2))

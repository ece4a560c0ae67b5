"""`match` and `is`, on values that are traced."""

import collections
import dataclasses
import enum
import math
import operator
import types

import numpy as np
import pytest

import pyad

POINTS = [(1.5, 2.0), (-0.5, 3.0), (2.5, -1.0), (-1.25, -0.75)]
LIMITS = types.SimpleNamespace(low=-1, high=2)
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Ball:
    radius: float
    is_hollow: bool


class Phase(enum.Enum):
    ICE, WATER = range(2)


def singletons(a, b):
    match a > 0:
        case True:
            return a**2
        case _:
            return -a * b


def numpys_bool_is_no_singleton(a, b):
    match np.float64(a) > 0:
        case True | False:
            return a**2
        case bool():
            return a**3
        case np.True_:
            return a * b
    return b


def tuple_of_tests(a, b):
    match a > 0, b > 0:
        case True, True:
            y = a * b
        case (False, True) | (True, False):
            y = a - b**2
        case _:
            y = a / b
    return y


def literals_and_dotted_names(a, b):
    match int(a):
        case 0 | LIMITS.low as n:
            return (n + 3) * a * b
        case LIMITS.high:
            return b**2
        case other:
            return other * a**3


def guards_bind_even_where_they_fail(a, b):
    match [a, b]:
        case [first, second] if first > second:
            return first * second
        case [_, *rest] if rest[0] > 2.5:
            return rest[0] ** 2
    return first**2 + second


def classes_of_numbers(a, b):
    total = 0.0
    for value in a, np.float64(b), np.int8(2), int(a), a > 0, np.array([a, b]), "a":
        match value:
            case bool(flag):
                total += flag * b
            case int(n):
                total += n * a
            case np.float64():
                total += value**3
            case float(x):
                total += x**2
            case [_, _]:
                total += 100 * a
            case np.ndarray(shape=(2,), ndim=1):
                total += value.prod()
    return total


def classes_of_the_users(a, b):
    match Ball(a, b > 0), Pair(a, b):
        case Ball(r, True), Pair(right=right):
            return r**2 * right
        case Ball(radius=r, is_hollow=False), (left, *_):
            return r**3 + left


def mappings(a, b):
    match {"gain": a, "is_on": b > 0, "offset": b}:
        case {"missing": _}:
            return a
        case {"is_on": True, **rest}:
            return rest["gain"] * rest["offset"] * len(rest)
        case {"gain": gain}:
            return gain**2


def jumps_from_cases(a, b):
    for k in range(100):
        match k % 3, a > 4:
            case _, True:
                break
            case 0, _:
                continue
            case 1, _:
                a = a + 0.1 * b
        b = b * 0.99
    return a * b


def two_bools(a, b):
    return a * b if (a > 0) is (b > 0) else -a


def two_of_numpys(a, b):
    signs = np.array([a, b]) > 0
    return a * b if signs[0] is not signs[1] else -a


def one_of_each(a, b):
    return a * b if (np.float64(a) > 0) is (b > 0) else -a


def numpys_true(a, b):
    return a * b if (np.float64(a) > 0) is np.True_ else -a


def operator_functions(a, b):
    flags = [*map(operator.is_not, [a > 0, b > 0], [True, False])]
    return a * b * sum(flags) if operator.is_(a > 0, True) else -a * operator.not_(b > 0)


def flag_that_is_pythons_on_one_path(a, b):
    flag = False
    if a > 0:
        flag = np.float64(b) > 0
    return a * b if flag is False else a**2 if flag is np.False_ else b**2


def small_ints(a, b):
    return a * b if int(a) is int(b / 2) else -a


STAGED = [
    singletons, numpys_bool_is_no_singleton, tuple_of_tests, literals_and_dotted_names,
    guards_bind_even_where_they_fail, classes_of_numbers, classes_of_the_users, mappings,
    jumps_from_cases, two_bools, two_of_numpys, one_of_each, numpys_true, operator_functions,
    flag_that_is_pythons_on_one_path, small_ints,
]  # fmt: skip


def alternatives_that_capture(a, b):
    match a > 0, a, b:
        case (True, x, _) | (False, _, x):
            return x**3


def modes(a, b):
    phase = Phase.ICE if a < 0 else Phase.WATER
    match phase, collections.deque([a, b]), range(int(b)):
        case Phase.ICE, [x, y], [0, *more]:
            return x * y * len(more)
        case _, [*_, last], _:
            return last**2


def part_that_raises_unless_an_earlier_one_fails(a, b):
    match a > 10, np.array([a, b]):
        case True, 0:
            return a
    return a * b


def float_that_a_branch_picks(a, b):
    best = math.inf
    for value in a, b:
        if 0 < value < best:
            best = value
    return -a if best is math.inf else a**2 if best is a else a * b


def agrees(f, backend="interpreted"):
    prep, h = pyad.prepare_gradient(f, *POINTS[0], backend=backend), 1e-6
    for a, b in POINTS:
        value, slope = prep.value_and_gradient(a, b)
        assert value == pytest.approx(f(a, b), rel=1e-13)
        assert slope == pytest.approx((f(a + h, b) - f(a - h, b)) / (2 * h), rel=1e-6, abs=1e-6)
    return prep


@pytest.mark.parametrize("f", STAGED)
def test_one_recording_takes_pythons_path(f):
    assert agrees(f).stats.recordings == 1


@pytest.mark.parametrize(
    "f",
    [
        alternatives_that_capture,
        modes,
        float_that_a_branch_picks,
        part_that_raises_unless_an_earlier_one_fails,
    ],
)
def test_patterns_that_need_a_guard(f):
    agrees(f)


@pytest.mark.parametrize("f", [singletons, tuple_of_tests, two_bools, two_of_numpys, numpys_true])
def test_with_no_source(f):
    agrees(types.FunctionType(f.__code__.replace(co_filename="<gone>"), {"np": np}))


def test_float_that_is_a_default():
    default = 0.5
    prep = pyad.prepare_gradient(
        lambda x, rate: x if rate is default else x * rate, 1.0, 0.7, backend="interpreted"
    )
    assert [prep.gradient(1.0, rate) for rate in (0.7, default, default + 0)] == [0.7, 1.0, 0.5]


def test_compiled():
    agrees(jumps_from_cases, "compiled")


def test_wrong_patterns_raise_as_in_python():
    def f(a):
        match Ball(a, True):
            case Ball(_, _, _):
                return a

    with pytest.raises(TypeError, match="accepts 2 positional sub-patterns"):
        pyad.gradient(f, 1.0, backend="interpreted")

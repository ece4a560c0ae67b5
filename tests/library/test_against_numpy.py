"""Sweeps of promotion, awkward numbers and indexing keys, evaluated straight from a trace."""

import itertools
import math
import operator
import random
import warnings
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import pyad
from pyad.library.dispatch import is_implemented
from pyad.support.pytree import map_leaves
from pyad.tracing import Trace, evaluate, implementation_of, import_array, import_number


def outcome(function, *args):
    """What a call gives, or the type of its error."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*args)
    except pyad.UnsupportedError:
        return pyad.UnsupportedError
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def traced(function, *args):
    with Trace("f", eager=True):
        tracers = [(import_array if type(x) is np.ndarray else import_number)(x, "x") for x in args]
        return map_leaves((implementation_of(function) or function)(*tracers), evaluate)


def assert_same(function, *args, may_refuse=False):
    want, got = outcome(function, *args), outcome(traced, function, *args)
    label = f"{function.__name__}{args!r}"
    if got is pyad.UnsupportedError and may_refuse:
        return
    assert type(got) is type(want), f"{label}: {got!r} is not {want!r}"
    if isinstance(want, type):
        assert got is want, label
    else:
        precision = 1e-5 if np.asarray(want).real.itemsize == 4 else 1e-13
        np.testing.assert_allclose(got, want, precision, 1e-300, err_msg=label, strict=True)


UFUNCS = sorted(
    {
        f
        for f in vars(np).values()
        if isinstance(f, np.ufunc) and not f.signature and is_implemented(f)
    },
    key=str,
)
OPERANDS = [np.array([3, 1], code) for code in "?blLBfdF"] + [True, 2, 2.5, 2j, np.float32(2)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e300, 1e-300, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_promotion_of_every_ufunc(ufunc):
    rng = random.Random(0)
    combinations = list(itertools.product(OPERANDS, repeat=ufunc.nin))
    for args in rng.sample(combinations, min(len(combinations), 60)):
        kinds = {np.asarray(x).dtype.char for x in args}
        # NumPy computes in float16 for the smallest types, and compares uint64 in mixed loops.
        assert_same(ufunc, *args, may_refuse=bool(kinds & set("?bBL")))


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_awkward_floats_in_every_ufunc(ufunc):
    assert_same(ufunc, *np.meshgrid(*[FLOATS] * ufunc.nin))


@pytest.mark.parametrize(
    "name", "add sub mul truediv floordiv mod pow lt eq and_ lshift rshift".split()
)
def test_operators_on_python_numbers(name):
    numbers = [0, 3, -2, True, 0.0, 0.5, -2.5, 1e300, math.inf, math.nan]
    for a, b in itertools.product(numbers, repeat=2):
        assert_same(getattr(operator, name), a, b)


MATH = [
    f
    for f in vars(math).values()
    if is_implemented(f) and f not in (math.fsum, math.prod, math.dist)
]


@pytest.mark.parametrize("function", [*MATH, int, round, abs, min, max], ids=lambda f: f.__name__)
def test_awkward_floats_in_python_functions(function):
    is_binary = function.__name__ in "atan2 copysign fmod hypot isclose pow min max".split()
    gives_int = function.__name__ in "ceil floor trunc int round".split()
    for args in itertools.product(FLOATS, repeat=1 + is_binary):
        assert_same(function, *args, may_refuse=gives_int and args[0] == 1e300)


def test_every_slice_with_run_time_bounds():
    def cut(x, ends):
        return x[: ends[2]][ends[0] : ends[1] : step]

    for step in (1, -1, 2, -3):  # noqa: B007
        for start, stop in itertools.product((-7, -5, -4, -1, 0, 1, 4, 5, 6), repeat=2):
            assert_same(cut, np.arange(7.0), np.array([start, stop, 5]))


def random_key(rng, shape):
    """A function from the arrays that the key uses to the key, and those arrays."""
    arrays, members, axis = [], [], 0
    while axis < len(shape) and rng.random() < 0.9:
        kind = rng.choice(["slice", "int", "indices", "indices", "mask", "new", "..."])
        taken = rng.randint(0, 2) if kind in ("mask", "...") else int(kind != "new")
        numbers = np.random.default_rng(rng.randrange(1000))
        if kind in ("indices", "mask"):
            members.append([len(arrays)])
            indices = numbers.integers(
                -shape[axis], shape[axis], rng.choice([(), (2,), (1,), (3, 1)])
            )
            mask = np.array(numbers.random(shape[axis : axis + taken]) < 0.5)
            arrays.append(mask if kind == "mask" else np.array(indices))
        else:
            members.append(
                {"slice": np.s_[:: rng.choice([1, -2])], "int": -1, "new": None, "...": ...}[kind]
            )
        axis += taken
    return lambda given: tuple(given[m[0]] if type(m) is list else m for m in members), arrays


@pytest.mark.parametrize("seed", range(4))
def test_random_keys(seed):
    def read(x, *arrays):
        return x[key(arrays)]

    def write(x, *arrays):
        y = x.copy()
        y[key(arrays)] = -(x[key(arrays)] ** 2)
        y[key(arrays)] += 1
        np.add.at(y, key(arrays), 0.5)
        return y

    rng = random.Random(seed)
    for _ in range(100):
        x = np.arange(24.0).reshape(2, 3, 4)
        key, arrays = random_key(rng, x.shape)
        assert_same(read, x, *arrays)
        assert_same(write, x, *arrays)


def test_tracer_that_outlives_its_recording_says_so():
    with Trace("f"):
        array, number = import_array(np.ones(2), "x"), import_number(1.0, "k")
    for use in (lambda: array + 1, lambda: array[0], lambda: number * 2.0, lambda: float(number)):
        with pytest.raises(pyad.UnsupportedError, match="outside its recording"):
            use()
        with Trace("g"), pytest.raises(pyad.UnsupportedError, match="outside its recording"):
            use()


WITH_NO_DERIVATIVE = [
    lambda s, w, n: float(Fraction(n, 3) + n) + (Fraction(1, 2) < s),
    lambda s, w, n: float(Decimal(n) * n),
    lambda s, w, n: s.as_integer_ratio()[0] / 1e15 + len(s.hex()),
    lambda s, w, n: n.bit_length() + n.numerator,
    lambda s, w, n: w.tobytes()[0] + w.byteswap().byteswap().sum(),
    lambda s, w, n: float(w.astype(np.float16).sum()),
]


@pytest.mark.filterwarnings("ignore:pyad has recorded")
@pytest.mark.parametrize("factor", WITH_NO_DERIVATIVE)
def test_any_method_or_operand_is_taken_on_data_with_no_derivative(factor):
    contexts = [(0.7, np.array([0.3, 0.9]), 2), (0.4, np.array([0.1, 0.6]), 5)]
    prep = pyad.prepare_gradient(
        lambda x, *c: x * factor(*c), 1.0, *contexts[0], backend="interpreted"
    )
    for context in contexts:
        assert prep.gradient(1.0, *context) == pytest.approx(factor(*context))

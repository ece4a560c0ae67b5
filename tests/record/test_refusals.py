"""What pyad can't follow is refused by line, and what `f` raises arrives as `f` raises it."""

import pickle
import struct
import traceback
import zlib
from fractions import Fraction

import numpy as np
import pytest
from recording_checks import draw, prepare

import pyad


def line_of(f, offset):
    return f'test_refusals.py", line {f.__code__.co_firstlineno + offset}'


@pytest.mark.parametrize(
    "escape",
    [
        lambda x: struct.unpack("d", struct.pack("d", x[0]))[0],
        lambda x: zlib.crc32(x),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: eval(compile("x", "", "eval")),
        lambda x: float(f" {x[0]} ".strip()),
        lambda x: {x[0]: 1.0}[x[0]],
        lambda x: float(np.float64.hex(x[0]) == ""),
    ],
    ids=["struct", "buffer", "pickle", "eval", "text", "key", "C method"],
)
def test_differentiated_data_that_leaves_pyads_sight_is_refused(escape):
    def f(y, x):
        y[:] = escape(x)

    y, x = draw(1)
    with pytest.raises(pyad.UnsupportedError, match=line_of(escape, 0)):
        prepare(f).pullback(y, x, seed=x)
    assert not y.any()


def test_refusal_is_not_swallowed_by_the_functions_own_handler():
    def f(y, x):
        try:
            y[:] = zlib.crc32(x)
        except BaseException:
            y[:] = 0

    with pytest.raises(pyad.UnsupportedError, match="pyad.rule"):
        prepare(f)


def test_same_code_takes_data_that_has_no_derivative():
    def f(y, x, weights):
        y[:] = x * struct.unpack("d", struct.pack("d", weights[0]))[0]
        y *= float(Fraction(float(weights[1])) / 3)

    prep, (y, x) = prepare(f, np.ones(2)), draw(1)
    assert prep.pullback(y, x, np.full(2, 3.0), seed=np.ones(5)).tolist() == [3] * 5


def test_loop_past_the_size_limit_is_named_with_the_cause():
    steps = [np.sin, np.cos]

    def f(y, x):
        for n in range(10**9):
            y += steps[n % 2](x)

    with pytest.raises(pyad.UnsupportedError) as caught:
        prepare(f)
    assert all(
        text in str(caught.value) for text in (line_of(f, 1), "indexes a list", "size_limit")
    )


def test_size_limit_is_adjustable_and_covers_comprehensions():
    def f(y, x):
        y[:] = [x * k for k in range(1500)][-1]

    with pytest.raises(pyad.UnsupportedError, match="1,000 statements"):
        prepare(f, size_limit=1000)
    prepare(f, size_limit=20_000)


def test_endless_recursion_raises_recursion_error():
    def f(y, x):
        f(y, x)

    with pytest.raises(RecursionError):
        prepare(f)


def gather(y, x, index):
    for i in range(5):
        y[i] = x[index[i]] / float(index[i] - 1)


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize(("bad", "error"), [(5, IndexError), (-6, IndexError), (2**50, IndexError)])
def test_index_out_of_range_raises_on_the_users_line(backend, bad, error):
    def f(y, x, index):
        gather(y, x, index)

    y, x = draw(1)
    prep = prepare(f, np.zeros(5, int), backend=backend)
    with pytest.raises(error) as caught:
        prep.pullback(y, x, np.array([0, 0, 0, bad, 0]), seed=x)
    *_, outer, inner = traceback.extract_tb(caught.value.__traceback__)
    assert (outer.name, outer.line) == ("f", "gather(y, x, index)")
    assert (inner.name, inner.lineno) == ("gather", gather.__code__.co_firstlineno + 2)
    assert not y.any()


def test_python_float_division_by_zero_raises():
    def f(y, x, k):
        for i in range(5):
            y[i] = x[i] * (1.0 / (k - i))

    with pytest.raises(ZeroDivisionError):
        prepare(f, 9.0).pullback(*draw(1), 3.0, seed=np.ones(5))


def test_mistake_in_the_function_arrives_while_preparing_as_it_would_without_pyad():
    def f(y, x):
        for _ in range(3):
            y[:] = x[:3] + x

    with pytest.raises(ValueError, match="broadcast") as caught:
        prepare(f)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].line == "y[:] = x[:3] + x"

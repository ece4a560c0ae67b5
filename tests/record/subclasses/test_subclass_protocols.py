"""Operations on each kind of subclass give NumPy's type, attributes, hook calls and numbers."""

import copy
import warnings

import numpy as np
import pytest

import pyad

X = np.array([[0.7, 1.3, 0.4], [1.9, 0.2, 1.1], [0.5, 0.8, 2.3]])
MASK = np.array([[False, True, False], [False, False, False], [True, False, False]])
LOG = []


def sketch(value):
    return type(value).__name__, getattr(value, "shape", None)


class Bare(np.ndarray):
    pass


class Finalised(np.ndarray):
    def __array_finalize__(self, parent):
        LOG.append(("finalize", self.shape, sketch(parent)))
        self.generation = getattr(parent, "generation", 0) + 1


class Wrapping(Finalised):
    __array_priority__ = 3.0

    def __array_wrap__(self, array, context=None, return_scalar=False):
        LOG.append(("wrap", sketch(array), context and context[0].__name__, return_scalar))
        return super().__array_wrap__(array, context, return_scalar)


class Doubling(Finalised):
    """Its ufuncs give other numbers than a plain array's."""

    def __array_ufunc__(self, ufunc, how, *inputs, **options):
        LOG.append(("ufunc", ufunc.__name__, how, [sketch(x) for x in inputs], sorted(options)))
        if "out" in options:
            options["out"] = tuple(np.asarray(x) for x in options["out"])
        bare = [x.view(np.ndarray) if isinstance(x, Doubling) else x for x in inputs]
        result = super().__array_ufunc__(ufunc, how, *bare, **options)
        return np.asarray(result * 2 if result.dtype.kind == "f" else result).view(Doubling)


class Claiming(Finalised):
    def __array_function__(self, function, types, args, kwargs):
        LOG.append(("function", function.__name__, [kind.__name__ for kind in types]))
        if function is np.concatenate:
            return np.concatenate([np.asarray(x) for x in args[0][::-1]]).view(Claiming)
        return super().__array_function__(function, types, args, kwargs)


class Negating(Finalised):
    def __getitem__(self, index):
        LOG.append(("getitem", repr(index) if type(index) is int else type(index).__name__))
        item = super().__getitem__(index)
        return item if isinstance(item, np.ndarray) else -item

    def __mul__(self, other):
        return super().__mul__(other) + 1

    def sum(self, *args, **kwargs):
        return 3 * np.asarray(self).sum(*args, **kwargs)


MAKERS = {
    **{
        kind.__name__: lambda x, kind=kind: x.view(kind)
        for kind in (Bare, Finalised, Wrapping, Doubling, Claiming, Negating)
    },
    "masked": lambda x: np.ma.array(x, mask=MASK.copy()),
    "unmasked": lambda x: np.ma.array(x),
    "matrix": lambda x: np.matrix(x),
}


def add_in_place(a, x):
    a += x
    return a


def add_to_plain(a, x):
    y = 2 * x
    y += a
    return y


def store(a, x):
    a[1:, :2] = x[:2, 1:] ** 2
    a[0, 0] = x[1, 1]
    a[[0, 2], [2, 2]] = 4.0
    return a


def store_in_plain(a, x):
    y = np.zeros((3, 3))
    y[...] = a
    return y


def set_shape(a, x):
    b = a.view()
    b.shape = (1, 9)
    return b, a


OPERATIONS = {
    "itself": lambda a, x: a,
    "add": lambda a, x: (a + x, x + a, a + a, 2.0 + a),
    "multiply": lambda a, x: (a * x, x * a, x[0, 0] * a, a * 3),
    "divide": lambda a, x: (a / x, 1 / a),
    "power": lambda a, x: (a**2, a**3),
    "matmul": lambda a, x: x @ a,
    "unary": lambda a, x: (-a, abs(a)),
    "compare": lambda a, x: (a > 1, x == a, a - 0),
    "with another": lambda a, x: (a - x.view(Bare), x.view(Wrapping) - a),
    "ufunc": lambda a, x: (np.sin(a), np.log(a), np.maximum(x / 2, a)),
    "out": lambda a, x: np.exp(x, out=a),
    "reduce": lambda a, x: (np.add.reduce(a), np.add.reduce(a, None)),
    "outer": lambda a, x: x if type(a) is np.matrix else np.multiply.outer(a[1], a[0]),
    "in place": add_in_place,
    "in place on plain": add_to_plain,
    "index": lambda a, x: (a[1], a[1, 1], a[:, 0], a[0, 1], a[[0, 1]], a[..., None][0]),
    "boolean index": lambda a, x: a[x > 1],
    "as index": lambda a, x: x[a > 1],
    "store": store,
    "store in plain": store_in_plain,
    "iterate": lambda a, x: list(a),
    "shape": set_shape,
    "sum": lambda a, x: (a.sum(), a.sum(axis=0), np.sum(a), np.sum(a, 1)),
    "mean": lambda a, x: (a.mean(), np.mean(a, axis=0)),
    "max": lambda a, x: (a.max(), np.min(a, axis=1)),
    "std": lambda a, x: a.std(),
    "cumsum": lambda a, x: (np.cumsum(a, axis=0), a.cumprod()),
    "argmax": lambda a, x: x * a.argmax(),
    "trace": lambda a, x: a.trace(),
    "clip": lambda a, x: np.clip(a, 0.45, 1.5),
    "transpose": lambda a, x: (a.T, np.swapaxes(a, 0, 1)),
    "reshape": lambda a, x: (a.reshape(1, 9), a.ravel(), a.flatten()),
    "real": lambda a, x: a.real,
    "copy": lambda a, x: (a.copy(), np.copy(a), copy.copy(a), copy.deepcopy(a), a.astype(float)),
    "convert": lambda a, x: (np.asarray(a), np.array(a, subok=True), np.asanyarray(a) is a),
    "in a list": lambda a, x: np.array([a, x]),
    "like": lambda a, x: np.zeros_like(a) + x,
    "join": lambda a, x: (np.concatenate([a, 2 * x]), np.vstack([x, a])),
    "where": lambda a, x: np.where(x > 1, a, 0.0),
    "dot": lambda a, x: (np.dot(a, x), x.dot(a)),
    "kron": lambda a, x: np.kron(a, x),
    "linspace": lambda a, x: x if type(a) is np.matrix else np.linspace(a, x + 1, 3),
    "diff": lambda a, x: np.diff(a),
    "roll": lambda a, x: np.roll(a, 1, axis=0),
    "norm": lambda a, x: np.linalg.norm(a),
    "solve": lambda a, x: np.linalg.solve(x, a),
    "questions": lambda a, x: (x, len(a), a.ndim, np.shape(a), isinstance(a, np.ndarray)),
}


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, tuple | list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.floating):
        np.testing.assert_allclose(np.asarray(got), np.asarray(expected), 1e-12, strict=True)
        assert getattr(got, "generation", None) == getattr(expected, "generation", None)
        np.testing.assert_array_equal(np.ma.getmask(got), np.ma.getmask(expected), strict=True)
    else:
        assert got == expected


def total(value):
    if isinstance(value, tuple | list):
        return sum(total(member) for member in value)
    if value is np.ma.masked or not isinstance(value, np.ndarray | np.floating):
        return 0.0
    return np.sum(np.sin(np.asarray(value, float)))


def outcome(make, operation, x):
    LOG.clear()
    result = operation(make(x * 1.0), x)
    log = list(LOG)
    return total(result), result, log


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("kind", MAKERS)
def test_operation_is_numpys(kind, operation):
    def f(y, x):
        y[0], result, log = outcome(MAKERS[kind], OPERATIONS[operation], x)
        return result, log

    direction, h = np.cos(np.arange(9.0)).reshape(3, 3), 1e-6
    with warnings.catch_warnings(action="ignore"):
        value, *expected = outcome(MAKERS[kind], OPERATIONS[operation], X)
        ahead, behind = (
            outcome(MAKERS[kind], OPERATIONS[operation], X + s * direction)[0] for s in (h, -h)
        )
    y = np.zeros(1)
    prep = pyad.prepare_pullback(f, y, X, backend="interpreted")
    result, log = prep(y, X)
    assert_same(result, expected[0])
    assert log == expected[1]
    np.testing.assert_allclose(y[0], value, rtol=1e-12)
    slope = np.vdot(prep.pullback(y, X, seed=np.ones(1)), direction)
    np.testing.assert_allclose(slope, (ahead - behind) / (2 * h), rtol=1e-6, atol=1e-8)

"""Python as people write it means the same while it is recorded."""

import cmath
import contextlib
import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import math
import operator
from collections import OrderedDict, defaultdict, deque, namedtuple
from math import exp
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numpy import sin, zeros
from recording_checks import check, check_staged, draw, prepare
from sample_classes import TABLE, Base, Derived, Vector

import pyad

CASES = []
SETTINGS = {"gain": 1.5, "terms": [0.5, (2.0, "text")]}
COUNTER = 0


def case(f):
    CASES.append(f)
    return f


@case
def operator_overloads(y, x):
    u, v = Vector(x[0], x[1]), Vector(x[2], x[3])
    w = sum([-u, 2.0 * v, u * x[4]])
    w += u
    y[0], y[1] = w
    y[2:] = abs(w), w[len(w) - 1], max(u, v)(x[0])


@case
def inheritance_properties_and_private_names(y, x):
    model = Derived.make(x[0])
    model.level = x[1]
    y[:] = model.response(x) + model.extra + model.cached + getattr(model, "missing", 1.0)
    assert not hasattr(model, "missing") and isinstance(model, Base)


@dataclasses.dataclass(frozen=True, slots=True)
class Spring:
    stiffness: float
    rest: float = 0.5
    history: list = dataclasses.field(default_factory=list)
    energy: float = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "energy", 0.5 * self.stiffness * math.cos(self.rest))


@case
def dataclasses_made_and_replaced(y, x):
    spring = Spring(x[0])
    spring.history.append(x[1])
    other = dataclasses.replace(spring, rest=x[2])
    y[:] = spring.energy + other.energy * other.history[0] + dataclasses.asdict(other)["rest"]


Point = namedtuple("Point", "a b")


@case
def namedtuples_and_unpacking(y, x):
    point = Point(x[0], b=x[1])._replace(a=x[2] ** 2)
    first, *middle, (p, q) = [x[0], x[1], x[2], SETTINGS["terms"][1]]
    y[:] = point.a * point[1] + first * middle[1] * p + len(q) + sum(point._asdict().values())


@case
def dicts_sets_and_other_containers(y, x):
    parts = {name: x[k] for k, name in enumerate("abc")} | {"d": x[3]}
    totals, order, window = defaultdict(float), OrderedDict(z=x[4]), deque(maxlen=2)
    for name, value in parts.items():
        totals[name in {"a", "d"}] += value**2
        window.append(value)
    order.update(parts)
    del parts["a"]
    y[:] = totals[True] * order.pop("z") + window[0] * parts.setdefault("a", x[1]) + len(parts)


@case
def closures_and_nonlocal(y, x):
    total = 0.0

    def accumulate(value, *more, weight=x[0], **options):
        nonlocal total
        total += weight * value * options.get("sign", 1) + sum(more)

    for value in x:
        accumulate(value)
    accumulate(*x[:2], **{"sign": -1})
    y[:] = [scale(total) for scale in [lambda t, k=k: k * t for k in range(5)]]


@case
def module_arrays_and_from_imports(y, x):
    from math import cos as cosine

    import numpy.linalg as la

    work = zeros(5)
    work += sin(x) * TABLE * SETTINGS["gain"]
    y[:] = work * exp(x[0]) * cosine(x[1]) * la.norm(x)


@case
def generators_and_itertools(y, x):
    def running(values):
        total = 0.0
        for value in values:
            total += value
            yield total
        yield from (v * v for v in values)

    items = running(x)
    y[0] = next(items) * functools.reduce(operator.mul, itertools.islice(items, 3))
    y[1:] = list(map(math.sin, itertools.chain(x[:2], filter(lambda v: v < 9, x[3:]))))
    y += list(itertools.accumulate(x))


@case
def sorting_and_heaps(y, x):
    heap = []
    for value in x:
        heapq.heappush(heap, value)
    y[:] = sorted(x, key=lambda v: abs(v) * TABLE[0])
    y[0] *= heapq.heappop(heap)


@contextlib.contextmanager
def scaled(array, factor):
    array *= factor
    try:
        yield array
    finally:
        array += 1


class Ignoring:
    def __enter__(self):
        return 2.0

    def __exit__(self, kind, error, traceback):
        return kind is KeyError


@case
def try_and_with(y, x):
    y[:] = x
    with scaled(y, x[0]) as inner, np.errstate(all="ignore"), Ignoring() as two:
        inner *= inner * two
        y += SETTINGS["missing"]
    with contextlib.suppress(ZeroDivisionError):
        y += 1 / 0
    try:
        y += SETTINGS["gain"] * x
    except KeyError:
        y[:] = 0
    else:
        y *= x
    finally:
        y[0] = x[1]


@case
def math_cmath_and_builtins(y, x):
    z = cmath.exp(complex(x[0], x[1]))
    y[:] = z.real, abs(z), float(x[2]) ** 2, min(x[0], x[1], 0.3), max(x) + sum(x) + round(x[3])


@case
def types_of_traced_values(y, x):
    assert isinstance(x, np.ndarray) and type(x) is np.ndarray and x.__class__ is np.ndarray
    assert isinstance(x[0], float) and np.isscalar(x[0]) and not isinstance(x[0], int)
    y[:] = np.array([x[0], 1.0, x[1] * x[2], x[3], 2])


class Mode(enum.Enum):
    FAST = 2.0
    SLOW = 3.0


@case
def enums_and_match(y, x):
    for mode in Mode:
        match mode, len(x):
            case Mode.FAST, n:
                y += mode.value * n * x
            case _:
                y *= x * Mode["SLOW"].value


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@doubled
def cube(x):
    return x**3


@functools.cache
def stencil(n):
    return np.arange(float(n))


@functools.singledispatch
def energy(value):
    return value * value


@energy.register
def _(value: np.ndarray):
    return np.sin(value)


@case
def decorators(y, x):
    y[:] = cube(x) * stencil(len(x)) + energy(x) + energy(x[0]) + functools.partial(cube, x=x)()


@case
def class_defined_inside(y, x):
    class Local:
        offset = x[0]

        def apply(self, v):
            return v * self.offset

    y[:] = Local().apply(x)


@case
def copies(y, x):
    first = SimpleNamespace(u=x * x, parts=[x[0]])
    second, third = copy.deepcopy(first), copy.copy(first)
    second.u += x
    third.u *= x
    y[:] = first.u + second.u * second.parts[0] + operator.attrgetter("u")(third) + vars(first)["u"]


@case
def index_tricks(y, x):
    y[:] = np.r_[x[np.s_[1:]], 0.0] * np.mgrid[0:5] + np.finfo(float).eps


@case
def text_as_keys(y, x):
    values = {f"x{k}": x[k] for k in range(5)}
    y[:] = values["x%d" % 1] * values["x{}".format(2)] + len(",".join(values))  # noqa: UP031, UP032


@numba.njit(parallel=True)
def smooth(out, u):
    for i in numba.prange(1, len(u) - 1):
        out[i] = u[i - 1] * u[i + 1]


@numba.vectorize
def rectified(value):
    return value * value if value > 0 else 0.0


@numba.njit
def padded(u):
    out = np.zeros(len(u), dtype=numba.float64)
    out[1:] = u[:-1]
    return out


@case
def numba_ufuncs_and_types(y, x):
    y[:] = rectified(x) + padded(x) + np.vectorize(abs)(x)


@case
def ints_beyond_64_bits(y, x):
    state = 12345
    for _ in range(40):
        state = (state * 6364136223846793005 + 1) % 2**64
        y += x * (state / 2**64)


@pytest.mark.parametrize("backend", ["interpreted", "dynamic"])
@pytest.mark.parametrize("f", CASES, ids=lambda f: f.__name__)
def test_it_agrees_with_plain_python(f, backend):
    check(f, backend=backend, draws=2)


def test_numba_kernel_is_followed_through_its_source_and_prange_is_staged():
    y, x = draw(1)
    prep = pyad.prepare_pullback(smooth, y, x)
    dx = prep.pullback(y, x, seed=np.ones(5))
    np.testing.assert_allclose(dx, [x[2], x[3], x[0] + x[4], x[1], x[2]])
    assert "Unrolled loops: none" in prep.explain()


class Solver:
    __slots__ = ("buffer", "clock", "inner", "log", "steps")

    def __init__(self):
        self.buffer, self.clock, self.steps, self.log, self.inner = np.ones(5), 0.0, 0, [], None

    def advance(self, y, x):
        if self.inner is None:
            self.inner = self.buffer[1:-1]
        for _ in range(3):
            self.inner *= x[1:-1]
            self.clock += 0.25
            self.steps += 1
            self.log.append(self.clock)
        y[:] = self.buffer * self.clock


def test_stores_are_undone_by_a_pullback_and_replayed_by_a_run():
    solver, twin = Solver(), Solver()
    prep = check_staged(lambda y, x, s: s.advance(y, x), solver)
    assert (solver.clock, solver.steps, solver.log, solver.inner) == (0.0, 0, [], None)
    for seed in range(3):
        (y, x), expected = draw(seed), np.zeros(5)
        prep(y, x, solver)
        twin.advance(expected, x)
        np.testing.assert_allclose(y, expected)
        assert (solver.clock, solver.steps, solver.log) == (twin.clock, twin.steps, twin.log)
        assert np.shares_memory(solver.inner, solver.buffer)


def test_global_and_nonlocal_stores_are_replayed_by_a_run_alone(monkeypatch):
    monkeypatch.setitem(globals(), "COUNTER", 0)
    last = None

    def f(y, x):
        global COUNTER
        nonlocal last
        COUNTER += 1
        last = {"sum": x.sum()}
        y[:] = COUNTER * x

    prep, (y, x) = prepare(f), draw(1)
    prep.pullback(y, x, seed=x)
    assert (COUNTER, last) == (0, None)
    for count in (1, 2, 3):
        prep(y, x)
        assert (COUNTER, last) == (count, {"sum": pytest.approx(x.sum())})
        np.testing.assert_allclose(y, count * x)


def test_returned_objects_are_ordinary_and_fresh():
    def f(y, x):
        spring = Spring(x[0])
        return {"spring": spring, "same": spring, "y": y, "text": f"{x[1]:.2f}", "g": lambda: x[2]}

    y, x = draw(1)
    result = prepare(f, outputs=0)(y, x)
    assert result["spring"] == Spring(x[0]) and result["same"] is result["spring"]
    assert result["y"] is y and result["text"] == f"{x[1]:.2f}" and result["g"]() == x[2]


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_write_to_an_argument_that_repeats_its_elements_shows_in_all_of_them(backend):
    def windows():
        return np.lib.stride_tricks.sliding_window_view(np.arange(1.0, 5), 2, writeable=True)

    def f(x, w):
        for k in range(3):
            w[k] *= x[k]
        return w.sum()

    x = np.array([2.0, 3.0, 5.0])
    value, slopes = pyad.value_and_gradient(f, x, windows(), backend=backend)
    assert (value, slopes.tolist()) == (f(x, windows()), [13, 38, 22])
    with pytest.raises(pyad.MutationError, match="repeats elements"):
        pyad.gradient(f, x, windows(), wrt=1, backend=backend)


def test_two_differentiated_arrays_that_a_loop_writes_must_not_share_memory():
    def f(a, b):
        for k in range(3):
            a[k] *= b[k]
        return b.sum()

    x = np.ones(4)
    with pytest.raises(pyad.MutationError, match="share memory"):
        pyad.gradient(f, x[1:], x[:-1], wrt=(0, 1))

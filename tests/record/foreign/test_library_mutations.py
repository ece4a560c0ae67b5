"""Changes that a library makes to the function's objects, and that `f` makes to a library's."""

import operator
from collections import Counter, defaultdict

import numpy as np
import pytest
from recording_checks import agrees, check, prepare
from scipy import sparse, stats
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline, PPoly, RegularGridInterpolator
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import pyad

CHANGES = {
    "iadd": (list, lambda o: operator.iadd(o, [1])),
    "iconcat": (list, lambda o: operator.iconcat(o, [1])),
    "ixor": (set, lambda o: o.__ixor__({len(o)})),
    "unbound": (list, lambda o: list.extend(o, [1])),
    "methodcaller": (list, operator.methodcaller("append", 1)),
    "init": (list, lambda o: o.__init__([1] * (len(o) + 1))),
    "itemgetter": (lambda: defaultdict(int), lambda o: operator.itemgetter(len(o))(o)),
    "format_map": (lambda: defaultdict(int), lambda o: f"{{a{len(o)}}}".format_map(o)),
    "counter": (Counter, lambda o: operator.iadd(o, Counter([len(o)]))),
    "bytearray": (bytearray, lambda o: operator.iadd(o, b"a")),
}


@pytest.mark.parametrize("name", CHANGES)
def test_container_changes_on_each_trip_that_changes_it(name):
    make, change = CHANGES[name]

    def f(y, x):
        container = make()
        for k in range(40):
            if k * abs(x[0]) < 9.5:
                change(container)
            y += len(container) * x

    check(f, draws=2)


def spline_with_a_written_table(y, x):
    spline = CubicSpline([0, 1, 2], [0, 1.0, 0])
    spline.c[-1] = x[:2]
    for _ in range(40):
        spline.c[0] *= 1.01
        y += spline(0.5 + x**2)


def result_that_is_written_and_read_again(y, x):
    for _ in range(3):
        run = solve_ivp(lambda t, v: -v, (0, 1), np.ones(5))
        run.y[0] += x[0]
        y += run.y[:, -1] * x


def coefficients_read_again(y, x):
    series = np.polynomial.Chebyshev([1.0, 2, 3, 4, 5])
    series.coef[0] = x[0]
    y[:] = series.coef * x + series(x)


@pytest.mark.parametrize(
    "f",
    [spline_with_a_written_table, result_that_is_written_and_read_again, coefficients_read_again],
)
def test_write_to_the_array_of_a_librarys_object_shows(f):
    check(f, draws=2)


def test_library_does_not_compute_with_an_object_whose_array_is_written():
    def f(y, x):
        series = np.polynomial.Chebyshev([1.0, 2])
        series.coef[0] = x[0]
        y[:] = series.deriv().coef

    with pytest.raises(pyad.UnsupportedError, match="Chebyshev whose array"):
        prepare(f)


def field_that_an_interpolator_keeps(y, x):
    field, nodes = np.zeros((5, 5)), np.linspace(-2, 2, 5)
    at = RegularGridInterpolator((nodes, nodes), field)
    for _ in range(40):
        y += at(np.stack([x, x**2], axis=1))
        field[:] = np.outer(np.sin(y), x) + 0.1


def bands_that_a_matrix_keeps(y, x):
    bands = np.ones((2, 5))
    matrix = sparse.dia_array((bands, [0, 1]), (5, 5))
    for _ in range(40):
        y[:] = np.sin(matrix @ (x + y))
        bands[1] = 0.3 * y
    matrix *= 2
    y += bands[0]


def data_of_a_masked_array(y, x):
    table = np.ones(5)
    holder = np.ma.array(table)
    table[0] = x[0]
    y[:] = holder.sum()


def entries_of_two_formats(y, x):
    matrix = sparse.csr_array((x.copy(), range(5), range(6)))
    others = matrix.tocoo(), matrix.tocsc().tocoo()
    matrix *= 2
    y[:] = sum(other @ x for other in others)


@pytest.mark.parametrize(
    "f",
    [
        field_that_an_interpolator_keeps,
        bands_that_a_matrix_keeps,
        entries_of_two_formats,
        data_of_a_masked_array,
    ],
)
def test_object_sees_writes_to_the_array_that_it_was_made_from(f):
    check(f, draws=2)


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (np.poly1d, lambda o: o.deriv()(0.5)),
        (stats.norm, lambda o: o.mean()),
    ],
)
def test_object_that_would_miss_such_a_write_is_refused(make, use):
    def f(y, x, is_used_again):
        table = np.ones(5)
        holder = make(table)
        y[:] = use(holder)
        table[0] = x[0]
        y += use(holder) if is_used_again else table

    check(f, False, draws=1)
    with pytest.raises(pyad.UnsupportedError):
        check(f, True)


HOLDERS = {
    "distribution": (stats.norm, lambda o: o.mean()),
    "polynomial": (np.poly1d, lambda o: o.deriv()(0.5)),
    "pieces": (lambda a: PPoly(a[:, None], [0, 1]), lambda o: o.integrate(0, 1)),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_outside_object_is_followed_only_while_its_array_is_left_alone(name):
    make, use = HOLDERS[name]
    holder = make(table := np.ones(5))

    def f(y, x, writes):
        if writes:
            table[:] = x
        y[:] = x * use(holder)

    prep = check(f, False, draws=1)
    table *= 2
    agrees(prep, f, False)
    with pytest.raises(pyad.UnsupportedError, match="holds data"):
        check(f, True)
    with pytest.raises(pyad.UnsupportedError, match="holds data"):
        pyad.gradient(lambda: np.sum(use(holder)), wrt=pyad.Params([table]))


@pytest.mark.parametrize("is_outside", [False, True])
@pytest.mark.parametrize(
    "make", [lambda a: aslinearoperator(a[None]), lambda a: LinearOperator((5, 5), lambda v: a * v)]
)
def test_linear_operator_sees_writes_to_its_array(make, is_outside):
    kept = make(outside := np.ones(5))

    def f(y, x):
        table = outside if is_outside else np.ones(5)
        operator = kept if is_outside else make(table)
        table[:] = 2
        y[:] = operator @ x
        table[:] = x
        y += operator.matvec(x)

    check(f, draws=1)

"""Instances of subclasses as arguments, in external objects, in staged regions, and as results."""

import types

import numpy as np
import pytest
import scipy.interpolate
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from recording_checks import N, agrees, check, check_staged, draw, prepare

import pyad

HIDDEN = np.array([False, True, False, False, True])


class Sampled(np.ndarray):
    def __new__(cls, values, spacing):
        made = np.asarray(values).view(cls)
        made.spacing = spacing
        return made

    def __array_finalize__(self, parent):
        self.spacing = getattr(parent, "spacing", None)

    def __deepcopy__(self, memo):
        return Sampled(np.array(self), self.spacing)

    def slope(self):
        return (np.roll(self, -1) - self) / self.spacing


class Direction(np.ndarray):
    """Its methods read its memory under another name."""

    def __new__(cls, parts):
        made = super().__new__(cls, parts.shape, float, parts)
        made.parts = parts
        return made

    def first(self):
        return self.parts[0]


class State(np.ndarray):
    def __new__(cls, n):
        return np.ndarray.__new__(cls, shape=n, dtype=float)

    def __array_ufunc__(self, ufunc, how, *inputs, out=None, **options):
        bare = [a.view(np.ndarray) if isinstance(a, State) else a for a in inputs]
        return super().__array_ufunc__(ufunc, how, *bare, **options).view(State)

    def __abs__(self):
        return float(np.max(np.ndarray.__abs__(self)))


def differentiated_attribute(y, x):
    y[:] = (2 * Sampled(x, 2 + x[0])).slope()


def over_a_buffer(y, x):
    direction = Direction(np.sin(x))
    direction[0] *= 3
    y[:] = direction * direction.first()


def in_place_that_rebinds(y, x):
    state = State(N)
    state[:] = x
    before = state
    for _ in range(30):
        state += 0.1 * np.sin(state) / (1 + abs(state))
    y[:] = state * before


def carried_by_a_loop(y, x):
    u = Sampled(x, 2.0)
    for _ in range(30):
        u = u + 0.1 * u.slope()
        u.spacing = u.spacing * 1.01
    y[:] = u * u.spacing


def swapped_by_a_loop(y, x):
    old, new = Sampled(x.copy(), 2.0), Sampled(np.zeros(N), 3.0)
    for _ in range(31):
        new[:] = old + 0.1 * old.slope()
        old, new = new, old
    y[:] = old * old.spacing


def chosen_by_a_branch(y, x):
    u = Sampled(x**2, 2.0) if x[0] > 0 else Sampled(np.sin(x), 3.0)
    y[:] = u.slope()


def rows_of_a_loop(y, x):
    for k, row in enumerate(Sampled(np.outer(np.arange(30.0), x), 2.0)):
        y += row.slope() / (1 + k)


def history_of_a_loop(y, x):
    history = [State(N)]
    history[0][:] = x
    for _ in range(30):
        history.append(0.9 * history[-1] + x**2)
    y[:] = np.array(history).sum(axis=0) * abs(history[3])


class Forwarding(np.ndarray):
    def __array_ufunc__(self, ufunc, how, *inputs, **options):
        options["out"] = tuple(np.asarray(a) for a in options["out"])
        return getattr(ufunc, how)(*map(np.asarray, inputs), **options).view(Forwarding)


def hook_that_changes_its_keywords(y, x):
    u = x.copy().view(Forwarding)
    for _ in range(30):
        u *= 1 + x / 50
    y[:] = u


def spline_through_an_instance(y, x):
    knots = Sampled(np.arange(5.0), 1.0)
    y[:] = scipy.interpolate.CubicSpline(knots, Sampled(x, 1.0))(np.arange(5) / 2)


def masked_observations(y, x):
    seen = np.ma.masked_invalid(np.where(HIDDEN, np.nan, 1.0))
    y[:] = ((seen - x) ** 2).sum() + np.mean(seen * x)


def masked_in_a_loop(y, x):
    u = np.ma.array(x, mask=HIDDEN)
    for _ in range(30):
        u = 0.9 * u + 0.1 * x**2
    y[:] = u.filled(7.0)


def matrices_in_a_loop(y, x):
    a, v = np.matrix(np.outer(x, x) / 9), np.matrix(x).T
    for _ in range(30):
        v = a * v + v[0, 0] / 2
    y[:] = v.A1


def row_sums_of_a_sparse_matrix(y, x):
    links = scipy.sparse.csr_matrix(np.triu(np.ones((N, N))))
    shared = (links @ x)[:, None] / links.sum(axis=1)
    y[:] = np.asarray(shared.T * shared)[0] + (links * shared).A1 + links @ Sampled(x, 1.0)
    y += (links.todense() * x[:, None]).A1


def asking_plain_arrays(y, x):
    rows = np.outer(np.arange(30.0), x)
    for k in range(30):
        if not np.any(np.ma.getmask(rows[k])) and getattr(rows, "dims", None) is None:
            y += np.sin(rows[k])


def naming_plain_values(y, x):
    for value in x, x[0]:
        try:
            value.depth = 1
        except AttributeError:
            y += value


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "f",
    [
        differentiated_attribute,
        over_a_buffer,
        in_place_that_rebinds,
        carried_by_a_loop,
        swapped_by_a_loop,
        chosen_by_a_branch,
        rows_of_a_loop,
        history_of_a_loop,
        hook_that_changes_its_keywords,
        spline_through_an_instance,
        masked_observations,
        masked_in_a_loop,
        matrices_in_a_loop,
        row_sums_of_a_sparse_matrix,
        asking_plain_arrays,
    ],
)
def test_is_recorded_once_with_its_loops(f):
    check_staged(f)


def test_plain_values_take_no_attributes():
    check(naming_plain_values)


@pytest.mark.parametrize("backend", ["compiled", "dynamic"])
def test_other_backends(backend):
    check(carried_by_a_loop, backend=backend, draws=1)


def test_class_that_depends_on_the_data():
    def f(y, x):
        u = np.ma.array(x, mask=HIDDEN) if x[0] > 0 else x.view(Sampled)
        y[:] = u.sum()

    check(f, draws=6)


def test_mask_that_depends_on_the_data():
    def f(y, x):
        y[:] = np.ma.log(x).filled(0.5) + np.ma.masked_less(np.append(x, 1.0), 0.2).mean()

    check(f, draws=6)


def test_order_and_closeness_of_masked_data():
    def f(y, x):
        u = np.ma.array(x, mask=HIDDEN)
        y[:] = np.ma.sort(u).filled(0.0) * np.ma.median(u) + np.allclose(u, x)

    check(f, draws=2)


def test_stop_gradient_covers_elements_and_attributes():
    def f(x):
        stopped = pyad.stop_gradient(Sampled(x, x[0]))
        return float(np.sum(x * stopped * stopped.spacing))

    assert_allclose(pyad.gradient(f, np.array([2.0, 3.0])), [4.0, 6.0])


def test_rule_neither_drops_a_derivative_nor_a_class():
    def double(a):
        return 2 * a

    def masking(a):
        return np.ma.array(a.copy(), mask=HIDDEN)

    pyad.rule(double)(lambda config, a: (double(a), lambda cotangent: (2 * cotangent,)))
    pyad.rule(masking)(lambda config, a: (masking(a), lambda cotangent: (cotangent,)))
    for f in (lambda x: np.asarray(double(Sampled(x, 1.0))).sum()), (lambda x: masking(x).sum()):
        with pytest.raises(pyad.PyadError):
            pyad.gradient(f, np.ones(N))


def test_argument_follows_its_attributes_and_class():
    def f(y, x, table):
        y[:] = x * table.sum() * getattr(table, "spacing", 1.0)

    values = np.arange(1.0, 6.0)
    prep = prepare(f, Sampled(values, 2.0))
    agrees(prep, f, Sampled(2 * values, 3.0))
    assert prep.stats.recordings == 1
    for table in values, np.ma.array(values, mask=HIDDEN), np.ma.array(values, mask=~HIDDEN):
        agrees(prep, f, table)


def test_external_array_that_comes_to_be_masked():
    holder = types.SimpleNamespace(table=np.arange(5.0))

    def f(y, x):
        y[:] = x * holder.table.sum()

    prep = check(f)
    holder.table = np.ma.array(holder.table, mask=HIDDEN)
    agrees(prep, f)


def test_method_that_a_class_gains_later():
    class Late(np.ndarray):
        pass

    def f(y, x):
        y[:] = np.sum(x.view(Late))

    prep = check(f)
    Late.sum = lambda self, **options: 2 * np.asarray(self).sum()
    agrees(prep, f)


def test_gradient_of_an_instance_is_plain():
    x = np.arange(1.0, 6.0)
    gradient = pyad.gradient(lambda u: (u**2).sum(), np.ma.array(x, mask=HIDDEN))
    assert type(gradient) is np.ndarray
    assert_allclose(gradient, 2 * x * ~HIDDEN)


def test_direction_may_have_the_class_of_its_value_unless_that_is_masked():
    x = Sampled(np.arange(1.0, 6.0), 2.0)
    assert_allclose(pyad.pullback(np.square, x, seed=np.ones_like(x)), 2 * np.asarray(x))
    assert_allclose(pyad.pushforward(np.square, x, tangent=x[::-1]), [10, 16, 18, 16, 10])
    masked = np.ma.array(np.ones(N), mask=HIDDEN)
    with pytest.raises(pyad.PreparationMismatchError, match="MaskedArray"):
        pyad.pullback(np.square, masked, seed=masked)


def test_gradient_counts_an_attribute_that_is_the_same_memory():
    gradient = pyad.gradient(lambda d: float(d.first() * d[1]), Direction(np.array([2.0, 3.0])))
    assert_allclose(gradient, [3.0, 2.0])


def test_output_gets_its_elements_attributes_and_mask():
    def f(y, x):
        y[:] = x**2
        y[0] = np.ma.masked
        y.note = "filled"
        return y

    y, x = np.ma.array(np.zeros(N), mask=HIDDEN.copy()), draw(0)[1]
    prep = pyad.prepare_pullback(f, y, x)
    assert_array_equal(y.mask, HIDDEN)
    assert_allclose(prep.pullback(y, x, seed=np.ones(N)), 2 * x)
    assert_allclose(y.data, x**2)
    assert_array_equal(y.mask, np.arange(N) == 0)
    assert y.note == "filled"
    assert prep(y, x) is y


def test_returned_and_stored_instances():
    def f(model, x):
        model.state = model.state * x
        return model.state.slope()

    model, x = types.SimpleNamespace(state=Sampled(np.ones(N), 2.0)), draw(0)[1]
    prep = pyad.prepare_pullback(f, model, x, outputs="return", wrt=1)
    value, dx = prep.value_and_pullback(model, x, seed=np.eye(N)[0])
    assert (type(value), value.spacing) == (Sampled, 2.0)
    assert_allclose(dx, [-0.5, 0.5, 0, 0, 0])
    prep(model, x)
    assert (type(model.state), model.state.spacing) == (Sampled, 2.0)
    assert_array_equal(model.state, x)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_constant_matrix_can_be_indexed():
    table = pyad.Constant(np.matrix([[1.0, 2.0], [3.0, 4.0]]))
    gradient = pyad.gradient(lambda x, a: (a[1] * x[:, None])[0, 0], np.ones(2), table)
    assert_allclose(gradient, [3.0, 4.0])


def test_text_shows_the_mask(capsys):
    def f(y, x):
        y[:] = x
        u = np.ma.array(x.copy(), mask=HIDDEN.copy())
        text = f"{u} {u!r}"
        u[0] = np.ma.masked
        print(text, u)

    f(*draw(1))
    expected = capsys.readouterr().out
    prepare(f).pullback(*draw(1), seed=np.ones(N))
    assert capsys.readouterr().out == expected


def test_error_is_the_functions_own_and_changes_nothing():
    def f(y, x, table):
        table[0] = np.ma.masked
        y[:] = (table * x).data + np.ones(N + 1)

    table = np.ma.array(np.ones(N), mask=HIDDEN.copy())
    with pytest.raises(ValueError, match="broadcast"):
        check(f, table)
    assert_array_equal(table.mask, HIDDEN)


def test_masked_functions_of_constants():
    table = np.ma.array([1.0, 9.0, 4.0, 2.0, 7.0], mask=HIDDEN)

    def f(y, x):
        y[:] = x * np.ma.median(table) + np.ma.clump_masked(table)[0].start
        y += np.ma.polyfit(np.arange(5.0), table, 1)[0]

    check(f, draws=1)


def test_code_with_no_source():
    step = eval("lambda y, u: (y.__iadd__(u * u.spacing), np.sin(u).slope())[1]")

    def f(y, x):
        y += step(y, Sampled(x, 2.0))

    check(f, draws=1)


def test_kernel_takes_it_as_a_plain_array():
    square = pytest.importorskip("numba").njit(lambda a: a * a)

    def f(y, x):
        y[:] = square(Sampled(x, 2.0))

    check(f, draws=1)


class Slotted(np.ndarray):
    __slots__ = ("unit",)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: pyad.gradient(lambda z: np.sum(z), Sampled(x, 1.0)), "of a nested derivative"),
        (lambda x: pyad.gradient(lambda z: Sampled(z, 1.0).sum(), x), "of a nested derivative"),
        (lambda x: x.view(Slotted), "Slotted, whose state is not in a dict"),
        (
            lambda x: x.view(State).round(2),
            "has its own `__array_ufunc__`",
        ),
        (lambda x: np.ma.array(x, mask=HIDDEN)[1], "MaskedConstant with no axes"),
    ],
)
def test_refusals(use, message):
    def f(y, x):
        y[:] = use(x)

    with pytest.raises(pyad.UnsupportedError, match=message):
        check(f)

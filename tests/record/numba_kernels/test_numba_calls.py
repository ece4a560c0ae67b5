"""Numba's overloads, ufuncs and random state, and the rest of what a kernel may call."""

import collections
import operator
import random

import numba
import numpy as np
import pytest
from kernel_checks import X, agrees, check, prepare
from numba import njit
from numba.experimental import jitclass
from numba.extending import intrinsic, overload, overload_method, register_jitable
from numpy.testing import assert_allclose

import pyad

PIXELS = np.array([200, 210, 220, 230, 240, 250], np.uint8)


def test_an_overload_runs_in_place_of_the_python_body():
    def law(z):
        return z

    @overload(law)
    def _(z):
        return (lambda z: 3 * z[0]) if isinstance(z, numba.types.Array) else lambda z: 2 * z

    @register_jitable
    def doubled(k):
        return k + k

    @overload_method(numba.types.Array, "pyad_test_last")
    def _(array):
        return lambda array: array[-1]

    @njit
    def kernel(x, image):
        return law(x) + law(x[1]) * doubled(image[0]) + x.pyad_test_last()

    check(lambda x: kernel(x, PIXELS) + law(x[2]))


Pair = collections.namedtuple("Pair", "first second")


def test_an_operator_may_be_overloaded():
    @overload(operator.mul)
    def _(a, b):
        if getattr(a, "instance_class", None) is Pair:
            return lambda a, b: Pair(a.first * b, a.second * b)

    check(njit(lambda x: (Pair(x[0], x[1]) * 2)[1]))


def test_an_intrinsic_and_a_c_callback_are_refused():
    @intrinsic
    def twice(context, z):
        return z(z), lambda context, builder, signature, args: builder.fadd(args[0], args[0])

    with pytest.raises(pyad.UnsupportedError, match="`twice`, an intrinsic"):
        prepare(njit(lambda x: twice(x[0])))
    callback = numba.cfunc("float64(float64)")(lambda z: 2 * z)
    with pytest.raises(pyad.UnsupportedError, match="a C callback"):
        prepare(njit(lambda x: callback(x[0])))


def test_a_kernel_that_numba_rejects_is_refused():
    with pytest.raises(pyad.UnsupportedError, match="Numba can't compile"):
        prepare(njit(lambda x: x + "text"))


def test_a_kernel_with_no_source_is_refused_where_python_would_differ():
    kernel = njit(eval("lambda x, image: x[0] * (image[0] + image[1])"))
    check(lambda x: kernel(x, PIXELS.astype(np.int64)))
    with pytest.raises(pyad.UnsupportedError, match="can't find the source"):
        prepare(lambda x: kernel(x, PIXELS))


def test_a_typed_list_may_hold_differentiated_data():
    kernel = njit(lambda rows: rows[0] * rows[1])
    check(lambda x: kernel(numba.typed.List([x[0], 2])))


def test_a_rule_stands_for_a_kernel_that_another_calls():
    inner = njit(lambda z: z * z)
    outer = njit(lambda x: inner(x[0]))
    pyad.rule(inner)(lambda config, z: (z * z, lambda dy: (7.0 * dy,)))
    assert pyad.gradient(outer, X, backend="interpreted")[0] == 7.0


@pytest.mark.filterwarnings("ignore::numba.NumbaWarning")
def test_object_mode_is_python():
    settings = {"rate": 2.0}

    @njit
    def kernel(x):
        with numba.objmode(y="float64"):
            y = settings["rate"] * x[0]
        return y * x[1]

    forced = numba.jit(forceobj=True)(lambda x: settings["rate"] * x[2])
    prep = check(lambda x: kernel(x) + forced(x))
    settings["rate"] = 3.0
    agrees(prep, lambda x: kernel(x) + forced(x))


def test_a_ufunc_casts_to_its_loop_and_takes_out():
    @numba.vectorize(["float32(uint8, float32)", "float64(float64, float64)"])
    def scaled(k, z):
        return (k + k) * z if z > 0 else 1 / (z - z + 2)

    def f(x):
        y = np.zeros((2, 6))
        scaled(PIXELS, x, out=y)
        scaled(x[0], x[::-1], y[1])
        return y + scaled(x[:2, None], 3) + scaled(x[0], x[3])

    check(f)
    check(lambda x: scaled(PIXELS, x), X.astype(np.float32))
    check(njit(lambda x: scaled(x, x[0])))


def test_a_ufunc_with_no_signature_reuses_its_first_loop():
    halved = numba.vectorize(lambda z: z / 2 + z**-1)
    check(lambda x: halved(x) * halved(PIXELS[:1] // 100))


def test_the_methods_of_a_ufunc():
    @numba.vectorize(["float64(float64, float64)"], identity=1)
    def damped(a, b):
        return a * b + b

    def f(x):
        table = damped.outer(x[:2], x)
        return damped.accumulate(x) + damped.reduce(table) + damped.reduce(table, axis=1)[0]

    check(f)


def test_a_generalised_ufunc_runs_over_the_leading_axes():
    @numba.guvectorize(["void(float64[:], float64, float64[:], float64[:])"], "(n),()->(n),()")
    def by_first(x, scale, y, last):
        for i in range(len(x)):
            y[i] = x[i] * x[0] * scale
        last[0] = y[-1]

    @numba.guvectorize("(n)->(n)")
    def backwards(x, y):
        for i in range(len(x)):
            y[i] = x[-1 - i]

    def f(x):
        rows, last = by_first(x.reshape(2, 3), x[:2])
        backwards(rows, flipped := np.zeros((2, 3)))
        return flipped * last[:, None] + by_first(x, 2)[1]

    check(f)


def test_the_function_may_define_a_ufunc():
    def f(x):
        return x * numba.vectorize([numba.int64(numba.float64)])(lambda z: z * 3)(x)

    check(f)


def test_a_stencil_leaves_a_border():
    scale = 2.0

    @numba.stencil(cval=1.5, standard_indexing=("weights",))
    def sheared(a, weights):
        return a[-1, 0] * a[0, 1] * weights[1] * scale

    scale = 3.0
    check(lambda x: sheared(x.reshape(2, 3), x))


@jitclass([("total", numba.float64), ("count", numba.uint8), ("weights", numba.float64[:])])
class Tally:
    def __init__(self, total, weights):
        self.total, self.count, self.weights = total, 0, weights

    def add(self, z):
        self.total += z * z
        self.count += 100

    def scaled(self, z):
        return z * self.total * self.count

    @property
    def first(self):
        return self.weights[0]


def test_an_instance_of_a_jitclass_that_the_function_makes():
    def f(x):
        tally = Tally(x[0], x)
        for i in range(len(x)):
            tally.add(x[i])
        return tally.scaled(tally.first)

    check(f)


def test_one_that_the_function_returns_is_real():
    def f(x):
        return np.sum(x * x), Tally(2.0, np.ones(6))

    (_, tally), gradient = pyad.value_and_gradient(f, X, has_aux=True)
    assert_allclose(gradient, 2 * X)
    assert isinstance(tally, Tally) and tally.total == 2


def test_the_methods_and_properties_of_one_from_outside():
    tally = Tally(2.0, np.ones(6))
    tally.add(1.0)

    def f(x):
        tally.weights[:] = x
        return tally.scaled(x[1]) * tally.first

    agrees(prepare(f), f)


def test_a_library_may_call_a_kernel():
    kernel = njit(lambda row: row[0] * row[1])
    check(lambda x: np.apply_along_axis(kernel, 0, x.reshape(2, 3)))


@njit
def seed(n):
    np.random.seed(n)
    random.seed(n)


def test_draws_come_from_numbas_own_generators():
    @njit
    def kicked(x):
        order = np.arange(len(x))
        np.random.shuffle(order)
        total = 0.0
        for i in range(len(x)):
            total += x[order[i]] * np.random.normal(x[0], 2.0) * random.random()
        return total + np.random.rand(2)[1] + np.random.randn()

    def f(x):
        seed(3)
        return kicked(x)

    check(f)
    numpy_state = np.random.get_state()[1].copy()
    seed(1)
    wanted = kicked(X), kicked(X)
    seed(1)
    found = kicked(X), prepare(kicked).value_and_pullback(X, seed=1.0)[0]
    assert_allclose(found, wanted, rtol=1e-13)
    assert (np.random.get_state()[1] == numpy_state).all()


def test_a_kernel_prints_once_in_each_call(capsys):
    @njit
    def loud(x):
        print("first", x[0])
        return x[0]

    prep = prepare(loud, single := X.astype(np.float32))
    assert capsys.readouterr().out == ""
    prep.pullback(single, seed=1.0)
    loud(single)
    ours, numbas = capsys.readouterr().out.splitlines()
    assert ours == numbas

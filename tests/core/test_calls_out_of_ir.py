"""Calls out of the IR: native routines, rules that are themselves IR, and exchanges."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyad import _core as core
from pyad import jit

backends = pytest.mark.parametrize("compiled", [False, True])
checkpointings = pytest.mark.parametrize(
    "how",
    [{}, {"budget": 0, "forced": (16, 20)}, {"budget": 0, "forced": (3, 4)}],
    ids=["taped", "run once more", "binomial"],
)


def each(buffer):
    return core.load(buffer, [core.axis(k) for k in range(len(buffer.shape))])


def function_of(shapes, body):
    """The function whose float64 inputs have `shapes`, and whose results `body` lists."""
    builder = core.Builder("f")
    inputs = [builder.input("x", "float64", shape) for shape in shapes]
    for buffer in body(builder, *inputs):
        result = builder.result("y", buffer.dtype, buffer.shape)
        builder.assign(buffer.shape, each(result), each(buffer))
    return builder.finish()


def computed(builder, shape, value):
    buffer = core.local("t", value.dtype, shape)
    builder.assign(shape, each(buffer), value)
    return buffer


def run(function, inputs, compiled, entries=1):
    arena = core.Arena(jit.program_for(function, compiled))
    for entry in range(entries):
        assert arena.run(entry, inputs) == 0
    return [arena.result(k) for k in range(len(function.results))]


def exponential(builder, x, built):
    """A call whose rule calls it again, and so has derivatives of every order."""

    def rule(*active):
        built.append(active)

        def body(builder, x, _, derivative):
            again = exponential(builder, x, built)
            return [
                computed(builder, x.shape, core.apply("multiply", each(again), each(derivative)))
            ]

        return function_of([x.shape] * 3, body)

    y = core.local("y", "float64", x.shape)
    loop = core.NativeRoutine.numpy_loop(np.exp, "dd", [(), ()])
    builder.call("exp", loop, [x], [y], pullback=rule, pushforward=rule)
    return y


@backends
def test_rules_that_hold_calls_give_second_derivatives(compiled):
    built = []
    function = function_of([(5,)], lambda b, x: [exponential(b, x, built)])
    assert built == []
    x, v, seed = np.random.default_rng(0).normal(size=(3, 5))
    second = function.tangent([0], [0]).adjoint([0], [1])
    assert_allclose(run(second, [x, v, seed], compiled, 2)[-1], np.exp(x) * v * seed)
    assert built[0] == ([True], [True])


@backends
def test_a_pullback_reads_the_output_that_the_loop_overwrites(compiled):
    def times_output(*_):
        product = lambda b, x, y, dy: [computed(b, (3,), core.apply("multiply", each(y), each(dy)))]  # noqa: E731
        return function_of([(3,)] * 3, product)

    def body(builder, x):
        state, out = computed(builder, (3,), each(x)), core.local("out", "float64", (3,))
        builder.push(block := core.Block())
        exp = function_of([(3,)], lambda b, x: [computed(b, (3,), core.apply("exp", each(x)))])
        builder.call("exp", exp, [state], [out], pullback=times_output)
        builder.assign((2,), core.load(out, [core.axis(0)]), core.constant(0.0, "float64"), "add")
        builder.assign((3,), each(state), core.apply("negative", each(out)))
        builder.pop()
        builder.loop(core.loop_index(40), 40, block)
        return [state]

    x = z = np.array([0.1, 0.2, 0.3]) + 1e-100j
    for _ in range(40):
        z = -np.exp(z)
    adjoint = function_of([(3,)], body).adjoint([0], [0])
    assert_allclose(run(adjoint, [x.real.copy(), np.ones(3)], compiled, 2)[1], z.imag * 1e100)


@backends
def test_a_numpy_loop_takes_any_axes_and_reports_failure(compiled):
    def solve(builder, a, b):
        x, succeeded = core.local("x", "float64", b.shape), core.local("succeeded", "bool")
        axes = [(0, 2), (0,), (0,)]
        loop = core.NativeRoutine.numpy_loop(
            np.linalg._umath_linalg.solve1, "ddd", axes, reports=True
        )
        builder.call("solve", loop, [a, b], [x, succeeded])
        return [x, succeeded]

    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(4, 3, 4)), rng.normal(size=(4, 3, 2))
    function = function_of([a.shape, b.shape], solve)
    x, succeeded = run(function, [a, b], compiled)
    assert succeeded
    assert_allclose(np.einsum("ibj,jbc->ibc", a, x), b)
    assert not run(function, [0 * a, b], compiled)[1]


def test_a_missing_loop_is_a_key_error():
    for ufunc, types, axes in [
        (np.exp, "ll", [(), ()]),
        (np.exp, "dd", [(0,), ()]),
        (len, "d", [()]),
    ]:
        with pytest.raises(KeyError):
            core.NativeRoutine.numpy_loop(ufunc, types, axes)


@backends
def test_a_c_function_works_in_place_on_a_copy(compiled):
    pointer = ctypes.POINTER(ctypes.c_double)

    @ctypes.CFUNCTYPE(None, pointer, pointer)
    def scale(factor, values):
        values[1] *= factor[0]

    def body(builder, x, factor):
        y = core.local("y", "float64", (2,))
        address = ctypes.cast(scale, ctypes.c_void_p).value
        builder.call(
            "scale",
            core.NativeRoutine.c_function(address, [1, 2], copies=[(0, 2)]),
            [x, factor],
            [y],
        )
        return [y]

    x = np.array([2.0, 3.0])
    assert_array_equal(run(function_of([(2,), ()], body), [x, np.array(5.0)], compiled)[0], [2, 15])
    assert_array_equal(x, [2, 3])


@backends
@checkpointings
def test_exchanges_run_once_and_carry_derivatives_out_of_sight(compiled, how):
    """The state is sent through a queue and received again: no IR joins the two."""
    queue, sent, steps = [], [], 300

    def send(builder, x):
        def put(inputs, _):
            queue.append(inputs[0].copy())
            sent.append(1)

        back = lambda *_: function_of([(50,)], lambda b, _: [receive(b)])  # noqa: E731
        builder.call("send", put, [x], [], exchange=True, pullback=back)
        return []

    def receive(builder):
        def get(_, outputs):
            outputs[0][...] = queue.pop()

        x = core.local("x", "float64", (50,))
        back = lambda *_: function_of([(50,)] * 2, lambda b, _, dx: send(b, dx))  # noqa: E731
        builder.call("receive", get, [], [x], exchange=True, pullback=back)
        return x

    def body(builder, x):
        state = computed(builder, (50,), each(x))
        builder.push(block := core.Block())
        send(builder, computed(builder, (50,), core.apply("sin", each(state))))
        builder.assign((50,), each(state), core.apply("sinh", each(receive(builder))))
        builder.pop()
        builder.loop(core.loop_index(steps), steps, block)
        return [state]

    x = np.linspace(0.1, 0.2, 50)
    z = x + 1e-100j
    for _ in range(steps):
        z = np.sinh(np.sin(z))
    adjoint = function_of([(50,)], body).adjoint([0], [0], **how)
    assert len(core.Program(adjoint).checkpoints) == bool(how)
    assert_allclose(run(adjoint, [x, np.ones(50)], compiled, 2)[1], z.imag * 1e100)
    assert len(sent) == 2 * steps


def first_non_finite(function, results, inputs, compiled):
    watched, sites = function.watched(results)
    site, index, is_input, *trips = run(watched, inputs, compiled, 2)[-1]
    if site < 0:
        return None
    _, line, entry, _, _, loops = sites[site]
    return line, entry, index, bool(is_input), trips[: len(loops)]


@backends
@checkpointings
def test_the_first_non_finite_value_that_reaches_a_result_is_found(compiled, how):
    def body(builder, x):
        state, total = computed(builder, (20,), each(x)), computed(builder, (), zero)
        builder.push(block := core.Block())
        builder.at("f.py", 1)
        unused = computed(builder, (20,), core.apply("log", core.constant(-1.0, "float64")))
        builder.at("f.py", 2)
        roots = computed(builder, (20,), core.apply("sqrt", each(state)))
        builder.at("f.py", 3)
        is_nan = core.apply("isnan", each(unused))
        builder.assign(
            (20,), each(total), core.apply("select", is_nan, each(roots), each(unused)), "add"
        )
        builder.assign((20,), each(state), core.constant(-1.0, "float64"), "add")
        builder.pop()
        builder.loop(core.loop_index(200), 200, block)
        return [total]

    zero = core.constant(0.0, "float64")
    adjoint = function_of([(20,)], body).literal().adjoint([0], [0], **how)

    def found(start):
        x = np.full(20, 500.0)
        x[7] = start
        return first_non_finite(adjoint, [0, 1], [x, np.ones(())], compiled)

    assert found(500) is None
    assert found(136.5) == (2, core.FORWARD, 7, False, [137])
    assert found(199) == (2, core.REVERSE, 7, False, [199])
    assert found(np.nan)[2:4] == (7, True)

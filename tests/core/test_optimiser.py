"""What the optimiser makes of typical programs: few kernels, small tapes and real vectors."""

import re

import numpy as np
import pytest

import pyad
from pyad import _core as core
from pyad import jit


@pytest.fixture
def program_of(monkeypatch):
    """The program of `f(y, x, ...)`'s pullback, once its derivative has been checked."""
    programs, link = [], jit._link
    monkeypatch.setattr(jit, "_link", lambda *parts: (programs.append(parts[0]), link(*parts)))

    def program_of(f, *args, **options):
        pyad.testing.check_pullback(f, *args)
        pyad.prepare_pullback(f, *args, **{"threads": 1} | options)
        return programs[-1]

    return program_of


def grid(*shape):
    return np.zeros(shape), np.random.default_rng(0).uniform(0.5, 1, shape)


def saved_bytes(program):
    return sum(size for _, _, size, _ in program.saves)


def statements_in_loops(program):
    """The array statements of the forward time loop, and those of the reverse one."""
    loops = re.findall(r"^    for .*?^    }", str(program.function), re.MULTILINE | re.DOTALL)
    return [len(re.findall(r"^ +over ", loop, re.MULTILINE)) for loop in loops]


def conduct(u, u0):
    u[:] = u0
    for _ in range(30):
        u[1:-1, 1:-1, 1:-1] += 0.1 * (
            u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 1:-1, 2:] - 3 * u[1:-1, 1:-1, 1:-1]
        )


def test_linear_stencil_saves_nothing_and_is_one_kernel_each_way(program_of):
    program = program_of(conduct, *grid(20, 20, 20))
    assert program.saves == []
    assert statements_in_loops(program) == [1, 1]
    assert program.arena_bytes < 5 * 8 * 20**3


def test_nonlinear_step_saves_its_state_alone(program_of):
    def f(u, u0):
        u[:] = u0
        for _ in range(30):
            flux = u * u * (2 - u)
            u += 0.1 * (np.roll(flux, 1, 0) - flux)

    assert saved_bytes(program_of(f, *grid(40, 40))) == 30 * 8 * 40 * 40


def through_an_array(y, x):
    y[0] = 0.5
    for i in range(1, len(x)):
        y[i] = np.tanh(x[i] * y[i - 1] + 0.1)


def through_a_variable(y, x):
    state = 0.5
    for i in range(1, len(x)):
        state = np.tanh(x[i] * state + 0.1)
        y[i] = state


@pytest.mark.parametrize("f", [through_an_array, through_a_variable])
def test_scalar_recurrence_saves_each_value_once(program_of, f):
    assert saved_bytes(program_of(f, *grid(300))) == 300 * 8


def test_pairwise_arrays_never_exist(program_of):
    def f(x, x0):
        x[:] = x0
        for _ in range(10):
            d = x[None] - x[:, None]
            x += 1e-4 * np.sum(d / (np.sum(d**2, axis=2) + 0.1)[..., None], axis=1)

    assert program_of(f, *grid(100, 3)).arena_bytes < 8 * 100 * 100


def test_rotating_buffers_swap_pointers(program_of):
    def f(y, x):
        old, now, new = x.copy(), x.copy(), np.zeros_like(x)
        for _ in range(30):
            new[1:-1] = 2 * now[1:-1] - old[1:-1] + 0.1 * (now[2:] - now[:-2])
            old, now, new = now, new, old
        y[:] = now

    assert statements_in_loops(program_of(f, *grid(200)))[0] == 1


def test_independent_element_loop_runs_inside_the_time_loop(program_of):
    def f(y, x):
        for cell in range(x.shape[1]):
            level = 0.0
            for t in range(len(x)):
                level += x[t, cell]
                if level > 2.0:
                    level *= 0.3
                y[t, cell] = level

    program = program_of(f, *grid(20, 50))
    assert statements_in_loops(program) == [1, 1]
    assert (0, (50,)) in [kernel[:2] for kernel in program.kernels]


@pytest.mark.skipif(jit.host().vector_bytes < 32, reason="reads x86 assembly")
def test_hot_loops_use_the_widest_registers_and_call_no_library(program_of):
    def f(y, x):
        y[:] = np.exp(x) * np.log(x) + np.tanh(x)

    code = jit.assembly(program_of(f, *grid(1000)))
    assert re.search(r"vdivpd.*%" + {32: "ymm", 64: "zmm"}[jit.host().vector_bytes], code)
    assert not re.search(r"call.*(exp|log|tanh)", code)


def test_text_is_the_same_for_every_recording(program_of):
    first, second = (program_of(conduct, *grid(20, 20, 20)) for _ in range(2))
    assert str(first.function) == str(second.function)
    assert first.llvm_ir() == second.llvm_ir()


def test_function_prints_like_the_program_it_came_from():
    builder, at = core.Builder("grow"), [core.axis(0)]
    x, y = builder.input("x", "float64", [1000]), builder.result("y", "float64", [1000])
    builder.at("/models/grow.py", 1)
    builder.assign([1000], core.load(y, at), core.constant(1, "float64"))
    body = core.Block()
    builder.push(body)
    builder.at("/models/grow.py", 3)
    builder.assign(
        [1000], core.load(y, at), core.apply("multiply", *(core.load(b, at) for b in (y, x)))
    )
    builder.pop()
    builder.at("/models/grow.py", 2)
    builder.loop(core.loop_index(100), 100, body)
    assert str(builder.finish()).splitlines() == [
        "func grow(%x: float64[1000]) -> (%y: float64[1000]) {",
        "  forward {",
        "    over [1000] %y[i] = 1  ; grow.py:1",
        "    for %i in 0..100 {  ; grow.py:2",
        "      over [1000] %y[i] = %y[i] * %x[i]  ; grow.py:3",
        "    }",
        "  }",
        "}",
    ]


@pytest.mark.parametrize(
    ("target", "value", "fault"),
    [
        ("input", core.constant(1, "float64"), "read-only"),
        ("local", core.constant(1, "float32"), "another dtype"),
        ("local", core.cast(core.axis(0), "float64"), "axis outside"),
    ],
)
def test_verifier_rejects_a_malformed_statement(target, value, fault):
    builder = core.Builder("bad")
    buffer = (builder.input if target == "input" else core.local)("x", "float64")
    with pytest.raises(core.InternalError, match=fault):
        builder.assign([], core.load(buffer), value)


def test_factorisation_in_place_saves_only_what_it_overwrites(program_of):
    def f(A, B):
        A[:] = B + 60 * np.eye(60)
        for i in range(60):
            A[i + 1 :, i] = (A[i + 1 :, i] - A[i + 1 :, :i] @ A[i, :i]) / A[i, i]

    assert saved_bytes(program_of(f, *grid(60, 60))) < 4 * 8 * 60**2


def test_a_sum_over_the_whole_history_saves_a_few_numbers_a_step(program_of):
    def f(u, w):
        u[0] = 1
        for t in range(1, 400):
            u[t] = np.sin(np.dot(w[:t][::-1], u[:t] ** 2) / t)

    assert saved_bytes(program_of(f, *grid(400))) < 4 * 8 * 400


@pytest.mark.parametrize("in_place", [False, True])
def test_rows_of_a_sparse_matrix_are_recomputed_and_not_saved(program_of, in_place):
    starts, columns = np.arange(0, 1201, 3), np.arange(1200) * 7 % 400

    def f(y, x):
        y[:] = x
        source = y if in_place else x
        for i in range(400):
            row = source[columns[starts[i] : starts[i + 1]]]
            y[i] = np.sum(np.tanh(row * source[columns[starts[i] : starts[i + 1]]])) / 4

    assert saved_bytes(program_of(f, *grid(400))) < 6 * 8 * 400


def test_exponential_of_an_imaginary_number_takes_no_real_exponential(program_of):
    def f(y, x):
        y[:] = np.exp(-1j * x * x).imag

    assert "exp(" not in str(program_of(f, *grid(5000)).function)
    y, x = np.zeros(4), np.array([0, 2, np.inf, np.nan])
    derivative = pyad.prepare_pullback(f, y, x).pullback(y, x, seed=np.ones(4))
    np.testing.assert_allclose(y, [0, -np.sin(4), np.nan, np.nan], rtol=1e-15)
    np.testing.assert_allclose(derivative, [0, -4 * np.cos(4), np.nan, np.nan], rtol=1e-15)

"""Long programs: code that grows in step with them, cuts that stay in cache, and Ctrl-C."""

import _thread
import signal
from functools import partial
from operator import methodcaller

import numpy as np
import pytest

import pyad
from pyad import _core as core
from pyad import debug


def optimised(f, *args):
    """The fused program of the gradient, with no machine code."""
    prep = pyad.prepare_gradient(f, *args, backend="interpreted")
    return core.Program(debug.differentiated(prep), vector_bytes=64)


def unrolled_drum(steps):
    def f(start):
        height, speed, old = start.copy(), np.zeros_like(start), np.zeros_like(start)
        for step in [{"dt": 0.1 + 1e-3 * k} for k in range(steps)]:
            push = height[2:] - 2 * height[1:-1] + height[:-2]
            rise = speed[1:-1] / (1 + height[2:] * height[:-2])
            speed[1:-1] += step["dt"] * push - 0.05 * old[1:-1]
            height[1:-1] += step["dt"] * rise
            old[1:-1] = push
        return np.sum(height**2)

    return f


def test_nothing_is_recomputed_more_often_in_a_longer_program():
    short, long = (optimised(unrolled_drum(steps), np.ones(200)).size for steps in (15, 60))
    assert long < 4.6 * short


def long_formula(x):
    terms = [x]
    for step in [{"shift": 0.01 * k} for k in range(70)]:
        terms.append(np.sin(terms[-1] * x + step["shift"]) / (1 + x * x))
    return np.sum(sum(term * terms[-1] for term in terms))


@pytest.mark.parametrize("shape", [(1 << 18,), (300_007,), (5, 60_013), (601, 499)])
def test_values_that_cross_a_cut_take_a_tile_and_not_an_array(shape):
    x = np.ones(shape)
    recorded = debug.recorded(pyad.prepare_gradient(long_formula, x, backend="interpreted"))
    program = core.Program(recorded, vector_bytes=64)
    assert sum(bool(shape) for _, shape, _ in program.kernels) > 2
    assert program.arena_bytes < x.nbytes


def test_single_precision_sum_keeps_its_digits_over_many_tiles():
    x = np.full(1_000_003, 0.7, np.float32)
    prep = pyad.prepare_gradient(
        lambda scale, x: scale * long_formula(x), 1.0, x, backend="compiled", threads=1
    )
    assert "%total" in str(debug.optimised(prep))
    assert prep.gradient(1.0, x) == pytest.approx(x.size * float(long_formula(x[:1])), rel=1e-6)


@pytest.mark.parametrize("work", [core.Program, methodcaller("adjoint", [0], [0])])
def test_ctrl_c_stops_a_pipeline_part_way(work):
    prep = pyad.prepare_gradient(unrolled_drum(60), np.ones(200), backend="interpreted")
    run = partial(work, debug.recorded(prep))

    def passes_finished(*calls):
        log = core.PassLog(verifies=False, prints=False)
        outer = core.exchange_pass_log(log)
        try:
            list(map(methodcaller("__call__"), calls))  # no Python runs between them
        except KeyboardInterrupt:
            return len(log.entries), "interrupted"
        finally:
            core.exchange_pass_log(outer)
        return len(log.entries), "finished"

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert passes_finished(_thread.interrupt_main, run) == (0, "interrupted")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert passes_finished(run)[0] > 5

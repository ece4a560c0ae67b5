"""Sparsity patterns and generated NumPy source, on random IR, against the dense derivative."""

import itertools

import numpy as np
import pytest
from ir_emitter import Emitter
from ir_generator import Generator
from ir_reading import STEP, Reading, Unstable

from pyad import _core as core


def sample(seed):
    program = Generator(seed)
    wrt = [program.inputs.index(name) for name in program.wrt]
    rng = np.random.default_rng(seed)

    def draw():
        arrays = [np.array(rng.uniform(-1, 1, program.shapes[name])) for name in program.inputs]
        return [*arrays, np.array(rng.integers(2))]

    return Emitter(program).function, wrt, range(len(program.outputs)), draw, rng


def results_of(function, inputs):
    arena = core.Arena(core.Program(function))
    assert arena.run(core.FORWARD, inputs) == 0
    return [arena.result(k) for k in range(len(function.results))]


@pytest.mark.parametrize("seed", range(50))
def test_rows_depend_on_no_column_outside_their_pattern(seed):
    function, wrt, of, draw, rng = sample(seed)
    inputs = draw()
    row_starts, columns = function.pattern(wrt, of, inputs)
    sizes = [inputs[k].size for k in wrt]
    colours = core.colour_columns(row_starts, columns, sum(sizes))
    rows = np.split(columns, row_starts[1:-1])
    assert all(len(set(colours[row])) == len(row) for row in rows)
    for column in rng.integers(sum(sizes), size=5):
        unit = np.split(np.arange(sum(sizes)) == column, np.cumsum(sizes)[:-1])
        tangents = [part.reshape(inputs[k].shape) * np.array(1.0) for k, part in zip(wrt, unit)]
        slopes = results_of(function.tangent(wrt, of), inputs + [np.array(t) for t in tangents])
        # Not NaN: a matrix product that has overflowed spreads those even from zero tangents.
        moved = np.flatnonzero(np.concatenate([abs(s.ravel()) > 0 for s in slopes[len(of) :]]))
        assert all(column in rows[row] for row in moved)


def test_equal_fingerprints_mean_equal_patterns():
    repeats = changes = 0
    for seed in range(60):
        function, wrt, of, draw, _ = sample(seed)
        patterns = {}
        for _ in range(4):
            inputs = draw()
            fingerprint = int(results_of(function.fingerprinted(wrt, of), inputs)[-1])
            pattern = [a.tolist() for a in function.pattern(wrt, of, inputs)]
            repeats += fingerprint in patterns
            assert patterns.setdefault(fingerprint, pattern) == pattern
        changes += len(patterns) - 1
    assert repeats > 50 and changes > 10


def test_pattern_of_a_stencil_is_its_band():
    builder, i = core.Builder("stencil"), core.axis(0)
    x, y = builder.input("x", "float64", [5]), builder.result("y", "float64", [3])
    left, right = core.load(x, [i]), core.load(x, [core.affine(2, [(1, i)])])
    builder.assign([3], core.load(y, [i]), core.apply("multiply", left, right))
    row_starts, columns = builder.finish().pattern([0], [0], [np.zeros(5)])
    assert (row_starts.tolist(), columns.tolist()) == ([0, 2, 4, 6], [0, 2, 1, 3, 2, 4])


def is_stable(seed, inputs):
    program = Generator(seed)
    arrays = {name: np.array(x + 1j * STEP) for name, x in zip(program.inputs, inputs)}
    try:
        Reading(program, arrays, int(inputs[-1]))
    except Unstable:
        return False
    return True


@pytest.mark.parametrize("first", range(0, 80_000, 1000))
def test_source_gives_what_the_interpreter_gives(first):
    for seed in itertools.count(first):
        function, wrt, of, draw, rng = sample(seed)
        if is_stable(seed, inputs := draw()):
            break
    seeds = [np.array(rng.uniform(-1, 1, result.shape)) for result in function.results]
    arena = core.Arena(core.Program(function.adjoint(wrt, of)))
    assert arena.run(core.FORWARD, inputs + seeds) == arena.run(core.REVERSE, inputs + seeds) == 0

    namespace = {}
    exec(function.pullback_source(wrt, of), namespace)
    values, reverse = namespace["sweep"](*inputs)
    for k, got in enumerate(values + reverse(*seeds)):
        np.testing.assert_allclose(got, arena.result(k), rtol=1e-7, atol=1e-9)

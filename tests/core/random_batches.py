"""The random IR in batches, against a NumPy reading of each member.

python tests/core/random_batches.py FIRST_SEED COUNT [CONFIGURATION ...]
"""

import sys

import numpy as np
from fences import SIDES, fenced
from ir_emitter import Emitter
from ir_generator import Generator
from ir_reading import STEP, Reading, Unstable
from numpy.testing import assert_allclose
from random_ir import CONFIGURATIONS, checkpointing

from pyad import _core as core
from pyad import debug


def read_member(program, x, v, shortfall):
    """The outputs, and their slopes along `v`."""
    arrays = {name: np.array(a + 1j * STEP * v.get(name, 0)) for name, a in x.items()}
    Reading(program, arrays, shortfall)
    return [(arrays[name].real, arrays[name].imag / STEP) for name in program.outputs]


@debug.passes(verify=True)
def check(seed, configuration, *, of_directions):
    """Raise AssertionError if the core is wrong, and return whether the program could be judged.

    Either a derivative is batched in its directions, or a batch of inputs is differentiated.
    """
    program, rng = Generator(seed), np.random.default_rng(seed)
    function, is_forward = Emitter(program).function, seed % 5 < 2
    count = int(rng.choice([1, 2, 5, 8, 11]))
    mapped = [name for name in program.inputs if rng.random() < 0.5 and not of_directions]
    shortfalls = rng.integers(7, size=count if seed % 2 and not of_directions else ())
    wrt = [program.inputs.index(name) for name in program.wrt]
    outputs, first = range(len(program.outputs)), len(function.inputs)

    def draw(names, batched):
        shapes = {name: program.shapes[name] + (count,) * (name in batched) for name in names}
        return {name: fenced(rng.uniform(-1, 1, shapes[name]), side) for name in names}

    def member(arrays, k):
        return {n: a[..., k] if a.shape != program.shapes[n] else a for n, a in arrays.items()}

    side = SIDES[seed // 3 % 2]
    x = draw(program.inputs, mapped)
    v = draw(program.wrt, program.wrt if of_directions else mapped)
    seeds = list(draw(program.outputs, program.outputs).values())
    try:
        members = [
            read_member(program, member(x, k), member(v, k), int(shortfall))
            for k, shortfall in enumerate(np.broadcast_to(shortfalls, count))
        ]
    except Unstable:
        return False
    values, slopes = (
        [np.stack([found[j][part] for found in members], axis=-1) for j in outputs]
        for part in (0, 1)
    )

    if not of_directions:
        inputs = [program.inputs.index(name) for name in mapped] + [first - 1] * shortfalls.ndim
        function, _ = function.batched(count, inputs, outputs)
    if is_forward:
        function = function.tangent(wrt, outputs)
    else:
        function = function.adjoint(wrt, outputs, **checkpointing(seed // 5))
    derivatives = range(len(outputs), len(function.results))
    if of_directions:
        function, _ = function.batched(count, range(first, len(function.inputs)), derivatives)
        values = [value[..., 0] for value in values]

    arena = core.Arena(CONFIGURATIONS[configuration](function, fences=side if seed % 3 else ""))
    inputs = [*x.values(), np.array(shortfalls)]
    if is_forward:
        assert arena.run(core.FORWARD, [*inputs, *v.values()]) == 0
        for k, slope in zip(derivatives, slopes, strict=True):
            assert_allclose(arena.result(k), slope, rtol=1e-7, atol=1e-7)
    else:
        assert arena.run(core.FORWARD, inputs + [None] * len(seeds)) == 0
        assert arena.run(core.REVERSE, inputs + seeds) == 0
        got = sum(map(np.vdot, map(arena.result, derivatives), v.values()))
        assert_allclose(got, sum(map(np.vdot, seeds, slopes)), rtol=1e-7, atol=1e-7)
    for k, value in enumerate(values):
        assert arena.result(k).shape == value.shape
        assert_allclose(arena.result(k), value, rtol=1e-8, atol=1e-8)
    return True


def main(first, count, configurations):
    judged = failed = 0
    for seed in range(first, first + count):
        for configuration in configurations or CONFIGURATIONS:
            try:
                judged += check(seed, configuration, of_directions=seed % 7 < 2)
            except Exception as error:
                failed += 1
                print(seed, configuration, " ".join(str(error).split())[:200], flush=True)
    print(f"{judged} programs agreed, {failed} failed")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))

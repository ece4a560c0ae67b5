"""Random programs in the core's own IR, against a NumPy reading of them.

The reading runs on complex numbers, so one run gives the value and, by the complex step, an exact
directional derivative. To try many more than the suite does:

    python tests/core/random_ir.py FIRST_SEED COUNT [long | layouts | products] [CONFIGURATION ...]

With `long`, the programs are formulas that have to be cut into kernels and run in tiles. With
`layouts`, their arrays have many short rows, or are large and often transposed. With `products`,
many of their statements are matrix products.
"""

import sys
from functools import partial

import numpy as np
from fences import SIDES, fenced
from ir_emitter import Emitter
from ir_generator import Generator
from ir_reading import STEP, Reading, Unstable

from pyad import _core as core
from pyad import debug, jit


def compiled_for(vector_bytes=None, fma=True, **settings):
    """LLVM maps vectors of any width onto the host's."""

    def program(function, **options):
        width, has_fma = vector_bytes or jit.host().vector_bytes, fma and jit.host().fma
        return jit.linked(
            core.Program(function, vector_bytes=width, fma=has_fma, **settings, **options)
        )

    return program


CONFIGURATIONS = {
    "interpreted": core.Program,
    "fused": partial(core.Program, vector_bytes=64),
    "compiled": compiled_for(),
    "threaded": compiled_for(threads=3),
    "pieces": compiled_for(piece_size=40),
    "statements": compiled_for(piece_size=1),
    "threaded-pieces": compiled_for(threads=3, piece_size=40),
    "128-bit": compiled_for(16, fma=False),
    "256-bit": compiled_for(32),
    "512-bit": compiled_for(64),
}


def checkpointing(seed):
    """None, as a budget chooses, or on every loop whatever it saves."""
    if seed % 4 == 0:
        return {}
    if seed % 4 == 1:
        return {"budget": 4 ** (seed % 9), "open_loops": ("none", "outermost", "all")[seed % 3]}
    return {"budget": 0, "forced": (1 + seed // 4 % 2, 1 + seed // 8 % 3)}


@debug.passes(verify=True)
def check(seed, configuration, forward_mode=False, **kind):
    """Raise AssertionError if the core is wrong on this program; return how many runs compared."""
    program = Generator(seed, large=configuration.startswith("threaded"), **kind)
    function = Emitter(program).function
    wrt = [program.inputs.index(name) for name in program.wrt]
    outputs = range(len(program.outputs))
    if forward_mode:
        derived = function.tangent(wrt, outputs)
    else:
        derived = function.adjoint(wrt, outputs, **checkpointing(seed))
    # A fenced arena shares no slots, so a third of the programs keep the usual plan.
    side = SIDES[seed // 3 % 2]
    options = {"fences": side if seed % 3 else "", **({"direct_bytes": 0} if seed % 5 else {})}
    planned = CONFIGURATIONS[configuration](derived, **options)
    arena = core.Arena(planned)
    rng, compared = np.random.default_rng(seed), 0

    def draw(names):
        return {name: fenced(rng.uniform(-1, 1, program.shapes[name]), side) for name in names}

    for shortfall in (1, 0, 6):
        x, v = draw(program.inputs), draw(program.wrt)
        arrays = {name: np.array(a + 1j * STEP * v.get(name, 0)) for name, a in x.items()}
        try:
            Reading(program, arrays, shortfall)
        except Unstable:
            continue
        slopes = [arrays[name].imag / STEP for name in program.outputs]
        inputs = [*x.values(), np.array(shortfall)]
        extra = v if forward_mode else dict.fromkeys(program.outputs)
        assert arena.run(core.FORWARD, [*inputs, *extra.values()]) == 0
        if forward_mode:
            for k, slope in enumerate(slopes, len(outputs)):
                np.testing.assert_allclose(arena.result(k), slope, rtol=1e-7, atol=1e-7)
        for _ in range(0 if forward_mode else 2):  # the second finds the tape as the first left it
            seeds = list(draw(program.outputs).values())
            assert arena.run(core.REVERSE, inputs + seeds) == 0
            got = sum(np.vdot(arena.result(k), a) for k, a in enumerate(v.values(), len(outputs)))
            want = sum(map(np.vdot, seeds, slopes))
            np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-7)
        for k, name in enumerate(program.outputs):
            np.testing.assert_allclose(arena.result(k), arrays[name].real, rtol=1e-8, atol=1e-8)
        if forward_mode:
            check_direct_results(planned, arena, [core.FORWARD], [*inputs, *v.values()], side)
        else:
            check_direct_results(planned, arena, [core.FORWARD, core.REVERSE], inputs + seeds, side)
        compared += 1
    return compared


def check_direct_results(program, arena, entries, inputs, side):
    """Run the latest inputs again, with the results that allow it sent outside the arena."""
    expected = {k: arena.result(k) for k in program.direct_results}
    found = {k: fenced(np.full_like(result, np.nan), side) for k, result in expected.items()}
    for k, destination in found.items():
        arena.redirect(k, destination)
    for entry in entries:
        assert arena.run(entry, inputs) == 0
    arena.restore()
    np.testing.assert_equal(found, expected)


def main(first, count, configurations):
    compared = failed = 0
    kind = {name: name in configurations for name in ("long", "layouts", "products")}
    configurations = [name for name in configurations if name not in kind] or list(CONFIGURATIONS)
    for seed in range(first, first + count):
        for configuration in configurations:
            try:
                compared += check(seed, configuration, seed % 5 == 0, **kind)
            except Exception as error:
                failed += 1
                print(seed, configuration, " ".join(str(error).split())[:200], flush=True)
    print(f"{compared} runs agreed, {failed} programs failed")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))

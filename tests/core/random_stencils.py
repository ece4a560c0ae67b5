"""Random time loops of stencils, tiled for tiny caches, against the unfused interpreter.

Run `python tests/core/random_stencils.py FIRST COUNT [VECTOR_BYTES]` for more than the tests do.
With no vector width, the tiled program is interpreted, which is much quicker than compiling it.
"""

import contextlib
import dataclasses
import functools
import random
import re
import sys
import tempfile
from pathlib import Path
from runpy import run_path
from unittest import mock

import numpy as np
from fences import SIDES, fenced
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad import _core as core
from pyad import debug, jit

FIELDS = ("a", "b", "c")
OUTPUTS, WRT = ("final", "traces", "history", "total"), ("start", "medium", "wavelet", "rates")


class Writer:
    """Writes one function. Some have a dependence that forbids it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        pick = self.random.choice
        self.shape = pick(
            [
                (pick([self.random.randint(300, 700), 16 * self.random.randint(20, 40)]),),
                (self.random.randint(30, 60), pick([7, 16, 24, 29, 32, 40])),
                (self.random.randint(30, 60), pick([32, 40, 48])),
                (self.random.randint(24, 40), pick([4, 6]), pick([9, 32])),
            ]
        )
        self.steps, self.is_periodic = self.random.randint(7, 26), self.random.random() < 0.35
        self.margins = [(pick([0, 1, 1, 1, 2]), pick([0, 1, 1, 1])) for _ in self.shape]

    def field(self):
        return self.random.choice(FIELDS)

    def row(self):
        return self.random.randrange(4, self.shape[0] - 4)

    def point(self, row):
        return ", ".join([str(row), *(str(self.random.randrange(n)) for n in self.shape[1:])])

    def interior(self, *, is_shifted=False):
        slices = []
        for n, (before, after) in zip(self.shape, self.margins, strict=True):
            shift = self.random.randint(-before, after) if is_shifted else 0
            slices.append(f"{before + shift}:{n - after + shift}")
        return ", ".join(slices)

    def term(self):
        near, other = (f"{self.field()}[{self.interior(is_shifted=True)}]" for _ in range(2))
        return self.random.choice(
            [
                near,
                near,
                f"inner * {near}",
                f"rates[0] * {near}",
                f"{near} / (1 + {other} * {other})",
                f"np.where({other} > 0, {near}, 0.5 * {other})",
                f"wavelet[t] * {near}",
                f"clock * {near}",
            ]
        )

    def rolled(self):
        shifts = tuple(self.random.randint(-2, 2) for _ in self.shape)
        factor = self.random.choice(["medium", "rates[0]", f"np.where({self.field()} > 0, 1, 0.5)"])
        return f"np.roll({factor} * {self.field()}, {shifts}, {tuple(range(len(shifts)))})"

    def stencil(self):
        count = self.random.randint(1, 4)
        if self.is_periodic and self.random.random() < 0.7:
            total = " + ".join(self.rolled() for _ in range(count))
            return f"{self.field()}[...] = {0.9 / count} * ({total})"
        total = " + ".join(self.term() for _ in range(count))
        sign = self.random.choice(["=", "=", "+="])
        return f"{self.field()}[{self.interior()}] {sign} {0.6 / count} * ({total})"

    def companion(self):
        x, y, row = self.field(), self.field(), self.row()
        lines = [
            f"{x} *= 0.9",
            f"{x}[...] = 0.5 * ({x} + medium * {y})",
            f"{x}[0] = {x}[1]; {x}[-1] = {x}[-2]",
            f"{x}[:2] = 0.5 * {y}[1:3]; {x}[-2:] = rates[1] * {y}[-4:-2]",
            f"{x}[..., 0] = {y}[..., 1]; {x}[..., -1] *= rates[1]",
            f"{x}[{self.point(row)}] += wavelet[t]",
            f"{x}[{self.point('where[0]')}] += rates[1] * wavelet[t]",
            f"{x}[{row}] = 0.5 * {y}[{row + self.random.randint(-2, 2)}] * {x}[{row - 1}]",
            f"traces[t] = {x}[{row}]",
            f"traces[t] += {x}[where[1]]",
            f"history[t] = {x}",
            f"{x} += 0.1 * history[t - 1]",
            f"total += {x}[{self.point(row)}] ** 2",
            f"total += np.sum({x} * {y})",
            "clock = 0.9 * clock + 0.1 * rates[1]",
            f"{x} += 0.1 * medium[0] * {y}",
        ]
        return self.random.choice(lines)

    def obstacle(self):
        x, y = self.field(), self.field()
        lines = [
            f"{x}[0] = {y}[-2]",
            f"{x}[-1] = {y}[1]",
            f"{x}[...] = 0.5 * np.roll({y}, {self.row()}, axis=0)",
            f"{x}[1:] = 0.5 * np.roll({y}[1:], 1, axis=0)",
            f"{x}[...] = 0.5 * ({x} + {y}[::-1])",
            f"{x} += 0.1 * {y}[{self.row()}]",
            f"{x} *= 1 / (1 + np.max({y} * {y}))",
            f"clock = 0.5 * {x}[{self.point(self.row())}]",
            f"{x}[t] += wavelet[t]",
            f"{x}[where] += 0.1 * {y}[where[::-1]]",
            f"{x}[where[0]] = 0.5 * {y}[where[1]]",
            f"{x}[:-1:2] = 0.5 * {y}[1::2]",
        ]
        return self.random.choice(lines)

    def source(self):
        count, pick = self.random.randint, self.random.choice
        body = [self.stencil() for _ in range(count(1, 2))]
        body += [self.companion() for _ in range(count(0, 3))]
        body += [self.obstacle() for _ in range(self.random.random() < 0.25)]
        body += pick([[], [], ["a, b = b, a"], ["a, b, c = b, c, a"]])
        self.random.shuffle(body)
        steps = pick([self.steps, self.steps, "steps[0]"])
        trips = pick([f"range({steps})", f"range({steps})", f"range({steps} - 1, -1, -1)"])
        lines = [
            "def f(final, traces, history, total, start, medium, wavelet, rates, where, steps):",
            "    a, b, c = start.copy(), start * medium, 0.5 - start",
            f"    inner, clock = medium[{self.interior()}] * rates[1], rates[0]",
            f"    for t in {trips}:",
            *(f"        {line}" for line in body),
            "    final[...] = a + 2 * b + 3 * c",
        ]
        return "import numpy as np\n" + "\n".join(lines) + "\n"

    def arguments(self, rng):
        shape, steps = self.shape, self.steps
        outputs = [np.zeros(s) for s in (shape, (steps, *shape[1:]), (steps, *shape), ())]
        inputs = [rng.uniform(-1, 1, s) for s in (shape, shape, steps, 2)]
        return [*outputs, *inputs, rng.integers(0, shape[0], 2), np.array([steps - 1])]


@contextlib.contextmanager
def tiny_caches(own, vector_bytes=None, fences=""):
    """Programs are tuned for `own` bytes of cache, and interpreted if there is no vector width."""
    program = functools.partial(core.Program, caches=(own, 4 * own), fences=fences)
    target = dataclasses.replace(jit.host(), vector_bytes=vector_bytes or 64)
    with (
        mock.patch.object(core, "Program", program),
        mock.patch.object(jit, "host", lambda: target),
        mock.patch.object(jit, "linked", jit.linked if vector_bytes else lambda program: program),
    ):
        yield


def tiled_loops(prep):
    return len(re.findall(r"%trips\S* = ", str(debug.optimised(prep))))


def check(seed, folder, vector_bytes=None):
    """Compare one function's values and derivatives, and return how many loops were tiled."""
    writer, rng, side = Writer(seed), np.random.default_rng(seed), SIDES[seed % 2]
    path = Path(folder) / f"stencil_{seed}.py"
    path.write_text(writer.source())
    f, args = run_path(str(path))["f"], writer.arguments(rng)
    is_reverse = seed % 5 != 0
    directions = tuple(rng.normal(size=a.shape) for a in (args[:4] if is_reverse else args[4:8]))

    def run(**options):
        mine = [fenced(a, side) for a in args]
        prepare = pyad.prepare_pullback if is_reverse else pyad.prepare_pushforward
        prep = prepare(f, *mine, outputs=OUTPUTS, wrt=WRT, **options)
        if is_reverse:
            return prep, mine[:4], prep.value_and_pullback(*mine, seed=directions)[1]
        return prep, mine[:4], prep.value_and_pushforward(*mine, tangent=directions)[1]

    _, values, derivatives = run(backend="interpreted")
    own = args[0].nbytes * writer.random.choice([1, 2, 3, 4]) // 2
    with tiny_caches(own, vector_bytes, side):
        prep, tiled_values, tiled_derivatives = run(backend="compiled", threads=1)
    for found, expected in zip(tiled_values[:3], values, strict=False):
        assert_array_equal(found, expected, err_msg=path.read_text())
    for found, expected in zip(
        [tiled_values[3], *tiled_derivatives], [values[3], *derivatives], strict=True
    ):
        slack = 1e-11 * np.abs(expected).max()
        assert_allclose(found, expected, rtol=0, atol=slack, err_msg=path.read_text())
    return tiled_loops(prep)


if __name__ == "__main__":
    first, count, *width = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        tiled = [check(seed, folder, *width) for seed in range(first, first + count)]
    print(f"All agree, and {np.count_nonzero(tiled)} of {count} have a tiled loop.")

"""Generated code stays inside its arrays: each one here touches a guard page."""

import dataclasses
import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from check import check_case
from fences import SIDES, fenced
from programs import NAMES, load

import pyad.call.plan.plans  # noqa: F401  (its annotations need the real `Program`)
from pyad import _core as core

OVERRUN = """
import sys
import numpy as np
from fences import fenced
from pyad import _core as core, jit

side, victim = sys.argv[1:]
builder, i = core.Builder("overrun"), core.axis(0)
x, y = builder.input("x", "float64", [9]), builder.result("y", "float64", [9])
shifted = core.affine(core.load(builder.input("shift", "int64")), [(1, i)])
to, source = (i, shifted) if victim == "argument" else (shifted, i)
builder.assign([9], core.load(y, [to]), core.apply("negative", core.load(x, [source])))
arena = core.Arena(jit.linked(core.Program(builder.finish(), vector_bytes=32, fences=side)))
for shift in (0, -1 if side == "before" else 1):
    arena.run(core.FORWARD, [fenced(np.ones(9), side), np.array(shift)])
    print("survived", shift, flush=True)
"""


@pytest.mark.parametrize("victim", ["argument", "arena"])
@pytest.mark.parametrize("side", SIDES)
def test_one_element_too_far_is_caught(side, victim):
    command = [sys.executable, "-c", OVERRUN, side, victim]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)
    assert (done.stdout, done.returncode != 0) == ("survived 0\n", True)


@pytest.mark.parametrize("name", NAMES)
def test_whole_programs_stay_inside_their_arrays(name, monkeypatch):
    side, case = SIDES[NAMES.index(name) % 2], load(name)
    monkeypatch.setattr(
        core, "Program", functools.partial(core.Program, fences=side, direct_bytes=0)
    )

    def make_args(rng):
        # Views keep their places, for they may share memory on purpose.
        args = case.make_args(rng)
        bases = [a.base for a in args if isinstance(a, np.ndarray)]
        return [
            fenced(a, side)
            if type(a) is np.ndarray and a.base is None and not any(a is b for b in bases)
            else a
            for a in args
        ]

    check_case(dataclasses.replace(case, make_args=make_args), draws=(0,))

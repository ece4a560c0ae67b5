"""The random programs in several directions at once, against one direction at a time.

    python tests/helpers/random_directions.py FIRST_SEED COUNT

Directions are batched wherever they can be, whether or not that is faster. `random_programs`
checks the single ones.
"""

import copy
import sys
import warnings
from functools import partial
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose
from random_programs import Program, Setting
from seed_sweep import sweep_seeds

import pyad
from pyad import jit
from pyad.call.plan import batching

MODES = "pullback", "pushforward", "pullback", "hessian", "sparse"


def _derivatives(program, mode, count, options):
    """A prep, and a function of the arguments that gives its derivatives, together and singly."""
    f, args = program.f, program.arguments()
    directions = [(program.vector(), program.number()) for _ in range(count)]
    outputs = {"outputs": ("y", "return")}
    if mode == "pullback":
        prep = pyad.prepare_pullback(f, *args, **outputs, **options)
        return prep, partial(prep.pullback, seeds=directions), prep.pullback, "seed", directions
    if mode == "hessian":
        prep, single = (
            make(f, *args, **options) for make in (pyad.prepare_hessian, pyad.prepare_hvp)
        )
        return prep, _times(prep.hessian, directions), single.hvp, "tangent", directions
    single = prep = pyad.prepare_pushforward(f, *args, **outputs, **options)
    together = partial(prep.pushforward, tangents=directions)
    if mode == "sparse":
        prep = pyad.prepare_jacobian(f, *args, sparse=True, **outputs, **options)
        together = _times(prep.jacobian, directions)
    return prep, together, single.pushforward, "tangent", directions


def _times(matrix, directions):
    columns = np.array([np.append(*direction) for direction in directions]).T
    return lambda *args: (matrix(*args) @ columns).T


def check(seed, backend=None):
    """Raise if program `seed` comes out wrong. Gives the way in which its directions ran."""
    setting = Setting.of(seed, "interpreted")._replace(is_limited=False)
    program, mode, count = Program(seed, setting), MODES[seed % 5], (3, 11, 19)[seed % 3]
    options = {"wrt": ("x", "p"), "backend": backend or ("interpreted", "compiled")[seed % 2]}
    link = jit.linked if backend else lambda program: program  # so that it is interpreted, fused
    rounding = 1e-9 if setting.dtype is np.float64 else 1e-3
    with (
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(jit, "linked", link),
        mock.patch.object(batching, "LEAST_GAIN", 0),
    ):
        prep, together, single, keyword, directions = _derivatives(program, mode, count, options)
        for _ in range(2):
            args = program.arguments()
            found = [np.hstack(row) for row in together(*copy.deepcopy(args))]
            wanted = [np.hstack(single(*copy.deepcopy(args), **{keyword: v})) for v in directions]
            assert_allclose(found, wanted, rtol=0, atol=rounding * (1 + np.abs(wanted).max()))
        return "singly" if "run one at a time" in prep.explain() else "together"


if __name__ == "__main__":
    sys.exit(sweep_seeds(check, int(sys.argv[1]), int(sys.argv[2])))

"""The random programs under `vmap`, against a loop over the members.

    python tests/helpers/random_vmaps.py FIRST_SEED COUNT

Values, writes and effects are compared with plain NumPy. Gradients, of the batch or in it, are
compared with those of each member alone, which `random_programs` checks.
"""

import copy
import functools
import sys
import warnings
from types import SimpleNamespace
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose
from random_programs import Program, Setting
from seed_sweep import sweep_seeds

import pyad
from pyad import jit

close = functools.partial(assert_allclose, rtol=1e-7, atol=1e-7)


def member(f, y, x, p, u, s, n):
    """A number that depends on all that the program leaves behind."""
    state = SimpleNamespace(u=u, s=float(s))
    return f(y, x, float(p), state, int(n)) + np.sum(np.sin(y) + x * state.u) + state.s


def check(seed):
    """Raise if program `seed` comes out wrong. Gives the way in which it ran."""
    setting = Setting.of(seed, "interpreted")._replace(dtype=np.float64, is_limited=False)
    program, count = Program(seed, setting), (2, 5, 9)[seed % 3]
    f, plain = (functools.partial(member, g) for g in (program.f, program._plain))
    # With `linked` patched, the interpreter runs what would have been compiled.
    options = {"backend": "compiled" if seed % 2 else "interpreted"}

    def draw():
        rows = (program.arguments() for _ in range(count))
        columns = zip(*((y, x, p, s.u, s.s, n) for y, x, p, s, n in rows), strict=True)
        return [np.array(column) for column in columns]

    def slopes_in(*args):
        return pyad.vmap(lambda *one: pyad.gradient(f, *one, wrt=(1, 2)))(*args)

    def total(*args):
        return pyad.vmap(f)(*args).sum()

    with warnings.catch_warnings(action="ignore"), mock.patch.object(jit, "linked", lambda x: x):
        batch, args = pyad.vmap(f, **options), draw()
        given, wanted = copy.deepcopy(args), copy.deepcopy(args)
        try:
            found = batch(*given)
        except pyad.MutationError:
            assert "SHARED" in program.source
            return "refused"
        close(found, [plain(*one) for one in zip(*wanted, strict=True)])
        for got, want in zip(given, wanted, strict=True):
            close(got, want)
        reported, expected = program.reports()
        assert reported == expected, "the effects differ"

        is_serial = "the whole function" in batch.explain()
        members = list(zip(*args, strict=True))
        alone = pyad.prepare_gradient(f, *members[0], wrt=(1, 2), backend="interpreted")
        slopes = [copy.deepcopy(alone.gradient(*one)) for one in members]
        if seed % 5 < 2 and not is_serial:
            found = pyad.preallocate(slopes_in, *args, **options)(*copy.deepcopy(args))
        else:
            found = pyad.prepare_gradient(total, *args, wrt=(1, 2), **options).gradient(*args)
        for got, want in zip(found, zip(*slopes, strict=True), strict=True):
            close(got, want)
    return "member by member" if is_serial else "together"


if __name__ == "__main__":
    sys.exit(sweep_seeds(check, int(sys.argv[1]), int(sys.argv[2])))

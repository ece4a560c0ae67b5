"""Every elementwise function at its special points, in both modes and to second order."""

import cmath
import math
import re

import numpy as np
import pytest
from operation_listing import implemented
from scipy import special
from special_points import ROWS
from special_points.judging import faults

from pyad.polyfills.distributions import _FAMILIES

# They give bools or integers, are not elementwise, or have their rows in `math` and `special`.
WITHOUT_A_ROW = re.compile(
    r"is.*|logical_.*|bitwise_.*|invert|.*_shift|(not_)?equal|(less|greater)(_equal)?|signbit"
    r"|matmul|matvec|vecdot|vecmat|divmod|modf|frexp"
)


@pytest.mark.parametrize("name", ROWS)
def test_in_double_precision(name):
    assert faults(ROWS[name]) == []


# The others work in double precision, or in the same formulas as these.
@pytest.mark.parametrize("name", [n for n in ROWS if re.match(r"(numpy|special)\.\w+$", n)])
def test_in_single_precision(name):
    assert faults(ROWS[name], np.float32) == []


# What has machine code of its own, or is expanded before it is compiled.
INLINE = (
    """divide power exp exp2 expm1 log log2 log10 log1p logaddexp hypot sin cos tan arcsin arccos
arctan arctan2 sinh cosh tanh sinc""".split()
    + ["power -0.5", "power 1.5"]
)


@pytest.mark.parametrize("name", INLINE)
def test_compiled(name):
    assert faults(ROWS[f"numpy.{name}"], backend="compiled") == []


@pytest.mark.parametrize("module", [np, special, math, cmath], ids=lambda module: module.__name__)
def test_every_supported_function_has_a_row(module):
    prefix = module.__name__.rpartition(".")[2] + "."
    names = [name.split()[0].removeprefix(prefix) for name in ROWS if name.startswith(prefix)]
    covered = [getattr(module, name) for name in names] + [np.sinc]
    functions = [getattr(module, name) for name in implemented(module)]
    missing = {
        function.__name__
        for function in functions
        if function not in covered and (module is not np or isinstance(function, np.ufunc))
    }
    assert not {name for name in missing if not WITHOUT_A_ROW.fullmatch(name)}


def test_every_distribution_has_a_row():
    assert {name.split(".")[1] for name in ROWS if name.startswith("stats.")} == set(_FAMILIES)

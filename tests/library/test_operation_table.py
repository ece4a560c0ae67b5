"""Every operation gives NumPy's value, type and shape, and the derivative of that value."""

import functools
import itertools

import pytest
from operation_checker import (
    MODES,
    VARIANTS,
    check_lines,
    expectations,
    lines_of,
    without_llvm_optimisation,
)
from operation_table import TABLE

# The other groups are written over the operations in these.
BASIC = ["arithmetic", "ufuncs", "python numbers", "views", "indexing", "reductions", "products"]
_TURNS = list(itertools.product(MODES, VARIANTS))


@functools.cache
def cases(group, variant):
    return expectations(lines_of(TABLE[group]), variant)


def check_in_turn(group, backend):
    """Each line gets one mode and variant. Running `operation_checker.py` gives each all."""
    lines, start = lines_of(TABLE[group]), list(TABLE).index(group)
    for k, line in enumerate(lines):
        mode, variant = _TURNS[4 * (start + k) % len(_TURNS)]
        chosen = [case for case in cases(group, variant) if case.line == line]
        check_lines(chosen or [cases(group, "float64")[k]], backend, mode)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("group", TABLE)
def test_interpreted(group, variant):
    check_lines(cases(group, variant), "interpreted", "pullback")


@pytest.mark.parametrize(("mode", "variant"), [("pushforward", "complex"), ("hvp", "float64")])
@pytest.mark.parametrize("group", TABLE)
def test_interpreted_in_other_modes(group, mode, variant):
    check_lines(cases(group, variant), "interpreted", mode)


@pytest.mark.parametrize("group", BASIC)
def test_compiled(group):
    check_in_turn(group, "compiled")


@pytest.mark.parametrize("group", [group for group in TABLE if group not in BASIC])
def test_compiled_compositions(group):
    with without_llvm_optimisation():
        check_in_turn(group, "compiled")


@pytest.mark.parametrize("group", TABLE)
def test_dynamic(group):
    check_lines(cases(group, "float64"), "dynamic", "pushforward")

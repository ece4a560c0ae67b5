"""Every operation gives NumPy's value, type and shape, and the derivative of that value."""

import functools

import pytest
from operation_checker import VARIANTS, check_lines, expectations, lines_of
from operation_table import TABLE


@functools.cache
def cases(group, variant):
    return expectations(lines_of(TABLE[group]), variant)


def check_compiled(lines):
    for start in range(0, len(lines), 3):  # LLVM is quicker on several small functions
        check_lines(lines[start : start + 3], "compiled", forward=False)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("group", TABLE)
def test_interpreted(group, variant):
    check_lines(cases(group, variant), "interpreted", forward=variant in ("float64", "complex"))


@pytest.mark.parametrize("group", TABLE)
def test_compiled(group):
    check_compiled(cases(group, "float64"))


# The other groups are written over the operations in these.
@pytest.mark.parametrize("group", ["arithmetic", "ufuncs", "reductions", "products"])
def test_compiled_in_float32(group):
    check_compiled(cases(group, "float32"))


@pytest.mark.parametrize("group", TABLE)
def test_dynamic(group):
    check_lines(cases(group, "float64"), "dynamic", forward=False)

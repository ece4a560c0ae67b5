"""Every operation gives NumPy's value, type and shape, and the derivative of that value."""

import functools

import pytest
from operation_checker import VARIANTS, check_lines, expectations, lines_of
from operation_table import TABLE

from pyad import jit

# The other groups are written over the operations in these.
BASIC = ["arithmetic", "ufuncs", "python numbers", "views", "indexing", "reductions", "products"]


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


@pytest.fixture
def without_llvm_optimisation(monkeypatch, tmp_path):
    """All of pyad's own passes and code generation still run, in a quarter of the time."""
    llvm, host = jit._llvm(), jit.host()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=host.cpu, features=host.features, opt=0, reloc="pic", codemodel="small"
    )
    monkeypatch.setenv("PYAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "_machine", lambda target: machine)
    monkeypatch.setattr(jit, "_optimised", lambda text, target: llvm.parse_assembly(text))


@pytest.mark.parametrize("group", BASIC)
def test_compiled(group):
    check_compiled(cases(group, "float64"))


@pytest.mark.parametrize("group", [group for group in TABLE if group not in BASIC])
@pytest.mark.usefixtures("without_llvm_optimisation")
def test_compiled_compositions(group):
    check_lines(cases(group, "float64"), "compiled", forward=False)


@pytest.mark.parametrize("group", ["arithmetic", "ufuncs", "reductions", "products"])
def test_compiled_in_float32(group):
    check_compiled(cases(group, "float32"))


@pytest.mark.parametrize("group", TABLE)
def test_dynamic(group):
    check_lines(cases(group, "float64"), "dynamic", forward=False)

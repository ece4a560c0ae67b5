"""The package loads its names on first use, and tells type checkers the same ones."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import pyad


def printed_by(source):
    command = [sys.executable, "-c", source]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def test_importing_and_listing_load_nothing():
    loaded = printed_by("import sys, pyad; dir(pyad); print(*sys.modules)")
    assert [name for name in loaded if name.startswith(("pyad", "numpy", "llvmlite"))] == ["pyad"]


def test_submodules_are_attributes():
    source = "import pyad; print(pyad.errors.PyadError.__name__, pyad.testing.__name__)"
    assert printed_by(source) == ["PyadError", "pyad.testing"]


def test_a_name_may_first_be_used_while_recording():
    source = (
        "import pyad\n"
        "f = lambda x: x * pyad.stop_gradient(x) + pyad.gradient(lambda y: y**3, x)\n"
        "prep = pyad.prepare_gradient(f, 1.0, backend='interpreted')\n"
        "print(prep.gradient(2.0), prep.stats.recordings)"
    )
    assert printed_by(source) == ["14.0", "1"]


@pytest.mark.parametrize("name", ["missing", "__wrapped__", "errors.PyadError", ""])
def test_other_names_are_missing(name):
    assert not hasattr(pyad, name)


def test_the_stub_lists_the_public_names():
    stub = ast.parse(Path(pyad.__file__).with_suffix(".pyi").read_text("utf-8"))
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    declared = {alias.asname: node.module for node in imports for alias in node.names}
    assert sorted(declared) == pyad.__all__ and set(declared) <= set(dir(pyad))
    for name, module in declared.items():
        assert getattr(pyad, name) is getattr(sys.modules[module], name)

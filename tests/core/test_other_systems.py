"""Code for Windows and for macOS on Arm, which any host can compile but only they can run."""

import os
import platform
import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from ir_emitter import Emitter
from ir_generator import Generator

import pyad
from pyad import _core as core
from pyad import jit

WINDOWS = jit.Target("x86_64-pc-windows-msvc", "haswell", "", 32, True)
OLD_WINDOWS = jit.Target("x86_64-pc-windows-msvc", "x86-64", "", 16, False)
MAC = jit.Target("arm64-apple-darwin23.0.0", "apple-m1", "", 16, True)

# What each system's own libraries export, of the routines that LLVM calls unasked.
MEMORY = {"memcpy", "memmove", "memset"}
ROUNDING = {name + kind for name in ("ceil", "floor", "rint", "trunc") for kind in ("", "f")}
SUPPLIED = {
    WINDOWS: MEMORY | {"__chkstk"},
    OLD_WINDOWS: MEMORY | ROUNDING | {"__chkstk"},
    MAC: MEMORY | {"bzero", "memset_pattern16"},
}


def mixture(a, b):
    product = a @ b.T
    wave = np.sin(product) * np.cos(product)
    return np.sum(wave + np.floor(a[0, 0]) * np.arcsinh(product) ** 0.3)


def assembly_for(target, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        llvm.Target.from_triple(target.triple)
    except RuntimeError:
        pytest.skip(f"this llvmlite has no code generator for {target.triple}")
    programs = []
    monkeypatch.setattr(jit, "host", lambda: target)
    monkeypatch.setattr(jit, "linked", lambda program: programs.append(program) or program)
    pyad.prepare_gradient(mixture, np.ones((40, 200)), np.ones((40, 200)), backend="compiled")
    programs += [
        jit.plan_for(Emitter(Generator(seed)).function.adjoint([0, 1], [0]), True)
        for seed in range(2)
    ]
    return "".join(map(jit.assembly, programs))


@pytest.mark.parametrize("target", SUPPLIED, ids=lambda target: target.cpu)
def test_code_calls_only_the_runtime_and_what_the_system_supplies(target, monkeypatch):
    code = assembly_for(target, monkeypatch)
    if target is MAC:
        named, prefix = re.findall(r"\bbl?\s+_([\w.]+)", code), "_"
    else:
        named, prefix = re.findall(r"movabsq\s+\$([a-z_][\w.]*)", code), ""
        assert "__chkstk" in named  # The product's panel takes more than a page of the stack.
        assert not re.search(r"\(%rip\)|callq\s+\w|_fltused", code)  # Nothing need be near.
    outside = set(named) - set(re.findall(rf"^{prefix}([\w.]+):", code, re.MULTILINE))
    assert "pyad_arcsinh_float64" in outside
    assert outside - core.runtime_symbols().keys() <= SUPPLIED[target]


FAR_RUNTIME = """
import llvmlite.binding as llvm
import numpy as np
import pyad
from pyad import _core

# Windows maps modules terabytes above the heap.
far = {name: address - 2**40 for name, address in _core.runtime_symbols().items()}
_core.runtime_symbols = lambda: far
llvm.get_process_triple = lambda: "x86_64-pc-windows-msvc"
pyad.prepare_gradient(lambda x: np.sin(x).sum(), np.ones(100))
"""


@pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() != "x86_64", reason="imitates Windows on x86-64"
)
def test_code_for_windows_links_to_a_runtime_that_is_far_away(tmp_path):
    environment = os.environ | {"PYAD_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", FAR_RUNTIME]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:400]

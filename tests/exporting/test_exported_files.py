"""The files of `pyad.export`, with C, C++ and Fortran compilers."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from exported_library import run, tool

import pyad
from pyad.exporting.archive import Member, archive, object_files

EXAMPLE = Path(__file__).parents[2] / "examples" / "exporting"
STRICT = "-Wall", "-Wextra", "-Werror"
X, STATE = np.ones(3), np.zeros(3)


def prepare(f, *args):
    return pyad.prepare_gradient(f, *args, backend="interpreted")


def test_example_from_c_and_from_fortran(tmp_path):
    run(tmp_path, sys.executable, EXAMPLE / "rod.py", ".")
    c = "-std=c99", "-pedantic", EXAMPLE / "main.c", "-I.", "librod.a", "-lm"
    run(tmp_path, tool("cc"), *STRICT, *c, "-o", "c")
    fortran = "-std=f2008", "rod.f90", EXAMPLE / "main.f90", "librod.a"
    run(tmp_path, tool("gfortran"), *STRICT, *fortran, "-o", "fortran")
    for program in "c", "fortran":
        printed = run(tmp_path, tmp_path / program)
        assert printed.startswith("nu = 0.3000\n`diffuse` raises") and "rod.py:" in printed


TWO = r"""
#include <stdio.h>
#include <stdlib.h>
#include "a.h"
#include "b.h"
int main(void) {
  double x[3] = {1, 2, 3}, da[3], db[3];
  void* work = malloc(a_work_bytes() + b_work_bytes());
  if (a_pullback(work, x, 0, da, 1) || b_pullback(work, x, 0, db, 1)) return 1;
  printf("%g %g", da[2], db[2]);
}
"""


def test_two_libraries_link_together_even_whole(tmp_path):
    pyad.export(prepare(lambda x: np.sum(np.cbrt(x) ** 6), X), tmp_path, X, name="a")
    pyad.export(prepare(lambda x: np.sum(np.cbrt(x) ** 9), X), tmp_path, X, name="b")
    (tmp_path / "main.c").write_text(TWO)
    libraries = ["liba.a", "libb.a"]
    whole = ["-Wl,--whole-archive", *libraries, "-Wl,--no-whole-archive"]
    for linked in [libraries, whole][: 1 + (sys.platform == "linux")]:
        run(tmp_path, tool("cc"), "main.c", *linked, "-lm", "-o", "main")
        assert run(tmp_path, tmp_path / "main") == "6 27"


def test_awkward_names_and_text_compile_in_every_language(tmp_path):
    def f(double, Double, work, I, c_double, double_out, _, é, table, size_t, text):  # noqa: E741
        assert double[0] > 0, '"\\ %s'
        return np.sum(double * Double * work * I * c_double * double_out * _ * é) + len(text)

    f.__name__ = f.__qualname__ = "*/ ??/\n#error \\"
    keys = "*/ /*", "a" * 200, "a" * 201, "\n!$omp \\", "\udcff", 3
    args = *(X.copy() for _ in range(8)), dict.fromkeys(keys, 1.0), 2, "*/\n#error"
    name = "N" * 50
    prep = pyad.prepare_gradient(f, *args, wrt=(0, 1, 8), backend="interpreted")
    pyad.export(prep, tmp_path, *args, name=name)
    (tmp_path / "user.c").write_text(f'#include <complex.h>\n#include "{name}.h"\n')
    run(tmp_path, tool("cc"), *STRICT, "-std=c99", "-fsyntax-only", "user.c")
    run(tmp_path, tool("c++"), *STRICT, "-x", "c++", "-fsyntax-only", f"{name}.h")
    run(tmp_path, tool("gfortran"), *STRICT, "-std=f2003", "-cpp", "-fopenmp", "-c", f"{name}.f90")


def test_exporting_again_gives_the_same_bytes(tmp_path):
    for folder in "first", "second":
        x, w = np.ones((2, 3))
        pyad.export(prepare(lambda x, w: x @ w + X[0], x, w), tmp_path / folder, x, w, name="dot")
    for path in (tmp_path / "first").iterdir():
        assert path.read_bytes() == (tmp_path / "second" / path.name).read_bytes()


@pytest.mark.parametrize("is_bsd", [False, True])
def test_archives_are_read_back(is_bsd):
    members = [Member(b"12345678", ["f", "g"]), Member(b"abcdefgh" * 3, ["h"])]
    written = archive(members, "stem", is_bsd=is_bsd)
    assert list(object_files(written)) == [member.code for member in members]


@pytest.mark.parametrize("name", ["", "2d", "a-b", "../rod", "int", "é", "rod\n", "a" * 51, "pyad"])
def test_name_must_be_an_identifier(name, tmp_path):
    with pytest.raises(ValueError, match="`name="):
        pyad.export(prepare(np.sum, X), tmp_path, X, name=name)


def opaque(a):
    return a


pyad.rule(opaque)(lambda config, a: (a, lambda d: (d,)))


def prints(x):
    print("never")
    return x.sum()


def writes_a_global(x):
    STATE[:] = x


@pytest.mark.parametrize(
    ("make", "options", "error", "text"),
    [
        (lambda: prepare(prints, X), {}, pyad.UnsupportedError, r'(?s)effects.*print\("never"\)'),
        (lambda: prepare(lambda x: opaque(x).sum(), X), {}, pyad.UnsupportedError, r"line \d+"),
        (lambda: prepare(lambda x: x @ X, X), {}, pyad.UnsupportedError, "`X`.*shares memory"),
        (lambda: pyad.preallocate(writes_a_global, X), {}, pyad.UnsupportedError, "writes `STATE`"),
        (lambda: prepare(np.sum, X), {"cpu": "z80"}, ValueError, "`cpu='z80'`"),
        (lambda: np.sum, {}, TypeError, "prepare_pushforward"),
    ],
)
def test_refusals_leave_no_files(make, options, error, text, tmp_path, capsys):
    with pytest.raises(error, match=text):
        pyad.export(make(), tmp_path / "new", X, name="f", **options)
    assert not os.listdir(tmp_path) and not capsys.readouterr().out


def test_failure_while_writing_leaves_the_old_files(tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if Path(target).name == "f.f90":
            raise OSError("the disk is full")
        real(source, target)

    (tmp_path / "f.h").write_text("old")
    monkeypatch.setattr(os, "replace", replace)
    for folder in tmp_path, tmp_path / "new" / "deeper":
        with pytest.raises(OSError, match="full"):
            pyad.export(prepare(np.sum, X), folder, X, name="f")
    assert os.listdir(tmp_path) == ["f.h"] and (tmp_path / "f.h").read_text() == "old"

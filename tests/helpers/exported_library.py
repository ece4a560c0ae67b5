"""Building an exported library, and calling it by the prototypes in its header."""

import ctypes
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import pyad

OK, RAISED, STALE, OVERLAP, BAD_POINTER = range(0, -5, -1)
_BY_VALUE = {
    "double": ctypes.c_double,
    "float": ctypes.c_float,
    "int64_t": ctypes.c_int64,
    "int8_t": ctypes.c_int8,
    "int": ctypes.c_int,
    "bool": ctypes.c_bool,
}
_MARGIN = 256


def tool(name):
    if not (path := shutil.which(name)) or sys.platform == "win32":
        pytest.skip(f"needs {name}")
    return path


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def needs_lapack(folder):
    (folder / "empty.c").write_text("int main(void) { return 0; }")
    command = [tool("cc"), "empty.c", "-llapack", "-o", "empty"]
    if subprocess.run(command, cwd=folder, capture_output=True).returncode:
        pytest.skip("needs LAPACK")


class Library:
    """Each call gets a misaligned work array that is full of junk, between margins."""

    def __init__(self, prep, folder, *args, name="lib", link=(), **options):
        pyad.export(prep, folder, *args, name=name, **options)
        (folder / "user.c").write_text(f'#include "{name}.h"\nvoid* used = (void*){name}_forward;')
        strict = ["-Wl,--no-undefined"] * (sys.platform == "linux")
        sources = "user.c", f"lib{name}.a", *link, "-lm"
        run(folder, tool("cc"), "-shared", "-fPIC", *strict, *sources, "-o", f"{name}.so")
        self.header = (folder / f"{name}.h").read_text()
        self._name, self._c = name, ctypes.CDLL(str(folder / f"{name}.so"))
        self.work_bytes = self._function("work_bytes", ctypes.c_size_t)()

    def parameters(self, kind):
        listed = re.search(rf"^int64_t {self._name}_{kind}\((.*?)\);", self.header, re.S | re.M)[1]
        return [" ".join(parameter.split()) for parameter in listed.split(",")]

    def call(self, kind, *values, work=None):
        memory = np.full(self.work_bytes + 2 * _MARGIN + 1, 0xFF, np.uint8)
        given = [memory[_MARGIN + 1 :] if work is None else work, *values]
        arguments = [
            ctypes.c_void_p(None if value is None else value.ctypes.data)
            if "*" in parameter
            else _BY_VALUE[parameter.split()[0]](value)
            for parameter, value in zip(self.parameters(kind), given, strict=True)
        ]
        status = self._function(kind, ctypes.c_int64)(*arguments)
        assert (memory[: _MARGIN + 1] == 0xFF).all() and (memory[-_MARGIN:] == 0xFF).all()
        return status

    def message(self, status):
        return self._function("message", ctypes.c_char_p)(ctypes.c_int64(status)).decode()

    def _function(self, kind, result):
        function = getattr(self._c, f"{self._name}_{kind}")
        function.restype = result
        return function

"""Source is matched with its bytecode, and followed, on each version of Python."""

import dataclasses
import inspect
import runpy
import sys
from pathlib import Path
from types import CodeType

import numpy as np
import pytest
from recording_checks import check_staged

from pyad.record.syntax import rewritten

# Each gives a `step`, after the version that first has its syntax or its scoping.
STEPS = {
    "keywords of an imported function": (11, "def step(x): return np.roll(x, shift=1) * x"),
    "a comprehension's variable hides another": (
        11,
        """
k = 3.0
def step(x):
    j = 2.0
    parts = [k * j * x for k in (1, 2) for j in (k, 4)]
    if x[0] > 0:
        j = sum([(lambda: j)() for j in (x[1], x[2])])
    return np.sin(0.1 * (parts[1] + k * j))
""",
    ),
    "a comprehension in a class, and super in one": (
        11,
        """
class Base:
    def scale(self, k): return 0.3 * k
class Model(Base):
    def rate(self, x): return sum([super(Model, self).scale(k) * x for k in (1, 2)])
def step(x):
    class Table:
        gains = [0.5 * k for k in (1, 2)]
    return np.sin(Model().rate(x) * Table.gains[0])
""",
    ),
    "annotations and a docstring": (
        11,
        """
from dataclasses import dataclass
def step(x: "Missing") -> np.ndarray:
    "One step."
    def inner(y: np.ndarray, gain: float = 0.5) -> np.ndarray:
        return gain * y
    @dataclass
    class Gain:
        value: float = 2.0
    total: np.ndarray = inner(x) * Gain().value
    return np.sin(total)
""",
    ),
    "a generic class, called with its parameter": (
        11,
        """
from typing import Generic, TypeVar
class Box(Generic[TypeVar("T")]):
    def __init__(self, item): self.item = item
def step(x): return np.sin(Box[np.ndarray](x).item)
""",
    ),
    "generic functions and classes": (
        12,
        """
type Vector = np.ndarray
class Box[T]:
    def __init__(self, item: T): self.item = item
    def mapped[U](self, g) -> U: return Box[U](g(self.item))
def step[T: Vector](x: T) -> T:
    type Pair[U] = tuple[T, U]
    def twice[U](y: U) -> Pair:
        return (2 if U.__name__ == "U" else 3) * y
    class Inner[V](Box[V]): pass
    return Inner(twice(x)).mapped(np.sin).item
""",
    ),
    "nested f-strings": (
        12,
        """
GAINS = {"a1": 0.5}
def step(x):
    return np.sin(x) * GAINS[f"{"a"}{f"{1:{"d"}}"}"]
""",
    ),
    "defaults of type parameters": (13, "def step[T = float](x: T): return np.sin(x)"),
    "template strings and bare except lists": (
        14,
        """
def step(x):
    gain = 0.5
    try:
        return np.sin(x) * t"{gain + 1!r:>4}".values[0]
    except KeyError, IndexError:
        return x
""",
    ),
}
LOOP = """
def f(y, x):
    for _ in range(9):
        x = step(x) + 0.1
    y[:] = np.tanh(x)
"""


@pytest.mark.parametrize("name", [n for n in STEPS if STEPS[n][0] <= sys.version_info.minor])
def test_followed(name, tmp_path):
    path = tmp_path / "model.py"
    path.write_text(f"import numpy as np\n{STEPS[name][1]}\n{LOOP}")
    model = runpy.run_path(str(path))
    assert rewritten(model["step"].__code__, {}, staged=True)
    check_staged(model["f"])


def functions_in(code):
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            if inner.co_name.isidentifier() or inner.co_name == "<lambda>":
                yield inner
            yield from functions_in(inner)


@pytest.mark.parametrize("sample", [dataclasses, np.gradient.__wrapped__])
def test_every_function_of_a_large_module_is_rewritten(sample):
    path = inspect.getsourcefile(sample)
    lines = Path(path).read_text("utf-8").splitlines()
    missed = [
        code.co_name
        for code in functions_in(compile("\n".join(lines), path, "exec", dont_inherit=True))
        if lines[code.co_firstlineno - 1].lstrip().startswith(f"def {code.co_name}(")
        if not rewritten(code, {}, staged=True)
    ]
    assert missed == []

"""What Python 3.14 changed beside its syntax: annotations run late, and `partial` does more."""

import functools
import heapq
import runpy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyad

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")

X = np.array([0.5, 1.0, 2.0])

ANNOTATED = """
import dataclasses
from typing import TYPE_CHECKING, Protocol, runtime_checkable
import numpy as np
if TYPE_CHECKING:
    from nowhere import Vector

@dataclasses.dataclass
class State:
    u: Vector
    gain: Vector | float = 3.0

def plain(x: Vector, scale: Vector = 3.0) -> Vector:
    return np.sum(scale * x**2)

def with_a_dataclass(x):
    state = State(x)
    return np.sum(state.gain * state.u**2)

def with_inner_definitions(x):
    @dataclasses.dataclass
    class Gain:
        value: Vector = 3.0
    def square(y: Vector) -> Vector:
        return y**2
    return np.sum(Gain().value * square(x))

@runtime_checkable
class Damped(Protocol):
    damping: float

class Model: pass
model = Model()

def by_protocol(x):
    return np.sum(x * (2.0 if isinstance(model, Damped) else 1.0))
"""


@pytest.fixture
def annotated(tmp_path):
    (tmp_path / "annotated.py").write_text(ANNOTATED)
    return runpy.run_path(str(tmp_path / "annotated.py"))


@pytest.mark.parametrize("name", ["plain", "with_a_dataclass", "with_inner_definitions"])
def test_annotations_may_name_what_is_not_imported(annotated, name):
    assert_allclose(pyad.gradient(annotated[name], X), 6 * X)


def test_a_parameter_with_such_an_annotation_is_found_by_name(annotated):
    assert pyad.gradient(annotated["plain"], X, wrt="scale") == pytest.approx(X @ X)


def test_a_member_that_a_protocol_only_annotates_is_guarded(annotated):
    prep = pyad.prepare_gradient(annotated["by_protocol"], X)
    assert_allclose(prep.gradient(X), 1.0)
    annotated["model"].damping = 0.1
    assert_allclose(prep.gradient(X), 2.0)


class Spring:
    def __init__(self):
        self.k = 2.0

    def energy(self, x, rest):
        return np.sum(self.k * x * (x - rest))


def test_partial_with_a_placeholder():
    spring = Spring()
    energy = functools.partial(spring.energy, functools.Placeholder, 1.5)
    expected = 2 * (2 * X - 1.5)
    assert_allclose(pyad.gradient(energy, X), expected)
    assert_allclose(pyad.gradient(lambda x: energy(x), X), expected)
    assert pyad.gradient(energy, X, wrt="self.k") == pytest.approx(X @ (X - 1.5))

    def made_inside(x):
        return functools.partial(spring.energy, functools.Placeholder, x)(X)

    assert_allclose(pyad.gradient(made_inside, X), -2 * X)


def test_partial_as_a_method():
    class Preloaded(Spring):
        __call__ = loaded = functools.partial(Spring.energy, rest=1.5)

    spring = Preloaded()
    for f in (lambda x: spring.loaded(x), lambda x: spring(x)):
        prep = pyad.prepare_gradient(f, X)
        for spring.k in (2.0, 3.0):
            assert_allclose(prep.gradient(X), spring.k * (2 * X - 1.5))


def test_new_keywords_of_builtins():
    def f(x, count):
        terms = map(lambda a, b: a * b, x, range(count), strict=True)
        return functools.reduce(lambda a, b: a + b, terms, initial=x[0])

    assert_allclose(pyad.gradient(f, X, 3), [1.0, 1.0, 2.0])
    with pytest.raises(ValueError, match="shorter"):
        pyad.gradient(f, X, 2)


def test_a_heap_from_outside_is_left_as_it_was():
    heap = [1.0]

    def f(x):
        heapq.heappush_max(heap, 2.0 * heap[0])
        return np.sum(heap[0] * x)

    for heap[0] in (1.0, 4.0):
        assert_allclose(pyad.gradient(f, X), 2.0 * heap[0])
        assert len(heap) == 1


def test_from_number():
    assert_allclose(pyad.gradient(lambda x: float.from_number(x[1]) ** 2, X), [0.0, 2.0, 0.0])

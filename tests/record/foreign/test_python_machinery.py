"""Hooks that Python itself calls during a recording are no part of the function."""

import abc
import importlib.util
import sys

import numpy as np
from numpy.testing import assert_allclose

import pyad

X = np.array([1.0, 3.0, 2.0])


class Loader:
    """As that of an editable install, which stands in front of the real one."""

    def __init__(self, real):
        self.real = real

    def __getattr__(self, name):
        return getattr(self.real, name)


class Finder:
    def __init__(self):
        self.specs = {}

    def find_spec(self, name, path=None, target=None):
        return self.specs.get(name)


def assert_recorded_once(key):
    """`max` is compiled code, so all that runs inside it is watched."""

    def f(x):
        return np.sum(x ** max([1, 2], key=key))

    prep = pyad.prepare_gradient(f, X, backend="interpreted")
    assert_allclose(prep.gradient(X), 2 * X)
    assert (prep.stats.recordings, prep.stats.last_miss) == (1, None)


def test_a_loader_that_is_asked_for_source(tmp_path):
    (tmp_path / "ranks.py").write_text("def rank(k):\n    return k + 1\n")
    spec = importlib.util.spec_from_file_location("ranks", tmp_path / "ranks.py")
    spec.loader = Loader(spec.loader)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert_recorded_once(lambda k: module.rank(k))


def test_an_import_hook(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", [Finder(), *sys.meta_path])
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)

    def rank(k):
        import colorsys

        return k * colorsys.ONE_THIRD

    assert_recorded_once(rank)


def test_a_subclass_hook():
    class Base(abc.ABC):  # noqa: B024
        pass

    class Lookalike(Base):
        @classmethod
        def __subclasshook__(cls, other):
            return issubclass(other, Lookalike.__bases__[0].__class__) or NotImplemented

    assert_recorded_once(lambda k: k + isinstance(k, Base))

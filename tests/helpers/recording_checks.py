"""Checks of a function `f(y, x, *contexts)` against plain NumPy and finite differences."""

import copy
import re

import numpy as np

import pyad
from pyad.record import recorder

N = 5


def draw(seed):
    """An output and an input."""
    return np.zeros(N), np.random.default_rng(seed).uniform(-1, 1, N)


def prepare(f, *contexts, backend="interpreted", **options):
    return pyad.prepare_pullback(f, *draw(0), *contexts, backend=backend, **options)


def plain(f, x, contexts):
    y = np.zeros(N)
    f(y, x.copy(), *copy.deepcopy(contexts))
    return y


def agrees(prep, f, *contexts, seed=1):
    """One call gives the value of `f`, and the derivative that central differences give."""
    y, x = draw(seed)
    cotangent, direction = np.random.default_rng(seed + 1000).standard_normal((2, N))
    dx = prep.pullback(y, x, *contexts, seed=cotangent)
    np.testing.assert_allclose(y, plain(f, x, contexts), rtol=1e-11, atol=1e-12)
    h = 1e-6
    slope = (plain(f, x + h * direction, contexts) - plain(f, x - h * direction, contexts)) / (
        2 * h
    )
    np.testing.assert_allclose(dx @ direction, cotangent @ slope, rtol=1e-5, atol=1e-7)


def check(f, *contexts, backend="interpreted", draws=4):
    """`f` comes out right at several values. Gives the prep."""
    prep = prepare(f, *contexts, backend=backend)
    for seed in range(1, draws + 1):
        agrees(prep, f, *contexts, seed=seed)
    return prep


def unrolled_loops(prep):
    """The rows of `explain()` about unrolled loops, each on one line."""
    table = prep.explain().partition("Unrolled loops:")[2]
    return re.sub(r"\n {3,}", " ", table).splitlines()[1:]


def check_staged(f, *contexts, backend="interpreted", draws=6):
    """As `check`, with one recording and no loop unrolled."""
    prep = check(f, *contexts, backend=backend, draws=draws)
    assert unrolled_loops(prep) == []
    assert prep.stats.recordings == 1, prep.stats.last_miss
    return prep


def watch_attempts(monkeypatch):
    """A list that gains an item each time that the recorder starts from the beginning."""
    attempts, trace = [], recorder._trace
    monkeypatch.setattr(recorder, "_trace", lambda *args: attempts.append(args) or trace(*args))
    return attempts

"""Preparing learns the length of a long run's list without interpreting the run."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyad
from pyad.tracing import Trace

FIELD = np.linspace(1, 2, 40_000)


def by_steps(u, rate, last):
    frames, step = [], 0
    while step < last:
        u = u * rate
        step += 1
        if step % 2 == 0:
            frames.append(u[:3].copy())
    return frames


def by_state(u, rate, last):
    frames = []
    while u.max() > 2 / last:
        u = u * rate
        frames.append(u[:3].copy())
    return frames


@pytest.mark.parametrize("f", [by_steps, by_state])
def test_the_run_is_not_evaluated(f, monkeypatch):
    monkeypatch.delattr(Trace, "evaluator")
    expected = f(FIELD, 0.9, 40)
    prep = pyad.prepare_pullback(f, FIELD, 0.9, 40, outputs="return", wrt=0)
    frames, du = prep.value_and_pullback(FIELD, 0.9, 40, seed=[np.ones(3)] * len(expected))
    assert_allclose(frames, expected)
    assert_allclose(du[:3], np.sum(expected, 0) / FIELD[:3])


def test_another_length_records_again():
    prep = pyad.preallocate(by_steps, FIELD, 0.9, 10, backend="interpreted")
    for last in (10, 15):
        assert_allclose(prep(FIELD, 0.9, last), by_steps(FIELD, 0.9, last))


def test_effects_happen_once(capsys):
    def f(u, last):
        frames, step = [], 0
        while step < last:
            u, step = 0.9 * u, step + 1
            print(step)
            frames.append(u[0])
        return frames

    assert len(pyad.preallocate(f, FIELD, 3, backend="interpreted")(FIELD, 3)) == 3
    assert capsys.readouterr().out.split() == ["1", "2", "3"]


def test_an_error_on_the_way_is_raised():
    def f(u, last):
        frames, step = [], 0
        while step < last:
            u, step = 0.9 * u, step + 1
            frames.append(u[10_000 * step])
        return frames

    with pytest.raises(IndexError):
        pyad.preallocate(f, FIELD, 5, backend="interpreted")(FIELD, 5)

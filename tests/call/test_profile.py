"""`prep.profile` puts time and memory on their lines, and changes nothing."""

import linecache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyad
from pyad import debug


def by_source(report):
    return {linecache.getline(row.file, row.line).strip(): row for row in report.rows}


def fused(a):
    for _ in range(20):
        b = np.tanh(np.exp(-a) * np.sin(a))
        a = b + 1.0
    return a.sum()


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_a_line_that_is_inlined_into_another_keeps_its_time(backend):
    a = np.ones(20_000)
    report = pyad.prepare_gradient(fused, a, backend=backend).profile(a)
    assert next(iter(by_source(report))) == "b = np.tanh(np.exp(-a) * np.sin(a))"
    assert report.rows[0].forward_seconds > 0 and report.rows[0].reverse_seconds > 0
    assert sum(row.bytes for row in report.rows) >= 19 * a.nbytes
    assert not any(row.recomputed_seconds for row in report.rows)
    assert max(map(len, report.splitlines())) <= 80 and "<table>" in report._repr_html_()


def test_checkpoints_show_as_recomputed_time():
    a = np.ones(20_000)
    report = pyad.prepare_gradient(fused, a, memory_limit=16 * a.nbytes).profile(a)
    assert by_source(report)["b = np.tanh(np.exp(-a) * np.sin(a))"].recomputed_seconds > 0


def scalar(x, end):
    t = 0.0
    while t < end:
        x = np.sin(x) * np.exp(-x)
        t += 1.0
    return x


def test_timers_stay_out_of_a_scalar_loop_and_change_no_kernel():
    prep = pyad.prepare_gradient(scalar, 0.5, 10.0)
    plan = prep._engine.latest.plans[1]
    plain = plan.compiler.current().function
    lines = str(plain.timed(plan.function)[0]).splitlines()
    timers = [line for line in lines if "timer" in line]
    assert timers and not any(line.startswith(" " * 6) for line in timers)
    assert [line for line in lines if line not in timers] == str(plain).splitlines()

    rows = by_source(prep.profile(0.5, 10_000.0))
    assert next(iter(rows)) == "x = np.sin(x) * np.exp(-x)"
    assert sum(row.bytes for row in rows.values()) >= 80_000  # Its tape grew.
    assert "timer" not in str(debug.optimised(prep))


def test_nothing_is_written_and_an_effect_happens_once(capsys):
    def f(y, x):
        print("called")
        y[:] = x * x

    y, x, out = np.zeros(3), np.ones(3), np.zeros(3)
    prep = pyad.prepare_pullback(f, y, x)
    assert 'print("called")' in by_source(prep.profile(y, x, seed=x, out=out))
    assert capsys.readouterr().out == "called\n"
    assert_array_equal([y, out], 0)
    assert_array_equal(prep.pullback(y, x, seed=x), 2)
    with pytest.raises(TypeError, match="Did you mean `seed`"):
        prep.profile(y, x, sead=x)


def test_several_directions_and_sparse_matrices():
    x = np.ones(20)
    pushforward = pyad.prepare_pushforward(np.sin, x)
    assert pushforward.profile(x, tangents=iter([x] * 8)).rows[0].forward_seconds > 0
    assert pyad.prepare_pullback(np.sin, x).profile(x, seeds=[x] * 8).rows[0].reverse_seconds > 0
    jacobian = pyad.prepare_jacobian(lambda x: x**2, x, sparse=True)
    assert jacobian.profile(x).rows[0].seconds > 0
    assert_array_equal(jacobian.jacobian(x).toarray(), 2 * np.eye(20))


def cubes(x):
    if x[0] < 0:
        raise ValueError("negative")
    return np.sum(x**3)


@pytest.mark.parametrize(
    "prepare",
    [
        pyad.preallocate,
        pyad.prepare_pullback,
        pyad.prepare_pushforward,
        pyad.prepare_hvp,
        pyad.prepare_jacobian,
        pyad.prepare_hessian,
        lambda f, x: pyad.grad(f),
    ],
)
def test_every_operator_profiles_and_raises_as_a_call_would(prepare):
    prep = prepare(cubes, np.ones(3))
    assert by_source(prep.profile(np.ones(3)))["return np.sum(x**3)"].seconds > 0
    with pytest.raises(ValueError, match="negative"):
        prep.profile(-np.ones(3))

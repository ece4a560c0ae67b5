"""`locals()`, `eval` and numexpr, which look up their caller's variables by name."""

import inspect
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from recording_checks import check, check_staged, prepare

import pyad

SCALE = 1.5


def test_locals_has_the_variables_that_are_bound_in_order():
    outer = 2.0

    def parameters(stiffness, *, rest=outer):
        early = outer * stiffness
        given = locals()
        late = given
        return late

    def f(y, x):
        given = parameters(x)
        assert list(given) == ["stiffness", "rest", "early", "outer"]
        y[:] = given["early"] * given["stiffness"] - given["rest"]

    check_staged(f)


def test_locals_lacks_what_a_branch_has_not_bound():
    def f(y, x):
        if x[0] > 0:
            gain = x[1]
        y[:] = x * locals().get("gain", 3.0)

    check(f, draws=6)


def test_eval_reads_variables_that_nothing_else_does_in_a_staged_loop():
    def f(y, x):
        last = 0.0
        for k in range(40):  # noqa: B007
            y += eval("0.1 * SCALE * np.sin(x + last + k)")
            last = y[0]  # noqa: F841

    check_staged(f)


def test_eval_of_text_that_changes_with_its_own_namespaces():
    model = {"rate": "a * b"}

    def f(y, x):
        y[:] = eval(model["rate"], {"a": 2.0, "b": 0.0, "exp": np.exp}, {"b": x})

    prep = check(f, draws=1)
    model["rate"] = "exp(b) if a else unknown"
    assert_allclose(prep.pullback(np.zeros(5), np.ones(5), seed=np.ones(5)), np.e)
    model["rate"] = "SCALE"
    with pytest.raises(NameError, match="SCALE"):
        prep.pullback(np.zeros(5), np.ones(5), seed=np.ones(5))


def test_stack_has_only_the_users_frames():
    def callers():
        if SCALE:
            return sys._getframe(1).f_code.co_name, inspect.stack()[0].function
        return None

    def f(y, x):
        for _ in range(2):
            names = callers() if SCALE else None
            assert names == ("f", "callers")
            assert (lambda: inspect.currentframe().f_back.f_code.co_name)() == "f"
        y[:] = x**2

    assert check(f, draws=2).stats.recordings == 1


def written(y, x):
    locals().update(SCALE=x)
    y[:] = eval("SCALE")


def renamed(y, x, look=locals):
    y[:] = look()["x"]


def executed(y, x):
    exec("y[:] = x")


def through_text(y, x):
    y[:] = eval(str(float(x[0])))


@pytest.mark.parametrize("f", [written, renamed, executed, through_text])
def test_what_would_lose_a_value_is_refused(f):
    with pytest.raises(pyad.UnsupportedError, match="own frame|through text"):
        prepare(f)


@pytest.mark.parametrize(
    "text",
    [
        "exp(-x**2 / width) * SCALE",
        "where(x > 0, arctan2(x, width), abs(x) ** 1.5)",
        "x * (small + small) / 7",
        "sum(x * width, axis=0)",
    ],
)
def test_numexpr_agrees_with_itself(text):
    numexpr = pytest.importorskip("numexpr")

    def f(y, x):
        width, small = 2 + x[0], np.full(5, 200, np.uint8)  # noqa: F841
        y[:] = numexpr.evaluate(text)
        numexpr.evaluate("y * b", {"y": y, "b": x}, out=y)

    check_staged(f, draws=2)

"""What pyad says: `explain()`, tracebacks, suggestions and `help`."""

import ctypes
import math
import pydoc
import re
import traceback

import numpy as np
import pytest
import scipy.linalg
from recording_checks import unrolled_loops

import pyad

QUICK = {"backend": "interpreted"}


def relax(p):
    u = np.linspace(0.1, 1, 2000) * p[0]
    for _ in range(200):
        u = u + 1e-3 * np.exp(-u) * p[1]
    for name in "ab":
        u[0] *= len(name)
    for name in "abcdefghijklmnopqrstuvwxyz":
        u[1] *= len(name)
    return u.sum()


def place(f, offset):
    return f"test_messages.py:{f.__code__.co_firstlineno + offset}"


@pytest.fixture(scope="module")
def report():
    return pyad.prepare_gradient(relax, np.ones(2)).explain()


def test_explain_opens_with_what_is_slow_and_what_takes_the_memory(report):
    opening = " ".join(report.partition("Saved for")[0].split())
    assert f"the loop at {place(relax, 6)} is unrolled for 26 trips" in opening
    assert f"MiB saved for the reverse pass at {place(relax, 3)}" in opening
    assert place(relax, 4) not in opening and place(relax, 4) in report
    assert isinstance(report, str) and max(map(len, report.splitlines())) <= 80


def test_explain_gives_every_kernel_a_line(report):
    kernels = re.findall(r"^ +(?:scalar|2000)  (\S*)", report, re.M)
    assert len(kernels) > 8 and all(k.startswith("test_messages.py:") for k in kernels)


def test_explain_folds_its_guards_in_a_notebook(report):
    page = report._repr_html_()
    assert "<details><summary>Guards" in page and "<details open><summary>Unrolled" in page
    assert "<code>for name in &quot;ab&quot;</code>" in page


def test_explain_lists_the_loops_of_a_function_with_no_source():
    source = """def f(u):
    for k in range(50):
        if k == 3:
            continue
        u = np.sin(u)
    while k:
        k -= 1
    try:
        return u.sum()
    except KeyError:
        pass
    return 0.0
"""
    exec(source, namespace := {"np": np})
    rows = unrolled_loops(pyad.prepare_gradient(namespace["f"], np.ones(3), **QUICK))
    assert [row.split()[0] for row in rows] == ["<string>:2", "<string>:6"]
    assert all("source can't be had" in row for row in rows)


def test_explain_says_why_preparing_left_the_recording_to_the_first_call(tmp_path):
    def f(x):
        return x * np.loadtxt(tmp_path / "later.txt")

    assert place(f, 1) in pyad.prepare_gradient(f, 1.0, **QUICK).explain()


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
@pytest.mark.parametrize("shifts", [(1.0, -1.0), (-1.0, 1.0)])
def test_check_finite_names_the_call_of_a_shared_function(shifts, backend):
    def root(a):
        return np.sqrt(a)

    def f(p):
        for _ in range(20):
            first = root(p + shifts[0])
            second = root(p + shifts[1])
            p = p - 0.1 * first * second - 0.1
        return np.sum(p)

    x = np.array([2.0, 3.0])
    prep = pyad.prepare_gradient(f, x, check_finite=True, backend=backend)
    with pytest.raises(FloatingPointError) as caught:
        prep.gradient(x)
    quoted = [line.strip() for line in str(caught.value).splitlines() if line.startswith("    ")]
    assert quoted[0].endswith(f"root(p + shifts[{shifts.index(-1)}])")
    assert quoted[1:] == ["return np.sqrt(a)"] and "call path" not in prep.explain()


def factor(a):
    for _ in range(5):
        if len(a):
            a = scipy.linalg.schur(a)[0]
    return a


def refused(a):
    return factor(a).sum()


@pytest.mark.parametrize(
    "operator", [pyad.gradient, pyad.prepare_gradient, lambda f, a: pyad.grad(f)(a)]
)
def test_a_refusal_shows_the_users_frames(operator):
    with pytest.raises(pyad.UnsupportedError) as caught:
        operator(refused, np.eye(2))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert len(frames) <= 5
    assert [(frame.name, frame.line) for frame in frames[-2:]] == [
        ("refused", "return factor(a).sum()"),
        ("factor", "a = scipy.linalg.schur(a)[0]"),
    ]


def test_the_full_traceback_can_be_had(monkeypatch):
    monkeypatch.setenv("PYAD_FULL_TRACEBACK", "1")
    with pytest.raises(pyad.UnsupportedError) as caught:
        pyad.gradient(refused, np.eye(2))
    assert "recorder.py" in "".join(traceback.format_tb(caught.value.__traceback__))


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"backed": "interpreted"}, "Did you mean `backend`"),
        ({"backend": "interpeted"}, "Did you mean `interpreted`"),
        ({"hasaux": True}, "Did you mean `has_aux`"),
        ({"argnums": 0}, "Did you mean `wrt`"),
        ({"seed": 1.0}, "It is for a call of a pullback"),
        ({"thread": 2}, r"pyad\. To pass a keyword to the function itself"),
    ],
)
def test_a_wrong_option_gets_a_way_out(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pyad.gradient(lambda x, thread=1: x, 1.0, **keywords)


@pytest.mark.parametrize(
    "name, own",
    [("gradient", "has_aux="), ("pullback", "seeds="), ("grad", "wrt="), ("objective", "wrt=")],
)
def test_help_lists_the_keywords(name, own):
    text = pydoc.render_doc(getattr(pyad, name))
    assert all(word in text for word in (own, "backend", "memory_limit", "check_finite"))


def test_preparing_reports_an_arm_that_its_arguments_take_and_pyad_cannot_follow():
    erf = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.erf)

    def f(a):
        for _ in range(5):
            a = 1.1 * a
            if a[0, 0] > 1:
                a = a * erf(a[0, 0])
        return a.sum()

    small, large = 0.1 * np.eye(2), np.eye(2)
    assert "can't follow" in pyad.prepare_gradient(f, small, **QUICK).explain()
    with pytest.warns(RuntimeWarning, match="will be refused.*`erf`"):
        prep = pyad.prepare_gradient(f, large, **QUICK)
    assert prep.gradient(small) == pytest.approx(np.full((2, 2), 1.1**5))
    with pytest.raises(pyad.UnsupportedError, match="erf"):
        prep.gradient(large)

"""`diagnose` lists every obstacle in order, and leaves all as it was."""

import inspect
import io
import logging
import random

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_array_equal

import pyad

X = np.array([1.0, 2.0, 3.0])
A = np.diag(X) + 0.1


def found(f, *args, **keywords):
    """The kind of each problem, with the text of its line."""
    problems = pyad.diagnose(f, *args, **keywords).problems
    return [(p.kind, source_at(p.file, p.line)) for p in problems]


def source_at(file, line):
    assert file == __file__
    return inspect.getsource(inspect.getmodule(found)).splitlines()[line - 1].strip()


def test_good_code_has_no_problem_and_says_what_was_checked():
    report = pyad.diagnose(lambda x, k: k * np.sum(x**2), X, 2.0)
    assert report.problems == []
    assert "`x` agrees with finite differences" in " ".join(report.split())


def test_a_refusal_that_only_the_result_of_another_reaches_is_found():
    def f(a):
        first = scipy.linalg.schur(a)[0]
        return np.sum(scipy.linalg.hessenberg(first))

    assert found(f, A) == [
        ("refused", "first = scipy.linalg.schur(a)[0]"),
        ("refused", "return np.sum(scipy.linalg.hessenberg(first))"),
    ]


def test_a_refusal_in_nested_loops_unrolls_neither_and_has_its_callers():
    def triangular(a):
        return scipy.linalg.schur(a)[0]

    def f(a):
        for _ in range(30):
            for _ in range(20):
                a = triangular(a)
        return a.sum()

    (problem,) = pyad.diagnose(f, A).problems
    assert [source_at(*place) for place in problem.callers] == ["a = triangular(a)"]
    assert "substitute" in problem.message


def test_a_refused_operation_is_passed_by_running_the_function_around_it():
    def scale_by_address(y, x):
        y[:] = x * (x.ctypes.data > 0)

    def f(x):
        y = np.zeros(3)
        scale_by_address(y, x)
        return np.sum(scipy.linalg.hessenberg(np.outer(y, y)))

    report = pyad.diagnose(f, X)
    assert [p.kind for p in report.problems] == ["refused", "refused"]
    assert "The value is that of a plain run" in report


def test_a_refusal_that_cannot_be_passed_says_so():
    def f(x):
        return x.sum() * x.ctypes.data

    report = pyad.diagnose(f, X)
    assert [p.kind for p in report.problems] == ["refused"]
    assert "Nothing after" in report


def test_a_value_that_pyad_cannot_take_in_is_passed_as_it_is():
    table = np.array([(1.0, 2.0)], [("a", float), ("b", float)])

    def size(rows):
        return float(len(np.sort(rows, order="a").tobytes()))

    def f(a):
        return size(table) * scipy.linalg.schur(a)[0].sum()

    assert [kind for kind, _ in found(f, A)] == ["refused", "refused"]


def test_a_short_loop_that_is_unrolled_a_few_times_is_routine():
    def f(x):
        for _ in {"a", "b", "c", "d", "e"}:
            for name in {"f", "g", "h", "i", "j"}:
                x = x * len(name)
        return x

    assert found(f, X) == []


def test_an_arm_that_is_not_taken_is_no_obstacle():
    def f(a):
        for _ in range(20):
            if a[0, 0] > 100:
                a = scipy.linalg.schur(a)[0]
            a = np.sin(a)
        return a.sum()

    assert found(f, A) == []


def test_all_kinds_come_in_order_of_execution():
    def late(a):
        return scipy.linalg.schur(a)[0].sum()

    def f(p, a, names):
        total = 0.0
        for name in names:
            total += p["rate"] * len(name)
        low, high = 0.0, 10.0
        while high - low > 1e-9:
            middle = (low + high) / 2
            low, high = (low, middle) if middle**3 > p["volume"] else (middle, high)
        print(total)
        for _ in range(p["steps"]):
            total = 0.5 * total
        return total + low + late(a)

    p = {"rate": 2, "volume": 8.0, "steps": 3}
    assert found(f, p, A, {str(k) for k in range(40)}, wrt=(0, 1))[1:] == [
        ("unrolled", "for name in names:"),
        ("derivative", "while high - low > 1e-9:"),
        ("runs in Python", "print(total)"),
        ("refused", "return scipy.linalg.schur(a)[0].sum()"),
    ]
    assert type(p["rate"]) is int


def test_an_int_is_reported_unless_it_is_a_count():
    def f(p):
        return sum(p["rate"] * p["x"] for _ in range(p["count"]))

    (problem,) = pyad.diagnose(f, {"rate": 2, "count": 3, "x": 1.5}).problems
    assert problem.kind == "int in wrt" and "rate" in problem.message
    assert [p.kind for p in pyad.diagnose(lambda n: np.sum(n**2), np.arange(3)).problems] == [
        "int in wrt"
    ]


def test_a_value_that_python_needs_records_again():
    def f(x):
        key = len(repr(float(x[0])).encode())
        return x.sum() + 0 * key

    assert found(f, X) == [("recorded again", "key = len(repr(float(x[0])).encode())")]


def test_a_substitute_with_another_value_is_found():
    def double(x):
        return 2 * x

    with pyad.substitute(double, lambda x: 3 * x):
        (problem,) = pyad.diagnose(lambda x: double(x), X).problems
    assert problem.kind == "value" and "is 9, but a plain run gives 6" in problem.message


def test_bad_arguments_and_errors_of_f_are_raised():
    with pytest.raises(ValueError, match="`wrt` names"):
        pyad.diagnose(lambda x: x, X, wrt=3)
    with pytest.raises(IndexError):
        pyad.diagnose(lambda x: x[5], X)


HISTORY, SCRATCH, CALLS = [], np.zeros(3), 0


def test_nothing_changes(tmp_path, capsys, caplog):
    class Model:
        def __init__(self):
            self.u, self.rng, self.log = np.ones(3), np.random.default_rng(1), io.StringIO()

    count, old, new = 0, tmp_path / "old.txt", tmp_path / "new.npy"
    old.write_text("kept")

    def f(y, x, model):
        global CALLS
        nonlocal count
        CALLS, count = CALLS + 1, count + 1
        HISTORY.append(1)
        SCRATCH[:] += x
        model.u *= x
        model.last = model.rng.normal() + np.random.normal() + random.random()
        y[:] = model.u + SCRATCH + model.last
        print("step")
        print("step", file=model.log)
        logging.getLogger("model").error("step")
        np.save(new, y)
        with open(old, "a") as file:
            file.write("more")

    y, model = np.zeros(3), Model()
    states = random.getstate(), np.random.get_state()[1:3]
    report = pyad.diagnose(f, y, X, model)
    assert "agrees" in report
    assert (CALLS, count, HISTORY, model.log.getvalue()) == (0, 0, [], "")
    assert_array_equal([y, SCRATCH, model.u - 1], 0)
    assert not hasattr(model, "last")
    assert model.rng.normal() == np.random.default_rng(1).normal()
    np.testing.assert_equal((random.getstate(), np.random.get_state()[1:3]), states)
    assert old.read_text() == "kept" and not new.exists()
    assert capsys.readouterr() == ("", "") and not caplog.records


def test_the_report_fits_a_terminal_and_escapes_source():
    def f(a):
        return np.sum(scipy.linalg.schur(a)[0])  # <script>

    report = pyad.diagnose(f, A)
    assert max(map(len, report.splitlines())) <= 80
    assert "&lt;script&gt;" in report._repr_html_() and "<script>" not in report._repr_html_()

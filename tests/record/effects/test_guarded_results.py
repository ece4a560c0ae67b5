"""Calls whose results Python needs: they run in each call, and their results are guarded."""

import datetime
import gc
import importlib
import logging
import os
import pathlib
import platform
import time
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from recording_checks import check, check_staged, unrolled_loops

import pyad

X = np.array([1.0, 2.0, 3.0])


def prepared(f):
    return pyad.prepare_gradient(f, X, backend="interpreted")


@pytest.mark.parametrize(
    "question",
    [
        lambda: os.path.isdir("."),
        lambda: pathlib.Path(".").resolve().exists(),
        lambda: "run" + str(os.getpid()),
        lambda: os.path.split(os.path.abspath("."))[0],
        lambda: platform.system(),
        lambda: datetime.date(2020, 3, 1).timetuple().tm_yday == 61,
        lambda: importlib.import_module(".path", "os").sep,
    ],
)
def test_question_about_the_system_leaves_a_loop_staged(question):
    def f(y, x):
        for _ in range(50):
            if question():
                y += 0.1 * np.sin(x + y)

    check_staged(f, draws=3)


def test_new_answer_is_recorded_and_an_old_one_is_remembered(tmp_path):
    flag = tmp_path / "flag"

    def f(x):
        total = 0.0
        for _ in range(40):
            total += np.sum(x) * (3.0 if flag.exists() else 1.0)
        return total

    prep = prepared(f)
    for exists in False, True, False, True:
        flag.touch() if exists else flag.unlink(missing_ok=True)
        assert_array_equal(prep.gradient(X), 120 if exists else 40)
        assert unrolled_loops(prep) == []
    assert prep.stats.recordings == 2


@pytest.mark.parametrize("make", [os.mkdir, lambda path: np.savetxt(path, [0.0])])
def test_question_sees_what_the_function_has_done(tmp_path, make):
    path = str(tmp_path / "out")

    def f(x):
        is_new = not os.path.exists(path)
        if is_new:
            make(path)
        assert os.path.exists(path)
        return np.sum(x) * (2.0 if is_new else 5.0)

    prep = prepared(f)
    assert not os.path.exists(path)
    assert [prep.gradient(X)[0] for _ in range(4)] == [2, 5, 5, 5]
    assert prep.stats.recordings <= 3


def by_lines(path):
    with open(path) as file:
        return sum(float(line) for line in file)


def by_a_list(path):
    with open(path) as file:
        return float(file.readlines()[0])


@pytest.mark.parametrize(
    "read",
    [
        by_lines,
        by_a_list,
        lambda p: float(p.read_text()),
        lambda p: np.loadtxt(p, ndmin=1).copy()[0],
    ],
)
def test_file_is_read_in_each_call_and_recorded_when_it_changes(tmp_path, read):
    path = tmp_path / "scale"
    prep = prepared(lambda x: read(path) * np.sum(x))
    for scale in 2, 2, 2, 7, 7, 2:
        path.write_text(f"{scale}\n")
        assert_array_equal(prep.gradient(X), scale)
    assert prep.stats.recordings == 2


@pytest.mark.parametrize("contents", [dict, lambda archive: archive])
def test_archive_is_read_by_a_function_that_also_stores(tmp_path, contents):
    notes = {}

    def f(x):
        with np.load((tmp_path / "deeper" / "still").parents[1] / "table.npz") as archive:
            notes["weights"] = contents(archive)["w"]
        return np.sum(notes["weights"] * x)

    prep = prepared(f)
    for weights in X, X, -X, X:
        np.savez(tmp_path / "table.npz", w=weights)
        assert_array_equal(prep.gradient(X), weights)
    assert prep.stats.recordings == 2


def test_exception_is_an_outcome_like_any_other(tmp_path):
    path = tmp_path / "scale"

    def f(x):
        try:
            return by_lines(path) * np.sum(x)
        except FileNotFoundError:
            return np.sum(x)

    prep = prepared(f)
    assert [prep.gradient(X)[0] for _ in range(2)] == [1, 1] and prep.stats.recordings == 1
    path.write_text("4")
    assert_array_equal(prep.gradient(X), 4)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_each_call_writes_its_own_file_and_the_prep_keeps_none_open(tmp_path):
    path = tmp_path / "log"

    def f(x):
        open(path, "a").write(f"{x[0]} ")
        return np.sum(x)

    prep = prepared(f)
    for k in range(3):
        prep.gradient(X + k)
        gc.collect()
    assert path.read_text() == "1.0 2.0 3.0 " and prep.stats.recordings == 1


def test_file_is_no_rival_of_a_dict_that_the_function_changes(tmp_path):
    path, settings = tmp_path / "scale", {}
    path.write_text("2")

    def f(x):
        settings["scale"] = by_lines(path)
        return settings["scale"] * np.sum(x)

    prep = prepared(f)
    assert [prep.gradient(X)[0] for _ in range(3)] == [2, 2, 2] and prep.stats.recordings == 1


def test_result_that_is_changed_or_returned_is_each_calls_own(tmp_path):
    path = tmp_path / "numbers"
    path.write_text("1 2 3")

    def f(x):
        table, names = np.loadtxt(path), os.listdir(tmp_path)
        table *= 2
        return np.sum(table * x), (names, table)

    prep = pyad.prepare_gradient(f, X, has_aux=True, backend="interpreted")
    for _ in range(3):
        (_, (names, table)), gradient = prep.value_and_gradient(X)
        assert names == ["numbers"] and table.tolist() == gradient.tolist() == [2, 4, 6]
        names.clear()
        table[:] = 0
    assert prep.stats.recordings == 1


def test_result_that_something_else_holds_is_changed_in_place():
    rows = [[1.0], [1.0], [1.0]]
    given = iter(rows)

    def f(x):
        row = next(given)
        row.append(2.0)
        return sum(row) * np.sum(x)

    replay = pyad.preallocate(f, X, backend="interpreted")
    assert [replay(X) for _ in rows] == [18] * 3 and rows == [[1, 2]] * 3


def test_attribute_of_a_result_is_not_taken_from_an_earlier_one(tmp_path):
    paths = [tmp_path / name for name in ("a", "bb", "ccc")]
    for path in paths:
        path.touch()
    files = map(open, paths)

    def f(x):
        with next(files) as file:
            return len(os.path.basename(file.name)) * np.sum(x)

    prep = prepared(f)
    assert [prep.gradient(X)[0] for _ in paths] == [1, 2, 3]


def test_default_of_a_results_class_may_be_overridden_in_the_next():
    handlers = [logging.StreamHandler() for _ in range(3)]
    handlers[2].terminator = "\r\n"
    given = iter(handlers)
    prep = prepared(lambda x: len(next(given).terminator) * np.sum(x))
    assert [prep.gradient(X)[0] for _ in handlers] == [1, 1, 2]


def test_number_that_has_changed_becomes_an_input():
    scales = iter([1, 2, 3, 4, 0.5, 6])
    prep = prepared(lambda x: next(scales) * np.sum(x))
    assert [prep.gradient(X)[0] for _ in range(4)] == [1, 2, 3, 4] and prep.stats.recordings == 2
    assert [prep.gradient(X)[0] for _ in range(2)] == [0.5, 6]


def test_caught_warnings_are_those_of_the_call():
    def f(x):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if x[0] > 1.5:
                warnings.warn("large", stacklevel=1)
        return np.sum(x) * (len(str(caught[0].message)) if caught else 1)

    prep = prepared(f)
    assert [prep.gradient(x)[0] for x in (X, X + 1, X)] == [1, 5, 1]


def test_errstate_as_a_decorator():
    @np.errstate(divide="ignore")
    def f(y, x):
        y[:] = np.sin(x) * (np.geterr()["divide"] == "ignore")

    check_staged(f, draws=2)


def test_results_that_keep_changing_are_each_used_once():
    scales = map(str, range(1, 100))
    prep = prepared(lambda x: int(next(scales)) * np.sum(x))
    assert [prep.gradient(X)[0] for _ in range(7)] == [1, 2, 3, 4, 5, 6, 7]
    assert "3 kept" in prep.explain()


def test_logger_is_set_up_again_in_each_call():
    logger, made = logging.getLogger("pyad test: set up again"), []

    def f(x):
        for handler in logger.handlers[:]:
            logger.removeHandler(handler)
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(name)s"))
        logger.addHandler(handler)
        return len(logger.handlers) * np.sum(x)

    prep = prepared(f)
    for _ in range(4):
        assert_array_equal(prep.gradient(X), 1)
        made += logger.handlers
    assert len(set(made)) == 4 and all(handler.formatter for handler in made)
    assert prep.stats.recordings <= 3


def test_logger_that_has_its_handler_leaves_a_loop_staged():
    logger = logging.getLogger("pyad test: set up once")
    logger.addHandler(logging.NullHandler())

    def f(y, x):
        for _ in range(50):
            if not logger.handlers:
                logger.addHandler(logging.NullHandler())
            y += 0.1 * np.sin(x + y)

    check_staged(f, draws=2)


def test_error_modes_that_are_put_back_leave_a_loop_staged():
    before = np.geterr()

    def f(y, x):
        for _ in range(50):
            old = np.seterr(invalid="ignore")
            with np.errstate(over="ignore"):
                inner = np.seterr(under="warn")
                assert inner["over"] == inner["invalid"] == "ignore"
                y += 0.1 * np.sin(x + y)
            np.seterr(**old)

    check_staged(f, draws=3)
    assert np.geterr() == before


def test_error_modes_are_read_and_left_as_in_python():
    def f(x):
        if x[0] > 1.5:
            np.seterr(divide="ignore")
        return np.sum(x) * (2.0 if np.geterr()["divide"] == "ignore" else 1.0)

    with np.errstate(divide="warn"):
        prep = prepared(f)
        for x, slope, mode in (X, 1, "warn"), (X + 1, 2, "ignore"), (X, 2, "ignore"):
            assert_array_equal(prep.gradient(x), slope)
            assert np.geterr()["divide"] == mode


def test_time_stamps_leave_a_loop_staged_and_are_of_their_own_call():
    lines = []

    def f(y, x):
        start, tick = datetime.datetime.now(datetime.UTC), time.time()
        for _ in range(40):
            y += 0.1 * np.sin(x + y)
            clock = time.localtime()
            spent = datetime.timedelta(seconds=int(time.time() - tick))
            if datetime.datetime.now(datetime.UTC) - start > datetime.timedelta(hours=1):
                break
            pyad.callback(len, f"{clock[3]}:{clock.tm_min} {time.strftime('%Y', clock)} {spent}")
        assert isinstance(start, datetime.datetime)
        pyad.callback(lines.append, (start, start.isoformat(), f"{start:%Y}", time.ctime()))

    prep = check_staged(f, draws=1)
    before = datetime.datetime.now(datetime.UTC)
    prep.pullback(np.zeros(5), np.ones(5), seed=np.ones(5))
    start, text, year, _ = lines[-1]
    assert before <= start <= datetime.datetime.now(datetime.UTC)
    assert (text, year) == (start.isoformat(), str(start.year))


def test_time_that_is_returned_or_given_to_numpy_is_the_real_one():
    def f(x):
        now = datetime.datetime.now()
        return np.sum(x) * (np.datetime64(now) > np.datetime64("2000")), (now, time.gmtime())

    prep = pyad.prepare_gradient(f, X, has_aux=True, backend="interpreted")
    for _ in range(2):
        before = datetime.datetime.now()
        (_, (now, clock)), gradient = prep.value_and_gradient(X)
        assert before <= now and type(clock) is time.struct_time
        assert_allclose(gradient, 1)


def test_named_tuples_that_are_written_in_c_are_values():
    epoch = time.gmtime(0)

    def f(y, x):
        y[:] = x * {epoch: 2.0}[epoch] * (epoch.tm_year - 1969) * (os.stat(".").st_nlink > 0)

    check(f, draws=2)

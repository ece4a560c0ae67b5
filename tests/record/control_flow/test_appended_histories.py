"""The ways in which a time loop keeps its history, and the objects that it rebuilds."""

import argparse
import csv
import io
import logging
from collections import defaultdict, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from recording_checks import check, check_staged, draw, prepare, unrolled_loops

from pyad import debug

Sample = namedtuple("Sample", "t state")


@dataclass
class Frame:
    t: float
    state: np.ndarray


@dataclass(slots=True)
class SlottedFrame:
    t: float
    state: np.ndarray


def long_loops(prep):
    """The unrolled loops, but for those that read a history afterwards."""
    return [line for line in unrolled_loops(prep) if "range(40)" in line]


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda t, u: {"t": t, "state": u}, lambda r: r["t"] * r["state"]),
        (lambda t, u: [t, u], lambda r: r[0] * r[1]),
        *[(kind, lambda r: r.t * r.state) for kind in (Sample, Frame, SlottedFrame)],
        (lambda t, u: argparse.Namespace(t=t, state=u), lambda r: r.t * r.state),
    ],
)
def test_a_list_of_records(pack, unpack):
    def f(y, x):
        records = []
        for k in range(40):
            x = np.sin(x) + 0.1
            record = pack(0.1 * k, x.copy())
            if k % 10 == 9:
                records.append(record)
        y[:] = sum(map(unpack, records))

    assert long_loops(check(f)) == []


def changed_after_appending(y, x):
    records = []
    for _ in range(40):
        x = np.sin(x)
        record = {"state": x.copy()}
        records.append(record)
        record["state"] = 2 * x
    y[:] = records[3]["state"]


def one_record_appended_again(y, x):
    records, record = [], SlottedFrame(0.0, x)
    for _ in range(40):
        record.state = np.sin(record.state)
        records.append(record)
    y[:] = records[3].state


def changed_through_the_list(y, x):
    records = []
    for _ in range(40):
        x = np.sin(x)
        record = Frame(1.0, x.copy())
        records.append(record)
    records[-1].t = 3.0
    y[:] = record.t * record.state


def previous_record_changed(y, x):
    records, last = [], {"t": 0.0}
    for _ in range(40):
        x = np.sin(x)
        last["t"] = x[0]
        last = {"t": x[1]}
        records.append(last)
    y[:] = records[3]["t"]


def array_of_a_record_written(y, x):
    records, u = [], x.copy()
    for _ in range(40):
        u += 0.1 * np.sin(u)
        records.append({"state": u})
    y[:] = records[3]["state"]


@pytest.mark.parametrize(
    "f",
    [
        changed_after_appending,
        one_record_appended_again,
        changed_through_the_list,
        previous_record_changed,
        array_of_a_record_written,
    ],
)
def test_a_record_with_two_names_stays_one_object(f):
    check(f)


def in_a_defaultdict(y, x):
    history = defaultdict(list)
    for _ in range(40):
        x = np.sin(x) + 0.1
        history["first"].append(x[0])
    y[:] = x * np.sum(history["first"])


def by_setdefault(y, x):
    history = {}
    for _ in range(40):
        x = np.sin(x) + 0.1
        history.setdefault("first", []).append(x[0])
    y[:] = x * np.sum(history["first"])


def rebuilds_an_object_with_slots(y, x):
    frame = SlottedFrame(0.0, x)
    for _ in range(40):
        frame = SlottedFrame(frame.t + x[0], np.sin(frame.state))
    y[:] = frame.t * frame.state


def reads_a_cached_constant(y, x):
    for i in range(len(x)):
        y[i] = x[i] ** 2 if x[i] > 0 else x[i] + np.finfo(np.float32).tiny


@pytest.mark.parametrize(
    "f", [in_a_defaultdict, by_setdefault, rebuilds_an_object_with_slots, reads_a_cached_constant]
)
def test_staged(f):
    check_staged(f)


def test_a_history_of_changing_length_costs_one_more_recording():
    def f(y, x):
        level, history = 1.0 + x[0] ** 2, []
        while level > 0.1:
            level *= 0.99
            history.append(level)
        y[:] = x * np.trapezoid(np.array(history))

    assert check(f, draws=6).stats.recordings == 2


def test_logging_from_a_lambda(caplog):
    def f(y, x, report):
        for _ in range(40):
            x = np.sin(x)
            report(x)
        y[:] = x

    caplog.set_level(logging.INFO)
    report = lambda x: logging.getLogger("model").info("%f", x[0])  # noqa: E731
    y, x = np.zeros(5), np.ones(5)
    prep = prepare(f, report)
    prep.pullback(y, x, report, seed=x.copy())
    assert len(caplog.records) == 40 and prep.stats.recordings == 1 and not unrolled_loops(prep)


def test_reports_and_assertions_happen_once_in_each_call(capsys):
    stream = io.StringIO()
    table = csv.writer(stream)

    def f(y, x):
        for k in range(40):
            x = x / 2
            np.testing.assert_array_less(x, 1.0)
            table.writerow([k, x[0]])
        print(np.array2string(x * 2**40, precision=1))
        y[:] = x

    prep, y = prepare(f), np.zeros(5)
    prep.pullback(y, np.full(5, 1.26), seed=y.copy())
    assert stream.getvalue().split()[::40] == ["0,0.63"] and not unrolled_loops(prep)
    assert capsys.readouterr().out == "[1.3 1.3 1.3 1.3 1.3]\n"
    with pytest.raises(AssertionError, match="Arrays are not"):
        prep.pullback(y, np.full(5, 3.0), seed=y.copy())


def leaky(v):
    return v * v if v > 0 else 0.1 * v


def test_vectorize_of_a_function_from_outside():
    def f(y, x):
        y[:] = np.vectorize(leaky)(x)

    check_staged(f)


# Loops that read what they have appended


def euler(y, x):
    path = [x]
    for _ in range(40):
        path.append(path[-1] + 0.1 * np.sin(path[-1]))
    y[:] = path[-1]


def epidemic(y, x):
    healthy, ill = [1], [0.01]
    for day in range(40):
        new = (0.5 + 0.2 * x[0]) * healthy[day] * ill[day]
        healthy.append(healthy[day] - new)
        ill.append(ill[day] + new - 0.1 * x[1] ** 2 * ill[day])
    y[:] = np.array(ill)[::10]


def leapfrog(y, x):
    path = [x, np.cos(x)]
    for _ in range(40):
        path.append(path[-2] - 0.1 * np.sin(path[-1]))
    y[:] = np.array(path).mean(axis=0)


def one_type_leads_another(y, x):
    places, speeds = [0.0], [1.0]
    for _ in range(40):
        places.append(places[-1] + 0.1 * speeds[-1])
        speeds.append(speeds[-1] - 0.1 * x[0] * places[-2])
    y[:] = x * places[-1]


def delayed(y, x):
    levels = [x[0]]
    while levels[-1] < 30:
        late = levels[max(len(levels) - 5, 0)]
        levels.append(levels[-1] + 1 + 0.3 * np.sin(late * x[1]))
    y[:] = x * levels[-1]


def last_record(y, x):
    frames = [Frame(0.0, x)]
    for _ in range(40):
        last = frames[-1]
        frames.append(Frame(last.t + x[0], np.sin(last.state) + 0.01 * last.t))
    y[:] = frames[-1].state


def reports_what_it_appended(y, x):
    totals = []
    for _ in range(40):
        x = np.sin(x) + 0.1
        totals.append(x.sum())
        y += totals[-1]


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
@pytest.mark.parametrize(
    "f",
    [
        euler,
        epidemic,
        leapfrog,
        one_type_leads_another,
        delayed,
        last_record,
        reports_what_it_appended,
    ],
)
def test_loop_that_reads_its_history_is_staged(f, backend):
    check_staged(f, backend=backend)


def writes_the_last_item(y, x):
    path = [x.copy()]
    for _ in range(40):
        path[-1][0] *= 0.9
        path.append(np.sin(path[-1]) + 0.1)
    y[:] = sum(path)


def reads_an_item_that_changes_later(y, x):
    path, state = [np.cos(x)], x.copy()
    for _ in range(40):
        state += 0.1 * np.sin(path[-1])
        path.append(state)
    y[:] = path[1] + path[-1]


def changes_the_last_record(y, x):
    frames = [Frame(0.0, x)]
    for _ in range(40):
        frames[-1].t += x[0]
        frames.append(Frame(0.5 * frames[-1].t, x))
    y[:] = sum(frame.t for frame in frames)


def starts_with_another_kind(y, x):
    path = [None, (1, 2, 3, 4, 5)]
    for _ in range(40):
        path.append(np.sin(path[-1]) * x)
    y[:] = path[-1] + path[3]


@pytest.mark.parametrize(
    "f",
    [
        writes_the_last_item,
        reads_an_item_that_changes_later,
        changes_the_last_record,
        starts_with_another_kind,
    ],
)
def test_items_that_are_read_stay_the_objects_that_were_appended(f):
    check(f, draws=2)


def test_index_beyond_a_growing_list_raises():
    def f(y, x, back):
        levels = [x[0]]
        for _ in range(40):
            levels.append(levels[-1] * x[1])
            y += levels[-back[0]]

    prep = check_staged(f, np.array([2]))
    with pytest.raises(IndexError, match="list index"):
        prep.pullback(*draw(1), np.array([3]), seed=np.ones(5))


def test_item_of_a_history_is_itself():
    def f(y, x):
        path = [x]
        for _ in range(40):
            path.append(np.sin(path[-1]))
        y[:] = x * (path[-1] is path[40])

    check(f, draws=1)


def test_long_lists_become_arrays_in_a_few_statements():
    def f(y, x):
        levels, places = [x[1]], []
        for k in range(200):
            levels.append(np.sin(k * x[0]))
            places.append((k * x[1], np.cos(k * x[2])))
        ramp = np.linspace(0, 1, 120)
        y[0] = ramp @ np.array(levels[:40] + levels[41:81] + [x[3]] * 39 + [0.5])
        y[1:3] = ramp @ np.array(places[50:170])
        y[3] = ramp[:20] @ np.array(levels[:0:-10])

    prep = check_staged(f, draws=2)
    assert str(debug.optimised(prep)).count("\n") < 400

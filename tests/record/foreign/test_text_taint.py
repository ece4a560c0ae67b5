"""Differentiated data may leave as text or in a file, but never comes back as a constant."""

import ast
import io
import json
import queue
from decimal import Decimal

import numpy as np
import pytest
from recording_checks import check, draw, prepare

import pyad


def saved(x, folder):
    np.save(folder / "x", x)
    return np.load(folder / "x.npy")


def saved_as_text(x, folder):
    np.savetxt(str(folder / "x.txt"), x)
    return np.loadtxt(folder / "x.txt")


def archived(x, folder):
    np.savez(folder / "x", first=x)
    return np.load(folder / "x.npz")["first"]


def in_bytes(x, folder):
    stream = io.BytesIO()
    np.save(stream, x)
    stream.seek(0)
    return np.load(stream)


def in_a_string_stream(x, folder):
    stream = io.StringIO()
    print(x[0], file=stream)
    return float(stream.getvalue())


def in_a_text_file(x, folder):
    with open(folder / "x", "w") as file:
        file.write(f"{x[0]}\n")
    with open(folder / "x") as file:
        return float(file.readline())


ROUND_TRIPS = {
    **{f.__name__: f for f in (saved, saved_as_text, archived, in_bytes)},
    **{f.__name__: f for f in (in_a_string_stream, in_a_text_file)},
    "json": lambda x, _: json.loads(f"[{x[0]}]")[0],
    "decimal": lambda x, _: float(Decimal(str(x[0]))),
    "complex": lambda x, _: complex(str(x[0])).real,
    "literal": lambda x, _: ast.literal_eval(f"{x[0]}"),
    "fromstring": lambda x, _: np.fromstring(f"{x[0]}", sep=" "),
}


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_round_trip_is_refused(name, tmp_path):
    def f(y, x):
        y[:] = ROUND_TRIPS[name](x, tmp_path)

    with pytest.raises(pyad.UnsupportedError):
        prepare(f).pullback(*draw(1), seed=np.ones(5))


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_round_trip_of_other_data_is_followed(name, tmp_path):
    def f(y, x, weights):
        y[:] = x * ROUND_TRIPS[name](weights, tmp_path)

    check(f, np.linspace(0.5, 1.5, 5), draws=2)


def test_one_file_is_read_while_snapshots_go_to_another(tmp_path):
    np.save(tmp_path / "weights", np.arange(5.0))

    def f(y, x):
        np.save(tmp_path / "snapshot", x)
        print(f"{x[0]:.2f}")
        y[:] = x * np.load(tmp_path / "weights.npy")

    check(f, draws=2)


def given_late(use):
    """`use` gets data that only the end of the loop's body makes depend on `x`."""

    def f(y, x):
        state = np.ones(5)
        for _ in range(30):
            y += use(state)
            state[:] = 2 + x

    return f


def test_draw_from_data_that_turns_active_later_in_the_loop_has_its_derivative():
    def f(y, x):
        rng = np.random.default_rng(0)
        given_late(lambda state: rng.normal(state, state) + rng.gamma(2.0, state))(y, x)

    check(f, draws=2)


WAITING = queue.Queue()


def through_a_queue(state):
    WAITING.put(state[0])
    return WAITING.get()


@pytest.mark.parametrize(
    "use",
    [lambda state: np.random.default_rng(0).standard_t(state), np.spacing, through_a_queue],
    ids=["draw", "function with no rule", "effect"],
)
def test_data_that_turns_active_later_in_the_loop_is_refused_where_active_data_is(use):
    with pytest.raises(pyad.UnsupportedError):
        prepare(given_late(use)).pullback(*draw(1), seed=np.ones(5))

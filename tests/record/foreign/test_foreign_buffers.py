"""Tables and buffers of other libraries: reading them, changing them, and sharing their memory."""

import array
import ctypes
import io
import mmap
import multiprocessing

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from recording_checks import N, agrees, check, check_staged, draw, prepare
from scipy.linalg import lapack

import pyad

pytestmark = pytest.mark.filterwarnings("ignore:.*recorded")


def table():
    return pd.DataFrame(
        {"rain": np.arange(1.0, N + 1), "flow": np.linspace(2, 0, N), "n": range(N)}
    )


def from_columns(y, x, data):
    y[:] = x
    for t in range(300):
        y[:] = 0.9 * y + data["rain"].values * x**2 + data.flow.to_numpy()[t % N] * x


def test_columns_are_inputs_of_one_staged_recording():
    data = table()
    prep = check_staged(from_columns, data)
    data["rain"] = 2 * data["rain"]
    agrees(prep, from_columns, data)
    assert prep.stats.recordings == 1


def test_a_missing_column_raises_until_it_is_there():
    def f(y, x, data):
        try:
            y[:] = data["snow"].values * x
        except KeyError:
            y[:] = x**2

    data = table()
    prep = check(f, data)
    data["snow"] = data["rain"]
    agrees(prep, f, data)


def by_label(y, x, data):
    for i in range(len(data)):
        y[i] = data.loc[i, "rain"] * x[i] + data.iloc[i]["flow"] * x[i] ** 2


def with_summaries(y, x, data):
    y[:] = data.rain.values * x + data.flow.max() * x**2 + data[["rain", "flow"]].values[:, 1] * x


def with_a_new_column(y, x, data):
    wet = data[data.rain > 0].copy()
    wet["loss"] = wet.rain - wet.flow
    y[:] = wet.loss.values * x * wet.shape[1]


def as_arguments_of_numpy(y, x, data):
    y[:] = data["rain"]
    y *= np.interp(x + 2, data.index, data["flow"]) + np.where(data["n"] > 2, x, data["rain"])


def from_a_file(y, x, data):
    y[:] = pd.read_csv(io.StringIO(data.to_csv()))["rain"].to_numpy() * x


@pytest.mark.parametrize(
    "f", [by_label, with_summaries, with_a_new_column, as_arguments_of_numpy, from_a_file]
)
def test_reading_a_table(f):
    check(f, table(), draws=2)


def test_reading_a_data_set():
    data = xr.Dataset({"rain": ("t", np.arange(1.0, N + 1))}, {"t": np.arange(N)})

    def f(y, x):
        y[:] = float(((data.rain - x) ** 2).mean()) + np.asarray(data["rain"]) * x**2
        y += data.rain.sel(t=1).item() * np.interp(x + 2, data.t, data.rain)

    check(f, draws=2)


@pytest.mark.parametrize("library", ["jax.numpy", "torch"])
def test_an_array_of_a_framework_is_an_input(library):
    def f(y, x, weights):
        y[:] = x**2 * weights + np.where(x > 0, weights, x)
        y += weights * x[0]

    make = pytest.importorskip(library).asarray
    prep = prepare(f, make(np.ones(N, np.float32)))
    (y, x), weights = draw(1), np.arange(N, dtype=np.float32)
    found = prep.pullback(y, x, make(weights), seed=np.ones(N))
    np.testing.assert_allclose(found, 2 * x * weights + (x <= 0) + np.eye(N)[0] * weights.sum())
    assert prep.stats.recordings == 1


def test_a_column_as_a_mask_leaves_a_loop_staged():
    def f(y, x, data):
        wet, u = np.asarray(data.kind == "wet"), np.outer(x, x)
        for _ in range(40):
            part = u[:, wet]
            part[(part > 0.1).nonzero()] *= 0.99
            u[:, wet] = part
            some = u[:, x > 0]
            some[(some < 0).nonzero()] *= 0.9
            u[:, x > 0] = some
        y[:] = u.sum(axis=0)

    check_staged(f, pd.DataFrame({"kind": ["wet", "dry", "wet", "wet", "dry"]}), draws=3)


def read_after_a_store(y, x):
    weights = array.array("d", [1] * N)
    before = np.array(weights)
    weights[0] = 5
    y[:] = before * x + np.array(weights) * x**2


def read_before_a_store_on_each_trip(y, x):
    weights = array.array("d", [1] * N)
    y[:] = 0
    for k in range(20):
        y += np.array(weights) * x
        weights[0] = k


def read_after_a_store_in_one_arm(y, x):
    weights = array.array("d", [1] * N)
    if x[0] > 0:
        weights[0] = 5
        y[:] = np.array(weights) * x
    y += np.array(weights) * x


def truth_after_an_append(y, x):
    seen = array.array("d")
    seen.append(1.0)
    y[:] = x * (2 if seen else 3)


SERIES = pd.Series(np.arange(1.0, N + 1))
EXTENSION = pd.arrays.NumpyExtensionArray(np.arange(1.0, N + 1))


def read_after_updating_a_product(y, x):
    doubled = SERIES * 2
    doubled.update(pd.Series([9.0]))
    y[:] = np.array(doubled) * x


@pytest.mark.parametrize(
    "f",
    [
        read_after_a_store,
        read_before_a_store_on_each_trip,
        read_after_a_store_in_one_arm,
        truth_after_an_append,
        read_after_updating_a_product,
    ],
)
def test_a_read_sees_the_effects_before_it(f):
    check(f)


WHOLE = np.zeros(3)
PART = WHOLE[1:]


def recording_again():
    """The recorder starts afresh when it finds that these two overlap."""
    PART[0] = WHOLE[0]


def changed_after_a_read(y, x):
    weights = array.array("d", [1] * (N + 1))
    y[:] = np.array(weights)[-N:] * x
    weights[1] = 5
    y *= weights.pop()
    recording_again()


def changed_in_the_first_recording_alone(y, x):
    read_after_updating_a_product(y, x)
    recording_again()


def test_a_second_recording_makes_its_own_series_afresh():
    check(changed_in_the_first_recording_alone)


def changed_by_an_effect_in_the_first_recording_alone(y, x):
    doubled = EXTENSION * 2
    doubled[0] = 9.0
    y[:] = np.array(doubled) * x
    recording_again()


@pytest.mark.parametrize(
    "f", [changed_after_a_read, changed_by_an_effect_in_the_first_recording_alone]
)
def test_a_second_recording_does_not_take_a_changed_object_for_the_first(f):
    with pytest.raises(pyad.UnsupportedError, match="both read and changed"):
        check(f)


def test_a_second_recording_may_read_what_effects_only_looked_at():
    def f(y, x):
        doubled = SERIES * 2
        y[:] = doubled.mean() * np.array(doubled) * x
        recording_again()

    check(f)


BUFFERS = {
    "bytearray": lambda: bytearray(np.ones(N).tobytes()),
    "array": lambda: array.array("d", [1] * N),
    "memoryview": lambda: memoryview(bytearray(np.ones(N).tobytes())),
    "ctypes": lambda: (ctypes.c_double * N)(*[1] * N),
    "shared": lambda: multiprocessing.RawArray("d", [1] * N),
    "mmap": lambda: mmap.mmap(-1, 8 * N),
}
VIEWS = {"frombuffer": lambda b: np.frombuffer(b), "ndarray": lambda b: np.ndarray(N, buffer=b)}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("make", BUFFERS.values(), ids=BUFFERS)
def test_a_view_of_a_buffer_can_be_read_but_not_written(make, view):
    buffer = make()

    def reads(y, x):
        y[:] = (1 + view(buffer)) * x**2

    def writes(y, x):
        view(buffer)[:] = x
        y[:] = view(buffer) ** 2

    check(reads, draws=2)
    with pytest.raises(pyad.MutationError, match="shares its memory"):
        prepare(writes)


def through_its_own_bytearray(y, x):
    buffer = bytearray(8 * N)
    weights = np.frombuffer(buffer)
    buffer[:] = np.ones(N).tobytes()
    y[:] = weights * x


def through_an_effect(y, x):
    buffer = array.array("d", [1] * N)
    weights = np.asarray(buffer)
    buffer[0] = 5
    y[:] = weights * x


def through_an_object_that_keeps_it(y, x):
    weights = np.zeros(N)
    pd.arrays.NumpyExtensionArray(weights)[0] = 3
    y[:] = weights * x


def through_a_callback(y, x, buffer=array.array("d", [1] * N)):  # noqa: B008
    weights = np.asarray(buffer)
    pyad.callback(lambda: np.asarray(buffer).fill(5))
    y[:] = weights * x


@pytest.mark.parametrize(
    "f",
    [
        through_its_own_bytearray,
        through_an_effect,
        through_an_object_that_keeps_it,
        through_a_callback,
    ],
)
def test_a_change_to_the_memory_of_an_array_is_refused(f):
    y, x = draw(0)
    with pytest.raises(pyad.UnsupportedError, match="changed"):
        pyad.pullback(f, y, x, seed=x)


def test_an_object_whose_array_was_written_is_not_computed_with():
    data = pd.arrays.NumpyExtensionArray(np.ones(N))

    def f(y, x):
        data.to_numpy()[:] = x
        y[:] = float(data.sum())

    with pytest.raises(pyad.UnsupportedError, match="Array whose array has been written"):
        check(f)


def test_an_array_over_the_memory_of_another_sees_its_writes():
    def f(y, x):
        u = np.zeros((2, N), order="F")
        same = np.ndarray((2, 3), float, u, 16, order="F")
        u[:] = x
        same[0] *= x[0]
        y[:] = u[0] + same[1, 2]

    check(f, draws=1)


@pytest.mark.parametrize(
    "view", [VIEWS["frombuffer"], lambda b: np.ndarray(N, buffer=b, strides=(8,))]
)
def test_a_view_that_a_library_takes_goes_out_of_use_at_a_write(view):
    def reads(y, x):
        y[:] = view(np.arange(1.0, N + 1)) * x

    def writes(y, x):
        u = np.zeros(N)
        same = view(u)
        u[:] = x
        y[:] = same

    check(reads, draws=1)
    with pytest.raises(pyad.UnsupportedError, match="or to a view of it"):
        prepare(writes)


def test_a_constant_that_repeats_its_memory_is_not_written():
    def f(y, x):
        windows = np.lib.stride_tricks.as_strided([0.0, 0.0, 0.0], (2, 2), (8, 8))
        windows[0] = x[:2]
        y[:] = windows.sum()

    with pytest.raises(pyad.MutationError, match="repeats elements"):
        prepare(f)


@pytest.mark.parametrize(("factorise", "dtype"), [(lapack.dpotrf, float), (lapack.zpotrf, complex)])
def test_a_routine_that_works_in_place_gets_the_order_that_it_needs_for_that(factorise, dtype):
    def f(y, x, order):
        matrix = np.array([[2.0, 1.0], [1.0, 3.0]], dtype, order=order)
        factorise(matrix, overwrite_a=True)
        y[:] = matrix[0, 0].real * x

    check(f, "C", draws=1)
    with pytest.raises(pyad.UnsupportedError, match="changes a value that it is given"):
        check(f, "F")

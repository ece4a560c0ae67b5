"""Writes, views, layouts and awkward numbers: the value is NumPy's, with its own derivative."""

import functools

import numpy as np
import pytest

import pyad

X = [1.0, 2.0, 3.0]
SEED = [1.0, 10.0, 100.0]  # the digits of a cotangent show where each term came from
X22 = [[1.0, 2.0], [3.0, 4.0]]
SEED22 = [[1.0, 10.0], [100.0, 1000.0]]


def close(got, want, tolerance=1e-9):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, equal_nan=False)


@pytest.fixture(params=["compiled", "interpreted", "dynamic"])
def prepare(request):
    with np.errstate(all="ignore"):
        yield functools.partial(pyad.prepare_pullback, backend=request.param)


@pytest.fixture
def check(prepare):
    """Prepare `f(y, x)` at other values; two calls must each give NumPy's `y` and `cotangent`."""

    def check(f, cotangent, *, x=X, seed=SEED):
        x, seed = np.array(x), np.array(seed)
        expected = np.zeros_like(seed)
        f(expected, x.copy())
        prep = prepare(f, np.ones_like(seed), np.array(np.flip(x) + 0.25))
        for _ in range(2):
            value, dx = prep.value_and_pullback(np.zeros_like(seed), x, seed=seed)
            close(value, expected)
            close(dx, cotangent)

    return check


def square(y, x):
    y[...] = x * x


def square_then_add(y, x):
    y[:] = x * x
    y += x  # reads the squares, where y and x share memory


# One array on both sides of a statement


def test_shifted_copy_reads_before_it_writes(check):
    def f(y, x):
        y[:] = x
        y[1:] = y[:-1]

    check(f, [11, 100, 0])


def test_shifted_in_place_add_is_not_a_running_sum(check):
    def f(y, x):
        y[:] = x
        y[1:] += y[:-1]

    check(f, [11, 110, 100])


def test_element_loop_does_see_its_own_writes(check):
    def f(y, x):
        y[:] = x
        for i in range(1, 3):
            y[i] *= y[i - 1]

    check(f, [621, 310, 200])


def test_adding_its_own_transpose(check):
    def f(y, x):
        y[:] = x
        y += y.T

    check(f, [[2, 110], [110, 2000]], x=X22, seed=SEED22)


def test_multiplying_by_itself_uses_the_old_contents_on_both_sides(check):
    def f(y, x):
        x *= x
        x *= x
        y[:] = x

    check(f, [4, 320, 10800])


def test_ufunc_out_and_where_write_only_the_chosen_elements(check):
    def f(y, x):
        y[:] = x
        np.multiply(y, y[::-1], out=y, where=np.array([True, False, False]))

    check(f, [3, 10, 101])


# Arguments that share memory


def test_output_and_input_become_one_array_after_preparing(prepare):
    prep = prepare(square_then_add, np.zeros(3), np.ones(3))
    u = np.array(X)
    close(prep.pullback(u, u, seed=np.array(SEED)), [4, 80, 1200])
    close(u, [2, 8, 18])


def test_output_and_input_stop_being_one_array_after_preparing(prepare):
    u = np.ones(3)
    prep = prepare(square_then_add, u, u)
    value, dx = prep.value_and_pullback(np.zeros(3), np.array(X), seed=np.array(SEED))
    close(value, [2, 6, 12])
    close(dx, [3, 50, 700])


def test_output_and_input_partly_overlap_after_preparing(prepare):
    prep = prepare(square_then_add, np.zeros(3), np.ones(3))
    memory = np.array([1.0, 2.0, 3.0, 4.0])
    close(prep.pullback(memory[1:], memory[:-1], seed=np.array(SEED)), [23, 440, 600])
    close(memory, [1, 2, 5, 13])


# Views and layouts


def test_view_that_is_read_and_then_overwritten(check):
    def f(y, x):
        y[:] = x
        head = y[:2]
        squares = head * head
        head[:] = 5.0
        y[2] = squares.sum()

    check(f, [200, 400, 0])


def test_view_and_base_see_each_others_later_writes(check):
    def f(y, x):
        tail = y[1:]
        y[:] = x * x
        tail *= 3.0

    check(f, [2, 120, 1800])


def test_reshape_writes_through_only_when_numpy_gives_a_view(check):
    def f(y, x):
        y[:] = x
        y.reshape(-1)[0] *= 3.0
        y.T.reshape(-1)[1] *= 5.0  # a copy
        y.flatten()[3] *= 7.0  # a copy

    check(f, [[3, 10], [100, 1000]], x=X22, seed=SEED22)


def test_negative_and_gapped_strides_after_preparing_on_contiguous_arrays(prepare):
    prep = prepare(square, np.zeros(3), np.ones(3))
    memory, out = np.full(6, -1.0), np.zeros(3)
    x, seed = np.array([3.0, 2.0, 1.0])[::-1], np.array([100.0, 10.0, 1.0])[::-1]
    prep.pullback(memory[::2], x, seed=seed, out=out[::-1])
    close(memory, [1, -1, 4, -1, 9, -1])
    close(out, [600, 40, 2])


def test_zero_stride_input_and_seed_count_as_full_arrays(prepare):
    prep = prepare(square, np.zeros(3), np.ones(3))
    twos = np.broadcast_to(2.0, 3)
    close(prep.pullback(np.zeros(3), twos, seed=np.array(SEED)), [4, 40, 400])
    close(prep.pullback(np.zeros(3), np.array(X), seed=twos), [4, 8, 12])


@pytest.mark.parametrize("orders", ["FFF", "CFC", "FCF"])
def test_fortran_order_after_preparing_on_c_order(prepare, orders):
    def f(y, x):
        y[:] = x * x[0]

    prep = prepare(f, np.zeros((2, 2)), np.ones((2, 2)))
    y, x, seed = (np.array(a, order=o) for a, o in zip((X22, X22, SEED22), orders, strict=True))
    close(prep.pullback(y, x, seed=seed), [[302, 4040], [100, 2000]])
    close(y, [[1, 4], [3, 8]])


def test_broadcast_write_sums_the_cotangents_of_its_copies(check):
    def f(y, x):
        y[:] = x[:2]
        y[1] += x[2]

    check(f, [101, 1010, 1100], seed=SEED22)


def test_repeated_indices_accumulate_in_a_gather_and_in_add_at(check):
    def f(y, x):
        y[:] = 0.0
        np.add.at(y, [0, 2, 2], x[[1, 1, 0]])

    check(f, [100, 101, 0])


# What was in the output before


def test_overwritten_elements_lose_their_derivative(check):
    def f(y, x):
        y[:] = x * x
        y[1:] = 7.0

    check(f, [2, 0, 0])


def test_partial_write_keeps_the_rest_of_the_output_and_passes_its_seed_through(prepare):
    def f(y, x):
        y[1] = x[0] * x[2]

    prep = prepare(f, np.zeros(3), np.ones(3), wrt=(0, 1))
    y = np.array([7.0, 8.0, 9.0])
    dy, dx = prep.pullback(y, np.array(X), seed=np.array(SEED))
    close(y, [7, 3, 9])
    close(dy, [1, 0, 100])
    close(dx, [30, 0, 10])


def test_old_contents_of_the_output_are_read_afresh_on_each_call(prepare):
    def f(y, x):
        y *= x

    y, x, seed = np.full(3, 2.0), np.array(X), np.array(SEED)
    prep = prepare(f, y, x)
    close(prep.pullback(y, x, seed=seed), [2, 20, 200])
    close(prep.pullback(y, x, seed=seed), [2, 40, 600])
    close(y, [2, 8, 18])


@pytest.mark.parametrize("garbage", [np.nan, np.inf])
def test_garbage_in_the_output_and_in_a_cache_does_not_spread(prepare, garbage):
    def f(y, x, work):
        np.multiply(x, x, out=work[:3])
        np.multiply(work[:3], x, out=y)

    def args():
        return np.full(3, garbage), np.array(X), pyad.Cache(np.full(5, garbage))

    value, dx = prepare(f, *args()).value_and_pullback(*args(), seed=np.array(SEED))
    close(value, [1, 8, 27])
    close(dx, [3, 120, 2700])


# Scalars, swaps and degenerate shapes


def test_scalar_read_from_an_array_keeps_its_value_when_the_array_changes(check):
    def f(y, x):
        y[:] = x
        first = y[0]
        y[0] = 5.0
        y *= first

    check(f, [435, 20, 200], x=[2.0, 3.0, 4.0])


def test_tuple_swap_exchanges_elements(check):
    def f(y, x):
        y[:] = x
        y[0], y[2] = y[2], y[0]

    check(f, [100, 10, 1])


def test_tuple_swap_of_rows_duplicates_one_as_in_numpy(check):
    def f(y, x):
        y[:] = x
        y[0], y[1] = y[1], y[0]

    check(f, [[0, 0], [101, 1010]], x=X22, seed=SEED22)


def test_two_buffers_that_swap_names_each_step(check):
    def f(y, x):
        old, new = x.copy(), np.empty_like(x)
        for _ in range(3):
            np.multiply(old, x, out=new)
            old, new = new, old
        y[:] = old + new  # x**4 + x**3

    check(f, [7, 440, 13500])


def test_empty_arrays_and_empty_slices(check):
    def f(y, x):
        y[:] = x * x + x[2:2].sum()
        y[3:] = x[:0]

    check(f, [2, 40, 600])
    check(f, [], x=[], seed=[])


def test_zero_dimensional_arrays_are_written_in_place(check):
    def f(y, x):
        y[()] = x
        y *= x

    check(f, 60, x=3.0, seed=10.0)


# Precision


def test_float32_input_gives_a_float32_cotangent(prepare):
    def f(y, x):
        y[:] = 0.5 * x * x

    y, x, seed = (np.array(a, np.float32) for a in (X, X, SEED))
    dx = prepare(f, y, x).pullback(y, x, seed=seed)
    assert dx.dtype == np.float32
    close(dx, [1, 20, 300], 1e-5)


def test_python_float_keeps_float32_and_numpy_float64_widens_it(prepare):
    def f(y, x, k):
        y[:1] = x * k
        y[1:] = x * np.float64(0.1)

    y, x = np.zeros(2), np.array([3.0], np.float32)
    dx = prepare(f, y, x, 0.1).pullback(y, x, 0.1, seed=np.ones(2))
    close(y, [0.30000001192092896, 0.30000000000000004], 1e-14)
    assert dx.dtype == np.float32
    close(dx, [0.2], 1e-5)


# Infinite partials and kinks


def test_nan_on_the_untaken_side_of_where_does_not_spread(check):
    def f(y, x):
        y[:] = np.where(x > 0, np.sqrt(x), 2 * x)

    check(f, [2, 2.5, 200], x=[-1.0, 4.0, -9.0])


def test_infinity_on_the_untaken_side_of_where_does_not_spread(check):
    def f(y, x):
        y[:] = np.where(np.abs(x - 1) < 0.5, np.exp(x) / x**2, 3 * x)

    check(f, [3, -10 * np.e, 300], x=[0.0, 1.0, 1000.0])


def test_zero_seed_times_an_infinite_partial_is_zero(check):
    def f(y, x):
        y[:] = np.sqrt(x)

    check(f, [0, 2.5], x=[0.0, 4.0], seed=[0.0, 10.0])


@pytest.mark.parametrize(
    ("x", "cotangent"),
    [([3.0, 1.0, 3.0], [0.5, 12, 0.5]), ([2.0] * 3, [13 / 3] * 3)],
    ids=["two", "three"],
)
def test_tied_elements_share_the_cotangent_of_max_and_min_equally(check, x, cotangent):
    def f(y, x):
        y[0], y[1] = x.max(), np.min(x)

    check(f, cotangent, x=x, seed=[1.0, 12.0])


def test_maximum_at_a_tie_gives_half_and_abs_at_zero_gives_none(check):
    def f(y, x):
        y[0] = np.maximum(x[0], 0.0)
        y[1] = np.minimum(x[1], x[1])
        y[2] = np.abs(x[2])

    check(f, [0.5, 10, 0], x=[0.0, 2.0, 0.0])


@pytest.mark.parametrize(
    ("power", "cotangent"),
    [(2, [-6, 0, 400]), (2.0, [-6, 0, 400]), (1, SEED), (0, [0] * 3), (np.zeros(3), [0] * 3)],
    ids=["2", "2.0", "1", "0", "array of 0"],
)
def test_whole_powers_are_smooth_at_negative_numbers_and_zero(check, power, cotangent):
    def f(y, x):
        y[:] = x**power

    check(f, cotangent, x=[-3.0, 0.0, 2.0])


def test_zero_to_a_positive_power_does_not_depend_on_the_power(check):
    def f(y, p):
        y[:] = np.array([0.0, 0.0, 2.0]) ** p

    check(f, [0, 0, 800 * np.log(2)])


def test_norm_at_the_origin_has_zero_gradient(check):
    def f(y, x):
        y[0], y[1] = np.linalg.norm(x), np.linalg.norm(x) ** 2

    check(f, [0, 0, 0], x=[0.0, 0.0, 0.0], seed=[1.0, 10.0])


# Unusual inputs


def test_read_only_input_and_integer_context_are_ordinary(prepare):
    def f(y, x, counts):
        y[:] = x * (counts // 2) + x / counts

    y, x, counts = np.zeros(3), np.array(X), np.array([1, 4, 5], np.int32)
    x.flags.writeable = False
    close(prepare(f, y, x, counts).pullback(y, x, counts, seed=np.array(SEED)), [1, 22.5, 220])
    close(y, [1, 4.5, 6.6])


def unusual(kind):
    """The numbers in X, held in an unusual way, and which of them count."""
    if kind == "unaligned":
        x = np.zeros(25, np.uint8)[1:].view(np.float64)
        x[:] = X
        return x, [1, 1, 1]
    return {
        "byte-swapped": (np.array(X, np.dtype(float).newbyteorder()), [1, 1, 1]),
        "masked": (np.ma.array(X, mask=[False, True, False]), [1, 0, 1]),
        "list": (list(X), [1, 1, 1]),
        "integer": (np.array(X, np.int64), [1, 1, 1]),
    }[kind]


@pytest.mark.parametrize("kind", ["byte-swapped", "unaligned", "masked", "list", "integer"])
def test_unusual_input_gives_the_right_result_or_a_pyad_error(prepare, kind):
    def f(y, x):
        y[0] = np.sum(np.square(x))

    x, counted = unusual(kind)
    for example in (x, np.ones(3)):
        try:
            prep = prepare(f, np.zeros(1), example)
            value, dx = prep.value_and_pullback(np.zeros(1), x, seed=np.ones(1))
        except pyad.PyadError:
            continue
        close(value, [np.dot(counted, [1, 4, 9])])
        close(np.ma.filled(dx, 0.0), np.multiply(counted, [2, 4, 6]))

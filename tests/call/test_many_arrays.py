"""The checks of overlap are exact, and linear, in calls with many arrays."""

import functools
import tracemalloc

import numpy as np
import pytest
from call_counts import calls_in
from numpy.testing import assert_array_equal
from strided_views import PARTITIONS, SHAPE, last_overlaps, shifted_views

import pyad

prepare_gradient = functools.partial(pyad.prepare_gradient, backend="interpreted")


def weighted(arrays):
    return sum((k + 1) * np.sum(array) for k, array in enumerate(arrays))


def count_up(arrays):
    for array in arrays:
        array += 1.0


@pytest.mark.parametrize("name", PARTITIONS)
def test_out_is_refused_just_when_two_of_its_leaves_share_an_element(name):
    rng, indices, outcomes = np.random.default_rng(0), PARTITIONS[name], set()
    arrays = [np.ones(SHAPE)[index].copy() for index in indices]
    prep = prepare_gradient(weighted, arrays)
    for _ in range(100):
        views = shifted_views(indices, rng)
        out = views + [None] * (len(arrays) - len(views))
        outcomes.add(is_refused := last_overlaps(views))
        if is_refused:
            with pytest.raises(pyad.MutationError, match=rf"out\[{len(views) - 1}\]"):
                prep.gradient(arrays, out=out)
        else:
            prep.gradient(arrays, out=out)
            assert all(np.all(view == k + 1) for k, view in enumerate(views))
    assert outcomes == {False, True}


def test_one_of_many_outs_may_not_be_an_argument_a_seed_or_a_default_buffer():
    def scaled(arrays):
        return weighted(arrays) * arrays[0]

    arrays, seed = [np.ones(3) for _ in range(8)], np.ones(3)
    prep = pyad.prepare_pullback(scaled, arrays, backend="interpreted")
    rest = [None, *(np.zeros(3) for _ in range(6))]
    for last, name in (arrays[2], r"arrays\[2\]"), (seed, "seed"), (prep.cotangents[0], "prep"):
        with pytest.raises(pyad.MutationError, match=rf"(?s)(?=.*out\[7\])(?=.*{name})"):
            prep.pullback(arrays, seed=seed, out=[*rest, last])


def test_many_outs_that_are_added_to_may_be_one_array():
    arrays, total = [np.ones(3) for _ in range(8)], np.zeros(3)
    prep = pyad.prepare_pullback(weighted, arrays, backend="interpreted")
    prep.pullback(arrays, seed=1.0, out=[total] * 8, args_to_zero=(False,))
    assert_array_equal(total, 36.0)


@pytest.mark.parametrize("name", PARTITIONS)
def test_written_arguments_that_come_to_overlap_are_recorded_again(name):
    whole, expected, indices = np.zeros(SHAPE), np.zeros(SHAPE), PARTITIONS[name]
    prep = pyad.preallocate(count_up, [whole[at] for at in indices], backend="interpreted")
    for recordings, chosen in (1, indices[::-1]), (2, [*indices[:-1], indices[3]]):
        prep([whole[at] for at in chosen])
        count_up([expected[at] for at in chosen])
        assert_array_equal(whole, expected)
        assert prep.stats.recordings == recordings


def test_an_array_that_is_first_met_after_a_write_to_its_memory_shows_the_write():
    def f(x, views):
        for k in range(8):
            views[str(k)][:] = k * x
        return np.sum(views["row"])

    matrix = np.zeros((3, 8))
    views = {**{str(k): matrix[:, k] for k in range(8)}, "row": matrix[1]}
    x = np.ones(3)
    assert_array_equal(prepare_gradient(f, x, views).gradient(x, views), [0.0, 28.0, 0.0])


@pytest.mark.parametrize("name", PARTITIONS)
def test_interleaved_outs_are_not_tested_in_pairs(name):
    whole = np.zeros(SHAPE)
    out = [whole[index] for index in PARTITIONS[name]]
    arrays = [np.ones(view.shape) for view in out]
    prep = prepare_gradient(weighted, arrays)
    assert calls_in(lambda: prep.gradient(arrays, out=out))["shares_memory"] <= 2 * len(out)


def test_a_call_with_many_arrays_allocates_nothing_that_grows_with_them():
    columns = list(np.zeros((4, 500)).T)
    prep = pyad.preallocate(count_up, columns, backend="interpreted")
    prep(columns)
    tracemalloc.start()
    try:
        prep(columns)
        assert tracemalloc.get_traced_memory()[1] < 2000
    finally:
        tracemalloc.stop()

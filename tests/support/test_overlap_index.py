"""`OverlapIndex` misses no array that overlaps, and gives few that don't."""

import numpy as np
import pytest
from strided_views import PARTITIONS, SHAPE

from pyad.support.overlap_index import OverlapIndex


def random_view(memory, rng):
    dtype = np.dtype(rng.choice(["i1", "f4", "f8", "c16"]))
    shape = rng.integers(0, 5, rng.integers(0, 4))
    strides = rng.choice([0, 8, -8, 16, 24, 96, -96, 104, 192], len(shape))
    return np.ndarray(shape, dtype, memory, rng.integers(1200, 1600), strides)


def test_it_finds_every_array_that_shares_memory():
    rng, memory = np.random.default_rng(0), np.zeros(4000, np.uint8)
    index, views = OverlapIndex(), [random_view(memory, rng) for _ in range(300)]
    for k, view in enumerate(views):
        expected = [j for j in range(k) if np.shares_memory(views[j], view)]
        assert [j for j in index.near(view) if np.shares_memory(views[j], view)] == expected
        index.add(view, k)


@pytest.mark.parametrize("name", ["slabs", "fibres", "planes", "reversed"])
def test_it_tells_interleaved_views_apart(name):
    whole, index = np.zeros(SHAPE), OverlapIndex()
    for k, at in enumerate(PARTITIONS[name]):
        index.add(whole[at], k)
    for k, at in enumerate(PARTITIONS[name]):
        assert k in index.near(whole[at])
        assert len(index.near(whole[at])) <= 2

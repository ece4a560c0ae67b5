"""Random programs agree with plain NumPy, and with finite differences of that."""

import collections

import pytest
from random_programs import check


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_each_in_its_own_setting(first):
    counts = sum(map(check, range(first, first + 50)), collections.Counter())
    assert counts["staged"] >= 25
    assert counts["derivatives"] >= 0.9 * counts["calls"]


@pytest.mark.parametrize("seed", range(300, 320))
def test_compiled(seed):
    check(seed, "compiled")

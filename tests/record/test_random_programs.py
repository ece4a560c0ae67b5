"""Random programs agree with plain NumPy, and with finite differences of that."""

import collections

import pytest
from random_programs import Setting, check

from pyad.library.base import elementwise
from pyad.library.base.terms import RULES
from pyad.tracing.elements import op


@pytest.mark.parametrize("first", range(0, 150, 50))
def test_each_in_its_own_setting(first):
    counts = sum(map(check, range(first, first + 50)), collections.Counter())
    assert counts["staged"] >= 25
    assert counts["derivatives"] >= 0.9 * counts["calls"]


def test_checkpointed_with_effects():
    seeds = [seed for seed in range(150, 600) if Setting.of(seed).is_limited]
    counts = sum(map(check, seeds), collections.Counter())
    assert counts["checkpointed"] >= len(seeds) / 3 and counts["effects"] >= len(seeds) / 2


@pytest.mark.parametrize("seed", range(300, 308))
def test_compiled(seed):
    check(seed, "compiled")


@pytest.mark.parametrize("name", ["sin", "multiply"])
def test_a_derivative_that_is_slightly_wrong_is_caught(name, monkeypatch):
    right = RULES[name, "f"]

    def wrong(*operands):
        value = right(*operands)
        return op("with_derivative", value, op("multiply", value, 1.001))

    monkeypatch.setitem(RULES, (name, "f"), wrong)
    elementwise._resolve.cache_clear()
    try:
        with pytest.raises(AssertionError, match="the derivative is off"):
            check(0, "interpreted"), check(1, "interpreted")
    finally:
        elementwise._resolve.cache_clear()

"""A `functools` cache gives what it holds, even where the function would now give another value."""

import functools

import numpy as np
import pytest
from recording_checks import N, check, check_staged, prepare

import pyad


def of_a_changing_variable(y, x):
    @functools.cache
    def first_rate():
        return rate

    rate, y[:] = x[0], 0
    for _ in range(40):
        y += first_rate() * x
        rate = 1.02 * rate


def of_scratch_space(y, x):
    @functools.cache
    def scratch(n):
        return np.zeros(n)

    for _ in range(40):
        scratch(N)[:] += x**2
    y[:] = scratch(N)


def of_a_recursion(y, x):
    @functools.cache
    def term(n):
        return 1.0 if n < 2 else term(n - 1) * x[0] + term(n - 2)

    y[:] = 0
    for _ in range(300):
        y[:] = 0.9 * y + term(5) * x


@pytest.mark.parametrize("f", [of_a_changing_variable, of_scratch_space, of_a_recursion])
def test_a_loop_that_only_hits_the_cache_stays_staged(f):
    check_staged(f)


def keyed_by_the_trip(y, x):
    @functools.cache
    def rate_for(parity):
        return rate

    rate, y[:] = x[0], 0
    for k in range(40):
        y += rate_for(k % 2) * x
        rate = 1.02 * rate


def with_an_eviction(y, x):
    @functools.lru_cache(1)
    def scaled(n):
        return rate * n

    rate = x[0]
    y[:] = scaled(1) + scaled(2)
    for _ in range(40):
        rate = 1.02 * rate
        y += scaled(1) * x


@pytest.mark.parametrize("f", [keyed_by_the_trip, with_an_eviction])
def test_a_loop_that_fills_the_cache(f):
    check(f)


def test_what_is_kept_for_a_differentiated_key_is_not_written():
    @functools.cache
    def weights(rate):
        return np.full(N, rate)

    def reads(y, x):
        y[:] = weights(x[0]) * x

    def writes(y, x):
        weights(x[0])[:] = x
        y[:] = weights(x[0])

    check_staged(reads)
    with pytest.raises(pyad.MutationError, match="cache keeps"):
        prepare(writes)

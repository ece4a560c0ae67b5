"""A function that ends by calling itself is a loop."""

import numpy as np
import pytest
from recording_checks import check, check_staged, draw, prepare


def sink(keys, at):
    child = 2 * at + 1
    if child + 1 < len(keys) and keys[child + 1] < keys[child]:
        child += 1
    if child < len(keys) and keys[child] < keys[at]:
        keys[at], keys[child] = keys[child], keys[at]
        sink(keys, child)


def root(a, guess):
    if abs(guess * guess - a) < 1e-13:
        return guess
    return root(guess=0.5 * (guess + a / guess), a=a)


class Halver:
    def shrink(self, u, times=0):
        if abs(u[0]) > 0.01:
            return self.shrink(0.5 * u, times + 1)
        return times * u


def test_a_heap_in_a_loop():
    def f(y, x):
        for k in range(40):
            y[0] += 1.5 + np.sin(x[k % 5] + k)
            sink(y, 0)

    check_staged(f)


def test_a_result_and_keywords():
    def f(y, x):
        for k in range(5):
            y[k] = root(3 + x[k], 1.0)

    check_staged(f)


def test_a_method():
    def f(y, x):
        y += Halver().shrink(x)

    check_staged(f)


def test_a_recursion_on_known_ints_gives_a_known_int():
    def gcd(a, b):
        if b == 0:
            return a
        return gcd(b, a % b)

    def f(y, x):
        for _ in range(40):
            y += 0.1 * np.tile(np.sin(x + y), gcd(12, 8)).reshape(-1, 5).sum(axis=0)

    check_staged(f)


def test_a_name_that_means_another_function():
    def stage(weight, following):
        def apply(u, depth):
            if depth == 0:
                return weight * u
            return apply(np.sin(weight * u), depth - 1)

        own, apply = apply, following or apply
        return own

    def f(y, x):
        y += stage(2.0, stage(3.0, None))(x, 2)

    check(f)


def test_a_dropped_result_stays_dropped():
    def fill(u, k):
        if k == len(u):
            return 1.0
        u[k] *= u[k]
        fill(u, k + 1)

    def f(y, x):
        y += (fill(x, 0) or 3.0) * x

    check(f)


def test_a_runaway_recursion_on_data_raises():
    def climb(height):
        if height < -5:
            return height
        return climb(height + 1)

    def f(y, x):
        y += climb(x[0])

    with pytest.raises(RecursionError):
        prepare(f).pullback(*draw(1), seed=np.ones(5))

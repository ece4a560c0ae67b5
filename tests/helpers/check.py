"""Holds pyad to a `Case`: prepared on one draw, right on that draw and on others."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from case import Case, inner, leaves, random_like

import pyad


def check_case(case: Case, draws: tuple[int, ...] = (0, 1, 2), **options: Any) -> Any:
    """Prepare on the first draw, check the prep on all, and return it."""
    prep = pyad.prepare_pullback(
        case.f, *case.args(draws[0]), outputs=case.outputs, wrt=case.wrt, **options
    )
    check_prep(case, prep, draws)
    return prep


def check_prep(case: Case, prep: Any, draws: tuple[int, ...] = (0, 1, 2)) -> None:
    """Raise AssertionError unless values, cotangents and untouched arguments are all right."""
    for draw in draws:
        rng = np.random.default_rng(1000 + draw)
        expected = case.run(case.args(draw))
        args = case.args(draw)
        before = copy.deepcopy(args)
        seed = random_like(expected, rng)
        direction = random_like(case.select(case.wrt, args), rng, scaled=True)

        value, cotangent = prep.value_and_pullback(*args, seed=seed)

        for want, got in leaves(expected, value):
            scale = float(np.max(np.abs(want), initial=0.0))
            np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.rtol * scale)
        written = case.positions(case.outputs)
        for position, (was, now) in enumerate(zip(before, args, strict=True)):
            if position not in written:
                for old, new in leaves(was, now):
                    np.testing.assert_array_equal(new, old, f"argument {position} changed")
        want = case.directional_derivative(draw, direction, seed)
        got = inner(direction, cotangent)
        # A random projection can be near zero, so the floor is its typical size.
        terms = (np.sum(np.abs(np.multiply(v, c)) ** 2) for v, c in leaves(direction, cotangent))
        size = max(abs(want), float(np.sqrt(sum(terms))))
        assert np.isfinite(size), f"draw {draw}: the cotangent is not finite"
        assert abs(got - want) <= case.rtol * size, f"draw {draw}: {got} is not {want}"

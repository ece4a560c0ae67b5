"""Whether finite differences contradict a derivative.

Most disagreements prove nothing: a kink, noise, rounding or chaos spoils the differences. Each of
those makes them vary with the step or the side. So only a *plateau* counts as evidence: forward and
backward differences that agree with one another over a tenfold range of steps.
"""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_STEPS = tuple(10 ** (-k / 2) for k in range(3, 17))
"""Relative to the inputs, from 3e-2 to 1e-8."""
_FIRST_TRIED = 3, 7
_WINDOW = 3
_TOLERANCE = 1e-3
_TOLERANCE_OF_JUMPS = 2e-2
"""An adaptive integrator's answer has small jumps, whose trend differs from its slope by this."""
_FLATNESS = 0.1
"""How far the differences of a plateau may spread, as a share of their size and of the gap."""
_HALVINGS = 30


class Verdict(enum.Enum):
    AGREES = enum.auto()
    DIFFERS = enum.auto()
    JUMPS = enum.auto()  # The derivative is right between jumps, and misses their trend.
    UNSETTLED = enum.auto()


class Finding(NamedTuple):
    """A verdict. If it is against the derivative, it has the plateau's slope and steps."""

    verdict: Verdict
    estimate: float = np.nan
    steps: Sequence[float] = ()

    @property
    def is_wrong(self) -> bool:
        return bool(self.steps)


def compare(along: Callable[[float], float], slope: float, size: float, noise: float) -> Finding:
    """Judge `slope` as the derivative at 0 of `along`, which is 0 there, or NaN where it fails.

    `size` is that of a typical slope, where this one may be small by chance. `noise` is the
    rounding error of `along`.
    """
    along = functools.cache(along)
    size = size if np.isfinite(size) else 0.0

    def central(h: float) -> float:
        return (along(h) - along(-h)) / (2 * h)

    def agrees(h: float) -> bool:
        return bool(abs(central(h) - slope) <= _TOLERANCE * size + noise / h)

    resolved = sum(noise / h <= _TOLERANCE * size for h in _STEPS) if size else len(_STEPS)
    steps = _STEPS[: max(resolved, _WINDOW + 2)]
    if all(agrees(steps[min(k, len(steps) - 1)]) for k in _FIRST_TRIED):
        return Finding(Verdict.AGREES)
    for k in range(len(steps) - _WINDOW + 1):
        window = steps[k : k + _WINDOW]
        if any(map(agrees, window[:1] if k + _WINDOW < len(steps) else window)):
            return Finding(Verdict.AGREES)
        estimate = plateau(along, window, slope, _TOLERANCE * size + 10 * noise / window[-1])
        # Zero at fine steps alone is the mark of rounding inside `f`.
        if estimate is None or (estimate == 0 and k > 0):
            continue
        # Where rounding could hide the gap, agreeing means nothing.
        finer = [h for h in steps[k:] if not noise / h > _FLATNESS * abs(estimate - slope)]
        if not any(map(agrees, finer)):
            # In chaos an average may have a trend, under differences that grow towards the slope.
            if 0 < 30 * abs(estimate) < min(abs(slope), abs(central(finer[-1]))):
                return Finding(Verdict.UNSETTLED)
            return Finding(Verdict.DIFFERS, estimate, window)
        is_far = abs(estimate - slope) > _TOLERANCE_OF_JUMPS * max(size, abs(estimate))
        if is_far and _has_jump(along, slope, window[-1], noise):
            return Finding(Verdict.JUMPS, estimate, window)
        return Finding(Verdict.AGREES)
    return Finding(Verdict.UNSETTLED)


def plateau(
    along: Callable[[float], float], steps: Sequence[float], slope: float, least_gap: float
) -> float | None:
    """The slope on which the differences at these steps agree, if it is clearly not `slope`."""
    sides = np.array([along(t) / t for h in steps for t in (h, -h)])
    estimate = float(np.mean(sides[-2:]))
    gap = abs(estimate - slope) if np.isfinite(slope) else np.inf
    is_flat = np.ptp(sides) <= _FLATNESS * min(gap, abs(estimate))
    return estimate if is_flat and gap > max(least_gap, _TOLERANCE * abs(estimate)) else None


def _has_jump(along: Callable[[float], float], slope: float, step: float, noise: float) -> bool:
    """Close in on what `slope` leaves unexplained. Unless that is a jump, it vanishes."""

    def unexplained(low: float, high: float) -> float:
        return abs(along(high) - along(low) - slope * (high - low))

    ends, history = (0.0, step), []
    for _ in range(_HALVINGS):
        middle = sum(ends) / 2
        ends = max((ends[0], middle), (middle, ends[1]), key=lambda half: unexplained(*half))
        history.append(unexplained(*ends))
        if not history[-1] > max(100 * noise, 1e-7 * history[0]):
            return False
    return history[-1] > history[-5] / 4

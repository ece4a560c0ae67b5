"""The recursive filters of `scipy.signal`. Each works with the samples along the last axis."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from pyad.library.calculus import correlated
from pyad.library.control import each_below
from pyad.library.creation import zeros
from pyad.library.operands import as_array, fixed, inexact, known_int, promoted, require_all
from pyad.library.padding import pad
from pyad.library.shaping import moveaxis
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _normalised(b: Any, a: Any) -> list[Any]:
    """The two polynomials at one length, with a leading 1 in the second."""
    pair = [fixed(np.atleast_1d(as_array(c))) for c in (b, a)]
    if any(c.ndim != 1 or not c.size for c in pair):
        raise ValueError("the coefficients of a filter must be 1-D, and not empty")
    return [pad(c / pair[1][0], (0, max(map(len, pair)) - len(c))) for c in pair]


def _spread(x: Any, weights: Any) -> Any:
    """The full convolution of each row."""
    margins = [(0, 0)] * (x.ndim - 1) + [(len(weights) - 1,) * 2]
    return correlated(pad(x, margins), weights[::-1][(*[None] * (x.ndim - 1), ...)])


def _recur(b: Any, a: Any, x: Any, state: Any, *, has_feedback: bool = True) -> tuple[Any, Any]:
    """The output and the last state, which is what the past adds to the coming samples."""
    n, order, given = x.shape[-1], len(a) - 1, [] if state is None else [state]
    drive = _spread(fixed(x, inexact(promoted(b, a, x, *given))), b) if n else x
    if state is not None:
        drive[..., :order] += state
    y = zeros((*x.shape[:-1], order + n), drive.dtype)
    y[..., order:] = drive[..., :n]
    if x.size and order and has_feedback:
        with each_below(n) as k:
            y[..., k + order] -= y[..., k : k + order] @ a[:0:-1]
    if state is None:
        return y[..., order:].copy(), None
    echoes = _spread(y[..., n:], a)[..., order:] if order else 0
    return y[..., order:].copy(), drive[..., n:] - echoes


@implements(signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    (forward, feedback), samples = _normalised(b, a), moveaxis(fixed(x), axis, -1)
    state = None if zi is None else moveaxis(fixed(zi), axis, -1)
    if state is not None and (state.shape[-1] != len(forward) - 1 or not samples.size):
        raise unsupported("`lfilter` with a state of another length, or with no samples")
    y, last = _recur(forward, feedback, samples, state, has_feedback=fixed(a).size > 1)
    return (
        moveaxis(y, -1, axis) if zi is None else (moveaxis(y, -1, axis), moveaxis(last, -1, axis))
    )


def _sections(sos: Any) -> list[list[Any]]:
    rows = np.atleast_2d(fixed(sos))
    if rows.ndim != 2 or rows.shape[1] != 6:
        raise ValueError("sos array must be shape (n_sections, 6)")
    require_all(rows[:, 3] == 1, ValueError, "sos[:, 3] should be all ones")
    return [[row[:3], row[3:]] for row in rows]


@implements(signal.sosfilt)
def sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    y = moveaxis(fixed(x), axis, -1)
    states: list[Any] = []
    for k, (b, a) in enumerate(_sections(sos)):
        y, last = _recur(b, a, y, None if zi is None else moveaxis(fixed(zi)[k], axis, -1))
        states.append(None if zi is None else moveaxis(last, -1, axis))
    return moveaxis(y, -1, axis) if zi is None else (moveaxis(y, -1, axis), np.stack(states))


def _from_rest(sections: list[list[Any]], x: Any) -> Any:
    """Filter as if the first sample had always been there."""
    level = x[..., :1]
    for b, a in sections:
        gain = b.sum() / a.sum()
        x, _ = _recur(b, a, x, level * np.cumsum((b - gain * a)[:0:-1])[::-1])
        level = level * gain
    return x


_EXTENSIONS: dict[str, dict[str, Any]] = {
    "odd": {"mode": "reflect", "reflect_type": "odd"},
    "even": {"mode": "reflect"},
    "constant": {"mode": "edge"},
}


def _both_ways(sections: list[list[Any]], x: Any, axis: Any, padtype: Any, padlen: Any) -> Any:
    if padtype is not None and padtype not in _EXTENSIONS:
        raise ValueError(f"Unknown value {padtype!r} given to padtype.")
    y, margin = moveaxis(fixed(x), axis, -1), 0 if padtype is None else known_int(padlen)
    n = y.shape[-1]
    if n <= margin:
        raise ValueError(f"The length of the input must be greater than padlen, which is {margin}.")
    if margin:
        y = pad(y, [(0, 0)] * (y.ndim - 1) + [(margin, margin)], **_EXTENSIONS[padtype])
    for _ in range(2):
        y = _from_rest(sections, y)[..., ::-1]
    return moveaxis(y[..., margin : margin + n], -1, axis)


@implements(signal.filtfilt)
def filtfilt(
    b: Any, a: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None
) -> Any:
    section = _normalised(b, a)
    return _both_ways(
        [section], x, axis, padtype, 3 * len(section[0]) if padlen is None else padlen
    )


@implements(signal.sosfiltfilt)
def sosfiltfilt(sos: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    sections = _sections(sos)
    if padlen is None:  # a first-order section has one tap fewer
        absent = (np.atleast_2d(fixed(sos))[:, [2, 5]] == 0).sum(0).min()
        padlen = 3 * (2 * len(sections) + 1 - absent)
    return _both_ways(sections, x, axis, padtype, padlen)

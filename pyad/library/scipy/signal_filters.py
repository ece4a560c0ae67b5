"""The recursive filters of `scipy.signal`. Each works with the samples along the last axis."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from pyad.library.base.control import each_below
from pyad.library.base.operands import (
    as_array,
    as_static,
    inexact,
    known_int,
    one_axis,
    promoted,
    require_all,
)
from pyad.library.numpy.convolution import convolved
from pyad.library.numpy.creation import zeros
from pyad.library.numpy.padding import pad
from pyad.library.numpy.shaping import moveaxis
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _normalised(b: Any, a: Any, *data: Any) -> list[Any]:
    """The two polynomials in the dtype of the result, with a leading 1 in the second.

    They have one length, unless there is no feedback: then the second is just that 1.
    """
    pair = [as_static(np.atleast_1d(as_array(c))) for c in (b, a)]
    if any(c.ndim != 1 or not c.size for c in pair):
        raise ValueError("the coefficients of a filter must be 1-D, and not empty")
    dtype = inexact(promoted(*pair, *map(as_array, data)))
    forward, feedback = (c.astype(dtype) / pair[1][0].astype(dtype) for c in pair)
    if len(feedback) == 1:
        return [forward, feedback]
    require_all(pair[1][0] != 0, ValueError, "the filter coefficient a[0] must not be zero")
    return [pad(c, (0, max(map(len, pair)) - len(c))) for c in (forward, feedback)]


def _recur(b: Any, a: Any, x: Any, state: Any) -> tuple[Any, Any]:
    """The output and the last state, which is what the past adds to the coming samples."""
    n, order, given = x.shape[-1], len(b) - 1, [] if state is None else [state]
    drive = convolved(as_static(x, inexact(promoted(b, a, x, *given))), b)
    if state is not None:
        drive[..., :order] += state
    if len(a) == 1:
        return drive[..., :n].copy(), drive[..., n:].copy()
    y = zeros((*x.shape[:-1], order + n), drive.dtype)
    y[..., order:] = drive[..., :n]
    if x.size:
        with each_below(n) as k:
            y[..., k + order] -= (y[..., k : k + order] * a[:0:-1]).sum(axis=-1)
    return y[..., order:].copy(), drive[..., n:] - convolved(y[..., n:], a)[..., order:]


@implements(signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    samples = moveaxis(as_static(x), axis, -1)
    if zi is None:
        forward, feedback = _normalised(b, a, x)
        return moveaxis(_recur(forward, feedback, samples, None)[0], -1, axis)
    (forward, feedback), state = _normalised(b, a, x, zi), moveaxis(as_static(zi), axis, -1)
    if state.ndim != samples.ndim or state.shape[-1] != len(forward) - 1 or not samples.size:
        raise unsupported("`lfilter` with a state of another shape, or with no samples")
    return tuple(moveaxis(y, -1, axis) for y in _recur(forward, feedback, samples, state))


def _sections(sos: Any) -> list[list[Any]]:
    rows = np.atleast_2d(as_static(sos))
    if rows.ndim != 2 or rows.shape[1] != 6:
        raise ValueError("sos array must be shape (n_sections, 6)")
    require_all(rows[:, 3] == 1, ValueError, "sos[:, 3] should be all ones")
    return [[row[:3], row[3:]] for row in rows]


@implements(signal.sosfilt)
def sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    y, sections = moveaxis(as_static(x), axis, -1), _sections(sos)
    axis = one_axis(axis, y.ndim)
    shape = len(sections), *y.shape[:axis], 2, *y.shape[axis:-1]
    if zi is not None and as_static(zi).shape != shape:
        raise ValueError(f"Invalid zi shape. It must be {shape}.")
    states: list[Any] = []
    for k, (b, a) in enumerate(sections):
        y, last = _recur(b, a, y, None if zi is None else moveaxis(as_static(zi)[k], axis, -1))
        states.append(None if zi is None else moveaxis(last, -1, axis))
    return moveaxis(y, -1, axis) if zi is None else (moveaxis(y, -1, axis), np.stack(states))


def _from_rest(sections: list[list[Any]], x: Any) -> Any:
    """Filter as if the first sample had always been there."""
    level = x[..., :1]
    for b, a in sections:
        require_all(a.sum() != 0, np.linalg.LinAlgError, "the filter has no steady state")
        gain = b.sum() / a.sum()
        append_buffers = b[1:] - gain * a[1:] if len(a) > 1 else b[1:]
        x, _ = _recur(b, a, x, level * np.cumsum(append_buffers[::-1])[::-1])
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
    y, margin = moveaxis(as_static(x), axis, -1), 0 if padtype is None else known_int(padlen)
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
    section = _normalised(b, a, x)
    return _both_ways(
        [section], x, axis, padtype, 3 * len(section[0]) if padlen is None else padlen
    )


@implements(signal.sosfiltfilt)
def sosfiltfilt(sos: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    sections = _sections(sos)
    if padlen is None:  # a first-order section has one tap fewer
        absent = (np.atleast_2d(as_static(sos))[:, [2, 5]] == 0).sum(0).min()
        padlen = 3 * (2 * len(sections) + 1 - absent)
    return _both_ways(sections, x, axis, padtype, padlen)

"""Padding arrays, and trimming zeros."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyad.library.base.operands import (
    SEQUENCES,
    as_array,
    as_static,
    axis_order,
    known_int,
)
from pyad.library.base.source import follow_source
from pyad.library.numpy.ranges import linspace
from pyad.library.numpy.shaping import moveaxis
from pyad.tracing.arrays import allocate, constant
from pyad.tracing.concretisation import concrete
from pyad.tracing.registry import implements
from pyad.tracing.trace import unsupported


def _per_side(value: Any, rank: int) -> list[list[Any]]:
    """A value for each side of each axis, from the forms that `np.pad` takes."""
    if isinstance(value, SEQUENCES) or np.ndim(value):
        return [list(sides) for sides in np.broadcast_to(as_array(value), (rank, 2))]
    return [[value, value]] * rank


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    x = as_static(array)
    if isinstance(pad_width, dict):
        raise unsupported("`pad` with a dict of widths")
    widths = [
        [known_int(n) for n in sides] for sides in np.broadcast_to(_nested(pad_width), (x.ndim, 2))
    ]
    if any(n < 0 for sides in widths for n in sides):
        raise ValueError("index can't contain negative values")
    option, default = _OPTIONS.get(mode, (None, None))
    if mode not in _OPTIONS or set(options) - {option}:
        raise unsupported(f"`pad` in the mode {mode!r} with the options {sorted(options)}")
    given = options.get(option, default)
    values = (
        [[given] * 2] * x.ndim
        if given is None or isinstance(given, str)
        else _per_side(given, x.ndim)
    )

    shape = [n + before + after for n, (before, after) in zip(x.shape, widths, strict=True)]
    padded = allocate(shape, x.dtype, axis_order("A", x))
    inside = [slice(before, before + n) for n, (before, _) in zip(x.shape, widths, strict=True)]
    padded[tuple(inside)] = x
    for axis, (before, after) in enumerate(widths):
        # The earlier axes are already padded, so their corners are taken along.
        rows = moveaxis(padded[(slice(None),) * axis + (slice(None), *inside[axis + 1 :])], axis, 0)
        middle = rows[inside[axis]]
        ends = rows[:before][::-1], rows[len(rows) - after :]
        for outward, source, value in zip(ends, (middle, middle[::-1]), values[axis], strict=True):
            if len(outward):
                _pad_side(outward, source, mode, value)
    return padded


def _nested(value: Any) -> Any:
    return (
        [_nested(member) for member in value] if isinstance(value, SEQUENCES) else concrete(value)
    )


_STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
# Each mode's one option, and its default.
_OPTIONS: dict[Any, tuple[Any, Any]] = {
    "constant": ("constant_values", 0),
    "empty": (None, 0),
    "edge": (None, None),
    "linear_ramp": ("end_values", 0),
    "wrap": (None, None),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


def _pad_side(outward: Any, inward: Any, mode: str, value: Any) -> None:
    """Fill one margin. Along their first axes, the two arrays run away from the edge."""
    width, length = len(outward), len(inward)
    if mode in ("constant", "empty"):
        outward[...] = value
    elif not length:
        raise ValueError("can't extend empty axis using modes other than 'constant' or 'empty'")
    elif mode == "edge":
        outward[...] = inward[0]
    elif mode == "linear_ramp":
        outward[::-1] = linspace(value, inward[0], width, endpoint=False, dtype=outward.dtype)
    elif mode in _STATISTICS:
        if (count := length if value is None else known_int(round(value))) < 0:
            raise ValueError("index can't contain negative values")
        statistic = _STATISTICS[mode](inward[:count], axis=0)
        outward[...] = np.round(statistic) if outward.dtype.kind in "iu" else statistic
    elif width < length:
        first = int(mode == "reflect")
        mirrored = (inward[::-1] if mode == "wrap" else inward[first:])[:width]
        outward[...] = 2 * inward[0] - mirrored if value == "odd" else mirrored
    elif value == "odd":
        raise unsupported("an odd reflection that is as long as the array")
    else:
        outward[::-1] = inward[constant(np.pad(np.arange(length), (width, 0), mode)[:width])]  # type: ignore[call-overload]


follow_source(np.trim_zeros)

"""Linear interpolation in tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad._core import Expr
from pyad.library.base.custom_calls import routine
from pyad.library.base.elementwise import choose_where, make_complex, times_partial
from pyad.library.base.operands import (
    as_array,
    as_static,
    check_cast,
    operand,
    require_all,
    unwrapped,
    usually_all,
)
from pyad.library.numpy.joining import concatenate
from pyad.library.numpy.sorting import pick, searchsorted
from pyad.tracing.arrays import Array, Choice
from pyad.tracing.concretisation import known_contents
from pyad.tracing.elements import FLOAT, INT
from pyad.tracing.registry import implements
from pyad.tracing.trace import current


def _are_sorted(knots: Array) -> bool:
    """Whether no knot is below the one before. Loops that only read them don't ask on each trip."""
    if (known := known_contents(knots)) is not None:
        return not (known[1:] < known[:-1]).any()
    trace, region = current(), knots.storage.enclosing_region()
    moves = isinstance(knots, Choice) or Expr in map(type, knots.layout.origin)
    is_steady = region is not None and region is not knots.storage.written_in and not moves
    with trace.hoisted(trace.regions.index(region) if region and is_steady else trace.depth):
        return usually_all(~(knots[1:] < knots[:-1]), "the knots of `interp` are sorted")


def _intervals_by_numpy(at: Any, knots: Any) -> Any:
    places = np.nan_to_num(np.interp(at, knots, np.arange(len(knots))))
    return np.clip(places.astype(INT), 0, len(knots) - 2)


def _intervals(at: Any, knots: Array, *, are_sorted: bool) -> Any:
    """For each point, the index of the knot that starts its interval."""
    if are_sorted:
        return searchsorted(knots[1:-1], at, "right")
    # Several intervals hold a point, and NumPy's choice depends on the point before.
    found = routine("interp", _intervals_by_numpy, [at, knots], [(as_static(at).shape, INT)])
    return unwrapped(found[0])


def _between(at: Any, knots: Array, values: Array, k: Any) -> Any:
    """The line over the interval `k`, for real values."""
    start, end, first, last = (pick(table, j) for table in (knots, values) for j in (k, k + 1))
    slope = (last - first) / (end - start)
    # Measuring from the end makes the value exact there, and avoids an infinity at the start.
    from_end = (at == end) | np.isinf(start) | (np.isinf(first) & (at != start))
    offset, base = at - choose_where(from_end, end, start), choose_where(from_end, last, first)
    line = slope * offset + base
    is_level = (offset == 0) | ((first == last) & (at == at))
    return choose_where(np.isnan(line) & is_level, base, line)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    dtype = np.result_type(operand(fp).dtype, FLOAT)
    for given, wanted in (x, FLOAT), (xp, FLOAT), (left, dtype), (right, dtype):
        if given is not None:
            check_cast(operand(given).dtype, wanted, "safe")
    at, knots, values = unwrapped(as_array(x, FLOAT)), as_static(xp, FLOAT), as_static(fp, dtype)
    if knots.ndim != 1 or knots.shape != values.shape or not len(knots):
        raise ValueError("xp and fp must be 1-D, of the same length, and not empty")
    if any(end is not None and operand(end).dims for end in (left, right)):
        raise TypeError("`left` and `right` must be numbers")
    if period is not None:
        require_all(period != 0, ValueError, "period must be a non-zero value")
        period, left, right = abs(period), None, None
        at, knots = at % period, knots % period
        order = np.argsort(knots)
        knots, values = knots[order], values[order]
        knots = concatenate([knots[-1:] - period, knots, knots[:1] + period])
        values = concatenate([values[-1:], values, values[:1]])
    inside: Any = values[0]
    if len(knots) > 1:
        k = _intervals(at, knots, are_sorted=period is not None or _are_sorted(as_static(xp)))
        if dtype.kind == "c":
            inside = make_complex(*(_between(at, knots, y, k) for y in (values.real, values.imag)))
        else:
            inside = _between(at, knots, values, k)
    inside = choose_where(at < knots[0], values[0] if left is None else left, inside)
    return unwrapped(choose_where(at > knots[-1], values[-1] if right is None else right, inside))


def multilinear(
    table: Any, cells: Sequence[tuple[Any, Any, Any]], *, hides_low: bool = False
) -> Any:
    """A blend of a cell's corners. Each axis has two valid indices, and the second's share.

    With `hides_low`, a NaN at the first index doesn't show where the second has the whole share.
    """
    weigh = times_partial if hides_low else np.multiply

    def blend(corner: tuple[Any, ...]) -> Any:
        if len(corner) == len(cells):
            return pick(table, *corner)
        low, high, share = cells[len(corner)]
        return weigh(1 - share, blend((*corner, low))) + share * blend((*corner, high))

    return blend(())

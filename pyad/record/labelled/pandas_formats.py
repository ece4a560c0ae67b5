"""A Series and a DataFrame, as labels and parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyad.record.labelled.formats import Declined, Format, Labels, is_numeric

_PLAIN_OBJECTS = {
    "boolean", "bytes", "date", "datetime", "empty", "floating", "integer", "mixed-integer-float",
    "string", "time", "timedelta",
}  # fmt: skip
_SCALARS = (str, int, float, np.generic, type(None), pd.Timestamp, pd.Timedelta)


def _holds_plain_values(part: Any) -> bool:
    if part.dtype != object or pd.api.types.infer_dtype(part) in _PLAIN_OBJECTS:
        return True
    return all(isinstance(item, _SCALARS) for item in part)


def _as_series(part: Any) -> Any:
    return part if is_numeric(part) else pd.Series(part, dtype=part.dtype, copy=False)


class _OfPandas(Format):
    copies_on_write = True
    accessors = ("at", "iat", "iloc", "loc")

    def can_follow(self, value: Any) -> bool:
        return all(map(_holds_plain_values, self.parts(value)))

    def axes(self, value: Any) -> object:
        return [
            axis.set_names([None] * axis.nlevels) if any(axis.names) else axis
            for axis in value.axes
        ]

    def aligned(self, result: Any, operands: Sequence[Any], axis: object) -> list[list[Any]]:
        operands, places = list(operands), [k for k, x in enumerate(operands) if hasattr(x, "axes")]
        along = 0 if result.ndim == 1 or axis in (0, "index", "rows") else 1
        if len(places) == 2 and any(
            not x.index.equals(result.index) for x in (operands[k] for k in places)
        ):
            # Of labels that repeat, pandas pairs each with each.
            a, b = places
            if operands[a].ndim == operands[b].ndim:
                both = operands[a].align(operands[b])
                if both[0].index.equals(result.index):
                    operands[a], operands[b] = both
        return [self._spread(result, x, along) for x in operands]

    def _spread(self, result: Any, operand: Any, along: int) -> list[Any]:
        if isinstance(operand, pd.Series):
            operand = _conformed(operand, 0, result.axes[along]).to_numpy()
        elif isinstance(operand, pd.DataFrame):
            return FRAME.parts(_conformed(_conformed(operand, 0, result.index), 1, result.columns))
        if result.ndim == 1:
            return [operand]
        if operand.ndim == 1:
            operand = operand[:, None] if along == 0 else operand[None, :]
        return list(np.broadcast_to(operand, result.shape).T)


def _conformed(value: Any, axis: int, labels: pd.Index) -> Any:
    own = value.axes[axis]
    if own.equals(labels):
        return value
    if not own.is_unique or own.nlevels != labels.nlevels:
        raise Declined
    return value.reindex(labels, axis=axis)


class _Series(_OfPandas):
    kind = pd.Series
    has_one_part = True
    state = ("_mgr", "_name", "_attrs")
    metadata = ("axes", "dtype", "dtypes", "empty", "index", "name", "nbytes")

    def part(self, value: Any, k: int) -> Any:
        return value._values  # Unlike `values`, it keeps time zones, and takes no time.

    def with_parts(self, value: Any, arrays: Mapping[int, Any], *, only: bool = False) -> Any:
        array = arrays[0] if arrays else value._values
        made = pd.Series(array, value.index.view(), array.dtype, value.name, copy=False)
        made.attrs = value.attrs
        return made

    def labels(self, value: Any) -> Labels:
        return Labels((value.index, value.name, value.attrs))


class _Frame(_OfPandas):
    kind = pd.DataFrame
    state = ("_mgr", "_attrs")
    metadata = ("axes", "columns", "dtypes", "empty", "index", "ndim", "shape", "size")

    def count(self, value: Any) -> int:
        return len(value.columns)

    def part(self, value: Any, k: int) -> Any:
        return value._get_column_array(k)  # A guard can't wait for `iloc`.

    def with_parts(self, value: Any, arrays: Mapping[int, Any], *, only: bool = False) -> Any:
        places = list(arrays) if only else range(self.count(value))
        parts = {k: _as_series(arrays[k] if k in arrays else self.part(value, k)) for k in places}
        made = pd.DataFrame(parts, pd.RangeIndex(len(value)), copy=False)
        made.index, made.columns = (
            value.index.view(),
            value.columns[places] if only else value.columns.view(),
        )
        made.attrs = value.attrs
        return made

    def labels(self, value: Any) -> Labels:
        return Labels((value.index, value.columns, value.attrs))


def column_labels(frame: pd.DataFrame) -> Labels:
    return Labels(frame.columns)


SERIES, FRAME = _Series(), _Frame()

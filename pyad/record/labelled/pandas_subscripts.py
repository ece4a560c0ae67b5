"""Shortcuts for single elements and columns: they need few guards, and work in staged loops."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pyad.record.labelled import arithmetic
from pyad.record.labelled.arithmetic import is_number
from pyad.record.labelled.formats import Declined
from pyad.record.labelled.pandas_formats import FRAME, SERIES, column_labels
from pyad.record.labelled.tables import Table, table_of
from pyad.tracing import Array, Scalar, as_scalar
from pyad.tracing.elements import real as real_part


def _column(table: Table, label: object) -> int:
    """The position of the one column that has this label."""
    columns = table.like.columns
    if type(label) not in (str, int) or columns.nlevels > 1 or not columns.is_unique:
        raise Declined
    table.guard_columns(column_labels)
    if label not in columns or type(k := columns.get_loc(label)) is not int:
        raise Declined
    return k


def _is_integer(key: object) -> bool:
    return type(key) is int or (isinstance(key, Scalar | np.generic) and key.dtype.kind in "iu")


def _row(table: Table, accessor: str | None, key: Any) -> Any:
    """The position of one row, which may be known only when the program runs."""
    if accessor in ("iloc", "iat"):
        if not _is_integer(key):
            raise Declined
        return key
    table.guard_labels()
    index = table.like.index
    if type(key) in (int, str, pd.Timestamp) and index.nlevels == 1 and key in index:
        if isinstance(row := index.get_loc(key), int | np.integer):
            return int(row)
    if not (
        isinstance(key, Scalar) and _is_integer(key) and index.dtype.kind == "i" and len(index)
    ):
        raise Declined
    if (np.diff(index) != 1).any():
        raise Declined
    row = key - int(index[0])
    is_inside = real_part(as_scalar((row >= 0) & (row < len(index))).expr)
    if not table.context.trace.assume(is_inside, "a label is in the index"):
        raise Declined
    return row


def _element(table: Table, accessor: str | None, key: Any) -> tuple[int, Any]:
    k = 0
    if table.format is FRAME:
        if accessor is None or type(key) is not tuple or len(key) != 2:
            raise Declined
        key, k = key
        if accessor in ("loc", "at"):
            k = _column(table, k)
        else:
            table.guard_labels()
    if type(k) is not int or k not in table.columns:
        raise Declined
    return k, _row(table, accessor, key)


def select(table: Table, accessor: str | None, key: Any) -> Any:
    if table.format is FRAME and accessor == "loc" and type(key) is tuple and len(key) == 2:
        if type(key[0]) is slice and key[0] == slice(None):
            accessor, key = None, key[1]
    if table.format is FRAME and accessor is None:
        k = _column(table, key)
        table.guard_text([k] * (k not in table.columns))
        arrays = {0: table.array(k)} if k in table.columns else {}
        like = table.like.iloc[:, k]
        return Table.of(table.context, SERIES, like, arrays, table.guard_labels).stand_in()
    k, row = _element(table, accessor, key)
    return table.array(k)[row]


def assign(table: Table, accessor: str | None, key: Any, value: Any) -> None:
    if not is_number(value):
        raise Declined
    mask = table_of(key)
    if table.format is SERIES and accessor in (None, "loc") and (mask or isinstance(key, Array)):
        if mask and not (mask.columns and SERIES.fits(mask.guarded(), table.guarded())):
            raise Declined
        k, place = 0, mask.array(0) if mask else key
        if place.dtype != bool or not table.columns:
            raise Declined
    else:
        k, place = _element(table, accessor, key)
    kind = np.asarray(arithmetic.sample_for(value)).dtype.kind
    if kind + table.array(k).dtype.str[1:] not in ("ff8", "if8", "ii8", "bb1"):
        raise Declined  # The library decides what fits.
    table.writable(k)[place] = value

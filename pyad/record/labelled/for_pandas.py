"""The plug-in for pandas: its classes get stand-ins, and its pure functions are no effects."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pandas.api.typing

from pyad.record.labelled import methods, pandas_methods
from pyad.record.labelled.arithmetic import sample_for
from pyad.record.labelled.formats import Declined, Labels
from pyad.record.labelled.pandas_formats import FRAME, SERIES
from pyad.record.labelled.positions import rearranged
from pyad.record.labelled.real_values import (
    IMMUTABLE_TYPES,
    are_plain,
    on_real_values,
    opened,
    real,
)
from pyad.record.labelled.stand_in import register
from pyad.record.labelled.tables import table_of
from pyad.record.python.calls import by_trace_rules
from pyad.record.state.context import RecordingContext
from pyad.recording.sources import Accessor, GuardKind
from pyad.support import plugins
from pyad.support.pytree import leaves

_INDEXES = (
    pd.CategoricalIndex, pd.DatetimeIndex, pd.Index, pd.IntervalIndex, pd.MultiIndex,
    pd.PeriodIndex, pd.RangeIndex, pd.TimedeltaIndex,
)  # fmt: skip
_VALUES = (
    *_INDEXES, pd.DateOffset, pd.Grouper, pd.Interval, pd.Period, pd.Timedelta, pd.Timestamp,
    pd.api.extensions.ExtensionDtype, pd.offsets.BaseOffset, type(pd.NA), type(pd.NaT),
)  # fmt: skip
_HELPERS = tuple(
    getattr(pandas.api.typing, name)
    for name in "DataFrameGroupBy Expanding ExponentialMovingWindow Resampler Rolling "
    "SeriesGroupBy Window".split()
) + (pd.Series.str, *pd.Series.dt.__bases__)
"""What they hold never changes, if `f` has made them."""
_PURE = """
    DataFrame Series concat cut date_range infer_freq isna isnull merge notna notnull period_range
    timedelta_range to_datetime to_numeric to_timedelta unique
""".split()
_CLOCKS = ("now", "today", "utcnow")


def _construct(
    context: RecordingContext, kind: type, data: Any = None, *args: Any, **kwargs: Any
) -> Any:
    options = dict(
        zip(
            ("index", "dtype", "name") if kind is pd.Series else ("index", "columns", "dtype"),
            args,
            strict=False,
        )
    )
    if len(options) < len(args):
        raise Declined
    options = real(options | kwargs)
    dtype = options.pop("dtype", None)
    if data is None or (
        dtype is not None and not isinstance(pd.api.types.pandas_dtype(dtype), np.dtype)
    ):
        raise Declined
    made = rearranged(context, lambda data: kind(data, **options), data)
    return made if dtype is None else made.astype(dtype)


def _concat(context: RecordingContext, objs: Any, **options: Any) -> Any:
    options = real(options)
    return rearranged(context, lambda objs: pd.concat(objs, **options), objs)


def _is_missing(context: RecordingContext, value: Any, *, negated: bool) -> Any:
    if table_of(value):
        return value.notna() if negated else value.isna()
    if not hasattr(value, "pytype"):
        raise Declined
    return np.logical_not(np.isnan(value)) if negated else np.isnan(value)


_ON_TRACERS: dict[str, Callable[..., Any]] = {
    "Series": lambda context, *args, **kwargs: _construct(context, pd.Series, *args, **kwargs),
    "DataFrame": lambda context, *args, **kwargs: _construct(
        context, pd.DataFrame, *args, **kwargs
    ),
    "concat": _concat,
    **dict.fromkeys(("isna", "isnull"), partial(_is_missing, negated=False)),
    **dict.fromkeys(("notna", "notnull"), partial(_is_missing, negated=True)),
}


def _asks_about_types(function: object) -> bool:
    name = getattr(function, "__name__", "")
    return name.startswith("is_") and function is getattr(pd.api.types, name, None)


def _is_pure(context: RecordingContext, function: object) -> bool:
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(function, type) and issubclass(function, _VALUES):
        return True
    if owner is None:
        return _asks_about_types(function) or (name in _PURE and function is getattr(pd, name))
    if name in _CLOCKS or (owner in context.external and not isinstance(owner, type)):
        return False
    if issubclass(owner if isinstance(owner, type) else type(owner), _VALUES):
        return True
    return isinstance(owner, _HELPERS) and methods.is_pure(name)


def _resolve(
    context: RecordingContext, function: Any, is_dropped: bool
) -> Callable[..., Any] | None:
    if not _is_pure(context, function):
        return None
    name = function.__name__
    operation = _ON_TRACERS.get(name) if function is getattr(pd, name, None) else None

    def call(*args: Any, **kwargs: Any) -> Any:
        given = opened(context, (args, kwargs))
        reads_clock = any(type(x) is str and x in _CLOCKS for x in leaves(given))
        if reads_clock or kwargs.get("inplace") or not are_plain(context, given):
            return by_trace_rules(context, function, is_dropped)(*args, **kwargs)
        args, kwargs = given
        if _asks_about_types(function):
            return function(*map(sample_for, args), **kwargs)
        if (found := methods.attempt(operation, context, *args, **kwargs)) is not Declined:
            return found
        return on_real_values(context, f"pd.{name}", function, args, kwargs)

    return call


def _wrap_index(context: RecordingContext, index: pd.Index, is_external: bool) -> pd.Index:
    """An index is a constant under a guard."""
    if not is_external:
        return index
    external, constant = context.external, index.view()
    parent = external.source_of(index)
    source = external.source(Accessor.CALL, parent, Labels, external.label(parent))
    external.sources.guard(source, GuardKind.EQUAL, Labels(index.view()))
    return constant


# Before version 3, whether a write reaches other objects depends on how pandas stores them.
if int(pd.__version__.partition(".")[0]) >= 3:
    SERIES.operations = pandas_methods.operations(of_series=True)
    FRAME.operations = pandas_methods.operations(of_series=False)
    register(SERIES)
    register(FRAME)
    IMMUTABLE_TYPES.extend(_VALUES)
    plugins.VALUE_WRAPPERS.update(dict.fromkeys(_INDEXES, _wrap_index))
    plugins.CALL_RESOLVERS["pandas"] = _resolve

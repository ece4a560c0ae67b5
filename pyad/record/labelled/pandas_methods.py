"""The methods of a Series and a DataFrame that run on tracers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pyad.record.foreign.reachability import Reach
from pyad.record.labelled import arithmetic, methods, pandas_subscripts, reductions
from pyad.record.labelled.arithmetic import as_part, elementwise, filled, is_number, on_samples
from pyad.record.labelled.formats import Declined, is_numeric
from pyad.record.labelled.groups import Groups
from pyad.record.labelled.pandas_formats import FRAME, SERIES
from pyad.record.labelled.positions import rearranged
from pyad.record.labelled.real_values import are_active, are_plain, format_of, real
from pyad.record.labelled.tables import Table, table_of
from pyad.tracing import Array
from pyad.tracing.registry import Traced

Operation = Callable[..., Any]

_MOVING = """
    T add_prefix add_suffix asfreq at_time between_time copy drop droplevel filter get head item
    reindex rename rename_axis reorder_levels repeat reset_index set_axis sort_index squeeze stack
    swaplevel tail take to_dict to_frame to_list to_period to_timestamp tolist transpose truncate
    tz_convert tz_localize unstack xs shift select_dtypes
""".split()
_SEEING_NAN = "bfill dropna ffill first_valid_index last_valid_index".split()
_SPELLINGS = {name: name for name in "add sub mul truediv floordiv mod pow".split()} | {
    "div": "truediv", "divide": "truediv", "multiply": "mul", "subtract": "sub",
}  # fmt: skip


# Arrays and iteration


def _values(table: Table, dtype: Any = None, copy: bool = False) -> Any:
    if table.format is SERIES and table.columns:
        array = table.array(0)
    else:
        array = rearranged(table.context, lambda x: x.to_numpy(), table.stand_in())
        if not isinstance(array, Array) and not is_numeric(array):
            raise Declined
    if dtype is not None and np.dtype(dtype).kind not in "biufc":
        raise Declined
    if copy or (dtype is not None and np.dtype(dtype) != array.dtype):
        return array.astype(dtype or array.dtype)
    if table.format is FRAME and len({x.dtype for x in table.arrays().values()}) > 1:
        return array
    if isinstance(array, Array):
        return array.viewed(lambda view: view, writable=False)
    return np.lib.stride_tricks.as_strided(array, writeable=False)


def _of_array(name: str) -> Operation:
    def attribute(table: Table) -> Any:
        return getattr(table.array(0) if table.columns else table.guarded(), name)

    return attribute


def _iterate(table: Table) -> Any:
    if table.format is FRAME:
        table.guard_labels()
        return list(table.like)
    if not table.columns:
        raise Declined
    return (number.item() for number in table.array(0))


def _on_labels(name: str) -> Operation:
    def method(table: Table, *args: Any) -> Any:
        table.guard_labels()
        return getattr(table.like, name)(*real(args))

    return method


def _items(table: Table) -> Any:
    labels = _on_labels("keys")(table)
    if table.format is SERIES:
        return zip(labels, _iterate(table), strict=True)
    every = slice(None)
    return ((label, methods.select(table, "iloc", (every, k))) for k, label in enumerate(labels))


def _rows(name: str) -> Operation:
    def method(table: Table, **options: Any) -> Any:
        rows = lambda x: list(getattr(x, name)(**options))  # noqa: E731
        return iter(rearranged(table.context, rows, table.stand_in()))

    return method


# Arithmetic


def _flexible(method: str, name: str, is_reflected: bool) -> Operation:
    def operate(table: Table, other: Any, *, fill_value: Any = None, axis: object = None) -> Any:
        options = {} if axis is None else {"axis": axis}
        pair = (other, table.stand_in()) if is_reflected else (table.stand_in(), other)

        def of_library(*pair: Any) -> Any:
            own, other = pair[::-1] if is_reflected else pair
            return getattr(own, method)(other, **options)

        if fill_value is None:
            return arithmetic.binary(name, *pair, of_library, axis)
        if name in ("floordiv", "mod") or not table_of(other):
            raise Declined
        options["fill_value"] = arithmetic.sample_for(fill_value)

        def of_arrays(a: Any, b: Any) -> Any:
            result = table.context.hooks.binary(name, filled(a, fill_value), filled(b, fill_value))
            both = np.isnan(a) & np.isnan(b)
            return np.where(both, np.nan, result)

        return elementwise(of_library, of_arrays, pair, axis)

    return operate


def _clip(table: Table, lower: Any = None, upper: Any = None, **options: Any) -> Any:
    axis = options.pop("axis", None)
    if any(options.values()):
        raise Declined

    def of_arrays(x: Any, low: Any, high: Any) -> Any:
        if is_number(low) and is_number(high):  # pandas puts them in order
            is_reversed = np.greater(low, high)
            low, high = np.where(is_reversed, high, low), np.where(is_reversed, low, high)
        clipped = x if low is None else np.maximum(x, filled(low, -np.inf))
        return np.copy(clipped) if high is None else np.where(x > high, high, clipped)

    return arithmetic.with_operands("clip", of_arrays, table.stand_in(), lower, upper, axis=axis)


def _where(keeps: bool) -> Operation:
    def method(table: Table, cond: Any, other: Any = np.nan, *, inplace: bool = False) -> Any:
        own, given = table.stand_in(), table_of(cond)
        if given and not table.format.fits(given.guarded(), table.guarded()):
            raise Declined
        if any(x.dtype.kind != "f" for x in table.arrays().values()):
            raise Declined  # The result's dtype would depend on the condition.

        def of_arrays(x: Any, chosen: Any, other: Any) -> Any:
            return np.where(chosen, x, other) if keeps else np.where(chosen, other, x)

        return arithmetic.with_operands("where" if keeps else "mask", of_arrays, own, cond, other)

    return method


def _fillna(table: Table, value: Any, *, inplace: bool = False) -> Any:
    if not is_number(value) and getattr(value, "pytype", None) is not table.format.kind:
        raise Declined
    return arithmetic.with_operands("fillna", filled, table.stand_in(), value)


def _lagged(combine: Operation) -> Operation:
    def method(table: Table, periods: int = 1) -> Any:
        if any(x.dtype.kind != "f" for x in table.arrays().values()):
            raise Declined
        return combine(table.stand_in(), methods.call(table, "shift", periods))

    return method


def _dot(table: Table, other: Any) -> Any:
    like = on_samples(lambda a, b: a.dot(b), table.stand_in(), other)
    own = _values(table)
    if given := table_of(other):
        labels = table.guarded().axes[-1]
        other = _values(
            given if given.guarded().index.equals(labels) else table_of(other.reindex(labels))
        )
    return _labelled_as(table, like, np.dot(own, other))


def _labelled_as(table: Table, like: Any, numbers: Any) -> Any:
    """`numbers`, in the form of the library's result `like`."""
    context, format = table.context, format_of(like)
    if format is None:
        found = as_part(context, numbers, np.asarray(like))
        return (
            found
            if isinstance(like, np.ndarray)
            else found[()]
            if isinstance(like, np.generic)
            else found.item()
        )
    parts = format.numeric_parts(like)
    if len(parts) != format.count(like):
        raise Declined
    arrays = {
        k: as_part(context, numbers[:, k].copy() if format is FRAME else numbers, x)
        for k, x in parts.items()
    }
    return Table.of(context, format, like, arrays, table.guard_labels).stand_in()


def _reduction(name: str) -> Operation:
    def method(table: Table, axis: Any = 0, *, skipna: bool = True, **options: Any) -> Any:
        options = {key: value for key, value in real(options).items() if value is not None}
        if options.pop("numeric_only", False) and table.format is FRAME:
            table = table_of(table.stand_in().select_dtypes(["number", "bool"]))
        if options.keys() - {"ddof", "min_count"} or table.is_constant:
            raise Declined
        given = {} if name == "count" else {"skipna": skipna}
        given |= {} if (name, table.format) == ("count", SERIES) else {"axis": axis}
        x = _values(table)
        like = on_samples(operator.methodcaller(name, **given, **options), table.stand_in())
        along = 0 if table.format is SERIES else {"index": 0, "columns": 1}.get(axis, axis)
        if name in reductions.CUMULATIVE:
            numbers = reductions.reduced(name, x, along or 0, skipna=skipna)
            numbers = np.where(np.isnan(x), np.nan, numbers) if x.dtype.kind == "f" else numbers
        else:
            numbers = reductions.reduced(name, x, along, skipna=skipna, **{"ddof": 1} | options)
        return _labelled_as(table, like, numbers)

    return method


def _extreme(name: str, *, as_label: bool) -> Operation:
    def method(table: Table, axis: object = None, out: None = None) -> Any:
        position = getattr(np, f"nan{name}")(_values(table))
        return table.guarded().index[real(position)] if as_label else position

    return method


def _between(table: Table, left: Any, right: Any, inclusive: str = "both") -> Any:
    own = table.stand_in()
    on_samples(lambda x, a, b: x.between(a, b, inclusive), own, left, right)  # so that it raises
    above = own >= left if inclusive in ("both", "left") else own > left
    return above & (own <= right if inclusive in ("both", "right") else own < right)


def _quantile(table: Table, q: Any = 0.5) -> Any:
    if not is_number(q) or not table.is_active:
        raise Declined
    return np.nanquantile(_values(table), q)


def _correlation(table: Table, other: Any) -> Any:
    if getattr(other, "pytype", None) is not pd.Series or not are_active((table.stand_in(), other)):
        raise Declined
    a, b = (x.to_numpy(float) for x in table.stand_in().align(other, join="inner"))
    is_missing = np.isnan(a) | np.isnan(b)
    a, b = (np.where(is_missing, np.nan, x) for x in (a, b))
    a, b = (np.where(is_missing, 0.0, x - np.nanmean(x)) for x in (a, b))
    return np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b))


def _aggregate(table: Table, func: object) -> Any:
    if type(func) is not str or func not in reductions.NAMES:
        raise Declined
    return methods.call(table, func)


def _apply(table: Table, func: Any, *, args: tuple[Any, ...] = (), axis: object = 0) -> Any:
    """The user's function, followed on each element, column or row.

    With no derivative in sight the library runs it, which records no code for each element.
    """
    context, own = table.context, table.stand_in()
    if type(func) is dict and table.format is SERIES and are_active(func):
        keys = real(own)
        return rearranged(context, keys.map, func)
    if not callable(func) or not (table.is_active or _reaches_tracers(func, args)):
        raise Declined
    if isinstance(func, np.ufunc):
        return context.hooks.call(func)(own, *args)
    like = table.guarded()
    if table.format is SERIES:
        given, options = own, {"index": like.index, "name": like.name}
    elif axis in (1, "columns"):
        given, options = (row for _, row in own.iterrows()), {"index": like.index}
    else:
        given, options = (column for _, column in own.items()), {"index": like.columns}
    results = [context.hooks.call(func)(item, *args) for item in given]
    if not all(map(is_number, results)):
        raise Declined
    return context.hooks.call(pd.Series)(context.hooks.call(np.array)(results), **options)


def _reaches_tracers(*roots: object) -> bool:
    return are_active([x for x in Reach(*roots).things.values() if isinstance(x, Traced)])


def _assign_columns(table: Table, /, **columns: Any) -> Any:
    made = methods.call(table, "copy")
    for label, value in columns.items():
        made[label] = table.context.hooks.call(value)(made) if callable(value) else value
    return made


def _with_real_keys(table: Table, keys: Any) -> Table:
    """A copy of a frame whose columns `keys` are labels, which the library may look at."""
    keys = [key for key in (keys if type(keys) is list else [keys]) if type(key) in (str, int)]
    like, arrays = table.guarded(), table.arrays()
    places = [k for k in arrays if table.format is FRAME and like.columns[k] in keys]
    made = Table.of(
        table.context,
        table.format,
        like,
        {k: x.copy() for k, x in arrays.items() if k not in places},
    )
    if are_active([arrays[k] for k in places]):
        raise Declined
    made.like = table.format.with_parts(like, {k: np.array(real(arrays[k])) for k in places})
    return made


def _keyed(name: str, keyword: str) -> Operation:
    def method(table: Table, *args: Any, **kwargs: Any) -> Any:
        keys = args[0] if args else kwargs.get(keyword)
        return methods.moving(name)(_with_real_keys(table, keys), *args, **kwargs)

    return method


def _grouping(name: str) -> Operation:
    def method(table: Table, *args: Any, **kwargs: Any) -> Any:
        if not table.is_active or not are_plain(table.context, (args, kwargs)):
            raise Declined
        if kwargs.get("win_type") or kwargs.get("as_index") is False:
            raise Declined
        args, kwargs = real((args, kwargs))
        keys = args[0] if name == "groupby" and args else kwargs.get("by", kwargs.get("on"))
        return Groups(_with_real_keys(table, keys), operator.methodcaller(name, *args, **kwargs))

    return method


def operations(*, of_series: bool) -> dict[str, Operation]:
    """The table for one of the two classes."""
    found = arithmetic.common_operations()
    found |= {name: methods.moving(name, "fill_value") for name in _MOVING}
    found |= {name: methods.moving(name, holes=True) for name in _SEEING_NAN}
    found |= {name: _reduction(name) for name in reductions.NAMES}
    found |= {name: _grouping(name) for name in ("expanding", "groupby", "resample", "rolling")}
    found |= {name: _on_labels(name) for name in ("__contains__", "__len__", "keys")}
    found |= {name: _flexible(name, name, False) for name in ("eq", "ge", "gt", "le", "lt", "ne")}
    for method, name in _SPELLINGS.items():
        found |= {
            method: _flexible(method, name, False),
            f"r{method}": _flexible(f"r{method}", name, True),
        }
    found |= {
        "[]": pandas_subscripts.select,
        "[]=": pandas_subscripts.assign,
        "__array__": _values,
        "__iter__": _iterate,
        "__matmul__": _dot,
        "__round__": found["round"],
        "__rmatmul__": lambda t, other: _dot(table_of(t.stand_in().T), np.transpose(other)).T,
        "agg": _aggregate,
        "apply": _apply,
        "abs": found["__abs__"],
        "align": methods.with_other("align"),
        "clip": _clip,
        "combine_first": methods.with_other("combine_first", holes=True),
        "diff": _lagged(operator.sub),
        "dot": _dot,
        "fillna": _fillna,
        "isna": found["isnull"],
        "items": _items,
        "mask": _where(False),
        "notna": found["notnull"],
        "pct_change": _lagged(lambda now, before: now / before - 1),
        "pipe": lambda t, function, *a, **k: t.context.hooks.call(function)(t.stand_in(), *a, **k),
        "reindex_like": methods.like_other("reindex_like"),
        "to_numpy": _values,
        "values": _values,
        "where": _where(True),
    }
    if not of_series:
        return found | {
            "assign": _assign_columns,
            "iterrows": _rows("iterrows"),
            "itertuples": _rows("itertuples"),
            "join": methods.with_other("join"),
            "set_index": _keyed("set_index", "keys"),
            "sort_values": _keyed("sort_values", "by"),
        }
    found |= {name: _of_array(name) for name in ("ndim", "shape", "size")}
    for name in ("max", "min"):
        found[f"arg{name}"] = _extreme(f"arg{name}", as_label=False)
        found[f"idx{name}"] = _extreme(f"arg{name}", as_label=True)
    return found | {
        "__len__": found["size"],
        "between": _between,
        "corr": _correlation,
        "map": _apply,
        "quantile": _quantile,
    }

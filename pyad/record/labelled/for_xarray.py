"""The plug-in for xarray. What has no operation here is followed through xarray's own source."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from functools import partial
from types import FrameType, FunctionType
from typing import Any

import numpy as np
import xarray as xr

from pyad.record.labelled import arithmetic, methods, reductions
from pyad.record.labelled.arithmetic import as_part, elementwise, filled, on_samples
from pyad.record.labelled.formats import Declined
from pyad.record.labelled.positions import rearranged
from pyad.record.labelled.real_values import (
    View,
    are_active,
    are_plain,
    on_real_values,
    opened,
    real,
)
from pyad.record.labelled.stand_in import register
from pyad.record.labelled.tables import Table, table_of
from pyad.record.labelled.xarray_formats import DATA_ARRAY, DATASET
from pyad.record.python import functions
from pyad.record.python.operators import ARITHMETIC, FUNCTIONS
from pyad.record.state.context import RecordingContext
from pyad.record.syntax import is_rewritten
from pyad.support import plugins
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing import Scalar, Tracer

Operation = Callable[..., Any]

_FORMATS = {format.kind: format for format in (DATA_ARRAY, DATASET)}
_MOVING = """
    T assign_attrs assign_coords compute copy drop_attrs drop_dims drop_isel drop_sel drop_vars
    expand_dims get head isel item load reindex rename rename_dims rename_vars reset_coords
    reset_index roll sel shift squeeze stack swap_dims tail thin to_dataarray to_dataframe
    to_dataset to_pandas to_series transpose unstack
""".split()


def _variable(table: Table, accessor: str | None, key: Any) -> Any:
    """`dataset[name]`, which shares the place of its array with the dataset."""
    table.guard_labels()
    if accessor not in (None, "data_vars") or type(key) is not str or key not in table.like:
        raise Declined
    names = list(table.like)
    if key not in names or (k := names.index(key)) not in table.columns:
        raise Declined
    table.array(k)
    like = DATA_ARRAY.skeleton(table.like[key])
    return Table(table.context, DATA_ARRAY, like, {0: table.columns[k]}).stand_in()


def _traced_key(table: Table, accessor: str | None, key: Any) -> tuple[Any, tuple[Any, ...]]:
    """The labels of `array[key]` and the key, for a loop's counter along axes with no labels."""
    key = key if type(key) is tuple else (key,)
    places = [k for k, item in enumerate(key) if isinstance(item, Scalar)]
    is_basic = all(
        item.dtype.kind == "i" if isinstance(item, Scalar) else type(item) in (int, slice)
        for item in key
    )
    like = table.guarded()
    labelled = {dim for coordinate in like.coords.values() for dim in coordinate.dims}
    if accessor or not (places and is_basic and table.columns and like.size):
        raise Declined
    if len(key) > like.ndim or any(like.dims[k] in labelled for k in places):
        raise Declined
    key = tuple(item if k in places else real(item) for k, item in enumerate(key))
    return like[tuple(0 if k in places else item for k, item in enumerate(key))], (*key, ...)


def _select(table: Table, accessor: str | None, key: Any) -> Any:
    like, key = _traced_key(table, accessor, key)
    return Table.of(table.context, DATA_ARRAY, like, {0: table.array(0)[key]}).stand_in()


def _assign(table: Table, accessor: str | None, key: Any, value: Any) -> None:
    methods.assign(table_of(_select(table, accessor, key)), None, ..., value)


def _data(table: Table, dtype: Any = None, copy: bool | None = None) -> Any:
    if not table.columns:
        raise Declined
    return table.context.hooks.call(np.array)(table.array(0), dtype, copy=copy or None)


def _set_data(table: Table, value: Any) -> None:
    array = table.context.hooks.call(np.asarray)(value)
    on_samples(lambda x, data: setattr(x, "data", data), table.stand_in(), array)
    table.rebind(0, array)


def _in_place(name: str) -> Operation:
    def operate(table: Table, other: Any) -> Any:
        on_samples(FUNCTIONS[f"i{name}"], table.stand_in(), other)  # so that it raises
        result = table_of(methods.call(table, f"__{name}__", other))
        if result is None or result.columns.keys() != table.columns.keys():
            raise Declined
        for k, array in result.arrays().items():
            table.writable(k)[...] = array
        return table.stand_in()

    return operate


def _reduction(name: str) -> Operation:
    def method(table: Table, dim: Any = None, *, skipna: bool | None = None, **options: Any) -> Any:
        dim, options = real((dim, {key: x for key, x in options.items() if x is not None}))
        if options.keys() - {"axis", "ddof", "keep_attrs", "min_count"} or table.is_constant:
            raise Declined
        given = options if skipna is None else options | {"skipna": skipna}
        source, format = table.guarded(), table.format
        like = on_samples(operator.methodcaller(name, dim, **given), table.stand_in())
        if len(format.numeric_parts(like)) != format.count(source):
            raise Declined
        named = None if dim is None or dim is ... else [dim] if isinstance(dim, str) else dim
        settings = {key: options[key] for key in ("ddof", "min_count") if key in options}
        skips = skipna is not False and name not in ("any", "all")
        arrays = {}
        for k, variable in enumerate(_FORMATS[type(source)].variables(source)):
            axes = [j for j, d in enumerate(variable.dims) if named is None or d in named]
            axes = np.atleast_1d(options["axis"]).tolist() if "axis" in options else axes
            numbers = table.array(k)
            if not axes and variable.ndim:
                raise Declined
            for axis in axes if name in reductions.CUMULATIVE else [tuple(axes) or None]:
                numbers = reductions.reduced(name, numbers, axis, skipna=skips, **settings)
            arrays[k] = as_part(table.context, numbers, format.part(like, k))
        return Table.of(table.context, format, like, arrays).stand_in()

    return method


def _clip(table: Table, min: Any = None, max: Any = None, *, out: None = None) -> Any:
    return arithmetic.with_operands("clip", np.clip, table.stand_in(), min, max)


def _where(table: Table, cond: Any, other: Any = None) -> Any:
    def of_library(x: Any, cond: Any, *other: Any) -> Any:
        return x.where(cond, *other)

    def of_arrays(x: Any, cond: Any, other: Any = np.nan) -> Any:
        return np.where(cond, x, other)

    return elementwise(
        of_library, of_arrays, [table.stand_in(), cond, *[other] * (other is not None)]
    )


def _diff(table: Table, dim: str, n: int = 1, *, label: str = "upper") -> Any:
    if not table.columns or table.array(0).dtype.kind == "b":
        raise Declined
    like = on_samples(lambda x: x.diff(dim, real(n), label=label), table.stand_in())
    numbers = np.diff(table.array(0), real(n), table.guarded().get_axis_num(dim))
    return Table.of(table.context, DATA_ARRAY, like, {0: numbers}).stand_in()


def _on_labels(function: Operation) -> Operation:
    return lambda table, *args: function(table.guarded(), *real(args))


def _items(table: Table) -> list[tuple[Any, Any]]:
    return [(name, methods.select(table, None, name)) for name in table.guarded()]


def _operations() -> dict[str, Operation]:
    found = arithmetic.common_operations()
    found |= {name: methods.moving(name, "fill_value", "data") for name in _MOVING}
    found |= {name: methods.moving(name, holes=True) for name in ("dropna",)}
    found |= {name: methods.like_other(name) for name in ("broadcast_like", "reindex_like")}
    found |= {name: _reduction(name) for name in reductions.NAMES}
    found |= {f"__i{name}__": _in_place(name) for name in ARITHMETIC}
    return found | {
        "__len__": _on_labels(len),
        "clip": _clip,
        "fillna": lambda t, value: arithmetic.with_operands("fillna", filled, t.stand_in(), value),
        "sizes": _on_labels(lambda value: dict(value.sizes)),
        "where": _where,
    }


# Following the source


def _as_objects(values: Any) -> Any:
    """`values`, with xarray's own objects, which hold the tracers, in place of stand-ins."""

    def of_leaf(leaf: Any) -> Any:
        if (table := table_of(leaf)) and table.format.kind in _FORMATS:
            table.guarded()
            return table.with_arrays(table.arrays())
        return leaf.real() if isinstance(leaf, View) else leaf

    return map_leaves(values, of_leaf) if any(map(_is_stand_in, leaves(values))) else values


def _is_stand_in(value: object) -> bool:
    return bool(table_of(value)) or isinstance(value, View)


def _follow_method(context: RecordingContext, name: str, args: Any, kwargs: Any) -> Any:
    if name in ("update", "__delitem__") or (name.startswith("__i") and name[3:-2] in ARITHMETIC):
        cause = f"pyad can't follow `{name}` of a {args[0].pytype.__name__}."
        raise context.refusal(cause, "Make a new object, or assign to its variables one by one.")
    (owner, *args), kwargs = _as_objects((args, kwargs))
    found = context.hooks.attribute(owner, name)
    if isinstance(getattr(type(owner), name), FunctionType):
        return context.hooks.call(found)(*args, **kwargs)
    return context.hooks.item(found, *args) if args else found


def _is_xarray_calling() -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_rewritten(frame.f_code):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("xarray.")


# Functions


def _construct(kind: type, first: str, context: RecordingContext, *args: Any, **kwargs: Any) -> Any:
    if not args and first not in kwargs:
        raise Declined
    data = args[0] if args else kwargs.pop(first)
    rest, kwargs = real((args[1:], kwargs))
    return rearranged(context, lambda data: kind(data, *rest, **kwargs), data)


def _combine(function: Operation, context: RecordingContext, *args: Any, **kwargs: Any) -> Any:
    count = 1 if function is xr.concat else len(args)
    rest, kwargs = real((args[count:], kwargs))
    if function is xr.concat and any(
        getattr(x, "pytype", None) is xr.Dataset for x in leaves(args)
    ):
        raise Declined  # It may compare their values.
    return rearranged(context, lambda *data: function(*data, *rest, **kwargs), *args[:count])


def _full(
    function: Operation, context: RecordingContext, other: Any, *fill: Any, **options: Any
) -> Any:
    if not (table := table_of(other)) or len(fill) != (function is xr.full_like):
        raise Declined
    like = table.guarded()
    return rearranged(context, lambda *fill: function(like, *fill, **options), *fill)


def _choose(context: RecordingContext, cond: Any, x: Any, y: Any) -> Any:
    if not any(map(table_of, (cond, x, y))):
        raise Declined
    return elementwise(xr.where, np.where, (cond, x, y))


_FUNCTIONS: dict[Any, Operation] = {
    xr.DataArray: partial(_construct, xr.DataArray, "data"),
    xr.Dataset: partial(_construct, xr.Dataset, "data_vars"),
    xr.where: _choose,
    **{f: partial(_combine, f) for f in (xr.align, xr.broadcast, xr.concat)},
    **{f: partial(_full, f) for f in (xr.full_like, xr.ones_like, xr.zeros_like)},
}


def _resolve(context: RecordingContext, function: Any, is_dropped: bool) -> Operation | None:
    if isinstance(function, FunctionType):
        follow = functions.hooked(context, function)
    elif function is xr.DataArray or function is xr.Dataset:
        follow = partial(functions.construct, context, function)
    else:
        return None

    def call(*args: Any, **kwargs: Any) -> Any:
        if function in _FUNCTIONS and not _is_xarray_calling():
            given, options = opened(context, (args, kwargs))
            if are_plain(context, (given, options)):
                found = methods.attempt(_FUNCTIONS[function], context, *given, **options)
                if found is not Declined:
                    return found
                if not are_active((given, options)):
                    return on_real_values(context, function.__name__, function, given, options)
        if function.__name__ == "is_dask_collection" and isinstance(args[0], Tracer):
            return False  # Or xarray would ask Dask, which is not followed.
        args = tuple(map(_as_objects, args))
        return follow(*args, **{key: _as_objects(value) for key, value in kwargs.items()})

    return call


DATA_ARRAY.operations = _operations() | {
    **dict.fromkeys(("__array__", "data", "to_numpy", "values"), _data),
    **dict.fromkeys(("data=", "values="), _set_data),
    "__iter__": lambda t: (methods.select(t, None, k) for k in range(len(t.guarded()))),
    "[]": _select,
    "[]=": _assign,
    "diff": _diff,
}
DATASET.operations = _operations() | {
    "[]": _variable,
    "__contains__": _on_labels(operator.contains),
    "__iter__": _on_labels(list),
    "dims": _on_labels(lambda value: dict(value.sizes)),
    "items": _items,
    "keys": _on_labels(list),
    "values": lambda table: [value for _, value in _items(table)],
}
for _format in _FORMATS.values():
    _format.follow_source = _follow_method
    register(_format)
plugins.CALL_RESOLVERS["xarray"] = _resolve

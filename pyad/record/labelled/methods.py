"""How a use of a labelled object is treated: on tracers, on real values, or as an effect."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from pyad.record.effects import effect_calls
from pyad.record.labelled.formats import Declined
from pyad.record.labelled.positions import rearranged
from pyad.record.labelled.real_values import (
    are_active,
    are_plain,
    as_constant,
    on_real_values,
    opened,
    real,
    refusal,
)
from pyad.record.labelled.stores import store
from pyad.record.labelled.tables import Table, table_of
from pyad.record.python import attributes
from pyad.record.python.operators import ARITHMETIC
from pyad.support.convention import signature_of

Operation = Callable[..., Any]

_IMPURE = {"boxplot", "chunk", "close", "eval", "hist", "info", "plot", "query", "sample", "style"}
_CONVERSIONS = {
    "to_dataarray", "to_dataframe", "to_dataset", "to_dict", "to_frame", "to_index", "to_list",
    "to_numpy", "to_pandas", "to_period", "to_series", "to_timestamp", "to_xarray",
}  # fmt: skip
"""Other methods whose names start so may write a file."""
_IN_PLACE = {f"__i{name}__" for name in ARITHMETIC}
_RETURN_THEIR_OBJECT = "bfill clip ffill fillna interpolate mask replace where".split()
_MUTATORS = {"__delitem__", "insert", "isetitem", "pop", "update"}


def is_pure(name: str) -> bool:
    """Whether a method only computes its result, if its arguments are plain."""
    return name not in _IMPURE and (name in _CONVERSIONS or not name.startswith("to_"))


def attempt(operation: Operation | None, *args: Any, **kwargs: Any) -> Any:
    """The operation's result, or `Declined` itself if it doesn't take these arguments."""
    if operation is None:
        return Declined
    try:
        signature_of(operation).bind(*args, **kwargs)
    except TypeError:
        return Declined
    try:
        return operation(*args, **kwargs)
    except Declined:
        return Declined


def call(table: Table, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """The method `name`."""
    context, format = table.context, table.format
    args, kwargs = opened(context, (args, kwargs))
    is_inplace = name in _IN_PLACE
    if format.copies_on_write and (is_inplace or kwargs.get("inplace") or name in _MUTATORS):
        return _mutate(table, name, args, kwargs)
    table.refresh()
    if (found := attempt(format.operations.get(name), table, *args, **kwargs)) is not Declined:
        return found
    return by_library(table, name, _method(name), args, kwargs)


def by_library(table: Table, name: str, function: Operation, args: Any, kwargs: Any) -> Any:
    """`function(object, *args, **kwargs)`, which no operation on tracers does."""
    context, args = table.context, (table.stand_in(), *args)
    full_name = f"{table.format.kind.__name__}.{name}"
    is_plain = is_pure(name) and are_plain(context, (args, kwargs))
    follow = table.format.follow_source
    if follow and (not is_plain or name in _MUTATORS or are_active((args, kwargs))):
        return follow(context, name, args, kwargs)
    if is_plain:
        return on_real_values(context, full_name, function, args, kwargs)
    if are_active((args, kwargs)):
        raise refusal(context, full_name)
    return effect_calls.run_now(context, function, (_copy(table), *args[1:]), kwargs)


def _copy(table: Table) -> Any:
    """A stand-in with the same contents, so that an effect on it leaves the original alone."""
    return Table.of(table.context, table.format, table.guarded(), table.arrays()).stand_in()


def _method(name: str) -> Operation:
    def method(value: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(value, name)(*args, **kwargs)

    method.__name__ = name
    return method


def _mutate(table: Table, name: str, args: Any, kwargs: Any) -> Any:
    """A method of pandas that changes its object."""
    stand_in, context = table.stand_in(), table.context
    if table.leaves_change_to_library(are_active((args, kwargs))):
        return effect_calls.run_once(context, _method(name), (stand_in, *args), kwargs)
    table.refresh()
    if name in _IN_PLACE:
        return _operate_in_place(table, name, *args)
    if name == "insert":
        options = dict(zip(("loc", "column", "value"), args, strict=False)) | kwargs
        value = options.pop("value")
        return change(table, name, lambda x, v: x.insert(**real(options), value=v), value)
    if name in ("__delitem__", "pop"):
        (key,) = real((*args, *kwargs.values()))
        popped = select(table, None, key)
        change(table, name, lambda x, _: x.__delitem__(key), None)
        return popped
    if name in _MUTATORS:
        method = _method(name)
        return change(
            table, name, lambda x, a: method(x, *a[0], **a[1]), (args, kwargs), moves=False
        )
    table.become(table_of(call(table, name, *args, **kwargs | {"inplace": False})))
    return stand_in if name in _RETURN_THEIR_OBJECT else None


def _operate_in_place(table: Table, name: str, other: Any) -> Any:
    """pandas computes a new object, and gives its numbers to the old one's labels."""
    stand_in, result = table.stand_in(), call(table, name.replace("__i", "__"), other)
    if not table.format.fits(table_of(result).guarded(), table.guarded()):
        result = result.reindex_like(stand_in)
    table.become(table_of(result.rename(table.like.name) if table.like.ndim == 1 else result))
    return stand_in


def change(table: Table, name: str, function: Operation, value: Any, *, moves: bool = True) -> None:
    """`function(object, value)`, which changes the object. If it `moves`, it looks at no number."""
    context, stand_in = table.context, table.stand_in()
    if moves and attempt(store, table, function, value) is not Declined:
        return
    full_name = f"{table.format.kind.__name__}.{name}"
    if are_active(value) or not are_plain(context, value):
        raise refusal(context, full_name)
    labels = real(value)
    if moves and attempt(store, table, lambda x, _: function(x, labels), None) is not Declined:
        return
    if table.is_active or not table.format.copies_on_write:
        raise refusal(context, full_name)
    function(changed := real(stand_in), labels)
    table.become(table_of(as_constant(context, changed)))


def moving(name: str, *data: str, holes: bool = False) -> Operation:
    """The method `name`, which only moves its object's numbers and those of the keywords `data`."""

    def method(table: Table, /, *args: Any, **kwargs: Any) -> Any:
        given = {key: kwargs.pop(key) for key in data if key in kwargs}
        if not are_plain(table.context, (args, kwargs)) or are_active((args, kwargs)):
            raise Declined
        args, kwargs = real((args, kwargs))

        def run(value: Any, given: dict[str, Any]) -> Any:
            found = getattr(value, name)
            return found(*args, **kwargs, **given) if inspect.ismethod(found) else found

        return rearranged(table.context, run, table.stand_in(), given, holes=holes)

    return method


def with_other(name: str, *, holes: bool = False) -> Operation:
    """The method `name`, which moves the numbers of its object and of another."""

    def method(table: Table, other: Any, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = real((args, kwargs))

        def run(value: Any, other: Any) -> Any:
            return getattr(value, name)(other, *args, **kwargs)

        return rearranged(table.context, run, table.stand_in(), other, holes=holes)

    return method


def like_other(name: str) -> Operation:
    """The method `name`, which takes nothing but labels from another object."""

    def method(table: Table, other: Any, **kwargs: Any) -> Any:
        if not table_of(other):
            raise Declined
        like, kwargs = table_of(other).guarded(), real(kwargs)
        return rearranged(
            table.context, lambda x: getattr(x, name)(like, **kwargs), table.stand_in()
        )

    return method


def select(table: Table, accessor: str | None, key: Any) -> Any:
    """`object.accessor[key]`, or `object[key]`."""
    context = table.context
    key = opened(context, key)
    table.refresh()
    found = attempt(table.format.operations.get("[]"), table, accessor, key)
    if found is not Declined:
        return found

    def subscript(value: Any, key: Any) -> Any:
        return (getattr(value, accessor) if accessor else value)[key]

    if are_plain(context, key):
        labels = real(key)
        found = attempt(rearranged, context, lambda x: subscript(x, labels), table.stand_in())
        if found is not Declined:
            return found
    return by_library(table, accessor or "__getitem__", subscript, (key,), {})


def assign(table: Table, accessor: str | None, key: Any, value: Any) -> None:
    """`object.accessor[key] = value`, or `object[key] = value`."""
    context = table.context
    key, value = opened(context, (key, value))

    def setitem(target: Any, key: Any, value: Any) -> None:
        (getattr(target, accessor) if accessor else target)[key] = value

    if table.leaves_change_to_library(are_active(value)):
        return effect_calls.perform(context, setitem, (table.stand_in(), key, value), {})
    table.refresh()
    if attempt(table.format.operations.get("[]="), table, accessor, key, value) is Declined:
        labels = real(key)
        change(table, accessor or "__setitem__", lambda x, v: setitem(x, labels, v), value)


def get_attribute(table: Table, name: str) -> Any:
    """An attribute that is no method and no accessor."""
    format = table.format
    table.context.locate()
    table.refresh()
    if (found := attempt(format.operations.get(name), table)) is not Declined:
        return found
    if name == "attrs":
        table.guard_labels()
        return table.like.attrs
    if name in format.metadata:
        return as_constant(table.context, getattr(table.guarded(), name))
    if hasattr(format.kind, name):

        def attribute(value: Any) -> Any:
            return getattr(value, name)

        attribute.__name__ = name
        return by_library(table, name, attribute, (), {})
    if (found := attempt(format.operations.get("[]"), table, None, name)) is not Declined:
        return found
    if name in getattr(table.holder, "__dict__", ()):
        return attributes.plain(table.context, table.holder, name)
    table.guard_labels()
    getattr(table.like, name)  # so that it raises
    return select(table, None, name)


def set_attribute(table: Table, name: str, value: Any) -> None:
    """`setattr(object, name, value)`."""
    context = table.context
    value = opened(context, value)
    is_users = not hasattr(table.format.kind, name) and not hasattr(table.like, name)
    if is_users and table.format.kind.__dictoffset__:
        return attributes.put_plain(context, table.holder, name, value)
    if table.leaves_change_to_library(are_active(value)):
        return effect_calls.perform(context, setattr, (table.stand_in(), name, value), {})
    table.refresh()
    if attempt(table.format.operations.get(f"{name}="), table, value) is not Declined:
        return None
    if name in (*table.format.metadata, "attrs"):
        changed = table.format.skeleton(table.guarded())
        setattr(changed, name, value if name == "attrs" else real(value))
        if table.format.labels(changed) != table.format.labels(table.like):
            table.relabel(changed, table.columns)
    elif hasattr(table.guarded(), name) and not hasattr(table.format.kind, name):
        change(table, name, lambda x, v: setattr(x, name, v), value)
    else:
        cause = f"pyad can't follow a store to `{name}` of a {table.format.kind.__name__}."
        raise context.refusal(cause, "Keep the value in a variable, or in `attrs`.")
    return None

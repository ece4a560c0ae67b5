"""Making instances of subclasses, and what `ndarray` itself does for their items and attributes."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.library.base.operands import as_array
from pyad.library.numpy.attributes import FlatIterator
from pyad.record.python import attributes, items
from pyad.tracing import Array, Scalar
from pyad.tracing.subclass_arrays import SubclassArray, as_plain, class_of, is_followed_subclass

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def override(context: RecordingContext, value: object, name: str) -> Callable[..., Any] | None:
    """The method that a subclass has in place of `ndarray`'s, bound and hooked, if it has one."""
    if type(value) is not SubclassArray:
        return None
    member = attributes.lookup(context, value.pytype, name)
    if member is None or member is vars(np.ndarray)[name]:
        return None
    if type(member) is FunctionType:
        return partial(context.hooks.call(member), value)
    return context.hooks.call(attributes.bind(context, member, value, value.pytype))


def overrides(context: RecordingContext, kind: type, name: str) -> bool:
    """Whether a subclass has its own member of that name."""
    return attributes.lookup(context, kind, name) is not vars(np.ndarray)[name]


def blank(context: RecordingContext, plain: Array, kind: type) -> SubclassArray:
    """A new instance, which is not finalised yet."""
    if not is_followed_subclass(kind):
        raise context.refusal(
            f"pyad can't follow an array of type {kind.__name__}, whose state is not in a dict.",
            "Work on a plain array, such as np.asarray gives.",
        )
    made = context.undo_log.born(SubclassArray(plain, kind))
    context.undo_log.born(vars(made))
    return made


def finalise(context: RecordingContext, made: SubclassArray, parent: object) -> SubclassArray:
    """Run the `__array_finalize__` of a new instance."""
    if hook := override(context, made, "__array_finalize__"):
        hook(parent)
    return made


def view(context: RecordingContext, plain: Any, kind: type, parent: object) -> Any:
    """An array of type `kind` over `plain`, which NumPy has made from `parent`."""
    if kind is np.ndarray:
        return as_array(plain).viewed(lambda layout: layout)
    return finalise(context, blank(context, as_array(plain), kind), parent)


def derived(context: RecordingContext, result: Any, parent: SubclassArray) -> Any:
    """A part or a copy of `parent`, which has its class unless it is a scalar."""
    return view(context, result, parent.pytype, parent) if isinstance(result, Array) else result


# `ndarray`'s own methods. Each takes the context, and then the method's arguments.


def new(context: RecordingContext, kind: type, /, *args: Any, **kwargs: Any) -> Any:
    options = {name: as_plain(value) for name, value in kwargs.items()}
    plain = context.hooks.call(np.ndarray)(*map(as_plain, args), **options)
    return view(context, plain, kind, None)


def view_method(context: RecordingContext, array: Any, dtype: Any = ..., type: Any = None) -> Any:
    if isinstance(dtype, builtins.type) and issubclass(dtype, np.ndarray):
        if type is not None:
            raise ValueError("Cannot specify output type twice.")
        dtype, type = ..., dtype
    plain = array.plain if array.__class__ is SubclassArray else array
    kind = type or (class_of(array) if plain is not array else np.ndarray)
    made = view(context, plain, kind, array)
    if dtype is ... or np.dtype(dtype) == plain.dtype:
        return made
    if kind is np.ndarray:
        return plain.view(np.dtype(dtype))
    attributes.put(context, made, "dtype", np.dtype(dtype))  # A subclass may have a setter.
    return made


def wrap(
    context: RecordingContext, like: Any, array: Any, _: object = None, scalar: bool = False, /
) -> Any:
    return (
        array
        if class_of(array) is like.pytype
        else view(context, as_plain(array), like.pytype, like)
    )


def get_item(context: RecordingContext, array: SubclassArray, index: object, /) -> Any:
    return derived(context, context.hooks.item(array.plain, index), array)


def set_item(context: RecordingContext, array: SubclassArray, index: Any, value: Any, /) -> None:
    hooks = context.hooks
    if _gives_view(index, len(array.plain.dims)):  # NumPy asks the subclass for that view.
        target = as_plain(hooks.item(array, index))
        if not isinstance(target, Array):
            raise RuntimeError("Getitem not returning array")
        hooks.items(target)[...] = value
    else:
        hooks.items(array.plain)[index] = value


def _gives_view(index: object, rank: int) -> bool:
    parts = index if type(index) is tuple else (index,)
    integers = [
        part
        for part in parts
        if isinstance(part, int | np.integer)
        and not isinstance(part, bool)
        or (type(part) is Scalar and part.dtype.kind in "iu")
    ]
    others = [part for part in parts if part is None or part is ... or type(part) is slice]
    if len(integers) + len(others) < len(parts) or (len(parts) == 1 and parts[0] is ...):
        return False
    return bool(others) or len(integers) < rank


def iterate(context: RecordingContext, array: SubclassArray, /) -> Iterator[Any]:
    if not array.plain.dims:
        raise TypeError("iteration over a 0-d array")
    if get := override(context, array, "__getitem__"):
        return context.undo_log.born(items.indexed(context, get))
    return context.undo_log.born(context.hooks.item(array, k) for k in range(len(array.plain)))


def set_attribute(context: RecordingContext, array: SubclassArray, name: str, value: Any) -> None:
    """A store to one of the attributes that `ndarray` or `object` implements in C."""
    if name not in ("__class__", "dtype", "shape"):
        return setattr(array.plain, name, as_plain(value))
    if array in context.external or id(array) in context.undo_log.frozen:
        raise context.refusal(
            f"pyad can't follow setting the {name} of an array from outside or from a loop.",
            "Do it to a view, as from `a.view()`, or use `reshape`.",
        )
    context.abort_staging(f"it sets the {name} of an array", array)
    if name == "__class__":
        array.pytype = blank(context, array.plain, value).pytype
        return None
    changed = array.plain.view(value) if name == "dtype" else array.plain.reshape(value)
    if changed.storage is not array.plain.storage:
        raise AttributeError("Incompatible shape for in-place modification.")
    # NumPy takes the shape from a reshaped instance, which is finalised like any other.
    array.plain = changed if name == "dtype" else as_plain(derived(context, changed, array))
    return None


class SubclassFlatIterator(FlatIterator):
    """`array.flat`, whose slices and copies have the class of `array`."""

    def __init__(self, context: RecordingContext, array: SubclassArray) -> None:
        super().__init__(array.plain)
        self._context, self._array = context, array

    def __getitem__(self, key: Any) -> Any:
        return derived(self._context, super().__getitem__(key), self._array)

    def copy(self) -> Any:
        return derived(self._context, super().copy(), self._array)

"""Arrays of text, dates and objects. They stay real, and those of objects may hold tracers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyad.library.base.operands import SEQUENCES, as_static
from pyad.tracing.arrays import Array
from pyad.tracing.registry import Traced
from pyad.tracing.subclass_arrays import as_plain

_KINDS = "MOSTUm"


def is_untraced_array(value: object) -> bool:
    """Whether `value` is a plain array of text, dates or objects."""
    return type(value) is np.ndarray and value.dtype.kind in _KINDS


def is_object_array(value: object) -> bool:
    return type(value) is np.ndarray and value.dtype.kind == "O"


def filled_with(shape: tuple[int, ...], *elements: object) -> np.ndarray:
    """An array of these objects, which NumPy doesn't look into."""
    return np.fromiter(elements, object, len(elements)).reshape(shape)


def object_array(nested: Any, **options: Any) -> np.ndarray:
    """`np.array(nested, dtype=object, **options)`.

    NumPy finds the shape from a skeleton, which has a placeholder for each traced element.
    """
    meanings: dict[int, tuple[object, Callable[[], Any]]] = {}

    def standing_for(make: Callable[[], Any], placeholder: Any) -> Any:
        meanings[id(placeholder)] = placeholder, make
        return placeholder

    def skeleton(value: Any) -> Any:
        if isinstance(plain := as_plain(value), Array):
            array = as_static(plain)
            items = (partial(array.item, *index) for index in np.ndindex(array.shape))
            made = filled_with(array.shape, *(standing_for(item, object()) for item in items))
        elif isinstance(value, SEQUENCES) and type(value) is not range:
            made = [skeleton(member) for member in value]  # type: ignore[assignment]
        elif isinstance(value, Traced):
            made = object()  # type: ignore[assignment]
        else:
            return value
        return standing_for(lambda: value, made)

    result: np.ndarray = np.array(skeleton(nested), object, **options)
    for index in np.ndindex(result.shape) if meanings else ():
        if id(result[index]) in meanings:
            result[index] = meanings[id(result[index])][1]()
    return result

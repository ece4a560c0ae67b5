"""NumPy's functions on labelled objects: some hand the work back, and most take the arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyad.record.labelled import methods
from pyad.record.labelled.arithmetic import elementwise, on_samples, sample_for
from pyad.record.labelled.formats import Declined
from pyad.record.labelled.positions import rearranged
from pyad.record.labelled.real_values import format_of, on_real_values, opened, real
from pyad.record.labelled.tables import Table, table_of
from pyad.support import trace_rules
from pyad.support.pytree import leaves, map_leaves

_SAME_NAMES = """
    all any argmax argmin argsort clip cumprod cumsum max mean min prod round squeeze std sum
    transpose var
""".split()
_METHODS: dict[object, str] = {getattr(np, name): name for name in _SAME_NAMES}
"""The functions that call a method of their argument, if it has one."""
_METHODS |= {np.amax: "max", np.amin: "min", np.around: "round"}
_MOVE_THE_NUMBERS = {"flip", "flipud", "repeat", "take"}
_TAKE_THE_ARRAYS = {
    "array", "asanyarray", "asarray", "atleast_1d", "broadcast_arrays", "interp", "isscalar",
    "ndim", "shape", "size", "where",
}  # fmt: skip
"""They are known to give no labels. Any other is first tried on samples."""
_KEEP_THE_PLACES = {"angle", "fix", "imag", "isclose", "isneginf", "isposinf", "real", "sinc"}


class _Methods:
    """An object that NumPy can't dispatch on, with the methods of a labelled one."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._table.format.kind, name):
            raise AttributeError(name)
        return partial(methods.call, self._table, name)


def arrays_for(values: Any) -> Any:
    """`values`, with the array that NumPy takes from each labelled object."""
    return map_leaves(values, lambda x: x.held_array() if table_of(x) else x)


def call(table: Table, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """A function of NumPy, SciPy or `math`, which has `table` among its arguments."""
    context, name = table.context, getattr(function, "__name__", "")
    args, kwargs = opened(context, (args, kwargs))
    first = table_of(args[0]) if args else None
    found: Any = Declined
    if isinstance(function, np.ufunc) and not function.signature:
        found = methods.attempt(_ufunc, table, function, args, kwargs)
    elif first and function in _METHODS and hasattr(first.format.kind, _METHODS[function]):
        source: Any = function
        return source._implementation(_Methods(first), *args[1:], **kwargs)
    elif name in _TAKE_THE_ARRAYS or not _gives_labels(function, args, kwargs):
        args, kwargs = arrays_for((args, kwargs))
        return context.hooks.call(function)(*args, **kwargs)
    elif name in _KEEP_THE_PLACES:
        of_arrays = partial(context.hooks.call(function), **kwargs)
        found = methods.attempt(elementwise, partial(function, **kwargs), of_arrays, args)
    elif first and name in _MOVE_THE_NUMBERS:
        rest, options = real((args[1:], kwargs))
        found = methods.attempt(
            rearranged, context, lambda x: function(x, *rest, **options), args[0]
        )
    if found is Declined:
        return on_real_values(context, trace_rules.real_name(function), function, args, kwargs)
    return found


def _gives_labels(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    if any(callable(x) and not isinstance(x, type) for x in leaves((args, kwargs))):
        return False
    if getattr(function, "__module__", None) is None:  # a method of a tracer, or of a ufunc
        return getattr(function, "__name__", "") == "accumulate"
    if not function.__module__.startswith(("numpy", "scipy")):
        return False
    args, kwargs = map_leaves((args, kwargs), sample_for)
    with contextlib.suppress(Exception):  # The samples may be singular, or out of range.
        return any(map(format_of, leaves(on_samples(lambda: function(*args, **kwargs)))))
    return False


def _ufunc(table: Table, ufunc: np.ufunc, inputs: Any, options: dict[str, Any]) -> Any:
    out, operate = options.get("out"), table.context.hooks.call(ufunc)
    (out,) = out if isinstance(out, tuple) and len(out) == 1 else (out,)
    if (
        ufunc.nout > 1
        or len(inputs) != ufunc.nin
        or options.keys() - {"out", "dtype"}
        or table_of(out)
    ):
        raise Declined
    options = {name: value for name, value in options.items() if name != "out"}
    result = elementwise(partial(ufunc, **options), partial(operate, **options), inputs)
    if out is not None:  # `array += series` writes the array, and gives it under labels.
        table.context.hooks.call(np.copyto)(out, result.held_array())
        table_of(result).rebind(0, out)
    return result

"""An array as memory: its flags, its overlap with others, and other ways to look at it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyad._core import Expr
from pyad.library.base.operands import Operand, as_array, as_static, known_ints, unwrapped
from pyad.library.numpy.shaping import reshape
from pyad.tracing.arrays import Array, Choice
from pyad.tracing.concretisation import decided, through, with_one_layout
from pyad.tracing.elements import DType, axes
from pyad.tracing.registry import attribute, implements, method, setter
from pyad.tracing.storage import Storage
from pyad.tracing.trace import unsupported
from pyad.tracing.views import Axis, View

attribute("strides")(
    lambda a: tuple(axis.stride for axis in with_one_layout(as_static(a)).layout.axes)
)


# Changing the array object itself


def _own(a: Array, what: str) -> Array:
    """`a`, once it is certain that a change to the object needs no undoing and no repeating."""
    if isinstance(a, Choice) or any(a is original for original in a.storage.originals):
        raise unsupported(
            f"{what} of an array that the function may not have made",
            "Do it to a view, as from `a.view()`, or use `reshape`.",
        )
    if (region := a.storage.enclosing_region()) is not None:
        a.owner.need_concrete(
            a, a.owner.regions.index(region) + 1, f"it involves {what} of an array"
        )
    _as_if_written(a)  # The change must reach every name that the array has.
    return a


def _as_if_written(a: Array) -> None:
    """Put out of use any copy that stands for `a` under another name."""
    if not a.storage.is_external and a.owner.on_access is not None:
        a.owner.on_access(a, True)


@setter("shape")
def _set_shape(a: Array, shape: Any) -> None:
    if type(shape) is tuple and {*map(type, shape)} <= {int} and shape == a.dims:
        return
    reshaped = reshape(_own(a, "setting the shape"), shape)
    if reshaped.storage is not a.storage:
        raise AttributeError(
            "Incompatible shape for in-place modification. Use `.reshape()` to make a copy with "
            "the desired shape."
        )
    a.become(reshaped)


@method("resize")
def _resize(a: Array, *shape: Any, refcheck: bool = True) -> None:
    lengths, x = known_ints(shape[0] if len(shape) == 1 else shape), as_static(_own(a, "resizing"))
    if math.prod(lengths) != x.size or not x.layout.is_contiguous(x.dtype.itemsize):
        raise unsupported("`resize` to another size, or not in C order", "Use np.resize or np.pad.")
    a.become(reshape(x, lengths))


@method("setflags")
def _setflags(a: Array, write: Any = None) -> None:
    if write is None or bool(write) == a.writable:
        return
    if write:
        raise unsupported("making a read-only array writable", "Write to a copy of it.")
    a.become(_own(a, "setting the flags").viewed(lambda view: view, writable=False))


class _Flags:
    def __init__(self, array: Operand) -> None:
        self._array = array

    def __getattr__(self, name: str) -> bool:
        if name.startswith("_"):
            raise AttributeError(name)
        x = as_static(self._array)
        if name in ("c_contiguous", "contiguous", "f_contiguous", "fortran"):
            x = with_one_layout(x)
            return x.layout.is_contiguous(x.dtype.itemsize, fortran=name.startswith("f"))
        if name == "fnc":
            return self.f_contiguous and not self.c_contiguous
        if name == "writeable":
            return x.writable and x.storage.protection is None
        if name == "aligned":
            return True
        raise unsupported(f"the array flag `{name}`")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_array":
            object.__setattr__(self, name, value)
        elif name == "writeable" and isinstance(self._array, Array):
            _setflags(self._array, value)
        else:
            raise unsupported(f"setting the array flag `{name}`")

    @staticmethod
    def _spelled(key: str) -> str:
        short = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "A": "aligned"}
        return short.get(key, key.lower())

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, self._spelled(key)))

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, self._spelled(key), value)


attribute("flags")(_Flags)
implements(np.isfortran)(lambda a: _Flags(a).f_contiguous and not _Flags(a).c_contiguous)


# Views as another type


@method("view")
def view(a: Operand, dtype: Any = None, type: Any = None) -> Any:
    if _is_subclass(type) or _is_subclass(dtype):
        made = a.owner.subclasses.view(as_array(a), ... if dtype is None else dtype, type)
        return made if isinstance(a, Array) else unwrapped(made.plain)
    if dtype is np.ndarray or dtype is None or np.dtype(dtype) == a.dtype:
        return a[...] if isinstance(a, Array) else a
    dtype = np.dtype(dtype)
    if not a.dims or {a.dtype.char, dtype.char} not in ({"d", "D"}, {"f", "F"}):
        raise unsupported(f"a view of {a.dtype} data as {dtype}")
    return _regrouped(decided(with_one_layout(as_static(a))), dtype)


def _is_subclass(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, np.ndarray) and kind is not np.ndarray


def _regrouped(x: Array, dtype: DType) -> Array:
    """Complex numbers as their parts, or pairs of floats as complex numbers."""
    flat = x.layout.flat(x.storage.buffer.shape)
    *outer, last = flat.axes
    if last.dim != 1 and last.stride != x.dtype.itemsize:
        raise ValueError(
            "To change to a dtype of a different size, the last axis must be contiguous"
        )
    length, rest = divmod(x.shape[-1] * x.dtype.itemsize, dtype.itemsize)
    if rest:
        raise ValueError(
            "When changing to a larger dtype, its size must be a divisor of the total size in "
            "bytes of the last axis of the array."
        )
    if last.dim != 1 and last.steps != (2 if x.dtype.kind == "c" else 1,):
        raise unsupported(f"a view of this {x.dtype} array as {dtype}", "Take a view of a copy.")
    regrouped = Axis(length, dtype.itemsize, (2 if dtype.kind == "c" else 1,))
    return x.viewed(lambda _: View(flat.origin, (*outer, regrouped)), dtype)


# Overlap


def _keep_apart(first: Storage, second: Storage) -> bool:
    """Make the recording hold only while two external arrays share nothing, if that can be done.

    Arrays that overlap become views of one storage as soon as one of them counts as written.
    """
    if first.written or second.written:
        return True
    for storage in (first, second):
        original = storage.originals[0]
        if storage.protection is None and original.writable:
            original.overwrite(original.element(axes(len(original.dims))))
            return True
    return False


def _overlap(function: Callable[..., Any], a: Any, b: Any, /) -> bool:
    x, y = (decided(with_one_layout(as_static(array))) for array in (a, b))
    if x.storage is not y.storage:
        for one, other in (x, y), (y, x):
            _as_if_written(one)
            other.element(axes(len(other.dims)))
        if not (x.storage.is_external and y.storage.is_external) or _keep_apart(
            x.storage, y.storage
        ):
            return False
        raise unsupported(f"`{function.__name__}` of two read-only arrays from outside")
    if Expr in map(type, x.layout.origin + y.layout.origin):
        raise unsupported(f"`{function.__name__}` of views that move")
    memory = np.empty(x.storage.buffer.shape, x.storage.buffer.dtype)
    return bool(function(through(x.layout, memory, x.dtype), through(y.layout, memory, y.dtype)))


for _test in (np.shares_memory, np.may_share_memory):
    implements(_test, creates=True)(functools.partial(_overlap, _test))

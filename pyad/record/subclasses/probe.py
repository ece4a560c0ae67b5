"""Asking NumPy what a function does with a subclass, by calling it on spies.

No rule says which results keep the class: it differs between functions, options and versions. A
spy is a real array of example values, whose class logs the making of each instance, and stops the
call as soon as any other member of the subclass would have had a say. If the call gets to its end,
the subclass can't have changed the numbers, and the log says which hooks to run.
"""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from pyad.record.python import attributes
from pyad.support import trace_rules
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing import Array, Scalar, evaluate
from pyad.tracing.concretisation import known_contents
from pyad.tracing.subclass_arrays import SubclassArray, plain_view
from pyad.tracing.views import Extent, bound_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_INERT = (np.ndarray, *trace_rules.FIXED, *trace_rules.VALUES)
_MOST_AXES = 32  # An array of ints that is no longer may be a shape or a permutation.
_NEVER_WATCHED = {"__class_getitem__", "__del__", "__hash__", "__init_subclass__", "__doc__"}


class Birth(NamedTuple):
    """An instance as it was when NumPy made it from `parent`."""

    made: Any
    parent: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    wrap_scalar: bool | None = None
    """If the subclass's own `__array_wrap__` is to make it, the last argument of that."""


@dataclass
class Report:
    """What a call did with the spies."""

    originals: dict[int, tuple[np.ndarray, Any]] = field(default_factory=dict)
    """By id, each example array with the value that it stands for."""
    kinds: dict[type, type] = field(default_factory=dict)
    """The subclass behind each class of spies."""
    births: list[Birth] = field(default_factory=list)
    consulted: str | None = None
    """The member of a subclass that stopped the call."""
    dispatched: tuple[type, ...] = ()
    """If that is `__array_function__`, the classes that it was told of."""
    result: Any = None
    is_complete: bool = False

    @property
    def has_known_spies(self) -> bool:
        """Whether a library's source could single one out with `isinstance`, and trip nothing."""
        return any(spy.__base__ is not np.ndarray for spy in self.kinds)

    def agrees_with(self, other: Report) -> bool:
        """Whether two probes have given the same numbers."""
        mine, theirs = (
            [np.asarray(x) for x in leaves(report.result) if isinstance(x, np.ndarray | np.number)]
            for report in (self, other)
        )
        return len(mine) == len(theirs) and all(
            a.shape == b.shape and np.allclose(a, b, equal_nan=True)
            for a, b in zip(mine, theirs, strict=True)
        )


class _Consulted(BaseException):
    """A signal that ends a probe."""


_REPORT: ContextVar[Report] = ContextVar("pyad_probe")


def probe(
    context: RecordingContext, function: Callable[..., Any], args: Any, kwargs: Any
) -> Report:
    """Call `function` on examples, unless some argument has none."""
    report = Report()
    examples: dict[int, np.ndarray] = {}
    if not all(map(_has_example, leaves((args, kwargs)))):
        return report

    def example(value: Any) -> Any:
        if not isinstance(value, Array | SubclassArray):
            return _number(value) if type(value) is Scalar else value
        if id(value) not in examples:
            plain = value if isinstance(value, Array) else value.plain
            real = examples[id(value)] = _array(plain, 0.25 + 0.1 / (1 + len(examples)))
            if type(value) is SubclassArray:
                spy = _spy_class(context, value)
                report.kinds[spy] = value.pytype
                real = examples[id(value)] = real.view(spy)
            report.originals[id(real)] = real, value
        return examples[id(value)]

    token = _REPORT.set(report)
    try:
        real_args, real_kwargs = map_leaves((args, kwargs), example)
        report.births.clear()
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                report.result = function(*real_args, **real_kwargs)
                report.is_complete = report.consulted is None
            except (_Consulted, Exception):  # The examples may not suit it.
                pass
    finally:
        _REPORT.reset(token)
    return report


def _has_example(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return type(value) is np.ndarray and not value.dtype.hasobject
    return type(value) in trace_rules.ATOMS or isinstance(
        value, (Array, Scalar, SubclassArray, *_INERT)
    )


def _number(value: Scalar) -> Any:
    """An int may be an axis or a length, so it has its real value where there is one."""
    if value.known is not None:
        return value.known
    if value.dtype.kind in "iu" and (value.depth <= 0 or not value.owner.depth):
        return evaluate(value)
    return value.pytype(0 if value.dtype.kind in "iu" else 1)


def _array(array: Array, least: float) -> np.ndarray:
    """An array with the same strides, and contents that most functions accept as ordinary."""
    shape = [bound_of(dim) for dim in array.dims]
    strides = [axis.stride for axis in array.layout.axes]
    reaches = [stride * max(n - 1, 0) for stride, n in zip(strides, shape, strict=True)]
    memory = np.zeros(sum(map(abs, reaches)) + array.dtype.itemsize, np.uint8)
    offset = -sum(reach for reach in reaches if reach < 0)
    example = np.ndarray(shape, array.dtype, memory, offset, strides)
    if array.dtype.kind in "fc":
        example[...] = np.linspace(least, least + 0.5, math.prod(shape)).reshape(shape)
        if len(shape) > 1 and shape[-1] == shape[-2]:
            example += shape[-1] * np.eye(shape[-1], dtype=array.dtype)  # positive definite
    elif (known := known_contents(array)) is not None:
        example[...] = known
    elif array.dtype.kind in "iu" and example.size <= _MOST_AXES and not array.owner.depth:
        example[...] = evaluate(array) if Extent not in map(type, array.dims) else 0
    elif array.dtype.kind == "b":
        example[...] = True
    return example


def _spy_class(context: RecordingContext, array: SubclassArray) -> type:
    kind, names = array.pytype, set(vars(array))
    for base in kind.__mro__:
        if base not in (np.ndarray, object):
            members = vars(base)
            for name in attributes.names_in(context, base):
                is_special = name.startswith("__") and name.endswith("__")
                if not is_special or members[name] is None or callable(members[name]):
                    names.add(name)
    priority = float(attributes.get(context, array, "__array_priority__"))
    # NumPy asks `isinstance` about its own subclasses. The user's would notice a new heir.
    base = next(b for b in kind.__mro__ if b in (np.ndarray, np.matrix, np.ma.MaskedArray))
    return _spy(base, frozenset(names - _NEVER_WATCHED), priority, id(kind))


@functools.lru_cache(maxsize=128)
def _spy(base: type, names: frozenset[str], priority: float, _: int) -> type:
    members: dict[str, Any] = {name: _Tripwire(name) for name in names}
    members |= {"__array_priority__": priority, "__array_finalize__": _log_birth}
    if "__array_wrap__" in names:
        members["__array_wrap__"] = _log_wrap
    if "__array_function__" in names:
        members["__array_function__"] = _log_dispatch
    return type("Spy", (base,), members)


class _Tripwire:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, *args: object) -> NoReturn:
        _stop(self.name)

    def __set__(self, *args: object) -> NoReturn:
        _stop(self.name)


def _stop(name: str) -> NoReturn:
    report = _REPORT.get()
    report.consulted = report.consulted or name  # C code may swallow the signal.
    raise _Consulted


def _log_birth(made: np.ndarray, parent: object) -> None:
    plain = plain_view(made)
    _REPORT.get().births.append(Birth(made, parent, plain.shape, plain.dtype))


def _log_wrap(like: np.ndarray, array: Any, origin: object = None, scalar: bool = False) -> Any:
    if origin is not None or type(array) is not np.ndarray:
        _stop("__array_wrap__")
    made, births = array.view(type(like)), _REPORT.get().births
    births[-1] = births[-1]._replace(parent=like, wrap_scalar=bool(scalar))
    return made


def _log_dispatch(_: object, function: object, types: Any, *arguments: object) -> NoReturn:
    report = _REPORT.get()
    report.dispatched = report.dispatched or tuple(report.kinds.get(t, t) for t in types)
    _stop("__array_function__")

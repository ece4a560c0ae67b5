"""What traced arrays and scalars share: Python's and NumPy's protocols, sent to the library."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any

import numpy as np

from pyad.tracing.elements import DType
from pyad.tracing.registry import ATTRIBUTES, METHODS, Traced, implementation_of
from pyad.tracing.trace import Trace, running, unsupported


def _forward(name: str) -> Callable[..., Any]:
    def special(self: Tracer, *args: object, **kwargs: object) -> Any:
        return METHODS[name](self, *args, **kwargs)

    special.__name__ = name
    return special


def _forward_test(name: str) -> Callable[..., Any]:
    """As `_forward`, for an operation that may give a bool."""

    def special(self: Tracer, *args: object) -> Any:
        result, wanting = METHODS[name](self, *args), self.owner.wants_real_bools
        return with_real_bool(result) if wanting and sys._getframe(1).f_code in wanting else result

    special.__name__ = name
    return special


def with_real_bool(value: Any) -> Any:
    """`value`, or the real one under a guard if it is a traced bool."""
    is_bool = isinstance(value, Number) and value.dtype.kind == "b"
    return value.pytype(bool(value)) if is_bool else value


class Tracer(Traced):
    """A stand-in for a value of type `pytype`, which belongs to the trace `owner`."""

    __slots__ = ()
    __array_priority__ = 1000.0

    owner: Trace
    pytype: type
    dtype: DType

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name != "pytype" and hasattr(self.pytype, name):
            if name in ATTRIBUTES:
                return ATTRIBUTES[name](self)
            if name in METHODS:
                return MethodType(METHODS[name], self)
            return METHODS["__getattr__"](self, name)
        raise AttributeError(f"{self.pytype.__name__!r} object has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: object, **options: object) -> Any:
        if _is_claimed(map(type, inputs)):
            return NotImplemented
        return _dispatch(ufunc if how == "__call__" else getattr(ufunc, how), inputs, options)

    def __array_function__(
        self, function: object, types: Iterable[type], args: tuple[Any, ...], kwargs: object
    ) -> Any:
        if args and type(args[0]) is np.ndarray and args[0].dtype == object:
            # NumPy has found this tracer by taking that array for a sequence.
            if any(x is self for x in args[0].flat) and not any(x is self for x in args):
                args = list(args[0]), *args[1:]
        return NotImplemented if _is_claimed(types) else _dispatch(function, args, kwargs)

    def __array_namespace__(self, *, api_version: Any = None) -> Any:
        return np.empty(0).__array_namespace__(api_version=api_version)

    def __repr__(self) -> str:
        if running() is not self.owner:
            return f"<traced {self.pytype.__name__} of {self.dtype}>"
        return str(METHODS["__repr__"](self))

    def __reduce_ex__(self, protocol: object) -> Any:
        raise unsupported("pickling a traced value")

    __array__ = _forward("__array__")
    __bool__ = _forward("__bool__")
    __complex__ = _forward("__complex__")
    __copy__ = _forward("__copy__")
    __deepcopy__ = _forward("__deepcopy__")
    __float__ = _forward("__float__")
    __format__ = _forward("__format__")
    __getitem__ = _forward_test("__getitem__")
    __index__ = _forward("__index__")
    __int__ = _forward("__int__")
    __str__ = _forward("__str__")

    __abs__ = _forward("__abs__")
    __invert__ = _forward("__invert__")
    __neg__ = _forward("__neg__")
    __pos__ = _forward("__pos__")

    __eq__ = _forward_test("__eq__")
    __ne__ = _forward_test("__ne__")
    __lt__ = _forward_test("__lt__")
    __le__ = _forward_test("__le__")
    __gt__ = _forward_test("__gt__")
    __ge__ = _forward_test("__ge__")

    __add__, __radd__ = _forward("__add__"), _forward("__radd__")
    __sub__, __rsub__ = _forward("__sub__"), _forward("__rsub__")
    __mul__, __rmul__ = _forward("__mul__"), _forward("__rmul__")
    __truediv__, __rtruediv__ = _forward("__truediv__"), _forward("__rtruediv__")
    __floordiv__, __rfloordiv__ = _forward("__floordiv__"), _forward("__rfloordiv__")
    __mod__, __rmod__ = _forward("__mod__"), _forward("__rmod__")
    __divmod__, __rdivmod__ = _forward("__divmod__"), _forward("__rdivmod__")
    __pow__, __rpow__ = _forward("__pow__"), _forward("__rpow__")
    __matmul__, __rmatmul__ = _forward("__matmul__"), _forward("__rmatmul__")
    __and__, __rand__ = _forward("__and__"), _forward("__rand__")
    __or__, __ror__ = _forward("__or__"), _forward("__ror__")
    __xor__, __rxor__ = _forward("__xor__"), _forward("__rxor__")
    __lshift__, __rlshift__ = _forward("__lshift__"), _forward("__rlshift__")
    __rshift__, __rrshift__ = _forward("__rshift__"), _forward("__rrshift__")


class Number(Tracer):
    """The protocols of an immutable number."""

    __slots__ = ()
    __iter__ = None

    __hash__ = _forward("__hash__")
    __round__ = _forward("__round__")
    __floor__ = _forward("__floor__")
    __ceil__ = _forward("__ceil__")
    __trunc__ = _forward("__trunc__")


class Container(Tracer):
    """The protocols of a mutable array."""

    __slots__ = ()

    __contains__ = _forward("__contains__")
    __iter__ = _forward("__iter__")
    __len__ = _forward("__len__")
    __reversed__ = _forward("__reversed__")
    __setitem__ = _forward("__setitem__")

    __iadd__ = _forward("__iadd__")
    __isub__ = _forward("__isub__")
    __imul__ = _forward("__imul__")
    __itruediv__ = _forward("__itruediv__")
    __ifloordiv__ = _forward("__ifloordiv__")
    __imod__ = _forward("__imod__")
    __ipow__ = _forward("__ipow__")
    __imatmul__ = _forward("__imatmul__")
    __iand__ = _forward("__iand__")
    __ior__ = _forward("__ior__")
    __ixor__ = _forward("__ixor__")
    __ilshift__ = _forward("__ilshift__")
    __irshift__ = _forward("__irshift__")


def _is_claimed(types: Iterable[type]) -> bool:
    return any(getattr(kind, "claims_numpy_calls", False) for kind in types)


def _dispatch(function: object, args: Any, kwargs: Any) -> Any:
    implementation = implementation_of(function)
    if implementation is None:
        raise unsupported(f"`{getattr(function, '__name__', function)}`")
    return implementation(*args, **kwargs)

"""The stand-in for an instance of a subclass of `ndarray`.

It is no `Array`, so code that doesn't know of subclasses refuses it, and can't take it for a plain
array. What its operations mean is up to `pyad.record.subclasses`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from types import MemberDescriptorType
from typing import Any

import numpy as np

from pyad.support.ownership import builtin_base
from pyad.support.pytree import nodes
from pyad.tracing.arrays import Array
from pyad.tracing.elements import is_supported
from pyad.tracing.registry import Traced
from pyad.tracing.trace import unsupported
from pyad.tracing.tracer import Tracer

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split()
_OTHER_METHODS = """
    abs complex contains copy deepcopy divmod eq float ge getitem gt index int invert iter le lt
    ne neg pos rdivmod setitem
""".split()


class SubclassArray(Traced):
    """An instance of `pytype`, whose elements are those of `plain`, and its attributes its own.

    No other name holds the object `plain`, so that setting a shape changes only this instance.
    """

    __slots__ = ("__dict__", "__weakref__", "plain", "pytype")
    claims_numpy_calls = True
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, plain: Array, pytype: type) -> None:
        self.plain = plain.viewed(lambda view: view)
        self.pytype = pytype

    def held_tracers(self) -> Iterable[Traced]:
        return self.plain, *(x for x in vars(self).values() if isinstance(x, Tracer))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in SubclassArray.__slots__:
            raise AttributeError(name)
        return self.plain.owner.subclasses.attribute_for_untraced_code(self, name)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: object, **options: object) -> Any:
        return self.plain.owner.subclasses.call(getattr(ufunc, how), inputs, options)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        return self.plain.owner.subclasses.call(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise unsupported("code that needs the memory of a traced array")
        real = self.plain.owner.subclasses.concrete(self, "an array is given to code outside NumPy")
        return np.array(real, dtype, copy=copy, subok=True)

    def __bool__(self) -> bool:
        return bool(self.plain.owner.subclasses.call_method(self, "__bool__"))

    def __len__(self) -> int:
        return operator.index(self.plain.owner.subclasses.call_method(self, "__len__"))

    def __repr__(self) -> str:
        return f"<traced {self.pytype.__name__} of {self.plain.dtype}>"

    def __reduce_ex__(self, protocol: object) -> Any:
        raise unsupported("pickling a traced value")


def _forward(name: str) -> Callable[..., Any]:
    def special(self: SubclassArray, *args: object) -> Any:
        return self.plain.owner.subclasses.call_method(self, name, *args)

    return special


for _name in (*_OTHER_METHODS, *(side + name for name in _ARITHMETIC for side in ("", "r", "i"))):
    setattr(SubclassArray, f"__{_name}__", _forward(f"__{_name}__"))


def class_of(value: object) -> type:
    """`type(value)`, or the subclass that it stands for."""
    return value.pytype if type(value) is SubclassArray else type(value)


def subclass_arrays_in(value: object) -> list[SubclassArray]:
    """Those in `value`, through containers."""
    return [node for node in nodes(value) if type(node) is SubclassArray]


def as_plain(value: Any) -> Any:
    """`np.asarray(value)` for an instance of a subclass, and anything else as it is."""
    return value.plain.viewed(lambda view: view) if type(value) is SubclassArray else value


def as_element(value: Any) -> Any:
    """As `as_plain`, for what is stored in an array. NumPy may ask it for its number."""
    if type(value) is SubclassArray and not value.plain.dims:
        if value.pytype.__float__ is not np.ndarray.__float__:
            raise unsupported(
                f"a {value.pytype.__name__} with no axes as an element of a plain array",
                "Convert it first, with `float` or `np.asarray`.",
            )
    return as_plain(value)


@functools.lru_cache(maxsize=128)
def is_followed_subclass(kind: type) -> bool:
    """Whether `kind` derives from `ndarray` in Python, and keeps its attributes in a dict.

    A memory map counts as a plain array.
    """
    if not issubclass(kind, np.ndarray) or kind is np.ndarray or kind is np.memmap:
        return False
    members = (member for base in kind.__mro__ for member in vars(base).values())
    has_slots = MemberDescriptorType in map(type, members)
    return builtin_base(kind) is np.ndarray and bool(kind.__dictoffset__) and not has_slots


def is_followed_instance(value: Any) -> bool:
    """Whether a `SubclassArray` can stand for the real `value`."""
    kind: type = type(value)
    return is_followed_subclass(kind) and is_supported(plain_view(value).dtype)


def plain_view(real: np.ndarray) -> np.ndarray:
    """The memory of an instance as a plain array, by no code of its class."""
    return np.ndarray.view(real, np.ndarray)


class _Blank(np.ndarray):
    """A subclass with no hooks."""


def instance_of(kind: type, contents: np.ndarray, attributes: Mapping[str, Any]) -> Any:
    """A real instance over `contents`, whose `__array_finalize__` has run already."""
    made: Any = np.ndarray.view(contents, _Blank)
    try:
        made.__class__ = kind
    except TypeError:  # A mixin has laid it out otherwise.
        made = np.ndarray.view(contents, kind)
        vars(made).clear()
    vars(made).update(attributes)
    return made

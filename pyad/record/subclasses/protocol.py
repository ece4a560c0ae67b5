"""Where the rest of the recorder hands over whatever involves a subclass of `ndarray`."""

from __future__ import annotations

import operator
import types
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad._core import InternalError
from pyad.errors import MutationError
from pyad.library.base.fallback import as_constants, concrete_tree
from pyad.library.base.operands import copied
from pyad.library.base.source import ArrayConverter
from pyad.library.python.operators import truth_of
from pyad.record.python import attributes, library_calls
from pyad.record.state.budget import SizeLimitError
from pyad.record.state.context import is_library_calling
from pyad.record.subclasses import functions, instances, ufuncs
from pyad.record.subclasses.probe import probe
from pyad.support import trace_rules
from pyad.support.ownership import is_subclass_module
from pyad.tracing import Tracer, concrete, constant, tracers_in
from pyad.tracing.concretisation import is_active
from pyad.tracing.registry import METHODS, Traced
from pyad.tracing.subclass_arrays import (
    SubclassArray,
    as_element,
    as_plain,
    instance_of,
    plain_view,
    subclass_arrays_in,
)

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_TO_PLAIN = (np.array, np.asarray, np.ascontiguousarray, np.asfortranarray)
_VIEWS = ("T", "imag", "mT", "real")


def _on_plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, *args: context.hooks.call(function)(*map(as_plain, args))


def _copy(context: RecordingContext, array: SubclassArray, memo: object = None, /) -> Any:
    return instances.derived(context, copied(array.plain), array)


_METHODS: dict[str, Callable[..., Any]] = {
    # From NumPy 2.5, its own subclasses call these in place of the deprecated setters.
    "_set_dtype": lambda context, array, new: instances.set_attribute(context, array, "dtype", new),
    "_set_shape": lambda context, array, new: instances.set_attribute(context, array, "shape", new),
    **ufuncs.OPERATORS,
    "__array_finalize__": lambda context, array, parent: None,
    "__array_function__": functions.inherited,
    "__array_ufunc__": ufuncs.inherited,
    "__array_wrap__": instances.wrap,
    "__bool__": lambda context, array: truth_of(array.plain),
    "__complex__": _on_plain(complex),
    "__contains__": _on_plain(operator.contains),
    "__copy__": _copy,
    "__deepcopy__": _copy,
    "__float__": _on_plain(float),
    "__getitem__": instances.get_item,
    "__index__": _on_plain(operator.index),
    "__int__": _on_plain(int),
    "__iter__": instances.iterate,
    "__len__": _on_plain(len),
    "__setitem__": instances.set_item,
    "__array__": _on_plain(np.asarray),
    "view": instances.view_method,
}
"""`ndarray`'s methods that need no probe. Each takes the context first."""


class Subclasses:
    """One recording's access to NumPy's protocols for subclasses."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context

    # Calls

    def resolve(self, function: Any, otherwise: Callable[[], Any]) -> Callable[..., Any] | None:
        """What to call for a member of `ndarray`, or for the source of NumPy's own subclasses."""
        context, kind = self._context, type(function)
        if kind is types.FunctionType:
            source = getattr(function, "__wrapped__", function)  # under an `np.errstate`
            if type(source) is kind and is_subclass_module(source.__globals__.get("__name__")):
                if not context.is_traced:
                    return function
                if source is not function and not is_subclass_module(
                    function.__globals__["__name__"]
                ):
                    return context.hooks.call(source)
                return partial(self._follow_numpy, function, otherwise())
        if not context.is_traced:
            return None
        if function is np.ndarray.__new__:
            return partial(instances.new, context)
        if kind is types.MethodType and type(function.__self__) is SubclassArray:
            return partial(context.hooks.call(function.__func__), function.__self__)
        if kind is types.MethodType and function.__func__ is METHODS["view"]:
            context.locate()  # A class is all that it takes, and no code outside the hooks gets it.
            return function
        if kind in _DESCRIPTORS and function.__objclass__ is np.ndarray:
            return partial(self._call_member, function, otherwise)
        if kind is types.MethodWrapperType and function.__name__ == "__set__":
            if getattr(function.__self__, "__objclass__", None) is np.ndarray:
                name = function.__self__.__name__
                return lambda array, value: self.set_attribute(array, name, value)
        if (function is np.seterr or function is warnings.warn) and is_library_calling():
            return lambda *args, **kwargs: None  # pyad's own versions don't warn either
        return None

    def _call_member(self, member: Any, otherwise: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not args or type(args[0]) is not SubclassArray:
            return otherwise()(*args, **kwargs)
        self._context.locate()
        if handler := _METHODS.get(member.__name__):
            return handler(self._context, *args, **kwargs)
        return self.call(member, args, kwargs)

    def _follow_numpy(self, function: Any, followed: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A mask is a decision on the data, and no shortcut. Constants can do without following."""
        context = self._context
        try:
            with context.library_source.deciding_freely():
                return followed(*args, **kwargs)
        except (InternalError, MutationError, SizeLimitError):
            raise
        except Exception:
            context.resume_interruption()
            if function.__name__.startswith("_") or is_library_calling():
                raise
            if any(map(is_active, tracers_in((args, kwargs)))):
                raise
        return library_calls.on_real_values(context, function, *args, **kwargs)

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        """A library's function or method, with an instance of a subclass among its arguments."""
        context, owner = self._context, getattr(function, "__self__", None)
        if isinstance(function, np.ufunc):
            return ufuncs.call(context, function, "__call__", args, kwargs)
        if isinstance(owner, np.ufunc):
            return ufuncs.call(context, owner, function.__name__, args, kwargs)
        if function is ArrayConverter.pytype:
            return functions.SubclassConverter(context, *args)
        if isinstance(owner, functions.SubclassConverter):
            return function(*args, **kwargs)
        if isinstance(owner, Tracer):
            names = (name for name, method in METHODS.items() if method is function.__func__)
            function, args = getattr(np.ndarray, next(names, function.__name__)), (owner, *args)
        if getattr(function, "__objclass__", None) is np.ndarray and function.__name__ in _METHODS:
            return _METHODS[function.__name__](context, *args, **kwargs)
        if self._only_converts(function, args, kwargs):
            convert = as_element if trace_rules.package(function) == "math" else as_plain
            args = [convert(arg) for arg in args]
            options = {name: as_plain(value) for name, value in kwargs.items()}
            return context.hooks.call(function)(*args, **options)
        return functions.call(context, function, args, kwargs)

    def _only_converts(self, function: Any, args: Any, kwargs: Any) -> bool:
        """Whether `function` is known to begin with `np.asarray`, or to take a number."""
        if any(function is converter for converter in _TO_PLAIN):
            return not kwargs.get("subok")
        given = (getattr(function, "__self__", None), *args)
        packages = [trace_rules.module_of(x.pytype) for x in given if isinstance(x, Traced)]
        if any(package.startswith("scipy.sparse") for package in packages):
            kinds = [array.pytype for array in subclass_arrays_in((args, kwargs))]
            return not any(issubclass(kind, np.matrix) for kind in kinds)
        return trace_rules.package(function) in ("cmath", "math")

    def is_involved(self, function: Any, args: Any, kwargs: Any) -> bool:
        """Whether a library's call is one for `call`."""
        if self._only_converts(function, args, kwargs):  # Sequences hold only plain arrays to it.
            return SubclassArray in map(type, (*args, *kwargs.values()))
        return bool(subclass_arrays_in((args, kwargs)))

    def call_method(self, array: SubclassArray, name: str, *args: Any) -> Any:
        """A special method, as the class has it."""
        member = attributes.lookup(self._context, array.pytype, name)
        return self._context.hooks.call(member)(array, *args)

    def binary(self, name: str, a: object, b: object) -> Any:
        return ufuncs.binary(self._context, name, a, b)

    def augmented(self, name: str, a: object, b: object) -> Any:
        return ufuncs.augmented(self._context, name, a, b)

    # Attributes

    def attribute(self, array: SubclassArray, name: str) -> Any:
        """One of the attributes that `ndarray` implements in C."""
        context = self._context
        if name == "flat":
            return instances.SubclassFlatIterator(context, array)
        if name not in _VIEWS:
            return attributes.get(context, array.plain, name)
        report = probe(context, vars(np.ndarray)[name].__get__, (array,), {})
        compute = partial(getattr, as_plain(array), name)
        result = (
            functions.Replay(context, report, compute).run() if report.is_complete else compute()
        )
        if result is NotImplemented or report.consulted:
            cause = f"pyad can't follow `{name}` of a {array.pytype.__name__}."
            raise context.refusal(cause, "Take it of a plain array, such as np.asarray gives.")
        return result

    def attributes_of(self, array: SubclassArray) -> dict[str, Any]:
        """All of an instance's own, as `f` sees them."""
        self._context.external.open(self._context.external.namespace(array))
        return vars(array)

    def set_attribute(self, array: SubclassArray, name: str, value: object) -> None:
        instances.set_attribute(self._context, array, name, value)

    def attribute_for_untraced_code(self, array: SubclassArray, name: str) -> Any:
        found = attributes.get(self._context, array, name)
        return self._context.hooks.call(found) if type(found) is types.MethodType else found

    # To and from real instances

    def view(self, array: Any, dtype: Any = ..., kind: type | None = None) -> Any:
        """`array.view(dtype, kind)`."""
        return instances.view_method(self._context, array, dtype, kind)

    def constant(self, real: np.ndarray) -> Any:
        """The stand-in for an instance that a library has computed from constants."""
        if real is np.ma.masked:
            return self._context.external.root(real, "np.ma.masked")
        made = instances.blank(self._context, constant(plain_view(real)), type(real))
        vars(made).update(as_constants(vars(real)))
        return made

    def concrete(self, array: SubclassArray, cause: str, of: Any = concrete) -> Any:
        """The real instance, with `of(tracer, cause)` for each tracer in it."""
        if array.pytype is type(np.ma.masked):
            return np.ma.masked
        held = concrete_tree(self.attributes_of(array), cause, of)
        return instance_of(array.pytype, of(array.plain, cause), held)

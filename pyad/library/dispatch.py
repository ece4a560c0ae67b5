"""Finding what stands in for a callable while recording."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from pyad.errors import UnsupportedError
from pyad.library.base.elementwise import call_ufunc
from pyad.library.base.fallback import CONVERTERS, as_constants, call_passively, name_of
from pyad.library.base.layouts import laid_out
from pyad.library.base.object_arrays import is_untraced_array
from pyad.library.base.overwriting import honouring_overwrites
from pyad.library.base.source import call_unlisted
from pyad.library.base.terms import RULES
from pyad.library.numpy import polynomials
from pyad.library.numpy.reductions import accumulate, reduce
from pyad.library.numpy.scatter import ufunc_at, ufunc_outer, ufunc_reduceat
from pyad.support.convention import signature_of
from pyad.support.pytree import leaves
from pyad.support.trace_rules import is_array_function, module_of
from pyad.tracing.arrays import Array
from pyad.tracing.registry import (
    CREATORS,
    FUNCTIONS,
    METHODS,
    RESOLVERS,
    Implementation,
    Traced,
    has_arrays,
    tracers_in,
)
from pyad.tracing.trace import current, unsupported

_UFUNC_METHODS: dict[str, Implementation] = {
    "__call__": call_ufunc,
    "reduce": reduce,
    "accumulate": accumulate,
    "reduceat": ufunc_reduceat,
    "outer": ufunc_outer,
    "at": ufunc_at,
}

_WRITERS = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)
_NO_VALUE = vars(np)["_NoValue"]
_SCIPY_PACKAGES = set(
    "fft integrate interpolate linalg ndimage signal sparse spatial special stats".split()
)
"""Each has a module here, which is imported when one of its callables is first met."""


def _has_rule(ufunc: np.ufunc) -> bool:
    is_known = module_of(ufunc) in ("numpy", "scipy.special")
    return is_known and any((ufunc.__name__, kind) in RULES for kind in "fi")


def _registered(function: Any) -> Implementation | None:
    owner = getattr(function, "__self__", None)
    module = module_of(owner if isinstance(owner, np.ufunc) else function)
    top, package, *_ = f"{module}.".split(".")
    # Where `issparse` is defined, and what `aslinearoperator` calls.
    if module.startswith(("scipy._lib._sparse", "scipy._external.array_api_extra")):
        package = "sparse"
    elif type(function).__name__ == "fortran" and "scipy.linalg" in sys.modules:  # from f2py
        top, package = "scipy", "linalg"
    if top == "scipy" and package in _SCIPY_PACKAGES:
        importlib.import_module(f"pyad.library.scipy.{package}")
    if function in FUNCTIONS:
        return FUNCTIONS[function]
    if isinstance(function, np.ufunc) and _has_rule(function):
        return functools.partial(call_ufunc, function)
    if isinstance(owner, np.ufunc) and _has_rule(owner) and function.__name__ in _UFUNC_METHODS:
        return functools.partial(_UFUNC_METHODS[function.__name__], owner)
    if getattr(function, "__objclass__", None) is np.ndarray:
        return METHODS.get(function.__name__)
    return None


def is_implemented(function: Any) -> bool:
    """Whether `function` is followed on differentiated data."""
    return callable(function) and _registered(function) is not None


def _is_signature_mismatch(error: TypeError) -> bool:
    """Whether `error` came from binding arguments: an option that we don't handle."""
    return any(
        text in str(error) for text in ("unexpected keyword argument", "positional argument")
    )


def checking_options(name: str, implementation: Implementation) -> Implementation:
    """`implementation`, refusing the arguments that it has no parameter for."""

    @functools.wraps(implementation)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if kwargs:  # NumPy's source passes on this default of its own.
            kwargs = {key: value for key, value in kwargs.items() if value is not _NO_VALUE}
        if any(value is _NO_VALUE for value in args):
            raise unsupported(f"`{name}` with `np._NoValue` among its positional arguments")
        try:
            return implementation(*args, **kwargs)
        except TypeError as error:
            if _is_signature_mismatch(error) and "missing" not in str(error):
                raise unsupported(f"`{name}` with these arguments ({error})") from None
            raise

    return checked


def _without_idle_options(function: Any, implementation: Implementation) -> Implementation:
    """`implementation`, which may lack parameters that a call gives their default values."""

    @functools.cache
    def defaults() -> dict[str, Any]:
        try:
            theirs = signature_of(function).parameters
        except ValueError:
            return {}
        ours = inspect.signature(implementation).parameters
        if any(p.kind is p.VAR_KEYWORD for p in ours.values()):
            return {}
        return {name: p.default for name, p in theirs.items() if name not in ours}

    def is_idle(name: str, value: Any) -> bool:
        if value is not None and type(value) not in (bool, int, str):
            return False
        return (name, value) == ("device", "cpu") or defaults().get(name, ...) == value

    def call(*args: Any, **kwargs: Any) -> Any:
        return implementation(*args, **{k: v for k, v in kwargs.items() if not is_idle(k, v)})

    return call


def _with_real_layouts(function: Any, implementation: Implementation) -> Implementation:
    @functools.wraps(implementation)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = implementation(*args, **kwargs)
        return laid_out(result, function, args, kwargs)

    return call


def _is_all_untraced(function: Any, args: Any, kwargs: Any) -> bool:
    """Whether the only arrays in a call are of text or objects, and no region would see a write."""
    if current().depth and ("out" in kwargs or function in _WRITERS):
        return False
    given = leaves((args, kwargs))
    if any(isinstance(x, Traced) or (callable(x) and not isinstance(x, type)) for x in given):
        return False
    if function in (np.array, np.asarray, np.asanyarray) and [*tracers_in(given)]:
        return False
    return all(is_untraced_array(x) for x in given if isinstance(x, np.ndarray))


def _untraced_creation(function: Any, args: Any, kwargs: Any) -> Any:
    """What a call makes, if that is an array of text or objects."""
    if any(isinstance(x, Iterator | Array) for x in leaves((args, kwargs))):
        return None
    made = function(*args, **kwargs)
    return made if is_untraced_array(made) else None


def _stand_in(
    function: Any, implementation: Implementation | None, *, pure: bool
) -> Implementation:
    always = function in CREATORS
    if implementation is not None and pure:
        if not isinstance(function, np.ufunc) or function.signature:
            implementation = _without_idle_options(function, implementation)
        if module_of(function).startswith(("scipy.linalg", "scipy.fft")):
            implementation = honouring_overwrites(function, implementation)
        if not always and not isinstance(function, np.ufunc):
            implementation = _with_real_layouts(function, implementation)
        implementation = checking_options(name_of(function), implementation)

    def call(*args: Any, **kwargs: Any) -> Any:
        if not always and not has_arrays(args) and not has_arrays(kwargs):
            return as_constants(function(*args, **kwargs))
        if pure and np.ndarray in map(type, args) and _is_all_untraced(function, args, kwargs):
            with contextlib.suppress(UnsupportedError):  # It may need the numbers of its tracers.
                return as_constants(function(*args, **kwargs))
        if implementation is None:
            return call_unlisted(function, args, kwargs)
        try:
            return implementation(*args, **kwargs)
        except UnsupportedError as error:
            if always and (made := _untraced_creation(function, args, kwargs)) is not None:
                return made
            if not pure or always:
                raise
            refusal = error
        try:
            return call_passively(function, args, kwargs)
        except UnsupportedError:
            raise refusal from None

    return call


_STAND_INS: dict[Any, Implementation] = {}


def resolve(function: Any) -> Implementation | None:
    try:
        if (found := _STAND_INS.get(function)) is not None:
            return found
    except TypeError:  # unhashable
        return None
    implementation, pure = _registered(function), is_array_function(function)
    if implementation is None and not pure:
        return None
    _STAND_INS[function] = _stand_in(function, implementation, pure=pure)
    return _STAND_INS[function]


def implementation_of_object(thing: Any, read: Callable[[Any, str], Any]) -> Implementation | None:
    """What to call in place of a library's callable object, whose attributes `read` gives."""
    module, owner = type(thing).__module__, type(thing) is BuiltinMethodType and thing.__self__
    if type(owner) is getattr(sys.modules.get("scipy.sparse.linalg"), "SuperLU", None):
        direct = importlib.import_module("pyad.library.scipy.sparse_solve")
        return direct.solver_of(owner) if thing.__name__ == "solve" else None
    tree = getattr(sys.modules.get("scipy.spatial"), "cKDTree", ())
    if (
        type(thing) in (BuiltinMethodType, MethodType)
        and isinstance(thing.__self__, tree)
        and thing.__name__ == "query"
    ):
        return importlib.import_module("pyad.library.scipy.spatial").query_of(thing.__self__, read)
    if module.startswith("scipy.interpolate"):
        found = importlib.import_module("pyad.library.scipy.interpolate").evaluator(thing, read)
    else:
        found = polynomials.evaluator(thing, read) if module.startswith("numpy") else None
    return found and checking_options(type(thing).__name__, found)


def _sparse_constant(value: Any) -> Any:
    if type(value).__module__.startswith("scipy.sparse") and hasattr(value, "tocoo"):
        from pyad.library.scipy.sparse_matrix import SparseMatrix

        return SparseMatrix.standing_for(value)
    return value


def install() -> None:
    """Let `pyad.tracing` reach the library."""
    for name in ("argmax", "argmin", "argsort", "choose", "compress", "cumprod", "prod", "take"):
        METHODS[name] = _with_real_layouts(getattr(np.ndarray, name), METHODS[name])
    for name, implementation in METHODS.items():
        if not name.startswith("__"):
            METHODS[name] = checking_options(name, implementation)
    RESOLVERS.append(resolve)
    CONVERTERS.append(_sparse_constant)

"""Following the Python source of NumPy's and SciPy's functions, as if it were the user's.

Where that source reaches compiled code, or needs real numbers, differentiated data is refused as
it is in the user's code. One more danger remains. A library may take a shortcut at special values,
such as a triangular matrix or a zero coefficient, that has the right value and the wrong
derivative. So a function that no test has vetted may not decide anything on differentiated data.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad._core import InternalError
from pyad.errors import MutationError, UnsupportedError
from pyad.library.base.fallback import name_of
from pyad.library.base.operands import operand, shape_of
from pyad.library.dispatch import is_implemented
from pyad.library.numpy.joining import concatenate
from pyad.record.python import functions
from pyad.record.state.budget import SizeLimitError
from pyad.record.state.context import is_library_calling
from pyad.record.syntax import rewritten
from pyad.support.callable_map import ByCallable
from pyad.support.ownership import is_science_file
from pyad.tracing import Array, Scalar, tracers_in
from pyad.tracing.registry import has_arrays
from pyad.tracing.subclass_arrays import as_plain
from pyad.tracing.trace import unsupported

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_CODE = (BuiltinFunctionType, FunctionType, ModuleType, type, type(np.sum), np.ufunc)
_SAFE_DECISIONS = (np.isfinite, np.isinf, np.isnan)
"""No small change of a finite number changes their answers."""


def _broadcast(*values: Any) -> Any:
    if not has_arrays(values):
        return np.broadcast(*values)
    shape = np.broadcast_shapes(*(shape_of(operand(as_plain(value))) for value in values))
    return SimpleNamespace(shape=shape, ndim=len(shape), size=math.prod(shape))


_SUBSTITUTES: ByCallable[Callable[..., Any]] = ByCallable()
"""What a library's source gets in place of these."""
_SUBSTITUTES[np.broadcast] = _broadcast
_SUBSTITUTES[vars(np.concatenate)["__wrapped__"]] = concatenate
# A warning would be an effect in every call, and pyad's own versions give none either.
_SUBSTITUTES[warnings.warn] = lambda *args, **kwargs: None


class LibrarySource:
    """The library functions that one recording follows."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._hooked: dict[FunctionType, Callable[..., Any]] = {}
        self._namespaces: set[int] = set()
        self._depth = 0
        self._allowed_decisions: int | None = None
        """While unvetted source runs, the count of decisions that it must not go beyond."""

    def call_listed(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Follow a function whose derivative has been tested at special values."""
        source: Any = getattr(function, "_implementation", function)  # behind `__array_function__`
        if source not in self._hooked:
            self._hooked[source] = self._hook(source, name_of(function))
        self._depth += 1
        try:
            return self._hooked[source](*args, **kwargs)
        finally:
            self._depth -= 1

    def call_unlisted(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Follow any other function, or raise `UnsupportedError`."""
        try:
            with self._allowing(self._context.trace.activity.decisions()):
                result = self.call_listed(function, args, kwargs)
                self._require_no_decision()
        except (InternalError, MutationError, SizeLimitError, UnsupportedError):
            raise
        except Exception as error:
            raise unsupported(f"the source of `{name_of(function)}` ({error!r})") from error
        return result

    def resolve(
        self, function: object, otherwise: Callable[[], Callable[..., Any]]
    ) -> Callable[..., Any] | None:
        """What a library's source calls for `function`, unless it is what the user's would."""
        if not self._depth or not is_library_calling():
            return None
        self._require_no_decision()
        if function in _SUBSTITUTES:
            return _SUBSTITUTES[function]
        if type(function) is not FunctionType or function in self._context.definitions.inner:
            return None
        if not is_science_file(function.__code__.co_filename) or is_implemented(function):
            return None

        def helper(*args: Any, **kwargs: Any) -> Any:
            given = (*args, *kwargs.values())
            if has_arrays(given) or any(type(x) is FunctionType for x in given):
                return self.call_listed(function, args, kwargs)
            return otherwise()(*args, **kwargs)

        return helper

    def call_operation(self, original: object, call: Callable[[], Any]) -> Any:
        """`call()`, which runs `original`. One that gives floats may decide as it likes."""
        if self._allowed_decisions is None:
            return call()
        self._require_no_decision()
        with self._allowing(None):
            result = call()
        numbers = (x for x in tracers_in(result) if isinstance(x, Array | Scalar))
        if original in _SAFE_DECISIONS or all(x.dtype.kind in "fc" for x in numbers):
            self._allowed_decisions = self._context.trace.activity.decisions()
        return result

    @contextmanager
    def deciding_freely(self) -> Iterator[None]:
        """A context for code whose decisions on differentiated data are no shortcuts."""
        self._require_no_decision()
        with self._allowing(None):
            yield
        if self._allowed_decisions is not None:
            self._allowed_decisions = self._context.trace.activity.decisions()

    def is_fixed_global(self, namespace: dict[str, Any], name: str) -> bool:
        """Whether a global is a library's own code, which needs no guard in each call."""
        return id(namespace) in self._namespaces and isinstance(namespace.get(name), _CODE)

    def _hook(self, function: object, name: str) -> Callable[..., Any]:
        context = self._context
        if type(function) is not FunctionType or not (
            form := rewritten(function.__code__, function.__globals__, staged=True)
        ):
            raise unsupported(f"`{name}`, whose Python source can't be had")
        self._namespaces.add(id(function.__globals__))
        if function.__closure__:  # Its cells may hold anything.
            return functions.hooked(context, function)
        made = form.bind(function, {}, context.definitions.hooks_cell)
        made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return made

    @contextmanager
    def _allowing(self, decisions: int | None) -> Iterator[None]:
        outer, self._allowed_decisions = self._allowed_decisions, decisions
        try:
            yield
        finally:
            self._allowed_decisions = outer

    def _require_no_decision(self) -> None:
        allowed = self._allowed_decisions
        if allowed is not None and self._context.trace.activity.decisions() > allowed:
            raise unsupported("a library's source where it compares differentiated data")

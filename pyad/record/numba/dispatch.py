"""What a dispatcher would run for a call, and the guard that this stays so."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numba
from numba.core import types
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing import Signature

from pyad.record.numba import frozen
from pyad.record.numba.frozen import Environment, Kernel
from pyad.record.numba.inference import CONTEXT
from pyad.support.convention import signature_of

Selection: TypeAlias = Callable[[], Signature]
"""Gives the signature that a call now runs. Its return type is None if it is to be inferred."""

INHERITED = ("error_model", "fastmath")
"""The options that a kernel takes from its first caller, unless it sets them."""


@dataclass(unsafe_hash=True)
class Guard:
    """A guard that a call still means what was recorded, though Numba may have compiled since."""

    dispatcher: Kernel
    args: tuple[types.Type, ...]
    select: Selection = field(compare=False)
    compiled: CompileResult | None = field(compare=False)
    options: dict[str, Any] = field(compare=False)
    environment: Environment = field(compare=False)
    _seen: tuple[Any, ...] = field(default=(-1, None), compare=False)

    def __call__(self, dispatcher: Kernel) -> bool:
        count, first = len(dispatcher.overloads), next(iter(dispatcher.overloads.values()), None)
        if count != self._seen[0] or first is not self._seen[1]:
            if not self._means_the_same():
                return False
            self._seen = count, first
        return True

    def _means_the_same(self) -> bool:
        signature = self.select()
        if signature.args != self.args:
            return False
        compiled = compiled_for(self.dispatcher, signature)
        if compiled is None or compiled is self.compiled:
            return compiled is self.compiled
        options = options_of(self.dispatcher, compiled, self.options)
        code = self.compiled and frozen.code_of(self.dispatcher, self.compiled)
        if raises(options) != raises(self.options):
            return False
        if code and code is not frozen.code_of(self.dispatcher, compiled):
            return False
        try:
            found = frozen.frozen_in(self.dispatcher, compiled, options)
        except frozen.ChangedError:
            return False
        return frozen.is_same(found.environment, self.environment)


def selected(
    dispatcher: Dispatcher, declared: list[Signature] | None, args: tuple[types.Type, ...]
) -> Signature:
    """The signature that a dispatcher runs. `declared` stands in for its explicit ones."""
    if declared is None and not dispatcher._can_compile:
        declared = dispatcher.nopython_signatures
    if not declared:
        return Signature(None, args, None)
    plain = [numba.typeof(a.value) if isinstance(a, types.Omitted) else a for a in args]
    for given in args, plain:
        if found := CONTEXT.resolve_overload(dispatcher.py_func, declared, given, {}):
            return found
    raise TypeError(f"No matching definition for argument type(s) {', '.join(map(str, args))}")


def jitted(function: Callable[..., object]) -> Dispatcher:
    """`numba.njit(function)`, even under NUMBA_DISABLE_JIT, which leaves ufuncs compiled."""
    return CPUDispatcher(function, targetoptions={"nopython": True})


def parameters_of(dispatcher: Kernel) -> inspect.Signature:
    """The parameters of a kernel."""
    return signature_of(dispatcher.py_func, follow_wrapped=False)


def raises(options: dict[str, Any]) -> bool:
    """Whether a division by zero raises, under these options."""
    return bool(options.get("error_model", "python") == "python")


def compiled_for(dispatcher: Kernel, signature: Signature) -> CompileResult | None:
    """The code that a call would run with no compiling, which may be in the cache."""
    for compiled in dispatcher.overloads.values():
        if tuple(compiled.signature.args) == signature.args:
            return compiled
    if not isinstance(dispatcher, Dispatcher):
        return dispatcher.cache.load_overload(signature.args, cpu_target.target_context)
    if dispatcher._cache.load_overload(signature.args, cpu_target.target_context):
        dispatcher.compile(signature.args)  # It loads the same code, and freezes nothing anew.
    return dispatcher.overloads.get(signature.args)


def options_of(
    dispatcher: Kernel, compiled: CompileResult | None, inherited: dict[str, Any]
) -> dict[str, Any]:
    """A kernel's options, with those that it inherits."""
    if not isinstance(dispatcher, Dispatcher):
        return {**dispatcher.targetoptions, "error_model": "numpy"}
    if compiled and frozen.annotation_of(compiled):
        context = compiled.target_context
        inherited = (
            {} if context.error_model.raise_on_fp_zero_division else {"error_model": "numpy"}
        )
        inherited |= {"fastmath": context.fastmath} if context.fastmath else {}
    return {k: inherited[k] for k in INHERITED if k in inherited} | dispatcher.targetoptions

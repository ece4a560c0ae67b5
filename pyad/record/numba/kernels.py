"""The specialisations of kernels in one recording: their types, frozen values and guards.

A dispatcher is never asked to compile for the recording's sake. That would take long, and would
freeze its globals earlier than the user's program does.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import CodeType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numba.core import types
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.errors import ForceLiteralArg, NumbaError, TypingError
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing import Signature, make_concrete_template

from pyad.record.effects.effect_calls import Handle
from pyad.record.numba import frozen
from pyad.record.numba.dispatch import (
    INHERITED,
    Guard,
    Selection,
    compiled_for,
    options_of,
    selected,
)
from pyad.record.numba.frozen import Environment, Kernel
from pyad.record.numba.inference import CONTEXT, Typing, infer
from pyad.record.numba.values import like
from pyad.record.python import attributes
from pyad.record.state.undo_log import Slot
from pyad.record.state.wrapping import Refused
from pyad.record.syntax import ORIGINS
from pyad.recording.reconstruct import Target
from pyad.recording.sources import NO_PARENT, Accessor, GuardKind
from pyad.tracing import Array, Scalar, concrete
from pyad.tracing.arrays import version_of
from pyad.tracing.concretisation import is_active
from pyad.tracing.views import bound_of

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_AS_ARGUMENT = "Pass it to the kernel as an argument."


@dataclass
class Specialisation:
    """A kernel for one signature. `environment` holds what the recording sees."""

    dispatcher: Kernel
    code: CodeType
    options: dict[str, Any]
    environment: Environment
    typing: Typing
    followed: Callable[..., Any] | None = None


class Kernels:
    """One recording's table of Numba's specialisations, ufunc loops and typed containers."""

    def __init__(self, context: RecordingContext) -> None:
        self.context = context
        self.defined: dict[Any, list[Signature]] = {}
        """The dispatchers that `f` has made, with their explicit signatures."""
        self.loops: dict[Any, list[Signature]] = {}
        """By ufunc, the loops that Numba would have added in the calls so far."""
        self.containers: dict[int, tuple[Any, types.Type]] = {}
        """By id, the lists and dicts that kernels have used, with their types."""
        self._specialisations: dict[tuple[Any, ...], Specialisation] = {}
        self._twins: dict[Dispatcher, _Twin] = {}
        self._inheritance: list[dict[str, Any]] = [{}]
        self._changes: dict[Any, Callable[[], list[str]]] = {}
        CONTEXT.refresh()
        cpu_target.target_context.refresh()

    def specialise(
        self, dispatcher: Kernel, select: Selection, *, is_inlined: bool = False
    ) -> Specialisation:
        """The specialisation that `select` picks, under a guard that it will pick its like."""
        signature = select()
        key = dispatcher, signature.args, is_inlined
        if key not in self._specialisations:
            self._specialisations[key] = self._made(dispatcher, signature, select, is_inlined)
        found = self._specialisations[key]
        if dispatcher in self.defined:
            self._require_unchanged(found)
        return found

    def called(self, dispatcher: Dispatcher, args: tuple[types.Type, ...]) -> Specialisation:
        """The specialisation that another kernel calls, for the types that inference has found."""
        args = tuple(map(_original_type, args))
        is_inlined = frozen.is_inlined(dispatcher)
        declared = [] if is_inlined else self.defined.get(dispatcher)
        select = partial(selected, dispatcher, declared, args)
        return self.specialise(dispatcher, select, is_inlined=is_inlined)

    def define(self, dispatcher: Kernel, signatures: list[Signature]) -> None:
        """Note a dispatcher that `f` has made. With signatures, Numba would compile it at once."""
        self.defined[self.context.undo_log.born(dispatcher)] = signatures
        if signatures:
            function = dispatcher.py_func
            self._present(dispatcher, ORIGINS.get(function, function.__code__))

    def typeof(self, value: object) -> types.Type:
        """The type that a dispatcher gives an argument from Python."""
        if id(value) in self.containers:
            return self.containers[id(value)][1]
        return numba.typeof(self._example_value(value))

    def _made(
        self, dispatcher: Kernel, signature: Signature, select: Selection, is_inlined: bool
    ) -> Specialisation:
        function, inherited = dispatcher.py_func, self._inheritance[-1]
        compiled = None if is_inlined else compiled_for(dispatcher, signature)
        options = options_of(dispatcher, compiled, inherited) | (inherited if is_inlined else {})
        if compiled:
            code, signature = frozen.code_of(dispatcher, compiled), compiled.signature
            real = self._frozen(dispatcher, compiled, options)
        else:
            code = ORIGINS.get(function, function.__code__)
            real = self._present(dispatcher, code)
        external = self.context.external
        if dispatcher in self.defined:
            environment = real
        else:
            if not compiled:
                real = frozen.mapped(real, partial(self._concrete, dispatcher))
            environment = frozen.mapped(real, external.root)
            if not is_inlined:
                self._guard(Guard(dispatcher, signature.args, select, compiled, options, real))
        declared = {} if is_inlined else dispatcher.locals
        typing = self._infer(dispatcher, code, real, signature, options, declared)
        return Specialisation(dispatcher, code, options, environment, typing)

    # Globals and closure cells

    def _frozen(
        self, dispatcher: Kernel, compiled: CompileResult, options: dict[str, Any]
    ) -> Environment:
        context = self.context
        try:
            with context.untraced():
                found = frozen.frozen_in(dispatcher, compiled, options)
        except frozen.ChangedError as error:
            names = " or ".join(f"`{label}`" for label in error.args)
            raise context.refusal(
                f"{names} has changed since Numba compiled `{_name(dispatcher)}`, which keeps the "
                "old value. pyad can't tell what that was.",
                f"{_AS_ARGUMENT} Or have Numba compile the kernel again, with `recompile()`.",
            ) from None
        for label, array in found.arrays.items():
            if any(np.shares_memory(array, param) for param in context.request.params):
                raise self._differentiated(dispatcher, label)
        return found.environment

    def _present(self, dispatcher: Kernel, code: CodeType) -> Environment:
        """What `f` now sees in the names that the kernel reads."""
        context, function = self.context, dispatcher.py_func
        is_inner, free = function in context.definitions.inner, function.__code__.co_freevars
        context.hooks.call(function)  # This guards its definition.

        def read(name: str) -> Any:
            if name not in code.co_freevars:
                namespace = context.external.globals(function.__globals__)
                return context.external.read(Slot(Target.DICT_ITEM, namespace, name))
            k = free.index(name)
            cell = function.__closure__[k] if is_inner else context.external.cell(function, k, name)
            return context.hooks.use(Slot(Target.CELL, cell).get())

        found = frozen.environment_of(code, read, partial(attributes.get, context))
        if dispatcher in self.defined:
            self._watch(dispatcher, found, read)
        return found

    def _concrete(self, dispatcher: Kernel, value: object, label: str) -> Any:
        """What Numba would freeze for `value`, were it to compile the kernel now."""
        context = self.context
        if type(value) is Refused and value.is_structured:
            return value.original
        imported = context.inputs.imported(value) if isinstance(value, Array) else None
        if imported and not frozen.is_copied(imported.real):
            context.external.sources.guard(imported.source, GuardKind.IS, imported.real)
            return imported.real
        if is_active(value):
            raise self._differentiated(dispatcher, label)
        found = concrete(value, f"Numba would freeze `{label}` in `{_name(dispatcher)}`")
        return found.copy("K") if frozen.is_copied(found) or isinstance(value, Array) else found

    def _differentiated(self, dispatcher: Kernel, label: str) -> Exception:
        cause = f"`{label}` is differentiated, but Numba freezes it in `{_name(dispatcher)}`."
        return self.context.refusal(cause, _AS_ARGUMENT)

    def _watch(self, dispatcher: Kernel, found: Environment, read: Callable[[str], Any]) -> None:
        """A kernel that `f` defines is compiled anew in each call, and so may freeze tracers."""
        objects = {name: read(name) for name in found}
        leaves = frozen.leaves(found)
        leaves = {k: x for k, x in leaves.items() if isinstance(x, Array) and _is_copied(x)}
        versions = {label: version_of(value) for label, value in leaves.items()}

        def changes() -> list[str]:
            rebound = [name for name, value in objects.items() if read(name) is not value]
            return rebound + [k for k, value in leaves.items() if version_of(value) != versions[k]]

        self._changes.setdefault(dispatcher, changes)

    def _require_unchanged(self, specialisation: Specialisation) -> None:
        changes = self._changes[specialisation.dispatcher]
        if changed := changes():
            raise self.context.refusal(
                f"`{changed[0]}` changes between the calls of `{_name(specialisation.dispatcher)}`,"
                " though Numba has frozen it there.",
                _AS_ARGUMENT,
            )
        if self.context.undo_log.regions_since(specialisation.dispatcher):
            self.context.trace.assume_invariant(lambda: not changes())

    def _guard(self, guard: Guard) -> None:
        external, name = self.context.external, _name(guard.dispatcher)
        parent = external.source(Accessor.OBJECT, NO_PARENT, guard.dispatcher, name)
        source = external.source(
            Accessor.CALL, parent, guard, f"what Numba has compiled for {name}"
        )
        external.sources.guard(source, GuardKind.IS, True)

    # Types

    def _infer(
        self,
        dispatcher: Kernel,
        code: CodeType,
        environment: Environment,
        signature: Signature,
        options: dict[str, Any],
        declared: dict[str, types.Type],
    ) -> Typing:
        def stand_in(value: object, _: str) -> Any:
            return self._twin(value) if _is_typed_kernel(value) else self._example_value(value)

        def twin_type(kind: types.Type) -> types.Type:
            is_kernel = isinstance(kind, types.Dispatcher) and _is_typed_kernel(kind.dispatcher)
            return types.Dispatcher(self._twin(kind.dispatcher)) if is_kernel else kind

        function = frozen.function_in(
            code, frozen.mapped(environment, stand_in), dispatcher.py_func
        )
        signature = signature.replace(args=tuple(map(twin_type, signature.args)))
        twin = self._twin(dispatcher)
        outer, twin.py_func = twin.py_func, function  # By this Numba knows a recursion.
        self._inheritance.append({name: options[name] for name in INHERITED if name in options})
        try:
            with twin._compiling_counter:
                return infer(function, signature, options, declared)
        except NumbaError as error:
            if len(self._inheritance) > 2 or isinstance(error, ForceLiteralArg):
                raise  # The caller tries again with other types.
            cause = f"Numba can't compile `{_name(dispatcher)}` for {signature.args}."
            raise self.context.refusal(cause, "See its own error, above.") from error
        finally:
            self._inheritance.pop()
            twin.py_func = outer

    def _twin(self, dispatcher: Kernel) -> _Twin:
        if dispatcher not in self._twins:
            self._twins[dispatcher] = _Twin(dispatcher, self)
        return self._twins[dispatcher]

    def _example_value(self, value: object) -> Any:
        """An ordinary value of the same type, to Numba, as `value`."""
        if type(value) is Refused:
            return value.original if value.is_structured else value.refuse()
        if type(value) is Scalar:
            return value.pytype(0)
        if type(value) is Handle:
            return value.sample
        if isinstance(value, tuple):
            return like(value, map(self._example_value, value))
        if type(value) is list and self.context.hooks.call(len)(value):
            return [self._example_value(self.context.hooks.item(value, 0))]
        if not isinstance(value, Array):
            return self.context.hooks.plain(value)
        array = value.alternatives[0]
        is_c, is_f = (
            array.layout.is_contiguous(array.dtype.itemsize, fortran=f) for f in (False, True)
        )
        example_value = np.zeros((2 + 2 * (not is_c and not is_f),) * array.ndim, array.dtype)
        example_value = example_value if is_c else example_value.T if is_f else example_value[::2]
        external = self.context.inputs.members.get(array.storage)
        example_value.flags.writeable = (
            external[0].real.flags.writeable if external else array.writable
        )
        return example_value


class _Twin(CPUDispatcher):
    """A proxy of a dispatcher, for the inference of its callers. It never makes machine code."""

    def __init__(self, original: Kernel, kernels: Kernels) -> None:
        super().__init__(original.py_func, targetoptions={"nopython": True})
        self.original, self._kernels = original, kernels

    def get_call_template(
        self, args: tuple[types.Type, ...], keywords: dict[str, types.Type]
    ) -> Any:
        fold = self._compiler.fold_argument_types
        parameters, args = fold(args, keywords)
        try:
            typing = self._kernels.called(self.original, tuple(args)).typing
        except ForceLiteralArg as error:
            raise error.bind_fold_arguments(lambda *given: fold(*given)[1]) from None
        except TypeError as error:
            raise TypingError(str(error)) from error
        pairs = zip(args, typing.signature.args, strict=True)
        taken = [given if isinstance(given, types.Dispatcher) else kind for given, kind in pairs]
        signature, name = typing.signature.replace(args=tuple(taken)), typing.identity
        description = SimpleNamespace(modname=name.modname, qualname=name.func_qualname, uid=0)
        self.overloads[tuple(args)] = SimpleNamespace(
            signature=signature, fndesc=description, entry_point=None, objectmode=False
        )
        template = make_concrete_template(name.func_name, self, [signature])
        return template, parameters, args, {}

    def get_overload(self, signature: Signature) -> None:
        return None


def kernels_of(context: RecordingContext) -> Kernels:
    """The table of this recording, made at first use."""
    return context.state_of(Kernels)


def _is_copied(array: Array) -> bool:
    size = math.prod(map(bound_of, array.dims)) * array.dtype.itemsize
    return size <= frozen.LARGEST_COPY


def _original_type(kind: types.Type) -> types.Type:
    is_twin = isinstance(kind, types.Dispatcher) and type(kind.dispatcher) is _Twin
    return types.Dispatcher(kind.dispatcher.original) if is_twin else kind


def _is_typed_kernel(value: object) -> bool:
    return isinstance(value, Dispatcher) and not value.targetoptions.get("forceobj")


def _name(dispatcher: Kernel) -> str:
    return str(dispatcher.py_func.__name__)

"""The globals and closure cells of a kernel, as they were when Numba compiled it.

Numba's IR keeps the objects that those names held. It does not keep the contents of arrays or the
attributes of modules, and code from the cache comes with no IR. There the present values are a
guess, which stands if it compiles to the same code.
"""

from __future__ import annotations

import builtins
import dis
import re
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np
from numba.core import ir
from numba.core.codegen import CodeLibrary
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher
from numba.parfors.parfor import Parfor
from numba.stencils.stencil import StencilFunc

from pyad.record.numba.values import like
from pyad.recording.sources import ABSENT, Accessor, take
from pyad.support import trace_rules
from pyad.support.ownership import is_users_code, is_users_module

Kernel: TypeAlias = Dispatcher | UFuncDispatcher
Environment: TypeAlias = dict[str, Any]
"""By name, the globals and closure cells that a function reads."""

LARGEST_COPY = 10**6  # bytes
_NAMES = re.compile(r'[%@!#](?:"[^"]*"|[-\w.$]+)|;.*|^\S+:|.*@numba_unpickle.*', re.MULTILINE)


class FrozenModule(ModuleType):
    """A copy of a module of the user's, with only the attributes that one kernel may read."""


class ChangedError(Exception):
    """Some of the values that `args` names have changed, and the old ones can't be had."""


@dataclass
class Frozen:
    """The globals and closure cells that are constants in one compiled specialisation."""

    environment: Environment
    arrays: dict[str, np.ndarray]
    """By label, the arrays of which it has a copy."""
    callees: list[Any]
    """The code of the kernels that it calls, as it was when this was found."""


_FOUND: weakref.WeakKeyDictionary[Any, Frozen] = weakref.WeakKeyDictionary()


def environment_of(
    code: CodeType, read: Callable[[str], Any], member: Callable[[Any, str], Any] = getattr
) -> Environment:
    """The globals and closure cells that `code` reads. Builtins are left out."""
    codes = list(_codes(code))
    loads = [i for c in codes for i in dis.get_instructions(c) if i.opname == "LOAD_GLOBAL"]
    attributes = {name for inner in codes for name in inner.co_names}

    def narrowed(value: object, around: tuple[Any, ...] = ()) -> object:
        if not isinstance(value, ModuleType) or not is_users_module(value):
            return value
        names = sorted(attributes & vars(value).keys()) if value not in around else []
        return _module(value, {n: narrowed(member(value, n), (*around, value)) for n in names})

    found = {name: read(name) for name in (*(load.argval for load in loads), *code.co_freevars)}
    return {
        name: narrowed(value)
        for name, value in found.items()
        if value is not ABSENT and value is not vars(builtins).get(name, ABSENT)
    }


def mapped(environment: Environment, change: Callable[[Any, str], Any]) -> Environment:
    """`environment`, with `change(leaf, label)` for each value, through tuples and modules."""

    def visit(value: object, label: str) -> object:
        if isinstance(value, tuple):
            return like(value, (visit(x, f"{label}[{k}]") for k, x in enumerate(value)))
        if type(value) is FrozenModule:
            members = {n: x for n, x in vars(value).items() if n not in vars(ModuleType(""))}
            return _module(value, {n: visit(x, f"{label}.{n}") for n, x in members.items()})
        return change(value, label)

    return {name: visit(value, name) for name, value in environment.items()}


def leaves(environment: Environment) -> dict[str, Any]:
    """By label, the values in `environment`."""
    found: dict[str, Any] = {}
    mapped(environment, lambda value, label: found.setdefault(label, value))
    return found


def is_same(a: Environment, b: Environment) -> bool:
    """Whether they would compile to the same code."""

    def key(value: Any) -> object:
        if is_copied(value):
            return value.dtype, value.shape, value.tobytes()
        return (type(value), repr(value)) if type(value) in trace_rules.ATOMS else id(value)

    first, second = ({label: key(x) for label, x in leaves(e).items()} for e in (a, b))
    return first == second


def is_copied(value: object) -> bool:
    """Whether it is an array that Numba copies into its code. To any other it keeps a pointer."""
    return isinstance(value, np.ndarray) and value.flags.forc and value.nbytes <= LARGEST_COPY


def function_in(code: CodeType, environment: Environment, model: FunctionType) -> FunctionType:
    """A function like `model` that reads `environment`."""
    cells = tuple(CellType(environment.get(name)) for name in code.co_freevars)
    namespace = {"__name__": model.__module__, **environment}
    function = FunctionType(code, namespace, model.__name__, model.__defaults__, cells)
    function.__kwdefaults__ = model.__kwdefaults__
    return function


def function_of(stencil: StencilFunc) -> FunctionType:
    """A stencil's function, with the globals that its decorator found."""
    kernel = stencil.kernel_ir
    code = kernel.func_id.code
    return function_in(code, dict(_kept(kernel.blocks.values(), code)), kernel.func_id.func)


def is_inlined(value: object) -> bool:
    """Whether it is a kernel whose source, and not whose machine code, goes into its callers."""
    if isinstance(value, Dispatcher):
        return bool(value.targetoptions.get("inline") == "always")
    return isinstance(value, StencilFunc)


def annotation_of(compiled: CompileResult) -> Any:
    """The typed IR of a specialisation, unless it is from the cache."""
    annotation = compiled.type_annotation
    return annotation if hasattr(annotation, "blocks") else None


def code_of(dispatcher: Kernel, compiled: CompileResult) -> CodeType:
    """The bytecode that was compiled."""
    annotation = annotation_of(compiled)
    code: CodeType = annotation.func_id.code if annotation else dispatcher.py_func.__code__
    return code


def frozen_in(dispatcher: Kernel, compiled: CompileResult, options: dict[str, Any]) -> Frozen:
    """What `compiled` has frozen. Raises `ChangedError` if that can't be told."""
    known = _FOUND.get(compiled.library)
    if known is None or not all(map(_is_current, known.callees)):
        known = _FOUND[compiled.library] = _find(dispatcher, compiled, options)
    return known


def _find(dispatcher: Kernel, compiled: CompileResult, options: dict[str, Any]) -> Frozen:
    function, code = dispatcher.py_func, code_of(dispatcher, compiled)
    annotation = annotation_of(compiled)
    kept = dict(_kept(annotation.blocks.values(), code)) if annotation else {}
    found = environment_of(code, lambda name: kept.get(name, _present(function, name)))
    arrays = {label: value for label, value in leaves(found).items() if is_copied(value)}
    copies, intact = _copies(arrays, compiled) if arrays else ({}, set())
    environment = mapped(found, lambda value, label: copies.get(label, value))
    uncertain = [
        label
        for label, value in leaves(found).items()
        if value is not dispatcher and label not in intact
        if not _is_certain(value, label.partition("[")[0] in kept, compiled)
    ]
    if uncertain:
        again = _compiled_again(dispatcher, compiled, environment, options)
        if _fingerprint(again) != _fingerprint(compiled):
            raise ChangedError(*uncertain)
    return Frozen(environment, arrays, [*_callees(environment)])


def _compiled_again(
    dispatcher: Kernel, compiled: CompileResult, environment: Environment, options: dict[str, Any]
) -> CompileResult:
    def unused(value: Any, _: str) -> object:
        """Numba can't compile a stencil with slices twice."""
        is_stencil = isinstance(value, StencilFunc)
        return StencilFunc(value.kernel_ir, value.mode, value.options) if is_stencil else value

    code = code_of(dispatcher, compiled)
    function = function_in(code, mapped(environment, unused), dispatcher.py_func)
    # Numba keeps constants by a name and a count, which code from another process may also have.
    function.__qualname__ += "_again"
    again = type(dispatcher)(function, dispatcher.locals, options)
    for name in (name for name, value in environment.items() if value is dispatcher):
        function.__globals__[name] = again  # It recurses.
        if function.__closure__ and name in code.co_freevars:
            function.__closure__[code.co_freevars.index(name)].cell_contents = again
    again.compile(compiled.signature)
    return [*again.overloads.values()][-1]


def _present(function: FunctionType, name: str) -> object:
    free = function.__code__.co_freevars
    if name in free:
        return take(Accessor.CELL, function, free.index(name))
    return function.__globals__.get(name, ABSENT)


def _kept(blocks: Iterable[ir.Block], code: CodeType) -> Iterator[tuple[str, Any]]:
    """The names that the IR has read, with their values. Inlined code has names of its own."""
    lines = {line for inner in _codes(code) for *_, line in inner.co_lines()}
    for statement in (statement for block in blocks for statement in block.body):
        if isinstance(statement, Parfor):
            yield from _kept([statement.init_block, *statement.loop_body.values()], code)
        elif isinstance(value := getattr(statement, "value", None), ir.Global | ir.FreeVar):
            if value.loc.filename == code.co_filename and value.loc.line in lines:
                yield value.name, value.value


def _is_certain(value: object, is_kept: bool, compiled: CompileResult) -> bool:
    """Whether the code is known to have this very value."""
    annotation = annotation_of(compiled)
    kinds = annotation.typemap.values() if annotation else ()
    if is_inlined(value):
        return not any(_is_data(x) or isinstance(x, Dispatcher) for x in _inlined(value).values())
    if isinstance(value, Dispatcher):
        linked = set(_linked(compiled.library))
        is_recursion = any(getattr(k, "dispatcher_type", None) == value._type for k in kinds)
        return is_recursion or any(c.library in linked for c in value.overloads.values())
    if is_kept:
        return not is_copied(value)
    if isinstance(value, FunctionType) and is_users_code(value.__code__, value.__globals__):
        return any(getattr(kind, "typing_key", None) is value for kind in kinds)
    return not _is_data(value)


def _is_data(value: object) -> bool:
    return type(value) in trace_rules.ATOMS or isinstance(value, np.ndarray)


def _linked(library: CodeLibrary) -> Iterator[CodeLibrary]:
    """The libraries that one was built from. The body of a parallel loop is one of them."""
    for inner in library._linking_libraries:
        yield inner
        yield from inner._linking_libraries


def _inlined(kernel: Dispatcher | StencilFunc) -> Environment:
    """The leaves that inlining `kernel` would freeze now."""
    function = function_of(kernel) if isinstance(kernel, StencilFunc) else kernel.py_func
    found = leaves(environment_of(function.__code__, lambda name: _present(function, name)))
    return {label: x.copy() if is_copied(x) else x for label, x in found.items()}


def _callees(environment: Environment) -> Iterator[tuple[Dispatcher, Any]]:
    for value in leaves(environment).values():
        if is_inlined(value):
            yield value, _inlined(value)
            yield from _callees(_inlined(value))
        elif isinstance(value, Dispatcher):
            yield value, next(iter(value.overloads.values()), None)


def _is_current(callee: tuple[Dispatcher, Any]) -> bool:
    kernel, then = callee
    if is_inlined(kernel):
        return is_same(then, _inlined(kernel))
    return then is next(iter(kernel.overloads.values()), None)  # `recompile` replaces them all.


def _copies(
    arrays: dict[str, np.ndarray], compiled: CompileResult
) -> tuple[dict[str, np.ndarray], set[str]]:
    """The best guess at the code's copy of each array, and the arrays that it plainly has as is."""
    texts = [str(v) for v in _llvm(compiled).global_variables if v.name.startswith(".const.array")]
    stored = {_unescaped(found[1]) for text in texts if (found := re.search(r' c"(.*)"', text))}
    present = [array.tobytes("A") for array in arrays.values()]
    copies, intact = {}, set()
    for (label, array), data in zip(arrays.items(), present, strict=True):
        others = [other for other in stored.difference(present) if len(other) == len(data)]
        if data in stored and not others and present.count(data) == 1:
            intact.add(label)
        guess = others[0] if data not in stored and len(others) == 1 else data
        order: Any = "C" if array.flags.c_contiguous else "F"
        copies[label] = np.frombuffer(guess, array.dtype).reshape(array.shape, order=order)
    return copies, intact


def _unescaped(text: str) -> bytes:
    """The bytes of one of LLVM's string constants."""
    return re.sub(
        r"\\(\\|\w\w)", lambda m: m[1] if m[1] == "\\" else chr(int(m[1], 16)), text
    ).encode("latin-1")


def _fingerprint(compiled: CompileResult) -> list[list[str]]:
    """The optimised code and its tables, without names, which count up from one run to the next."""
    module = _llvm(compiled)
    parts = [function for function in module.functions if not function.is_declaration]
    parts += [v for v in module.global_variables if v.name.startswith(("switch", ".const.array"))]
    texts = (str(part).partition(' c"') for part in parts)
    return sorted([*_NAMES.sub("", code).split(), data] for code, _, data in texts)


def _llvm(compiled: CompileResult) -> Any:
    return compiled.library._get_module_for_linking()


def _module(model: ModuleType, members: dict[str, Any]) -> FrozenModule:
    module = FrozenModule(model.__name__)
    vars(module).update(members)
    return module


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)

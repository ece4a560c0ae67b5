"""Compiles rewritten definitions, once for each code object."""

import dis
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from pyad.record.syntax.desugar import Desugar
from pyad.record.syntax.scopes import NotRewritableError, Scope
from pyad.record.syntax.sites import GLOBALS, HOOKS, SITES
from pyad.record.syntax.source import compile_definition, find_definition
from pyad.record.syntax.statements import Rewriter

_MARK = "rewritten by pyad"  # The last constant of every rewritten code object.
_CALL_THUNKS = ("pyad.record.control_flow", "pyad.record.hooks")

ORIGINS: weakref.WeakKeyDictionary[FunctionType, CodeType] = weakref.WeakKeyDictionary()
"""The untouched code of each function that rewritten code has defined."""


@dataclass(frozen=True)
class Rewritten:
    """The code of a rewritten function."""

    code: CodeType
    table: Mapping[Any, Any]
    """Its sites and patterns by number, and its inner functions' untouched code by position."""

    def bind(
        self, like: FunctionType, cells: Mapping[str, CellType], hooks: CellType
    ) -> FunctionType:
        """A function with this code, these cells, and the globals of `like`."""
        added = {HOOKS: hooks, SITES: CellType(self.table), GLOBALS: CellType(like.__globals__)}
        closure = tuple(
            added[name] if name in added else cells[name] for name in self.code.co_freevars
        )
        return FunctionType(self.code, like.__globals__, like.__name__, None, closure)


# Equal code objects may come from different files, so they are told apart by identity.
_cache: dict[tuple[int, bool, type], Rewritten | None] = {}


def rewritten(
    code: CodeType,
    namespace: Mapping[str, Any],
    *,
    staged: bool,
    rewriter: type[Rewriter] = Rewriter,
) -> Rewritten | None:
    """The rewritten form of `code`, or None if its source can't be had or can't be rewritten."""
    key = id(code), staged, rewriter
    if key not in _cache:
        _cache[key] = _rewrite(code, namespace, staged, rewriter)
        weakref.finalize(code, _cache.pop, key, None).atexit = False
    return _cache[key]


def is_rewritten(code: CodeType) -> bool:
    """Whether `code` calls hooks."""
    return bool(code.co_consts) and code.co_consts[-1] is _MARK


def users_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """From `frame` outwards, those that a plain run would have too."""
    while frame is not None:
        if not is_block(frame) and not _module_of(frame).startswith("pyad."):
            yield frame
        frame = frame.f_back


def is_block(frame: FrameType) -> bool:
    """Whether `frame` runs a part of a rewritten function, such as the body of a loop."""
    code = frame.f_code
    is_thunk = code.co_name == "<lambda>" and _module_of(frame.f_back).startswith(_CALL_THUNKS)
    return is_rewritten(code) and (is_thunk or _is_block_code(code))


def _is_block_code(code: CodeType) -> bool:
    return code.co_qualname.rpartition("<locals>.")[2].startswith(".")


def _module_of(frame: FrameType | None) -> str:
    return str(frame and frame.f_globals.get("__name__"))


def _rewrite(
    code: CodeType, namespace: Mapping[str, Any], staged: bool, kind: type[Rewriter]
) -> Rewritten | None:
    found = find_definition(code, namespace)
    if found is None:
        return None
    definition, untouched = found
    around = Scope("function", None, set(code.co_freevars))
    rewriter = kind(untouched.co_filename, around, staged)
    free = *code.co_freevars, HOOKS, SITES, GLOBALS
    try:
        desugar = Desugar(makes_loops=staged and kind is Rewriter)
        rewriter.rewrite_function(desugar.visit(definition))
        compiled = compile_definition(definition, untouched, free)
    except (NotRewritableError, SyntaxError):
        return None
    return Rewritten(_marked(compiled), dict((*enumerate(rewriter.table), *_inner(untouched))))


def _marked(code: CodeType) -> CodeType:
    constants = list(code.co_consts)
    for k, inner in enumerate(constants):
        if isinstance(inner, CodeType):
            # A traceback shows a block under the name of its function.
            name = code.co_name if _is_block_code(inner) else inner.co_name
            constants[k] = _marked(inner.replace(co_name=name))
    # A function's first constant is its docstring.
    return code.replace(co_consts=(*(constants or [None]), _MARK))


def _inner(code: CodeType) -> Iterator[tuple[Any, CodeType]]:
    has_inner = any(isinstance(constant, CodeType) for constant in code.co_consts)
    for instruction in dis.get_instructions(code) if has_inner else ():
        inner, position = instruction.argval, instruction.positions
        if isinstance(inner, CodeType) and position:
            yield from _inner(inner)
            # Python wraps a generic function, and its annotations, in code at the same position.
            if not inner.co_name.startswith(("<generic", "__annotate__")):
                yield (position.lineno, position.col_offset), inner

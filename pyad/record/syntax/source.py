"""Finding the definition that a code object was compiled from, and proving that it is the one."""

import __future__

import ast
import copy
import dis
import functools
import inspect
import linecache
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

from pyad.record.syntax.interactive import quotable_name, typed_texts
from pyad.record.syntax.scopes import Definition, children, mangled

_FUTURE_FLAGS = __future__.annotations.compiler_flag
_KIND_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR
# How a call is compiled depends on whether the same cell or file imported the name before the dot.
_CALL_PLUMBING = {"PUSH_NULL", "PRECALL", "CACHE", "NOP", "EXTENDED_ARG", "RESUME"}
_POSITION_VARIES = ("CALL", "KW_NAMES", "LOAD_ATTR", "LOAD_METHOD", "MAKE_CELL", "COPY_FREE_VARS")
_MEANINGFUL = ("LOAD_", "STORE_", "BINARY_", "COMPARE_", "UNARY_")

_lent: dict[str, None] = {}


def find_definition(
    code: CodeType, namespace: Mapping[str, Any]
) -> tuple[Definition, CodeType] | None:
    """A private copy of the `def` or `lambda` behind `code`, and what it compiles to untouched.

    `namespace` is its globals. None if there is no source, or if it no longer compiles to `code`.
    What was typed at a prompt is compiled under a file name of its own.
    """
    for text, is_typed in _texts(code, namespace):
        for node, owner in _definitions(text).get((code.co_name, code.co_firstlineno), ()):
            definition = mangled(node, owner)
            try:
                untouched = compile_definition(definition, code, code.co_freevars)
            except SyntaxError:
                continue
            if _same_code(code, untouched, definition):
                if is_typed:
                    like = code.replace(co_filename=quotable_name(code.co_filename, text))
                    untouched = compile_definition(definition, like, code.co_freevars)
                return definition, untouched
    return None


def compile_definition(definition: Definition, like: CodeType, free: Sequence[str]) -> CodeType:
    """Compile one function, as if inside another whose variables are `free`."""
    inner = copy.copy(definition)
    inner.args = copy.copy(definition.args)
    inner.args.defaults, inner.args.kw_defaults = [], [None] * len(inner.args.kwonlyargs)
    module = ast.parse("def outer(): pass")
    outer = module.body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.args.args = [ast.arg(name) for name in free]
    if isinstance(inner, ast.FunctionDef):
        # Under its own name it would shadow the global by which it recurses.
        inner.name, inner.decorator_list, inner.returns = ".function", [], None
        inner.type_params = []  # type: ignore[attr-defined,unused-ignore]
        outer.body = [inner]
    else:
        outer.body = [ast.Expr(inner)]
    _locate(outer, definition)
    flags = like.co_flags & _FUTURE_FLAGS
    code: CodeType = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(2):
        code = [c for c in code.co_consts if isinstance(c, CodeType)][-1]
    return code.replace(co_name=like.co_name, co_qualname=like.co_qualname)


def _locate(node: Any, around: Any) -> None:
    """Give each new node the position of the nearest one around it that has one."""
    if "lineno" in node._attributes:
        if not hasattr(node, "lineno"):
            node.lineno, node.end_lineno = around.lineno, around.end_lineno
            node.col_offset, node.end_col_offset = around.col_offset, around.end_col_offset
        around = node
    for child in children(node):
        _locate(child, around)


def lend_source(text: str) -> None:
    """Look in `text` too. It is for code from another process, whose file name may say nothing."""
    _lent[text] = None


def texts_defining(code: CodeType) -> list[str]:
    """The texts that `code` may have been compiled from."""
    name = code.co_name, code.co_firstlineno
    texts = dict.fromkeys(text for text, _ in _texts(code, {}))
    return [text for text in texts if name in _definitions(text)]


def _texts(code: CodeType, namespace: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """Each candidate, and whether it was typed at a prompt."""
    yield from ((text, False) for text in _stored_texts(code.co_filename, namespace))
    yield from ((text, True) for text in typed_texts(code))
    yield from ((text, False) for text in list(_lent))


def _stored_texts(filename: str, namespace: Mapping[str, Any]) -> Iterator[str]:
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1]
    if filename.startswith("<frozen "):
        filename = str(namespace.get("__file__", filename))
    linecache.lazycache(filename, dict(namespace))  # so that messages can quote a zipped file
    yield "".join(linecache.getlines(filename))
    linecache.checkcache(filename)  # The module may have been edited and reloaded.
    yield "".join(linecache.getlines(filename))
    yield _from_loader(namespace)


def _from_loader(namespace: Mapping[str, Any]) -> str:
    spec = namespace.get("__spec__")
    loader = namespace.get("__loader__") or getattr(spec, "loader", None)
    try:
        return loader.get_source(getattr(spec, "name", namespace.get("__name__"))) or ""  # type: ignore[union-attr]
    except (AttributeError, ImportError, OSError):
        return ""


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[str, int], list[tuple[Definition, str | None]]]:
    """By name and first line, each function in `text`, with the name of the class around it."""
    try:
        pending: list[tuple[ast.AST, str | None]] = [(ast.parse(text), None)]
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[str, int], list[tuple[Definition, str | None]]] = {}
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found.setdefault((node.name, line), []).append((node, owner))
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append((node, owner))
        elif isinstance(node, ast.ClassDef):
            owner = node.name
        pending.extend((child, owner) for child in children(node))
    return found


def _same_code(code: CodeType, untouched: CodeType, definition: Definition) -> bool:
    if _parameters(code) != _parameters(untouched):
        return False
    if _bytes(code) == _bytes(untouched):
        return True
    theirs, ours = list(_instructions(code)), list(_instructions(untouched))
    if not any(argument == "'@pytest_ar'" for _, argument, _ in theirs):
        return theirs == ours
    # pytest has rewritten the assertions, and so moved the jumps around them.
    asserted = {
        line
        for node in ast.walk(definition)
        if isinstance(node, ast.Assert)
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }

    def outside_assertions(instructions: list[tuple[str, str, Any]]) -> set[tuple[str, Any]]:
        return {
            (argument, position)
            for name, argument, position in instructions
            if name.startswith(_MEANINGFUL) and argument != "None"
            if position and position.lineno not in asserted
        }

    return outside_assertions(theirs) == outside_assertions(ours)


def _bytes(code: CodeType) -> list[Any]:
    constants = [_bytes(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    names = code.co_names, code.co_varnames, _parameters(code)
    return [code.co_code, names, code.co_exceptiontable, constants]


def _parameters(code: CodeType) -> tuple[Any, ...]:
    count = code.co_argcount + code.co_kwonlyargcount
    kinds = code.co_posonlyargcount, code.co_argcount, code.co_flags & _KIND_FLAGS
    return kinds, code.co_varnames[:count], code.co_freevars


def _instructions(code: CodeType) -> Iterator[tuple[str, str, Any]]:
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if name in _CALL_PLUMBING:
            continue
        if isinstance(argument, CodeType):
            yield "PARAMETERS", repr(_parameters(argument)), None
            yield from _instructions(argument)
            continue
        if instruction.opcode in dis.hasjrel or (isinstance(argument, str) and ">." in argument):
            argument = None  # An offset, or the qualified name of a local class.
        elif isinstance(argument, frozenset):
            argument = sorted(map(repr, argument))
        # A tuple may hold the keywords of a call, and have that call's position.
        is_moved = name.startswith(_POSITION_VARIES) or isinstance(argument, tuple)
        position = None if is_moved else instruction.positions
        yield name.replace("LOAD_METHOD", "LOAD_ATTR"), repr(argument), position

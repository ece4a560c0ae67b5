"""Marks the calls that may read their caller's variables by name, as `locals()` and `eval` do.

A rewritten function has no one frame with its variables, so such a call is handed their cells.
"""

import ast
import re

from pyad.record.syntax.scopes import Definition, walk_scope

_IDENTIFIER = re.compile(r"[^\W\d]\w*")


class FrameReader(ast.expr):
    """An AST node for a callee that may read `variables`, which are therefore live."""

    _fields = ("callee", "variables")
    callee: ast.expr
    variables: list[ast.Name]


def mark_frame_readers(function: Definition) -> None:
    """Put a `FrameReader` around each such callee in `function`, and in its lambdas."""
    pending: list[ast.AST] = (
        [*function.body] if isinstance(function.body, list) else [function.body]
    )
    nodes = list(walk_scope(pending))
    written = {
        node.value
        for node in nodes
        if isinstance(node, ast.Attribute | ast.Subscript) and _writes(node)
    }
    for node in nodes:
        if isinstance(node, ast.Lambda):
            mark_frame_readers(node)
        elif isinstance(node, ast.Call) and node not in written and _may_read_frame(node):
            names = _names_in(function)
            if node.args and isinstance(text := getattr(node.args[0], "value", None), str):
                names = [name for name in names if name in _IDENTIFIER.findall(text)]
            reader = FrameReader()
            reader.callee, reader.variables = node.func, [ast.Name(n, ast.Load()) for n in names]
            node.func = ast.fix_missing_locations(ast.copy_location(reader, node))


def _writes(node: ast.Attribute | ast.Subscript) -> bool:
    """A write to `locals()` shows in a later call in some versions of Python. It stays refused."""
    if isinstance(node, ast.Subscript):
        return not isinstance(node.ctx, ast.Load)
    return node.attr in ("setdefault", "update")


def _may_read_frame(call: ast.Call) -> bool:
    callee = call.func
    name = getattr(callee, "id", None)
    if name == "eval" or (name in ("dir", "locals", "vars") and not call.args):
        return True
    if (name or getattr(callee, "attr", None)) != "evaluate" or not call.args:
        return False
    # Many a model has a method of that name, for which no variable should be kept alive.
    is_text = isinstance(call.args[0], ast.Constant | ast.JoinedStr)
    return is_text or getattr(getattr(callee, "value", None), "id", None) in ("ne", "numexpr")


def _names_in(function: Definition) -> list[str]:
    """Every name in it: the parameters, and then the others as they come."""
    args = function.args
    every = (*args.posonlyargs, *args.args, *args.kwonlyargs, args.vararg, args.kwarg)
    found = [(0, 0, parameter.arg) for parameter in every if parameter]
    for node in ast.walk(function):
        if isinstance(node, ast.Name):
            found.append((node.lineno, node.col_offset, node.id))
        elif isinstance(node, ast.alias):
            found.append((node.lineno, 0, node.asname or node.name.partition(".")[0]))
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) and node is not function:
            found.append((node.lineno, 0, node.name))
    found.sort(key=lambda entry: entry[:2])
    return list(dict.fromkeys(name for *_, name in found if name.isidentifier()))

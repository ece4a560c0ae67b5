"""The rewrites that come before all others. A `match` becomes `if`s, and so is staged as they are:

match s:                        .subject = s
    case [0, x] if x > 1:       .holds, .captured = Trial(.subject, pattern)
        first           ->      if .holds: x, = .captured
    case _:                     if .holds and x > 1: first
        second                  else: ...
"""

import ast
from typing import Any

from pyad.record.syntax.as_loops import as_loops
from pyad.record.syntax.frames import mark_frame_readers
from pyad.record.syntax.scopes import NotRewritableError, bound_names, parameters


class Trial(ast.expr):
    """An AST node for whether `subject` matches `pattern`, with the values that this captures.

    The expressions in the pattern are replaced by their positions in `values`.
    """

    _fields = ("subject", "values")
    subject: ast.expr
    values: list[ast.expr]
    pattern: ast.pattern
    captures: list[str]


class Desugar(ast.NodeTransformer):
    """An AST pass that turns assertions and `match` into `if`, and drops annotations.

    With `makes_loops`, it also writes generators and tail recursions as loops.
    """

    def __init__(self, *, makes_loops: bool) -> None:
        self.makes_loops = makes_loops

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Lambda):
            mark_frame_readers(node)
        return node if isinstance(node, ast.expr) else super().visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        if not __debug__:
            return ast.copy_location(ast.Pass(), node)
        error = ast.Call(ast.Name("AssertionError", ast.Load()), [node.msg] if node.msg else [], [])
        check = ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Raise(error, None)], [])
        return ast.fix_missing_locations(ast.copy_location(check, node))

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        self.generic_visit(node)
        return _as_branches(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        for parameter in parameters(node):
            parameter.annotation = None
        node.returns = None
        mark_frame_readers(node)
        self.generic_visit(node)
        node.body = as_loops(node) if self.makes_loops else node.body
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        raise NotRewritableError


def _numbered(pattern: Any, values: list[ast.expr]) -> Any:
    """A copy of `pattern`, whose expressions have moved to the end of `values`."""
    if isinstance(pattern, list):
        return [_numbered(part, values) for part in pattern]
    if isinstance(pattern, ast.expr):
        values.append(pattern)
        return len(values) - 1
    if isinstance(pattern, ast.pattern):
        return type(pattern)(**{k: _numbered(part, values) for k, part in ast.iter_fields(pattern)})
    return pattern


def _as_branches(node: ast.Match) -> list[ast.stmt]:
    subject, holds, captured = (
        f".{name}{node.lineno}" for name in ("subject", "holds", "captured")
    )
    rest: list[ast.stmt] = []
    for case in reversed(node.cases):
        captures = sorted(bound_names([case.pattern]))
        if isinstance(case.pattern, ast.MatchAs) and not (case.pattern.pattern or case.guard):
            steps = [*(_assign(name, subject) for name in captures), *case.body]
        else:
            values: list[ast.expr] = []
            trial = Trial(subject=_load(subject), values=values)  # type: ignore[call-arg]
            trial.pattern, trial.captures = _numbered(case.pattern, values), captures
            steps = [_assign([holds, captured], trial)]
            bind = [_assign(captures, captured)] if captures else []
            if case.guard:  # A case whose guard fails has bound its names all the same.
                test = ast.BoolOp(ast.And(), [_load(holds), case.guard])
                steps += [ast.If(_load(holds), bind, [])] if bind else []
                steps.append(ast.If(test, case.body, rest))
            else:
                steps.append(ast.If(_load(holds), [*bind, *case.body], rest))
        rest = [_located(step, case.pattern) for step in steps]
    return [_located(_assign(subject, node.subject), node), *rest]


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _assign(target: str | list[str], value: str | ast.expr) -> ast.stmt:
    def stored(names: str | list[str]) -> ast.expr:
        if isinstance(names, str):
            return ast.Name(names, ast.Store())
        return ast.Tuple([*map(stored, names)], ast.Store())

    return ast.Assign([stored(target)], _load(value) if isinstance(value, str) else value)


def _located(statement: ast.stmt, like: ast.AST) -> ast.stmt:
    if not hasattr(statement, "lineno"):
        ast.fix_missing_locations(ast.copy_location(statement, like))
    return statement

"""Generators and tail recursions, written as plain loops so that they can be staged.

A generator gets a second body, which a `for` loop may run in place of pulling items one by one:

    yield u            ->       if hooks.emit(.consumer, u): return  # runs that loop's body

A function that ends by calling itself gets a loop around its body:

    return f(n - 1)    ->       if `f` is this very function: n = n - 1; continue
"""

import ast
from typing import Any

from pyad.record.syntax.liveness import Liveness
from pyad.record.syntax.scopes import (
    bound_names,
    contains,
    mangled,
    parameters,
    statements_in,
    walk_scope,
)
from pyad.record.syntax.sites import CONSUMER

_YIELDS = (ast.Yield, ast.YieldFrom)
_CLOSURES = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)


class HookCall(ast.expr):
    """An AST node for a call of the hook that `hook` names."""

    _fields = ("args",)
    args: list[ast.expr]
    hook: str


class Itself(ast.expr):
    """An AST node for what identifies the running function, which may use any of `names`."""

    _fields = ()
    names: list[str]


class Inverted(ast.stmt):
    """An AST node for the second body of a generator. It comes before the first."""

    _fields = ("body",)
    body: list[ast.stmt]


class Recursion(ast.While):
    """An AST node for the loop that a tail recursion has become."""


def as_loops(function: ast.FunctionDef) -> list[ast.stmt]:
    """The body of `function`, with the loops that it stands for."""
    if contains(function.body, *_YIELDS):
        inverted = [_Inverter().visit(statement) for statement in _copy(function.body)]
        if contains(inverted, *_YIELDS):
            return function.body
        return [ast.copy_location(Inverted(body=inverted), function.body[0]), *function.body]  # type: ignore[call-arg]
    return _TailCalls(function).loop() or function.body


class _Inverter(ast.NodeTransformer):
    """It leaves a `yield` whose value is used, or that has a handler or a clean-up around it."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.If | ast.For | ast.While):
            return self.generic_visit(node)
        if not (isinstance(node, ast.Expr) and isinstance(node.value, _YIELDS)):
            return node
        value = node.value.value or ast.Constant(None)
        if isinstance(node.value, ast.Yield):
            return _located(_emit(value), node)
        return _located(ast.For(_store(".yielded"), value, [_emit(_load(".yielded"))], []), node)


def _emit(value: ast.expr) -> ast.stmt:
    return ast.If(_call("emit", _load(CONSUMER), value), [ast.Return(None)], [])


class _TailCalls:
    """The rewriting of one function's tail calls of its own name."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.function = function
        self.names = [parameter.arg for parameter in parameters(function)]
        self.found = False

    def loop(self) -> list[ast.stmt] | None:
        """The new body, or None if the old one must stay."""
        body, signature = self.function.body, self.function.args
        if not any(map(self._is_recursive, map(_value_of, statements_in(body)))):
            return None
        # Each level has variables of its own, which must not outlive it or be seen by the next.
        if signature.vararg or signature.kwarg or contains(body, *_CLOSURES):
            return None
        if Liveness(_copy(body)).entry & bound_names(_copy(body)) - set(self.names):
            return None
        returns = (s.value for s in statements_in(body) if isinstance(s, ast.Return) and s.value)
        gives_none = all(getattr(value, "value", ...) is None for value in returns)
        trip = self._block(_copy(body), drops_result=gives_none)
        if not self.found:
            return None
        itself = Itself()
        itself.names = sorted({n.id for n in walk_scope(body) if isinstance(n, ast.Name)})
        statements = [
            ast.Assign([_store(".itself")], itself),
            ast.Assign([_store(".level")], ast.Constant(0)),
            Recursion(ast.Constant(True), [*trip, ast.Return(None)], []),
        ]
        return [_located(statement, body[0]) for statement in statements]

    def _block(self, body: list[ast.stmt], *, drops_result: bool) -> list[ast.stmt]:
        """With `drops_result`, a call is in tail position even as the last statement here."""
        rewritten: list[ast.stmt] = []
        for statement in body:
            is_last = drops_result and statement is body[-1]
            if isinstance(statement, ast.If):
                statement.body = self._block(statement.body, drops_result=is_last)
                statement.orelse = self._block(statement.orelse, drops_result=is_last)
            is_tail = is_last or isinstance(statement, ast.Return)
            jump = self._jump(statement) if is_tail else None
            rewritten += [_located(new, statement) for new in jump] if jump else [statement]
        return rewritten

    def _is_recursive(self, call: Any) -> bool:
        if not isinstance(call, ast.Call):
            return False
        if isinstance(call.func, ast.Attribute):
            is_self = [getattr(call.func.value, "id", None)] == self.names[:1]
            return is_self and call.func.attr == self.function.name
        return getattr(call.func, "id", None) == self.function.name

    def _jump(self, statement: ast.stmt) -> list[ast.stmt] | None:
        call, signature = _value_of(statement), self.function.args
        if not self._is_recursive(call) or contains(call.args, ast.Starred):
            return None
        receiver = self.names[: isinstance(call.func, ast.Attribute)]
        given = len(receiver) + len(call.args)
        targets = [*self.names[len(receiver) : given], *(k.arg or "" for k in call.keywords)]
        if not len(signature.posonlyargs) <= given <= len(self.names) - len(signature.kwonlyargs):
            return None
        if sorted(receiver + targets) != sorted(self.names):
            return None
        self.found = True
        values = _copy([*call.args, *(keyword.value for keyword in call.keywords)])
        again = [
            ast.Assign(
                [ast.Tuple([*map(_store, targets)], ast.Store())], ast.Tuple(values, ast.Load())
            ),
            ast.Assign([_store(".level")], _call("deeper", _load(".level"))),
            ast.Continue(),
        ]
        callee, call.func = call.func, _load(".callee")
        is_itself = _call("is_itself", *map(_load, (".itself", ".callee", *receiver)))
        return [ast.Assign([_store(".callee")], callee), ast.If(is_itself, again, [statement])]


def _value_of(statement: ast.AST) -> Any:
    return statement.value if isinstance(statement, ast.Expr | ast.Return) else None


def _copy(nodes: list[Any]) -> list[Any]:
    copies: list[Any] = mangled(nodes, None)
    return copies


def _call(hook: str, *args: ast.expr) -> ast.expr:
    call = HookCall(args=list(args))  # type: ignore[call-arg]
    call.hook = hook
    return call


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _store(name: str) -> ast.expr:
    return ast.Name(name, ast.Store())


def _located(statement: ast.stmt, like: ast.AST) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(statement, like))

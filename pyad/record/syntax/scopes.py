"""Which scope each name belongs to, and the rewrites that come before all others."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

Definition: TypeAlias = ast.FunctionDef | ast.Lambda
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NEW_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_Node = TypeVar("_Node", bound=ast.AST)


class NotRewritableError(Exception):
    """The function uses syntax that can't go through hooks, so it is run as it is."""


@dataclass
class Scope:
    """A function, class body or comprehension."""

    kind: Literal["function", "class", "comprehension"]
    parent: "Scope | None"
    own: set[str]
    declared_global: set[str] = field(default_factory=set)
    declared_nonlocal: set[str] = field(default_factory=set)
    first_parameter: str | None = None

    def is_global(self, name: str) -> bool:
        """Whether `name`, used here, is looked up in the module."""
        scope: Scope | None = self
        while scope is not None:
            if scope is self or scope.kind != "class":
                if name in scope.declared_global:
                    return True
                if name in scope.own:
                    return False
            elif name == "__class__":
                return False
            scope = scope.parent
        return True


def scope_of(node: Definition | ast.ClassDef, parent: Scope) -> Scope:
    """The scope that `node` opens."""
    body: list[Any] = node.body if isinstance(node.body, list) else [node.body]
    is_class = isinstance(node, ast.ClassDef)
    scope = Scope("class" if is_class else "function", parent, bound_names(body))
    for inner in walk_scope(body):
        if isinstance(inner, ast.Global):
            scope.declared_global.update(inner.names)
        elif isinstance(inner, ast.Nonlocal):
            scope.declared_nonlocal.update(inner.names)
    scope.own -= scope.declared_global | scope.declared_nonlocal
    if not isinstance(node, ast.ClassDef):
        scope.own.update(parameter.arg for parameter in parameters(node))
        positional = node.args.posonlyargs + node.args.args
        scope.first_parameter = positional[0].arg if positional else None
    return scope


def parameters(node: Definition) -> list[ast.arg]:
    """Every parameter of a function."""
    args = node.args
    every = (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg)
    return [parameter for parameter in every if parameter is not None]


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and those below, but not the insides of functions and classes.

    Comprehensions are entered, but for their targets, which are their own.
    """
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _NEW_SCOPES):
            pending.extend(ast.iter_child_nodes(node))


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes bind or delete in the scope that holds them."""
    names: set[str | None] = set()
    for node in walk_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            names.add(node.rest)
        elif isinstance(
            node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar
        ):
            names.add(node.name)
    return {name for name in names if name is not None}


def read_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes, or any scope inside them, may read."""
    names = set()
    for root in nodes:
        for node in ast.walk(root):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
                names.add(node.id)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                names.add(node.target.id)
    return names


def contains(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    """Whether a node of one of these kinds is among `nodes` or below them, in the same scope."""
    return any(isinstance(node, kinds) for node in walk_scope(nodes))


def mangle(node: _Node, owner: str | None) -> _Node:
    """Spell out private names (`__x` inside class `owner`), which hooks will get as strings."""
    prefix = "_" + owner.lstrip("_") if owner and owner.strip("_") else ""

    def spelled(name: str) -> str:
        return prefix + name if name.startswith("__") and not name.endswith("__") else name

    if isinstance(node, ast.Name):
        node.id = spelled(node.id)
    elif isinstance(node, ast.Attribute):
        node.attr = spelled(node.attr)
    elif isinstance(node, ast.arg):
        node.arg = spelled(node.arg)
    elif isinstance(node, ast.Global | ast.Nonlocal):
        node.names = [spelled(name) for name in node.names]
    for child in ast.iter_child_nodes(node):
        in_class = isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt)
        mangle(child, node.name if in_class else owner)  # type: ignore[attr-defined]
    return node


class Desugar(ast.NodeTransformer):
    """Says assertions with `if`, and drops the annotations that have no effect."""

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        if not __debug__:
            return ast.copy_location(ast.Pass(), node)
        error = ast.Call(ast.Name("AssertionError", ast.Load()), [node.msg] if node.msg else [], [])
        check = ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Raise(error, None)], [])
        return ast.fix_missing_locations(ast.copy_location(check, node))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        for parameter in parameters(node):
            parameter.annotation = None
        node.returns = None
        return self.generic_visit(node)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        raise NotRewritableError

"""Which scope each name belongs to."""

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NEW_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NAMED_BY = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.Global: "names",
    ast.Nonlocal: "names",
}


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
    is_class, parent = isinstance(node, ast.ClassDef), with_type_parameters(node, parent)
    scope = Scope("class" if is_class else "function", parent, bound_names(body))
    for inner in statements_in(body):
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


def with_type_parameters(node: ast.AST, parent: Scope) -> Scope:
    """The scope that the `[T]` of a generic definition opens around it, else `parent`."""
    names = {parameter.name for parameter in getattr(node, "type_params", None) or ()}
    return Scope("function", parent, names) if names else parent


def parameters(node: Definition) -> list[ast.arg]:
    """Every parameter of a function."""
    args = node.args
    every = (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg)
    return [parameter for parameter in every if parameter is not None]


def children(node: ast.AST) -> list[ast.AST]:
    """The nodes just below `node`, but for operators and contexts."""
    found = []
    for name in node._fields:
        value = getattr(node, name, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST) and name not in ("ctx", "op"):
            found.append(value)
    return found


def _children_in_scope(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.comprehension):
        return [node.iter, *node.ifs]
    return [] if isinstance(node, _NEW_SCOPES) else children(node)


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and those below, but not the insides of functions and classes.

    Comprehensions are entered, but for their targets, which are their own.
    """
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        pending += _children_in_scope(node)


def _remembered(find: Callable[[Any], frozenset[str]]) -> Callable[[Any], frozenset[str]]:
    """Keep each statement's answer, which every block around it asks for."""

    def recall(node: ast.AST) -> frozenset[str]:
        if not isinstance(node, ast.stmt):
            return find(node)
        if find.__name__ not in vars(node):
            vars(node)[find.__name__] = find(node)
        return vars(node)[find.__name__]

    return recall


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes bind or delete in the scope that holds them."""
    return set().union(*map(_bound, nodes))


def read_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes, or any scope inside them, may read."""
    return set().union(*map(_read, nodes))


@_remembered
def _bound(node: Any) -> frozenset[str]:
    if isinstance(node, ast.Name):
        return frozenset(() if isinstance(node.ctx, ast.Load) else [node.id])
    if type(node).__name__ == "TypeAlias":
        return frozenset([node.name.id])
    if isinstance(node, ast.alias):
        return frozenset([node.asname or node.name.partition(".")[0]])
    own = getattr(node, "rest" if isinstance(node, ast.MatchMapping) else "name", None)
    return frozenset([own] if own else ()).union(*map(_bound, _children_in_scope(node)))


@_remembered
def _read(node: Any) -> frozenset[str]:
    if isinstance(node, ast.Name):
        return frozenset(() if isinstance(node.ctx, ast.Store) else [node.id])
    is_update = isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name)
    return frozenset([node.target.id] if is_update else ()).union(*map(_read, children(node)))


def contains(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    """Whether a node of one of these kinds is among `nodes` or below them, in the same scope."""
    return any(isinstance(node, kinds) for node in walk_scope(nodes))


def statements_in(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """As `walk_scope`, but quicker, for it leaves out expressions."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(_statements_below(node))


def _statements_below(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, (*_NEW_SCOPES, ast.expr)):
        return []
    blocks = ("body", "handlers", "cases", "orelse", "finalbody")
    return [inner for block in blocks for inner in getattr(node, block, ())]


def jumps_from(nodes: Iterable[ast.AST]) -> set[str]:
    """Those of "break", "continue" and "return" by which control may leave these nodes."""
    return set().union(*map(_jumps, nodes))


@_remembered
def _jumps(node: Any) -> frozenset[str]:
    if isinstance(node, ast.Break | ast.Continue | ast.Return):
        return frozenset([type(node).__name__.lower()])
    if isinstance(node, ast.For | ast.While):
        return frozenset(jumps_from(node.body) & {"return"} | jumps_from(node.orelse))
    return frozenset().union(*map(_jumps, _statements_below(node)))


def mangled(node: Any, owner: str | None) -> Any:
    """A copy with private names (`__x` inside class `owner`) spelled out, as hooks get strings."""
    if isinstance(node, list):
        return [mangled(item, owner) for item in node]
    if not isinstance(node, ast.AST) or not node._fields:
        return node
    twin = type(node).__new__(type(node))
    vars(twin).update(vars(node))
    for name in node._fields:
        inner = node.name if isinstance(node, ast.ClassDef) and name == "body" else owner
        setattr(twin, name, mangled(getattr(node, name, None), inner))
    if owner and owner.strip("_") and (name := _NAMED_BY.get(type(node), "")):
        value = getattr(twin, name)
        names = [_spelled(each, owner) for each in (value if name == "names" else [value])]
        setattr(twin, name, names if name == "names" else names[0])
    return twin


def _spelled(name: str, owner: str) -> str:
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{owner.lstrip('_')}{name}" if is_private else name

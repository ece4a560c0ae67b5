"""Which variables may still be read, at each branch and loop of one function."""

import ast
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from pyad.record.syntax.scopes import read_names, walk_scope
from pyad.record.syntax.sites import BREAK, CONTINUE, FINISH, JUMP, NO_JUMP, RETURN, VALUE

Names: TypeAlias = frozenset[str]
Exits: TypeAlias = Mapping[int, Names]
"""The live variables, by the jump with which control leaves."""
_CONSUMERS = {"all", "any", "list", "max", "min", "sorted", "sum", "tuple"}


class Liveness:
    """Backward analysis over the statements of a function."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.exits: dict[ast.stmt, Exits] = {}
        """For each statement, what is live after it."""
        self.trips: dict[ast.stmt, Exits] = {}
        """For each loop, what is live after its body."""
        self.heads: dict[ast.stmt, Names] = {}
        """For each loop, what is live as a trip starts."""
        self._always = frozenset(read_names(_closures(body)) | {JUMP})
        self.entry = self._block(body, {NO_JUMP: self._always, RETURN: self._always | {VALUE}})
        """What is live as the function starts."""

    def _block(self, body: Sequence[ast.stmt], exits: Exits) -> Names:
        live = exits[NO_JUMP]
        for statement in reversed(body):
            self.exits[statement] = {**exits, NO_JUMP: live}
            live = self._statement(statement, self.exits[statement]) | self._always
        return live

    def _statement(self, node: ast.stmt, exits: Exits) -> Names:
        match node:
            case ast.Break():
                return exits[BREAK]
            case ast.Continue():
                return exits[CONTINUE]
            case ast.Return():
                return exits[RETURN] - {VALUE} | read_names([node])
            case ast.If():
                arms = self._block(node.body, exits) | self._block(node.orelse, exits)
                return arms | read_names([node.test])
            case ast.For() | ast.While():
                return self._loop(node, exits)
            case ast.With():
                return self._block(node.body, exits) | exits[NO_JUMP] | read_names(node.items)
            case ast.Try() | ast.TryStar():
                rescue = frozenset(read_names([*node.handlers, *node.finalbody]))
                inner = {jump: names | rescue for jump, names in exits.items()}
                self._block(node.finalbody, {**exits, NO_JUMP: rescue.union(*exits.values())})
                live = self._block([*node.body, *node.orelse], inner)
                return live.union(rescue, *(self._block(h.body, inner) for h in node.handlers))
            case ast.Assign():
                return exits[NO_JUMP] - _overwritten(node.targets) | read_names([node])
            case ast.AnnAssign(value=ast.expr()):
                return exits[NO_JUMP] - _overwritten([node.target]) | read_names([node])
            case ast.FunctionDef():
                return exits[NO_JUMP] - {node.name} | read_names([node])
            case ast.Raise():
                return frozenset(read_names([node]))
        return exits[NO_JUMP] | read_names([node])

    def _loop(self, node: ast.For | ast.While, exits: Exits) -> Names:
        finished = self._block(node.orelse, exits)
        if isinstance(node, ast.While):
            between, bound = read_names([node.test]), set()
        else:
            between, bound = read_names([node.target]), _overwritten([node.target])
        head: Names = frozenset()
        while True:
            again = head | finished | between
            trip = {**exits, NO_JUMP: again, CONTINUE: again, BREAK: exits[NO_JUMP]}
            found = self._block(node.body, trip) - bound
            if isinstance(node, ast.For):
                found |= between
            if found == head:
                break
            head = found
        self.trips[node], self.heads[node] = {**trip, FINISH: finished}, head
        return again | read_names([node.iter] if isinstance(node, ast.For) else [])


def _closures(body: Sequence[ast.stmt]) -> list[ast.AST]:
    """The code that may run at any later time."""
    nodes = list(walk_scope(body))
    consumed = {
        node.args[0]
        for node in nodes
        if isinstance(node, ast.Call) and node.args and getattr(node.func, "id", "") in _CONSUMERS
    }
    kinds = ast.FunctionDef | ast.Lambda | ast.ClassDef | ast.GeneratorExp
    return [node for node in nodes if isinstance(node, kinds) and node not in consumed]


def _overwritten(targets: Sequence[ast.expr]) -> set[str]:
    names = set()
    for target in targets:
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            names |= _overwritten(target.elts)
    return names

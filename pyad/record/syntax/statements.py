"""Rewrites statements. In a staged function, the blocks of each branch and loop become closures.

    if c:                       def .then():
        x = 1                       nonlocal x, .jump
        break           ->          x = 1
    rest                            .jump = BREAK
                                hooks.branch(site, c, .then, None)
                                def .rest(): ...
                                hooks.unless_jumped(site, .rest)

A hook may run a block once, many times or not at all, and reaches the variables that it binds
through its cells. In a function that isn't staged, control flow stays Python's own.
"""

import ast
from collections.abc import Sequence
from typing import Any

from pyad.record.syntax.as_loops import Inverted, Recursion
from pyad.record.syntax.expressions import (
    OPERATORS,
    ExpressionRewriter,
    hook,
    load,
    no_parameters,
    pattern,
    thunk,
)
from pyad.record.syntax.liveness import Exits, Liveness
from pyad.record.syntax.scopes import (
    Scope,
    bound_names,
    contains,
    jumps_from,
    read_names,
    scope_of,
    statements_in,
    with_type_parameters,
)
from pyad.record.syntax.sites import (
    BREAK,
    CONSUMER,
    CONTINUE,
    GLOBALS,
    JUMP,
    NO_JUMP,
    RETURN,
    VALUE,
)

_JUMPS = (ast.Break, ast.Continue, ast.Return)


class Rewriter(ExpressionRewriter):
    """The AST pass for the statements of one function, and of those defined inside it."""

    def __init__(self, filename: str, scope: Scope, staged: bool) -> None:
        super().__init__(filename, scope, staged)
        self.liveness: Liveness | None = None  # None where control flow stays Python's own
        self.flagged = False  # whether jumps are stores to JUMP

    def rewrite_function(self, node: ast.FunctionDef | ast.Lambda) -> None:
        """Rewrite the body of `node` in place."""
        outer = self.scope, self.liveness, self.flagged
        self.scope, self.liveness, self.flagged = scope_of(node, self.scope), None, False
        if isinstance(node, ast.Lambda):
            node.body = self.visit(node.body)
        elif isinstance(node.body[0], Inverted):
            node.body = self._generator_body(node.body[0], node.body[1:])
        else:
            node.body = self._function_body(node.body)
            if node.args.kwarg:  # Each call makes that dict.
                born = ast.Expr(hook("new", load(node.args.kwarg.arg)))
                node.body.insert(0, ast.copy_location(born, node))
        self.scope, self.liveness, self.flagged = outer

    def _generator_body(self, inverted: Inverted, body: list[ast.stmt]) -> list[ast.stmt]:
        """After a loop has run the second body, the generator waits, to notice another use."""
        if not _can_stage(inverted.body):
            return self._function_body(body)
        self.scope.own.add(CONSUMER)
        *fed, _ = self._function_body(inverted.body)
        fed += [ast.Expr(ast.Yield(None)), ast.Expr(hook("resumed", load(CONSUMER)))]
        self.liveness, self.flagged = None, False
        choice = [_assign(CONSUMER, hook("consumer")), ast.If(load(CONSUMER), fed, [])]
        return [*(ast.copy_location(s, inverted) for s in choice), *self._function_body(body)]

    def _function_body(self, body: list[ast.stmt]) -> list[ast.stmt]:
        shared = self.scope.own & _declared_nonlocal(body)
        head: list[ast.stmt] = []
        if shared:
            names = ast.Tuple([load(name) for name in sorted(shared)], ast.Load())
            head.append(ast.Expr(hook("new_cells", thunk(names))))
        if not (self.staged and _can_stage(body)):
            return [*head, *self._block(body)]
        self.flagged = _holds([s for s in body if not isinstance(s, ast.Return)], *_JUMPS)
        if self.flagged:
            body = [*body, ast.copy_location(ast.Return(None), body[-1])]
            head += [_assign(JUMP, ast.Constant(NO_JUMP)), _assign(VALUE, ast.Constant(None))]
        self.liveness = Liveness(body)
        self.rebound |= bound_names(body) | shared
        # A variable that only blocks bind must still belong to the function.
        declarations = [_assign(name, ast.Constant(None)) for name in sorted(self.scope.own)]
        head.append(ast.If(ast.Constant(False), [*declarations, ast.Pass()], []))
        ending = [ast.Return(hook("use", load(VALUE)))] if self.flagged else []
        return [*head, *self._block(body), *ending]

    def _block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        """Rewrite a list of statements. Each part after a possible jump runs only without one."""
        parts: list[list[ast.stmt]] = [[]]
        for statement in body:
            parts[-1].append(statement)
            if self.flagged and jumps_from([statement]):
                parts.append([])
        rewritten = self._statements(parts[0])
        for part in filter(None, parts[1:]):
            rewritten += self._unless_jumped(part)
        return rewritten or [ast.Pass()]

    def _statements(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        rewritten = []
        for statement in body:
            result = self.visit(statement)
            rewritten += result if isinstance(result, list) else [result]
        return rewritten

    def _unless_jumped(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        assert self.liveness
        assigned = self._assigned(body, jumps=True)
        site = self.site(body[0], assigned=assigned, live=self.liveness.exits[body[-1]], jumps=True)
        statements = [
            _closure(".rest", assigned, self._block(body)),
            ast.Expr(hook("unless_jumped", site, load(".rest"))),
        ]
        return [ast.copy_location(statement, body[0]) for statement in statements]

    def _assigned(self, nodes: Sequence[ast.AST], jumps: bool) -> tuple[str, ...]:
        names = sorted(bound_names(nodes) & self.scope.own | read_names(nodes) & {CONSUMER})
        return (*names, *[JUMP] * jumps, *[VALUE] * ("return" in jumps_from(nodes)))

    # Control flow

    def visit_If(self, node: ast.If) -> Any:
        if self.liveness is None:
            return ast.If(self.decided(node.test), self._block(node.body), self._block(node.orelse))
        jumps = bool(jumps_from([node]))
        assigned = self._assigned([*node.body, *node.orelse], jumps)
        site = self.site(node, assigned=assigned, live=self.liveness.exits[node], jumps=jumps)
        blocks = [_closure(".then", assigned, self._block(node.body))]
        if node.orelse:
            blocks.append(_closure(".else", assigned, self._block(node.orelse)))
        names = [load(block.name) for block in blocks]
        return [*blocks, ast.Expr(hook("branch", site, self.condition(node.test), *names))]

    def visit_For(self, node: ast.For) -> Any:
        items, shape = self.visit(node.iter), pattern(node.target)
        if self.liveness is None:
            items = hook("iterate", items, shape)
            body, orelse = self._block(node.body), self._block(node.orelse)
            return ast.For(self.visit(node.target), items, body, orelse)
        assigned, site = self._loop_site(node, [node.target])
        item = hook("unpack", load(".item"), shape) if shape else load(".item")
        bind = ast.copy_location(ast.Assign([self.visit(node.target)], item), node.target)
        trip = _closure(".trip", assigned, [bind, *self._block(node.body)])
        trip.args.args = [ast.arg(".item")]
        return [trip, *self._loop_call(node, "for_loop", site, items, load(".trip"))]

    def visit_While(self, node: ast.While) -> Any:
        if self.liveness is None:
            test = ast.copy_location(hook("goes_round", self.decided(node.test)), node.test)
            return ast.While(test, self._block(node.body), self._block(node.orelse))
        assigned, site = self._loop_site(node, [node.test])
        return [
            _closure(".test", assigned, [ast.Return(self.condition(node.test))]),
            _closure(".trip", assigned, self._block(node.body)),
            *self._loop_call(node, "while_loop", site, load(".test"), load(".trip")),
        ]

    visit_Recursion = visit_While

    def _loop_site(
        self, node: ast.For | ast.While, header: list[ast.expr]
    ) -> tuple[tuple[str, ...], ast.expr]:
        assert self.liveness
        jumps = bool(jumps_from(node.body))
        assigned = self._assigned([*header, *node.body], jumps)
        live, head = self.liveness.trips[node], self.liveness.heads[node]
        facts = {"live": live, "live_at_head": head, "is_recursion": isinstance(node, Recursion)}
        return assigned, self.site(node, assigned=assigned, jumps=jumps, **facts)

    def _loop_call(self, node: ast.For | ast.While, name: str, *args: ast.expr) -> list[ast.stmt]:
        """The loop's hook gives the condition under which its `else` runs."""
        finished = hook(name, *args)
        if not node.orelse:
            return [ast.Expr(finished)]
        assert self.liveness
        live: Exits = self.liveness.exits[node]
        assigned = self._assigned(node.orelse, self.flagged)
        site = self.site(node.orelse[0], assigned=assigned, live=live, jumps=self.flagged)
        return [
            _closure(".else", assigned, self._block(node.orelse)),
            ast.Expr(hook("branch", site, finished, load(".else"))),
        ]

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return _assign(JUMP, ast.Constant(BREAK)) if self.flagged else node

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return _assign(JUMP, ast.Constant(CONTINUE)) if self.flagged else node

    def visit_Return(self, node: ast.Return) -> Any:
        value = self.visit(node.value) if node.value else ast.Constant(None)
        if not self.flagged:
            return ast.Return(value)
        return [_assign(VALUE, value), _assign(JUMP, ast.Constant(RETURN))]

    # Exceptions and contexts

    def visit_Raise(self, node: ast.Raise) -> Any:
        return [ast.Expr(hook("raising")), self.generic_visit(node)]

    def visit_Try(self, node: ast.Try | ast.TryStar) -> ast.stmt:
        body_jumps = self.flagged and bool(jumps_from(node.body))
        node.body = [ast.With([ast.withitem(hook("trying"))], self._block(node.body))]
        for handler in node.handlers:
            self.require_own(handler.name)
            handler.type = handler.type and self.visit(handler.type)
            reset = [_assign(JUMP, ast.Constant(NO_JUMP))] if self.flagged else []
            handler.body = [ast.Expr(hook("caught")), *reset, *self._block(handler.body)]
        if node.orelse:
            node.orelse = (self._unless_jumped if body_jumps else self._block)(node.orelse)
        if node.finalbody:
            node.finalbody = [ast.Expr(hook("finishing")), *self._block(node.finalbody)]
        return node

    visit_TryStar = visit_Try

    def visit_With(self, node: ast.With) -> ast.stmt:
        for item in node.items:
            manager = hook("entering", self.visit(item.context_expr), item.optional_vars is None)
            item.context_expr = ast.copy_location(manager, item.context_expr)
            item.optional_vars = item.optional_vars and self.visit(item.optional_vars)
        node.body = self._block(node.body)
        return node

    # Bindings

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        value = self.visit(node.value)
        shapes = [shape for shape in map(pattern, node.targets) if shape]
        if shapes:
            value = hook("unpack", value, shapes[0])
        return ast.Assign([self.visit(target) for target in node.targets], value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if self.scope.kind == "class":
            node.value = node.value and self.visit(node.value)
            return node
        return (
            self.visit_Assign(ast.Assign([node.target], node.value)) if node.value else ast.Pass()
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        name, value = OPERATORS[type(node.op)], self.visit(node.value)
        if isinstance(node.target, ast.Name):
            old = self.visit(ast.copy_location(load(node.target.id), node.target))
            return ast.Assign([self.visit(node.target)], hook("augmented", name, old, value))
        proxy = self.visit(node.target)
        return ast.Expr(ast.Call(hook("augmenting", proxy.value, proxy.slice, name), [value], []))

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if isinstance(node.value, ast.Call):
            return ast.Expr(ast.copy_location(self.visit_Call(node.value, "perform"), node.value))
        return ast.Expr(self.visit(node.value))

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.stmt:
        return ast.Pass()  # Every store to these names now goes through a proxy.

    visit_Nonlocal = visit_Global

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        statements = []
        for alias in node.names:
            top, *rest = alias.name.split(".")
            module = hook("imported", load(GLOBALS), alias.name, (), 0)
            for name in rest if alias.asname else ():
                module = hook("attribute", module, name)
            statements.append(self._bind(alias.asname or top, module))
        return statements

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        statements = []
        for alias in node.names:
            module = hook("imported", load(GLOBALS), node.module or "", (alias.name,), node.level)
            member = hook("attribute", module, alias.name)
            statements.append(self._bind(alias.asname or alias.name, member))
        return statements

    def _bind(self, name: str, value: ast.expr) -> ast.stmt:
        return ast.Assign([self.visit_Name(ast.Name(name, ast.Store()))], value)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        self.require_own(node.name)
        self.rewrite_defaults(node.args)
        node.decorator_list = [*self._decorators(node), hook("defining", self.origin(node))]
        self.rewrite_function(node)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        self.require_own(node.name)
        node.decorator_list = [*self._decorators(node), hook("defining", None)]
        outer = self.scope, self.liveness, self.flagged
        self.scope = with_type_parameters(node, self.scope)
        node.bases = [self.visit(base) for base in node.bases]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        self.scope, self.liveness, self.flagged = scope_of(node, self.scope), None, False
        node.body = self._block(node.body)
        self.scope, self.liveness, self.flagged = outer
        return node

    def visit_TypeAlias(self, node: Any) -> Any:
        self.require_own(node.name.id)
        return node  # Its value is a type, and is only evaluated if something asks for it.

    def _decorators(self, node: ast.FunctionDef | ast.ClassDef) -> list[ast.expr]:
        return [hook("call", self.visit(decorator)) for decorator in node.decorator_list]


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _closure(name: str, assigned: Sequence[str], body: list[ast.stmt]) -> ast.FunctionDef:
    declaration = [ast.Nonlocal(list(assigned))] if assigned else []
    fields: dict[str, Any] = {"decorator_list": [], "type_params": []}
    return ast.FunctionDef(name, no_parameters(), [*declaration, *body], **fields)


def _declared_nonlocal(body: Sequence[ast.AST]) -> set[str]:
    """The names that the functions inside `body` declare nonlocal."""
    names: set[str] = set()
    for node in statements_in(body):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names |= _declared_nonlocal(node.body)
        elif isinstance(node, ast.Nonlocal):
            names.update(node.names)
    return names


def _holds(body: Sequence[ast.AST], *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in statements_in(body))


def _can_stage(body: Sequence[ast.stmt]) -> bool:
    """A closure can't yield for its function, and a `finally` runs while a jump is under way."""
    return not contains(body, ast.Yield, ast.YieldFrom) and not any(
        isinstance(node, ast.Try | ast.TryStar) and _holds(node.finalbody, *_JUMPS)
        for node in statements_in(body)
    )

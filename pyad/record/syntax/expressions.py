"""Rewrites expressions and assignment targets so that each step calls a hook.

A store keeps Python's own syntax, on a proxy: `a.b = v` becomes `hooks.attributes(a)["b"] = v`.
So unpacking, `del`, `with ... as` and augmented assignment keep their order of evaluation.
"""

import ast
from typing import Any

from pyad.record.syntax.as_loops import HookCall, Itself
from pyad.record.syntax.desugar import Trial
from pyad.record.syntax.frames import FrameReader
from pyad.record.syntax.scopes import (
    COMPREHENSIONS,
    NotRewritableError,
    Scope,
    bound_names,
    contains,
    scope_of,
)
from pyad.record.syntax.sites import CONSUMER, GLOBALS, HOOKS, SITES, Site
from pyad.recording.sources import SourceLine

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip


def load(name: str) -> ast.Name:
    """A read of a variable."""
    return ast.Name(name, ast.Load())


def hook(name: str, *args: Any) -> ast.Call:
    """A call of a hook. Arguments that aren't syntax are constants."""
    operands = [arg if isinstance(arg, ast.expr) else ast.Constant(arg) for arg in args]
    return ast.Call(ast.Attribute(load(HOOKS), name, ast.Load()), operands, [])


def no_parameters() -> ast.arguments:
    """An empty parameter list."""
    return ast.arguments([], [], None, [], [], None, [])


def thunk(body: ast.expr, *parameters: str) -> ast.Lambda:
    """`lambda parameters: body`."""
    args = no_parameters()
    args.args = [ast.arg(name) for name in parameters]
    return ast.Lambda(args, body)


def pattern(target: ast.expr) -> Any:
    """The nesting of an unpacking target: None for one value, "*" for a starred one."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(pattern, target.elts))
    return "*" if isinstance(target, ast.Starred) else None


class ExpressionRewriter(ast.NodeTransformer):
    """The AST pass for expressions. With `staged`, operands that Python may skip become thunks."""

    def __init__(self, filename: str, scope: Scope, staged: bool) -> None:
        self.filename = filename
        self.scope = scope
        self.rebound: set[str] = set()
        """The variables that are bound in any function so far, and so may hold a carried value."""
        self.staged = staged
        self.table: list[Site | ast.pattern] = []

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        for new in result if isinstance(result, list) else [result]:
            if hasattr(node, "lineno") and not hasattr(new, "lineno"):
                ast.copy_location(new, node)
        return result

    def site(self, node: ast.stmt | ast.expr, **facts: Any) -> ast.expr:
        """An expression for a new site at `node`."""
        site = self._entry(Site(SourceLine(self.filename, node.lineno), **facts))
        is_around_yield = CONSUMER in facts.get("assigned", ())
        return hook("feeding", site, load(CONSUMER)) if is_around_yield else site

    def _entry(self, value: Site | ast.pattern) -> ast.expr:
        self.table.append(value)
        return ast.Subscript(load(SITES), ast.Constant(len(self.table) - 1), ast.Load())

    def condition(self, node: ast.expr) -> ast.expr:
        """`node`, of which only the truth is wanted."""
        if isinstance(node, ast.BoolOp) and self._can_defer(node):
            return self._short_circuit(node, [self.condition(value) for value in node.values])
        return ast.copy_location(hook("condition", self.visit(node)), node)

    def decided(self, node: ast.expr) -> ast.expr:
        """The truth of `node`, as a bool that Python can branch on."""
        return ast.copy_location(hook("decide", self.condition(node)), node)

    # Names, attributes and items

    def visit_Name(self, node: ast.Name) -> ast.expr:
        reading = isinstance(node.ctx, ast.Load)
        if self.scope.is_global(node.id):
            if reading:
                return hook("load_global", load(GLOBALS), node.id)
            return ast.Subscript(hook("globals", load(GLOBALS)), ast.Constant(node.id), node.ctx)
        if reading:
            return hook("use", node) if node.id in self.rebound else node
        if node.id in self.scope.declared_nonlocal:
            return ast.Subscript(hook("cells", thunk(load(node.id))), ast.Constant(0), node.ctx)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        owner = self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            return hook("attribute", owner, node.attr)
        return ast.Subscript(hook("attributes", owner), ast.Constant(node.attr), node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        owner, key = self.visit(node.value), self.visit(node.slice)
        if isinstance(node.ctx, ast.Load):
            return hook("item", owner, key)
        return ast.Subscript(hook("items", owner), key, node.ctx)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        self.require_own(node.target.id)
        return ast.NamedExpr(node.target, self.visit(node.value))

    def require_own(self, name: str | None) -> None:
        """Refuse syntax that binds an outer variable in a way that no proxy can stand in for."""
        scope = self.scope
        while scope.kind == "comprehension" and scope.parent:
            scope = scope.parent
        if name is not None and name not in scope.own:
            raise NotRewritableError

    # Operators

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return hook("binary", OPERATORS[type(node.op)], *map(self.visit, (node.left, node.right)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.operand, ast.Constant):
            return node
        if isinstance(node.op, ast.Not):
            return hook("negate", self.condition(node.operand))
        return hook("unary", OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        names = tuple(OPERATORS[type(op)] for op in node.ops)
        is_variable = isinstance(node.left, ast.Name) and not self.scope.is_global(node.left.id)
        if is_variable and len(names) == 1:
            return hook("compare_variable", names[0], node.left, self.visit(node.comparators[0]))
        if isinstance(item := node.left, ast.Subscript) and _are_modes(node.comparators):
            parts = map(self.visit, (item.value, item.slice, *node.comparators))
            return hook("compare_item", names[0], *parts)
        can_defer = len(names) == 1 or self._can_defer(node, even_unstaged=True)
        left, *others = map(self.visit, (node.left, *node.comparators))
        if len(others) == 1:
            return hook("compare", names[0], left, others[0])
        if not can_defer:
            raise NotRewritableError
        sites = ast.Tuple([self.site(node) for _ in others[1:]], ast.Load())
        return hook("chain", sites, names, left, *map(thunk, others))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        can_defer = self._can_defer(node)
        values = [self.visit(value) for value in node.values]
        if can_defer:
            return self._short_circuit(node, values)
        result = values.pop()
        for value in reversed(values):
            stops = hook("stops_at", value, isinstance(node.op, ast.Or))
            result = ast.IfExp(stops, hook("stopped_at"), result)
        return result

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        if not self._can_defer(node):
            return ast.IfExp(self.decided(node.test), *map(self.visit, (node.body, node.orelse)))
        arms = [thunk(self.visit(arm)) for arm in (node.body, node.orelse)]
        return hook("choose", self.site(node), self.condition(node.test), *arms)

    def visit_Trial(self, node: Trial) -> ast.expr:
        if self.scope.kind == "class" and contains(node.values, ast.Name):
            raise NotRewritableError  # A thunk would not see the class's own names.
        subject, thunks = self.visit(node.subject), map(thunk, map(self.visit, node.values))
        return hook("match", subject, self._entry(node.pattern), tuple(node.captures), *thunks)

    def _short_circuit(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        result = values.pop()
        for value in reversed(values):
            is_or = isinstance(node.op, ast.Or)
            result = hook("short_circuit", self.site(node), is_or, value, thunk(result))
        return ast.copy_location(result, node)

    def _can_defer(self, node: ast.expr, even_unstaged: bool = False) -> bool:
        return (
            (self.staged or even_unstaged)
            and self.scope.kind != "class"
            and not contains([node], ast.NamedExpr, ast.Yield, ast.YieldFrom)
        )

    # Calls

    def visit_Call(self, node: ast.Call, caller: str = "call") -> ast.expr:
        if _is_sum_of_comprehension(node) and self._can_defer(node):
            return self._sum(node)
        function = self.scope
        while function.kind == "comprehension" and function.parent:
            function = function.parent
        is_super = isinstance(node.func, ast.Name) and node.func.id == "super"
        if is_super and not node.args and function.first_parameter:
            # The frame that `super()` would inspect may now be a block's.
            node.args = [load("__class__"), load(function.first_parameter)]
        keywords = [
            ast.keyword(k.arg, self.visit(k.value) if k.arg else self._mapping(k.value))
            for k in node.keywords
        ]
        if isinstance(node.func, FrameReader):
            callee = self._frame_reader(node.func, caller)
        else:
            callee = hook(caller, self.visit(node.func))
        return ast.Call(callee, [*map(self.visit, node.args)], keywords)

    def _frame_reader(self, node: FrameReader, caller: str) -> ast.expr:
        seen = [name.id for name in node.variables if not self.scope.is_global(name.id)]
        names = tuple(sorted(seen, key=lambda name: name not in self.scope.own))
        reader = thunk(ast.Tuple([*map(load, names)], ast.Load()))
        return hook("with_frame", caller, self.visit(node.callee), names, reader, load(GLOBALS))

    def visit_HookCall(self, node: HookCall) -> ast.expr:
        return hook(node.hook, *map(self.visit, node.args))

    def visit_Itself(self, node: Itself) -> ast.expr:
        names = {*node.names, "__class__"} - self.scope.own
        free = [load(name) for name in sorted(names) if not self.scope.is_global(name)]
        return hook("itself", thunk(ast.Tuple([*free], ast.Load())))

    def _sum(self, node: ast.Call) -> ast.expr:
        """`sum(term for ...)` as loops that add each term, which can then be staged."""
        comprehension: Any = node.args[0]
        function, start = self.visit(node.func), [self.visit(arg) for arg in node.args[1:]]
        outer = self.scope

        def clauses(rest: list[ast.comprehension]) -> ast.expr:
            if not rest:
                return ast.Call(load(".add"), [self.visit(comprehension.elt)], [])
            clause, names = rest[0], _simple_targets(rest[0].target)
            items = self.visit(clause.iter)
            self.scope = Scope("comprehension", self.scope, set(names))
            tests = [self.condition(test) for test in clause.ifs]
            body = clauses(rest[1:])
            for test in reversed(tests):
                body = hook("branch", self.site(node), test, thunk(body))
            return hook("each", self.site(node), items, pattern(clause.target), thunk(body, *names))

        loops = thunk(clauses(comprehension.generators), ".add")
        self.scope = outer
        return hook("summed", function, loops, *start)

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        value = self.visit(node.value)
        reading = isinstance(node.ctx, ast.Load)
        return ast.Starred(hook("iterate", value) if reading else value, node.ctx)

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.expr:
        return ast.YieldFrom(hook("iterate", self.visit(node.value)))

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.rewrite_defaults(node.args)
        outer, self.scope = self.scope, scope_of(node, self.scope)
        node.body = self.visit(node.body)
        self.scope = outer
        return ast.Call(hook("defining", self.origin(node)), [node], [])

    def rewrite_defaults(self, args: ast.arguments) -> None:
        """Rewrite default values, which belong to the scope around the function."""
        args.defaults = [self.visit(value) for value in args.defaults]
        args.kw_defaults = [value and self.visit(value) for value in args.kw_defaults]

    def origin(self, node: ast.FunctionDef | ast.Lambda) -> ast.expr:
        """An expression for the untouched code of an inner function."""
        key = ast.Tuple([ast.Constant(node.lineno), ast.Constant(node.col_offset)], ast.Load())
        return ast.Subscript(load(SITES), key, ast.Load())

    # Displays and text

    def visit_List(self, node: ast.List) -> ast.expr:
        self.generic_visit(node)
        return hook("new", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Set(self, node: ast.Set) -> ast.expr:
        return hook("new_set", ast.List([*map(self.visit, node.elts)], ast.Load()))

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        values = [
            self.visit(value) if key else self._mapping(value)
            for key, value in zip(node.keys, node.values, strict=True)
        ]
        return hook("new", ast.Dict([k and hook("key", self.visit(k)) for k in node.keys], values))

    def _mapping(self, node: ast.expr) -> ast.expr:
        return hook("mapping", self.visit(node))

    def _comprehension(self, node: Any) -> ast.expr:
        first = self.visit(node.generators[0].iter)
        targets = bound_names(clause.target for clause in node.generators)
        outer, self.scope = self.scope, Scope("comprehension", self.scope, targets)
        for k, clause in enumerate(node.generators):
            items = self.visit(clause.iter) if k else first
            clause.iter = hook("iterate", items, pattern(clause.target))
            clause.target = self.visit(clause.target)
            clause.ifs = [self.decided(test) for test in clause.ifs]
        if isinstance(node, ast.DictComp):
            node.key, node.value = hook("key", self.visit(node.key)), self.visit(node.value)
        else:
            element = self.visit(node.elt)
            node.elt = hook("key", element) if isinstance(node, ast.SetComp) else element
        self.scope = outer
        return hook("new", node)

    def generic_visit(self, node: ast.AST) -> Any:
        if isinstance(node, COMPREHENSIONS):
            return self._comprehension(node)
        return super().generic_visit(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return hook("join", *map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        spec = self.visit(node.format_spec) if node.format_spec else ""
        conversion = chr(node.conversion) if node.conversion > 0 else ""
        return hook("formatted", self.visit(node.value), conversion, spec)


def _are_modes(operands: list[ast.expr]) -> bool:
    """Whether they are one string, a tuple of strings, or what may be a member of an enum."""
    match operands:
        case [ast.Constant(str())]:
            return True
        case [ast.Attribute(ast.Name(), name)]:
            return name.isupper()
        case [ast.Tuple(members)]:
            return all(_are_modes([member]) for member in members)
    return False


def _simple_targets(target: ast.expr) -> list[str]:
    """The names that a target binds, if they can be a function's parameters. Else none."""
    parts = target.elts if isinstance(target, ast.Tuple) else [target]
    names = [part.id for part in parts if isinstance(part, ast.Name)]
    return names if len(set(names)) == len(parts) else []


def _is_sum_of_comprehension(node: ast.Call) -> bool:
    if getattr(node.func, "id", "") != "sum" or node.keywords or len(node.args) not in (1, 2):
        return False
    terms = node.args[0]
    return (
        isinstance(terms, ast.GeneratorExp | ast.ListComp)
        and not isinstance(node.args[-1], ast.Starred)
        and all(_simple_targets(clause.target) for clause in terms.generators)
    )

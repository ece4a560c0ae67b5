"""Rewrites a kernel so that the hooks also see where a value takes on a variable's type."""

import ast
import dis
from typing import Any

from pyad.record.numba.inference import Lines
from pyad.record.syntax.expressions import hook, load
from pyad.record.syntax.scopes import bound_names
from pyad.record.syntax.statements import Rewriter

_CONSTANT = (ast.BinOp, ast.UnaryOp, ast.Constant, ast.operator, ast.unaryop)


class KernelRewriter(Rewriter):
    """Marks the casts in the definition first. A mark is a call of the name of a hook."""

    def rewrite_function(self, node: ast.FunctionDef | ast.Lambda) -> None:
        if self.scope.parent is None:
            _Marker(node).mark()
        super().rewrite_function(node)

    def visit_Call(self, node: ast.Call, caller: str = "call") -> ast.expr:
        if isinstance(node.func, ast.Constant):
            return hook(str(node.func.value), *map(self.visit, node.args))
        return super().visit_Call(node, caller)


class _Marker(ast.NodeTransformer):
    def __init__(self, kernel: ast.FunctionDef | ast.Lambda) -> None:
        self.kernel = self.function = kernel
        self.lines = _lines(kernel, kernel)

    def mark(self) -> None:
        kernel = self.kernel
        self.generic_visit(kernel)
        if isinstance(kernel, ast.FunctionDef):
            names = [a.arg for a in (*kernel.args.posonlyargs, *kernel.args.args)]
            self.lines = 0, 0
            kernel.body[:0] = self._rebinding("bound", names, kernel.body[0])

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        outer = self.lines, self.function
        header = getattr(node, "iter", None) or getattr(node, "test", node)
        self.lines = _lines(node, header)
        self.function = node if isinstance(node, ast.FunctionDef) else self.function
        result = super().visit(node)
        self.lines, self.function = outer
        return result

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            return node
        return _mark("read", node, node.id, self.lines)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = node.func
        self.generic_visit(node)
        node.func = function if isinstance(function, ast.Name) else node.func
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        """Python folds constants such as `10**-3` by its own rules, before Numba sees them."""
        if all(isinstance(part, _CONSTANT) for part in ast.walk(node)):
            code = compile(ast.Expression(node), "", "eval")
            if not any(step.opname == "BINARY_OP" for step in dis.get_instructions(code)):
                return ast.copy_location(ast.Constant(eval(code)), node)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        other = node.comparators[0]
        if isinstance(other, ast.Constant) and isinstance(other.value, str | None):
            if isinstance(node.left, ast.Name):
                return node  # The recorder answers this without settling what the variable holds.
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        node.body, node.orelse = (_mark("merged", x, self.lines) for x in (node.body, node.orelse))
        return node

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        self.generic_visit(node)
        if node.value and self.function is self.kernel:
            node.value = _mark("returned", node.value)
        return node

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> list[ast.stmt]:
        names = bound_names([node]) if node.value else ()
        return [self.generic_visit(node), *self._rebinding("bound", names, node)]  # type: ignore[list-item]

    visit_AnnAssign = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        names = [node.target.id] if isinstance(node.target, ast.Name) else []
        return [*self._rebinding("read", names, node), node, *self._rebinding("bound", names, node)]

    def visit_For(self, node: ast.For) -> ast.stmt:
        self.generic_visit(node)
        node.body[:0] = self._rebinding("drawn", bound_names([node.target]), node.target)
        return node

    def _rebinding(self, how: str, names: Any, at: ast.AST) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for name in sorted(names):
            value = _mark(how, ast.copy_location(load(name), at), name, self.lines)
            target = ast.copy_location(ast.Name(name, ast.Store()), at)
            statements.append(ast.copy_location(ast.Assign([target], value), at))
        return statements


def _mark(name: str, value: ast.expr, *facts: Any) -> ast.expr:
    call = ast.Call(ast.Constant(name), [value, *map(ast.Constant, facts)], [])
    return ast.copy_location(call, value)


def _lines(first: Any, last: Any) -> Lines:
    return first.lineno, last.end_lineno

"""The types that Numba infers for a function, by source line. No machine code is made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

from numba.core import compiler, ir, types
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonTypeInference
from numba.core.typing import Signature

from pyad.record.numba.values import dtype_for, matches

Lines: TypeAlias = tuple[int, int]
"""The first and the last line of a statement. Numba's IR has no columns."""

CONTEXT = cpu_target.typing_context


class Call(NamedTuple):
    """A call in a kernel. A method's `args` start with its receiver."""

    callee: types.Type
    args: tuple[types.Type, ...]
    keywords: dict[str, types.Type]
    signature: Signature


class Binding(NamedTuple):
    """The type that an assignment gives a variable, and the widest that later paths unify it to."""

    own: types.Type
    widest: types.Type


class Typing:
    """The result of Numba's type inference for one specialisation, by source line."""

    def __init__(self, state: StateDict) -> None:
        self.signature = Signature(state.return_type, state.args, None)
        self.flags = state.flags.copy()
        self.identity = state.func_id
        self.calls: dict[Any, list[Call]] = defaultdict(list)
        """By the function, or by the name of the method."""
        self.types: Mapping[str, types.Type] = state.typemap
        self._reads: dict[tuple[str, int], set[types.Type]] = defaultdict(set)
        self._bindings: dict[tuple[str, int], set[Binding]] = defaultdict(set)
        self._merges: dict[int, list[Binding]] = defaultdict(list)
        statements = [s for block in state.func_ir.blocks.values() for s in block.body]
        self._phis: dict[str, list[str]] = defaultdict(list)
        for statement in (s for s in statements if _op(s) == "phi"):
            for incoming in statement.value.list_vars():
                self._phis[incoming.name].append(statement.target.name)
        for statement in statements:
            if _op(statement) != "phi" and statement.loc.filename == state.func_id.filename:
                self._note_variables(statement)
            if _op(statement) == "call":
                self._note_call(statement.value, state)
            elif _op(statement) in ("binop", "inplace_binop", "unary"):
                self._note_operator(statement.value, state)

    def read(self, name: str, lines: Lines) -> types.Type | None:
        """The type with which a statement reads a variable."""
        return _only(self._reads.get((name, line), ()) for line in _each(lines))

    def binding(self, name: str, lines: Lines) -> Binding | None:
        """How a statement binds a variable. Parameters are bound on line 0."""
        return _only(self._bindings.get((name, line), ()) for line in _each(lines))

    def merged(self, value: object, lines: Lines) -> types.Type | None:
        """The type of a conditional expression, of which `value` is one arm."""
        return _only(
            [arm.widest for arm in self._merges.get(line, ()) if matches(value, arm.own)]
            for line in _each(lines)
        )

    def call(self, key: Hashable, args: tuple[Any, ...], keywords: dict[str, Any]) -> Call | None:
        """A call of `key` that may have these arguments."""
        for call in self.calls.get(key, ()):
            if len(call.args) == len(args) and call.keywords.keys() == keywords.keys():
                given = (*args, *(keywords[name] for name in call.keywords))
                if all(map(matches, given, (*call.args, *call.keywords.values()))):
                    return call
        return None

    def _note_variables(self, statement: ir.Stmt) -> None:
        line, used = statement.loc.line, statement.list_vars()
        if isinstance(statement, ir.Assign):
            target, value = statement.target, statement.value
            used = [variable for variable in used if variable is not target]
            own, widest = self._type(target.name), self._widest(target.name)
            if target.name.startswith("$phi") and isinstance(value, ir.Var):
                self._merges[line].append(Binding(self._type(value.name), widest))
            at = 0 if isinstance(value, ir.Arg) else line
            self._bindings[target.unversioned_name, at].add(Binding(own, widest))
        for variable in used:
            self._reads[variable.unversioned_name, line].add(self._type(variable.name))

    def _note_call(self, call: ir.Expr, state: StateDict) -> None:
        callee = self.types[call.func.name]
        args = [self.types[arg.name] for arg in call.args]
        args += self.types[call.vararg.name] if call.vararg else ()
        if isinstance(callee, types.BoundFunction):
            key, args = _method_name(callee), [callee.this, *args]
            key = getattr(callee.this, "jit_methods", {}).get(key, key)
        elif isinstance(callee, types.RecursiveCall | types.Dispatcher):
            key = getattr(callee, "dispatcher_type", callee).dispatcher
            key = getattr(key, "original", key)
        else:
            key = getattr(callee, "typing_key", callee)
        keywords = {name: self.types[value.name] for name, value in call.kws}
        self.calls[key].append(Call(callee, tuple(args), keywords, state.calltypes[call]))

    def _note_operator(self, expression: ir.Expr, state: StateDict) -> None:
        args = tuple(self.types[operand.name] for operand in expression.list_vars())
        if any(dtype_for(kind) is None for kind in args):
            callee = CONTEXT.resolve_value_type(expression.fn)
            self.calls[expression.fn].append(Call(callee, args, {}, state.calltypes[expression]))

    def _type(self, variable: str) -> types.Type:
        return types.unliteral(self.types.get(variable, types.undefined))

    def _widest(self, variable: str) -> types.Type:
        reached = [variable]
        for name in reached:
            reached += [phi for phi in self._phis.get(name, ()) if phi not in reached]
        kinds = {self._type(name) for name in reached}
        widest = CONTEXT.unify_types(*kinds) if len(kinds) > 1 else None
        return self._type(variable) if widest is None else widest


@register_pass(mutates_CFG=False, analysis_only=True)
class _Collect(AnalysisPass):
    _name = "pyad_collect_types"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        state.cr = Typing(state)
        return False


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_untyped_pipeline(self.state)
        passes.add_pass(NopythonTypeInference)
        passes.add_pass(_Collect)
        passes.finalize()
        return [passes]


def infer(
    function: FunctionType,
    signature: Signature,
    options: Mapping[str, Any],
    declared: Mapping[str, types.Type],
) -> Typing:
    """Run Numba's compiler as far as type inference. `declared` is what `locals=` gives."""
    flags = compiler.Flags()
    known = {name: value for name, value in options.items() if hasattr(cpu_target.options, name)}
    cpu_target.options.parse_as_flags(flags, known | {"nopython": True})
    typing: Typing = compiler.compile_extra(
        CONTEXT, cpu_target.target_context, function, signature.args, signature.return_type,
        flags, dict(declared), pipeline_class=_Pipeline,
    )  # fmt: skip
    return typing


def _method_name(method: types.BoundFunction) -> str:
    key = method.typing_key  # as "array.sum", or (Array, "sum")
    return str(key[-1] if isinstance(key, tuple) else key).rpartition(".")[2]


def _op(statement: ir.Stmt) -> str:
    return getattr(statement.value, "op", "") if isinstance(statement, ir.Assign) else ""


def _each(lines: Lines) -> range:
    return range(lines[0], lines[1] + 1)


def _only(groups: Iterator[Iterable[Any]]) -> Any:
    found = {member for group in groups for member in group}
    return found.pop() if len(found) == 1 else None

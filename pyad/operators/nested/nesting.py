"""An operator inside a function that is being recorded.

The inner function is traced, in the same context, into a detached block. That becomes a function
of its own, which the operator transforms as it would a recording, and which is then inlined. The
result is ordinary IR, so the outer operator differentiates it like any other.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad import _core
from pyad.call.arguments import argument_errors
from pyad.call.arguments.containers import replacing
from pyad.call.arguments.selection import RETURN
from pyad.call.plan.default_outputs import settled
from pyad.call.plan.plans import PRIMAL, Plan, differentiate
from pyad.call.plan.prep_spec import PrepSpec, unwrapped
from pyad.call.plan.trees import Leaf, Pytree, Tree, tree_of_selection
from pyad.library.base.operands import as_static, copied
from pyad.operators.nested.traced_values import example_values, exposed
from pyad.params import Params
from pyad.record.python.callees import detached
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import Restart
from pyad.support.pytree import Path, Step, follow, is_float, map_with_paths, walk
from pyad.tracing import Array, Scalar, Tracer, allocate, allocate_like
from pyad.tracing.arrays import version_of
from pyad.tracing.elements import axes
from pyad.tracing.subfunctions import array_in, as_type, inlined


class NestedEngine:
    """An `Engine` that emits IR in place of running. The outer prep's options apply.

    A one-shot operator passes `f` last, for an engine's guards. Here it is dropped.
    """

    def __init__(self, context: RecordingContext, spec: PrepSpec) -> None:
        self.context, self.spec = context, spec

    def call(
        self,
        mode: int,
        args: tuple[Any, ...],
        direction: Pytree,
        out: Pytree,
        args_to_zero: Sequence[bool] | None,
    ) -> tuple[Any, Any]:
        if mode == PRIMAL:
            return self.spec.run(unwrapped(self._completed(args)), self.context.hooks.call), None
        value, (derivative,) = self.call_each(mode, args, (direction,), (out,), args_to_zero)
        return value, derivative

    def call_each(
        self,
        mode: int,
        args: tuple[Any, ...],
        directions: tuple[Any, ...],
        outs: tuple[Any, ...],
        args_to_zero: Sequence[bool] | None,
    ) -> tuple[Any, tuple[Any, ...]]:
        args = self._completed(args)
        if args_to_zero is not None:
            argument_errors.check_args_to_zero(args_to_zero, len(args))
        inner = Inner(self.context, self.spec, args, sweeps=len(directions))
        tree, role = inner.plan.directions, inner.plan.direction_name
        runs = [inner.run(self._leaves(tree, given, role)) for given in directions]
        value = inner.commit(runs[0][0] if runs else inner.run_primal())
        derivatives = inner.plan.derivatives
        assert derivatives is not None
        pairs = zip(runs, outs, strict=True)
        return value, tuple(self._deliver(derivatives, r[1], o, args_to_zero) for r, o in pairs)

    def matrix(self, args: tuple[Any, ...], out: Pytree) -> tuple[Any, Any]:
        args = self._completed(args)
        inner, trace = Inner(self.context, self.spec, args, sweeps=2), self.context.trace
        directions, derivatives = inner.plan.directions, inner.plan.derivatives
        assert directions is not None and derivatives is not None
        if inner.plan.sparsity is not None:
            cause = "pyad can't follow a sparse Jacobian or Hessian inside a recording."
            raise self.context.refusal(cause, "Use the dense one.")
        dtype = np.result_type(
            np.float32, *(x.layout.dtype for x in directions.leaves + derivatives.leaves)
        )
        rows: Any = allocate((directions.size, derivatives.size), dtype)
        rows[...] = 0
        positions = self.context.hooks.call(np.arange)(directions.size)
        index = _core.loop_index(directions.size)
        with trace.region() as body:
            k = Scalar(trace, _core.load(index), int, trace.depth)
            unit = positions == k
            units = [
                unit[part].reshape(leaf.layout.shape)
                for leaf, part in zip(directions.leaves, directions.spans, strict=True)
            ]
            for part, found in zip(derivatives.spans, inner.run(units)[1], strict=True):
                rows[k, part] = found.reshape(-1)
        trace.builder.loop(index, directions.size, body)
        value = inner.commit(inner.run_primal())
        matrix = rows if inner.plan.direction_name == "seed" else rows.T.copy()
        return value, self._deliver(Leaf(example_values(matrix), (), ""), [matrix], out, None)

    def _completed(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        implied = self.spec.implied_arguments(self.spec.f, self.context.hooks.call)
        return (args[:-1] if self.spec.is_one_shot else args) + implied

    def _leaves(self, tree: Tree | None, given: Pytree, role: str) -> list[Any]:
        if tree is None:
            return []
        found: dict[int, tuple[Any, Any]] = {}
        leaves = tree.leaves_of(example_values(exposed(self.context, given), found), role)
        return [found.get(id(leaf), (None, leaf))[1] for leaf in leaves]

    def _deliver(
        self, tree: Tree, arrays: Sequence[Array], out: Pytree, args_to_zero: Sequence[bool] | None
    ) -> Any:
        leaves, targets = [], self._leaves(tree, out, "out")
        for leaf, array, target in zip(tree.leaves, arrays, targets, strict=True):
            value = as_type(array, leaf.scalar or np.ndarray)
            if (
                args_to_zero is not None
                and leaf.argument is not None
                and not args_to_zero[leaf.argument]
            ):
                if target is None:
                    raise TypeError("Inside a recording, `args_to_zero` needs an `out` to add to.")
                value = value + target
            if isinstance(target, Array):
                target[...] = value
            leaves.append(target if isinstance(target, Array) else value)
        return (
            out if leaves and all(isinstance(t, Array) for t in targets) else tree.holding(leaves)
        )


class Inner:
    """The inner function of a nested operator, traced and differentiated."""

    def __init__(
        self, context: RecordingContext, spec: PrepSpec, args: tuple[Any, ...], sweeps: int
    ) -> None:
        self.context, self.spec, self.trace = context, spec, context.trace
        if isinstance(spec.wrt, Params):
            raise context.refusal(
                "pyad can't differentiate with respect to Params inside a recording.",
                "Pass those arrays as arguments.",
            )
        spec.parameters.require_count(len(args))
        self.args = unwrapped(args)
        selected = {path[0].key for path in spec.selected}
        examples = [
            example_values(exposed(context, a)) if k in selected else None
            for k, a in enumerate(self.args)
        ]
        wrt = spec.wrt_tree(examples)
        self._originals = {leaf.path: follow(self.args, leaf.path) for leaf in wrt.leaves}
        entries = [_dense(value) for value in self._originals.values()]

        had_effects, context.has_effects = context.has_effects, False
        self._results: dict[Path, Array] = {}
        self.written: set[Path] = set()
        since, messages = _core.local("since", "bool"), context.mpi_calls
        # A solver differentiates the user's function for its own ends, and holds what it finds.
        order = context.order
        context.order += 0 if context.is_in_solver else spec.order
        try:
            with detached(context, "a nested derivative", self._rehearse) as block:
                self._trace(entries)
            if context.mpi_calls > messages:
                raise context.refusal(
                    "pyad can't follow MPI calls in a nested derivative.",
                    "Communicate in the outer function.",
                )
            if context.has_effects and sweeps > 1 and not context.is_in_solver:
                raise context.refusal(
                    f"`{spec.parameters.function}` has effects, which several sweeps would repeat.",
                    "Move them out of the inner function.",
                )
        finally:
            context.has_effects |= had_effects
            context.order = order
        self.function, self.free = self.trace.builder.outline(
            block, _buffers(entries), _buffers(list(self._results.values())), since
        )
        self._require_no_aliases()
        outputs = tree_of_selection(self.spec.outputs, examples, self.returned)
        positions = {path: k for k, path in enumerate(self._results)}
        inputs, results = list(range(len(entries))), [positions[x.path] for x in outputs.leaves]
        start = Plan(
            self.spec, self.function, wrt, inputs, outputs, results, self.returned, is_nested=True
        )
        self.plan = differentiate(start, spec.derive)
        self._fix_trip_counts()

    def run(self, directions: Sequence[Any]) -> tuple[list[_core.Buffer], list[Any]]:
        """Emit the operator. Gives the buffers of the function's results, and the derivatives."""
        plan, given = self.plan, []
        leaves = plan.directions.leaves if plan.directions else []
        for leaf, direction in zip(leaves, directions, strict=True):
            dense: Any = allocate(leaf.layout.shape, leaf.layout.dtype)
            dense[...] = 0.0 if direction is None else direction
            given.append(dense)
        if plan.unit_seed is not None:
            given.append(_dense(plan.unit_seed[()]))
        results = inlined(plan.function, self.free + _buffers(given))
        assert plan.derivatives is not None
        leaves = plan.derivatives.leaves
        pairs = zip(leaves, results[len(results) - len(leaves) :], strict=True)
        return results, [array_in(b, leaf.layout.shape, leaf.layout.dtype) for leaf, b in pairs]

    def run_primal(self) -> list[_core.Buffer]:
        return inlined(self.function, self.free)

    def commit(self, results: Sequence[_core.Buffer]) -> Any:
        """Write the outputs, and give the value."""
        final = {
            path: array_in(buffer, like.dims, like.dtype)
            for (path, like), buffer in zip(self._results.items(), results, strict=False)
        }
        for path in final:
            if path in self.written:
                follow(self.args, path)[...] = final[path]

        def traced(path: Path, leaf: Any) -> Any:
            return as_type(final[path], leaf.pytype) if isinstance(leaf, Tracer) else leaf

        outputs = self.spec.outputs
        return outputs.pack(
            [
                map_with_paths(self._value, traced, path) if root == RETURN else self.args[root]
                for root, path in zip(outputs.roots, outputs.paths, strict=True)
            ]
        )

    def _rehearse(self) -> None:
        self.spec.run(self.args, self.context.hooks.call)

    def _trace(self, entries: Sequence[Array]) -> None:
        """Run `f` with inputs of its own, so that only these carry the inner derivative."""
        self._copies: dict[Path, Any] = {}
        for (path, original), entry in zip(self._originals.items(), entries, strict=True):
            self.trace.activity.activate(entry.storage.buffer)
            if isinstance(original, Array):
                copy = allocate_like(as_static(original))
                self._copies[path] = copy.initialize(entry.element(axes(len(copy.dims))))
            else:
                self._copies[path] = as_type(entry, getattr(original, "pytype", type(original)))
        paths = [path for path in self.spec.outputs.paths if path[0].key != RETURN]
        if self.spec.guesses_outputs:
            paths = [(Step("item", 0),)]
        with replacing(self.args, self._copies) as args:
            before = {p: leaf for path in paths for p, leaf in walk(follow(args, path), path)}
            versions = {p: version_of(leaf) for p, leaf in before.items()}
            returned = self.spec.run(args, self.context.hooks.call)
            after = {p: leaf for path in paths for p, leaf in walk(follow(args, path), path)}
            if before.keys() != after.keys() or any(after[p] is not before[p] for p in after):
                raise self.context.refusal(
                    "In a nested derivative, pyad can't follow a function that rebinds a member "
                    "of its outputs.",
                    "Write into the arrays that they hold, or return the new values.",
                )
            self.written = {p for p, leaf in after.items() if version_of(leaf) != versions[p]}
            if self.spec.guesses_outputs:
                self.spec = settled(
                    self.spec, bool(self.written), example_values(exposed(self.context, returned))
                )
                if RETURN in self.spec.outputs.roots:
                    after.clear()
            self._value = None
            if RETURN in self.spec.outputs.roots:
                self._value = map_with_paths(exposed(self.context, returned), lambda _, leaf: leaf)
                after |= dict(walk(self._value, (Step("item", RETURN),)))
            self.returned = example_values(self._value)
            for path, leaf in after.items():
                if isinstance(leaf, Tracer) or is_float(leaf):
                    self._results[path] = _dense(leaf)

    def _require_no_aliases(self) -> None:
        """A copy can't stand for an input that `f` writes, and also has another way to."""
        for path, original in self._originals.items():
            if isinstance(original, Array) and self._copies[path].storage.written:
                if any(x.storage.buffer in self.free for x in original.alternatives):
                    raise self.context.refusal(
                        f"In a nested derivative, `{self.spec.parameters.spell(path)}` is written, "
                        "and the function also reaches its memory in another way.",
                        "Pass a copy of it.",
                    )

    def _fix_trip_counts(self) -> None:
        """A tape that grows can't be differentiated again, so make constants of the ints in use."""
        context, registers = self.context, [b for b in self.free if not b.shape]
        routes = {r for b in registers for r in context.inputs.steady_integers(_core.load(b))}
        if routes - context.speculation.fixed:
            if any(grows for *_, grows in _core.Program(self.plan.function).saves):
                context.speculation.fixed |= routes
                context.interrupt(Restart())


def _dense(value: Any) -> Array:
    return copied(as_static(value), order="C")


def _buffers(arrays: Sequence[Array]) -> list[_core.Buffer]:
    return [array.storage.buffer for array in arrays]

"""`f` as a pure function of NumPy arrays, which PyTorch and JAX both wrap."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pyad.call._fast import Binding, Runner
from pyad.call.arguments.containers import hollow
from pyad.call.arguments.selection import by_root
from pyad.call.plan.outcome import example_values
from pyad.call.plan.plans import Mode, plan_of
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Branch, Leaf, Pytree, Tree
from pyad.call.run.engine import Engine
from pyad.call.run.saved_forward import ForwardInputs, SavedForward, after_forward_sweep
from pyad.errors import PreparationMismatchError, UnsupportedError
from pyad.interop.members import AtPoints
from pyad.interop.sweeps import PULLBACK, PUSHFORWARD, Sweep
from pyad.interop.wrt_values import WrtValues
from pyad.params import Params
from pyad.support.pytree import follow, map_with_paths, spell, walk

_Operands: TypeAlias = Sequence[Any]
_Run: TypeAlias = tuple[SavedForward, Any]


class PureFunction:
    """`f` functionalised: it writes no argument. The framework keeps the values of `wrt`.

    Attributes
    ----------
    names
        How the user spells each of its arguments.
    example_value
        A value with the structure of the outputs, unless `f` can't be recorded before it runs.
    """

    def __init__(self, spec: PrepSpec, args: tuple[Any, ...]) -> None:
        spec, args = spec.explicit(args)
        self.spec, self._inputs, self._engine = spec, WrtValues(spec, args), Engine(spec)
        tree, wrt = self._inputs.tree, spec.wrt
        self.leaves = tree.leaves
        if isinstance(wrt, Params):
            self._parts, self.names = tree.children, [f"params[{k}]" for k in range(len(wrt))]
        else:
            self._parts = tree.children if wrt.several else (tree,)
            self.names = [spec.parameters.spell(path) for path in wrt.paths]
        self._latest: ForwardInputs | None = None
        self.example_value, self.has_effects = None, True
        self._inputs.call(self._prepare, self._inputs.given)

    def _prepare(self, args: tuple[Any, ...]) -> None:
        self._engine.prepare(PULLBACK, args)
        if variant := self._engine.latest:
            roots, outputs = by_root(*example_values(variant.recording, args)), variant.spec.outputs
            value = outputs.pack([follow(roots, path) for path in outputs.paths])
            self.example_value = map_with_paths(value, lambda _, leaf: hollow(leaf))
            self.has_effects = variant.recording.has_effects

    def operands(self, values: Sequence[Any]) -> list[tuple[Any, Leaf, str]]:
        """What a call's arguments have at each leaf of `wrt`, with that leaf and its name."""
        if len(values) != len(self._parts):
            raise TypeError(
                f"This function of `{self.spec.parameters.function}` takes one argument for each "
                f"entry of `wrt` ({', '.join(self.names)}), but it was given {len(values)}."
            )
        return [
            (value, leaf, name + leaf.label.removeprefix(part.label))
            for part, given, name in zip(self._parts, values, self.names, strict=True)
            for value, leaf in _paired(part, given)
        ]

    def batch_of(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The axes of members in the shape of the first leaf of `wrt`."""
        return shape[: len(shape) - len(self.leaves[0].layout.shape)]

    def run(self, values: _Operands, *, taped: bool) -> _Run:
        """Give the saved sweep and the outputs. `taped` says that a pullback is likely."""

        def finish(runner: Runner, args: tuple[Any, ...]) -> _Run:
            saved = SavedForward.of(runner, keeps_wrt=bool(self._inputs.params), like=self._latest)
            self._latest = saved.forward_inputs
            return saved, runner.plan.outcome.copy_of_value(args, runner.result)

        return self._inputs.call(
            lambda args: after_forward_sweep(self._engine, Sweep(0, taped), args, finish), values
        )

    def run_each(self, members: Sequence[_Operands], *, taped: bool) -> list[_Run]:
        """As `run` for each member in turn, but side by side where that is faster."""
        if len(members) < 2:
            return [self.run(values, taped=taped) for values in members]
        first = self.run(members[0], taped=taped)
        rest = self._run_together(first[0], members[1:])
        return [first, *(rest or (self.run(values, taped=taped) for values in members[1:]))]

    def sweep_each(
        self, sweep: Sweep, saved: Sequence[SavedForward], members: Sequence[_Operands]
    ) -> list[list[np.ndarray]]:
        """The results of a sweep for each member, after the one that was saved for its `wrt`."""
        found: list[list[np.ndarray]] = []
        pairs = zip(saved, members, strict=True)
        for inputs, group in itertools.groupby(pairs, lambda pair: pair[0].forward_inputs):
            if sweep not in (PULLBACK, PUSHFORWARD) and inputs.variant.recording.communicates:
                raise UnsupportedError(
                    "In PyTorch and JAX, a function that uses MPI has only first derivatives.\n"
                    "Use pyad.hvp for the second."
                )
            found += [list(map(np.asarray, row)) for row in self._sweep_group(sweep, list(group))]
        return found

    def _sweep_group(
        self, sweep: Sweep, group: list[tuple[SavedForward, _Operands]]
    ) -> Iterator[Sequence[Any]]:
        """For members that differ only in `wrt` and in their directions."""
        count, first = len(self.leaves), group[0][0]
        if any(saved != first for saved, _ in group) and self._can_batch(first, sweep, len(group)):
            rows = self._sweep(first, AtPoints(sweep), [operands for _, operands in group], 0)
            own = (
                count * 2**sweep.order
                if sweep.is_reverse
                else first.forward_inputs.variant.outputs.count
            )
            yield from (row[len(row) - own :] for row in rows)
            return
        for saved, same in itertools.groupby(group, lambda pair: pair[0]):
            yield from self._sweep(saved, sweep, [operands for _, operands in same], count)

    def _sweep(
        self, saved: SavedForward, mode: Mode, members: Sequence[_Operands], shared: int
    ) -> tuple[Any, ...]:
        """Each member's direction is its operands, but for the first `shared`."""
        wrt = self._inputs.conformed(members[0][: len(self.leaves)])
        directions = tuple(tuple(operands[shared:]) for operands in members)
        return saved.sweep(self._engine, mode, directions, (None,) * len(members), wrt)

    def _can_batch(self, saved: SavedForward, sweep: Sweep, count: int) -> bool:
        variant = saved.forward_inputs.variant
        if self._inputs.params is not None or variant not in self._engine.variant_cache.variants:
            return False
        return plan_of(variant, AtPoints(sweep), count).width > 1

    def _run_together(self, like: SavedForward, members: Sequence[_Operands]) -> list[_Run] | None:
        """By the variant of `like`, and with its other inputs; or None unless all can run so."""
        if not self._can_batch(like, Sweep(), len(members)):
            return None
        variant, members = like.forward_inputs.variant, list(map(self._inputs.conformed, members))
        try:
            rows = self._sweep(like, AtPoints(Sweep()), members, 0)
        except Exception:  # A member has failed a check. Alone, it records again or raises.
            return None
        outcome = plan_of(variant, Sweep()).outcome
        binding = Binding(variant, len(variant.recording.function.inputs))

        def finish(results: Sequence[np.ndarray], args: tuple[Any, ...]) -> _Run | None:
            args += self._engine.last_arguments
            holds = binding.bind(args)
            binding.release()
            return (
                (like.elsewhere(), outcome.copy_of_value(args, results.__getitem__))
                if holds
                else None
            )

        runs = []
        for values, results in zip(members, rows, strict=True):
            if (run := self._inputs.call(partial(finish, results), values)) is None:
                return None
            runs.append(run)
        return runs


def members_of(arrays: Sequence[Any], batch: tuple[int, ...]) -> list[list[np.ndarray]]:
    """Each member's part of the arrays, whose leading axes have the shape `batch`."""
    return [[array[(*index, ...)] for array in arrays] for index in np.ndindex(batch)]


def stacked(members: Sequence[Sequence[Any]], batch: tuple[int, ...]) -> list[np.ndarray]:
    """The inverse of `members_of`, for at least one member."""
    if not batch:
        return list(members[0])
    return [np.stack(parts).reshape(batch + parts[0].shape) for parts in zip(*members, strict=True)]


def numeric_leaves(value: Pytree) -> dict[str, np.ndarray]:
    """The arrays and numbers in a value, by their labels. All of them become the framework's."""
    return {spell("", path): np.asarray(leaf) for path, leaf in walk(value) if _is_numeric(leaf)}


def with_numeric_leaves(value: Pytree, leaves: Iterable[Any]) -> Any:
    """A copy of `value` with these in the places of its `numeric_leaves`."""
    remaining = iter(leaves)
    return map_with_paths(value, lambda _, leaf: next(remaining) if _is_numeric(leaf) else leaf)


def mismatch(
    name: str, leaf: Leaf, shape: Sequence[int], dtype: object
) -> PreparationMismatchError:
    return PreparationMismatchError(
        f"`{name}` was prepared as {leaf.layout.dtype} of shape {leaf.layout.shape}, and is now "
        f"{dtype} of shape {tuple(shape)}.\nConvert it, or wrap the function again for this one."
    )


def _is_numeric(leaf: object) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "biufc"
    return type(leaf) in (bool, int, float, complex)


def _paired(tree: Tree | None, given: Pytree) -> Iterator[tuple[Any, Leaf]]:
    if isinstance(tree, Leaf):
        yield given, tree
    elif isinstance(tree, Branch):
        for child, member in zip(tree.children, tree.split(given, "argument"), strict=True):
            yield from _paired(child, member)

"""`f` as a pure function of NumPy arrays, which PyTorch and JAX both wrap."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pyad.call._fast import Runner
from pyad.call.arguments.containers import hollow
from pyad.call.arguments.selection import by_root
from pyad.call.plan.outcome import example_values
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Branch, Leaf, Pytree, Tree
from pyad.call.run.engine import Engine
from pyad.call.run.saved_forward import ForwardInputs, SavedForward, after_forward_sweep
from pyad.errors import PreparationMismatchError, UnsupportedError
from pyad.interop.sweeps import PULLBACK, PUSHFORWARD, Sweep
from pyad.interop.wrt_values import WrtValues
from pyad.params import Params
from pyad.support.pytree import follow, map_with_paths, spell, walk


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

    def run(self, values: Sequence[Any], *, taped: bool) -> tuple[SavedForward, Any]:
        """Give the saved sweep and the outputs. `taped` says that a pullback is likely."""

        def finish(runner: Runner, args: tuple[Any, ...]) -> tuple[SavedForward, Any]:
            saved = SavedForward.of(runner, keeps_wrt=bool(self._inputs.params), like=self._latest)
            self._latest = saved.forward_inputs
            return saved, runner.plan.outcome.copy_of_value(args, runner.result)

        return self._inputs.call(
            lambda args: after_forward_sweep(self._engine, Sweep(0, taped), args, finish), values
        )

    def sweep(self, sweep: Sweep, saved: SavedForward, operands: Sequence[Any]) -> list[np.ndarray]:
        """The results of a sweep after the one that `run` saved for the first of these operands."""
        if (
            sweep not in (PULLBACK, PUSHFORWARD)
            and saved.forward_inputs.variant.recording.communicates
        ):
            raise UnsupportedError(
                "In PyTorch and JAX, a function that uses MPI has only first derivatives.\n"
                "Use pyad.hvp for the second."
            )
        count = len(self.leaves)
        wrt, direction = self._inputs.conformed(operands[:count]), tuple(operands[count:])
        (results,) = saved.sweep(self._engine, sweep, (direction,), (None,), wrt)
        return [np.asarray(result) for result in results]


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

"""Runs of `f` on plain NumPy, at its arguments and near them."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from pyad.call.arguments.containers import replacing
from pyad.call.arguments.selection import by_root
from pyad.call.plan.prep_spec import PrepSpec, unwrapped
from pyad.call.plan.trees import Pytree, Tree, tree_of_selection
from pyad.diagnosis.snapshot import FileBackups, Snapshot
from pyad.params import Params
from pyad.support.pytree import follow
from pyad.wrappers import unwrap

Steps: TypeAlias = Mapping[int, np.ndarray]
"""By its position among the leaves of `wrt`, what to add to an input."""


class PlainRuns:
    """`f` as it is, with the state of `snapshot` restored after each run.

    Attributes
    ----------
    outputs, expected
        The structure of the outputs at `args`, and their leaves.
    inputs
        The leaves of `wrt`.
    epsilon
        That of the narrowest type among those two.
    """

    def __init__(
        self,
        spec: PrepSpec,
        args: Sequence[Any],
        snapshot: Snapshot,
        files: FileBackups | None = None,
    ) -> None:
        self.spec, self.args, self._snapshot, self._files = spec, tuple(args), snapshot, files
        self.rng = np.random.default_rng(0)
        self.wrt = spec.wrt_tree(args)
        paths = (follow(unwrapped(args), leaf.path) for leaf in self.wrt.leaves)
        self.inputs: list[Any] = list(spec.wrt if isinstance(spec.wrt, Params) else paths)
        with self.undone():
            self.outputs, self.expected = self._run(self.args)
            self._written = {id(a) for a, was in snapshot.arrays if a.tobytes() != was.tobytes()}
        types = [np.asarray(x).dtype for x in (*self.inputs, *self.expected)]
        self.epsilon = max(float(np.finfo(dtype).eps) for dtype in types)

    def name_of_input(self, k: int) -> str:
        path = self.wrt.leaves[k].path
        return self.spec.parameters.spell(path) if path else f"params[{k}]"

    def leaves_of_value(self, value: Pytree) -> list[np.ndarray]:
        """Copies of the outputs, from the value that an operator gives."""
        selection = self.spec.outputs
        roots = dict(zip(selection.roots, value if selection.several else [value], strict=True))
        return [np.array(follow(roots, leaf.path)) for leaf in self.outputs.leaves]

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._snapshot.restore()
            if self._files:
                self._files.restore()

    @contextlib.contextmanager
    def moved(self, steps: Steps) -> Iterator[tuple[Any, ...]]:
        """The arguments with these steps taken, for one run that is then undone."""
        with np.errstate(all="ignore"), self.undone():
            copies = {}
            for k, step in steps.items():
                path, primal = self.wrt.leaves[k].path, self.inputs[k]
                # Arguments that share memory have their own partials, unless `f` writes it.
                if path and id(primal) not in self._written:
                    copies[path] = _shifted(primal, step)
                else:
                    primal += step
            with replacing(unwrapped(self.args), copies) as values:
                yield rewrapped(self.args, values)

    def at(self, steps: Steps) -> list[np.ndarray]:
        """The leaves of the outputs, with these steps taken."""
        with self.moved(steps) as args:
            return self._run(args)[1]

    def random_like(self, like: np.ndarray) -> np.ndarray:
        """Values of either sign, none of them small."""
        size = self.rng.uniform(0.5, 1.0, like.shape)
        if like.dtype.kind == "c":
            return np.asarray(size * np.exp(2j * np.pi * self.rng.random(like.shape)))
        return np.asarray(size * self.rng.choice([-1.0, 1.0], like.shape))

    def _run(self, args: Sequence[Any]) -> tuple[Tree, list[np.ndarray]]:
        with self._files.watching() if self._files else contextlib.nullcontext():
            return outputs_of_run(self.spec, args)


def outputs_of_run(spec: PrepSpec, args: Sequence[Any]) -> tuple[Tree, list[np.ndarray]]:
    """Run `f`. Gives the structure of its outputs, and copies of their leaves."""
    args = unwrapped(args)
    returned = spec.run(args)
    tree, roots = tree_of_selection(spec.outputs, args, returned), by_root(args, returned)
    return tree, [np.array(follow(roots, leaf.path)) for leaf in tree.leaves]


def rewrapped(args: Sequence[Any], values: Sequence[Any]) -> tuple[Any, ...]:
    """`values`, in the wrappers of `args`."""
    pairs = zip(args, values, strict=True)
    return tuple(value if arg is unwrap(arg) else type(arg)(value) for arg, value in pairs)


def _shifted(value: Any, step: np.ndarray) -> Any:
    if isinstance(value, np.ndarray):
        return np.add(value, step, out=np.empty_like(value))
    return type(value)(value + step)

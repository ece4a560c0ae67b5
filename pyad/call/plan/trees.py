"""The structure of a seed, a tangent or a cotangent: that of its primal's floating-point data."""

import itertools
import math
import numbers
from collections.abc import Container, Hashable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from pyad.call._fast import Layout, Node
from pyad.call.arguments.selection import Selection, by_root
from pyad.call.arguments.signature import describe
from pyad.errors import PreparationMismatchError
from pyad.params import Grads, Params
from pyad.support.pytree import NodeType, Part, Path, follow, is_float, members, node_type

Pytree: TypeAlias = Any
"""Arrays and numbers, nested in the user's containers: a seed, a tangent or a cotangent."""


class Tree(Node):
    """A node of a derivative's pytree structure. `label` is its path, as Python source."""

    label: str
    keys: tuple[Any, ...] = ()

    @property
    def leaves(self) -> list["Leaf"]:
        raise NotImplementedError

    @property
    def key(self) -> Hashable:
        """Equal for equal structures."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return sum(math.prod(leaf.layout.shape) for leaf in self.leaves)

    @property
    def spans(self) -> list[slice]:
        """Where each leaf lies, when all are flattened and joined."""
        ends = [0, *itertools.accumulate(leaf.size for leaf in self.leaves)]
        return [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    def mismatch(self, role: str, needed: str, given: Pytree) -> PreparationMismatchError:
        return PreparationMismatchError(
            f"`{role}{self.label}` must be {needed}, like the value that it belongs to, "
            f"but it is {describe(given)}."
        )


class Leaf(Tree):
    """An array or a number. `path` starts at an argument's position or at "return"."""

    def __init__(self, primal: object, path: Path, label: str) -> None:
        array = np.asarray(primal)
        scalar = None if isinstance(primal, np.ndarray) else _scalar_type(primal)
        super().__init__(Layout(array.shape, array.dtype), scalar)
        self.path = path
        self.label = label
        self.nbytes = array.nbytes
        # A mask would be ignored, and so a masked direction is refused.
        is_like = isinstance(primal, np.ndarray) and not hasattr(primal, "_mask")
        self._direction_type = type(primal) if is_like else np.ndarray

    @property
    def leaves(self) -> list["Leaf"]:
        return [self]

    @property
    def key(self) -> Hashable:
        return self.layout.shape, self.layout.dtype, self.scalar is None

    @property
    def argument(self) -> int | None:
        root = self.path[0].key if self.path else None
        return root if isinstance(root, int) else None

    def zeros(self) -> np.ndarray:
        return np.zeros(self.layout.shape, self.layout.dtype)

    def check_leaf(self, given: Pytree, role: str) -> None:
        shape, dtype = self.layout.shape, self.layout.dtype
        is_like_primal = role != "out" and type(given) is self._direction_type
        if is_like_primal or type(given) in (np.ndarray, np.memmap):
            if (given.shape, given.dtype) == (shape, dtype):
                return
        elif not shape:
            if isinstance(given, numbers.Complex if dtype.kind == "c" else numbers.Real):
                return
        needed = self.scalar() if self.scalar else np.broadcast_to(dtype.type(), shape)
        raise self.mismatch(role, describe(needed), given)


class Branch(Tree):
    """A container. `kind` is the type to build; a child is None where there is no float."""

    def __init__(
        self, kind: Any, keys: Sequence[Any], children: Sequence[Tree | None], label: str
    ) -> None:
        super().__init__(children=children, kind=kind)
        self.keys = tuple(keys)
        self.label = label

    @cached_property
    def leaves(self) -> list[Leaf]:
        return [leaf for child in self.children if child is not None for leaf in child.leaves]

    @cached_property
    def key(self) -> Hashable:
        kind = getattr(self.kind, "_fields", self.kind)  # a namedtuple may be a pickle's stand-in
        return kind, self.keys, tuple(child and child.key for child in self.children)

    def split(self, given: Pytree, role: str) -> Sequence[Any]:
        """The members of `given`, in the order of the children."""
        if issubclass(self.kind, tuple | list):
            if isinstance(given, tuple | list) and len(given) == len(self.keys):
                return given
            raise self.mismatch(role, f"a {self.kind.__name__} of {len(self.keys)}", given)
        access = "item" if self.kind is dict else "attribute"
        found = {step.key: member for step, member in members(given) or () if step.kind == access}
        # A table that an object merely holds needs no seed.
        pairs = zip(self.keys, self.children, strict=True)
        needed = [k for k, child in pairs if not isinstance(child, LabelledBranch | None)]
        if isinstance(given, tuple | list) or not set(needed) <= found.keys() <= set(self.keys):
            noun = "a dict with the keys" if self.kind is dict else "a namespace with the fields"
            raise self.mismatch(role, f"{noun} {', '.join(map(repr, needed))}", given)
        return [found.get(key) for key in self.keys]

    def join(self, parts: list[Any]) -> Any:
        if issubclass(self.kind, tuple | list):
            return self.kind._make(parts) if hasattr(self.kind, "_make") else self.kind(parts)
        named = dict(zip(self.keys, parts, strict=True))
        return named if self.kind is dict else SimpleNamespace(**named)


class LabelledBranch(Branch):
    """The arrays of a Series or its like. Their derivatives come and go under the same labels."""

    def __init__(
        self,
        node: NodeType,
        primal: object,
        keys: Sequence[Part],
        leaves: Sequence[Any],
        label: str,
    ) -> None:
        super().__init__(type(primal), keys, leaves, label)
        self._node, self._like = node, node.skeleton(primal)

    @cached_property
    def key(self) -> Hashable:
        leaves = tuple(leaf.key for leaf in self.leaves)
        return self.kind, self.keys, leaves, self._node.labels(self._like)

    def split(self, given: Pytree, role: str) -> Sequence[Any]:
        if isinstance(given, np.ndarray) and len(self.keys) == 1:
            return [given]
        for like in self._like, self.join([leaf.zeros() for leaf in self.leaves]):
            if self._node.fits(given, like):
                return [self._node.get(given, part.number) for part, _ in self._node.children(like)]
        raise self.mismatch(role, f"a {self.kind.__name__} with the same labels", given)

    def join(self, parts: list[Any]) -> Any:
        arrays = {key.number: part for key, part in zip(self.keys, parts, strict=True)}
        return self._node.derivative(self._like, arrays)


class ParamsBranch(Branch):
    """The arrays of a `Params`, which come and go as `Grads`."""

    def __init__(self, params: Params) -> None:
        leaves = [Leaf(array, (), f"[params[{k}]]") for k, array in enumerate(params)]
        super().__init__(Grads, range(len(params)), leaves, "")
        self.params = params

    def split(self, given: Pytree, role: str) -> Sequence[Any]:
        if isinstance(given, Grads) and given.params is self.params:
            return given.values()
        if isinstance(given, Grads) and all(array in given for array in self.params):
            return [given[array] for array in self.params]
        if isinstance(given, tuple | list) and len(given) == len(self.params):
            return given
        raise self.mismatch(role, f"the Grads of these {len(self.params)} Params, or a list", given)

    def join(self, parts: list[Any]) -> Grads:
        return Grads(self.params, parts)


class Nothing(Branch):
    """The structure of a value with no floating-point data."""

    def __init__(self) -> None:
        super().__init__(type(None), (), (), "")

    def split(self, given: Pytree, role: str) -> Sequence[Any]:
        return ()

    def join(self, parts: list[Any]) -> None:
        return None


def tree_of(
    primal: object,
    path: Path,
    label: str = "",
    skipped: Container[Path] = (),
    _open: tuple[int, ...] = (),
) -> Tree | None:
    """The structure of the derivatives of `primal`, or None if it holds no floating-point data."""
    if is_float(primal):
        return Leaf(primal, path, label)
    inside = [] if id(primal) in _open or path in skipped else members(primal) or []
    children = [
        tree_of(member, (*path, step), label + str(step), skipped, (*_open, id(primal)))
        for step, member in inside
    ]
    if all(child is None for child in children):
        return None
    keys = [step.key for step, _ in inside]
    if node := node_type(type(primal)):
        return LabelledBranch(node, primal, keys, children, label)
    return Branch(_container_type(primal), keys, children, label)


def tree_of_selection(
    selection: Selection,
    args: Sequence[Any],
    returned: object = None,
    skipped: Container[Path] = (),
) -> Tree:
    """The structure of the derivatives of the selected parts, but for what is `skipped` in them."""
    roots = by_root(args, returned)
    parts = [
        tree_of(follow(roots, path), path, f"[{k}]" if selection.several else "", skipped)
        for k, path in enumerate(selection.paths)
    ]
    if selection.several:
        return Branch(tuple, range(len(parts)), parts, "")
    return parts[0] or Nothing()


def tuple_of(leaves: Sequence[Leaf]) -> Tree:
    return Branch(tuple, range(len(leaves)), leaves, "")


def _scalar_type(primal: object) -> type:
    if isinstance(primal, np.generic):
        return type(primal)
    return complex if isinstance(primal, complex) else float


def _container_type(primal: object) -> type:
    if isinstance(primal, tuple):
        return type(primal) if hasattr(primal, "_make") else tuple
    if isinstance(primal, list):
        return list
    return dict if isinstance(primal, dict) else SimpleNamespace

"""Between the leaves of a structure and the one flat, real vector that SciPy works on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pyad.call.arguments.signature import describe
from pyad.call.plan.trees import Tree
from pyad.errors import PreparationMismatchError


def length_of(tree: Tree) -> int:
    """A complex element counts as two: its real part, then its imaginary part."""
    return sum(leaf.size * (1 + (leaf.layout.dtype.kind == "c")) for leaf in tree.leaves)


def flattened(leaves: Sequence[Any], dtype: DTypeLike = np.float64) -> np.ndarray:
    """A new vector with the elements of each leaf, in C order."""
    parts = [np.ravel(leaf) for leaf in leaves]
    reals = [part.view(part.real.dtype) for part in parts]
    return np.concatenate(reals or [np.empty(0)], dtype=dtype)


def split(vector: ArrayLike, tree: Tree, name: str) -> list[np.ndarray]:
    """An array for each leaf: a view of `vector`, where the dtypes allow it."""
    vector, length = np.asarray(vector), length_of(tree)
    if vector.shape != (length,) or vector.dtype.kind not in "biuf":
        raise PreparationMismatchError(
            f"`{name}` must be a real vector of length {length}, but it is {describe(vector)}."
        )
    arrays, start = [], 0
    for leaf in tree.leaves:
        dtype, stop = leaf.layout.dtype, start + length_of(leaf)
        reals = np.ascontiguousarray(vector[start:stop], np.finfo(dtype).dtype)
        arrays.append(reals.view(dtype).reshape(leaf.layout.shape))
        start = stop
    return arrays

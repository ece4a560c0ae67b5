"""The floats of a pytree as one real vector, and back."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from pyad.library.base.operands import as_static
from pyad.library.numpy.creation import zeros
from pyad.support.pytree import Path, is_float, map_with_paths, walk
from pyad.tracing.arrays import Array
from pyad.tracing.elements import DType
from pyad.tracing.scalars import Scalar
from pyad.tracing.subfunctions import as_type


class _Leaf(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    pytype: type

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (2 if self.dtype.kind == "c" else 1)


class Packing:
    """Where the floats of pytrees like `tree` go in a vector. Other leaves stay as they are."""

    def __init__(self, tree: Any) -> None:
        self._tree = map_with_paths(tree, lambda _, leaf: leaf)
        self._leaves = {path: _leaf_of(leaf) for path, leaf in walk(tree) if has_floats(leaf)}
        self.size = sum(leaf.size for leaf in self._leaves.values())
        reals = (np.finfo(leaf.dtype).dtype for leaf in self._leaves.values())
        self.dtype = np.result_type(np.float32, *reals)

    @property
    def layout(self) -> dict[Path, tuple[tuple[int, ...], DType]]:
        return {path: (leaf.shape, leaf.dtype) for path, leaf in self._leaves.items()}

    def pack(self, tree: Any, dtype: DType | None = None) -> Any:
        vector: Any = zeros((self.size,), self.dtype if dtype is None else dtype)
        found, start = dict(walk(tree)), 0
        for path, leaf in self._leaves.items():
            flat: Any = as_static(found[path]).ravel()
            for part in (flat.real, flat.imag) if leaf.dtype.kind == "c" else (flat,):
                vector[start : start + len(part)] = part
                start += len(part)
        return vector

    def unpack(self, vector: Any) -> Any:
        """A new pytree, which shares no memory with `vector`."""
        made, start = {}, 0
        for path, leaf in self._leaves.items():
            flat, start = vector[start : start + leaf.size], start + leaf.size
            array: Any = zeros(leaf.shape, leaf.dtype)
            if leaf.dtype.kind == "c":
                array.real[...], array.imag[...] = flat.reshape(2, *leaf.shape)
            else:
                array[...] = flat.reshape(leaf.shape)
            made[path] = as_type(array, leaf.pytype)
        return map_with_paths(self._tree, lambda path, leaf: made.get(path, leaf))


def has_floats(leaf: object) -> bool:
    return leaf.dtype.kind in "fc" if isinstance(leaf, Array | Scalar) else is_float(leaf)


def _leaf_of(value: Any) -> _Leaf:
    array = as_static(value)
    if isinstance(value, Array | np.ndarray):
        return _Leaf(array.shape, array.dtype, np.ndarray)
    return _Leaf((), array.dtype, value.pytype if isinstance(value, Scalar) else type(value))

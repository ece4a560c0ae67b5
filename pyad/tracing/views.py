"""Views: how the axes of an array map to the dimensions of a buffer."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from pyad._core import Expr
from pyad.tracing.elements import Index, linear, stepped


class Extent(NamedTuple):
    """A length that is known only at run time, and is at most `bound`.

    `depth` is that of the innermost region that it depends on.
    """

    length: Expr
    bound: int
    depth: int


Dim: TypeAlias = int | Extent


def length_of(dim: Dim) -> Index:
    return dim.length if isinstance(dim, Extent) else dim


def bound_of(dim: Dim) -> int:
    return dim.bound if isinstance(dim, Extent) else dim


def domain_of(dims: Sequence[Dim]) -> list[int | tuple[Expr, int]]:
    return [(dim.length, dim.bound) if isinstance(dim, Extent) else dim for dim in dims]


class Axis(NamedTuple):
    """One axis of a view.

    A step along it moves `steps[d]` along each dimension `d` of the buffer. `stride` is the
    stride in bytes that NumPy's array would have, which decides between a view and a copy.
    """

    dim: Dim
    stride: int
    steps: tuple[int, ...]

    def scaled(self, factor: int, dim: Dim) -> Axis:
        if factor == 1:
            return Axis(dim, self.stride, self.steps)
        return Axis(dim, self.stride * factor, tuple(step * factor for step in self.steps))

    def joined(self, other: Axis, dim: Dim) -> Axis:
        """The diagonal of two axes."""
        steps = tuple(a + b for a, b in zip(self.steps, other.steps, strict=True))
        return Axis(dim, self.stride + other.stride, steps)


class View(NamedTuple):
    """An affine map to a buffer's indices. Equal views reach the same elements.

    `origin` has an index for each dimension of the buffer, or a single flat index. Complex data
    has a last dimension of 2, and the imaginary part lies one further along the last index.
    """

    origin: tuple[Index, ...]
    axes: tuple[Axis, ...]

    @property
    def dims(self) -> tuple[Dim, ...]:
        return tuple([axis.dim for axis in self.axes])

    def locate(self, indices: Sequence[Index]) -> list[Index]:
        """The buffer's indices for the element at `indices`."""
        place = list(self.origin)
        for axis, index in zip(self.axes, indices, strict=True):
            for d, step in enumerate(axis.steps):
                if step:
                    place[d] = stepped(place[d], step, index)
        return place

    def moved(self, starts: Sequence[Index], axes: Sequence[Axis]) -> View:
        """A view with other axes, whose first element is the one at `starts`."""
        return View(tuple(self.locate(starts)), tuple(axes))

    def with_axes(self, axes: Sequence[Axis]) -> View:
        return View(self.origin, tuple(axes))

    def repeating(self, dim: Dim) -> Axis:
        """An axis that stays in one place."""
        return Axis(dim, 0, (0,) * len(self.origin))

    def imaginary(self) -> View:
        return View((*self.origin[:-1], linear(1, (1, self.origin[-1]))), self.axes)

    def flat(self, buffer_shape: Sequence[int]) -> View:
        """The same view, by the flat index of a buffer."""
        if len(self.origin) == 1:
            return self
        sizes = [math.prod(buffer_shape[d + 1 :]) for d in range(len(buffer_shape))]
        axes = [
            Axis(dim, stride, (sum(k * step for k, step in zip(sizes, steps, strict=True)),))
            for dim, stride, steps in self.axes
        ]
        return View((linear(0, *zip(sizes, self.origin, strict=True)),), tuple(axes))

    def memory_order(self) -> list[int]:
        """The axes from the largest stride to the smallest."""
        sizes = [-abs(axis.stride) for axis in self.axes]
        return sorted(range(len(sizes)), key=sizes.__getitem__)

    def long_axes(self) -> list[int]:
        """As `memory_order`, without the axes of length 1, whose strides mean nothing."""
        return [k for k in self.memory_order() if self.axes[k].dim != 1]

    def is_dense_like(self, other: View, itemsize: int) -> bool:
        """Whether it is contiguous, with its axes in the order of `other`."""
        return self.with_axes([self.axes[k] for k in other.memory_order()]).is_contiguous(itemsize)

    def is_contiguous(self, itemsize: int, *, fortran: bool = False) -> bool:
        """NumPy's flag, for a view of fixed shape."""
        if 0 in self.dims:
            return True
        expected = itemsize
        for dim, stride, _ in self.axes if fortran else reversed(self.axes):
            if dim != 1 and stride != expected:
                return False
            expected *= bound_of(dim)
        return True

    def may_repeat_elements(self) -> bool:
        """Whether NumPy's strides could lead two indices to one element."""
        span = 0
        for stride, n in sorted((abs(axis.stride), bound_of(axis.dim)) for axis in self.axes):
            if n > 1 and stride <= span:
                return 0 not in self.dims
            span += stride * (n - 1)
        return False

    def reshaped(self, shape: Sequence[int], *, by_strides: bool = False) -> View | None:
        """The same elements in C order with another fixed shape, if that needs no copy.

        With `by_strides`, only NumPy's strides have a say, and the result may be of no use.
        """
        if 0 in shape:
            return self.with_axes([self.repeating(n) for n in shape])
        old = [axis for axis in self.axes if axis.dim != 1]
        new: list[Axis] = []
        unit, left = self.repeating(1), 1  # the innermost axis of a run, and the run's length
        for n in reversed(shape):
            if left == 1 and old:
                unit = old.pop()
                left = bound_of(unit.dim)
            while left % n:
                outer = old.pop()
                expected = unit.scaled(left, outer.dim)
                if expected.stride != outer.stride or not (by_strides or expected == outer):
                    return None
                left *= bound_of(outer.dim)
            new.append(unit.scaled(1, n))
            unit, left = unit.scaled(n, 1), left // n
        return self.with_axes(new[::-1])


@functools.lru_cache(maxsize=256)
def dense_view(
    dims: tuple[Dim, ...], order: tuple[int, ...], itemsize: int, *, pairs: bool
) -> View:
    """The whole of a buffer whose dimension `d` is the axis `order[d]`."""
    rank = len(dims) + pairs
    axes: dict[int, Axis] = {}
    stride = itemsize
    for d in reversed(range(len(dims))):
        dim = dims[order[d]]
        axes[order[d]] = Axis(dim, stride, (0,) * d + (1,) + (0,) * (rank - d - 1))
        stride *= bound_of(dim) or 1
    return View((0,) * rank, tuple([axes[k] for k in range(len(dims))]))

"""Operations that only move numbers: the library runs them on positions, and tracers follow.

    rearranged(context, lambda s: s.shift(1), series)

runs the function twice. With a code for its position in place of each number, the result says
where each number goes. With samples of the real dtypes, it says what dtypes the result has. What
is the same in both, such as a NaN for a missing label, is a constant.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.record.labelled.formats import Declined, Labels, is_numeric
from pyad.record.labelled.real_values import format_of, protect_views
from pyad.record.labelled.tables import Table, sample_of, table_of
from pyad.record.state.context import RecordingContext
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing import Array, Scalar
from pyad.tracing.concretisation import fixed_shape, specialise
from pyad.tracing.scalars import number_type

_FIRST_CODE = -(2.0**45 + 0.375)
"""The code of position `k` is this less `k`: exact in a double, and no label or fill value."""


class Probe:
    """Copies of some data for the two runs, and the way back from their results to tracers.

    With `holes`, the copies have NaN where the data do, under a guard.
    """

    def __init__(self, context: RecordingContext, data: Any, *, holes: bool = False) -> None:
        self._context, self._holes = context, holes
        self._sources: list[Any] = []
        self._starts = [0]
        self._codes: list[np.ndarray] = []
        pairs = [self._copies(leaf) for leaf in leaves(data)]
        coded, samples = iter([a for a, _ in pairs]), iter([b for _, b in pairs])
        self.coded = map_leaves(data, lambda _: next(coded))
        self.samples = map_leaves(data, lambda _: next(samples))

    def _copies(self, leaf: Any) -> tuple[Any, Any]:
        if table := table_of(leaf):
            table.guarded()
            pairs = {k: self._add(array) for k, array in table.arrays().items()}
            return (
                table.with_arrays({k: a for k, (a, _) in pairs.items()}),
                table.with_arrays({k: b for k, (_, b) in pairs.items()}),
            )
        if isinstance(leaf, Array) or is_numeric(leaf):
            return self._add(fixed_shape(leaf) if isinstance(leaf, Array) else leaf)
        if isinstance(leaf, Scalar) or number_type(leaf):
            codes, sample = self._add(self._context.hooks.call(np.asarray)(leaf))
            return float(codes), leaf.pytype(sample) if isinstance(leaf, Scalar) else leaf
        return leaf, leaf

    def _add(self, array: Any) -> tuple[np.ndarray, np.ndarray]:
        sample, start = sample_of(array), self._starts[-1]
        codes = np.arange(start, start + sample.size, dtype=float).reshape(sample.shape)
        np.subtract(_FIRST_CODE, codes, out=codes)
        if self._holes and array.dtype.kind in "fc":
            is_nan = specialise(np.isnan(array), "which values are NaN")
            codes[is_nan] = sample[is_nan] = np.nan
        self._sources.append(array)
        self._codes.append(codes)
        self._starts.append(start + sample.size)
        return codes, sample

    def result(self, coded: Any, sample: Any) -> Any:
        """What `f` gets, where the two runs gave these."""
        if len(leaves(coded)) != len(leaves(sample)):
            raise Declined
        each = iter(leaves(coded))
        return self._context.undo_log.born(map_leaves(sample, lambda x: self._leaf(next(each), x)))

    def _leaf(self, coded: Any, sample: Any) -> Any:
        if format := format_of(sample):
            if format.all_but_numbers(coded) != format.all_but_numbers(sample):
                raise Declined  # Numbers have become labels or objects.
            parts = format.numeric_parts(sample)
            arrays = {k: self.array(format.part(coded, k), part) for k, part in parts.items()}
            made = Table.of(self._context, format, sample, arrays).stand_in()
            protect_views(made, sample, list(format.numeric_parts(coded).values()))
            return made
        if is_numeric(sample) and is_numeric(coded) and coded.shape == sample.shape:
            return self.array(coded, sample)
        if number_type(sample) and number_type(coded):
            if self.positions(np.asarray(coded)) < 0 and Labels(coded) == Labels(sample):
                return sample
            number = self.array(np.asarray(coded), np.asarray(sample))[()]
            return number if isinstance(sample, np.generic) else number.item()
        if Labels(coded) != Labels(sample):
            raise Declined
        return sample

    def positions(self, coded: np.ndarray) -> np.ndarray:
        """The position that each code stands for, and -1 for a constant."""
        if coded.dtype != np.float64:
            return np.full(coded.shape, -1)
        with np.errstate(invalid="ignore"):
            found = _FIRST_CODE - coded
            is_code = (found >= 0) & (found < self._starts[-1]) & (found % 1 == 0)
        return np.where(is_code, found, -1).astype(int)

    def array(self, coded: np.ndarray, sample: np.ndarray) -> Any:
        """The tracer of one array of the result: a view where the library made one."""
        positions = self.positions(coded)
        is_constant = positions < 0
        if not np.array_equal(coded[is_constant], sample[is_constant], equal_nan=True):
            raise Declined  # The library has computed with the numbers.
        owners = np.searchsorted(self._starts, positions, side="right") - 1
        distinct = np.unique(owners).tolist()
        if len(distinct) == 1 and distinct[0] >= 0:
            found, is_view = self._take(distinct[0], positions)
            if found.dtype != sample.dtype:
                return found.astype(sample.dtype)
            is_shared = np.may_share_memory(coded, self._codes[distinct[0]])
            return found.copy() if is_view and not is_shared else found
        made = self._context.hooks.result(np.where(is_constant, sample, sample.dtype.type()))
        for owner in (owner for owner in distinct if owner >= 0):
            key = key_of(owners == owner)
            made[key] = self._take(owner, positions[key])[0]
        return made

    def _take(self, owner: int, positions: np.ndarray) -> tuple[Any, bool]:
        """The elements of one source, and whether they are a view of it."""
        source, flat = self._sources[owner], positions - self._starts[owner]
        shape = self._codes[owner].shape
        if flat.shape == shape and np.array_equal(flat.ravel(), np.arange(flat.size)):
            return source, True
        if not shape:
            return np.broadcast_to(source, flat.shape), True
        indices = np.unravel_index(flat, shape)
        view = _strided(source, np.stack(indices, axis=-1))
        return (source[indices], False) if view is None else (view, True)


def _strided(source: Any, indices: np.ndarray) -> Any:
    """`source` at `indices[..., axis]`, if slicing, transposing and broadcasting can give that."""
    shape = indices.shape[:-1]
    first = indices[(0,) * len(shape)]
    key: list[Any] = first.tolist()
    expected = np.broadcast_to(first, indices.shape).copy()
    along: dict[int, int] = {}
    for k, length in enumerate(shape):
        steps = indices[tuple(int(j == k and length > 1) for j in range(len(shape)))] - first
        if len(moving := np.flatnonzero(steps).tolist()) > 1 or along.keys() & moving:
            return None
        for axis in moving:
            along[axis], key[axis] = k, _slice(key[axis], int(steps[axis]), length)
            expected[..., axis] += steps[axis] * np.arange(length).reshape(
                [-1 if j == k else 1 for j in range(len(shape))]
            )
    if not np.array_equal(indices, expected):
        return None
    order = [along[axis] for axis in sorted(along)]
    view = source[*key, ...].transpose(np.argsort(order).tolist()) if order else source[*key, ...]
    view = view[*(slice(None) if k in order else None for k in range(len(shape))), ...]
    return view if tuple(view.shape) == shape else np.broadcast_to(view, shape)


def _slice(start: int, step: int, length: int) -> slice:
    stop = start + step * length
    return slice(start, stop if stop >= 0 else None, step)


def key_of(mask: np.ndarray) -> tuple[Any, ...]:
    """A subscript for the elements that a mask selects: slices if they will do, which fuse."""
    if not mask.ndim:
        return (...,)
    indices = np.nonzero(mask)
    along = [np.unique(index) for index in indices]
    steps = [np.unique(np.diff(used)).tolist() or [1] for used in along]
    if math.prod(map(len, along)) != len(indices[0]) or max(map(len, steps)) > 1:
        return indices
    return tuple(
        _slice(int(used[0]), step[0], len(used)) for used, step in zip(along, steps, strict=True)
    )


def rearranged(
    context: RecordingContext, function: Callable[..., Any], *data: Any, holes: bool = False
) -> Any:
    """`function(*data)`, which moves the numbers in `data` and doesn't look at them."""
    probe = Probe(context, data, holes=holes)
    sample = function(*probe.samples)
    try:
        coded = function(*probe.coded)
    except (TypeError, ValueError, LookupError):
        raise Declined from None
    return probe.result(coded, sample)

"""Bringing the caller's values into a recording, and handing results back.

Each `import_*` function adds one input for each value, in order. Say `active=False` for a value
that is not differentiated: Python may then look at what is computed from it, under a guard.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.lib.array_utils import byte_bounds

from pyad import _core
from pyad.support.array_copies import aligned
from pyad.tracing.arrays import Array, allocate, real_form
from pyad.tracing.concretisation import fixed_shape
from pyad.tracing.elements import Element, Pair, axes, core_name, parts
from pyad.tracing.scalars import DTYPES, PARAMETER, Scalar, as_scalar, number_type
from pyad.tracing.storage import Storage
from pyad.tracing.trace import current, unsupported
from pyad.tracing.views import Axis, View


def import_number(value: object, name: str, *, active: bool = True) -> Scalar:
    """A Python number or a NumPy scalar. A complex one is an input of shape (2,)."""
    trace = current()
    pytype = number_type(value)
    if pytype is None:
        raise unsupported(f"`{name}`, a number of type {type(value).__name__}")
    source = trace.input(name, real_form(np.array(value, DTYPES[pytype])), active=active)
    with trace.prologue():
        loaded = Scalar.fixed(trace, _element(source, 0), pytype)
    loaded.depth = PARAMETER
    return loaded


def import_array(
    contents: npt.NDArray[Any], name: str, *, active: bool = True, protection: str | None = None
) -> Array:
    """An array, copied into storage of its own. See `Storage` for `protection`."""
    _check_importable(contents, name)
    strides = contents.strides
    order = sorted(range(contents.ndim), key=lambda k: -abs(strides[k]))
    dense = allocate(contents.shape, contents.dtype, order, name)
    dense.storage.depth = 0
    # The copy runs the same way through memory as the original, so the same reshapes are views.
    starts = [max(n - 1, 0) if s < 0 else 0 for n, s in zip(contents.shape, strides, strict=True)]
    directed = [
        axis.scaled(-1 if stride < 0 else 1, axis.dim)._replace(stride=stride)
        for axis, stride in zip(dense.layout.axes, strides, strict=True)
    ]
    array = Array(dense.storage, dense.layout.moved(starts, directed), contents.dtype)
    _copy_in(array, contents, name, active)
    array.storage.protection = protection or (None if contents.flags.writeable else "is read-only")
    return array


def import_overlapping(
    group: Sequence[npt.NDArray[Any]], names: Sequence[str], active: Sequence[bool]
) -> list[Array]:
    """Arrays that share memory, as views of one storage. Later ones are copied in over earlier."""
    for contents, name in zip(group, names, strict=True):
        _check_importable(contents, name)
    unit = group[0].real.dtype
    low = min(byte_bounds(contents)[0] for contents in group)
    high = max(byte_bounds(contents)[1] for contents in group)
    starts = [contents.__array_interface__["data"][0] - low for contents in group]
    if any(x.real.dtype != unit for x in group) or any(s % unit.itemsize for s in starts):
        raise unsupported(
            f"{' and '.join(f'`{name}`' for name in names)}, which share memory as different types",
            "Pass a copy of one of them.",
        )
    trace = current()
    buffer = _core.local(names[0], unit.name, [(high - low) // unit.itemsize])
    storage = Storage(trace, buffer, names[0], 0)
    with trace.prologue():
        trace.assign(buffer.shape, _core.load(buffer, axes(1)), _core.constant(0, unit.name))
    arrays = []
    for contents, name, start, is_active in zip(group, names, starts, active, strict=True):
        along = zip(contents.shape, contents.strides, strict=True)
        layout = View(
            (start // unit.itemsize,), tuple(Axis(n, s, (s // unit.itemsize,)) for n, s in along)
        )
        arrays.append(Array(storage, layout, contents.dtype, contents.flags.writeable))
        _copy_in(arrays[-1], contents, name, is_active)
    return arrays


def export(value: object, name: str) -> int:
    """Copy an array or a number into the next result, and give the position of that."""
    trace = current()
    traced = fixed_shape(value) if isinstance(value, Array) else as_scalar(value)
    shape = [n for n in traced.dims if isinstance(n, int)]
    at = axes(len(shape))
    values = parts(traced.element(at))
    is_complex = len(values) == 2
    result = trace.builder.result(name, core_name(traced.dtype), shape + [2] * is_complex)
    for k, part in enumerate(values):
        trace.assign(shape, _core.load(result, [*at, k] if is_complex else at), part)
    trace.result_count += 1
    return trace.result_count - 1


def _check_importable(contents: npt.NDArray[Any], name: str) -> None:
    if type(contents) not in (np.ndarray, np.memmap):
        way_out = "Pass a plain array, such as np.asarray of it."
        raise unsupported(f"`{name}`, an array of type {type(contents).__name__}", way_out)
    core_name(contents.dtype)
    unit = contents.real.itemsize
    if any(stride % unit for stride in contents.strides):
        raise unsupported(f"`{name}`, whose strides are not whole elements", "Pass a copy of it.")


def _copy_in(array: Array, contents: npt.NDArray[Any], name: str, active: bool) -> None:
    source = array.owner.input(name, real_form(aligned(contents)), active=active)
    array.storage.is_external = True
    array.storage.originals += (array,)
    with array.owner.prologue():
        array.initialize(_element(source, contents.ndim))


def _element(source: _core.Buffer, rank: int) -> Element:
    at = axes(rank)
    if len(source.shape) == rank:
        return _core.load(source, at)
    return Pair(_core.load(source, [*at, 0]), _core.load(source, [*at, 1]))

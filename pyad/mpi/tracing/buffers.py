"""mpi4py's ways to name memory: an array, or a list of it with counts, displacements and a type."""

import itertools
import operator
from typing import Any

import numpy as np
from mpi4py import MPI

from pyad.mpi.tracing.messages import Data, Integer
from pyad.record.control_flow import appends
from pyad.record.state.context import RecordingContext
from pyad.record.state.wrapping import Refused
from pyad.tracing import PARAMETER, Array, Scalar, concrete
from pyad.tracing.concretisation import fixed_shape
from pyad.tracing.elements import real

_NOTHING = np.empty(0, np.uint8)


def integer(context: RecordingContext, value: Integer | np.integer, what: str) -> int:
    """A rank or a count, which is a constant of the recording."""
    if type(value) is Scalar and value.depth == PARAMETER and value.dtype.kind in "iu":
        # Evaluating it would run the messages before it, which preparing can't.
        context.inputs.fix_integers([real(value.expr)])
    return operator.index(concrete(value, f"{what} is not the same on every trip"))


def whole(context: RecordingContext, spec: object) -> Any:
    """The C-contiguous view that a buffer with one count names."""
    array, count, start, unit = _parts(context, spec, (tuple, list))
    if count is None and start is None:
        return array
    return _cut(context, array, unit, start or 0, count)


def reduced(context: RecordingContext, spec: object, op: object) -> Any:
    """As `whole`, but flat, for a reduction. That combines items of the datatype, not elements."""
    data = whole(context, spec).reshape(-1)
    is_bitwise = data.dtype.kind in "biu" and op in (MPI.BAND, MPI.BOR, MPI.BXOR)
    if _parts(context, spec, (tuple, list))[-1] > 1 and not is_bitwise:
        cause = f"pyad can't follow a reduction of the bytes of an array of {data.dtype}."
        raise context.refusal(cause, "Reduce the array as its own type.")
    return data


def blocks(context: RecordingContext, spec: object, size: int) -> list[Any]:
    """A flat view for each rank, of a buffer whose count is that of one block."""
    array, count, start, unit = _parts(context, spec, (tuple, list))
    rest = _cut(context, array, unit, start or 0, None)
    if count is None and len(rest) % size:
        raise ValueError(
            f"message: cannot infer count, {len(rest)} entries don't make {size} equal blocks"
        )
    count = len(rest) * unit // size if count is None else count
    return [_cut(context, rest, unit, rank * count, count) for rank in range(size)]


def varying_blocks(context: RecordingContext, spec: object, size: int) -> list[Any]:
    """As `blocks`, for the calls whose names end in v."""
    array, counts, starts, unit = _parts(context, spec, (tuple,))
    if counts is None:
        each, extra = divmod(array.size * unit, size)
        counts = [each + (rank < extra) for rank in range(size)]
    counts = _one_each(context, counts, [1] * size)
    if starts is None:
        starts = [0, *itertools.accumulate(counts[:-1])]
    pairs = zip(_one_each(context, starts, list(range(size))), counts, strict=True)
    return [_cut(context, array, unit, start, count) for start, count in pairs]


def _one_each(context: RecordingContext, given: object, multiples: list[int]) -> list[int]:
    """Counts or displacements. A single int stands for those `multiples` of it."""
    if isinstance(given, int | np.integer | Scalar):
        return [integer(context, given, "a count") * k for k in multiples]
    if isinstance(given, Array):
        given = concrete(given, "the counts of a collective").tolist()
    found = [integer(context, item, "a count") for item in context.hooks.iterate(given)]
    if len(found) != len(multiples):
        raise ValueError(f"expecting {len(multiples)} items, got {len(found)}")
    return found


def _parts(
    context: RecordingContext, spec: Any, pairs: tuple[type, ...]
) -> tuple[Any, Any, Any, int]:
    """The array, count and displacement, and how many of the spec's items make one element."""
    count = start = datatype = None
    if isinstance(spec, list | tuple):
        if isinstance(spec, list):
            appends.open_list(context, spec)
        if not 2 <= len(spec) <= 4:
            raise ValueError("message: expecting 2 to 4 items")
        spec, *rest = spec
        if len(rest) > 1 or isinstance(rest[0], MPI.Datatype | str):
            datatype = rest.pop()
        if len(rest) == 1 and isinstance(rest[0], pairs):
            rest = list(context.hooks.iterate(rest[0]))
        count, start = [*rest, None, None][:2]
    array = _in_memory_order(context, spec)
    if spec is None or datatype is None:
        return array, count, start, 1
    named = _dtype_of(datatype)
    if array.dtype.kind == "c" and named == np.finfo(array.dtype).dtype:
        array = array.reshape(-1).view(named)
    elif named != array.dtype and datatype != MPI.BYTE:
        what = "a derived datatype" if named.kind == "V" else f"a datatype of {named}"
        raise context.refusal(
            f"pyad can't follow a message with {what}, in an array of {array.dtype}.",
            "Copy the elements into a contiguous array, and send that as its own type.",
        )
    return array, count, start, array.dtype.itemsize // named.itemsize


def _in_memory_order(context: RecordingContext, array: object) -> Any:
    if array is None:
        return context.hooks.result(_NOTHING)
    if type(array) is Refused:
        array.refuse()
    if isinstance(array, Scalar | np.generic):
        array = np.reshape(array, 1)
    if isinstance(array, np.ndarray):
        context.inputs.met_unhooked(array, is_write=True)
    elif isinstance(array, Array):
        array = fixed_shape(array)
    else:
        cause = f"pyad can't follow a message whose buffer is a {type(array).__name__}."
        raise context.refusal(cause, "Use a NumPy array.")
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise ValueError("ndarray is not contiguous")
    return array if array.flags.c_contiguous else array.T


def _dtype_of(datatype: MPI.Datatype | str) -> np.dtype[Any]:
    if isinstance(datatype, str):
        return np.dtype(datatype)
    return np.dtype((datatype.is_predefined and datatype.typestr) or "V")


def _cut(
    context: RecordingContext, array: Data, unit: int, start: Integer, count: Integer | None
) -> Any:
    start, end = integer(context, start, "a displacement"), array.size * unit
    stop = end if count is None else start + integer(context, count, "a count")
    if not 0 <= start <= stop <= end:
        raise ValueError(f"message: entries {start} to {stop} are not within a buffer of {end}")
    if start % unit or stop % unit:
        cause = "pyad can't follow a message that holds a part of an element."
        raise context.refusal(cause, "Send the array as its own type.")
    return array.reshape(-1)[start // unit : stop // unit]

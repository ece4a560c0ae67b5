"""Concretisation: a tracer's real value, for Python that needs one, and the guard on it.

Inside a region only what doesn't depend on the region has a value. Asking for anything else
raises `NeedsConcrete`.
"""

from __future__ import annotations

import traceback
from typing import Any

import numpy as np
import numpy.typing as npt

from pyad import _core
from pyad._core import Expr
from pyad.support.ownership import is_users_code
from pyad.tracing.arrays import Array, Choice, compute, constant
from pyad.tracing.elements import BOOL, Index, axes, op, parts, real
from pyad.tracing.scalars import Scalar
from pyad.tracing.trace import current, escaped, unsupported
from pyad.tracing.views import Dim, Extent, View, bound_of

_NEEDED = "Python needs the value"


def concrete(value: object, cause: str = _NEEDED) -> Any:
    """The real value of a tracer, guarded so that the recording only runs while it holds.

    An array comes as a read-only copy. Anything but a tracer is returned as it is.
    """
    if is_active(value):
        raise unsupported(
            f"a differentiated value into {_untraced_caller()} needs the real number ({cause})",
            "Use NumPy or `math` operations on it, give the code a twin with pyad.substitute or a "
            "rule with @pyad.rule, or pass pyad.stop_gradient(value) if it should have no "
            "derivative.",
        )
    return specialise(value, cause)


def _untraced_caller() -> str:
    """For a message, the function of a library that pyad has called, and that asks for a value."""
    found = "code that"
    for frame, _ in traceback.walk_stack(None):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("pyad.record") or is_users_code(frame.f_code, frame.f_globals):
            break
        if module.partition(".")[0] not in ("pyad", "functools"):
            found = f"`{module}.{frame.f_code.co_qualname}`, which"
    return found


def for_text(value: object, cause: str = "the value is turned into text") -> Any:
    """As `specialise`, for a value that is about to become a string in the user's hands."""
    plain = specialise(value, cause)
    current().in_text.update(_float_buffers(value))
    return plain


def specialise(value: object, cause: str = _NEEDED) -> Any:
    """As `concrete`, where no derivative can be lost."""
    if isinstance(value, Scalar):
        plain = evaluate(value, cause)
        with value.owner.hoisted():
            for part, number in zip(parts(value.expr), (plain.real, plain.imag), strict=False):
                _guard(part, np.array(number, part.dtype).item(), cause)
        return plain
    if not isinstance(value, Array):
        return value
    array = fixed_shape(decided(value))
    contents = evaluate(array, cause)
    array.storage.assumed_in = array.storage.enclosing_region()
    if array.storage.known is None:
        with array.owner.hoisted():
            _guard_contents(array, contents, cause)
    return contents


def evaluate(value: object, cause: str = _NEEDED) -> Any:
    """The value that a tracer has in this recording, with no guard."""
    if not isinstance(value, (Scalar, Array)):
        return value
    trace = current()
    if value.owner is not trace:
        raise escaped()
    if isinstance(value, Array):
        return _contents(value, cause)
    if (known := value.known) is not None:
        return known
    if trace.depth and value.depth > 0:
        trace.need_concrete(value, min(value.depth, trace.depth), cause)
    numbers = [
        trace.guarded[part] if part in trace.guarded else trace.evaluator().scalar(part)
        for part in parts(value.expr)
    ]
    return value.pytype(complex(*numbers) if len(numbers) == 2 else numbers[0])


def is_active(value: Any) -> bool:
    """Whether `value` is a tracer that may carry a derivative."""
    buffers = _float_buffers(value)
    return bool(buffers) and value.owner.activity.reaches(buffers)


def is_ever_active(value: Any) -> bool:
    """As `is_active`, for code that will run on every trip of the loops around it.

    A statement further down a loop's body may yet make the value active on the next trip.
    """
    if is_active(value):
        return True
    is_steady = isinstance(value, Scalar) and value.depth <= 0
    if not is_steady and (buffers := _float_buffers(value)):
        activity = value.owner.activity
        value.owner.assume_invariant(lambda: not activity.reaches(buffers))
    return False


def _float_buffers(value: object) -> list[_core.Buffer]:
    if not isinstance(value, (Scalar, Array)) or value.dtype.kind not in "fc":
        return []
    if value.owner is not current():
        raise escaped()
    if isinstance(value, Scalar):
        return [buffer for part in parts(value.expr) for buffer in part.buffers]
    return [array.storage.buffer for array in value.alternatives]


def decided(array: Array) -> Array:
    """The plain array that `array` is, under a guard if it is a choice."""
    while isinstance(array, Choice):
        array = array.options[int(specialise(array.selector, "which array a name holds"))]
    return array


def with_one_layout(array: Array) -> Array:
    """`array`, decided unless all that it may be have the same strides."""
    if unknown := array.unknown_layout:
        unknown.settle()
    strides = {tuple(axis.stride for axis in x.layout.axes) for x in array.alternatives}
    return array if len(strides) == 1 else decided(array)


def fixed_length(dim: Dim) -> int:
    """A length as a constant, under a guard if it is not one."""
    if isinstance(dim, Extent):
        return int(
            specialise(Scalar(current(), dim.length, int, dim.depth), "the length of an array")
        )
    return dim


def fixed_shape(array: Array) -> Array:
    """The same array with constant lengths."""
    if Extent not in map(type, array.dims):
        return array
    shape = [fixed_length(dim) for dim in array.dims]
    return array.viewed(
        lambda view: view.with_axes([a.scaled(1, n) for a, n in zip(view.axes, shape, strict=True)])
    )


def known_contents(array: Array) -> npt.NDArray[Any] | None:
    """The contents of `array`, if they are the same constant whenever this point is reached."""
    storage = array.storage
    if storage.known is None or isinstance(array, Choice) or storage.enclosing_region() is not None:
        return None
    if Expr in map(type, array.layout.origin) or Extent in map(type, array.dims):
        return None
    return through(array.layout, storage.known, array.dtype)


def _contents(array: Array, cause: str) -> npt.NDArray[Any]:
    trace = array.owner
    while isinstance(array, Choice):
        array = array.options[int(evaluate(array.selector, cause))]
    storage, layout = array.storage, array.layout
    array.element([0] * len(array.dims))  # this counts as a read
    moving = Expr in map(type, layout.origin) or Extent in map(type, array.dims)
    region = storage.enclosing_region()
    is_steady = storage.depth == 0 and region is not storage.written_in
    if trace.depth and (moving or not (storage.known is not None or is_steady)):
        trace.need_concrete(array, trace.depth, cause)
    if moving:
        lengths = [_number(d.length) if isinstance(d, Extent) else d for d in array.dims]
        along = [axis.scaled(1, n) for axis, n in zip(layout.axes, lengths, strict=True)]
        layout = View(tuple(_number(start) for start in layout.origin), tuple(along))
    memory = trace.evaluator().read(storage.buffer) if storage.known is None else storage.known
    return through(layout, memory, array.dtype)


def _number(index: Index) -> int:
    return int(current().evaluator().scalar(index)) if isinstance(index, Expr) else index


def through(layout: View, memory: npt.NDArray[Any], dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    """The read-only array that a view with constant offsets and lengths sees in `memory`."""
    shape = [bound_of(dim) for dim in layout.dims]
    if 0 in shape:
        return np.broadcast_to(np.zeros((), dtype), shape)
    (start,), along = layout.flat(memory.shape)
    assert isinstance(start, int)
    strides = [axis.steps[0] * memory.itemsize for axis in along]
    contents = np.ndarray(
        shape, dtype, np.ascontiguousarray(memory), start * memory.itemsize, strides
    )
    contents.flags.writeable = False
    return contents


def _same(value: Expr, expected: Expr) -> Expr:
    """Equality under which NaN equals NaN, and the two zeros differ."""
    equal = op("equal", value, expected)
    if not value.dtype.startswith("float"):
        return equal
    signs = op("equal", op("copysign", 1.0, value), op("copysign", 1.0, expected))
    both_nan = op("bitwise_and", op("isnan", value), op("isnan", expected))
    return op("bitwise_or", op("bitwise_and", equal, signs), both_nan)


def _guard(value: Expr, number: bool | int | float, cause: str) -> None:
    trace = current()
    if value.constant is None and value not in trace.guarded:
        trace.guard(_same(value, _core.constant(number, value.dtype)), cause)
        trace.guarded[value] = number


def _guard_contents(array: Array, contents: npt.NDArray[Any], cause: str) -> None:
    at = axes(contents.ndim)
    holds = compute((), BOOL, _core.constant(True, "bool"))
    expected = constant(contents).element(at)
    for part, number in zip(parts(array.element(at)), parts(expected), strict=True):
        holds.store(array.dims, (), _same(part, number), "min")
    array.owner.guard(real(holds.element(())), cause)

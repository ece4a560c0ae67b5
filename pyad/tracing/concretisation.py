"""Concretisation: a tracer's real value, for Python that needs one, and the guard on it.

Inside a region only what doesn't depend on the region has a value. Asking for anything else
raises `NeedsConcrete`, unless the recorder has a guess at it, which each trip then checks.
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
    current().in_text.update(float_buffers(value))
    return plain


def specialise(value: object, cause: str = _NEEDED) -> Any:
    """As `concrete`, where no derivative can be lost."""
    if isinstance(value, Scalar):
        if (plain := _guessed_number(value, cause)) is not None:
            return plain
        plain = evaluate(value, cause)
        with value.owner.hoisted():
            for part, number in _parts_with(value, plain):
                _guard(part, number, cause)
        return _seen(plain)
    if not isinstance(value, Array):
        return value
    array = fixed_shape(decided(value))
    if (contents := _guessed_contents(array, cause)) is not None:
        return contents
    contents = evaluate(array, cause)
    array.storage.assumed_in = array.storage.enclosing_region()
    if array.storage.known is None:
        with array.owner.hoisted():
            array.owner.guard(_has_contents(array, contents), cause)
    return _seen(contents)


def _seen(plain: Any) -> Any:
    if guesser := current().guesser:
        guesser.saw(plain)
    return plain


def _guess(value: Scalar | Array, depth: int, cause: str) -> tuple[Any, str] | None:
    """Differentiated data gets none: it may stay the same, and still have a derivative."""
    trace = current()
    if not trace.guesser or depth <= 0 or value.owner is not trace or is_active(value):
        return None
    guess = trace.guesser.value(depth, cause)
    if guess is None or is_ever_active(value):
        return None
    plain = np.asarray(guess[0])
    form = type(guess[0]), plain.shape, plain.dtype
    return guess if form == (value.pytype, value.dims, value.dtype) else None


def _guessed_number(value: Scalar, cause: str) -> Any:
    trace = current()
    depth = min(value.depth, trace.depth)
    if value.known is not None or not (guess := _guess(value, depth, cause)):
        return None
    with trace.hoisted(depth):
        for part, number in _parts_with(value, guess[0]):
            trace.check(_same(part, _core.constant(number, part.dtype)), guess[1])
    return guess[0]


def _guessed_contents(array: Array, cause: str) -> Any:
    """Only indices and masks: nothing in a loop that computes on floats is likely to be steady."""
    trace = current()
    if array.dtype.kind not in "biu" or _has_value(array):
        return None
    if not (guess := _guess(array, trace.depth, cause)):
        return None
    trace.check(_has_contents(array, guess[0]), guess[1])
    return guess[0]


def _parts_with(value: Scalar, plain: Any) -> list[tuple[Expr, Any]]:
    pairs = zip(parts(value.expr), (plain.real, plain.imag), strict=False)
    return [(part, np.array(number, part.dtype).item()) for part, number in pairs]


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
        trace.guarded[part] if part in trace.guarded else trace.evaluate(part)
        for part in parts(value.expr)
    ]
    return value.pytype(complex(*numbers) if len(numbers) == 2 else numbers[0])


def is_active(value: Any) -> bool:
    """Whether `value` is a tracer that may carry a derivative."""
    buffers = float_buffers(value)
    return bool(buffers) and value.owner.activity.reaches(buffers)


def is_ever_active(value: Any) -> bool:
    """As `is_active`, for code that will run on every trip of the loops around it.

    A statement further down a loop's body may yet make the value active on the next trip.
    """
    if is_active(value):
        return True
    is_steady = isinstance(value, Scalar) and value.depth <= 0
    if not is_steady and (buffers := float_buffers(value)):
        activity = value.owner.activity
        value.owner.assume_invariant(lambda: not activity.reaches(buffers))
    return False


def float_buffers(value: object) -> list[_core.Buffer]:
    """What a tracer of floats reads. Any other value has none."""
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
    if array.storage.known is None or array.storage.enclosing_region() is not None:
        return None
    return constant_contents(array)


def constant_contents(array: Array) -> npt.NDArray[Any] | None:
    """The contents of a constant that is not yet written, though an open loop may go on to."""
    storage = array.storage
    if storage.known is None or isinstance(array, Choice):
        return None
    return None if _is_moving(array) else through(array.layout, storage.known, array.dtype)


def _is_moving(array: Array) -> bool:
    return Expr in map(type, array.layout.origin) or Extent in map(type, array.dims)


def _has_value(array: Array) -> bool:
    """Whether a plain array can be evaluated, though regions may be open."""
    storage = array.storage
    is_steady = storage.depth == 0 and storage.enclosing_region() is not storage.written_in
    is_fixed = not _is_moving(array) and (storage.known is not None or is_steady)
    return is_fixed or not array.owner.depth


def _contents(array: Array, cause: str) -> npt.NDArray[Any]:
    trace = array.owner
    while isinstance(array, Choice):
        array = array.options[int(evaluate(array.selector, cause))]
    storage, layout = array.storage, array.layout
    array.element([0] * len(array.dims))  # this counts as a read
    if not _has_value(array):
        trace.need_concrete(array, trace.depth, cause)
    if _is_moving(array):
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


def _has_contents(array: Array, contents: npt.NDArray[Any]) -> Expr:
    at = axes(contents.ndim)
    holds = compute((), BOOL, _core.constant(True, "bool"))
    expected = constant(contents).element(at)
    for part, number in zip(parts(array.element(at)), parts(expected), strict=True):
        holds.store(array.dims, (), _same(part, number), "min")
    return real(holds.element(()))

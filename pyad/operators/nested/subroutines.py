"""A function that is traced once, inlined at each call, and may be run on shifted data.

An integrator has to know how the user's function responds to all the differentiated data that it
reads, and most of that is no argument. In the IR, that data is the block's free buffers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad import _core
from pyad._core import Buffer
from pyad.call.arguments.selection import RETURN
from pyad.call.plan.plans import primal
from pyad.call.plan.prep_spec import PrepSpec
from pyad.errors import UnsupportedError
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.intrinsics import irregular, trace_once
from pyad.library.base.operands import as_static
from pyad.operators.nested.nesting import Inner
from pyad.record import OVERRIDES
from pyad.record.state.context import RecordingContext
from pyad.tracing import Array
from pyad.tracing.subfunctions import array_in, buffer_of, inlined

_MOST_DIRECTIONS = 8
_MOST_SEPARATE_ELEMENTS = 16
_MOST_TENTATIVE_TRIPS = 10_000


class Subroutine:
    """A function traced once and inlined at each call, from `trace_once`.

    Attributes
    ----------
    order
        The order of the derivatives that will be taken of its results.
    directions
        Among how many directions the differentiated data that it closes over is shared. Each
        element of a small array has its own while they last, so that a large effect does not hide
        a small one.
    has_pushforward
        False if it holds a rule that serves the reverse mode alone.
    """

    def __init__(
        self, context: RecordingContext, f: Callable[..., Any], args: tuple[Any, ...]
    ) -> None:
        count, trace = len(args), context.trace
        spec = PrepSpec.of(primal, f, args, (count - 1, RETURN), tuple(range(count)), {})
        inner = Inner(context, spec, args, sweeps=1)
        self._function, self._captured = inner.function, inner.free[count:]
        self._writes = bool(inner.written)
        self.order = context.order
        floats = [b for b in self._captured if b.dtype.startswith("float")]
        self._active = [b for b in floats if trace.activity.reaches([b])]
        passive = [b for b in floats if b not in self._active]
        trace.assume_invariant(lambda: not trace.activity.reaches(passive))
        self._groups: list[Any] = []
        taken = 0
        for size, shape in ((int(np.prod(b.shape)), b.shape) for b in self._active):
            own = np.arange(size).reshape(shape) if size <= _MOST_SEPARATE_ELEMENTS else 0
            self._groups.append((taken + own) % _MOST_DIRECTIONS)
            taken += np.size(own)
        self.directions = min(taken, _MOST_DIRECTIONS)
        self._steps = [_step(_array(b), seed) for seed, b in enumerate(self._active, 1)]

    @property
    def has_pushforward(self) -> bool:
        first = len(self._function.inputs) - len(self._captured)
        varied = [first - 1, *(first + self._captured.index(b) for b in self._active)]
        try:
            self._function.tangent(varied, [0, 1])
        except _core.NoDerivativeError:
            return False
        return True

    def total(self) -> Any:
        """A number that depends on each element of the differentiated data."""
        # Each has weights of its own, or an array and a copy of its first element could cancel.
        weighted = (_array(b) * irregular(b.shape, k) for k, b in enumerate(self._active, 1))
        return sum(map(np.sum, weighted))

    def __call__(self, *args: Any, offsets: Any = None) -> Array:
        """`f(*args)`, with its differentiated data moved by an offset along each direction."""
        last, returned = map(_array, inlined(self._function, self._inputs(args, offsets)))
        if self._writes:
            args[-1][...] = last
        return returned

    def tentatively(self, *args: Any, offsets: Any) -> Any:
        """As a call, at a point that `f` may reject: then it gives NaNs. It has no derivative."""
        function = self._function.tentative(_MOST_TENTATIVE_TRIPS, runs_python=False)
        _, returned, has_ended = map(_array, inlined(function, self._inputs(args, offsets)))
        return stop_gradient(np.where(has_ended, returned, np.nan))  # type: ignore[arg-type]

    def _inputs(self, args: tuple[Any, ...], offsets: Any) -> list[Buffer]:
        moved = {}
        if offsets is not None:
            for buffer, group, step in zip(self._active, self._groups, self._steps, strict=True):
                moved[buffer] = buffer_of(_array(buffer) + offsets[group] * step, step.dtype)
        inputs = [buffer_of(as_static(x, np.dtype(float))) for x in args]
        return inputs + [moved.get(buffer, buffer) for buffer in self._captured]


def _array(buffer: Buffer) -> Array:
    return array_in(buffer, buffer.shape, np.dtype(buffer.dtype), buffer.name)


def _step(data: Any, seed: int) -> Any:
    """How far an offset of one moves each element."""
    size = np.where(np.isfinite(data), np.maximum(np.abs(stop_gradient(data)), 1), 0)
    return as_static(size * irregular(data.shape, seed), data.dtype)


def _trace_once(context: RecordingContext, f: Callable[..., Any], *args: Any) -> Subroutine | None:
    try:
        return Subroutine(context, f, args)
    except UnsupportedError:  # If nothing can follow `f`, the caller's own call of it says so.
        return None


OVERRIDES[trace_once] = _trace_once

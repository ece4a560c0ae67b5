"""Going past a refusal: the call that was refused runs on real values, and has no derivative.

That is the innermost call that can. If an operator or an attribute is refused, or the arguments
have no real form, it is the call of the function around it.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyad import _core
from pyad.errors import UnsupportedError
from pyad.library.base.custom_calls import Failure, routine
from pyad.operators.nested.closures import Closures
from pyad.record.state.budget import SizeLimitError
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import Restart
from pyad.record.state.wrapping import Refused
from pyad.recording.reconstruct import Known, Reconstructor, Template
from pyad.recording.sources import SourceLine
from pyad.support import trace_rules
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing import Array, Cause, Scalar
from pyad.tracing.arrays import real_form
from pyad.tracing.concretisation import evaluate, float_buffers
from pyad.tracing.elements import is_supported
from pyad.tracing.scalars import DTYPES
from pyad.tracing.trace import current

NAME = "a refused call"
"""That of its routine in the program."""


class _Sample(NamedTuple):
    """What one real call gave, and the positions of the arrays that it changed."""

    result: Any
    written: list[int]


class _RealArguments(Closures):
    """A describer that also takes the values which pyad refuses to follow."""

    def template(self, value: Any) -> Template:
        return Known(value.original) if type(value) is Refused else super().template(value)


class Bypasses:
    """The calls that one diagnosis makes on real values."""

    def __init__(self) -> None:
        self._messages: set[str] = set()
        self._lines: set[SourceLine] = set()
        self._refusals: dict[Hashable, str] = {}
        """By its line and its function, why a call is made on real values."""
        self._impossible: set[Hashable] = set()
        self._samples: dict[Hashable, _Sample | None] = {}

    def __bool__(self) -> bool:
        return bool(self._refusals)

    def explains(self, cause: str) -> bool:
        """Whether this cause of unrolling or of recording again may lie in a refusal."""
        marks = NAME, Cause.RULE_SAMPLE, "raised UnsupportedError", "a library's object"
        return bool(self._messages) and any(mark in cause for mark in marks)

    def allow(self, error: Exception, stack: Iterable[SourceLine]) -> bool:
        """Let the calls on these lines go past `error`. Gives whether that may get further."""
        before = len(self._messages), len(self._lines)
        if isinstance(error, UnsupportedError) and not isinstance(error, SizeLimitError):
            self._messages.add(str(error))
            self._lines.update(stack)
        return before != (len(self._messages), len(self._lines))

    def resolve(
        self,
        context: RecordingContext,
        function: object,
        as_usual: Callable[[], Callable[..., Any]],
        on_cut: Callable[[Sequence[object]], None],
    ) -> Callable[..., Any]:
        """What to call for `function`. `on_cut` is given the tracers whose derivatives are lost."""
        if self._lines:
            context.locate()
        if context.place not in self._lines:
            return as_usual()
        key = context.place, trace_rules.real_name(function)

        def call(*args: Any, **kwargs: Any) -> Any:
            if key in self._refusals:
                return self._call_for_real(context, key, (function, args, kwargs), on_cut)
            try:
                return as_usual()(*args, **kwargs)
            except UnsupportedError as error:
                if str(error) not in self._messages or key in self._impossible:
                    raise
                self._refusals[key] = str(error)
            context.interrupt(Restart())  # It may have done half of its work.

        return call

    def _call_for_real(
        self,
        context: RecordingContext,
        key: Hashable,
        parts: tuple[Any, ...],
        on_cut: Callable[[Sequence[object]], None],
    ) -> Any:
        tracers: list[Any] = []

        def export(tracer: Array | Scalar) -> int:
            tracers.append(tracer)
            return len(tracers) - 1

        context.locate()
        try:
            template = _RealArguments(context, export, NAME).template(parts)
            sample = self._sample(context, key, template, tracers)
            result = _emit(context, template, tracers, sample)
        except _core.InternalError:
            raise
        except Exception:
            self._impossible.add(key)
            raise UnsupportedError(self._refusals.pop(key)) from None
        on_cut(tracers)
        return result

    def _sample(
        self, context: RecordingContext, call: Hashable, template: Template, tracers: list[Any]
    ) -> _Sample:
        """Inside a loop, it is that of a trip which was peeled for the purpose."""
        key = call, *((x.dtype, getattr(x, "dims", ())) for x in tracers)
        if context.trace.depth and (known := self._samples.setdefault(key, None)):
            return known
        before = [np.asarray(evaluate(x, Cause.RULE_SAMPLE)) for x in tracers]
        with context.untraced():
            result, after = _run(template, before)
        written = [k for k, x in enumerate(after) if x.tobytes() != before[k].tobytes()]
        was_demanded = self._samples.get(key, True) is None
        sample = self._samples[key] = _Sample(result, written)
        if was_demanded and not context.trace.depth:
            context.interrupt(Restart())  # The loop that asked for it can now be staged.
        return sample


def _run(template: Template, values: Sequence[np.ndarray]) -> tuple[Any, list[np.ndarray]]:
    """The result of the call, and the copies of `values` that it was given."""
    copies = [np.array(value) for value in values]

    def given(k: int) -> np.ndarray:
        return real_form(copies[k])

    function, args, kwargs = Reconstructor([].__getitem__, given).build(template)
    return function(*args, **kwargs), copies


def _is_numeric(value: object) -> bool:
    if type(value) is np.ndarray:
        return is_supported(value.dtype)
    return type(value) in DTYPES and not isinstance(value, int)  # An int may be a shape.


def _emit(
    context: RecordingContext, template: Template, tracers: list[Any], sample: _Sample
) -> Any:
    """The call as a routine. All that it gives but arrays and floats is taken from the sample."""
    shapes = [np.asarray(x) for x in filter(_is_numeric, leaves(sample.result))]
    specs = [(x.shape, x.dtype) for x in shapes]
    specs += [(tracers[k].shape, tracers[k].dtype) for k in sample.written]

    def run(*values: np.ndarray) -> tuple[np.ndarray, ...]:
        result, after = _run(template, values)
        found = [np.asarray(x) for x in filter(_is_numeric, leaves(result))]
        found += [after[k] for k in sample.written]
        if [(x.shape, x.dtype) for x in found] != specs:
            raise Failure
        return tuple(found)

    made = routine(NAME, run, tracers, specs, fails=(None, f"the shape that {NAME} gives"))
    # The results count as differentiated, so that whatever would refuse them still does.
    sources = [buffer for tracer in tracers for buffer in float_buffers(tracer)]
    current().activity.flows += [(array.storage.buffer, sources) for array in made]
    for k, array in zip(sample.written, made[len(shapes) :], strict=True):
        tracers[k][...] = array
    return context.hooks.new(map_leaves(sample.result, partial(_traced, iter(made))))


def _traced(made: Any, real: object) -> object:
    if not _is_numeric(real):
        return real
    array = next(made)
    if isinstance(real, np.ndarray):
        return array
    return Scalar.fixed(current(), array.element(()), type(real))

"""Record calls that have side effects. Each happens once in each call, through its journal.

An effect whose result is of a known kind (none, a random draw, a progress bar) becomes a call in
the IR, and leaves its loop staged. Any other runs while recording, and its result is guarded.
"""

from __future__ import annotations

import copy
import io
import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from pyad._core import Buffer
from pyad.errors import UnsupportedError
from pyad.record.effects.argument_copies import ArgumentCopies
from pyad.record.effects.result_guards import Expectation, Outcome, is_data, is_value, shares_memory
from pyad.record.foreign import read_set
from pyad.record.foreign.describe import Deferred, Describer
from pyad.record.foreign.reachability import require_current
from pyad.record.foreign.text import Text
from pyad.record.foreign.untraced_frames import Escape
from pyad.record.state.signals import Postponed
from pyad.recording.journal import Journal, current_journal, is_in_forward_sweep
from pyad.recording.reconstruct import Computed, Reconstructor, Template
from pyad.recording.recording import CheckSite
from pyad.support import trace_rules
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing import Array, Scalar, allocate, concrete, running
from pyad.tracing.concretisation import fixed_shape, is_ever_active
from pyad.tracing.elements import BOOL, axes, real
from pyad.tracing.registry import has_arrays
from pyad.tracing.scalars import DTYPES
from pyad.tracing.trace import unsupported

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def callback(function: Callable[..., Any], *values: Any) -> None:
    """Call ``function(*values)`` once in each forward sweep, with ordinary numbers and arrays.

    A loop around it stays a loop. `function` gets copies, must not change them, and has no
    derivative. Pass it all that it needs from the simulation: while a prep runs, the
    arguments of `f` still hold their old contents. If it changes anything that `f` reads, the
    call raises `UnsupportedError`.

    Examples
    --------
    >>> seen = []
    >>> def f(x):
    ...     pyad.callback(seen.append, x.sum())
    ...     return np.sum(x * x)
    >>> pyad.gradient(f, np.array([1.0, 2.0]))
    array([2., 4.])
    >>> seen
    [np.float64(3.0)]
    """
    function(*values)


class Handle(Deferred):
    """A placeholder for an object that an effect makes. `sample` is one like it, or None."""

    def __init__(self, sample: object) -> None:
        self.sample = sample
        self.key = object()
        self.iterable: Any = None
        """What a progress bar runs over."""
        self.is_logging = False
        """Whether entering it gives a list of what happens inside."""

    def __reduce__(self) -> NoReturn:
        raise unsupported(
            f"a copy of a {type(self.sample).__name__} that the function makes",
            "Make another in the same way, or make it outside the function.",
        )

    def template(self) -> Template:
        key = self.key
        return Computed(lambda: current_journal().handles.get(key), [])


class HandleMethod(Deferred):
    """A bound method of a handle."""

    def __init__(self, handle: Handle, name: str) -> None:
        self.handle = handle
        self.name = name

    def template(self) -> Template:
        name = self.name
        return Computed(lambda found: getattr(found, name), [self.handle.template()])


class _Arguments(Describer):
    """The builder of templates for an effect's arguments.

    With `by_value`, external objects are given as `f` now sees them, and not as they are.
    """

    by_value = False
    keeps_logs = False
    """Whether a container that `f` hasn't touched is given itself all the same."""
    in_text = False

    def __init__(self, context: RecordingContext, export: Callable[[Array | Scalar], int]) -> None:
        super().__init__(context, export)
        self.shared: list[Any] = []
        """The objects that `f` has made, and that are given themselves."""

    def opaque(self, value: object) -> Template:
        self.shared.append(value)
        return super().opaque(value)

    def template(self, value: object) -> Template:
        outer, self.in_text = self.in_text, self.in_text or type(value) is Text
        try:
            return super().template(value)
        finally:
            self.in_text = outer

    def external(self, value: object) -> Template:
        self.context.shared_memory.before_holder_use(value)
        if self.by_value and isinstance(value, trace_rules.CONTAINERS):
            if not (self.keeps_logs and self.context.external.is_untouched(value)):
                return self.container(value)
        elif self.by_value and trace_rules.is_record(value):
            Escape(self.context).expose(value)
            return self.record(value)
        return super().external(value)


class Effect:
    """A side effect: one call, with its arguments as they are at this point of the program.

    Code that `is_unknown` might change what `f` reads, and so is watched.
    """

    def __init__(
        self,
        context: RecordingContext,
        function: object,
        args: Sequence[object],
        kwargs: dict[str, Any],
        *,
        shows: bool = False,
        is_callback: bool = False,
        is_unknown: bool = False,
    ) -> None:
        context.locate()
        self.name = str(getattr(function, "__name__", getattr(function, "name", "effect")))
        self.buffers: list[Buffer] = []
        self.tracers: list[Array | Scalar] = []
        """What was copied to `buffers`. Emitting forgets them, as the program keeps this object."""
        self._orders: list[Sequence[int]] = []
        """Of their axes in memory, on which it depends whether a routine works in place."""
        self.is_active = False
        self.copies: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()
        """By position among `buffers`, the arrays given to the last call that are still alive."""
        self.holders: set[Hashable] = set()
        """See `TextTaint`. They are known once the recording has run the call."""
        self._context = weakref.ref(context)
        self._sources = context.external.sources
        self._reads = context.read_set if is_unknown else None
        self._suspect = f"`{self.name}` (called at {context.place})"
        context.may_have_written |= is_unknown or self.name.startswith("save")
        self._shows = shows
        self._error = context.trace.explain(
            f"`{self.name}` changes a value that it is given, and pyad can't follow that.",
            "Let it return its result, or keep what it changes outside the function.",
        )
        self._in_reverse = context.trace.explain(
            f"pyad can't follow `{self.name}` in the equation that a solver solves.",
            "Call it before the solver, and use its result.",
        )
        describer = self._describer = _Arguments(context, self._export)
        self._function = describer.template(function)
        describer.by_value, describer.keeps_logs = True, is_callback
        self._arguments = describer.template((args, kwargs))
        given = [*_objects_of(function, args, kwargs), *describer.shared]
        self._may_change = given if is_unknown else []
        self.shares_objects = not all(hasattr(x, "__qualname__") for x in describer.shared)
        """Whether it is given an object of the recording's own, other than a function."""
        self.has_copies = bool(describer.copied(containers=False))
        # In a staged region, one original stands for the copies of many trips.
        is_followed = is_unknown and not is_callback and not context.regions
        copied = describer.copied() if is_followed else []
        self._made, self._key = [template for _, template in copied], object()
        if copied:
            context.external.originals[self._key] = [original for original, _ in copied]
        del self._describer  # The program keeps this object, and must not keep the context.

    def emit(
        self,
        context: RecordingContext,
        routine: Callable[[Journal, Callable[..., Any], Sequence[np.ndarray]], object],
        outputs: Sequence[Buffer] = (),
    ) -> None:
        """Have `routine(journal, call, outputs)` run here. `call()` makes the call itself."""

        def run(inputs: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
            if not is_in_forward_sweep():  # An implicit derivative evaluates its residual again.
                if results:
                    raise UnsupportedError(self._in_reverse)
                return
            journal = current_journal()
            if running() and not journal.dry_run and (recorder := self._context()):
                rebuilt = self._rebuilt(journal, inputs)[1:]
                self.holders = recorder.text_taint.given(self.buffers, *rebuilt)
                if self._made:
                    recorder.external.originals[journal.position] = recorder.external.originals[
                        self._key
                    ]
            routine(journal, partial(self._call, journal, inputs), results)

        context.has_effects = True
        context.read_set.is_watched |= self._reads is not None
        context.foreign_objects.given(self._may_change)
        self.tracers.clear()
        self._may_change.clear()
        if context.is_traced:
            context.trace.call(self.name, run, self.buffers, outputs, effect=True, observer=True)
        else:
            run([], [])

    def _export(self, tracer: Array | Scalar) -> int:
        source = fixed_shape(tracer) if isinstance(tracer, Array) else tracer
        dense = allocate(source.dims, source.dtype).initialize(
            source.element(axes(len(source.dims)))
        )
        if not (self._shows or self._describer.in_text):
            self.is_active = self.is_active or is_ever_active(tracer)
        self.buffers.append(dense.storage.buffer)
        self.tracers.append(tracer)
        self._orders.append(source.layout.memory_order() if isinstance(source, Array) else ())
        return len(self.buffers) - 1

    def _rebuilt(self, journal: Journal, inputs: Sequence[np.ndarray]) -> tuple[Any, ...]:
        """A reconstructor, and the function, arguments and keywords that it has made."""
        fetch = partial(self._sources.fetch, args=journal.args, handles=journal.handles)

        def copy_of(k: int) -> np.ndarray:
            order = [*self._orders[k], *range(len(self._orders[k]), inputs[k].ndim)]
            self.copies[k] = made = inputs[k].transpose(order).copy().transpose(np.argsort(order))
            return made

        reconstructor = Reconstructor(fetch, copy_of)
        return (
            reconstructor,
            reconstructor.build(self._function),
            *reconstructor.build(self._arguments),
        )

    def _call(
        self,
        journal: Journal,
        inputs: Sequence[np.ndarray],
        swap: Callable[[Any], Any] | None = None,
    ) -> Any:
        reconstructor, function, args, kwargs = self._rebuilt(journal, inputs)
        templates = () if self._shows else (self._function, self._arguments)
        copies = ArgumentCopies(reconstructor, templates, self._error)
        call = partial(swap(function) if swap else function, *args, **kwargs)
        if self._reads is None:
            result = call()
        else:
            result = read_set.watched(journal, self._reads, self._suspect, call)
        copies.require_unchanged()
        if self._made:
            made = [reconstructor.build(template) for template in self._made]
            copies.note_survivors(journal, made, getattr(function, "__self__", None), result)
        return result


def observe(
    context: RecordingContext, function: object, args: Sequence[object], kwargs: dict[str, Any]
) -> None:
    """A call that only shows what it is given."""
    Effect(context, function, args, kwargs, shows=True).emit(context, _without_result)


def call_back(context: RecordingContext, function: object, /, *values: object) -> None:
    """What `callback` does while recording."""
    effect = Effect(context, function, values, {}, is_callback=True, is_unknown=True)
    effect.emit(context, _without_result)


def perform(
    context: RecordingContext, function: object, args: Sequence[object], kwargs: dict[str, Any]
) -> None:
    """A call of unknown code, whose result is dropped."""
    passive_effect(context, function, args, kwargs).emit(context, _without_result)


def run_now(
    context: RecordingContext,
    function: object,
    args: Sequence[object],
    kwargs: dict[str, Any],
    *,
    is_unknown: bool = True,
    is_steady: bool = True,
    is_fresh: bool = False,
) -> Any:
    """A call whose result Python needs. Later calls reuse the recording if they get the same.

    If that is data and `is_fresh`, so that nothing else holds it, `f` gets a copy for its own.
    """
    effect = passive_effect(context, function, args, kwargs, is_unknown=is_unknown)
    owner = getattr(function, "__self__", None)
    for thing in _objects_of(function, args, kwargs):
        if thing in context.external and trace_rules.is_science_object(thing):
            require_current(context, thing)
        elif thing in context.external:
            context.shared_memory.require_inputs_unwritten(thing)
        is_steady = is_steady and not (thing in context.external and shares_memory(thing))
    cause = f"it uses the result of `{effect.name}`, which pyad can't follow"
    context.abort_staging(cause)
    if context.journal.dry_run:
        context.interrupt(Postponed())
    tracers, expectation = list(effect.tracers), Expectation()
    outcomes: list[Outcome] = []
    guards = context.result_guards
    expectation.kind = guards.varying_number(effect.name)
    holds, *number = _emit_expecting(context, effect, expectation, outcomes)
    if context.is_traced:
        context.trace.evaluator()
    result, error = outcome = outcomes[0]
    outcomes[0] = Outcome(None)  # The program keeps the list.
    is_fresh = is_fresh and is_data(result)
    may_hold_copies = effect.has_copies and not (is_fresh or is_value(result))
    if effect.shares_objects or may_hold_copies or id(result) in context.journal.copies:
        is_steady = False
    guards.note_type(effect.name, result)
    if is_steady and context.is_traced and guards.expect(expectation, outcome):
        context.trace.check(holds, f"what `{effect.name}` gives")
        if not (is_fresh or is_value(result)):
            guards.share(expectation, result, cause)
    else:
        context.mark_uncacheable(cause)
    if error is not None:
        raise error
    if isinstance(result, io.IOBase):
        # Collected in the context's cycles, a file that `f` leaves open would lose its buffer.
        weakref.finalize(context, id, result)
    if id(result) not in context.journal.copies:  # An original has its derivative still.
        context.text_taint.taken(result, effect.holders, effect.buffers)
        context.text_taint.parsed(result, (args, kwargs))
    if number and expectation.takes(result):
        return Scalar.fixed(context.trace, number[0], type(result))
    if is_fresh:
        own = copy.deepcopy(result)
        return context.hooks.result(own) if has_arrays(own) else own
    found = context.external.root(result, f"the result of {effect.name}")
    if type(result) not in trace_rules.ATOMS and isinstance(owner, type | types.ModuleType | None):
        context.shared_memory.add_result(result, found, effect.copies, tracers)
    return found


run_once = partial(run_now, is_steady=False)
"""The same, for a result that is new in each call."""


def inquire(
    context: RecordingContext, function: Any, args: Sequence[object], kwargs: dict[str, Any]
) -> Any:
    """A question about the world, which changes nothing, and so may also be asked while recording.

    The program asks it again at this point, so a loop around it stays staged.
    """
    context.locate()
    exactly = partial(run_now, context, function, args, kwargs, is_unknown=False)
    may_be_outdated = context.may_have_written and not context.regions
    is_speculating = context.is_traced and context.speculation.stages
    if may_be_outdated or not (is_speculating and context.result_guards.is_worth_trying()):
        return exactly()
    real_args, real_kwargs = map_leaves((args, kwargs), partial(_real, context))
    try:
        with context.untraced():
            answer = function(*real_args, **real_kwargs)
    except Exception:
        return exactly()
    cause = f"`{function.__name__}` gives {answer!r}"
    if (
        not is_value(answer)
        or CheckSite(context.place, cause) in context.speculation.unstaged_checks
    ):
        return exactly()
    expectation = Expectation()
    context.result_guards.expect(expectation, Outcome(answer))
    effect = Effect(context, function, real_args, real_kwargs, shows=True)
    (holds,) = _emit_expecting(context, effect, expectation, [Outcome(None)])
    context.trace.check(holds, cause)
    return answer


def _real(context: RecordingContext, value: object) -> Any:
    return concrete(context.hooks.plain(value), "it is part of a question about the system")


def _emit_expecting(
    context: RecordingContext, effect: Effect, expectation: Expectation, first: list[Outcome]
) -> list[Any]:
    """Gives whether the outcome is as expected, and then any number that the program takes in.

    If `first` is empty, the first run fills it.
    """

    def routine(journal: Journal, call: Callable[[], Any], outputs: Sequence[np.ndarray]) -> None:
        try:
            outcome = Outcome(None if journal.dry_run else journal.once(call))
        except Exception as error:  # It is raised in `f`, which may catch it.
            outcome = Outcome(None, error)
        if not first:
            first.append(outcome)
        if outputs:
            outputs[0][...] = journal.dry_run or expectation.is_met(journal, outcome)
        for number in outputs[1:]:
            number[...] = outcome.result if expectation.takes(outcome.result) else 0

    context.uses_results = True
    if not context.is_traced:
        effect.emit(context, routine)
        return [None]
    dtypes = [BOOL, DTYPES[expectation.kind]] if expectation.kind else [BOOL]
    outputs = [allocate((), dtype) for dtype in dtypes]
    effect.emit(context, routine, [output.storage.buffer for output in outputs])
    return [real(output.element(())) for output in outputs]


def make(
    context: RecordingContext,
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: dict[str, Any],
    *,
    harmless: bool,
) -> Handle:
    """A call that makes an object for later effects. A `harmless` one may run at any time."""

    def placeholder(value: object) -> Any:
        return value.sample if type(value) is Handle else placeholder_for(value, exact=False)

    options = {name: placeholder(value) for name, value in kwargs.items()}
    handle = Handle(function(*map(placeholder, args), **options) if harmless else None)
    key, handle.is_logging = handle.key, kwargs.get("record") is True

    def routine(journal: Journal, call: Callable[[], Any], _: object) -> None:
        if harmless or not journal.dry_run:
            journal.handles[key] = call() if journal.dry_run else journal.once(call)

    Effect(context, function, args, kwargs, shows=True).emit(context, routine)
    return handle


def _objects_of(function: object, args: Sequence[object], kwargs: dict[str, Any]) -> list[Any]:
    return leaves((function, getattr(function, "__self__", None), args, kwargs))


def _without_result(journal: Journal, call: Callable[[], Any], _: object) -> None:
    def discard() -> None:
        call()

    if not journal.dry_run:
        journal.once(discard)


def passive_effect(
    context: RecordingContext,
    function: object,
    args: Sequence[object],
    kwargs: dict[str, Any],
    *,
    is_unknown: bool = True,
) -> Effect:
    """An effect that may be given no differentiated data."""
    effect = Effect(context, function, args, kwargs, is_unknown=is_unknown)
    if effect.is_active:
        name = _name_of(context, function)
        raise context.refusal(
            f"Differentiated data reaches `{name}`, which pyad can't follow.",
            "Give it a twin in Python with pyad.substitute, or a rule with @pyad.rule. If it only "
            "looks at the data, call it through pyad.callback, or pass it "
            "pyad.stop_gradient(value).",
        )
    return effect


def _name_of(context: RecordingContext, function: object) -> str:
    """Its real name. One that has none, as a ctypes function may not, goes by its variable."""
    if type(function) is HandleMethod:
        return function.name
    name, external = trace_rules.real_name(function), context.external
    if hasattr(function, "__name__") or function not in external:
        return name
    return external.label(external.source_of(function)) or name


def placeholder_for(value: Any, *, exact: bool = True) -> Any:
    """A real value that gives a draw the same shape. Ints may be sizes, so they are `exact`."""
    if type(value) in (tuple, list):
        return type(value)(placeholder_for(member, exact=exact) for member in value)
    if isinstance(value, Array):
        ones = np.ones(fixed_shape(value).shape, value.dtype)
        return ones / ones.size if value.dtype.kind == "f" else ones  # so that it can be `p=`
    if isinstance(value, Scalar):
        is_size = exact and value.dtype.kind != "f"
        return concrete(value, "the size of a random draw") if is_size else value.pytype(1)
    return value

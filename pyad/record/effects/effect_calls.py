"""Record calls that have side effects. Each happens once in each call, through its journal.

An effect whose result is of a known kind (none, a random draw, a progress bar) becomes a call in
the IR, and leaves its loop staged. Any other runs while recording, and its result is guarded.
"""

from __future__ import annotations

import copy
import io
import types
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from pyad.record.effects.effect import Effect, objects_of
from pyad.record.effects.result_guards import Expectation, Outcome, is_data, is_value, shares_memory
from pyad.record.foreign.describe import Deferred
from pyad.record.foreign.reachability import require_current
from pyad.record.state.signals import Postponed
from pyad.recording.journal import Journal, current_journal
from pyad.recording.reconstruct import Computed, Template
from pyad.recording.recording import CheckSite
from pyad.support import trace_rules
from pyad.support.pytree import map_leaves
from pyad.tracing import Array, Scalar, allocate, concrete
from pyad.tracing.concretisation import fixed_shape
from pyad.tracing.elements import BOOL, real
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
    for thing in objects_of(function, args, kwargs):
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

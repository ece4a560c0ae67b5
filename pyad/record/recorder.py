"""The recorder: it traces `f` until a recording holds, and learns from each check that fails."""

import contextlib
import sys
import types
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from pyad import _core
from pyad.errors import PyadError, UnsupportedError
from pyad.record.control_flow.aliases import Aliases
from pyad.record.control_flow.array_identity import ArrayIdentities
from pyad.record.effects.error_state import ErrorState
from pyad.record.effects.result_guards import ResultGuards
from pyad.record.foreign.foreign_objects import ForeignObjects
from pyad.record.foreign.read_set import ReadSet
from pyad.record.foreign.shared_memory import SharedMemory
from pyad.record.foreign.text_taint import TextTaint
from pyad.record.hooks import Hooks
from pyad.record.lock import RECORDING
from pyad.record.outputs import finish
from pyad.record.python.callees import Callees
from pyad.record.python.library_source import LibrarySource
from pyad.record.state.budget import SizeLimitError
from pyad.record.state.context import RecordingContext, set_profile
from pyad.record.state.inputs import AliasGroups
from pyad.record.state.lines import is_users_frame
from pyad.record.state.signals import Postponed, Restart
from pyad.record.state.stand_ins import StandIn
from pyad.record.state.undo_log import Slot
from pyad.record.state.wrapping import Refused
from pyad.record.subclasses.protocol import Subclasses
from pyad.record.tracebacks import keep_users_frames
from pyad.recording.journal import Journal
from pyad.recording.reconstruct import Target
from pyad.recording.recording import Check, CheckSite, Recording, Request, SpeculationLog
from pyad.recording.sources import NO_PARENT, Accessor
from pyad.support.interrupts import with_cleanup
from pyad.support.pytree import Path, members
from pyad.tracing import Array, Cause, CheckFailed
from pyad.tracing.subclass_arrays import SubclassArray, as_plain
from pyad.tracing.trace import escaped
from pyad.wrappers import Constant, unwrap

_T = TypeVar("_T")
_MOST_FAILURES = 50
_MOST_WORK_TO_FORESEE = 1e8  # operations, at about a nanosecond each
_FRAMES_FOR_EACH = 8  # The hooks' frames for each one of the user's, with some to spare.

_CONTEXT: ContextVar[RecordingContext] = ContextVar("pyad_context")


def record(
    request: Request, args: Sequence[Any], speculation: SpeculationLog, journal: Journal | None
) -> Recording | None:
    """Record `request.f` at `args`, and leave them and all else as they were.

    With no `journal` this prepares, so no effect happens, and the result is None if `f` can't get
    on without one. If `f` raises for these arguments, and that is noticed, so does this.
    """
    journal = journal or Journal(args, dry_run=True)
    alias_groups = AliasGroups()
    failure: Check | Exception | None = None
    while True:
        try:
            return _trace(request, args, speculation, journal, alias_groups)
        except Restart:
            continue
        except Postponed:
            return None
        except CheckFailed as failed:
            failure = failed.check
        except SizeLimitError as error:
            if isinstance(failure, Exception):  # It is only unrolling to get past that.
                speculation.stages = True
                raise _cannot_follow(failure) from failure
            raise UnsupportedError(*error.args) from None
        except UnsupportedError:
            if not (speculation.has_guessed_bound and speculation.guesses_bounds):
                raise
            speculation.guesses_bounds = False  # A fixed length can do more than a run-time one.
            continue
        except (PyadError, _core.InternalError):
            raise
        except Exception as error:
            if isinstance(error, RecursionError) and _CONTEXT.get(None) is not None:
                raise  # Or each level of a recursion through pyad would replay all the others.
            failure = error
        try:
            _learn(request, args, speculation, journal, failure)
        except Postponed:
            return None


def resolve(
    request: Request,
    args: Sequence[Any],
    speculation: SpeculationLog,
    journal: Journal,
    recording: Recording,
    status: int | Exception,
) -> None:
    """After a failed forward sweep, raise what `f` would, or return for another recording."""
    if isinstance(status, PyadError):
        raise status
    if isinstance(status, int):
        _learn(request, args, speculation, journal, recording.checks[status])
        return
    _replay(request, args, speculation, journal)
    raise UnsupportedError(
        f"A call that the function makes raised {status!r}, and the function catches that. "
        "pyad can't follow it.\nCatch the exception inside a function given to pyad.callback."
    ) from status


def follow(function: object) -> Any:
    """What the function that is being recorded would call, where its source calls `function`."""
    return _CONTEXT.get().hooks.call(function)


def _learn(
    request: Request,
    args: Sequence[Any],
    speculation: SpeculationLog,
    journal: Journal,
    failure: Check | Exception,
) -> None:
    """Let `f` raise, or else make sure that the next recording gets further."""
    if isinstance(failure, Exception):
        journal.failures[None] += 1
        _replay(request, args, speculation, journal)
        if not speculation.stages:
            speculation.stages = True
            raise _cannot_follow(failure) from failure
        speculation.stages = False
        return
    site = CheckSite(failure.place, failure.cause)
    if site in speculation.guesses:
        speculation.wrong_guesses[site.place] = speculation.wrong_guesses.get(site.place, 0) + 1
        return
    if failure.token is not None:
        speculation.polyfilled.add(failure.token)
        return
    journal.failures[site] += 1
    speculation.misses[failure.place] += 1
    if failure.is_error:
        _replay(request, args, speculation, journal)
    if failure.refusal is not None:
        error, message = failure.refusal
        raise error(message)
    if journal.failures.total() > _MOST_FAILURES:
        raise UnsupportedError(
            f"The function behaves differently each time that it is recorded ({failure.cause}).\n"
            f'  File "{failure.place.file}", line {failure.place.line}\n'
            "Make it depend only on its arguments and on state that it reads in Python."
        )
    if failure.cause is Cause.OUTGROWN:
        speculation.room *= 8
    elif failure.cause is Cause.MISSED_ENTRY:
        speculation.pattern_misses = max(speculation.pattern_misses, journal.failures[site])
    else:
        speculation.eager = True
        speculation.unstaged_checks.add(site)
        if journal.failures[site] > 1:
            speculation.unsteady_guards.add(site)


def _trace(
    request: Request,
    args: Sequence[Any],
    speculation: SpeculationLog,
    journal: Journal,
    alias_groups: AliasGroups,
) -> Recording:
    context = RecordingContext(request, speculation, journal, alias_groups, traced=True)

    def trace() -> Recording:
        with context.trace:
            values, wrt, under_outputs = _enter(context, args)
            returned = _call(context, values)
            if context.observer:
                returned = context.observer.returned(context, returned)
            context.guesses.verify()
            refusal = _refusal_of_examples(context)
            recording = finish(context, values, returned, wrt, under_outputs)
            recording.refusal_of_examples = refusal
            return recording

    try:
        return _run(context, trace)
    except Postponed:
        speculation.postponed_at = context.place
        raise


def _refusal_of_examples(context: RecordingContext) -> Check | None:
    """While preparing: the refusal that a call with these very arguments would meet, if any.

    Examples may be placeholders, on which `f` could fail or never end. So this runs only a short
    program of fixed length, and ignores whatever else goes wrong.
    """
    trace, staging = context.trace, context.staging
    may_run = context.journal.dry_run and staging.has_fixed_trips and not context.has_effects
    if staging.refused_arms and may_run and trace.pending_work <= _MOST_WORK_TO_FORESEE:
        try:
            with contextlib.suppress(Exception):
                trace.evaluator()
        except CheckFailed as failed:
            trace.interruption = None
            if message := staging.refused_arms.get(CheckSite(*failed.check[:2])):
                return failed.check._replace(cause=message)
    return None


def _replay(
    request: Request, args: Sequence[Any], speculation: SpeculationLog, journal: Journal
) -> None:
    """Run `f` on ordinary copies, for the sake of what it raises."""
    context = RecordingContext(request, speculation, journal, AliasGroups(), traced=False)
    try:
        _run(context, lambda: _call(context, _arguments(context, args)))
    except Exception as error:
        for require_unchanged in journal.watches:  # A store that went to a copy may be the cause.
            require_unchanged()
        keep_users_frames(error)
        raise


def _attach_subsystems(context: RecordingContext) -> None:
    context.aliases = Aliases(context)
    context.identities = ArrayIdentities(context)
    context.read_set = ReadSet(context.external.sources)
    context.text_taint = TextTaint(context)
    context.shared_memory = SharedMemory(context)
    context.foreign_objects = ForeignObjects(context)
    context.result_guards = ResultGuards(context)
    context.error_state = ErrorState(context)
    context.library_source = context.trace.source = LibrarySource(context)
    context.subclasses = context.trace.subclasses = Subclasses(context)
    context.trace.callees = Callees(context)
    context.hooks = context.definitions.hooks_cell.cell_contents = Hooks(context)


def _run(context: RecordingContext, job: Callable[[], _T]) -> _T:
    """Give `job()`, with the context at work. Wherever Ctrl-C lands, it leaves nothing behind."""
    _attach_subsystems(context)
    code = getattr(context.function, "__code__", None)
    if code is not None:
        context.trace.at(code.co_filename, code.co_firstlineno)
    journal, outer, profile = context.journal, context.journal.untraced, sys.getprofile()

    def start() -> _T:
        journal.untraced = context.untraced
        if _CONTEXT.get(None) is None and limit <= 1000:
            sys.setrecursionlimit(limit * _FRAMES_FOR_EACH)
        _CONTEXT.set(context)
        return job()

    def clean() -> None:
        if sys.getprofile() is not profile:
            set_profile(profile)
        context.external.restore()
        context.definitions.hooks_cell.cell_contents = _Finished()
        journal.untraced = outer
        sys.setrecursionlimit(limit)

    with RECORDING, journal:
        limit = sys.getrecursionlimit()
        return with_cleanup(lambda: copy_context().run(start), clean)


class _Finished:
    """The hooks of code that has outlived its context."""

    def finishing(self) -> None:
        raise GeneratorExit  # A generator that was left halfway is being collected.

    caught = finishing

    def __getattr__(self, name: str) -> Any:
        raise escaped()


def _call(context: RecordingContext, values: list[Any]) -> Any:
    if context.request.f is None:
        *values, function = values
    else:
        function = context.external.root(
            context.function, getattr(context.function, "__name__", "f")
        )
    try:
        return context.request.convention.call(function, values, context.hooks.call)
    finally:
        context.resume_interruption()


def _argument_source(context: RecordingContext, position: int) -> int:
    f = getattr(context.function, "func", context.function)
    code, skipped = getattr(f, "__code__", None), len(getattr(context.function, "args", ()))
    names = code.co_varnames[: code.co_argcount] if code else ()
    names = names[skipped + isinstance(f, types.MethodType) :]
    label = names[position] if position < len(names) else f"argument {position}"
    trailing, count = context.request.convention.names, len(context.journal.args)
    if 0 <= (k := position + len(trailing) + (context.request.f is None) - count) < len(trailing):
        label = trailing[k]
    elif k == len(trailing):  # The function itself comes last.
        label = getattr(f, "__name__", "f")
    return context.external.source(Accessor.ARGUMENT, NO_PARENT, position, label)


def _arguments(context: RecordingContext, args: Sequence[Any]) -> list[Any]:
    if context.request.f is None:
        context.external.sources.callee = len(args) - 1
    return [
        context.external.wrap(unwrap(a), _argument_source(context, k)) for k, a in enumerate(args)
    ]


def _enter(context: RecordingContext, args: Sequence[Any]) -> tuple[list[Any], list[int], set[int]]:
    """Take in the arguments. Gives them, the inputs of `wrt`, and the ids of output containers."""
    request, inputs, external = context.request, context.inputs, context.external
    inputs.constants = {k for k, arg in enumerate(args) if isinstance(arg, Constant)}
    leaves = [(position, path) for position, path in request.wrt if position != "return"]
    sources = [_planned_source(context, args, *leaf) for leaf in leaves]
    params = [
        external.source(Accessor.OBJECT, NO_PARENT, p, f"parameter {k}")
        for k, p in enumerate(request.params)
    ]
    inputs.active, inputs.params = {*sources, *params}, set(params)
    for source, param in zip(params, request.params, strict=True):
        inputs.array(param, source)
        inputs.param_by_id[id(param)] = source

    values = _arguments(context, args)
    wrt = []
    for (position, path), source in zip(leaves, sources, strict=True):
        _reach(context, values[position], path)
        if source not in inputs.arrays and source not in inputs.scalars:
            # An earlier path in `wrt` leads through the same container, and gets all the partials.
            external.wrap(external.sources.fetch(source, args), source)
        if type(external.objects.get(source)) is SubclassArray:
            source = external.plain_source(source)
        wrt.append((inputs.arrays.get(source) or inputs.scalars[source]).input)
    wrt += [inputs.arrays[source].input for source in params]

    under_outputs: set[int] = set()
    for output in request.outputs:
        if output != "return":
            _mark_output(context, values[output], under_outputs)
    return values, wrt, under_outputs


def _planned_source(
    context: RecordingContext, args: Sequence[Any], position: int, path: Path
) -> int:
    """The source that the leaf at `path` is going to have."""
    external, value, source = (
        context.external,
        unwrap(args[position]),
        _argument_source(context, position),
    )
    for step in path:
        external.differentiated.add(id(value))
        label, access = external.label(source), Accessor.ITEM
        if step.kind == "part":
            access = Accessor.CALL
        elif step.kind == "attribute" and _is_slot(value, step.key):
            access = Accessor.ATTRIBUTE
        elif step.kind == "attribute":
            source, access = (
                external.source(Accessor.ATTRIBUTE, source, "__dict__", label),
                Accessor.DICT_ITEM,
            )
        elif isinstance(value, dict):
            access = Accessor.DICT_ITEM
        source, value = (
            external.source(access, source, step.key, f"{label}{step}"),
            step.take(value),
        )
    return source


def _is_slot(value: object, name: str) -> bool:
    return name not in getattr(value, "__dict__", ())


def _member(context: RecordingContext, value: Any, kind: str, key: Any) -> Any:
    if kind == "part":
        return key(value)
    if kind == "attribute":
        namespace = context.external.namespace(value)
        if namespace is None or key not in namespace:
            return context.external.read(Slot(Target.ATTRIBUTE, value, key))
        value = namespace
    if isinstance(value, dict):
        return context.external.read(Slot(Target.DICT_ITEM, value, key))
    if isinstance(value, list):
        context.external.open(value)
    return (list if isinstance(value, list) else tuple).__getitem__(value, key)


def _reach(context: RecordingContext, value: object, path: Path) -> None:
    """Wrap all along `path`, before `f` can come to it by another way."""
    for step in path:
        value = _member(context, value, *step)


def _mark_output(context: RecordingContext, value: object, containers: set[int]) -> None:
    if type(value) is Refused:
        value.refuse()
    if isinstance(value, Array | SubclassArray):
        if imported := context.inputs.imported(as_plain(value)):
            imported.is_output = True
        if type(value) is SubclassArray and id(value) not in containers:
            containers.add(id(value))
            _mark_output(context, context.subclasses.attributes_of(value), containers)
    elif id(value) not in containers and (inside := members(value)) is not None:
        containers.add(id(value.as_output() if isinstance(value, StandIn) else value))
        if namespace := context.external.namespace(value):
            containers.add(id(namespace))
        for step, _ in inside:
            _mark_output(context, _member(context, value, *step), containers)


def _cannot_follow(error: Exception) -> UnsupportedError:
    """For an exception that `f` raises on tracers, and not on ordinary values."""
    place, traceback = "", error.__traceback__
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if is_users_frame(code):
            place = f'\n  File "{code.co_filename}", line {traceback.tb_lineno}'
        traceback = traceback.tb_next
    return UnsupportedError(
        f"pyad can't follow an operation, which on its stand-in values raised {error!r}.{place}\n"
        "Write it with plain NumPy operations, or move it into a function with a @pyad.rule."
    )

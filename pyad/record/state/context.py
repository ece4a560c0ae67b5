"""The recording context: the state of one run of the user's function under the hooks.

A run with a trace records. A run without one is a *replay*: the same hooks on ordinary values
(copies of the external arrays), which is how an exception of `f` comes to be raised by `f` itself.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar
from weakref import WeakSet

from pyad._core import Block, Expr
from pyad.errors import MutationError, UnsupportedError
from pyad.record.state.budget import Budget
from pyad.record.state.external import ExternalState
from pyad.record.state.guesses import Guesses
from pyad.record.state.inputs import AliasGroups, Inputs
from pyad.record.state.lines import LineFinder, callers_of
from pyad.record.state.observer import Observer
from pyad.record.state.sharing import Sharing
from pyad.record.state.signals import Restart
from pyad.record.state.staging import GIVE_UP, Staging
from pyad.record.state.undo_log import Mark, Region, Slot, UndoLog
from pyad.record.syntax import Site, is_rewritten
from pyad.recording.call_paths import CallPaths
from pyad.recording.journal import Journal
from pyad.recording.recording import Check, CheckSite, Request, SpeculationLog
from pyad.recording.sources import SourceLine
from pyad.support.ownership import is_science_file, is_users_class
from pyad.support.rule_table import Substitute
from pyad.tracing import Array, Trace
from pyad.wrappers import unwrap

if TYPE_CHECKING:
    from pyad.record.control_flow.aliases import Aliases
    from pyad.record.control_flow.array_identity import ArrayIdentities
    from pyad.record.effects.error_state import ErrorState
    from pyad.record.effects.result_guards import ResultGuards
    from pyad.record.foreign.foreign_objects import ForeignObjects
    from pyad.record.foreign.read_set import ReadSet
    from pyad.record.foreign.shared_memory import SharedMemory
    from pyad.record.foreign.text_taint import TextTaint
    from pyad.record.hooks import Hooks
    from pyad.record.python.library_source import LibrarySource
    from pyad.record.subclasses.protocol import Subclasses

_T = TypeVar("_T")


class _Trace(Trace):
    """A trace that does without the checks which have proved too strict."""

    def __init__(
        self, name: str, speculation: SpeculationLog, mark_uncacheable: Callable[[str], None]
    ) -> None:
        super().__init__(name, eager=speculation.eager)
        self._unstaged, self._unsteady = speculation.unstaged_checks, speculation.unsteady_guards
        self._mark_uncacheable = mark_uncacheable
        self.call_paths: CallPaths | None = None
        self.on_line: Callable[[SourceLine], None] | None = None

    def at(self, file: str, line: int) -> None:
        if not is_science_file(file):  # The user's call of it stays the place.
            super().at(file, line)
            if self.on_line is not None:
                self.on_line(self.place)
            if self.call_paths is not None:
                callers = callers_of(sys._getframe())
                self.builder.at(self.call_paths.numbered(self.place, callers), line)

    def guard(self, condition: Expr, cause: str) -> None:
        if CheckSite(self.place, cause) in self._unsteady:
            self._mark_uncacheable(f"{cause}, and rounding decides that value")
        else:
            super().guard(condition, cause)

    def would_unroll(self, cause: str) -> bool:
        return self.depth > 0 and CheckSite(self.place, cause) in self._unstaged

    def check(self, condition: Expr, cause: str, error: type[Exception] | None = None) -> None:
        if self.would_unroll(cause):
            self.need_concrete(condition, self.depth, cause, "what is assumed here does not hold: ")
        super().check(condition, cause, error)


def is_library_calling() -> bool:
    """Whether the code that is being followed is a library's, and not a callback of the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_rewritten(frame.f_code):
        frame = frame.f_back
    return frame is not None and is_science_file(frame.f_code.co_filename)


@contextmanager
def profiling(function: Any) -> Iterator[None]:
    """Set this thread's profile function for a while."""
    previous: Any = sys.getprofile()
    sys.setprofile(function)
    try:
        yield
    finally:
        set_profile(previous)


def set_profile(profile: Any) -> None:
    """Put back what `sys.getprofile` gave."""
    if profile is None or callable(profile):
        sys.setprofile(profile)
    else:
        profile.enable()  # cProfile


@dataclass
class Definitions:
    """The functions and classes of one run: those rewritten for it, and those that `f` defines."""

    hooks_cell: CellType = field(default_factory=CellType)
    """Where all its rewritten code finds the hooks."""
    hooked: dict[FunctionType, Callable[..., Any]] = field(default_factory=dict)
    """The hooked function that stands for each external one."""
    inner: WeakSet[Any] = field(default_factory=WeakSet)
    """The hooked functions, and the classes that `f` has defined."""
    unhooked: set[CodeType] = field(default_factory=set)
    """The code that runs with no hooks, but with wrapped cells."""
    memoized: set[Hashable] = field(default_factory=set)
    """The calls that have filled the caches which `f` has made."""


class RecordingContext:
    """The tracing context: the state that the hooks share during one run of the user's function."""

    # The subsystems of the layers above, which `recorder.py` attaches.
    hooks: Hooks
    library_source: LibrarySource
    subclasses: Subclasses
    aliases: Aliases
    identities: ArrayIdentities
    read_set: ReadSet
    text_taint: TextTaint
    shared_memory: SharedMemory
    foreign_objects: ForeignObjects
    result_guards: ResultGuards
    error_state: ErrorState

    def __init__(
        self,
        request: Request,
        speculation: SpeculationLog,
        journal: Journal,
        alias_groups: AliasGroups,
        *,
        traced: bool,
    ) -> None:
        self.request = request
        self.function = unwrap(journal.args[-1]) if request.f is None else request.f
        self.speculation = speculation
        self.journal = journal
        self.is_traced = traced
        self.trace = _Trace(
            getattr(self.function, "__name__", "f"), speculation, self.mark_uncacheable
        )
        self.call_paths = CallPaths()
        if request.tracks_calls:
            self.trace.call_paths = self.call_paths
        self.undo_log = UndoLog()
        self.regions = self.undo_log.regions
        self.staging = Staging(speculation, self.regions)
        self.guesses = self.trace.guesser = Guesses(self.trace, speculation, self.regions)
        self.inputs = Inputs(self, alias_groups)
        self.external = ExternalState(self, alias_groups.sources)
        self.definitions = Definitions()
        self._lines = LineFinder(self.definitions.unhooked)
        self._users_classes: dict[type, bool] = {}
        self.uncacheable: Check | None = None
        self.has_effects = False
        self.uses_results = False
        self.reads_clock = False
        self.may_have_written = False
        """Whether an effect so far may have made or changed a file."""
        self.is_in_solver = False
        """Whether a polyfill is running, which calls the user's function as often as it likes."""
        self.substitutes: list[Substitute] = []
        """Those whose replacements are running, and may call their originals."""
        self.order = request.order
        """The order of the derivatives that are taken of the code that is being traced."""
        self.sharing: list[Sharing] = []
        """A watch for each `vmap` whose member is running, outermost first."""
        self.mpi_calls = 0
        self._plugin_states: dict[Callable[..., Any], Any] = {}
        self.interruption: BaseException | None = None
        self.budget = Budget(self)
        self.trace.on_access = self._on_access
        self.observer: Observer | None = request.observer if traced else None
        if self.observer:
            self.observer.start(self)
            self.trace.on_line = partial(self.observer.visit, self)

    def state_of(self, make: Callable[[RecordingContext], _T]) -> _T:
        """A plug-in's state for this run: `make(self)`, made when it is first asked for."""
        if make not in self._plugin_states:
            self._plugin_states[make] = make(self)
        state: _T = self._plugin_states[make]
        return state

    # Where the user's code is

    @property
    def place(self) -> SourceLine:
        """The line that was last located."""
        return self.trace.place

    def locate(self) -> None:
        """Tell the trace which of the user's lines is running."""
        place, trace = self._lines.innermost(sys._getframe(1)), self.trace
        if place is not None and (place != (trace.file, trace.line) or trace.call_paths):
            trace.at(*place)

    def refusal(self, cause: str, way_out: str) -> UnsupportedError:
        """An error at the user's present line."""
        self.locate()
        return UnsupportedError(self.trace.explain(cause, way_out))

    def is_users_class(self, kind: type) -> bool:
        """Whether the user's code made `kind`."""
        if kind not in self._users_classes:
            self._users_classes[kind] = is_users_class(kind)
        return self._users_classes[kind]

    def is_external_class(self, kind: type) -> bool:
        """Whether `kind` is the user's, and older than the call."""
        return self.is_users_class(kind) and kind not in self.definitions.inner

    @contextmanager
    def untraced(self) -> Iterator[None]:
        """Run code that is no part of the recording, and must see none of it."""
        with profiling(None), self.external.restored():
            yield

    # Giving up, in part or whole

    def interrupt(self, signal: BaseException) -> NoReturn:
        """Raise `signal`, and remember it in case code behind the hooks swallows it."""
        self.interruption = signal
        raise signal

    def resume_interruption(self) -> None:
        """Raise the signal that was swallowed, if any was."""
        if (signal := self.interruption or self.trace.interruption) is not None:
            raise signal

    def restart_with(
        self, site: Site, reason: str, *, final: bool = False, also: Iterable[Site] = ()
    ) -> NoReturn:
        """What `site` staged has proved unsound: record again, and be more careful there.

        The sites in `also` have the same fault, and would each cost a restart of its own.
        """
        self.locate()
        for other in set(also) - {site}:
            self.staging.count_restart(other, f"{reason} (at {self.place})", final)
        if self.staging.count_restart(site, f"{reason} (at {self.place})", final) > GIVE_UP + 1:
            raise self.refusal(f"pyad can't follow this: {reason}.", "Copy the value explicitly.")
        self.interrupt(Restart())

    def abort_staging(self, cause: str, thing: object = None) -> None:
        """Give up the regions that `thing` is older than, before something that can't be undone."""
        if regions := self.undo_log.regions_since(thing):
            self.locate()
            self.trace.need_concrete(thing, regions[0].depth, cause)

    def mark_uncacheable(self, cause: str) -> None:
        """The recording depends on something that no guard can watch."""
        if self.uncacheable is None:
            self.locate()
            self.uncacheable = Check(self.place, cause, is_error=False)

    # Regions

    @contextmanager
    def region(
        self, site: Site, mark: Mark, *, is_loop: bool = False, trips: int | None = None
    ) -> Iterator[Block]:
        """Trace the user's code into a detached block."""
        with self.trace.region() as block:
            self.regions.append(Region(site, self.trace.depth, mark.clock, is_loop, trips))
            try:
                yield block
                self.resume_interruption()
                if any(generator.gi_suspended for generator in self.regions[-1].generators):
                    cause = "it leaves a generator halfway, which may have to clean up"
                    self.trace.need_concrete(site, self.trace.depth, cause)
            finally:
                self.regions.pop()

    # Stores

    def store(self, slot: Slot, value: object) -> None:
        """Change an item, an attribute or a cell."""
        if self.regions:
            self.external.install(slot)
        if self.external.peek(slot) is not value or self.external.is_unread(slot):
            self.before_change(slot.owner)
            self.external.before_store(slot)
            self.undo_log.store(slot, value)

    def before_reshaping(self, container: object, cause: str) -> None:
        """A container is about to change in a way that no slot describes."""
        self.abort_staging(cause, container)
        self.before_change(container)
        self.external.open(container)

    def before_change(self, container: object) -> None:
        """Refuse a change to a Constant, to what members share, and to what a site has copied."""
        source = self.external.source_by_id.get(id(container))
        if source is not None and self.inputs.is_constant(source):
            self.locate()
            label = self.external.label(source)
            cause = f"The function changes `{label}`, which was passed as Constant."
            raise MutationError(self.trace.explain(cause, "Pass it without the wrapper."))
        for sharing in self.sharing:
            self.locate()
            sharing.before_change(container)
        for region in self.undo_log.regions_since(container) if self.sharing else ():
            if region.is_batch:
                self.trace.need_concrete(
                    container, region.depth, "it changes an object from outside"
                )
        if id(container) in self.undo_log.frozen:
            site = self.undo_log.frozen[id(container)][1]
            self.restart_with(site, "an object that it rebinds is also changed in place")

    def _on_access(self, array: Array, is_write: bool) -> None:
        if is_write:
            self.inputs.before_write(array.storage)
            for sharing in self.sharing:
                sharing.before_write(array.storage)
        if array.storage.is_external:
            self.inputs.use(array.storage)
        self.shared_memory.before_tracer_use(array.storage)
        self.aliases.access(array, is_write)
        if self.budget.unrolling:
            self.budget.access(array)
        if self.definitions.unhooked and not self.aliases.clock % 1024:
            self.budget.step()

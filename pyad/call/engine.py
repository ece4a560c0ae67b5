"""Finds the variant that holds for a call, and records a new one when none does."""

import contextlib
import copy
import dataclasses
import threading
import warnings
from collections import deque
from collections.abc import Callable, Hashable
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyad import _core
from pyad.call._fast import Binding, Dispatcher, Runner
from pyad.call.containers import replacing
from pyad.call.matrices import Assembly
from pyad.call.plans import DERIVATIVE, Plan
from pyad.call.selection import place_of
from pyad.call.signature import Form, differences, form_of, ints_as_floats
from pyad.call.task import Task, unwrapped
from pyad.call.trees import Tree
from pyad.call.variant import Variant
from pyad.errors import PreparationMismatchError, UnsupportedError
from pyad.record import record, resolve
from pyad.record.journal import Journal
from pyad.record.recording import Lessons
from pyad.structure import Path

MAX_VARIANTS = 8
_IDLE_BYTES = 2**30
"""The most that arenas other than the one in use may hold."""
_FREQUENT_MISSES, _IN_CALLS = 8, 32

# Recording changes shared objects for a while, so no other thread may describe or record them.
_RECORDING = threading.RLock()

Failure: TypeAlias = int | Exception
Attempt: TypeAlias = Callable[[Runner], Failure | None]
"""Runs the sweeps of a call on a runner that is bound to its arguments."""


class Miss(NamedTuple):
    """Why a call could use no earlier recording."""

    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}"


@dataclasses.dataclass
class _Call:
    """A call that is looking for its variant."""

    mode: int
    args: tuple[Any, ...]
    attempt: Attempt
    journal: Journal
    failures: dict[Variant, Failure] = dataclasses.field(default_factory=dict)
    miss: Miss | None = None


class Engine(Dispatcher):
    """The mutable state of a prep. `search` and `prepare` need its lock.

    An engine for a one-shot task is never prepared, and is silent about misses.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        self.one_shot = task.is_one_shot
        self.variants: list[Variant] = []
        """Those that can be used again, the most recently used first."""
        self.latest: Variant | None = None
        self.runners: dict[Plan, Runner] = {}
        self.recordings = 0
        self.last_miss: Miss | None = None
        self.prepare_seconds = 0.0
        self._wrt: Tree | None = None
        self._assembly: Assembly | None = None
        self._lessons = Lessons()
        self._forms: list[Form] = []
        self._restructured: set[Path] = set()
        self._buffers: dict[Hashable, tuple[Any, list[np.ndarray]]] = {}
        self._missed_calls: deque[int] | None = (
            None if self.one_shot else deque(maxlen=_FREQUENT_MISSES)
        )

    def copy(self) -> "Engine":
        """An engine with the same code, and memory of its own."""
        twin = Engine(self.task)
        with _RECORDING:
            twin.variants, twin.latest, twin._wrt = list(self.variants), self.latest, self._wrt
            twin.recordings, twin.last_miss = self.recordings, self.last_miss
            twin.prepare_seconds = self.prepare_seconds
            twin._forms, twin._restructured = list(self._forms), set(self._restructured)
            twin._lessons = Lessons(**{k: copy.copy(v) for k, v in vars(self._lessons).items()})
        return twin

    @property
    def bytes(self) -> int:
        buffers = sum(a.nbytes for _, arrays in list(self._buffers.values()) for a in arrays)
        buffers += self._assembly.bytes if self._assembly else 0
        return buffers + sum(runner.bytes for runner in list(self.runners.values()))

    @property
    def cotangents(self) -> Any:
        assert self._wrt is not None
        return self._buffers_for(self._wrt)[0]

    def prepare(self, mode: int, args: tuple[Any, ...]) -> None:
        start = perf_counter()
        with _RECORDING:
            variant = self._record(args, self._check_form(args), None)
        if variant is not None:
            variant.is_hot = True
            self._promote(mode, self._runner(variant, mode))
        self.prepare_seconds = perf_counter() - start

    def search(
        self, mode: int, args: tuple[Any, ...], attempt: Attempt, failure: Failure | None = None
    ) -> Runner:
        """A bound runner on which `attempt` has succeeded. `failure` is the steady runner's."""
        call = _Call(mode, args, attempt, Journal(args))
        steady = self.steady[mode]
        if steady is not None and failure is not None:
            steady.release()
            if isinstance(failure, _core.TapeLimitError):
                self._outgrew(steady)
            else:
                call.failures[steady.plan.variant] = failure
        runner = self._try_variants(call)
        if runner is None:
            with _RECORDING, contextlib.ExitStack() as stack:
                if self._forms and not self.one_shot:
                    call.args = call.journal.args = self._promote_ints(args, stack)
                runner = self._try_variants(call) or self._record_and_run(call)
        self._promote(mode, runner)
        return runner

    def matrix(self, args: tuple[Any, ...], out: Any) -> tuple[Any, Any]:
        """Give `(value, matrix)`, for an operator that sweeps in every direction."""

        def assemble(engine: Engine) -> tuple[Any, Any]:
            runner = engine.search(DERIVATIVE, args, lambda r: engine._assembly_for(r).attempt(r))
            try:
                matrix = engine._assembly_for(runner).deliver(runner, out)
                return runner.commit(args), matrix
            finally:
                runner.release()

        return self.exclusively(assemble)

    def give_up(self, runner: Runner) -> None:
        """Leave `runner` and its arena to the caller."""
        del self.runners[runner.plan]
        self.steady[:] = [None if other is runner else other for other in self.steady]

    # Known variants

    def _try_variants(self, call: _Call) -> Runner | None:
        call.miss = None
        for variant in list(self.variants):
            if variant not in call.failures and (runner := self._try(variant, call)):
                return runner
        return None

    def _try(self, variant: Variant, call: _Call) -> Runner | None:
        runner = self.runners.get(variant.plans.get(call.mode))  # type: ignore[arg-type]
        # A variant gets a program and an arena only once its guards are known to hold.
        binding = (
            runner.binding if runner else Binding(variant, len(variant.recording.function.inputs))
        )
        if not binding.bind(call.args):
            call.miss = call.miss or self._guard_miss(variant, *binding.missed)
            return None
        binding.release()
        while True:
            runner = self._runner(variant, call.mode)
            if not runner.binding.bind(call.args):
                return None
            failure = self._attempt(runner, call)
            if failure is None:
                return runner
            if not isinstance(failure, _core.TapeLimitError):
                call.failures[variant] = failure
                return None
            self._outgrew(runner)

    def _attempt(self, runner: Runner, call: _Call) -> Failure | None:
        programs, start = runner.plan.programs, perf_counter()
        runner.journal = call.journal if runner.plan.recording.has_effects else None
        try:
            with programs.progress or contextlib.nullcontext():
                failure = call.attempt(runner)
        except BaseException:
            runner.release()
            raise
        programs.seconds_interpreted += perf_counter() - start
        if failure is not None:
            runner.release()
        return failure

    def _outgrew(self, runner: Runner) -> None:
        self.give_up(runner)
        runner.plan.programs.outgrew(runner.program)

    def _guard_miss(self, variant: Variant, row: int | None, problem: str) -> Miss:
        if row is None:
            return Miss(*place_of(self.task.f), problem)
        source = variant.recording.sources.rows[row]
        return Miss(*source.place, f"`{source.label}` {problem}")

    def _promote(self, mode: int, runner: Runner) -> None:
        """Make this the first to be tried."""
        variant = self.latest = runner.plan.variant
        self._wrt = variant.wrt
        is_kept = variant in self.variants
        if is_kept:
            self.variants = [variant, *(other for other in self.variants if other is not variant)]
        programs = runner.plan.programs
        needs_python = programs.is_warming or programs.progress or variant.recording.has_effects
        self.steady[mode] = runner if is_kept and not needs_python else None

    # Recording

    def _promote_ints(self, args: tuple[Any, ...], stack: contextlib.ExitStack) -> tuple[Any, ...]:
        floats = dict(ints_as_floats(self._forms[0], unwrapped(args)))
        values = stack.enter_context(replacing(unwrapped(args), floats))
        return tuple(
            value if arg is bare else type(arg)(value)
            for arg, bare, value in zip(args, unwrapped(args), values, strict=True)
        )

    def _record_and_run(self, call: _Call) -> Runner:
        form = self._check_form(call.args)
        is_new_form = form is self._forms[-1]
        while True:
            self._resolve_failure(call)
            variant = self._record(call.args, form, call.journal)
            assert variant is not None
            variant.is_hot = is_new_form and not self.one_shot and variant in self.variants
            self._note_miss(call.miss, variant, expected=is_new_form)
            is_new_form, call.miss, call.failures = False, None, {}
            if runner := self._try(variant, call):
                return runner
            if not call.failures:
                raise UnsupportedError(
                    f"While pyad was recording `{self.task.parameters.function}`, something "
                    f"that it had read changed ({call.miss}).\nChange it only between calls."
                )

    def _resolve_failure(self, call: _Call) -> None:
        """Let `f` raise, if that is what a failed check stands for."""
        if not call.failures:
            return

        def is_error(variant: Variant) -> bool:
            failure = call.failures[variant]
            return isinstance(failure, Exception) or variant.recording.checks[failure].is_error

        variant = max(call.failures, key=is_error)
        failure, request = call.failures[variant], self.task.request(variant.wrt)
        if isinstance(failure, Exception):
            call.miss = Miss(*place_of(self.task.f), f"a call raised {type(failure).__name__}")
        else:
            check = variant.recording.checks[failure]
            call.miss = Miss(*check.place, check.cause)
        resolve(request, call.args, self._lessons, call.journal, variant.recording, failure)

    def _record(self, args: tuple[Any, ...], form: Form, journal: Journal | None) -> Variant | None:
        wrt = self.task.wrt_tree(args)
        self._wrt = self._wrt or wrt
        recording = record(self.task.request(wrt), args, self._lessons, journal)
        if recording is None:
            return None
        self.recordings += 1
        variant = Variant(self.task, recording, args, form, wrt)
        self._restructured |= variant.restructured
        if self.task.options.backend != "dynamic" and recording.single_use is None:
            self.variants = [variant, *self.variants[: MAX_VARIANTS - 1]]
        return variant

    def _check_form(self, args: tuple[Any, ...]) -> Form:
        """The form of `args`. A strict prep raises unless it is the prepared one."""
        parameters, form = self.task.parameters, form_of(unwrapped(args), self.task.selected)
        parameters.require_count(len(args))
        for known in self._forms:
            found = [d for d in differences(known, form) if d.path not in self._restructured]
            if not found:
                return form
            if self.task.options.strict:
                lines = [
                    f"  `{parameters.spell(path)}` was {was.text}, and is now {now.text}"
                    for path, was, now in found[:10]
                ]
                raise PreparationMismatchError(
                    f"The arguments of `{parameters.function}` differ from the prepared ones:\n"
                    + "\n".join(lines)
                    + "\nPrepare again for these arguments, or prepare with strict=False."
                )
        self._forms[1:] = self._forms[1:][-MAX_VARIANTS:]
        self._forms.append(form)
        return form

    def _note_miss(self, miss: Miss | None, variant: Variant, *, expected: bool) -> None:
        if single_use := variant.recording.single_use:
            miss = Miss(*single_use.place, single_use.cause)
        self.last_miss = miss or self.last_miss
        calls = self._missed_calls
        if calls is None or miss is None or expected or self.task.options.backend == "dynamic":
            return
        calls.append(self.calls)
        if len(calls) == _FREQUENT_MISSES and calls[-1] - calls[0] < _IN_CALLS:
            self._missed_calls = None
            message = (
                f"pyad has recorded `{self.task.parameters.function}` {self.recordings} times in "
                f"{self.calls} calls, most recently for {miss}. The results are right, but such "
                'calls are slow. See prep.explain(), or pass backend="dynamic" to accept it.'
            )
            warnings.warn_explicit(message, RuntimeWarning, miss.file, miss.line)

    # Memory

    def _runner(self, variant: Variant, mode: int) -> Runner:
        plan = variant.plans.get(mode) or variant.plans.setdefault(mode, Plan(variant, mode))
        program = plan.programs.current()
        runner = self.runners.pop(plan, None)
        if runner is None or runner.program is not program:
            self._make_room(plan, program)
            buffers = self._buffers_for(variant.wrt)[1] if plan.uses_buffers else None
            runner = Runner(plan, program, buffers)
        self.runners[plan] = runner
        return runner

    def _make_room(self, plan: Plan, program: _core.Program) -> None:
        """Drop the memory of variants that are gone, then that of the longest unused."""
        self.runners = {p: r for p, r in self.runners.items() if p.variant in self.variants}
        programs, arena_bytes = plan.programs, program.arena_bytes
        if self.task.options.memory_limit is not None and any(grows for *_, grows in program.saves):
            arena_bytes = programs.room
        room = min(_IDLE_BYTES + programs.buffer_bytes, programs.limit - arena_bytes)
        if plan.uses_buffers:
            self._buffers_for(plan.variant.wrt)
        while True:
            wanted = {other.variant.wrt.key for other in (plan, *self.runners)}
            self._buffers = {key: held for key, held in self._buffers.items() if key in wanted}
            if not self.runners or self.bytes <= room:
                break
            del self.runners[next(iter(self.runners))]
        for mode, runner in enumerate(self.steady):
            if runner is not None and self.runners.get(runner.plan) is not runner:
                self.steady[mode] = None

    def _assembly_for(self, runner: Runner) -> Assembly:
        if self._assembly is None or self._assembly.plan is not runner.plan:
            self._assembly = Assembly(runner.plan)
        return self._assembly

    def _buffers_for(self, wrt: Tree) -> tuple[Any, list[np.ndarray]]:
        if wrt.key not in self._buffers:
            arrays = [leaf.zeros() for leaf in wrt.leaves]
            self._buffers[wrt.key] = wrt.holding(arrays), arrays
        return self._buffers[wrt.key]

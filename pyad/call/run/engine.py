"""Finds the variant that holds for a call, and records a new one when none does."""

import contextlib
import dataclasses
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, TypeAlias

from pyad import _core
from pyad.call._fast import Binding, Dispatcher, Runner, steady_slot
from pyad.call.plan.plans import DERIVATIVE, Mode, Plan, with_plan_that_fits
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.trees import Pytree
from pyad.call.plan.variant import Variant
from pyad.call.plan.variant_cache import Failure, Miss, VariantCache
from pyad.call.run.peers import OpenCall, Peers, in_step, refuse_matrix
from pyad.call.run.workspace import Workspace
from pyad.errors import MemoryLimitError, UnsupportedError
from pyad.record.lock import RECORDING
from pyad.record.tracebacks import ShortTraceback
from pyad.recording.journal import Journal

_FREQUENT_MISSES, _IN_CALLS = 8, 32

Attempt: TypeAlias = Callable[[Runner], Failure | None]
"""Runs the sweeps of a call on a runner that has its inputs."""


@dataclasses.dataclass
class _Call:
    """A call that is looking for its variant."""

    mode: Mode
    count: int
    args: tuple[Any, ...]
    journal: Journal
    tried: set[Variant] = dataclasses.field(default_factory=set)
    failures: dict[Variant, Failure] = dataclasses.field(default_factory=dict)
    """Those since the call's latest recording."""
    miss: Miss | None = None


class Engine(Dispatcher):
    """A prep's dispatcher, and all its mutable state. `search` and `sweep` need its lock.

    It adds the implied arguments to each call's, and then `spec.f` if the spec takes its function
    as a last argument. A one-shot engine leaves that to its callers, and is silent about misses.
    """

    def __init__(self, spec: PrepSpec, variant_cache: VariantCache | None = None) -> None:
        self._spec = spec
        self.variant_cache = variant_cache or VariantCache(spec)
        self.workspace = Workspace()
        self.peers = Peers(spec)
        self._implied = () if spec.takes_implied else spec.implied_arguments(spec.f)
        self.last_arguments = self._implied
        if spec.takes_function and not spec.is_one_shot:
            self.last_arguments += (spec.f,)
        self.latest: Variant | None = None
        self.prepare_seconds = 0.0
        self.recipe: dict[str, Any] | None = None
        """What it was unpickled from."""
        self._missed_calls: deque[int] | None = (
            None if spec.is_one_shot else deque(maxlen=_FREQUENT_MISSES)
        )

    def copy(self) -> "Engine":
        """An engine with the same code, and memory of its own."""
        twin = Engine(self.spec, self.variant_cache.copy())
        twin.latest, twin.prepare_seconds = self.latest, self.prepare_seconds
        twin.recipe = self.recipe
        return twin

    @property
    def spec(self) -> PrepSpec:
        return self.variant_cache.spec if self._spec.guesses_outputs else self._spec

    @property
    def current_variant(self) -> Variant | None:
        """The variant that `explain` and `pyad.debug` describe."""
        return self.latest or next(iter(self.variant_cache.variants), None)

    @property
    def cotangents(self) -> Any:
        assert self.variant_cache.wrt is not None
        return self.workspace.buffers(self.variant_cache.wrt).structured

    def prepare(self, mode: Mode, args: tuple[Any, ...]) -> None:
        """Record, differentiate, fit, compile. A call that misses takes the same steps lazily."""
        start = perf_counter()
        args += self.last_arguments
        with ShortTraceback(), OpenCall(self.peers, args, is_preparing=True):
            with RECORDING:
                signature, _ = self.variant_cache.check_signature(args)
                variant = self.variant_cache.record(args, signature, None)
                if variant is not None:  # or else `f` needs an effect's result, and so a call
                    variant.is_hot = True
                    self._note_miss(None, variant, expected=True)
                    with_plan_that_fits(variant, mode, 1, _fit_and_compile)
            if variant is not None:
                self._promote(mode, 1, self._runner(variant, mode, 1))
        self.prepare_seconds = perf_counter() - start
        # This is no error, since the examples may be placeholders for data that avoids the arm.
        if variant is not None and (refusal := variant.recording.refusal_of_examples):
            message = (
                f"A call of `{self.spec.parameters.function}` with the arguments that it was "
                f"prepared with will be refused, for they take this branch. {refusal.cause}"
            )
            warnings.warn_explicit(message, RuntimeWarning, *refusal.place)

    def search(
        self,
        mode: Mode,
        args: tuple[Any, ...],
        attempt: Attempt,
        failure: Failure | None = None,
        *,
        count: int = 1,
        journal: Journal | None = None,
    ) -> Runner:
        """A bound runner on which `attempt`, with `count` directions, has succeeded.

        `failure` is the steady runner's.
        """
        call, runner = _Call(mode, count, args, journal or Journal(args)), None
        if isinstance(mode, int) and failure is not None:
            runner = self.steady[steady_slot(mode, count)]
        attempt = partial(in_step, attempt, has_values=False)
        with ShortTraceback(), OpenCall(self.peers, args) as open_call:
            while True:
                again = None if runner is None else self._set_aside(call, runner, failure)
                runner = None  # its arena may have to make room for the next
                runner = self._known(call, again) or self._known_or_new(call, again)
                if (failure := self._attempt(runner, attempt, call.journal)) is None:
                    open_call.undo = runner.release
                    self._promote(mode, count, runner)
                    return runner

    def sweep(
        self, variant: Variant, mode: Mode, count: int, attempt: Attempt, journal: Journal | None
    ) -> Runner:
        """As `search`, for an `attempt` that brings inputs at which `variant` is known to hold."""
        attempt = partial(in_step, attempt, has_values=True)
        with ShortTraceback(), OpenCall(self.peers, ()) as open_call:
            while True:
                runner = self._runner(variant, mode, count)
                if (failure := self._attempt(runner, attempt, journal)) is None:
                    open_call.undo = runner.release
                    return runner
                if not isinstance(failure, _core.TapeLimitError):
                    raise self._rerun_error(variant, failure)
                self._outgrew(runner)
                del runner

    def matrix(self, args: tuple[Any, ...], out: Pytree) -> tuple[Any, Any]:
        """Give `(value, matrix)`, for an operator that sweeps in every direction."""
        args += self.last_arguments

        def build(engine: Engine) -> tuple[Any, Any]:
            jacobian_builder = engine.workspace.jacobian_builder

            def attempt(runner: Runner, may_stop: bool) -> Failure | None:
                refuse_matrix(runner)
                plan, kept = runner.plan, engine.variant_cache.variants
                may_stop &= plan.variant in kept and not plan.recording.has_effects
                return jacobian_builder(plan).attempt(runner, may_stop=may_stop)

            runner = engine.search(DERIVATIVE, args, partial(attempt, may_stop=True))
            if jacobian_builder(runner.plan).has_stopped:
                runner.release()
                del runner
                runner = engine.search(DERIVATIVE, args, partial(attempt, may_stop=False))
            try:
                matrix, last_steps = jacobian_builder(runner.plan).outcome(runner, out)
                return runner.commit(args, last_steps), matrix
            finally:
                runner.release()

        return self.exclusively(build)

    def recover(self) -> None:
        """Forget the arenas, for a fork has left behind the thread that was in one."""
        self.steady[:] = [None] * len(self.steady)
        self.workspace.drop_arenas()

    def _set_aside(self, call: _Call, runner: Runner, failure: Any) -> Variant | None:
        """Note a failed sweep. Gives its variant, if another program of that may succeed."""
        runner.release()
        variant = runner.plan.variant
        if isinstance(failure, _core.TapeLimitError):
            self._outgrew(runner)
            return variant
        call.tried.add(variant)
        call.failures[variant] = failure
        return None

    def _known(self, call: _Call, first: Variant | None) -> Runner | None:
        """A bound runner of a variant that the call has not tried."""
        call.miss = None
        for variant in self.variant_cache.variants if first is None else [first]:
            if variant not in call.tried and (runner := self._bound(variant, call)):
                return runner
        return None

    def _known_or_new(self, call: _Call, first: Variant | None) -> Runner:
        """As `_known`, while no other thread's stand-ins fail the guards; or else a new variant."""

        def find(args: tuple[Any, ...]) -> Runner:
            call.args = call.journal.args = args
            return self._known(call, first) or self._record(call)

        return self.variant_cache.locked(call.args, find)

    def _bound(self, variant: Variant, call: _Call) -> Runner | None:
        runner = next((r for p, r in self.workspace.runners.items() if p.variant is variant), None)
        # A variant gets a program and an arena only once its guards are known to hold.
        binding = (
            runner.binding if runner else Binding(variant, len(variant.recording.function.inputs))
        )
        if not binding.bind(call.args):
            call.miss = call.miss or self.variant_cache.guard_miss(variant, *binding.missed)
            return None
        binding.release()
        del runner
        runner = self._runner(variant, call.mode, call.count)
        return runner if runner.binding.bind(call.args) else None

    def _record(self, call: _Call) -> Runner:
        variant_cache = self.variant_cache
        self._spec.require_same_defaults(self._implied)
        signature, is_new = variant_cache.check_signature(call.args)
        is_first = is_new or not variant_cache.recordings
        if call.failures:
            call.miss = variant_cache.resolve(call.args, call.journal, call.failures)
        variant = variant_cache.record(call.args, signature, call.journal)
        assert variant is not None
        may_compile = self.spec.compiles_at_once or not self.spec.is_one_shot
        variant.is_hot = is_first and may_compile and variant in variant_cache.variants
        self._note_miss(call.miss, variant, expected=is_first)
        call.miss, call.failures = None, {}
        if runner := self._bound(variant, call):
            return runner
        raise UnsupportedError(
            f"While pyad was recording `{self.spec.parameters.function}`, something "
            f"that it had read changed ({call.miss}).\nChange it only between calls."
        )

    def _attempt(self, runner: Runner, attempt: Attempt, journal: Journal | None) -> Failure | None:
        compiler, start = runner.plan.compiler, perf_counter()
        runner.journal = journal if runner.plan.recording.has_effects else None
        try:
            with compiler.progress or contextlib.nullcontext():
                failure = attempt(runner)
        except BaseException:
            runner.release()
            raise
        compiler.seconds_interpreted += perf_counter() - start
        return failure

    def _rerun_error(self, variant: Variant, failure: Failure) -> Exception:
        if isinstance(failure, Exception):
            return failure
        check = variant.recording.checks[failure]
        return UnsupportedError(
            f"`{self.spec.parameters.function}` takes another path when it runs again at the same "
            f"point ({check.place}: {check.cause}).\nA rule may not be pure, or rounding may "
            "decide a branch there. Use a prep's own calls, which run both sweeps at once."
        )

    def _runner(self, variant: Variant, mode: Mode, count: int) -> Runner:
        make = partial(self.workspace.runner, kept=self.variant_cache.variants)
        runner = with_plan_that_fits(variant, mode, count, make)
        held = self.workspace.runners.values()
        self.steady[:] = [other if other in held else None for other in self.steady]
        return runner

    def _outgrew(self, runner: Runner) -> None:
        self.workspace.runners.pop(runner.plan, None)
        self.steady[:] = [None if other is runner else other for other in self.steady]
        try:
            runner.plan.compiler.outgrew(runner.program)
        except MemoryLimitError:
            if runner.plan.give_up is None:
                raise
            runner.plan.give_up()

    def _promote(self, mode: Mode, count: int, runner: Runner) -> None:
        """Make this the first to be tried."""
        variant = self.latest = runner.plan.variant
        is_kept, compiler = self.variant_cache.promote(variant), runner.plan.compiler
        needs_python = compiler.is_warming or compiler.progress or variant.recording.has_effects
        if isinstance(mode, int):
            self.steady[steady_slot(mode, count)] = runner if is_kept and not needs_python else None

    def _note_miss(self, miss: Miss | None, variant: Variant, *, expected: bool) -> None:
        if uncacheable := variant.recording.uncacheable:
            miss = Miss(*uncacheable.place, uncacheable.cause)
        self.variant_cache.last_miss = miss or self.variant_cache.last_miss
        calls = self._missed_calls
        if calls is None or miss is None or expected or self.spec.options.backend == "dynamic":
            return
        calls.append(self.calls)
        if len(calls) == _FREQUENT_MISSES and calls[-1] - calls[0] < _IN_CALLS:
            self._missed_calls = None
            message = (
                f"pyad has recorded `{self.spec.parameters.function}` "
                f"{self.variant_cache.recordings} "
                f"times in {self.calls} calls, most recently for {miss}. The results are right, "
                'but such calls are slow. See prep.explain(), or pass backend="dynamic" to accept '
                "it."
            )
            warnings.warn_explicit(message, RuntimeWarning, miss.file, miss.line)


def _fit_and_compile(plan: Plan) -> None:
    program = plan.compiler.fit()
    plan.compiler.compile(program)

"""The recording in progress: its builder, its open regions, its inputs and its checks."""

from __future__ import annotations

import enum
import linecache
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import CodeType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol

import numpy.typing as npt

from pyad import _core
from pyad._core import Block, Buffer, Expr
from pyad.errors import PyadError, UnsupportedError
from pyad.recording.recording import Check
from pyad.recording.sources import SourceLine
from pyad.tracing.activity import Activity
from pyad.tracing.foresight import Foresight

if TYPE_CHECKING:
    from pyad.tracing.arrays import Array
    from pyad.tracing.elements import Pair
    from pyad.tracing.storage import Storage
    from pyad.tracing.subfunctions import Spec

Mode = Literal["set", "add", "max", "min"]
Domain = Sequence[int | tuple[Expr, int]]

_CURRENT: ContextVar[Trace | None] = ContextVar("pyad_trace", default=None)
running = _CURRENT.get
"""The trace that is recording in this context, or `None`."""

_OnRealCall = Callable[[Iterable[object], Iterable[tuple[object, Any]]], None]


class Cause(enum.StrEnum):
    """A cause that the recorder acts on. Those that it only reports are plain strings."""

    NEW_KEY = "it adds a key to a dict"
    READS_ITS_APPENDS = "it reads a list that it also appends to"
    MIXED_ITEMS = "it appends items that are not all numbers, or arrays of one shape"
    KEEPS_ITS_TYPE = "a number has the same type on every path"
    MAY_BE_STEADY = "Python needs a value, which a peeled trip may show to be the same on each"
    RULE_SAMPLE = "a rule needs real values, to find the shapes that it gives"
    OUTGROWN = "a list has outgrown the room that was planned for it"
    MISSED_ENTRY = "a stiff system's Jacobian has an entry outside the pattern that was found"


@dataclass(eq=False, repr=False)
class NeedsConcrete(BaseException):
    """A signal that Python needs a value which exists only when region `depth` (from 1) runs."""

    value: object
    depth: int
    cause: str
    kind: Cause | None
    place: SourceLine

    def __str__(self) -> str:
        return self.cause


class CheckFailed(BaseException):
    """A signal that evaluating the recording so far stopped at an earlier check."""

    def __init__(self, check: Check) -> None:
        super().__init__(check.cause)
        self.check = check


class UnknownLayout(Protocol):
    """The cause of a buffer holding arrays of different strides on different paths."""

    def settle(self) -> NoReturn:
        """Record again, in a way that keeps them apart."""

    def link(self, copy: Array, original: Array) -> None:
        """Settle it if a write could show whether NumPy has a view where pyad has `copy`."""


class SourceFollower(Protocol):
    """What runs the source of a library's function on tracers. The recorder provides it."""

    def call_listed(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...

    def call_unlisted(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...


class SubclassProtocol(Protocol):
    """What runs NumPy's protocols for subclasses of `ndarray`. The recorder provides it."""

    def call(self, function: Any, args: Any, kwargs: Any) -> Any: ...

    def call_method(self, array: Any, name: str, *args: Any) -> Any: ...

    def attribute_for_untraced_code(self, array: Any, name: str) -> Any: ...

    def attributes_of(self, array: Any) -> dict[str, Any]: ...

    def view(self, array: Any, dtype: Any = ..., kind: type | None = None) -> Any: ...

    def constant(self, real: npt.NDArray[Any]) -> Any: ...

    def concrete(self, array: Any, cause: str, of: Any = ...) -> Any: ...


class Guesser(Protocol):
    """What knows the values that Python has needed in earlier trips. The recorder provides it."""

    def saw(self, value: Any) -> None: ...

    def value(self, depth: int, cause: str) -> tuple[Any, str] | None: ...

    def bound(self, length: Expr, depth: int) -> int | None: ...


class Callees(Protocol):
    """What calls the user's functions for the library. The recorder provides it."""

    compiles: bool
    pattern_misses: int

    def follow(self, f: Callable[..., Any]) -> Callable[..., Any]: ...

    def exposed(self, tree: Any) -> Any: ...

    def without_effects(self, what: str) -> AbstractContextManager[None]:
        """Refuse the effects of the code that the `with` block follows, which is `what`."""

    def call_repeatedly(
        self, f: Callable[[Any], object], argument: Callable[[int], object], count: int
    ) -> None:
        """`f(argument(k))` for each `k` below `count`, in a loop that is staged like a user's."""

    def outline(
        self, f: Callable[..., Any], args: Sequence[Array]
    ) -> tuple[_core.Function, list[Spec], list[Buffer]]: ...


class Trace:
    """The IR under construction. It is current inside its `with` block, and unusable afterwards.

    Emit through `assign`, `value` and `call`, which track where derivatives can flow, and open
    blocks through `region`.

    Attributes
    ----------
    eager
        Whether a check outside any region is evaluated at once, so that a failure raises the
        error of `f` on the line where `f` would. Otherwise it is found by a later evaluation.
    interruption
        The last `NeedsConcrete` or `CheckFailed` raised. User code may swallow the exception,
        so this stays set until whoever handles it clears it.
    unknown_layouts
        The buffers of arrays to which NumPy gives other strides on some paths than pyad does.
    in_text
        The buffers whose contents Python has been given as text.
    invariants
        Tests of what the open regions have relied on, and a later trip of a loop may find changed.
    on_access
        Called with an array and whether it is being written, before each read and write.
    on_result
        Called with each real array that a library returns, and the constant that stands for it.
    on_real_call
        Called with the results of a library's own code, and with each argument paired with the
        real value that the code got for it. A result may still hold that value.
    """

    source: SourceFollower
    subclasses: SubclassProtocol
    callees: Callees
    has_values = True
    """Whether it can be evaluated, and keeps its checks."""

    def __init__(self, name: str, *, eager: bool = False) -> None:
        self.builder = _core.Builder(name)
        self.eager = eager
        self.file = "<unknown>"
        self.line = 0
        self.regions: list[Block] = []
        self.depth = 0
        self.inputs: list[tuple[Buffer, npt.NDArray[Any]]] = []
        self.result_count = 0
        self.checks: dict[int, Check] = {}
        self.interruption: NeedsConcrete | CheckFailed | None = None
        self.on_access: Callable[[Array, bool], None] | None = None
        self.on_result: Callable[[npt.NDArray[Any], Array], None] | None = None
        self.on_real_call: _OnRealCall = lambda results, given: None
        self.guesser: Guesser | None = None
        self.activity = Activity()
        self.guarded: dict[Expr, bool | int | float] = {}
        self.unknown_layouts: dict[Buffer, UnknownLayout] = {}
        self.elements: dict[Expr | Pair, tuple[Array, int]] = {}
        """For some numbers, a vector that nothing writes any more, and their place in it."""
        self.in_text: set[Buffer] = set()
        self.wants_real_bools: set[CodeType] = set()
        """The code that runs with no hooks and uses `is`, which no tracer can answer."""
        self.invariants: list[Callable[[], bool]] = []
        self._flows = self.activity.flows
        self._codes: dict[tuple[str, int, str, bool], int] = {}
        self.released: list[Buffer] = []
        """Buffers that no later statement will use, whose memory evaluation may free."""
        self.newly_written: list[Storage] = []
        """The external storages that have had their first write. The recorder empties it."""
        self.evaluations = 0
        self._evaluator = _core.Evaluator(self.builder)
        self.foresight = Foresight()
        self._bound = 0

    def __enter__(self) -> Trace:
        self._token = _CURRENT.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _CURRENT.reset(self._token)

    # Source lines and errors

    @property
    def place(self) -> SourceLine:
        """The user's line that statements now belong to."""
        return SourceLine(self.file, self.line)

    def at(self, file: str, line: int) -> None:
        """Set the user's line that the following statements and errors belong to."""
        self.file = file
        self.line = line
        self.builder.at(file, line)

    def explain(self, cause: str, way_out: str) -> str:
        """An error message: the cause, the user's line, and what to do about it."""
        text = linecache.getline(self.file, self.line).strip()
        place = f'  File "{self.file}", line {self.line}' + (f"\n    {text}" if text else "")
        return f"{cause}\n{place}\n{way_out}"

    def need_concrete(
        self, value: object, depth: int, cause: str, preface: str = "", kind: Cause | None = None
    ) -> NoReturn:
        """Give up staging the region at `depth`."""
        kind = cause if isinstance(cause, Cause) else kind
        self.interruption = NeedsConcrete(value, depth, preface + cause, kind, self.place)
        raise self.interruption

    # Statements

    def input(self, name: str, contents: npt.NDArray[Any], *, active: bool) -> Buffer:
        """The next input. `contents` is real, and stays unchanged while recording."""
        strides = [stride // contents.itemsize for stride in contents.strides]
        buffer = self.builder.input(name, contents.dtype.name, contents.shape, strides)
        self.inputs.append((buffer, contents))
        if active and contents.dtype.kind == "f":
            self.activity.activate(buffer)
        return buffer

    def assign(
        self, domain: Domain, target: Expr, value: Expr, mode: Mode = "set", run: int = 0
    ) -> None:
        self._flows.append((target, value))
        self.builder.assign(domain, target, value, mode, run)

    def value(self, value: Expr) -> Expr:
        fixed = self.builder.value(value)
        self._flows.append((fixed, value))
        return fixed

    def call(
        self,
        name: str,
        routine: Any,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        **options: Any,
    ) -> None:
        """As `Builder.call`."""
        if not options.get("observer"):
            self._flows += [(output, inputs) for output in outputs]
        self.builder.call(name, routine, inputs, outputs, **options)

    # Regions

    @contextmanager
    def region(self, block: Block | None = None) -> Iterator[Block]:
        """Emit into a block that may run any number of times: a loop's body or a branch's arm."""
        block = Block() if block is None else block
        self.builder.push(block)
        self.regions.append(block)
        self.depth += 1
        try:
            yield block
        finally:
            self.depth -= 1
            self.regions.pop()
            self.builder.pop()

    @contextmanager
    def hoisted(self, depth: int = 0) -> Iterator[None]:
        """Emit ahead of the open regions that are deeper than `depth`."""
        suspended = self.regions[depth:]
        for _ in suspended:
            self.builder.pop()
        del self.regions[depth:]
        self.depth = len(self.regions)
        try:
            yield
        finally:
            for block in suspended:
                self.builder.push(block)
            self.regions += suspended
            self.depth = len(self.regions)

    @contextmanager
    def prologue(self) -> Iterator[None]:
        """Emit at the start of the function."""
        self.builder.push(self.builder.prologue)
        try:
            yield
        finally:
            self.builder.pop()

    def assume_invariant(self, holds: Callable[[], bool]) -> None:
        """Let each loop around this point be staged only if `holds()` at the end of its body."""
        if self.depth:
            self.invariants.append(holds)

    # Checks

    def check(self, condition: Expr, cause: str, error: type[Exception] | None = None) -> None:
        """Stop any run in which `condition` is false."""
        key = (self.file, self.line, cause, self.depth > 0)
        code = self._codes.setdefault(key, len(self._codes) + 1)
        if code not in self.checks:
            self.checks[code] = Check(self.place, cause, is_error=error is not None)
        self.builder.check(condition, code)

    def would_unroll(self, cause: str) -> bool:
        """Whether this check has failed before, so that no region around it would be staged."""
        return False

    def guard(self, condition: Expr, cause: str) -> None:
        """Check that a value is still the one that Python was given."""
        self.check(condition, cause)

    def assume(self, condition: Expr, cause: str, error: type[Exception] | None = None) -> bool:
        """Check for the usual case. False means that this recording is in the other one."""
        known = condition.constant
        if known is not None:
            return bool(known)
        if self.eager and not self.depth and not self.evaluator().scalar(condition):
            self.check(_core.apply("invert", condition), f"no longer: {cause}")
            return False
        self.check(condition, cause, error)
        return True

    def require(self, condition: Expr, error: type[Exception], message: str) -> None:
        """Raise `error`, as Python or NumPy would, in any run where `condition` is false."""
        if not self.assume(condition, message, error):
            raise error(message)

    def refuse_unless(
        self, condition: Expr, error: type[PyadError], cause: str, way_out: str
    ) -> None:
        """Raise `error` in any run where `condition` is false, unless `f` raises its own there.

        No other recording could get further, so no loop is unrolled to find the trip.
        """
        refusal = error, self.explain(cause, way_out)
        self.check_as(condition, Check(self.place, cause, is_error=True, refusal=refusal))

    def check_as(self, condition: Expr, check: Check) -> None:
        """Stop any run in which `condition` is false, with a check that says what is to follow."""
        code = self._codes.setdefault((*check.place, check.cause, True), len(self._codes) + 1)
        self.checks[code] = check
        self.builder.check(condition, code)

    # Evaluation

    def evaluator(self) -> _core.Evaluator:
        """The evaluator, once it has run all that was emitted outside the open regions."""
        for buffer, contents in self.inputs[self._bound :]:
            self._evaluator.bind(buffer, contents)
        self._bound = len(self.inputs)
        while self.released:
            self._evaluator.release(self.released.pop())
        self.evaluations += 1
        if status := self._evaluator.advance():
            self.fail(status)
        return self._evaluator

    @property
    def pending_work(self) -> float:
        """A guess at the operations that `evaluator` would run."""
        return self._evaluator.pending_work

    def evaluate(self, scalar: Expr) -> bool | int | float:
        """The present value of a scalar that no open region changes."""
        found = self.foresight.value(self, scalar, self._evaluator.pending_work)
        return self.evaluator().scalar(scalar) if found is None else found

    def fail(self, code: int) -> NoReturn:
        """Signal that a run of the recording so far has stopped at this check."""
        self.interruption = CheckFailed(self.checks[code])
        raise self.interruption


def current() -> Trace:
    """The trace that is recording in this context."""
    trace = running()
    if trace is None:
        raise escaped()
    return trace


def escaped() -> UnsupportedError:
    """The error for a tracer that is used outside the recording that made it."""
    return UnsupportedError(
        "A value that pyad was tracing is being used outside its recording: it was kept in a "
        "cache or in state that pyad does not see, or it was sent to another thread.\n"
        "Return the value from the function, or write it into an argument."
    )


def unsupported(what: str, way_out: str | None = None) -> UnsupportedError:
    """The error for something that pyad can't follow, at the user's present line."""
    way_out = way_out or (
        "Write it with the operations that pyad supports: pyad.substitute can replace a function "
        "that you can't edit. Or move it into a function and give that a rule with @pyad.rule."
    )
    return UnsupportedError(current().explain(f"pyad can't follow {what}.", way_out))

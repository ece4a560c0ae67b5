"""Guard what an effect gives to Python, so that a recording serves while the results stay the same.

    with open(path) as file:        # each call opens it, and must get a file again
        n = int(file.readline())    # each call reads from its own file, and must get the same line

Data is compared by value. Any other object is compared by type, which is enough as long as `f` only
hands it to later effects. They then get the object of their own call, through the journal.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyad.record.foreign.foreign_objects import is_array_like
from pyad.record.state.inputs import is_written
from pyad.recording.journal import Journal
from pyad.recording.sources import ABSENT, Accessor, Guard, GuardKind, Source, take
from pyad.support import trace_rules
from pyad.support.pytree import is_struct_sequence, leaves

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_MOST_MISSES = 2
"""On one line. Beyond that its results keep changing, and a recording is not worth keeping."""
_DEEPEST = 20


class Outcome(NamedTuple):
    """What an effect has returned or raised."""

    result: Any
    error: Exception | None = None


class _Incomparable(Exception):
    """No test could tell whether another value would do as well as this one."""


class Expectation:
    """The outcome that a recording has assumed of one effect. The program keeps this."""

    def __init__(self) -> None:
        self.fingerprint: object = None
        self.handle: Hashable = None
        """Where in the journal later effects look for the result."""
        self.data: object = None
        """The recorded result, if the program or its guards read it."""
        self.kind: type | None = None
        """The type of number that may have any value, for the program takes it in."""

    def takes(self, result: Any) -> bool:
        is_too_large = isinstance(result, int) and abs(result) >= 2**62
        return type(result) is self.kind and not is_too_large

    def is_met(self, journal: Journal, outcome: Outcome) -> bool:
        """Whether the journal's latest effect, which had this outcome, agrees."""
        if self.fingerprint is None:
            return True
        if self.takes(outcome.result):
            return self.fingerprint is self.kind
        # A later effect may change the result, and a later sweep of this call come here again.
        if journal.position not in journal.fingerprints:
            journal.fingerprints[journal.position] = fingerprint_of(outcome)
        if (
            self.handle
            and journal.handles.setdefault(self.handle, outcome.result) is not outcome.result
        ):
            return False
        if self.data is not None and fingerprint_of(Outcome(self.data)) != self.fingerprint:
            return False
        return journal.fingerprints[journal.position] == self.fingerprint


class ResultGuards:
    """The results of one recording's effects that are more than values."""

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._causes: dict[int, str] = {}
        """By the source of a result, why the recording serves one call if no guard will do."""
        self._objects: set[int] = set()
        self._expectations: list[Expectation] = []

    def is_worth_trying(self) -> bool:
        """Whether the results on the present line have been steady enough."""
        return self._context.speculation.misses[self._context.place] <= _MOST_MISSES

    def varying_number(self, name: str) -> type | None:
        """The type of number that an effect last gave on this line, if a result has changed."""
        speculation, place = self._context.speculation, self._context.place
        kind = speculation.samples.get((place, name)) if speculation.misses[place] else None
        return kind if kind in (int, float, np.int64, np.float64) else None

    def note_type(self, name: str, result: object) -> None:
        self._context.speculation.samples[self._context.place, name] = type(result)

    def expect(self, expectation: Expectation, outcome: Outcome) -> bool:
        """Assume `outcome` of every call, if there is a way to test that."""
        if self.is_worth_trying():
            is_input = expectation.takes(outcome.result)
            expectation.fingerprint = expectation.kind if is_input else fingerprint_of(outcome)
            self._expectations.append(expectation)
        return expectation.fingerprint is not None

    def share(self, expectation: Expectation, result: object, cause: str) -> None:
        """`f` gets the expected `result` itself, as an external object."""
        external = self._context.external
        source = external.root_source(result, "the result of an effect")
        expectation.handle, self._causes[source] = (id(external.sources), source), cause
        self._context.journal.handles[expectation.handle] = result
        if _is_opaque(result):
            self._objects.add(source)
        else:
            expectation.data = result

    def is_in_opaque_result(self, source: int) -> bool:
        """Whether it is a part of an object such as a file, of which `f` may only call methods."""
        return self._context.external.sources.root_of(source) in self._objects

    def needs_own(self, source: int) -> None:
        """The call keeps, changes or identifies what is at `source`, and so needs its own."""
        if cause := self._causes.get(self._context.external.sources.root_of(source)):
            self._context.mark_uncacheable(cause)

    def settle(self, changed: Iterable[int]) -> None:
        """At the end of the recording, which has stored to the sources that are `changed`."""
        context, sources = self._context, self._context.external.sources
        if not self._expectations:
            return
        written = [array.source for array in context.inputs.arrays.values() if is_written(array)]
        for source in (*changed, *written):
            self.needs_own(source)
        for source in (*context.inputs.arrays, *context.inputs.scalars):
            if sources.root_of(source) in self._objects:
                self.needs_own(source)
        inside = []
        for k, guard in enumerate(sources.guards):
            if guard.test >= GuardKind.SAME:
                for source in guard.source, guard.expected:
                    if guard.test is GuardKind.SAME or not _is_namespace(sources.entries[source]):
                        self.needs_own(source)
            elif sources.root_of(guard.source) in self._objects:
                inside.append(k)
                if not self._only_finds_a_method(guard):
                    self.needs_own(guard.source)
        if context.uncacheable is not None:
            for expectation in self._expectations:
                expectation.fingerprint = None
            return
        # A file that `f` leaves to the collector must not stay open for as long as the prep lives.
        for source in self._objects:
            sources.entries[source] = sources.entries[source]._replace(key=ABSENT)
        for k in inside:
            sources.guards[k] = Guard(sources.guards[k].source, GuardKind.IS, ABSENT)

    def _only_finds_a_method(self, guard: Guard) -> bool:
        """Whether it says no more than that an object's dict doesn't hide a method of its class."""
        entries = self._context.external.sources.entries
        source = entries[guard.source]
        if source.access is Accessor.DICT_ITEM and guard.expected is ABSENT:
            kind = type(entries[entries[source.parent].parent].key)
            member = take(Accessor.CLASS_ATTRIBUTE, kind, source.key)
            return _is_namespace(entries[source.parent]) and callable(member)
        return _is_namespace(source) and guard.test is GuardKind.TYPE


def _is_namespace(source: Source) -> bool:
    return source.access is Accessor.ATTRIBUTE and source.key == "__dict__"


def fingerprint_of(outcome: Outcome) -> object:
    """Equal for two outcomes if one recording serves both. None if there is no telling."""
    try:
        if (error := outcome.error) is not None:
            return type(error), _of_data((error.args, str(error), vars(error)), _DEEPEST)
        if _is_opaque(outcome.result):
            return type(outcome.result)
        return _of_data(outcome.result, _DEEPEST)
    except _Incomparable:
        return None


def _of_data(value: Any, depth: int) -> object:
    kind = type(value)
    if kind in (str, bytes, int) or _is_code(value):
        return kind, value
    if kind in trace_rules.ATOMS:
        return kind, repr(value)  # so that a NaN is itself, and the two zeros differ
    if isinstance(value, trace_rules.VALUES):
        return kind, repr(value), value
    if is_struct_sequence(value) and not _is_opaque(value):
        return kind, repr(value.__reduce__()[1])  # It has more fields than items.
    if kind is np.ndarray and value.dtype.kind in "biufc":
        return value.dtype, value.shape, value.strides, value.tobytes()
    if depth and (kind in (tuple, list, set, dict) or hasattr(kind, "_make")):
        inside = value.items() if kind is dict else value
        return kind, *(_of_data(member, depth - 1) for member in inside)
    raise _Incomparable


def is_data(result: object) -> bool:
    """Whether it is compared by value."""
    return not _is_opaque(result) and fingerprint_of(Outcome(result)) is not None


def is_value(result: object) -> bool:
    """Whether nothing in it can change, so that one equal to it would do for any purpose."""
    if isinstance(result, tuple):
        return is_struct_sequence(result) or all(map(is_value, result))
    kind = type(result)
    return kind in trace_rules.ATOMS or isinstance(result, trace_rules.VALUES) or _is_code(result)


def _is_code(value: object) -> bool:
    return isinstance(value, (*trace_rules.FIXED, FunctionType)) or (
        type(value) is BuiltinFunctionType and isinstance(value.__self__, ModuleType)
    )


def _is_opaque(value: object) -> bool:
    """Whether it is a library's object, that pyad reads only through guards and effects."""
    is_data = isinstance(value, (tuple, slice, int, float, str, bytes, *trace_rules.CONTAINERS))
    is_known = is_value(value) or trace_rules.is_record(value) or callable(value)
    return not (is_data or is_known or shares_memory(value))


def shares_memory(value: object) -> bool:
    """Whether it may hold arrays, whose overlap with others no guard watches."""
    return any(
        type(leaf) not in trace_rules.ATOMS
        and (is_array_like(leaf) or trace_rules.is_science_object(leaf))
        for leaf in leaves(value)
    )

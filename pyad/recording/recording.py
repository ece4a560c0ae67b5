"""What recording a function gives: its IR, and all that ties the IR to the world around it."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from pyad import _core
from pyad.recording.call_paths import CallPaths
from pyad.recording.reconstruct import Store, Template
from pyad.recording.sources import SourceLine, SourceTable
from pyad.support.convention import Convention
from pyad.support.pytree import Path

Leaf: TypeAlias = tuple[int | Literal["return"], Path]
"""A position among the arguments, or "return", and the path from there."""

DEFAULT_SIZE_LIMIT = 200_000


@dataclass(frozen=True)
class Request:
    """The specification of what to record. It is the same for every call of a prep."""

    f: Callable[..., Any] | None
    """None if the function is the last argument of each call."""
    wrt: Sequence[Leaf] = ()
    outputs: Sequence[int | Literal["return"]] = ()
    params: Sequence[np.ndarray] = ()
    """Arrays that are differentiated wherever `f` reaches them, or a view of them."""
    size_limit: int = DEFAULT_SIZE_LIMIT
    """The most statements that a recording may have."""
    order: int = 1
    """The order of the derivatives that will be taken, for which an integrator picks its steps."""
    compiles: bool = True
    """Whether the functions that a solver evaluates from Python may get machine code."""
    convention: Convention = Convention()
    tracks_calls: bool = False
    """Whether to note the calls that lead to each statement, which slows recording."""
    observer: Any = None
    """An `Observer` of each recording."""


class ScalarInput(NamedTuple):
    """A number that feeds a rank-0 input of `dtype`. A guard fixes its type.

    A Python int that doesn't fit in int64 is a miss.
    """

    source: int
    input: int
    dtype: np.dtype[Any]


class ArrayInput(NamedTuple):
    """An external array that feeds an input. It must be an exact ndarray with this layout.

    Arrays with one `group` (the number of its first member) must lie at these `offset`s, in bytes,
    from that member. Across groups, a written array must share no element with any other.
    """

    source: int
    input: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    byte_strides: tuple[int, ...]
    group: int
    offset: int
    written: bool
    """Whether `f` writes it, so that it must be writeable."""
    result: int | None
    """The result that holds its final contents, if `f` may have changed them."""
    is_output: bool
    """Whether it lies under `outputs`, so that every operator delivers `result` to it."""
    is_param: bool
    """Whether it is in `Request.params`. Like a written array, it is apart from other groups."""


class CheckSite(NamedTuple):
    """The identity of a check, which is the same in every recording of one function."""

    place: SourceLine
    cause: str


class Check(NamedTuple):
    """A run-time check, which a status code stands for. If it fails, `resolve` and record again."""

    place: SourceLine
    cause: str
    is_error: bool
    """True if `f` itself would raise here; false if the recording assumed something."""
    refusal: tuple[type[Exception], str] | None = None
    """The error of pyad's own, and its message, if `f` does not raise after all."""
    token: Hashable = None
    """The polyfill's speculation that it tests, if it tests one."""


class Unrolled(NamedTuple):
    """A loop that is not a loop in the IR."""

    place: SourceLine
    reason: str
    trips: int | None
    """How many were recorded in all. None if its code has no hooks to count them."""


@dataclass
class SpeculationLog:
    """The speculations that have failed for one prep. Only the recorder looks inside."""

    numbers: dict[Hashable, Any] = field(default_factory=dict)
    """By route, the value of each number that was taken as a constant."""
    varying: set[Hashable] = field(default_factory=set)
    """Routes of the numbers that have changed, and so are inputs."""
    fixed: set[Hashable] = field(default_factory=set)
    """What Python needs the real value of: the routes of ints, and the names of Numba's classes."""
    restarts: dict[Hashable, int] = field(default_factory=dict)
    """By site, how often staging it proved unsound."""
    reasons: dict[Hashable, str] = field(default_factory=dict)
    """By site, the cause of the latest restart."""
    samples: dict[Hashable, Any] = field(default_factory=dict)
    """For overrides and effects: the form of a result that could only be learned by evaluating."""
    polyfilled: set[Hashable] = field(default_factory=set)
    """The calls, by place, that need a function of `pyad.polyfills`. A place of None means some."""
    lengths: dict[SourceLine, int | None] = field(default_factory=dict)
    """By place, the length of a list that became an array there. None once it has changed."""
    room: int = 1
    """How many times the usual room a list gets that grows in a staged loop."""
    pattern_misses: int = 0
    """The most patterns of a stiff system's Jacobian that one call has found too small."""
    unstaged_checks: set[CheckSite] = field(default_factory=set)
    """The checks that have failed in a staged region, though `f` didn't raise."""
    guesses: set[CheckSite] = field(default_factory=set)
    """The checks that something is the same on every trip of a loop."""
    wrong_guesses: dict[SourceLine, int] = field(default_factory=dict)
    """By place, how often those have failed."""
    has_guessed_bound: bool = False
    guesses_bounds: bool = True
    """False once a recording that guessed a bound on a length has been refused."""
    unsteady_guards: set[CheckSite] = field(default_factory=set)
    """The guards that fail even in the call that made them, since a program reorders sums."""
    misses: Counter[SourceLine] = field(default_factory=Counter)
    """By place, how often a failed check has led to another recording."""
    postponed_at: SourceLine | None = None
    """Where preparing stopped, since `f` needed the result of an effect."""
    eager: bool = False
    """Whether a check has failed, so that checks are now evaluated as they are recorded."""
    stages: bool = True
    """False once staging has made `f` raise what it otherwise doesn't."""


@dataclass
class Recording:
    """One variant of `f`, valid while its guards, layouts and checks hold."""

    function: _core.Function
    sources: SourceTable
    scalars: list[ScalarInput]
    arrays: list[ArrayInput]
    wrt: list[int]
    """The input of each leaf in `Request.wrt`, then of each array in `Request.params`."""
    outputs: dict[Leaf, int]
    """The result with the final value of each float leaf under `Request.outputs`, in order."""
    stores: list[Store]
    returned: Template
    checks: dict[int, Check]
    unrolled: list[Unrolled]
    serial: dict[SourceLine, str]
    """What runs member by member, under `vmap`."""
    unstaged_trips: dict[SourceLine, int]
    """For each staged loop, how many of its first trips are unrolled ahead of it."""
    has_effects: bool
    """Whether the forward sweep must run inside `with journal:`."""
    uses_results: bool
    """Whether it depends on what effects other than draws give."""
    communicates: bool
    """Whether it sends or receives MPI messages."""
    uncacheable: Check | None
    """Why this recording serves only the call that made it, or None if it can be kept."""
    call_paths: CallPaths
    """Empty unless `Request.tracks_calls`."""
    refusal_of_examples: Check | None = None
    """The branch at which the arguments of preparing take an arm that pyad can't follow."""

    def results_needed(self, *, everything: bool) -> list[int]:
        """The results for the outputs, the stores, the returned value and the arrays."""
        needed = set(self.outputs.values())
        needed.update(
            a.result for a in self.arrays if a.result is not None and (everything or a.is_output)
        )
        for store in self.stores:
            if everything or store.is_output:
                needed.update(store.value.results())
        needed.update(self.returned.results())
        return sorted(needed)

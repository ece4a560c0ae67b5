"""The log of one call's effects, so that none happens twice if the call runs or records again."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pyad.recording.recording import CheckSite
from pyad.recording.sources import SourceLine

_running = threading.local()


@dataclass
class FirstSeen:
    """Foreign objects as a call's first recording found them, before its effects changed them."""

    made: dict[SourceLine, list[object]] = field(default_factory=dict)
    """By line, the objects that `f` has made there with no effect."""
    checksums: dict[tuple[int, SourceLine, object], tuple[object, object]] = field(
        default_factory=dict
    )
    """By its id, the line and the name read: an object, and the checksum of that part."""
    contents: dict[int, tuple[np.ndarray, bytes]] = field(default_factory=dict)
    """By id, an array that a foreign object may write, and its bytes."""
    held: dict[int, dict[int, np.ndarray]] = field(default_factory=dict)
    """By the id of an effect's result, the arrays that it holds of those that it was given."""
    generators: dict[int, object] = field(default_factory=dict)
    """By the id of a random generator, the copy that a dry run draws from."""


class Journal:
    """The effect log of one call. Each forward sweep of that call runs inside `with journal:`.

    A `dry_run` stands in for the journal while preparing, when no effect may happen.
    """

    def __init__(self, args: Sequence[Any], *, dry_run: bool = False) -> None:
        self.args = args
        self.dry_run = dry_run
        self.failures: Counter[CheckSite | None] = Counter()
        """How often each check has failed in this call. None stands for an exception."""
        self.handles: dict[object, Any] = {}
        """By a handle's key, what an effect has made for later ones, such as a progress bar."""
        self.untraced: Callable[[], AbstractContextManager[Any]] = nullcontext
        """A context in which external objects hold none of the recorder's stand-ins."""
        self.outcomes: list[tuple[Any, Exception | None]] = []
        """What each effect so far has returned or raised."""
        self.fingerprints: dict[int, object] = {}
        """By the position after it, each outcome as it first was: see `result_guards`."""
        self.baselines: dict[Any, Any] = {}
        """See `read_set`."""
        self.copies: dict[int, tuple[Any, int, int]] = {}
        """By id, a copy that may come back, its effect's position, and its own among the copies."""
        self.watches: list[Callable[[], None]] = []
        """They raise if a copy that an effect still holds has changed."""
        self.position = 0
        """The number of effects that this sweep has come to."""
        self._is_sealed = False
        self._outer: list[Journal | None] = []

    def __enter__(self) -> "Journal":
        self.position = 0
        self._outer.append(getattr(_running, "journal", None))
        _running.journal = self
        return self

    def __exit__(self, *exception: object) -> None:
        _running.journal = self._outer.pop()

    @cached_property
    def first_seen(self) -> FirstSeen:
        """Made only by a call that records."""
        return FirstSeen()

    @property
    def is_ahead(self) -> bool:
        """Whether effects have happened that this sweep has not yet come to."""
        return self.position < len(self.outcomes)

    @contextmanager
    def sealed(self) -> Iterator[None]:
        """A context in which a sweep that comes to a new effect fails, and doesn't run it."""
        self._is_sealed = True
        try:
            yield
        finally:
            self._is_sealed = False

    def once(self, effect: Callable[[], Any]) -> Any:
        """The outcome of the next effect, which runs only if it hasn't yet."""
        if self.position == len(self.outcomes):
            if self._is_sealed:
                raise RuntimeError("a sweep has come to an effect that the call doesn't have")
            with self.untraced():
                try:
                    self.outcomes.append((effect(), None))
                except Exception as error:
                    self.outcomes.append((None, error))
        result, failure = self.outcomes[self.position]
        self.position += 1
        if failure is not None:
            raise failure
        return result


def current_journal() -> Journal:
    """The journal of the call that this thread is in."""
    journal: Journal = _running.journal
    return journal


def is_in_forward_sweep() -> bool:
    """Whether there is a `current_journal`. A reverse sweep has none."""
    return getattr(_running, "journal", None) is not None

"""The undo log of stores to Python objects in staged regions, for merging or rolling back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import GeneratorType
from typing import Any, NamedTuple, TypeVar

from pyad.record.syntax import Site
from pyad.recording.reconstruct import Target, put
from pyad.recording.sources import ABSENT, Accessor, take

_T = TypeVar("_T")


class Slot:
    """A place that holds one value: an item, an attribute, a cell, or all of a deque."""

    __slots__ = ("key", "name", "owner", "target")

    def __init__(self, target: Target, owner: Any, key: Any = None) -> None:
        self.target = target
        self.owner = owner
        self.key = key
        self.name = (id(owner), key)

    def get(self) -> Any:
        """The value, or ABSENT."""
        if self.target is Target.DICT_ITEM:
            return dict.get(self.owner, self.key, ABSENT)
        if self.target is Target.CELL:
            try:
                return self.owner.cell_contents
            except ValueError:
                return ABSENT
        if self.target is Target.CONTENTS:
            return tuple(self.owner)
        if self.target is Target.ITEM:
            return take(Accessor.ITEM, self.owner, self.key)
        if isinstance(self.owner, type):
            return vars(self.owner).get(self.key, ABSENT)
        return take(Accessor.ATTRIBUTE, self.owner, self.key)

    def put(self, value: object) -> None:
        """Store `value`, or delete if it is ABSENT."""
        if value is not ABSENT or self.get() is not ABSENT:
            put(self.target, self.owner, self.key, value)


@dataclass
class Region:
    """An open loop body or arm."""

    site: Site
    depth: int
    """As the trace counts regions."""
    start: int
    """The clock when it opened."""
    is_loop: bool
    trips: int | None = None
    """The most times that it runs each time that it is reached, if that is known."""
    is_batch: bool = False
    """Whether it stands for all members of a batch at once, so that no object can carry state."""
    peeled: int = 0
    """For a loop, the trips that were traced before it."""
    handlers: int = 0
    """The `try` and `with` blocks that are open inside it."""
    generators: list[Any] = field(default_factory=list)
    """Those made in it that may have something to do when they are dropped halfway."""


class Mark(NamedTuple):
    """A position in the undo log, to roll back to."""

    clock: int
    stores: int
    notes: int


class UndoLog:
    """The log of stores and new objects in the open regions.

    Objects are known to be young only if they were seen being made. All others count as old.
    """

    def __init__(self) -> None:
        self.regions: list[Region] = []
        self.frozen: dict[int, tuple[Any, Site]] = {}
        """The containers that were copied by a site, and their copies. Neither may change."""
        self.is_unwinding = False
        self._clock = 0
        self._births: dict[int, tuple[Any, int]] = {}
        self._stores: list[tuple[Slot, Any]] = []
        self._notes: list[Callable[[], object]] = []

    def mark(self) -> Mark:
        """The present moment."""
        if not self.regions:
            self._births.clear()
            self._stores.clear()
            self._notes.clear()
        self._clock += 1
        return Mark(self._clock, len(self._stores), len(self._notes))

    def born(self, thing: _T) -> _T:
        """Note that `thing` is new, and give it back."""
        if self.regions:
            self._births[id(thing)] = thing, self._clock
        return thing

    def forget_birth(self, thing: object) -> None:
        """Have `thing` count as older than all regions."""
        self._births.pop(id(thing), None)

    def born_with(self, part: object, whole: object) -> None:
        """Note that `part` is as old as `whole`."""
        if id(whole) in self._births:
            self._births[id(part)] = part, self._births[id(whole)][1]

    def is_older(self, thing: object, clock: int) -> bool:
        """Whether `thing` may have existed before that time."""
        return self._births.get(id(thing), (None, -1))[1] < clock

    def regions_since(self, thing: object) -> list[Region]:
        """The open regions that `thing` is older than, outermost first."""
        return [region for region in self.regions if self.is_older(thing, region.start)]

    def store(self, slot: Slot, value: object) -> None:
        """Change a slot, in a way that the open regions see."""
        if self.regions and self.is_older(slot.owner, self.regions[-1].start):
            self._stores.append((slot, slot.get()))
        slot.put(value)

    def stores_since(self, mark: Mark) -> list[tuple[Slot, Any]]:
        """In order, each store to an object that is older than `mark`, with what it replaced."""
        return [s for s in self._stores[mark.stores :] if self.is_older(s[0].owner, mark.clock)]

    def has_changes_since(self, mark: Mark) -> bool:
        """Whether any of those stores has not been reversed by a later one."""
        firsts = {slot.name: (slot, old) for slot, old in reversed(self.stores_since(mark))}
        return any(slot.get() is not old for slot, old in firsts.values())

    def is_pending(self, owner: object) -> bool:
        """Whether an open region has stored to `owner`."""
        return bool(self.regions) and any(slot.owner is owner for slot, _ in self._stores)

    def undo_stores(self, mark: Mark) -> None:
        """Put back what was in the objects that are older than `mark`."""
        for slot, old in reversed(self.stores_since(mark)):
            slot.put(old)
        del self._stores[mark.stores :]

    def note(self, table: Any, key: Any, value: object) -> None:
        """Add an entry to one of the recorder's tables, which `abandon` will remove."""
        if key not in table:
            table[key] = value
            self.on_abandon(lambda: table.pop(key, None))

    def on_abandon(self, undo: Callable[[], object]) -> None:
        """Have `abandon` call `undo`, if it goes back to before now."""
        self._notes.append(undo)

    def abandon(self, mark: Mark) -> None:
        """Forget all that has happened since `mark`."""
        self.is_unwinding = True
        try:
            for thing, birth in list(self._births.values()):
                if birth >= mark.clock and type(thing) is GeneratorType and not thing.gi_running:
                    thing.close()  # or its `finally` would run at some later time
        finally:
            self.is_unwinding = False
        self.undo_stores(mark)
        while len(self._notes) > mark.notes:
            self._notes.pop()()

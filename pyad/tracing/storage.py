"""The memory behind traced arrays."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy.typing as npt

from pyad import _core
from pyad._core import Block, Buffer
from pyad.errors import MutationError
from pyad.tracing.elements import axes
from pyad.tracing.trace import Trace, escaped, running, unsupported

if TYPE_CHECKING:
    from pyad.tracing.arrays import Array


class Storage:
    """A buffer, and what the recording knows about it.

    Attributes
    ----------
    depth
        The number of regions that were open when it was made.
    serial
        Larger for one that was made later.
    version
        The number of writes so far, not counting the one that filled it.
    is_external
        Whether it stands for memory of the caller's.
    originals
        The tracers that stand for the caller's own array objects.
    protection
        Why it must not be written, as in "was passed as Constant", or `None`.
    moved
        If set, the contents now live elsewhere, and any access calls this to raise.
    known
        The contents of the buffer, from when it is filled with constants until the first write.
    has_slack
        Whether its rows were made at the bound of a run-time length, so that gaps part them.
    possible_aliases
        Storages that NumPy may have as one with it. Writing either puts the other out of use.
    notes
        Things derived from the contents, which the next write discards.
    """

    __slots__ = (
        "__weakref__",
        "_born_in",
        "assumed_in",
        "buffer",
        "depth",
        "has_slack",
        "is_external",
        "known",
        "moved",
        "name",
        "notes",
        "originals",
        "owner",
        "possible_aliases",
        "protection",
        "serial",
        "version",
        "written_in",
    )

    serials = itertools.count()

    def __init__(self, owner: Trace, buffer: Buffer, name: str, depth: int) -> None:
        self.owner = owner
        self.buffer = buffer
        self.name = name
        self.depth = depth
        self._born_in = owner.regions[:depth]
        self.serial = next(self.serials)
        self.version = 0
        self.is_external = False
        self.originals: tuple[Array, ...] = ()
        self.protection: str | None = None
        self.moved: Callable[[], NoReturn] | None = None
        self.known: npt.NDArray[Any] | None = None
        self.has_slack = False
        self.possible_aliases: tuple[Storage, ...] = ()
        self.notes: dict[Hashable, Any] = {}
        # The outermost region, of those it is older than, that wrote it or assumed it unchanged.
        self.written_in: Block | None = None
        self.assumed_in: Block | None = None

    @property
    def written(self) -> bool:
        return self.version > 0

    def enclosing_region(self) -> Block | None:
        """The outermost open region that may use this memory more than once."""
        # Depths alone don't tell: the region where it was made may have closed since.
        born_in = self._born_in
        for depth, region in enumerate(self.owner.regions):
            if depth >= min(self.depth, len(born_in)) or born_in[depth] is not region:
                return region
        return None

    def before_read(self) -> None:
        if running() is not self.owner:
            raise escaped()
        if self.moved is not None:
            self.moved()

    def before_write(self) -> None:
        self.before_read()
        if self.protection is not None:
            what = f"`{self.name}`" if self.is_external else "an array"
            cause = f"The function writes to {what}, which {self.protection}."
            way_out = (
                "Write to a copy, or pass a writable array: bare, or as Cache(...) for scratch."
            )
            raise MutationError(self.owner.explain(cause, way_out))
        region = self.enclosing_region()
        if region is not None and region is self.assumed_in:
            cause = "an array whose contents Python needs is also written"
            self.owner.need_concrete(self, self.owner.regions.index(region) + 1, cause)
        for other in self.possible_aliases:
            if region is not None and other.enclosing_region() is not None:
                _out_of_step()  # the next trip may read it
            other.moved = _out_of_step
        self.written_in = region
        if self.is_external and not self.written:
            self.owner.newly_written.append(self)
        self.version += 1
        self.known = None
        self.notes.clear()

    def may_alias(self, other: Storage) -> None:
        """Note that NumPy may have the two as one."""
        self.possible_aliases += (other,)
        other.possible_aliases += (self,)

    def copy_from(self, source: Buffer) -> None:
        """Fill the whole buffer from another of its shape."""
        at = axes(len(source.shape))
        self.owner.assign(source.shape, _core.load(self.buffer, at), _core.load(source, at))


def _out_of_step() -> NoReturn:
    raise unsupported(
        "a write to an array or to a view of it while the other is still in use, where the view is "
        "from code that it doesn't follow, or is a reshape whose length depends on the data",
        "Copy one of the two, as with `flatten()` or `np.array`.",
    )

"""Two ranks in one call: how they meet, and the letters that they send each other.

Neither sends a letter before the other's greeting has come, and neither leaves before the other's
`END`. So no letter outlives its call, however that ends.
"""

from __future__ import annotations

import enum
import struct
from collections import defaultdict, deque
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyad.mpi.transport.call_ids import Ticket

if TYPE_CHECKING:
    from pyad.mpi.transport.channel import Mailbox

_HEADER = struct.Struct("=Bc2xIq")


class Greeting(NamedTuple):
    """A rank is in a call, and has something to do with the one that it greets."""

    ticket: Ticket
    world_rank: int


class Kind(enum.IntEnum):
    """What a letter holds, and what its key is."""

    VALUE = 0  # what `f` sends, by its tag
    TANGENT = 1  # by the number of the VALUE that it belongs to
    COTANGENT = 2
    DONE = 3  # the sender's sweeps are over
    ROLL_CALL = 4  # the ranks that the sender knows to be done, and to be in the call
    END = 5  # the sender's last letter, with the text of its error if it has one


class Message(NamedTuple):
    """A VALUE that has come. It is the `number`th on its link."""

    link: Link
    number: int
    tag: int
    data: np.ndarray
    form: bytes
    """What the sender says of the data, where the receiver can't know its type or shape."""


class Link:
    """This rank's end of the connection to `peer`."""

    def __init__(self, mailbox: Mailbox, peer: int) -> None:
        self.mailbox = mailbox
        self.peer = peer
        self.sent = self.received = 0
        """The number of VALUEs each way."""
        self.derivatives: defaultdict[tuple[int, int], deque[np.ndarray]] = defaultdict(deque)
        """Those that have come and not been taken, by kind and key."""
        self.world_rank: int | None = None
        """The peer's, once its greeting has come."""
        self.is_done = self.has_ended = False
        """Whether the peer has sent DONE, and END."""
        self._held: list[bytes] = []

    def send(self, kind: Kind, key: int = 0, data: Any = b"", form: bytes = b"") -> None:
        """Send bytes or a dense array. It never waits, and `data` is free at once."""
        code = data.dtype.char.encode() if isinstance(data, np.ndarray) else b"B"
        letter = b"".join((_HEADER.pack(kind, code, len(form), key), data, form))
        if self.world_rank is None:
            self._held.append(letter)
        else:
            self.mailbox.post(self.peer, letter)

    def open(self, greeting: Greeting) -> None:
        """The peer is ready for letters."""
        self.world_rank = greeting.world_rank
        for letter in self._held:
            self.mailbox.post(self.peer, letter)
        self._held.clear()


def read(letter: bytearray) -> tuple[int, int, np.ndarray, bytes]:
    """A letter's kind, key, data and form."""
    kind, code, length, key = _HEADER.unpack_from(letter)
    end = len(letter) - length
    data = np.frombuffer(memoryview(letter)[_HEADER.size : end], code.decode())
    return kind, key, data, bytes(letter[end:])

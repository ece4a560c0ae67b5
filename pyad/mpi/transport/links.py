"""Two ranks in one call: how they meet, and the messages that they send each other.

Neither sends a message before the other's handshake has come, and neither leaves before the other's
`END`. So no message outlives its call, however that ends.
"""

from __future__ import annotations

import enum
import struct
from collections import defaultdict, deque
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyad.mpi.transport.call_ids import CallId

if TYPE_CHECKING:
    from pyad.mpi.transport.channel import Channel

_HEADER = struct.Struct("=Bc2xIq")


class Handshake(NamedTuple):
    """The first thing that a rank sends to a peer in a call: it is now ready for messages."""

    call_id: CallId
    world_rank: int


class Kind(enum.IntEnum):
    """The kind of a message, which says what it holds and what its key is."""

    VALUE = 0  # what `f` sends, by its tag
    TANGENT = 1  # by the number of the VALUE that it belongs to
    COTANGENT = 2
    DONE = 3  # the sender's sweeps are over
    ROLL_CALL = 4  # the ranks that the sender knows to be done, and to be in the call
    END = 5  # the sender's last message, with the text of its error if it has one


class Message(NamedTuple):
    """A message of kind VALUE that has come. It is the `number`th on its link."""

    link: Link
    number: int
    tag: int
    data: np.ndarray
    form: bytes
    """What the sender says of the data, where the receiver can't know its type or shape."""


class Link:
    """This rank's end of the connection to `peer`."""

    def __init__(self, channel: Channel, peer: int) -> None:
        self.channel = channel
        self.peer = peer
        self.sent = self.received = 0
        """The number of VALUEs each way."""
        self.derivatives: defaultdict[tuple[int, int], deque[np.ndarray]] = defaultdict(deque)
        """Those that have come and not been taken, by kind and key."""
        self.world_rank: int | None = None
        """The peer's, once its handshake has come."""
        self.is_done = self.has_ended = False
        """Whether the peer has sent DONE, and END."""
        self._held: list[bytes] = []

    def send(self, kind: Kind, key: int = 0, data: Any = b"", form: bytes = b"") -> None:
        """Send bytes or a dense array. It never waits, and `data` is free at once."""
        code = data.dtype.char.encode() if isinstance(data, np.ndarray) else b"B"
        message = b"".join((_HEADER.pack(kind, code, len(form), key), data, form))
        if self.world_rank is None:
            self._held.append(message)
        else:
            self.channel.post(self.peer, message)

    def open(self, handshake: Handshake) -> None:
        """The peer is ready for messages."""
        self.world_rank = handshake.world_rank
        for message in self._held:
            self.channel.post(self.peer, message)
        self._held.clear()


def read(message: bytearray) -> tuple[int, int, np.ndarray, bytes]:
    """A message's kind, key, data and form."""
    kind, code, length, key = _HEADER.unpack_from(message)
    end = len(message) - length
    data = np.frombuffer(memoryview(message)[_HEADER.size : end], code.decode())
    return kind, key, data, bytes(message[end:])

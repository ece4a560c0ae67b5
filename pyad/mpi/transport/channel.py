"""pyad's use of one communicator: two tags, and what must be remembered between calls.

A duplicate of the communicator would need no tags, but making one is a collective, and a rank that
has failed, or that has nothing to send, would never join it.
"""

import atexit
import ctypes
import functools
import gc
import pickle
import sys
import threading
from collections import Counter, defaultdict, deque
from typing import cast

from mpi4py import MPI

from pyad.mpi.transport.call_ids import CallId
from pyad.mpi.transport.links import Handshake

_NOTE_BYTES = 2048
_LONGEST_TEXT = 400  # characters, of up to four bytes each
_MOST_LISTENERS = 64
_FAILURES_KEPT = 64  # for each rank

_channels: dict[int, "Channel"] = {}


class _Failures:
    """The latest reports, by the other rank and the call id."""

    def __init__(self, ranks: int) -> None:
        self._texts: dict[tuple[int, CallId | None], str] = {}
        self._room = _FAILURES_KEPT * ranks

    def add(self, rank: int, call_id: CallId | None, text: str) -> None:
        self._texts[rank, call_id] = text
        if len(self._texts) > self._room:
            del self._texts[next(iter(self._texts))]

    def find(self, rank: int, call_id: CallId) -> str | None:
        keys = (call_id, call_id._replace(call=0), None) if self._texts else ()
        return next(filter(None, (self._texts.get((rank, key)) for key in keys)), None)


class Channel:
    """pyad's traffic on one communicator.

    *Notes* (handshakes and failures) may come at any time, and messages only during a call.
    Receives for notes are always posted, so that none reaches a wildcard receive of the user's.
    """

    def __init__(self, comm: MPI.Comm) -> None:
        self.comm = comm
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        self.world_rank = MPI.COMM_WORLD.Get_rank()
        self.in_use = threading.Lock()
        self.serials: Counter[int] = Counter()
        """By function, the highest serial of any call id."""
        self._note_tag = cast(int, MPI.COMM_WORLD.Get_attr(MPI.TAG_UB))
        self._message_tag = self._note_tag - 1
        self._handshakes: defaultdict[int, deque[Handshake]] = defaultdict(deque)
        self._heard, self._told = _Failures(self.size), _Failures(self.size)
        self._sending: list[MPI.Request] = []
        self._status = MPI.Status()
        self._listeners = deque(
            self._listener() for _ in range(min(4 * self.size, _MOST_LISTENERS))
        )

    # Notes

    def send_handshake(self, rank: int, call_id: CallId) -> None:
        """Tell `rank` that it may send messages."""
        self._note(rank, Handshake(call_id, self.world_rank))

    def report(self, ranks: set[int], call_id: CallId | None, text: str) -> None:
        """Tell `ranks` that no handshake will come for `call_id`, or for any if that is None."""
        for rank in ranks - {self.rank}:
            self._told.add(rank, call_id, text)
            self._note(rank, (call_id, text[:_LONGEST_TEXT]))

    def listen(self) -> None:
        """Take in the notes that have come."""
        while self._listeners[0][0].Test(self._status):
            note, source = pickle.loads(self._listeners.popleft()[1]), self._status.Get_source()
            self._listeners.append(self._listener())
            if isinstance(note, Handshake):
                self._handshakes[source].append(note)
            else:
                self._heard.add(source, *note)

    def failure(self, rank: int, call_id: CallId) -> str | None:
        """Why `rank` takes no part in this call, if it has said so."""
        return self._heard.find(rank, call_id)

    def callers(self) -> list[int]:
        """The ranks whose handshakes have not been taken."""
        return [rank for rank in list(self._handshakes) if self._fresh_handshakes(rank)]

    def take_handshake(self, rank: int) -> Handshake | None:
        """The oldest handshake from `rank`."""
        handshakes = self._fresh_handshakes(rank)
        return handshakes.popleft() if handshakes else None

    # Messages

    def post(self, rank: int, message: bytes) -> None:
        """Start to send a message."""
        self._sending.append(self.comm.Isend(message, rank, self._message_tag))

    def collect(self) -> tuple[int, bytearray] | None:
        """The next message that has come, and its sender."""
        probed = self.comm.Improbe(MPI.ANY_SOURCE, self._message_tag, self._status)
        if probed is None:
            return None
        message = bytearray(self._status.Get_count())
        probed.Recv(message)
        return self._status.Get_source(), message

    def is_flushed(self) -> bool:
        """Whether all that was sent is out of this rank's hands."""
        if self._sending and MPI.Request.Testall(self._sending):
            self._sending.clear()
        return not self._sending

    def close(self) -> None:
        """Leave MPI no request to complete."""
        for request, _ in self._listeners:
            request.Cancel()
            request.Wait()
        if not self.is_flushed():
            for request in filter(None, self._sending):
                request.Free()

    def _listener(self) -> tuple[MPI.Request, bytearray]:
        room = bytearray(_NOTE_BYTES)
        return self.comm.Irecv(room, MPI.ANY_SOURCE, self._note_tag), room

    def _note(self, rank: int, note: object) -> None:
        self._sending.append(self.comm.Isend(pickle.dumps(note), rank, self._note_tag))

    def _fresh_handshakes(self, rank: int) -> deque[Handshake]:
        """Without those that their senders have given up, on being told of a failure."""
        handshakes = self._handshakes[rank]
        while handshakes and self._told.find(rank, handshakes[0].call_id):
            handshakes.popleft()
        return handshakes


def channel_of(comm: MPI.Comm) -> Channel:
    """The one channel of a communicator."""
    channel = _channels.get(comm.handle)
    if channel is None or not channel.comm:
        # MPI keeps a communicator that the user has freed for as long as it has requests.
        for handle in [handle for handle, other in _channels.items() if not other.comm]:
            _channels.pop(handle).close()
        channel = _channels[comm.handle] = Channel(comm)
    return channel


def _close_before_disconnecting() -> None:
    """`Disconnect` waits for every request, and so would wait for the listeners for ever.

    MPI calls back only afterwards, and mpi4py's class is immutable, so its dict is changed.
    """
    disconnect = MPI.Comm.Disconnect

    @functools.wraps(disconnect)
    def closing(comm: MPI.Comm) -> None:
        if channel := _channels.pop(comm.handle, None):
            channel.close()
        disconnect(comm)

    (members,) = gc.get_referents(vars(MPI.Comm))
    members["Disconnect"] = closing
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(MPI.Comm))


def _close_all(*_: object) -> None:
    error = getattr(sys, "last_value", None)
    while _channels and not MPI.Is_finalized():
        channel = _channels.popitem()[1]
        if error is not None and channel.comm:
            text = f"Rank {channel.world_rank} has exited with {type(error).__name__}: {error}"
            channel.report(set(range(channel.size)), None, text)
        channel.close()


_close_before_disconnecting()
# mpi4py finalizes MPI only once Python has gone. If the user does it, MPI calls the second.
atexit.register(_close_all)
MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=_close_all), True)

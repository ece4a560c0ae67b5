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

from pyad.mpi.transport.call_ids import Ticket
from pyad.mpi.transport.links import Greeting

_NOTE_BYTES = 2048
_LONGEST_TEXT = 400  # characters, of up to four bytes each
_MOST_LISTENERS = 64
_FAILURES_KEPT = 64  # for each rank

_mailboxes: dict[int, "Mailbox"] = {}


class _Failures:
    """The latest reports, by the other rank and the ticket."""

    def __init__(self, ranks: int) -> None:
        self._texts: dict[tuple[int, Ticket | None], str] = {}
        self._room = _FAILURES_KEPT * ranks

    def add(self, rank: int, ticket: Ticket | None, text: str) -> None:
        self._texts[rank, ticket] = text
        if len(self._texts) > self._room:
            del self._texts[next(iter(self._texts))]

    def find(self, rank: int, ticket: Ticket) -> str | None:
        keys = (ticket, ticket._replace(call=0), None) if self._texts else ()
        return next(filter(None, (self._texts.get((rank, key)) for key in keys)), None)


class Mailbox:
    """*Notes* (greetings and failures) may come at any time, and *letters* only during a call.

    Receives for notes are always posted, so that none reaches a wildcard receive of the user's.
    """

    def __init__(self, comm: MPI.Comm) -> None:
        self.comm = comm
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        self.world_rank = MPI.COMM_WORLD.Get_rank()
        self.in_use = threading.Lock()
        self.serials: Counter[int] = Counter()
        """By function, the highest serial of any ticket."""
        self._note_tag = cast(int, MPI.COMM_WORLD.Get_attr(MPI.TAG_UB))
        self._letter_tag = self._note_tag - 1
        self._greetings: defaultdict[int, deque[Greeting]] = defaultdict(deque)
        self._heard, self._told = _Failures(self.size), _Failures(self.size)
        self._sending: list[MPI.Request] = []
        self._status = MPI.Status()
        self._listeners = deque(
            self._listener() for _ in range(min(4 * self.size, _MOST_LISTENERS))
        )

    # Notes

    def greet(self, rank: int, ticket: Ticket) -> None:
        """Tell `rank` that it may send letters."""
        self._note(rank, Greeting(ticket, self.world_rank))

    def report(self, ranks: set[int], ticket: Ticket | None, text: str) -> None:
        """Tell `ranks` that no greeting will come for `ticket`, or for any if that is None."""
        for rank in ranks - {self.rank}:
            self._told.add(rank, ticket, text)
            self._note(rank, (ticket, text[:_LONGEST_TEXT]))

    def listen(self) -> None:
        """Take in the notes that have come."""
        while self._listeners[0][0].Test(self._status):
            note, source = pickle.loads(self._listeners.popleft()[1]), self._status.Get_source()
            self._listeners.append(self._listener())
            if isinstance(note, Greeting):
                self._greetings[source].append(note)
            else:
                self._heard.add(source, *note)

    def failure(self, rank: int, ticket: Ticket) -> str | None:
        """Why `rank` takes no part in this call, if it has said so."""
        return self._heard.find(rank, ticket)

    def callers(self) -> list[int]:
        """The ranks whose greetings have not been taken."""
        return [rank for rank in list(self._greetings) if self._fresh_greetings(rank)]

    def take_greeting(self, rank: int) -> Greeting | None:
        """The oldest greeting from `rank`."""
        greetings = self._fresh_greetings(rank)
        return greetings.popleft() if greetings else None

    # Letters

    def post(self, rank: int, letter: bytes) -> None:
        """Start to send a letter."""
        self._sending.append(self.comm.Isend(letter, rank, self._letter_tag))

    def collect(self) -> tuple[int, bytearray] | None:
        """The next letter that has come, and its sender."""
        message = self.comm.Improbe(MPI.ANY_SOURCE, self._letter_tag, self._status)
        if message is None:
            return None
        letter = bytearray(self._status.Get_count())
        message.Recv(letter)
        return self._status.Get_source(), letter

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

    def _fresh_greetings(self, rank: int) -> deque[Greeting]:
        """Without those that their senders have given up, on being told of a failure."""
        greetings = self._greetings[rank]
        while greetings and self._told.find(rank, greetings[0].ticket):
            greetings.popleft()
        return greetings


def mailbox_of(comm: MPI.Comm) -> Mailbox:
    """The one mailbox of a communicator."""
    mailbox = _mailboxes.get(comm.handle)
    if mailbox is None or not mailbox.comm:
        # MPI keeps a communicator that the user has freed for as long as it has requests.
        for handle in [handle for handle, other in _mailboxes.items() if not other.comm]:
            _mailboxes.pop(handle).close()
        mailbox = _mailboxes[comm.handle] = Mailbox(comm)
    return mailbox


def _close_before_disconnecting() -> None:
    """`Disconnect` waits for every request, and so would wait for the listeners for ever.

    MPI calls back only afterwards, and mpi4py's class is immutable, so its dict is changed.
    """
    disconnect = MPI.Comm.Disconnect

    @functools.wraps(disconnect)
    def closing(comm: MPI.Comm) -> None:
        if mailbox := _mailboxes.pop(comm.handle, None):
            mailbox.close()
        disconnect(comm)

    (members,) = gc.get_referents(vars(MPI.Comm))
    members["Disconnect"] = closing
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(MPI.Comm))


def _close_all(*_: object) -> None:
    error = getattr(sys, "last_value", None)
    while _mailboxes and not MPI.Is_finalized():
        mailbox = _mailboxes.popitem()[1]
        if error is not None and mailbox.comm:
            text = f"Rank {mailbox.world_rank} has exited with {type(error).__name__}: {error}"
            mailbox.report(set(range(mailbox.size)), None, text)
        mailbox.close()


_close_before_disconnecting()
# mpi4py finalizes MPI only once Python has gone. If the user does it, MPI calls the second.
atexit.register(_close_all)
MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=_close_all), True)

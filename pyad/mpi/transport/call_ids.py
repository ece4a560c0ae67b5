"""Names for calls, by which a rank that fails can say which call it won't be joining.

Ranks that run one program count alike, so a ticket needs no communication. Calls that succeed are
paired by their order alone, and bring the counts back into step if they have drifted apart.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pyad.mpi.transport.channel import Mailbox


class Ticket(NamedTuple):
    function: int
    """A hash of its name."""
    serial: int
    """Tells the preps of one function apart."""
    call: int
    """From 1. Zero stands for preparing, and so for all the calls that would follow."""


class Caller:
    """One prep. `tickets` has its latest on each communicator."""

    def __init__(self, name: str) -> None:
        self._function = zlib.crc32(name.encode(errors="replace"))
        self.tickets: dict[Mailbox, Ticket] = {}

    def next_ticket(self, mailbox: Mailbox, *, is_preparing: bool) -> Ticket:
        if mailbox not in self.tickets:
            self.tickets = {other: ticket for other, ticket in self.tickets.items() if other.comm}
            self.renumber([mailbox], self.highest_serial([mailbox]) + 1)
        last = self.tickets[mailbox]
        self.tickets[mailbox] = last._replace(call=0 if is_preparing else last.call + 1)
        return self.tickets[mailbox]

    def highest_serial(self, mailboxes: Iterable[Mailbox]) -> int:
        return max(mailbox.serials[self._function] for mailbox in mailboxes)

    def renumber(self, mailboxes: Iterable[Mailbox], serial: int) -> None:
        """Count afresh, from a serial that no earlier ticket has."""
        for mailbox in mailboxes:
            mailbox.serials[self._function] = serial
            self.tickets[mailbox] = Ticket(self._function, serial, 0)

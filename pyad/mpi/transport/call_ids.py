"""Call ids, by which a rank that fails can say which call it won't be joining.

Ranks that run one program count alike, so a call id needs no communication. Calls that succeed are
paired by their order alone, and bring the counts back into step if they have drifted apart.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pyad.mpi.transport.channel import Channel


class CallId(NamedTuple):
    """The name of one call, which is the same on all ranks."""

    function: int
    """A hash of its name."""
    serial: int
    """Tells the preps of one function apart."""
    call: int
    """From 1. Zero stands for preparing, and so for all the calls that would follow."""


class Caller:
    """The source of one prep's call ids. `call_ids` has its latest on each communicator."""

    def __init__(self, name: str) -> None:
        self._function = zlib.crc32(name.encode(errors="replace"))
        self.call_ids: dict[Channel, CallId] = {}

    def next_call_id(self, channel: Channel, *, is_preparing: bool) -> CallId:
        if channel not in self.call_ids:
            self.call_ids = {
                other: call_id for other, call_id in self.call_ids.items() if other.comm
            }
            self.renumber([channel], self.highest_serial([channel]) + 1)
        last = self.call_ids[channel]
        self.call_ids[channel] = last._replace(call=0 if is_preparing else last.call + 1)
        return self.call_ids[channel]

    def highest_serial(self, channels: Iterable[Channel]) -> int:
        return max(channel.serials[self._function] for channel in channels)

    def renumber(self, channels: Iterable[Channel], serial: int) -> None:
        """Count afresh, from a serial that no earlier id has."""
        for channel in channels:
            channel.serials[self._function] = serial
            self.call_ids[channel] = CallId(self._function, serial, 0)

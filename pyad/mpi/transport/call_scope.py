"""One rank's MPI messages during one call: a handshake, then the data."""

from __future__ import annotations

import os
import pickle
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from mpi4py import MPI

from pyad.call._fast import Runner
from pyad.call.plan.variant_cache import Failure
from pyad.call.run import peers
from pyad.errors import CommunicationError
from pyad.mpi.transport.call_ids import Caller, CallId
from pyad.mpi.transport.derivatives import Derivatives
from pyad.mpi.transport.links import Kind, Link, Message, read

if TYPE_CHECKING:
    from pyad.mpi.transport.channel import Channel

# The tags of collectives, which no tag of the user's matches. SPREAD goes to all ranks alike.
COLLECTIVE, SPREAD = -1, -2

_SPINS = 20
_let_others_run = getattr(os, "sched_yield", lambda: time.sleep(0))


@dataclass(eq=False)
class Receive:
    """A posted receive. None stands for any source, or any tag of the user's."""

    channel: Channel
    source: int | None
    tag: int | None
    message: Message | None = None

    def matches(self, message: Message) -> bool:
        return (
            message.link.channel is self.channel
            and self.source in (None, message.link.peer)
            and (message.tag >= 0 if self.tag is None else message.tag == self.tag)
        )


class _Roll(NamedTuple):
    """As sets of bits, the world ranks that are known to be done, and to be in the call."""

    done: int = 0
    present: int = 0
    serial: int = 0
    """The highest that any of those done has used in a call id."""

    def __or__(self, other: _Roll) -> _Roll:
        serial = max(self.serial, other.serial)
        return _Roll(self.done | other.done, self.present | other.present, serial)


class CallScope:
    """One rank's messages during one call. Closing it settles the outcome with the other ranks.

    `suspects` gives the communicators that the call might have gone on to use, should it fail.
    """

    def __init__(
        self,
        caller: Caller,
        suspects: Callable[[], Iterable[MPI.Comm]],
        *,
        is_preparing: bool = False,
    ) -> None:
        self.is_preparing = is_preparing
        self.derivatives = Derivatives(self)
        self.counts_losses = False
        """Whether the operator supplies its own seed, as `gradient` does."""
        self.requests: dict[int, Receive] = {}
        """The receives that `f` has started and not waited for, by their ids."""
        self.releases: list[Callable[[], None]] = []
        """What `f` has called to free or disconnect communicators, which must outlast the call."""
        self.latest: Message | None = None
        """What the forward sweep last received."""
        self.spread_on: dict[Channel, None] = {}
        """In order, the communicators on which all ranks have been given the same data."""
        self._caller, self._suspects = caller, suspects
        self._call_ids: dict[Channel, CallId] = {}
        self._links: dict[tuple[Channel, int], Link] = {}
        self._unopened: list[Link] = []
        self._posted: list[Receive] = []
        self._unexpected: list[Message] = []
        self._untaken = 0
        self._roll = _Roll()
        self._failure: str | None = None
        """What has stopped another rank."""

    def before_sweeps(self, runner: Runner, *, has_values: bool) -> Failure | None:
        """Start an attempt. `has_values` tells that the journal holds all that `f` receives."""
        plan = runner.plan
        self.counts_losses = plan.has_reverse and plan.direction_name != "seed"
        if plan.direction_name == "tangent" and not has_values:
            # A rank that has to record again runs ahead with no tangents, and needs values that the
            # others would never send while they wait for those. So all values go first.
            self.derivatives.mute()
            if (failure := runner.attempt((), (), None)) is not None:
                return failure
        self.derivatives.rewind()
        return None

    def close(self, error: BaseException | None, undo: Callable[[], None]) -> None:
        """End the call. `undo` is called if this rank has succeeded, and another has not."""
        try:
            if error is None and self._links:
                self._agree()
        except BaseException as late:
            error = late
            undo()
            raise
        finally:
            del self.derivatives  # It refers back to this, and its log may be large.
            try:
                self._leave(error)
            finally:
                for channel in () if self.is_preparing else self._call_ids:
                    channel.in_use.release()
                for release in self.releases:
                    release()

    def join(self, comm: MPI.Comm) -> Channel:
        """The channel of a communicator that this call uses."""
        for channel in self._call_ids:
            if channel.comm is comm:
                return channel
        from pyad.mpi.transport.channel import channel_of

        channel = channel_of(comm)
        if channel not in self._call_ids:
            if not self.is_preparing and not channel.in_use.acquire(blocking=False):
                raise CommunicationError(
                    "Two of pyad's calls are using one communicator at once.\n"
                    "Give each thread, rule or callback its own, from comm.Dup()."
                )
            if not (self.is_preparing and channel.in_use.locked()):  # or another call listens
                channel.listen()
            call_id = self._caller.next_call_id(channel, is_preparing=self.is_preparing)
            self._call_ids[channel] = call_id
        return channel

    def link(self, channel: Channel, peer: int) -> Link:
        """The link to a rank, which gets a handshake the first time."""
        link = self._links.get((channel, peer))
        if link is None:
            link = self._links[channel, peer] = Link(channel, peer)
            self._unopened.append(link)
            channel.send_handshake(peer, self._call_ids[channel])
        return link

    # The messages of `f`

    def send(
        self, comm: MPI.Comm, dest: int, tag: int, data: bytes | np.ndarray, form: bytes = b""
    ) -> int:
        """Send without waiting. Gives the message's number on its link."""
        link = self.link(self.join(comm), dest)
        if tag == SPREAD:
            self.spread_on[link.channel] = None
        link.send(Kind.VALUE, tag, data, form)
        link.sent += 1
        if self._unopened:
            self._poll()
        return link.sent - 1

    def post(self, comm: MPI.Comm, source: int | None, tag: int | None) -> Receive:
        """Start a receive. Receives and messages match in order, as in MPI."""
        receive = Receive(self.join(comm), source, tag)
        self._untaken += 1
        if source is not None:
            self.link(receive.channel, source)
        if tag == SPREAD:
            self.spread_on[receive.channel] = None
        for k, message in enumerate(self._unexpected):
            if receive.matches(message):
                receive.message = self._unexpected.pop(k)
                return receive
        self._posted.append(receive)
        return receive

    def take(self, receive: Receive) -> Message:
        """Wait for a receive."""
        link = None if receive.source is None else self._links[receive.channel, receive.source]
        message: Message = self.wait(lambda: receive.message, link)
        self._untaken -= 1
        return message

    def wait(self, find: Callable[[], Any], sender: Link | None = None) -> Any:
        """What `find` gives, once that is true and this rank's sends are out.

        A large message moves only while its sender is in MPI, so leaving sooner would stall a peer.
        """
        spins = 0
        while not ((found := find()) and self._is_flushed()):
            if self._failure:
                raise CommunicationError(f"Another rank has failed. {self._failure}")
            if not found and sender is not None and sender.is_done:
                raise CommunicationError(
                    f"Rank {sender.peer} has finished its call, and this rank is still waiting "
                    "for it.\nMatch every send with a receive inside the function, and call the "
                    "same operator, with as many seeds, on all ranks."
                )
            self._poll()
            spins += 1
            if spins > _SPINS:
                _let_others_run()
        return found

    def _is_flushed(self) -> bool:
        for channel in self._call_ids:
            if not channel.is_flushed():
                return False
        return True

    def _poll(self) -> None:
        for receive in self._posted:
            if receive.source is None:
                self._answer_anyone(receive.channel)
        for link in list(self._unopened):
            self._try_to_open(link)
        for channel in self._call_ids:
            while found := channel.collect():
                self._sort(self._links[channel, found[0]], *read(found[1]))

    def _answer_anyone(self, channel: Channel) -> None:
        channel.listen()
        for rank in channel.callers():
            self.link(channel, rank)
        for rank in range(channel.size):
            self._failure = self._failure or channel.failure(rank, self._call_ids[channel])

    def _try_to_open(self, link: Link) -> None:
        channel = link.channel
        channel.listen()
        # A handshake that follows a failure belongs to a later call.
        if failure := channel.failure(link.peer, self._call_ids[channel]):
            self._failure, link.has_ended = self._failure or failure, True
        elif handshake := channel.take_handshake(link.peer):
            link.open(handshake)
        else:
            return
        self._unopened.remove(link)

    def _sort(self, link: Link, kind: int, key: int, data: np.ndarray, form: bytes) -> None:
        if kind == Kind.VALUE:
            message = Message(link, link.received, key, data, form)
            link.received += 1
            for k, receive in enumerate(self._posted):
                if receive.matches(message):
                    self._posted.pop(k).message = message
                    return
            self._unexpected.append(message)
        elif kind <= Kind.COTANGENT:
            link.derivatives[kind, key].append(data)
        elif kind == Kind.DONE:
            link.is_done = True
        elif kind == Kind.ROLL_CALL:
            self._roll |= pickle.loads(data.data)
        else:
            link.has_ended = True
            self._failure = self._failure or data.tobytes().decode() or None

    # The end of the call

    def _agree(self) -> None:
        """Return once all the ranks that are connected to this one have succeeded."""
        self._posted.clear()
        links = list(self._links.values())
        for link in links:
            link.send(Kind.DONE)
        self.wait(lambda: not self._unopened and all(link.is_done for link in links))
        if self._unexpected or self._untaken or any(link.derivatives for link in links):
            raise CommunicationError(
                "The call has ended with a message that was not received, or a request that was "
                "not waited for.\nComplete all communication inside the function, and call the "
                "same operator, with as many seeds, on all ranks."
            )
        own = 1 << links[0].channel.world_rank
        present = own | sum({1 << (link.world_rank or 0) for link in links})
        self._roll |= _Roll(own, present, self._caller.highest_serial(self._call_ids))
        told = _Roll()
        while not told.done or told.done != told.present:
            told = self.wait(lambda told=told: self._roll != told and self._roll)  # type: ignore[misc]
            for link in links:
                link.send(Kind.ROLL_CALL, data=pickle.dumps(told))
        self._caller.renumber(self._call_ids, told.serial + 1)

    def _leave(self, error: BaseException | None) -> None:
        """Exchange last messages, and report `error` to the ranks that might wait for this one."""
        text = "" if error is None else self._report(error)
        self._posted.clear()
        links = list(self._links.values())
        for link in links:
            link.send(Kind.END, data=text.encode(errors="replace"))
        while links and not (
            not self._unopened and all(link.has_ended for link in links) and self._is_flushed()
        ):
            self._poll()
            _let_others_run()

    def _report(self, error: BaseException) -> str:
        for comm in self._suspects():
            try:
                self.join(comm)
            except CommunicationError:
                continue  # It belongs to the call around this one, which will speak for both.
        text = self._failure or ""
        for channel, call_id in self._call_ids.items():
            text = text or f"Rank {channel.world_rank} raised {type(error).__name__}: {error}"
            linked = {peer for other, peer in self._links if other is channel}
            channel.report(set(range(channel.size)) - linked, call_id, text)
        return text


def current_scope() -> CallScope:
    """The scope of the call that this thread is in."""
    return cast(CallScope, peers.current_scope())

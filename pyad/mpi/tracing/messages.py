"""One send and one receive, as calls in the IR whose derivatives are again such calls.

Each gives an *address*: the peer, the message's number on their link, and its count of reals.
The derivative's message goes by that address, so the tape holds three ints for each message.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from pyad import _core
from pyad.errors import CommunicationError
from pyad.mpi.transport.call_scope import CallScope, current_scope
from pyad.mpi.transport.links import Kind, Message
from pyad.mpi.transport.objects import users_tag
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import Postponed
from pyad.recording.journal import current_journal
from pyad.recording.sources import SourceLine
from pyad.tracing import Array, Scalar, allocate, concrete
from pyad.tracing.arrays import compute, real_form
from pyad.tracing.elements import INT, axes, real

Data = Array | np.ndarray
"""Traced while recording, and real in a replay."""
Integer = int | Scalar

_Buffers = Sequence[np.ndarray]
_Routine = Callable[[CallScope, _Buffers, _Buffers], None]
_Spec = tuple[Sequence[int], np.dtype[Any]]
_ADDRESS: _Spec = (3,), INT
_NO_DERIVATIVE = -1  # as a message's number
_OTHER_FORM = -1  # as its count


class Traffic:
    """The buffers that messages have filled in one recording, which `losses` asks about."""

    def __init__(self, context: RecordingContext) -> None:
        self.received: set[_core.Buffer] = set()
        """Those into which floats have come."""
        self.shared: dict[_core.Buffer, bool] = {}
        """Those that a collective made the same on all ranks. True if all ranks contributed."""


class Endpoint:
    """This rank's end of a communicator, for one of the user's calls in a recording or a replay."""

    def __init__(self, context: RecordingContext, comm: MPI.Comm, name: str) -> None:
        self.context = context
        self.comm = comm
        self.name = name
        """That of the user's call."""
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        context.locate()
        context.has_effects = True
        context.mpi_calls += 1
        current_scope().join(comm)

    def send(self, data: Data, dest: int, tag: Integer, form: bytes = b"") -> None:
        comm, tag_of = self.comm, _reader(tag)

        def routine(scope: CallScope, inputs: _Buffers, outputs: _Buffers) -> None:
            send = partial(scope.send, comm, dest, tag_of(inputs), inputs[0], form)
            outputs[0][:] = dest, current_journal().once(send), inputs[0].size

        inputs = [data, *_traced(tag)]
        self._emit(routine, inputs, [_ADDRESS], sends=data.dtype.kind in "fc" or None)

    def post(self, source: int | None, tag: Integer | None) -> Any:
        """Start a receive. Gives its id."""
        comm, tag_of = self.comm, _reader(tag)

        def routine(scope: CallScope, inputs: _Buffers, outputs: _Buffers) -> None:
            def post() -> int:
                receive = scope.post(comm, source, tag_of(inputs))
                scope.requests[id(receive)] = receive
                return id(receive)

            outputs[0][...] = current_journal().once(post)

        return self._emit(routine, _traced(tag), [((), INT)])[0]

    def wait(self, posted: Data, target: Data) -> None:
        """Finish a receive, into a contiguous array."""

        def take(scope: CallScope, inputs: _Buffers) -> Message:
            return scope.take(scope.requests.pop(int(inputs[0])))

        self._fill(target, *self._receive(take, [posted], target))

    def receive_into(self, target: Data, source: int | None, tag: Integer | None) -> None:
        """Receive into a contiguous array. A shorter message fills its start."""
        self._fill(target, *self._receive(self._taker(source, tag), _traced(tag), target))

    def receive_like(self, like: Data, source: int, tag: int) -> Any:
        """A new array."""
        data, count = self._receive(self._taker(source, tag), [], like)
        if not self.assume(count == _reals(like), "the ranks' buffers have one size"):
            raise CommunicationError(self._mismatch(f"Rank {source} has a shorter buffer."))
        return data

    def receive_any(
        self, guess: bytes, room: Callable[[bytes], np.ndarray], source: int, tag: int
    ) -> tuple[bytes, Any]:
        """A message's form, and its data in a new array like `room(form)`."""
        seen, key = self.context.speculation.samples, (self.context.place, tag, guess)
        # What one rank has sent here is the best guess for the next.
        taker, form = self._taker(source, tag), seen.get((key, source), seen.get(key, guess))
        error = self._mismatch(f"Rank {source} has given no number or array.")

        def learn(message: Message) -> None:
            if not message.form:
                raise CommunicationError(error)
            seen[key] = seen[key, source] = message.form

        data, count = self._receive(taker, [], room(form), form, learn)
        # Each form has a check of its own, so that a loop stays staged when one fails.
        if not self.assume(count != _OTHER_FORM, f"rank {source} gives {form.decode()}"):
            form = seen[key, source]
            data, count = self._receive(None, [], room(form), form, learn)
            self.assume(count != _OTHER_FORM, f"rank {source} still gives {form.decode()}")
        return form, data

    def assume(self, condition: bool | Scalar, cause: str) -> bool:
        """As `Trace.assume`, in a replay too."""
        if isinstance(condition, Scalar):
            return self.context.trace.assume(real(condition.expr), cause)
        return bool(condition)

    def _taker(
        self, source: int | None, tag: Integer | None
    ) -> Callable[[CallScope, _Buffers], Message]:
        comm, tag_of = self.comm, _reader(tag)
        return lambda c, inputs: c.take(c.post(comm, source, tag_of(inputs)))

    def _receive(
        self,
        take: Callable[[CallScope, _Buffers], Message] | None,
        inputs: list[Any],
        like: Data,
        form: bytes = b"",
        on_other_form: Callable[[Message], None] | None = None,
    ) -> tuple[Any, Any]:
        """The data, and its count of reals. With no `take`, the latest message is read again."""
        misfit = self._mismatch("Rank {} has sent {} {} values, where there is room for {} {}.")

        def routine(scope: CallScope, inputs: _Buffers, outputs: _Buffers) -> None:
            if take is not None:
                scope.latest = current_journal().once(partial(take, scope, inputs))
            assert scope.latest is not None
            message, room = scope.latest, outputs[1].reshape(-1)
            link, number, data = message.link, message.number, message.data
            count, is_float = data.size, data.dtype.kind == "f"
            if on_other_form and message.form != form:
                on_other_form(message)
                count, data, is_float = _OTHER_FORM, data[:0], False
            elif count > room.size or (count and data.dtype != room.dtype):
                facts = link.peer, count, data.dtype, room.size, room.dtype
                cause, _, rest = misfit.partition("\n")
                raise CommunicationError(f"{cause.format(*facts)}\n{rest}")
            room[: data.size], room[data.size :] = data, 0
            outputs[0][:] = link.peer, number if is_float else _NO_DERIVATIVE, count

        is_float = like.dtype.kind in "fc"
        outputs = [_ADDRESS, (like.shape, like.dtype)]
        address, data = self._emit(routine, inputs, outputs, sends=False if is_float else None)
        return data, address[2]

    def _fill(self, target: Data, data: Data, count: Any) -> None:
        if self.assume(count == _reals(target), "a message fills its buffer"):
            target[...] = data
        else:
            cause = "a message is shorter than its buffer"
            length = concrete(count, cause) // (1 + (target.dtype.kind == "c"))
            target.reshape(-1)[:length] = data.reshape(-1)[:length]

    def _mismatch(self, cause: str) -> str:
        return self.context.trace.explain(
            cause, f"Give `{self.name}` buffers of one dtype and size on both ranks."
        )

    def _emit(
        self,
        routine: _Routine,
        inputs: Sequence[Any],
        outputs: Sequence[_Spec],
        sends: bool | None = None,
    ) -> list[Any]:
        """`sends` tells which way any floats go: from the first input, or to the last output."""

        def run(arguments: _Buffers, results: _Buffers) -> None:
            scope = current_scope()
            if not scope.is_preparing:
                routine(scope, arguments, results)
            elif len(results) > 1:
                raise Postponed
            else:
                results[0][...] = 0

        context = self.context
        if not context.is_traced:
            made = [np.empty(*spec) for spec in outputs]
            run([real_form(np.array(x, order="C")) for x in inputs], list(map(real_form, made)))
            return made
        given = [compute(x.dims, x.dtype, x.element(axes(len(x.dims)))) for x in inputs]
        traced = [allocate(*spec, name=self.name) for spec in outputs]
        ins, outs = ([x.storage.buffer for x in arrays] for arrays in (given, traced))
        if sends is None:
            context.trace.call(self.name, run, ins, outs, effect=True, observer=True)
            return traced
        rules = _Rules(_Origin(self.name, context.place, self.comm), ins, outs, outs[0], sends)
        context.trace.call(self.name, run, ins, outs, exchange=True, **rules.options())
        if not sends and (context.request.wrt or context.request.params):
            context.trace.activity.activate(outs[1])  # The sender's data may be differentiated.
            context.state_of(Traffic).received.add(outs[1])
        return traced


class _Origin(NamedTuple):
    """The user's call that a message comes from."""

    name: str
    place: SourceLine
    comm: MPI.Comm


class _Rules:
    """The derivatives of a call that `sends` its first input, or else receives its last output."""

    def __init__(
        self,
        origin: _Origin,
        inputs: list[_core.Buffer],
        outputs: list[_core.Buffer],
        address: _core.Buffer,
        sends: bool,
    ) -> None:
        self.origin, self.sends = origin, sends
        self.operands = inputs + outputs
        self.address = self.operands.index(address)
        self.data = inputs[0] if sends else outputs[-1]

    def options(self) -> dict[str, Any]:
        return {
            "pullback": partial(self._function, Kind.COTANGENT, not self.sends),
            "pushforward": partial(self._function, Kind.TANGENT, self.sends),
        }

    def _function(self, kind: Kind, sends: bool, *activity: list[bool]) -> _core.Function:
        (name, place, comm), like = self.origin, self.data
        builder = _core.Builder(name)
        builder.at(*place)
        address = [builder.input(b.name, b.dtype, b.shape) for b in self.operands][self.address]
        if sends:
            inputs, outputs = [builder.input(name, like.dtype, like.shape), address], []
        else:
            inputs, outputs = [address], [builder.result(name, like.dtype, like.shape)]
        routine = partial(_send_derivative if sends else _receive_derivative, comm, kind)
        rules = _Rules(self.origin, inputs, outputs, address, sends)
        builder.call(name, routine, inputs, outputs, exchange=True, **rules.options())
        return builder.finish()


def _send_derivative(comm: MPI.Comm, kind: Kind, inputs: _Buffers, _: _Buffers) -> None:
    peer, number, count = inputs[1].tolist()
    if number != _NO_DERIVATIVE:
        data = inputs[0].reshape(-1)[:count]
        current_scope().derivatives.send(comm, peer, kind, number, data)


def _receive_derivative(comm: MPI.Comm, kind: Kind, inputs: _Buffers, outputs: _Buffers) -> None:
    (peer, number, count), room = inputs[0].tolist(), outputs[0].reshape(-1)
    if number == _NO_DERIVATIVE:
        count = 0
    else:
        room[:count] = current_scope().derivatives.receive(comm, peer, kind, number)
    room[count:] = 0


def _reals(array: Data) -> int:
    return math.prod(array.shape) * (1 + (array.dtype.kind == "c"))


def _traced(tag: Integer | None) -> list[Any]:
    return [tag] if isinstance(tag, Scalar) else []


def _reader(tag: Integer | None) -> Callable[[_Buffers], Any]:
    """How a routine finds a tag, which is its last input if it is traced."""
    if isinstance(tag, Scalar):
        return lambda inputs: users_tag(int(inputs[-1]))
    return lambda _: tag

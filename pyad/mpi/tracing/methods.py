"""What runs in place of each of mpi4py's calls. The names and arguments are mpi4py's own."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from mpi4py import MPI

from pyad.mpi.tracing import collectives, pickled, reductions
from pyad.mpi.tracing.buffers import blocks, integer, reduced, varying_blocks, whole
from pyad.mpi.tracing.collectives import note_shared
from pyad.mpi.tracing.discovery import is_communication
from pyad.mpi.tracing.messages import Channel
from pyad.mpi.tracing.requests import Request, refuse_status, unsupported_call
from pyad.mpi.transport import objects
from pyad.record.effects import effect_calls
from pyad.record.foreign.untraced_frames import Escape
from pyad.tracing import Array, Scalar, concrete, tracers_in
from pyad.tracing.concretisation import is_ever_active

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_QUERIES = {
    "Compute_dims", "Get_cart_rank", "Get_coords", "Get_dim", "Get_dims_neighbors", "Get_extent",
    "Get_neighbors", "Get_processor_name", "Get_rank", "Get_size", "Get_topo", "Get_topology",
    "Is_inter", "Is_intra", "Shift",
}  # fmt: skip
"""Their answers are the same for the whole life of what they ask about."""


def resolve(
    context: RecordingContext, function: Any, is_dropped: bool
) -> Callable[..., Any] | None:
    """What to call for one of mpi4py's functions, or None if it is an effect like any other."""
    owner, _, name = function.__qualname__.rpartition(".")
    if name in _QUERIES:
        return partial(_query, context, function)
    if function is MPI.Request:
        return lambda request=None: request or Request(context)
    if owner == "Request" and name.lower() in ("wait", "waitall"):
        wait = partial(_wait_all if name.endswith("all") else _wait, context)
        return wait if name.islower() else partial(_giving_true, wait)
    if owner == "Comm" and name in ("Disconnect", "Free", "free"):
        bound = [function.__self__] if hasattr(function, "__self__") else []
        return partial(
            lambda comm: effect_calls.perform(context, objects.release, (comm, name), {}), *bound
        )
    if owner.lower().endswith("comm") and not name.startswith("_") and hasattr(_Comm, name):
        return partial(_communicate, context, name, is_dropped)
    if owner == "Request" or (owner.lower().endswith("comm") and is_communication(name)):
        raise unsupported_call(context, name)
    return None


def _query(context: RecordingContext, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    def real(value: Any) -> Any:
        if isinstance(value, list | tuple | Array):
            return [real(item) for item in context.hooks.iterate(value)]
        return integer(context, value, "a rank") if type(value) is Scalar else value

    answer = function(*map(real, args), **{name: real(value) for name, value in kwargs.items()})
    return context.undo_log.born(answer)


def _communicate(
    context: RecordingContext, name: str, is_dropped: bool, comm: Any, /, *args: Any, **kwargs: Any
) -> Any:
    if comm.Is_inter():
        raise unsupported_call(context, f"{name}` on an `Intercomm")
    return getattr(_Comm(Channel(context, comm, name), is_dropped), name)(*args, **kwargs)


def _wait(context: RecordingContext, request: Any, status: Any = None) -> Any:
    if request is MPI.REQUEST_NULL:
        context.external.pin(request)
        request = Request(context)
    elif not isinstance(request, Request):
        cause = "pyad can't follow a request that was made outside the function."
        raise context.refusal(cause, "Start it and wait for it inside the function.")
    return request.wait(status)


def _wait_all(context: RecordingContext, _: type, requests: Any, statuses: Any = None) -> list[Any]:
    pending = list(context.hooks.iterate(requests))
    return context.undo_log.born([_wait(context, request, statuses) for request in pending])


def _giving_true(wait: Callable[..., Any], /, *args: Any, **kwargs: Any) -> bool:
    wait(*args, **kwargs)
    return True


class _Comm:
    """One call of a communicator's method."""

    def __init__(self, channel: Channel, is_dropped: bool) -> None:
        self._channel, self._context, self._is_dropped = channel, channel.context, is_dropped

    # Between two ranks

    def Send(self, buf: Any, dest: Any, tag: Any = 0) -> None:
        if (dest := integer(self._context, dest, "a rank")) != MPI.PROC_NULL:
            self._channel.send(self._whole(buf), self._rank(dest), _tag(tag))

    def Isend(self, buf: Any, dest: Any, tag: Any = 0) -> Request:
        self.Send(buf, dest, tag)
        return Request(self._context)

    Bsend = Rsend = Ssend = Send
    Ibsend = Irsend = Issend = Isend

    def Recv(
        self, buf: Any, source: Any = MPI.ANY_SOURCE, tag: Any = MPI.ANY_TAG, status: Any = None
    ) -> None:
        refuse_status(self._context, status)
        if envelope := self._envelope(source, tag):
            self._channel.receive_into(self._whole(buf), *envelope)

    def Irecv(self, buf: Any, source: Any = MPI.ANY_SOURCE, tag: Any = MPI.ANY_TAG) -> Any:
        if not (envelope := self._envelope(source, tag)):
            return Request(self._context)
        target, channel = self._whole(buf), self._channel
        return Request(self._context, partial(channel.wait, channel.post(*envelope), target))

    def Sendrecv(
        self,
        sendbuf: Any,
        dest: Any,
        sendtag: Any = 0,
        recvbuf: Any = None,
        source: Any = MPI.ANY_SOURCE,
        recvtag: Any = MPI.ANY_TAG,
        status: Any = None,
    ) -> None:
        self.Send(sendbuf, dest, sendtag)
        self.Recv(recvbuf, source, recvtag, status)

    def Sendrecv_replace(
        self,
        buf: Any,
        dest: Any,
        sendtag: Any = 0,
        source: Any = MPI.ANY_SOURCE,
        recvtag: Any = MPI.ANY_TAG,
        status: Any = None,
    ) -> None:
        self.Sendrecv(buf, dest, sendtag, buf, source, recvtag, status)

    # Collectives

    def Barrier(self) -> None:
        collectives.barrier(self._channel)

    barrier = Barrier

    def Bcast(self, buf: Any, root: Any = 0) -> None:
        target, root = self._whole(buf), self._rank(root)
        data = collectives.broadcast(self._channel, target, root)
        if self._channel.rank != root:
            target[...] = data
        note_shared(self._channel, target, is_combined=False)

    def Reduce(self, sendbuf: Any, recvbuf: Any, op: Any = MPI.SUM, root: Any = 0) -> None:
        if self._channel.rank != (root := self._rank(root)):
            collectives.reduce(self._channel, reduced(self._context, sendbuf, op), op, root)
        else:
            data, target = self._operands(sendbuf, recvbuf, op)
            target[...] = collectives.reduce(self._channel, data, op, root)

    def Allreduce(self, sendbuf: Any, recvbuf: Any, op: Any = MPI.SUM) -> None:
        data, target = self._operands(sendbuf, recvbuf, op)
        target[...] = collectives.allreduce(self._channel, data, op)
        note_shared(self._channel, target, is_combined=True)

    def Gather(self, sendbuf: Any, recvbuf: Any, root: Any = 0) -> None:
        is_root = self._channel.rank == (root := self._rank(root))
        data = None if is_root and _is_in_place(sendbuf) else self._whole(sendbuf)
        collectives.gather(self._channel, data, self._blocks(recvbuf) if is_root else None, root)

    def Scatter(self, sendbuf: Any, recvbuf: Any, root: Any = 0) -> None:
        is_root = self._channel.rank == (root := self._rank(root))
        target = None if is_root and _is_in_place(recvbuf) else self._whole(recvbuf)
        collectives.scatter(self._channel, self._blocks(sendbuf) if is_root else None, target, root)

    def Allgather(self, sendbuf: Any, recvbuf: Any) -> None:
        targets = self._blocks(recvbuf)
        data = targets[self._channel.rank] if _is_in_place(sendbuf) else self._whole(sendbuf)
        collectives.allgather(self._channel, data, targets)
        note_shared(self._channel, targets[0], is_combined=True)

    def Alltoall(self, sendbuf: Any, recvbuf: Any) -> None:
        targets = self._blocks(recvbuf)
        sources = targets if _is_in_place(sendbuf) else self._blocks(sendbuf)
        collectives.exchange(self._channel, dict(enumerate(sources)), dict(enumerate(targets)))

    Gatherv, Scatterv, Allgatherv, Alltoallv = Gather, Scatter, Allgather, Alltoall

    # Python objects

    def reduce(self, sendobj: Any, op: Any = MPI.SUM, root: Any = 0) -> Any:
        if reductions.is_numeric(sendobj, op):
            return reductions.reduce(self._channel, sendobj, op, self._rank(root))
        return self._with_objects(sendobj, op, root)

    def allreduce(self, sendobj: Any, op: Any = MPI.SUM) -> Any:
        if reductions.is_numeric(sendobj, op):
            return reductions.allreduce(self._channel, sendobj, op)
        return self._with_objects(sendobj, op)

    def isend(self, obj: Any, dest: Any, tag: Any = 0) -> Request:
        self._channel.name = "send"
        self._with_objects(obj, dest, tag)
        return Request(self._context)

    def irecv(
        self, buf: Any = None, source: Any = MPI.ANY_SOURCE, tag: Any = MPI.ANY_TAG
    ) -> Request:
        if not (envelope := self._envelope(source, tag)):
            return Request(self._context)
        posted = (self._channel.post(*envelope),)
        return Request(
            self._context, partial(pickled.receive, self._context, objects.wait, posted, {})
        )

    def _with_objects(self, *args: Any, **kwargs: Any) -> Any:
        context, name = self._context, self._channel.name
        refuse_status(context, kwargs.pop("status", None))
        Escape(context).expose((args, kwargs))
        if any(map(is_ever_active, tracers_in((args, kwargs)))):
            raise context.refusal(
                f"pyad can't follow differentiated data through `{name}`, which pickles it.",
                f"Put it in an array and use `{name.capitalize()}`, or pass it through "
                "pyad.stop_gradient if it needs no derivative.",
            )
        how = effect_calls.perform if self._is_dropped or name == "send" else pickled.receive
        return how(context, getattr(objects, name), (self._channel.comm, *args), kwargs)

    send = recv = sendrecv = bcast = gather = scatter = _with_objects
    allgather = alltoall = scan = exscan = _with_objects

    def _whole(self, spec: Any) -> Any:
        return whole(self._context, spec)

    def _blocks(self, spec: Any) -> list[Any]:
        split = varying_blocks if self._channel.name.endswith("v") else blocks
        return split(self._context, spec, self._channel.size)

    def _operands(self, sendbuf: Any, recvbuf: Any, op: Any) -> tuple[Any, Any]:
        target = reduced(self._context, recvbuf, op)
        data = target if _is_in_place(sendbuf) else reduced(self._context, sendbuf, op)
        if (data.dtype, data.shape) != (target.dtype, target.shape):
            raise ValueError("mismatch in the datatypes or counts to send and to receive")
        return data, target

    def _rank(self, rank: Any) -> int:
        return objects.rank_in(self._channel.comm, integer(self._context, rank, "a rank"))

    def _envelope(self, source: Any, tag: Any) -> tuple[int | None, Any] | None:
        """The source and tag of a receive, with None for any. None if there is no source."""
        if (source := integer(self._context, source, "a rank")) == MPI.PROC_NULL:
            return None
        is_any = type(tag) is not Scalar and tag == MPI.ANY_TAG
        rank = None if source == MPI.ANY_SOURCE else self._rank(source)
        return rank, None if is_any else _tag(tag)


def _tag(tag: Any) -> Any:
    return tag if type(tag) is Scalar else objects.users_tag(operator.index(concrete(tag)))


def _is_in_place(spec: Any) -> bool:
    return spec is MPI.IN_PLACE or spec is None

"""What runs in place of each of mpi4py's calls. The names and arguments are mpi4py's own."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from mpi4py import MPI

from pyad.mpi.tracing import collectives, pickled, reductions
from pyad.mpi.tracing.buffers import blocks, integer, reduced, varying_blocks, whole
from pyad.mpi.tracing.collectives import note_shared
from pyad.mpi.tracing.discovery import is_communication
from pyad.mpi.tracing.messages import Data, Endpoint, Integer
from pyad.mpi.tracing.requests import Request, refuse_status, unsupported_call
from pyad.mpi.transport import objects
from pyad.record.effects import effect_calls
from pyad.record.foreign.untraced_frames import Escape
from pyad.record.state.context import RecordingContext
from pyad.tracing import Array, Scalar, concrete, tracers_in
from pyad.tracing.concretisation import is_ever_active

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


def _query(context: RecordingContext, function: Any, /, *args: object, **kwargs: object) -> Any:
    def real(value: object) -> Any:
        if isinstance(value, list | tuple | Array):
            return [real(item) for item in context.hooks.iterate(value)]
        return integer(context, value, "a rank") if type(value) is Scalar else value

    answer = function(*map(real, args), **{name: real(value) for name, value in kwargs.items()})
    return context.undo_log.born(answer)


def _communicate(
    context: RecordingContext,
    name: str,
    is_dropped: bool,
    comm: MPI.Comm,
    /,
    *args: object,
    **kwargs: object,
) -> Any:
    if comm.Is_inter():
        raise unsupported_call(context, f"{name}` on an `Intercomm")
    return getattr(_Comm(Endpoint(context, comm, name), is_dropped), name)(*args, **kwargs)


def _wait(context: RecordingContext, request: object, status: object = None) -> Any:
    if request is MPI.REQUEST_NULL:
        context.external.pin(request)
        request = Request(context)
    elif not isinstance(request, Request):
        cause = "pyad can't follow a request that was made outside the function."
        raise context.refusal(cause, "Start it and wait for it inside the function.")
    return request.wait(status)


def _wait_all(
    context: RecordingContext, _: type, requests: object, statuses: object = None
) -> list[Any]:
    pending = list(context.hooks.iterate(requests))
    return context.undo_log.born([_wait(context, request, statuses) for request in pending])


def _giving_true(wait: Callable[..., Any], /, *args: object, **kwargs: object) -> bool:
    wait(*args, **kwargs)
    return True


class _Comm:
    """The polyfill of `MPI.Comm`, for one call of one of its methods."""

    def __init__(self, endpoint: Endpoint, is_dropped: bool) -> None:
        self._endpoint, self._context, self._is_dropped = endpoint, endpoint.context, is_dropped

    # Between two ranks

    def Send(self, buf: object, dest: Integer, tag: Integer = 0) -> None:
        if (dest := integer(self._context, dest, "a rank")) != MPI.PROC_NULL:
            self._endpoint.send(self._whole(buf), self._rank(dest), _tag(tag))

    def Isend(self, buf: object, dest: Integer, tag: Integer = 0) -> Request:
        self.Send(buf, dest, tag)
        return Request(self._context)

    Bsend = Rsend = Ssend = Send
    Ibsend = Irsend = Issend = Isend

    def Recv(
        self,
        buf: object,
        source: Integer = MPI.ANY_SOURCE,
        tag: Integer = MPI.ANY_TAG,
        status: object = None,
    ) -> None:
        refuse_status(self._context, status)
        if envelope := self._envelope(source, tag):
            self._endpoint.receive_into(self._whole(buf), *envelope)

    def Irecv(
        self, buf: object, source: Integer = MPI.ANY_SOURCE, tag: Integer = MPI.ANY_TAG
    ) -> Request:
        if not (envelope := self._envelope(source, tag)):
            return Request(self._context)
        target, endpoint = self._whole(buf), self._endpoint
        return Request(self._context, partial(endpoint.wait, endpoint.post(*envelope), target))

    def Sendrecv(
        self,
        sendbuf: object,
        dest: Integer,
        sendtag: Integer = 0,
        recvbuf: object = None,
        source: Integer = MPI.ANY_SOURCE,
        recvtag: Integer = MPI.ANY_TAG,
        status: object = None,
    ) -> None:
        self.Send(sendbuf, dest, sendtag)
        self.Recv(recvbuf, source, recvtag, status)

    def Sendrecv_replace(
        self,
        buf: object,
        dest: Integer,
        sendtag: Integer = 0,
        source: Integer = MPI.ANY_SOURCE,
        recvtag: Integer = MPI.ANY_TAG,
        status: object = None,
    ) -> None:
        self.Sendrecv(buf, dest, sendtag, buf, source, recvtag, status)

    # Collectives

    def Barrier(self) -> None:
        collectives.barrier(self._endpoint)

    barrier = Barrier

    def Bcast(self, buf: object, root: Integer = 0) -> None:
        target, root = self._whole(buf), self._rank(root)
        data = collectives.broadcast(self._endpoint, target, root)
        if self._endpoint.rank != root:
            target[...] = data
        note_shared(self._endpoint, target, is_combined=False)

    def Reduce(
        self, sendbuf: object, recvbuf: object, op: object = MPI.SUM, root: Integer = 0
    ) -> None:
        if self._endpoint.rank != (root := self._rank(root)):
            collectives.reduce(self._endpoint, reduced(self._context, sendbuf, op), op, root)
        else:
            data, target = self._operands(sendbuf, recvbuf, op)
            target[...] = collectives.reduce(self._endpoint, data, op, root)

    def Allreduce(self, sendbuf: object, recvbuf: object, op: object = MPI.SUM) -> None:
        data, target = self._operands(sendbuf, recvbuf, op)
        target[...] = collectives.allreduce(self._endpoint, data, op)
        note_shared(self._endpoint, target, is_combined=True)

    def Gather(self, sendbuf: object, recvbuf: object, root: Integer = 0) -> None:
        is_root = self._endpoint.rank == (root := self._rank(root))
        data = None if is_root and _is_in_place(sendbuf) else self._whole(sendbuf)
        collectives.gather(self._endpoint, data, self._blocks(recvbuf) if is_root else None, root)

    def Scatter(self, sendbuf: object, recvbuf: object, root: Integer = 0) -> None:
        is_root = self._endpoint.rank == (root := self._rank(root))
        target = None if is_root and _is_in_place(recvbuf) else self._whole(recvbuf)
        collectives.scatter(
            self._endpoint, self._blocks(sendbuf) if is_root else None, target, root
        )

    def Allgather(self, sendbuf: object, recvbuf: object) -> None:
        targets = self._blocks(recvbuf)
        data = targets[self._endpoint.rank] if _is_in_place(sendbuf) else self._whole(sendbuf)
        collectives.allgather(self._endpoint, data, targets)
        note_shared(self._endpoint, targets[0], is_combined=True)

    def Alltoall(self, sendbuf: object, recvbuf: object) -> None:
        targets = self._blocks(recvbuf)
        sources = targets if _is_in_place(sendbuf) else self._blocks(sendbuf)
        collectives.exchange(self._endpoint, dict(enumerate(sources)), dict(enumerate(targets)))

    Gatherv, Scatterv, Allgatherv, Alltoallv = Gather, Scatter, Allgather, Alltoall

    # Python objects

    def reduce(self, sendobj: object, op: object = MPI.SUM, root: Integer = 0) -> Any:
        if reductions.is_numeric(sendobj, op):
            return reductions.reduce(self._endpoint, sendobj, op, self._rank(root))
        return self._with_objects(sendobj, op, root)

    def allreduce(self, sendobj: object, op: object = MPI.SUM) -> Any:
        if reductions.is_numeric(sendobj, op):
            return reductions.allreduce(self._endpoint, sendobj, op)
        return self._with_objects(sendobj, op)

    def isend(self, obj: object, dest: Integer, tag: Integer = 0) -> Request:
        self._endpoint.name = "send"
        self._with_objects(obj, dest, tag)
        return Request(self._context)

    def irecv(
        self, buf: object = None, source: Integer = MPI.ANY_SOURCE, tag: Integer = MPI.ANY_TAG
    ) -> Request:
        if not (envelope := self._envelope(source, tag)):
            return Request(self._context)
        posted = (self._endpoint.post(*envelope),)
        return Request(
            self._context, partial(pickled.receive, self._context, objects.wait, posted, {})
        )

    def _with_objects(self, *args: object, **kwargs: object) -> Any:
        context, name = self._context, self._endpoint.name
        refuse_status(context, kwargs.pop("status", None))
        Escape(context).expose((args, kwargs))
        if any(map(is_ever_active, tracers_in((args, kwargs)))):
            raise context.refusal(
                f"pyad can't follow differentiated data through `{name}`, which pickles it.",
                f"Put it in an array and use `{name.capitalize()}`, or pass it through "
                "pyad.stop_gradient if it needs no derivative.",
            )
        how = effect_calls.perform if self._is_dropped or name == "send" else pickled.receive
        return how(context, getattr(objects, name), (self._endpoint.comm, *args), kwargs)

    send = recv = sendrecv = bcast = gather = scatter = _with_objects
    allgather = alltoall = scan = exscan = _with_objects

    def _whole(self, spec: object) -> Data:
        return whole(self._context, spec)

    def _blocks(self, spec: object) -> list[Data]:
        split = varying_blocks if self._endpoint.name.endswith("v") else blocks
        return split(self._context, spec, self._endpoint.size)

    def _operands(self, sendbuf: object, recvbuf: object, op: object) -> tuple[Data, Data]:
        target = reduced(self._context, recvbuf, op)
        data = target if _is_in_place(sendbuf) else reduced(self._context, sendbuf, op)
        if (data.dtype, data.shape) != (target.dtype, target.shape):
            raise ValueError("mismatch in the datatypes or counts to send and to receive")
        return data, target

    def _rank(self, rank: Integer) -> int:
        return objects.rank_in(self._endpoint.comm, integer(self._context, rank, "a rank"))

    def _envelope(self, source: Integer, tag: Integer) -> tuple[int | None, Integer | None] | None:
        """The source and tag of a receive, with None for any. None if there is no source."""
        if (source := integer(self._context, source, "a rank")) == MPI.PROC_NULL:
            return None
        is_any = type(tag) is not Scalar and tag == MPI.ANY_TAG
        rank = None if source == MPI.ANY_SOURCE else self._rank(source)
        return rank, None if is_any else _tag(tag)


def _tag(tag: Integer) -> Integer:
    return tag if type(tag) is Scalar else objects.users_tag(operator.index(concrete(tag)))


def _is_in_place(spec: object) -> bool:
    return spec is MPI.IN_PLACE or spec is None

"""mpi4py's methods for Python objects, with their own names and arguments, in a call scope."""

import functools
import pickle
from collections.abc import Callable, Sequence
from typing import Any, SupportsInt

from mpi4py import MPI

from pyad.mpi.transport.call_scope import COLLECTIVE, current_scope

_Operation = Callable[[Any, Any], Any]


def send(comm: MPI.Comm, obj: object, dest: int, tag: int = 0) -> None:
    if dest != MPI.PROC_NULL:
        current_scope().send(comm, rank_in(comm, dest), users_tag(tag), pickle.dumps(obj))


def recv(
    comm: MPI.Comm, buf: object = None, source: int = MPI.ANY_SOURCE, tag: int = MPI.ANY_TAG
) -> Any:
    if source == MPI.PROC_NULL:
        return None
    return _take(
        comm,
        None if source == MPI.ANY_SOURCE else rank_in(comm, source),
        None if tag == MPI.ANY_TAG else users_tag(tag),
    )


def sendrecv(
    comm: MPI.Comm,
    sendobj: object,
    dest: int,
    sendtag: int = 0,
    recvbuf: object = None,
    source: int = MPI.ANY_SOURCE,
    recvtag: int = MPI.ANY_TAG,
) -> Any:
    send(comm, sendobj, dest, sendtag)
    return recv(comm, recvbuf, source, recvtag)


def gather(comm: MPI.Comm, sendobj: object, root: int = 0) -> list[Any] | None:
    _give(comm, rank_in(comm, root), sendobj)
    return [_take(comm, rank) for rank in range(comm.size)] if comm.rank == root else None


def scatter(comm: MPI.Comm, sendobj: Sequence[object] | None, root: int = 0) -> Any:
    if comm.rank == rank_in(comm, root):
        _deal(comm, sendobj)
    return _take(comm, root)


def alltoall(comm: MPI.Comm, sendobj: Sequence[object] | None) -> list[Any]:
    _deal(comm, sendobj)
    return [_take(comm, rank) for rank in range(comm.size)]


def bcast(comm: MPI.Comm, obj: object, root: int = 0) -> Any:
    return scatter(comm, [obj] * comm.size, root)


def allgather(comm: MPI.Comm, sendobj: object) -> list[Any]:
    return bcast(comm, gather(comm, sendobj))


def reduce(comm: MPI.Comm, sendobj: object, op: _Operation = MPI.SUM, root: int = 0) -> Any:
    items = gather(comm, sendobj, root)
    return None if items is None else functools.reduce(op, items)


def allreduce(comm: MPI.Comm, sendobj: object, op: _Operation = MPI.SUM) -> Any:
    return bcast(comm, reduce(comm, sendobj, op))


def scan(comm: MPI.Comm, sendobj: object, op: _Operation = MPI.SUM) -> Any:
    return functools.reduce(op, allgather(comm, sendobj)[: comm.rank + 1])


def exscan(comm: MPI.Comm, sendobj: object, op: _Operation = MPI.SUM) -> Any:
    before = allgather(comm, sendobj)[: comm.rank]
    return functools.reduce(op, before) if before else None


def wait(request: SupportsInt) -> Any:
    """The object that a receive with this id gets."""
    scope = current_scope()
    return pickle.loads(scope.take(scope.requests.pop(int(request))).data.data)


def release(comm: MPI.Comm, method: str) -> None:
    current_scope().releases.append(comm.Disconnect if method == "Disconnect" else comm.free)


def rank_in(comm: MPI.Comm, rank: int) -> int:
    """`rank`, or the error that MPI gives for it."""
    if not 0 <= rank < comm.size:
        raise MPI.Exception(MPI.ERR_RANK)
    return int(rank)


def users_tag(tag: int) -> int:
    """`tag`, or the error that MPI gives for it."""
    if tag < 0:
        raise MPI.Exception(MPI.ERR_TAG)
    return int(tag)


def _give(comm: MPI.Comm, rank: int, obj: object) -> None:
    current_scope().send(comm, rank, COLLECTIVE, pickle.dumps(obj))


def _deal(comm: MPI.Comm, items: Sequence[object] | None) -> None:
    items = [None] * comm.size if items is None else list(items)
    if len(items) != comm.size:
        raise ValueError(f"expecting {comm.size} items, got {len(items)}")
    for rank, item in enumerate(items):
        _give(comm, rank, item)


def _take(comm: MPI.Comm, source: int | None, tag: int | None = COLLECTIVE) -> Any:
    scope = current_scope()
    return pickle.loads(scope.take(scope.post(comm, source, tag)).data.data)

"""Collectives, in terms of sends and receives. Sums and broadcasts go along a binomial tree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from pyad.mpi.tracing.messages import Data, Endpoint, Traffic
from pyad.mpi.transport.call_scope import COLLECTIVE, SPREAD
from pyad.tracing import Array

_UFUNCS = [
    (MPI.SUM, np.add), (MPI.PROD, np.multiply), (MPI.MAX, np.maximum), (MPI.MIN, np.minimum),
    (MPI.LAND, np.logical_and), (MPI.LOR, np.logical_or), (MPI.LXOR, np.logical_xor),
    (MPI.BAND, np.bitwise_and), (MPI.BOR, np.bitwise_or), (MPI.BXOR, np.bitwise_xor),
]  # fmt: skip


def ufunc_of(op: object) -> np.ufunc | None:
    """What NumPy calls one of MPI's reductions."""
    return next((ufunc for known, ufunc in _UFUNCS if isinstance(op, MPI.Op) and known == op), None)


def reduce(endpoint: Endpoint, data: Data, op: object, root: int) -> Any:
    """The combination of all ranks' data at `root`, and None elsewhere."""
    ufunc = ufunc_of(op)
    if ufunc is None:
        raise endpoint.context.refusal(
            f"pyad can't follow `{endpoint.name}` with this operation.",
            "Gather the data, and reduce it with NumPy.",
        )
    parent, children = family(endpoint, root, is_flat=ufunc in (np.maximum, np.minimum))
    parts = [data, *(endpoint.receive_like(data, r, COLLECTIVE) for r in children)]
    total = data
    if children and ufunc in (np.maximum, np.minimum):
        total = ufunc.reduce(np.stack(parts), keepdims=True).reshape(data.shape)
    else:
        for part in parts[1:]:
            total = ufunc(total, part).astype(data.dtype)
    if parent is None:
        return total
    endpoint.send(total, parent, COLLECTIVE)
    return None


def broadcast(endpoint: Endpoint, data: Data, root: int) -> Any:
    """The root's data. Other ranks give an array like it."""
    parent, children = family(endpoint, root)
    if parent is not None:
        data = endpoint.receive_like(data, parent, SPREAD)
    for child in reversed(children):
        endpoint.send(data, child, SPREAD)
    return data


def allreduce(endpoint: Endpoint, data: Data, op: object) -> Any:
    """The combination of all ranks' data, bit for bit the same on each."""
    total = reduce(endpoint, data, op, 0)
    return broadcast(endpoint, data if total is None else total, 0)


def gather(endpoint: Endpoint, data: Data | None, blocks: Sequence[Data] | None, root: int) -> None:
    """Fill the root's `blocks`. Its own is in place if its `data` is None."""
    if blocks is None:
        assert data is not None
        endpoint.send(data, root, COLLECTIVE)
    else:
        exchange(endpoint, {} if data is None else {root: data}, dict(enumerate(blocks)))


def scatter(
    endpoint: Endpoint, blocks: Sequence[Data] | None, target: Data | None, root: int
) -> None:
    """Deal out the root's `blocks`. Its own stays in place if its `target` is None."""
    outgoing = dict(enumerate(blocks or ()))
    exchange(endpoint, outgoing, {} if target is None else {root: target})


def allgather(endpoint: Endpoint, data: Data, blocks: Sequence[Data]) -> None:
    """Fill all ranks' `blocks`."""
    gather(endpoint, data, blocks if endpoint.rank == 0 else None, 0)
    joined, start = broadcast(endpoint, np.concatenate(blocks), 0), 0
    for block in blocks if endpoint.rank else ():
        block[...] = joined[start : start + len(block)]
        start += len(block)


def exchange(endpoint: Endpoint, outgoing: dict[int, Data], incoming: dict[int, Data]) -> None:
    """Send and receive by rank. All is sent before anything is overwritten."""
    own = endpoint.rank
    for rank, data in outgoing.items():
        if rank != own:
            endpoint.send(data, rank, COLLECTIVE)
    if own in outgoing and own in incoming:
        data, target = outgoing[own].reshape(-1), incoming[own].reshape(-1)
        if data.dtype != target.dtype or len(data) > len(target):
            raise MPI.Exception(MPI.ERR_TRUNCATE)
        target[: len(data)] = data
    for rank, target in incoming.items():
        if rank != own:
            endpoint.receive_into(target, rank, COLLECTIVE)


def barrier(endpoint: Endpoint) -> None:
    """Wait for all ranks."""
    token = endpoint.context.hooks.result(np.zeros(1, np.int64))
    parent, children = family(endpoint, 0)
    for child in children:
        endpoint.receive_like(token, child, COLLECTIVE)
    if parent is not None:
        endpoint.send(token, parent, COLLECTIVE)
        endpoint.receive_like(token, parent, COLLECTIVE)
    for child in children:
        endpoint.send(token, child, COLLECTIVE)


def note_shared(endpoint: Endpoint, array: Data, *, is_combined: bool) -> None:
    """All ranks now hold the same in `array`: one rank's data, or a combination of them all."""
    shared = endpoint.context.state_of(Traffic).shared
    for plain in array.alternatives if isinstance(array, Array) else ():
        shared[plain.storage.buffer] = is_combined or shared.get(plain.storage.buffer, False)


def family(endpoint: Endpoint, root: int, *, is_flat: bool = False) -> tuple[int | None, list[int]]:
    """This rank's parent, and its children from the smallest subtree to the largest.

    An extremum needs a flat tree, so that ties share equally.
    """
    size = endpoint.size
    if is_flat:
        others = [rank for rank in range(size) if rank != root]
        return (None, others) if endpoint.rank == root else (root, [])
    place = (endpoint.rank - root) % size
    span = place & -place or size
    steps = [1 << k for k in range(size.bit_length()) if 1 << k < min(span, size - place)]
    parent = (endpoint.rank - span) % size if place else None
    return parent, [(endpoint.rank + step) % size for step in steps]

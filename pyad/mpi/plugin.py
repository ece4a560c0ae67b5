"""Hooks MPI into the recorder and the call, once the user's program has imported `mpi4py.MPI`."""

from functools import partial

from mpi4py import MPI

from pyad.call.run.peers import Peers
from pyad.mpi.tracing import discovery, losses, methods
from pyad.mpi.transport.call_ids import Caller
from pyad.mpi.transport.call_scope import CallScope
from pyad.support import plugins


def _open_scope(peers: Peers, args: tuple[object, ...], is_preparing: bool) -> CallScope:
    if not isinstance(peers.state, Caller):
        peers.state = Caller(peers.name)
    suspects = partial(_suspects, peers.state, peers.f, *args)
    return CallScope(peers.state, suspects, is_preparing=is_preparing)


def _suspects(caller: Caller, *roots: object) -> list[MPI.Comm]:
    used = [channel.comm for channel in caller.call_ids if channel.comm]
    return discovery.communicators(*roots) or used


plugins.CALL_RESOLVERS["mpi4py"] = methods.resolve
plugins.OUTPUT_HOOKS.append(losses.weighted)
plugins.CALL_SCOPES["mpi4py"] = _open_scope

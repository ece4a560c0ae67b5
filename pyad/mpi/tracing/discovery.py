"""The communicators of a function that failed, perhaps before it had used them.

Other ranks may be waiting for it on any of those, so they are found from its code alone.
"""

import re

from mpi4py import MPI

from pyad.record.foreign.reachability import Reach
from pyad.wrappers import unwrap

_MOST_OBJECTS, _MOST_ITEMS = 20_000, 100
_COMMUNICATION = re.compile(
    r"(i|p)?(neighbor_)?(all|ex|m|b|r|s)?"
    r"(send|recv|sendrecv|probe|barrier|bcast|gather|scatter|toall|reduce|scan)(v|w|_.*)?",
    re.IGNORECASE,
)
_ALSO_NUMPYS = {"reduce", "scatter"}


def is_communication(name: str) -> bool:
    """Whether a communicator's method of this name sends or receives."""
    return bool(_COMMUNICATION.fullmatch(name))


def communicators(*roots: object) -> list[MPI.Comm]:
    """Those that `roots` lead to by the names in the user's code, if that code communicates."""
    if not MPI.Is_initialized() or MPI.Is_finalized():
        return []
    reach = Reach(*map(unwrap, roots), most_items=_MOST_ITEMS, most_things=_MOST_OBJECTS)
    if not any(
        is_communication(name) and hasattr(MPI.Intracomm, name)
        for name in reach.names - _ALSO_NUMPYS
    ):
        return []
    found = [*reach.things.values(), *(vars(MPI)[name] for name in reach.names & vars(MPI).keys())]
    comms = {id(x): x for x in found if issubclass(type(x), MPI.Intracomm) and x}
    return list(comms.values())

"""Hooks MPI into the recorder. It is imported once the user's program has imported `mpi4py.MPI`."""

from pyad.mpi.tracing import methods
from pyad.support import plugins

plugins.CALL_RESOLVERS["mpi4py"] = methods.resolve

"""What the ranks of an MPI program say to each other during a call. See docs/mpi.md.

Everything is built on one buffered send and one receive, so that any wait can end on news that
another rank has failed. A collective that MPI has started can't be left in that way.

Reading order: `mailbox` (the only module that calls MPI), `tickets` (which call is meant), `links`
(two ranks, in one call), `conversation` (all of one call), `derivatives` (the messages of the other
sweeps) and `objects` (mpi4py's lower-case methods). `pyad.mpi.tracing` turns the user's calls into
these.
"""

"""The messages between the ranks of an MPI program during a call.

    scope = current_scope()
    scope.send(comm, 1, tag, data)  # on rank 0: goes once rank 1's handshake has come
    scope.take(scope.post(comm, 0, tag))  # on rank 1: raises if rank 0 has failed

Everything is built on one buffered send and one receive, so that any wait can end on news that
another rank has failed. A collective that MPI has started can't be left in that way.

Reading order: `channel` (the only module that has MPI send anything), `call_ids` (which call is
meant), `links` (two ranks, in one call), `call_scope` (all of one call), `derivatives` (the
messages of the other sweeps) and `objects` (mpi4py's lower-case methods). `channel` is imported
late, since importing it needs MPI to be initialized.
"""

"""Derivatives across MPI ranks: a plug-in, loaded once the user's program has imported mpi4py.

    def loss(x):
        return comm.allreduce(np.sum(x**2))  # recorded as sends, receives and additions

    pyad.gradient(loss, x)  # on every rank: the cotangents go back along the same messages

Reading order: `plugin` (the hooks), `tracing` (mpi4py's calls as IR), `transport` (the messages
that the IR then sends). docs/mpi.md is the manual.
"""

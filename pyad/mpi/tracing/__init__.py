"""mpi4py's calls inside a function that is being recorded.

    comm.Send(u[-1], dest=1)  # a call in the IR, whose pullback receives a cotangent from rank 1

A send and a receive are each other's transpose, and are all that has a derivative of its own.
Collectives are written over them in NumPy, as a user might, and so get every mode for nothing.

Reading order: `methods` (what stands for each call), `buffers` (mpi4py's ways to name memory),
`messages` (the two primitives), `collectives` and `reductions`, `requests`, `pickled` (Python
objects), `losses` (a value that all ranks return) and `discovery` (the communicators of a function
that failed early).
"""

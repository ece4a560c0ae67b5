"""Derivatives across MPI ranks. See docs/mpi.md."""

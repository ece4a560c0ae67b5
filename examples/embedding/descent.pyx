# cython: language_level=3, boundscheck=False
"""Gradient descent over many experiments, with no Python in the loop."""

from libc.stdint cimport int64_t
from pyad cimport PYAD_OK, pyad_prep, pyad_prep_of, pyad_pullback

import numpy as np


def fit(embedded, double[::1] rates, double[:, ::1] starts, double[:, ::1] ends, int epochs):
    """Improve `rates` in place, for an embedded `misfit(rates, start, end)`. Gives the loss."""
    cdef pyad_prep* prep = pyad_prep_of(embedded)
    cdef double[::1] gradient = np.zeros(rates.shape[0])
    cdef double misfit, loss = 0, step = 0.03 / starts.shape[0], one = 1
    cdef void* args[3]
    cdef void* returned[1]
    cdef const void* seed[1]
    cdef void* out[1]
    cdef int[3] args_to_zero = [0, 1, 1]  # the experiments' gradients add up
    cdef int64_t status = PYAD_OK
    cdef Py_ssize_t j, k

    args[0], returned[0], seed[0], out[0] = &rates[0], &misfit, &one, &gradient[0]
    with nogil:
        while epochs and status == PYAD_OK:
            epochs, loss = epochs - 1, 0
            for k in range(starts.shape[0]):
                args[1], args[2] = &starts[k, 0], &ends[k, 0]
                status = pyad_pullback(prep, args, returned, seed, out, args_to_zero)
                if status != PYAD_OK:
                    break
                loss += misfit
            else:
                for j in range(rates.shape[0]):
                    rates[j] -= step * gradient[j]
                    gradient[j] = 0
    embedded.check(status)
    return loss

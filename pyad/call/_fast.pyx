# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, binding=False
"""The steady-state call: what Python adds to the core's call.

Reading order: `call_api` (the core's checks, sweeps and commit), `layout` (what an array must look
like), `table` (the guards), `binding` (from arguments to inputs), `tree` (seeds and cotangents),
`request` (their checks), `runner` (a call's steps, and the values that it returns), `lock`,
`dispatcher` (the entry). Whatever is rare is left to the Python in `arguments`, `plan` and `run`.
"""

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

import numpy as np

from pyad import _core

include "../include/pyad.pxd"

cnp.import_array()

include "call_api.pxi"
include "layout.pxi"
include "table.pxi"
include "binding.pxi"
include "tree.pxi"
include "request.pxi"
include "runner.pxi"
include "lock.pxi"
include "dispatcher.pxi"

# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, binding=False
"""The steady-state call, over the core's C API.

Reading order: `layout` (what an array must look like), `table` (the guards), `binding` (from
arguments to inputs), `tree` (seeds and cotangents), `runner` (the sweeps and the commit),
`dispatcher` (the lock), `embedded` (the same call, from C). Whatever is rare is left to the Python
modules beside this one.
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

cdef const pyad_api* api = <const pyad_api*>PyCapsule_GetPointer(_core.api, "pyad._core.api")
if api.version != PYAD_API_VERSION:
    raise ImportError("pyad's extensions come from different builds. Install it again.")

include "layout.pxi"
include "table.pxi"
include "binding.pxi"
include "tree.pxi"
include "runner.pxi"
include "dispatcher.pxi"
include "embedded.pxi"

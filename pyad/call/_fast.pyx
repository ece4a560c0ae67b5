# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, binding=False
"""The steady-state call, over the core's C API.

Reading order: `layout` (what an array must look like), `table` (the guards), `binding` (from
arguments to inputs), `tree` (seeds and cotangents), `runner` (the sweeps and the commit),
`dispatcher` (the lock). Whatever is rare is left to the Python modules beside this one.
"""

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, intptr_t, uintptr_t

import numpy as np

from pyad import _core


cdef extern from "pyad.h":
    enum:
        PYAD_API_VERSION
        PYAD_FORWARD
        PYAD_REVERSE
        PYAD_OK
        PYAD_RAISED

    ctypedef struct pyad_cache:
        pass

    ctypedef struct pyad_api:
        int version
        int64_t (*run)(pyad_cache*, int, const void* const*) noexcept nogil
        const void* (*result)(const pyad_cache*, int) noexcept nogil
        void (*deliver)(const pyad_cache*, int, void*, const intptr_t*, int) noexcept nogil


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

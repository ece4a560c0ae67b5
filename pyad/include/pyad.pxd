# The declarations of pyad.h, which documents them, for Cython.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, intptr_t


cdef extern from "pyad.h" nogil:
    enum:
        PYAD_API_VERSION
        PYAD_PREP_VERSION
        PYAD_FORWARD
        PYAD_REVERSE
        PYAD_OK
        PYAD_RAISED
        PYAD_STALE
        PYAD_OVERLAP
        PYAD_BAD_POINTER
        PYAD_BUSY
        PYAD_CLOSED
        PYAD_TOO_OLD

    const char* PYAD_PREP_CAPSULE

    ctypedef struct pyad_cache:
        pass

    ctypedef struct pyad_api:
        int version
        int64_t (*run)(pyad_cache*, int, const void* const*) noexcept nogil
        const void* (*result)(const pyad_cache*, int) noexcept nogil
        void (*deliver)(const pyad_cache*, int, void*, const intptr_t*, int) noexcept nogil

    ctypedef struct pyad_prep:
        int version
        int arg_count, returned_count, seed_count, out_count
        int64_t (*forward)(pyad_prep*, void* const*, void* const*) noexcept nogil
        int64_t (*pullback)(
            pyad_prep*, void* const*, void* const*, const void* const*, void* const*, const int*
        ) noexcept nogil
        const char* (*message)(const pyad_prep*, int64_t) noexcept nogil
        int tangent_count
        int64_t (*pushforward)(
            pyad_prep*, void* const*, void* const*, const void* const*, void* const*
        ) noexcept nogil

    int64_t pyad_forward(pyad_prep* prep, void** args, void** returned)
    int64_t pyad_pullback(
        pyad_prep* prep, void** args, void** returned, const void** seed, void** out,
        const int* args_to_zero,
    )
    int64_t pyad_pushforward(
        pyad_prep* prep, void** args, void** returned, const void** tangent, void** out
    )
    const char* pyad_message(const pyad_prep* prep, int64_t status)


cdef inline pyad_prep* pyad_prep_of(embedded) except NULL:
    """The C side of what `with pyad.embed(...) as embedded` gives. Keep that object alive."""
    return <pyad_prep*>PyCapsule_GetPointer(embedded.capsule, PYAD_PREP_CAPSULE)

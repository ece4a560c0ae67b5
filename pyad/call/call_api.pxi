# The declarations of csrc/runtime/call_api.h, which documents them.

cdef extern from "runtime/call_api.h":
    ctypedef bint flag "bool"

    enum:
        PYAD_CALL_API_VERSION

    ctypedef struct pyad_array:
        void* data
        const intptr_t* strides
        const intptr_t* shape
        int rank
        flag is_absent
        uintptr_t low, high
        void* identity

    ctypedef int (*pyad_shares)(const pyad_array*, const pyad_array*) except -1

    ctypedef struct pyad_argument:
        pyad_array array
        size_t leader
        intptr_t offset
        flag is_exclusive

    ctypedef struct pyad_claim:
        pass

    ctypedef struct pyad_request:
        const pyad_argument* arguments
        const pyad_array* directions
        const pyad_array* targets
        size_t argument_count, direction_count, target_count
        const int* args_to_zero
        pyad_shares shares
        pyad_claim* claims

    ctypedef enum pyad_problem:
        PYAD_LEFT_ITS_GROUP
        PYAD_SHARES_ARGUMENT
        PYAD_SHARES_DIRECTION
        PYAD_SHARES_TARGET
        PYAD_NEEDS_OWN_BUFFER

    ctypedef struct pyad_conflict:
        pyad_problem problem
        size_t at, other

    ctypedef struct pyad_call:
        pass

    # To the core, a `pyad_shares` that has raised has found an overlap.
    ctypedef struct pyad_call_api:
        int version
        flag (*find_argument_conflict)(
            const pyad_argument*, size_t, pyad_shares, pyad_claim*, pyad_conflict*
        ) except? True
        Py_ssize_t (*argument_sharing)(
            const pyad_argument*, size_t, const pyad_array*, pyad_shares
        ) except *
        flag (*find_target_conflict)(
            const pyad_call*, const pyad_request*, pyad_conflict*
        ) except? True
        void (*redirect)(const pyad_call*, const pyad_request*) noexcept
        void (*redirect_result)(const pyad_call*, size_t, void*) noexcept
        void (*restore)(const pyad_call*) noexcept
        int64_t (*sweep)(pyad_cache*, const void* const*, flag, flag, flag*) noexcept nogil
        flag (*stage)(pyad_call*, size_t) noexcept
        void (*read_result)(const pyad_call*, size_t, void*) noexcept
        void (*read_derivative)(
            const pyad_call*, const pyad_request*, size_t, size_t, void*
        ) noexcept
        void (*deliver)(const pyad_call*, const pyad_request*) noexcept
        void (*commit)(const pyad_call*, const pyad_request*) noexcept


cdef const pyad_call_api* core = <const pyad_call_api*>PyCapsule_GetPointer(
    _core.call_api, "pyad._core.call_api"
)
if core.version != PYAD_CALL_API_VERSION:
    raise ImportError("pyad's extensions come from different builds. Install it again.")

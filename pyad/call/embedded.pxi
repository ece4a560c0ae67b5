# The `pyad_prep` of pyad.h: a call from C, whose only guards are those that pointers can answer.
#
# `wiring.py` says what the members of these structs mean.

from cpython.pycapsule cimport PyCapsule_New


cdef struct Input:
    int slot
    uintptr_t given
    intptr_t low, high
    int alignment, leader
    bint exclusive

cdef struct Fixed:
    int slot
    uintptr_t given
    size_t size

cdef struct Output:
    int input, result
    uintptr_t strides

cdef struct Dense:
    int result
    size_t size
    int alignment, argument
    uintptr_t zeros

cdef struct Embedded:
    pyad_prep head
    PyThread_type_lock lock
    pyad_cache* cache  # null once it is closed
    bint has_reverse
    int input_count, fixed_count, output_count, message_count
    Input* inputs
    Fixed* fixed
    Output* outputs
    Dense* seeds
    Dense* targets  # the returned values, then the cotangents
    const char** messages  # from PYAD_TOO_OLD up
    const void** addresses  # of the inputs, the seeds and the unit seed, in the call in progress
    void** destinations  # of the targets


@cython.final
cdef class Entry:
    """Owns a `pyad_prep`."""

    cdef Embedded c
    cdef object cache, wiring
    cdef list texts

    def __cinit__(self, cache, wiring, messages):
        cdef Embedded* c = &self.c
        cdef int k
        self.cache, self.wiring = cache, wiring
        self.texts = [message.encode(errors="replace") for message in messages]
        targets = wiring.returned + wiring.outs
        c.head = pyad_prep(
            PYAD_PREP_VERSION, len(wiring.slots), len(wiring.returned), len(wiring.seeds),
            len(wiring.outs), forward_from_c, pullback_from_c, message_from_c,
        )
        c.lock, c.cache = new_lock(), <pyad_cache*><uintptr_t>cache.handle
        c.has_reverse, c.message_count = wiring.has_reverse, len(messages)
        c.input_count, c.fixed_count = len(wiring.inputs), len(wiring.fixed)
        c.output_count = len(wiring.outputs)
        c.inputs = <Input*>allocate(c.input_count, sizeof(Input))
        c.fixed = <Fixed*>allocate(c.fixed_count, sizeof(Fixed))
        c.outputs = <Output*>allocate(c.output_count, sizeof(Output))
        c.seeds = <Dense*>allocate(c.head.seed_count, sizeof(Dense))
        c.targets = <Dense*>allocate(len(targets), sizeof(Dense))
        c.messages = <const char**>allocate(c.message_count, sizeof(char*))
        c.addresses = <const void**>allocate(c.input_count + c.head.seed_count + 1, sizeof(void*))
        c.destinations = <void**>allocate(len(targets), sizeof(void*))
        for k in range(c.input_count):
            c.inputs[k] = wiring.inputs[k]._asdict()
        for k in range(c.fixed_count):
            c.fixed[k] = wiring.fixed[k]._asdict()
        for k in range(c.output_count):
            c.outputs[k] = wiring.outputs[k]._asdict()
        for k in range(c.head.seed_count):
            c.seeds[k] = wiring.seeds[k]._asdict()
        for k in range(len(targets)):
            c.targets[k] = targets[k]._asdict()
        for k in range(c.message_count):
            c.messages[k] = <bytes>self.texts[k]
        c.addresses[c.input_count + c.head.seed_count] = <void*><uintptr_t>wiring.unit_seed

    def __dealloc__(self):
        PyMem_Free(self.c.inputs)
        PyMem_Free(self.c.fixed)
        PyMem_Free(self.c.outputs)
        PyMem_Free(self.c.seeds)
        PyMem_Free(self.c.targets)
        PyMem_Free(self.c.messages)
        PyMem_Free(self.c.addresses)
        PyMem_Free(self.c.destinations)
        if self.c.lock != NULL:
            PyThread_free_lock(self.c.lock)

    @property
    def address(self):
        return <uintptr_t>&self.c.head

    @property
    def capsule(self):
        return PyCapsule_New(&self.c.head, PYAD_PREP_CAPSULE, NULL)

    def close(self):
        """Wait for the call in progress, refuse all later ones, and let go of the memory."""
        with nogil:
            PyThread_acquire_lock(self.c.lock, True)
        self.c.cache = NULL
        PyThread_release_lock(self.c.lock)
        self.cache = self.wiring = None


cdef int64_t forward_from_c(
    pyad_prep* prep, void* const* args, void* const* returned
) noexcept nogil:
    return call_from_c(<Embedded*>prep, args, returned, NULL, NULL, NULL, False)


cdef int64_t pullback_from_c(
    pyad_prep* prep, void* const* args, void* const* returned, const void* const* seed,
    void* const* out, const int* args_to_zero,
) noexcept nogil:
    cdef Embedded* c = <Embedded*>prep
    if not c.has_reverse or (prep.seed_count and seed == NULL) or out == NULL:
        return PYAD_BAD_POINTER
    return call_from_c(c, args, returned, seed, out, args_to_zero, True)


cdef const char* message_from_c(const pyad_prep* prep, int64_t status) noexcept nogil:
    cdef const Embedded* c = <const Embedded*>prep
    if PYAD_TOO_OLD <= status < c.message_count + PYAD_TOO_OLD:
        return c.messages[status - PYAD_TOO_OLD]
    return "This status is not one that the prep gives."


cdef int64_t call_from_c(
    Embedded* c, void* const* args, void* const* returned, const void* const* seed,
    void* const* out, const int* args_to_zero, bint reverse,
) noexcept nogil:
    if not PyThread_acquire_lock(c.lock, False):
        return PYAD_BUSY
    cdef int64_t status = PYAD_CLOSED if c.cache == NULL else take_arguments(c, args)
    status = status or take_seeds(c, seed)
    status = status or take_targets(c, returned, out)
    status = status or api.run(c.cache, PYAD_FORWARD, c.addresses)
    if reverse:
        status = status or api.run(c.cache, PYAD_REVERSE, c.addresses)
    if status == PYAD_OK:
        write_results(c, args_to_zero)
    PyThread_release_lock(c.lock)
    return status


cdef int64_t take_arguments(Embedded* c, void* const* args) noexcept nogil:
    cdef int i, j
    cdef Fixed* fixed
    cdef Input* port
    for i in range(c.fixed_count if args != NULL else 0):
        fixed = &c.fixed[i]
        if args[fixed.slot] != NULL and args[fixed.slot] != <void*>fixed.given:
            if not fixed.given:
                return PYAD_BAD_POINTER
            if not fixed.size or memcmp(args[fixed.slot], <void*>fixed.given, fixed.size):
                return PYAD_STALE
    for i in range(c.input_count):
        port = &c.inputs[i]
        c.addresses[i] = <void*>port.given
        if args != NULL and port.slot >= 0 and args[port.slot] != NULL:
            c.addresses[i] = args[port.slot]
        if <uintptr_t>c.addresses[i] & (port.alignment - 1):
            return PYAD_BAD_POINTER
    for i in range(c.input_count):
        port = &c.inputs[i]
        if not lie_as_given(c, i, port.leader):
            return PYAD_OVERLAP
        for j in range(c.input_count if port.exclusive else 0):
            # Two that were given interleaved are known to share no element.
            if meet(span_of_input(c, i), span_of_input(c, j)) and not lie_as_given(c, i, j):
                return PYAD_OVERLAP
    return PYAD_OK


cdef int64_t take_seeds(Embedded* c, const void* const* seed) noexcept nogil:
    cdef int k
    cdef const void* address
    for k in range(c.head.seed_count):
        address = <void*>c.seeds[k].zeros
        if seed != NULL and seed[k] != NULL:
            address = seed[k]
        if <uintptr_t>address & (c.seeds[k].alignment - 1):
            return PYAD_BAD_POINTER
        c.addresses[c.input_count + k] = address
    return PYAD_OK


cdef int64_t take_targets(Embedded* c, void* const* returned, void* const* out) noexcept nogil:
    cdef int j, k, first_out = c.head.returned_count
    cdef Span span
    for k in range(first_out + c.head.out_count):
        if k < first_out:
            c.destinations[k] = NULL if returned == NULL else returned[k]
        else:
            c.destinations[k] = NULL if out == NULL else out[k - first_out]
        span = dense_span(c.destinations[k], &c.targets[k])
        for j in range(c.input_count):
            if meet(span, span_of_input(c, j)):
                return PYAD_OVERLAP
        for j in range(c.head.seed_count):
            if meet(span, dense_span(c.addresses[c.input_count + j], &c.seeds[j])):
                return PYAD_OVERLAP
        for j in range(k):
            if meet(span, dense_span(c.destinations[j], &c.targets[j])):
                return PYAD_OVERLAP
    return PYAD_OK


cdef void write_results(Embedded* c, const int* args_to_zero) noexcept nogil:
    cdef int k, argument
    cdef Output* output
    for k in range(c.head.returned_count + c.head.out_count):
        argument = c.targets[k].argument
        if c.destinations[k] != NULL:
            api.deliver(
                c.cache, c.targets[k].result, c.destinations[k], NULL,
                args_to_zero == NULL or argument < 0 or args_to_zero[argument],
            )
    for k in range(c.output_count):
        output = &c.outputs[k]
        api.deliver(
            c.cache, output.result, <void*>c.addresses[output.input], <intptr_t*>output.strides, 1
        )


cdef inline bint lie_as_given(Embedded* c, int i, int j) noexcept nogil:
    cdef uintptr_t distance = <uintptr_t>c.addresses[i] - <uintptr_t>c.addresses[j]
    return distance == c.inputs[i].given - c.inputs[j].given


cdef inline Span span_of_input(Embedded* c, int k) noexcept nogil:
    cdef uintptr_t start = <uintptr_t>c.addresses[k]
    return Span(start + c.inputs[k].low, start + c.inputs[k].high)


cdef inline Span dense_span(const void* start, Dense* dense) noexcept nogil:
    return Span(<uintptr_t>start, <uintptr_t>start + (dense.size if start != NULL else 0))


cdef inline bint meet(Span a, Span b) noexcept nogil:
    return max(a.low, b.low) < min(a.high, b.high)

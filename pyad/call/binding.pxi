# From a call's arguments to a program's inputs.

from pyad.support.array_copies import aligned


cdef struct ScalarPort:
    Source* source
    int input
    PyObject* cell  # the 0-d array that the input points into

cdef struct ArrayPort:
    Source* source
    PyObject* layout
    int input  # -1 for an array that `f` never reads
    bint written


@cython.final
cdef class Binding:
    """A variant's guard check. If the guards hold, it points `inputs` at the call's data.

    After a failed `bind`, `missed` is the row at fault and what was wrong with it.
    """

    cdef Table table
    cdef Py_ssize_t argument_count, scalar_count, read_count, array_count
    cdef ScalarPort* scalars
    cdef ArrayPort* arrays  # those that are read come first
    cdef pyad_argument* arguments  # the same arrays, as the core sees them
    cdef pyad_claim* claims
    cdef list owned  # all that the structs point to
    cdef list loaded
    cdef tuple aligned_copies  # a linked list
    cdef const void** inputs
    cdef readonly tuple missed

    def __cinit__(self, variant, int input_count):
        self.table = Table(variant.recording.sources, variant.wrappers)
        self.argument_count, self.owned = len(variant.wrappers), []
        self.inputs = <const void**>allocate(input_count, sizeof(void*))
        self.add_scalars(variant.recording.scalars)
        self.add_arrays(variant.recording.arrays, variant.unread_arrays)

    def __dealloc__(self):
        PyMem_Free(self.inputs)
        PyMem_Free(self.scalars)
        PyMem_Free(self.arrays)
        PyMem_Free(self.arguments)
        PyMem_Free(self.claims)

    cdef PyObject* own(self, thing) except NULL:
        self.owned.append(thing)
        return <PyObject*>thing

    cdef add_scalars(self, scalars):
        cdef ScalarPort* port
        self.scalar_count = len(scalars)
        port = self.scalars = <ScalarPort*>allocate(self.scalar_count, sizeof(ScalarPort))
        for scalar in scalars:
            port.source, port.input = self.table.keep(scalar.source), scalar.input
            port.cell = self.own(np.zeros((), scalar.dtype))
            port += 1

    cdef add_arrays(self, arrays, unread):
        cdef ArrayPort* port
        cdef pyad_argument* argument
        self.read_count, self.array_count = len(arrays), len(arrays) + len(unread)
        port = self.arrays = <ArrayPort*>allocate(self.array_count, sizeof(ArrayPort))
        self.arguments = <pyad_argument*>allocate(self.array_count, sizeof(pyad_argument))
        self.claims = <pyad_claim*>allocate(self.read_count, sizeof(pyad_claim))
        argument = self.arguments
        for array in arrays:
            port.source, port.input = self.table.keep(array.source), array.input
            port.layout = self.own(Layout(array.shape, array.dtype, array.byte_strides))
            port.written = array.written
            argument.leader, argument.offset = array.group, array.offset
            # An array that has come to overlap a parameter would carry a part of its derivative.
            argument.is_exclusive = array.written or array.is_param
            port += 1
            argument += 1
        for row, (shape, dtype) in unread.items():
            port.source, port.input = self.table.keep(row), -1
            port.layout = self.own(Layout(shape, dtype))
            port += 1

    cpdef bint bind(self, tuple args) except -1:
        cdef Py_ssize_t k
        if len(args) != self.argument_count:
            self.missed = (None, "the number of arguments changed")
            return False
        if (k := self.table.evaluate(args)) >= 0:
            return self.miss(self.table.source(k), "changed")
        if self.scalar_count and not self.bind_scalars():
            return False
        return self.bind_arrays() and self.overlap_is_as_recorded()

    cdef bint bind_scalars(self) except -1:
        cdef ScalarPort* port = self.scalars
        try:
            while port != self.scalars + self.scalar_count:
                self.inputs[port.input] = cnp.PyArray_DATA(<cnp.ndarray>port.cell)
                store_number(<cnp.ndarray>port.cell, <object>port.source.value)
                port += 1
        except OverflowError:
            return self.miss(port.source, "is past 64 bits")
        return True

    cdef inline bint bind_arrays(self) except -1:
        cdef ArrayPort* port
        cdef pyad_array* described
        cdef Py_ssize_t k
        for k in range(self.array_count):
            port, described = &self.arrays[k], &self.arguments[k].array
            if not (<Layout>port.layout).describe_plain(port.source.value, described):
                if not self.bind_array(port, described):
                    return False
            elif port.input >= 0:
                self.inputs[port.input] = described.data
        return True

    cdef bint bind_array(self, ArrayPort* port, pyad_array* described) except -1:
        if not cnp.PyArray_Check(<object>port.source.value):
            return self.miss(port.source, "is not an array")
        cdef cnp.ndarray array = <cnp.ndarray>port.source.value
        if not (<Layout>port.layout).fits(array):
            return self.miss(port.source, "has another shape, dtype or strides")
        describe(array, described)
        if port.input >= 0:
            if port.written and not cnp.PyArray_ISWRITEABLE(array):
                return self.miss(port.source, "is read-only")
            self.inputs[port.input] = described.data
            if not cnp.PyArray_ISALIGNED(array):
                self.realign(port)
        return True

    cdef int realign(self, ArrayPort* port) except -1:
        copy = aligned(<object>port.source.value)
        self.aligned_copies = (copy, self.aligned_copies)
        self.inputs[port.input] = cnp.PyArray_DATA(<cnp.ndarray>copy)
        return 0

    cdef inline bint overlap_is_as_recorded(self) except -1:
        cdef pyad_conflict conflict
        if not core.find_argument_conflict(
            self.arguments, self.read_count, shares, self.claims, &conflict
        ):
            return True
        if conflict.problem == PYAD_LEFT_ITS_GROUP:
            return self.miss(self.arrays[conflict.at].source, "has stopped overlapping as it did")
        return self.miss(self.arrays[conflict.at].source, "now overlaps another array")

    cdef bint miss(self, Source* source, str problem) except -1:
        self.missed = (source - self.table.sources, problem)
        self.release()
        return False

    cdef inline Py_ssize_t row_of_array(self, Py_ssize_t k) noexcept:
        return self.arrays[k].source - self.table.sources

    cpdef void release(self) noexcept:
        """Let go of the call's objects."""
        self.table.release()
        if self.loaded is not None or self.aligned_copies is not None:
            self.loaded = self.aligned_copies = None

    def load(self, list inputs not None):
        """In place of `bind`, take the recording's inputs, which have its layouts, as they are."""
        cdef Py_ssize_t k
        self.loaded = inputs
        for k in range(self.read_count + self.scalar_count):
            self.inputs[k] = cnp.PyArray_DATA(<cnp.ndarray?>inputs[k])
        for k in range(self.array_count):  # nothing of the caller's is in the way of an `out`
            describe_no_array(&self.arguments[k].array, False)

    # The rest need a `bind` that has succeeded, and has not been released.

    def row_overlapping(self, cnp.ndarray array not None):
        """The row of a bound array that shares elements with `array`, or -1."""
        cdef pyad_array described
        describe(array, &described)
        k = core.argument_sharing(self.arguments, self.array_count, &described, shares)
        return -1 if k < 0 else self.row_of_array(k)

    def input_arrays(self):
        """The recording's inputs, in order."""
        cdef Py_ssize_t k
        if self.loaded is not None:
            return self.loaded
        found = [None] * (self.read_count + self.scalar_count)
        for k in range(self.read_count):
            found[self.arrays[k].input] = <object>self.arrays[k].source.value
        for k in range(self.scalar_count):
            found[self.scalars[k].input] = <object>self.scalars[k].cell
        return found

# From a call's arguments to a program's inputs.

from pyad.relocation import aligned


cdef struct ScalarPort:
    Source* source
    int input
    PyObject* cell  # the 0-d array that the input points into

cdef struct ArrayPort:
    Source* source
    PyObject* layout
    int input  # -1 for an array that `f` never reads
    bint written
    bint exclusive  # whether it must share no element with another group
    ArrayPort* leader
    cnp.npy_intp offset
    char* data
    Span span


@cython.final
cdef class Binding:
    """Tests whether a variant holds for a call, and if so points `inputs` at the call's data.

    After a failed `bind`, `missed` is the row at fault and what was wrong with it.
    """

    cdef Table table
    cdef Py_ssize_t argument_count, scalar_count, read_count, array_count
    cdef ScalarPort* scalars
    cdef ArrayPort* arrays  # those that are read come first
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

    cdef PyObject* own(self, thing) except NULL:
        self.owned.append(thing)
        return <PyObject*>thing

    cdef add_scalars(self, scalars):
        cdef ScalarPort* port
        self.scalar_count = len(scalars)
        port = self.scalars = <ScalarPort*>allocate(self.scalar_count, sizeof(ScalarPort))
        for scalar in scalars:
            port.source, port.input = self.table.source(scalar.row), scalar.input
            port.cell = self.own(np.zeros((), scalar.dtype))
            port += 1

    cdef add_arrays(self, arrays, unread):
        cdef ArrayPort* port
        self.read_count, self.array_count = len(arrays), len(arrays) + len(unread)
        port = self.arrays = <ArrayPort*>allocate(self.array_count, sizeof(ArrayPort))
        for array in arrays:
            port.source, port.input = self.table.source(array.row), array.input
            port.layout = self.own(Layout(array.shape, array.dtype, array.byte_strides))
            port.leader, port.offset = &self.arrays[<Py_ssize_t>array.group], array.offset
            # An array that has come to overlap a parameter would carry a part of its derivative.
            port.written, port.exclusive = array.written, array.written or array.is_param
            port += 1
        for row, (shape, dtype) in unread.items():
            port.source, port.input = self.table.source(row), -1
            port.layout = self.own(Layout(shape, dtype))
            port += 1

    cpdef bint bind(self, tuple args) except -1:
        cdef Py_ssize_t k
        cdef ScalarPort* port
        if len(args) != self.argument_count:
            self.missed = (None, "the number of arguments changed")
            return False
        if (k := self.table.evaluate(args)) >= 0:
            return self.miss(self.table.source(k), "changed")
        for k in range(self.scalar_count):
            port = &self.scalars[k]
            self.inputs[port.input] = cnp.PyArray_DATA(<cnp.ndarray>port.cell)
            try:
                store_number(<cnp.ndarray>port.cell, <object>port.source.value)
            except OverflowError:
                return self.miss(port.source, "is past 64 bits")
        return self.bind_arrays() and self.overlap_is_as_recorded()

    cdef inline bint bind_arrays(self) except -1:
        cdef ArrayPort* port
        cdef PyObject* array
        cdef Py_ssize_t k
        for k in range(self.array_count):
            port = &self.arrays[k]
            array = port.source.value
            if not cnp.PyArray_Check(<object>array):
                return self.miss(port.source, "is not an array")
            if not (<Layout>port.layout).fits(<cnp.ndarray>array):
                return self.miss(port.source, "has another shape, dtype or strides")
            port.data = cnp.PyArray_BYTES(<cnp.ndarray>array)
            port.span = span_of(<cnp.ndarray>array)
            if port.input >= 0:
                if port.written and not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>array):
                    return self.miss(port.source, "is read-only")
                self.inputs[port.input] = port.data
                if not cnp.PyArray_ISALIGNED(<cnp.ndarray>array):
                    self.realign(port)
        return True

    cdef int realign(self, ArrayPort* port) except -1:
        copy = aligned(<object>port.source.value)
        self.aligned_copies = (copy, self.aligned_copies)
        self.inputs[port.input] = cnp.PyArray_DATA(<cnp.ndarray>copy)
        return 0

    cdef inline bint overlap_is_as_recorded(self) except -1:
        cdef ArrayPort* port
        cdef ArrayPort* other
        cdef Py_ssize_t i, j
        for i in range(self.read_count):
            port = &self.arrays[i]
            if port.data - port.leader.data != port.offset:
                return self.miss(port.source, "has stopped overlapping as it did")
            for j in range(self.read_count if port.exclusive else 0):
                other = &self.arrays[j]
                if other.leader != port.leader and shares(
                    other.source.value, other.span, port.source.value, port.span
                ):
                    return self.miss(port.source, "now overlaps another array")
        return True

    cdef bint miss(self, Source* source, str problem) except -1:
        self.missed = (source - self.table.sources, problem)
        self.release()
        return False

    cdef inline Py_ssize_t row_sharing(self, PyObject* array, Span span) except -2:
        cdef ArrayPort* port
        cdef Py_ssize_t k
        for k in range(self.array_count):
            port = &self.arrays[k]
            if shares(port.source.value, port.span, array, span):
                return port.source - self.table.sources
        return -1

    cpdef void release(self) noexcept:
        """Let go of the call's objects."""
        self.table.release()
        self.loaded = self.aligned_copies = None

    def load(self, list inputs not None):
        """In place of `bind`, take the recording's inputs, which have its layouts, as they are."""
        cdef Py_ssize_t k
        self.loaded = inputs
        for k in range(self.read_count + self.scalar_count):
            self.inputs[k] = cnp.PyArray_DATA(<cnp.ndarray?>inputs[k])
        for k in range(self.array_count):
            self.arrays[k].span = Span(0, 0)  # nothing of the caller's is in the way of an `out`

    # The rest need a `bind` that has succeeded, and has not been released.

    def row_overlapping(self, cnp.ndarray array not None):
        """The row of a bound array that shares elements with `array`, or -1."""
        return self.row_sharing(<PyObject*>array, span_of(array))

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

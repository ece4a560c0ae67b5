# From a call's arguments to a program's inputs: the source table, its guards, and the arrays.

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport Py_TYPE, PyObject_GenericGetAttr, PyTypeObject
from libc.string cimport memcmp, memcpy

from pyad.record import sources
from pyad.wrappers import Wrapper


cdef extern from "Python.h":
    PyObject* _PyType_Lookup(PyTypeObject*, object)
    bint PyFunction_Check(object)
    PyObject* PyFunction_GetClosure(object)
    PyObject* PyCell_GET(object)


cdef object ABSENT = sources.ABSENT
cdef type WRAPPER = Wrapper

cdef enum Access:
    ARGUMENT, OBJECT, DICT_ITEM, ITEM, ATTRIBUTE, CLASS_ATTRIBUTE, CELL, CALL

cdef enum Test:
    IS, EQUAL, TYPE, LENGTH, SAME, DISTINCT, HOLDS

cdef dict ACCESSES = {
    "ARGUMENT": ARGUMENT, "OBJECT": OBJECT, "DICT_ITEM": DICT_ITEM, "ITEM": ITEM,
    "ATTRIBUTE": ATTRIBUTE, "CLASS_ATTRIBUTE": CLASS_ATTRIBUTE, "CELL": CELL, "CALL": CALL,
}
cdef dict TESTS = {
    "IS": IS, "EQUAL": EQUAL, "TYPE": TYPE, "LENGTH": LENGTH, "SAME": SAME, "DISTINCT": DISTINCT,
    "HOLDS": HOLDS,
}


@cython.final
cdef class Source:
    """A row of the table, with its value during a call."""

    cdef Access access
    cdef Source parent
    cdef object key
    cdef Py_ssize_t position
    cdef object wrapper
    cdef Guard guard
    cdef readonly int row
    cdef object value

    cdef inline object fetch(self, tuple args):
        if self.access == ARGUMENT:
            value = args[self.position]
            if self.wrapper is None:
                return value  # a wrapped one fails its guard
            return value.value if type(value) is self.wrapper else ABSENT
        if self.access == OBJECT:
            return self.key
        return self.take(self.parent.value)

    cdef object take(self, parent):
        """As `sources.take`."""
        cdef PyObject* found = NULL
        if parent is ABSENT:
            return ABSENT
        if self.access == DICT_ITEM:
            if isinstance(parent, dict):
                found = PyDict_GetItemWithError(parent, self.key)
        elif self.access == ATTRIBUTE:
            try:
                return PyObject_GenericGetAttr(parent, self.key)
            except AttributeError:
                return ABSENT
        elif self.access == CLASS_ATTRIBUTE:
            if isinstance(parent, type):
                found = _PyType_Lookup(<PyTypeObject*>parent, self.key)
        elif self.access == ITEM:
            if isinstance(parent, tuple):
                return item_of(<tuple>parent, self.position)
            if isinstance(parent, list):
                return item_of(<list>parent, self.position)
        elif self.access == CELL:
            if PyFunction_Check(parent) and PyFunction_GetClosure(parent) != NULL:
                cell = item_of(<tuple>PyFunction_GetClosure(parent), self.position)
                found = NULL if cell is ABSENT else PyCell_GET(cell)
        else:
            return self.key(parent)
        return ABSENT if found == NULL else <object>found


ctypedef fused Items:
    tuple
    list


cdef inline object item_of(Items items, Py_ssize_t k):
    if k < 0:
        k += len(items)
    return items[k] if 0 <= k < len(items) else ABSENT


@cython.final
cdef class Guard:
    """One assumption about a source, linked to the next."""

    cdef Test test
    cdef object expected
    cdef Guard next

    cdef inline bint holds(self, value) except -1:
        if self.test == IS:
            return value is self.expected
        if self.test == TYPE:
            return <PyObject*>Py_TYPE(value) == <PyObject*>self.expected
        if self.test == EQUAL:
            return value is self.expected or equal(value, self.expected)
        if self.test == LENGTH:
            return value is not ABSENT and len(value) == <Py_ssize_t>self.expected
        if self.test == HOLDS:
            return bool(self.expected(value))
        return (value is (<Source>self.expected).value) == (self.test == SAME)


cdef bint equal(a, b) except -1:
    cdef double x, y
    if type(a) is not type(b):
        return False
    if isinstance(a, float):
        x, y = PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b)
        return memcmp(&x, &y, sizeof(double)) == 0
    if isinstance(a, (int, str)):
        return a == b
    if isinstance(a, tuple):
        return len(a) == len(b) and all([p is q or equal(p, q) for p, q in zip(a, b)])
    if isinstance(a, (complex, np.inexact)):
        return np.asarray(a).tobytes() == np.asarray(b).tobytes()
    return a == b


@cython.final
cdef class ScalarPort:
    """A number on its way to a rank-0 input."""

    cdef Source source
    cdef int input
    cdef cnp.ndarray cell

    cdef bint fill(self) except -1:
        try:
            store_number(self.cell, self.source.value)
        except OverflowError:
            return False
        return True


cdef inline int store_number(cnp.ndarray cell, value) except -1:
    cdef int kind = cnp.PyArray_TYPE(cell)
    if kind == cnp.NPY_FLOAT64 and isinstance(value, float):
        (<double*>cnp.PyArray_DATA(cell))[0] = PyFloat_AS_DOUBLE(value)
    elif kind == cnp.NPY_INT64 and type(value) is int:
        (<int64_t*>cnp.PyArray_DATA(cell))[0] = value
    else:
        cell[()] = value
    return 0


@cython.final
cdef class ArrayPort:
    """An array that the call reaches. One that `f` never reads has no `input`."""

    cdef Source source
    cdef Layout layout
    cdef int input
    cdef ArrayPort leader
    cdef cnp.npy_intp offset
    cdef bint written
    cdef char* data
    cdef Span span


@cython.final
cdef class Binding:
    """Tests whether a variant holds for a call, and if so points `inputs` at the call's data.

    After a failed `bind`, `missed` is the row at fault and what was wrong with it.
    """

    cdef Py_ssize_t count
    cdef list sources, scalars, arrays, exclusive
    cdef list snapshots
    cdef const void** inputs
    cdef readonly tuple missed

    def __cinit__(self, variant, int input_count):
        self.inputs = <const void**>allocate(input_count, sizeof(void*))
        self.count = len(variant.wrappers)
        self.add_sources(variant.recording.sources, variant.wrappers)
        self.add_scalars(variant.recording.scalars)
        self.add_arrays(variant.recording.arrays, variant.unread_arrays)

    def __dealloc__(self):
        PyMem_Free(self.inputs)

    cdef add_sources(self, table, wrappers):
        cdef Source source
        cdef Guard guard
        self.sources = []
        for row in table.rows:
            source = Source()
            source.row, source.key = len(self.sources), row.key
            source.access = ACCESSES[row.access.name]
            if source.access in (ARGUMENT, ITEM, CELL):
                source.position = row.key
            if source.access == ARGUMENT:
                source.wrapper = wrappers[row.key]
            elif source.access != OBJECT:
                source.parent = self.sources[row.parent]
            self.sources.append(source)
        for row, test, expected in reversed(table.guards):
            guard = Guard()
            guard.test, guard.expected = TESTS[test.name], expected
            if guard.test in (SAME, DISTINCT):
                row, guard.expected = max(row, expected), self.sources[min(row, expected)]
            source = self.sources[row]
            guard.next, source.guard = source.guard, guard

    cdef add_scalars(self, scalars):
        cdef ScalarPort port
        self.scalars = []
        for scalar in scalars:
            port = ScalarPort()
            port.source, port.cell = self.sources[scalar.row], np.zeros((), scalar.dtype)
            port.input = scalar.input
            self.inputs[port.input] = cnp.PyArray_DATA(port.cell)
            self.scalars.append(port)

    cdef add_arrays(self, arrays, unread):
        cdef ArrayPort port
        self.arrays = [ArrayPort() for _ in arrays]
        self.exclusive = []
        for port, array in zip(self.arrays, arrays):
            port.source, port.input = self.sources[array.row], array.input
            port.layout = Layout(array.shape, array.dtype, array.byte_strides)
            port.leader, port.offset = self.arrays[array.group], array.offset
            port.written = array.written
            # An array that has come to overlap a parameter would carry a part of its derivative.
            if array.written or array.is_param:
                self.exclusive.append(port)
        for row, (shape, dtype) in unread.items():
            port = ArrayPort()
            port.source, port.input, port.layout = self.sources[row], -1, Layout(shape, dtype)
            self.arrays.append(port)

    cpdef bint bind(self, tuple args) except -1:
        cdef Source source
        cdef Guard guard
        cdef Py_ssize_t k
        if len(args) != self.count:
            self.missed = (None, "the number of arguments changed")
            return False
        for k in range(len(self.sources)):
            source = <Source>self.sources[k]
            source.value = source.fetch(args)
            guard = source.guard
            while guard is not None:
                if not guard.holds(source.value):
                    return self.miss(source, "changed")
                guard = guard.next
        for k in range(len(self.scalars)):
            if not (<ScalarPort>self.scalars[k]).fill():
                return self.miss((<ScalarPort>self.scalars[k]).source, "is past 64 bits")
        return self.bind_arrays() and self.overlap_is_as_recorded()

    cdef bint bind_arrays(self) except -1:
        cdef ArrayPort port
        cdef cnp.ndarray array
        cdef Py_ssize_t k
        for k in range(len(self.arrays)):
            port = <ArrayPort>self.arrays[k]
            if not cnp.PyArray_Check(port.source.value):
                return self.miss(port.source, "is not an array")
            array = <cnp.ndarray>port.source.value
            if not port.layout.fits(array):
                return self.miss(port.source, "has another shape, dtype or strides")
            port.data, port.span = <char*>cnp.PyArray_DATA(array), span_of(array)
            if port.input >= 0:
                if not cnp.PyArray_ISALIGNED(array):
                    return self.miss(port.source, "is not aligned")
                if port.written and not cnp.PyArray_ISWRITEABLE(array):
                    return self.miss(port.source, "is read-only")
                self.inputs[port.input] = port.data
        return True

    cdef bint overlap_is_as_recorded(self) except -1:
        cdef ArrayPort port, other
        cdef Py_ssize_t i, j
        for i in range(len(self.arrays)):
            port = <ArrayPort>self.arrays[i]
            if port.input < 0:
                break
            if port.data - port.leader.data != port.offset:
                return self.miss(port.source, "has stopped overlapping as it did")
            for j in range(len(self.exclusive)):
                other = <ArrayPort>self.exclusive[j]
                if other.leader is not port.leader and meet(port.span, other.span):
                    if shares_memory(port.source.value, other.source.value):
                        return self.miss(port.source, "now overlaps another array")
        return True

    cdef bint miss(self, Source source, str problem) except -1:
        self.missed = (source.row, problem)
        self.release()
        return False

    cdef int row_sharing(self, cnp.ndarray array, Span span) except -2:
        """The row of a bound array that shares elements with `array`, or -1."""
        cdef ArrayPort port
        cdef Py_ssize_t k
        for k in range(len(self.arrays)):
            port = <ArrayPort>self.arrays[k]
            if meet(port.span, span) and shares_memory(port.source.value, array):
                return port.source.row
        return -1

    def input_arrays(self):
        """The recording's inputs, in order."""
        cdef ArrayPort array
        cdef ScalarPort scalar
        found = {array.input: array.source.value for array in self.arrays if array.input >= 0}
        found.update({scalar.input: scalar.cell for scalar in self.scalars})
        return [found[k] for k in range(len(found))]

    def row_overlapping(self, cnp.ndarray array not None):
        return self.row_sharing(array, span_of(array))

    cpdef release(self):
        """Let go of the call's objects."""
        cdef Py_ssize_t k
        for k in range(len(self.sources)):
            (<Source>self.sources[k]).value = None

    def copy_inputs(self):
        """Point the inputs at copies, which outlive the call. Gives the bytes that they take."""
        cdef ArrayPort port
        cdef cnp.ndarray copy
        self.snapshots = []
        for port in self.arrays:
            if port.input >= 0 and port.span.high:
                copy = np.empty(port.span.high - port.span.low, np.uint8)
                memcpy(cnp.PyArray_DATA(copy), <void*>port.span.low, copy.size)
                self.inputs[port.input] = cnp.PyArray_BYTES(copy) + (port.data - <char*>port.span.low)
                self.snapshots.append(copy)
            port.span = Span(0, 0)  # nothing of the caller's is in the way of an `out` now
        return sum([copy.nbytes for copy in self.snapshots])

# The source table of a recording, with its guards. `pyad.recording.sources` says what they mean.

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport Py_TYPE, PyObject_GenericGetAttr, PyTypeObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.string cimport memcmp

from pyad.recording import sources
from pyad.wrappers import Wrapper


cdef extern from "Python.h":
    PyObject* _PyType_Lookup(PyTypeObject*, object)
    bint PyFunction_Check(object)
    PyObject* PyFunction_GetClosure(object)
    PyObject* PyCell_GET(object)
    PyObject* PyTuple_GET_ITEM(object, Py_ssize_t)
    void Py_CLEAR(PyObject*)


cdef object ABSENT = sources.ABSENT
cdef type WRAPPER = Wrapper

cdef enum Accessor:
    ARGUMENT, OBJECT, DICT_ITEM, ITEM, ATTRIBUTE, CLASS_ATTRIBUTE, CELL, CALL

cdef enum GuardKind:
    IS, EQUAL, TYPE, LENGTH, SAME, DISTINCT

cdef dict ACCESSES = {
    "ARGUMENT": ARGUMENT, "OBJECT": OBJECT, "DICT_ITEM": DICT_ITEM, "ITEM": ITEM,
    "ATTRIBUTE": ATTRIBUTE, "CLASS_ATTRIBUTE": CLASS_ATTRIBUTE, "CELL": CELL, "CALL": CALL,
}
cdef dict TESTS = {
    "IS": IS, "EQUAL": EQUAL, "TYPE": TYPE, "LENGTH": LENGTH, "SAME": SAME, "DISTINCT": DISTINCT,
}


cdef struct Source:
    Accessor access
    Source* parent
    PyObject* key  # for an argument, the type of its wrapper, or null
    Py_ssize_t position
    Guard* guard
    PyObject* value  # owned, during a call

cdef struct Guard:
    GuardKind test
    PyObject* expected
    Source* other
    Guard* next


@cython.final
@cython.no_gc_clear
cdef class Table:
    """The guard sources of a recording, as C structs that hold one call's values."""

    cdef Source* sources
    cdef Guard* guards
    cdef Py_ssize_t count
    cdef tuple owned  # all that the structs point to

    def __cinit__(self, table, wrappers):
        cdef Source* source
        cdef Guard* guard
        cdef Py_ssize_t k
        self.owned = rows, guards, _ = tuple(table.entries), tuple(table.guards), tuple(wrappers)
        self.sources = <Source*>allocate(len(rows), sizeof(Source))
        self.guards = <Guard*>allocate(len(guards), sizeof(Guard))
        self.count = len(rows)
        for k, (access, parent, key, _, _) in enumerate(rows):
            source = &self.sources[k]
            source.access, source.key = ACCESSES[access.name], <PyObject*>key
            if source.access in (ARGUMENT, ITEM, CELL):
                source.position = key
            if source.access == ARGUMENT:
                wrapper = wrappers[key]
                source.key = NULL if wrapper is None else <PyObject*>wrapper
            elif source.access != OBJECT:
                source.parent = self.source(parent)
        for k, (row, test, expected) in enumerate(reversed(guards)):
            guard = &self.guards[k]
            guard.test, guard.expected = TESTS[test.name], <PyObject*>expected
            if guard.test in (SAME, DISTINCT):
                row, guard.other = max(row, expected), self.source(min(row, expected))
            source = self.source(row)
            guard.next, source.guard = source.guard, guard

    def __dealloc__(self):
        self.release()
        PyMem_Free(self.sources)
        PyMem_Free(self.guards)

    cdef inline Source* source(self, Py_ssize_t row) noexcept:
        return &self.sources[row]

    cdef Py_ssize_t evaluate(self, tuple args) except -2:
        """Fetch every row. Gives the first whose guard fails, or -1."""
        cdef Source* source
        cdef Guard* guard
        cdef Py_ssize_t k
        for k in range(self.count):
            source = &self.sources[k]
            if source.access == OBJECT:
                hold(source, source.key)
            elif source.access != ARGUMENT:
                value = take(source, <object>source.parent.value)
                hold(source, <PyObject*>value)
            elif source.key == NULL:  # a wrapped argument fails its guard
                hold(source, PyTuple_GET_ITEM(args, source.position))
            else:
                value = args[source.position]
                value = value.value if type(value) is <object>source.key else ABSENT
                hold(source, <PyObject*>value)
            guard = source.guard
            while guard != NULL:
                if not holds(guard, source.value):
                    return k
                guard = guard.next
        return -1

    cdef inline void release(self) noexcept:
        cdef Py_ssize_t k
        for k in range(self.count):
            Py_CLEAR(self.sources[k].value)


cdef inline void hold(Source* source, PyObject* value) noexcept:
    cdef PyObject* old = source.value
    Py_XINCREF(value)
    source.value = value
    Py_XDECREF(old)


cdef inline object take(Source* source, parent):
    """As `sources.take`. A parent of the wrong type has nothing to give."""
    cdef PyObject* found = NULL
    if parent is ABSENT:
        return ABSENT
    if source.access == DICT_ITEM:
        if isinstance(parent, dict):
            found = PyDict_GetItemWithError(parent, <object>source.key)
    elif source.access == ATTRIBUTE:
        return attribute_of(parent, <object>source.key)
    elif source.access == CLASS_ATTRIBUTE:
        if isinstance(parent, type):
            found = _PyType_Lookup(<PyTypeObject*>parent, <object>source.key)
    elif source.access == ITEM:
        if isinstance(parent, tuple):
            return item_of(<tuple>parent, source.position)
        if isinstance(parent, list):
            return item_of(<list>parent, source.position)
    elif source.access == CELL:
        if PyFunction_Check(parent) and PyFunction_GetClosure(parent) != NULL:
            cell = item_of(<tuple>PyFunction_GetClosure(parent), source.position)
            found = NULL if cell is ABSENT else PyCell_GET(cell)
    elif source.access == CALL:
        return (<object>source.key)(parent)
    else:
        raise _core.InternalError("this is a bug in pyad: `take` lacks an accessor")
    return ABSENT if found == NULL else <object>found


cdef object attribute_of(parent, name):
    try:
        return PyObject_GenericGetAttr(parent, name)
    except AttributeError:
        return ABSENT


ctypedef fused Items:
    tuple
    list


cdef inline object item_of(Items items, Py_ssize_t k):
    if k < 0:
        k += len(items)
    return items[k] if 0 <= k < len(items) else ABSENT


cdef inline bint holds(Guard* guard, PyObject* value) except -1:
    if guard.test == TYPE:
        return <PyObject*>value.ob_type == guard.expected
    if guard.test == IS:
        return value == guard.expected
    if guard.test == EQUAL:
        return value == guard.expected or equal(<object>value, <object>guard.expected)
    if guard.test == LENGTH:
        if value == <PyObject*>ABSENT:
            return False
        return len(<object>value) == <Py_ssize_t><object>guard.expected
    if guard.test in (SAME, DISTINCT):
        return (value == guard.other.value) == (guard.test == SAME)
    raise _core.InternalError("this is a bug in pyad: `holds` lacks a kind of guard")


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

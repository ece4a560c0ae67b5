# The source table of a recording, with its guards. `pyad.recording.sources` says what they mean.

from cpython.object cimport Py_TYPE, PyObject_GenericGetAttr, PyTypeObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.stdint cimport uint64_t
from libc.string cimport memcmp

from pyad.recording import sources
from pyad.wrappers import Wrapper


cdef extern from "Python.h":
    PyObject* _PyType_Lookup(PyTypeObject*, object)
    bint PyDict_Check(PyObject*)
    PyObject* PyDict_GetItemWithError(PyObject*, PyObject*) except? NULL
    bint PyFunction_Check(PyObject*)
    PyObject* PyFunction_GET_CLOSURE(PyObject*)
    PyObject* PyFunction_GET_CODE(PyObject*)
    PyObject* PyCell_GET(PyObject*)
    bint PyList_Check(PyObject*)
    bint PyTuple_Check(PyObject*)
    Py_ssize_t PySequence_Fast_GET_SIZE(PyObject*)
    PyObject* PySequence_Fast_GET_ITEM(PyObject*, Py_ssize_t)
    PyObject* PyTuple_GET_ITEM(object, Py_ssize_t)
    void Py_CLEAR(PyObject*)

cdef extern from *:
    """
    #if PY_VERSION_HEX < 0x030C0000
    #define pyad_dict_version(dict) (((PyDictObject*)(dict))->ma_version_tag)
    #else
    #define pyad_dict_version(dict) 0
    #endif
    """
    # Another for each dict, and after each change. It is 0 where Python no longer keeps one.
    uint64_t pyad_dict_version(PyObject*)


cdef object ABSENT = sources.ABSENT
cdef type WRAPPER = Wrapper

cdef enum Accessor:
    ARGUMENT, OBJECT, DICT_ITEM, ITEM, ATTRIBUTE, CLASS_ATTRIBUTE, CELL, CALL
    CODE  # the attribute `__code__`, which every recording reads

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
    PyObject* value  # owned, during a call; an object's is always its key
    PyObject* enough  # a value that passes every guard, if nothing else reads the source; or null
    Source* held_before  # the next in the table's list of those that own a value
    uint64_t version  # of the dict in which it was last looked up
    PyObject* found  # what that gave, borrowed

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
    cdef Source** steps  # the sources that a call has to fetch or to test, up to a null
    cdef Source* last_held
    cdef tuple owned  # all that the structs point to

    def __cinit__(self, table, wrappers):
        cdef Source* source
        cdef Guard* guard
        cdef Py_ssize_t k
        self.owned = rows, guards, _ = tuple(table.entries), tuple(table.guards), tuple(wrappers)
        self.sources = <Source*>allocate(len(rows), sizeof(Source))
        self.guards = <Guard*>allocate(len(guards), sizeof(Guard))
        self.steps = <Source**>allocate(len(rows) + 1, sizeof(Source*))
        for k, (access, parent, key, _, _) in enumerate(rows):
            source = &self.sources[k]
            source.access, source.key = ACCESSES[access.name], <PyObject*>key
            if source.access in (ARGUMENT, ITEM, CELL):
                source.position = key
            if source.access == ARGUMENT:
                wrapper = wrappers[key]
                source.key = NULL if wrapper is None else <PyObject*>wrapper
            elif source.access == OBJECT:
                source.value = source.key
            else:
                source.parent = self.source(parent)
            if source.access == ATTRIBUTE and key == "__code__":
                source.access = CODE
        for k, (row, test, expected) in enumerate(reversed(guards)):
            guard = &self.guards[k]
            guard.test, guard.expected = TESTS[test.name], <PyObject*>expected
            if guard.test in (SAME, DISTINCT):
                row, guard.other = max(row, expected), self.source(min(row, expected))
            source = self.source(row)
            guard.next, source.guard = source.guard, guard
        self.plan_steps(len(rows))

    cdef void plan_steps(self, Py_ssize_t count) noexcept:
        cdef Source** step = self.steps
        cdef Source* source
        cdef Guard* guard
        cdef Py_ssize_t k
        for k in range(count):  # a source comes before all that refer to it
            source, guard = &self.sources[k], self.sources[k].guard
            if guard != NULL and guard.next == NULL and guard.test in (IS, EQUAL):
                source.enough = guard.expected
            if source.parent != NULL:
                source.parent.enough = NULL
            while guard != NULL:
                if guard.other != NULL:
                    guard.other.enough = NULL
                guard = guard.next
            if source.access != OBJECT or source.guard != NULL:
                step[0] = source
                step += 1

    def __dealloc__(self):
        self.release()
        PyMem_Free(self.steps)
        PyMem_Free(self.sources)
        PyMem_Free(self.guards)

    cdef inline Source* source(self, Py_ssize_t row) noexcept:
        return &self.sources[row]

    cdef Source* keep(self, Py_ssize_t row) noexcept:
        """The source, whose value will be there from `evaluate` to `release`."""
        self.sources[row].enough = NULL
        return &self.sources[row]

    cdef inline Py_ssize_t evaluate(self, tuple args) except -2:
        """Fetch every row. Gives the first whose guard fails, or -1."""
        cdef Source** step = self.steps
        cdef Source* source
        cdef Guard* guard
        cdef PyObject* value
        while (source := step[0]) != NULL:
            step += 1
            if (value := peek(source, args)) == NULL:
                self.fetch(source, args)
            elif value == source.enough:
                continue
            else:
                self.hold(source, value)
            guard = source.guard
            while guard != NULL:
                if not holds(guard, source.value):
                    return source - self.sources
                guard = guard.next
        return -1

    cdef int fetch(self, Source* source, tuple args) except -1:
        """As `sources.take`. A parent of the wrong type has nothing to give."""
        cdef PyObject* found = NULL
        if source.access == OBJECT:
            return 0
        if source.access == ARGUMENT:
            wrapper = args[source.position]
            value = wrapper.value if type(wrapper) is <object>source.key else ABSENT
            found = <PyObject*>value
        elif (parent := <object>source.parent.value) is ABSENT:
            pass
        elif source.access == DICT_ITEM:
            found = dict_item(source, <PyObject*>parent)
        elif source.access == ITEM:
            found = item_of(<PyObject*>parent, source.position)
        elif source.access in (ATTRIBUTE, CODE):
            value = attribute_of(parent, <object>source.key)
            found = <PyObject*>value
        elif source.access == CLASS_ATTRIBUTE:
            if isinstance(parent, type):
                found = _PyType_Lookup(<PyTypeObject*>parent, <object>source.key)
        elif source.access == CELL:
            found = cell_contents(<PyObject*>parent, source.position)
        elif source.access == CALL:
            value = (<object>source.key)(parent)
            found = <PyObject*>value
        else:
            raise _core.InternalError("this is a bug in pyad: `fetch` lacks an accessor")
        self.hold(source, <PyObject*>ABSENT if found == NULL else found)
        return 0

    cdef inline void hold(self, Source* source, PyObject* value) noexcept:
        cdef PyObject* old = source.value
        Py_XINCREF(value)
        source.value = value
        if old == NULL:
            source.held_before, self.last_held = self.last_held, source
        Py_XDECREF(old)

    cdef inline void release(self) noexcept:
        cdef Source* source
        while (source := self.last_held) != NULL:
            self.last_held = source.held_before
            Py_CLEAR(source.value)


cdef inline PyObject* peek(Source* source, tuple args) noexcept:
    """The source's value, borrowed, in the usual cases that need no look-up; or else null."""
    cdef PyObject* parent
    cdef bint is_unchanged
    if source.access == ARGUMENT:  # a wrapped argument fails its guard
        return PyTuple_GET_ITEM(args, source.position) if source.key == NULL else NULL
    if source.access == OBJECT:
        return NULL
    parent = source.parent.value
    if source.version != 0:
        is_unchanged = PyDict_Check(parent) and pyad_dict_version(parent) == source.version
        return source.found if is_unchanged else NULL
    if source.access == CODE:
        return PyFunction_GET_CODE(parent) if PyFunction_Check(parent) else NULL
    return item_of(parent, source.position) if source.access == ITEM else NULL


cdef inline PyObject* dict_item(Source* source, PyObject* parent) except? NULL:
    if not PyDict_Check(parent):
        return NULL
    cdef uint64_t version = pyad_dict_version(parent)  # before a key's `__eq__` can change it
    cdef PyObject* found = PyDict_GetItemWithError(parent, source.key)
    source.version, source.found = version, <PyObject*>ABSENT if found == NULL else found
    return found


cdef inline PyObject* item_of(PyObject* items, Py_ssize_t k) noexcept:
    if not (PyTuple_Check(items) or PyList_Check(items)):
        return NULL
    if k < 0:
        k += PySequence_Fast_GET_SIZE(items)
    return PySequence_Fast_GET_ITEM(items, k) if 0 <= k < PySequence_Fast_GET_SIZE(items) else NULL


cdef inline PyObject* cell_contents(PyObject* function, Py_ssize_t k) noexcept:
    if not PyFunction_Check(function) or PyFunction_GET_CLOSURE(function) == NULL:
        return NULL
    cdef PyObject* cell = item_of(PyFunction_GET_CLOSURE(function), k)
    return NULL if cell == NULL else PyCell_GET(cell)


cdef object attribute_of(parent, name):
    try:
        return PyObject_GenericGetAttr(parent, name)
    except AttributeError:
        return ABSENT


cdef inline bint holds(Guard* guard, PyObject* value) except -1:
    if guard.test == TYPE:
        return <PyObject*>value.ob_type == guard.expected
    if guard.test in (IS, EQUAL) and value == guard.expected:
        return True
    return holds_otherwise(guard, value)


cdef bint holds_otherwise(Guard* guard, PyObject* value) except -1:
    if guard.test == IS:
        return False
    if guard.test == EQUAL:
        return equal(<object>value, <object>guard.expected)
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

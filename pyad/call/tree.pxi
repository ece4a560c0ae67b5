# Seeds, tangents and cotangents: between the user's nested values and flat lists of leaves.

from cpython.mem cimport PyMem_Realloc
from cpython.sequence cimport PySequence_Fast_ITEMS as items


@cython.final
cdef class Leaves:
    """A list of a call's arrays and numbers, whose memory serves the next call."""

    cdef PyObject** items
    cdef pyad_array* arrays  # the same, as the core sees them
    cdef Py_ssize_t count, room
    cdef Py_ssize_t plain_count  # of those that `Layout.describe_plain` took

    def __dealloc__(self):
        self.clear()
        PyMem_Free(self.items)
        PyMem_Free(self.arrays)

    cdef int append(self, leaf) except -1:
        if self.count == self.room:
            self.grow()
        if cnp.PyArray_Check(leaf):
            describe(<cnp.ndarray>leaf, &self.arrays[self.count])
        else:
            describe_no_array(&self.arrays[self.count], leaf is None)
        self.hold(<PyObject*>leaf)
        return 0

    cdef inline bint append_plain(self, PyObject* leaf, Layout layout) noexcept:
        """Append the leaf if there is room, and `layout.describe_plain` takes it."""
        if self.count == self.room or not layout.describe_plain(leaf, &self.arrays[self.count]):
            return False
        self.hold(leaf)
        self.plain_count += 1
        return True

    cdef inline void hold(self, PyObject* leaf) noexcept:
        Py_XINCREF(leaf)
        self.items[self.count] = leaf
        self.count += 1

    cdef int grow(self) except -1:
        cdef Py_ssize_t room = 2 * self.room + 4
        self.items = <PyObject**>reallocate(self.items, room * sizeof(PyObject*))
        self.arrays = <pyad_array*>reallocate(self.arrays, room * sizeof(pyad_array))
        self.room = room
        return 0

    cdef inline void clear(self) noexcept:
        self.plain_count = 0
        while self.count:
            self.count -= 1
            Py_XDECREF(self.items[self.count])


cdef void* reallocate(void* memory, size_t size) except NULL:
    memory = PyMem_Realloc(memory, size)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef class Node:
    """A pytree's structure: the quick cases of `trees.Tree`, which has the others."""

    cdef readonly Layout layout
    cdef readonly object scalar
    cdef readonly tuple children
    cdef readonly object kind
    cdef readonly Py_ssize_t count

    def __init__(self, layout=None, scalar=None, children=(), kind=None):
        self.layout, self.scalar, self.children, self.kind = layout, scalar, tuple(children), kind
        self.count = (layout is not None) + sum([c.count for c in children if c is not None])

    @cython.final
    cdef inline int flatten(self, PyObject* given, Leaves leaves, str role) except -1:
        """Append a checked leaf of `given`, or None, for each leaf of this tree."""
        if self.layout is not None and leaves.append_plain(given, self.layout):
            return 0
        if self.kind is tuple and given.ob_type == <PyTypeObject*>tuple:
            if PySequence_Fast_GET_SIZE(given) == len(self.children):
                return self.flatten_tuple(given, leaves, role)
        return self.flatten_other(<object>given, leaves, role)

    @cython.final
    cdef int flatten_tuple(self, PyObject* given, Leaves leaves, str role) except -1:
        cdef Py_ssize_t k
        cdef PyObject* child
        for k in range(PySequence_Fast_GET_SIZE(given)):
            if (child := PyTuple_GET_ITEM(self.children, k)) != <PyObject*>None:
                (<Node>child).flatten(PySequence_Fast_GET_ITEM(given, k), leaves, role)
        return 0

    @cython.final
    cdef int flatten_other(self, given, Leaves leaves, str role) except -1:
        cdef Py_ssize_t k
        if given is None:
            for k in range(self.count):
                leaves.append(None)
        elif self.layout is not None:
            if not self.takes(given):
                self.check_leaf(given, role)
            leaves.append(given)
        else:
            parts = self.parts(given, role)
            for k in range(len(self.children)):
                if self.children[k] is not None:
                    part = parts[k]
                    (<Node>self.children[k]).flatten(<PyObject*>part, leaves, role)
        return 0

    @cython.final
    cdef inline bint takes(self, given) noexcept:
        if cnp.PyArray_CheckExact(given):
            return self.layout.fits(<cnp.ndarray>given)
        return self.layout.rank == 0 and isinstance(given, float)

    cdef inline object parts(self, given, str role):
        if type(given) is self.kind and (self.kind is tuple or self.kind is list):
            if len(given) == len(self.children):
                return given
        return self.split(given, role)

    cdef object build(self, PyObject** leaves, given):
        """The value with these leaves. Parts of `given` that hold them already are kept."""
        cdef Node child
        cdef list members = []
        cdef bint kept = given is not None
        cdef Py_ssize_t k
        if self.layout is not None:
            return <object>leaves[0]
        parts = self.parts(given, "out") if kept else None
        for k in range(len(self.children)):
            child = <Node>self.children[k]
            if child is None:
                members.append(None)
                continue
            part = None if parts is None else parts[k]
            members.append(child.build(leaves, part))
            kept = kept and members[k] is part
            leaves += child.count
        if kept:
            return given
        if self.kind is list:
            return members
        return tuple(members) if self.kind is tuple else self.join(members)

    cdef bint is_builtin(self, given) except -1:
        """Whether `build` runs no Python code, for a `given` that `flatten` has taken."""
        cdef Py_ssize_t k
        if self.layout is not None:
            return True
        if self.kind is not tuple and self.kind is not list:
            return False
        if given is not None and type(given) is not self.kind:
            return False
        for k, child in enumerate(self.children):
            part = None if given is None else given[k]
            if child is not None and not (<Node>child).is_builtin(part):
                return False
        return True

    def leaves_of(self, given, str role):
        cdef Leaves leaves = Leaves()
        cdef Py_ssize_t k
        self.flatten(<PyObject*>given, leaves, role)
        return [<object>leaves.items[k] for k in range(leaves.count)]

    def holding(self, leaves):
        """A new value with these leaves."""
        if len(leaves) != self.count:
            raise ValueError(f"this tree has {self.count} leaves, not {len(leaves)}")
        leaves = tuple(leaves)
        return self.build(items(leaves), None)

# Seeds, tangents and cotangents: between the user's nested values and flat lists of leaves.


cdef class Node:
    """The quick cases of `trees.Tree`, which has the others."""

    cdef readonly Layout layout
    cdef readonly object scalar
    cdef readonly tuple children
    cdef readonly object kind
    cdef readonly Py_ssize_t count

    def __init__(self, layout=None, scalar=None, children=(), kind=None):
        self.layout, self.scalar, self.children, self.kind = layout, scalar, tuple(children), kind
        self.count = (layout is not None) + sum([c.count for c in children if c is not None])

    cdef int flatten(self, given, list leaves, str role) except -1:
        """Append a checked leaf of `given`, or None, for each leaf of this tree."""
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
                    (<Node>self.children[k]).flatten(parts[k], leaves, role)
        return 0

    cdef inline bint takes(self, given) noexcept:
        if cnp.PyArray_CheckExact(given):
            return self.layout.fits(<cnp.ndarray>given)
        return self.layout.rank == 0 and isinstance(given, float)

    cdef inline object parts(self, given, str role):
        if type(given) is self.kind and (self.kind is tuple or self.kind is list):
            if len(given) == len(self.children):
                return given
        return self.split(given, role)

    cdef object build(self, list leaves, Py_ssize_t first, given):
        """The value with these leaves. Parts of `given` that hold them already are kept."""
        cdef Node child
        cdef list members = []
        cdef bint kept = given is not None
        cdef Py_ssize_t k
        if self.layout is not None:
            return leaves[first]
        parts = self.parts(given, "out") if kept else None
        for k in range(len(self.children)):
            child = <Node>self.children[k]
            if child is None:
                members.append(None)
                continue
            part = None if parts is None else parts[k]
            members.append(child.build(leaves, first, part))
            kept = kept and members[k] is part
            first += child.count
        if kept:
            return given
        return tuple(members) if self.kind is tuple else self.join(members)

    def leaves_of(self, given, str role):
        cdef list leaves = []
        self.flatten(given, leaves, role)
        return leaves

    def holding(self, leaves):
        """A new value with these leaves."""
        if len(leaves) != self.count:
            raise ValueError(f"this tree has {self.count} leaves, not {len(leaves)}")
        return self.build(list(leaves), 0, None)

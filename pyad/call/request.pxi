# What the caller gave beside the arguments: seeds or tangents, outs, and `args_to_zero`.

from pyad.call.arguments import argument_errors


cdef class Request:
    """The part of a `Runner` that checks those, and describes them to the core."""

    cdef readonly object plan
    cdef readonly Binding binding
    cdef pyad_call* call  # the handle of the runner's `PreparedCall`
    cdef Py_ssize_t argument_count

    # Seeds or tangents.
    cdef Node direction_tree
    cdef str direction_name
    cdef Py_ssize_t direction_count
    cdef list direction_leaves

    # Cotangents or tangents, and the views of their default buffers.
    cdef Node derivative_tree
    cdef Py_ssize_t derivative_count
    cdef list derivative_leaves, buffers

    # The call in progress: the leaves of all its directions, and of all its outs.
    cdef Leaves directions, targets
    cdef pyad_request request
    cdef int* args_to_zero
    cdef Py_ssize_t most_sweeps  # that `request.claims` has room for

    def __cinit__(self, plan, program, buffers):
        self.plan, self.argument_count = plan, len(plan.spec.parameters.names)
        self.binding = Binding(plan.variant, len(plan.function.inputs))

        self.direction_tree, self.direction_name = plan.directions, plan.direction_name
        self.direction_leaves = [] if plan.directions is None else plan.directions.leaves
        self.direction_count = len(self.direction_leaves)

        self.derivative_tree = plan.derivatives
        self.derivative_leaves = [] if plan.derivatives is None else plan.derivatives.leaves
        self.derivative_count = len(self.derivative_leaves)
        self.buffers = None if buffers is None else buffers.views

        self.directions, self.targets = Leaves(), Leaves()
        self.request.arguments, self.request.shares = self.binding.arguments, shares
        self.request.argument_count = self.binding.array_count
        self.args_to_zero = <int*>allocate(self.argument_count, sizeof(int))
        self.reserve_claims(1)

    def __dealloc__(self):
        PyMem_Free(self.args_to_zero)
        PyMem_Free(self.request.claims)

    @cython.final
    cdef inline int accept(
        self, PyObject** directions, PyObject** outs, Py_ssize_t count, args_to_zero
    ) except -1:
        cdef Py_ssize_t k
        self.directions.clear()
        self.forget_targets()
        self.request.args_to_zero = NULL
        if args_to_zero is not None:
            self.accept_flags(args_to_zero)
        for k in range(count):
            if self.direction_tree is not None:
                self.direction_tree.flatten(directions[k], self.directions, self.direction_name)
            if self.derivative_tree is not None:
                self.derivative_tree.flatten(outs[k], self.targets, "out")
        self.request.directions = self.directions.arrays
        self.request.direction_count = self.directions.count
        if not self.targets.count:
            return 0
        self.request.targets = self.targets.arrays
        self.request.target_count = self.targets.count
        if count > self.most_sweeps:
            self.reserve_claims(count)
        return self.check_targets()

    @cython.final
    cdef int accept_flags(self, args_to_zero) except -1:
        cdef Py_ssize_t k
        argument_errors.check_args_to_zero(args_to_zero, self.argument_count)
        for k in range(self.argument_count):
            self.args_to_zero[k] = <bint>args_to_zero[k]
        self.request.args_to_zero = self.args_to_zero
        return 0

    @cython.final
    cdef int reserve_claims(self, Py_ssize_t sweeps) except -1:
        cdef size_t count = self.binding.array_count
        count += sweeps * (self.direction_count + self.derivative_count)
        self.request.claims = <pyad_claim*>reallocate(
            self.request.claims, count * sizeof(pyad_claim)
        )
        self.most_sweeps = sweeps
        return 0

    @cython.final
    cdef inline void forget_targets(self) noexcept:
        self.request.target_count = 0
        self.targets.clear()

    @cython.final
    cdef inline int check_targets(self) except -1:
        """Raise for the first target that NumPy would not write, or that is in conflict."""
        cdef pyad_conflict conflict
        cdef Py_ssize_t k
        cdef bint has_conflict = core.find_target_conflict(self.call, &self.request, &conflict)
        if not has_conflict and self.targets.plain_count == self.targets.count:
            return 0
        for k in range(conflict.at + 1 if has_conflict else self.targets.count):
            if self.targets.arrays[k].low < self.targets.arrays[k].high:
                self.check_writable(k, <cnp.ndarray>self.targets.items[k])
            elif self.targets.arrays[k].is_absent and self.buffers is not None:
                self.check_buffer(k)
        if has_conflict:
            raise self.error_for(conflict)
        return 0

    @cython.final
    cdef int check_buffer(self, Py_ssize_t k) except -1:
        cdef Node leaf = <Node>self.derivative_leaves[k % self.derivative_count]
        buffer = self.buffers[k % self.derivative_count]
        if not leaf.takes(buffer):
            leaf.check_leaf(buffer, "prep.cotangents")
        return self.check_writable(k, <cnp.ndarray>buffer)

    @cython.final
    cdef inline int check_writable(self, Py_ssize_t k, cnp.ndarray array) except -1:
        if not cnp.PyArray_ISWRITEABLE(array) or repeats_elements(array):
            raise argument_errors.unwritable(self.name_of_target(k), array)
        return 0

    @cython.final
    cdef object error_for(self, pyad_conflict conflict):
        if conflict.problem == PYAD_NEEDS_OWN_BUFFER:
            return argument_errors.one_buffer_for_several_seeds()
        if conflict.problem == PYAD_SHARES_ARGUMENT:
            other = self.plan.variant.label(self.binding.row_of_array(conflict.other))
        elif conflict.problem == PYAD_SHARES_DIRECTION:
            other = self.direction_name
        else:
            other = self.name_of_target(conflict.other)
        return argument_errors.overlap(self.name_of_target(conflict.at), other)

    @cython.final
    cdef str name_of_target(self, Py_ssize_t k):
        root = "out"
        if self.targets.items[k] == <PyObject*>None:
            root = "prep.cotangents"
        elif self.targets.count > self.derivative_count:
            root = f"out[{k // self.derivative_count}]"
        return root + self.derivative_leaves[k % self.derivative_count].label

# One program with its arena: the sweeps of a call, and the commit that follows them.
#
# `attempt` writes nothing of the caller's, so a failure needs no undoing. `deliver` and `commit`
# come only once it has succeeded.

from pyad.call import complaints


@cython.final
cdef class Runner:
    """Runs a `Plan`. One thread uses it at a time."""

    cdef readonly object plan, program
    cdef readonly object cache
    cdef readonly Binding binding
    cdef public object journal
    cdef pyad_cache* handle
    cdef bint has_reverse, has_checks, takes_seeds

    # Seeds or tangents, and dense room for those that the program can't read where they lie.
    cdef Node direction_tree
    cdef str direction_name
    cdef int first_direction
    cdef list direction_leaves, spares

    # Cotangents or tangents: for each leaf its result, its argument, and its default buffer.
    cdef Node derivative_tree
    cdef list derivative_leaves, derivative_results, owners, buffers
    cdef list staged

    # What `commit` does.
    cdef list writes, output_positions
    cdef bint packs_outputs, rebuilds
    cdef int returned_result
    cdef object returned_type, returned_value
    cdef list result_layouts

    # The call in progress.
    cdef list directions, targets
    cdef object args_to_zero

    def __init__(self, plan, program, buffers):
        self.plan, self.program = plan, program
        self.cache = _core.Cache(program, plan.programs.room)
        self.handle = <pyad_cache*><uintptr_t>self.cache.handle
        self.binding = Binding(plan.variant, len(plan.function.inputs))
        self.has_reverse = plan.has_reverse
        self.takes_seeds = plan.direction_name == "seed"
        self.has_checks = bool(plan.variant.recording.checks)

        self.direction_tree, self.direction_name = plan.directions, plan.direction_name
        self.direction_leaves = [] if plan.directions is None else plan.directions.leaves
        self.first_direction = len(plan.variant.recording.function.inputs)
        self.spares = [None] * len(self.direction_leaves)
        if plan.unit_seed is not None:
            self.binding.inputs[len(plan.function.inputs) - 1] = cnp.PyArray_DATA(plan.unit_seed)

        self.derivative_tree = plan.derivatives
        self.derivative_leaves = [] if plan.derivatives is None else plan.derivatives.leaves
        self.derivative_results = list(plan.derivative_results)
        self.owners = [leaf.argument for leaf in self.derivative_leaves]
        self.buffers = buffers
        self.staged = []

        self.writes = [(self.binding.arrays[k], result) for k, result in plan.writes]
        self.output_positions, self.packs_outputs = plan.output_positions, plan.packs_outputs
        self.rebuilds = plan.rebuilds
        self.returned_result, self.returned_type, self.returned_value = plan.simple_return
        self.result_layouts = [Layout(b.shape, b.dtype) for b in plan.function.results]

    @property
    def bytes(self):
        arrays = [a for a in self.spares if a is not None] + [a for row in self.staged for a in row]
        return self.cache.bytes + sum([array.nbytes for array in arrays])

    # Sweeps

    cpdef object attempt(self, tuple directions, tuple outs, args_to_zero, bint forward=True):
        """Sweep once for each direction, on bound inputs.

        Gives None, or what stopped the forward sweep: a check's code, or an exception. A
        `TapeLimitError` from either sweep is given too.
        Without `forward`, the reverse sweeps use the last forward one.
        """
        cdef Py_ssize_t k, count = len(directions)
        try:
            self.accept(directions, outs, args_to_zero)
        except complaints.PreparationMismatchError:
            # The outputs of another variant may have the structure that was given.
            if forward and self.has_checks:
                self.directions = [None] * len(self.direction_leaves)
                self.aim(0)
                if (failure := self.sweep(True, False)) is not None:
                    return failure
            raise
        if count == 0 and forward:
            return self.sweep(True, False)
        for k in range(count):
            if k:
                self.stage(k - 1)
            self.aim(k)
            if (failure := self.sweep(forward, self.has_reverse)) is not None:
                return failure
            forward = not self.takes_seeds
        return None

    cdef object sweep(self, bint forward, bint reverse):
        cdef int64_t status = PYAD_OK
        cdef const void** inputs = self.binding.inputs
        if forward and self.journal is not None:
            status = self.forward_with_effects()
            forward = False
        with nogil:
            if forward:
                status = api.run(self.handle, PYAD_FORWARD, inputs)
            reverse = reverse and status == PYAD_OK
            if reverse:
                status = api.run(self.handle, PYAD_REVERSE, inputs)
        if status == PYAD_OK:
            return None
        if status == PYAD_RAISED:
            try:
                self.cache.raise_pending()
            except Exception as error:
                if reverse and not isinstance(error, _core.TapeLimitError):
                    raise
                return error
        if reverse:
            raise _core.InternalError(f"check {status} failed in a reverse sweep: a bug in pyad")
        return status

    cdef int64_t forward_with_effects(self) except? -2:
        cdef int64_t status = PYAD_OK
        with self.journal:
            with nogil:
                status = api.run(self.handle, PYAD_FORWARD, self.binding.inputs)
        return status

    cdef int aim(self, Py_ssize_t which) except -1:
        """Point the direction inputs at direction number `which`."""
        cdef Py_ssize_t k, count = len(self.direction_leaves)
        cdef Layout layout
        for k in range(count):
            given = self.directions[which * count + k]
            if not (cnp.PyArray_Check(given) and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>given)):
                layout = (<Node>self.direction_leaves[k]).layout
                if self.spares[k] is None:
                    self.spares[k] = empty(layout)
                if layout.rank == 0:
                    store_number(<cnp.ndarray>self.spares[k], 0.0 if given is None else given)
                else:
                    self.spares[k][...] = 0.0 if given is None else given
                given = self.spares[k]
            self.binding.inputs[self.first_direction + k] = cnp.PyArray_DATA(<cnp.ndarray>given)
        return 0

    cdef int stage(self, Py_ssize_t which) except -1:
        """Keep the derivatives that the next sweep is about to overwrite."""
        if which == len(self.staged):
            self.staged.append([empty((<Node>leaf).layout) for leaf in self.derivative_leaves])
        for result, array in zip(self.derivative_results, self.staged[which]):
            self.write(result, array, True)
        return 0

    # Checking what the caller gave

    cdef int accept(self, tuple directions, tuple outs, args_to_zero) except -1:
        cdef Py_ssize_t k
        self.directions, self.targets, self.args_to_zero = [], [], args_to_zero
        if args_to_zero is not None:
            complaints.check_args_to_zero(args_to_zero, self.binding.count)
        if self.direction_tree is not None:
            for direction in directions:
                self.direction_tree.flatten(direction, self.directions, self.direction_name)
        if self.derivative_tree is not None:
            for out in outs:
                self.derivative_tree.flatten(out, self.targets, "out")
            for k in range(len(self.targets)):
                self.check_target(k, len(outs) > 1)
        return 0

    cdef inline bint adds(self, Py_ssize_t target) except -1:
        if self.args_to_zero is None:
            return False
        owner = self.owners[target % len(self.owners)]
        return owner is not None and not self.args_to_zero[owner]

    cdef int check_target(self, Py_ssize_t k, bint several) except -1:
        cdef Py_ssize_t leaf = k % len(self.owners), j
        cdef cnp.ndarray array
        cdef Span span
        cdef int row
        target = self.targets[k]
        if target is None and self.buffers is not None:
            if several and self.adds(k):
                raise complaints.one_buffer_for_several_seeds()
            target = self.buffers[leaf]
            if not (<Node>self.derivative_leaves[leaf]).takes(target):
                self.derivative_leaves[leaf].check_leaf(target, "prep.cotangents")
        if not cnp.PyArray_Check(target):
            return 0
        array, span = <cnp.ndarray>target, span_of(<cnp.ndarray>target)
        if not cnp.PyArray_ISBEHAVED(array) or repeats_elements(array):
            raise complaints.unwritable(self.name_of_target(k), array)
        if (row := self.binding.row_sharing(array, span)) >= 0:
            raise complaints.overlap(self.name_of_target(k), self.plan.variant.label(row))
        for j in range(len(self.directions)):
            if shares(self.directions[j], array, span):
                raise complaints.overlap(self.name_of_target(k), self.direction_name)
        for j in range(len(self.targets)):
            if j != k and shares(self.targets[j], array, span):
                if not (self.adds(j) and self.adds(k)):
                    raise complaints.overlap(self.name_of_target(k), self.name_of_target(j))
        return 0

    cdef str name_of_target(self, Py_ssize_t k):
        which, leaf = divmod(k, len(self.owners))
        root = f"out[{which}]" if len(self.targets) > len(self.owners) else "out"
        root = "prep.cotangents" if self.targets[k] is None else root
        return root + self.derivative_leaves[leaf].label

    # Commit

    cpdef object deliver(self, Py_ssize_t which, out):
        """Write the derivative for direction `which` where `attempt` was told to, and give it."""
        cdef Py_ssize_t k, count = len(self.derivative_leaves), first = which * count
        cdef bint is_staged = first + count < len(self.targets), is_out = out is not None
        cdef list leaves = self.targets
        cdef Node leaf
        if self.derivative_tree is None:
            return None
        for k in range(count):
            leaf, given = <Node>self.derivative_leaves[k], leaves[first + k]
            if cnp.PyArray_Check(given):
                target = given
            elif given is None and self.buffers is not None:
                target = self.buffers[k]
            else:
                target = empty(leaf.layout)
                if given is not None:
                    store_number(<cnp.ndarray>target, given)
            if not is_staged:
                self.write(self.derivative_results[k], <cnp.ndarray>target, not self.adds(k))
            elif self.adds(k):
                target += self.staged[which][k]
            else:
                target[...] = self.staged[which][k]
            if target is not given:
                is_out = False
                if leaf.scalar is not None:
                    target = number(<cnp.ndarray>target, leaf.scalar)
                elif given is None and self.buffers is not None:
                    target = cnp.PyArray_NewCopy(<cnp.ndarray>target, cnp.NPY_CORDER)
                leaves[first + k] = target
        return out if is_out else self.derivative_tree.build(leaves, first, out)

    cpdef object commit(self, tuple args):
        """Leave what `f` would have left in the outputs, and give the call's value."""
        cdef Py_ssize_t k
        cdef tuple pair
        for k in range(len(self.writes)):
            pair = <tuple>self.writes[k]
            self.write(pair[1], <cnp.ndarray>(<ArrayPort>pair[0]).source.value, True)
        if self.rebuilds:
            returned = self.plan.rebuild(args, self.result)
        elif self.returned_result < 0:
            returned = self.returned_value
        else:
            returned = self.result(self.returned_result)
            if self.returned_type is not None:
                returned = number(<cnp.ndarray>returned, self.returned_type)
        if not self.packs_outputs:
            return output_at(self.output_positions[0], args, returned)
        return tuple([output_at(position, args, returned) for position in self.output_positions])

    cpdef object result(self, int k):
        """A new array with result `k`."""
        cdef cnp.ndarray array = empty(self.result_layouts[k])
        self.write(k, array, True)
        return array

    cdef void write(self, int result, cnp.ndarray array, bint zero_first) noexcept:
        cdef intptr_t strides[MAX_RANK + 1]
        cdef int k, rank = cnp.PyArray_NDIM(array)
        if cnp.PyArray_IS_C_CONTIGUOUS(array):
            api.deliver(self.handle, result, cnp.PyArray_DATA(array), NULL, zero_first)
            return
        for k in range(rank):
            strides[k] = cnp.PyArray_STRIDE(array, k)
        strides[rank] = cnp.PyArray_ITEMSIZE(array) // 2  # the core holds a complex as two reals
        api.deliver(self.handle, result, cnp.PyArray_DATA(array), strides, zero_first)

    cpdef release(self):
        """Let go of the call's objects."""
        self.binding.release()
        self.directions = self.targets = self.args_to_zero = self.journal = None


cdef inline bint shares(given, cnp.ndarray array, Span span) except -1:
    if not cnp.PyArray_Check(given) or not meet(span_of(<cnp.ndarray>given), span):
        return False
    return shares_memory(given, array)


cdef inline object empty(Layout layout):
    return cnp.PyArray_EMPTY(layout.rank, layout.extents, layout.dtype.type_num, False)


cdef inline object number(cnp.ndarray cell, kind):
    if kind is float and cnp.PyArray_TYPE(cell) == cnp.NPY_FLOAT64:
        return (<double*>cnp.PyArray_DATA(cell))[0]
    value = cnp.PyArray_ToScalar(cnp.PyArray_DATA(cell), cell)
    return value if type(value) is kind else kind(value)


cdef inline object output_at(position, tuple args, returned):
    if position is None:
        return returned
    argument = args[<Py_ssize_t>position]
    return argument.value if isinstance(argument, WRAPPER) else argument

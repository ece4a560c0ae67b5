# One program with its arena: the sweeps of a call, and the commit that follows them.
#
# Nothing of the caller's is written until `commit` has built all that the call returns. Its stores
# to objects run Python code, where Ctrl-C can land, so they come first and can be undone. Its
# writes to arrays then run none, and allocate nothing.

from pyad.call import complaints, derivative_warnings
from pyad.call.stores import store_all_or_none
from pyad.errors import PreparationMismatchError


cdef struct Write:
    Source* source
    int result


@cython.final
cdef class Runner:
    """Runs a `Plan`. One thread uses it at a time."""

    cdef readonly object plan, program, cache
    cdef readonly Binding binding
    cdef public object journal
    cdef public object point  # whose forward sweep the arena holds, if anyone has said
    cdef pyad_cache* handle
    cdef bint has_reverse, has_checks, takes_seeds
    cdef Py_ssize_t argument_count
    cdef Py_ssize_t register_bytes  # the interpreter's, which `memory_limit` doesn't count
    cdef object watch
    cdef const unsigned char* has_warnings
    cdef readonly set warned  # what the call in progress has warned of

    # Seeds or tangents, and dense room for those that the program can't read where they lie.
    cdef Node direction_tree
    cdef str direction_name
    cdef Py_ssize_t first_direction, direction_count
    cdef list direction_leaves, spares

    # Cotangents or tangents: for each leaf its argument and its default buffer.
    cdef Node derivative_tree
    cdef Py_ssize_t first_derivative, derivative_count
    cdef list derivative_leaves, owners, buffers, staged

    # What `commit` does.
    cdef Write* writes
    cdef Py_ssize_t write_count
    cdef list output_positions, result_layouts
    cdef bint packs_outputs, rebuilds
    cdef int returned_result
    cdef object returned_type, returned_value

    # The call in progress: the leaves of all its directions, of all its outs, and of one result.
    cdef Leaves directions, targets, made
    cdef object args_to_zero

    def __cinit__(self, plan, program, buffers):
        self.plan, self.program, self.warned = plan, program, set()
        self.use(plan.programs.new_cache(program))
        self.register_bytes = self.cache.bytes - program.arena_bytes
        self.binding = Binding(plan.variant, len(plan.function.inputs))
        self.has_reverse, self.has_checks = plan.has_reverse, bool(plan.recording.checks)
        self.argument_count, self.watch = len(plan.variant.task.parameters.names), plan.watch

        self.direction_tree, self.direction_name = plan.directions, plan.direction_name
        self.takes_seeds = plan.direction_name == "seed"
        self.direction_leaves = [] if plan.directions is None else plan.directions.leaves
        self.direction_count = len(self.direction_leaves)
        self.first_direction = len(plan.recording.function.inputs)
        self.spares = [None] * self.direction_count
        if plan.unit_seed is not None:
            self.binding.inputs[len(plan.function.inputs) - 1] = cnp.PyArray_DATA(plan.unit_seed)

        self.derivative_tree = plan.derivatives
        self.derivative_leaves = [] if plan.derivatives is None else plan.derivatives.leaves
        self.derivative_count = len(self.derivative_leaves)
        self.first_derivative = len(plan.function.results) - self.derivative_count
        self.owners = [leaf.argument for leaf in self.derivative_leaves]
        self.buffers, self.staged = buffers, []

        self.writes = <Write*>allocate(len(plan.writes), sizeof(Write))
        for row, result in plan.writes:
            self.writes[self.write_count] = Write(self.binding.table.source(row), result)
            self.write_count += 1
        self.output_positions, self.packs_outputs = plan.output_positions, plan.packs_outputs
        self.rebuilds = plan.rebuilds
        self.returned_result, self.returned_type, self.returned_value = plan.simple_return
        self.result_layouts = [Layout(b.shape, b.dtype) for b in plan.function.results]
        self.directions, self.targets, self.made = Leaves(), Leaves(), Leaves()

    def __dealloc__(self):
        PyMem_Free(self.writes)

    @property
    def bytes(self):
        arrays = [a for a in self.spares if a is not None] + [a for row in self.staged for a in row]
        return self.cache.bytes - self.register_bytes + sum([array.nbytes for array in arrays])

    # Sweeps

    def attempt(
        self, tuple directions not None, tuple outs not None, args_to_zero, bint forward=True
    ):
        """Sweep once for each direction, on bound inputs.

        Gives None, or what stopped the forward sweep: a check's code, or an exception. A
        `TapeLimitError` from either sweep is given too. Without `forward`, the reverse sweeps use
        the last forward one.
        """
        if len(directions) != len(outs):
            raise ValueError("each direction needs an out")
        return self.run(items(directions), items(outs), len(outs), args_to_zero, forward)

    cdef object run(
        self, PyObject** directions, PyObject** outs, Py_ssize_t count, args_to_zero, bint forward
    ):
        cdef Py_ssize_t k
        try:
            self.accept(directions, outs, count, args_to_zero)
        except PreparationMismatchError:
            # The outputs of another variant may have the structure that was given.
            if forward and self.has_checks and (failure := self.sweep_forward_only()) is not None:
                return failure
            raise
        if count == 0 and forward:
            if (failure := self.sweep_forward_only()) is None:
                self.review(False)
            return failure
        for k in range(count):
            if k:
                self.stage(k - 1)
            self.aim(k)
            if (failure := self.sweep(forward, self.has_reverse)) is not None:
                return failure
            self.review(True)
            forward = not self.takes_seeds
        return None

    cdef inline int review(self, bint has_derivatives) except -1:
        """Warn of, or raise for, what is amiss in the results of sweeps that have succeeded."""
        if self.has_warnings[0]:
            derivative_warnings.report(self, has_derivatives)
        if self.watch is not None:
            self.watch.check(self, has_derivatives)
        return 0

    def repeat(self, cache, bint reverse):
        """Run the latest sweep's inputs through `cache`, of any program. Gives a failure."""
        own, point = self.cache, self.point
        try:
            self.use(cache)
            return self.sweep(True, reverse)
        finally:
            self.use(own)
            self.point = point

    cdef int use(self, cache) except -1:
        self.cache, self.handle = cache, <pyad_cache*><uintptr_t>cache.handle
        self.has_warnings = <const unsigned char*><uintptr_t>cache.warning_flag
        return 0

    cdef object sweep_forward_only(self):
        if not self.takes_seeds:  # it reads the tangents
            self.directions.clear()
            for _ in range(self.direction_count):
                self.directions.append(None)
            self.aim(0)
        return self.sweep(True, False)

    cdef object sweep(self, bint forward, bint reverse):
        cdef int64_t status = PYAD_OK
        cdef const void** inputs = self.binding.inputs
        if forward:
            self.point = None
        if forward and self.journal is not None:
            with self.journal:
                with nogil:
                    status = api.run(self.handle, PYAD_FORWARD, inputs)
            forward = False
        with nogil:
            if forward:
                status = api.run(self.handle, PYAD_FORWARD, inputs)
            reverse = reverse and status == PYAD_OK
            if reverse:
                status = api.run(self.handle, PYAD_REVERSE, inputs)
        return None if status == PYAD_OK else self.failure(status, reverse)

    cdef object failure(self, int64_t status, bint in_reverse):
        if status == PYAD_RAISED:
            try:
                self.cache.raise_pending()
            except Exception as error:
                if type(error) is MemoryError and error.__traceback__.tb_next is None:
                    raise self.plan.programs.refused("a longer tape") from None  # not a routine's
                if in_reverse and not isinstance(error, _core.TapeLimitError):
                    raise
                return error
        if in_reverse:
            raise _core.InternalError(f"check {status} failed in a reverse sweep: a bug in pyad")
        return status

    cdef inline int aim(self, Py_ssize_t which) except -1:
        """Point the direction inputs at direction number `which`."""
        cdef Py_ssize_t k
        for k in range(self.direction_count):
            given = <object>self.directions.items[which * self.direction_count + k]
            if not (cnp.PyArray_Check(given) and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>given)):
                given = self.dense_copy(k, 0.0 if given is None else given)
            self.binding.inputs[self.first_direction + k] = cnp.PyArray_DATA(<cnp.ndarray>given)
        return 0

    cdef object dense_copy(self, Py_ssize_t k, given):
        cdef Layout layout = (<Node>self.direction_leaves[k]).layout
        if self.spares[k] is None:
            self.spares[k] = empty(layout)
        if layout.rank == 0:
            store_number(<cnp.ndarray>self.spares[k], given)
        else:
            self.spares[k][...] = given
        return self.spares[k]

    cdef int stage(self, Py_ssize_t which) except -1:
        """Keep the derivatives that the next sweep is about to overwrite."""
        if which == len(self.staged):
            self.staged.append([empty((<Node>leaf).layout) for leaf in self.derivative_leaves])
        for k, array in enumerate(self.staged[which]):
            self.write(self.first_derivative + k, array, True)
        return 0

    # Checking what the caller gave

    cdef inline int accept(
        self, PyObject** directions, PyObject** outs, Py_ssize_t count, args_to_zero
    ) except -1:
        cdef Py_ssize_t k
        self.directions.clear()
        self.targets.clear()
        self.args_to_zero = args_to_zero
        if args_to_zero is not None:
            complaints.check_args_to_zero(args_to_zero, self.argument_count)
            self.args_to_zero = tuple(args_to_zero)
        for k in range(count):
            if self.direction_tree is not None:
                self.direction_tree.flatten(
                    <object>directions[k], self.directions, self.direction_name
                )
            if self.derivative_tree is not None:
                self.derivative_tree.flatten(<object>outs[k], self.targets, "out")
        for k in range(self.targets.count):
            if self.targets.spans[k].high:
                self.check_target(k, self.targets.items[k], self.targets.spans[k])
            elif self.targets.items[k] == <PyObject*>None and self.buffers is not None:
                self.check_buffer(k)
        return 0

    cdef inline bint adds(self, Py_ssize_t target) except -1:
        if self.args_to_zero is None:
            return False
        owner = self.owners[target % self.derivative_count]
        return owner is not None and not self.args_to_zero[owner]

    cdef int check_buffer(self, Py_ssize_t k) except -1:
        cdef Node leaf = <Node>self.derivative_leaves[k % self.derivative_count]
        buffer = self.buffers[k % self.derivative_count]
        if self.targets.count > self.derivative_count and self.adds(k):
            raise complaints.one_buffer_for_several_seeds()
        if not leaf.takes(buffer):
            leaf.check_leaf(buffer, "prep.cotangents")
        return self.check_target(k, <PyObject*>buffer, span_of(<cnp.ndarray>buffer))

    cdef inline int check_target(self, Py_ssize_t k, PyObject* array, Span span) except -1:
        cdef Py_ssize_t j
        if not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>array) or repeats_elements(<cnp.ndarray>array):
            raise complaints.unwritable(self.name_of_target(k), <object>array)
        if (j := self.binding.row_sharing(array, span)) >= 0:
            raise complaints.overlap(self.name_of_target(k), self.plan.variant.label(j))
        for j in range(self.directions.count):
            if shares(self.directions.items[j], self.directions.spans[j], array, span):
                raise complaints.overlap(self.name_of_target(k), self.direction_name)
        for j in range(self.targets.count):
            if j != k and shares(self.targets.items[j], self.targets.spans[j], array, span):
                if not (self.adds(j) and self.adds(k)):
                    raise complaints.overlap(self.name_of_target(k), self.name_of_target(j))
        return 0

    cdef str name_of_target(self, Py_ssize_t k):
        root = "out"
        if self.targets.items[k] == <PyObject*>None:
            root = "prep.cotangents"
        elif self.targets.count > self.derivative_count:
            root = f"out[{k // self.derivative_count}]"
        return root + self.derivative_leaves[k % self.derivative_count].label

    # Commit

    cpdef object derivative(self, Py_ssize_t which, out):
        """The derivative for direction `which`. Its arrays from `out` are filled by `deliver`."""
        cdef Py_ssize_t k, first = which * self.derivative_count
        cdef bint is_out = out is not None
        if self.derivative_tree is None:
            return None
        self.made.clear()
        for k in range(self.derivative_count):
            target = <object>self.targets.items[first + k]
            if not cnp.PyArray_Check(target):
                target, is_out = self.new_leaf(which, k, target), False
            self.made.append(target)
        return out if is_out else self.derivative_tree.build(self.made.items, out)

    cdef object new_leaf(self, Py_ssize_t which, Py_ssize_t k, given):
        """The derivative for a leaf of `out` that is None, or a number to start from."""
        cdef Node leaf = <Node>self.derivative_leaves[k]
        cdef cnp.ndarray array = empty(leaf.layout)
        if given is not None:
            store_number(array, given)
        elif self.adds(k):
            cnp.PyArray_CopyInto(array, self.buffers[k])
        self.put(which, k, array)
        return array if leaf.scalar is None else number(array, leaf.scalar)

    cpdef int deliver(self) except -1:
        """Write every derivative to its `out`, or else to the prep's buffers."""
        cdef Py_ssize_t j, k
        for j in range(self.targets.count):
            k, target = j % self.derivative_count, <object>self.targets.items[j]
            if target is None and self.buffers is not None:
                target = self.buffers[k]
            if cnp.PyArray_Check(target):
                self.put(j // self.derivative_count, k, <cnp.ndarray>target)
        self.targets.clear()
        return 0

    cdef inline int put(self, Py_ssize_t which, Py_ssize_t k, cnp.ndarray target) except -1:
        if (which + 1) * self.derivative_count == self.targets.count:  # the last is not staged
            self.write(self.first_derivative + k, target, not self.adds(k))
        elif self.adds(k):
            np.add(target, self.staged[which][k], target)
        else:
            cnp.PyArray_CopyInto(target, self.staged[which][k])
        return 0

    cpdef object commit(self, tuple args, last_steps=()):
        """Deliver, leave what `f` would have left in the outputs, and give the call's value.

        `last_steps` are more writes, as calls that run no Python code and can't fail.
        """
        cdef Py_ssize_t k
        stores = None
        if self.rebuilds:
            returned, stores = self.plan.rebuild(args, self.result)
        elif self.returned_result < 0:
            returned = self.returned_value
        else:
            returned = self.result(self.returned_result)
            if self.returned_type is not None:
                returned = number(<cnp.ndarray>returned, self.returned_type)
        if self.packs_outputs:
            value = tuple([output_at(at, args, returned) for at in self.output_positions])
        else:
            value = output_at(self.output_positions[0], args, returned)
        if stores:
            store_all_or_none(stores)
        self.deliver()
        for k in range(self.write_count):
            self.write(self.writes[k].result, <cnp.ndarray>self.writes[k].source.value, True)
        for step in last_steps:
            step()
        return value

    cpdef object result(self, int k):
        """A new array with result `k`."""
        cdef cnp.ndarray array = empty(self.result_layouts[k])
        self.write(k, array, True)
        return array

    cdef inline void write(self, int result, cnp.ndarray array, bint zero_first) noexcept:
        cdef intptr_t strides[MAX_RANK + 1]
        cdef int k, rank = cnp.PyArray_NDIM(array)
        if cnp.PyArray_IS_C_CONTIGUOUS(array):
            api.deliver(self.handle, result, cnp.PyArray_DATA(array), NULL, zero_first)
            return
        for k in range(rank):
            strides[k] = cnp.PyArray_STRIDE(array, k)
        strides[rank] = cnp.PyArray_ITEMSIZE(array) // 2  # the core holds a complex as two reals
        api.deliver(self.handle, result, cnp.PyArray_DATA(array), strides, zero_first)

    cpdef void release(self) noexcept:
        """Let go of the call's objects."""
        self.binding.release()
        self.directions.clear()
        self.targets.clear()
        self.made.clear()
        self.args_to_zero = self.journal = None
        if self.warned:
            self.warned.clear()


cdef inline object output_at(position, tuple args, returned):
    if position is None:
        return returned
    argument = args[<Py_ssize_t>position]
    if cnp.PyArray_CheckExact(argument) or not isinstance(argument, WRAPPER):
        return argument
    return argument.value

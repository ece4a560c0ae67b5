# One program with its arena. The core checks, sweeps and commits; this gives it a call's arrays,
# raises for what it finds, and builds the values that the call returns.
#
# Nothing of the caller's is written until `commit` has built all those values. Its stores to
# objects run Python code, where Ctrl-C can land, so they come first and can be undone. The core's
# writes to arrays then run none, and allocate nothing. Only if `commit` has no Python code to run,
# and no array to allocate, may the sweep itself write the caller's arrays: see `redirect`.

from pyad.call.plan import derivative_warnings
from pyad.call.arguments.stores import store_all_or_none
from pyad.errors import PreparationMismatchError


@cython.final
cdef class Runner(Request):
    """An executable: one program of a `Plan`, with an arena. One thread uses it at a time.

    Its C fields are what a steady-state call reads. All else is asked of `plan`.
    """

    cdef readonly object program, arena
    cdef public object journal
    cdef public object tape_serial  # of the `SavedForward` whose sweep the arena holds, or None
    cdef object prepared
    cdef pyad_cache* handle
    cdef bint has_reverse, has_checks, takes_seeds, checks_finite, is_brief
    cdef Py_ssize_t register_bytes  # the interpreter's, which `memory_limit` doesn't count
    cdef const unsigned char* has_warnings
    cdef readonly set warned  # what the call in progress has warned of

    # The first input that is a direction, and dense room for those that can't be read in place.
    cdef Py_ssize_t first_direction
    cdef list spares

    # The directions that a sweep serves. If they are several, each leaf of all is packed together.
    cdef Py_ssize_t width
    cdef list packed

    # What `commit` returns.
    cdef list output_positions, result_layouts
    cdef bint packs_outputs, rebuilds
    cdef int returned_result
    cdef object returned_type, returned_value
    cdef Leaves made  # those of one derivative

    # For a sweep that leaves its results outside the arena. The last two lists are by result.
    cdef bint has_direct_results, is_redirected
    cdef Py_ssize_t first_derivative_result
    cdef list returned_results
    cdef list new_arrays  # made before the sweep
    cdef list handed_out  # new arrays that the arena must still be able to read

    def __cinit__(self, plan, program, buffers):
        self.program, self.warned, self.made = program, set(), Leaves()
        self.use(plan.compiler.fitter.new_arena(program))
        self.register_bytes = self.arena.bytes - program.arena_bytes
        self.has_reverse, self.checks_finite = plan.has_reverse, plan.spec.options.check_finite
        self.has_checks, self.is_brief = bool(plan.recording.checks), program.is_brief

        self.takes_seeds = plan.direction_name == "seed"
        self.first_direction = len(plan.recording.function.inputs)
        self.spares = [None] * self.direction_count
        self.width, self.packed = plan.width, []
        if self.width > 1:
            inputs = plan.function.inputs[self.first_direction :][: self.direction_count]
            self.packed = [np.empty(b.shape, b.dtype) for b in inputs]
        if plan.unit_seed is not None:
            self.binding.inputs[len(plan.function.inputs) - 1] = cnp.PyArray_DATA(plan.unit_seed)

        outcome = plan.outcome
        places = {array.source: (k, array.input) for k, array in enumerate(plan.recording.arrays)}
        outputs = [(result, *places[row]) for row, result in outcome.writes]
        memory = None if buffers is None else buffers.memory
        self.prepared = _core.PreparedCall(
            self.arena, plan.derivative_results, outputs, memory, self.width
        )
        self.call = <pyad_call*><uintptr_t>self.prepared.handle

        self.output_positions, self.packs_outputs = outcome.positions, outcome.is_tuple
        self.rebuilds = outcome.rebuilds
        self.returned_result, self.returned_type, self.returned_value = outcome.simple_return
        self.result_layouts = [Layout(b.shape, b.dtype) for b in plan.function.results]

        direct = set(program.direct_results)
        self.has_direct_results = direct and not self.checks_finite and self.width == 1
        self.first_derivative_result = len(self.result_layouts) - self.derivative_count
        self.new_arrays = [None] * len(self.result_layouts)
        self.handed_out = [None] * len(self.result_layouts)
        if self.rebuilds:
            direct -= {result for _, result in outcome.writes}
            self.returned_results = [k for k in range(len(outcome.kept)) if k in direct]
        else:
            self.returned_results = [] if self.returned_result < 0 else [self.returned_result]

    @property
    def bytes(self):
        spares = sum([array.nbytes for array in self.spares + self.packed if array is not None])
        return self.arena.bytes - self.register_bytes + self.prepared.staged_bytes + spares

    # Sweeps

    def attempt(
        self, tuple directions not None, tuple outs not None, args_to_zero, bint forward=True
    ):
        """Sweep in each direction, `width` of them at once, on bound inputs.

        Gives None, or what stopped the forward sweep: a check's code, or an exception. A
        `TapeLimitError` from either sweep is given too. Without `forward`, the reverse sweeps use
        the last forward one.
        """
        if len(directions) != len(outs):
            raise ValueError("each direction needs an out")
        return self.run(items(directions), items(outs), len(outs), args_to_zero, forward, False)

    cdef inline object run(
        self, PyObject** directions, PyObject** outs, Py_ssize_t count, args_to_zero, bint forward,
        bint commits,
    ):
        """As `attempt`. `commits` promises that `derivative` and `commit` alone come next."""
        cdef Py_ssize_t k
        if not (self.has_checks and forward):
            self.accept(directions, outs, count, args_to_zero)
        elif (failure := self.accept_or_fail(directions, outs, count, args_to_zero)) is not None:
            return failure
        if count == 0 and forward:
            if (failure := self.sweep_forward_only()) is None:
                self.review(False)
            return failure
        for k in range(count if self.width == 1 else (count + self.width - 1) // self.width):
            if k and not core.stage(self.call, k - 1):
                raise MemoryError()
            if self.width > 1:
                self.pack(k * self.width, count)
            elif self.direction_count:
                self.aim(k)
            if self.has_direct_results and commits and count == 1:
                self.redirect(<object>outs[0])
            if (failure := self.sweep(forward, self.has_reverse)) is not None:
                self.restore()
                return failure
            if self.has_warnings[0] or self.checks_finite:
                self.review(True)
            forward = not self.takes_seeds
        return None

    cdef object accept_or_fail(
        self, PyObject** directions, PyObject** outs, Py_ssize_t count, args_to_zero
    ):
        try:
            self.accept(directions, outs, count, args_to_zero)
        except PreparationMismatchError:
            # The outputs of another variant may have the structure that was given.
            if (failure := self.sweep_forward_only()) is not None:
                return failure
            raise
        return None

    cdef int redirect(self, out) except -1:
        """Have the one sweep write its results where they are wanted, and not in the arena."""
        cdef Py_ssize_t k
        cdef bint returns_out = True
        self.is_redirected = True
        for k in range(self.derivative_count):
            if not cnp.PyArray_Check(<object>self.targets.items[k]):
                returns_out = False
                self.redirect_leaf(k)
        if not self.rebuilds and (returns_out or self.derivative_tree.is_builtin(out)):
            core.redirect(self.call, &self.request)
        for result in self.returned_results:
            array = self.new_arrays[result] = empty(self.result_layouts[result])
            core.redirect_result(self.call, result, cnp.PyArray_DATA(<cnp.ndarray>array))
        return 0

    cdef int redirect_leaf(self, Py_ssize_t k) except -1:
        """Make the array for a derivative that has no `out`."""
        cdef Py_ssize_t result = self.first_derivative_result + k
        array = self.new_arrays[result] = empty((<Node>self.derivative_leaves[k]).layout)
        if self.targets.arrays[k].is_absent and self.request.args_to_zero == NULL:  # no sum
            core.redirect_result(self.call, result, cnp.PyArray_DATA(<cnp.ndarray>array))
        return 0

    cdef inline void restore(self) noexcept:
        cdef Py_ssize_t k
        if not self.is_redirected:
            return
        self.is_redirected = False
        core.restore(self.call)
        for k in range(len(self.new_arrays)):
            self.new_arrays[k] = self.handed_out[k] = None

    cdef inline cnp.ndarray array_for(self, Py_ssize_t result, Layout layout):
        """A new array to read a result into. A redirected sweep may have filled it already."""
        if (array := self.new_arrays[result]) is None:
            return <cnp.ndarray>empty(layout)
        self.new_arrays[result], self.handed_out[result] = None, array
        return <cnp.ndarray>array

    cdef int review(self, bint has_derivatives) except -1:
        """Warn of, or raise for, what is amiss in the results of sweeps that have succeeded."""
        if self.has_warnings[0]:
            derivative_warnings.report(self, has_derivatives)
        if self.checks_finite:
            from pyad.call.plan.check_finite import require_finite  # it imports this module

            require_finite(self, has_derivatives)
        return 0

    def repeat(self, arena, bint reverse):
        """Run the latest sweep's inputs through `arena`, of any program. Gives a failure."""
        own, serial = self.arena, self.tape_serial
        try:
            self.use(arena)
            return self.sweep(True, reverse)
        finally:
            self.use(own)
            self.tape_serial = serial

    cdef int use(self, arena) except -1:
        self.arena, self.handle = arena, <pyad_cache*><uintptr_t>arena.handle
        self.has_warnings = <const unsigned char*><uintptr_t>arena.warning_flag
        return 0

    cdef object sweep_forward_only(self):
        if not self.takes_seeds:  # it reads the tangents
            self.directions.clear()
            for _ in range(self.direction_count):
                self.directions.append(None)
            if self.width > 1:
                self.pack(0, 1)
            else:
                self.aim(0)
        return self.sweep(True, False)

    cdef inline object sweep(self, bint forward, bint reverse):
        cdef int64_t status = PYAD_OK
        cdef flag in_reverse = False
        if forward and self.tape_serial is not None:
            self.tape_serial = None
        if forward and self.journal is not None:
            status, forward = self.sweep_in_journal(), False
        if status == PYAD_OK:
            status = self.run_entries(forward, reverse, &in_reverse)
        return None if status == PYAD_OK else self.failure(status, in_reverse)

    cdef int64_t sweep_in_journal(self) except? -1:
        cdef int64_t status = PYAD_OK
        cdef flag in_reverse
        with self.journal:
            status = self.run_entries(True, False, &in_reverse)
        return status

    cdef inline int64_t run_entries(self, bint forward, bint reverse, flag* in_reverse) noexcept:
        cdef const void** inputs = self.binding.inputs
        if self.is_brief:
            return core.sweep(self.handle, inputs, forward, reverse, in_reverse)
        with nogil:
            return core.sweep(self.handle, inputs, forward, reverse, in_reverse)

    cdef object failure(self, int64_t status, bint in_reverse):
        if status == PYAD_RAISED:
            try:
                self.arena.raise_pending()
            except Exception as error:
                if type(error) is MemoryError and error.__traceback__.tb_next is None:
                    # Not a routine's own error.
                    raise self.plan.compiler.fitter.refused("a longer tape") from None
                if in_reverse and not isinstance(error, _core.TapeLimitError):
                    raise
                return error
        if in_reverse:
            raise _core.InternalError(f"check {status} failed in a reverse sweep: a bug in pyad")
        return status

    cdef inline int aim(self, Py_ssize_t which) except -1:
        """Point the direction inputs at direction number `which`."""
        cdef Py_ssize_t k, first = which * self.direction_count
        cdef const void** inputs = self.binding.inputs + self.first_direction
        for k in range(self.direction_count):
            if self.directions.plain_count == self.directions.count:
                inputs[k] = self.directions.arrays[first + k].data
            else:
                inputs[k] = self.dense_data(k, <object>self.directions.items[first + k])
        return 0

    cdef int pack(self, Py_ssize_t first, Py_ssize_t count) except -1:
        """Fill the lanes with directions from `first` on. Those past `count` repeat the last."""
        cdef Py_ssize_t k, lane, which
        cdef void* source = NULL
        cdef cnp.ndarray lanes
        for k in range(self.direction_count):
            lanes = <cnp.ndarray>self.packed[k]
            self.binding.inputs[self.first_direction + k] = cnp.PyArray_DATA(lanes)
            for lane in range(self.width):
                if first + lane < count:
                    which = (first + lane) * self.direction_count + k
                    source = self.dense_data(k, <object>self.directions.items[which])
                fill_lane(lanes, lane, self.width, source)
        return 0

    cdef void* dense_data(self, Py_ssize_t k, given) except? NULL:
        if not (cnp.PyArray_Check(given) and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>given)):
            given = self.dense_copy(k, 0.0 if given is None else given)
        return cnp.PyArray_DATA(<cnp.ndarray>given)

    cdef object dense_copy(self, Py_ssize_t k, given):
        cdef Layout layout = (<Node>self.direction_leaves[k]).layout
        if self.spares[k] is None:
            self.spares[k] = empty(layout)
        if layout.rank == 0:
            store_number(<cnp.ndarray>self.spares[k], given)
        else:
            self.spares[k][...] = given
        return self.spares[k]

    # Commit

    cpdef object derivative(self, Py_ssize_t which, out):
        """The derivative for direction `which`. Its arrays from `out` are filled by `deliver`."""
        cdef Py_ssize_t k, first = which * self.derivative_count
        if self.derivative_tree is None:
            return None
        for k in range(first, first + self.derivative_count):
            if self.targets.arrays[k].identity == NULL:
                return self.new_derivative(which, out)
        return self.new_derivative(which, out) if out is None else out

    cdef object new_derivative(self, Py_ssize_t which, out):
        cdef Py_ssize_t k, first = which * self.derivative_count
        self.made.clear()
        for k in range(self.derivative_count):
            target = <object>self.targets.items[first + k]
            if not cnp.PyArray_Check(target):
                target = self.new_leaf(which, k, target)
            self.made.append(target)
        return self.derivative_tree.build(self.made.items, out)

    cdef object new_leaf(self, Py_ssize_t which, Py_ssize_t k, given):
        """The derivative for a leaf of `out` that is None, or a number to start from."""
        cdef Node leaf = <Node>self.derivative_leaves[k]
        cdef cnp.ndarray array = self.array_for(self.first_derivative_result + k, leaf.layout)
        if given is not None:
            store_number(array, given)
        core.read_derivative(self.call, &self.request, which, k, cnp.PyArray_DATA(array))
        return array if leaf.scalar is None else number(array, leaf.scalar)

    def deliver(self):
        """Write every derivative to its `out`, or else to the prep's buffers."""
        core.deliver(self.call, &self.request)
        self.forget_targets()

    cpdef object commit(self, tuple args, last_steps=None):
        """Deliver, leave what `f` would have left in the outputs, and give the call's value.

        `last_steps` are more writes, as calls that run no Python code and can't fail.
        """
        stores = None
        if self.rebuilds:
            returned, stores = self.plan.outcome.rebuild(args, self.result)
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
        if stores is not None and stores:
            store_all_or_none(stores)
        core.commit(self.call, &self.request)
        if last_steps is not None:
            for step in last_steps:
                step()
        return value

    cpdef object result(self, int k):
        """A new array with result `k`."""
        cdef cnp.ndarray array = self.array_for(k, self.result_layouts[k])
        core.read_result(self.call, k, cnp.PyArray_DATA(array))
        return array

    cpdef void release(self) noexcept:
        """Let go of the call's objects."""
        self.restore()
        self.binding.release()
        self.directions.clear()
        self.forget_targets()
        self.made.clear()
        if self.journal is not None:
            self.journal = None
        if self.warned:
            self.warned.clear()


cdef void fill_lane(cnp.ndarray lanes, Py_ssize_t lane, Py_ssize_t width, void* source) noexcept:
    cdef Py_ssize_t k, size = cnp.PyArray_SIZE(lanes) // width
    cdef void* to = cnp.PyArray_DATA(lanes)
    if cnp.PyArray_TYPE(lanes) == cnp.NPY_FLOAT64:
        for k in range(size):
            (<double*>to)[k * width + lane] = (<double*>source)[k]
    else:
        for k in range(size):
            (<float*>to)[k * width + lane] = (<float*>source)[k]


cdef inline object output_at(position, tuple args, returned):
    if position is None:
        return returned
    argument = args[<Py_ssize_t>position]
    if cnp.PyArray_CheckExact(argument) or not isinstance(argument, WRAPPER):
        return argument
    return argument.value

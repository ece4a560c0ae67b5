# The entry of every call: take the lock, and try the runner that served last.

from operator import methodcaller


cdef enum:
    ONE = -1  # as a count of directions: one, whose derivative is given bare and not in a tuple
    DERIVATIVE = 1
    WIDEST = 16

MOST_DIRECTIONS = WIDEST


cpdef inline Py_ssize_t steady_slot(bint mode, Py_ssize_t count) noexcept:
    """Where in `steady` a call with so many directions finds its runner."""
    return mode if count < 2 else min(count, <Py_ssize_t>WIDEST)


cdef class Dispatcher:
    """The fast path of an `Engine`: its lock, and the runner that served last.

    `steady` has the runner to try first, or None: for each mode, and then for each count of
    directions. `last_arguments` end each call's arguments.
    """

    cdef readonly list steady
    cdef readonly Py_ssize_t calls
    cdef Lock lock
    cdef public tuple last_arguments

    def __cinit__(self):
        self.steady, self.last_arguments, self.lock = [None] * (WIDEST + 1), (), Lock()

    @cython.final
    cdef inline tuple call_one(self, bint mode, tuple args, direction, out, args_to_zero):
        """Give `(value, derivative)` for one direction."""
        cdef PyObject* directions = <PyObject*>direction
        cdef PyObject* outs = <PyObject*>out
        return self.serve(mode, args, &directions, &outs, ONE, args_to_zero)

    def call(self, bint mode, tuple args, direction, out, args_to_zero):
        return self.call_one(mode, args, direction, out, args_to_zero)

    def call_each(self, bint mode, tuple args, tuple directions, tuple outs, args_to_zero):
        """Give `(value, derivatives)`, with a derivative for each direction."""
        if len(directions) != len(outs):
            raise ValueError("each direction needs an out")
        return self.serve(mode, args, items(directions), items(outs), len(outs), args_to_zero)

    def exclusively(self, job):
        """Give `job(engine)`, for an engine that nothing else uses meanwhile."""
        cdef Dispatcher engine = self.acquire()
        try:
            return job(engine)
        finally:
            engine.lock.release()

    @cython.final
    cdef tuple serve(
        self, bint mode, tuple args, PyObject** directions, PyObject** outs, Py_ssize_t count,
        args_to_zero,
    ):
        cdef Dispatcher engine = self.acquire()
        cdef Runner runner = <Runner>engine.steady[steady_slot(mode, count)]
        cdef Py_ssize_t k, sweeps = 1 if count == ONE else count
        try:
            if self.last_arguments:
                args += self.last_arguments
            failure = None
            bound = runner is not None and runner.binding.bind(args)
            if bound:
                failure = runner.run(directions, outs, sweeps, args_to_zero, True, True)
            if not bound or failure is not None:
                given = tuple_of(directions, sweeps), tuple_of(outs, sweeps), args_to_zero
                runner = None
                attempt = methodcaller("attempt", *given)
                runner = engine.search(mode, args, attempt, failure, count=sweeps)
            if count == ONE:
                derivative = runner.derivative(0, <object>outs[0])
            else:
                derivative = tuple([runner.derivative(k, <object>outs[k]) for k in range(count)])
            return runner.commit(args), derivative
        finally:
            if runner is not None:
                runner.release()
            engine.lock.release()

    @cython.final
    cdef inline Dispatcher acquire(self):
        """This engine, locked; or a copy, for a call made from inside one of its own calls."""
        cdef int outcome = self.lock.acquire()
        if outcome == HELD_BY_THIS_THREAD:
            return (<Dispatcher?>self.copy()).acquire()
        self.calls += 1
        if outcome == TAKEN_FROM_LOST_THREAD:
            self.recover_or_unlock()
        return self

    @cython.final
    cdef int recover_or_unlock(self) except -1:
        try:
            self.recover()
        except BaseException:
            self.lock.release()
            raise
        return 0


cdef tuple tuple_of(PyObject** values, Py_ssize_t count):
    cdef Py_ssize_t k
    return tuple([<object>values[k] for k in range(count)])


class _Missing:
    def __repr__(self):
        return "<required>"


MISSING = _Missing()
cdef object NO_SEED = MISSING


cdef class PullbackCalls:
    """The calls of a `PullbackPrep`. As Python methods they would cost a quarter more."""

    cdef public object _engine

    # Cython looks for keywords in their order here, until it has found all that were given.
    def value_and_pullback(self, *args, seed=NO_SEED, out=None, seeds=None, args_to_zero=None):
        """value_and_pullback($self, *args, seed=..., seeds=None, out=None, args_to_zero=None)
--

Run both sweeps, and return `(value, cotangent)`. The class lists the keywords."""
        return self.call(args, seed, seeds, out, args_to_zero)

    def pullback(self, *args, seed=NO_SEED, out=None, seeds=None, args_to_zero=None):
        """pullback($self, *args, seed=..., seeds=None, out=None, args_to_zero=None)
--

As `value_and_pullback`, but return the cotangent alone."""
        return self.call(args, seed, seeds, out, args_to_zero)[1]

    @cython.final
    cdef inline tuple call(self, tuple args, seed, seeds, out, args_to_zero):
        if seeds is not None or seed is NO_SEED:
            return self._call_with_seeds(args, seed, seeds, out, args_to_zero)
        if isinstance(self._engine, Dispatcher):
            return (<Dispatcher>self._engine).call_one(DERIVATIVE, args, seed, out, args_to_zero)
        return self._engine.call(DERIVATIVE, args, seed, out, args_to_zero)

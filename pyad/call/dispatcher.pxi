# The entry of every call: take the lock, and try the runner that served last.

from cpython.exc cimport PyErr_CheckSignals

import os
from operator import methodcaller


cdef extern from "pythread.h":
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock)
    int PyThread_acquire_lock(PyThread_type_lock, int wait) nogil
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int) nogil
    void PyThread_release_lock(PyThread_type_lock) nogil
    unsigned long PyThread_get_thread_ident()
    enum:
        PY_LOCK_ACQUIRED


cdef enum:
    SIGNAL_POLL_MICROSECONDS = 50000
    ONE = -1  # as a count of directions: one, whose derivative is given bare and not in a tuple
    DERIVATIVE = 1

# How many forks lie behind this process, and the one thread that came through the latest.
cdef unsigned long forks = 0, survivor = 0


def _note_fork():
    global forks, survivor
    forks, survivor = forks + 1, PyThread_get_thread_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


cdef class Dispatcher:
    """The fast path of an `Engine`: its lock, and the runner that served last.

    `steady[mode]` is the runner to try first, or None. `last_arguments` end each call's arguments.
    """

    cdef readonly list steady
    cdef readonly Py_ssize_t calls
    cdef PyThread_type_lock lock
    cdef public tuple last_arguments
    cdef unsigned long owner, forks  # the holder of the lock, and `forks` when it took it

    def __cinit__(self):
        self.steady, self.last_arguments = [None, None], ()
        self.lock = new_lock()

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    @cython.final
    cdef tuple call_one(self, bint mode, tuple args, direction, out, args_to_zero):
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
            engine.unlock()

    @cython.final
    cdef tuple serve(
        self, bint mode, tuple args, PyObject** directions, PyObject** outs, Py_ssize_t count,
        args_to_zero,
    ):
        cdef Dispatcher engine = self.acquire()
        cdef Runner runner = <Runner>engine.steady[mode]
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
                runner = engine.search(mode, args, methodcaller("attempt", *given), failure)
            if count == ONE:
                derivative = runner.derivative(0, <object>outs[0])
            else:
                derivative = tuple([runner.derivative(k, <object>outs[k]) for k in range(count)])
            return runner.commit(args), derivative
        finally:
            if runner is not None:
                runner.release()
            engine.unlock()

    @cython.final
    cdef Dispatcher acquire(self):
        """This engine, locked; or a copy, for a call made from inside one of its own calls."""
        cdef int state = PyThread_acquire_lock(self.lock, False)
        cdef bint is_orphan = state != PY_LOCK_ACQUIRED and self.forks != forks
        is_orphan = is_orphan and self.owner != survivor
        if is_orphan:  # the old lock may be in any state, so it is left alone
            self.lock = new_lock()
            state = PyThread_acquire_lock(self.lock, False)
        while state != PY_LOCK_ACQUIRED:
            if self.owner == PyThread_get_thread_ident():
                return (<Dispatcher?>self.copy()).acquire()
            PyErr_CheckSignals()
            with nogil:
                state = PyThread_acquire_lock_timed(self.lock, SIGNAL_POLL_MICROSECONDS, False)
        self.owner, self.forks = PyThread_get_thread_ident(), forks
        self.calls += 1
        if is_orphan:
            try:
                self.recover()
            except BaseException:
                self.unlock()
                raise
        return self

    cdef inline void unlock(self) noexcept:
        self.owner = 0
        PyThread_release_lock(self.lock)


cdef PyThread_type_lock new_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError()
    return lock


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

    def value_and_pullback(self, *args, seed=NO_SEED, seeds=None, out=None, args_to_zero=None):
        """value_and_pullback($self, *args, seed=..., seeds=None, out=None, args_to_zero=None)
--

Run both sweeps, and return `(value, cotangent)`. The class lists the keywords."""
        return self.call(args, seed, seeds, out, args_to_zero)

    def pullback(self, *args, seed=NO_SEED, seeds=None, out=None, args_to_zero=None):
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

# The entry of every call: take the lock, and try the runner that served last.

from cpython.exc cimport PyErr_CheckSignals

from operator import methodcaller


cdef extern from "pythread.h":
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock)
    int PyThread_acquire_lock(PyThread_type_lock, int wait)
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible) nogil
    void PyThread_release_lock(PyThread_type_lock)
    unsigned long PyThread_get_thread_ident()
    enum:
        PY_LOCK_ACQUIRED


cdef enum:
    SIGNAL_POLL_MICROSECONDS = 50000


cdef class Dispatcher:
    """The part of `Engine` that a steady-state call runs.

    `steady[mode]` is the runner to try first, or None.
    """

    cdef readonly list steady
    cdef readonly Py_ssize_t calls
    cdef PyThread_type_lock lock
    cdef unsigned long owner

    def __cinit__(self):
        self.steady = [None, None]
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError()

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    def call(self, bint mode, tuple args, direction, out, args_to_zero):
        """Give `(value, derivative)` for one direction."""
        return self.serve(mode, args, (direction,), (out,), args_to_zero, False)

    def call_each(self, bint mode, tuple args, tuple directions, tuple outs, args_to_zero):
        """Give `(value, derivatives)`, with a derivative for each direction."""
        return self.serve(mode, args, directions, outs, args_to_zero, True)

    def exclusively(self, job):
        """Give `job(engine)`, for an engine that nothing else uses meanwhile."""
        cdef Dispatcher engine = self.acquire()
        try:
            return job(engine)
        finally:
            engine.unlock()

    cdef serve(self, bint mode, tuple args, tuple directions, tuple outs, args_to_zero, bint each):
        cdef Dispatcher engine = self.acquire()
        cdef Runner runner = <Runner>engine.steady[mode]
        cdef Py_ssize_t k
        try:
            failure = None
            bound = runner is not None and runner.binding.bind(args)
            if bound:
                failure = runner.attempt(directions, outs, args_to_zero)
            if not bound or failure is not None:
                attempt = methodcaller("attempt", directions, outs, args_to_zero)
                runner = engine.search(mode, args, attempt, failure)
            if each:
                derivative = tuple([runner.deliver(k, outs[k]) for k in range(len(outs))])
            else:
                derivative = runner.deliver(0, outs[0])
            return runner.commit(args), derivative
        finally:
            if runner is not None:
                runner.release()
            engine.unlock()

    cdef Dispatcher acquire(self):
        """This engine, locked; or a copy, for a call made from inside one of its own calls."""
        cdef int state = PyThread_acquire_lock(self.lock, False)
        while state != PY_LOCK_ACQUIRED:
            if self.owner == PyThread_get_thread_ident():
                return (<Dispatcher?>self.copy()).acquire()
            PyErr_CheckSignals()
            with nogil:
                state = PyThread_acquire_lock_timed(self.lock, SIGNAL_POLL_MICROSECONDS, False)
        self.owner = PyThread_get_thread_ident()
        self.calls += 1
        return self

    cdef inline void unlock(self) noexcept:
        self.owner = 0
        PyThread_release_lock(self.lock)

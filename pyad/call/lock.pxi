# An engine's lock. The GIL guards its state, so a thread that need not wait makes no system call.

from cpython.exc cimport PyErr_CheckSignals

import os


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

cdef enum Locking:
    LOCKED
    HELD_BY_THIS_THREAD
    TAKEN_FROM_LOST_THREAD  # one that a fork has left behind

# How many forks lie behind this process, and the one thread that came through the latest.
cdef unsigned long forks = 0, survivor = 0


def _note_fork():
    global forks, survivor
    forks, survivor = forks + 1, PyThread_get_thread_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@cython.final
cdef class Lock:
    """It passes straight from its owner to a thread that waits, if any does.

    Otherwise a thread that calls in a loop would take it again before another could get the GIL.
    """

    cdef bint is_held
    cdef unsigned long owner  # 0 while the lock passes
    cdef unsigned long forks  # as the module's was when the lock last changed hands
    cdef Py_ssize_t waiting
    cdef PyThread_type_lock handover  # open only while the lock passes

    def __cinit__(self):
        self.handover = closed_lock()

    def __dealloc__(self):
        if self.handover != NULL:
            PyThread_free_lock(self.handover)

    cdef inline int acquire(self) except -1:
        """Gives a `Locking`."""
        cdef int outcome = self.wait() if self.is_held else LOCKED
        self.is_held, self.owner, self.forks = True, PyThread_get_thread_ident(), forks
        return outcome

    cdef int wait(self) except -1:
        cdef int state
        while self.is_held:
            if self.forks != forks and self.owner != survivor:
                # The old one may be in any state, so it is left alone.
                self.handover, self.waiting = closed_lock(), 0
                return TAKEN_FROM_LOST_THREAD
            if self.owner == PyThread_get_thread_ident():
                return HELD_BY_THIS_THREAD
            self.waiting += 1
            with nogil:
                state = PyThread_acquire_lock_timed(self.handover, SIGNAL_POLL_MICROSECONDS, False)
            self.waiting -= 1
            if state == PY_LOCK_ACQUIRED:
                break
            PyErr_CheckSignals()
        return LOCKED

    cdef inline void release(self) noexcept:
        self.is_held, self.owner = self.waiting > 0, 0
        if self.is_held:
            self.forks = forks
            PyThread_release_lock(self.handover)


cdef PyThread_type_lock closed_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError()
    PyThread_acquire_lock(lock, False)
    return lock

"""Arrays that touch memory which can't be read or written, so that one step too far is a crash."""

import ctypes
import mmap
import sys

import numpy as np

SIDES = ("before", "after")


def _forbid(address, size):
    if sys.platform == "win32":
        no_access, previous = 1, ctypes.byref(ctypes.c_uint32())
        assert ctypes.WinDLL("kernel32").VirtualProtect(address, size, no_access, previous)
    else:
        assert ctypes.CDLL(None).mprotect(address, size, 0) == 0


def fenced(array, side):
    """A C-order copy of `array`, with a guard page on that side."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        _forbid(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page))
    start = page if side == "before" else page + room - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy

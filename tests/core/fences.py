"""Arrays that touch memory which can't be read or written, so that one step too far is a crash."""

import ctypes
import mmap

import numpy as np

SIDES = ("before", "after")


def fenced(array, side):
    """A C-order copy of `array`, with a guard page on that side."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page if side == "before" else page + room - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy

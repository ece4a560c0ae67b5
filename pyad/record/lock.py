"""The lock for all that is rare: recording, and making programs."""

import os
import threading

# It comes first so that a fork takes its lock last, as a thread that compiles does.
import pyad.jit  # noqa: F401

RECORDING = threading.RLock()
"""Recording changes shared objects for a while, so no other thread may describe or record them.

A fork waits for it too, or the child's objects would keep the recorder's stand-ins.
"""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=RECORDING.acquire,
        after_in_parent=RECORDING.release,
        after_in_child=RECORDING.release,
    )

"""The limits that Linux's control groups set on this process, as containers and batch jobs do.

A limit may be on any group from the process's own up to the root, and the tightest one holds.
"""

import contextlib
import math
from collections.abc import Iterator
from pathlib import PurePosixPath

_ROOT = PurePosixPath("/sys/fs/cgroup")


def memory_limits() -> Iterator[int]:
    """In bytes."""
    for group in _groups("memory"):
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            yield from _numbers(group / name)


def core_limits() -> Iterator[int]:
    """The numbers of cores that the quotas of CPU time can keep busy."""
    for group in _groups("cpu"):
        found = _numbers(group / "cpu.max")
        if not found and (quota := _numbers(group / "cpu.cfs_quota_us")):
            found = quota + _numbers(group / "cpu.cfs_period_us")
        if len(found) == 2:
            yield math.ceil(found[0] / found[1])


def _groups(controller: str) -> set[PurePosixPath]:
    """The folders that may hold this controller's limits, under version 1 or 2."""
    # A container may see its own group at the root, whatever path the kernel gives for it.
    folders = {_ROOT, _ROOT / controller}
    for line in _text(PurePosixPath("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            for mount in {controllers, controllers and controller}:
                folders.update(_ROOT / mount / group for group in (own, *own.parents))
    return folders


def _numbers(path: PurePosixPath) -> list[int]:
    """Those in a file, or none if it is missing or says that there is no limit."""
    words = _text(path).split()
    return [int(word) for word in words] if all(map(str.isdecimal, words)) else []


def _text(path: PurePosixPath) -> str:
    with contextlib.suppress(OSError), open(path, errors="surrogateescape") as file:
        return file.read()
    return ""

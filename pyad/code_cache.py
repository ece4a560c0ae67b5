"""Compiled code, kept on disk between processes.

An entry is the SHA-256 of its key and object code, then that code. It is written under a
temporary name and renamed, so a reader sees all of it or none. The cache is disposable: whatever
goes wrong with it costs a compile and nothing else.

Anyone can compute that digest, and pyad runs the code. So it uses only a folder and entries that
no other user can have written.
"""

import contextlib
import hashlib
import os
import stat
import sys
import tempfile
import warnings
from pathlib import Path

MAX_BYTES = 256 * 2**20
"""Past this size, the entries that were used longest ago are removed."""

_SUFFIX = ".pyad-object"
_DIGEST_BYTES = hashlib.sha256().digest_size
_WRITES_BETWEEN_TRIMS = 16

_warned_of: set[Path] = set()


def folder() -> Path | None:
    """Return `PYAD_CACHE_DIR` if it is set, else the user's cache folder if there is one."""
    if chosen := os.environ.get("PYAD_CACHE_DIR"):
        chosen = os.path.expanduser(chosen)
        return None if chosen.startswith("~") else Path(chosen)
    if sys.platform == "win32":
        bases = [os.environ.get("LOCALAPPDATA", ""), "~/AppData/Local"]
    elif sys.platform == "darwin":
        bases = ["~/Library/Caches"]
    else:
        bases = [os.environ.get("XDG_CACHE_HOME", ""), "~/.cache"]
    places = (Path(os.path.expanduser(base), "pyad") for base in bases)
    return next((place for place in places if place.is_absolute()), None)


def key_for(*parts: str) -> str:
    """Return the name of the entry for everything that the code depends on."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def load(key: str) -> bytes | None:
    """Return the entry's code, unless it is missing, damaged or not to be trusted."""
    if (place := folder()) is None:
        return None
    path = place / (key + _SUFFIX)
    try:
        if not _is_trusted(place, place.stat()):
            return None
        with open(path, "rb") as file:
            entry = file.read() if _is_trusted(place, os.fstat(file.fileno())) else b""
    except OSError:
        return None
    code = entry[_DIGEST_BYTES:]
    if entry[:_DIGEST_BYTES] != _digest(key, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return code


def store(key: str, code: bytes) -> None:
    """Keep `code` for later processes, if the folder allows it."""
    if (place := folder()) is None:
        return
    with contextlib.suppress(OSError):
        for missing in [path for path in (*reversed(place.parents), place) if not path.exists()]:
            missing.mkdir(mode=0o700, exist_ok=True)
        if not _is_trusted(place, place.stat()):
            return
        descriptor, draft = tempfile.mkstemp(suffix=_SUFFIX, dir=place)
        try:
            with open(descriptor, "wb") as file:
                file.write(_digest(key, code) + code)
            os.replace(draft, place / (key + _SUFFIX))
        except BaseException:
            Path(draft).unlink(missing_ok=True)
            raise
        # Keys are uniform, so this spaces out the scans with no counter for processes to share.
        if int(key, 16) % _WRITES_BETWEEN_TRIMS == 0:
            trim(place, MAX_BYTES)


def trim(place: Path, max_bytes: int) -> None:
    """Remove the least recently used entries, and abandoned drafts, that don't fit."""
    entries = []
    for path in place.glob("*" + _SUFFIX):
        with contextlib.suppress(OSError):  # another process may be trimming too
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        max_bytes -= size
        if max_bytes < 0:
            path.unlink(missing_ok=True)


def _is_trusted(place: Path, status: os.stat_result) -> bool:
    """Whether only this user can write the folder, or the entry in it, that has this status."""
    if sys.platform == "win32":  # The mode says nothing there, and a profile's folders are private.
        return True
    is_shared = status.st_mode & stat.S_IWGRP and not _is_private_group(status.st_gid)
    if status.st_uid == os.geteuid() and not (is_shared or status.st_mode & stat.S_IWOTH):
        return True
    if place not in _warned_of:
        _warned_of.add(place)
        warnings.warn(
            f"Another user owns or can write {place}, or an entry in it, so pyad compiles that "
            "code anew.\nSet PYAD_CACHE_DIR to a folder that only you can write.",
            stacklevel=1,
        )
    return False


def _is_private_group(gid: int) -> bool:
    """Whether it is this user's alone, as on systems whose usual umask lets the group write."""
    import grp
    import pwd

    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(gid)
    except KeyError:
        return False
    # Containers often put every user in root's group.
    return 0 != gid == user.pw_gid and {group.gr_name, *group.gr_mem} == {user.pw_name}


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()

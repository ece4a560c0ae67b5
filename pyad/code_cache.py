"""Compiled code, kept on disk between processes.

An entry is the SHA-256 of its key and object code, then that code. It is written under a
temporary name and renamed, so a reader sees all of it or none. The cache is disposable: whatever
goes wrong with it costs a compile and nothing else.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from pathlib import Path

MAX_BYTES = 256 * 2**20
"""Past this size, the entries that were used longest ago are removed."""

_SUFFIX = ".pyad-object"
_DIGEST_BYTES = hashlib.sha256().digest_size
_WRITES_BETWEEN_TRIMS = 16


def folder() -> Path:
    """Return `PYAD_CACHE_DIR` if it is set, else the user's cache folder."""
    if chosen := os.environ.get("PYAD_CACHE_DIR"):
        return Path(chosen)
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        base = "~/Library/Caches"
    else:
        base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(base), "pyad")


def key_for(*parts: str) -> str:
    """Return the name of the entry for everything that the code depends on."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def load(key: str) -> bytes | None:
    """Return the entry's code, unless it is missing or damaged."""
    path = folder() / (key + _SUFFIX)
    try:
        entry = path.read_bytes()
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
    place = folder()
    with contextlib.suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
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


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()

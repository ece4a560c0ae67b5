"""The object files of `csrc/runtime/exported/`, which are installed with the core."""

import hashlib
import re
from pathlib import Path

from pyad import _core
from pyad.exporting.archive import Member, object_files

_PLACEHOLDER = "pyad_LIBRARY_PLACEHOLDER"


def runtime_prefix(library: str) -> str:
    """What begins the runtime's symbols in this library, and in no other."""
    return f"pyad_{hashlib.sha256(library.encode()).hexdigest()}"[: len(_PLACEHOLDER)]


def runtime_members(library: str) -> list[Member]:
    contents = Path(_core.__file__).with_name("exported_runtime.a").read_bytes()
    prefix = runtime_prefix(library).encode()
    members = []
    for code in object_files(contents.replace(_PLACEHOLDER.encode(), prefix)):
        # No member uses another, so it defines each C symbol that it names.
        symbols = set(re.findall(rb"(%b_[a-z_]+)\0" % prefix, code))
        members.append(Member(code, sorted(symbol.decode() for symbol in symbols)))
    return members

"""The `ar` format of static libraries, so that exporting needs no tool."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MAGIC, _HEADER_BYTES = b"!<arch>\n", 60
_BSD_NAME_BYTES = 20  # which leaves a member's contents aligned to 8


class Member(NamedTuple):
    """An object file, and the symbols that it defines for others, as C spells them."""

    code: bytes
    symbols: Sequence[str]


def archive(members: Sequence[Member], stem: str, *, is_bsd: bool) -> bytes:
    """With an index of the symbols, as Apple's linker reads it or else as all others do."""
    entry = _bsd_entry if is_bsd else _entry
    entries = [entry(f"{stem}_{k}.o", member.code) for k, member in enumerate(members)]

    def index(offset: int) -> bytes:
        places = []
        for member, written in zip(members, entries, strict=True):
            places += [(symbol.encode(), offset) for symbol in member.symbols]
            offset += len(written)
        return entry("__.SYMDEF", _bsd_index(places)) if is_bsd else entry("", _index(places))

    return b"".join([_MAGIC, index(len(_MAGIC) + len(index(0))), *entries])


def object_files(contents: bytes) -> Iterator[bytes]:
    """The members of an archive of either kind, less its indexes and its table of names."""
    at = len(_MAGIC)
    while at < len(contents):
        name, size = contents[at : at + 16].rstrip(), int(contents[at + 48 : at + 58])
        body = contents[at + _HEADER_BYTES : at + _HEADER_BYTES + size]
        at += _HEADER_BYTES + size + size % 2
        if name.startswith(b"#1/"):
            name, body = body[: int(name[3:])], body[int(name[3:]) :]
        if name not in (b"/", b"//", b"/SYM64/") and not name.startswith(b"__.SYMDEF"):
            yield body


def _header(name: str, size: int) -> bytes:
    return f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{size:<10}`\n".encode()


def _entry(name: str, body: bytes) -> bytes:
    return _header(f"{name}/", len(body)) + body + b"\n" * (len(body) % 2)


def _bsd_entry(name: str, body: bytes) -> bytes:
    body = name.encode().ljust(_BSD_NAME_BYTES, b"\0") + body + b"\0" * (-len(body) % 8)
    return _header(f"#1/{_BSD_NAME_BYTES}", len(body)) + body


def _index(places: Sequence[tuple[bytes, int]]) -> bytes:
    offsets = struct.pack(f">{1 + len(places)}I", len(places), *(offset for _, offset in places))
    return offsets + b"".join(symbol + b"\0" for symbol, _ in places)


def _bsd_index(places: Sequence[tuple[bytes, int]]) -> bytes:
    rows, names = bytearray(), bytearray()
    for symbol, offset in places:
        rows += struct.pack("<2I", len(names), offset)
        names += b"_" + symbol + b"\0"
    names += b"\0" * (-len(names) % 8)
    return struct.pack("<I", len(rows)) + rows + struct.pack("<I", len(names)) + names

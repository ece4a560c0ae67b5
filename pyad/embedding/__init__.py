"""A prep for compiled code, which calls it through `include/pyad.h`."""

from pyad.embedding.embedded import Embedded, embed, get_include

__all__ = ["Embedded", "embed", "get_include"]

"""A prep for compiled code, which calls it through `include/pyad.h`.

    with pyad.embed(prep, y, x) as embedded:
        embedded.check(c_solver(embedded.address))

Reading order: `embedded`, `pointer_map`, `statuses`, and then `csrc/runtime/pointer_call.h`.
"""

from pyad.embedding.embedded import Embedded, embed, get_include

__all__ = ["Embedded", "embed", "get_include"]

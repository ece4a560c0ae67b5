"""A prep as a static library, with a C header and a Fortran module.

    pyad.export(prep, "build", y, x, name="rod")

Reading order: `library`, `interface`, `machine_code`, and then `csrc/runtime/exported/library.cpp`.
"""

from pyad.exporting.library import export

__all__ = ["export"]

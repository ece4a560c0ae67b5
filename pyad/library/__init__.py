"""NumPy, SciPy, `math` and the builtins, written over the primitives of `pyad.tracing`.

Importing this package fills the registry. The SciPy modules load when a call first needs them.
"""

from pyad.library import (  # noqa: F401
    attributes,
    calculus,
    complex_rules,
    creation,
    dispatch,
    einsum,
    fft,
    functional,
    histograms,
    joining,
    linalg,
    norms,
    operators,
    pointwise,
    polynomials,
    python_builtins,
    python_math,
    real_rules,
    sorting,
    statistics,
)
from pyad.library.elementwise import stop_gradient

__all__ = ["stop_gradient"]

dispatch.install()

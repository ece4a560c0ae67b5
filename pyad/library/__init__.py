"""NumPy, SciPy, `math` and the builtins, written over the primitives of `pyad.tracing`.

Importing this package fills the registry. The SciPy modules load when a call first needs them.

Reading order: `dispatch` (from a callable to its stand-in), `operands` (arguments and results),
`terms` and `elementwise` (ufuncs), `slicing` and `indexing`, then `reductions` and `products`.
Those emit statements. Most other modules are plain NumPy on tracers. The rest make calls:
`routines` has the means, `native` the compiled loops, and `passive` what is left to Python.
`fourier`, `systems`, `factorisations`, `spectra` and their kin give those calls their derivatives.

An implementation takes the arguments of the function that it stands for, and has no docstring of
its own. It takes arrays with `as_array` if it can work with run-time lengths, else with `fixed`.
"""

from pyad.library import (  # noqa: F401
    attributes,
    calculus,
    complex_rules,
    convolution,
    creation,
    diagonals,
    dispatch,
    einsum,
    fft,
    functional,
    histograms,
    interpolation,
    joining,
    linalg,
    memory,
    norms,
    operators,
    padding,
    pointwise,
    polynomials,
    python_builtins,
    python_math,
    quantiles,
    ranges,
    real_rules,
    sets,
    sorting,
    statistics,
)
from pyad.library.elementwise import stop_gradient

__all__ = ["stop_gradient"]

dispatch.install()

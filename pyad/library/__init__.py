"""NumPy, SciPy, `math` and the builtins, written over the primitives of `pyad.tracing`.

    @implements(np.outer)
    def outer(a, b): return as_array(a).reshape(-1, 1) * as_array(b).reshape(1, -1)

Importing this package fills the registry. The SciPy modules load when a call first needs them.

Reading order: `dispatch` (from a callable to its implementation); then in `base`, `operands`
(arguments and results), `terms` and `elementwise` (ufuncs), `slicing` and `indexing`; then
`numpy.reductions` and `numpy.products`. Those emit statements, and most other modules are plain
NumPy on tracers. The rest make calls: `base.custom_calls` has the means, `base.native` the compiled
loops, and `base.fallback` what is left to Python. `numpy.fourier` and `linalg` give those calls
their derivatives.

A function that is neither hot nor delicate has no implementation: `base.source` lists it, and
the recorder follows its own source.

An implementation takes the arguments of the function that it stands for, and has no docstring of
its own. It takes arrays with `as_array` if it allows run-time lengths, else with `as_static`.
"""

from pyad.library import dispatch
from pyad.library.base import complex_rules, real_rules
from pyad.library.base.elementwise import stop_gradient
from pyad.library.linalg import functions, norms
from pyad.library.numpy import (
    attributes,
    calculus,
    convolution,
    creation,
    diagonals,
    einsum,
    fft,
    functional,
    histograms,
    interpolation,
    joining,
    memory,
    padding,
    pointwise,
    polynomials,
    quantiles,
    ranges,
    sets,
    sorting,
    statistics,
)
from pyad.library.python import builtin_functions, math_functions, operators

__all__ = ["stop_gradient"]

dispatch.install()

"""The iterative solvers of `scipy.sparse.linalg`. SciPy finds each value, in a call to Python.

Reading order: `operators` and `conversion` (matrices and `LinearOperator`s alike),
`structured_calls`, `iteration` and `krylov` (`cg` and its kin), `callbacks`, then `least_squares`
and `eigen`. Importing the package registers them.
"""

from pyad.library.scipy.iterative import eigen, krylov, least_squares

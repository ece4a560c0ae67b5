"""Numba's kernels, followed through their source with the meaning that Numba gives it.

    pyad.gradient(numba.njit(lambda x: np.sum(x**2)), x)  # recorded in Numba's types

Reading order: `values` (Numba's types), `inference`, `frozen` (globals as they were compiled),
`dispatch` and `kernels` (which specialisation a call runs), then `syntax`, `arithmetic`,
`functions` and `hooks` (following one). `grids`, `ufuncs`, `stencils`, `classes` and `draws` are
the rest of Numba, and `calls` is the way in. These modules import Numba.
"""

"""Numba's kernels, followed through their source with the meaning that Numba gives it.

Reading order: `values` (Numba's types for numbers and arrays), `inference` (the types in a kernel),
`frozen` (what its machine code has taken from outside), `dispatch` and `kernels` (which
specialisation a call runs), then `syntax`, `hooks`, `arithmetic` and `functions` (following one).
`ufuncs`, `stencils`, `classes` and `draws` are the rest of Numba, and `calls` is the way in.
Its modules import Numba.
"""

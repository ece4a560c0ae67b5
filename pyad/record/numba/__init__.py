"""Numba's kernels, followed through their source with the meaning that Numba gives it.

Reading order: `values` (Numba's types for numbers and arrays), `inference` (the types in a kernel),
`frozen` (what its machine code has taken from outside), `kernels` (one specialisation of it), then
`syntax`, `hooks`, `arithmetic` and `functions` (following it), `ufuncs` and `draws`. `calls` is the
way in. Importing this package imports Numba.
"""

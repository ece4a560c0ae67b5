"""pyad inside other libraries: SciPy's optimisers and solvers, PyTorch and JAX.

Reading order: `inputs` (arguments whose `wrt` parts take new values), `vectors` and `optimisers`
(SciPy), `sweeps` and `pure` (`f` as a pure function, with derivatives of any order), and
`frameworks`, which alone imports `for_torch` and `for_jax`.
"""

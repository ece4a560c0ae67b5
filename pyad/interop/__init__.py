"""pyad inside other libraries: SciPy's optimisers and solvers, PyTorch and JAX.

>>> pyad.objective(lambda x: x @ x, np.zeros(2)).fun([1.0, 2.0])
(5.0, array([2., 4.]))

Reading order: `wrt_values`, `sweeps` (derivatives of any order), `vectors` and `optimisers`
(SciPy), `pure` (`f` as a pure function, with `members`), and `frameworks`, which alone imports
`for_torch` (with `torch_modes`) and `for_jax` (with `jax_host`).
"""

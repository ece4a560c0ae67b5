"""The implicit function theorem: if `F(x, p) = 0`, then `dx = -inv(dF/dx) @ dF/dp @ dp`.

Reading order: `equations` (the theorem, as derivative rules), `solvers` and `scipy_solvers` (ways
to solve with `dF/dx`), `packing` (unknowns as one vector), `roots` (is it a root, and a simple
one?), `fixed_points`, `minima` (a minimum as a root), `scipy_calls` (SciPy finds the value),
`results` (the derivatives of what else it gives).
"""

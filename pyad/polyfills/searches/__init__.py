"""Polyfills for which SciPy itself searches, in Python, on each call.

Each has three steps: SciPy finds a point, `pyad.library.implicit` gives it the derivative of the
exact solution, and the other fields of SciPy's result get theirs from that.
Reading order: `results`, `roots`, `optimisers`, `fits`, `elementwise`.
"""

"""NumPy's functions, on tracers."""

"""SciPy's functions, on tracers. Each module loads when a call first needs it."""

"""`numpy.linalg`, on tracers."""

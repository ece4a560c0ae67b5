"""Subclasses of `ndarray`: NumPy's side of their protocols, so that their own side is followed.

    class Tagged(np.ndarray):
        def __array_finalize__(self, parent):
            self.unit = getattr(parent, "unit", None)

    y = np.sin(x.view(Tagged))[1:]  # three instances, each finalised by the user's code

The numbers are always computed by `pyad.library`, on plain tracers. This package decides which
results are instances, and which of the class's hooks run. `np.ma` and `np.matrix` are Python over
those hooks, and are followed as the user's code is.

Reading order: `instances` (making one, and its attributes), `ufuncs` (those and the operators),
`probe` (asking NumPy itself what a function does with a subclass), `functions` (all other
functions and methods), `methods` (those compiled ones that a probe can't settle) and `protocol`
(what the rest of the recorder calls).
"""

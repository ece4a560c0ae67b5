"""The call layer: from a call's arguments to a program, and back.

>>> prep = pyad.prepare_gradient(lambda x: x @ x, np.ones(2))  # `Engine.prepare`
>>> prep.gradient(np.array([1.0, 2.0])), prep.stats.recordings  # `Dispatcher.serve`, in `_fast`
(array([2., 4.]), 1)

Start at `Engine.prepare` in `run/engine.py`: record, differentiate, fit, compile. Then read
`arguments`, `plan`, `_fast.pyx` and `run`. docs/internals/call-layer.md has the overview.
"""

"""The recorder: it runs the user's code on tracers, and keeps its loops and branches as such.

    recording = record(Request(f, [(0, ())], ["return"]), (x,), SpeculationLog(), None)
    print(recording.function)  # the IR of `f`; `recording.sources` has the guards

Reading order: `recorder` (one recording from start to end), `syntax` and `hooks` (how each step of
the user's code comes here), `state` (what it reads and changes), `python` (Python's semantics),
`control_flow` (staging), `foreign` (code and objects that pyad can't see into), `effects`,
`outputs` (the end), `lock`, and the plug-in `numba`. `pyad.recording` is what comes out.
"""

from pyad.record.effects.effect_calls import callback
from pyad.record.python.calls import OVERRIDES, REPLAYED
from pyad.record.recorder import follow, record, resolve

__all__ = ["OVERRIDES", "REPLAYED", "callback", "follow", "record", "resolve"]

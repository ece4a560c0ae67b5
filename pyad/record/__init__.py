"""Recording: running the user's own code on tracers, with its loops and branches kept as such.

Reading order:

- `recording`, `sources`, `templates`, `journal`: what a recording is, for the call layer.
- `recorder`, `context`, `ending`, with `budget` and `signals`: one recording from start to end.
- `syntax`, `hooks`: how each step of the user's code comes here.
- `adoption`, `outside`, `inputs`: what the code reads and changes, and the guards on it.
- `attributes`, `items`, `operators`, `calls`, `functions`, `memoized`, `python`, `contexts`:
  Python's rules.
- `branches`, `loops`, `staging`, with `variables`, `carries`, `carry_types`, `number_kinds`,
  `aliases`, `origins`, `rotation`, `lists`, `steps`, `tables` and `changes`: control flow that
  stays in the program.
- `catalog`, `pure`, `substitution`, `unhooked`, `borrowed`, `opaque`, `reach`, `unseen`: code
  and objects beyond the user's.
- `effects`, `drawing`, `copies`, `interference`, `escapes`, `capture`, `text`, `progress`, `mpi`:
  code that acts on the world.
"""

from pyad.record.effects.effect_calls import callback
from pyad.record.python.calls import OVERRIDES
from pyad.record.recorder import follow, record, resolve

__all__ = ["OVERRIDES", "callback", "follow", "record", "resolve"]

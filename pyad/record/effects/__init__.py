"""Side effects: calls that act on the world, and so must happen exactly once in each call.

    for step in range(1000):
        u += dt * rng.normal(size=n)  # a call in the IR, whose result the program takes in
        print(step, u.max())          # another, which gets real values; the loop stays a loop

Reading order, after `pyad.recording.journal`:

- `effect`: an `Effect`; `effect_calls`: whether it runs in the program or while recording.
- `argument_copies`: what an effect may do with the copies that it is given.
- `result_guards`: when a recording that has used an effect's result serves another call.
- `random_draws`: generators and clocks; `dates`: what is made from a clock's reading.
- `error_state`, `live_lists`: the state of libraries that `f` both reads and changes.
"""

# Stored pickles name it here.
from pyad.record.effects.effect_calls import callback

__all__ = ["callback"]

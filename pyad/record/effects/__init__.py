"""Side effects: calls that act on the world, and so must happen exactly once in each call.

    for step in range(1000):
        u += dt * rng.normal(size=n)  # a call in the IR, whose result the program takes in
        print(step, u.max())          # another, which gets real values; the loop stays a loop

Reading order, after `pyad.recording.journal`:

- `effect_calls`: an `Effect`, and whether it runs in the program or while recording.
- `argument_copies`: what an effect may do with the copies that it is given.
- `random_draws`: generators and clocks.
"""

# Stored pickles name it here.
from pyad.record.effects.effect_calls import callback

__all__ = ["callback"]

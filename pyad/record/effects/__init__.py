"""Calls that act on the world."""

# Stored pickles name it here.
from pyad.record.effects.effect_calls import callback

__all__ = ["callback"]

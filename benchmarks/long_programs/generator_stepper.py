"""A drumhead whose two-level time steps come from a generator, which the caller stops."""

import itertools

import numpy as np
from case import Case


def vibrate(start, tension):
    height, speed = start.copy(), np.zeros_like(start)
    rise, push = np.zeros_like(start), np.zeros_like(start)
    old_rise, old_push = np.zeros_like(start), np.zeros_like(start)
    mid = slice(1, -1)
    while True:
        along = np.diff(height[:, mid], axis=0)
        across = np.diff(height[mid, :], axis=1)
        push[mid, mid] = tension * (np.diff(along, axis=0) + np.diff(across, axis=1))
        rise[mid, mid] = speed[mid, mid] / (1.0 + height[2:, mid] * height[:-2, mid])
        speed[mid, mid] += 0.15 * push[mid, mid] - 0.05 * old_push[mid, mid]
        height[mid, mid] += 0.15 * rise[mid, mid] - 0.05 * old_rise[mid, mid]
        old_rise[:] = rise
        old_push[:] = push
        yield height


def settle(start, tension):
    for height in itertools.islice(vibrate(start, tension), STEPS):  # noqa: B007
        pass
    return height


STEPS = 60


def make_args(rng):
    return 0.05 * rng.standard_normal((192, 192)), rng.uniform(0.2, 0.3)


CASE = Case(settle, make_args, outputs="return", wrt=("start", "tension"), step=1e-6)

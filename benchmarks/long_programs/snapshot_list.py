"""Dye in a channel, with a frame appended to a list every so often, and the list returned.

Python needs the list's length, which preparing must learn without interpreting the whole run.
"""

import numpy as np
from case import Case


def film(dye, mixing, last):
    frames = []
    step = 0
    while step < last:
        flux = mixing * np.diff(dye, axis=0) * (1.0 + dye[1:] * dye[:-1])
        dye[:-1] += flux
        dye[1:] -= flux
        dye[:, 1:] -= 0.3 * np.diff(dye, axis=1)
        step += 1
        if step % 100 == 0:
            frames.append(dye.copy())
    return frames


def make_args(rng):
    return rng.random((64, 64)), rng.uniform(0.05, 0.1), 10_000


CASE = Case(film, make_args, outputs="return", wrt=("dye", "mixing"), step=1e-6)

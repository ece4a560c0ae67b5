"""Eight plankton species on a periodic sea, which swim up one another's gradients."""

import numpy as np
from case import Case

AXES = (0, 1)


def limited_slope(c, axis):
    slope = 0.5 * (np.roll(c, -1, axis) - np.roll(c, 1, axis))
    for side in (1, -1):
        one_sided = side * (c - np.roll(c, side, axis))
        slope = slope * np.clip(one_sided / (slope + 1e-9), 0.0, 1.0)
    return slope


def prey_of(items):
    return items[1:] + items[:1]


def swim(species, appetite, steps):
    fields = [c.copy() for c in species]
    for _ in range(steps):
        dt = 0.1 / np.sqrt(np.mean(fields[0] ** 2))
        slopes = [[limited_slope(c, axis) for axis in AXES] for c in fields]
        half = [
            c - dt * appetite * (food * (own[0] + own[1]) + c * (prey[0] + prey[1]) / food)
            for c, food, own, prey in zip(fields, prey_of(fields), slopes, prey_of(slopes))
        ]
        for axis in AXES:
            near = [c + 0.5 * s[axis] for c, s in zip(half, slopes)]
            far = [np.roll(c - 0.5 * s[axis], -1, axis) for c, s in zip(half, slopes)]
            crowding = np.sqrt(1.0 + sum([a * b for a, b in zip(near, far)]))
            for c, a, b, p, q in zip(fields, near, far, prey_of(near), prey_of(far)):
                flux = appetite * (q - p) * (a + b) / crowding - 0.2 * crowding * (b - a)
                c -= dt * (flux - np.roll(flux, 1, axis))
    for c, result in zip(species, fields):
        c[:] = result


def make_args(rng):
    return tuple(1.0 + 0.2 * rng.random((96, 96)) for _ in range(8)), rng.uniform(0.4, 0.6), 10


CASE = Case(swim, make_args, outputs="species", wrt=("species", "appetite"), step=1e-9, rtol=1e-4)

"""Charged beads, whose pair terms skip the diagonal by `a[mask] = f(a[mask])`."""

from case import Case


def repel(x, y, charge, steps):
    for _ in range(steps):
        east = x[:, None] - x
        north = y[:, None] - y
        strength = east**2 + north**2
        strength[strength > 0] = 1.0 / (strength[strength > 0] + 0.05)
        x += 1e-3 * charge * (east * strength).sum(axis=1)
        y += 1e-3 * charge * (north * strength).sum(axis=1)


def make_args(rng):
    return rng.standard_normal(120), rng.standard_normal(120), rng.uniform(0.5, 1.0), 400


CASE = Case(repel, make_args, outputs=("x", "y"), wrt=("x", "y", "charge"), step=1e-6)

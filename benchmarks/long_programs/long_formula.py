"""A fitted property of an alloy: one long pointwise formula, applied to a large sample."""

import numpy as np
from case import Case

TERMS = [(0.9 + 0.03 * k, 0.02 * (-1) ** k, 0.01 * k, 1.0 / (k + 2)) for k in range(32)]


def hardness(nickel, heat):
    total = 1.0 + nickel * heat
    for a, b, c, d in TERMS:
        lattice = a + nickel * (b + heat * (c + b * nickel))
        grain = 1.0 + heat * (d + nickel * (c + d * heat))
        ageing = np.log(grain) * lattice / (1.0 + total * total)
        total = (total * lattice + b * heat) / grain + ageing
    return total


def make_args(rng):
    return rng.random(200_000), rng.random(200_000)


CASE = Case(hardness, make_args, outputs="return", wrt=("nickel", "heat"), step=1e-5)

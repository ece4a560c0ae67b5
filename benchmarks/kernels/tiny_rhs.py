"""The right-hand side of an 8-state epidemic model, element by element: the cost of a call."""

import numpy as np
from case import Case


def tiny_rhs(du, u, p):
    for o in range(0, len(u), 8):
        force = p[0] * (u[o + 2] + p[1] * u[o + 3]) / (1 + u[o + 4])
        onset = p[2] * u[o + 1]
        admitted = p[4] * u[o + 2] / (1 + u[o + 4] ** 2)
        du[o] = p[7] * u[o + 5] - (force + p[6]) * u[o]
        du[o + 1] = force * (u[o] + 0.2 * u[o + 6]) - onset
        du[o + 2] = 0.6 * onset - p[3] * u[o + 2] - admitted
        du[o + 3] = 0.4 * onset - p[3] * u[o + 3]
        du[o + 4] = admitted - (p[3] + p[5]) * u[o + 4]
        du[o + 5] = p[3] * (u[o + 2] + u[o + 3] + u[o + 4]) - p[7] * u[o + 5]
        du[o + 6] = p[6] * u[o] - 0.2 * force * u[o + 6]
        du[o + 7] = p[5] * u[o + 4]


def case(scale: int = 1) -> Case:
    n = 8 * scale

    def make_args(rng):
        return np.zeros(n), rng.uniform(0.1, 1, n), rng.uniform(0.1, 1, 8)

    return Case(tiny_rhs, make_args, outputs="du", wrt=("u", "p"))


def jax_version(case):
    import jax.numpy as jnp

    def pure(du, u, p):
        rates = [None] * len(u)
        tiny_rhs(rates, list(u), list(p))
        return jnp.stack(rates)

    return pure

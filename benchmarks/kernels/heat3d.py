"""Explicit heat conduction in a cube with fixed walls: a linear 7-point stencil."""

from functools import partial

import numpy as np
from case import Case

ALPHA = 0.1


def heat3d(u, u0, *, steps):
    u[:] = u0
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] += ALPHA * (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6 * u[1:-1, 1:-1, 1:-1]
        )


def case(scale: int = 1) -> Case:
    shape = (64, 64, 64)

    def make_args(rng):
        return np.zeros(shape), rng.random(shape)

    return Case(partial(heat3d, steps=40 * scale), make_args, outputs="u", wrt="u0")


def jax_version(case):
    import jax

    def step(u, _):
        laplacian = (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6 * u[1:-1, 1:-1, 1:-1]
        )
        return u + jax.numpy.pad(ALPHA * laplacian, 1), None

    return lambda u, u0: jax.lax.scan(step, u0, length=case.f.keywords["steps"])[0]


def c_version(case):
    from harness import build_adjoint

    n, steps = len(case.args(0)[0]), case.f.keywords["steps"]
    return build_adjoint(__file__, N=n, STEPS=steps, ALPHA=ALPHA)

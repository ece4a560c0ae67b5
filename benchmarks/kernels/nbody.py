"""Softened gravity between all pairs of bodies, by broadcasting, advanced by leapfrog."""

from functools import partial

import numpy as np
from case import Case

DT, SOFTENING = 0.005, 0.01


def acceleration(x, mass):
    d = x[None, :, :] - x[:, None, :]
    r2 = np.sum(d**2, axis=2) + SOFTENING
    return np.sum(d * (mass / (r2 * np.sqrt(r2)))[:, :, None], axis=1)


def nbody(x, v, x0, v0, mass, *, steps):
    x[:] = x0
    v[:] = v0
    for _ in range(steps):
        x += 0.5 * DT * v
        v += DT * acceleration(x, mass)
        x += 0.5 * DT * v


def case(scale: int = 1) -> Case:
    n = 256

    def make_args(rng):
        x0, v0 = rng.standard_normal((n, 3)), 0.3 * rng.standard_normal((n, 3))
        return np.zeros((n, 3)), np.zeros((n, 3)), x0, v0, rng.uniform(0.5, 1.5, n) / n

    f = partial(nbody, steps=20 * scale)
    return Case(f, make_args, outputs=("x", "v"), wrt=("x0", "v0", "mass"))


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def pure(x, v, x0, v0, mass):
        def step(state, _):
            x, v = state
            x = x + 0.5 * DT * v
            r2 = sum((c[None, :] - c[:, None]) ** 2 for c in x.T) + SOFTENING
            # The sum over bodies as one matrix product: faster than any broadcast form.
            sums = jax.lax.rsqrt(r2) ** 3 @ jnp.column_stack([mass[:, None] * x, mass])
            v = v + DT * (sums[:, :3] - x * sums[:, 3:])
            return (x + 0.5 * DT * v, v), None

        return jax.lax.scan(step, (x0, v0), length=case.f.keywords["steps"])[0]

    return pure


def c_version(case):
    from harness import build_adjoint

    n, steps = len(case.args(0)[0]), case.f.keywords["steps"]
    return build_adjoint(__file__, N=n, STEPS=steps, DT=DT, SOFTENING=SOFTENING)

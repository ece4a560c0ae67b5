"""Two-stage combustion in independent cells: pointwise work heavy in exp, log and tanh."""

from functools import partial

import numpy as np
from case import Case

DT = 0.02


def reaction(state, state0, k, *, steps):
    state[:] = state0
    fuel, radical, temperature = state
    for _ in range(steps):
        ignition = 0.5 + 0.5 * np.tanh(4 * (temperature - 1.2))
        burn = k[0] * np.exp(-k[1] / temperature) * ignition * fuel
        quench = k[2] * np.exp(0.7 * np.log(temperature) - k[3] / temperature) * radical
        fuel -= DT * burn
        radical += DT * (burn - quench)
        temperature += DT * (burn + 2 * quench - 0.5 * (temperature - 1))


def case(scale: int = 1) -> Case:
    cells = 100_000

    def make_args(rng):
        state0 = rng.uniform([[0.5], [0.01], [0.9]], [[1.0], [0.1], [1.6]], (3, cells))
        k = np.array([8.0, 2.0, 3.0, 1.0]) * rng.uniform(0.9, 1.1, 4)
        return np.zeros_like(state0), state0, k

    f = partial(reaction, steps=20 * scale)
    return Case(f, make_args, outputs="state", wrt=("state0", "k"))


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def pure(state, state0, k):
        @partial(jax.checkpoint, prevent_cse=False)
        def step(fields, _):
            fuel, radical, temperature = fields
            ignition = 0.5 + 0.5 * jnp.tanh(4 * (temperature - 1.2))
            burn = k[0] * jnp.exp(-k[1] / temperature) * ignition * fuel
            quench = k[2] * jnp.exp(0.7 * jnp.log(temperature) - k[3] / temperature) * radical
            temperature += DT * (burn + 2 * quench - 0.5 * (temperature - 1))
            return (fuel - DT * burn, radical + DT * (burn - quench), temperature), None

        return jnp.stack(jax.lax.scan(step, tuple(state0), length=case.f.keywords["steps"])[0])

    return pure


def c_version(case):
    from harness import build_adjoint

    cells, steps = case.args(0)[0].shape[1], case.f.keywords["steps"]
    return build_adjoint(__file__, CELLS=cells, STEPS=steps, DT=DT)

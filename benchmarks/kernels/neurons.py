"""A ring of Hodgkin-Huxley neurons with gap junctions: element loops, `math` and branches."""

import math

import numpy as np
from case import Case

DT, COUPLING = 0.02, 0.3


def opening_rate(x):
    if abs(x) < 1e-3:
        return 1 + x / 2 + x * x / 12
    return -x / math.expm1(-x)


def neurons(mean_voltage, conductances, drive):
    count = len(drive)
    v, before = np.full(count, -65.0), np.empty(count)
    m, h, n = np.full(count, 0.05), np.full(count, 0.6), np.full(count, 0.32)
    for t in range(len(mean_voltage)):
        before[:] = v
        for i in range(count):
            u = before[i]
            current = COUPLING * (before[i - 1] + before[(i + 1) % count] - 2 * u)
            if t * DT > 1.0:
                current += drive[i]
            current -= conductances[0, i] * m[i] ** 3 * h[i] * (u - 50)
            current -= conductances[1, i] * n[i] ** 4 * (u + 77) + conductances[2, i] * (u + 54.4)
            v[i] += DT * current
            closing = 4 * math.exp(-(u + 65) / 18)
            m[i] += DT * (opening_rate((u + 40) / 10) * (1 - m[i]) - closing * m[i])
            closing = 1 / (1 + math.exp(-(u + 35) / 10))
            h[i] += DT * (0.07 * math.exp(-(u + 65) / 20) * (1 - h[i]) - closing * h[i])
            closing = 0.125 * math.exp(-(u + 65) / 80)
            n[i] += DT * (0.1 * opening_rate((u + 55) / 10) * (1 - n[i]) - closing * n[i])
        mean_voltage[t] = v.mean()


def case(scale: int = 1) -> Case:
    steps, count = 500 * scale, 400

    def make_args(rng):
        conductances = np.array([[120], [36], [0.3]]) * rng.uniform(0.9, 1.1, (3, count))
        return np.zeros(steps), conductances, rng.uniform(6, 12, count)

    return Case(neurons, make_args, outputs="mean_voltage", wrt=("conductances", "drive"))


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def opening(x):
        small = jnp.abs(x) < 1e-3
        safe = jnp.where(small, 1.0, x)
        return jnp.where(small, 1 + x / 2 + x * x / 12, -safe / jnp.expm1(-safe))

    def pure(mean_voltage, conductances, drive):
        sodium, potassium, leak = conductances

        def step(state, t):  # all neurons at once
            u, m, h, n = state
            current = COUPLING * (jnp.roll(u, 1) + jnp.roll(u, -1) - 2 * u)
            current += jnp.where(t * DT > 1.0, drive, 0.0)
            current -= sodium * m**3 * h * (u - 50) + potassium * n**4 * (u + 77)
            v = u + DT * (current - leak * (u + 54.4))
            m += DT * (opening((u + 40) / 10) * (1 - m) - 4 * jnp.exp(-(u + 65) / 18) * m)
            h += DT * (0.07 * jnp.exp(-(u + 65) / 20) * (1 - h) - h / (1 + jnp.exp(-(u + 35) / 10)))
            n += DT * (0.1 * opening((u + 55) / 10) * (1 - n) - 0.125 * jnp.exp(-(u + 65) / 80) * n)
            return (v, m, h, n), v.mean()

        rest = tuple(jnp.full_like(drive, x) for x in (-65.0, 0.05, 0.6, 0.32))
        times = jnp.arange(len(mean_voltage))
        return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), rest, times)[1]

    return pure

"""Asian calls at several strikes, by Monte Carlo paths of Heston's model: the Greeks."""

import numpy as np
from case import Case


def heston(prices, model, strikes, shocks):
    spot, rate, v0, kappa, theta, xi, rho = model
    steps, _, paths = shocks.shape
    dt = 1.0 / steps
    s, v, average = np.full(paths, spot), np.full(paths, v0), np.zeros(paths)
    for z1, z2 in shocks:
        variance = np.maximum(v, 1e-6)
        spread = np.sqrt(variance * dt)
        s *= np.exp((rate - 0.5 * variance) * dt + spread * z1)
        v += kappa * (theta - variance) * dt + xi * spread * (rho * z1 + np.sqrt(1 - rho**2) * z2)
        average += s * dt
    for k, strike in enumerate(strikes):
        prices[k] = np.exp(-rate) * np.maximum(average - strike, 0).mean()


def case(scale: int = 1) -> Case:
    steps, paths = 100 * scale, 20_000

    def make_args(rng):
        model = np.array([100, 0.03, 0.05, 2.0, 0.06, 0.2, -0.6]) * rng.uniform(0.95, 1.05, 7)
        return np.zeros(9), model, np.linspace(80, 120, 9), rng.normal(size=(steps, 2, paths))

    # A short step, so that few finite differences straddle a strike.
    return Case(heston, make_args, outputs="prices", wrt="model", step=1e-9, rtol=1e-4)


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def pure(prices, model, strikes, shocks):
        spot, rate, v0, kappa, theta, xi, rho = model
        steps, _, paths = shocks.shape
        dt = 1.0 / steps

        def step(state, z):
            s, v, average = state
            variance = jnp.maximum(v, 1e-6)
            spread = jnp.sqrt(variance * dt)
            s = s * jnp.exp((rate - 0.5 * variance) * dt + spread * z[0])
            mixed = rho * z[0] + jnp.sqrt(1 - rho**2) * z[1]
            v = v + kappa * (theta - variance) * dt + xi * spread * mixed
            return (s, v, average + s * dt), None

        start = jnp.full(paths, spot), jnp.full(paths, v0), jnp.zeros(paths)
        average = jax.lax.scan(jax.checkpoint(step, prevent_cse=False), start, shocks)[0][2]
        return jnp.exp(-rate) * jnp.maximum(average - strikes[:, None], 0).mean(axis=1)

    return pure

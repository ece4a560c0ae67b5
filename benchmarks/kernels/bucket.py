"""Daily rainfall-runoff with snow and soil stores: plain loops that branch on the state."""

import numpy as np
from case import Case


def bucket(flow, params, rain, temperature):
    days, catchments = rain.shape
    for c in range(catchments):
        melt_rate, capacity, drying, recession = params[:, c]
        snow, soil, ground = 0.0, 0.5 * capacity, 10.0
        for t in range(days):
            warmth = temperature[t, c]
            if warmth < 0:
                snow += rain[t, c]
            else:
                melt = melt_rate * warmth
                if melt > snow:
                    melt = snow
                snow -= melt
                soil += rain[t, c] + melt - drying * warmth * soil / capacity
            if soil > capacity:
                excess = soil - capacity
                soil = capacity
            else:
                excess = 0.0
            ground += 0.7 * excess
            baseflow = recession * ground
            ground -= baseflow
            flow[t, c] = 0.3 * excess + baseflow


def case(scale: int = 1) -> Case:
    days, catchments = 2000 * scale, 200
    shape = (days, catchments)

    def make_args(rng):
        low, high = [[2], [50], [0.1], [0.02]], [[4], [150], [0.3], [0.1]]
        params = rng.uniform(low, high, (4, catchments))
        rain = rng.exponential(8, shape) * (rng.random(shape) < 0.4)
        season = 6 + 12 * np.sin(2 * np.pi * np.arange(days) / 365)
        return np.zeros(shape), params, rain, season[:, None] + rng.normal(0, 4, shape)

    # A short step, so that few finite differences straddle a branch.
    return Case(bucket, make_args, outputs="flow", wrt="params", step=1e-10, rtol=1e-4)


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def pure(flow, params, rain, temperature):
        melt_rate, capacity, drying, recession = params

        def day(stores, weather):  # all catchments at once
            (snow, soil, ground), (rain, warmth) = stores, weather
            melt = jnp.where(melt_rate * warmth > snow, snow, melt_rate * warmth)
            snow = jnp.where(warmth < 0, snow + rain, snow - melt)
            wetted = soil + rain + melt - drying / capacity * warmth * soil
            soil = jnp.where(warmth < 0, soil, wetted)
            excess = jnp.where(soil > capacity, soil - capacity, 0.0)
            soil = jnp.where(soil > capacity, capacity, soil)
            ground = ground + 0.7 * excess
            baseflow = recession * ground
            return (snow, soil, ground - baseflow), 0.3 * excess + baseflow

        stores = jnp.zeros_like(capacity), 0.5 * capacity, jnp.full_like(capacity, 10.0)
        return jax.lax.scan(jax.checkpoint(day, prevent_cse=False), stores, (rain, temperature))[1]

    return pure


def c_version(case):
    from harness import build_adjoint

    days, catchments = case.args(0)[0].shape
    return build_adjoint(__file__, DAYS=days, CATCHMENTS=catchments)

"""Time an ensemble's gradients under `vmap`, against one member's and against JAX, on one core.

Each member is a scalar model with a long time loop and a branch. 64 of them may take 16 gradients
at most, as the gradient of a sum, and neither form may take longer than `jax.vmap` of `jax.grad`.
"""

import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from harness import best_seconds, configure

MEMBERS, STEPS, MOST_GRADIENTS = 64, 20_000, 16


def in_jax() -> Callable[[Any], Any]:
    import jax
    import jax.numpy as jnp

    def bloom(p):
        def step(state, _):
            food, algae, total = state
            uptake = p[0] * food / (p[1] + food) * algae
            uptake = jnp.where(algae > 0.5, uptake * jnp.exp(-p[2] * (algae - 0.5)), uptake)
            food += 1e-3 * (p[3] - uptake)
            algae += 1e-3 * (uptake - p[4] * algae)
            return (food, algae, total + algae**2), None

        return jax.lax.scan(step, (1.0, 0.1, 0.0), length=STEPS)[0][2]

    gradients = jax.jit(jax.vmap(jax.grad(bloom)))
    return lambda members: gradients(members).block_until_ready()


def main() -> bool:
    configure()
    import numpy as np

    import pyad

    def bloom(p):
        food, algae, total = 1.0, 0.1, 0.0
        for _ in range(STEPS):
            uptake = p[0] * food / (p[1] + food) * algae
            if algae > 0.5:
                uptake *= np.exp(-p[2] * (algae - 0.5))
            food += 1e-3 * (p[3] - uptake)
            algae += 1e-3 * (uptake - p[4] * algae)
            total += algae**2
        return total

    members = np.random.default_rng(0).uniform(0.5, 1.0, (MEMBERS, 5))
    one = pyad.prepare_gradient(bloom, members[0])
    ours = {
        "gradient of vmap": pyad.prepare_gradient(
            lambda m: pyad.vmap(bloom)(m).sum(), members
        ).gradient,
        "vmap of grad": pyad.vmap(pyad.grad(bloom)),
    }
    theirs = {"JAX's vmap of grad": in_jax()} if importlib.util.find_spec("jax") else {}
    expected = [one.gradient(member).copy() for member in members]
    for call in (ours | theirs).values():
        np.testing.assert_allclose(call(members), expected, rtol=1e-9)

    times = {"one member": best_seconds(lambda: one.gradient(members[0]))}
    times |= {name: best_seconds(lambda f=f: f(members)) for name, f in (ours | theirs).items()}
    print(f"{'':22}{'ms':>8}{'gradients':>11}")
    for name, time in times.items():
        print(f"{name:22}{1e3 * time:8.2f}{time / times['one member']:11.1f}")
    is_ahead = all(times[name] <= times[other] for name in ours for other in theirs)
    return is_ahead and times["gradient of vmap"] <= MOST_GRADIENTS * times["one member"]


if __name__ == "__main__":
    sys.exit(not main())

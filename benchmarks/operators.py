"""Time the other operators against a gradient, and Jacobians against single runs, on one core.

A dense Jacobian of a scalar time loop, with 12 columns, may take 5 forward runs at most, and no
longer than `jax.jacfwd`. A sparse one may take 12 pushforwards.
"""

import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from harness import best_seconds, configure

SIDE, STEPS = 128, 100
SPARSE_SIDE = 224  # two fields: 100,352 unknowns
TIME_STEPS, MOST_RUNS, MOST_PUSHFORWARDS = 20_000, 5, 12


def against_a_gradient() -> None:
    import numpy as np

    import pyad

    def energy(start):
        u = start.copy()
        for _ in range(STEPS):
            centre = u[1:-1, 1:-1]
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
            centre += 0.1 * (around - 4 * centre) + 0.01 * centre * (1 - centre * centre)
        return np.sum(u * u)

    x, v, out = np.random.default_rng(0).random((3, SIDE, SIDE))
    gradient, hvp = pyad.prepare_gradient(energy, x), pyad.prepare_hvp(energy, x)
    pushforward = pyad.prepare_pushforward(energy, x, outputs="return")
    point = pyad.prepare_pullback_same_point(energy, x, outputs="return")
    calls = {
        "f in NumPy": lambda: energy(x),
        "prep(x)": lambda: gradient(x),
        "gradient": lambda: gradient.gradient(x, out=out),
        "same-point pullback": lambda: point.pullback(seed=1.0, out=out),
        "pushforward": lambda: pushforward.pushforward(x, tangent=v),
        "hvp": lambda: hvp.hvp(x, tangent=v, out=out),
    }
    times = {name: best_seconds(call) for name, call in calls.items()}
    print(f"{'':22}{'ms':>8}{'gradients':>11}")
    for name, time in times.items():
        print(f"{name:22}{1e3 * time:8.2f}{time / times['gradient']:11.2f}")


def decay_step(a: Any, b: Any, p: Any, exp: Callable[[Any], Any]) -> tuple[Any, Any]:
    flow = p[0] * a / (p[1] + a) + p[2] * b / (p[3] + b) + p[4] * exp(-p[5] * a)
    a = a + 1e-4 * (p[6] - p[7] * flow + p[8] * b)
    return a, b + 1e-4 * (p[9] * flow - p[10] * b * b - p[11])


def dense_in_jax() -> Callable[[Any], Any]:
    import jax
    import jax.numpy as jnp

    def decay(p):
        def step(state, _):
            return decay_step(*state, p, jnp.exp), None

        state = jax.lax.scan(step, (1.0, 0.5), length=TIME_STEPS)[0]
        return jnp.outer(jnp.arange(10.0), jnp.array(state)).ravel()

    jacobian = jax.jit(jax.jacfwd(decay))
    return lambda p: jacobian(p).block_until_ready()


def dense_jacobian() -> bool:
    import numpy as np

    import pyad

    def decay(p):
        a, b = 1.0, 0.5
        for _ in range(TIME_STEPS):
            a, b = decay_step(a, b, p, np.exp)
        return np.outer(np.arange(10.0), np.array([a, b])).ravel()

    p = np.linspace(1, 0.5, 12)
    ours = pyad.prepare_jacobian(decay, p, outputs="return").jacobian
    calls = {"one forward run": pyad.preallocate(decay, p), "dense Jacobian": ours}
    if importlib.util.find_spec("jax"):
        calls["JAX's jacfwd"] = dense_in_jax()
        np.testing.assert_allclose(ours(p), calls["JAX's jacfwd"](p), rtol=1e-9)
    times = {name: best_seconds(lambda f=f: f(p)) for name, f in calls.items()}
    print(f"\n{'':22}{'ms':>8}{'runs':>11}")
    for name, time in times.items():
        print(f"{name:22}{1e3 * time:8.2f}{time / times['one forward run']:11.2f}")
    run, own, *others = times.values()
    return own <= min([MOST_RUNS * run, *others])


def sparse_jacobian() -> bool:
    import numpy as np

    import pyad

    def reaction_diffusion(rates, state):
        u, v = state
        rates[0] = 0.04 * (1 - u) - u * v * v
        rates[1] = u * v * v - 0.1 * v
        around = sum(np.roll(state, by, axis) for axis in (1, 2) for by in (1, -1))
        rates += 0.1 * (around - 4 * state)

    rates, state, v, out = np.random.default_rng(0).random((4, 2, SPARSE_SIDE, SPARSE_SIDE))
    pushforward = pyad.prepare_pushforward(reaction_diffusion, rates, state)
    sparse = pyad.prepare_jacobian(reaction_diffusion, rates, state, sparse=True)
    matrix = sparse.jacobian(rates, state)
    one = best_seconds(lambda: pushforward.pushforward(rates, state, tangent=v, out=out))
    whole = best_seconds(lambda: sparse.jacobian(rates, state, out=matrix))
    print(f"\nsparse Jacobian, {state.size} unknowns and {matrix.nnz} entries:")
    print(f"{1e3 * whole:.2f} ms, or {whole / one:.1f} pushforwards")
    return whole <= MOST_PUSHFORWARDS * one


if __name__ == "__main__":
    configure()
    against_a_gradient()
    sys.exit(not all([dense_jacobian(), sparse_jacobian()]))

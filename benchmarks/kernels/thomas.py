"""Implicit nonlinear diffusion along a rod, by the Thomas algorithm in plain Python loops."""

from functools import partial

import numpy as np
from case import Case


def thomas(u, u0, kappa, *, steps):
    n = len(u)
    upper, rhs = np.empty(n), np.empty(n)
    u[:] = u0
    for _ in range(steps):
        upper[0], rhs[0] = 0.0, u[0]
        for i in range(1, n - 1):
            r = kappa[i] * (1 + u[i] * u[i])  # lagged, so the matrix changes at every step
            pivot = 1 + 2 * r + r * upper[i - 1]
            upper[i] = -r / pivot
            rhs[i] = (u[i] + r * rhs[i - 1]) / pivot
        for i in range(n - 2, 0, -1):
            u[i] = rhs[i] - upper[i] * u[i + 1]


def case(scale: int = 1) -> Case:
    n = 2000

    def make_args(rng):
        u0 = np.sin(np.linspace(0, 40, n)) + 0.3 * rng.standard_normal(n)
        return np.zeros(n), u0, rng.uniform(0.5, 1.5, n)

    f = partial(thomas, steps=100 * scale)
    return Case(f, make_args, outputs="u", wrt=("u0", "kappa"))


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def eliminate(previous, row):
        r, u = row
        pivot = 1 + 2 * r + r * previous[0]
        factors = -r / pivot, (u + r * previous[1]) / pivot
        return factors, factors

    def substitute(following, factors):
        u = factors[1] - factors[0] * following
        return u, u

    def pure(u, u0, kappa):
        @partial(jax.checkpoint, prevent_cse=False)
        def step(u, _):  # unrolled scans are as fast as lax.linalg.tridiagonal_solve
            r = kappa * (1 + u * u)
            _, factors = jax.lax.scan(eliminate, (0.0, u[0]), (r[1:-1], u[1:-1]), unroll=2)
            _, interior = jax.lax.scan(substitute, u[-1], factors, reverse=True, unroll=2)
            return jnp.concatenate([u[:1], interior, u[-1:]]), None

        return jax.lax.scan(step, u0, length=case.f.keywords["steps"])[0]

    return pure


def c_version(case):
    from harness import build_adjoint

    return build_adjoint(__file__, N=len(case.args(0)[0]), STEPS=case.f.keywords["steps"])

"""Viscous Burgers flow in two dimensions, upwinded with np.where."""

from functools import partial

import numpy as np
from case import Case

DT, DX = 1e-3, 1 / 128


def tendency(q, u, v, nu):
    centre = q[1:-1, 1:-1]
    north, south, west, east = q[:-2, 1:-1], q[2:, 1:-1], q[1:-1, :-2], q[1:-1, 2:]
    along_x = np.where(u > 0, centre - west, east - centre)
    along_y = np.where(v > 0, centre - north, south - centre)
    laplacian = north + south + west + east - 4 * centre
    return nu / DX**2 * laplacian - (u * along_x + v * along_y) / DX


def burgers2d(u, v, u0, v0, nu, *, steps):
    u[:] = u0
    v[:] = v0
    for _ in range(steps):
        du = tendency(u, u[1:-1, 1:-1], v[1:-1, 1:-1], nu)
        dv = tendency(v, u[1:-1, 1:-1], v[1:-1, 1:-1], nu)
        u[1:-1, 1:-1] += DT * du
        v[1:-1, 1:-1] += DT * dv


def case(scale: int = 1) -> Case:
    n = 256

    def make_args(rng):
        y, x = np.meshgrid(*2 * [np.linspace(0, 2 * np.pi, n)], indexing="ij")
        u0 = np.sin(x + rng.random()) * np.cos(y) + 0.05 * rng.standard_normal((n, n))
        v0 = np.cos(x) * np.sin(2 * y + rng.random()) + 0.05 * rng.standard_normal((n, n))
        nu = np.array(rng.uniform(4e-3, 6e-3))  # 0-d, so that `out=` can hold its cotangent
        return np.zeros((n, n)), np.zeros((n, n)), u0, v0, nu

    f = partial(burgers2d, steps=60 * scale)
    # A short step, so that few finite differences straddle a change of wind.
    return Case(f, make_args, outputs=("u", "v"), wrt=("u0", "v0", "nu"), step=1e-8, rtol=1e-5)


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def pure(u, v, u0, v0, nu):
        dt = np.pad(np.full([n - 2 for n in u.shape], DT), 1)  # zero on the walls

        def advanced(q, u, v):
            p = jnp.pad(q, 1)
            north, south, west, east = p[:-2, 1:-1], p[2:, 1:-1], p[1:-1, :-2], p[1:-1, 2:]
            along_x = jnp.where(u > 0, q - west, east - q)
            along_y = jnp.where(v > 0, q - north, south - q)
            laplacian = north + south + west + east - 4 * q
            return q + dt * (nu / DX**2 * laplacian - (u * along_x + v * along_y) * (1 / DX))

        @partial(jax.checkpoint, prevent_cse=False)
        def step(fields, _):
            return tuple(advanced(q, *fields) for q in fields), None

        return jax.lax.scan(step, (u0, v0), length=case.f.keywords["steps"])[0]

    return pure


def c_version(case):
    from harness import build_adjoint

    n, steps = len(case.args(0)[0]), case.f.keywords["steps"]
    return build_adjoint(__file__, N=n, STEPS=steps, DT=DT, DX=DX)

"""Lattice-Boltzmann (D2Q9, BGK) flow past a cylinder in a periodic box, streamed by np.roll."""

from functools import partial

import numpy as np
from case import Case

CX = (0, 1, 0, -1, 0, 1, -1, -1, 1)
CY = (0, 0, 1, 0, -1, 1, 1, -1, -1)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHT = (4 / 9,) + 4 * (1 / 9,) + 4 * (1 / 36,)
OMEGA = 1.2


def lbm(f, f0, solid, *, steps):
    f[:] = f0
    post = np.empty_like(f)
    for _ in range(steps):
        rho = f.sum(axis=0)
        ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / rho
        uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / rho
        base = 1 - 1.5 * (ux**2 + uy**2)
        for i in range(9):
            cu = CX[i] * ux + CY[i] * uy
            equilibrium = WEIGHT[i] * rho * (base + 3 * cu + 4.5 * cu**2)
            post[i] = np.where(solid, f[OPPOSITE[i]], f[i] + OMEGA * (equilibrium - f[i]))
        for i in range(9):
            f[i] = np.roll(post[i], (CX[i], CY[i]), axis=(0, 1))


def case(scale: int = 1) -> Case:
    nx, ny = 128, 64

    def make_args(rng):
        drift = np.array(WEIGHT) * (1 + 0.15 * np.array(CX))
        f0 = drift[:, None, None] * rng.uniform(0.98, 1.02, (9, nx, ny))
        x, y = np.ogrid[:nx, :ny]
        return np.zeros_like(f0), f0, (x - nx // 4) ** 2 + (y - ny // 2) ** 2 < 64

    return Case(partial(lbm, steps=50 * scale), make_args, outputs="f", wrt="f0")


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def pure(f, f0, solid):
        @partial(jax.checkpoint, prevent_cse=False)
        def step(f, _):  # nine arrays: much faster than one stacked array
            rho = sum(f)
            ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / rho
            uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / rho
            base = 1 - 1.5 * (ux**2 + uy**2)
            streamed = []
            for i in range(9):
                cu = CX[i] * ux + CY[i] * uy
                equilibrium = WEIGHT[i] * rho * (base + 3 * cu + 4.5 * cu**2)
                post = jnp.where(solid, f[OPPOSITE[i]], f[i] + OMEGA * (equilibrium - f[i]))
                streamed.append(jnp.roll(post, (CX[i], CY[i]), axis=(0, 1)))
            return streamed, None

        return jnp.stack(jax.lax.scan(step, list(f0), length=case.f.keywords["steps"])[0])

    return pure


def c_version(case):
    from harness import build_adjoint

    _, nx, ny = case.args(0)[0].shape
    return build_adjoint(__file__, NX=nx, NY=ny, STEPS=case.f.keywords["steps"], OMEGA=OMEGA)

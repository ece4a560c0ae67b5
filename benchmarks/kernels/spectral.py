"""Two-dimensional turbulence by a pseudo-spectral method: five real FFTs for each stage."""

from functools import partial

import numpy as np
from case import Case

DT = 0.01


def wavenumbers(n):
    kx, ky = np.fft.fftfreq(n, 1 / n)[:, None], np.fft.rfftfreq(n, 1 / n)
    k2 = kx**2 + ky**2
    return kx, ky, k2, (abs(kx) < n / 3) & (ky < n / 3)


def turbulence(vorticity, start, viscosity, *, steps):
    kx, ky, k2, resolved = wavenumbers(len(start))
    inverse_k2 = 1 / np.where(k2 == 0, 1, k2)
    decay = np.exp(-viscosity[0] * k2 * DT)

    def advection(w):
        psi = w * inverse_k2
        u, v = np.fft.irfft2(1j * ky * psi), np.fft.irfft2(-1j * kx * psi)
        wx, wy = np.fft.irfft2(1j * kx * w), np.fft.irfft2(1j * ky * w)
        return -np.fft.rfft2(u * wx + v * wy) * resolved

    w = np.fft.rfft2(start)
    for _ in range(steps):  # Heun's method, with an integrating factor
        slope = advection(w)
        guess = decay * (w + DT * slope)
        w = decay * (w + 0.5 * DT * slope) + 0.5 * DT * advection(guess)
    vorticity[:] = np.fft.irfft2(w)


def case(scale: int = 1) -> Case:
    n = 128

    def make_args(rng):
        modes = np.fft.rfft2(rng.standard_normal((n, n))) * np.exp(-wavenumbers(n)[2] / 50)
        start = np.fft.irfft2(modes)
        return np.zeros((n, n)), start / start.std(), rng.uniform(1e-3, 2e-3, 1)

    f = partial(turbulence, steps=25 * scale)
    return Case(f, make_args, outputs="vorticity", wrt=("start", "viscosity"))


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def pure(vorticity, start, viscosity):
        kx, ky, k2, resolved = wavenumbers(len(start))
        inverse_k2 = 1 / np.where(k2 == 0, 1, k2)
        decay = jnp.exp(-viscosity[0] * k2 * DT)

        def advection(w):
            psi = w * inverse_k2
            u, v = jnp.fft.irfft2(1j * ky * psi), jnp.fft.irfft2(-1j * kx * psi)
            wx, wy = jnp.fft.irfft2(1j * kx * w), jnp.fft.irfft2(1j * ky * w)
            return -jnp.fft.rfft2(u * wx + v * wy) * resolved

        def step(w, _):  # no checkpoint: saving the fields is cheaper than more FFTs
            slope = advection(w)
            guess = decay * (w + DT * slope)
            return decay * (w + 0.5 * DT * slope) + 0.5 * DT * advection(guess), None

        w = jax.lax.scan(step, jnp.fft.rfft2(start), length=case.f.keywords["steps"])[0]
        return jnp.fft.irfft2(w)

    return pure

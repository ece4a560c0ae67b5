"""Perona-Malik diffusion of a colour image: padding, differences and a sum over channels."""

from functools import partial

import numpy as np
from case import Case


def denoise(image, noisy, contrast, *, steps):
    image[...] = noisy
    for _ in range(steps):
        padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge")
        down, right = np.diff(padded[:, 1:-1], axis=0), np.diff(padded[1:-1], axis=1)
        down /= 1 + np.sum(down**2, axis=2, keepdims=True) / contrast[0] ** 2
        right /= 1 + np.sum(right**2, axis=2, keepdims=True) / contrast[1] ** 2
        image += 0.2 * (np.diff(down, axis=0) + np.diff(right, axis=1))


def case(scale: int = 1) -> Case:
    n = 256

    def make_args(rng):
        noisy = np.kron(rng.random((8, 8, 3)), np.ones((n // 8, n // 8, 1)))
        noisy += rng.normal(0, 0.03, noisy.shape)
        return np.zeros_like(noisy), noisy, rng.uniform(0.1, 0.15, 2)

    f = partial(denoise, steps=20 * scale)
    return Case(f, make_args, outputs="image", wrt=("noisy", "contrast"))


def jax_version(case):
    import jax
    import jax.numpy as jnp

    def pure(image, noisy, contrast):
        def divergence(planes, axis):
            slope = jnp.diff(planes, axis=axis)
            flux = slope / (1 + sum(plane**2 for plane in slope) / contrast[axis - 1] ** 2)
            walls = [(1, 1) if k == axis else (0, 0) for k in range(3)]
            return jnp.diff(jnp.pad(flux, walls), axis=axis)

        @partial(jax.checkpoint, prevent_cse=False)
        def step(planes, _):  # channels first, so that rows are contiguous
            return planes + 0.2 * (divergence(planes, 1) + divergence(planes, 2)), None

        planes = jax.lax.scan(step, jnp.moveaxis(noisy, 2, 0), length=case.f.keywords["steps"])[0]
        return jnp.moveaxis(planes, 0, 2)

    return pure

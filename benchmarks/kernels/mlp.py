"""Four dense tanh layers, evaluated with out= into buffers: mostly matrix products."""

import numpy as np
from case import Case


def mlp(y, x, weights, biases):
    z = np.empty_like(y)
    h = x
    for w, b in zip(weights, biases):
        np.matmul(h, w, out=z)
        z += b
        h = np.tanh(z, out=y)


def case(scale: int = 1) -> Case:
    batch, width, layers = 128 * scale, 256, 4

    def make_args(rng):
        weights = [rng.standard_normal((width, width)) / np.sqrt(width) for _ in range(layers)]
        biases = [0.1 * rng.standard_normal(width) for _ in range(layers)]
        return np.zeros((batch, width)), rng.standard_normal((batch, width)), weights, biases

    return Case(mlp, make_args, outputs="y", wrt=("weights", "biases"))


def jax_version(case):
    import jax.numpy as jnp

    def pure(y, x, weights, biases):
        for w, b in zip(weights, biases):
            x = jnp.tanh(x @ w + b)
        return x

    return pure


def c_version(case):
    from harness import build_adjoint

    batch, width = case.args(0)[0].shape
    return build_adjoint(__file__, BATCH=batch, WIDTH=width)

"""Train a chain of dense layers, written as plain classes that multiply into their own buffers.

The weights are never passed to pyad: `Params` finds them wherever the model keeps them.
"""

import itertools
import tracemalloc

import numpy as np

import pyad

BATCH = 256


class Dense:
    def __init__(self, inputs, outputs, rng, activation=None):
        self.weights = rng.standard_normal((inputs, outputs)) / np.sqrt(inputs)
        self.bias = np.zeros(outputs)
        self.activation = activation
        self.out = np.empty((BATCH, outputs))

    def __call__(self, x):
        np.matmul(x, self.weights, out=self.out)
        self.out += self.bias
        return self.activation(self.out, out=self.out) if self.activation else self.out


class Chain:
    def __init__(self, widths, rng):
        self.layers = [Dense(m, n, rng, np.tanh) for m, n in itertools.pairwise(widths[:-1])]
        self.layers.append(Dense(*widths[-2:], rng))

    def loss(self, x, target):
        for layer in self.layers:
            x = layer(x)
        return np.mean((x - target) ** 2)


def batch(rng):
    x = rng.uniform(-2, 2, (BATCH, 2))
    return x, np.sin(x[:, :1] * x[:, 1:])


def main():
    rng = np.random.default_rng(0)
    model = Chain([2, 32, 32, 1], rng)
    params = pyad.Params(array for layer in model.layers for array in (layer.weights, layer.bias))
    prep = pyad.prepare_gradient(model.loss, *batch(rng), wrt=params)
    grads = prep.gradient(*batch(rng))
    velocities = [np.zeros_like(param) for param in params]

    for step in range(2001):
        loss, _ = prep.value_and_gradient(*batch(rng), out=grads)
        for param, velocity in zip(params, velocities, strict=True):
            velocity *= 0.9
            velocity -= 0.05 * grads[param]
            param += velocity
        if step % 250 == 0:
            print(f"step {step:4}   loss {loss:.5f}")

    x, target = batch(rng)
    tracemalloc.start()
    prep.gradient(x, target, out=grads)
    print(f"one gradient allocates at most {tracemalloc.get_traced_memory()[1]} bytes")


if __name__ == "__main__":
    main()

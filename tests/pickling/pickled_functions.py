"""The functions that the stored pickles name. They must keep their names and their meanings."""

import collections
import dataclasses

import numpy as np

import pyad

Pair = collections.namedtuple("Pair", "scale shift")
WEIGHTS = {"w": np.array([1.0, 2.0, 3.0])}
X, SEED = np.array([1.0, 2.0, 3.0]), np.array([1.0, 10.0, 100.0])
rng = np.random.default_rng()


@dataclasses.dataclass
class Model:
    pair: Pair
    tables: dict
    name: str = "model"


def model():
    return Model(Pair(np.float32(2), 0.5), {"a": [X.copy(), None], 3: (X * 1j, 7)})


def square(y, x):
    y[:] = x * x


def cubes(x):
    return np.sum(x**3)


def cubes_and_count(x):
    return cubes(x), len(x)


def weighted(x):
    return np.sum(WEIGHTS["w"] ** 2 * x)


def weighted_by(x, weights):
    return np.sum(weights * x**2)


def structured(m, g):
    return g(m.pair.scale * m.tables["a"][0] + m.pair.shift)


def noisy(x):
    return x * x * rng.normal(size=3)


def quantize(a):
    return np.round(a)


@pyad.rule(quantize)
def straight_through(config, a):
    return np.round(a), lambda d: (d,)


def quantized(x):
    return np.sum(quantize(x) ** 2)

"""Random chains of views, reshapes and writes alias exactly as NumPy's do."""

import math
import random

import numpy as np
import pytest

import pyad


def random_slice(rng, n):
    ends = [
        rng.choice([None, rng.randint(-n - 1, n + 1)]) if rng.random() < 0.4 else None for _ in "ab"
    ]
    return slice(*ends, rng.choice([1, 1, 1, -1, 2, -2]))


def random_shape(rng, size):
    shape = []
    while size > 1 and len(shape) < 3:
        shape.append(rng.choice([n for n in range(1, size + 1) if size % n == 0]))
        size //= shape[-1]
    return (*shape, size)


def random_step(rng, a):
    """The name of an operation that suits the array `a`, and its argument."""
    key = tuple(
        rng.randrange(-n, n)
        if n and a.ndim > 1 and k == 0 and rng.random() < 0.3
        else random_slice(rng, n)
        for k, n in enumerate(a.shape)
    )
    return rng.choice(
        [
            ("index", key),
            ("index", (*key[:1], None, *key[1:])),
            ("transpose", rng.sample(range(a.ndim), a.ndim)),
            ("reshape", (random_shape(rng, a.size), rng.choice("CCFA"))),
            ("reshape", (random_shape(rng, a.size), "C")),
            ("ravel", rng.choice("CFA")),
            ("copy", rng.choice("CFAK")),
            ("compute", None),
            ("contiguous", None),
            ("sum", rng.randrange(a.ndim) if a.ndim > 1 else ()),
            ("scale", rng.uniform(0.5, 1.5)),
            ("mix", rng.randrange(a.ndim)),
        ]
    )


def apply_step(a, name, argument):
    if name == "scale":
        a *= argument
        return a
    if name == "mix":
        a += np.flip(a, argument)
        return a
    return {
        "index": lambda: a[argument],
        "transpose": lambda: a.transpose(argument),
        "reshape": lambda: a.reshape(argument[0], order=argument[1]),
        "ravel": lambda: a.ravel(argument),
        "copy": lambda: a.copy(argument),
        "compute": lambda: 2 * a,
        "contiguous": lambda: np.ascontiguousarray(a),
        "sum": lambda: a.sum(argument),
    }[name]()


def random_input(rng):
    shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
    order, step = rng.choice("CF"), rng.choice([1, 1, -1, 2])

    def make(values):
        x = np.zeros([abs(step) * shape[0], *shape[1:]], order=order)[::step]
        x[...] = np.reshape(values, shape)
        return x

    return make, math.prod(shape)


def check_chain(seed, backend):
    rng = random.Random(seed)
    make, size = random_input(rng)
    arrays, steps = [make(np.zeros(size))], []
    for _ in range(10):
        k = rng.choice([-1, -1, rng.randrange(len(arrays))])
        steps.append((k, *random_step(rng, arrays[k])))
        arrays.append(apply_step(arrays[k], *steps[-1][1:]))

    def f(x):
        arrays = [x]
        for k, name, argument in steps:
            arrays.append(apply_step(arrays[k], name, argument))
        for a in arrays:
            a *= 1.25  # reaches every alias, so a view taken for a copy shows
        return np.concatenate([a.flatten() for a in arrays])

    # The chain is linear, so its Jacobian is its values at the unit vectors.
    jacobian = np.array([f(make(unit)) for unit in np.eye(size)])
    numbers = np.random.default_rng(seed)
    x, cotangent = numbers.random(size), numbers.random(jacobian.shape[1])
    prep = pyad.prepare_pullback(f, make(x), outputs="return", backend=backend)
    value, dx = prep.value_and_pullback(make(x), seed=cotangent)
    np.testing.assert_allclose(value, x @ jacobian, rtol=1e-12, err_msg=str(steps))
    np.testing.assert_allclose(dx.ravel(), jacobian @ cotangent, rtol=1e-12, err_msg=str(steps))


@pytest.mark.parametrize(
    ("backend", "count"), [("interpreted", 100), ("compiled", 8), ("dynamic", 8)]
)
def test_random_chains(backend, count):
    for seed in range(count):
        check_chain(seed, backend)

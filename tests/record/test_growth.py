"""The recorder's work is about linear in each dimension of a program."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from call_counts import calls_in

import pyad


def read(x, arrays):
    return sum(np.sum(array * x) for array in arrays)


def write(x, arrays):
    for array in arrays:
        array[:] = x
    return arrays[0][0]


def store(x, bodies):
    for body in bodies:
        body.z = x[0]
    return bodies[0].z


def assert_linear(arguments, size, wrt=lambda given: 0):
    def work(n):
        given = arguments(n)
        options = {"wrt": wrt(given), "backend": "interpreted"}
        return calls_in(lambda: pyad.prepare_gradient(*given, **options)).total()

    work(2)  # imports
    small, medium, large = work(size), work(2 * size), work(3 * size)
    assert large - medium < 1.05 * (medium - small)


@pytest.mark.parametrize(
    "f, make",
    [
        (read, lambda n: [np.ones(4) for _ in range(n)]),
        (read, lambda n: [np.ones(4)] * n),
        (write, lambda n: [np.ones(4) for _ in range(n)]),
        (write, lambda n: list(np.ones((4, n)).T)),
        (store, lambda n: [SimpleNamespace(z=0.0) for _ in range(n)]),
    ],
    ids=["arrays read", "one array often", "arrays written", "columns written", "objects changed"],
)
def test_many_external_values(f, make):
    assert_linear(lambda n: (f, np.ones(4), make(n)), 50)


def test_many_params():
    def arguments(n):
        return read, np.ones(4), [np.ones(4) for _ in range(n)]

    assert_linear(arguments, 50, wrt=lambda given: pyad.Params(given[2]))


def test_a_chain_of_elifs(tmp_path):
    def arguments(n):
        arms = [f"    {'el' * (k > 0)}if x[0] < {k}: s = {k} * x[1]\n" for k in range(n)]
        path = tmp_path / f"chain{n}.py"
        path.write_text("".join(["def f(x):\n    s = 0.0\n", *arms, "    return s\n"]))
        return runpy.run_path(str(path))["f"], np.ones(4)

    assert_linear(arguments, 20)

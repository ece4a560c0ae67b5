"""Sparse Jacobians and Hessians: the pattern is structural, and never stale."""

import linecache
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad import debug

every_backend = pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])


@every_backend
def test_stencil_keeps_the_entries_that_happen_to_be_zero(backend):
    def f(y, x, k):
        y[:] = k * x * (np.roll(x, 1, 0) + np.roll(x, -1, 1))

    y, x = np.zeros((5, 6)), np.random.default_rng(0).random((5, 6))
    prep = pyad.prepare_jacobian(f, y, 0 * x, 1.0, wrt=(1, 2), sparse=True, backend=backend)
    at_zero = prep.jacobian(y, 0 * x, 2.0)
    assert at_zero.nnz == 4 * x.size and not at_zero.data.any()
    value, jacobian = prep.value_and_jacobian(y, x, 2.0, out=at_zero)
    assert value is y and jacobian is at_zero and y.all()
    assert_allclose(jacobian.toarray(), pyad.jacobian(f, y, x, 2.0, wrt=(1, 2)))


@every_backend
def test_pattern_follows_indices_and_branches(backend):
    def f(y, x, index):
        for i in range(len(y)):
            y[i] = x[index[i]] ** 2 if x[i] > 0 else x[0] * x[-1]

    y, rng = np.zeros(20), np.random.default_rng(0)
    prep = pyad.prepare_jacobian(f, y, np.ones(20), np.arange(20), sparse=True, backend=backend)
    jacobian = None
    for _ in range(4):
        x, index = rng.standard_normal(20), rng.integers(20, size=20)
        expected = np.zeros((20, 20))
        expected[x > 0, index[x > 0]] = 2 * x[index[x > 0]]
        expected[x <= 0, 0], expected[x <= 0, -1] = x[-1], x[0]
        jacobian = prep.jacobian(y, x, index, out=jacobian)
        assert_allclose(jacobian.toarray(), expected)
        assert jacobian.nnz == np.count_nonzero(expected)


def test_later_calls_never_touch_a_result_and_ignore_what_is_done_to_it():
    x = np.arange(3.0)
    prep = pyad.prepare_jacobian(np.square, x, outputs="return", sparse=True)
    first = prep.jacobian(x)
    first.eliminate_zeros()
    assert_array_equal(prep.jacobian(x + 1).toarray(), np.diag([2, 4, 6]))
    assert_array_equal(first.toarray(), np.diag([0, 2, 4]))
    with pytest.raises(pyad.PreparationMismatchError, match="csr_array"):
        prep.jacobian(x, out=np.empty((3, 3)))


def test_function_that_ignores_its_input_has_no_entries():
    jacobian = pyad.jacobian(lambda x: np.ones(2), np.ones(3), outputs="return", sparse=True)
    assert (jacobian.shape, jacobian.nnz) == ((2, 3), 0)


def test_random_draws_are_shared_by_the_pattern_and_all_colours():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)

    def f(x):
        return x[rng.integers(5, size=5)] + 10 * x

    prep = pyad.prepare_jacobian(f, np.ones(5), outputs="return", sparse=True)
    for _ in range(3):
        expected = np.eye(5)[twin.integers(5, size=5)] + 10 * np.eye(5)
        assert_array_equal(prep.jacobian(np.ones(5)).toarray(), expected)


@every_backend
def test_rosenbrocks_hessian_is_tridiagonal(backend):
    from scipy.optimize import rosen_hess

    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    x = np.linspace(-1, 2, 60)[::-2]
    hessian = pyad.prepare_hessian(rosenbrock, x, sparse=True, backend=backend).hessian(x)
    assert hessian.nnz == 3 * 30 - 2
    assert_allclose(hessian.toarray(), rosen_hess(x))


def test_dense_row_and_inputs_of_two_widths():
    def f(a, b):
        return (a * a).astype(np.float32), a @ np.arange(40.0) + b[0] * b[1]

    a, b = np.arange(40.0), np.array([2, 3], np.float32)
    expected = np.block([[np.diag(2 * a), np.zeros((40, 2))], [a, 3, 2]])
    prep = pyad.prepare_jacobian(f, a, b, outputs="return", wrt=(0, 1), sparse=True)
    for _ in range(2):
        assert_array_equal(prep.jacobian(a, b).toarray(), expected)
    assert_array_equal(pyad.jacobian(f, a, b, outputs="return", wrt=(0, 1)), expected)


def padded(x):
    u = np.zeros((6, 8))
    u[1:-1, 1:-1] = x.reshape(4, 6)
    u[0], u[:, -1] = u[1] ** 2, -u[:, 1]
    flux = np.diff(u, axis=0) * np.exp(u[1:] + u[:-1])
    return (np.diff(flux, axis=0)[:, 1:-1] + u[1:-1, 2:] * u[1:-1, :-2]).ravel()


def overwritten(x):
    y, k = x * x, np.sin(x)
    y[1:] *= y[:-1]
    y[::3] = k[1::3] * x[0]
    k[:] = 2
    y[5:1:-1] += k[:4] / x[2:6]
    y.reshape(4, 6)[1:3, ::2] -= x[:3] * x[-1]
    y[7] = 0
    return y


POINTWISE = {
    "padded": padded,
    "overwritten": overwritten,
    "rolls that meet": lambda x: np.roll(x.reshape(2, 12), 1, 0) * np.roll(x.reshape(2, 12), -1, 0),
    "transposed": lambda x: x.reshape(4, 6).T.ravel() * x,
    "selects": lambda x: np.where(x > 0.5, np.sqrt(x - 0.5), np.maximum(x, x[::-1])),
    "table": lambda x: x[np.arange(48) ** 2 % 24] ** 2 * np.tile(x, 2),
    "computed indices": lambda x: x[(x * 24).astype(int)] * x,
    "joined": lambda x: np.concatenate([x[:3] ** 2, np.ones(2), np.outer(x[:2], x[:3]).ravel()]),
    "two widths": lambda x: (x.astype(np.float32) ** 2, x[1] * x[2], x[:0], np.ones(2)),
    "complex inside": lambda x: np.abs((x[1:] + 1j * x[:-1]) ** 2),
    "scalars": lambda x: np.array([x[0] * x[1], np.cos(x[1]), x[3] / x[0]]),
}


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
@pytest.mark.parametrize("name", POINTWISE)
def test_pointwise_code_gives_its_entries_in_one_run(name, backend):
    f, points = POINTWISE[name], np.random.default_rng(0).random((2, 24))
    prep = pyad.prepare_jacobian(f, points[0], outputs="return", sparse=True, backend=backend)
    assert len(debug.differentiated(prep).inputs) == len(debug.recorded(prep).inputs)
    out = None
    for x in points:
        out = prep.jacobian(x, out=out)
        expected = pyad.jacobian(f, x, outputs="return", backend="interpreted")
        assert_allclose(out.toarray(), expected, 1e-6 if name == "two widths" else 1e-13, 1e-14)


def random_stencil(seed):
    """A function that reads and writes random views of two fields."""
    chance = random.Random(seed)

    def view(rows, columns):
        base = chance.choice(["{}", "{}.T", "{}[::-1]", "{}.ravel().reshape(6, 6)"])
        spans = []
        for length in rows, columns:
            step = chance.choice([1, 1, 2] if length <= 3 else [1])
            start = chance.randint(0, 5 - step * (length - 1))
            spans.append(f"{start}:{start + step * (length - 1) + 1}:{step}")
        return f"{base.format(chance.choice('uv'))}[{', '.join(spans)}]"

    forms = [
        "A * B", "A - 2 * B", "np.sin(A)", "np.where(A > B, A, k * B)", "np.roll(A, 1, 1) + k",
        "A[:1] / (1 + B**2)", "np.pad(A, 1)[2:, :-2]", "A", "1.5", "np.maximum(A, B[0, 0])",
    ]  # fmt: skip
    lines = ["def f(x, k):", "u, v = x.copy(), np.ones((6, 6))"]
    for _ in range(4):
        shape = chance.choice([1, 3, 5, 6]), chance.choice([1, 3, 5, 6])
        value = chance.choice(forms).replace("A", view(*shape)).replace("B", view(*shape))
        lines.append(f"{view(*shape)} {chance.choice(['=', '+=', '*='])} {value}")
    source, name = "\n    ".join([*lines, "return u * v"]), f"<random stencil {seed}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), names := {"np": np, "__name__": "random_stencil"})
    return names["f"]


def check_random_stencil(seed, backend="interpreted"):
    """Gives how many of its Jacobian and a Hessian took one run."""
    f, x = random_stencil(seed), np.random.default_rng(seed).random((6, 6))

    def total(x, k):
        return np.sum(f(x, k) ** 2)

    options, sweeps = {"wrt": (0, 1), "backend": backend}, 0
    for name, g, keywords in ("jacobian", f, {"outputs": "return"}), ("hessian", total, {}):
        prep = getattr(pyad, f"prepare_{name}")(g, x, 0.7, sparse=True, **keywords, **options)
        expected = getattr(pyad, name)(g, x, 0.7, **keywords, wrt=(0, 1), backend="interpreted")
        assert_allclose(getattr(prep, name)(x, 0.7).toarray(), expected, 1e-11, 1e-12)
        sweeps += len(debug.differentiated(prep).inputs) > len(debug.recorded(prep).inputs)
    return 2 - sweeps


def test_random_stencils():
    assert sum(map(check_random_stencil, range(25))) >= 20

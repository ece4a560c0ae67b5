"""Products of matrices, in tiles of registers and by BLAS, against NumPy's `einsum`."""

import numpy as np
import pytest
from fences import SIDES, fenced
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad import _core as core
from pyad import debug

WIDTHS = (16, 32, 64)

# Lengths leave part of a tile, of a panel and of a block over at every vector width.
CONTRACTIONS = [
    ("ik,kj->ij", {"i": 13, "j": 37, "k": 19}, "float64"),
    ("ik,kj->ij", {"i": 16, "j": 64, "k": 32}, "float32"),
    ("ki,jk->ij", {"i": 35, "j": 21, "k": 301}, "float32"),
    ("ik,jk->ji", {"i": 531, "j": 9, "k": 270}, "float64"),
    ("ik,kj->ij", {"i": 301, "j": 3, "k": 75}, "float64"),
    ("bik,bjk->bij", {"b": 7, "i": 12, "j": 12, "k": 12}, "float64"),
    ("bik,kj->bij", {"b": 9, "i": 5, "j": 6, "k": 7}, "float32"),
    ("ijcd,cdab->ijab", {"i": 3, "j": 5, "c": 23, "d": 17, "a": 3, "b": 7}, "float64"),
    ("cidj,bdac->iajb", {"i": 3, "j": 5, "c": 6, "d": 7, "a": 9, "b": 2}, "float64"),
    ("ikb,kjb->ijb", {"b": 3, "i": 9, "j": 10, "k": 11}, "float32"),
    ("iks,kj->ij", {"s": 3, "i": 9, "j": 10, "k": 11}, "float64"),
    ("ik,kj->ij", {"i": 11, "j": 19, "k": 14}, "complex128"),
    ("bki,bjk->bij", {"b": 2, "i": 7, "j": 18, "k": 9}, "complex64"),
]


@pytest.fixture
def generate_for(monkeypatch):
    """Has programs compiled at a vector width, with a guard page on one side of each array."""
    program = core.Program

    def generate_for(width, side):
        def planned(function, **options):
            if options:
                options |= {"vector_bytes": width, "fma": options["fma"] and width > 16}
            return program(function, **options, fences=side)

        monkeypatch.setattr(core, "Program", planned)

    return generate_for


def whole_numbers(shape, dtype, seed):
    """Small enough that sums of their products are exact, in any order."""
    real, imaginary = np.random.default_rng(seed).integers(-4, 5, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def check_contraction(subscripts, lengths, dtype, side="after", **options):
    labels = subscripts.replace("->", ",").split(",")
    a, b, seed = (
        fenced(whole_numbers([lengths[x] for x in term], dtype, k), side)
        for k, term in enumerate(labels)
    )

    def f(a, b):
        return np.einsum(subscripts, a, b)

    def cotangent(own, other, other_labels):
        ones = np.ones([lengths[x] for x in own], dtype)
        return np.einsum(f"{labels[2]},{other_labels},{own}->{own}", seed, other.conj(), ones)

    prep = pyad.prepare_pullback(f, a, b, outputs="return", wrt=(0, 1), **options)
    for _ in range(2):  # the second finds the first's results where it expects zeros
        value, (da, db) = prep.value_and_pullback(a, b, seed=seed)
        assert_array_equal(value, f(a, b))
        assert_array_equal(da, cotangent(labels[0], b, labels[1]))
        assert_array_equal(db, cotangent(labels[1], a, labels[0]))
    return prep


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("row", range(len(CONTRACTIONS)))
def test_tiles_give_each_sum_and_stay_inside_their_arrays(row, width, generate_for):
    side = SIDES[(row + width // 16) % 3 > 0]
    generate_for(width, side)
    prep = check_contraction(*CONTRACTIONS[row], side, backend="compiled", threads=1)
    assert "call" not in str(debug.optimised(prep))


@pytest.mark.parametrize("row", range(len(CONTRACTIONS)))
def test_the_interpreter_gives_each_sum(row):
    check_contraction(*CONTRACTIONS[row], backend="interpreted")


@pytest.mark.parametrize(
    ("subscripts", "lengths"),
    [
        ("ik,kj->ij", {"i": 100, "j": 96, "k": 99}),
        ("bik,bjk->bij", {"b": 200, "i": 17, "j": 17, "k": 17}),
        ("ki,kj->ij", {"i": 5, "j": 7, "k": 30_001}),
    ],
)
def test_products_run_in_parts(subscripts, lengths, generate_for):
    generate_for(64, "after")
    prep = check_contraction(subscripts, lengths, "float64", backend="compiled", threads=3)
    assert debug.llvm_ir(prep).count("call void @pyad_run_in_parallel") >= 3


def test_only_large_products_on_one_thread_call_blas():
    def calls(n, threads):
        x = np.zeros((n, n), np.float32)
        prep = pyad.prepare_pullback(
            lambda x: x @ x, x, outputs="return", backend="compiled", threads=threads
        )
        return str(debug.optimised(prep)).count("call matmul")

    assert [calls(32, 1), calls(512, 1), calls(512, 2)] == [0, 3, 0]


def test_a_program_that_calls_blas_still_runs_its_kernels_in_parts():
    def f(x, v):
        return np.exp(x) * (v @ v > 2)

    x, v = np.zeros((300, 300)), np.ones(50)
    prep = pyad.prepare_pullback(f, x, v, outputs="return", wrt=0, backend="compiled", threads=2)
    assert "call matmul" in str(debug.optimised(prep))
    assert "call void @pyad_run_in_parallel" in debug.llvm_ir(prep)
    assert_array_equal(prep.pullback(x, v, seed=x + 3), x + 3)


def convolve(y, x, w):
    for i in range(y.shape[1]):
        y[:, i] = np.sum(x[:, i : i + 3, :, None] * w, axis=(1, 2))


def accumulate(y, x, w):
    y[:] = 1
    y[1:, ::-1] += 0.5 * x[1:, 0] @ w[0, :, ::-1][:, 1:]
    y[:, :7] -= x[:, 1, ::-1] @ w[1, :, ::-1][:, :7]


def gather(y, x, w):
    y[:] = np.roll(x[:, 0], 2, axis=1) @ w[0, :, 1:] + x[np.arange(9) // 2, 1] @ w[1, :, :-1]


def shrink(y, x, w):
    y[:] = 0
    for i in range(10):
        y[i:, i:] += np.tanh(x[i:, 0, : i + 2] @ w[0, : i + 2, i:-1])


def mix_real_and_complex(y, x, w):
    z = (x[:, 0] + 1j * x[:, 1]) @ w[0] + x[:, 2] @ (w[1] - 2j * w[2]).conj()
    y[:] = (z.real * z.imag)[:, 1:]


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
@pytest.mark.parametrize("f", [convolve, accumulate, gather, shrink, mix_real_and_complex])
def test_products_of_views_and_computed_factors(f, backend, generate_for):
    generate_for(32, "after")
    rng = np.random.default_rng(0)
    x, w = rng.uniform(-1, 1, (9, 6, 17)), rng.uniform(-1, 1, (3, 17, 22))
    y = np.zeros((9, 4, 22) if f is convolve else (9, 21))
    pyad.testing.check_pullback(f, y, x, w, wrt=(1, 2), backend=backend)


def test_second_derivatives_of_a_complex_product():
    def f(x):
        return np.sum(((x[0] + 1j * x[1]) @ (x[2] + 1j * x[3])).imag)

    x, v = (whole_numbers((4, 13, 13), "float64", seed) for seed in (0, 1))
    rows, columns = v.sum(axis=2)[:, None, :], v.sum(axis=1)[:, :, None]
    expected = np.stack(np.broadcast_arrays(rows[3], rows[2], columns[1], columns[0]))
    assert_array_equal(pyad.hvp(f, x, tangent=v, backend="compiled"), expected)


@pytest.mark.parametrize("width", WIDTHS)
def test_a_broadcast_product_keeps_its_strong_zeros(width, generate_for):
    def f(a, b):
        return np.sum(a[:, :, None] * b, axis=1)

    generate_for(width, "after")
    a, b, seed = (whole_numbers((19, 19), "float64", k) for k in range(3))
    seed[:, 4] = seed[7] = 0
    expected = seed @ b.T, a.T @ seed
    a[7, 2], b[3, 4] = np.inf, np.nan
    prep = pyad.prepare_pullback(f, a, b, outputs="return", wrt=(0, 1), backend="compiled")
    assert "[19, 19, 19] {" not in str(debug.optimised(prep))
    assert_array_equal(prep.pullback(a, b, seed=seed), expected)


def test_rounding_does_not_depend_on_the_layout():
    def f(a, b):
        return np.tensordot(a, b)

    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((11, 30, 21)), rng.standard_normal((30, 21, 13))
    first, second = (
        pyad.value_and_pullback(
            f, *args, seed=np.ones((11, 13)), outputs="return", wrt=0, backend="compiled"
        )[0]
        for args in [(a, b), (np.asfortranarray(a), np.asfortranarray(b))]
    )
    assert_array_equal(first, second)
    assert_allclose(first, f(a, b), atol=1e-12)

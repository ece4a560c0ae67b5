"""The least memory that a long run needs, what is counted, and checkpoints with no limit."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad.call.plan import fitting

INTERPRETED = {"backend": "interpreted"}


def wave(c):
    u, old, new, total = np.zeros(c.shape), np.zeros(c.shape), np.zeros(c.shape), 0.0
    for t in range(300):
        new[1:-1] = 2 * u[1:-1] - old[1:-1] + c[1:-1] ** 2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        new[4] += np.exp(-(((t - 20) / 6) ** 2))
        old, u, new = u, new, old
        total += u[9] ** 2
    return total


SPEEDS = np.full(10_000, 0.4)


def least_for(f, *args, **options):
    with pytest.raises(pyad.MemoryLimitError) as caught:
        pyad.prepare_gradient(f, *args, memory_limit=0, **options)
    return int(re.search(r"at least (\d+) bytes", str(caught.value))[1])


def test_a_wave_fits_in_thirty_fields():
    prep = pyad.prepare_gradient(wave, SPEEDS, memory_limit=30 * SPEEDS.nbytes)
    expected = pyad.gradient(wave, SPEEDS, **INTERPRETED)
    assert_allclose(prep.gradient(SPEEDS), expected, rtol=1e-9, atol=1e-9)
    assert prep.stats.bytes <= 30 * SPEEDS.nbytes


def shots(x):
    total = 0.0
    for shot in range(12):
        u = x + 0.1 * shot
        for _ in range(90):
            u = u + 0.01 * np.sin(u)
        total += np.sum(u * u)
    return total


def stages(x):
    for _ in range(200):
        x = x + 0.01 * np.sin(x)
    for _ in range(3):
        x = np.cos(x)
    for _ in range(50):
        x = x + 0.01 * x * np.roll(x, 1)
    return np.sum(x)


@pytest.mark.parametrize("f", [wave, shots, stages])
def test_every_limit_from_the_least_in_the_message_fits_and_none_below(f):
    x = np.linspace(0.3, 0.4, 500)
    least, expected = least_for(f, x, **INTERPRETED), pyad.gradient(f, x, **INTERPRETED)
    assert least < 45 * x.nbytes
    with pytest.raises(pyad.MemoryLimitError, match=f"at least {least} bytes"):
        pyad.prepare_gradient(f, x, memory_limit=least - 1, **INTERPRETED)
    for limit in (least, least + 5 * x.nbytes, 2 * least, 5 * least):
        prep = pyad.prepare_gradient(f, x, memory_limit=limit, **INTERPRETED)
        assert_allclose(prep.gradient(x), expected, rtol=1e-12)
        assert prep.stats.bytes <= limit


def counted(x, steps):
    for _ in range(steps):
        x = x + 0.01 * np.sin(x)
    return np.sum(x)


def until(x, steps):
    t = 0
    while t < steps:
        x, t = x + 0.01 * np.sin(x), t + 1
    return np.sum(x)


def in_rounds(x, steps):
    for _ in range(2):
        for _ in range(steps // 2):
            x = x + 0.01 * np.sin(x)
    return np.sum(x)


def slope(x, steps):
    found = np.ones_like(x)
    for _ in range(steps):
        x, found = x + 0.01 * np.sin(x), found * (1 + 0.01 * np.cos(x))
    return found


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
@pytest.mark.parametrize("f", [counted, until, in_rounds])
def test_a_loop_of_any_run_time_length_fits_in_a_few_states(f, backend):
    x = np.linspace(1, 2, 300)
    prep = pyad.prepare_gradient(f, x, 4, memory_limit=30 * x.nbytes, backend=backend)
    for steps in (4, 600, 0, 2, 58):
        assert_allclose(prep.gradient(x, steps), slope(x, steps))
        assert prep.stats.bytes <= 30 * x.nbytes
    assert prep.stats.recordings == 1


def logistic(x, steps):
    for _ in range(steps):
        x = x + 0.001 * x * (1 - x)
    return np.sum(x)


def test_with_no_limit_a_long_tape_is_checkpointed_only_if_steps_are_cheap(monkeypatch):
    def cheap(x):
        return logistic(x, 500)

    def costly(x):
        for _ in range(500):
            x = np.log1p(np.tan(np.tanh(x) / np.cosh(x)))
        return np.sum(x)

    x = np.linspace(0.1, 0.9, 1000)
    taped = pyad.prepare_gradient(cheap, x)
    monkeypatch.setattr(fitting, "LONG_TAPE_BYTES", 100 * x.nbytes)
    prep = pyad.prepare_gradient(cheap, x)
    assert "run again once" in prep.explain() and prep.stats.bytes < taped.stats.bytes / 8
    assert_allclose(prep.gradient(x), taped.gradient(x), rtol=1e-12)
    assert "Checkpoints: none" in pyad.prepare_gradient(costly, x).explain()
    assert "Checkpoints: none" in pyad.prepare_gradient(cheap, x, memory_limit="1 GiB").explain()

    prep = pyad.prepare_gradient(logistic, x, 10)
    prep.gradient(x, 50)
    assert "Checkpoints: none" in prep.explain()
    assert_allclose(prep.gradient(x, 500), taped.gradient(x), rtol=1e-12)
    assert "Checkpoints: none" not in prep.explain()


def test_factors_and_large_arrays_are_counted():
    sparse, linalg = pytest.importorskip("scipy.sparse"), pytest.importorskip("scipy.sparse.linalg")
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(60, 60))
    laplacian, b = sparse.csc_array(sparse.kronsum(line, line)), np.ones(3600)

    def f(b):
        return np.sum(linalg.spsolve(laplacian, b) ** 2)

    prep = pyad.prepare_gradient(f, b, **INTERPRETED)
    before = prep.stats.bytes
    prep.gradient(b)
    assert 8 < (prep.stats.bytes - before) / linalg.splu(laplacian).nnz < 16
    assert re.search(r"MiB +test_memory_limits.py:\d+ +the factors of `splu`", prep.explain())

    a = np.eye(400)
    prep = pyad.prepare_gradient(lambda a: np.sum(np.linalg.inv(a)), a, **INTERPRETED)
    assert re.search(r"Large arrays in the arena:\n.*\n  1.221 MiB ", prep.explain())
    assert "2.441 MiB for the work of `inv`" in prep.explain()


def coupled(y, x, steps):
    """Blocks of four that mix within themselves, and one element that gathers every tenth."""
    y[:] = x
    blocks = y[:-4].reshape(-1, 4)
    for _ in range(steps):
        blocks += 0.001 * np.sin(np.roll(blocks, 1, axis=1))
        y[-1] += 0.001 * np.sum(y[:-4:40])
        y[-2] = 0.5 * y[-2] + 0.001 * y[-1]


def test_the_sparse_pattern_of_a_long_run():
    pytest.importorskip("scipy")
    y, x = np.zeros(204), np.linspace(0, 1, 204)
    found = pyad.jacobian(coupled, y, x, 1000, sparse=True, **INTERPRETED)
    expected = np.eye(204, dtype=bool)
    expected[:-4, :-4] = np.kron(np.eye(50), np.ones((4, 4)))
    expected[-2:, :-4], expected[-2, -1] = np.arange(200) % 40 < 4, True
    found.data[:] = 1
    assert_array_equal(found.toarray(), expected)


PEAK_OF_A_PATTERN = """
import re, numpy as np, pyad

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

def f(y, x, steps):
    y[:] = x
    for _ in range(steps):
        y[::2], y[1::2] = y[::2] + 1e-3 * y[1::2], y[1::2] - 1e-3 * y[::2]

y, x = np.zeros(1000), np.ones(1000)
prep = pyad.prepare_jacobian(f, y, x, 2, sparse=True, backend="interpreted")
prep.jacobian(y, x, 2)
before = peak()
assert prep.jacobian(y, x, 4000).nnz == 2000
print(peak() - before)
"""


@pytest.mark.own_allocator
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_finding_a_pattern_takes_memory_for_the_pattern_and_not_for_the_run(tmp_path):
    pytest.importorskip("scipy")
    (script := tmp_path / "pattern.py").write_text(PEAK_OF_A_PATTERN)
    assert int(subprocess.check_output([sys.executable, script])) < 10 * 2**20

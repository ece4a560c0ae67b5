"""Preps in other processes: `multiprocessing`, Dask, and a process that lacks the source file."""

import multiprocessing
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyad

EXAMPLES = Path(__file__).parents[2] / "examples"


def decay(x, steps):
    for _ in range(steps):
        x = 0.9 * x
    return np.sum(x * x)


def task(prep, k):
    return prep.gradient(np.full(4, float(k)), k)[0], os.getpid(), prep.stats.recordings


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_each_worker_records_once_and_compiles_nothing(method, tmp_path, monkeypatch):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"needs {method}")
    monkeypatch.setenv("PYAD_CACHE_DIR", str(tmp_path))
    prep = pyad.prepare_gradient(decay, np.ones(4), 3)
    entries = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    with multiprocessing.get_context(method).Pool(2) as pool:
        pending = pool.starmap_async(task, [(prep, k) for k in range(12)], chunksize=1)
        slopes, workers, recordings = zip(*pending.get(120))
    assert_allclose(slopes, [2 * k * 0.81**k for k in range(12)])
    assert os.getpid() not in workers and set(recordings) == {1}
    assert entries and {path: path.stat().st_ino for path in tmp_path.iterdir()} == entries


SENDER = """
import sys, cloudpickle, numpy as np, pyad

SECRET = "not for the pickle"
STEPS, W = 1000, np.array([1.0, 2.0])

def step(x):
    return x + W / STEPS

def clipped(a):
    return np.round(a)

@pyad.rule(clipped)
def straight_through(config, a):
    return np.round(a), lambda d: (d,)

def f(x):
    for _ in range(STEPS):
        x = step(x)
    return np.sum(clipped(x) ** 2)

prep = pyad.prepare_gradient(f, np.ones(2), wrt=pyad.Params([W]), backend="interpreted")
sys.stdout.buffer.write(cloudpickle.dumps(prep))
"""
RECEIVER = """
import pickle, sys, numpy as np
prep = pickle.load(sys.stdin.buffer)
assert np.allclose(prep.gradient(np.ones(2)).values(), [[4, 6]])
assert "Unrolled loops: none" in prep.explain()
"""


def test_script_takes_its_source_rules_and_params_to_a_process_without_it(tmp_path):
    pytest.importorskip("cloudpickle")
    script = tmp_path / "sender.py"
    script.write_text(SENDER)
    data = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, check=True).stdout
    script.unlink()
    assert b"not for the pickle" not in data
    subprocess.run([sys.executable, "-c", RECEIVER], input=data, check=True)


BRANCHING_SENDER = """
import sys, cloudpickle, numpy as np, pyad

def clipped(a):
    return np.round(a)

pyad.rule(clipped)(lambda config, a: (np.round(a), lambda d: (d,)))

def coarse(x):
    return clipped(x)

def f(x, mode):
    return np.sum((coarse(x) if mode == "coarse" else x) ** 2)

prep = pyad.prepare_gradient(f, np.ones(2), "fine", backend="interpreted")
sys.stdout.buffer.write(cloudpickle.dumps(prep))
"""


def test_rule_on_a_path_that_was_not_recorded_travels_too(tmp_path):
    pytest.importorskip("cloudpickle")
    script = tmp_path / "sender.py"
    script.write_text(BRANCHING_SENDER)
    data = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, check=True).stdout
    assert pickle.loads(data).gradient(np.ones(2), "coarse").tolist() == [2, 2]


def test_seismic_shots_on_a_dask_cluster():
    pytest.importorskip("distributed")
    command = [sys.executable, EXAMPLES / "seismic_on_dask.py", "--iterations", "3"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    misfits = [float(x) for x in re.findall(r"misfit +(\S+)", printed)]
    assert misfits == sorted(misfits, reverse=True) and misfits[-1] < 0.8 * misfits[0]
    assert re.search(r"recordings in each worker: \[1(, 1)?\]", printed)


def test_cloudpickled_function_is_followed_from_its_file():
    cloudpickle = pytest.importorskip("cloudpickle")

    def f(x):
        for _ in range(1000):
            x = 0.999 * x
        return x

    prep = pyad.prepare_gradient(cloudpickle.loads(cloudpickle.dumps(f)), 1.0, size_limit=100)
    assert prep.gradient(1.0) == pytest.approx(0.999**1000)

"""Runs the `ranks_*.py` files under mpiexec. A launch is slow, so each takes many tests.

To run one by hand: mpiexec -n 2 python -m mpi4py -m pytest -x tests/mpi/ranks_errors.py
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MPIEXEC = shutil.which(
    "mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
)

pytestmark = pytest.mark.skipif(
    MPIEXEC is None or importlib.util.find_spec("mpi4py") is None, reason="needs mpi4py and mpiexec"
)


def launch(ranks, *arguments):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)]
    threads = {"PYAD_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        command,
        env=os.environ | threads,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            output = process.communicate(timeout=480)[0]
        except subprocess.TimeoutExpired:
            process.terminate()  # which mpiexec passes on to the ranks
            pytest.fail(f"The ranks hang:\n{process.communicate()[0]}")
    return process.returncode, output


@pytest.mark.parametrize(
    ("ranks", "selection"), [(2, ""), (4, "wave or not (compiled or dynamic)")], ids=["2", "4"]
)
def test_on_ranks(ranks, selection):
    # `-m mpi4py` aborts all ranks when one fails, or the others would wait for it.
    options = ["-x", "-q", "-p", "no:cacheprovider", "-k", selection]
    files = sorted(HERE.glob("ranks_*.py"))
    status, output = launch(ranks, "-m", "mpi4py", "-m", "pytest", *options, *files)
    assert status == 0, output
    assert output.count(" passed") == ranks, output


def test_the_example():
    status, output = launch(2, HERE.parents[1] / "examples" / "mpi_wave.py")
    assert status == 0, output
    assert "agrees with one process" in output


def test_a_rank_that_dies_between_calls_stops_the_others(tmp_path):
    script = tmp_path / "dies.py"
    script.write_text(
        "import numpy as np, pyad\n"
        "from mpi4py import MPI\n"
        "def f(x):\n"
        "    return MPI.COMM_WORLD.allreduce(np.sum(x * x))\n"
        "pyad.gradient(f, np.ones(2))\n"
        "if MPI.COMM_WORLD.rank == 1:\n"
        "    raise KeyError('no such file')\n"
        "pyad.gradient(f, np.ones(2))\n"
    )
    status, output = launch(2, script)
    assert status != 0
    assert "CommunicationError: Another rank has failed. Rank 1 has exited with KeyError" in output


def test_the_user_may_free_communicators_and_finalize(tmp_path):
    script = tmp_path / "tidy.py"
    script.write_text(
        "import sys, numpy as np, pyad\n"
        "pyad.gradient(np.sum, np.ones(2))\n"
        "assert 'mpi4py' not in sys.modules\n"
        "from mpi4py import MPI\n"
        "def f(x, comm):\n"
        "    return comm.allreduce(np.sum(x * x))\n"
        "for release in ['Free', 'Disconnect', 'free'] * 2:\n"
        "    comm = MPI.COMM_WORLD.Dup()\n"
        "    assert pyad.gradient(f, np.ones(1), comm) == 2\n"
        "    getattr(comm, release)()\n"
        "def g(x):\n"
        "    comm = MPI.COMM_WORLD.Dup()\n"
        "    total = f(x, comm)\n"
        "    comm.Disconnect()\n"
        "    return total\n"
        "assert pyad.gradient(g, np.ones(1), backend='interpreted') == 2\n"
        "assert pyad.gradient(f, np.ones(1), MPI.COMM_WORLD) == 2\n"
        "MPI.Finalize()\n"
    )
    assert launch(2, script) == (0, "")


def test_the_function_may_be_what_first_imports_mpi4py(tmp_path):
    script = tmp_path / "late.py"
    script.write_text(
        "import sys, numpy as np, pyad\n"
        "def f(x):\n"
        "    from mpi4py import MPI\n"
        "    return MPI.COMM_WORLD.allreduce(np.sum(x * x))\n"
        "pyad.gradient(np.sum, np.ones(2), backend='interpreted')\n"
        "assert not {'pyad.mpi', 'mpi4py'} & sys.modules.keys()\n"
        "assert pyad.gradient(f, np.ones(2), backend='interpreted').tolist() == [2.0, 2.0]\n"
    )
    status, output = launch(2, script)
    assert status == 0, output

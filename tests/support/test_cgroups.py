"""The default memory limit and number of threads, in containers and batch jobs."""

import io
import os

import pytest

from pyad import options
from pyad.support import cgroups

JOB = "system.slice/slurmstepd.scope/job_7"


@pytest.fixture
def under(monkeypatch):
    """Puts the process in these groups, whose files are all that the cgroup file system has."""

    def enter(groups, files):
        texts = {f"/sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
        texts["/proc/self/cgroup"] = groups

        def fake_open(path, **_):
            if str(path) not in texts:
                raise FileNotFoundError(path)
            return io.StringIO(texts[str(path)])

        monkeypatch.setattr(cgroups, "open", fake_open, raising=False)

    monkeypatch.setattr(options, "_installed_memory", options._installed_memory.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    for name in "PYAD_NUM_THREADS", "OMP_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    return enter


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (f"0::/{JOB}/step\n", {f"{JOB}/step/memory.max": "max", f"{JOB}/memory.max": 5000}),
        (f"0::/{JOB}\n", {f"{JOB}/memory.max": 9000, "system.slice/memory.high": 5000}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job:7/step\n0::/\n",
            {
                "memory/slurm/job:7/step/memory.limit_in_bytes": 2**63 - 4096,
                "memory/slurm/job:7/memory.limit_in_bytes": 5000,
                "memory/other/memory.limit_in_bytes": 10,
            },
        ),
        ("4:memory:/docker/abc\n", {"memory/memory.limit_in_bytes": 5000}),
        ("", {"memory.max": 5000}),
    ],
    ids=["nested", "tightest", "version 1", "container", "no list of groups"],
)
def test_memory(under, groups, files):
    under(groups, files)
    assert options.default_memory_limit() == 4000


@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        ("0::/\n", {"cpu.max": "max 100000"}, 64),
        ("0::/\n", {"cpu.max": "10000000 100000"}, 64),
        ("0::/a/b\n", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "5000 100000"}, 1),
        (
            "3:cpu,cpuacct:/pod/box\n",
            {
                "cpu,cpuacct/pod/box/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/pod/box/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/pod/cpu.cfs_quota_us": 125000,
                "cpu,cpuacct/pod/cpu.cfs_period_us": 50000,
            },
            3,
        ),
    ],
)
def test_threads(under, groups, files, threads):
    under(groups, files)
    assert (options.thread_count(None), options.thread_count(100)) == (threads, 100)

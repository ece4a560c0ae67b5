"""Seeded random programs, checked against plain NumPy and against finite differences of that.

    python tests/helpers/random_programs.py 50000 --jobs 2
    python tests/helpers/random_programs.py 1 --start 137 --show

The seed picks the program, its dtype and sizes, the operator, the backend, the threads and the
memory limit. Each is prepared once and then called at other values, so that other paths are taken
and other trip counts run. The backend "fused" is the compiled one up to LLVM: the interpreter runs
its optimised program, at a tenth of the cost.
"""

import argparse
import collections
import copy
import gc
import io
import linecache
import multiprocessing
import os
import random
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import random_statements
import random_writer
from recording_checks import unrolled_loops

import pyad
from pyad import _core, jit

CALLS = 2
_HELPERS = random_writer.HELPERS + random_statements.HELPERS


class Setting(NamedTuple):
    mode: str
    backend: str
    dtype: type
    length: int
    threads: int
    is_limited: bool
    topics: tuple[str, ...]

    @classmethod
    def of(cls, seed, backend=None):
        chance = random.Random(f"setting {seed}")

        def weighted(**weights):
            return chance.choices(list(weights), list(weights.values()))[0]

        mode = weighted(pullback=12, pushforward=3, hvp=3, jacobian=1, sparse_jacobian=1)
        drawn = weighted(interpreted=60, fused=37, compiled=2, dynamic=1)
        backend = backend or drawn
        dtype = np.float32 if chance.random() < 0.15 else np.float64
        length, threads = chance.choice([4, 5, 6, 8, 13, 16, 19]), 1
        topics = list(random_statements.STATEMENTS)
        is_limited = mode in ("pullback", "hvp") and chance.random() < 0.04
        if backend == "compiled" and "jacobian" not in mode and chance.random() < 0.25:
            length, threads = chance.choice([24_000, 30_011]), chance.randint(2, 4)
            topics, is_limited = random_statements.FOR_LONG_VECTORS, False
        length = 24 if is_limited else length  # so that tapes outweigh the rest
        chosen = chance.sample(topics, chance.choice([0, 1, 1, 2]))
        return cls(mode, backend, dtype, length, threads, is_limited, tuple(chosen))


def _code(source, name):
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return compile(source, name, "exec")


_HELPER_CODE = _code(_HELPERS, "<random helpers>")


class Program:
    """A function `f(y, x, p, state, n)`, which writes `y` and returns a number."""

    def __init__(self, seed, setting):
        is_short = setting.threads == 1
        self.source = random_writer.Writer(
            seed, setting.topics, setting.is_limited, is_short
        ).program()
        self.setting, self.file = setting, f"<random program {seed}>"
        self.rng = np.random.default_rng(seed)
        self.start = self.vector()
        self._code = _code(self.source, self.file)
        self.f, self._plain, self._exact = map(self._load, [setting.dtype] * 2 + [np.float64])
        self.shared = self.f.__globals__["SHARED"]

    def _load(self, dtype):
        given = random_statements.constants(self.setting.length, self.setting.dtype)
        names = {k: v.astype(dtype) if v.dtype.kind == "f" else v for k, v in given.items()}
        names |= {"__name__": "random_program", "SHARED": self.start.astype(dtype)}
        names |= {"pyad": pyad, "LOG": io.StringIO()}
        exec(_HELPER_CODE, names)
        exec(self._code, names)
        return names["f"]

    def vector(self):
        return self.rng.uniform(-1, 1, self.setting.length).astype(self.setting.dtype)

    def number(self):
        return float(self.setting.dtype(self.rng.uniform(-1, 1)))

    def arguments(self):
        state = SimpleNamespace(u=self.vector(), s=self.number())
        return [self.vector(), self.vector(), self.number(), state, int(self.rng.integers(0, 5))]

    def run(self, args):
        """What NumPy returns and leaves behind."""
        shared = self._plain.__globals__["SHARED"]
        shared[:], args = self.start, copy.deepcopy(args)
        return _everything(self._plain(*args), args, shared)

    def reports(self):
        """What `f` has reported since this was last asked, under pyad and under NumPy."""
        logs = [f.__globals__["LOG"] for f in (self.f, self._plain)]
        texts = [log.getvalue() for log in logs]
        for log in logs:
            log.seek(0), log.truncate()
        return texts

    def outputs(self, args, direction, step):
        """`y` and the returned number, in double precision, at a step away from `args`."""
        y, x, p, state, n = args
        y, state = y.astype(float), SimpleNamespace(u=state.u.astype(float), s=state.s)
        self._exact.__globals__["SHARED"][:] = self.start
        x, p = x + step * direction[0].astype(float), p + step * direction[1]
        returned = self._exact(y, x, p, state, n)
        return np.append(y, returned)


def _everything(returned, args, shared):
    return np.hstack([args[0], returned, args[1], args[3].u, args[3].s, shared])


def differences(at, order):
    """A derivative of `at` and a bound on its error, or `None` if no step finds `at` smooth."""
    weights = {1: [-1, 9, -45, 0, 45, -9, 1], 2: [2, -27, 270, -490, 270, -27, 2]}[order]
    for step in (1e-3, 1e-4, 1e-5)[: 4 - order]:
        values = np.array([at(k * step) for k in range(-3, 4)])
        # A kink or a jump anywhere between the points shows in one of these.
        roughness = abs(np.diff(values, 5, axis=0)).max() + 1e-15 * (1 + abs(values).max())
        if (error := 10 * roughness / step**order) < (1e-6 if order == 1 else 1e-4):
            return weights @ values / (60 * step if order == 1 else 180 * step**2), error
    return None


def _prepare(program, **options):
    setting = program.setting
    backend = "compiled" if setting.backend == "fused" else setting.backend
    options |= {"wrt": ("x", "p"), "backend": backend, "threads": setting.threads}
    if setting.mode == "hvp":
        return pyad.prepare_hvp(program.f, *program.arguments(), **options)
    if setting.mode == "sparse_jacobian":
        options["sparse"] = True
    prepare = getattr(pyad, f"prepare_{setting.mode.removeprefix('sparse_')}")
    return prepare(program.f, *program.arguments(), outputs=("y", "return"), **options)


def _with_least_memory(program, call):
    """`call(prep)`, under the least limit that is accepted, so that loops are checkpointed."""
    limit = 1
    while True:
        try:
            return call(_prepare(program, memory_limit=limit))
        except pyad.MemoryLimitError as error:
            needed = int(re.search(r"(\d+) bytes", str(error))[1])
            limit = needed if needed > limit else 2 * limit


def _derivative(prep, program, args, direction):
    """The outputs if the operator gives them, a derivative along `direction`, and its weights."""
    mode, length = program.setting.mode, program.setting.length
    if mode == "hvp":
        product = prep.hvp(*args, tangent=direction)
        return None, np.append(*product) @ np.append(*direction), np.eye(1, length + 1, length)[0]
    if mode == "pullback":
        seed = program.vector(), program.number()
        value, cotangent = prep.value_and_pullback(*args, seed=seed)
        return value, np.append(*cotangent) @ np.append(*direction), np.append(*seed)
    if mode == "pushforward":
        value, tangent = prep.value_and_pushforward(*args, tangent=direction)
        return value, np.append(*tangent), None
    value, jacobian = prep.value_and_jacobian(*args)
    return value, jacobian @ np.append(*direction), None


def _check_calls(program, prep):
    """Gives counts of what was checked."""
    setting, counts = program.setting, collections.Counter()
    rounding = 1e-9 if setting.dtype is np.float64 else 3e-4

    def close(got, want, what, error=0.0, size=0.0):
        bound = error + rounding * (1 + size + np.abs(want).max())
        if not np.all(np.abs(got - want) <= bound):
            raise AssertionError(
                f"{what} is off by {np.abs(got - want).max():.3g}, not {bound:.3g}"
            )

    for _ in range(CALLS):
        args, direction = program.arguments(), (program.vector(), program.number())
        program.reports()
        expected, given = program.run(args), copy.deepcopy(args)
        found = differences(partial(program.outputs, args, direction), 1 + (setting.mode == "hvp"))
        value, got, weights = _derivative(prep, program, given, direction)
        given[0] = args[0] if value is not None else given[0]
        kept = np.array_equal(
            _everything(0, given, program.shared), _everything(0, args, program.start)
        )
        assert kept, "the call changed some state"
        counts["calls"] += 1
        if found is None and setting.dtype is np.float32:  # rounding may pick either side
            continue
        reported, wanted = program.reports()
        assert reported == wanted, "the effects differ"
        counts["effects"] += bool(wanted)
        if value is not None:
            close(np.append(*value), expected[: setting.length + 1], "the value")
        if found is not None:
            want, error = found
            if weights is None:
                close(got, want, "the derivative", error)
            else:
                spread = np.linalg.norm(weights)
                close(
                    got, weights @ want, "the derivative", error * spread, spread * abs(want).max()
                )
            counts["derivatives"] += 1
    if setting.mode == "pullback" and setting.dtype is np.float64:
        close(_everything(prep(*args), args, program.shared), expected, "a plain run")
    counts["staged"] += all("runs over a tuple" in line for line in unrolled_loops(prep))
    counts["checkpointed"] += setting.is_limited and bool(
        re.search(r"every \d+ trips", prep.explain())
    )
    return counts


class _DirectProgram(_core.Program):
    """One that writes even the smallest results straight to their destinations."""

    def __init__(self, function, **options):
        super().__init__(function, **options, direct_bytes=0)


def check(seed, backend=None):
    """Raise if program `seed` comes out wrong. Gives counts of what was checked."""
    program = Program(seed, Setting.of(seed, backend))
    link = (lambda plan: plan) if program.setting.backend == "fused" else jit.linked
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            mock.patch.object(jit, "linked", link),
            mock.patch.object(_core, "Program", _DirectProgram if seed % 4 else _core.Program),
        ):
            if program.setting.is_limited:
                return _with_least_memory(program, partial(_check_calls, program))
            return _check_calls(program, _prepare(program))
    except Exception as error:
        error.add_note(f"Program {seed}, {program.setting}:\n{program.source}")
        raise
    finally:
        linecache.cache.pop(program.file, None)


def _check_all(seeds, backend):
    counts = collections.Counter()
    exec(_HELPER_CODE, {})
    gc.freeze()  # or much of the time goes on scanning SciPy's objects
    for seed in seeds:
        setting = Setting.of(seed, backend)
        counts.update(["programs", setting.mode, setting.backend, setting.dtype.__name__])
        counts["threaded"] += setting.threads > 1
        try:
            counts += check(seed, backend)
        except Exception as error:
            counts["faults"] += 1
            print(
                f"{seed}: {type(error).__name__}: {' '.join(str(error).split())[:160]}", flush=True
            )
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="processes to use")
    parser.add_argument("--backend", help="use this one for every program")
    parser.add_argument("--show", action="store_true", help="print each program; stop at a fault")
    options = parser.parse_args()
    os.environ["PYAD_RAISE_BUGS"] = "1"
    seeds = range(options.start, options.start + options.count)
    if options.show:
        for seed in seeds:
            setting = Setting.of(seed, options.backend)
            print(setting, Program(seed, setting).source, sep="\n", flush=True)
            check(seed, options.backend)
        return 0
    batches, counts = [seeds[k : k + 500] for k in range(0, len(seeds), 500)], collections.Counter()
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for batch, found in zip(
            batches, pool.map(partial(_check_all, backend=options.backend), batches)
        ):
            counts += found
            print(f"below {batch.stop}: {counts['faults']} wrong or refused", file=sys.stderr)
    print(", ".join(f"{name}: {counts[name]}" for name in sorted({*counts, "faults"})))
    return bool(counts["faults"])


if __name__ == "__main__":
    sys.exit(main())

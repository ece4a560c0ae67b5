"""Time value + pullback: pyad against JAX and hand-written C, after checking that all agree."""

from __future__ import annotations

import argparse
import importlib
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter, process_time
from typing import Any

from harness import HERE, arrays, configure, seconds

KERNELS = sorted(path.stem for path in (HERE / "kernels").glob("*.py"))
TIMES = ("numpy", "jax", "c", "pyad", "jax_compile", "pyad_prepare")
RATIOS = ("jax/c", "jax/pyad", "pyad/c")
Row = dict[str, Any]


def compile_jax(pure: Any, case: Any, args: list[Any], seed: Any) -> Callable[[], Any]:
    import jax

    def value_and_pullback(args: list[Any], seed: Any) -> Any:
        def of_wrt(wrt: Any) -> Any:
            new = dict(zip(case.positions(case.wrt), wrt if isinstance(case.wrt, tuple) else [wrt]))
            return pure(*(new.get(i, arg) for i, arg in enumerate(args)))

        value, pullback = jax.vjp(of_wrt, case.select(case.wrt, args))
        return value, pullback(seed)[0]

    jitted, on_device = jax.jit(value_and_pullback), jax.device_put((args, seed))
    jitted.lower(*on_device).compile()
    return lambda: jax.block_until_ready(jitted(*on_device))


def measure(name: str, options: argparse.Namespace) -> Row:
    import jax
    import numpy as np
    from case import inner, random_like

    import pyad

    module, rng = importlib.import_module(f"kernels.{name}"), np.random.default_rng(1)
    case, clock = module.case(options.scale), process_time if options.cpu_time else perf_counter
    value, wrt = case.run(case.args(0)), case.select(case.wrt, case.args(0))
    seed, direction = random_like(value, rng), random_like(wrt, rng, scaled=True)
    slope = case.directional_derivative(0, direction, seed)
    row: Row = {"kernel": name}
    jax.jit(lambda x: 2 * x)(1.0)  # start-up is not compile time
    start = clock()
    calls = {"jax": compile_jax(module.jax_version(case), case, case.args(0), seed)}
    row["jax_compile"] = clock() - start
    reference = [np.asarray(a) for a in arrays((value, calls["jax"]()[1]))]

    def check(who: str, result: Any) -> None:
        for got, expected in zip(arrays(result), reference, strict=True):
            if not np.abs(got - expected).max() <= 1e-9 * np.abs(expected).max():
                raise AssertionError(f"{name}: {who} differs from NumPy's value or JAX's cotangent")
        if not abs(inner(direction, result[1]) - slope) <= case.rtol * abs(slope):
            raise AssertionError(f"{name}: {who} differs from finite differences")

    def enter(who: str, in_place: Callable[..., Any]) -> None:
        args, out = case.args(0), random_like(wrt, rng)
        call = partial(in_place, *args, seed=seed, out=out)
        for _ in range(2):  # the second call finds the first one's leftovers
            call()
            check(who, (case.select(case.outputs, args), out))
        calls[who] = call

    check("jax", calls["jax"]())
    calls["numpy"] = partial(case.f, *case.args(0))
    if hasattr(module, "c_version"):
        enter("c", module.c_version(case))
    try:
        args = case.args(0)
        keywords = {"outputs": case.outputs, "wrt": case.wrt, "threads": options.threads}
        start = clock()
        prep = pyad.prepare_pullback(case.f, *args, **keywords)
        row["pyad_prepare"] = clock() - start
        enter("pyad", prep.value_and_pullback)
    except Exception as error:
        row["failure"] = f"{type(error).__name__}: {error}"

    # Short calls are timed in batches of a millisecond or two. The best batch counts.
    counts = {who: 1 + int(2e-3 / seconds(c, perf_counter)) for who, c in calls.items()}
    for _ in range(options.repeats):
        for who, call in list(calls.items()):
            try:
                best = min(seconds(call, clock, counts[who]) for _ in range(3))
                row[who] = min(best, row.get(who, best))
            except Exception as error:
                if who != "pyad":
                    raise
                row["failure"] = f"{type(error).__name__}: {error}"
                del calls[who]
                row.pop(who, None)
    for ratio in RATIOS:
        top, bottom = ratio.split("/")
        if top in row and bottom in row:
            row[ratio] = row[top] / row[bottom]
    return row


def show(row: Row) -> None:
    times = [f"{1e3 * row[k]:.{4 if row[k] < 1e-3 else 2}f}" if k in row else "-" for k in TIMES]
    ratios = [f"{row[k]:.2f}" if k in row else "-" for k in RATIOS]
    failure = f"  FAILED {row['failure'].splitlines()[0]}" if "failure" in row else ""
    print(f"{row['kernel']:10}" + "".join(f"{c:>13}" for c in times + ratios) + failure, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="kernel", help=", ".join(KERNELS))
    parser.add_argument("--threads", type=int, default=1, help="cores to use (C always uses one)")
    parser.add_argument("--repeats", type=int, default=5, help="interleaved rounds")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the steps or the size")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--stock-malloc", action="store_true", help="leave glibc's defaults alone")
    parser.add_argument("--json", type=Path, help="write the table here, with times in seconds")
    options = parser.parse_args()
    if unknown := sorted(set(options.kernels) - set(KERNELS)):
        parser.error(f"no such kernel: {', '.join(unknown)}")
    if not 1 <= options.threads <= len(os.sched_getaffinity(0)):
        parser.error("--threads must be between 1 and the number of usable cores")
    if options.cpu_time and options.threads > 1:
        parser.error("--cpu-time needs --threads 1")
    configure(options.threads, options.stock_malloc)

    print(f"{'ms':10}" + "".join(f"{column:>13}" for column in TIMES + RATIOS))
    rows = []
    for name in options.kernels or KERNELS:
        rows.append(measure(name, options))
        show(rows[-1])
    means = {k: geometric_mean(v) for k in RATIOS if (v := [row[k] for row in rows if k in row])}
    failed = [row["kernel"] for row in rows if "failure" in row]
    show({"kernel": "geomean", **means, **({"failure": ", ".join(failed)} if failed else {})})
    if options.json:
        report = {**vars(options), "rows": rows, "geomean": means, "failed": failed}
        options.json.write_text(json.dumps(report, indent=2, default=str))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

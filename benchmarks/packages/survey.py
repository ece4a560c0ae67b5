"""pyad on packages from PyPI: python benchmarks/packages/survey.py [NAME...] [--jobs N] [--here]

Installs pyad and the pinned packages into an environment of their own, runs each driver in a
process and a scratch folder of its own, and prints a Markdown table. It needs only Python.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
DRIVERS = {path.stem: path for path in sorted((HERE / "drivers").glob("*.py"))}
Row = dict[str, Any]


class Trial(NamedTuple):
    name: str
    way_out: bool


def install(folder: Path) -> Path:
    """Bring the environment in `folder` up to date, and return its Python."""
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    # The list is complete. It leaves out what a package declares and its driver never imports.
    pip = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"]
    subprocess.run([*pip, "-r", HERE / "requirements.txt", ROOT], check=True, stdout=sys.stderr)
    return python


def trials_of(name: str) -> list[Trial]:
    has_way_out = "\ndef way_out(" in DRIVERS[name].read_text()
    return [Trial(name, False), Trial(name, True)] if has_way_out else [Trial(name, False)]


def run(python: Path, seconds: float, trial: Trial) -> Row:
    command = [python, HERE / "measure.py", trial.name, *["--way-out"] * trial.way_out]
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        env |= {"PYAD_CACHE_DIR": folder, "MPLBACKEND": "Agg"}  # so that preparing starts cold
        try:
            done = subprocess.run(
                command, cwd=folder, env=env, capture_output=True, text=True, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            return {"failure": f"no answer in {seconds:g} s"}
    if done.returncode:
        return {"failure": failure_in(done.stderr) or f"crashed with status {done.returncode}"}
    return json.loads(done.stdout.splitlines()[-1])


def failure_in(traceback: str) -> str | None:
    errors = re.findall(r"^([\w.]+(?:Error|Exception)): ?(.*)", traceback, re.MULTILINE)
    if not errors:
        return None
    kind, message = errors[-1]
    verdict = {"pyad.UnsupportedError": "refused", "AssertionError": "**wrong**"}.get(kind, kind)
    return f"{verdict}: {message[:160]}".replace("|", r"\|")


def table_row(trial: Trial, row: Row) -> str:
    name = trial.name + ", with its way out" * trial.way_out
    if "failure" in row:
        return f"| {name} | {row['failure']} | | | |"
    result = "right, with a warning" if row["warned"] else "right"
    call = f"{row['call']:.2g}" if row["call"] < 10 else f"{row['call']:.0f}"
    return f"| {name} | {result} | {row['recordings']} | {row['prepare']:.1f} | {call} |"


def summary(unmodified: list[Row]) -> str:
    right = [row for row in unmodified if "failure" not in row]
    return (
        f"{len(right)} of {len(unmodified)} are right, unmodified. Of those, "
        f"{sum(row['recordings'] <= 2 for row in right)} are recorded at most twice, "
        f"{sum(row['prepare'] < 20 for row in right)} are prepared in under 20 s, and "
        f"{sum(row['call'] <= 1 for row in right)} give value and pullback within one plain run."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="drivers to run (default: all)")
    parser.add_argument("--jobs", type=int, default=1, help="drivers to run at once")
    parser.add_argument("--timeout", type=float, default=180, help="seconds for each driver")
    parser.add_argument("--env", type=Path, default=ROOT / "build" / "packages")
    parser.add_argument("--here", action="store_true", help="use this Python; install nothing")
    options = parser.parse_args()
    if unknown := set(options.names) - set(DRIVERS):
        parser.error(f"no driver for {', '.join(sorted(unknown))}. There are {', '.join(DRIVERS)}")

    python = Path(sys.executable) if options.here else install(options.env.resolve())
    trials = [trial for name in options.names or DRIVERS for trial in trials_of(name)]
    print("| driver | result | recordings | prepare (s) | call / plain run |")
    print("|---|---|--:|--:|--:|", flush=True)
    unmodified = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for trial, row in zip(trials, pool.map(partial(run, python, options.timeout), trials)):
            print(table_row(trial, row), flush=True)
            if not trial.way_out:
                unmodified.append(row)
    print("\n" + summary(unmodified))


if __name__ == "__main__":
    main()

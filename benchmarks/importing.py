"""Time `import pyad`, and the first use of an operator, against `import numpy`."""

import subprocess
import sys

REPEATS = 9
STEPS = ["import numpy", "import pyad", "pyad.prepare_pullback"]
TIMED = "start = perf_counter(); {}; print(perf_counter() - start)"


def main() -> None:
    source = "\n".join(["from time import perf_counter", *map(TIMED.format, STEPS)])
    runs = [subprocess.check_output([sys.executable, "-c", source]).split() for _ in range(REPEATS)]
    best = [min(map(float, times)) for times in zip(*runs)]
    print(f"{'':24}{'ms':>8}{'/ numpy':>10}")
    for step, seconds in zip(STEPS, best):
        print(f"{step:24}{1e3 * seconds:8.1f}{seconds / best[0]:10.3f}")


if __name__ == "__main__":
    main()

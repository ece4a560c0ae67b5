"""The value and gradient through `cg` on a 32 x 32 x 32 Laplacian, beside one plain solve.

Each case runs in a process of its own, since a process's peak of resident memory never falls.
"""

import subprocess
import sys
from pathlib import Path
from time import process_time

from harness import configure, seconds

SIDE, LIMIT_MIB, REPEATS = 32, 32, 7
CASES = ("matrix", "matrix-free")


def resident_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def model(case: str):
    import numpy as np
    import scipy.sparse as sp
    import scipy.sparse.linalg as sla

    line = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(SIDE, SIDE))
    laplacian = sp.kronsum(sp.kronsum(line, line), line, format="csr")
    load = np.ones(SIDE**3)

    def assembled(s):
        return np.sum(sla.cg(laplacian + sp.diags(s), load, rtol=1e-10)[0] ** 2)

    def matrix_free(s):
        def matvec(w):
            u = np.pad(w.reshape(SIDE, SIDE, SIDE), 1)
            around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1]
            around += u[1:-1, :-2, 1:-1] + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
            return (6 + s) * w - around.ravel()

        operator = sla.LinearOperator(laplacian.shape, matvec, dtype=float)
        return np.sum(sla.cg(operator, load, rtol=1e-10)[0] ** 2)

    return {"matrix": assembled, "matrix-free": matrix_free}[case]


def measure(case: str) -> None:
    configure(stock_malloc=True)
    import numpy as np

    import pyad

    f, points = model(case), [np.full(SIDE**3, s) for s in np.linspace(0.1, 0.2, REPEATS)]
    pyad.prepare_gradient(np.sum, np.ones(2))  # This loads the compiler.
    start = resident_mib("VmRSS")
    prep = pyad.prepare_gradient(f, points[0], memory_limit=f"{LIMIT_MIB} MiB")
    prepared = resident_mib("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    ours = [seconds(lambda s=s: prep.value_and_gradient(s), process_time) for s in points]
    peak = resident_mib("VmHWM")
    plain = [seconds(lambda s=s: f(s), process_time) for s in points]

    direction = np.random.default_rng(0).standard_normal(SIDE**3)
    slope = (f(points[0] + 1e-4 * direction) - f(points[0] - 1e-4 * direction)) / 2e-4
    error = abs(prep.gradient(points[0]) @ direction / slope - 1)
    print(
        f"{case:12}{1e3 * min(plain):10.1f}{1e3 * min(ours):10.1f}{min(ours) / min(plain):8.2f}"
        f"{prep.stats.bytes / 2**20:8.1f}{prepared - start:11.1f}{peak - prepared:9.1f}"
        f"{peak - start:7.1f}{error:9.0e}"
    )


def main() -> None:
    print(
        f"memory_limit is {LIMIT_MIB} MiB. Resident memory grows in preparing, and then in calls."
    )
    print(
        f"{'':12} plain, ms  pyad, ms  solves    held  preparing    calls   both    error",
        flush=True,
    )
    for case in CASES:
        subprocess.run([sys.executable, __file__, case], check=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()

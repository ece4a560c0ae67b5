"""Time calls and recordings with many arrays: both must be about linear in their number."""

import sys
from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any

from harness import configure, seconds


def first_leaf(arrays):
    return (arrays[0] ** 2).sum()


def fill(arrays, x):
    for array in arrays:
        array[:] = x


def cpu_seconds(call: Callable[[], Any]) -> float:
    return seconds(call, process_time, 1 + int(0.1 / max(seconds(call, process_time), 1e-5)))


def main() -> None:
    configure()
    import numpy as np

    import pyad

    preallocate = partial(pyad.preallocate, fill, backend="interpreted")

    def out_over_none() -> float:
        arrays = [np.ones(4) for _ in range(1000)]
        call = partial(
            pyad.prepare_gradient(first_leaf, arrays, backend="interpreted").gradient, arrays
        )
        return cpu_seconds(partial(call, out=call())) / cpu_seconds(call)

    def calling(n: int) -> float:
        columns, x = list(np.zeros((4, n)).T), np.ones(4)
        return cpu_seconds(partial(preallocate(columns, x), columns, x))

    def recording(n: int) -> float:
        return cpu_seconds(partial(preallocate, [np.zeros(4) for _ in range(n)], np.ones(4)))

    rows = [
        ("1,000 leaves: a call with out=, over one without", out_over_none(), 4),
        ("a call that writes 400 columns of a matrix, over 100", calling(400) / calling(100), 8),
        ("preparing writes to 2,000 arrays, over 250", recording(2000) / recording(250), 20),
    ]
    print(f"{'':56}{'ratio':>8}{'limit':>8}")
    for name, ratio, limit in rows:
        print(f"{name:56}{ratio:8.2f}{limit:8}")
    sys.exit(any(ratio >= limit for _, ratio, limit in rows))


if __name__ == "__main__":
    main()

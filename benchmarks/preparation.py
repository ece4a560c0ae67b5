"""Time preparation at two sizes: it must not grow with a loop's trip count."""

import os
import tempfile

from harness import configure


def wave(y, speed, steps):
    old, now, new = 0 * y, y.copy(), 0 * y
    for _ in range(steps):
        curvature = now[2:] - 2 * now[1:-1] + now[:-2]
        new[1:-1] = 2 * now[1:-1] - old[1:-1] + speed[1:-1] ** 2 * curvature
        old, now, new = now, new, old
    y[:] = now


def limited_slopes(y, x):
    rows, columns = x.shape
    for i in range(rows):
        for j in range(1, columns):
            slope = x[i, j] - x[i, j - 1]
            if slope > 0.0:
                y[i, j] = y[i, j - 1] + slope * slope
            else:
                y[i, j] = 0.5 * y[i, j - 1]


def main() -> None:
    configure()
    import functools

    import numpy as np
    from case import Case
    from kernels import elements, ldl, spectral

    import pyad

    def stepping(steps):  # a keyword, so that the trip count is a constant and the tape is planned
        return Case(
            functools.partial(wave, steps=steps), lambda rng: (rng.random(256), np.full(256, 0.5))
        )

    def nest(n):
        return Case(limited_slopes, lambda rng: (np.zeros((n, n)), rng.random((n, n))))

    def prepare_seconds(case):
        with tempfile.TemporaryDirectory() as empty:
            os.environ["PYAD_CACHE_DIR"] = empty
            prep = pyad.prepare_pullback(case.f, *case.args(0), outputs=case.outputs, wrt=case.wrt)
            return prep.stats.prepare_seconds

    prepare_seconds(stepping(10))  # start-up is not preparation
    print(f"{'':12}{'small':>8}{'ms':>8}{'large':>8}{'ms':>8}{'ratio':>8}")
    for name, make, sizes in (
        ("time steps", stepping, (200, 20_000)),
        ("n x n nest", nest, (50, 2000)),
        # For the kernels, a size multiplies the work.
        *((k.__name__.partition(".")[2], k.case, (1, 20)) for k in (spectral, elements, ldl)),
    ):
        small, large = (min(prepare_seconds(make(n)) for _ in range(3)) for n in sizes)
        cells = f"{sizes[0]:8}{1e3 * small:8.1f}{sizes[1]:8}{1e3 * large:8.1f}"
        print(f"{name:12}{cells}{large / small:8.2f}")


if __name__ == "__main__":
    main()

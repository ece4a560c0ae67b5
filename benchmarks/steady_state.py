"""The cost of a value and gradient through a steady state that Newton's method finds.

The equation is `-laplacian(u) + rate * u**3 = source` on a square, and the gradient is in the field
`rate`. Newton's steps are by sparse LU, or by conjugate gradients, which is how optimistix takes
them in JAX. Times are CPU milliseconds. With `implicit`, pyad may take 1.5 plain runs at most.
"""

import argparse
import sys
import time

import harness

harness.configure()

import numpy as np  # noqa: E402
import scipy.sparse as sp  # noqa: E402
from scipy.sparse.linalg import spsolve  # noqa: E402

import pyad  # noqa: E402

SOURCE, MOST_RUNS = 50.0, 1.5
TOLERANCE, LINEAR_TOLERANCE = 1e-8, 1e-10


def diffusion(u, xp=np):
    edged = xp.pad(u, 1)
    around = edged[2:, 1:-1] + edged[:-2, 1:-1] + edged[1:-1, 2:] + edged[1:-1, :-2]
    return (4 * u - around) * (len(u) + 1) ** 2


def imbalance(u, rate, xp=np):
    return diffusion(u, xp) + rate * u**3 - SOURCE


def by_lu(n):
    line = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n)) * (n + 1) ** 2
    stiffness = sp.kronsum(line, line, format="csc")
    return lambda shift, b: spsolve(stiffness + sp.diags(shift.ravel()), b.ravel()).reshape(n, n)


def by_cg(shift, b):
    x, rest, direction, size = np.zeros_like(b), b.copy(), b.copy(), np.sum(b * b)
    goal = LINEAR_TOLERANCE**2 * max(size, 1.0)
    while size > goal:
        image = diffusion(direction) + shift * direction
        length = size / np.sum(direction * image)
        x += length * direction
        rest -= length * image
        size, before = np.sum(rest * rest), size
        direction = rest + size / before * direction
    return x


def by_newton(linear_solve, solve=None):
    def energy(rate):
        u = np.zeros_like(rate)
        while np.abs(imbalance(u, rate)).max() > TOLERANCE:
            u -= linear_solve(3 * rate * u**2, imbalance(u, rate))
        return np.mean((pyad.implicit(imbalance, u, rate, solve=solve) if solve else u) ** 2)

    return energy


def in_jax():
    import jax
    import jax.numpy as jnp
    import lineax
    import optimistix

    linear = lineax.CG(LINEAR_TOLERANCE, LINEAR_TOLERANCE)
    solver = optimistix.Newton(TOLERANCE, TOLERANCE, linear_solver=linear)
    options = {
        "adjoint": optimistix.ImplicitAdjoint(linear),
        "tags": frozenset([lineax.positive_semidefinite_tag]),
    }

    def residual(u, rate):
        return imbalance(u, rate, jnp)

    def energy(rate):
        found = optimistix.root_find(residual, solver, jnp.zeros_like(rate), rate, **options)
        return jnp.mean(found.value**2)

    compiled = jax.jit(jax.value_and_grad(energy))
    return lambda rate: jax.block_until_ready(compiled(rate))


def cpu_seconds(f, rate):
    """Each call has another point, so that none can reuse the factors of the last."""
    return min(
        harness.seconds(lambda k=k: f(rate + 0.01 * k), time.process_time) for k in range(1, 4)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[32, 64, 128])
    is_met = True
    print(f"{'grid':>9}{'steps':>7}{'plain':>9}{'pyad':>9}{'in runs':>9}{'JAX':>9}{'error':>9}")
    for n in parser.parse_args().sizes:
        rate, jax = 1 + np.random.default_rng(0).random((n, n)), in_jax()
        expected, rival = np.asarray(jax(rate)[1]), 1e3 * cpu_seconds(jax, rate)
        for name, linear_solve, solve in (("LU", by_lu(n), "auto"), ("CG", by_cg, "cg")):
            ours = pyad.prepare_gradient(by_newton(linear_solve, solve), rate).value_and_gradient
            error = np.abs(ours(rate)[1] - expected).max() / np.abs(expected).max()
            plain, cost = (1e3 * cpu_seconds(f, rate) for f in (by_newton(linear_solve), ours))
            row = f"{plain:9.1f}{cost:9.1f}{cost / plain:9.2f}{rival:9.1f}{error:9.0e}"
            print(f"{f'{n} x {n}':>9}{name:>7}{row}")
            is_met &= cost <= MOST_RUNS * plain and error < 1e-6
    sys.exit(not is_met)


if __name__ == "__main__":
    main()

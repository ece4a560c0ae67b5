"""The cost of a value and gradient through a stiff reaction-diffusion problem.

The Brusselator goes through `solve_ivp` with `BDF` and a banded `jac_sparsity`, and the gradient is
in its three parameters. Times are CPU seconds. With 1,000 unknowns pyad may take 5 of SciPy's runs
at most, and with 10,000 at most 15 times as long as that.

JAX takes diffrax's `Kvaerno5`, whose Jacobian is dense. It runs in a process of its own, which is
ended if it uses up its time.
"""

import argparse
import multiprocessing
import resource
import sys
import time

import harness

harness.configure()

import numpy as np  # noqa: E402
import scipy.sparse as sp  # noqa: E402
from equations import brusselator, chemicals  # noqa: E402
from scipy.integrate import solve_ivp  # noqa: E402

import pyad  # noqa: E402

P, END, RTOL, ATOL = np.array([1.0, 3.0, 1.0]), 10.0, 1e-6, 1e-8
MOST_RUNS, MOST_GROWTH = 5, 15


def in_scipy(n):
    start, band = chemicals(n // 2), sp.diags([1.0] * 5, range(-2, 3), shape=(n, n))

    def f(p):
        options = {"rtol": RTOL, "atol": ATOL, "jac_sparsity": band, "t_eval": [END]}
        return np.sum(solve_ivp(brusselator, (0, END), start, "BDF", args=(p,), **options).y ** 2)

    return f


def in_jax(n, allowed_seconds, results):
    resource.setrlimit(resource.RLIMIT_CPU, (allowed_seconds, allowed_seconds))
    import diffrax
    import jax
    import jax.numpy as jnp

    def rates(t, y, p):
        u, v = y[0::2], y[1::2]
        diffusion, made = 0.02 * p[2] * len(u) ** 2, u * u * v - p[1] * u
        du = p[0] + made - u + diffusion * jnp.diff(jnp.pad(u, 1, constant_values=1.0), 2)
        dv = -made + diffusion * jnp.diff(jnp.pad(v, 1, constant_values=3.0), 2)
        return jnp.stack([du, dv], 1).ravel()

    def f(p):
        term, control = diffrax.ODETerm(rates), diffrax.PIDController(RTOL, ATOL)
        problem = 0.0, END, None, jnp.asarray(chemicals(n // 2)), p
        run = diffrax.diffeqsolve(term, diffrax.Kvaerno5(), *problem, stepsize_controller=control)
        return jnp.sum(run.ys**2)

    compiled, start = jax.jit(jax.value_and_grad(f)).lower(P).compile(), time.process_time()
    gradient = np.asarray(compiled(P)[1])
    results.put((time.process_time() - start, gradient))


def run_jax(n, allowed_seconds):
    """Its seconds, without those of compiling, and its gradient. None if it did not finish."""
    context = multiprocessing.get_context("spawn")
    results = context.SimpleQueue()
    child = context.Process(target=in_jax, args=(n, allowed_seconds, results))
    child.start()
    child.join()
    return None if results.empty() else results.get()


def cpu_seconds(f, repeats):
    return min(harness.seconds(lambda: f(P), time.process_time) for _ in range(repeats))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100, 1000, 10_000])
    parser.add_argument("--jax-seconds", type=int, default=60, help="for each size")
    options, costs, has_jax_finished, is_met = parser.parse_args(), {}, True, True
    print(f"{'unknowns':>9}{'SciPy':>8}{'pyad':>8}{'in runs':>9}{'MiB':>7}{'JAX':>12}{'apart':>8}")
    for n in options.sizes:
        f, repeats = in_scipy(n), 2 if n > 1000 else 5
        prep = pyad.prepare_gradient(f, P, backend="compiled")
        gradient = prep.gradient(P)
        plain, costs[n] = cpu_seconds(f, repeats), cpu_seconds(prep.value_and_gradient, repeats)
        row = f"{n:9}{plain:8.3f}{costs[n]:8.3f}{costs[n] / plain:9.1f}"
        row += f"{prep.stats.bytes / 2**20:7.0f}"
        rival = run_jax(n, options.jax_seconds) if has_jax_finished else None
        if rival is None:
            row += f"{'unfinished' if has_jax_finished else 'not run':>12}"
        else:
            row += f"{rival[0]:12.3f}{np.abs(rival[1] / gradient - 1).max():8.0e}"
        print(row, flush=True)
        has_jax_finished = rival is not None
        is_met &= n != 1000 or costs[n] <= MOST_RUNS * plain
    if 1000 in costs and 10_000 in costs:
        print(f"10,000 unknowns take {costs[10_000] / costs[1000]:.1f} times as long as 1,000")
        is_met &= costs[10_000] <= MOST_GROWTH * costs[1000]
    sys.exit(not is_met)


if __name__ == "__main__":
    main()

"""Households who save against income risk: endogenous grid points, then the wealth distribution."""

import time
from types import SimpleNamespace

import numpy as np
from case import Case
from scipy.stats import norm


def tauchen(rho, sigma, n=5, width=2.5):
    spread = width * sigma / np.sqrt(1 - rho**2)
    z, step = np.linspace(-spread, spread, n, retstep=True)
    P = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            upper = norm.cdf((z[j] + step / 2 - rho * z[i]) / sigma)
            lower = norm.cdf((z[j] - step / 2 - rho * z[i]) / sigma)
            if j == 0:
                P[i, j] = upper
            elif j == n - 1:
                P[i, j] = 1 - lower
            else:
                P[i, j] = upper - lower
    assert np.allclose(P.sum(axis=1), 1), "rows must sum to one"
    return np.exp(z), P


def solve_policy(m, income, P, grid, tol=1e-11, verbose=False):
    cash = (1 + m.r) * grid[None, :] + m.wage * income[:, None]
    c = 0.1 * cash
    start = time.perf_counter()
    for it in range(1, 5001):
        expected = m.beta * (1 + m.r) * P @ c ** (-m.gamma)
        endogenous = expected ** (-1 / m.gamma) + grid
        savings = np.array([np.interp(cash[s], endogenous[s], grid) for s in range(len(income))])
        c_new = cash - savings
        error = np.max(np.abs(c_new - c))
        c = c_new
        if verbose and it % 50 == 0:
            print(f"{it:5d} {error:.2e} {time.perf_counter() - start:.1f}s")
        if error < tol:
            return savings, c
    raise RuntimeError(f"no convergence after {it} iterations: {error}")


def stationary(savings, P, grid, tol=1e-13):
    below = np.clip(np.searchsorted(grid, savings, side="right") - 1, 0, len(grid) - 2)
    weight = (grid[below + 1] - savings) / (grid[below + 1] - grid[below])
    mass = np.ones_like(savings) / savings.size
    change = np.inf
    while change > tol:
        moved = np.zeros_like(mass)
        for s, (row, lo, w) in enumerate(zip(mass, below, weight)):
            np.add.at(moved[s], lo, w * row)
            np.add.at(moved[s], lo + 1, (1 - w) * row)
        previous, mass = mass, P.T @ moved
        change = np.linalg.norm(mass - previous, np.inf)
    return mass


def gini(values, mass):
    order = np.argsort(values, axis=None)
    v, p = values.ravel()[order], mass.ravel()[order]
    lorenz = np.r_[0, np.cumsum(v * p)] / (v @ p)
    return 1 - np.sum(p * (lorenz[1:] + lorenz[:-1]))


def moments_distance(theta, targets):
    m = SimpleNamespace(r=0.02, wage=1.0)
    m.beta, m.gamma, rho, sigma = theta
    income, P = tauchen(rho, sigma)
    grid = np.geomspace(0.25, 30.25, 60) - 0.25
    savings, c = solve_policy(m, income, P, grid)
    mass = stationary(savings, P, grid)
    moments = {
        "wealth": np.sum(mass * grid),
        "gini": gini(c, mass),
        "log_c_variance": np.average(np.log(c) ** 2, weights=mass)
        - np.average(np.log(c), weights=mass) ** 2,
    }
    return sum((moments[k] / v - 1) ** 2 for k, v in targets.items())


def make_args(rng):
    theta = np.array([0.9, 2.0, 0.85, 0.25]) * rng.uniform(0.98, 1.02, 4)
    return theta, {"wealth": 2.0, "gini": 0.2, "log_c_variance": 0.1}


CASE = Case(moments_distance, make_args, outputs="return", wrt=0, step=1e-6, rtol=1e-5)

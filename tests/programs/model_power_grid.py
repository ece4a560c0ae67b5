"""A five-bus grid: Newton power flow, then the machines' swing after a fault, by SciPy."""

import numpy as np
from case import Case
from scipy import optimize
from scipy.integrate import solve_ivp

LINES = [(0, 3), (1, 3), (1, 4), (2, 4), (3, 4), (0, 2)]
GENERATORS, LOADS = [0, 1, 2], [3, 4]


def admittance(impedances, n=5):
    Y = np.zeros((n, n), dtype=complex)
    for (i, j), (r, x) in zip(LINES, impedances):
        y = 1 / complex(r, x)
        Y[i, i] += y
        Y[j, j] += y
        Y[i, j] -= y
        Y[j, i] -= y
    return Y


def power_flow(Y, injections):
    def voltages(u):
        angle = np.concatenate(([0.0], u[:4]))
        size = np.concatenate(([1.04, 1.02, 1.01], u[4:]))
        return size * np.exp(1j * angle)

    def mismatch(u):
        V = voltages(u)
        S = V * np.conj(Y @ V) - injections
        return np.hstack([S.real[1:], S.imag[LOADS]])

    solution = optimize.fsolve(mismatch, [0, 0, 0, 0, 1, 1], xtol=1e-13)
    return voltages(solution)


def reduced(Y, V):
    S = V * (Y @ V).conj()
    Y = Y.copy()
    Y[LOADS, LOADS] -= S[LOADS].conj() / abs(V[LOADS]) ** 2
    g, loads = np.ix_(GENERATORS, GENERATORS), np.ix_(LOADS, LOADS)
    across = Y[np.ix_(GENERATORS, LOADS)]
    return Y[g] - across @ np.linalg.inv(Y[loads]) @ across.T, S.real[GENERATORS]


def swing(t, state, Y, E, mechanical, inertia, damping):
    delta, omega = np.split(state, 2)
    V = E * np.exp(1j * delta)
    electrical = np.real(V * np.conj(Y @ V))
    return np.concatenate([omega, (mechanical - electrical - damping * omega) / inertia])


def oscillation(impedances, inertia, damping):
    Y = admittance(impedances)
    V = power_flow(Y, np.array([0, 0.9, 0.6, -1.2 - 0.4j, -0.9 - 0.3j]))
    Yr, mechanical = reduced(Y, V)
    start = np.append(np.angle(V[:3]), [0.0, 0.4, 0.0])
    times = np.linspace(0, 2, 41)
    run = solve_ivp(
        swing,
        (0, 2),
        start,
        t_eval=times,
        args=(Yr, np.abs(V[:3]), mechanical, inertia, damping),
        rtol=1e-8,
        atol=1e-10,
    )
    if not run.success:
        raise RuntimeError(run.message)
    return np.mean(run.y[3:] ** 2)


def make_args(rng):
    impedances = rng.uniform([0.01, 0.1], [0.04, 0.3], (len(LINES), 2))
    return impedances, np.array([0.3, 0.15, 0.1]), 0.1


CASE = Case(oscillation, make_args, outputs="return", wrt=(0, 1, 2))

"""Hand the exact, sparse Jacobian of a reaction-diffusion system to SciPy's stiff ODE solver."""

import numpy as np
from scipy.integrate import solve_ivp

import pyad

N = 500


def brusselator(rates, state):
    u, v = state.reshape(2, N)
    du, dv = rates.reshape(2, N)
    conversion = u * u * v - 3.0 * u
    du[:] = 1.0 + conversion - u
    dv[:] = -conversion
    for rate, field in ((du, u), (dv, v)):
        rate += 0.02 * N**2 * (np.roll(field, 1) - 2 * field + np.roll(field, -1))


def main():
    start = np.concatenate([1 + np.sin(2 * np.pi * np.arange(N) / N), np.full(N, 3.0)])
    prep = pyad.prepare_jacobian(brusselator, np.empty(2 * N), start, sparse=True)

    def right_hand_side(t, state):
        rates = np.empty(2 * N)
        prep(rates, state)
        return rates

    def jacobian(t, state):
        return prep.jacobian(np.empty(2 * N), state)

    solution = solve_ivp(right_hand_side, (0, 10), start, method="BDF", jac=jacobian, rtol=1e-6)
    print(f"{solution.message} {solution.nfev} evaluations, {solution.njev} Jacobians.")
    print(f"each has {jacobian(0, start).nnz} entries, of {start.size**2}")
    print(f"mean u at t = 10: {solution.y[:N, -1].mean():.4f}")


if __name__ == "__main__":
    main()

"""Differential equations with parameters, and their gradients from the sensitivity equations.

Each rate is written so that a complex step gives its exact directional derivative. SciPy then
integrates the solution and its sensitivities together, with no help from pyad.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import odeint, solve_ivp

METHODS = ("RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA", "odeint")


@dataclass(frozen=True)
class Equation:
    rate: Callable
    start: Callable
    end: float
    p: tuple
    atol: float = 1e-14
    """For the sensitivity equations."""

    @property
    def times(self):
        return self.end * np.array([0.0, 0.31, 0.67, 1.0])

    def weights(self):
        size = len(self.start(np.array(self.p)))
        return np.cos(np.arange(4.0 * size) ** 2).reshape(4, size)

    def objective(self, method):
        """`f(p, rtol)`: a weighted sum of the states at `times`."""
        rate, start, times, weights = self.rate, self.start, self.times, self.weights()

        def f(p, rtol):
            options = {"args": (p,), "rtol": rtol, "atol": rtol / 1e4}
            if method == "odeint":
                states = odeint(rate, start(p), times, tfirst=True, mxstep=10**6, **options)
            else:
                states = solve_ivp(rate, (0, times[-1]), start(p), method, times, **options).y.T
            return np.sum(weights * states)

        return f

    def exact(self):
        """The objective's gradient, and for each entry the sum of its terms' magnitudes."""
        steps = np.array(self.p) + 1e-40j * np.eye(len(self.p))

        def rates(t, flat):
            y, *tangents = flat.reshape(len(steps) + 1, -1)
            found = [self.rate(t, y + 1e-40j * s, p) for s, p in zip(tangents, steps, strict=True)]
            return np.vstack([np.real(found[0]), np.imag(found) * 1e40]).ravel()

        starts = np.array([self.start(p) for p in steps])
        flat = np.vstack([starts[0].real, starts.imag * 1e40]).ravel()
        options = {"rtol": 1e-12, "atol": self.atol, "hmax": abs(self.end) / 300, "mxstep": 50_000}
        found = odeint(rates, flat, self.times, tfirst=True, **options)
        terms = found.reshape(4, len(steps) + 1, -1)[:, 1:] * self.weights()[:, None]
        return terms.sum((0, 2)), np.abs(terms).sum((0, 2))


def positive(x):
    return np.where(np.real(x) > 0, x, 0.0)


def magnitude(x):
    return np.where(np.real(x) > 0, x, -x)


def laplacian(u):
    """With zeros beyond both ends, and a spacing of one."""
    return np.diff(np.concatenate([[0.0], u, [0.0]]), 2)


X = np.linspace(0, 1, 26)[1:-1]
KNOTS = np.linspace(0, 10, 21)
INFLOW = np.sin(3 * KNOTS)


def predators(t, y, p):
    return [p[0] * y[0] - y[0] * y[1], p[1] * y[0] * y[1] - 3 * y[1]]


def orbit(t, y, p):
    pull = p[0] / (y[0] ** 2 + y[1] ** 2) ** 1.5
    return [y[2], y[3], -pull * y[0], -pull * y[1]]


def lorenz(t, y, p):
    return [p[0] * (y[1] - y[0]), y[0] * (p[1] - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def robertson(t, y, p):
    made, spent = p[0] * y[0] - p[1] * y[1] * y[2], p[2] * y[1] ** 2
    return [-made, made - spent, spent]


def van_der_pol(t, y, p):
    return [y[1], p[0] * (1 - y[0] ** 2) * y[1] - y[0]]


def bumper(t, y, p):
    return [y[1], -y[0] - p[0] * positive(y[0] - p[1])]


def burgers(t, u, p):
    flux = np.concatenate([[0.0], u**2 / 2, [0.0]])
    return 625 * p[0] * laplacian(u) - 12.5 * (flux[2:] - flux[:-2])


def string(t, y, p):
    return np.concatenate([y[len(X) :], 625 * p[0] * laplacian(y[: len(X)])])


def brusselator(t, y, p):
    """Two chemicals that react and diffuse along a line, with their cells interleaved."""
    u, v, rates = y[0::2], y[1::2], np.empty_like(y)
    diffusion = 0.02 * p[2] * len(u) ** 2
    rates[0::2] = p[0] + u * u * v - (p[1] + 1) * u + diffusion * np.diff(np.r_[1.0, u, 1.0], 2)
    rates[1::2] = p[1] * u - u * u * v + diffusion * np.diff(np.r_[3.0, v, 3.0], 2)
    return rates


def chemicals(cells):
    u = 1 + np.sin(2 * np.pi * np.arange(cells) / cells)
    return np.stack([u, np.full(cells, 3.0)], 1).ravel()


EQUATIONS = {
    # Smooth
    "predators": Equation(predators, lambda p: [p[2], 1.0], 10, (1.5, 1.0, 2.0)),
    "orbit": Equation(orbit, lambda p: [0.5, 0.0, 0.0, p[1]], 13, (1.0, 1.7)),
    "Lorenz": Equation(lorenz, lambda p: [1.0, 1.0, 1.0], 2, (10.0, 28.0)),
    "backwards": Equation(lambda t, y, p: p[0] * y * (1 - y), lambda p: p[1:], -6, (1.2, 0.9)),
    "tiny units": Equation(
        lambda t, y, p: 1e-9 * p * np.cos(9 * t) - y, lambda p: [1.0], 5, (2.0,), 1e-22
    ),
    # Kinked
    "table": Equation(
        lambda t, y, p: np.interp(t, KNOTS, INFLOW) - p * y, lambda p: [0.0], 10, (0.5,)
    ),
    "drag": Equation(
        lambda t, y, p: [y[1], -y[0] - p[0] * y[1] * magnitude(y[1])], lambda p: [1, 0], 30, (0.3,)
    ),
    "bumper": Equation(bumper, lambda p: [0.0, 1.0], 20, (10.0, 0.4), 1e-12),
    "switched on": Equation(
        lambda t, y, p: p[0] * (t > 1.1) - p[1] * y, lambda p: [0.0], 5, (2.0, 0.7), 1e-12
    ),
    # Stiff
    "Robertson": Equation(robertson, lambda p: [1.0, 0.0, 0.0], 3, (0.04, 1e4, 3e7), 1e-25),
    "van der Pol": Equation(van_der_pol, lambda p: [2.0, 0.0], 50, (20.0,)),
    "tracking": Equation(
        lambda t, y, p: -p[0] * (y - np.sin(p[1] * t)), lambda p: [0.0], 5, (1000.0, 2.0)
    ),
    # At rest
    "pushed": Equation(lambda t, y, p: [y[1], p[0] - y[0]], lambda p: [0, 0], 20, (0.0,)),
    "balanced": Equation(lambda t, y, p: p[0] - p[1] * y, lambda p: [2.0], 300, (2.0, 1.0)),
    "silent forcing": Equation(
        lambda t, y, p: p[0] + 1e-6 * p[1] * np.sin(50 * t) - y,
        lambda p: [1.0],
        3,
        (1.0, 0.0),
        1e-20,
    ),
    "upright": Equation(lambda t, y, p: [y[1], np.sin(y[0])], lambda p: p, 8, (0.0, 0.0)),
    # Discretised
    "heat": Equation(
        lambda t, u, p: 625 * p[0] * laplacian(u),
        lambda p: np.sin(np.pi * X) + p[1] * (X < 0.3),
        2,
        (0.1, 0.0),
    ),
    "Burgers": Equation(burgers, lambda p: p[1] * np.sin(2 * np.pi * X), 1, (0.03, 1.0)),
    "front": Equation(
        lambda t, u, p: p[0] * laplacian(u) + p[1] * u * (1 - u), lambda p: X < 0.1, 8, (1.0, 1.0)
    ),
    "string": Equation(
        string,
        lambda p: np.concatenate([np.sin(np.pi * X), p[1] * (np.abs(X - 0.3) < 0.1)]),
        2,
        (1.0, 0.0),
    ),
}

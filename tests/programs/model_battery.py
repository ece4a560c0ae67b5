"""A single-particle lithium-ion cell, discharged to its cut-off voltage with a thermal model."""

import math
import warnings
from collections import defaultdict
from functools import cached_property, lru_cache

import numpy as np
from case import Case
from scipy.interpolate import PchipInterpolator
from scipy.linalg import solve_banded

FARADAY, GAS = 96485.33, 8.314

GRAPHITE = PchipInterpolator([0, 0.02, 0.1, 0.3, 0.6, 1.0], [1.2, 0.55, 0.21, 0.13, 0.09, 0.04])


def nmc(x):
    return 4.3 - 0.75 * x - 0.02 * np.tanh(15 * (x - 0.55)) - 0.2 * x**8


@lru_cache(maxsize=8)
def shells(n):
    edges = np.linspace(0.0, 1.0, n + 1)
    return edges**2, np.diff(edges**3) / 3


class Electrode:
    def __init__(self, *, radius, diffusivity, rate, capacity, area, start, ocv, nodes=12):
        self.radius, self.diffusivity, self.rate = radius, diffusivity, rate
        self.capacity, self.area, self.ocv = capacity, area, ocv
        self.x = np.full(nodes, start)

    @cached_property
    def spacing(self):
        return self.radius / len(self.x)

    @property
    def surface(self):
        return float(np.clip(1.5 * self.x[-1] - 0.5 * self.x[-2], 1e-4, 1 - 1e-4))

    def step(self, current, dt, temperature):
        faces, volumes = shells(self.x.size)
        d = self.diffusivity * math.exp(3000.0 * (1 / 298.15 - 1 / temperature))
        coupling = dt * d * faces[1:-1] / (self.spacing * self.radius)
        bands = np.zeros((3, self.x.size))
        bands[0, 1:] = bands[2, :-1] = -coupling
        bands[1] = volumes
        bands[1, :-1] += coupling
        bands[1, 1:] += coupling
        rhs = volumes * self.x
        rhs[-1] -= dt * current / (FARADAY * self.area * self.capacity * self.radius)
        self.x = solve_banded((1, 1), bands, rhs)

    def potential(self, current, temperature):
        x = self.surface
        exchange = self.rate * math.sqrt(x * (1 - x))
        eta = 2 * GAS * temperature / FARADAY * math.asinh(current / (2 * self.area * exchange))
        return self.ocv(x) + eta, eta


def discharge(config, current=5.0, dt=20.0, cutoff=3.3):
    anode = Electrode(**config["anode"], start=0.85, ocv=GRAPHITE)
    cathode = Electrode(**config["cathode"], start=0.25, ocv=nmc)
    thermal = config.get("thermal", {"mass": 60.0, "cooling": 0.05})
    temperature, t = 298.15, 0.0
    history = defaultdict(list)
    while t < 7200:
        anode.step(current, dt, temperature)
        cathode.step(-current, dt, temperature)
        negative, eta_n = anode.potential(current, temperature)
        positive, eta_p = cathode.potential(-current, temperature)
        voltage = positive - negative - current * config["resistance"]
        heat = current * (eta_n - eta_p) + current**2 * config["resistance"]
        temperature += dt * (heat - thermal["cooling"] * (temperature - 298.15)) / thermal["mass"]
        t += dt
        history["t"].append(t)
        history["voltage"].append(voltage)
        history["temperature"].append(temperature)
        if voltage < cutoff:
            break
    else:
        warnings.warn("the cell never reached its cut-off", stacklevel=2)
    return {name: np.asarray(values) for name, values in history.items()}


def figure_of_merit(config):
    run = discharge(config)
    energy = np.trapezoid(5.0 * run["voltage"], run["t"]) / 3600
    return energy - 0.05 * (run["temperature"].max() - 298.15)


def make_args(rng):
    config = {
        "anode": {"radius": 6e-6, "diffusivity": 3e-14, "rate": 1.5, "capacity": 33e3, "area": 3.4},
        "cathode": {
            "radius": 5e-6,
            "diffusivity": 8e-15,
            "rate": 3.0,
            "capacity": 63e3,
            "area": 2.9,
        },
        "resistance": rng.uniform(0.01, 0.03),
        "thermal": {"mass": 70.0, "cooling": rng.uniform(0.05, 0.1)},
    }
    return (config,)


CASE = Case(figure_of_merit, make_args, outputs="return", wrt=0, step=1e-6)

"""Stratification, sound speed and geostrophic flow of an ocean section, from its casts."""

import numpy as np
import seawater as sw
from case import Case

pressure = np.linspace(0, 2000, 40)[:, None] * np.ones(6)
latitude, longitude = np.linspace(30, 35, 6), np.linspace(-70, -68, 6)


def section(salinity, temperature):
    buoyancy, _, _ = sw.bfrq(salinity, temperature, pressure, latitude)
    flow = sw.gvel(sw.gpan(salinity, temperature, pressure), latitude, longitude)
    return 1e5 * buoyancy, sw.svel(salinity, temperature, pressure) / 1500, flow


def make_args(rng):
    salinity = 35 + np.exp(-pressure / 500) + 0.02 * rng.standard_normal((40, 6))
    return salinity, 4 + 18 * np.exp(-pressure / 600) + 0.2 * rng.standard_normal((40, 6))


CASE = Case(section, make_args, outputs="return", wrt=(0, 1), step=1e-4)

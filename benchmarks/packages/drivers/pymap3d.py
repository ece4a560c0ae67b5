"""Positions of radar echoes and a geodesic's length, from the radar's site and its readings."""

import numpy as np
import pymap3d as pm
from case import Case
from pymap3d.vincenty import vdist


def locate(site, azimuth, elevation, distance):
    lat, lon, height = pm.aer2geodetic(azimuth, elevation, 1e3 * distance, *site)
    length, _ = vdist(site[0], site[1], 48.0, 11.0)
    return lat, lon, height / 1e3, length / 1e5


def make_args(rng):
    site = np.array([42.0, -82.0, 200.0]) + rng.uniform(-1, 1, 3)
    return site, rng.uniform(10, 350, 200), rng.uniform(5, 60, 200), rng.uniform(10, 200, 200)


CASE = Case(locate, make_args, outputs="return", wrt=(0, 1, 2, 3), rtol=1e-5)

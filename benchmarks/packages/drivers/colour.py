"""CIEDE2000 differences and CIECAM02 appearance of a palette, from its sRGB values."""

import colour
import numpy as np
from case import Case

white = np.array([95.05, 100.0, 108.88])


def appearance(rgb, luminance, targets):
    xyz = colour.sRGB_to_XYZ(rgb)
    difference = colour.delta_E(colour.XYZ_to_Lab(xyz), targets, method="CIE 2000")
    seen = colour.XYZ_to_CIECAM02(100 * xyz, white, luminance, 20.0)
    return difference, seen.J, seen.C


def make_args(rng):
    targets = rng.uniform([30, -40, -40], [80, 40, 40], (100, 3))
    return rng.uniform(0.1, 0.9, (100, 3)), rng.uniform(200, 400), targets


CASE = Case(appearance, make_args, outputs="return", wrt=(0, 1))

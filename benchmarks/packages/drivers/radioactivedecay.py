"""Activities along two decay chains, from the first activities and the time that has passed."""

import numpy as np
import radioactivedecay as rd
from case import Case


def activities(molybdenum, radon, hours):
    sample = rd.Inventory({"Mo-99": molybdenum, "Rn-222": radon}, "Bq")
    left = sample.decay(hours, "h").activities("Bq")
    return np.array([left[name] for name in ("Mo-99", "Tc-99m", "Rn-222", "Pb-214", "Bi-214")])


def make_args(rng):
    return rng.uniform(1, 3), rng.uniform(1, 3), rng.uniform(10, 30)


CASE = Case(activities, make_args, outputs="return", wrt=(0, 1, 2))

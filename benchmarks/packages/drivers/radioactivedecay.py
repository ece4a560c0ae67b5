"""Activities along two decay chains, from the first activities and the time that has passed."""

import numpy as np
import radioactivedecay as rd
from case import Case

import pyad


def activities(molybdenum, radon, hours):
    sample = rd.Inventory({"Mo-99": molybdenum, "Rn-222": radon}, "Bq")
    left = sample.decay(hours, "h").activities("Bq")
    return np.array([left[name] for name in ("Mo-99", "Tc-99m", "Rn-222", "Pb-214", "Bi-214")])


def make_args(rng):
    return rng.uniform(1, 3), rng.uniform(1, 3), rng.uniform(10, 30)


def check_values(contents):
    """The package compares with SymPy's zero, which takes each number apart into its bits."""
    if any(amount < 0 for amount in contents.values()):
        raise ValueError("a quantity is negative")


def way_out():
    pyad.substitute(rd.Inventory._check_values, check_values)


CASE = Case(activities, make_args, outputs="return", wrt=(0, 1, 2))

"""Premiums of term insurance and prices of annuities, from the interest and a mortality table."""

import numpy as np
import pyliferisk as life
from case import Case


def prices(interest, mortality):
    table = life.Actuarial(nt=[0, *mortality, 1000.0], i=interest)
    premiums = [life.Axn(table, age, 20) / life.aaxn(table, age, 20) for age in range(25, 65, 5)]
    return 100 * np.array(premiums), life.ax(table, 65), life.ex(table, 65)


def make_args(rng):
    per_thousand = 0.5 + 0.03 * np.exp(0.092 * np.arange(100))
    return rng.uniform(0.02, 0.04), per_thousand * rng.uniform(0.9, 1.1, 100)


CASE = Case(prices, make_args, outputs="return", wrt=(0, 1))

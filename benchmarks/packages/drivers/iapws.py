"""Efficiency of a Rankine steam cycle, from its boiler's state and its condenser's pressure."""

from case import Case
from iapws import IAPWS97


def efficiency(boiler_pressure, boiler_temperature, condenser_pressure):
    liquid = IAPWS97(P=condenser_pressure, x=0)
    pumped = IAPWS97(P=boiler_pressure, s=liquid.s)
    steam = IAPWS97(P=boiler_pressure, T=boiler_temperature)
    expanded = IAPWS97(P=condenser_pressure, s=steam.s)
    work = 0.88 * (steam.h - expanded.h) - (pumped.h - liquid.h)
    return work / (steam.h - pumped.h), expanded.x


def make_args(rng):
    return rng.uniform(7, 9), rng.uniform(740, 780), rng.uniform(0.008, 0.012)


CASE = Case(efficiency, make_args, outputs="return", wrt=(0, 1, 2))

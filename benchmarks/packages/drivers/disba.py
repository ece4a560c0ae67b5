"""Rayleigh-wave phase velocities of a layered crust, from its shear velocities."""

import numpy as np
from case import Case
from disba import PhaseDispersion
from disba._cps._surf96 import dltar, nevill

import pyad

thickness = np.array([5.0, 10.0, 15.0, 20.0])
periods = np.linspace(3.0, 40.0, 20)


def dispersion(vs):
    model = PhaseDispersion(thickness, 1.75 * vs, vs, 1.2 + 0.42 * vs)
    return model(periods, mode=0, wave="rayleigh").velocity


def make_args(rng):
    return (np.array([3.0, 3.4, 3.8, 4.5]) + rng.uniform(-0.1, 0.1, 4),)


def refine(period, low, high, at_low, at_high, *model):
    """The package's search within a bracket, with the derivative of the equation that it solves."""
    *layers, scratch = model
    omega = 2 * np.pi / period

    def residual(velocity):
        return dltar(omega / velocity, omega, *layers, np.empty_like(scratch))

    return pyad.implicit(residual, nevill(period, low, high, at_low, at_high, *model), tol=1e-5)


def way_out():
    pyad.substitute(nevill, refine)


# The root search stops at a relative 1e-6, which a small step would magnify.
CASE = Case(dispersion, make_args, outputs="return", wrt=0, step=3e-3, rtol=2e-3)

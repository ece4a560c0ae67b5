"""On whole programs, forward mode agrees with reverse mode, and `hvp` with gradients."""

from dataclasses import replace

import numpy as np
import pytest
from case import inner, random_like
from programs import NAMES, load

import pyad

SMOOTH_SCALARS = [
    "array_lorenz96_misfit",
    "library_kalman_likelihood",
    "library_xray_spectrum",
]


@pytest.mark.parametrize("name", NAMES)
def test_pushforward_is_the_transpose_of_the_pullback(name):
    case, rng = load(name), np.random.default_rng(0)
    keywords = {"outputs": case.outputs, "wrt": case.wrt, "backend": "interpreted"}
    seed = random_like(case.run(case.args(0)), rng)
    tangent = random_like(case.select(case.wrt, case.args(0)), rng, scaled=True)
    forward = inner(seed, pyad.pushforward(case.f, *case.args(0), tangent=tangent, **keywords))
    reverse = inner(tangent, pyad.pullback(case.f, *case.args(0), seed=seed, **keywords))
    assert forward == pytest.approx(reverse, rel=1e-4 if "float32" in name else 1e-9, abs=0)


@pytest.mark.parametrize("name", SMOOTH_SCALARS)
def test_hvp_is_the_slope_of_the_gradient(name):
    case, rng = load(name), np.random.default_rng(0)
    inputs = case.select(case.wrt, case.args(0))
    tangent, probe = (random_like(inputs, rng, scaled=True) for _ in range(2))
    wrt = tuple(case.positions(case.wrt))
    gradient = pyad.prepare_gradient(case.f, *case.args(0), wrt=wrt, backend="interpreted").gradient
    slope = replace(case, f=gradient, wrt=wrt).directional_derivative(0, tangent, probe)
    product = pyad.prepare_hvp(case.f, *case.args(0), wrt=wrt).hvp(*case.args(0), tangent=tangent)
    assert inner(probe, product) == pytest.approx(slope, rel=1e-5, abs=0)

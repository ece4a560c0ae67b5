"""Interpolators whose values are vectors, matrices or complex numbers."""

from functools import partial

import numpy as np
import pytest
from case import Case
from check import check_case
from scipy import interpolate

KNOTS = np.array([0.0, 0.7, 1.1, 2.0, 2.4, 3.0])
MAKERS = {
    "CubicSpline": partial(interpolate.CubicSpline, bc_type="clamped"),
    "linear": partial(interpolate.interp1d, bounds_error=False, fill_value=(1.0, 2.0)),
    "cubic": partial(interpolate.interp1d, kind="cubic", fill_value="extrapolate"),
    "Pchip": interpolate.PchipInterpolator,
    "BSpline": interpolate.make_interp_spline,
}
SAMPLES = [((6, 2), 0, float), ((2, 6, 3), 1, float), ((3, 6), -1, complex), ((6,), 0, complex)]


def samples(rng, shape, dtype):
    values = rng.standard_normal(shape)
    return values if dtype is float else values + 1j * rng.standard_normal(shape)


def evaluated(curve, t):
    return curve(t), curve(t[0, 0]), curve(t[0] - 2)


@pytest.mark.parametrize(("shape", "axis", "dtype"), SAMPLES)
@pytest.mark.parametrize("name", ["CubicSpline", "linear", "cubic"])
def test_through_differentiated_values(name, shape, axis, dtype):
    def f(y, t):
        return evaluated(MAKERS[name](KNOTS, y, axis=axis), t)

    def draw(rng):
        return samples(rng, shape, dtype), rng.uniform(0, 3, (2, 4))

    check_case(Case(f, draw, outputs="return", wrt=(0, 1)), backend="interpreted")


@pytest.mark.parametrize(("shape", "axis", "dtype"), SAMPLES[:2])
@pytest.mark.parametrize("name", MAKERS)
def test_made_outside(name, shape, axis, dtype):
    curve = MAKERS[name](KNOTS, samples(np.random.default_rng(0), shape, dtype), axis=axis)
    case = Case(
        lambda t: evaluated(curve, t), lambda rng: (rng.uniform(0, 3, (2, 4)),), "return", wrt=0
    )
    assert check_case(case, backend="interpreted").stats.recordings == 1

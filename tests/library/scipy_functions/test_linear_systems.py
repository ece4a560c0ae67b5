"""Transfer functions whose leading coefficients are zero."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import pyad

DENOMINATOR = np.array([2.0, 3.0, 5.0])


def response(num, den):
    """The system's gain at s = 2."""
    a, b, c, d = signal.tf2ss(num, den)
    return (c @ np.linalg.solve(2 * np.eye(len(a)) - a, b) + d).sum()


def gradient(num, den, wrt=0):
    return pyad.gradient(response, np.array(num), den, wrt=wrt, backend="interpreted")


def test_a_zero_in_the_numerator_keeps_its_derivative():
    assert_allclose(gradient([0.0, 0.0, 1.0], DENOMINATOR), np.array([4, 2, 1]) / 19)


def test_a_coefficient_that_would_change_the_order_draws_a_warning():
    with pytest.warns(pyad.DerivativeWarning, match="leading coefficients"):
        assert_allclose(gradient([0.0, 1.0, 1.0, 1.0], DENOMINATOR)[1:], np.array([4, 2, 1]) / 19)
    with pytest.warns(pyad.DerivativeWarning, match="leading coefficients"):
        assert_allclose(gradient([1.0], np.array([0.0, 1.0, 1.0]), 1)[1:], [-2 / 9, -1 / 9])


def test_an_improper_system_raises_what_scipy_raises():
    with pytest.raises(ValueError, match="Improper"):
        gradient([1.0, 1.0, 1.0, 1.0], DENOMINATOR)

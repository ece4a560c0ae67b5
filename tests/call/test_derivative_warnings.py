"""When a `DerivativeWarning` is drawn, and when it is not."""

import inspect
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyad
from pyad.library.base.derivative_warnings import with_warning

BACKENDS = ["compiled", "interpreted", "dynamic"]
PLAIN, MARKED = np.array([1.0, 2.0, 3.0]), np.array([1.0, 2.0, -3.0])
OPERATORS = {
    "gradient": lambda f, x, **o: pyad.gradient(f, x, **o),
    "pushforward": lambda f, x, **o: pyad.pushforward(f, x, tangent=x, outputs="return", **o),
    "hessian": lambda f, x, **o: pyad.hessian(f, x, **o),
    "nested": lambda f, x, **o: pyad.preallocate(lambda x: pyad.gradient(f, x), x, **o)(x),
    "same point": lambda f, x, **o: pyad.prepare_pullback_same_point(
        f, x, outputs="return", **o
    ).pullback(seed=1.0),
}


def doubtful(x):
    return with_warning(x, x < 0, "It is negative.", "Make it positive.")


def cubes(x):
    return np.sum(doubtful(x) ** 3)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("operator", OPERATORS)
def test_one_warning_names_the_line_and_leaves_the_result(operator, backend):
    with pytest.warns(pyad.DerivativeWarning) as caught:
        found = OPERATORS[operator](cubes, MARKED, backend=backend)
    assert_array_equal(found, OPERATORS[operator](lambda x: np.sum(x**3), MARKED))
    (warning,) = caught
    assert str(warning.message) == "It is negative.\nMake it positive."
    assert (warning.filename, warning.lineno) == (__file__, inspect.getsourcelines(doubtful)[1] + 1)


@pytest.mark.parametrize("operator", OPERATORS)
def test_elements_that_reach_no_result_draw_none(operator):
    found = OPERATORS[operator](lambda x: np.sum(doubtful(x)[:2] ** 3), MARKED)
    assert_array_equal(found, OPERATORS[operator](lambda x: np.sum(x[:2] ** 3), MARKED))


def test_it_comes_from_the_call_in_which_the_condition_held():
    prep = pyad.prepare_gradient(cubes, MARKED)
    for _ in range(2):
        prep.gradient(PLAIN)
        with pytest.warns(pyad.DerivativeWarning):
            prep.gradient(MARKED)
    assert prep.stats.recordings == 1


def test_data_that_is_not_differentiated_draws_none():
    assert pyad.preallocate(cubes, MARKED)(MARKED) == -18
    assert pyad.gradient(lambda k, x: k * cubes(x), 1.0, MARKED) == -18


def test_a_cotangent_of_zero_is_no_proof_that_all_is_well():
    with pytest.warns(pyad.DerivativeWarning):
        pyad.gradient(lambda x: doubtful(x)[2] * np.log(x[0]), MARKED)


def test_as_an_error_it_leaves_everything_unchanged():
    def f(y, x):
        y[:] = doubtful(x)

    y, dx = np.zeros(3), np.zeros(3)
    prep = pyad.prepare_pullback(f, y, PLAIN)
    with warnings.catch_warnings(action="error"), pytest.raises(pyad.DerivativeWarning):
        prep.pullback(y, MARKED, seed=PLAIN, out=dx)
    assert not y.any() and not dx.any()
    assert_array_equal(prep.pullback(y, PLAIN, seed=PLAIN), PLAIN)


def test_no_effect_is_repeated_and_no_iteration_is_kept_from_ending():
    seen = []

    def relax(x):
        u = 2 * x
        while np.abs(u - x).max() > 1e-9:
            u = doubtful((u + x) / 2)
            pyad.callback(seen.append, u[0])
        return u.sum()

    with pytest.warns(pyad.DerivativeWarning):
        pyad.gradient(relax, MARKED)
    during = seen.copy()
    seen.clear()
    relax(MARKED)
    assert during == seen


def test_under_checkpoints_and_with_several_seeds():
    def f(y, x):
        y[:] = x
        for _ in range(400):
            y[:] = np.sin(doubtful(y))

    x, seeds = np.linspace(-1, 1, 1000), [np.ones(1000), np.arange(1000.0)]
    prep = pyad.prepare_pullback(f, x.copy(), x, memory_limit="1 MiB")
    assert "Checkpoints: none" not in prep.explain()
    with pytest.warns(pyad.DerivativeWarning) as caught:
        first, second = prep.pullback(x.copy(), x, seeds=seeds)
    assert len(caught) == 1
    np.testing.assert_allclose(second, first * seeds[1], rtol=1e-12)

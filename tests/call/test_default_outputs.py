"""What `outputs` means when it is not given."""

import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyad

X, ONES = np.array([1.0, 2.0, 3.0]), np.ones(3)
# Each gives the sums of the rows or the columns of a diagonal Jacobian.
OPERATORS = {
    "jacobian": lambda f, *args, **o: pyad.jacobian(f, *args, **o) @ ONES,
    "pushforward": lambda f, *args, **o: pyad.pushforward(f, *args, tangent=ONES, **o),
    "pullback": lambda f, *args, **o: pyad.pullback(f, *args, seed=ONES, **o),
    "linear_operator": lambda f, *args, **o: pyad.linear_operator(f, *args, **o) @ ONES,
    "prep": lambda f, *args, **o: copy.copy(pyad.prepare_pullback(f, *args, **o)).pullback(
        *args, seed=ONES
    ),
    "pickled prep": lambda f, *args, **o: pickle.loads(
        pickle.dumps(pyad.prepare_pushforward(f, *args, **o))
    ).pushforward(*args, tangent=ONES),
    "same point": lambda f, *args, **o: pyad.prepare_pullback_same_point(f, *args, **o).pullback(
        seed=ONES
    ),
    "nested": lambda f, *args, **o: pyad.preallocate(
        lambda *args: pyad.pullback(f, *args, seed=ONES, **o), *args
    )(*args),
}
every_operator = pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)


def square(x):
    return x**2


def scaled_square(x, c):
    return c * x**2


def square_in_place(x):
    x **= 2
    return x.sum()


@every_operator
@pytest.mark.parametrize("options", [{}, {"wrt": 0}, {"wrt": "x"}])
def test_one_argument_that_is_only_read_makes_it_the_returned_value(operator, options):
    assert_array_equal(operator(square, X.copy(), **options), 2 * X)


@every_operator
def test_one_argument_that_is_written_is_the_output_if_wrt_names_it(operator):
    assert_array_equal(operator(square_in_place, X.copy(), wrt=0), 2 * X)
    with pytest.raises(ValueError, match="writes its one argument"):
        operator(square_in_place, X.copy())


@every_operator
@pytest.mark.parametrize("options", [{}, {"wrt": 0}])
def test_a_returned_value_is_not_silently_ignored(operator, options):
    with pytest.raises(pyad.NotDifferentiableError, match='outputs="return"'):
        operator(scaled_square, X.copy(), X.copy(), **options)


@every_operator
def test_an_explicit_first_argument_is_the_output_even_if_it_is_never_written(operator):
    assert not operator(scaled_square, X.copy(), X.copy(), outputs=0).any()
    assert_array_equal(operator(square, X.copy(), outputs=0, wrt=0), ONES)


def test_check_pullback_checks_the_returned_value():
    with pytest.raises(pyad.NotDifferentiableError):
        pyad.testing.check_pullback(scaled_square, X, X)
    with pytest.raises(AssertionError):
        pyad.testing.check_pullback(lambda x: x * pyad.stop_gradient(x), X, wrt=0)


def test_rebinding_a_member_is_writing():
    def step(state, x):
        state.u = x**2
        return x.sum()

    found = pyad.pullback(step, SimpleNamespace(u=ONES), X, seed=SimpleNamespace(u=ONES))
    assert_array_equal(found, 2 * X)


def test_a_later_call_that_writes_nothing_is_served():
    def step(y, x, is_on):
        if is_on:
            y[:] = x
        return x.sum()

    prep = pyad.prepare_pullback(step, X.copy(), X, True)
    assert not prep.pullback(X.copy(), X, False, seed=ONES).any()


def test_one_shot_calls_of_one_definition_are_settled_apart():
    for g in (square, square_in_place, square):
        assert_array_equal(pyad.jacobian(lambda x, g=g: g(x), X.copy(), wrt=0), np.diag(2 * X))


def test_with_no_arguments_it_is_the_returned_value():
    assert_array_equal(pyad.jacobian(lambda: X**2, wrt=pyad.Params([X])), np.diag(2 * X))

"""pyad's versions of library functions agree with the library where agreeing takes care."""

import ast

import numpy as np
import pytest
import scipy
from awkward_table import SMOOTH, VALUES
from numpy.lib import NumpyVersion as Version
from numpy.testing import assert_allclose
from operation_checker import (
    MODES,
    check_lines,
    expectations,
    functions_of,
    lines_of,
    names_in,
    sample,
    without_llvm_optimisation,
)
from scipy import ndimage

import pyad


def expressions_of(text):
    """A line for each result of each line, so that one's error doesn't hide the others."""
    for line in lines_of(text):
        *statements, last = ast.parse(line).body
        for result in last.value.elts if isinstance(last.value, ast.Tuple) else [last]:
            yield "; ".join(map(ast.unparse, [*statements, result]))


def arguments_of(lines):
    return [[sample(name, "float64") for name in names_in(line)] for line in lines]


def by_the_library(line):
    """The results, or the error."""
    try:
        return functions_of([line]).f(arguments_of([line]))[0]
    except Exception as error:
        return error


def by_pyad(lines, backend):
    lines = [*lines, "s"]  # something to differentiate
    f, arguments = functions_of(lines).f, arguments_of(lines)
    prep = pyad.prepare_pullback_same_point(f, arguments, outputs="return", backend=backend)
    return prep.value[:-1]


def assert_same_results(found, wanted, line):
    facts = [[(type(x), np.shape(x), np.asarray(x).dtype) for x in xs] for xs in (found, wanted)]
    assert facts[0] == facts[1], line
    for got, want in zip(found, wanted):
        dtype = np.asarray(want).dtype
        if dtype.kind in "fc":
            eps = np.finfo(dtype).eps
            np.testing.assert_allclose(got, want, 50 * eps, min(1e4 * eps, 1e-6), err_msg=line)
        else:
            np.testing.assert_array_equal(got, want, line)


def check_values(lines, backend):
    outcomes = {line: by_the_library(line) for line in lines}
    errors = {line: x for line, x in outcomes.items() if isinstance(x, Exception)}
    valid = [line for line in outcomes if line not in errors]
    for line, found in zip(valid, by_pyad(valid, backend), strict=True):
        assert_same_results(found, outcomes[line], line)
    for line, error in errors.items():
        kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        with pytest.raises(kind) as caught:
            by_pyad([line], backend)
        assert not isinstance(caught.value, pyad.UnsupportedError), line


recent_libraries = pytest.mark.skipif(
    Version(np.__version__) < "2.4.0" or Version(scipy.__version__) < "1.17.0",
    reason="the libraries' own answers to some of these inputs have changed",
)


@recent_libraries
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("group", VALUES)
def test_values_and_errors_are_the_librarys(group):
    lines = list(expressions_of(VALUES[group]))
    # Each call that needs a substitute starts the recording again, so those go one at a time.
    for batch in [[line] for line in lines] if group == "polynomial classes" else [lines]:
        check_values(batch, "interpreted")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("backend", ["compiled", "dynamic"])
def test_nans_and_infinities_fall_alike_under_every_backend(backend):
    lines = """
        np.gradient(gap, even), np.interp(halves, even, wild), np.interp(halves, mixed, x)
        np.convolve(x, gap), sg.fftconvolve(gap, v), sg.lfilter(gap[:4], 1, x), np.nanmedian(wild)
        nd.convolve(holed, cross), nd.uniform_filter(holed), si.simpson(x, x=steps)
    """
    with without_llvm_optimisation():
        check_values(expressions_of(lines), backend)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("group", SMOOTH)
def test_derivatives_at_special_points(group, mode):
    check_lines(expectations(lines_of(SMOOTH[group]), "float64"), "interpreted", mode)


@pytest.mark.parametrize(
    ("f", "usual", "awkward"),
    [
        (lambda x: np.gradient([1, 2, np.nan, 4], x)[2], [0, 1, 3, 4], [0, 1, 2, 3]),
        (lambda x: np.interp(1.5, x, [1, 5, 2, 7]), [0, 1, 2, 3], [0, 2, 1, 3]),
        (lambda x: ndimage.correlate([1, np.nan, 3], x)[0], [1, 2, 3], [1, 2, 0]),
        (lambda x: ndimage.uniform_filter1d(x, 2)[-1], [1, 2, 3, 4], [np.inf, 2, 3, 4]),
        (lambda x: np.polymul(x, [1, 2])[0], [1, 2], [0, 2]),
    ],
    ids=["even grid", "unsorted knots", "zero weight", "running sum", "leading zero"],
)
@pytest.mark.filterwarnings("ignore")
def test_an_input_that_turns_awkward_after_preparing(f, usual, awkward):
    prep = pyad.prepare_gradient(f, np.array(usual, float), backend="interpreted")
    for x in np.array([usual, awkward, usual], float):
        assert_allclose(prep.value_and_gradient(x)[0], f(x))


def test_unsorted_knots_are_found_in_a_loop():
    def total(values, knots):
        return sum(np.interp(k / 10, knots, values) for k in range(60))

    values, knots = np.sin(np.arange(7.0)), np.array([0, 3, 1, 2, 5, 4, 6.0])
    prep = pyad.prepare_gradient(total, values, np.sort(knots), backend="interpreted")
    assert_allclose(prep.gradient(values, knots), [total(unit, knots) for unit in np.eye(7)])


def test_a_product_of_polynomials_keeps_its_leading_zeros_derivatives_in_a_loop():
    def total(c):
        product, value = np.polymul(c, [1.0, 2.0]), 0.0
        for k in range(100):
            value += np.polyval(product, k / 100)
        return value

    found = pyad.gradient(total, np.array([0.0, 0.0, 2.0]), backend="interpreted")
    assert_allclose(found, [total(unit) for unit in np.eye(3)])


def test_the_remainder_of_an_exact_division_has_its_derivative():
    def remainder(c):
        return np.polyval(np.polydiv(c, [1, -2, 3])[1], 2.0)

    found = pyad.gradient(remainder, np.convolve([1.0, -2, 3], [2, 1]), backend="interpreted")
    assert_allclose(found, [remainder(unit) for unit in np.eye(4)])


@pytest.mark.filterwarnings("error")
def test_other_uses_of_a_trimmed_polynomial_warn_unless_its_zero_is_written_out():
    c = np.array([0.0, 2.0])
    with pytest.warns(pyad.DerivativeWarning, match="leading coefficients"):
        pyad.gradient(lambda c: np.polymul(c, [1, 2]).sum(), c, backend="interpreted")
    found = pyad.gradient(lambda c: np.polymul([0, c[1]], [1, 2]).sum(), c, backend="interpreted")
    assert_allclose(found, [0, 3])


def test_an_array_may_have_64_axes_but_an_operation_no_more():
    x = np.ones((2, 2, 2) + (1,) * 61)
    assert (pyad.gradient(lambda x: np.sum(abs(x.T) ** 2), x) == 2 * x).all()
    with pytest.raises(pyad.UnsupportedError, match="more than 64 axes"):
        pyad.gradient(lambda x: np.sum(x.T @ x.T), x)

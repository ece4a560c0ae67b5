"""Labelled arrays and data sets that hold or meet differentiated data, against xarray itself."""

import pickle

import numpy as np
import pytest
import xarray as xr
from labelled_checks import X, check_against_the_library, function_of

import pyad

YEARS = {"year": np.arange(2000, 2005)}
SEEN = xr.DataArray([2.0, np.nan, 0.5, 1.5, 3.0], YEARS, name="seen", attrs={"units": "K"})
SHIFTED = xr.DataArray([2.0, 4.0, 0.5], {"year": [2004, 1990, 2001]})
GASES = xr.DataArray([0.5, 2.0], {"gas": ["a", "b"]})
DATA = xr.Dataset({"seen": SEEN, "mass": GASES * SEEN.fillna(1), "flag": ("gas", [True, False])})


def line(x):
    return xr.DataArray(x, YEARS, name="x")


def grid(x):
    return xr.DataArray(np.outer(x, x[:2]), YEARS | {"gas": ["a", "b"]}, ("year", "gas"))


EXPRESSIONS = """
    x - SEEN, np.sqrt(SEEN) * x[0], np.hypot(line(x), SEEN), -line(x) ** 2
    line(x) * SHIFTED, GASES * line(x), grid(x).T - grid(x) * GASES
    (x * SEEN).sum(), (x * SEEN).mean(skipna=False), float((x * SEEN).std(ddof=1))
    np.max(x * SEEN), line(x).reindex_like(SHIFTED), xr.where(SEEN > 1, x, 0)
    (grid(x) * SEEN).mean("year"), grid(x).sum(["gas"]), (grid(x) * SEEN).cumsum("year")
    (grid(x) * SEEN).sum("gas", min_count=1), np.sum(grid(x), axis=0), (x * SEEN).count() * x[0]
    grid(x).sel(gas="b"), grid(x).isel(year=[3, 0]), grid(x).loc[2001:2003, "a"], grid(x)[0, ...]
    line(x).sel(year=2001.2, method="nearest").item(), line(x)[SEEN > 1], line(x).year * x
    line(x).shift(year=1), line(x).roll(year=2), line(x).diff("year")
    grid(x).stack(z=["gas", "year"]), line(x).expand_dims(k=2), line(x).rename(year="t")
    line(x).where(SEEN > 1), (x * SEEN).fillna(x[0]), line(x).clip(0.5, 1.5)
    xr.concat([line(x), SHIFTED], "year"), xr.align(line(x), SHIFTED, join="outer")
    xr.full_like(SEEN, x[0]), xr.zeros_like(line(x)) + x
    SEEN.copy(data=x), (x * SEEN).dropna("year")
    DATA.mass * x[0], DATA["seen"].values * x, DATA[["seen", "mass"]] * line(x)
    xr.Dataset({"u": ("year", x), "v": grid(x)}, YEARS).mean("year")
    line(x).to_series() * 2, np.asarray(grid(x)), [v * 1 for v in line(x)], grid(x).coords["gas"]
    SEEN.quantile(0.5) * x[0], SEEN.rolling(year=2).mean() * x
""".strip().splitlines()


@pytest.mark.parametrize("text", [line.strip() for line in EXPRESSIONS])
def test_an_expression_is_as_in_xarray(text, tmp_path):
    f = function_of(text, globals(), tmp_path)
    check_against_the_library(f, is_recorded_once="rolling" not in text)


def writes_reach_views(x):
    y = x.copy()
    a, b = line(y), grid(x)
    a[1:3].loc[2002] = x[0] ** 2
    b[0, ...].loc[{"gas": "b"}] = 0.5
    b.loc[{"gas": "a"}] *= a
    b.sel(year=[2001])[:] = 0.0  # a copy
    a += SEEN.fillna(0)
    return y, a, b


def stores_to_a_data_set(x):
    data = DATA.copy(deep=True)
    data["mass"].loc[{"gas": "b"}] = x
    data["seen"].data = x**2
    data["more"] = data.mass * data.seen
    data.coords["gas"] = ["p", "q"]
    data["more"].values[0] = x[0]
    data.attrs["title"] = "run"
    return data


def carried_by_a_loop(x):
    state = grid(x)
    for _ in range(40):
        state = 0.9 * state + 0.1 * np.sin(state.roll(year=1)) * GASES
    return state


def rows_by_a_counter(x):
    field = xr.DataArray(np.zeros((40, 5)), YEARS, ("step", "year"))
    field[0] = x
    for t in range(1, 40):
        field[t] = 0.9 * field[t - 1] + np.sin(field[t - 1, :])
    return field


@pytest.mark.parametrize(
    "f", [writes_reach_views, stores_to_a_data_set, carried_by_a_loop, rows_by_a_counter]
)
def test_a_program_is_as_in_xarray(f):
    check_against_the_library(f)


def test_other_methods_are_followed_through_their_source():
    def f(x):
        return (line(x).integrate("year") + line(x).dot(line(x))).values

    check_against_the_library(f, is_recorded_once=False)


def test_a_cotangent_has_the_labels_of_its_primal():
    found = pyad.gradient(lambda a: float((a**2 * GASES).sum()), grid(X))
    xr.testing.assert_allclose(found, 2 * grid(X) * GASES)
    found = pyad.gradient(lambda data: (data.mass * data.flag).sum().item(), DATA)
    expected = xr.zeros_like(DATA[["seen", "mass"]]).assign(mass=0 * DATA.mass + DATA.flag)
    xr.testing.assert_equal(found, expected)


def test_a_pickled_prep_takes_labelled_arguments():
    prep = pickle.loads(pickle.dumps(pyad.prepare_gradient(sum_of_squares, line(X))))
    xr.testing.assert_allclose(prep.gradient(line(X)), 2 * line(X))


def sum_of_squares(a):
    return np.sum(a.values**2)


def test_an_output_is_written_in_place():
    def f(out, x):
        out.loc[{"gas": "a"}] = x**2

    out = grid(X)
    np.testing.assert_allclose(pyad.pullback(f, out, X, seed=xr.ones_like(out)), 2 * X)
    np.testing.assert_allclose(out.sel(gas="a"), X**2)


def test_new_coordinates_are_noticed():
    def f(x, a):
        return x[0] * a.sel(year=2002).item()

    a = line(X)
    prep = pyad.prepare_gradient(f, X, a, backend="interpreted")
    assert prep.gradient(X, line(2 * X))[0] == 2 * X[2]
    assert prep.stats.recordings == 1
    a["year"] = a.year + 1
    assert prep.gradient(X, a)[0] == X[1]


def test_a_coordinate_that_is_changed_in_place_is_noticed():
    a = line(X).assign_coords(weight=("year", np.ones(5)))
    prep = pyad.prepare_gradient(lambda x, a: np.sum(x * a.weight.values), X, a)
    a.weight.values[0] = 3.0
    np.testing.assert_array_equal(prep.gradient(X, a), a.weight)


def test_a_write_to_a_coordinate_is_refused():
    def f(x):
        a = line(x).assign_coords(weight=("year", np.ones(5)))
        a.weight.values[0] = 3.0
        return (a * a.weight).sum().item()

    with pytest.raises(pyad.MutationError, match="view of a coordinate"):
        pyad.gradient(f, X)


def test_a_new_array_for_a_shared_variable_is_refused():
    def f(x, data, seen):
        data["seen"].data = x
        return seen.sum().item() * x[0]

    with pytest.raises(pyad.UnsupportedError, match="two objects share"):
        pyad.gradient(f, X, DATA, DATA["seen"])

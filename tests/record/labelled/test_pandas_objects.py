"""Series and frames that hold or meet differentiated data, against pandas itself."""

import copy
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from labelled_checks import X, check_against_the_library, function_of

import pyad

LABELS = list("abcde")
HOURS = pd.date_range("2020-05-01 22:00", periods=5, freq="h", tz="UTC")
SEEN = pd.Series([2.0, np.nan, 0.5, 1.5, 3.0], LABELS, name="seen")
SHUFFLED = pd.Series([2.0, 4.0, 0.5, 1.0], list("dzab"))
REPEATED = pd.Series([2.0, 4.0, 0.5], list("aac"))
TABLE = pd.DataFrame(
    {"u": np.arange(1.0, 6), "v": SEEN.to_numpy(), "n": [3, 1, 4, 1, 5], "kind": list("pqpqp")},
    LABELS,
)


def series(x):
    return pd.Series(x, LABELS, name="x")


def frame(x):
    return pd.DataFrame({"u": x, "v": x**2 * SEEN}, LABELS)


EXPRESSIONS = """
    x - SEEN
    SEEN * np.cos(x[0]) + x[1] * np.sqrt(SEEN)
    series(x) * SHUFFLED
    series(x) ** SHUFFLED
    (TABLE.u / TABLE.u) ** SHUFFLED * x[0]
    REPEATED - series(x)
    pd.Series(x, list("aabca")) * REPEATED
    np.fmax(series(x), SHUFFLED)
    np.arctan2(x, SEEN)
    series(x).add(SHUFFLED, fill_value=1.0).rsub(SEEN, fill_value=x[0])
    (series(x) > 1) * x + ~(series(x) < SEEN) * x
    ((series(x) > 0.5) & (SEEN > 1)) * x
    TABLE.n * x[0] + TABLE["n"] // 2 + TABLE.n % (TABLE.n - 1)
    -abs(series(x) - 1) * [1, 2, 3, 4, 5]
    (series(x) * SEEN).sum(), (series(x) * SEEN).sum(skipna=False), (x * SEEN).sum(min_count=5)
    [getattr(x * SEEN, n)() for n in ("mean", "std", "var", "prod")]
    (x * SEEN).min(), (x * SEEN).max(), (x * SEEN).median(), (x * SEEN).count() * x
    np.sum(x * SEEN), np.mean(x * SEEN), np.std(x * SEEN), np.max(x * SEEN), np.cumsum(x * SEEN)
    (x * SEEN).cumprod(), (x * SEEN).cumsum(skipna=False)
    (x * SEEN * np.nan).sum() + x[0], x * (x * SEEN * np.nan).mean(), x * (x * SEEN)[:1].std()
    np.median(series(x)), np.diff(series(x)), np.where(SEEN > 1, series(x), 0), np.dot(x, TABLE.u)
    series(x)["c"], series(x).iloc[-1], series(x).loc["b":"d"], series(x)[["e", "a", "a"]]
    series(x)[SEEN > 1], series(x)[::-2], series(x).at["a"], series(x).iloc[[3, 0, 1]]
    pd.Series(x, list("aabca")).loc["a"]
    pd.Series(x, HOURS).loc["2020-05-02"], pd.Series(x, HOURS).tz_convert("Etc/GMT+7")
    pd.Series(x, HOURS).index.hour.to_numpy() * x
    series(x).shift(2), series(x).shift(-1, fill_value=x[0]), series(x).diff()
    series(x).pct_change(), series(x).clip(SEEN), series(x).clip(2, 1)
    series(x).reindex(list("eza")), series(x).sort_index(ascending=False).head(2)
    (x * SEEN).fillna(x[0]), (x * SEEN).dropna(), (x * SEEN).ffill(), (x * SEEN).fillna(SHUFFLED)
    series(x).clip(0.5, 1.5), np.clip(series(x), x[2], None)
    series(x).where(SEEN > 1), series(x).mask(series(x) > 1, 2 * series(x))
    series(x).astype(np.float32).dtype == np.float32 or None, series(x).isna() * x
    series(x).apply(lambda v: v**2), series(x).map(np.sin), series(x).pipe(np.exp)
    series(x) @ series(x)[::-1], frame(x).fillna(1).T.dot(series(x))
    sum(series(x)), max(series(x)), series(x).tolist(), series(x).to_dict(), dict(series(x).items())
    series(x)[series(x).idxmax()], x[series(x).argmin()], x[TABLE.n > 2]
    (x * SEEN).corr(SHUFFLED * x[0] + 1), (x * SEEN).quantile(0.3), series(x).between(0.5, 1.5) * x
    x @ TABLE.u, np.flip(series(x)), series(x).agg("sum"), TABLE.assign(w=x).sum(numeric_only=True)
    TABLE.u.apply(lambda v: v * x[0]), TABLE.kind.map({"p": x[0], "q": x[1]})
    frame(x).apply(np.sum), series(x).groupby(TABLE.kind).agg("mean")
    np.asarray(x * np.sin(HOURS.hour / 4)), frame(x).apply(lambda row: row.u * row["v"], axis=1)
    pd.concat([series(x), SHUFFLED]), pd.concat({"p": series(x), "q": SHUFFLED}, axis=1)
    pd.Series({"k": x[0], "c": 2.0}), pd.Series(x[0], index=HOURS), pd.Series([x[1], 1])
    pd.DataFrame(OrderedDict(p=series(x), q=SHUFFLED, r="text"))
    pd.DataFrame(np.outer(x, x[:2]), columns=["p", "q"], index=HOURS)["q"]
    frame(x) * frame(x)[["v"]].iloc[1:], frame(x) - frame(x).mean(), np.exp(frame(x)) * x[:2]
    frame(x).mul(SHUFFLED, axis=0), frame(x).sum(axis=1), frame(x).to_numpy(), frame(x).loc["c"]
    frame(x).cumsum(), frame(x).max(axis=None), frame(x).u, frame(x).stack()
    TABLE.assign(w=lambda t: t.u * x).sort_values("n", kind="stable").set_index("kind")
    [row.u * row.v for row in frame(x).itertuples()], [r["u"] for _, r in frame(x).iterrows()]
    TABLE.loc[TABLE.kind == "p", "u"] * x[0], TABLE.v.quantile(0.3) * x, TABLE.kind.str.upper()
    TABLE.describe().loc["mean"] * x[0]
    (x * SEEN).rolling(2).mean(), (x * SEEN).rolling(3, min_periods=1, center=True).sum()
    pd.Series(x, HOURS).resample("D").mean(), pd.Series(x, HOURS).resample("30min").sum()
    (x * SEEN).groupby(TABLE.kind).std(), TABLE.assign(w=x).groupby("n").w.max()
    frame(x).expanding().mean(), TABLE.assign(w=x).groupby("kind")[["w", "n"]].sum()
""".strip().splitlines()


@pytest.mark.parametrize("text", [line.strip() for line in EXPRESSIONS])
def test_an_expression_is_as_in_pandas(text, tmp_path):
    check_against_the_library(function_of(text, globals() | {"OrderedDict": OrderedDict}, tmp_path))


def stores_by_label(x):
    s = series(x)
    s["b"] = x[0] ** 2
    s.loc["d":] = SHUFFLED * x[1]
    s.iloc[0] += 1
    s[s > 1.8] = 0.0
    s["new"] = x[2]
    return s, x * 1


def stores_to_a_frame(x):
    table = TABLE.copy()
    table["w"] = series(x)[::-1] * 2
    table.loc[table.kind == "p", "u"] = x[:3]
    table.at["b", "v"] = x[1]
    table["w"] *= table.u
    table.insert(0, "first", x**2)
    del table["n"]
    table.rename(columns={"u": "U"}, inplace=True)
    return table.pop("v"), table


def a_write_reaches_no_other_object(x):
    y = x.copy()
    s, table = pd.Series(y), frame(x)
    part, column = s[1:], table["u"]
    y[0] = 9.0
    s.iloc[1] = 0.0
    table.iloc[2, 0] = 0.0
    column.iloc[3] = 0.0
    return y, s, part, table, column


def a_write_reaches_its_own_values(x):
    s = series(x)
    values = s.to_numpy()
    s.iloc[0] = x[1] ** 2
    return values * 1


def an_operator_in_place_keeps_the_object_and_its_labels(x):
    s = alias = series(x)
    s *= SHUFFLED
    y = view = x.copy()
    y += SEEN
    return alias, y, view


def carried_by_a_loop(x):
    state, total = series(x), series(0 * x)
    for _ in range(40):
        state = 0.9 * state + 0.1 * np.sin(state.shift(1, fill_value=1.0))
        total += state
        if state.sum() > 3:
            state = state * 0.95
    return state, total


def rows_by_a_counter(x):
    table = pd.DataFrame({"rain": np.linspace(0, 1, 40), "level": 0.0})
    for t in range(1, len(table)):
        table.loc[t, "level"] = x[0] * table["level"][t - 1] + x[1] * table.rain.iloc[t]
    return table


def collected_by_a_loop(x):
    state, history = series(x), []
    for _ in range(40):
        state = 0.9 * state + TABLE.u
        history.append(state)
    return history[-1]


def written_in_a_loop_while_shared(x):
    table = frame(x)
    column = table["u"]
    for t in range(40):
        table.iloc[t % 5, 0] *= 1.01
    return table, column


def copies_and_text(x):
    s = series(x)
    other = copy.deepcopy(s)
    other.units = "mm"
    other.name, other.index = "other", HOURS
    assert isinstance(s, pd.Series) and "a" in s and len(s) == 5 and not hasattr(s, "dims")
    text = f"{s.round(1)}{other.units}"
    s.iloc[0] = 0.0
    return s, other, text


@pytest.mark.parametrize(
    "f",
    [
        stores_by_label,
        stores_to_a_frame,
        a_write_reaches_no_other_object,
        a_write_reaches_its_own_values,
        an_operator_in_place_keeps_the_object_and_its_labels,
        carried_by_a_loop,
        rows_by_a_counter,
        collected_by_a_loop,
        written_in_a_loop_while_shared,
        copies_and_text,
    ],
)
def test_a_program_is_as_in_pandas(f):
    check_against_the_library(f)


def test_a_cotangent_has_the_labels_of_its_primal():
    def f(p):
        return p["k"] ** 2 * p["c"]

    prep = pyad.prepare_gradient(f, pd.Series({"k": 1.0, "c": 1.0}), backend="interpreted")
    for p in pd.Series({"k": 3.0, "c": 2.0}), pd.Series({"c": 2.0, "k": 3.0}, name="p"):
        expected = pd.Series({"k": 12.0, "c": 9.0}, name=p.name)[p.index]
        pd.testing.assert_series_equal(prep.gradient(p), expected)


def test_the_cotangent_of_a_frame_has_its_columns_of_floats():
    found = pyad.gradient(lambda t: (t.u**2 * t.n).sum() + t.v.sum(), TABLE)
    expected = pd.DataFrame({"u": 2 * TABLE.u * TABLE.n, "v": TABLE.v.notna() * 1.0})
    pd.testing.assert_frame_equal(found, expected)


def test_a_nested_gradient_has_labels_too():
    def slope(p):
        return pyad.gradient(lambda q: q["k"] ** 2 * q["c"], p)["k"]

    found = pyad.gradient(slope, pd.Series({"k": 3.0, "c": 2.0}))
    pd.testing.assert_series_equal(found, pd.Series({"k": 4.0, "c": 6.0}))


def test_a_seed_must_have_the_labels_of_its_output():
    prep = pyad.prepare_pullback(lambda x: series(x**2), X, backend="interpreted")
    np.testing.assert_allclose(prep.pullback(X, seed=TABLE.u), 2 * X * TABLE.u)
    np.testing.assert_allclose(prep.pullback(X, seed=np.ones(5)), 2 * X)
    with pytest.raises(pyad.PreparationMismatchError, match="same labels"):
        prep.pullback(X, seed=TABLE.u[::-1])


def test_new_numbers_need_no_new_recording_and_new_labels_are_noticed():
    def f(x, data):
        return (series(x) * np.sqrt(data["u"])).sum()

    data = TABLE.copy()
    prep = pyad.prepare_gradient(f, X, data, backend="interpreted")
    data["u"] *= 4
    np.testing.assert_allclose(prep.gradient(X, data), np.sqrt(data.u))
    assert prep.stats.recordings == 1
    data.index = LABELS[::-1]
    np.testing.assert_allclose(prep.gradient(X, data), np.sqrt(data.u[::-1]))


def test_labels_that_are_not_used_are_not_guarded():
    prep = pyad.prepare_gradient(lambda x, t: np.sum(x * np.exp(t.u)), X, TABLE)
    np.testing.assert_allclose(prep.gradient(X, TABLE.set_axis(HOURS)), np.exp(TABLE.u))
    assert prep.stats.recordings == 1


def test_text_is_guarded():
    def f(x, data):
        return np.sum(x * (data.kind == "p"))

    data = TABLE.copy()
    prep = pyad.prepare_gradient(f, X, data, backend="interpreted")
    data.loc["b", "kind"] = "p"
    np.testing.assert_array_equal(prep.gradient(X, data), [1, 1, 1, 0, 1])


def test_an_output_is_stored_to_and_no_copy_of_it_is():
    def f(out, x):
        out["v"] = 1.0
        for k in range(5):
            out.iloc[k, 0] *= x[k] ** 2

    out = TABLE.copy()
    lazy_copy = out[:]
    found = pyad.pullback(f, out, X, seed=frame(np.ones(5)))
    np.testing.assert_allclose(found, 2 * X * TABLE.u)
    pd.testing.assert_frame_equal(out, TABLE.assign(u=TABLE.u * X**2, v=1.0))
    pd.testing.assert_frame_equal(lazy_copy, TABLE)


def test_a_store_to_a_context_is_seen_by_the_function_alone():
    def f(x, data):
        data["model"] = x**2
        return (data.model - data.v).sum()

    data = TABLE.copy()
    np.testing.assert_allclose(pyad.gradient(f, X, data), 2 * X * SEEN.notna())
    pd.testing.assert_frame_equal(data, TABLE)


def test_a_store_with_no_derivative_happens_in_each_call():
    counts = pd.Series({"calls": 0.0})

    def f(x):
        counts["calls"] = counts["calls"] + 1
        return counts["calls"] * x.sum()

    prep = pyad.prepare_gradient(f, X, backend="interpreted")
    assert [prep.gradient(X)[0] for _ in range(3)] == [1, 2, 3]
    assert counts["calls"] == 3


def test_a_series_in_an_object_is_read_and_stored():
    class Model:
        def __init__(self):
            self.rates, self.result = series(X), None

    def f(model):
        model.result = model.rates**2 * SHUFFLED

    pyad.testing.check_pullback(f, Model(), outputs=0, wrt=0)


def test_a_table_beside_an_objects_floats_is_data_unless_it_is_named():
    def f(model):
        return model.k * model.table.sort_values("u", ascending=False).v.to_numpy()[0]

    model = SimpleNamespace(k=2.0, table=TABLE)
    prep = pyad.prepare_gradient(f, model, backend="interpreted")
    assert vars(prep.gradient(model)) == {"k": 3, "table": None}
    assert prep.gradient(SimpleNamespace(k=2.0, table=TABLE[:4])).k == 1.5
    assert pyad.objective(f, model, backend="interpreted").x0.tolist() == [2]
    k, table = pyad.gradient(lambda m: m.k * m.table.u.sum(), model, wrt=("m.k", "m.table"))
    assert k == 15 and table.u.tolist() == [2] * 5


def test_a_rule_takes_a_table_as_a_context():
    def weigh(x, data):
        return x * data.u.to_numpy()

    @pyad.rule(weigh)
    def _(config, x, data):
        return weigh(x, data), lambda seed: (seed * data.u.to_numpy(), None)

    np.testing.assert_allclose(pyad.gradient(lambda x: weigh(x, TABLE).sum(), X), TABLE.u)
    with pytest.raises(pyad.UnsupportedError, match="weigh"):
        pyad.gradient(lambda x: weigh(x, frame(x)).sum(), X)


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("Series.skew", lambda x: series(x).skew()),
        ("Series.sort_values", lambda x: series(x).sort_values().iloc[0]),
        ("Series.ewm", lambda x: series(x).ewm(2).mean().sum()),
        ("Rolling.median", lambda x: series(x).rolling(2).median().sum()),
        ("DataFrame.set_index", lambda x: frame(x).set_index("u").v.sum()),
        ("pd.merge", lambda x: pd.merge(frame(x), frame(x)).u.sum()),
    ],
)
def test_what_is_not_followed_is_refused_by_name(name, f):
    with pytest.raises(pyad.UnsupportedError, match=name):
        pyad.gradient(f, X)


@pytest.mark.parametrize(
    ("error", "f"),
    [
        (KeyError, lambda x: series(x)["z"]),
        (ValueError, lambda x: (series(x) > SHUFFLED).sum() * x[0]),
        (ValueError, lambda x: x[0] if series(x) else x[1]),
        (TypeError, lambda x: float(series(x))),
    ],
)
def test_an_error_is_that_of_pandas(error, f):
    with pytest.raises(error):
        f(X)
    with pytest.raises(error):
        pyad.gradient(f, X)

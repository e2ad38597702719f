"""Every kind of frame and column gives the same model, and the same handling of levels and gaps."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")

rng = np.random.default_rng(0)
COMPLETE = pd.DataFrame(
    {
        "y": rng.normal(size=36),
        "x": rng.integers(99, size=36) / 4,
        "n": rng.integers(9, size=36),
        "flag": rng.random(36) < 0.5,
        "g": list("cab") * 12,
    }
)
GAPS = {"y": 1, "x": 4, "n": 9, "flag": 16, "g": 25}
RECORDS = {
    name: [None if i == row else v for i, v in enumerate(COMPLETE[name])] for name, row in GAPS.items()
}
OBJECTS = pd.DataFrame(RECORDS, dtype=object)
POLARS = pl.DataFrame(RECORDS)
ARROW = pa.table(RECORDS)


def arrow_backed(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


FRAMES = {
    "default": pd.DataFrame(RECORDS),
    "object": OBJECTS,
    "object with NA": OBJECTS.fillna(pd.NA),
    "decimal": OBJECTS.assign(x=[None if v is None else Decimal(v) for v in RECORDS["x"]]),
    "nullable": OBJECTS.convert_dtypes(),
    "categorical": pd.DataFrame(RECORDS).astype({"g": pd.CategoricalDtype(list("_abcd"))}),
    "arrow": arrow_backed(ARROW),
    "arrow NaN": arrow_backed(ARROW.set_column(1, "x", pa.array(np.array(RECORDS["x"], dtype=float)))),
    "arrow dictionary": arrow_backed(ARROW.set_column(4, "g", ARROW["g"].dictionary_encode())),
    "repeated index": pd.DataFrame(RECORDS, index=[7] * 36),
    "polars": POLARS,
    "polars NaN": POLARS.with_columns(pl.col("x").fill_null(np.nan)),
    "polars categorical": POLARS.cast({"g": pl.Categorical, "n": pl.UInt8, "x": pl.Float32}),
    "polars enum": POLARS.cast({"g": pl.Enum(list("abcd")), "x": pl.Decimal(9, 2)}),
}


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ ns(x, 2) + I(n^2):g + C(flag) + C(n > 4)"])
@pytest.mark.parametrize("kind", FRAMES)
def test_incomplete_rows_are_dropped_counted_and_not_predicted(kind, formula):
    with pytest.warns(bh.BetahatWarning, match="Dropped 5 rows with missing values; 31 remain"):
        model = bh.OLS(formula).fit(FRAMES[kind])
    plain = bh.OLS(formula).fit(COMPLETE.drop(GAPS.values()))
    pd.testing.assert_frame_equal(model.coef_table(), plain.coef_table(), rtol=1e-10)
    assert "5 more dropped" in " ".join(str(model.summary()).split())
    expected = plain.predict(COMPLETE)
    expected[[4, 9, 16, 25]] = np.nan
    assert_allclose(plain.predict(FRAMES[kind]), expected)
    assert_allclose(model.predict_interval(FRAMES[kind])["fit"], expected)
    assert_allclose(model.diagnostics(FRAMES[kind]), plain.diagnostics(COMPLETE.drop(GAPS.values())))


@pytest.mark.parametrize("kind", FRAMES)
def test_gaps_are_refused_where_the_response_is_passed_as_values(kind):
    with pytest.raises(bh.InputError, match=r"'g' has a missing .* row (25|7)"):
        bh.OLS().fit(FRAMES[kind][["g"]], COMPLETE.y)


def test_gaps_in_unused_columns_drop_nothing():
    assert bh.OLS("y ~ . - n - flag - g").fit(OBJECTS).n_dropped_ == 2
    with pytest.raises(bh.InputError, match=r"No row is complete.*'x'"):
        bh.OLS("y ~ x + n").fit(COMPLETE.assign(x=None))
    with pytest.warns(bh.BetahatWarning, match="'x': it is empty"):
        assert bh.OLS("y ~ .").fit(COMPLETE.assign(x=None)).columns_ == ["n", "flag", "g[T.b]", "g[T.c]"]


DAYS = pd.Series(19_000 + np.arange(36.0)).mask(lambda days: days == 19_003)
TIMES = pd.to_datetime(DAYS, unit="D")


@pytest.mark.parametrize(
    "times",
    [
        TIMES.dt.as_unit("s"),
        TIMES.dt.as_unit("ns").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        TIMES.dt.date,
        TIMES.astype(object),
        TIMES.dt.to_period("D"),
        TIMES.astype("timestamp[us][pyarrow]"),
        TIMES.astype("date32[pyarrow]"),
        pd.to_timedelta(DAYS, unit="D"),
        pd.to_timedelta(DAYS, unit="D").astype("duration[s][pyarrow]"),
        pl.from_pandas(TIMES.dt.as_unit("us")),
        pl.from_pandas(TIMES.dt.as_unit("us")).cast(pl.Date),
    ],
)
def test_times_are_days(times):
    frame = (pl if isinstance(times, pl.Series) else pd).DataFrame({"t": times, "y": COMPLETE.y.to_numpy()})
    assert_allclose(
        bh.OLS("y ~ t").fit(frame).coef_table(), bh.OLS("y ~ t").fit(COMPLETE.assign(t=DAYS)).coef_table()
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_prediction_goes_by_name_and_refuses_what_it_cannot_know(frame):
    model = bh.OLS("y ~ x + g + C(n)").fit(COMPLETE)
    row = COMPLETE[:1].to_dict("list")
    assert_allclose(model.predict(frame(dict(reversed(row.items())))), model.predict(COMPLETE)[:1])
    assert_allclose(model.predict(frame(row | {"n": [float(row["n"][0])]})), model.predict(COMPLETE)[:1])
    assert np.isnan(model.predict(frame(row | {"g": [None]}))).all()
    for change, message in [
        ({"g": ["d"]}, r"'g' has the level 'd'.*a, b, c"),
        ({"n": [99]}, "'n' has the level '99'"),
        ({"x": ["high"]}, "'x' should hold numbers"),
    ]:
        with pytest.raises(bh.InputError, match=message):
            model.predict(frame(row | change))
    with pytest.raises(bh.InputError, match="no column 'g'"):
        model.predict(frame({"x": [1.0], "n": [1]}))


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pd.Categorical(COMPLETE.g, list("cba")), ["b", "a"]),
        (pd.Categorical([10, 2, 1] * 12), ["2", "10"]),
        (pd.cut([1, 2, 3] * 12, [0, 1, 2, 3]), ["(1, 2]", "(2, 3]"]),
        ([1, "b", 2.5] * 12, ["2.5", "b"]),
        (2**60 + np.arange(36) % 3, [2**60 + 1, 2**60 + 2]),
    ],
)
def test_levels_keep_their_order_and_are_plain_values(column, levels):
    data = COMPLETE.assign(g=column)
    model = bh.OLS("y ~ C(g)").fit(data)
    assert model.columns_ == [f"C(g)[T.{level}]" for level in levels]
    assert {type(level) for level in model.record_.schema.encoder.variables[0].levels} <= {int, str}
    assert_allclose(model.predict(data[2:3]), data.y[2::3].mean())


def test_a_level_seen_only_in_dropped_rows_makes_no_column():
    data = COMPLETE.assign(y=COMPLETE.y.mask(COMPLETE.g == "a"))
    assert bh.OLS("y ~ g").fit(data).columns_ == ["g[T.c]"]


def test_a_level_absent_from_a_training_fold_is_harmless():
    data = COMPLETE.assign(g=["rare", *COMPLETE.g[1:]])
    assert np.isfinite(bh.Ridge("y ~ x + g").fit(data).cv_.error).all()


@pytest.mark.parametrize(
    ("column", "message"), [("same", "only one level"), (["a", "A ", "b"] * 12, "differ only in case")]
)
def test_suspect_factors_get_a_warning(column, message):
    with pytest.warns(bh.BetahatWarning, match=message):
        bh.OLS("y ~ x + g").fit(COMPLETE.assign(g=column))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (COMPLETE.assign(x=[*map(str, range(35)), "n/a"]), "'x' holds numbers, but row 35 has 'n/a'"),
        (COMPLETE.assign(x=1j), "'x' holds complex"),
        (COMPLETE.rename(columns={"n": "x"}), "More than one column is named 'x'"),
        (COMPLETE[:0], "no rows"),
        (pl.DataFrame({"y": [1.0, 2.0], "x": [[1], [2]]}), "'x' holds"),
    ],
)
def test_unusable_tables_are_refused(data, message):
    with pytest.raises(bh.InputError, match=message):
        bh.OLS("y ~ .").fit(data)


def test_the_table_is_left_as_it_was():
    data = COMPLETE.copy()
    bh.OLS("log(x + 1) ~ scale(y) * g + poly(n, 2)").fit(data).diagnostics(data)
    pd.testing.assert_frame_equal(data, COMPLETE)

"""Each fault is planted in a simulated table. benchmarks/checks.py measures the checks on real ones."""

import json
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit
from typer.testing import CliRunner

import betahat as bh
from betahat.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

QUICK = {"methods": ["ols", "ridge", "knn"], "repeats": 1}
FOR_CLASSES = {"methods": ["lda", "logistic"], "repeats": 1}


def plain(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((rows, 3)), columns=list("abc"))
    return table.assign(y=10 + table.a + table.b / 2 + rng.standard_normal(rows)), rng


def panel(label=lambda code: f"s{code}", name="who"):
    table, rng = plain(480)
    code = rng.permutation(480) % 60
    trait = rng.standard_normal(60)[code]
    return table.assign(
        **{name: list(map(label, code))}, c=trait, y=table.y + 3 * rng.standard_normal(60)[code]
    )


def series(rows=400):
    table, rng = plain(rows)
    drift = lfilter([1], [1, -0.97], rng.standard_normal(rows))
    return table.assign(y=table.y + drift, when=pd.date_range("2020-01-01", periods=rows))


def found(result):
    return list(zip(result.checks["kind"], result.checks["column"], strict=True))


def message(result, kind):
    return result.checks.set_index("kind")["message"][[kind]].iloc[0]


def rmse_after(words, text):
    return float(re.search(rf"{words}.*?RMSE of ([\d.]*\d)", text)[1])


@pytest.mark.parametrize("seed", range(8))
def test_an_ordinary_table_gets_no_check(seed):
    table, rng = plain(300, seed)
    age, town = rng.integers(18, 80, 300), rng.integers(0, 8, 300)
    table = table.assign(age=age, town=[f"t{k}" for k in town], y=table.y + town / 3 + ((age - 50) / 15) ** 2)
    table["date"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 900, 300), "D")
    table.loc[rng.random(300) < 0.1, "c"] = np.nan
    result = bh.compare(table.sort_values(["y", "age", "town", "date"][seed % 4]), "y", **QUICK)
    assert result.checks.empty
    assert list(result.checks.columns) == ["kind", "column", "message"]


@pytest.mark.parametrize(
    "made",
    [
        lambda y, rng: 24 - y,
        lambda y, rng: np.exp(2 * y),
        lambda y, rng: y + rng.standard_normal(len(y)) / 30,
        lambda y, rng: np.log(y).where(rng.random(len(y)) < 0.6),
        lambda y, rng: np.where(y > 10.5, "high", "low"),
        lambda y, rng: pd.qcut(y, 25).astype(str),
    ],
)
def test_a_column_made_from_the_response_is_a_leak(made):
    table, rng = plain()
    result = bh.compare(table.assign(z=made(table.y, rng)), "y", **QUICK)
    assert found(result) == [("leak", "z")]
    honest = bh.compare(table, "y", **QUICK).performance.loc["rmse", "estimate"]
    assert rmse_after("Without it", message(result, "leak")) == pytest.approx(honest, rel=0.03)
    assert "only if z will be known" in result.verdict.splitlines()[0]
    assert "drop='z'" in message(result, "leak")


@pytest.mark.parametrize(
    "made", [lambda u, v: u + v, lambda u, v: u * v, lambda u, v: u / v**2, lambda u, v: np.exp(3 * (u - v))]
)
def test_an_exact_combination_is_a_leak(made):
    table, rng = plain()
    u, v = rng.uniform(1, 3, (2, 400))
    result = bh.compare(table.assign(u=u, v=v, y=made(u, v)), "y", **QUICK)
    assert found(result)[0] in [("leak", "u"), ("leak", "v")]
    assert re.match("(u together with v|v together with u) all but gives y", message(result, "leak"))


@pytest.mark.parametrize("kind", ["threshold", "recoded", "gaps", "sum"])
def test_a_leak_of_classes(kind):
    table, rng = plain()
    is_high = table.y > 10
    z = {
        "threshold": table.y,
        "recoded": np.where(is_high ^ (rng.random(400) < 0.005), "paid", "open"),
        "gaps": table.c.where(is_high),
        "sum": table.y - 3 * table.c,
    }[kind]
    result = bh.compare(table.assign(z=z, y=is_high), "y", **FOR_CLASSES)
    assert found(result) in ([("leak", "z")], [("leak", "c")] * (kind == "sum") or None)


def test_a_formula_that_leaves_the_leak_out_is_not_blamed():
    table, _ = plain()
    assert bh.compare(table.assign(z=2 * table.y), "y ~ a + b", **QUICK).checks.empty


@pytest.mark.parametrize(
    ("label", "name"), [(lambda k: f"s{k}", "who"), (int, "who"), (lambda k: 7 * k, "PatientID")]
)
def test_subjects_are_found_with_the_error_for_a_new_one(label, name):
    table = panel(label, name)
    result, grouped = bh.compare(table, "y", **QUICK), bh.compare(table, "y", groups=name, **QUICK)
    assert found(result) == [("groups", name)]
    assert grouped.checks.empty
    claimed = rmse_after(f"groups='{name}'", message(result, "groups"))
    assert claimed == pytest.approx(grouped.performance.loc["rmse", "estimate"], rel=0.06)
    assert rmse_after("On new ones", message(result, "groups")) > 0.97 * claimed


def test_subjects_are_found_in_a_column_that_no_model_uses():
    assert found(bh.compare(panel(), "y", drop="who", **QUICK)) == [("groups", "who")]
    assert found(bh.compare(panel(), "y ~ a + c", **QUICK)) == [("groups", "who")]


@pytest.mark.parametrize(
    "spelt",
    [
        lambda dates: dates,
        lambda dates: dates.dt.strftime("%Y-%m-%d"),
        lambda dates: dates.dt.strftime("%d.%m.%Y"),
        lambda dates: dates.dt.strftime("%Y%m%d").astype(int),
        lambda dates: dates.dt.year + dates.dt.day_of_year / 367,
    ],
)
def test_dependence_along_a_date_makes_the_folds_go_forward(spelt):
    table = series().sample(frac=1, random_state=0)
    table = table.drop(columns="when").assign(date=spelt(table.when))
    result, asked = bh.compare(table, "y", **QUICK), bh.compare(table, "y", time="date", **QUICK)
    assert found(result) == [("time", "date")]
    assert "going forward in date" in result.heading
    pd.testing.assert_frame_equal(result.fold_errors, asked.fold_errors)
    shuffled = bh.compare(table, "y", time=False, **QUICK)
    assert asked.checks.empty
    assert shuffled.checks.empty
    assert "forward" not in shuffled.heading


def test_forward_folds_equal_refitting_on_the_past():
    table = series(200).sample(frac=1, random_state=0)
    result = bh.compare(table, "y ~ a + b", time="when", methods=["ols"], cv=5)
    ordered, expected = table.sort_values("when"), []
    for start in range(50, 200, 30):
        model, later = bh.OLS("y ~ a + b").fit(ordered[:start]), ordered[start : start + 30]
        expected.append(np.mean((later.y - model.predict(later)) ** 2))
    np.testing.assert_allclose(result.fold_errors["ols"], expected)
    X, y, days = table[["a", "b"]].to_numpy(), table.y.to_numpy(), table.when.to_numpy()
    for other in (
        bh.compare(X, y, time=days, methods=["ols"], cv=5),
        bh.compare(ordered, "y ~ a + b", time=True, methods=["ols"], cv=5),
    ):
        np.testing.assert_allclose(other.fold_errors["ols"], expected)


def test_nothing_is_tuned_on_the_future():
    table = series(200)
    changed = table.assign(y=table.y.where(table.index < 170, 50 * table.c))
    methods = [bh.Ridge(alpha=np.geomspace(0.01, 1e4, 20)), bh.KNNRegressor(n_neighbors=[1, 3, 10, 25])]
    one, other = (
        bh.compare(t, "y", time="when", methods=methods, cv=5).fold_errors for t in (table, changed)
    )
    pd.testing.assert_frame_equal(one[:4], other[:4], check_like=True)


def test_rows_of_one_time_stay_together_and_rows_without_one_are_used():
    table, _ = plain(300)
    table["wave"] = np.where(table.index < 20, np.nan, table.index % 4)
    result = bh.compare(table, "y ~ a", time="wave", methods=["ols"], missing="drop")
    assert (result.n_rows, len(result.fold_errors)) == (300, 2)
    model, last = bh.OLS("y ~ a").fit(table[table.wave != 3]), table[table.wave == 3]
    assert result.fold_errors["ols"][1] == pytest.approx(np.mean((last.y - model.predict(last)) ** 2))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time": "when", "groups": "kind"}, "Give only one"),
        ({"time": "when", "repeats": 2}, "Give only one"),
        ({"time": True, "cv": bh.Folds(5)}, "Give only one"),
        ({"time": "kind"}, "must hold dates or numbers"),
        ({"time": "flag"}, "at least 3 different times"),
        ({"time": "whn"}, "Did you mean 'when'"),
    ],
)
def test_times_that_cannot_serve_are_refused(options, words):
    table = series(60).assign(kind=list("xyz") * 20, flag=[0, 1] * 30)
    with pytest.raises(bh.InputError, match=words):
        bh.compare(table, "y", **options)


def test_unrelated_random_walks_are_caught():
    walks = pd.DataFrame(
        np.random.default_rng(1).standard_normal((500, 5)).cumsum(axis=0), columns=list("abcdy")
    )
    result = bh.compare(walks, "y", **QUICK)
    assert found(result) == [("time", None)]
    assert rmse_after("contiguous", message(result, "time")) > 2 * result.performance.loc["rmse", "estimate"]
    assert "only for rows that lie among these in time" in result.verdict
    assert "Straight lines" not in result.verdict
    dated = bh.compare(walks.assign(day=pd.date_range("2020-01-01", periods=500)), "y", **QUICK)
    assert "Simply repeating the latest y does as well" in dated.verdict


def test_copies_are_found_and_rows_that_match_by_chance_are_not():
    table, rng = plain(200)
    result = bh.compare(pd.concat([table] * 3, ignore_index=True), "y", **QUICK)
    assert found(result) == [("duplicates", None)]
    assert message(result, "duplicates").startswith("400 rows, such as row 200,")
    honest = bh.compare(table, "y", **QUICK).performance.loc["rmse", "estimate"]
    assert rmse_after("Without the copies", message(result, "duplicates")) == pytest.approx(honest, rel=0.03)
    coarse = pd.DataFrame(rng.integers(0, 3, (500, 3)), columns=list("abc"))
    assert bh.compare(coarse.assign(y=rng.random(500) < expit(coarse.a - 1)), "y", **FOR_CLASSES).checks.empty


@pytest.mark.parametrize(("column", "rows"), [("a", 200), ("y", 200), ("a", 30_000)])
def test_a_mistyped_value_is_named_and_no_other_reason_is_given(column, rows):
    table = plain(rows)[0].set_axis([f"r{k}" for k in range(rows)])
    table.loc[label := table.index[rows // 7 * 2], column] = 1234.5
    result = bh.compare(table, "y", **QUICK | {"methods": QUICK["methods"][: 3 if rows < 1000 else 2]})
    assert found(result) == [("outlier", column)]
    assert message(result, "outlier").startswith(f"Row {label} has {column} = 1234.5,")
    assert not re.search("loses here|Straight lines miss|overfits", result.to_html())


def test_a_rare_class_gets_a_threshold_that_finds_it():
    table, rng = plain(4000)
    table["y"] = np.where(rng.random(4000) < expit(1.5 * table.a - 4), "fraud", "fine")
    result = bh.compare(table, "y", **FOR_CLASSES)
    assert found(result) == [("imbalance", None)]
    figures = re.search(r"above ([\d.]+) finds (\d+)%, and (\d+)%", message(result, "imbalance"))
    threshold, recall, precision = map(float, figures.groups())
    flagged, true = result.models[result.best].predict_proba(table)[:, 1] > threshold, table.y == "fraud"
    assert [recall, precision] == pytest.approx(
        [100 * flagged[true].mean(), 100 * true[flagged].mean()], abs=4
    )


def test_gaps_that_predict_the_response():
    table, rng = plain()
    gaps = rng.random(400) < expit(2 * (table.y - 11.5))
    result = bh.compare(table.assign(c=table.c.mask(gaps)), "y", **QUICK)
    assert found(result) == [("missing", "c")]
    assert f"{gaps.sum()} rows with one, its mean is {table.y[gaps].mean():.1f}" in message(result, "missing")


FAULTY = {
    "leak": lambda: plain()[0].eval("z = 2 * y"),
    "groups": panel,
    "time": series,
    "outlier": lambda: plain()[0].assign(a=lambda t: t.a.mask(t.index == 77, 500.0)),
}


@pytest.mark.parametrize("kind", FAULTY)
def test_frames_scans_dask_and_the_command_agree(kind, tmp_path):
    table, options = FAULTY[kind](), {"methods": ["ols", "ridge"], "repeats": 1}
    table.to_parquet(path := tmp_path / "rows.parquet")
    expected = bh.compare(table, "y", **options)
    assert kind in set(expected.checks["kind"])
    for data in (bh.scan(path), dd.from_pandas(table, npartitions=3)):
        result = bh.compare(data, "y", **options)
        assert found(result) == found(expected)
        pd.testing.assert_frame_equal(result.fold_errors, expected.fold_errors, rtol=1e-6, check_like=True)
        pd.testing.assert_frame_equal(result.importance, expected.importance, rtol=1e-4, atol=1e-6)
    command = ["compare", str(path), "--target", "y", "--methods", "ols,ridge", "--repeats", "1"]
    document = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert [(check["kind"], check["column"]) for check in document["checks"]] == found(expected)
    assert "--" in document["checks"][0]["message"]
    assert " ".join(document["verdict"].split()) in " ".join(CliRunner().invoke(app, command).stdout.split())


def test_the_command_sees_the_columns_that_it_leaves_out(tmp_path):
    series().to_csv(path := tmp_path / "rows.csv", index=False)

    def heading(*options):
        command = ["compare", str(path), "--formula", "y ~ a + b", "--methods", "ols", "--json", *options]
        return json.loads(CliRunner().invoke(app, command).stdout)["heading"]

    assert "on 2 columns" in heading()
    assert all("forward in when" in heading(*more) for more in ([], ["--time", "When"], ["--stream"]))
    assert "forward in the order of the rows" in heading("--rows-in-order")
    assert "forward" not in heading("--no-time")


def test_a_long_stream_is_checked_on_a_sample(tmp_path):
    table, rng = plain(60_000)
    table = table.assign(user=table.index // 6, y=table.y + rng.standard_normal(10_000).repeat(6))
    table.to_parquet(path := tmp_path / "rows.parquet", row_group_size=5000)
    result = bh.compare(bh.scan(path), "y", methods=["ols"])
    assert found(result) == [("groups", "user")]
    assert "on a sample of 10,000 rows" in message(result, "groups")


def test_a_leak_with_slips_in_it_and_a_perfect_one_read_sensibly():
    table, _ = plain()
    dirty = table.assign(z=np.where(table.index % 25, 2 * table.y, -999))
    assert found(bh.compare(dirty, "y", **QUICK)) == [("leak", "z")]
    rare = table.y > 12
    result = bh.compare(table.assign(y=rare, reason=np.where(rare, "x", None)), "y", **FOR_CLASSES)
    assert found(result) == [("leak", "reason")]
    assert not re.search(r"inf|nan|e\+\d+x", result.verdict)


def test_two_slips_do_not_mask_each_other():
    table, _ = plain()
    table.loc[[7, 90], "y"] = [1000, 900]
    result = bh.compare(table, "y", **QUICK)
    assert rmse_after("Without it and 1 more like it", message(result, "outlier")) < 1.1


def test_large_subjects_are_known_by_their_traits():
    table, rng = plain(1500)
    code = rng.permutation(1500) % 30
    table = table.assign(
        hh=code + 1000, c=rng.random(30)[code], y=table.y + 2 * rng.standard_normal(30)[code]
    )
    result = bh.compare(table, "y", **QUICK)
    assert found(result) == [("groups", "hh")]
    assert "only for the subjects (hh)" in result.verdict
    assert "Straight lines" not in result.verdict


def test_dates_in_the_index_or_with_a_stray_word():
    table = series()
    assert "forward in the index" in bh.compare(table.set_index("when"), "y", **QUICK).heading
    months = (
        pd.date_range("1980", periods=400, freq="MS").strftime("%b %Y").where(table.index != 9, "unknown")
    )
    assert "forward in when" in bh.compare(table.assign(when=months), "y", **QUICK).heading


def test_forward_folds_find_a_real_signal_and_seldom_a_false_one():
    def n_signals(slope, memory):
        count = 0
        for seed in range(20):
            table, rng = plain(400, seed)
            table["y"] = slope * table.a + lfilter([1], [1, -memory], rng.standard_normal(400))
            count += not bh.compare(table, "y", time=True, methods=["ols", "ridge", "lasso", "knn"]).table[
                "tied"
            ]["baseline"]
        return count

    assert n_signals(2, 0.9) >= 18
    assert n_signals(0, 0) + n_signals(0, 0.9) <= 3

"""What each plot draws, read back from its axes."""

import io
import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import betahat as bh
from betahat.report.model_plots import KINDS, kinds
from betahat.report.plots import classes as class_plots
from betahat.report.plots import errors
from betahat.report.plots.lettering import LONGEST_LABEL

DIABETES, WINE = bh.load_example("diabetes"), bh.load_example("wine")
ALL = "progression ~ ."
AWKWARD = ["$x^2$", r"$\frac{$", "_hidden", "a\x1b[0m\nb", "L" * 500, "体重"]


def axes():
    return Figure(layout="constrained").add_subplot()


def entry(ax, start):
    """The line that the legend describes with these words."""
    box = ax.get_legend()
    (key,) = (
        handle
        for handle, text in zip(box.legend_handles, box.get_texts(), strict=True)
        if text.get_text().startswith(start)
    )
    look = (key.get_color(), key.get_marker(), key.get_linestyle())
    return next(
        line for line in ax.lines if (line.get_color(), line.get_marker(), line.get_linestyle()) == look
    )


def words(texts):
    return [text.get_text() for text in texts]


@pytest.fixture(scope="module")
def lasso():
    return bh.Lasso(ALL).fit(DIABETES)


def test_every_kind_suits_some_model_and_labels_its_axes(lasso):
    models = [lasso, bh.OLS(ALL), bh.Ridge(ALL, df=4), bh.Stepwise(ALL, tune="bic"), bh.PCA()]
    models.append(bh.AdditiveRegressor("progression ~ bmi + s5"))
    pairs = [(model.fit(DIABETES), DIABETES) for model in models] + [(bh.LDA("cultivar ~ .").fit(WINE), WINE)]
    found = {kind: (model, data) for model, data in pairs for kind in kinds(model.record_)}
    assert set(found) == set(KINDS)
    before = dict(matplotlib.rcParams)
    for kind, (model, data) in found.items():
        given = Figure().subplots(2, 2) if kind == "diagnostics" else axes()
        returned = model.plot(kind, data, ax=given)
        assert list(np.ravel(returned)) == list(np.ravel(given))
        assert all(ax.get_xlabel() and (ax.get_ylabel() or kind == "coefficients") for ax in np.ravel(given))
    assert dict(matplotlib.rcParams) == before


def test_matplotlib_is_imported_only_to_draw():
    sources = (path.read_text("utf-8") for path in Path(bh.__file__).parent.rglob("*.py"))
    assert not any(re.search(r"^(from|import) (matplotlib|jinja2)", text, re.MULTILINE) for text in sources)


def test_the_tuning_curve_marks_both_choices_with_the_simplest_on_the_left(lasso):
    ax, simple = lasso.plot(ax=axes()), bh.Lasso(ALL, tune="cv1se").fit(DIABETES)
    assert entry(ax, "Minimum").get_xydata().tolist() == [[lasso.alpha_, lasso.cv_["error"].min()]]
    assert entry(ax, "Within 1 SE").get_xdata() == [simple.alpha_]
    assert ax.xaxis_inverted()
    assert (ax.lines[0].get_xdata() > 0).all()  # least squares has a place on the log scale
    assert "0" in words(ax.get_xticklabels())


def test_a_grid_of_ridge_df_is_one_curve_although_alpha_changes_too():
    ax = bh.Ridge(ALL, df=[0, 2, 8, 10]).fit(DIABETES).plot("cv", ax=axes())
    assert ax.lines[0].get_xdata().tolist() == [0, 2, 8, 10]


@pytest.mark.parametrize("against", ["penalty", "df", "l1"])
def test_a_path_names_each_standardised_coefficient_where_it_ends(lasso, against):
    ax = lasso.plot("path", DIABETES, against=against, ax=axes())
    expected = bh.OLS(ALL).fit(DIABETES).coef_ * DIABETES.std(ddof=0).iloc[:-1]
    assert {text.get_text(): text.xy[1] for text in ax.texts} == pytest.approx(expected.to_dict())
    assert np.diff(sorted(text.get_position()[1] for text in ax.texts)).min() > 0.04
    if against != "penalty":
        assert ax.texts[0].xy[0] == {"df": 10, "l1": 1}[against]


def test_coefficients_have_their_intervals():
    model = bh.OLS(ALL).fit(DIABETES)
    ax, table = model.plot(level=0.8, ax=axes()), model.coef_table(0.8).iloc[1:]
    assert words(ax.get_yticklabels()) == list(table.index)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table[["conf_low", "conf_high"]])
    assert "the 3 largest of 10" in model.plot(most=3, ax=axes()).get_xlabel()


def test_the_rows_of_largest_cooks_distance_are_named_by_their_labels():
    data = DIABETES.rename(index="p{}".format)
    model = bh.OLS(ALL).fit(data)
    worst = model.diagnostics(data)["cooks_distance"].nlargest(3).index
    named = words(model.plot("leverage", data, ax=axes()).get_legend().get_texts())
    assert named == [f"Row {label}" for label in worst]


@pytest.mark.parametrize(
    "model",
    [
        bh.Lasso(ALL, alpha=10),
        bh.Ridge(ALL, alpha=300, standardize=False),
        bh.ElasticNet(ALL, alpha=2, l1_ratio=0.8),
        bh.Bridge(ALL, alpha=2, q=1.5),
    ],
    ids=type,
)
def test_the_fit_is_the_point_of_the_constraint_with_the_least_rss(model):
    weights = 1.0 + np.arange(len(DIABETES)) % 3
    model.fit(DIABETES, sample_weight=weights)
    ax = model.plot("contours", DIABETES, sample_weight=weights, columns=["bmi", "bp"], ax=axes())
    covariance = np.cov(DIABETES[["bmi", "bp"]].T, aweights=weights)
    if model.standardize:
        covariance /= np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))

    def excess(points):
        gaps = points - entry(ax, "Least squares").get_xydata()
        return np.einsum("ij,jk,ik->i", gaps, covariance, gaps)

    (least,) = excess(entry(ax, "This fit").get_xydata())
    assert excess(ax.patches[0].get_xy()).min() == pytest.approx(least, rel=1e-2)
    assert excess(ax.lines[2].get_xydata()) == pytest.approx(least)


def test_the_boundary_bends_with_the_formula():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"]).assign(g=rng.choice([*"uuv"], 300))
    data["y"] = np.where(data.a**2 + data.b**2 + rng.normal(size=300) > 2, "out", "in")
    model = bh.LDA("y ~ I(a**2) + I(b**2) + g").fit(data)
    ax = model.plot("boundary", data, ax=axes())
    line = next(drawn for drawn in ax.collections if not drawn.filled).get_paths()[0].vertices
    on_line = pd.DataFrame(line, columns=[ax.get_xlabel()[0], ax.get_ylabel()]).assign(g="u")
    np.testing.assert_allclose(model.predict_proba(on_line), 0.5, atol=1e-3)


def test_roc_and_calibration_agree_with_the_probabilities():
    data, weights = WINE.assign(cultivar=WINE.cultivar == "class_1"), 1.0 + np.arange(len(WINE)) % 4
    model = bh.LDA("cultivar ~ ash + magnesium").fit(data)
    shares = model.predict_proba(data)[:, 1]
    false, true = entry(model.plot("roc", data, None, weights, ax=axes()), "True").get_data()
    assert np.trapezoid(true, false) == pytest.approx(
        roc_auc_score(data.cultivar, shares, sample_weight=weights)
    )
    tally = np.array([[1.0, 45.0], [10.0, 50.0], [2.0, 40.0]])
    drawn = entry(class_plots.calibration([tally, tally], ["no", "yes"], axes()), "Observed").get_xydata()
    np.testing.assert_allclose(drawn, [[0.2, 0.1], [0.8, 0.9]])


@pytest.mark.parametrize("rest", [{"bias2": [3.0, 1, 0], "noise": 1.0}, {"bias2_plus_noise": [4.0, 2, 1]}])
def test_bias_and_variance_are_drawn_along_the_best_run(rest):
    run = pd.DataFrame({"alpha": [9.0, 3, 1], "q": 1.0, "df": [0.0, 2, 5], "variance": [0.0, 1, 3], **rest})
    run["error"] = [4.0, 3, 4]
    ax = errors.bias_variance(pd.concat([run.assign(q=2.0, error=9.0), run]), axes())
    assert entry(ax, "Variance").get_xydata().tolist() == [[0, 0], [2, 1], [5, 3]]
    assert entry(ax, "Least error").get_xydata().tolist() == [[2, 3]]
    assert sum(bar.get_width() for bar in errors.bias_variance(run.iloc[[1]], axes()).patches) == 3


@pytest.mark.filterwarnings("error")
def test_names_stay_text():
    rng = np.random.default_rng(0)
    X, classes = pd.DataFrame(rng.normal(size=(90, 6)), columns=AWKWARD), np.resize(AWKWARD, 90)
    ridge, lda = bh.Ridge().fit(X, X.sum(axis=1) + rng.normal(size=90)), bh.LDA().fit(X, classes)
    path, rows = ridge.plot("path", ax=axes()), ridge.plot("coefficients", ax=axes())
    box = lda.plot("boundary", X, classes, columns=AWKWARD[:2], ax=axes()).get_legend()
    for texts in (path.texts, rows.get_yticklabels(), box.get_texts()):
        texts[0].figure.savefig(io.BytesIO(), format="svg")
        assert {*AWKWARD[:3], r"a\x1b[0m\nb"} <= set(words(texts))
        assert all(len(text.get_text()) <= LONGEST_LABEL and not text.get_parse_math() for text in texts)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["roc"], {}, "must be one of 'cv', 'coefficients', 'path', 'contours'"),
        ([DIABETES], {}, "not a DataFrame"),
        (["residuals"], {}, "holds no rows"),
        (["path"], {"against": "size"}, "against must be one of"),
        (["path"], {"colour": "red"}, "no option 'colour'. It takes against"),
        (["contours", DIABETES], {"columns": ["bmi", "bmi"]}, "two different columns"),
        (["contours", DIABETES], {"columns": ["bmi", "BP"]}, "Did you mean 'bp'"),
        (["cv"], {"ax": [1, 2]}, "one Matplotlib axes"),
    ],
)
def test_a_refusal_names_the_remedy(lasso, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        lasso.plot(*arguments, **options)


def test_an_unfitted_model_cannot_be_drawn():
    with pytest.raises(NotFittedError):
        bh.Lasso().plot()

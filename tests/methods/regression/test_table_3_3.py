"""The prostate results of chapter 3, against values recomputed in R."""

import numpy as np
import pytest

import betahat as bh

VARIANTS = {"centred": False, "restandardised": True}


def column_of_table(model, split):
    X, y, X_test, y_test = split
    errors = (y_test - model.fit(X, y).predict(X_test)) ** 2
    return [model.intercept_, *model.coef_, errors.mean(), errors.sem()]


@pytest.mark.parametrize(
    ("name", "model"), [("least_squares", bh.OLS()), ("best_subset", bh.BestSubset(n_features=2))]
)
def test_unpenalised_columns(book, prostate_split, name, model):
    np.testing.assert_allclose(
        column_of_table(model, prostate_split), book["table_3_3"][name]["as_printed"]["r"], atol=1e-8
    )


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("name", "model"),
    [("ridge", bh.Ridge(df=5)), ("pcr", bh.PCR(n_components=7)), ("pls", bh.PLS(n_components=2))],
)
def test_shrunken_columns(book, prostate_split, name, model, variant):
    found = column_of_table(model.set_params(standardize=VARIANTS[variant]), prostate_split)
    np.testing.assert_allclose(found, book["table_3_3"][name][variant]["r"], atol=1e-8)


@pytest.mark.parametrize("variant", ["as_printed", *VARIANTS])
def test_lasso_column(book, prostate_split, variant):
    published, standardize = book["table_3_3"]["lasso"][variant], variant != "centred"
    alpha = published["lambda"] / (np.sqrt(67 * 66) if standardize else 67)
    np.testing.assert_allclose(
        column_of_table(bh.Lasso(alpha=alpha, standardize=standardize), prostate_split),
        published["r"],
        atol=1e-8,
    )


def test_figure_3_5(book, prostate_split):
    X, y, *_ = prostate_split
    model = bh.BestSubset().fit(X, y)
    np.testing.assert_allclose(model.rss_, book["figure_3_5"]["rss"], rtol=1e-10)
    assert [list(X.columns[coef != 0]) for coef in model.path_.coef] == book["figure_3_5"]["subsets"]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("method", ["lar", "lasso"])
def test_figure_3_10(book, prostate_split, variant, method):
    (X, y, *_), published = prostate_split, book["figure_3_10"][variant]
    path = bh.LeastAngle(method=method, standardize=VARIANTS[variant]).path(X, y)
    assert list(X.columns[(path.coef != 0).argmax(axis=0).argsort()]) == published["entry_order"]
    np.testing.assert_allclose(
        path.grid * (np.sqrt(67 * 66) if VARIANTS[variant] else 67), published["lambda_at_knots"], atol=1e-8
    )

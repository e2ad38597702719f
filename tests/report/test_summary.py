"""A summary says what was fitted, dropped and aliased, and shows names from the data as text."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from betahat.core.wording import number, printable
from betahat.report import text

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

DATA = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6, 7, None], "y": [1.2, 1.9, 3.4, 3.8, 5.5, 5.9, 7.1, 8.0]})


PAGE = """\
Least squares: y ~ x + I(2*x), on 7 rows (1 more dropped for missing values)

           estimate  std_error  statistic  p_value  conf_low  conf_high
Intercept    0.1429     0.2470     0.5783    0.588   -0.4921     0.7779
x            0.9929
I(2 * x)          0

Residual standard error: 0.2923 on 5 degrees of freedom
R-squared: 0.9848, adjusted: 0.9817
F: 323.1 on 1 and 5 degrees of freedom, p-value: 9.79e-06
Log-likelihood: -0.144656, AIC: 6.28931, BIC: 6.12704

- 1 column aliased, with coefficient 0: I(2 * x) is a combination of x. No test of x, whose
  estimates are arbitrary: x is determined by I(2 * x)."""


def test_the_page():
    summary = bh.OLS("y ~ x + I(2*x)").fit(DATA).summary()
    assert str(summary) == PAGE
    shown = " ".join(ElementTree.fromstring(summary._repr_html_()).itertext())
    assert shown.split() == PAGE.replace("\n- ", "\n").split()


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"covariance": "hc3"}, "With HC3 standard errors and precision weights"),
        ({"covariance": "cluster"}, "robust to 4 clusters"),
        ({"weight_type": "frequency"}, "on 12 degrees of freedom"),
        ({"fit_intercept": False}, "R-squared (uncentred)"),
    ],
)
def test_assumptions_are_stated(options, line):
    model = bh.OLS("y ~ x", **options).fit(DATA, sample_weight=[2] * 8, groups=np.arange(8) % 4)
    assert line in str(model.summary())


def test_a_term_that_was_left_out_is_noted():
    assert "'g' is left out" in str(bh.OLS("y ~ x + g").fit(DATA.assign(g="same")).summary())


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "a & b <i>", "\x1b[2J\nx\u202e"])
def test_names_stay_text(name):
    data = DATA.rename(columns={"x": name}).assign(copy=DATA.x)
    summary = bh.OLS(f"y ~ `{name}` + copy").fit(data).summary()
    page = ElementTree.fromstring(summary._repr_html_())
    assert not {element.tag for element in page.iter()} & {"script", "i"}
    assert "".join(page.itertext()).count(printable(name)) == 5  # the title, the row, and thrice in the note
    assert all(line.isprintable() for line in str(summary).split("\n"))


def test_long_tables_are_cut_short():
    values = np.random.default_rng(0).normal(size=(300, 250))
    assert "50 more coefficients" in str(bh.OLS().fit(values[:, 1:], values[:, 0]).summary())


def test_wide_characters_keep_columns_aligned():
    assert text.table([["価格", "1"], ["abcd", "22"]]) == "価格   1\nabcd  22"


@pytest.mark.parametrize(
    ("value", "shown"),
    [(-0.0, "0"), (0.5, "0.5000"), (12345.6, "12,346"), (1e-7, "1.000e-07"), (np.nan, ""), (np.inf, "inf")],
)
def test_numbers(value, shown):
    assert number(value) == shown

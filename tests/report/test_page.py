"""The report: what it says, in what order, and that nothing in the data becomes markup."""

import pickle
import re
import subprocess
import sys
from base64 import b64decode
from html import unescape
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import betahat as bh
from betahat.report import comparison_diagnostics as page_checks
from betahat.report import comparison_page, comparison_sections
from betahat.report.blocks import Bullets, Paragraph, Tabular
from betahat.report.comparison_sections import sections

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

MARKUP = "<script>alert(1)</script>"
TAGS = (
    "html head meta title style body header main section footer nav a h1 h2 h3 p b i ul li dl dt dd div "
    "figure figcaption img table thead tbody tr th td"
)


def headings(html):
    return re.findall("<h2>(.*)</h2>", html)


def pictures(html):
    return [b64decode(data).decode() for data in re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', html)]


def noisy_table(n_rows, n_columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
    return table.assign(y=3 * table.x0 - 2 * table.x1 + rng.normal(size=n_rows))


@pytest.fixture(scope="module")
def regression():
    table = noisy_table(200, 60).rename(columns={"x0": MARKUP, "x1": "a\u202e\x00b", "y": '"><b>$y{{ 1 }}'})
    table.iloc[0, 0] = np.nan
    return bh.compare(table, table.columns[-1], methods={"ols": "ols", "<u>lasso": "lasso"}, repeats=1)


@pytest.fixture(scope="module")
def html(regression, tmp_path_factory):
    path, before = tmp_path_factory.mktemp("page") / "report.html", dict(matplotlib.rcParams)
    text = regression.to_html(path)
    assert path.read_text("utf-8") == text
    assert dict(matplotlib.rcParams) == before
    return text


def test_the_verdict_comes_first_and_what_was_dropped_last(regression, html):
    middle = ["Ranking", "Importance", "Coefficients", "Tuning", "Bias and variance", "Diagnostics"]
    assert headings(html) == ["Verdict", *middle, "Dropped and assumed"]
    assert regression.notes[0] in unescape(html).split("<h2>Dropped and assumed")[1]
    assert html.count('<tr class="marked">') == regression.table["tied"].sum()


def test_names_stay_text_and_nothing_is_fetched(html):
    assert set(re.findall(r"<(\w+)", html)) <= set(TAGS.split())
    assert all(name in unescape(html) for name in (MARKUP, r"a\u202e\x00b", '"><b>$y{{ 1 }}'))
    assert html.replace("\n", "").isprintable()
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="(.*?)"', html))
    assert not re.search(r"url\(|@import", html)
    for svg in pictures(html):
        assert not any(element.tag.endswith("script") for element in ElementTree.fromstring(svg).iter())


def test_least_squares_with_many_useless_columns_loses_through_variance(html):
    assert "Least squares (ols) loses here through variance" in html


def test_the_explanation_follows_the_numbers():
    parts = pd.DataFrame(
        {"variance": [3.0, 1, 0], "bias2_plus_noise": [7.0, 19, 50]}, ["knn", "ols", "baseline"]
    )
    parts["error"] = parts.sum(axis=1)
    sentence = page_checks.explanation(parts, ["ols"], "error")
    assert "Variance is 30% of the error of knn" in sentence
    assert "loses here through bias" in sentence
    assert "loses" not in page_checks.explanation(parts, [], "error")
    parts.loc["knn", "variance"] = np.nan
    assert "knn cannot be split" in page_checks.explanation(parts, [], "error")


def test_the_ranking_plot_shows_each_error_and_the_ties(regression):
    ax, table = regression.plot(ax=Figure().add_subplot()), regression.table
    assert [text.get_text() for text in ax.get_yticklabels()] == list(table.index)
    tied, worse = (line.get_xdata().tolist() for line in ax.lines[1:])
    assert (tied, worse) == (list(table["error"][table["tied"]]), list(table["error"][~table["tied"]]))
    with pytest.raises(ValueError, match="one of 'ranking', 'importance', 'bias_variance'"):
        regression.plot("roc")


def test_a_pickled_comparison_says_what_it_cannot_show(regression):
    assert (
        pickle.loads(pickle.dumps(regression)).to_html().count("which a pickled comparison does not keep")
        == 2
    )


@pytest.mark.parametrize("n_classes", [2, 20])
def test_classes_get_confusions_roc_and_calibration(n_classes):
    table = noisy_table(300, 3)
    table["y"] = pd.qcut(table.y, n_classes, labels=[f"_<u>{k}$" for k in range(n_classes)])
    html = bh.compare(table, "y", methods=["lda"], cv=3, repeats=1).to_html()
    assert headings(html) == [
        "Verdict",
        "Ranking",
        "Importance",
        "Coefficients",
        "Bias and variance",
        "Diagnostics",
        "Dropped and assumed",
    ]
    assert all(words in html for words in ("True class", "Plot: ROC", "Plot: Calibration", "_&lt;u&gt;1$"))
    assert "<u>" not in html
    assert ("commonest mistakes" in html) == (n_classes == 20)


def test_thousands_of_columns_make_a_short_page():
    html = bh.compare(noisy_table(40, 5000), "y", methods=["ridge"], cv=3).to_html()
    assert "the 25 of 5,000" in html
    assert html.count("<tr") < 60
    assert len(html) < 1_500_000


def test_streamed_rows_are_thinned_and_may_be_gone(tmp_path):
    noisy_table(30_000, 3).to_parquet(path := tmp_path / "rows.parquet")
    result = bh.compare(bh.scan(path), "y", methods=["ols"], cv=3)
    html = result.to_html()
    assert "3,000 rows, evenly spaced" in html
    assert len(html) < 1_500_000
    path.unlink()
    assert "Skipped." in result.to_html()


def test_a_section_is_added_once_for_the_terminal_and_the_page(monkeypatch):
    blocks = [Paragraph("<a>"), Bullets("<b>", ["<c>"]), Tabular([["", "<d>"], ["<e>", "<f>"]], "<g>", "<h>")]
    for module in (comparison_sections, comparison_page):
        monkeypatch.setattr(module, "sections", lambda found, terse: sections(found, terse) | {"New": blocks})
    result = bh.compare(noisy_table(40, 2), "y", methods=["ols"], cv=3, repeats=1)
    terminal, html = str(result), result.to_html()
    assert headings(html)[-1] == "New"
    assert all(f"<{letter}>" in terminal and f"&lt;{letter}&gt;" in html for letter in "abcdefgh")


def test_printing_does_not_import_matplotlib():
    script = (
        "import sys, betahat as bh\n"
        "result = bh.compare(bh.load_example('diabetes'), 'progression', methods=['ols'], cv=3, repeats=1)\n"
        "summary = result.models['ols'].summary()\n"
        "print(result, summary, summary._repr_html_())\n"
        "assert not {'matplotlib', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_column_named_0_is_not_taken_for_a_zero():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)))
    result = bh.compare(X, X[0] + X[1] ** 3, methods=["ols", "lasso"], repeats=1)
    assert re.search(r"^0 +\S", str(result), re.MULTILINE)

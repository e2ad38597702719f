"""Summaries and comments are left out, and rows that only resemble them are kept."""

import pandas as pd
import pytest

from betahat.core.errors import BetahatWarning, InputError
from betahat.data.sources.files import scan

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


def table_of(n_rows):
    rows = range(n_rows)
    return pd.DataFrame(
        {"g": [f"g{i % 5}" for i in rows], "x": [1 + i % 7 for i in rows], "y": [2 + i % 11 for i in rows]}
    )


@pytest.mark.parametrize("n_rows", [4, 25, 300])
@pytest.mark.parametrize(
    "foot",
    [
        {"Totale": "sum"},
        {"All": "sum"},
        {"Total sales": "sum"},
        {"": "sum"},
        {"Mean": "mean", "SD": "std"},
        {"Min": "min", "Max": "max", "Average": "mean", "N": "count"},
    ],
    ids=str,
)
def test_summaries_are_left_out(save, n_rows, foot):
    table = table_of(n_rows)
    lines = [f"{label},{table['x'].agg(how)},{table['y'].agg(how)}\n" for label, how in foot.items()]
    path = save(table.to_csv(index=False) + "".join(lines))
    with pytest.warns(BetahatWarning, match="totals"):
        assert scan(path).read()["y"].tolist() == table["y"].tolist()
    assert sum(map(len, scan(path).chunks(rows=7))) == n_rows


def test_a_total_that_is_labelled_in_a_later_column(save):
    assert scan(save("id,g,x\n1,a,1\n2,b,3\n3,c,9\n,Total,13\n")).read()["x"].tolist() == [1, 3, 9]


@pytest.mark.parametrize(
    "rows",
    [
        "Good,1.2\nPoor,3.4\nGood,2.2\nAverage,5.1\n",
        "median,1.2\nmode,3.4\nmax,2.2\nmean,5.1\n",
        "1,1\n2,2\n3,3\n6,6\n",
        "1,1\n2,2\n3,3\n,6\n",
        "a,1\nb,2\nc,3\nd,6\n",
        "Male,1\nFemale,2\n" * 150 + "Total,3\n" * 40,
    ],
    ids=range(6),
)
def test_last_rows_that_are_data(save, rows):
    assert len(scan(save("g,x\n" + rows)).read()) == rows.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "# made by hand\n# units: m, s\na,b\n1,2\n3,5\n4,4\n",
        "# a b\n1 2\n3 5\n4 4\n",
        " a | b \n---+---\n 1 | 2\n 3 | 5\n 4 | 4\n(3 rows)\n",
    ],
)
def test_comments_and_rules(save, text):
    assert scan(save(text)).read().to_dict("list") == {"a": [1, 3, 4], "b": [2, 5, 4]}


def test_first_rows_that_are_data(save):
    assert len(scan(save("#f00,3\n#0f0,4\n#0f0,5\nred,9\nred,9\n")).read()) == 5
    unanswered = save("age,pay\nunknown,refused\n20,100\n30,150\n40,170\n")
    with pytest.raises(InputError, match="'unknown' in row 1"):
        scan(unanswered).read()
    with pytest.raises(InputError, match="names or data"):
        scan(save("0,1\n1,0\n1,1\n0,0\n"))


def test_years_with_one_left_out_are_names(save):
    names = ["1990", "1991", "1992", "1994", "1995"]
    assert scan(save(",".join(names) + "\n0,0,1,2,0\n5000,3000,1,9,4\n")).columns == names


@pytest.mark.parametrize("cell", ["10 20", "Flat 2 14 High St", "+44 20 7946 0958"])
@pytest.mark.parametrize("between", "\t,")
def test_what_a_cell_holds_does_not_change_the_separator(save, cell, between):
    rows = [("y", "note"), *((str(y), cell) for y in (1, 5, 2))]
    found = scan(save("\n".join(map(between.join, rows)))).read()
    assert found.to_dict("list") == {"y": [1, 5, 2], "note": [cell] * 3}


def test_a_nul_in_a_cell(save):
    assert scan(save("a,b,y\n1,w\0d,2\n" + "2,x,5\n" * 30)).read()["b"].tolist() == ["w\0d"] + ["x"] * 30

"""What a column is taken to mean."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from betahat.core.errors import BetahatWarning, InputError
from betahat.data.sources.files import scan
from betahat.data.sources.files.meaning import ColumnEvidence, Interpreter

seeded = settings(
    derandomize=True,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def column(save):
    """Reads the cells as one column of a file."""

    def read(cells, between=",", **options):
        text = pd.DataFrame({"n": range(len(cells)), "x": cells}).to_csv(index=False, sep=between)
        return scan(save(text), **options).read()["x"].tolist()

    return read


@seeded
@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_floats_come_back_exactly(column, values):
    assert column(list(map(repr, values))) == values


@seeded
@given(
    cents=st.lists(st.integers(-(10**12), 10**12), min_size=1),
    marks=st.sampled_from([",.", ".,", " ,", "\u00a0,", "\u202f,", "'."]),
    currency=st.sampled_from(["{}", "${}", "{} €", "£ {}"]),
    negative=st.sampled_from(["-{}", "({})", "{}-", "\u2212{}"]),
    between=st.sampled_from(",;\t"),
)
def test_money_is_numbers(column, cents, marks, currency, negative, between):
    sizes = [currency.format(f"{abs(c) / 100:,.2f}".translate(str.maketrans(",.", marks))) for c in cents]
    cells = [negative.format(size) if c < 0 else size for c, size in zip(cents, sizes, strict=True)]
    assert column(cells, between) == [c / 100 for c in cents]


@seeded
@given(st.lists(st.integers(), min_size=2), st.sampled_from(["oops", "<5", "12x", "1.2.3", "5 k"]), st.data())
def test_a_stray_word_names_its_row(column, values, word, data):
    row = data.draw(st.integers(0, len(values)))
    with pytest.raises(InputError, match=rf"'x' has '{word}' in row {row + 1},.*text="):
        column([*values[:row], word, *values[row:]])


@pytest.mark.filterwarnings("ignore:.*two digits")
@seeded
@given(
    st.lists(st.dates(datetime.date(1970, 1, 1), datetime.date(2025, 1, 1))),
    st.sampled_from(
        [
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%m-%d-%y",
            "%d-%b-%y",
            "%d.%m.%Y",
            "%d %b %Y",
            "%B %d, %Y",
        ]
    ),
    st.sampled_from(["", " %H:%M", " %H:%M:%S", " %I:%M:%S %p"]),
)
def test_dates_are_times(column, days, form, time):
    days = [*days, datetime.date(2024, 1, 31)]
    assert column([day.strftime(form + time) for day in days]) == list(map(pd.Timestamp, days))


@pytest.mark.filterwarnings("ignore::betahat.core.errors.BetahatWarning")
@seeded
@given(st.lists(st.tuples(st.sampled_from(["red", "Blue", "dark grün"]), st.integers(0, 3)), min_size=1))
def test_case_and_padding_make_no_new_level(column, draws):
    styles = [str, str.upper, str.title, " {}\u00a0".format]
    levels = column([styles[style](word) for word, style in draws])
    assert [level.lower() for level in levels] == [word.lower() for word, _ in draws]
    assert len(set(levels)) == len({word for word, _ in draws})


def test_merging_levels_is_announced_and_optional(column):
    with pytest.warns(BetahatWarning, match="'RED' is read as 'red'.*keep_case="):
        assert column(["RED", "red", "red"]) == ["red"] * 3
    assert column(["RED", "red"], keep_case=True) == ["RED", "red"]
    with pytest.raises(InputError, match=r"genotypes.*keep_case="):
        column(["AA", "Aa", "aa"])


def test_ambiguous_marks_need_the_flag(column):
    with pytest.raises(InputError, match=r"'1,234' in row 1.*decimal="):
        column(["1,234", "5"], ";")
    assert column(["1,234", "5"], ";", decimal=",") == [1.234, 5]
    assert column(["1,234", "5"], ";", decimal=".") == [1234, 5]
    assert column(["1,234", "12,34,567"]) == [1234, 1234567]


def test_one_comma_does_not_turn_decimals_into_thousands(save):
    with pytest.raises(InputError, match="'1,5' in row 3"):
        scan(save("x;y\n1.234;0.5\n2.345;0.25\n1,5;0.1\n")).read()


def test_files_with_different_marks_are_not_read_alike(save):
    paths = [save("x;y\n1.5;2.5\n", "1.csv"), save("x;y\n1,234;2,5\n", "2.csv")]
    with pytest.raises(InputError, match="decimal commas"):
        scan(paths).read(["x"])


def test_ambiguous_dates_need_the_flag(column):
    with pytest.raises(InputError, match="date_format='%d/%m/%Y' or"):
        column(["01/02/2024"])
    assert column(["01/02/2024"], date_format="%d/%m/%Y") == [pd.Timestamp("2024-02-01")]
    assert column(["20240201"], date_format="%Y%m%d") == [pd.Timestamp("2024-02-01")]
    assert column(["123411"], date_format="%Y%m%d") == [123411]
    with pytest.warns(BetahatWarning, match="categories.*not dates"):
        assert column(["2024-02-01", "2024-02-30"]) == ["2024-02-01", "2024-02-30"]
    with pytest.raises(InputError, match="'2024-02-30' in row 3"):
        column(["2024-02-01", "2024-02-02", "2024-02-30"], date_format="%Y-%m-%d")


def test_zones_are_converted_to_utc(column):
    assert (
        column(["2024-01-01T12:00:00+02:00", "2024-01-01T10:00:00Z"])
        == [pd.Timestamp("2024-01-01 10:00")] * 2
    )


def test_units(column):
    with pytest.warns(BetahatWarning, match="fractions"):
        assert column(["5%", "50 %"]) == [0.05, 0.5]
    with pytest.warns(BetahatWarning, match="unit 'kg'"):
        assert column(["5 kg", "6.5 kg"]) == [5, 6.5]
    with pytest.raises(InputError, match=r"'€7' in row 3.*one unit"):
        column(["$5", "$6", "€7"])
    with pytest.raises(InputError, match=r"'in'.*'cm'.*one unit"):
        column([f"{i}.5cm" for i in range(30)] + ["2.5in"])
    assert column(["1 year", "2 years"]) == ["1 year", "2 years"]


def test_money_as_spreadsheets_save_it(column, save):
    assert column([" $ 1,200.00 ", " $ -   ", " $   (35.00)"]) == [1200, 0, -35]
    assert column(["5,50 €", "- €"], ";") == [5.5, 0]
    pounds = "price,y\n" + "".join(f"£{7 * i},{i % 4}\n" for i in range(50))
    with pytest.warns(BetahatWarning, match="not Unicode"):
        assert scan(save(pounds.encode("cp1252"))).read()["price"].tolist() == list(range(0, 350, 7))


@pytest.mark.filterwarnings("ignore:.*two digits")
@pytest.mark.parametrize("cell", ["31-JAN-24", "31jan2024", "2024-01-31 00:00:00 UTC"])
def test_dates_as_databases_export_them(column, cell):
    assert column([cell]) == [pd.Timestamp("2024-01-31")]


def test_multipliers(column):
    with pytest.warns(BetahatWarning, match="multipliers"):
        assert column(["£1.5m", "£950k"]) == [1.5e6, 95e4]
    with pytest.warns(BetahatWarning, match="multipliers"):
        assert column(["1.2K", "950", "3M"]) == [1200, 950, 3e6]
    with pytest.warns(BetahatWarning, match="multipliers"):
        assert column(["$1.5 million", "$2bn", "$700k"]) == [1.5e6, 2e9, 7e5]
    for cells in ["5%", "6%", "7"], ["5m", "6m", "950000"], ["950", "800", "1.2K"]:
        with pytest.raises(InputError, match=rf"{cells[2]!r} in row 3"):
            column(cells)


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        (["12/25/65", "1/31/70", "3/14/58"], [1965, 1970, 1958]),
        (["12/25/99", "1/31/05"], [1999, 2005]),
        ([f"1/31/{year % 100:02}" for year in range(1925, 2010)], list(range(1925, 2010))),
    ],
)
def test_two_digit_years(column, cells, years):
    with pytest.warns(BetahatWarning, match=f"{min(years)} to {max(years)}"):
        assert [day.year for day in column(cells)] == years


def test_codes_among_numbers_are_categories(column):
    cells = [f"AB {n}" if n % 4 == 0 else str(n) for n in range(7000, 7040)]
    with pytest.warns(BetahatWarning, match="mixes numbers with text such as 'AB 7000'"):
        assert column(cells) == cells


def test_long_whole_numbers_stay_apart(column):
    for ids in [2**60 + 1, 2**60 + 2], [2**63 + 1, 2**63 + 2]:
        assert column([*map(str, ids), "NA"]) == [*ids, pd.NA]


@pytest.mark.filterwarnings("ignore::betahat.core.errors.BetahatWarning")
@pytest.mark.parametrize(
    "words",
    [
        ["None", "Mild"],
        ["+", "-"],
        ["TRUE", "FALSE"],
        ["T", "F"],
        ["a", "b", "1"],
        ["18-24", "25-34"],
        ["50-", "55-", "60-"],
        ["(1)", "(2)"],
        ["0", "1", "2", "3+"],
        ["1 - Poor", "2", "3", "4", "5 - Good"],
        ["1. Male", "1. Male"],
        ["2001-02", "2002-03", "2003-04"],
        [str(10**21 + 1), str(10**21 + 2)],
        [f"{n} {'abcdefg'[n % 7]}road" for n in range(40)],
    ],
)
def test_words_stay_words(column, words):
    assert column(words) == words


def test_na_is_a_level_only_among_codes(column):
    with pytest.warns(BetahatWarning, match="not.missing"):
        assert pd.isna(column(["YES", "NO", "NA"])[2])
    assert column(["yes", "NA", "?"], not_missing=["NA", "?"]) == ["yes", "NA", "?"]
    with pytest.warns(BetahatWarning, match="codes"):
        assert column(["NA", "EMEA", "APAC"])[0] == "NA"
    with pytest.warns(BetahatWarning, match="missing='NA"):
        assert column(["NA", "DE", "FR", "ZA"])[0] == "NA"
    assert pd.isna(column(["NA", "DE", "FR", "ZA"], missing=["NA"])[0])


def test_text_and_missing(column):
    assert column(["007", "3+"], text=["x", "absent"]) == ["007", "3+"]
    np.testing.assert_equal(column(["1", "-999.0", "lost"], missing=["-999", "lost"]), [1, np.nan, np.nan])


def test_a_bad_column_matters_only_when_asked_for(save):
    assert scan(save("a,b\n1,2\n3,x\n5,6\n")).read(["a"])["a"].tolist() == [1, 3, 5]


def test_stored_types(save):
    stored = pd.DataFrame(
        {
            "count": pd.array([2**60, None], "Int64"),
            "money": [decimal.Decimal("0.10"), decimal.Decimal("1234.57")],
            "flag": pd.array([True, None], "boolean"),
            "size": pd.Categorical(["large", "small"], ["small", "medium", "large"], ordered=True),
            "time": pd.to_datetime(["2024-01-01 12:00", None]).tz_localize("Europe/Berlin"),
        }
    )
    path = save(stored.to_parquet())
    expected = stored.assign(money=[0.1, 1234.57], time=np.array(["2024-01-01T11", "NaT"], "M8[us]"))
    pd.testing.assert_frame_equal(scan(path).read(), expected.set_axis([1, 2]))
    assert scan(path, text=["money"]).read()["money"].tolist() == ["0.10", "1234.57"]


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("options", [{}, {"missing": "2.5"}, {"text": "x"}, {"decimal": ","}])
@pytest.mark.parametrize(
    "cells", [["1.5", "2.5", "7"], ["1.250", "2.500", "7"], ["1.5", "nan", "inf"], ["1.5", "2,5", "3,25"]]
)
def test_a_glance_at_bare_numbers_decides_as_counting_them_does(tmp_path, monkeypatch, cells, options):
    (path := tmp_path / "rows.csv").write_text("x;y\n" + "".join(f"{cell};1\n" for cell in cells * 3))

    def outcome():
        try:
            return (opened := scan(path, **options)).read().to_json(), opened.reading(["x"])
        except InputError as error:
            return str(error)

    glanced = outcome()
    monkeypatch.setattr(Interpreter, "glance", lambda self, cells: self.decide(ColumnEvidence.of(cells)))
    assert glanced == outcome()

"""Every ordinary way to save a table gives the same frame."""

import bz2
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest

from betahat.core.errors import BetahatWarning, InputError
from betahat.data.sources.files import scan
from tests.support import ESL

TABLE = pd.DataFrame(
    {
        "price": [1234.5, 22.75, np.nan, -7.5],
        "size": [3.0, 4.0, 5.0, 1200.0],
        "day": pd.to_datetime(["2024-01-15", "2024-02-03", "2024-03-25", "2024-04-05"]).as_unit("us"),
        "city": pd.Categorical(["Zürich", "New York", "Köln", "Zürich"]),
    },
    index=range(1, 5),
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
LINES = CLEAN.splitlines(keepends=True)
GERMAN = TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
WRITE_TABLE = """"price" "size" "day" "city"
"1" 1234.5 3 2024-01-15 "Zürich"
"2" 22.75 4 2024-02-03 "New York"
"3" NA 5 2024-03-25 "Köln"
"4" -7.5 1200 2024-04-05 "Zürich"
"""

SILENT = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234,5", "1.234,5").replace("1200,0", "1.200"),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-le"),
    "big-endian UTF-16": CLEAN.encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n"),
    "rows of separators": CLEAN.replace("\n", "\n,,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "all quoted": TABLE.to_csv(index=False, quoting=1),
    "spaces before quotes": TABLE.to_csv(index=False, quoting=1).replace(",", ", "),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "separator after each row": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("\n", ",\n", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "bzip2, level 1": bz2.compress(CLEAN.encode(), 1),
    "Parquet": TABLE.to_parquet(index=False),
} | {
    f"missing as {marker}": CLEAN.replace("\n,", f"\n{marker},")
    for marker in ["NA", "N/A", "#N/A", "NaN", "null", "NULL", "None", "?", ".", ":", "-", "#DIV/0!"]
}
NOTICED = {
    "cp1252": (CLEAN.encode("cp1252"), "not Unicode.*cp125.*encoding"),
    "units": (LINES[0] + "EUR,m2,,\n" + "".join(LINES[1:]), "units or descriptions"),
    "descriptions": (LINES[0] + "What it cost,How big,When,Where\n" + "".join(LINES[1:]), "descriptions"),
    "repeated header": ("".join(LINES[:3] + LINES[:1] + LINES[3:]), "repeat the column names"),
    "note": (CLEAN + "Source: the office,,,\n", "a note"),
    "short note": (CLEAN + "\nFigures are provisional\n", "a note"),
    "note with a comma": (CLEAN + "Source: the office, 2024\n", "a note"),
    "first total": (LINES[0] + "Total,1212,,\n" + "".join(LINES[1:]), "totals"),
    "subtotals": ("".join([*LINES[:3], "Subtotal,7,,\n", *LINES[3:], "Subtotal,1205,,\n"]), "totals"),
    "Parquet with a named index": (
        TABLE.set_axis(pd.Index([9, 2, 4, 1], name="k")).to_parquet(),
        "row labels",
    ),
    "title": ("Sales by city\n" + CLEAN, "Skipped 1 line"),
    "title and blank": ("Sales by city\r\n\r\n" + CLEAN, "Skipped 2 lines"),
    "title with commas": ("Sales, by city, 2024\n" + CLEAN, "Skipped 1 line"),
    "padded title": ("Sales,,,\n,,,\n" + CLEAN, "Skipped 2 lines"),
    "title and padding": ("Sales by city\n" + CLEAN.replace(",", ", "), "Skipped 1 line"),
    "title and decimal commas": ("Umsatz, 2024;;;\n" + GERMAN, "Skipped 1 line"),
    "export details": ("Report:,Sales\nDate:,2024-05-01\n\n" + CLEAN, "Skipped 3 lines"),
    "group names": ("Numbers,,Other,\n" + CLEAN, "Skipped 1 line"),
    "Excel's sep line": ("sep=;\n" + GERMAN, "Skipped 1 line"),
    "totals": (CLEAN + "Total,1212,,\n", "totals"),
    "pandas index": (TABLE.to_csv(), "row labels"),
    "pandas index saved again": ("Unnamed: 0" + TABLE.to_csv(), "row labels"),
    "write.csv": ('""' + TABLE.to_csv(), "row labels"),
    "write.table": (WRITE_TABLE, "row labels"),
    "write.table with commas": (TABLE.to_csv(index_label=False), "row labels"),
    "aligned columns": (WRITE_TABLE.replace('" ', '"    '), "row labels"),
    "Parquet with an index": (TABLE.set_axis([9, 2, 4, 1]).to_parquet(), "row labels"),
}


def assert_is_table(source):
    pd.testing.assert_frame_equal(source.read(), TABLE)
    for frame in source.head(), pd.concat(source.chunks(rows=3)):
        pd.testing.assert_frame_equal(frame.astype({"city": "category"}), TABLE)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("way", SILENT)
def test_the_same_table_without_a_word(save, way):
    assert_is_table(scan(save(SILENT[way])))


@pytest.mark.parametrize("way", NOTICED)
def test_the_same_table_with_one_notice(save, way):
    content, notice = NOTICED[way]
    with pytest.warns(BetahatWarning, match=notice) as caught:
        assert_is_table(scan(save(content)))
    assert len(caught) == 1


@pytest.mark.parametrize("way", ["clean", "gzip", "Parquet"])
def test_standard_input_can_be_read_again(save, monkeypatch, way):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(save(SILENT[way]).read_bytes())))
    assert_is_table(scan("-"))


def test_sheets_of_a_workbook(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE.to_excel(book, sheet_name="Sales", index=False, startrow=2, startcol=1)
        book.sheets["Sales"]["A1"] = "Sales by city"
        pd.DataFrame({"ok": [True, False], "x": [1.234, 1e-20]}).to_excel(
            book, sheet_name="More", index=False
        )
    with pytest.warns(BetahatWarning, match="sheet=|skip="):
        assert_is_table(scan(path))
    for sheet in "More", 2:
        assert scan(path, sheet=sheet).read().to_dict("list") == {
            "ok": ["TRUE", "FALSE"],
            "x": [1.234, 1e-20],
        }
    with pytest.raises(InputError, match="Did you mean 'More'"):
        scan(path, sheet="mor")


def test_a_glob_joins_formats_and_matches_columns_by_name(save, tmp_path):
    save(TABLE[:2].to_csv(index=False), "part1")
    save(TABLE.iloc[2:, ::-1].to_parquet(index=False), "part2")
    assert_is_table(scan(tmp_path / "part*"))


def test_a_path_that_exists_is_no_glob(save):
    save("a,b\n1,2\n", "price=7/d1.csv")
    assert_is_table(scan(save(CLEAN, "price=7/d[1].csv")))


def test_options_settle_the_layout(save):
    path = save("a:b\nnotes\n2019:2020\n1:2\n")
    assert scan(path, separator=":", skip=2).read().to_dict("list") == {"2019": [1], "2020": [2]}
    assert scan(save("y\n1,5\n2,5\n"), separator=";").read()["y"].tolist() == [1.5, 2.5]
    assert scan(save("a,b\n1,Да\n".encode("cp1251")), encoding="cp1251").read()["b"].tolist() == ["Да"]


@pytest.mark.parametrize("header", ["0,1,2", "y,400,402", "y,2019,2020"])
def test_numbers_can_be_names(save, header):
    assert scan(save(f"{header}\n1.5,2,3\n4,5,6\n")).columns == header.split(",")


def test_quoted_values_keep_separators_and_line_breaks(save):
    path = save('x,note\n1,"a, b"\n2,"c\nd"\n3,5" nail\n')
    assert scan(path).read()["note"].tolist() == ["a, b", "c\nd", '5" nail']


@pytest.mark.skipif(not ESL.exists(), reason="needs the book's data")
@pytest.mark.parametrize("name", ["prostate", "SAheart"])
def test_the_books_own_files(name):
    with pytest.warns(BetahatWarning, match="row labels"):
        original = scan(ESL / f"{name}.original.data").read()
    clean = scan(ESL / f"{name}.csv").read()
    assert list(original) == list(clean)
    numeric = list(original.select_dtypes(float))
    assert len(numeric) == 9
    pd.testing.assert_frame_equal(original[numeric], clean[numeric])

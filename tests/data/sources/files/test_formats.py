"""What a format stores is honoured, headers may be absent, and sizes have limits."""

import datetime
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from betahat.core.errors import BetahatWarning, InputError
from betahat.data.sources.files import scan

pytestmark = pytest.mark.filterwarnings("ignore::betahat.core.errors.BetahatWarning")


def values(source, **options):
    return scan(source, **options).read().to_dict("list")


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,1\n4.9,3.0,2\n6.2,2.9,4\n",
        "1990,u,?\n1991,v,2.5\n1995,w,3\n",
        "red,big,yes\nblue,small,no\nred,big,no\n",
        "2024-01-01;$5;u\n2024-01-02;$6;v\n2024-01-03;$7;w\n",
        '21.0   4\t"car one"\n5.0    8\t"car two"\n119.0 12\t"car three"\n',
    ],
)
def test_no_header(save, text):
    with pytest.warns(BetahatWarning, match="V1, V2, V3"):
        table = scan(save(text)).read()
    assert (list(table), len(table)) == (["V1", "V2", "V3"], 3)
    assert table.equals(scan(save(text), header=False).read())
    assert len(scan(save(text), header=True).read()) == 2


@pytest.mark.parametrize("header", ["country,2019,2020", "country,1/22/20,1/23/20"])
def test_years_and_dates_as_names(save, header):
    assert scan(save(f"{header}\nA,1.5,2.5\nB,2.5,3.5\nC,1,2\n")).columns == header.split(",")


def test_tabs_keep_spaces_inside_cells(save):
    found = values(save("the time\tthe sum\n2024-01-01 10:00\t1 234\n2024-01-02 11:00\t2 345\n"))
    assert found["the sum"] == [1234, 2345]


def test_a_level_called_total_is_data(save):
    assert len(scan(save("brand,x\n" + "Shell,1\nTotal,5\nEsso,2\n" * 4 + "Total,3\n")).read()) == 13


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", ["Łódź", "Kraków"]),
        ("cp1251", ["Москва", "Казань"]),
        ("gbk", ["北京", "上海"]),
        ("cp1252", ["São Paulo", "Orléans"]),
    ],
)
def test_code_pages(save, encoding, words):
    path = save(f"city,y\n{words[0]},1\n{words[1]},2\n".encode(encoding))
    with pytest.warns(BetahatWarning, match="not Unicode.*encoding"):
        assert values(path)["city"] == words


def test_partition_folders(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "g": ["a b", "a b", "c/d"], "year": [9, 10, 10]})
    frame.to_parquet(tmp_path / "set", partition_cols=["g", "year"])
    (tmp_path / "set" / "_SUCCESS").touch()
    for source in tmp_path / "set", tmp_path / "set" / "*" / "*" / "*.parquet":
        found = scan(source).read().sort_values("x")
        assert found.to_dict("list") == frame.astype({"year": str}).to_dict("list")
        assert list(found["year"].cat.categories) == ["9", "10"]


def test_parquet_types(save):
    stored = pa.table(
        {
            "wait": pa.array([datetime.timedelta(hours=36), None]),
            "word": pa.array(["u", "v"], pa.string_view()),
            "size": pa.DictionaryArray.from_arrays([1, 0], ["small", "NA"]),
            "far": pa.array([datetime.datetime(2500, 1, 1), datetime.datetime(1500, 1, 1)]),
        }
    )
    pq.write_table(stored, buffer := io.BytesIO(), use_deprecated_int96_timestamps=True)
    found = scan(save(buffer.getvalue())).read()
    assert found.iloc[0].tolist() == [pd.Timedelta(hours=36), "u", "NA", pd.Timestamp("2500-01-01")]
    assert list(found["size"].cat.categories) == ["small", "NA"]
    of_pandas = pd.DataFrame(
        {"month": pd.period_range("2024-01", periods=2, freq="M"), "band": pd.interval_range(0, 2)}
    )
    assert values(save(of_pandas.to_parquet())) == {
        "month": list(of_pandas["month"].dt.start_time),
        "band": ["(0, 1]", "(1, 2]"],
    }


def workbook(path, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


def test_a_workbook_is_read_as_it_is_seen(tmp_path):
    def change(sheet):
        sheet.merge_cells("A1:C1"), sheet.merge_cells("A3:A4")
        hidden = sheet.parent.create_sheet("old", 0)
        hidden.append(["p", "q"]), hidden.append([1, 2])
        hidden.sheet_state = "hidden"

    waits = [datetime.timedelta(hours=hours) for hours in (30, 2, 5)]
    rows = [["Title"], ["g", "x", "wait"], ["u", 1.234, waits[0]], [None, 2, waits[1]], ["v", 3, waits[2]]]
    assert values(workbook(tmp_path / "a.xlsx", rows, change)) == {
        "g": ["u", "u", "v"],
        "x": [1.234, 2, 3],
        "wait": waits,
    }


def test_a_text_cell_with_a_doubtful_point(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["x", "y"], [950.5, 1.5], ["139.750", 2.5]])
    with pytest.raises(InputError, match=r"'139\.750' in row 2"):
        values(path)
    assert values(path, decimal=",") == {"x": [950.5, 139750], "y": [1.5, 2.5]}


def test_limits(save, tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["x", "y"], [1, 2]], lambda sheet: sheet.cell(5000, 16384, "stray"))
    with pytest.raises(InputError, match="row 5,000 and column 16,384"):
        scan(path)
    with pytest.raises(InputError, match="line of over 16 MB"):
        scan(save(gzip.compress(b"1," * 2**24, 1)))


@pytest.mark.parametrize("separator", [",", " "])
def test_a_long_cell_is_read(save, separator):
    essay = "one, two; three\n" * 15_000
    frame = pd.DataFrame({"x": np.arange(4.0), "y": 1.5, "note": ["u", essay.strip(), "v", "w"]})
    assert values(save(frame.to_csv(index=False, sep=separator))) == frame.to_dict("list")

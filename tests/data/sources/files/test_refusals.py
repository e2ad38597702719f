"""What cannot be read is an InputError that names the cause."""

import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from betahat.core.errors import InputError
from betahat.data.sources.files import scan

ROWS = "a,b,c\n" + "".join(f"{i},{i / 7},u\n" for i in range(500))
BROKEN = {
    "empty": ("", "empty"),
    "blank": ("\n \n", "no rows"),
    "header only": ("a,b\n", "no rows"),
    "header or not": ("1,2,3\n4,1,6\n0,3,2\n", "names or data.*header"),
    "header or not, in words": ("red,big,u\nblue,small,v\nred,tiny,w\n", "names or data.*header"),
    "repeated name": ("a,b,a \n1,2,3\n", "more than one column named 'a'"),
    "short row": ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "2 values where 3.*'4,5'"),
    "long row": ("a,b\n1,2\n3,4,5\n6,7\n", "3 values where 2"),
    "short spaced row": ("a b c\n1 2 3\n4 5\n6 7 8\n", "2 values where 3"),
    "too many names": ("a,b,c\n1,2\n3,4\n", "2 values where 3"),
    "too few names": ("a,b\n1,2,3,4\n5,6,7,8\n", "4 values where 2"),
    "cut short": (ROWS[:-6], "cut short"),
    "open quote": (ROWS + '1,2,"u\n3,4,u\n', "never closed"),
    "one column of decimal commas": ("y\n1,5\n2,5\n", "separator="),
    "cut gzip": (gzip.compress(ROWS.encode())[:-40], "cut short"),
    "cut Parquet": (pd.DataFrame({"a": [1.0]}).to_parquet()[:-20], "cut short"),
    "empty Parquet": (pd.DataFrame({"a": [1.0]})[:0].to_parquet(), "no rows"),
    "lists": (pd.DataFrame({"a": [[1], [2]]}).to_parquet(), "'a' holds list.*Leave it out"),
    "cut workbook": (b"PK\x03\x04" + bytes(50), "workbook"),
    "noise": (np.random.default_rng(0).bytes(5000), "not delimited text"),
    "zeros": (bytes(5000), "not delimited text"),
    "JSON": ('[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]', "JSON"),
}


@pytest.mark.parametrize("way", BROKEN)
@pytest.mark.parametrize("read", [lambda table: table.read(), lambda table: list(table.chunks())])
def test_broken_files(save, way, read):
    content, message = BROKEN[way]
    with pytest.raises(InputError, match=message):
        read(scan(save(content)))


def test_names_that_are_no_file(tmp_path):
    for source, message in (tmp_path / "x.csv", "No file"), (tmp_path, "folder"), ([], "needs a path"):
        with pytest.raises(InputError, match=message):
            scan(source)


def test_a_file_that_vanishes(save):
    table = scan(path := save(ROWS))
    path.unlink()
    with pytest.raises(InputError, match="cannot be opened"):
        table.read()


def test_files_with_different_columns(save):
    with pytest.raises(InputError, match=r"different columns.*'b', 'c'"):
        scan([save("a,b\n1,2\n", "1.csv"), save("a,c\n1,2\n", "2.csv")])


def test_a_mistyped_column(save):
    with pytest.raises(InputError, match="Did you mean 'price'"):
        scan(save("price,y\n1,2\n")).read(["prise"])


@pytest.mark.parametrize(
    "option", [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "x"}, {"skip": -1}, {"date_format": "%Q"}]
)
def test_bad_options(save, option):
    with pytest.raises(InputError, match=next(iter(option))):
        scan(save(ROWS), **option)


PIECES = [*(bytes([byte]) for byte in b',,;\t \n\n\r"120.-a%\xe9\0'), b"NA", b"2024-01-02", b"1/2/2024"]


@pytest.mark.filterwarnings("ignore::betahat.core.errors.BetahatWarning")
@settings(
    derandomize=True,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    start=st.sampled_from([b"", b"a,b\n", b"a;b\n1;"]), pieces=st.lists(st.sampled_from(PIECES), max_size=30)
)
def test_no_bytes_give_a_traceback(save, start, pieces):
    with contextlib.suppress(InputError):
        scan(save(start + b"".join(pieces))).read()

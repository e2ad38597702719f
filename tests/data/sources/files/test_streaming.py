"""Chunks and pieces hold the rows of the whole, typed alike."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from betahat.core.errors import InputError
from betahat.data.sources.files import delimited, parquet, scan, scanning

pytestmark = pytest.mark.filterwarnings("ignore::betahat.core.errors.BetahatWarning")
N = 10_000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**14)
    monkeypatch.setattr(parquet, "PIECE_VALUES", 10_000)


@pytest.fixture
def table():
    """Its last rows hold what the first do not show."""
    return pd.DataFrame(
        {
            "x": ["1"] * (N - 2) + ["1.5", "$2,000"],
            "late": [None] * (N - 1) + ["word"],
            "day": ["01/02/2024"] * (N - 1) + ["13/02/2024"],
            "colour": ["red"] * (N - 3) + ["RED", "blue", "Blue"],
        }
    )


@pytest.mark.parametrize("rows", [None, 2777])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_chunks_and_pieces_equal_the_whole(save, table, form, rows):
    content = table.to_csv(index=False) if form == "csv" else table.to_parquet(row_group_size=1000)
    path = save(content)
    whole = scan([path, path]).read()
    assert whole.iloc[-1].tolist() == [2000, "word", pd.Timestamp("2024-02-13"), "blue"]
    assert list(whole.index) == list(range(1, 2 * N + 1))
    factors = {"late": "category", "colour": "category"}

    source = scan([path, path])
    chunks = list(source.chunks(rows=rows))
    assert all(chunk.dtypes.equals(source.head().dtypes) for chunk in chunks)
    pd.testing.assert_frame_equal(pd.concat(chunks).astype(factors), whole)

    pieces = [pickle.loads(pickle.dumps(piece)) for piece in scan([path, path]).split()]
    assert len(pieces) == (2 if form == "csv" else 8)
    joined = pd.concat(chunk for piece in pieces for chunk in piece.chunks(rows=rows))
    pd.testing.assert_frame_equal(joined.astype(factors).set_axis(whole.index), whole)


LATE = {
    "NA among codes": ["AF"] * N + ["EU", "NA", "OC"],
    "NA among words": ["AF", "DE", "NA"] * N + ["other"],
    "codes after numbers": [str(i % 50) for i in range(N)] + [f"X{i % 9}" for i in range(N)],
    "words after dates": ["2024-01-02"] * N + ["never"],
    "multipliers": ["950"] * N + ["1.2K", "2M"],
    "a top code": ["1", "2"] * N + ["3+"],
    "century": ["1/31/30"] * N + [f"1/31/{year}" for year in range(31, 99)],
}


@pytest.mark.parametrize("case", LATE)
def test_the_reading_does_not_depend_on_the_chunks(save, case):
    cells = LATE[case]
    path = save(pd.DataFrame({"y": np.arange(len(cells)) % 7, "x": cells}).to_csv(index=False))
    whole, chunks = scan(path).read()["x"], pd.concat(scan(path).chunks(rows=999))["x"]
    assert chunks.astype(object).equals(whole.astype(object))
    assert whole.isna().any() == (case == "NA among words")
    streamed = bh.Ridge("y ~ x", alpha=1, min_level_rows=2).fit(scan(path))
    loaded = bh.Ridge("y ~ x", alpha=1, min_level_rows=2).fit(scan(path).read())
    assert streamed.columns_ == loaded.columns_
    np.testing.assert_allclose(streamed.coef_, loaded.coef_, rtol=1e-7)


def test_a_stray_word_far_down_names_row_and_file(save):
    rows = "x,y\n" + "1,2\n" * N
    source = scan([save(rows, "a.csv"), save(rows + "\n3,oops\n", "b.csv")])
    assert len(source.head()) < N
    with pytest.raises(InputError, match=rf"'oops' in row {N + 1} of .*b\.csv"):
        list(source.chunks())


def test_another_encoding_far_down_names_the_flag(save):
    path = save(("x,y\n" + "1,a\n" * N + "2,é\n").encode("cp1252"))
    with pytest.raises(InputError, match="encoding="):
        scan(path).read()
    assert scan(path, encoding="cp1252").read()["y"].iloc[-1] == "é"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_the_encoding_is_found_from_part_of_a_file(save, encoding):
    assert set(scan(save(("x,y\n" + "1,éé€\n" * N).encode(encoding))).read()["y"]) == {"éé€"}


def test_an_open_quote_far_from_the_end(save):
    with pytest.raises(InputError, match="never closed"):
        scan(save("x,y\n" + "1,a\n" * 300 + '1,"a\n' + "1,a\n" * 2 * N)).read()


def test_size_is_judged_after_decompression(save, monkeypatch):
    zeros = pd.DataFrame(np.zeros((N, 10))).add_prefix("x")
    paths = [save(gzip.compress(zeros.to_csv(index=False).encode()), "a"), save(zeros.to_parquet(), "b")]
    assert not any(scan(path).is_large for path in paths)
    monkeypatch.setattr(scanning, "LARGE_BYTES", 500_000)
    assert all(scan(path).is_large for path in paths)

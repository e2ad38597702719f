"""Some columns of any source, brought together in memory for work that needs every row at once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from betahat.data.readings import Levels, Reading
from betahat.data.sources.base import Source
from betahat.data.sources.frames import FrameSource
from betahat.data.table import Column, LongIntegers, Table, folded, is_text


class TableSource(FrameSource):
    def __init__(self, table: Table, reading: Reading, is_from_files: bool = False) -> None:
        super().__init__(pd.DataFrame(index=table.labels), reading)
        self.columns, self.is_from_files = list(table.columns), is_from_files
        self._converted |= table.columns


def gathered(source: Source, names: Sequence[str], in_order: bool = False) -> TableSource:
    """`in_order` is for results that the user will pair with the rows by position."""
    chunks = (source.in_order if in_order else source.each)(names, lambda table: table)
    table, reading = joined(chunks or [source.head(names)]), source.reading(names)
    respelt = {
        name: _spelt_alike(column)
        for name, column in table.columns.items()
        if source.needs_census and is_text(column)
        if isinstance(read := reading.columns.get(name), Levels) and not read.keep_case
    }
    return TableSource(Table({**table.columns, **respelt}, table.labels), reading, source.is_from_files)


def joined(chunks: list[Table]) -> Table:
    first, *others = chunks = [chunk for chunk in chunks if len(chunk)] or chunks[:1]
    columns = {name: _joined([chunk.columns[name] for chunk in chunks]) for name in first.columns}
    return Table(columns, first.labels.append([chunk.labels for chunk in others])) if others else first


def _joined(parts: list[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    if any(map(is_text, parts)):
        return _joined_text([part if is_text(part) else pd.Categorical(part) for part in parts])
    if long := next((part.dtype for part in parts if isinstance(part, LongIntegers)), None):
        gap = np.iinfo(long).max
        parts = [np.where(part == part, np.nan_to_num(part).astype(long), gap) for part in parts]
        return np.concatenate(parts).view(LongIntegers)
    kind = next((type(part) for part in parts if type(part) is not np.ndarray), np.ndarray)
    return np.concatenate(parts).view(kind)


def _joined_text(parts: list[pd.Categorical]) -> pd.Categorical:
    """The levels are in the column's own order if every chunk agrees on it, and otherwise sorted."""
    levels, codes = parts[0].categories, [part.codes for part in parts]
    if not all(part.categories.equals(levels) for part in parts):
        places, levels = levels.append([part.categories for part in parts[1:]]).factorize(sort=True)
        of_parts = np.split(places, np.cumsum([len(part.categories) for part in parts[:-1]]))
        codes = [np.append(own, -1)[part.codes] for own, part in zip(of_parts, parts, strict=True)]
    return pd.Categorical.from_codes(np.concatenate(codes), levels, validate=False)


def _spelt_alike(column: pd.Categorical) -> pd.Categorical:
    """Pieces of a scan that were read apart may spell one level differently. The first spelling stands."""
    met, usual = pd.unique(column.codes[column.codes >= 0]), dict[str, int]()
    places = np.full(len(column.categories) + 1, -1)
    for code, level in zip(met.tolist(), column.categories[met].tolist(), strict=True):
        places[code] = usual.setdefault(folded(level), code)
    return pd.Categorical.from_codes(places[column.codes], column.categories, validate=False)

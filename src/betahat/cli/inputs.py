"""From the command line's arguments to a table: in memory, streamed, or on a Dask cluster."""

import logging
import os
import stat
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import TextIO

from betahat.core.errors import InputError, listing, recorded_warnings, unknown
from betahat.core.output import check_destination
from betahat.data.examples import RESPONSES, load_example
from betahat.data.excerpt import MOST_SPARE_COLUMNS
from betahat.data.formula.terms import parse_formula
from betahat.data.readings import Dates, Expectation
from betahat.data.sources.files.opening import find_files, paths_of
from betahat.data.sources.files.reader import ScanOptions
from betahat.data.sources.files.scanning import Scan
from betahat.data.sources.scans import ClusterScan, LoadedScan, ScanView

logger = logging.getLogger("betahat")

ROLES = ("target", "weights", "train_column", "time")


def split_list(given: Sequence[str] | None, whole: Collection[str] = ()) -> list[str]:
    """Items from repeated options and commas. One of the `whole` names is not split."""
    pieces = ([text] if text in whole else map(str.strip, text.split(",")) for text in given or ())
    return [item for items in pieces for item in items if item]


def open_scan(files: Sequence[str], arguments: SimpleNamespace, expected: Expectation | None = None) -> Scan:
    if not files:
        raise InputError("Give a file to read, or - for standard input.")
    settings = ("separator", "decimal", "encoding", "skip", "header", "sheet", "date_format", "keep_case")
    options = ScanOptions.of(
        **{name: getattr(arguments, name) for name in settings},
        text=[*split_list(arguments.text), *(arguments.text or ())],
        missing=split_list(arguments.missing),
        not_missing=split_list(arguments.not_missing),
        expected=expected,
    )
    return Scan(find_files(files), options)


def column_named(name: str | None, columns: Sequence[str]) -> str | None:
    """The column that the user means: case and padding may differ, where only one matches."""
    if name is None or name in columns:
        return name
    matches = [column for column in columns if column.strip().casefold() == name.strip().casefold()]
    if len(matches) != 1:
        raise unknown("column", name, columns)
    return matches[0]


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Refuse at once what could not be written at the end, or would replace a file that is read."""
    read = {
        _identity(sys.stdin if path == "-" else path): "standard input" if path == "-" else repr(path)
        for name in filter(None, inputs)
        for path in paths_of(name)
    }
    read.pop(None, None)
    if (shown := _identity(sys.stdout)) in read:
        raise InputError(
            f"Standard output goes to {read[shown]}, which this command reads. Send it elsewhere."
        )
    written = set()
    for path in filter(None, outputs):
        target = check_destination(path)
        if (identity := _identity(str(target))) in read or (identity or target) in written:
            other = f"{read[identity]}, which this command reads" if identity in read else "its other output"
            raise InputError(f"Writing {path!r} would replace {other}. Choose another name.")
        written.add(identity or target)


def _identity(file: str | TextIO) -> tuple[int, int] | None:
    """Of a regular file, by whatever name or link it is reached."""
    try:
        status = os.stat(file if isinstance(file, str) else file.fileno())
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def training_table(arguments: SimpleNamespace, with_unused: bool = False) -> object:
    """The names in `arguments` are replaced by the file's own spelling.

    `with_unused` adds some of the columns that no model needs, and lists them in `arguments.unused`.
    """
    if arguments.example is not None and arguments.file:
        raise InputError("Give a file or --example, not both.")
    if arguments.example is not None:
        table = load_example(arguments.example)
        arguments.target = arguments.target or (None if arguments.formula else RESPONSES[arguments.example])
    else:
        table = open_scan(arguments.file, arguments)
    columns = list(table.columns)
    labels = [] if arguments.example else table.row_labels
    if (arguments.target is None) == (arguments.formula is None):
        raise InputError(
            "Give either --target, the column to predict, or --formula. The columns are "
            f"{listing(columns, 20)}."
        )
    roles = [role for role in ROLES if hasattr(arguments, role)]
    for role in roles:
        setattr(arguments, role, column_named(getattr(arguments, role), columns + labels))
    given = split_list(arguments.groups, columns + labels)
    groups = [column_named(name, columns + labels) for name in given]
    arguments.groups = groups if groups[1:] else next(iter(groups), None)
    named = {*groups, *(getattr(arguments, role) for role in roles if role != "time")}
    dropped = {column_named(name, columns + labels) for name in split_list(arguments.drop, columns)}
    needed = [name for name in columns if name not in dropped or name in named]
    needed += [name for name in labels if name in named]
    if arguments.formula is not None:
        inputs = parse_formula(arguments.formula, tuple(name for name in needed if name not in named)).inputs
        for name in inputs:
            if name not in needed and name in columns:
                raise InputError(f"The formula uses {name!r}, which --drop leaves out.")
            if name not in needed:
                raise unknown("column", name, columns)
        needed = [name for name in needed if name in named or name in inputs]
    unused = [name for name in columns if name not in needed][:MOST_SPARE_COLUMNS] * with_unused
    if (time := getattr(arguments, "time", None)) and time not in needed:
        needed, unused = [*needed, time], [name for name in unused if name != time]
    else:
        time = None
    data = table[needed + unused] if arguments.example else loaded(table, needed, arguments, unused)
    arguments.unused = [name for name in data.columns if name in unused or name == time]
    return data


def group_names(arguments: SimpleNamespace) -> list[str]:
    return [arguments.groups] if isinstance(arguments.groups, str) else arguments.groups or []


def loaded(
    scan: Scan, columns: list[str], arguments: SimpleNamespace, unused: Sequence[str] = ()
) -> ScanView | LoadedScan:
    if arguments.scheduler:
        if "-" in arguments.file:
            raise InputError("Dask's workers cannot read standard input. Give files that they can see.")
        return ClusterScan(scan, [*columns, *unused])
    if arguments.stream is None and scan.is_large:
        logger.info("The file is large, so it is read in chunks. Use --no-stream to load it whole.")
        return ScanView(scan, [*columns, *unused])
    if arguments.stream:
        return ScanView(scan, [*columns, *unused])
    table = LoadedScan(scan.read(columns), scan.reading(columns))
    for name, reading in table.reading.columns.items():
        if isinstance(reading, Dates):
            logger.info(
                f"Column {name!r} is read as dates ({reading.formats[0]}), which count as days since 1970."
            )
    with suppress(InputError), recorded_warnings(silently=True):  # they may have been left out as unreadable
        table = replace(table, frame=table.frame.join(scan.read(unused))) if unused else table
    return table


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from dask.distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install betahat[dask].") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from error
    with client:
        yield

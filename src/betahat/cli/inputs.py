"""From the command line's arguments to a table: in memory, streamed, or on a Dask cluster."""

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from betahat.core.errors import InputError, listing, unknown
from betahat.core.output import check_destination
from betahat.data.examples import RESPONSES, load_example
from betahat.data.formula import parse_formula
from betahat.data.holdout import ClusterScan, ScanView

logger = logging.getLogger("betahat")


def split_list(given: Sequence[str] | None, whole: Collection[str] = ()) -> list[str]:
    """Items from repeated options and commas. One of the `whole` names is not split."""
    items = (
        item
        for text in given or ()
        for item in ([text] if text in whole else map(str.strip, text.split(",")))
    )
    return [item for item in items if item]


def open_scan(files: Sequence[str], arguments: Any, text: Collection[str] = ()) -> Any:
    from betahat.data.files import scan

    if not files:
        raise InputError("Give a file to read, or - for standard input.")
    return scan(
        files[0] if len(files) == 1 else files,
        separator=arguments.separator,
        decimal=arguments.decimal,
        encoding=arguments.encoding,
        skip=arguments.skip,
        sheet=arguments.sheet,
        date_format=arguments.date_format,
        text=[*split_list(arguments.text), *(arguments.text or ()), *text],
        missing=split_list(arguments.missing),
        keep_case=arguments.keep_case,
    )


def column_named(name: str | None, columns: Sequence[str]) -> str | None:
    """The column that the user means: case and padding may differ, where only one matches."""
    if name is None or name in columns:
        return name
    matches = [column for column in columns if column.strip().casefold() == name.strip().casefold()]
    if len(matches) != 1:
        raise unknown("column", name, columns)
    return matches[0]


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Refuse at once what could not be written at the end, or would replace an input."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        if (target := str(check_destination(path))) in taken:
            raise InputError(
                f"Writing {path!r} would replace another file of this command. Choose another name."
            )
        taken.add(target)


def training_table(arguments: Any) -> Any:
    """Only the columns that are needed. The names in `arguments` are replaced by the file's own spelling."""
    if arguments.example is not None and arguments.file:
        raise InputError("Give a file or --example, not both.")
    if arguments.example is not None:
        table = load_example(arguments.example)
        arguments.target = arguments.target or (None if arguments.formula else RESPONSES[arguments.example])
    else:
        table = open_scan(arguments.file, arguments)
    columns = list(table.columns)
    if (arguments.target is None) == (arguments.formula is None):
        raise InputError(
            "Give either --target, the column to predict, or --formula. The columns are "
            f"{listing(columns, 20)}."
        )
    roles = [role for role in ("target", "weights", "groups", "train_column") if hasattr(arguments, role)]
    for role in roles:
        setattr(arguments, role, column_named(getattr(arguments, role), columns))
    named = {getattr(arguments, role) for role in roles}
    dropped = {column_named(name, columns) for name in split_list(arguments.drop, columns)}
    needed = [name for name in columns if name not in dropped or name in named]
    if arguments.formula is not None:
        inputs = parse_formula(arguments.formula, tuple(name for name in needed if name not in named)).inputs
        for name in inputs:
            if name not in needed:
                raise (
                    InputError(f"The formula uses {name!r}, which --drop leaves out.")
                    if name in columns
                    else unknown("column", name, columns)
                )
        needed = [name for name in needed if name in named or name in inputs]
    return table[needed] if arguments.example else loaded(table, needed, arguments)


def loaded(scan: Any, columns: list[str], arguments: Any) -> Any:
    if arguments.scheduler:
        if "-" in arguments.file:
            raise InputError("Dask's workers cannot read standard input. Give files that they can see.")
        return ClusterScan(ScanView(scan, columns))
    if arguments.stream is None and scan.is_large:
        logger.info("The file is large, so it is read in chunks. Use --no-stream to load it whole.")
        return ScanView(scan, columns)
    return ScanView(scan, columns) if arguments.stream else scan.read(columns)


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

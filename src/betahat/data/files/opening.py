"""From what the user names to open sources. The format comes from a file's first bytes, not its name."""

import atexit
import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from betahat.core.errors import InputError, listing
from betahat.data.files.source import Options, Source

Location = str | os.PathLike[str]

COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bz2"}
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_sources(source: Location | Iterable[Location], options: Options) -> list[Source]:
    given = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not given or not all(isinstance(item, str | os.PathLike) for item in given):
        raise InputError("scan needs a path, a glob, a list of paths, or '-' for standard input.")
    sources = [_open(path, options) for item in given for path in _expand(os.fspath(item))]
    first = sources[0]
    for other in sources[1:]:
        if differing := sorted(set(first.names) ^ set(other.names)):
            raise InputError(
                f"{first.label} and {other.label} have different columns: only one of them has "
                f"{listing(map(repr, differing))}. Name only files with the same columns."
            )
    return sources


def _expand(name: str) -> list[str]:
    if name == "-" or os.path.exists(name):
        return [name]
    if "://" in name:
        raise InputError(f"{name} is not a local file. Download it first.")
    if matches := sorted(filter(os.path.isfile, glob.glob(os.path.expanduser(name), recursive=True))):
        return matches
    raise InputError(f"No file matches {name!r}. Check the name and the folder.")


def _open(name: str, options: Options) -> Source:
    label = "standard input" if name == "-" else repr(name)
    if name != "-" and os.path.isdir(name):
        raise InputError(f"{label} is a folder. Name a file, or a glob such as '{Path(name, '*.parquet')}'.")
    try:
        if name == "-":
            path = _spool(sys.stdin.buffer)
        elif os.path.isfile(name):
            path = os.path.abspath(name)
        else:
            with open(name, "rb") as pipe:
                path = _spool(pipe)
        with open(path, "rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(
            f"Cannot read {label}: {error.strerror}. Check the file and its permissions."
        ) from error
    if not start:
        raise InputError(f"There is nothing in {label}: it is empty. Save or export the table again.")

    if start == b"PAR1":
        from betahat.data.files.parquet import Parquet

        return Parquet(path, label)
    if start in WORKBOOKS:
        from betahat.data.files.workbook import Workbook

        return Workbook(path, label, options)
    from betahat.data.files.delimited import Delimited

    compression = next((kind for magic, kind in COMPRESSIONS.items() if start.startswith(magic)), None)
    return Delimited(path, label, options, compression)


def _spool(stream: BinaryIO) -> str:
    """A copy that can be read again, which a pipe cannot. It lasts until the process ends."""
    with tempfile.NamedTemporaryFile(prefix="betahat-", delete=False) as copy:
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        shutil.copyfileobj(stream, copy)
    return copy.name

"""From what the user names to open readers. The format comes from a file's first bytes, not its name."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from betahat.core.errors import InputError, listing
from betahat.core.output import temporary_files
from betahat.data.sources.files.reader import File, FileReader, ScanOptions, one_or_many

Location = str | os.PathLike[str]

COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd": "zstd", rb"BZh[1-9]1AY&SY": "bz2"}
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARTITION = re.compile(r"([^=]+)=(.*)")
EMPTY_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def paths_of(name: str) -> list[str]:
    """The files that a name stands for: itself, the matches of a glob, or the Parquet files in a folder."""
    name = name if os.path.exists(name) else os.path.expanduser(name)
    if os.path.isdir(name):
        inside = (path.relative_to(name) for path in sorted(Path(name).rglob("*.parquet")) if path.is_file())
        if found := [str(name / path) for path in inside if not any(p[0] in "._" for p in path.parts)]:
            return found
        raise InputError(f"{name!r} is a folder. Name a file, or a glob such as '{Path(name, '*.csv')}'.")
    if name == "-" or os.path.exists(name):
        return [name]
    if "://" in name:
        raise InputError(f"{name} is not a local file. Download it first.")
    if matches := sorted(filter(os.path.isfile, glob.glob(name, recursive=True))):
        return matches
    raise InputError(f"No file matches {name!r}. Check the name and the folder.")


def find_files(source: Location | Iterable[Location]) -> list[File]:
    given = one_or_many(source)
    if not given or not all(isinstance(item, str | os.PathLike) for item in given):
        raise InputError("scan needs a path, a glob, a list of paths, or '-' for standard input.")
    files = []
    for name in (path for item in given for path in paths_of(os.fspath(item))):
        label = "standard input" if name == "-" else repr(name)
        found = filter(None, map(PARTITION.fullmatch, Path(name).parts[:-1]))
        partitions = {unquote(m[1]): None if m[2] == EMPTY_PARTITION else unquote(m[2]) for m in found}
        try:
            files.append(File(_replayable(name), label, partitions))
        except OSError as error:
            raise _unreadable(label, error) from error
    return files


def open_readers(files: list[File], options: ScanOptions) -> list[FileReader]:
    first, *others = readers = [_open(file, options) for file in files]
    for other in others:
        if differing := sorted(set(first.names) ^ set(other.names)):
            raise InputError(
                f"{first.label} and {other.label} have different columns: only one of them has "
                f"{listing(map(repr, differing))}. Name only files with the same columns."
            )
    return readers


def _unreadable(label: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {label}: {error.strerror}. Check the file and its permissions.")


def _replayable(name: str) -> str:
    if name == "-":
        return _spool(sys.stdin.buffer)
    if os.path.isfile(name):
        return os.path.abspath(name)
    with open(name, "rb") as pipe:
        return _spool(pipe)


def _open(file: File, options: ScanOptions) -> FileReader:
    try:
        with open(file.path, "rb") as stream:
            start = stream.read(10)
    except OSError as error:
        raise _unreadable(file.label, error) from error
    if not start:
        raise InputError(f"There is nothing in {file.label}: it is empty. Save or export the table again.")

    if start.startswith(b"PAR1"):
        from betahat.data.sources.files.parquet import Parquet

        return Parquet(file)
    if start.startswith(WORKBOOKS):
        from betahat.data.sources.files.workbook import Workbook

        return Workbook(file, options)
    from betahat.data.sources.files.delimited import Delimited

    compression = next((kind for magic, kind in COMPRESSIONS.items() if re.match(magic, start)), None)
    return Delimited(file, options, compression)


def _spool(stream: BinaryIO) -> str:
    """A copy that can be read again, which a pipe cannot. It lasts until the process ends."""
    with tempfile.NamedTemporaryFile(prefix="betahat-", delete=False) as copy:
        temporary_files.add(Path(copy.name))
        shutil.copyfileobj(stream, copy)
    return copy.name

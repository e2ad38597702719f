"""Writing a file so that a failure leaves whatever was there before."""

import atexit
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from betahat.core.errors import InputError

temporary_files: set[Path] = set()  # which must not outlast the process


@atexit.register
def remove_temporary_files() -> None:
    for path in list(temporary_files):
        with suppress(OSError):
            path.unlink()


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse a place that cannot be written to, before any work is spent on what would go there."""
    target = Path(path).expanduser()
    try:
        if target.is_dir() or not target.resolve().parent.is_dir():
            raise OSError(0, "it is a folder" if target.is_dir() else "its folder does not exist")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(0, "it is read-only")
        if target.is_file() or not target.exists():
            target = target.resolve()
            tempfile.TemporaryFile(dir=target.parent).close()
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot write {os.fspath(path)!r}: {str(cause).lower()}.") from error
    return target


@contextmanager
def written_atomically(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    target = check_destination(path)
    if target.exists() and not target.is_file():  # a pipe or a device, which must not be replaced
        with open(target, "w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")
    temporary_files.add(draft)
    try:
        with open(draft, "x", encoding="utf-8", newline="") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
        temporary_files.discard(draft)

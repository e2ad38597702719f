"""The file around the sections: its version, its digest, and what to say when it cannot be opened."""

import hashlib
import json
from os import PathLike, fspath
from pathlib import Path

import betahat
from betahat.core.errors import InputError
from betahat.core.output import written_atomically
from betahat.methods.fit import Fit
from betahat.storage.sections import fit_of, sections_of
from betahat.storage.upgrades import UPGRADES, Sections

FORMAT, VERSION = "betahat-model", 2
HEADER = ("format", "version", "written_by", "sha256")
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    AssertionError,
    RecursionError,
    MemoryError,
)


def save(fit: Fit, path: str | PathLike[str]) -> None:
    sections = sections_of(fit)
    fit_of(sections)  # what could not be opened again is not written
    header = dict(zip(HEADER, (FORMAT, VERSION, betahat.__version__, digest(sections)), strict=True))
    with written_atomically(path) as stream:
        stream.write(json.dumps(header | sections, allow_nan=False, separators=(",", ":")) + "\n")


def load(path: str | PathLike[str]) -> Fit:
    label = repr(fspath(path))
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror}.") from error
    except (ValueError, RecursionError):
        raise InputError(f"{label} is not a saved model, or is cut short: it is not valid JSON.") from None
    is_ours = isinstance(document, dict) and document.get("format") == FORMAT
    if not is_ours or type(document.get("version")) is not int:
        raise InputError(f"{label} is not a model saved by betahat.")
    if document["version"] > VERSION:
        raise InputError(
            f"{label} was saved by a newer betahat, in format version {document['version']}. "
            f"This one reads up to version {VERSION}: upgrade betahat."
        )
    try:
        sections = {key: value for key, value in document.items() if key not in HEADER}
        if document["sha256"] != digest(sections) or document["version"] < 1:
            raise ValueError("it was changed after it was saved")
        for version in range(document["version"], VERSION):
            sections = UPGRADES[version](sections)
        return fit_of(sections)
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{label} is damaged: {cause}. Fit the model and save it again.") from error


def digest(sections: Sections) -> str:
    return hashlib.sha256(json.dumps(sections, sort_keys=True, separators=(",", ":")).encode()).hexdigest()

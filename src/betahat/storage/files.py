"""The file around the sections: its version, its digest, and what to say when it cannot be opened."""

import hashlib
import json
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import betahat
from betahat.core.errors import InputError
from betahat.core.output import written_atomically
from betahat.methods.base import Estimator
from betahat.storage.sections import model_of, sections_of
from betahat.storage.upgrades import UPGRADES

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


def save(model: Estimator, path: str | PathLike[str]) -> None:
    sections = sections_of(model)
    model_of(sections)  # what could not be opened again is not written
    header = dict(zip(HEADER, (FORMAT, VERSION, betahat.__version__, digest(sections)), strict=True))
    with written_atomically(path) as stream:
        stream.write(json.dumps(header | sections, allow_nan=False, separators=(",", ":")) + "\n")


def load(path: str | PathLike[str]) -> Any:
    """Open a model written by `save`. It predicts exactly as it did, and loading it runs no code.

    Examples
    --------
    >>> import betahat as bh, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bh.OLS("progression ~ bmi").fit(bh.load_example("diabetes")).save(pathlib.Path(folder, "m.json"))
    ...     bh.load(pathlib.Path(folder, "m.json")).columns_
    ['bmi']
    """
    label = repr(fspath(path))
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror}.") from error
    except (ValueError, RecursionError):
        raise InputError(f"{label} is not a saved model, or is cut short: it is not valid JSON.") from None
    if (
        not isinstance(document, dict)
        or document.get("format") != FORMAT
        or type(document.get("version")) is not int
    ):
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
        return model_of(sections)
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{label} is damaged: {cause}. Fit the model and save it again.") from error


def digest(sections: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(sections, sort_keys=True, separators=(",", ":")).encode()).hexdigest()

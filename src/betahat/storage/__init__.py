"""Fitted models as versioned JSON. The format is described in docs/saving.md.

Loading builds only plain values and arrays. It calls nothing that a file names, and a stored formula is
only ever read by betahat's own interpreter, which knows a fixed list of functions.
"""

from betahat.storage.files import load, save
from betahat.storage.sections import unsavable

__all__ = ["load", "save", "unsavable"]

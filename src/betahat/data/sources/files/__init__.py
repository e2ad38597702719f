"""Tables in files, read as people save them: whole, or in chunks of bounded size."""

from betahat.data.sources.files.scanning import Scan, scan

__all__ = ["Scan", "scan"]

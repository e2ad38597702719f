"""Which source suits what the user passed."""

import numpy as np
import pandas as pd

from betahat.data.sources.base import Source
from betahat.data.sources.frames import FrameSource
from betahat.data.sources.scans import ClusterScan, LoadedScan, is_scan
from betahat.data.sources.streams import ScanSource
from betahat.data.table import Given, in_memory, is_dask, is_frame


def source_of(data: Given, is_hopeful: bool = False) -> Source | None:
    """None for an array."""
    if isinstance(data, np.ndarray):
        return None
    if isinstance(data, Source):
        return data
    if isinstance(data, LoadedScan):
        return FrameSource(data.frame, data.reading)
    if isinstance(data, pd.Series):
        return FrameSource(data.to_frame())
    if is_frame(data := in_memory(data)):
        return FrameSource(data)
    if is_dask(data) or isinstance(data, ClusterScan):
        from betahat.data.sources.cluster import ClusterFiles, DaskArray, DaskFrame

        if isinstance(data, ClusterScan):
            return ClusterFiles(data, is_hopeful)
        return DaskFrame(data) if hasattr(data, "columns") else DaskArray(data)
    return ScanSource(data, is_hopeful) if is_scan(data) else None

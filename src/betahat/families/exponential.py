"""The exponential within kernels. Unlike the library's, it lets the loop around it be vectorised."""

import math

import numpy as np

from betahat.core.compile import kernel

_LOG_2 = math.log(2)


@kernel(reorder=True)
def exponential(x: float, least: float, most: float) -> float:
    """Of x clipped to a range within -708 to 709, as a power of two times a series."""
    x = least if x < least else x
    x = most if x > most else x
    twos = np.floor(x * (1 / _LOG_2) + 0.5)
    x -= twos * _LOG_2
    square = x * x
    low = 1 + x + square * (1 / 2 + x * (1 / 6))
    middle = 1 / 24 + x * (1 / 120) + square * (1 / 720 + x * (1 / 5040))
    high = 1 / 40320 + x * (1 / 362880) + square * (1 / 3628800 + x * (1 / 39916800))
    fourth = square * square
    series = low + fourth * (middle + fourth * (high + fourth * (1 / 479001600)))
    return series * np.int64((np.int32(twos) + 1023) << 52).view(np.float64)  # type: ignore[no-any-return]

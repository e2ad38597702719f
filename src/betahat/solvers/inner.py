"""The inner product within kernels, where a call of BLAS would cost more than a short loop."""

from betahat.core.arrays import Vector
from betahat.core.compile import kernel


@kernel(reorder=True)
def inner(a: Vector, b: Vector) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total

"""Limited-memory BFGS (Nocedal, 1980): the changes of gradient along past steps correct a Hessian."""

from collections import deque

from betahat.core.arrays import Matrix, Vector
from betahat.core.qr import solve_cholesky

MEMORY = 20  # steps


class Secants:
    def __init__(self) -> None:
        self.pairs: deque[tuple[Vector, Vector]] = deque(maxlen=MEMORY)
        self.gradient: Vector | None = None

    def step(self, upper: Matrix, gradient: Vector, taken: Vector) -> Vector:
        """The two-loop recursion around a factorised Hessian, given the step that led here."""
        if self.gradient is not None and taken @ (self.gradient - gradient) > 0:
            self.pairs.append((taken, self.gradient - gradient))
        self.gradient, shares = gradient, []
        for step, change in reversed(self.pairs):
            shares.append(step @ gradient / (step @ change))
            gradient = gradient - shares[-1] * change
        direction = solve_cholesky(upper, gradient)
        for (step, change), share in zip(self.pairs, reversed(shares), strict=True):
            direction = direction + (share - change @ direction / (step @ change)) * step
        return direction

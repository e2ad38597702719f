"""Kernels: functions that Numba compiles. Importing it is slow, so that waits for a kernel's first call."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., object])


@overload
def kernel(function: Function) -> Function: ...
@overload
def kernel(*, reorder: bool) -> Callable[[Function], Function]: ...
def kernel(function: Callable[..., object] | None = None, *, reorder: bool = False) -> object:
    """Compile on first use. `reorder` lets sums be vectorised, which compensated sums must not allow."""
    return partial(Kernel, reorder=reorder) if function is None else Kernel(function, reorder)


class Kernel:
    """Stands for Numba's dispatcher. It lends that one's `_numba_type_`, so other kernels can call it."""

    def __init__(self, function: Callable[..., object], reorder: bool) -> None:
        update_wrapper(self, function)
        self.py_func, self.reorder = function, reorder
        self._made: list[Callable[..., object]] = []  # racing threads may each add one, and all use the first

    @property
    def dispatcher(self) -> Callable[..., object]:
        if not self._made:
            from betahat.core.jit import jit

            self._made.append(jit(self.py_func, self.reorder))
        return self._made[0]

    def __call__(self, *arguments: object, **named: object) -> object:
        return self.dispatcher(*arguments, **named)

    def __getattr__(self, name: str) -> object:
        if name not in ("_numba_type_", "targetoptions", "stats"):
            raise AttributeError(name)
        return getattr(self.dispatcher, name)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

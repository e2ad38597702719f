"""The one way in which kernels are compiled: cached on disk, and free of the interpreter lock."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function) -> Function: ...
@overload
def kernel(*, reorder: bool) -> Callable[[Function], Function]: ...
def kernel(function: Function | None = None, *, reorder: bool = False) -> Any:
    """Compile on first use. `reorder` lets sums be vectorised, which compensated sums must not allow."""
    if function is None:
        return partial(kernel, reorder=reorder)
    fastmath = {"reassoc", "contract", "nsz"} if reorder else False
    jit = partial(numba.njit, nogil=True, error_model="numpy", fastmath=fastmath, no_cfunc_wrapper=True)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return cast(Function, jit()(function))


class _Announcement(event.Listener):  # type: ignore[misc]
    """Logs the first compilation, which the command line shows as a notice."""

    done = False

    def on_start(self, compilation: Any) -> None:
        if not self.done and compilation.data["dispatcher"].py_func.__module__.startswith("betahat."):
            self.done = True
            logging.getLogger("betahat").info(
                "Compiling the solvers. This takes some seconds, and only once."
            )

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcement())

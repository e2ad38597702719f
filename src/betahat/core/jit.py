"""The one way in which kernels are compiled: cached on disk, and free of the interpreter lock.

The cache only ever saves time. What is damaged or out of date is compiled again, and what cannot be
written is done without.
"""

import hashlib
import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType

import numba
import numpy as np
from numba.core import caching, event, serialize

LIBRARIES = ("builtins", "math", "numba", "numpy")  # whose functions Numba implements by itself


def jit(function: Callable[..., object], reorder: bool) -> Callable[..., object]:
    fastmath = {"reassoc", "contract", "nsz"} if reorder else False
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable, so each process compiles for itself
        compiled._cache = _Cache(function, compiled)  # noqa: SLF001, RUF100  (Numba has no setter)
    return compiled  # type: ignore[no-any-return]


def _ingredients(value: object, seen: set[object]) -> Iterator[object]:
    """All that compiling a value freezes into machine code, wherever it is defined."""
    if hasattr(value, "py_func") and hasattr(value, "targetoptions"):  # a kernel
        yield from _ingredients((sorted(value.targetoptions.items()), value.py_func), seen)
    elif isinstance(value, FunctionType) and not _is_library(value.__module__):
        if value not in seen:
            seen.add(value)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            used = _named(value.__globals__, _names(value.__code__), set())
            yield from _ingredients((value.__code__, value.__defaults__, cells, list(used)), seen)
    elif isinstance(value, CodeType):
        yield from _ingredients((value.co_code, value.co_names, value.co_consts), seen)
    elif isinstance(value, tuple | list | set | frozenset):
        yield type(value).__name__, len(value), getattr(value, "_fields", None)
        for item in value if isinstance(value, tuple | list) else sorted(value, key=repr):
            yield from _ingredients(item, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif callable(value):
        yield [getattr(value, part, None) for part in ("__name__", "_fields", "__members__")]
    else:
        yield value


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in LIBRARIES


def _names(code: CodeType) -> list[str]:
    inner = (
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)
    )
    return [*code.co_names, *inner]


def _named(namespace: dict[str, object], names: list[str], seen: set[ModuleType]) -> Iterator[object]:
    """The values of these names, in a namespace and in the modules that they reach through it."""
    for value in (namespace[name] for name in names if name in namespace):
        if not isinstance(value, ModuleType):
            yield value
        elif value not in seen and not _is_library(value.__name__):
            yield from _named(vars(value), names, seen | {value})


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Each entry carries a checksum, since damaged machine code would crash the process.

    It also carries its key. The index is written first, so after a failed write, or two at once, it can
    point to another entry's code.
    """

    def save(self, key: object, data: object) -> None:
        entry = serialize.dumps((key, data))
        super().save(key, (hashlib.sha256(entry).digest(), entry))

    def load(self, key: object) -> object:
        checksum, entry = super().load(key) or (None, b"")
        if checksum != hashlib.sha256(entry).digest():
            return None
        own_key, data = pickle.loads(entry)
        return data if own_key == key else None

    def _load_index(self) -> dict[object, str]:
        try:
            return dict(super()._load_index())
        except Exception:  # unpickling damaged bytes can raise anything
            return {}


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own notices edits only to the kernel's file, and lets its faults end the call."""

    def __init__(self, function: Callable[..., object], compiled: object) -> None:
        super().__init__(function)
        self.compiled = compiled
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, signature: object, codegen: object) -> object:
        recipe = repr(list(_ingredients(self.compiled, set())))
        return super()._index_key(signature, codegen), hashlib.sha256(recipe.encode()).digest()

    def load_overload(self, signature: object, context: object) -> object:
        with suppress(Exception):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: object, result: object) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


class _Announcement(event.Listener):  # type: ignore[misc]
    """Logs the first compilation, which the command line shows as a notice."""

    done = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.done and compilation.data["dispatcher"].py_func.__module__.startswith("betahat."):
            self.done = True
            logging.getLogger("betahat").info(
                "Compiling the solvers. This takes some seconds, and only once."
            )

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcement())

"""The cache of compiled kernels only ever saves time."""

import errno
import importlib
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba.core.caching import IndexDataCacheFile, _CacheLocator

FILES = {
    "constants": "import numpy as np\nA = 1\nB = 10\nC = 100\nD = np.array([1000])\nE = 10000",
    "callee": "from cached_constants import C\n@kernel\ndef inner():\n    return C + 0",
    "caller": (
        "import cached_constants\nfrom cached_constants import A, D, E\nfrom cached_callee import inner\n"
        "@kernel\ndef total(x, e=E):\n    return x + A + cached_constants.B + inner() + D[0] + e"
    ),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for name, text in FILES.items():
        (tmp_path / f"cached_{name}.py").write_text(f"from betahat.core.compile import kernel\n{text}\n")
    return tmp_path


def afresh(x=0):
    """The kernel's value as in a new process, and whether it came from the cache."""
    for name in FILES:
        sys.modules.pop(f"cached_{name}", None)
    total = importlib.import_module("cached_caller").total
    return total(x), bool(total.stats.cache_hits)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def no_space(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("name", "old", "new", "change"),
    [
        ("constants", "A = 1", "A = 2", 1),
        ("constants", "B = 10", "B = 20", 10),
        ("constants", "C = 100", "C = 200", 100),
        ("constants", "[1000]", "[2000]", 1000),
        ("constants", "E = 10000", "E = 20000", 10000),
        ("callee", "C + 0", "C + 5", 5),
    ],
)
def test_an_edit_to_another_file_takes_effect(folder, name, old, new, change):
    assert [afresh(), afresh()] == [(11111, False), (11111, True)]
    edit(folder / f"cached_{name}.py", old, new)
    assert [afresh(), afresh()] == [(11111 + change, False), (11111 + change, True)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:200] + bytes(100) + data[300:],
    ],
    ids=["empty", "cut", "overwritten"],
)
def test_a_damaged_file_is_replaced(folder, suffix, damage):
    afresh()
    for path in folder.glob(f"__pycache__/*.{suffix}"):
        path.write_bytes(damage(path.read_bytes()))
    assert [afresh(), afresh()] == [(11111, False), (11111, True)]


def test_a_failed_write_neither_ends_the_call_nor_revives_old_code(folder, monkeypatch):
    afresh()
    edit(folder / "cached_caller.py", "x + A", "x - A")
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", no_space)
        assert afresh() == (11109, False)
    assert afresh() == (11109, False)


@pytest.mark.usefixtures("folder")
def test_no_folder_is_writable(monkeypatch):
    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", no_space)
    assert [afresh(), afresh()] == [(11111, False)] * 2


@pytest.mark.usefixtures("folder")
def test_a_kernel_pickles_by_name_and_threads_may_race_to_its_first_call():
    for name in FILES:
        sys.modules.pop(f"cached_{name}", None)
    total = importlib.import_module("cached_caller").total
    assert pickle.loads(pickle.dumps(total)) is total
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(4))) == [11111, 11112, 11113, 11114]


def test_importing_the_solvers_loads_nothing_slow():
    script = (
        "import importlib, pkgutil, sys, betahat.solvers as solvers\n"
        "for module in pkgutil.walk_packages(solvers.__path__, 'betahat.solvers.'):\n"
        "    importlib.import_module(module.name)\n"
        "assert not {'numba', 'scipy.optimize', 'scipy.sparse.linalg'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)

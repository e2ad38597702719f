"""Usage: python -m benchmarks [WORD ...]

Runs each benchmark whose name holds one of the words, or all of them, and prints a Markdown table.
"""

import os
import platform
import sys
import warnings

from benchmarks import (  # noqa: F401
    classification,
    counts,
    curves,
    factors,
    glm_paths,
    interfaces,
    panels,
    paths,
    scale,
    tall,
)
from benchmarks.harness import BENCHMARKS, HEADER

warnings.simplefilter("ignore")
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n\n{HEADER}")
agreed = True
for name, benchmark in BENCHMARKS.items():
    if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
        for result in benchmark():
            print(result.row(), flush=True)
            agreed &= result.agrees
sys.exit(0 if agreed else "Some answers disagree.")

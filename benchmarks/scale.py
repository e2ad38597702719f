"""Files larger than memory: the time of one streamed pass beside DuckDB's, and the peak of the process."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Result, benchmark, timed

N_COLUMNS = 50
_SCRIPT = """
import sys, time, warnings, betahat as bh
warnings.simplefilter("ignore")
bh.compare(bh.load_example("diabetes"), "progression")
began = time.perf_counter()
{call}
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - began, 1024 * int(peak.split()[1]))
"""
CALLS = {
    "OLS": "bh.OLS('y ~ .').fit(bh.scan(sys.argv[1]))",
    "`compare`": "bh.compare(bh.scan(sys.argv[1]), 'y')",
}


def _streamed(kind, n_rows):
    import duckdb

    columns = ", ".join(f"round(random(), 7) as x{j}" for j in range(N_COLUMNS))
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, f"table.{kind}"))
        duckdb.sql(
            f"copy (select *, x0 - 2 * x1 + random() as y from (select {columns} from range({n_rows}))) to "
            f"'{path}'"
        )
        reading = timed(lambda: duckdb.sql(f"select sum(columns(*)) from '{path}'").fetchall())
        for name, call in CALLS.items():
            output = subprocess.check_output([sys.executable, "-c", _SCRIPT.format(call=call), path])
            seconds, peak = map(float, output.split())
            size = Path(path).stat().st_size / 1e9
            work = f"{name}, streamed {kind}, {n_rows:,} x {N_COLUMNS} ({size:.1f} GB)"
            yield Result(
                work,
                seconds,
                {"DuckDB, reading only": reading},
                1 / 1.5,
                peak,
                (("GB in all", peak / 1e9, 1),),
            )


@benchmark
def parquet():
    yield from _streamed("parquet", 2_000_000)
    yield from _streamed("parquet", 20_000_000)


@benchmark
def csv():
    yield from _streamed("csv", 600_000)
    yield from _streamed("csv", 6_000_000)

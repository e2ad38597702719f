"""Timing, peak memory and the table of results."""

import time
import tracemalloc
from dataclasses import dataclass

import numpy as np

BENCHMARKS = {}
HEADER = "| Work | betahat | Fastest peer | Speed-up | Target | Extra memory | Check |\n|" + "---|" * 7


def benchmark(function):
    """Register a generator of results."""
    BENCHMARKS[f"{function.__module__.split('.')[-1]}.{function.__name__}"] = function
    return function


@dataclass(frozen=True)
class Timed:
    seconds: float
    answer: object = None


def timed(call, budget=2.0):
    """The best time after one warm-up. A call that takes over three seconds is its own warm-up."""
    time.sleep(0.12)  # BLAS threads spin for a while after the last caller
    times = []
    while len(times) < 4 or (sum(times[1:]) < budget and len(times) < 300):
        began = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - began)
        if min(times) > 3 and (len(times) > 1 or times[0] > 10):
            break
    return Timed(min(times), answer)


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def distance(ours, theirs):
    ours, theirs = np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float)
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


@dataclass(frozen=True)
class Result:
    work: str
    seconds: float
    peers: dict  # name to Timed, or to None for a peer that is not installed
    target: float
    memory: float | None = None
    checks: tuple = ()  # (name, value, limit)

    @property
    def agrees(self):
        return all(value <= limit for _, value, limit in self.checks)

    def row(self):
        present = {name: peer.seconds for name, peer in self.peers.items() if peer}
        name = min(present, key=present.get, default=None)
        ratio = present[name] / self.seconds if name else np.nan
        absent = "".join(f" (no {name})" for name, peer in self.peers.items() if not peer)
        checks = [
            f"{name} {value:.0e}{'' if value <= limit else ' FAILS'}" for name, value, limit in self.checks
        ]
        cells = [
            self.work,
            duration(self.seconds),
            (f"{name} {duration(present[name])}" if name else "") + absent,
            (f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x") * bool(self.peers),
            (f"{self.target:.3g}x" + " (missed)" * (ratio < self.target)) * bool(self.peers),
            "" if self.memory is None else f"{self.memory / 2**20:,.0f} MB",
            ", ".join(checks),
        ]
        return f"| {' | '.join(cells)} |"


def race(work, ours, peers, target, checks=lambda ours, peers: (), budget=2.0):
    """Each peer is a call, or the `Timed` of another process. `checks` gets our answer and theirs by name."""
    mine = timed(ours, budget)
    theirs = {name: timed(peer, budget) if callable(peer) else peer for name, peer in peers.items()}
    answers = {name: peer.answer for name, peer in theirs.items() if peer}
    return Result(work, mine.seconds, theirs, target, peak_bytes(ours), tuple(checks(mine.answer, answers)))

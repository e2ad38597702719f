"""A progress bar on a terminal, for work that turns out to be long."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from betahat.core.threads import listener

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 0.7  # seconds


@contextmanager
def progress_bar() -> Iterator[None]:
    if listener.get() or sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    began = time.monotonic()
    bar: Progress | None = None

    def report(label: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() - began < PATIENCE:
                return
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
            bar = stack.enter_context(
                Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            )
        if not bar.tasks or bar.tasks[0].description != label:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(label, total=total or None)
        bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        stack.callback(listener.reset, listener.set(report))
        yield

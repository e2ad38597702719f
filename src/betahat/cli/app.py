"""The command line. Numerical libraries are imported inside the commands, so that --help is instant."""

import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Annotated

import typer

import betahat
from betahat.cli import options as o
from betahat.cli.options import option
from betahat.core.errors import Options
from betahat.core.output import remove_temporary_files
from betahat.methods.registry import CLASSES, NUMBER, offered

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _names(task: str) -> str:
    return ", ".join(offered(task))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"betahat {betahat.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Fit, tune and compare linear methods on a table.

    \b
    betahat compare --example diabetes
    betahat compare houses.csv --target price --report report.html --save best.json
    betahat fit houses.csv --formula 'log(price) ~ area + district'
    betahat predict best.json new.csv --output predictions.csv
    """


def _tell(kind: str, message: object) -> None:
    from betahat.core.wording import printable

    print(f"{kind}: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _tell("note", record.getMessage())


@contextmanager
def _reported() -> Iterator[None]:
    """Notices go to standard error, and bad input ends in one message and status 2."""
    logger, handler = logging.getLogger("betahat"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    Options.are_flags = True
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", betahat.BetahatWarning)
            warnings.showwarning = lambda message, *_, **__: _tell("note", message)
            yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, MemoryError) as error:
        _tell(
            "error", "There is not enough memory. Try --stream." if isinstance(error, MemoryError) else error
        )
        raise typer.Exit(2) from None
    except betahat.NumericalError as error:
        _tell("failure", error)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    finally:
        logger.removeHandler(handler)
        Options.are_flags = False


def _run(command: str, arguments: dict[str, object]) -> None:
    with _reported():
        import_module(f"betahat.cli.{command}").run(SimpleNamespace(**arguments))


def _terminate(number: int, _: object) -> None:
    """End as the signal would have. An exception could be swallowed, or wait for threads as it unwinds."""
    remove_temporary_files()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives a signal that it does not handle


def run() -> None:
    """The program. Most of its objects come from imports and live to the end, so it seldom collects them."""
    gc.set_threshold(200_000)
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            signal.signal(number, _terminate)
    try:
        app(prog_name="betahat")
    finally:
        gc.freeze()


@app.command(no_args_is_help=True)
def compare(
    file: o.File = None,
    target: o.Target = None,
    formula: o.Formula = None,
    example: o.Example = None,
    drop: o.Drop = None,
    weights: o.Weights = None,
    groups: o.Groups = None,
    task: o.Task = None,
    incomplete: o.Incomplete = None,
    min_level_rows: o.MinLevelRows = None,
    train_column: Annotated[
        str | None, option("Marks the rows to fit; the rest give test errors.", "COLUMN", o.DATA)
    ] = None,
    test: Annotated[str | None, option("A file of rows for test errors.", "FILE", o.DATA)] = None,
    methods: Annotated[
        list[str] | None, option("Only these; see betahat fit --help.", "A,B", o.TUNING)
    ] = None,
    metric: o.Metric = None,
    tune: Annotated[str, option("cv (the default) or cv1se.", "RULE", o.TUNING)] = "cv",
    folds: o.Folds = None,
    repeats: Annotated[
        int | None, option("How often to draw the folds. Up to 5 on small data.", "N", o.TUNING)
    ] = None,
    seed: o.Seed = None,
    report: Annotated[str | None, option("Write a report as one page.", "OUT.html", o.OUTPUT)] = None,
    save: o.Save = None,
    json: o.Json = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    skip: o.Skip = None,
    header: o.Header = None,
    sheet: o.Sheet = None,
    date_format: o.DateFormat = None,
    text: o.Text = None,
    missing: o.Missing = None,
    not_missing: o.NotMissing = None,
    keep_case: o.KeepCase = False,
    stream: o.Stream = None,
    scheduler: o.Scheduler = None,
    jobs: o.Jobs = None,
) -> None:
    """Fit and tune every method, and say which to trust.

    \b
    betahat compare --example diabetes
    betahat compare houses.csv --target price --drop id --report report.html
    betahat compare visits.parquet --target relapsed --groups patient --save best.json
    """
    _run("compare", locals())


@app.command(no_args_is_help=True)
def fit(
    file: o.File = None,
    target: o.Target = None,
    formula: o.Formula = None,
    example: o.Example = None,
    method: Annotated[
        str | None,
        option(
            f"For a number: {_names(NUMBER)}. For classes: {_names(CLASSES)}. By default ols or logistic.",
            "NAME",
        ),
    ] = None,
    drop: o.Drop = None,
    weights: o.Weights = None,
    groups: o.Groups = None,
    task: o.Task = None,
    incomplete: o.Incomplete = None,
    min_level_rows: o.MinLevelRows = None,
    alpha: o.Values = None,
    df: o.Values = None,
    l1_ratio: o.Values = None,
    q: o.Values = None,
    gamma: o.Values = None,
    n_features: o.Values = None,
    n_components: o.Values = None,
    n_neighbors: o.Values = None,
    tune: Annotated[
        str | None, option("cv (the default), cv1se, loo, gcv, cp, aic or bic.", "RULE", o.TUNING)
    ] = None,
    metric: o.Metric = None,
    folds: o.Folds = None,
    seed: o.Seed = None,
    covariance: Annotated[
        str | None, option("classical, hc0 to hc3, or cluster (with --groups).", "KIND")
    ] = None,
    settings: Annotated[
        list[str] | None, option("Any other parameter: --set firth=true.", "NAME=VALUE", None, "--set")
    ] = None,
    save: o.Save = None,
    json: o.Json = False,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    skip: o.Skip = None,
    header: o.Header = None,
    sheet: o.Sheet = None,
    date_format: o.DateFormat = None,
    text: o.Text = None,
    missing: o.Missing = None,
    not_missing: o.NotMissing = None,
    keep_case: o.KeepCase = False,
    stream: o.Stream = None,
    scheduler: o.Scheduler = None,
    jobs: o.Jobs = None,
) -> None:
    """Fit one method, tuning whatever is not fixed, and print its summary.

    \b
    betahat fit houses.csv --formula 'log(price) ~ area + district' --covariance hc3
    betahat fit houses.csv --target price --method lasso --save lasso.json
    betahat fit houses.csv --target price --method ridge --alpha 0.1,1,10 --json
    """
    _run("fit", locals())


@app.command(no_args_is_help=True)
def predict(
    model: Annotated[
        str, typer.Argument(help="Written by --save.", metavar="MODEL.json", show_default=False)
    ],
    file: o.File = None,
    output: Annotated[
        str | None, option("Write here, and not to standard output.", "OUT.csv", o.OUTPUT)
    ] = None,
    interval: Annotated[
        str | None, option("Add lower and upper: confidence or prediction.", "KIND", o.OUTPUT)
    ] = None,
    level: Annotated[float, option("Of the interval. 0.95 by default.", "LEVEL", o.OUTPUT)] = 0.95,
    probabilities: Annotated[
        bool,
        typer.Option("--probabilities", help="Add the probability of each class.", rich_help_panel=o.OUTPUT),
    ] = False,
    keep: Annotated[list[str] | None, option("Columns to copy to the output.", "A,B", o.OUTPUT)] = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    skip: o.Skip = None,
    header: o.Header = None,
    sheet: o.Sheet = None,
    date_format: o.DateFormat = None,
    text: o.Text = None,
    missing: o.Missing = None,
    not_missing: o.NotMissing = None,
    keep_case: o.KeepCase = False,
) -> None:
    """Write a CSV with one prediction for each row. The file is read as the training file was.

    \b
    betahat predict best.json new.csv --output predictions.csv --keep id
    betahat predict ols.json new.csv --interval prediction --level 0.9
    betahat predict logistic.json new.csv --probabilities
    """
    _run("predict", locals())

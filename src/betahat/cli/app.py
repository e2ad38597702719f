"""The command line. Numerical libraries are imported inside the commands, so that --help is instant."""

import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from inspect import Parameter, Signature
from types import SimpleNamespace
from typing import Annotated

import typer

import betahat
from betahat.cli import options
from betahat.core.errors import Options
from betahat.core.output import remove_temporary_files

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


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


def _command(parameters: list[Parameter]) -> Callable[[Callable[..., None]], object]:
    """Typer reads a command's options from its signature, so that is made of the shared ones."""

    def register(function: Callable[..., None]) -> object:
        vars(function)["__signature__"] = Signature(parameters)
        return app.command(no_args_is_help=True)(function)

    return register


@_command(options.COMPARE)
def compare(**arguments: object) -> None:
    """Fit and tune every method, and say which to trust.

    \b
    betahat compare --example diabetes
    betahat compare houses.csv --target price --drop id --report report.html
    betahat compare visits.parquet --target relapsed --groups patient --save best.json
    """
    _run("compare", arguments)


@_command(options.FIT)
def fit(**arguments: object) -> None:
    """Fit one method, tuning whatever is not fixed, and print its summary.

    \b
    betahat fit houses.csv --formula 'log(price) ~ area + district' --covariance hc3
    betahat fit houses.csv --target price --method lasso --save lasso.json
    betahat fit houses.csv --target price --method ridge --alpha 0.1,1,10 --json
    """
    _run("fit", arguments)


@_command(options.PREDICT)
def predict(**arguments: object) -> None:
    """Write a CSV with one prediction for each row. The file is read as the training file was.

    \b
    betahat predict best.json new.csv --output predictions.csv --keep id
    betahat predict ols.json new.csv --interval prediction --level 0.9
    betahat predict logistic.json new.csv --probabilities
    """
    _run("predict", arguments)

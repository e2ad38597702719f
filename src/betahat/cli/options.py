"""The arguments and options of each command, in the order of its help."""

from inspect import Parameter

import typer

from betahat.methods.registry import CLASSES, NUMBER, offered

DATA, FILE, TUNING, OUTPUT = "Data", "Reading the file", "Tuning", "Output"


def _argument(name: str, metavar: str, text: str, kind: object, default: object) -> Parameter:
    info = typer.Argument(default, help=text, metavar=metavar, show_default=False)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=info, annotation=kind)


def _option(
    panel: str | None, flags: str, metavar: str | None, text: str, kind: object = str, default: object = None
) -> Parameter:
    """A command finds its value under the name of its first flag: `min_level_rows` for --min-level-rows."""
    info = typer.Option(
        default, *flags.split(), help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )
    name = flags.replace("/", " ").split()[0].removeprefix("--").replace("-", "_")
    return Parameter(name, Parameter.KEYWORD_ONLY, default=info, annotation=kind)


_FILES = _argument(
    "file",
    "FILE",
    "Delimited text, Parquet or xlsx; several, a glob or a folder; or - for standard input.",
    list[str],
    None,
)
_TRAINING = [
    _FILES,
    _option(DATA, "--target", "COLUMN", "The column to predict, from all the others."),
    _option(DATA, "--formula", "TEXT", "In place of --target: 'y ~ a + log(b) + C(c)'."),
    _option(DATA, "--example", "NAME", "A bundled data set: diabetes, wine, breast_cancer or digits."),
    _option(DATA, "--drop", "A,B", "Columns to leave out.", list[str]),
    _option(DATA, "--weights", "COLUMN", "A column of row weights."),
    _option(
        DATA,
        "--groups",
        "COLUMN",
        "A column whose groups stay together in folds and clusters; or A,B to cluster two ways.",
        list[str],
    ),
    _option(DATA, "--task", "TASK", "regression or classification. Inferred by default."),
    _option(
        DATA,
        "--incomplete",
        "RULE",
        "fill or drop rows with gaps. By default fill, but drop to fit ols, glm or logistic.",
    ),
    _option(DATA, "--min-level-rows", "N", "Pool the levels of a factor that have fewer rows.", int),
]
_READING = [
    _option(FILE, "--separator", "CHAR", "Between values: one character, tab or space."),
    _option(FILE, "--decimal", "CHAR", "The decimal mark: . or ,"),
    _option(FILE, "--encoding", "NAME", "Such as utf-8 or cp1252."),
    _option(FILE, "--skip", "N", "The number of lines above the column names.", int),
    _option(
        FILE, "--header/--no-header", "", "Whether the first row holds the names. Detected by default.", bool
    ),
    _option(FILE, "--sheet", "NAME", "A workbook's sheet, by name or from 1."),
    _option(FILE, "--date-format", "FORMAT", "Such as %d/%m/%Y."),
    _option(FILE, "--text", "A,B", "Columns to read as categories, whatever they look like.", list[str]),
    _option(FILE, "--missing", "A,B", "Further markers of missing values.", list[str]),
    _option(FILE, "--not-missing", "A,B", "Usual markers, such as NA, that are levels.", list[str]),
    _option(FILE, "--keep-case", None, "Keep apart levels that differ in case.", bool, False),
]
_RUNNING = [
    _option(FILE, "--stream/--no-stream", "", "Read in chunks. By default, only a large file.", bool),
    _option(FILE, "--scheduler", "ADDRESS", "A Dask scheduler whose workers read the files."),
    _option(FILE, "--jobs", "N", "The number of threads. By default, the cores that it may use.", int),
]
_RESULTS = [
    _option(OUTPUT, "--save", "MODEL.json", "Write the model, for betahat predict."),
    _option(OUTPUT, "--json", None, "Print JSON in place of text.", bool, False),
]
_METRIC = _option(
    TUNING, "--metric", "NAME", "squared_error, absolute_error, deviance; log_loss, error_rate, brier, auc."
)
_FOLDS = _option(
    TUNING, "--folds --cv", "K", "The number of cross-validation folds. 10 by default, or 5 in time.", int
)
_SEED = _option(TUNING, "--seed", "N", "Decides the folds. 0 by default.", int)
_METHODS = f"For a number: {', '.join(offered(NUMBER))}. For classes: {', '.join(offered(CLASSES))}."
TUNING_VALUES = [
    _option(TUNING, f"--{name}", "A,B", "A value to fix, or several to choose among.")
    for name in ("alpha", "df", "l1-ratio", "q", "gamma", "n-features", "n-components", "n-neighbors")
]

COMPARE = [
    *_TRAINING,
    _option(DATA, "--train-column", "COLUMN", "Marks the rows to fit; the rest give test errors."),
    _option(DATA, "--test", "FILE", "A file of rows for test errors."),
    _option(TUNING, "--methods", "A,B", "Only these; see betahat fit --help.", list[str]),
    _METRIC,
    _option(TUNING, "--tune", "RULE", "cv (the default) or cv1se.", default="cv"),
    _FOLDS,
    _option(TUNING, "--time", "COLUMN", "Dates or numbers: each fold is predicted from earlier rows."),
    _option(TUNING, "--rows-in-order", None, "The same, by the order of the rows.", bool, False),
    _option(TUNING, "--no-time", None, "Shuffle the folds, even if errors depend on a date.", bool, False),
    _option(TUNING, "--repeats", "N", "How often to draw the folds. Up to 5 on small data.", int),
    _SEED,
    _option(OUTPUT, "--report", "OUT.html", "Write a report as one page."),
    *_RESULTS,
    *_READING,
    *_RUNNING,
]
FIT = [
    *_TRAINING,
    _option(None, "--method", "NAME", f"{_METHODS} By default ols or logistic."),
    _option(
        None,
        "--family",
        "NAME",
        "For glm and additive: poisson, negative_binomial, binomial, gamma, tweedie or gaussian.",
    ),
    _option(None, "--link", "NAME", "For those: log, logit, probit, cloglog, identity, inverse or sqrt."),
    *TUNING_VALUES,
    _option(TUNING, "--tune", "RULE", "cv (the default), cv1se, loo, gcv, cp, aic or bic."),
    _METRIC,
    _FOLDS,
    _SEED,
    _option(None, "--covariance", "KIND", "classical, hc0 to hc3, or cluster (with --groups)."),
    _option(None, "--set", "NAME=VALUE", "Any other parameter: --set firth=true.", list[str]),
    *_RESULTS,
    *_READING,
    *_RUNNING,
]
PREDICT = [
    _argument("model", "MODEL.json", "Written by --save.", str, ...),
    _FILES,
    _option(OUTPUT, "--output", "OUT.csv", "Write here, and not to standard output."),
    _option(OUTPUT, "--interval", "KIND", "Add lower and upper: confidence or prediction."),
    _option(OUTPUT, "--level", "LEVEL", "Of the interval. 0.95 by default.", float, 0.95),
    _option(OUTPUT, "--probabilities", None, "Add the probability of each class.", bool, False),
    _option(OUTPUT, "--keep", "A,B", "Columns to copy to the output.", list[str]),
    *_READING,
]

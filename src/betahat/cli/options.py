"""The options that several commands share."""

from typing import Annotated, Any

import typer


def option(text: str, metavar: str, panel: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


DATA, FILE, TUNING, OUTPUT = "Data", "Reading the file", "Tuning", "Output"

File = Annotated[
    list[str] | None,
    typer.Argument(
        help="Delimited text, Parquet or xlsx; several, a glob or a folder; or - for standard input.",
        metavar="FILE",
        show_default=False,
    ),
]
Example = Annotated[
    str | None, option("A bundled data set: diabetes, wine, breast_cancer or digits.", "NAME", DATA)
]
Target = Annotated[str | None, option("The column to predict, from all the others.", "COLUMN", DATA)]
Formula = Annotated[str | None, option("In place of --target: 'y ~ a + log(b) + C(c)'.", "TEXT", DATA)]
Drop = Annotated[list[str] | None, option("Columns to leave out.", "A,B", DATA)]
Weights = Annotated[str | None, option("A column of row weights.", "COLUMN", DATA)]
Groups = Annotated[
    str | None, option("A column whose groups stay together in folds and clusters.", "COLUMN", DATA)
]
Incomplete = Annotated[
    str | None,
    option("fill or drop rows with gaps. By default fill, but drop to fit ols or logistic.", "RULE", DATA),
]
MinLevelRows = Annotated[int | None, option("Pool the levels of a factor that have fewer rows.", "N", DATA)]
Task = Annotated[str | None, option("regression or classification. Inferred by default.", "TASK", DATA)]

Folds = Annotated[
    int | None, option("The number of cross-validation folds. 10 by default.", "K", TUNING, "--folds", "--cv")
]
Metric = Annotated[
    str | None, option("squared_error, absolute_error; log_loss, error_rate, brier, auc.", "NAME", TUNING)
]
Seed = Annotated[int | None, option("Decides the folds. 0 by default.", "N", TUNING)]
Values = Annotated[str | None, option("A value to fix, or several to choose among.", "A,B", TUNING)]

Save = Annotated[str | None, option("Write the model, for betahat predict.", "MODEL.json", OUTPUT)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of text.", rich_help_panel=OUTPUT)]

Separator = Annotated[str | None, option("Between values: one character, tab or space.", "CHAR", FILE)]
Decimal = Annotated[str | None, option("The decimal mark: . or ,", "CHAR", FILE)]
Encoding = Annotated[str | None, option("Such as utf-8 or cp1252.", "NAME", FILE)]
Skip = Annotated[int | None, option("The number of lines above the column names.", "N", FILE)]
Header = Annotated[
    bool | None,
    option("Whether the first row holds the names. Detected by default.", "", FILE, "--header/--no-header"),
]
Sheet = Annotated[str | None, option("A workbook's sheet, by name or from 1.", "NAME", FILE)]
DateFormat = Annotated[str | None, option("Such as %d/%m/%Y.", "FORMAT", FILE)]
Text = Annotated[
    list[str] | None, option("Columns to read as categories, whatever they look like.", "A,B", FILE)
]
Missing = Annotated[list[str] | None, option("Further markers of missing values.", "A,B", FILE)]
NotMissing = Annotated[list[str] | None, option("Usual markers, such as NA, that are levels.", "A,B", FILE)]
KeepCase = Annotated[
    bool, typer.Option("--keep-case", help="Keep apart levels that differ in case.", rich_help_panel=FILE)
]
Stream = Annotated[
    bool | None, option("Read in chunks. By default, only a large file.", "", FILE, "--stream/--no-stream")
]
Scheduler = Annotated[str | None, option("A Dask scheduler whose workers read the files.", "ADDRESS", FILE)]
Jobs = Annotated[
    int | None, option("The number of threads. By default, the cores that it may use.", "N", FILE)
]

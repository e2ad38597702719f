"""The record of a fit: what any method has learnt, and what follows from it. It holds no estimator."""

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np
import pandas as pd

from betahat.core.arrays import Mask, Matrix, Predictors, Vector
from betahat.core.errors import InputError, counted
from betahat.core.path import Path
from betahat.core.threads import use_threads
from betahat.core.wording import number
from betahat.data.encoding.schema import Schema
from betahat.data.new_rows import OfRows, labelled_block, labelled_blocks, map_rows
from betahat.data.table import Given
from betahat.sample.rows import Block
from betahat.tuning.curve import Curve
from betahat.tuning.metrics import described
from betahat.tuning.search import CROSS_VALIDATED

RULE_NAMES = {
    "cv": "cross-validation",
    "cv1se": "cross-validation and the one-standard-error rule",
    "loo": "leave-one-out cross-validation",
    "gcv": "generalised cross-validation",
    "cp": "Mallows' Cp",
    "aic": "AIC",
    "bic": "BIC",
}


@dataclass(frozen=True)
class Encoding:
    """How the user wants a table turned into columns."""

    formula: str | None = None
    missing: str | None = None
    min_level_rows: int = 1


class Described(Protocol):
    """What every record needs of its method."""

    title: ClassVar[str]

    @property
    def name(self) -> str: ...
    @property
    def n_jobs(self) -> int | None: ...
    @property
    def n_axes(self) -> int: ...


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A subclass narrows the types of `method`, `chosen` and `statistics`, and adds what they tell."""

    method: Described
    encoding: Encoding
    schema: Schema
    n_rows: int
    n_dropped: int
    path: Path
    chosen: Path  # its one chosen point
    path_df: Vector
    choice: int = 0
    rule: str | None = None
    metric: str = ""
    curve: Curve | None = None
    one_standard_error: int = 0
    notes: list[str] = field(default_factory=list)
    statistics: object = None  # whatever else the method keeps

    statistics_kind: ClassVar[str] = "arrays"  # as the saved format has them: by default a dict of arrays

    @property
    def df(self) -> float:
        """The effective degrees of freedom of the chosen model."""
        return float(self.path_df[self.choice])

    @property
    def filled(self) -> dict[str, int]:
        """How many missing values were filled, by column."""
        return dict(self.schema.encoder.filled)

    @property
    def pooled(self) -> dict[str, list[object]]:
        """The rare levels that were pooled, by factor."""
        return self.schema.encoder.pooled

    @property
    def columns(self) -> list[str]:
        """The names of the encoded columns, in the order of the coefficients."""
        return list(self.schema.encoder.names)

    @property
    def cv(self) -> "pd.DataFrame | None":
        """The tuning curve: the parameters, `df`, `error` and `std_error`. None if nothing was tuned."""
        if self.curve is None:
            return None
        errors = {"error": self.curve.error, "std_error": self.curve.std_error}
        return pd.DataFrame({**self.path.parameters, "df": self.path_df, **errors})

    @property
    def coefficients(self) -> Vector | None:
        """The intercept and slopes, if it is one linear function on the scale that others of its task use."""
        return None

    @property
    def link(self) -> str:
        """The name of the link, by which a numeric response's mean is linear in the columns."""
        return str(getattr(self.chosen, "link", "identity"))

    @property
    def used_columns(self) -> Mask | None:
        """Those with any coefficient, if it has coefficients."""
        return None

    @property
    def constraint(self) -> tuple[float, float] | None:
        """The power q and the L1 ratio, if it has a penalty that treats every column alike."""
        return None

    def value(self, parameter: str) -> float:
        """The chosen value of a tuning parameter."""
        return self.chosen.parameters[parameter][0].item()  # type: ignore[no-any-return]

    def map_rows(self, X: Given, function: OfRows, predicts: bool = False) -> Matrix:
        """Apply a function to the encoded rows. `predicts` says that it only passes them to `chosen`."""
        with use_threads(self.method.n_jobs):
            return map_rows(self.schema, X, function, self.method.name, predicts and self.chosen.takes_codes)

    def ask(self, X: Given, question: str = "predict") -> Matrix:
        """What one of the chosen model's methods gives for each row, its offset included."""
        chosen = self.chosen

        def answer(rows: Predictors, offsets: Vector | None = None) -> Matrix:
            return np.asarray(getattr(chosen.offset_by(offsets), question)(rows))

        return self.map_rows(X, answer, predicts=True)

    def predicted(self, block: Block) -> Matrix:
        return self.chosen.offset_by(block.offsets).predict(block.X)

    def scored(self, X: Given, y: Given, weights: Given, question: str = "predict") -> list[Matrix]:
        """The response, prediction and weight of each row that has all three."""
        chosen = self.chosen

        def measure(block: Block, *_: object) -> list[Matrix]:
            predict = getattr(chosen.offset_by(block.offsets), question)
            return [block.y, predict(block.X), block.row_weights] if len(block) else []

        schema = self.schema.for_scoring
        with use_threads(self.method.n_jobs):
            parts = list(filter(None, labelled_blocks(schema, X, y, weights, self.method.name, measure)))
        if not parts:
            raise InputError("There is no complete row to score.")
        return [np.concatenate(values) for values in zip(*parts, strict=True)]

    def training_block(self, X: Given, y: Given, weights: Given, needs_response: bool = True) -> Block:
        """The training rows, which the user passes again since the model does not hold them."""
        block = labelled_block(self.schema, X, y, weights, self.method.name, needs_response)
        if len(block) != self.n_rows or (block.weights is None) == self.schema.is_weighted:
            weighted = "with" if self.schema.is_weighted else "without"
            raise InputError(
                f"This needs the data that the model was fitted to: {counted(self.n_rows, 'complete row')}, "
                f"{weighted} weights. These are {len(block):,}, "
                f"{'without' if block.weights is None else 'with'}."
            )
        return block

    @property
    def setting(self) -> str:
        """What was chosen, in a few words."""
        chosen = self.chosen.parameters.items()
        return ", ".join(f"{name} = {number(values[0].item(), 3)}" for name, values in chosen)

    @property
    def heading(self) -> str:
        dropped = f" ({self.n_dropped:,} more dropped for missing values)" if self.n_dropped else ""
        subject = self.encoding.formula or ", ".join(self.schema.response_names) or "all columns"
        return f"{self.method.title}: {subject}, on {counted(self.n_rows, 'row')}{dropped}"

    @property
    def remarks(self) -> list[str]:
        """What was filled, pooled, left out or assumed."""
        return [*self.schema.encoder.notes, *self.notes]

    def summary_table(self) -> "pd.DataFrame | None":
        return None

    def facts(self) -> list[str]:
        values = ", ".join(f"{name} = {number(value[0])}" for name, value in self.chosen.parameters.items())
        rule = f", chosen by {RULE_NAMES[self.rule]} among {len(self.path)} candidates" if self.rule else ""
        facts = [f"{values}{rule}"] * bool(values) + [f"Effective degrees of freedom: {number(self.df)}"]
        if self.curve and self.rule in CROSS_VALIDATED:
            simple = ", ".join(
                f"{n} = {number(v[self.one_standard_error])}" for n, v in self.path.parameters.items()
            )
            description = described(self.metric)
            facts += [
                f"Cross-validated {description}: {number(self.curve.error[self.choice])} "
                f"(standard error {number(self.curve.std_error[self.choice])}). "
                "Tuning flatters it; compare does not.",
                f"Simplest within one standard error of the minimum: {simple}",
            ]
        return facts

"""Noise, squared bias and variance where the truth is known (ESL 2.25 and 2.27).

Given its design, a linear smoother's mean is its fit to the noiseless response, and its variance is the
noise's times the sum of its squared weights. Any other fit is drawn with noise. Either way the draws are
combined by the law of total variance, with jackknife standard errors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector, dense
from betahat.core.errors import InputError
from betahat.core.path import Grid, LinearPath, grid_size
from betahat.data.dataset import prepare
from betahat.data.new_rows import map_rows
from betahat.data.table import Given
from betahat.methods.candidate import Candidate
from betahat.methods.glm.base import FamilyMethod
from betahat.sample.routes import Sample

BATCHES = 25
MOST_COEFFICIENTS = 2000


@dataclass(frozen=True)
class Draw:
    """One fit's values, and their variance given its design: test points and then coefficients x points."""

    values: Matrix
    variance: Matrix | float
    df: Vector


Outsider: TypeAlias = Callable[[Given, Vector], Given]  # fits another library's regressor afresh


class Experiment:
    """A model, a truth and test points. A pilot sample fixes the grid that every draw shares."""

    def __init__(
        self,
        model: Candidate | Outsider,
        truth: Callable[[Given], Given],
        noise_sd: float,
        at: Given,
        pilot: Given,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.truth, self.noise_sd, self.at, self.rng = model, truth, noise_sd, at, rng
        self.true_values = self._mean_response(at)
        self.grid: Grid = {}
        self.terms: list[str] = []
        self.is_smoother, self.true_coef = False, np.zeros(0)
        if isinstance(model, Candidate):
            dataset = prepare(pilot, self._response(pilot), None, None, model.specification())
            part, schema = Sample(dataset.rows).whole, dataset.schema
            if schema.offsets or isinstance(model.method, FamilyMethod):
                raise InputError(
                    "The simulation adds Gaussian noise to the truth, so it takes no offset and no family. "
                    "Give bias_variance the data in place of a truth."
                )
            self.grid = model.method.grid(part)
            path = model.method.path(part, self.grid)
            self.is_smoother = model.method.unit_variance(part, path) is not None
            if isinstance(path, LinearPath):
                self._find_coefficients(
                    pilot, schema.encoder.names, lambda rows: map_rows(schema, rows, dense, "The model")
                )
        elif np.shape(getattr(model(pilot, self._response(pilot)), "coef_", 0)) == (pilot.shape[1],):
            names = getattr(pilot, "columns", [f"x{j}" for j in range(pilot.shape[1])])
            self._find_coefficients(
                pilot, list(names), lambda X: dense(X) if hasattr(X, "toarray") else np.asarray(X)
            )

    def _mean_response(self, X: Given) -> Vector:
        values = np.asarray(self.truth(X), dtype=np.float64)
        if values.shape not in ((X.shape[0],), (X.shape[0], 1)) or not np.isfinite(values).all():
            raise InputError(
                f"truth must return one finite value for each row. Given {X.shape[0]:,} rows, it returned "
                f"shape {values.shape}{'' if np.isfinite(values).all() else ', with NaN or infinity'}."
            )
        return values.ravel()

    def _response(self, X: Given, noisy: bool = True) -> Vector:
        mean = self._mean_response(X)
        return mean + self.noise_sd * self.rng.standard_normal(len(mean)) if noisy else mean

    def _find_coefficients(self, X: Given, names: list[str], encode: Callable[[Given], Matrix]) -> None:
        """Keep the truth's coefficients, if it is linear in the model's columns and they are identified."""
        if len(names) > MOST_COEFFICIENTS:
            return
        tables = [X, self.at]
        if isinstance(X, np.ndarray) and len(X) <= 2 * X.shape[1]:
            tables.append(X.mean(axis=0) + np.diag(X.std(axis=0)))
        with np.errstate(all="ignore"):
            values = np.concatenate([np.ravel(self.truth(table)) for table in tables])
        columns = np.concatenate([encode(table) for table in tables], dtype=np.float64)
        columns -= columns.mean(axis=0)
        scale, centred = columns.std(axis=0), values - values.mean()
        if not scale.all() or not np.isfinite(centred.sum() + scale.sum()):
            return
        coef, _, rank, _ = np.linalg.lstsq(columns / scale, centred)
        misfit = np.abs(columns @ (coef / scale) - centred).max()
        if rank == len(names) and misfit <= 1e-9 * np.abs(centred).max() + 1e-13 * np.abs(values).max():
            self.terms, self.true_coef = list(names), coef / scale

    def draw(self, X: Given, exact: bool) -> Draw:
        model, y, is_linear = self.model, self._response(X, noisy=not exact), bool(self.terms)
        if not isinstance(model, Candidate):
            fitted = model(X, y)
            values = np.append(fitted.predict(self.at), fitted.coef_ if is_linear else [])
            return Draw(values[:, None], 0.0, np.full(1, np.nan))
        dataset = prepare(X, y, None, None, model.specification())
        part, schema = Sample(dataset.rows).whole, dataset.schema
        path = model.method.path(part, self.grid)
        values, variance = map_rows(schema, self.at, path.predict, "The model"), np.zeros((1, 1))
        if is_linear and isinstance(path, LinearPath):
            values = np.vstack([values, path.coef.T])
        if exact and (unit := model.method.unit_variance(part, path)):
            variance = map_rows(schema, self.at, unit.at, "The model")
            if is_linear and unit.of_coefficients:
                variance = np.vstack([variance, unit.of_coefficients()])
        return Draw(values, self.noise_sd**2 * variance, model.method.degrees_of_freedom(part, path))


class Draws:
    """Sums over batches of draws: each value's error, its square, and its variance given the design."""

    def __init__(self, experiment: Experiment, n_draws: int) -> None:
        self.experiment, self.n_draws, self.n_at = experiment, n_draws, len(experiment.true_values)
        self.truth = np.append(experiment.true_values, experiment.true_coef)[:, None]
        self.counts, self.df = np.zeros(min(BATCHES, n_draws)), np.zeros(grid_size(experiment.grid))
        self.sums = np.zeros((len(self.counts), 3, len(self.truth), len(self.df)))

    def add(self, draw: Draw) -> None:
        batch, error = self.counts.argmin(), draw.values - self.truth
        for total, term in zip(self.sums[batch], (error, error**2, draw.variance), strict=True):
            total += term
        self.counts[batch] += 1
        self.df += draw.df

    def _parts(self, sums: Matrix, count: float) -> dict[str, Matrix]:
        """The squared mean of the draws exceeds the squared bias by its own variance, which is taken off."""
        bias, square, within = sums / count
        between = np.maximum(square - bias**2, 0.0) * count / max(count - 1, 1)
        noise = np.full(bias.shape, self.experiment.noise_sd**2)
        bias2, variance = bias**2 - between / count, within + between
        error = noise + bias2 + variance
        return {"bias": bias, "noise": noise, "bias2": bias2, "variance": variance, "error": error}

    def _frame(self, columns: dict[str, Vector], repeats: int = 1) -> "pd.DataFrame":
        leading = {**self.experiment.grid, "df": self.df / self.n_draws}
        return pd.DataFrame({name: values.repeat(repeats) for name, values in leading.items()} | columns)

    def table(self) -> "pd.DataFrame":
        def averages(sums: Matrix, count: float) -> dict[str, Vector]:
            parts = self._parts(sums[:, : self.n_at], count)
            return {name: values.mean(axis=0) for name, values in parts.items() if name != "bias"}

        total = self.sums.sum(axis=0)
        columns = averages(total, self.n_draws)
        if self.n_draws > 1:
            others = [
                averages(total - s, self.n_draws - n) for s, n in zip(self.sums, self.counts, strict=True)
            ]
            for name in ("bias2", "variance", "error"):
                spread = np.std([each[name] for each in others], axis=0)
                columns[f"{name}_std_error"] = np.sqrt(len(others) - 1) * spread
        return self._frame(columns)

    def _long(self, rows: slice, label: str, labels: Vector | list[str]) -> "pd.DataFrame":
        parts = self._parts(self.sums[:, :, rows].sum(axis=0), self.n_draws)
        own = {label: np.tile(labels, len(self.df)), "truth": np.tile(self.truth[rows, 0], len(self.df))}
        return self._frame(own | {name: values.T.ravel() for name, values in parts.items()}, len(labels))

    def points(self) -> "pd.DataFrame":
        return self._long(slice(self.n_at), "point", np.arange(self.n_at))

    def coefficients(self) -> "pd.DataFrame | None":
        if not self.experiment.terms:
            return None
        table = self._long(slice(self.n_at, None), "term", self.experiment.terms)
        return table.drop(columns=["noise", "error"]).assign(mse=table["bias2"] + table["variance"])

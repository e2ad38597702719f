"""What a fit tells when it has absorbed factors: their effects, and predictions that add them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NoReturn

import numpy as np
import pandas as pd

from betahat.core.arrays import Indices, Mask, Matrix, Predictors, Vector, dense
from betahat.core.errors import InputError, NewRowsWarning, counted, listing, warn
from betahat.core.path import LinearPath
from betahat.core.threads import use_threads
from betahat.data.encoding.absorbed import new_levels
from betahat.data.encoding.filling import Novelties
from betahat.data.encoding.variables import NEW
from betahat.data.new_rows import labelled_blocks
from betahat.data.pairing import check_rows
from betahat.data.sources.memory import TableSource, gathered
from betahat.data.sources.scans import is_scan
from betahat.data.sources.source import source_of
from betahat.data.table import Given, Table
from betahat.inference.absorbed import Absorption
from betahat.methods.fit import Fit
from betahat.methods.inferential import InferenceFit
from betahat.sample.rows import Block
from betahat.solvers.absorbed.rank import PRIME


class AbsorbedFit(InferenceFit):
    """It goes before the method's own record among the bases of a class."""

    chosen: LinearPath

    @property
    def absorption(self) -> Absorption:
        found = getattr(self.statistics, "absorption", None)
        assert isinstance(found, Absorption)
        return found

    @property
    def _starts(self) -> Indices:
        return np.cumsum([0, *(factor.n_levels for factor in self.schema.absorbed)])

    @property
    def absorbed_effects(self) -> dict[str, "pd.Series"]:
        values, drifts = self.absorption.effects, self.absorption.drifts
        values = values if drifts is None else np.where(drifts == 0, values, np.copysign(np.inf, drifts))
        effects = (values[start:stop] for start, stop in pairwise(self._starts))
        return {
            factor.name: pd.Series(own, factor.index, name="effect", copy=True)
            for factor, own in zip(self.schema.absorbed, effects, strict=True)
        }

    @property
    def n_singletons(self) -> int:
        return self.absorption.n_singletons

    @property
    def df(self) -> float:
        return self.rank - 1.0

    def facts(self) -> list[str]:
        factors = listing(f"{f.name} ({counted(f.n_levels, 'level')})" for f in self.schema.absorbed)
        reasons = {
            "in levels with only zeros": self.absorption.n_zero_rows,
            "that the effects fit exactly (singletons)": self.n_singletons,
        }
        left_out = [f"Left out {counted(count, 'row')} {why}" for why, count in reasons.items() if count]
        return [f"Absorbed: {factors}", *left_out, *super().facts()]

    def mean(self, scores: Vector) -> Vector:
        return scores

    def predict(self, X: Given) -> Matrix:
        with use_threads(self.method.n_jobs):
            return self._predicted(self._source(X))

    def _source(self, X: Given, beside: Sequence[object] = ()) -> TableSource:
        """The columns that a prediction needs, and any of those named in `beside`, in memory."""
        inputs = self.schema.inputs
        source = source_of(X.expecting(self.schema.expectation) if is_scan(X) else X, is_hopeful=True)
        if source is None or not source.by_name:
            raise InputError(f"This model takes a table with the columns {listing(inputs)}.")
        others = [name for name in beside if isinstance(name, str) and name in source.columns]
        return gathered(source, list(dict.fromkeys([*inputs, *others])), in_order=True)

    def _predicted(self, source: TableSource) -> Vector:
        table, found = source.head(self.schema.inputs), self.absorption
        aliases = np.zeros((len(self.columns), 0)) if self.statistics.basis is None else self.basis().aliases

        def slopes(rows: Predictors, offsets: Vector | None = None) -> Matrix:
            aliased = [rows @ aliases, np.abs(dense(rows)) @ np.abs(aliases)] if aliases.size else []
            return np.hstack([self.chosen.offset_by(offsets).scores(rows), *aliased])

        values = Fit.map_rows(self, source, slopes)
        codes, is_known = self._levels(table)
        effects = np.where(is_known, found.effects[codes], found.averages[:, None]).sum(axis=0)
        predicted = self.mean(values[:, 0] + effects)
        if not self.schema.encoder.fills:
            predicted[~is_known.all(axis=0)] = np.nan
        drifts = (is_known * (0.0 if found.drifts is None else found.drifts[codes])).sum(axis=0)
        drifts[np.isnan(predicted)] = 0.0
        predicted[drifts < 0] = 0.0
        is_checked = is_known.all(axis=0) & ~np.isnan(predicted) & (drifts == 0)
        if (apart := (drifts > 0) | (is_checked & (found.keys[codes].sum(axis=0) % PRIME != 0))).any():
            predicted[apart] = np.nan
            levels = (f"{f.name} {f.level_in(table, apart.argmax())!r}" for f in self.schema.absorbed)
            warn(
                f"The prediction is empty for {counted(int(apart.sum()), 'row')} with levels that the "
                f"training data do not connect, such as {' with '.join(levels)}: the sum of their effects "
                "is not determined."
            )
        if aliases.size:
            own, sizes = np.hsplit(values[:, 1:], 2)
            expected = sum(found.alias_effects[factor] for factor in codes)
            slack = 1e-7 * sizes + 1e-8 * np.abs(found.alias_effects).max(axis=0)
            self.warn_of_aliases(is_checked & ~apart & (np.abs(own - expected) > slack).any(axis=1))
        return np.asarray(predicted)

    def _levels(self, table: Table) -> tuple[Indices, Mask]:
        """Each row's place among all the levels, by factor, and whether it has one."""
        factors = self.schema.absorbed
        codes = np.array([factor.codes(table) for factor in factors])
        gaps = None if self.schema.encoder.fills else table.gaps_in(self.schema.inputs)
        found, _ = new_levels(factors, list(codes if gaps is None else np.where(gaps, 0, codes)), table)
        if self.schema.encoder.fills:
            inputs = list(dict.fromkeys(name for factor in factors for name in factor.inputs))
            filled = Novelties(table.n_incomplete(inputs), table.n_gaps(inputs))
            for notice in (filled + found).notices(fills=True):
                warn(notice, NewRowsWarning)
        elif found.n_new:
            name, level = next(iter(found.examples.items()))
            raise InputError(
                f"The absorbed factor {name!r} has the level {level!r}, which the training data did not. "
                "Drop those rows, or refit with them. With missing='fill' they get the average effect."
            )
        return codes + self._starts[:-1, None], codes != NEW

    def scored(self, X: Given, y: Given, weights: Given, question: str = "predict") -> list[Matrix]:
        check_rows(X=X, y=y, sample_weight=weights)
        schema = self.schema.for_scoring
        with use_threads(self.method.n_jobs):
            source = self._source(X, [*schema.response_inputs, *schema.response_names, y, weights])
            predicted, table = self._predicted(source), source.head(source.columns)
            numbered = TableSource(replace(table, labels=pd.RangeIndex(len(table))), schema.reading)
            y, weights = (v.reset_index(drop=True) if isinstance(v, pd.Series) else v for v in (y, weights))
            (block,) = labelled_blocks(schema, numbered, y, weights, self.method.name, lambda b, *_: b)
        if not (usable := ~np.isnan(predicted := predicted[block.labels])).any():
            raise InputError("There is no complete row to score.")
        return [block.y[usable], predicted[usable, None], block.row_weights[usable]]

    def predict_interval(self, *arguments: Given, **options: Given) -> NoReturn:
        raise needs_dummies("A prediction interval needs the covariance of the effects")

    def training_block(self, X: Given, y: Given, weights: Given, needs_response: bool = True) -> Block:
        raise needs_dummies("Diagnostics and smoother weights need each row's leverage")


def check_covariance(kind: str | None) -> None:
    if kind in ("hc2", "hc3"):
        raise needs_dummies(f"Unlike 'hc1' and 'cluster', {kind!r} needs each row's leverage")


def needs_dummies(need: str) -> InputError:
    return InputError(
        f"{need}, which absorbing factors does not give. Write them before the bar, as C(name), to have it."
    )

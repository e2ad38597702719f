"""The comparison again on a small scale, with something changed, to measure what that would mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from betahat.core.arrays import Indices, Mask, Matrix, Selector
from betahat.core.errors import InputError, recorded_warnings
from betahat.data.dataset import Dataset
from betahat.data.excerpt import Excerpt, rows_of
from betahat.methods.base import Method
from betahat.methods.fit import Fit
from betahat.sample.folds import Forward, ListedCells, Partition, Round, Split, Subset
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import MemoryRows
from betahat.studies.contest import Contest
from betahat.studies.ranking import Ranking, nested_tunings, rank
from betahat.tuning.metrics import Metric
from betahat.tuning.scoring import Losses, Request, Score, fit_and_score
from betahat.tuning.splits import Seed, forward_round, make_rounds, partition_of

N_FOLDS = 5  # nested, these take 15 fits where ten take 55
MOST_OWN_SPLITS = 10


@dataclass(frozen=True)
class Trial:
    methods: dict[str, Method]
    datasets: dict[str, Dataset]  # by method, for their encodings
    rows: dict[Dataset, MemoryRows]
    fits: dict[str, Fit]
    metrics: list[Metric]
    seed: Seed
    goes_forward: bool
    n_folds: int
    own_rounds: list[Round] | None = None  # to use in place of new folds

    @classmethod
    def of(cls, contest: Contest, few: Excerpt, seed: Seed) -> Self:
        """Without the yardsticks, which may be slow. The user's own splits stay where they can."""
        methods = {name: contest.methods[name] for name in contest.own_methods}
        first = contest.rounds[0]
        is_whole = all(rows is each.rows for each, rows in few.rows.items())
        is_listed = not isinstance(first, Partition | Forward) or isinstance(first.cells, ListedCells)
        own: list[Round] | None = (
            [first] if is_whole and is_listed and len(first.splits) <= MOST_OWN_SPLITS else None
        )
        n_folds = (
            3 if isinstance(first, Partition) and len(first.splits) <= N_FOLDS and not is_whole else N_FOLDS
        )
        metrics = list(contest.ranking.by_metric)
        return cls(
            methods,
            contest.datasets,
            few.rows,
            contest.fits,
            metrics,
            seed,
            isinstance(first, Forward),
            n_folds,
            own,
        )

    @property
    def any_rows(self) -> MemoryRows:
        return next(iter(self.rows.values()))

    def without(self, inputs: list[str]) -> Self:
        rows = {of: _blanked(rows, of.schema.encoder.columns_of(inputs)) for of, rows in self.rows.items()}
        return replace(self, rows=rows)

    def on(self, chosen: Selector, groups: Indices | None = None) -> Self:
        """Some of the rows. Given groups, the folds keep those together."""
        wholes = {
            of: r.whole if groups is None else replace(r.whole, groups=groups) for of, r in self.rows.items()
        }
        rows = {of: rows_of(whole, chosen, of) for of, whole in wholes.items()}
        return replace(self, rows=rows, goes_forward=self.goes_forward and groups is None, own_rounds=None)

    def rounds(self) -> list[Round]:
        if self.own_rounds:
            return self.own_rounds
        with recorded_warnings(silently=True):
            rows = self.any_rows
            return (
                [forward_round(self.n_folds, rows)]
                if self.goes_forward
                else make_rounds(self.n_folds, rows, self.seed)
            )

    def fold_errors(self, name: str, splits: list[Split]) -> Matrix:
        """Of one method at its chosen tuning values, and the folds' weights. NaN if it fails here."""
        method, grid, losses = self.methods[name], self.fits[name].chosen.parameters, Losses(self.metrics[0])
        cells = {split.train.cells for split in splits}
        sample = Sample(self.rows[self.datasets[name]], cells.pop() if len(cells) == 1 else None)
        trains = list(dict.fromkeys(split.train for split in splits))

        def refit(train: Subset) -> list[tuple[Split, Request[Score]]]:
            path = method.path(Part(sample, train), grid)
            return [(split, Request(path, split.test, losses)) for split in splits if split.train == train]

        try:
            with recorded_warnings(silently=True):
                method.prepare(sample, [*trains], grid)
                scores = fit_and_score(sample, trains, refit)
        except (InputError, ArithmeticError, np.linalg.LinAlgError):
            return np.full((2, len(splits)), np.nan)
        return np.array([(scores[split].means[0, 0], scores[split].weight) for split in splits]).T

    def run(self) -> Ranking | None:
        """None if these rows are too few for it."""
        try:
            with recorded_warnings(silently=True):
                rounds = self.rounds()
                shared = {of: Sample(rows, partition_of(rounds)) for of, rows in self.rows.items()}
                samples = {name: shared[self.datasets[name]] for name in self.methods}
                n_rows = self.any_rows.n_rows
                methods = {name: m.rough(self.fits[name].chosen, n_rows) for name, m in self.methods.items()}
                tunings = nested_tunings(methods, samples, rounds, self.metrics)
                if failure := tunings["baseline"].failure:
                    raise failure
                tunings = {name: tuning for name, tuning in tunings.items() if not tuning.failure}
                df = np.array([self.fits[name].df for name in tunings])
                return rank(tunings, df, self.any_rows, rounds, self.metrics)
        except InputError:
            return None


def _blanked(rows: MemoryRows, columns: Mask) -> MemoryRows:
    """With zeros in some columns, which every method then ignores as constant."""
    X = rows.whole.X
    X = sparse.csr_array(X @ sparse.diags_array(1.0 - columns)) if rows.is_sparse else X * ~columns
    return MemoryRows(rows.layout, replace(rows.whole, X=X), rows.n_classes, rows.n_groups)

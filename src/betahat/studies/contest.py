"""Candidates tuned, scored and ranked on the same folds, and then fitted to all the rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from betahat.core.errors import InputError, recorded_warnings, warn
from betahat.data.dataset import Dataset
from betahat.methods.base import Method
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit
from betahat.methods.yardstick import YardstickMethod
from betahat.sample.folds import Round
from betahat.sample.routes import Sample
from betahat.studies.held_out import ClassCounter, HeldOutClasses, held_out
from betahat.studies.ranking import Ranking, nested_tunings, rank
from betahat.tuning.metrics import Metric
from betahat.tuning.search import Tuning


@dataclass(frozen=True)
class Contest:
    """Each dict is by label, and those of the methods and the fits are in the order of the ranking."""

    methods: dict[str, Method]
    fits: dict[str, Fit]
    datasets: dict[str, Dataset]
    samples: dict[str, Sample]
    tunings: dict[str, Tuning]
    rounds: list[Round]
    ranking: Ranking
    left_out: dict[str, str]

    @classmethod
    def held(
        cls,
        candidates: Mapping[str, Candidate],
        datasets: dict[str, Dataset],
        samples: dict[str, Sample],
        rounds: list[Round],
        metrics: list[Metric],
        left_out: dict[str, str],
        were_named: bool,
    ) -> Self:
        """A method that cannot run is added to `left_out`, unless it was named and refuses the data."""
        methods = {name: candidate.method for name, candidate in candidates.items()}
        tunings, fits = nested_tunings(methods, samples, rounds, metrics), {}
        if failure := tunings["baseline"].failure:
            raise failure
        for name, tuning in tunings.items():
            with recorded_warnings(silently=True) as messages:
                fit = tuning.attempt(
                    candidates[name].conclude, datasets[name], samples[name], tuning, metrics[0].name
                )
            for message in messages:
                warn(f"{name}: {message}")
            if fit is not None:
                fits[name] = fit
            elif isinstance(tuning.failure, InputError) and were_named:
                raise InputError(f"{name} cannot run. {tuning.failure}") from tuning.failure
            else:
                left_out[name], failure = str(tuning.failure), failure or tuning.failure
        if len(fits) == 1 and failure:
            raise failure
        tunings, df = {name: tunings[name] for name in fits}, np.array([fit.df for fit in fits.values()])
        ranking = rank(tunings, df, datasets["baseline"].rows, rounds, metrics)
        fits = {name: fits[name] for name in ranking.table.index}
        methods = {name: methods[name] for name in fits}
        return cls(methods, fits, datasets, samples, tunings, rounds, ranking, left_out)

    @property
    def yardsticks(self) -> list[str]:
        return [name for name, method in self.methods.items() if isinstance(method, YardstickMethod)]

    @property
    def own_methods(self) -> list[str]:
        return [name for name, method in self.methods.items() if not isinstance(method, YardstickMethod)]

    def held_out_classes(self) -> HeldOutClasses | None:
        """Of the best method, in the first round."""
        if not (sample := self.samples[self.ranking.best]).rows.n_classes:
            return None
        return held_out(self.tunings[self.ranking.best], sample, self.rounds[0].splits, ClassCounter())

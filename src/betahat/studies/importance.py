"""The rise in held-out error when the model is refitted without each input column (Lei et al., 2018).

For a linear model of a number, each refit is a small update of one ridge or least-squares fit to a training
set's moments, and so it is for an additive model. Any other is refitted on the excerpt, at its chosen
tuning values.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from betahat.core.arrays import Indices, Matrix, Vector, slices
from betahat.core.path import LinearPath
from betahat.core.qr import damped_cholesky, invert_upper
from betahat.core.threads import parallel_map
from betahat.data.encoding.encoder import Encoder
from betahat.data.excerpt import runs_of
from betahat.methods.additive.method import AdditiveMethod
from betahat.methods.inferential import InferenceFit
from betahat.sample.folds import Forward, Partition, Round, Split, Subset
from betahat.sample.problem import Problem
from betahat.sample.routes import Part, Sample
from betahat.studies.checks.probe import Probe
from betahat.studies.contest import Contest
from betahat.studies.trial import Trial
from betahat.tuning import criteria, ties
from betahat.tuning.metrics import Metric
from betahat.tuning.scoring import Losses, Request, Score, fit_and_score

MOST_COLUMNS, MOST_REFITTED_INPUTS, MOST_SPLITS = 1000, 100, 20
N_FOLDS, MANY_SETS = 10, 40
FITS = (30, 60)  # over all the sets: a share of the comparison's own, within these limits
LEAST_ROWS, REFITTED_ROWS = 2000, 40_000  # the latter over all the sets
STAND_IN = 0.8  # the correlation from which columns are also left out together
IMPORTANCE_COLUMNS = ["importance", "conf_low", "conf_high", "stand_ins"]
PENALTIES = np.geomspace(1e-9, 1e2, 45)


@dataclass(frozen=True)
class StandIns:
    """Correlated columns that matter far more together than apart."""

    columns: list[str]
    rise: float


@dataclass(frozen=True)
class Importance:
    table: "pd.DataFrame"
    model: str  # what was refitted, in words
    error: float  # its own, with every column
    stand_ins: list[StandIns]


def importance(contest: Contest, trial: Trial, probe: Probe) -> Importance | None:
    """For the best method that has predictors and is no yardstick."""
    if not (name := next((n for n in trial.methods if n != "baseline" and contest.fits[n].columns), None)):
        return None
    fit, sample, rounds, metric = (
        contest.fits[name],
        contest.samples[name],
        contest.rounds,
        contest.ranking.metric,
    )
    encoder = fit.schema.encoder
    columns = _columns_by_input(encoder)
    clusters = _clusters(probe, list(columns))
    has_vast_factor = encoder.n_columns > MOST_COLUMNS and len(columns) <= MOST_REFITTED_INPUTS
    measured, model = list(columns), name
    splits = [split for each in rounds for split in each.splits][-MOST_SPLITS:]
    sets = [*columns.values(), *(np.unique(np.concatenate([columns[n] for n in each])) for each in clusters)]
    if isinstance(fit.method, AdditiveMethod):
        errors, weights = _by_holding_at_zero(fit.method, sample, splits, sets, metric)
    elif type(fit.chosen) is LinearPath and not has_vast_factor:
        is_plain = isinstance(fit, InferenceFit)
        model = name if is_plain else "ridge regression"
        errors, weights = _by_updating(sample, splits, sets, metric, is_plain)
    else:
        measured = _likeliest(probe, list(columns))
        names = [[], *([each] for each in measured), *clusters]
        errors, weights = _by_refitting(
            trial, name, names, len(contest.tunings[name].scores) * len(trial.methods)
        )
    own = ~np.isnan(errors[:, 0])
    rises, fitted = errors[own, 1:] - errors[own, :1], ~np.isnan(errors[own, 1:]).any(axis=0)
    rise, margin = ties.mean_and_margin(np.nan_to_num(rises), weights[own], rounds[0].held_out_ratio)
    rise = np.where(fitted, rise, np.nan)
    figures = pd.DataFrame({"importance": rise, "conf_low": rise - margin, "conf_high": rise + margin})
    table = figures.iloc[: len(measured)].set_axis(measured).reindex(pd.Index(list(columns), name="column"))
    table["stand_ins"], stand_ins = "", []
    is_real = (rise > margin) | (rises > 0).all(axis=0)
    for place, cluster in enumerate(clusters, len(measured)):
        if is_real[place] and (joint := rise[place]) > 2 * table["importance"][cluster].clip(lower=0).sum():
            stand_ins.append(StandIns(cluster, joint))
            table.loc[cluster, "stand_ins"] = [", ".join(n for n in cluster if n != each) for each in cluster]
    error = float(np.average(errors[own, 0], weights=weights[own])) if own.any() else np.nan
    table = table.sort_values("importance", ascending=False, kind="stable")
    return Importance(table, model, error, sorted(stand_ins, key=lambda each: -each.rise))


def _columns_by_input(encoder: Encoder) -> dict[str, Indices]:
    found = defaultdict(list)
    for column in range(encoder.n_columns):
        for name in dict.fromkeys(encoder.inputs_of(column)):
            found[name].append(column)
    return {name: np.array(columns) for name, columns in found.items()}


def _clusters(probe: Probe, inputs: list[str]) -> list[list[str]]:
    """Inputs that are linked by a high correlation between any of their columns. Shared gaps do not count."""
    known, encoder = {name: place for place, name in enumerate(inputs)}, probe.encoder
    flags = {variable.name for variable in encoder.variables if variable.flags_gaps}
    owners = {
        j: encoder.inputs_of(place)
        for j, place in enumerate(probe.places.tolist())
        if encoder.names[place] not in flags
    }
    usable = [j for j, own in owners.items() if len(own) == 1 and own[0] in known]
    owner = np.array([known[owners[j][0]] for j in usable], dtype=np.intp)
    is_close = np.abs(probe.gram[np.ix_(usable, usable)]) >= STAND_IN * probe.n_rows
    present, owner = np.unique(owner, return_inverse=True)
    links = np.zeros((len(present), len(present)), dtype=bool)
    links[tuple(owner[side] for side in is_close.nonzero())] = True
    labels = connected_components(links, directed=False)[1]
    return [[inputs[j] for j in present[labels == k]] for k in (np.bincount(labels) > 1).nonzero()[0]]


def _likeliest(probe: Probe, inputs: list[str]) -> list[str]:
    """Of too many to refit without each, those that go most with the response."""
    if len(inputs) <= MOST_REFITTED_INPUTS:
        return inputs
    strength = ((probe.target.T @ probe.standard) ** 2).sum(axis=0)
    ranked = (name for j in probe.places[np.argsort(-strength)] for name in probe.encoder.inputs_of(j))
    known = set(inputs)
    return [name for name in dict.fromkeys(ranked) if name in known][:MOST_REFITTED_INPUTS]


def _cross_products(part: Part) -> tuple[Problem, Indices, Matrix]:
    """Of the columns that vary; where those are too many for the rows, of the most correlated."""
    problem = part.problem(True, True, screens=not part.sample.is_summarised)
    kept = (problem.diagonal > 0).nonzero()[0]
    if len(kept) > MOST_COLUMNS or len(kept) >= 0.9 * problem.n_rows:
        strongest = np.argsort(-np.abs(problem.correlation[kept]), kind="stable")
        kept = np.sort(kept[strongest[: min(MOST_COLUMNS // 4, problem.n_rows // 4 + 1)]])
    return problem, kept, problem.gram_of(kept)


def _ridge_penalty(part: Part) -> float:
    """By generalised cross-validation."""
    problem, kept, gram = _cross_products(part)
    variances, vectors = np.linalg.eigh(gram)
    variances, squares = np.maximum(variances, 0.0), (problem.correlation[kept] @ vectors) ** 2
    damped = variances + PENALTIES[:, None]
    left = np.maximum(problem.variance - (damped + PENALTIES[:, None]) / damped**2 @ squares, 0.0)
    return float(
        PENALTIES[criteria.generalized_cv(left, 1 + (variances / damped).sum(axis=1), part.size).argmin()]
    )


def _by_updating(
    sample: Sample, splits: list[Split], sets: list[Indices], metric: Metric, is_plain: bool
) -> tuple[Matrix, Vector]:
    """Each fold's error with every column, and then without each set of them."""
    penalty = PENALTIES[0] if is_plain else _ridge_penalty(sample.whole)
    set_of, members = (
        np.arange(len(sets)).repeat(list(map(len, sets))),
        np.concatenate([[], *sets]).astype(np.intp),
    )
    fitted: dict[Split, Indices] = {}

    def refit(split: Split) -> list[tuple[Split, Request[Score]]]:
        problem, kept, gram = _cross_products(Part(sample, split.train))
        root = invert_upper(damped_cholesky(gram, penalty))
        inverse, place = root @ root.T, np.full(problem.n_columns, -1)
        place[kept] = np.arange(len(kept))
        fitted[split] = np.unique(set_of[place[members] >= 0])  # without any other set, the fit is the same
        coef = np.tile(inverse @ problem.correlation[kept], (1 + len(fitted[split]), 1))
        for row, each in zip(coef[1:], fitted[split], strict=True):
            out = place[sets[each]]
            block = inverse[out := out[out >= 0]]
            row -= (
                np.linalg.solve(block[:, out], row[out]) @ block
                if len(out) > 1
                else row[out] / block[0, out] * block[0]
            )
        every = np.zeros((len(coef), problem.n_columns))
        every[:, kept] = coef
        return [
            (split, Request(problem.path({"set": np.arange(len(coef))}, every), split.test, Losses(metric)))
        ]

    scores = fit_and_score(sample, splits, refit)
    errors = np.array([np.full(1 + len(sets), score.means[0, 0]) for score in scores.values()])
    for row, (split, score) in zip(errors, scores.items(), strict=True):
        row[1 + fitted[split]] = score.means[0, 1:]
    return errors, np.array([score.weight for score in scores.values()])


def _by_holding_at_zero(
    method: AdditiveMethod, sample: Sample, splits: list[Split], sets: list[Indices], metric: Metric
) -> tuple[Matrix, Vector]:
    """The same from each fold's own fit, whose other terms move to make up for those that go."""

    def refit(split: Split) -> list[tuple[Split, Request[Score]]]:
        path = method.without_each(Part(sample, split.train), sets)
        return [(split, Request(path, split.test, Losses(metric)))]

    scores = fit_and_score(sample, splits, refit).values()
    return np.array([score.means[0] for score in scores]), np.array([score.weight for score in scores])


def _by_refitting(trial: Trial, name: str, sets: list[list[str]], contest_fits: int) -> tuple[Matrix, Vector]:
    """Each fold's error without each set of inputs. The more sets, the fewer rows and training sets."""
    if (most := max(LEAST_ROWS, REFITTED_ROWS // len(sets))) < (n_rows := trial.any_rows.n_rows):
        trial = trial.on(runs_of(n_rows, most))
    rows, (first, *_) = trial.rows[trial.datasets[name]], replace(trial, n_folds=N_FOLDS).rounds()
    splits = _in_few_fits(first, max(2, int(np.clip(0.3 * contest_fits, *FITS)) // len(sets)))
    splits = splits[len(splits) // 2 :] if len(sets) > MANY_SETS else splits

    def refit(inputs: list[str]) -> Matrix:
        return trial.without(inputs).fold_errors(name, splits)

    found = parallel_map(refit, sets, 50.0 * rows.n_rows * rows.n_columns, "Refitting without each column")
    return np.column_stack([errors for errors, _ in found]), found[0][1]


def _in_few_fits(folds: Round, most: int) -> list[Split]:
    """Each run of folds is predicted by one fit, to the rows that are in all their training sets."""
    if not isinstance(folds, Partition | Forward):
        return folds.splits
    splits = []
    for run in slices(len(folds.splits), -(-len(folds.splits) // most)):
        shared = set.intersection(*(set(split.train.chosen) for split in folds.splits[run]))
        splits += [
            Split(Subset(folds.cells, tuple(sorted(shared))), split.test) for split in folds.splits[run]
        ]
    return splits

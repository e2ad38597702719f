"""Look for each fault on an excerpt, measure what it means by a trial, and say both in words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import ALL
from betahat.core.errors import counted, option
from betahat.core.lazy import lazy
from betahat.core.wording import in_words, number, percent, shortened
from betahat.sample.folds import ListedCells, Partition, times_of
from betahat.studies.checks import dependence
from betahat.studies.checks.leaks import find_leaks
from betahat.studies.checks.probe import Check, Probe
from betahat.studies.checks.response import imbalance, informative_gaps
from betahat.studies.checks.rows import copies, outlier
from betahat.studies.checks.subjects import alike_subjects, possible_subjects
from betahat.studies.contest import Contest
from betahat.studies.held_out import HeldOutClasses
from betahat.studies.ranking import Ranking, stated
from betahat.studies.trial import N_FOLDS, Trial

MOST_LEAKS = 5
MATERIAL_RISE = 1.1  # of the error, from which a check puts a condition on the verdict
DECISIVE_FALL = 2 / 3  # of the error, without one row


class Suspicions:
    """What the excerpt shows before any method is fitted, since dependence in time changes the folds."""

    def __init__(self, probe: Probe, checks_time: bool) -> None:
        self.probe, possible = probe, possible_subjects(probe)
        labels = [each.column for each in possible if each.is_declared or probe.is_factor(each.column)]
        self.leaks = find_leaks(probe, labels)
        self.leaked = [leak.column for leak in self.leaks]
        residuals = probe.residuals(
            self.leaked + labels + [c.name for c in probe.calendars if probe.is_factor(c.name)]
        )
        possible = [each for each in possible if each.column not in self.leaked]
        self.subjects = None if probe.rows.n_groups else alike_subjects(probe, possible, residuals)
        self.dependence = dependence.along_dates(probe, possible, residuals) if checks_time else None
        if checks_time and not self.dependence and not self.subjects:
            self.dependence = dependence.along_rows(probe, residuals)
            runs = (each for each in possible if each.is_declared and np.mean(np.diff(each.codes) != 0) < 0.3)
            if self.dependence and (subjects := next(runs, None)):  # then neighbours are rows of one subject
                self.subjects, self.dependence = (subjects, self.dependence.correlation), None


@dataclass(frozen=True)
class Audit:
    found: Suspicions
    trial: Trial
    contest: Contest
    is_sampled: bool  # whether the excerpt lacks some of the rows

    def checks(self, classes: HeldOutClasses | None) -> list[Check]:
        """The gravest first."""
        probe, ranking = self.found.probe, self.ranking
        names = self.contest.fits["baseline"].schema.sorted_class_names
        found = [*self._leaks(), *self._time(), *self._groups(), *self._duplicates(), *self._outlier()]
        found += (
            imbalance(classes, names, ranking.best, ranking.metric.name)
            if classes and not self.found.leaks
            else ()
        )
        found += informative_gaps(probe, self.response, names, self.found.leaked)
        return found

    @property
    def ranking(self) -> Ranking:
        return self.contest.ranking

    @property
    def response(self) -> str:
        return shortened(self.contest.fits["baseline"].schema.response_names[0])

    @lazy
    def _honest(self) -> Trial:
        """Beside a leak, no other fault would show."""
        return self.trial.without(self.found.leaked) if self.found.leaked else self.trial

    @lazy
    def _reference(self) -> Ranking | None:
        """What the other trials are set against."""
        is_same = not (self.found.leaked or self.is_sampled) and self.ranking.best in self.trial.methods
        return self.ranking if is_same else self._honest.run()

    @property
    def _sample(self) -> str:
        return f" That is on a sample of {counted(self.found.probe.n_rows, 'row')}." * self.is_sampled

    def _outcome(self, setting: str, trial: Ranking | None, reference: Ranking | None) -> str:
        """A sentence on how the best method and its error change."""
        if trial is None or reference is None:
            return "The rows are too few to measure what that means."
        old = reference.best
        is_told = old in (trial.best, "baseline") or old not in trial.table.index
        own = "" if is_told else f"; {shortened(old)} has {trial.figure(old)}"
        return f"{setting}, {_best_of(trial)}{own}, against {reference.figure()} here.{self._sample}"

    def _flatters(self, trial: Ranking | None) -> bool:
        """Whether the best method does materially worse in a trial."""
        if trial is None or (reference := self._reference) is None or reference.best not in trial.table.index:
            return False
        return trial.error(reference.best) > MATERIAL_RISE * reference.error()

    def _leaks(self) -> Iterator[Check]:
        leaked = self.found.leaked
        for place, leak in enumerate(self.found.leaks[:MOST_LEAKS]):
            others = in_words([shortened(name) for name in leaked if name != leak.column], 3)
            outcome = self._outcome(
                f"Without it{f' and {others}' * bool(others)}", self._reference, self.ranking
            )
            advice = (
                " Unless it will be known before the response is, pass "
                f"{option('drop', leaked if others else leak.column)}."
            )
            finding = (
                f"{shortened(leak.column)} {leak.finding} {self.response}, so it may have been made from it."
            )
            yield Check("leak", leak.column, f"{finding} {outcome}{advice * (not place)}", True)

    def _time(self) -> Iterator[Check]:
        if (found := self.found.dependence) is None:
            return
        trial, alike = self._honest, f"neighbours have a correlation of {found.correlation:.2f}"
        if found.clock:
            shuffled = replace(trial, goes_forward=False, own_rounds=None).run()
            yield Check(
                "time",
                found.clock.name,
                f"Errors are dependent along {shortened(found.clock.name)} ({alike}), so the folds go "
                "forward in time. "
                f"{self._outcome('On shuffled folds', shuffled, self._reference)}{self._persistence()} If "
                f"new rows will lie among these in time, pass {option('time', False)}.",
            )
            return
        runs = ListedCells(np.array_split(np.arange(trial.any_rows.n_rows), N_FOLDS))
        blocks = replace(trial, own_rounds=[Partition(runs, trial.any_rows)]).run()
        yield Check(
            "time",
            None,
            f"Errors are dependent along the order of the rows ({alike}), as in a time series, so shuffled "
            f"folds may flatter. {self._outcome('On contiguous blocks', blocks, self._reference)} For "
            f"forward folds, name the column of times in {option('time')}, or pass "
            f"{option('time', True, 'rows_in_order')}.",
            self._flatters(blocks),
        )

    def _persistence(self) -> str:
        """A drifting response is easily predicted better than by its mean, with no help from any column."""
        rows, reference = self.trial.any_rows, self._reference
        if rows.n_classes or reference is None:
            return ""
        block, times, errors, sizes = rows.whole, np.nan_to_num(times_of(rows.whole), nan=-np.inf), [], []
        for split in self.trial.rounds()[0].splits:
            train, test = (side.among(block.members(side.cells)) for side in split)
            last = block.y[train[times[train] == times[train].max()], 0].mean()
            errors.append(reference.metric.of_rows(block.y[test, 0], np.full((len(test), 1), last))[:, 0])
            sizes.append(block.row_weights[test])
        error = float(np.average(np.concatenate(errors), weights=np.concatenate(sizes)))
        if error > reference.error():
            return ""
        return (
            f" Simply repeating the latest {self.response} does as well, with "
            f"{stated(reference.metric, error)}."
        )

    def _groups(self) -> Iterator[Check]:
        if self.found.subjects is None:
            return
        subjects, correlation = self.found.subjects
        name, codes = subjects.column, subjects.codes
        codes = np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)
        unseen, reference = self._honest.on(ALL, codes), self._reference
        blind, seen = unseen.without([name]), "The errors here are for subjects already seen."
        is_costly = True
        if reference is not None:
            # A model takes a new level to be an average one, but a new number at its word.
            model = blind if self.found.probe.is_factor(name) else unseen
            errors, weights = model.fold_errors(reference.best, model.rounds()[0].splits)
            if np.isfinite(error := weights @ errors / weights.sum()):
                is_costly = error > MATERIAL_RISE * reference.error()
                contrast = "not" if is_costly else "close to the"
                seen = (
                    f"On new ones, {shortened(reference.best)} has {stated(reference.metric, error)}, "
                    f"{contrast} "
                    f"{reference.figure()}{' here, though the intervals are too narrow' * (not is_costly)}."
                )
        setting = f"To choose for new ones, pass {option('groups', name)}"
        if (trial := blind.run()) is not None:
            setting += f": then {_best_of(trial)}"
        count = f"{subjects.codes.max() + 1:,} " * (not self.is_sampled)
        yield Check(
            "groups",
            name,
            f"{shortened(name)} identifies {count}subjects whose rows are alike (correlation "
            f"{correlation:.2f}). {seen} {setting}.{self._sample}",
            is_costly,
        )

    def _duplicates(self) -> Iterator[Check]:
        probe = self.found.probe
        if probe.rows.n_groups or self.trial.goes_forward or (repeats := copies(probe)) is None:
            return
        distinct = self._honest.on(np.delete(np.arange(probe.n_rows), repeats)).run()
        amount = (
            f"{percent(len(repeats) / probe.n_rows)} of the rows"
            if self.is_sampled
            else counted(len(repeats), "row")
        )
        yield Check(
            "duplicates",
            None,
            f"{amount}, such as row {shortened(probe.rows.whole.label(repeats[0]))}, repeat an earlier row "
            "exactly, so a fold may be scored on rows that it has seen. "
            f"{self._outcome('Without the copies', distinct, self._reference)} Remove them, or keep them in "
            f"one fold with {option('groups')}.",
            self._flatters(distinct),
        )

    def _outlier(self) -> Iterator[Check]:
        if self.found.leaked or (row := outlier(self.found.probe, self.contest)) is None:
            return
        ranking, trial = self.ranking, self.trial.on(row.tame).run()
        if trial is None:
            return
        tied, were_tied = trial.table["tied"], ranking.table["tied"]
        reorders = not (
            tied.get(ranking.best, True)
            and were_tied[trial.best]
            and tied["baseline"] == were_tied["baseline"]
        )
        # A method that the row alone puts far behind has lost for no fault of its own.
        acquits = tied.get(row.method, False) and ranking.error(row.method) * DECISIVE_FALL > ranking.error()
        if reorders or acquits or trial.error() < DECISIVE_FALL * ranking.error():
            way_round = option("drop", row.column) if row.column else option("metric", "absolute_error")
            robust = f" If it is right, consider {way_round}."
            like = f" and {row.n_like} more like it" * bool(row.n_like)
            yield Check(
                "outlier",
                row.column or self.response,
                f"Row {shortened(row.label)} has {shortened(row.column or self.response)} = "
                f"{row.value:.12g}, where {'most' if like else 'the'} others run from "
                f"{number(row.usual[0])} to {number(row.usual[1])}, and alone makes {percent(row.share)} of "
                f"the error of {shortened(row.method)}. "
                f"{self._outcome(f'Without it{like}', trial, ranking)} Correct it, or remove the "
                f"row.{robust}",
                True,
            )


def _best_of(ranking: Ranking) -> str:
    if ranking.error() > 0.95 * ranking.error("baseline") and ranking.table["tied"]["baseline"]:
        return f"nothing clearly beats using no predictors, and the least error is {ranking.stated()}"
    return f"the best is {shortened(ranking.best)}, with {ranking.stated()}"

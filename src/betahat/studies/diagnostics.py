"""Fitted models against their rows: bias and variance, held-out predictions, and residuals."""

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, ratio
from betahat.core.errors import InputError, recorded_warnings
from betahat.core.threads import use_threads
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit
from betahat.methods.inferential import InferenceFit
from betahat.sample.routes import Sample
from betahat.sample.rows import Block
from betahat.studies.findings import Findings
from betahat.studies.held_out import Predictions, held_out
from betahat.studies.resampling import resampled_table

MOST_ROWS = 3000


def _sample(findings: Findings, name: str) -> Sample:
    if not findings.evidence.samples:
        raise InputError("This needs the rows, which a pickled comparison does not keep. Run compare again.")
    return findings.evidence.samples[name]


def decomposition(findings: Findings) -> pd.DataFrame:
    """The variance, and the squared bias plus noise, of each method at its chosen point."""
    rounds = findings.evidence.rounds[:1]
    with use_threads(findings.evidence.n_jobs), recorded_warnings(silently=True):
        rows = {
            name: resampled_table(
                Candidate.behind(fit).method, _sample(findings, name), rounds, fit.chosen.parameters
            ).iloc[0]
            for name, fit in findings.fits.items()
            if name not in findings.evidence.yardsticks
        }
    return pd.DataFrame(rows).T[["variance", "bias2_plus_noise", "error"]].astype(float)


def held_out_predictions(findings: Findings) -> Matrix:
    """The response and the best method's prediction of it, in evenly spaced rows of the first round."""
    sample, evidence = _sample(findings, findings.best), findings.evidence
    scorer = Predictions(-(-findings.n_rows // MOST_ROWS))
    with use_threads(evidence.n_jobs), recorded_warnings(silently=True):
        return np.concatenate(
            held_out(evidence.tunings[findings.best], sample, evidence.rounds[0].splits, scorer)
        )


def residuals(fit: Fit, block: Block, response: int = 0) -> pd.DataFrame:
    fitted = fit.predicted(block)[:, response]
    return pd.DataFrame({"fitted": fitted, "residual": block.y[:, response] - fitted}, index=block.labels)


def standardized(table: pd.DataFrame) -> pd.DataFrame:
    """Residuals over their root mean square, for a model that has no leverages to do better with."""
    residual = table["residual"].to_numpy()
    return table.assign(standardized=ratio(residual, np.sqrt(np.mean(residual**2))))


def thinned_residuals(findings: Findings, name: str) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """A method's residuals at evenly spaced rows, and by name the diagnostics there of least squares.

    That is the best fit to the same columns that has leverages, if there is one.
    """
    fit, step = findings.fits[name], -(-findings.n_rows // MOST_ROWS)
    exact = [
        (label, other)
        for label, other in findings.fits.items()
        if isinstance(other, InferenceFit)
        and other.statistics.basis is not None
        and other.columns == fit.columns
        and other.link == fit.link
    ][:1]

    def measure(block: Block) -> list[pd.DataFrame]:
        members = np.arange(-block.start % step, len(block), step)
        if not len(members):
            return []
        rows, labels = block.take(members), [block.label(member) for member in members.tolist()]
        tables = [residuals(fit, rows), *(other.diagnose(rows) for _, other in exact)]
        return [table.set_axis(labels) for table in tables]

    with use_threads(findings.evidence.n_jobs):
        parts = filter(None, _sample(findings, name).rows.collect(measure))
        own, *others = map(pd.concat, zip(*parts, strict=True))
    diagnostics = {label: table for (label, _), table in zip(exact, others, strict=True)}
    return diagnostics[name] if name in diagnostics else standardized(own), diagnostics

"""A class too rare for the usual threshold, and gaps that say something about the response."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, ndtri

from betahat.core.arrays import ratio
from betahat.core.errors import counted, option
from betahat.core.wording import in_words, number, percent, shortened
from betahat.data.table import gaps_of
from betahat.studies.checks.probe import Check, Probe
from betahat.studies.held_out import LOG_ODDS, HeldOutClasses

RARE = 0.3  # of an equal share: 15% for two classes
LEAST_GAPS, LEAST_SHARE_EXPLAINED, LEVEL, MOST_REPORTED = 5, 0.01, 0.002, 3


def imbalance(classes: HeldOutClasses, names: list[str], best: str, metric: str) -> Iterator[Check]:
    """The useful threshold is the one with the highest F1 score on the held-out rows."""
    counts = classes.confusion.sum(axis=1)
    rare = int(np.where(counts > 0, counts, np.inf).argmin())
    share, found = counts[rare] / counts.sum(), classes.confusion[rare, rare] / counts[rare]
    if share > RARE / len(counts) or (len(counts) > 2 and found >= 0.5):
        return
    own, flagged = classes.histograms[rare, :2, ::-1].cumsum(axis=1)
    place = int(ratio(own, flagged + counts[rare]).argmax())
    advice = f" To rank the methods by how well they order the rows, pass {option('metric', 'auc')}."
    yield Check(
        "imbalance",
        None,
        f"Only {percent(share)} of the rows are {shortened(names[rare])}, so accuracy says little. Choosing "
        f"the likeliest class, {shortened(best)} finds {percent(found)} of them. Flagging each row with a "
        f"probability above {number(expit(LOG_ODDS[::-1][place]), 2)} finds "
        f"{percent(own[place] / counts[rare])}, and {percent(own[place] / flagged[place])} of those flags "
        "are right." + advice * (len(counts) == 2 and metric != "auc"),
    )


def informative_gaps(probe: Probe, response: str, names: list[str], without: list[str]) -> Iterator[Check]:
    """Columns with the same gaps are reported together."""
    alike: dict[bytes, list[str]] = {}
    for name in probe.inputs:
        gaps = gaps_of(probe.columns[name])
        if name not in without and gaps is not None and LEAST_GAPS <= gaps.sum() <= len(gaps) - LEAST_GAPS:
            alike.setdefault(gaps.tobytes(), []).append(name)
    found, target = [], probe.target
    for key, columns in alike.items():
        gaps = np.frombuffer(key, dtype=bool)
        explained = ratio(target[gaps].sum(axis=0) ** 2, len(gaps) ** 2 * gaps.var() * target.var(axis=0))
        chance = ndtri(LEVEL / (2 * len(alike) * len(explained))) ** 2 / len(gaps)
        if explained.max() > max(chance, LEAST_SHARE_EXPLAINED):
            found.append((explained.max(), columns, gaps))
    for _, columns, gaps in sorted(found, key=lambda each: -each[0])[:MOST_REPORTED]:
        if names:
            shares = [
                np.bincount(probe.rows.whole.classes[side], minlength=len(names)) / side.sum()
                for side in (gaps, ~gaps)
            ]
            k = int((shares[0] - shares[1]).argmax())
            contrast = f"{percent(shares[0][k])} are {shortened(names[k])}, against {percent(shares[1][k])}"
        else:
            means = [number(probe.y[side].mean(), 3) for side in (gaps, ~gaps)]
            contrast = f"its mean is {means[0]}, against {means[1]}"
        yield Check(
            "missing",
            columns[0],
            f"Gaps in {in_words([shortened(name) for name in columns], 3)} predict {response}: in the "
            f"{counted(int(gaps.sum()), 'row')} with one, {contrast} in the rest. If new rows will "
            f"have gaps for other reasons, pass {option('drop', columns[0])} or "
            f"{option('missing', 'drop', 'incomplete')}.",
        )

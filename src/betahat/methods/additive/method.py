"""The additive methods. They need no tuning, since the marginal likelihood sets every penalty."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from pandas.util import hash_array, hash_pandas_object

from betahat.core.arrays import Indices, Matrix, Vector
from betahat.core.coded import Coded
from betahat.core.errors import InputError
from betahat.core.path import ABSENT, Grid, Path
from betahat.data.encoding.encoder import Encoder
from betahat.families.binomial import family_of_classes
from betahat.families.family import Family
from betahat.families.gaussian import Gaussian
from betahat.families.links import LINKS
from betahat.families.multinomial import Multinomial
from betahat.families.named import Support
from betahat.families.tweedie import Poisson
from betahat.methods.additive.fit import AdditiveClassifierFit, AdditiveRegressorFit
from betahat.methods.additive.inputs import inputs_of
from betahat.methods.base import Method, parameters
from betahat.methods.classification.base import ClassifierMethod
from betahat.methods.glm.base import AUTOMATIC, FamilyMethod
from betahat.methods.glm.likelihood import MOST_PARAMETERS, STOPPED_SHORT
from betahat.sample.folds import Subset
from betahat.sample.passes import in_lockstep
from betahat.sample.routes import Part, Sample
from betahat.sample.rows import LARGEST_SIZE, Block, MemoryRows, Rows, stacked
from betahat.solvers.additive.components import CURVE_COLUMNS, LEAST_MODES
from betahat.solvers.additive.fitting import Request, fit_all, fit_sample
from betahat.solvers.additive.likelihood import class_contrasts
from betahat.solvers.additive.margins import Input, values_of
from betahat.solvers.additive.model import OF_CLASSES, AdditivePath
from betahat.solvers.additive.terms import Terms

SAMPLE_ROWS = 12_000
FEW_INPUTS, MOST_PRODUCTS = 15, 5e9
MOSTLY_ALONE = 0.98  # different inputs, as a share of the different rows
MOST_LEAST_COUNT = 20  # whole weights that are all larger are taken for those of a survey
_GOLDEN = 0.6180339887498949  # its multiples spread evenly, and keep step with no period in the rows


@dataclass(frozen=True)
class _Fitted:
    inputs: tuple[Input, ...]
    terms: Terms
    absent: Vector  # added to the intercepts of classes that the training set lacks
    link: str

    def path(self, grid: Grid, coef: Matrix) -> AdditivePath:
        terms, intercept = self.terms.at(coef)
        shortfall = "" if self.terms.posterior.converged else STOPPED_SHORT
        return AdditivePath(grid, self.inputs, terms, intercept + self.absent, self.link, shortfall=shortfall)


@parameters
class AdditiveMethod(Method):
    interactions: int | str = AUTOMATIC

    takes_offset = True
    needs_margins = True

    @abstractmethod
    def families(self, rows: Rows, sample: Block) -> list[Family]:
        """Those to choose between, for a training set of which this is the sample."""

    def check(self) -> None:
        super().check()
        given = self.interactions
        is_count = isinstance(given, Integral) and not isinstance(given, bool) and given >= 0
        if not is_count and not (isinstance(given, str) and given == AUTOMATIC):
            raise InputError(
                f"interactions must be 'auto', or the most pairs to look for, such as 0; not {given!r}."
            )

    def _inputs(self, sample: Sample) -> tuple[list[Input], list[tuple[int, int]]]:
        rows, encoder = sample.rows, sample.rows.layout
        assert isinstance(encoder, Encoder)
        if not encoder.intercept or not getattr(self, "fit_intercept", True):
            raise InputError("An additive model needs its intercept, since each term is centred on zero.")
        if not rows.n_columns:
            raise InputError(
                "There are no predictors. Add a column, or fit the intercept alone with OLS or Logistic."
            )
        n_numbers, n_functions = sum(width == 1 for width in encoder.widths), max(rows.n_classes - 1, 1)
        bends = max(LEAST_MODES * n_numbers, min(31 * n_numbers, CURVE_COLUMNS // n_functions))
        count = n_functions * (rows.n_columns + bends)
        if count > MOST_PARAMETERS:
            classes = f"{rows.n_classes:,} classes and " * (rows.n_classes > 2)
            raise InputError(
                f"With {classes}{rows.n_columns:,} columns there would be some {count:,} coefficients, and "
                f"an additive model is limited to {MOST_PARAMETERS:,}. Choose columns, or use a lasso."
            )
        return sample.shared("additive inputs", lambda: inputs_of(encoder))

    def _known(self, sample: Sample) -> dict[Subset | None, _Fitted]:
        """The fits so far, which importance and held-out predictions use again."""
        return sample.shared((self.name, repr(self)), dict)

    def prepare(self, sample: Sample, subsets: list[Subset | None], grid: Grid) -> None:
        """Streamed folds share their passes."""
        known = self._known(sample)
        if not sample.rows.in_memory and (wanted := [subset for subset in subsets if subset not in known]):
            known.update(zip(wanted, self._fit(sample, wanted), strict=True))

    def _fitted(self, part: Part) -> _Fitted:
        if part.subset not in (known := self._known(part.sample)):
            (known[part.subset],) = self._fit(part.sample, [part.subset])
        return known[part.subset]

    def _fit(self, sample: Sample, subsets: list[Subset | None]) -> list[_Fitted]:
        rows, (inputs, named) = sample.rows, self._inputs(sample)
        share, found, scales = SAMPLE_ROWS / rows.n_rows, [], []
        most = (0 if named else np.inf) if self.interactions == AUTOMATIC else float(self.interactions)
        if share >= 1 and isinstance(rows, MemoryRows):
            whole = sample.shared("additive values", lambda: _sampled(inputs, [None], 1.0, rows.whole)[0])
            blocks = [
                whole if subset is None else whole.take(Part(sample, subset).indices) for subset in subsets
            ]
        else:
            pieces = rows.collect(partial(_sampled, inputs, subsets, share), coded=True)
            blocks = [stacked(own) for own in zip(*pieces, strict=True)]
        for block in blocks:
            _check_values(block, rows)
            scales.append(_weight_scale(block))
            request = Request(inputs, self.families(rows, block), named, most)
            found.append(
                fit_sample(request, replace(block, weights=block.row_weights * scales[-1]), share >= 1)
            )
        posteriors = [each.posterior for each in found]
        if share < 1:
            sample.shared("checked values", lambda: _check_all(rows))
            posteriors = in_lockstep(
                list(map(partial(fit_all, has_offsets=rows.has_offsets), found, scales)), rows, subsets
            )
        fits = []
        for each, posterior in zip(found, posteriors, strict=True):
            contrasts, absent = _reported(posterior.family, rows.n_classes)
            terms = Terms(
                posterior, each.basis, [component.margins for component in each.main_effects], contrasts
            )
            fits.append(
                _Fitted(tuple(inputs), terms, absent, getattr(posterior.family, "link_name", OF_CLASSES))
            )
        return fits

    def path(self, part: Part, grid: Grid) -> Path:
        fitted = self._fitted(part)
        return fitted.path({}, fitted.terms.posterior.state.coef[None])

    def without_each(self, part: Part, sets: Sequence[Indices]) -> Path:
        """The fit, and then a point without each set of columns."""
        fitted = self._fitted(part)
        firsts = np.array([each.columns[0] for each in fitted.inputs])
        coef = [
            fitted.terms.without(set(np.isin(firsts, out).nonzero()[0].tolist()))
            for out in [firsts[:0], *sets]
        ]
        return fitted.path({"set": np.arange(len(coef))}, np.array(coef))

    def is_slow(self, sample: Sample, n_fits: int) -> str:
        """Each outer fold's passes add up products of every two entries of every row."""
        rows = sample.rows
        entries = rows.row_width * max(rows.n_classes - 1, 1) + 10  # which stands for the rest of the work
        most = max(int(MOST_PRODUCTS / (entries**2 * np.sqrt(2 * n_fits))), SAMPLE_ROWS) + 1
        return f"over {most - 1:,} rows of {rows.n_columns:,} columns" * (rows.count_up_to(most) == most)

    def rough(self, chosen: Path, n_rows: int) -> Method:
        """Among many inputs, the search for pairs takes most of the time."""
        assert isinstance(chosen, AdditivePath)
        has_pairs = any(term.kind == "pair" for term in chosen.terms)
        return self if has_pairs and len(chosen.inputs) <= FEW_INPUTS else replace(self, interactions=0)

    def degrees_of_freedom(self, part: Part, path: Path) -> Vector:
        assert isinstance(path, AdditivePath)
        return np.array([sum(term.df for term in path.terms) + max(part.rows.n_classes - 1.0, 0.0)])


@parameters
class AdditiveRegressorMethod(AdditiveMethod, FamilyMethod):
    family: str = AUTOMATIC

    title = "Additive model"
    record = AdditiveRegressorFit

    def check(self) -> None:
        super().check()
        if self.estimates_shape:
            raise InputError(
                "An additive model does not estimate the negative binomial's shape. Give it, or use "
                "family='poisson', whose dispersion is estimated."
            )
        if self.link and LINKS[self.link].power and self.distribution != Gaussian():
            raise InputError(f"With the {self.link} link some curves give no valid mean. Use link='log'.")

    def suited_to(self, rows: Rows) -> Self:
        """The link is chosen in each training set, unless an offset already has a scale."""
        return self if self.family == AUTOMATIC and not rows.has_offsets else super().suited_to(rows)

    def families(self, rows: Rows, sample: Block) -> list[Family]:
        """Poisson's variance suits any response with the log link, since the dispersion is estimated."""
        if self.family != AUTOMATIC:
            return [self.distribution]
        return [Gaussian(), *[Poisson()] * bool(Support.of(MemoryRows(rows.layout, sample)).suitable())]

    def rough(self, chosen: Path, n_rows: int) -> Method:
        family = Gaussian.name if getattr(chosen, "link", "") == "identity" else Poisson.name
        method = replace(self, family=family) if self.family == AUTOMATIC else self
        return AdditiveMethod.rough(method, chosen, n_rows)


@parameters
class AdditiveClassifierMethod(AdditiveMethod, ClassifierMethod):
    title = "Additive logistic model"
    record = AdditiveClassifierFit

    def families(self, rows: Rows, sample: Block) -> list[Family]:
        return [family_of_classes(rows.n_classes)]


def _sampled(
    inputs: Sequence[Input], subsets: Sequence[Subset | None], share: float, block: Block
) -> list[Block]:
    """Of each training set, with the inputs' values as columns. It depends on the rows' numbers alone."""
    is_taken, found = (np.arange(block.start, block.start + len(block)) * _GOLDEN) % 1 < share, []
    for subset in subsets:
        members = np.arange(len(block)) if subset is None else subset.among(block.members(subset.cells))
        rows = block.take(np.sort(members[is_taken[members]]))
        with np.errstate(invalid="ignore"):
            found.append(replace(rows, X=values_of(inputs, rows.X).T))
    return found


def _weight_scale(sample: Block) -> float:
    """By which the weights come to add up to the number of independent observations.

    Equal rows arise by chance only where rows often share their inputs and differ in the response. Elsewhere
    they are copies, or a weight is the precision of a mean, and counting each would hide the noise.
    """
    weights, inputs = (
        sample.row_weights,
        hash_pandas_object(pd.DataFrame(sample.X + 0.0), index=False).to_numpy(),
    )
    rows, distinct = pd.factorize(inputs ^ hash_array(sample.y[:, 0] + 0.0))
    if len(pd.unique(inputs)) > MOSTLY_ALONE * len(distinct):
        weights = np.bincount(rows, weights)
    elif (weights == weights.round()).all() and weights.min() <= MOST_LEAST_COUNT:
        return 1.0
    shares = weights / weights.sum()
    return float(1 / (shares @ weights))  # which gives Kish's effective size


def _is_finite(block: Block) -> bool:
    X = block.X
    return (
        X.is_finite()
        if isinstance(X, Coded)
        else bool(np.isfinite(X if isinstance(X, np.ndarray) else X.data).all())
    )


def _check_all(rows: Rows) -> None:
    if not all(rows.collect(_is_finite, coded=True)):
        rows.refuse_values()


def _check_values(sample: Block, rows: Rows) -> None:
    """Only the response is ever squared, so a column may have any finite values."""
    if not np.isfinite(sample.X).all():
        rows.refuse_values()
    size = np.abs(sample.y).max()
    if size > LARGEST_SIZE or 0 < size < 1 / LARGEST_SIZE:
        rows.check_sizes(np.append(np.ones(rows.n_columns), size), np.ones(rows.n_columns + 1, dtype=bool))


def _reported(family: Family, n_classes: int) -> tuple[Matrix, Vector]:
    """From the coefficients' rows to the model's functions; and what a class without rows adds to those."""
    contrasts = class_contrasts(family)[:, : family.n_functions]
    if not isinstance(family, Multinomial) or len(present := family.classes) == n_classes:
        return contrasts, np.zeros(len(contrasts))
    every, absent = np.zeros((n_classes, family.n_functions)), np.full(n_classes, ABSENT)
    every[present[-len(contrasts) :]], absent[present] = contrasts, 0.0
    return (every, absent) if n_classes > 2 else (every[1:], np.diff(absent))

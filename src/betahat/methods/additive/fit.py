"""What a fitted additive model tells: its terms, and each one's part in a prediction."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from betahat.core.arrays import Matrix, Vector
from betahat.core.errors import check_choice, counted, unknown
from betahat.core.wording import number
from betahat.data.new_rows import row_labels
from betahat.data.table import Given
from betahat.families.links import LINKS
from betahat.methods.classification.base import ClassificationFit
from betahat.methods.fit import Fit
from betahat.methods.regression.base import RegressionFit
from betahat.solvers.additive.margins import Margin
from betahat.solvers.additive.model import AdditivePath, Term


def are_years(knots: Vector) -> bool:
    """Whether they may be, and so are better written without a comma."""
    return bool(knots[0] > 1000 and knots[-1] < 2200)


class Slices(NamedTuple):
    """The whole effect of one input of a pair, at each knot or cell of the other."""

    along: Margin
    by: Margin
    effects: Matrix  # functions x the knots or cells of `along` x those of `by`
    std_errors: Matrix  # roughly: as if the errors of the pair and of the input's own term were independent
    mass: Matrix  # the share of the rows in each of those cells; zero at a knot that the pair lacks


def _interpolation(knots: Vector, at: Vector) -> Matrix:
    """The matrix that takes a table over some knots to its values at others."""
    return np.array([np.interp(at, knots, unit) for unit in np.eye(len(knots))]).T


class AdditiveFit(Fit):
    chosen: AdditivePath

    REST = "(the rest)"  # the cell of a pair that a factor's rarer levels share

    @property
    def ranked_terms(self) -> dict[str, Term]:
        """By name, the most important first."""
        ranked = sorted(self.chosen.terms, key=lambda term: -term.importance)
        return {self.chosen.name_of(term): term for term in ranked}

    def term(self, name: str) -> Term:
        """A pair may be named in either order."""
        terms = self.ranked_terms
        for known, term in terms.items():
            if name in (known, self.chosen.name_of(term, reverse=True)):
                return term
        raise unknown("term", name, list(terms))

    @property
    def terms(self) -> "pd.DataFrame":
        """Each term's `kind`, effective degrees of freedom `df`, and `importance`, by which they are sorted.

        That is the standard deviation of its contribution over the training rows, on the scale of the link.
        The kind is "line", "curve", "factor" or "pair"; or "flat", where the data show no effect.
        """
        terms = self.ranked_terms
        columns = {
            name: [getattr(term, name) for term in terms.values()] for name in ("kind", "df", "importance")
        }
        return pd.DataFrame(columns, pd.Index(list(terms), name="term"))

    def slices(self, pair: Term, by: str | None = None) -> Slices:
        """Unless `by` names an input, it runs along a number if there is one, or else the more important."""
        mains = {term.margins[0].input: term for term in self.chosen.terms if len(term.margins) == 1}
        names = [self.chosen.inputs[margin.input].name for margin in pair.margins]
        ranks = [
            (not self.is_discrete(m), getattr(mains.get(m.input), "importance", 0)) for m in pair.margins
        ]
        if by is not None:
            check_choice("by", by, names)
        along, other = pair.margins
        tables = np.array([pair.table[0], pair.std_errors]).reshape(2, -1, len(along.mass), len(other.mass))
        mass = pair.mass.reshape(tables.shape[2:])
        if by == names[0] or (by is None and ranks[0] < ranks[1]):
            along, other, tables, mass = other, along, tables.swapaxes(2, 3), mass.T
        if (main := mains.get(along.input)) is None:
            return Slices(along, other, tables[0], tables[1], mass)
        (own,), alone = main.margins, np.array([main.table[0], main.std_errors])
        if along.knots is not None and own.knots is not None:
            knots = np.union1d(along.knots, own.knots)
            mass = (knots[:, None] == along.knots) @ mass
            to_all = _interpolation(own.knots, knots)
            tables, alone = _interpolation(along.knots, knots) @ tables, alone @ to_all.T
            along = Margin(
                along.input, np.bincount(knots.searchsorted(own.knots), own.mass, len(knots)), knots
            )
        else:
            assert along.cells is not None
            shares = (along.cells[:, None] == np.arange(len(along.mass))) * own.mass[:, None]
            alone = alone @ (shares / np.maximum(along.mass, 1e-300))
        errors = np.hypot(tables[1], alone[1, ..., None])
        return Slices(along, other, tables[0] + alone[0, ..., None], errors, mass)

    @staticmethod
    def is_discrete(margin: Margin) -> bool:
        """Whether it is of levels, or of a number with only two values."""
        return margin.knots is None or len(margin.knots) == 2

    def cell_names(self, margin: Margin) -> list[str]:
        """Of its levels, or else its knots in words."""
        source = self.chosen.inputs[margin.input]
        if margin.knots is not None:
            if source.is_time or source.period:
                return [source.value_name(knot) for knot in margin.knots.tolist()]
            # Enough digits to tell apart knots that lie close together, as latitudes do.
            digits = 3 + int(np.log10(max(np.abs(margin.knots).max() / np.ptp(margin.knots), 1.0)))
            names = [number(knot, digits) for knot in margin.knots.tolist()]
            return [name.replace(",", "") for name in names] if are_years(margin.knots) else names
        if margin.cells is None:
            return list(source.levels)
        members = [(margin.cells == cell).nonzero()[0] for cell in range(len(margin.mass))]
        return [source.levels[own[0]] if len(own) == 1 else self.REST for own in members]

    def _parts(self, X: Given) -> tuple[Matrix, list[str]]:
        chosen, order = self.chosen, list(self.ranked_terms)
        names = ["Intercept", *map(chosen.name_of, chosen.terms), *["offset"] * bool(self.schema.offsets)]
        places = [0, *(1 + names[1:].index(name) for name in order), *range(1 + len(order), len(names))]
        return self.ask(X, "contributions")[..., places], [names[place] for place in places]

    @property
    def setting(self) -> str:
        n_pairs = sum(term.kind == "pair" for term in self.chosen.terms)
        return f"{self.link} link, " * (self.link == "log") + counted(n_pairs, "pair")

    def summary_table(self) -> "pd.DataFrame":
        table = self.terms
        return table[table["kind"] != "flat"] if len(table) > 30 else table

    def facts(self) -> list[str]:
        kinds = self.terms["kind"].value_counts()
        counts = [
            counted(int(kinds[kind]), kind) for kind in ("curve", "line", "factor", "pair") if kind in kinds
        ]
        counts += [f"{kinds['flat']:,} without effect"] if "flat" in kinds else []
        return [
            *super().facts(),
            f"Terms: {', '.join(counts) or 'none'}",
            f"Importance is a standard deviation of {self.scale}",
        ]

    @property
    def scale(self) -> str:
        """What the terms add up to, in words."""
        raise NotImplementedError


class AdditiveRegressorFit(AdditiveFit, RegressionFit):
    @property
    def family(self) -> str:
        """The name of the family. For "auto" it is "gaussian", or with the log link "poisson"."""
        given = str(getattr(self.method, "family", "auto"))
        return given if given != "auto" else "poisson" if self.link == "log" else "gaussian"

    @property
    def intercept(self) -> float:
        """The mean of the terms' sum over the training rows, on the scale of the link."""
        return float(self.chosen.intercept[0, 0])

    @property
    def scale(self) -> str:
        name = "the share" if self.schema.is_binomial else self.schema.response_names[0]
        return name if self.link == "identity" else f"the {self.link} of {name}"

    def facts(self) -> list[str]:
        how = ", so the terms multiply" * (self.link == "log")
        return [f"Link: {self.link}{how}. Intercept: {number(self.intercept)}", *super().facts()]

    def contributions(self, X: Given, scale: str = "response") -> "pd.DataFrame":
        """Each row's prediction, split into the intercept and a part for each term. The parts add up to it.

        With `scale="link"` they are the terms' own values, which add up to the link of the prediction. With
        another link than the identity, "response" shares out the prediction's distance from the intercept's
        in proportion to those.
        """
        check_choice("scale", scale, ("response", "link"))
        (parts, names), mean = self._parts(X), LINKS[self.link].mean
        parts = parts[:, 0]
        if scale == "response" and self.link != "identity":
            base, change = parts[:, 0].copy(), parts[:, 1:].sum(axis=1)
            change = np.where(np.abs(change) < 1e-8, 1e-8, change)
            parts *= ((mean(base + change) - mean(base)) / change)[:, None]
            parts[:, 0] = mean(base)
        return pd.DataFrame(parts, row_labels(X), pd.Index(names, name="term"))


class AdditiveClassifierFit(AdditiveFit, ClassificationFit):
    @property
    def intercept(self) -> Vector:
        """The mean of `decision_function` over the training rows, apart from any offset."""
        return np.asarray(self.chosen.intercept[0])

    @property
    def scale(self) -> str:
        names = self.schema.sorted_class_names
        return f"the log odds of {names[1]}" if len(names) == 2 else "the classes' scores"

    def decision_function(self, X: Given) -> Matrix:
        """The log odds of the second of two `classes_`; for more, their scores, which add up to zero."""
        return self.ask(X, "scores")[:, 0]

    def contributions(self, X: Given) -> "pd.DataFrame":
        """Each row's `decision_function`, split into the intercept and terms; with many classes, by class."""
        parts, names = self._parts(X)
        columns = pd.Index(names, name="term")
        if parts.shape[1] > 1:
            columns = pd.MultiIndex.from_product([self.classes, names], names=["class", "term"])
        return pd.DataFrame(parts.reshape(len(parts), len(columns)), row_labels(X), columns)

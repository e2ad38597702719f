"""From the counts of a factor's levels to its columns: which are pooled, their order, and contrasts."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from betahat.core.arrays import Vector
from betahat.core.errors import InputError, listing, warn
from betahat.data.encoding.variables import Special, Values, Variable
from betahat.data.formula.terms import Factor
from betahat.data.formula.transforms import Categories, Treatment
from betahat.data.limits import MOST_CLASSES, MOST_CONTRAST_LEVELS, MOST_LEVELS, MOST_POLYNOMIAL_LEVELS
from betahat.data.table import folded, level_name, shown


def coded(
    variable: Variable, choice: Categories, counts: dict[Hashable, Vector], least_rows: int, fills: bool
) -> Variable:
    """`counts` has the rows and the weight of each level, the gaps among them."""
    if not counts:
        raise InputError(f"{variable.text} is undefined in every row.")
    levels = in_order(variable.text, list(counts), choice)
    coding = Treatment() if choice.contrast is None else choice.contrast
    reference = reference_of(variable.text, levels, choice)
    rare = [level for level in levels if counts[level][0] < least_rows and level != reference]
    if len(rare) > 1:
        counts = counts | {Special.POOLED: np.sum([counts[level] for level in rare], axis=0)}
        common = [level for level in levels if counts[level][0] >= least_rows or level == reference]
        levels = [*common, Special.POOLED]
        pools_new = bool(counts[Special.POOLED][0] >= least_rows)
        variable = replace(variable, pooled=tuple(rare), pools_new=pools_new)
    check_levels(variable.factor, len(levels), MOST_LEVELS)
    spellings = Counter(map(folded, levels))
    if not variable.keep_case and (alike := [repr(x) for x in levels if spellings[folded(x)] > 1]):
        warn(
            f"{shown(variable.text)} has levels that differ only in case or padding: {listing(alike)}. "
            "They are kept apart."
        )
    weights, names = np.array([counts[level][1] for level in levels]), list(map(level_name, levels))
    variable = replace(variable, levels=tuple(levels), shares=weights / weights.sum() if fills else None)
    if not isinstance(coding, Treatment):
        return _with_contrasts(variable, coding, names)
    place = 0 if reference is None else levels.index(reference)
    suffixes = tuple(f"[T.{name}]" for name in names[:place] + names[place + 1 :])
    return replace(variable, reference=place, suffixes=suffixes)


def check_levels(factor: Factor, count: int, limit: int) -> None:
    if count > limit:
        owner = "a response of classes" if limit == MOST_CLASSES else "a factor"
        raise InputError(
            f"{shown(factor.text)} has more than {limit:,} different values, the limit for {owner}. "
            "Drop it, or group its values."
            + " OLS can also absorb it, after a bar: y ~ x | name."
            * (limit != MOST_CLASSES)
        )


def as_classes(variable: Variable, values: Values | None, found: list[Hashable]) -> Variable:
    """A response. Its classes are sorted, and its reference is the one asked for, or else its own first."""
    choice = values if isinstance(values, Categories) else Categories(np.zeros(0))
    if not isinstance(choice.contrast, Treatment | None):
        raise InputError(f"A response takes no coding, so {variable.text} can have only ref= or levels=.")
    found = in_order(variable.text, found, choice)
    reference = reference_of(variable.text, found, choice)
    # Even a categorical's are sorted, since scikit-learn's scorers take the columns of probabilities to be.
    classes = tuple(sorted(found, key=lambda level: (isinstance(level, str), level)))
    place = classes.index(found[0] if reference is None else reference)
    return replace(variable, levels=classes, reference=place)


def in_order(text: str, levels: list[Hashable], choice: Categories) -> list[Hashable]:
    """As the formula lists them, if it does."""
    if choice.levels is None:
        return levels
    names = [level_name(level) for level in levels if level is not Special.GAP]
    order = {_as_written(level, names): place for place, level in enumerate(choice.levels)}
    if unlisted := [name for name in names if name not in order]:
        raise InputError(f"{text} leaves out levels that occur: {listing(unlisted)}.")
    return sorted(levels, key=lambda level: order.get(level_name(level), len(order)))


def reference_of(text: str, levels: list[Hashable], choice: Categories) -> Hashable:
    """The level that the formula makes the reference, or None."""
    if not isinstance(choice.contrast, Treatment) or choice.contrast.reference is None:
        return None
    names = list(map(level_name, levels))
    if (name := _as_written(choice.contrast.reference, names)) not in names:
        raise InputError(f"{text} names a reference level that is not among {listing(names)}.")
    return levels[names.index(name)]


def _as_written(level: object, names: list[str]) -> str:
    """The name of a level that a formula gives. A column of truth values has the levels 0 and 1."""
    return level_name(int(level) if isinstance(level, bool) and str(level) not in names else level)


def _with_contrasts(variable: Variable, coding: object, names: list[str]) -> Variable:
    if not (hasattr(coding, "get_coding_matrix") and hasattr(coding, "get_factor_format")):
        raise InputError(
            f"In {variable.text}, the second argument must be a coding such as contr.sum, or ref='level'."
        )
    most = MOST_POLYNOMIAL_LEVELS if hasattr(coding, "scores") else MOST_CONTRAST_LEVELS
    if len(names) > most:
        raise InputError(
            f"{variable.text} has {len(names):,} levels, and the limit for that coding is {most:,}. "
            "Use the default coding."
        )
    if len(names) == 1:
        return replace(variable, suffixes=())
    try:
        with np.errstate(all="raise"):
            form, matrix = coding.get_factor_format(names), coding.get_coding_matrix(names)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"Cannot code {variable.text}: {str(error).rstrip('.')}.") from error
    suffixes = tuple(form.format(name="", field=field) for field in matrix.columns)
    return replace(variable, contrasts=matrix.to_numpy(np.float64), suffixes=suffixes)

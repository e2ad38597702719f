"""Fitting an additive model: main effects, then the link, then pairs, each with its penalties.

All the choices are made on a sample in memory, which up to some thousands of rows is all of them. Beyond
that, the penalties and coefficients are then found again in passes over every row.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from betahat.core.arrays import Matrix, Vector, column_squares, ratio, slices
from betahat.core.qr import invert_upper
from betahat.core.threads import checkpoint, parallel_map
from betahat.families.distribution import Distribution
from betahat.families.family import Family, NullModel
from betahat.families.gaussian import Gaussian
from betahat.sample.passes import Iteration
from betahat.sample.rows import Block, Result, add_up
from betahat.solvers.additive.components import Basis, Component
from betahat.solvers.additive.likelihood import Expansion, PenalisedLikelihood, class_contrasts
from betahat.solvers.additive.margins import Input
from betahat.solvers.additive.pairs import PairSearch, admitted
from betahat.solvers.additive.penalties import Quadratic, State, freedom_of, improved
from betahat.solvers.glm.newton import Outcome, Solution, newton
from betahat.solvers.glm.null import null_model

PASSES, LATER_PASSES = 3, 2  # new quadratics for the main effects, and after each round of pairs
STEPS = 3  # of the penalties, on each quadratic
LOOSE, TIGHT = 0.3, 1e-3  # of Newton's last step, while penalties change and at the end
# For each component, by the curvature.
FIRST_PENALTIES = {"line": 0.3, "factor": 0.3, "curve": 1.0, "pair": 3.0}
PAIR_ROUNDS, PAIRS_A_ROUND, MOST_COEFFICIENTS = 4, 10, 2000
ROWS_A_PAIR = 40  # with fewer, a pair can pass through every row
PRICES = {"line": 0.0, "factor": 0.0, "curve": 1.0}  # log Bayes factors
PAIR_PRICE = 0.35  # times the logarithm of the number of pairs
FIRST_PAIR = 1.0  # beyond the whole of that logarithm, where hardly a line has bent
SKEWED = 1.0
WILD = 3.0  # deviations of the noise, at which a residual is clipped in the search for pairs
REACH = 0.4  # the largest prior deviation of a new pair's cell, as a share of the fit's own
WORTH_THREADS = 500_000


class Request(NamedTuple):
    inputs: Sequence[Input]
    families: Sequence[Family]  # one; or the Gaussian, and then another with the log link
    named_pairs: Sequence[tuple[int, int]]
    most_pairs: float  # beyond those


@dataclass(frozen=True)
class Posterior:
    """The fit, with a root of the covariance of its coefficients for a dispersion of one."""

    state: State
    null: NullModel
    root: Matrix
    dispersion: float
    converged: bool

    @property
    def family(self) -> Family:
        return self.null.family

    @property
    def origin(self) -> Vector:
        """The null model's intercepts, from which the state's are counted."""
        scores = self.null.scores
        return scores if len(scores) < 2 else np.append(0.0, scores) @ class_contrasts(self.family)


@dataclass(frozen=True)
class SampleFit:
    posterior: Posterior
    main_effects: list[Component]  # all that were tried
    basis: Basis
    family: Family  # as it was asked for, with any class that the sample lacks


def fit_sample(request: Request, sample: Block, is_final: bool) -> SampleFit:
    """The sample's `X` is the inputs' values, as rows x inputs. If it `is_final`, no more rows follow."""
    basis = Basis(request.inputs, np.ascontiguousarray(sample.X.T), sample.row_weights, is_final)
    rows, mains = _SampleRows(basis, sample), basis.main_effects(request.families[0].n_functions)
    named = [pair for places in request.named_pairs if (pair := basis.pair(*places))]
    nulls = [rows.run(null_model(family, True, sample.offsets is not None)) for family in request.families]
    states = [_with(_empty(null), null, mains + named) for null in nulls]
    null, family = nulls[0], request.families[0]
    if not null.family.n_functions or not _varies(null):
        posterior = Posterior(_empty(null), null, np.zeros((len(null.scores),) * 2), 0.0, True)
        return SampleFit(posterior, mains, basis, family)
    if not is_final and not request.most_pairs and list(request.families) == [Gaussian()]:
        return SampleFit(Posterior(states[0], null, np.zeros((0, 0)), 1.0, True), mains, basis, family)
    models = [
        rows.run(_settled(null, each, rows.enter, PRICES, PASSES))
        for null, each in zip(nulls, states, strict=True)
    ]
    choice = _better_link(rows, nulls, models) if nulls[1:] else 0
    model = (
        _with_pairs(rows, nulls[choice], models[choice], request) if request.most_pairs else models[choice]
    )
    posterior = rows.run(_concluded(nulls[choice], model, rows.enter))
    return SampleFit(posterior, mains, basis, request.families[choice])


def fit_all(found: SampleFit, scale: float, has_offsets: bool) -> Iteration[Posterior]:
    """On every row, whose weights are multiplied by `scale`. Each main effect gets another chance."""
    known, start = found.posterior, found.posterior.state
    null = yield from null_model(found.family, True, has_offsets)
    null = replace(null, weight=null.weight * scale, loss=null.loss * scale)
    if not null.family.n_functions or not _varies(null):
        return known
    if null.family.n_functions != len(start.coef):  # a class was too rare for the sample
        start = _with(_empty(null), null, start.components)
    state = _with(start, null, [each for each in found.main_effects if each not in start.components])
    terms = list(dict.fromkeys(each.margins for each in state.components))
    state = _reordered(
        state, [k for margins in terms for k, c in enumerate(state.components) if c.margins == margins]
    )
    inputs = found.basis.inputs

    def enter(null: NullModel, state: State) -> PenalisedLikelihood:
        terms = list(dict.fromkeys(each.margins for each in state.components))
        return PenalisedLikelihood.of(null, state.components, state.ridges, Expansion(inputs, terms, scale))

    model = yield from _settled(null, state, enter, PRICES, PASSES)
    return (yield from _concluded(null, model, enter))


Entrance = Callable[[NullModel, State], PenalisedLikelihood]


class _SampleRows:
    """The sample, with the columns of whichever state was last entered."""

    def __init__(self, basis: Basis, sample: Block) -> None:
        self.basis, self.block, self.components = basis, sample.without_columns(), list[Component]()

    def enter(self, null: NullModel, state: State) -> PenalisedLikelihood:
        if state.components != self.components:
            columns = np.hstack([self.block.X[:, :0], *map(self.basis.columns, state.components)])
            self.block, self.components = replace(self.block, X=columns), state.components
        return PenalisedLikelihood.of(null, state.components, state.ridges, None)

    def run(self, iteration: Iteration[Result]) -> Result:
        """In two halves, whatever the number of threads, so that the sums are the same."""
        try:
            question = next(iteration)
            while True:
                checkpoint()
                block, n_rows = self.block, len(self.block)
                work = n_rows * block.X.shape[1] ** 2 // 50
                halves = map(block.take, slices(n_rows, -(-n_rows // 2))) if work > WORTH_THREADS else [block]
                question = iteration.send(add_up(parallel_map(question, list(halves), work)))
        except StopIteration as end:
            return cast(Result, end.value)

    def scores(self, null: NullModel, state: State) -> Matrix:
        return self.enter(null, state).scores(state.coef, self.block)


def _varies(null: NullModel) -> bool:
    return bool(null.loss > 1e-28 * null.weight * null.scale)


def _empty(null: NullModel) -> State:
    return State([], np.zeros(0), np.zeros((null.family.n_functions, 1)))


def _with(state: State, null: NullModel, components: list[Component]) -> State:
    each = null.scale / null.unit**2 * (len(state.components) + len(components))
    return state.joined(components, np.array([FIRST_PENALTIES[new.kind] * each for new in components]))


def _reordered(state: State, order: list[int]) -> State:
    columns = np.concatenate([[0], *((state.owners == k).nonzero()[0] for k in order)]).astype(np.intp)
    return State([state.components[k] for k in order], state.penalties[order], state.coef[:, columns])


def _minimum(
    likelihood: PenalisedLikelihood, state: State, tolerance: float, guess: Solution | None = None
) -> Iteration[tuple[Quadratic, bool]]:
    """With the noise there. Where that is uneven, a component is judged against the rows that it moves."""
    is_quadratic, n = likelihood.family == Gaussian(), likelihood.null.weight
    found = yield from newton(
        likelihood, state.coef, guess, np.inf if is_quadratic else tolerance, may_stall=False
    )
    step, state = (found.coef - state.coef).ravel(), replace(state, coef=found.coef)
    model, converged = Quadratic.about(state, found.hessian, n), found.outcome is Outcome.CONVERGED
    if not isinstance(likelihood.family, Distribution):
        return model, converged
    if is_quadratic and likelihood.expansion:  # which saves a pass
        squares = 2 * found.loss - step @ found.hessian @ step - (state.ridges * state.coef**2).sum()
        return model.with_pearson(squares), converged
    pearson, *by_column = yield from likelihood.noise(state.coef)
    if len(by_column[0]) and pearson:
        squares, information = (state.by_component(np.append(0.0, each)) for each in by_column)
        excess = np.clip(ratio(squares, information * (pearson / n), 1.0), 1e-2, 1e2)
        excess = np.maximum(excess, [each.least_excess for each in state.components])
        model = replace(model, excess=dict(zip(state.components, excess.tolist(), strict=True)))
    return model.with_pearson(float(pearson)), converged


def _settled(
    null: NullModel, state: State, enter: Entrance, prices: Mapping[str, float], n_passes: int
) -> Iteration[Quadratic]:
    """Newton's steps and the penalties' take turns. One quadratic serves least squares, or very many rows."""
    model, _ = yield from _minimum(likelihood := enter(null, state), state, LOOSE)
    for turn in range(n_passes):
        if turn and null.family != Gaussian() and not likelihood.expansion:
            model, _ = yield from _minimum(enter(null, state), state, LOOSE)
        model = improved(model, STEPS, prices if turn == max(n_passes - 2, 0) else None)
        state = model.state
    return model


def _concluded(null: NullModel, model: Quadratic, enter: Entrance) -> Iteration[Posterior]:
    converged = True
    if null.family != Gaussian():
        likelihood = enter(null, model.state)
        guess = Solution(likelihood, model.state.coef, 0.0, model.hessian(), Outcome.CONVERGED)
        model, converged = yield from _minimum(likelihood, model.state, TIGHT, guess)
    root = invert_upper(model.factor())
    return Posterior(
        model.state, null, root, model.dispersion(freedom_of(model.state, root).sum()), converged
    )


def _better_link(rows: _SampleRows, nulls: list[NullModel], models: list[Quadratic]) -> int:
    """By approximate leave-one-out error. Within a standard error, the log link is for a skewed response.

    If that is also positive, and the identity link fits a negative mean, the errors have no say.
    """
    y, weights, errors, is_negative = rows.block.y[:, 0], rows.block.row_weights, [], False
    for null, model in zip(nulls, models, strict=True):
        family = null.family
        assert isinstance(family, Distribution)
        (scores,), root = rows.scores(null, model.state), invert_upper(model.factor())
        leverage = family.expected_curvature(scores) * column_squares((rows.block.X @ root[1:] + root[0]).T)
        errors.append(((y - family.mean(scores)) / y.max() / np.maximum(1 - leverage, 0.1)) ** 2)
        is_negative |= bool((family.mean(scores) < 0).any())
    shares, gains = weights / weights.sum(), errors[0] - errors[1]
    gain, centred = shares @ gains, (y - shares @ y) / y.max()
    margin = np.sqrt(shares @ (gains - gain) ** 2 / weights.sum())
    is_skewed = shares @ centred**3 > SKEWED * (shares @ centred**2) ** 1.5
    if is_skewed and is_negative and y.min() > 0:
        return 1
    return int(gain > (-margin if is_skewed or is_negative else margin))


def _with_pairs(rows: _SampleRows, null: NullModel, model: Quadratic, request: Request) -> Quadratic:
    basis, family, state = rows.basis, null.family, model.state
    sizes, squares = np.zeros(len(basis.inputs)), state.by_component(state.coef**2)
    np.add.at(sizes, [each.margins[0].input for each in state.components], squares)
    candidates = [
        place for place in np.argsort(-sizes, kind="stable").tolist() if not basis.inputs[place].is_straight
    ]
    search, tried = PairSearch(basis, candidates), set(request.named_pairs)
    prices = PRICES | {"pair": PAIR_PRICE * np.log(max(search.n_pairs, 1))}
    is_straight = sum(each.kind == "curve" for each in state.components) < 2
    first_price = np.log(max(search.n_pairs, 1)) + FIRST_PAIR if is_straight else prices["pair"]
    for _ in range(PAIR_ROUNDS):
        room = min(request.most_pairs, null.weight / ROWS_A_PAIR + 1e-6) - sum(
            each.kind == "pair" and not each.is_named for each in state.components
        )
        scores = rows.scores(null, state)
        spread = max(np.sqrt(np.cov(scores, aweights=rows.block.row_weights, ddof=0).max()), null.unit / 2)
        fitted = family.evaluate(scores, family.targets(rows.block.y[:, 0]))
        residuals, weights = fitted.residuals, rows.block.row_weights
        noise, dispersion = (
            np.array([column_squares(residuals), sum(each for _, each in family.information(fitted))]),
            1.0,
        )
        if isinstance(family, Distribution):
            dispersion = max(weights @ ratio(*noise) / max(null.weight - model.freedom - 1, 1.0), 1e-300)
            limit = WILD * np.sqrt(dispersion * noise[1])
            residuals = residuals.clip(-limit, limit)
        chosen = search.strongest(residuals, rows.block.row_weights, tried, int(min(room, PAIRS_A_ROUND)))
        new = _within(
            filter(None, (basis.pair(*places, noise) for places in chosen)),
            min(MOST_COEFFICIENTS, int(4 * null.weight + 0.5)) // len(state.coef) - len(state.owners),
        )
        if not new:
            break
        tried |= {(each.margins[0].input, each.margins[1].input) for each in new}
        n_old, joined = len(state.components), state.joined(new, np.zeros(len(new)))
        _, gradient, hessian, _ = rows.run(rows.enter(null, joined).derivatives(joined.coef, True))
        excess = np.ones(len(joined.components))
        if isinstance(family, Distribution):
            excess = np.array([max(each.least_excess, 0.01) for each in joined.components])
            change = weights * (residuals - fitted.residuals)[0]
            gradient = gradient + np.append(change.sum(), change @ rows.block.X)
        joined = admitted(
            joined,
            n_old,
            hessian,
            gradient,
            dispersion * excess,
            (first_price, prices["pair"]),
            dispersion / (REACH * spread) ** 2,
        )
        if len(joined.components) == n_old:
            break
        model = rows.run(_settled(null, joined, rows.enter, prices, LATER_PASSES))
        state, first_price = model.state, prices["pair"]
    return model


def _within(components: Iterable[Component], room: int) -> list[Component]:
    """The first of them, up to so many columns."""
    return [each for each in components if (room := room - each.width) >= 0]

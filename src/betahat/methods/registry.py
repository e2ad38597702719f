"""Every method: its names, its task, what it needs, and what it costs. Its code is imported on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, sqrt
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from betahat.core.errors import InputError, unknown

if TYPE_CHECKING:
    from betahat.methods.base import Method

NUMBER, CLASSES, NOTHING = "regression", "classification", "transformation"
SLOWEST_LASSO = 1e13  # operations, beyond which it gives way to the unpenalised fit, if that is quick


class Size(NamedTuple):
    """Of a comparison."""

    n: int
    p: int
    contrasts: int  # one less than the classes; for a number, 1
    n_fits: int
    width: int  # the values that hold a row: fewer than the columns, where factors are carried as codes
    is_screened: bool  # whether the lasso works on sparse rows, and needs no moments
    classifies: bool

    @property
    def factorisation(self) -> float:
        return float(min(self.n, self.p)) ** 3

    @property
    def _cube(self) -> float:
        return float(self.p) ** 3 * (self.p < self.n)

    @property
    def lasso(self) -> float:
        """The cost of the method that can run however many columns there are."""
        if self.classifies:
            return self.n_fits * self.n * (5e5 * self.width if self.is_screened else 2e4 * self.p)
        return self.n_fits * (
            1.4e5 * (self.n * self.width + 70 * self.p) if self.is_screened else 64 * self._cube
        )

    def beyond_lasso(self, per_cube: float) -> float:
        """How far factorising every training set's moments would outlast that."""
        return self.n_fits * per_cube * self._cube - min(self.lasso, SLOWEST_LASSO)

    @property
    def class_scores(self) -> float:
        """Over all the fits. A few classes cost no more than the search or the fit itself."""
        return float(self.n_fits * self.n * max(self.contrasts - 9, 0))


def _newton(s: Size) -> float:
    """A large factor nearly always has a level of one class, and then Newton's method takes many steps."""
    plain = 110.0 * (s.p * s.contrasts + 60 * (s.contrasts - 1)) ** 2 * (min(s.n, 5000) + s.p * s.contrasts)
    return max(plain, s.beyond_lasso(400.0 * s.contrasts**3) * (s.width < s.p))


def _search(s: Size) -> float:
    return max(25.0 * s.n**2 * (s.p + 30), 6e4 * s.class_scores)


def _regularised(s: Size) -> float:
    plain = 50 * s.contrasts * s.factorisation * s.n_fits + 8e4 * s.class_scores
    return max(plain, s.beyond_lasso((325.0 + 18 * s.n / max(s.p, 1)) * (s.contrasts + 1)))


def _penalised(s: Size) -> float:
    """With hundreds of rows to a column, a penalty changes little."""
    is_needless = s.n > 100 * s.p and s.p <= 500 and s.lasso * s.contrasts > SLOWEST_LASSO
    return inf if is_needless else 2000 * (s.p + 30) * s.class_scores


def _penalised_family(s: Size) -> float:
    """Unlike the lasso, it works on the rows."""
    return 6000.0 * s.n_fits * s.n * s.width


def _additive(s: Size) -> float:
    """Of its sample, once for each outer fold. It judges the other rows for itself."""
    columns = s.p * s.contrasts + min(20 * s.width * s.contrasts, 480) + 200 * sqrt(s.contrasts)
    return sqrt(2 * s.n_fits) * 7 * columns**2 * (min(s.n, 12_000) + 3 * columns)


def _elastic(s: Size) -> float:
    five_lassos = 4 * s.lasso if s.is_screened else s.beyond_lasso(250.0)
    return max(30 * s.factorisation * s.n_fits, five_lassos)


def _cubic(per_cube: float) -> Callable[[Size], float]:
    return lambda size: size.beyond_lasso(per_cube)


@dataclass(frozen=True)
class Entry:
    name: str  # in `compare` and the commands
    task: str
    location: "str | type[Method]"  # within betahat.methods, or the class itself
    by_default: bool = True  # whether `compare` tries it unasked
    cost: Callable[[Size], float] = lambda _: 0.0  # in operations, where it can dwarf the others'
    needs_rows: bool = False  # in memory
    if_wide: str = ""  # why it needs more rows than columns
    has_family: bool = False  # which, for a method given by name, is the one that suits the response

    @property
    def method(self) -> "type[Method]":
        where = self.location
        return resolve_name(f"betahat.methods.{where}Method") if isinstance(where, str) else where

    @property
    def presets(self) -> dict[str, str]:
        """The parameters that it has when it is given by name."""
        return {"family": "auto"} if self.has_family else {}

    @property
    def public_name(self) -> str:
        """That of its estimator, by which saved models know it."""
        name = self.location if isinstance(self.location, str) else self.location.__name__
        return name.rpartition(":")[2].removesuffix("Method")


NOT_UNIQUE = "it has no unique fit"
# fmt: off
REGISTRY = [
    Entry("ols", NUMBER, "regression.ols:OLS", cost=_cubic(9), if_wide=NOT_UNIQUE),
    Entry("ridge", NUMBER, "regression.ridge:Ridge", cost=_cubic(35)),
    Entry("lasso", NUMBER, "regression.penalized:Lasso"),
    Entry("elastic_net", NUMBER, "regression.penalized:ElasticNet", cost=_elastic),
    Entry("group_lasso", NUMBER, "regression.penalized:GroupLasso", by_default=False),
    Entry("bridge", NUMBER, "regression.penalized:Bridge", by_default=False),
    Entry("least_angle", NUMBER, "regression.least_angle:LeastAngle", by_default=False),
    Entry("best_subset", NUMBER, "regression.subsets:BestSubset", cost=_cubic(90),
          if_wide="it cannot be searched"),
    Entry("stepwise", NUMBER, "regression.subsets:Stepwise", cost=_cubic(90)),
    Entry("pcr", NUMBER, "regression.components:PCR", cost=_cubic(40)),
    Entry("pls", NUMBER, "regression.components:PLS", cost=_cubic(40)),
    Entry("glm", NUMBER, "glm.glm:GLM", cost=_newton, if_wide=NOT_UNIQUE, has_family=True),
    Entry("penalized_glm", NUMBER, "glm.penalized:PenalizedGLM", cost=_penalised_family, needs_rows=True,
          has_family=True),
    Entry("additive", NUMBER, "additive.method:AdditiveRegressor", cost=_additive),
    Entry("knn", NUMBER, "neighbours:KNNRegressor", cost=_search, needs_rows=True),
    Entry("indicator", CLASSES, "classification.indicator:IndicatorRegression", cost=_cubic(50),
          if_wide=NOT_UNIQUE),
    Entry("lda", CLASSES, "classification.discriminants:LDA", cost=_cubic(40), if_wide=NOT_UNIQUE),
    Entry("qda", CLASSES, "classification.discriminants:QDA", if_wide=NOT_UNIQUE,
          cost=lambda s: max(110 * s.contrasts * s.factorisation, s.beyond_lasso(115 * (s.contrasts + 1)))),
    Entry("rda", CLASSES, "classification.discriminants:RDA", cost=_regularised),
    Entry("logistic", CLASSES, "classification.logistic:Logistic", cost=_newton, if_wide=NOT_UNIQUE),
    Entry("penalized_logistic", CLASSES, "classification.penalized_logistic:PenalizedLogistic",
          cost=_penalised, needs_rows=True),
    Entry("additive", CLASSES, "additive.method:AdditiveClassifier", cost=_additive),
    Entry("knn", CLASSES, "neighbours:KNNClassifier", cost=_search, needs_rows=True),
    Entry("baseline", NUMBER, "baseline:Mean", by_default=False),
    Entry("baseline", CLASSES, "baseline:Prior", by_default=False),
    Entry("pca", NOTHING, "regression.pca:PCA"),
]
# fmt: on


def offered(*tasks: str) -> list[str]:
    """The names that users choose from. The baseline is only ever part of a comparison."""
    return list(dict.fromkeys(e.name for e in REGISTRY if e.task in tasks and e.name != "baseline"))


def entries(name: str) -> list[Entry]:
    """Of the predictor with this name, however it is spelt: one for each task that it has."""
    spelt = name.strip().lower().replace("-", "_")
    if not (found := [entry for entry in REGISTRY if entry.name == spelt and entry.task != NOTHING]):
        raise unknown("method", name, offered(NUMBER, CLASSES))
    return found


def classifies(name: str) -> bool | None:
    """None if it does either task."""
    first, *others = entries(name)
    return None if others else first.task == CLASSES


def entry_for(name: str, classify: bool) -> Entry:
    for entry in entries(name):
        if entry.task == (CLASSES if classify else NUMBER):
            return entry
    kinds = ("a number", "classes")
    raise InputError(
        f"{name} predicts {kinds[not classify]}, and the response is taken to be {kinds[classify]}. "
        "Choose another method, or set the task."
    )


def entry_of(method: "Method") -> Entry | None:
    return next((e for e in REGISTRY if e.public_name == method.name and e.method is type(method)), None)

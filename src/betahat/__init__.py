"""The linear methods of The Elements of Statistical Learning: fitted, tuned and compared.

Each public name is imported when first used, so that `import betahat` loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_HOMES = {
    "core.errors": ["BetahatWarning", "InputError"],
    "data.examples": ["load_example"],
    "data.files": ["scan"],
    "inference.significance": ["goodness_of_fit"],
    "models.anova": ["anova"],
    "models.components": ["PCR", "PLS"],
    "models.discriminants": ["LDA", "QDA", "RDA"],
    "models.indicator": ["IndicatorRegression"],
    "models.least_angle": ["LeastAngle"],
    "models.logistic": ["Logistic"],
    "models.neighbours": ["KNNClassifier", "KNNRegressor"],
    "models.ols": ["OLS"],
    "models.pca": ["PCA"],
    "models.penalized": ["Bridge", "ElasticNet", "GroupLasso", "Lasso"],
    "models.penalized_logistic": ["PenalizedLogistic"],
    "models.ridge": ["Ridge"],
    "models.saving": ["load"],
    "models.subsets": ["BestSubset", "Stepwise"],
    "studies.bias_variance": ["bias_variance"],
    "studies.compare": ["compare"],
    "studies.selection": ["selection_frequency", "split_tests"],
    "tuning.splits": ["Folds"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from betahat._names import *  # noqa: F403
else:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name):
        if name not in _HOME_OF:
            raise AttributeError(f"module 'betahat' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"betahat.{_HOME_OF[name]}"), name)
        return value

    def __dir__():
        return [*__all__, "__version__"]

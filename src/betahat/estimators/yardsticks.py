"""Any scikit-learn estimator as an entrant in a comparison."""

from functools import partial

from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from betahat.core.arrays import Vector
from betahat.data.table import Given
from betahat.estimators.base import Estimator
from betahat.estimators.tasks import Classifier, Regressor
from betahat.methods.candidate import Candidate
from betahat.methods.fit import Fit
from betahat.methods.yardstick import YardstickClassifierMethod, YardstickMethod, YardstickPath


class _Yardstick(Estimator):
    """It encodes a table as the comparison did, for the fitted `estimator_`."""

    @property
    def estimator_(self) -> Given:
        return fitted_estimator(self.record_)


class YardstickRegressor(_Yardstick, Regressor, method=YardstickMethod):
    pass


class YardstickClassifier(_Yardstick, Classifier, method=YardstickClassifierMethod):
    pass


def fitted_estimator(fit: Fit) -> Given:
    assert isinstance(fit.chosen, YardstickPath)
    return fit.chosen.model


def yardstick(estimator: Given, needs_probabilities: bool) -> Candidate:
    """One that has a step to pick or encode columns gets the table as it is."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.compose import ColumnTransformer
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

    readers = (ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)
    reads_table = any(isinstance(step, readers) for step in estimator.get_params().values())
    label = type(estimator[-1] if isinstance(estimator, Pipeline) else estimator).__name__
    method = YardstickClassifierMethod if is_classifier(estimator) else YardstickMethod
    is_served = hasattr(estimator, "decision_function") and not needs_probabilities
    if method.classifies and not hasattr(estimator, "predict_proba") and not is_served:
        estimator = CalibratedClassifierCV(estimator, ensemble=False)
    return Candidate(method(fitted=partial(_fitted, clone(estimator)), label=label, reads_table=reads_table))


def _fitted(estimator: Given, X: Given, y: Vector, weights: Vector | None) -> Given:
    step = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    return clone(estimator).fit(X, y, **({} if weights is None else {f"{step}sample_weight": weights}))

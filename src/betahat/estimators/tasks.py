"""What the estimators of each kind have in common."""

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from betahat.data.table import Given
from betahat.estimators.base import Estimator, attribute, forwarded
from betahat.methods.classification.base import ClassificationFit, LogOddsFit
from betahat.methods.glm.base import FamilyFit
from betahat.methods.glm.likelihood_fit import LikelihoodFit
from betahat.methods.inferential import InferenceFit
from betahat.methods.regression.base import LinearFit, RegressionFit
from betahat.methods.regression.smoothing import SmootherFit


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    predict = forwarded(RegressionFit.predict)

    def score(self, X: Given, y: Given = None, sample_weight: Given = None) -> float:
        """R-squared on the scale of the predictions, over the usable rows. It takes what `fit` takes."""
        from sklearn.metrics import r2_score

        truth, predicted, weights = self.record_.scored(X, y, sample_weight)
        return float(r2_score(truth, predicted, sample_weight=weights))


class LinearRegressor(Regressor):
    coef_ = attribute(LinearFit.coef)
    intercept_ = attribute(LinearFit.intercept)
    coef_table = forwarded(LinearFit.coef_table)


class LinearSmoother(LinearRegressor):
    smoother_weights = forwarded(SmootherFit.smoother_weights)


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    classes_ = attribute(ClassificationFit.classes)
    predict = forwarded(ClassificationFit.predict)
    predict_proba = forwarded(ClassificationFit.predict_proba)
    predict_log_proba = forwarded(ClassificationFit.predict_log_proba)

    def score(self, X: Given, y: Given = None, sample_weight: Given = None) -> float:
        """The share of correct predictions, over the rows that have one. It takes what `fit` takes."""
        truth, predicted, weights = self.record_.scored(X, y, sample_weight, "likeliest")
        return float(np.average(predicted == truth[:, 0], weights=weights))


class LinearClassifier(Classifier):
    coef_ = attribute(LogOddsFit.coef)
    intercept_ = attribute(LogOddsFit.intercept)
    decision_function = forwarded(LogOddsFit.decision_function)
    coef_table = forwarded(LogOddsFit.coef_table)


class Inferential(Estimator):
    aliased_ = attribute(InferenceFit.aliased)
    covariance_ = attribute(InferenceFit.covariance)
    covariance_type_ = attribute(InferenceFit.covariance_type)
    condition_number_ = attribute(InferenceFit.condition_number)
    test = forwarded(InferenceFit.test)
    contrast = forwarded(InferenceFit.contrast)
    confidence_region = forwarded(InferenceFit.confidence_region)
    vif = forwarded(InferenceFit.vif)


class Likelihood(Inferential):
    deviance_ = attribute(LikelihoodFit.deviance)
    null_deviance_ = attribute(LikelihoodFit.null_deviance)
    aic_ = attribute(LikelihoodFit.aic)
    bic_ = attribute(LikelihoodFit.bic)
    rank_ = attribute(LikelihoodFit.rank)
    df_resid_ = attribute(LikelihoodFit.df_resid)
    separated_ = attribute(LikelihoodFit.separated)
    covariance_ = attribute(LikelihoodFit.covariance)
    coef_table = forwarded(LikelihoodFit.coef_table)
    likelihood_ratio_test = forwarded(LikelihoodFit.likelihood_ratio_test)
    profile_intervals = forwarded(LikelihoodFit.profile_intervals)
    diagnostics = forwarded(LikelihoodFit.diagnostics)


class WithFamily(LinearRegressor):
    family_ = attribute(FamilyFit.family)
    link_ = attribute(FamilyFit.link)
    shape_ = attribute(FamilyFit.shape)

"""The one transformer."""

from typing import Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from betahat.data.table import Given
from betahat.estimators.base import Estimator, attribute, forwarded
from betahat.methods.regression.pca import PCAFit, PCAMethod


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator, method=PCAMethod):  # type: ignore[misc]
    """The directions of greatest variance, the variance along each, and the rows' scores on them.

    Variances have the divisor n, as in the book. Each direction's largest entry is positive.

    Parameters
    ----------
    n_components : int, optional
        By default, every component whose variance is not zero.
    standardize : bool
        Whether to scale the columns to unit variance first. They are always centred.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> PCA("~ bmi + bp + s5").fit(load_example("diabetes")).explained_variance_ratio_.round(2)
    array([0.61, 0.21, 0.18])
    """

    n_components_ = attribute(PCAFit.n_components)
    mean_ = attribute(PCAFit.mean)
    scale_ = attribute(PCAFit.scale)
    components_ = attribute(PCAFit.components)
    explained_variance_ = attribute(PCAFit.explained_variance)
    explained_variance_ratio_ = attribute(PCAFit.explained_variance_ratio)
    transform = forwarded(PCAFit.transform)
    inverse_transform = forwarded(PCAFit.inverse_transform)
    _n_features_out = property(lambda self: self.n_components_)

    def fit(self, X: Given, y: Given = None, sample_weight: Given = None) -> Self:  # type: ignore[override]
        """Find the components. `y` is ignored."""
        return super().fit(X, None, sample_weight)

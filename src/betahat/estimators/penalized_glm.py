"""The estimator for counts, rates, shares and amounts, with a penalty."""

from betahat.estimators.base import Tuned, chosen
from betahat.estimators.tasks import WithFamily
from betahat.methods.glm.penalized import PenalizedGLMMethod


class PenalizedGLM(Tuned, WithFamily, method=PenalizedGLMMethod):
    """Minimises half the mean deviance plus `alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2)`.

    This is glmnet's objective, with `alpha` for its lambda and `l1_ratio` for its alpha. `predict` gives the
    mean, and the coefficients are on the scale of the link. A formula may have an offset, as in
    `claims ~ . + offset(log(years))`. With the Gaussian family and the identity link it is `ElasticNet`.

    Parameters
    ----------
    family, power
        As for `GLM`, but the power is at most 2.
    link : str, optional
        For "binomial": "logit", the default, "probit" or "cloglog". For "gaussian": "identity", the default,
        or "log". For the others, only "log". The loss is convex except for "gaussian" with "log", where the
        optimum may be local.
    shape : float, optional
        The negative binomial's, R's theta. By default one is estimated from all the rows, for every fold and
        penalty. It is the shape of greatest likelihood at the lasso fit that BIC chooses with that shape.
        Where the p columns outnumber the n rows, a coefficient costs log p in place of BIC's log n.
    alpha : float, sequence or None
        The automatic grid starts at the empty model, and is extended while its last point is the best.
    l1_ratio : float, sequence or None
        1 is the lasso, and 0 is ridge.
    penalty_factor, bounds
        As for `Lasso`.
    groups : "terms", array or dict, optional
        Columns that enter and leave together: those of each term, such as a whole factor, or as for
        `GroupLasso`. A group's penalty is `alpha sqrt(size) (l1_ratio |b_g| + (1 - l1_ratio) |b_g|^2 / 2)`,
        where `|b_g|` is the length of its coefficients. Only a group of one column can have bounds.
    tune : {"cv", "cv1se", "aic", "bic"}
        "aic" and "bic" need a likelihood, which the Tweedie family and fractional counts lack. They take
        Poisson and binomial responses not to be overdispersed.
    metric : str, optional
        By default "deviance", the family's own.

    Examples
    --------
    >>> from betahat.data.examples import load_example
    >>> model = PenalizedGLM("progression ~ .", family="gamma", alpha=0.1).fit(load_example("diabetes"))
    >>> [name for name, coef in zip(model.columns_, model.coef_) if coef]
    ['bmi', 'bp', 's3', 's5']
    """

    alpha_ = chosen("alpha")
    l1_ratio_ = chosen("l1_ratio")

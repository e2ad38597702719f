"""The model with no columns, against which a fit is measured and from which it starts."""

from dataclasses import replace

import numpy as np

from betahat.families.family import Family, NullModel
from betahat.sample.passes import Iteration, OnResponses
from betahat.sample.rows import Block
from betahat.solvers.glm.likelihood import Likelihood, OrthonormalFrame
from betahat.solvers.glm.newton import newton


def null_model(family: Family, intercept: bool, has_offsets: bool) -> Iteration[NullModel]:
    """With its loss. Sums give its intercept, unless there are offsets."""
    totals, typical, weights = yield OnResponses(_totals, family)
    null = replace(family.null_model(totals, intercept), has_offsets=has_offsets)
    if not null.family.n_functions or (np.isfinite(null.loss) and not has_offsets):
        return null
    if has_offsets and intercept:
        null = replace(null, scores=null.scores - family.typical_offset(np.array(typical), np.array(weights)))
    likelihood = Likelihood(OrthonormalFrame.of_intercept(), replace(null, loss=np.inf))
    loss = (yield from likelihood.derivatives(null.scores[:, None], False))[0]
    if has_offsets and intercept and np.isfinite(loss):
        solution = yield from newton(likelihood, null.scores[:, None])
        return replace(null, scores=solution.coef[:, 0], loss=float(solution.loss))
    return replace(null, loss=float(loss) if np.isfinite(loss) else np.inf)


def _totals(family: Family, block: Block) -> list[object]:
    weights = block.row_weights
    typical = 0.0 if block.offsets is None else family.typical_offset(block.offsets, weights)
    return [family.totals(block.y[:, 0], weights), [typical], [weights.sum()]]

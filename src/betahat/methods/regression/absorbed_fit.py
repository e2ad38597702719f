"""What a fitted `OLS` tells when it has absorbed factors."""

from collections.abc import Iterator

import numpy as np

from betahat.core.arrays import ratio
from betahat.core.wording import number
from betahat.data.table import Given
from betahat.inference.significance import Test
from betahat.methods.absorbed.fit import AbsorbedFit
from betahat.methods.regression.ols_fit import LeastSquaresFit


class AbsorbedLeastSquaresFit(AbsorbedFit, LeastSquaresFit):
    @property
    def within_r_squared(self) -> float:
        return 1 - float(ratio(self.rss, self.absorption.within_total, np.nan))

    @property
    def has_constant(self) -> bool:
        return True

    def f_test(self, response: Given = None) -> Test:
        return self.test_of_terms("All terms", range(len(self.schema.encoder.terms)), response=response)

    def _r_squared_line(self, k: int) -> Iterator[str]:
        squares, within = self.statistics.squares, self.within_r_squared
        if squares.total[k] > 0:
            whole = f"R-squared: {number(self.r_squared)}, adjusted: {number(self.adjusted_r_squared)}"
            yield whole + f", within: {number(within)}" * bool(self.columns and within == within)

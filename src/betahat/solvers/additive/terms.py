"""From the coefficients of components to the tables of terms, with their errors and their worth."""

from collections.abc import Collection, Sequence

import numpy as np

from betahat.core.arrays import Matrix, Vector, column_squares, dense
from betahat.core.qr import damped_cholesky, solve_cholesky
from betahat.solvers.additive.components import Basis
from betahat.solvers.additive.fitting import Posterior
from betahat.solvers.additive.margins import Margins, n_cells
from betahat.solvers.additive.model import Term
from betahat.solvers.additive.penalties import freedom_of


def _kind(kinds: set[str], margins: Margins) -> str:
    """Of a term, from those of its components."""
    if not kinds:
        return "flat"
    if len(margins) > 1:
        return "pair"
    if margins[0].knots is None:
        return "factor"
    return "curve" if "curve" in kinds else "line"


class Terms:
    """It keeps nothing of the size of the rows.

    `mains` are the margins of every main effect that was tried. `contrasts` take the rows of the
    coefficients to the functions that are reported.
    """

    def __init__(
        self, posterior: Posterior, basis: Basis, mains: Sequence[Margins], contrasts: Matrix
    ) -> None:
        self.posterior, state = posterior, posterior.state
        self.contrasts = contrasts
        self.margins = list(dict.fromkeys([*mains, *(each.margins for each in state.components)]))
        self._columns, self._tables, self._means, self._fixed = [], [], [], []
        freedom = freedom_of(state, posterior.root)
        roots = posterior.root.reshape(*state.coef.shape, len(posterior.root)) * np.sqrt(posterior.dispersion)
        for margins in self.margins:
            own = [k for k, each in enumerate(state.components) if each.margins == margins]
            columns = np.concatenate([np.zeros(0, np.intp), *((state.owners == k).nonzero()[0] for k in own)])
            tables = np.hstack(
                [np.zeros((n_cells(margins), 0)), *(dense(state.components[k].tables) for k in own)]
            )
            means = margins[0].mass @ tables if len(margins) == 1 else np.zeros(len(columns))
            tables -= means
            spread = tables @ np.tensordot(self.contrasts, roots[:, columns], 1)
            values = basis.interpolator(margins) @ (tables @ (self.contrasts @ state.coef[:, columns]).T)
            kind = _kind({state.components[k].kind for k in own}, margins)
            errors = np.sqrt([column_squares(each.T) for each in spread])
            importance = float(np.sqrt((basis.shares @ values**2).mean()))
            mass = basis.shares @ basis.interpolator(margins)
            self._fixed.append((kind, errors, float(freedom[own].sum()), importance, mass))
            self._columns.append(columns)
            self._tables.append(tables)
            self._means.append(means)

    def at(self, coef: Matrix) -> tuple[tuple[Term, ...], Matrix]:
        """The terms and intercepts for some coefficients, as points x functions x columns."""
        reported, terms = self.contrasts @ coef, []
        intercept: Matrix = reported[..., 0] + self.contrasts @ self.posterior.origin
        for margins, columns, tables, means, (kind, errors, df, importance, mass) in zip(
            self.margins, self._columns, self._tables, self._means, self._fixed, strict=True
        ):
            intercept += reported[..., columns] @ means
            terms.append(Term(margins, kind, reported[..., columns] @ tables.T, errors, df, importance, mass))
        return tuple(terms), intercept

    def without(self, inputs: Collection[int]) -> Matrix:
        """The coefficients, by the quadratic, when every term with one of these inputs is held at zero."""
        state, root = self.posterior.state, self.posterior.root
        is_out = np.array(
            [any(m.input in inputs for m in each.margins) for each in state.components], dtype=bool
        )
        out = np.tile(~state.columns_of(~is_out), len(state.coef))
        coef: Vector = state.coef.ravel()
        coef = (
            coef - root @ (solve_cholesky(damped_cholesky(root[out] @ root[out].T), coef[out]) @ root[out])
            if out.any()
            else coef
        )
        return np.where(out, 0.0, coef).reshape(state.coef.shape)

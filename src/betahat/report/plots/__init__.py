"""Figures from arrays and tables. Each function takes axes, or makes them, and returns them.

Matplotlib is imported only when something is drawn.
"""

from betahat.report.plots.classes import boundary, calibration, coordinates, roc
from betahat.report.plots.errors import bias_variance, bias_variance_bars, fold_gaps, ranking
from betahat.report.plots.estimates import coefficients, contours, shrinkage, variance
from betahat.report.plots.paths import path, rss, tuning_curve
from betahat.report.plots.residuals import diagnostics, leverage, quantiles, residuals, spread

__all__ = [
    "bias_variance",
    "bias_variance_bars",
    "boundary",
    "calibration",
    "coefficients",
    "contours",
    "coordinates",
    "diagnostics",
    "fold_gaps",
    "leverage",
    "path",
    "quantiles",
    "ranking",
    "residuals",
    "roc",
    "rss",
    "shrinkage",
    "spread",
    "tuning_curve",
    "variance",
]

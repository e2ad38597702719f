"""How often the default 95% interval of a Poisson fit misses the truth, beside the plain Poisson interval.

Run `python -m benchmarks.coverage [DATA_SETS]`. The mean is 4 exp(0.8 x), and two more columns are noise.
"""

import sys
import warnings

import numpy as np

import betahat as bh

TRUTH = np.array([0.8, 0.0, 0.0])
RATES = {
    "Poisson": lambda mean, rng: mean,
    "1.3 times Poisson's": lambda mean, rng: rng.gamma(mean / 0.3, 0.3),
    "3 times Poisson's": lambda mean, rng: rng.gamma(mean / 2, 2),
    "Negative binomial, shape 2": lambda mean, rng: mean * rng.gamma(2, 0.5, len(mean)),
}
SIZES = (30, 100, 1000)


def misses(rates, n_rows, n_sets, rng):
    missed = np.zeros(2)
    for _ in range(n_sets):
        X = rng.standard_normal((n_rows, 3))
        y = rng.poisson(rates(4 * np.exp(X @ TRUTH), rng))
        for place, dispersion in enumerate([None, 1]):
            table = bh.GLM(family="poisson", dispersion=dispersion).fit(X, y).coef_table()[1:]
            missed[place] += ((table["conf_low"] > TRUTH) | (table["conf_high"] < TRUTH)).mean() / n_sets
    return f"{missed[0]:.1%} ({missed[1]:.0%})"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    n_sets, rng = int(sys.argv[1]) if sys.argv[1:] else 1000, np.random.default_rng(0)
    print("| Variance | " + " | ".join(f"{n:,} rows" for n in SIZES) + " |\n|" + "---|" * (1 + len(SIZES)))
    for name, rates in RATES.items():
        print(f"| {name} | " + " | ".join(misses(rates, n, n_sets, rng) for n in SIZES) + " |", flush=True)

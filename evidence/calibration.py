"""With true values drawn from the prior, are the posterior figures right as often as they say?

python evidence/calibration.py
"""

import numpy as np
from common import numeric_totals, print_table, ratio_totals, revenue_totals, sums_by_cell

import liftwise as lw

SHAPE = (20_000, 3)  # tests, arms


def binary(rng, prior, units):
    truth = rng.beta(prior.a, prior.b, SHAPE)
    return truth, lw.BinaryTotals(rng.binomial(units, truth), units), prior


def numeric(rng, spread, units, *, flat):
    """Nothing can be drawn from a flat prior, so there means and sds are both spread widely."""
    truth = rng.normal(1000, spread, SHAPE)
    sd = 10 ** rng.uniform(0, 2, (*SHAPE, 1)) if flat else 30
    values = rng.normal(truth[..., None], sd, (*SHAPE, units))
    return truth, _summarise(values), None if flat else lw.NormalPrior(1000, spread)


def ratio(rng):
    """Seconds a session, with users randomised."""
    truth = rng.normal(60, 2, SHAPE)
    sessions = 1 + rng.poisson(2, (*SHAPE, 200))
    seconds = rng.normal(truth[..., None] * sessions, 40 * np.sqrt(sessions))
    totals = ratio_totals(_summarise(seconds), _summarise(sessions), (seconds * sessions).sum(axis=-1))
    return truth, totals, lw.NormalPrior(60, 2)


def revenue(rng, sigma, units=4_000):
    """Spend is exponential with a known cv, as the model has it, or else lognormal with an estimated one.

    The model's one imagined buyer is an InverseGamma prior on spend per buyer, of shape 2 where cv is 1.
    """
    prior = lw.BetaPrior(20, 480)
    rate, mean_spend = rng.beta(prior.a, prior.b, SHAPE), 50 / rng.gamma(2, size=SHAPE)
    buyers = rng.binomial(units, rate)
    spend = np.repeat(mean_spend, buyers.ravel())
    spend *= rng.lognormal(-(sigma**2) / 2, sigma, spend.size) if sigma else rng.exponential(size=spend.size)
    total, squares = sums_by_cell(buyers, spend, spend**2)
    known = lw.RevenueTotals(total, buyers, units, cv=1)
    return rate * mean_spend, revenue_totals(units, buyers, total, squares) if sigma else known, prior


def _summarise(values):
    return numeric_totals(values.shape[-1], values.sum(axis=-1), (values**2).sum(axis=-1))


MODELS = {
    "binary, flat prior, 30 units": lambda rng: binary(rng, lw.BetaPrior(1, 1), 30),
    "binary, Beta(20, 480), 2,000 units": lambda rng: binary(rng, lw.BetaPrior(20, 480), 2_000),
    "numeric, flat prior, 10 units": lambda rng: numeric(rng, 100, 10, flat=True),
    "numeric, Normal prior, 100 units": lambda rng: numeric(rng, 3, 100, flat=False),
    "ratio, Normal prior, 200 units": ratio,
    "revenue, exponential spend, 160 buyers": lambda rng: revenue(rng, None),
    "revenue, lognormal spend (sigma 1.5), 160 buyers": lambda rng: revenue(rng, 1.5),
}


def calibrate(model):
    truth, totals, prior = MODELS[model](np.random.default_rng(0))
    result = lw.compare(totals, prior=prior)
    diff = truth - truth[:, :1]

    def covered(name, values, arms=slice(1, None)):
        inside = (getattr(result, f"{name}_low") <= values) & (values <= getattr(result, f"{name}_high"))
        return float(inside[:, arms].mean())

    chosen = np.arange(len(truth)), result.expected_loss.argmin(axis=-1)
    said, expected = result.prob_best[chosen], result.expected_loss[chosen]
    loss = truth.max(axis=-1) - truth[chosen]
    close = said < 0.8
    return {
        "model": model,
        "mean covered": covered("mean", truth, slice(None)),
        "diff covered": covered("diff", diff),
        "lift covered": covered("lift", diff / truth[:, :1]),
        "said best": float(said.mean()),
        "was best": float((loss == 0).mean()),
        "close calls: said best": float(said[close].mean()),
        "close calls: was best": float((loss[close] == 0).mean()),
        "realised / expected loss": float(loss.mean() / expected.mean()),
        "its standard error": float((loss - expected).std() / np.sqrt(len(loss)) / expected.mean()),
    }


if __name__ == "__main__":
    print_table("Calibration", map(calibrate, MODELS))

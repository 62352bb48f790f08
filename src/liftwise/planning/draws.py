"""Simulated experiments, as the running totals that each look would see.

The work is per look, not per unit, so a test of a billion units costs about what one of a thousand
does. Arrays are (looks, runs, arms).
"""

import math

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from liftwise.inference.arrays import Floats, divide
from liftwise.inference.totals import BinaryTotals, NumericTotals, RatioTotals, RevenueTotals, Totals
from liftwise.planning.scenario import Baseline

EXACT_BUYERS = 400  # this many of an arm's largest spenders, spread over the looks, are drawn one by one


def draw_units(shares: Floats, totals: Floats, runs: int, rng: Generator) -> Floats:
    """Each arm's units so far, when the `totals` that the looks see are assigned at random."""
    arrivals = np.diff(totals, prepend=0).astype(np.int64)[:, None]
    return rng.multinomial(arrivals, shares, size=(len(totals), runs)).cumsum(axis=0, dtype=float)


def draw_totals(
    baseline: Baseline, means: Floats, units: Floats, rng: Generator, *, exact: int = EXACT_BUYERS
) -> Totals:
    """Running totals of arms whose true values are `means` (runs, arms), with `units` so far."""
    arrivals = np.diff(units, axis=0, prepend=0)
    truth = baseline.totals(means, 1.0)
    if isinstance(truth, BinaryTotals):
        return BinaryTotals(rng.binomial(arrivals.astype(np.int64), means).cumsum(axis=0), units)
    if isinstance(truth, RevenueTotals):
        new_buyers = rng.binomial(arrivals.astype(np.int64), truth.buyers).astype(float)
        return _draw_revenue(truth, units, new_buyers, math.ceil(exact / len(units)), rng)
    if isinstance(truth, RatioTotals):
        return _draw_ratio(truth, units, arrivals, rng)
    assert isinstance(truth, NumericTotals)
    total = np.sqrt(arrivals) * rng.standard_normal(units.shape)
    squares = total**2 / np.maximum(arrivals, 1) + _chi_square(arrivals - 1, rng)
    return _rescale(truth, units, total.cumsum(axis=0), squares.cumsum(axis=0))


def _chi_square(df: Floats, rng: Generator) -> Floats:
    return 2 * rng.standard_gamma(np.maximum(df, 0) / 2)


def _variance(count: Floats, total: Floats, squares: Floats) -> Floats:
    """The sample variance of values of about unit size, and 0 for fewer than two."""
    return np.asarray(np.maximum(squares - total**2 / np.maximum(count, 1), 0) / np.maximum(count - 1, 1))


def _rescale(truth: NumericTotals, units: Floats, total: Floats, squares: Floats) -> NumericTotals:
    """Totals in the metric's units, from the sums of standard Normal values and of their squares."""
    sd = truth.sd * np.sqrt(_variance(units, total, squares))
    return NumericTotals(truth.mean + truth.sd * divide(total, units), sd, units)


def _draw_ratio(truth: RatioTotals, units: Floats, arrivals: Floats, rng: Generator) -> RatioTotals:
    """Bivariate Normal units. A look's sums of squares and products come by Bartlett's decomposition."""
    rho = np.asarray(truth.correlation)
    rest = np.sqrt(1 - rho**2)
    x, y, along = rng.standard_normal((3, *units.shape)) * np.array([arrivals > 0] * 2 + [arrivals > 1])
    y = rho * x + rest * y
    spread = np.sqrt(_chi_square(arrivals - 1, rng))
    along = rho * spread + rest * along
    across = rest**2 * _chi_square(arrivals - 2, rng)
    root = np.sqrt(arrivals)
    sums = [root * x, root * y, x**2 + spread**2, y**2 + along**2 + across, x * y + spread * along]
    x, y, xx, yy, xy = np.cumsum(sums, axis=1)
    covariance = (xy - x * y / np.maximum(units, 1)) / np.maximum(units - 1, 1)
    correlation = covariance / np.maximum(np.sqrt(_variance(units, x, xx) * _variance(units, y, yy)), 1e-300)
    numerator, denominator = (
        _rescale(truth.numerator, units, y, yy),
        _rescale(truth.denominator, units, x, xx),
    )
    return RatioTotals(numerator, denominator, correlation.clip(-1, 1))


def _draw_revenue(
    truth: RevenueTotals, units: Floats, new_buyers: Floats, exact: int, rng: Generator
) -> RevenueTotals:
    """Lognormal spend. As from rows, an arm's cv is the larger of its own and that of all buyers."""
    sigma = math.sqrt(math.log1p(truth.spend_cv.flat[0] ** 2))
    total, squares = _lognormal_sums(new_buyers, sigma, exact, rng)
    spend = truth.revenue / truth.buyers
    sums = np.cumsum([new_buyers, spend * total, spend**2 * squares], axis=1)
    cv = np.maximum(_cv(*sums), _cv(*sums.sum(axis=-1, keepdims=True)))
    return RevenueTotals(sums[1], sums[0], units, cv)


def _cv(buyers: Floats, revenue: Floats, squares: Floats) -> Floats:
    return np.asarray(np.sqrt(_variance(buyers, revenue, squares)) * buyers / np.maximum(revenue, 1e-300))


def _lognormal_sums(count: Floats, sigma: float, exact: int, rng: Generator) -> tuple[Floats, Floats]:
    """The sum, and the sum of squares, of `count` lognormal values of mean 1.

    The skew of a sum comes from its largest values, so `exact` of them are drawn in falling order.
    The rest lie below the last of those, and a sum of bounded values is close to Normal.
    """
    total, squares, log_rank = np.zeros((3, *count.shape))
    z = np.full(count.shape, np.inf)
    for drawn in range(min(exact, int(count.max()))):
        # The largest of m uniform values is a uniform value to the power 1/m.
        log_rank -= rng.standard_exponential(count.shape) / np.maximum(count - drawn, 1)
        z = -ndtri(-np.expm1(np.maximum(log_rank, -30)))
        value = np.exp(sigma * z - sigma**2 / 2) * (count > drawn)
        total += value
        squares += value**2
    rest, below = np.maximum(count - exact, 0), ndtr(z)
    mean = ndtr(z - sigma) / below
    variance = np.maximum(math.exp(sigma**2) * ndtr(z - 2 * sigma) / below - mean**2, 0)
    bulk = np.maximum(rest * mean + np.sqrt(rest * variance) * rng.standard_normal(count.shape), 0)
    return total + bulk, squares + bulk**2 / np.maximum(rest, 1) + np.maximum(rest - 1, 0) * variance

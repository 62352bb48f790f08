"""Segments' lifts, each drawn towards the others as far as the data say that segments are alike.

    lift_s ~ Normal(μ, τ²)        μ flat        τ ~ HalfNormal(SPREAD)

Each arm is pooled on its own, and baselines are never pooled. Binary and revenue lifts are pooled as
ln(1 + lift). A segment's likelihood is taken as Normal, with its slope and curvature at the pooled
estimate and not at the segment's own, which is infinite where an arm has no conversions.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from liftwise.inference.arrays import Bools, Floats
from liftwise.inference.comparison import Comparison
from liftwise.inference.curves import solve
from liftwise.inference.totals import BinaryTotals, RevenueTotals, Totals

SPREAD = 0.2  # segments' true lifts are expected to differ by up to about this
MAX_PRECISION = 1e20  # of a segment without variance
MAX_ROUNDS = 100

# From each segment's pooled estimate to the centre and precision of its likelihood there.
Linearise = Callable[[Floats], tuple[Floats, Floats]]


def pooled_lifts(comparison: Comparison) -> tuple[Floats, Floats, Floats]:
    """The posterior median and interval of lift, for totals of shape (segments, arms).

    NaN for the control, where a segment has no lift of its own, and where the arm or the control has no
    conversions in any segment. A segment that has no other to be pooled with keeps its own figures.
    """
    totals, control = comparison.totals, comparison.control
    figures = np.full((3, *totals.shape), np.nan)
    scores = ndtri((1 + comparison.level) / 2) * np.array([0, -1, 1])
    for arm in range(totals.shape[1]):
        usable = _usable(comparison, arm)
        if usable.sum() == 1:
            own = np.array([comparison.lift, comparison.lift_low, comparison.lift_high])
            figures[:, usable, arm] = own[:, usable, arm]
        elif usable.any():
            figures[:, usable, arm] = _pool(totals[usable][:, [control, arm]], scores)
    lift, low, high = figures
    return lift, low, high


def _usable(comparison: Comparison, arm: int) -> Bools:
    present = comparison.known & (comparison.totals.units > 0)
    paired: Bools = present[:, arm] & present[:, comparison.control] & (arm != comparison.control)
    return paired & ~comparison.lift_withheld


def _pool(pairs: Totals, scores: Floats) -> Floats | float:
    """Quantiles of lift, from totals of shape (segments, 2) with the control first."""
    counted = isinstance(pairs, BinaryTotals | RevenueTotals)
    if counted and not pairs.observed.any(axis=0).all():
        return np.nan
    linearise = _counts(pairs) if counted else _means(pairs)
    estimate = np.zeros(pairs.shape[0])
    for _ in range(MAX_ROUNDS):
        weights, means, variances = shrink(*linearise(estimate))
        step = weights @ means - estimate
        estimate += step.clip(-1, 1) if counted else step
        if (step**2 < 1e-16 * (weights @ variances)).all():
            break
    quantiles = mixture_quantiles(weights, means, variances, scores)
    return np.expm1(quantiles) if counted else quantiles


def _counts(pairs: Totals) -> Linearise:
    """For log lift, where an arm's mean θ varies by θ/weight, and the baseline is fitted."""
    if isinstance(pairs, RevenueTotals):
        # One spend per buyer for both arms: an arm's own would make its low values look the more precise.
        spend = pairs.revenue.sum(axis=1, keepdims=True) / pairs.buyers.sum(axis=1, keepdims=True).clip(1)
        rate = (pairs.buyers + 0.5) / (pairs.units + 1)
        weight = pairs.units / (np.where(spend > 0, spend, 1) * (pairs.spend_cv**2 + 1 - rate))
    else:
        weight = pairs.units * (pairs.units + 1) / (pairs.units * (1 - pairs.observed) + 0.5)
    seen = weight * pairs.observed

    def linearise(log_lift: Floats) -> tuple[Floats, Floats]:
        share = 1 / (1 + weight[:, 0] / weight[:, 1] * np.exp(-log_lift))
        precision = seen.sum(axis=1) * share * (1 - share)
        slope = seen[:, 1] - share * seen.sum(axis=1)
        return log_lift + slope / np.where(precision > 0, precision, 1), precision

    return linearise


def _means(pairs: Totals) -> Linearise:
    """For lift itself, which also suits negative means, by the delta method."""
    # The variance of Student's t, so that a handful of units that happen to agree count for little.
    noise = pairs.unit_variance / pairs.units * (pairs.units - 1) / np.maximum(pairs.units - 3, 0.1)
    control, arm = pairs.observed.T
    control_noise, arm_noise = (noise / control[:, None] ** 2).T
    own, sign = (arm - control) / abs(control), np.sign(control)

    def linearise(lift: Floats) -> tuple[Floats, Floats]:
        ratio = 1 + sign * lift
        variance = arm_noise + ratio**2 * control_noise + 1 / MAX_PRECISION
        # The control's mean as both arms tell it, over its own: else a control that is low by chance
        # gives a lift that is both too high and too lightly weighted.
        baseline = (1 + sign * (own - lift) * ratio * control_noise / variance).clip(0.5, 2)
        return lift + (own - lift) / baseline, baseline**2 / variance

    return linearise


def shrink(centre: Floats, precision: Floats) -> tuple[Floats, Floats, Floats]:
    """Weights of the values of τ, and given each the mean and variance of every segment's true value."""
    # τ = finest·sinh(v) follows every scale, and the integrand is even in v, so midpoints converge fast.
    finest = min(precision.max() ** -0.5, SPREAD)
    reach = np.arcsinh((8 * SPREAD + np.ptp(centre[precision > 0])) / finest)
    count = int(reach * max(np.sqrt(2 * len(centre)), 8)) + 1
    v = (np.arange(count) + 0.5) * (reach / count)
    between = (finest * np.sinh(v))[:, None] ** 2

    pull = 1 / (1 + between * precision)  # towards μ
    weight = pull * precision
    total = weight.sum(axis=1, keepdims=True)
    overall = (weight * centre).sum(axis=1, keepdims=True) / total
    misfit = (weight * (centre - overall) ** 2 - np.log(pull)).sum(axis=1, keepdims=True)
    log_mass = np.log(np.cosh(v)) - 0.5 * (misfit + np.log(total) + between / SPREAD**2)[:, 0]
    mass = np.exp(log_mass - log_mass.max())
    return mass / mass.sum(), centre + pull * (overall - centre), pull * between + pull**2 / total


def mixture_quantiles(weights: Floats, means: Floats, variances: Floats, scores: Floats) -> Floats:
    """For each score a row: where each column's mixture of Normals reaches Φ(score)."""
    count, sd = means.shape[1], np.sqrt(variances)
    mean = weights @ means
    spread = np.sqrt(weights @ (variances + (means - mean) ** 2))
    with np.errstate(all="ignore"):  # `solve` rejects such steps
        roots = solve(
            lambda x, which: weights @ ndtr((x - means[:, which % count]) / sd[:, which % count]),
            scores.repeat(count),
            (mean + scores[:, None] * spread).ravel(),
            np.tile(spread, len(scores)),
            1e-8,
        )
    return roots.reshape(len(scores), count)

"""Segments' lifts, each drawn towards the others as far as the data say that segments are alike.

    lift_s ~ Normal(μ, τ²)        μ flat        τ ~ HalfNormal(SPREAD)

Each arm is pooled on its own, and baselines are never pooled. Binary and revenue lifts are pooled as
ln(1 + lift). A segment's likelihood is taken as Normal, with its slope and curvature at the pooled
estimate and not at the segment's own, which is infinite where an arm has no conversions.

Normal tails would explain away one broken segment among many that agree. So a segment that stands out from
the rest is pooled again with the variance τ² + SPREAD², and keeps most of its lift. The rest keep their first
figures: without it τ would look too small, and their intervals be too narrow.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from liftwise.inference.arrays import Bools, Floats
from liftwise.inference.comparison import Comparison
from liftwise.inference.mixtures import Mixture
from liftwise.inference.quadrature import blocks
from liftwise.inference.totals import Totals

SPREAD = 0.2  # segments' true lifts are expected to differ by up to about this
MAX_PRECISION = 1e20  # of a segment without variance
FALSE_ALARMS = 0.05  # the chance that any segment stands out, in any arm or view, where all are alike
LEAST_EVENTS, LEAST_UNITS = 10, 100  # for a segment's z to be near Normal
MAX_ROUNDS = 100
USUAL_NODES = 40  # values of τ, for sizing blocks


class Pooled(NamedTuple):
    pooled_lift: Floats
    pooled_lift_low: Floats
    pooled_lift_high: Floats
    stands_out: Bools


def pooled_lifts(comparison: Comparison, *, views: int = 1) -> Pooled:
    """The posterior median and interval of lift, for totals of shape (..., segments, arms).

    NaN for the control, where a segment's control is too near zero, and where the arm or the control has
    no conversions in any segment. A segment that has no other to be pooled with keeps its own figures.
    A test that is split in several `views`, by metric and by column, shares its false alarms among them.
    """
    shape, control = comparison.totals.shape, comparison.control
    totals = comparison.totals.reshape(-1, *shape[-2:])
    scores = ndtri((1 + comparison.level) / 2) * np.array([0, -1, 1])
    usable = _usable(comparison).reshape(totals.shape)
    counts = usable.sum(axis=1, keepdims=True)
    own = np.reshape([comparison.lift, comparison.lift_low, comparison.lift_high], (3, *totals.shape))
    figures = np.where(usable & (counts == 1), own, np.nan)
    apart = np.zeros(totals.shape, bool)
    if totals.successes is not None:
        seen = usable & (totals.observed > 0), usable & (totals.observed[..., [control]] > 0)
        counts *= np.any(seen, axis=2, keepdims=True).all(axis=0)
    for count in np.unique(counts[counts > 1]).tolist():
        for block in blocks((counts == count).ravel(), USUAL_NODES * count):
            test, arm = np.divmod(block, shape[-1])
            segment = usable[test, :, arm].nonzero()[1].reshape(-1, count).T
            pairs = Totals.stack([totals[test, segment, control], totals[test, segment, arm]])
            found = _stand_out(pairs, FALSE_ALARMS / views / count / (shape[-1] - 1))
            apart[test, segment, arm] = found
            pooled, again = _pool(pairs, np.zeros_like(found), scores), found.any(axis=0)
            if again.any():
                pooled[:, found] = _pool(pairs[..., again], found[:, again], scores)[:, found[:, again]]
            figures[:, test, segment, arm] = pooled
    lift, low, high = figures.reshape(3, *shape)
    return Pooled(lift, low, high, apart.reshape(shape))


def _usable(comparison: Comparison) -> Bools:
    present, control = comparison.known & (comparison.totals.units > 0), comparison.control
    usable: Bools = present & (present[..., control] & ~comparison.lift_withheld)[..., None]
    usable[..., control] = False
    return usable


def _stand_out(pairs: Totals, alpha: float) -> Bools:
    """Which segments differ from the rest. The furthest is set aside first, lest it drag the others out."""
    counted, (count, width) = pairs.successes is not None, pairs.shape[1:]
    apart, common, moving = np.zeros((count, width), bool), np.zeros(width), np.arange(width)
    for _ in range(count // 2):
        for _ in range(6):
            centre, precision = (_counts if counted else _means)(pairs[..., moving], common[moving])
            precision = precision * ~apart[:, moving]
            total = precision.sum(axis=0) + 1e-300
            step = (precision * (centre - common[moving])).sum(axis=0) / total
            common[moving] += step.clip(-1, 1) if counted else step
        enough = precision >= LEAST_EVENTS if counted else pairs.units[..., moving].min(axis=0) >= LEAST_UNITS
        # Of two segments each is as far as the other, and the slack then picks the smaller.
        squared = (centre - common[moving]) ** 2 * precision / (1 + 1e-6 - precision / total) * enough
        found = squared.max(axis=0) > ndtri(alpha / 2) ** 2
        moving = moving[found]
        apart[squared.argmax(axis=0)[found], moving] = True
        if not moving.size:
            break
    return apart


def _pool(pairs: Totals, apart: Bools, scores: Floats) -> Floats:
    """Quantiles of lift, from totals of shape (2, segments, pairs) with the control first."""
    counted = pairs.successes is not None
    model = _counts if counted else _means
    estimate, last = np.zeros((2, *pairs.shape[1:]))
    pace, moving = np.ones(estimate.shape), np.arange(pairs.shape[2])
    for _ in range(MAX_ROUNDS):
        weights, means, variances = shrink(*model(pairs[..., moving], estimate[:, moving]), apart[:, moving])
        step = (weights * means).sum(axis=0) - estimate[:, moving]
        # Steps that overshoot would swing about the answer for ever, so each swing halves them.
        pace[:, moving] /= 1 + (step * last[:, moving] < -0.5 * last[:, moving] ** 2)
        last[:, moving] = step
        estimate[:, moving] += pace[:, moving] * (step.clip(-1, 1) if counted else step)
        moving = moving[(step**2 >= 1e-16 * (weights * variances).sum(axis=0)).any(axis=0)]
        if not moving.size:
            break
    quantiles = Mixture(*np.broadcast_arrays(*shrink(*model(pairs, estimate), apart))).quantiles(scores)
    return np.expm1(quantiles) if counted else quantiles


def _counts(pairs: Totals, log_lift: Floats) -> tuple[Floats, Floats]:
    """The likelihood's centre and precision at `log_lift`, with the baseline fitted.

    An arm's mean θ varies by θ/weight.
    """
    weight = pairs.count_weight()
    assert weight is not None
    seen = weight * pairs.observed
    share = 1 / (1 + weight[0] / weight[1] * np.exp(-log_lift))
    precision = seen.sum(axis=0) * share * (1 - share)
    slope = seen[1] - share * seen.sum(axis=0)
    return log_lift + slope / np.where(precision > 0, precision, 1), precision


def _means(pairs: Totals, lift: Floats) -> tuple[Floats, Floats]:
    """Likewise for lift itself, which also suits negative means, by the delta method."""
    # The variance of Student's t, so that a handful of units that happen to agree count for little.
    noise = pairs.unit_variance / pairs.units * (pairs.units - 1) / np.maximum(pairs.units - 3, 0.1)
    control, arm = pairs.observed
    control_noise, arm_noise = noise / control**2
    own, sign = (arm - control) / abs(control), np.sign(control)
    ratio = 1 + sign * lift
    variance = arm_noise + ratio**2 * control_noise + 1 / MAX_PRECISION
    # The control's mean as both arms tell it, over its own: else a control that is low by chance
    # gives a lift that is both too high and too lightly weighted.
    baseline = (1 + sign * (own - lift) * ratio * control_noise / variance).clip(0.5, 2)
    return lift + (own - lift) / baseline, baseline**2 / variance


def shrink(centre: Floats, precision: Floats, apart: Bools | bool = False) -> tuple[Floats, Floats, Floats]:
    """Weights of the values of τ, and given each the mean and variance of every segment's true value.

    Segments lie along the first axis, and the results have the values of τ before that.
    """
    # τ = finest·sinh(v) follows every scale, and the integrand is even in v, so midpoints converge fast.
    finest = np.minimum(precision.max(axis=0) ** -0.5, SPREAD)
    told = np.where(precision > 0, centre, np.nan)
    reach = np.arcsinh((8 * SPREAD + np.fmax.reduce(told) - np.fmin.reduce(told)) / finest)
    count = np.floor(reach * max(np.sqrt(2 * len(centre)), 8)) + 1
    v = np.multiply.outer(np.arange(count.max())[:, None] + 0.5, reach / count)
    # Each keeps its own rule, so that its figures do not depend on the rest of the batch.
    spare, v = v > reach, np.minimum(v, reach)
    usual = (finest * np.sinh(v)) ** 2
    between = usual + SPREAD**2 * apart

    pull = 1 / (1 + between * precision)  # towards μ
    weight = pull * precision
    total = weight.sum(axis=1, keepdims=True)
    overall = (weight * centre).sum(axis=1, keepdims=True) / total
    misfit = (weight * (centre - overall) ** 2 - np.log(pull)).sum(axis=1, keepdims=True)
    log_mass = np.log(np.cosh(v)) - 0.5 * (misfit + np.log(total) + usual / SPREAD**2)
    log_mass[spare] = -np.inf
    mass = np.exp(log_mass - log_mass.max(axis=0))
    return mass / mass.sum(axis=0), centre + pull * (overall - centre), pull * between + pull**2 / total

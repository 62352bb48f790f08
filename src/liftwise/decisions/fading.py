"""Whether an arm's lift in the later part of a test differs from that in the earlier part."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from liftwise.core.formats import percent
from liftwise.core.wording import At
from liftwise.decisions.case import Measurement
from liftwise.inference.arrays import Bools, Floats, Ints, divide

CUTS = (1 / 8, 1 / 4, 1 / 2, 3 / 4)  # of the days so far: novelty may last days or weeks
BY_CHANCE = 6e-4  # for one cut on one day, shared among the variants
LEAST_PART = 0.05  # of the control's total, on either side of a cut
CLEAR_OF_ZERO = 5  # standard errors of the control's mean, without which a relative lift means little


@dataclass(frozen=True, eq=False)
class Fading:
    """Relative lifts over the control, (..., arms). NaN unless the two parts clearly differ."""

    lift: Floats  # in the later part
    error: Floats  # the standard error of that
    earlier: Floats
    day: Floats  # the last of the earlier part, counting from 1
    faded: Bools  # the later part is the worse

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> "Fading":
        blank = np.full(shape, np.nan)
        return cls(blank, blank, blank, blank, np.zeros(shape, dtype=bool))

    def phrase(self, arm: At) -> str:
        earlier, later = (percent(lift[arm], signed=True, digits=2) for lift in (self.earlier, self.lift))
        return f"{earlier} up to day {self.day[arm]:.0f}, and {later} since"


def fading(metric: Measurement, days: Ints) -> Fading:
    """As it stood on `days` of the timeline, which end in the shape of the batch.

    If the earlier part holds a share w of the control's total, the lift so far is w·earlier + (1 − w)·later.
    That needs no count of new units, so it also holds where units go on adding to their values.
    """
    assert metric.timeline is not None
    daily = metric.on(metric.timeline)
    timeline, control = daily.cautious, np.s_[..., metric.comparison.control, None]
    level, units, variance = timeline.observed, timeline.units, timeline.unit_variance
    lifts = divide(level - level[control], abs(level[control]))
    own, base = (divide(each, level[control] ** 2) for each in (variance, variance[control]))
    theirs, weight = base * divide(level, level[control]) ** 2, divide(1.0, units)
    # By the delta method, unpooled or pooled, whichever is larger: a small arm can look too certain.
    variances = np.maximum(own * weight + theirs * weight[control], theirs * weight + own * weight[control])
    enough, clear = daily.has_enough(False), base < units[control] / CLEAR_OF_ZERO**2
    variances = np.where(enough & enough[control] & clear, variances, np.nan)
    totals, tests = (level * units)[control], np.indices(timeline.shape[1:-1], sparse=True)

    cuts = np.multiply.outer(CUTS, metric.day_number(days)).astype(np.intp) + metric.lead_in - 1
    cuts = cuts.clip(0, days)
    now, then = (days, *tests), (cuts, *tests)
    w = divide(totals[then], totals[now])
    w = np.where((w > LEAST_PART) & (w < 1 - LEAST_PART), w, np.nan)
    whole, early, shift = variances[now], variances[then], lifts[now] - lifts[then]
    # The variance of the shift if the parts are independent; and if a unit counts in only one of them.
    spread = np.maximum(np.maximum(whole + (1 - 2 * w) * early, early - whole), whole * (1 - w) / w)
    z = np.nan_to_num(divide(abs(shift), np.sqrt(spread)))
    best = z.argmax(axis=0)[None]
    differs = z.max(axis=0) > -ndtri(BY_CHANCE / 2 / max(timeline.shape[-1] - 1, 1))

    def at_best(values: Floats) -> Floats:
        return np.where(differs, np.take_along_axis(np.broadcast_to(values, z.shape), best, 0)[0], np.nan)

    later, earlier = at_best(lifts[then] + shift / (1 - w)), at_best(lifts[then])
    error = at_best(np.sqrt(np.maximum(whole - w**2 * early, (1 - w) * whole)) / (1 - w))
    return Fading(
        later,
        error,
        earlier,
        at_best(metric.day_number(cuts)[..., None].astype(np.float64)),
        metric.sign * (later - earlier) < 0,
    )

"""The chance of a verdict at a test's planned end, where the posterior decides."""

import math

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from liftwise.inference.arrays import Floats
from liftwise.inference.comparison import Comparison
from liftwise.inference.totals import NumericTotals
from liftwise.planning.paths import gate, paths, ranks, without_lead
from liftwise.planning.scenario import MANY_UNITS, Scenario

SLIGHT = 0.015  # misjudging the lift's size in sds by this share moves power by about a point


def normal_loss(z: Floats) -> Floats:
    """The expected loss of an arm whose lead is Normal(z, 1): pdf(z) − z·sf(z)."""
    return np.asarray(np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z))


def expected_max(sds: Floats) -> Floats:
    """E[max] of independent Normal(0, sd²) values on the last axis: any arm's loss in a dead heat."""
    tied = NumericTotals(np.zeros(sds.shape), sds * math.sqrt(MANY_UNITS), MANY_UNITS)
    return Comparison(tied).expected_loss[..., 0]


def best_of(means: Floats, sds: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of the largest of several Normal values, by Clark's recursion."""
    best, variance = means[0], np.full(means.shape[1:], sds[0] ** 2)
    for mean, sd in zip(means[1:], sds[1:], strict=True):
        spread = np.sqrt(variance + sd**2)
        z = (best - mean) / spread
        rise = spread * normal_loss(z)
        variance = variance * ndtr(z) + sd**2 * ndtr(-z) - rise * (rise + best - mean)
        best = best + rise
    return best, variance


class Ending:
    """Whether the variant with `lift`, give or take `lift_sd`, is shipped at the end.

    Lengths are on the scale where a unit's sd is always 1, since posteriors are nearest Normal there.
    """

    def __init__(self, scenario: Scenario, lift: float, lift_sd: float) -> None:
        self.scenario, self.lift_sd = scenario, lift_sd
        self.means = scenario.means(lift)[[0, scenario.variant]]
        self.unit_sd = float(scenario.baseline.unit_sd(self.means.mean()))
        self.sds = 1 / np.sqrt(scenario.weights)
        noise = self.sds[:, None, None] * paths(scenario.arms)[:, -1:]
        noise, self.lead_sd = without_lead(noise, self.sds, scenario.variant)
        self.rivals = np.delete(noise[:, 0], scenario.variant, axis=0)
        self.best_rival = best_of(self.rivals, np.delete(self.sds, scenario.variant))
        self.opens = gate(scenario, lift, ranks(noise.shape[-1]), at_end=True)

    def power(self, units: float) -> float:
        return float(self.chances(units).mean())

    def chances(self, units: float) -> Floats:
        """On each path: Φ((gain − lead needed) / √(variance of the lead + variance of the gain))."""
        root = math.sqrt(units)
        gain_sd = self.lift_sd * abs(self.means[0]) / self.unit_sd
        z = (self._gain(units) * root - self._lead_needed(units)) / math.hypot(self.lead_sd, gain_sd * root)
        return np.asarray(ndtr(z) * (self.opens <= units))

    def _gain(self, units: float) -> float:
        """∫ dθ/sd(θ), from the control to the variant."""
        scenario, baseline, means = self.scenario, self.scenario.baseline, self.means
        sizes = units * scenario.weights[[0, scenario.variant]]
        if baseline.kind == "binary":  # on this scale, the flat prior is worth half a conversion
            means = (sizes * means + 0.5) / (sizes + 1)
        if baseline.kind == "revenue":  # this scale is the log, and a noisy mean's log runs low
            means = means / np.sqrt(1 + (baseline.unit_sd(means) / means) ** 2 / sizes)
        step = means[1] - means[0]
        gain = baseline.sign * step * np.mean(1 / baseline.unit_sd(means[0] + step * ranks(32)))
        if baseline.kind != "binary" or scenario.arms > 2:
            return float(gain)
        # Textbooks give both arms the baseline's sd. Where that hardly matters, agree with them.
        textbook = abs(self.means[1] - self.means[0]) / baseline.unit_sd(self.means[0])
        return float(np.interp(abs(gain / textbook - 1), [SLIGHT, 2 * SLIGHT], [textbook, gain]))

    def _lead_needed(self, units: float) -> Floats:
        scenario, rule, own_sd = self.scenario, self.scenario.rule, self.sds[self.scenario.variant]
        widening = 1.0
        if scenario.baseline.kind == "numeric":  # its posterior is Student's t
            t = stdtrit(np.maximum(units * scenario.weights - 1, 1), rule.threshold)
            widening = np.average(t, weights=self.sds**2) / ndtri(rule.threshold)
        rival, variance = self.best_rival
        spread = widening * np.sqrt(own_sd**2 + variance)
        if scenario.tolerance is None:
            clearly_best = rival + ndtri(rule.threshold) * spread
            margin = -ndtri(rule.alpha / (scenario.arms - 1)) * widening * math.hypot(self.sds[0], own_sd)
            needed = np.minimum(clearly_best, self.rivals[0] + margin)  # or clearly beating the control
        else:
            z = np.linspace(12, -12, 481)
            bearable = np.log(scenario.tolerance / self.unit_sd * math.sqrt(units) / spread)
            needed = rival + spread * np.interp(bearable, np.log(normal_loss(z)), z)
        return np.asarray(np.maximum(needed, self.rivals.max(axis=0)))  # only the leader is ever chosen

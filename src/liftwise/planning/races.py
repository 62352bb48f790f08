"""The chance that the always-valid boundary ends a test before its horizon, and how soon."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from liftwise.decisions.sequential import Bounds, boundary
from liftwise.inference.arrays import Floats, Ints
from liftwise.planning.draws import draw_totals
from liftwise.planning.paths import LOOKS, PROGRESS, gate, paths, ranks, without_lead
from liftwise.planning.scenario import MANY_UNITS, Scenario

NUDGE = 1e-4
SPEND_DRAWS = 20_000  # arms' worth of skewed spend, to see what it does to the bound


class Race(ABC):
    """Paths on their way to the boundary. `gaps` (looks, paths) is how far each is from it."""

    def __init__(self, scenario: Scenario, lift: float, gaps: Floats) -> None:
        self.scenario = scenario
        self.gaps = gaps[:-1]  # the last look is the horizon, where the posterior decides
        self.opens = gate(scenario, lift, ranks(gaps.shape[1]), at_end=False)
        never = np.full((1, gaps.shape[1]), np.inf)
        self._least_from = np.minimum.accumulate(np.concatenate([never, self.gaps[::-1]]))[::-1]

    def power(self, units: float) -> float:
        return float(self.chances(units).mean())

    def chances(self, units: float) -> Floats:
        """The chance on each path, from its least gap among the looks that have enough data."""
        return self._closes(self._least_from[self._first_look(units), np.arange(len(self.opens))], units)

    def average_units(self, units: float) -> float:
        judged = np.arange(LOOKS - 1)[:, None] >= self._first_look(units)
        stopped = self._closes(np.minimum.accumulate(np.where(judged, self.gaps, np.inf)), units)
        return units * float(LOOKS - stopped.mean(axis=1).sum()) / LOOKS

    def _first_look(self, units: float) -> Ints:
        return np.searchsorted(PROGRESS[:-1], self.opens / units)

    def _tolerance(self, units: float) -> float:
        return (self.scenario.tolerance or 0) * math.sqrt(units)

    @abstractmethod
    def _closes(self, gaps: Floats, units: float) -> Floats: ...


class Crossing(Race):
    """The variant with `lift`, give or take `lift_sd`, must lead every rival by the boundary."""

    def __init__(self, scenario: Scenario, lift: float, lift_sd: float) -> None:
        means, variant = scenario.means(lift), scenario.variant
        self.gain, self.gain_sd = abs(means[variant] - means[0]), abs(means[0]) * lift_sd
        # An arm that runs high also looks more variable, which moves the bar along with it and so damps
        # its noise. Narrowing the gap a little, from either side, measures by how much.
        is_variant = np.arange(scenario.arms) == variant
        sides = np.array([np.zeros(scenario.arms), -1.0 * is_variant, ~is_variant])
        nudged = means + NUDGE * (means[variant] - means[0]) * sides
        expected = scenario.baseline.totals(nudged, MANY_UNITS * scenario.weights)
        errors = np.sqrt(MANY_UNITS * Bounds(expected, scenario.rule).variance(variant))
        own, theirs = 1 + (errors[1:] / errors[0] - 1) / NUDGE
        damping = np.where(is_variant, own[0], theirs).clip(0.1)
        sds = damping * scenario.baseline.unit_sd(means) / np.sqrt(scenario.weights)
        noise, self.lead_sd = without_lead(sds[:, None, None] * paths(scenario.arms), sds, variant)
        bars = noise + errors[0, :, None, None] * _boundary(scenario)
        gaps = bars[~is_variant].max(axis=0) - noise[variant]
        if scenario.baseline.kind == "revenue":
            last = np.add.outer(gaps[-1], self.lead_sd * ndtri(ranks(32)))
            gaps += _skew_allowance(scenario, lift, last)
        super().__init__(scenario, lift, gaps)

    def _closes(self, gaps: Floats, units: float) -> Floats:
        root = math.sqrt(units)
        lead = self.gain * root + self._tolerance(units)
        return np.asarray(ndtr((lead - gaps) / math.hypot(self.lead_sd, self.gain_sd * root)))


class DeadHeat(Race):
    """Among equal arms, the leader's loss bound must fall below the tolerance: the slowest case."""

    def __init__(self, scenario: Scenario) -> None:
        sds = scenario.standard_errors
        noise = sds[:, None, None] * paths(scenario.arms, 2048)
        leader = noise.argmax(axis=0)
        bars = noise + np.hypot(sds[:, None, None], sds[leader]) * _boundary(scenario)
        np.put_along_axis(bars, leader[None], -np.inf, axis=0)
        gaps = bars.max(axis=0) - noise.max(axis=0)
        if scenario.baseline.kind == "revenue":
            gaps += _skew_allowance(scenario, 0.0, gaps[-1])
        super().__init__(scenario, 0.0, gaps)

    def _closes(self, gaps: Floats, units: float) -> Floats:
        return np.asarray(gaps < self._tolerance(units), dtype=float)


def _boundary(scenario: Scenario) -> Floats:
    """The real boundary at each look, in standard errors at the last, which is the horizon."""
    rule = replace(scenario.rule, horizon=MANY_UNITS)
    return np.asarray((boundary(PROGRESS * MANY_UNITS, scenario.arms, rule) / np.sqrt(PROGRESS))[:, None])


def _skew_allowance(scenario: Scenario, lift: float, normal_gaps: Floats) -> float:
    """How much wider the last look's gap is with lognormal spend than with Normal means.

    One large order raises an arm's mean and its variance together, and the worst rival sets the bar.
    The two are compared where a plan usually lies: at the size where three tests in four have crossed.
    """
    usual, gain = float(np.quantile(normal_gaps, 0.75)), abs(lift) * scenario.baseline.mean
    least = gate(scenario, lift, np.array(0.5), at_end=False)
    units = float(np.clip(min(usual / (gain + (scenario.tolerance or 0)), 1e6) ** 2, least, 1e12))
    means = scenario.means(np.full(SPEND_DRAWS // scenario.arms, lift))
    sizes = np.broadcast_to(np.ceil(units * scenario.weights), (1, *means.shape))
    totals = draw_totals(scenario.baseline, means, sizes, np.random.default_rng(0), exact=6)[0]
    bounds = Bounds(totals, replace(scenario.rule, horizon=units))
    _, behind = bounds.loss(scenario.baseline.sign, rivals=np.full(totals.shape, True))
    gaps = behind[:, scenario.variant] + gain if lift else behind.min(axis=1)
    return float(np.quantile(gaps, 0.75)) * math.sqrt(units) - usual

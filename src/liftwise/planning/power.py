"""The chance of a verdict, at the end or before it, without simulating any units.

Arm means are close to Normal, so every test follows the same standard paths whatever its size. A fixed
set of them stands for all, which makes plans repeatable. The noise that matters most, the variant's lead
at the last look, is taken out of the paths and integrated exactly: with two arms and one look nothing is
left, and the textbook formula remains.

Lengths are multiplied by √(mean units an arm), so that they do not change with the size.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.special import gammaincinv, ndtr, ndtri, stdtrit

from liftwise.decisions.sequential import Bounds
from liftwise.inference.arrays import Bools, Floats
from liftwise.inference.comparison import Comparison
from liftwise.inference.totals import Means
from liftwise.metrics.kind import MANY_UNITS, SMALLEST
from liftwise.planning.scenario import Scenario

LOOKS = 100
PROGRESS = np.arange(1, LOOKS + 1) / LOOKS
DAILY = slice(3, None, 4)  # 25 of them, about as many as a test has days. More would hardly change its power
MANY_PATHS = 2048
SLIGHT = 0.015  # misjudging the lift's size in sds by this share moves power by about a point
NUDGE = 1e-4
SPEND_DRAWS = 20_000  # arms' worth of skewed spend, to see what it does to the bound


def ranks(count: int) -> Floats:
    """Probabilities spread evenly between 0 and 1."""
    return (np.arange(count) + 0.5) / count


@lru_cache(maxsize=4)
def paths(arms: int, most: int = 512) -> Floats:
    """Each arm's running mean at each look, (arms, looks, paths), in standard errors at the last."""
    count = max(min(most, 5 * most // arms), 128)  # the best of many arms varies less
    rng = np.random.default_rng(0)
    means = rng.standard_normal((arms, LOOKS, count)).cumsum(axis=1) / (PROGRESS[:, None] * math.sqrt(LOOKS))
    # Ends spread evenly over their distribution give the accuracy of several times as many paths.
    ends = rng.permuted(np.tile(ndtri(ranks(count)), (arms, 1)), axis=1)
    return np.asarray(means - means[:, -1:] + ends[:, None])


def without_lead(noise: Floats, sds: Floats, variant: int) -> tuple[Floats, float]:
    """`noise` (arms, looks, paths) less the variant's last lead over its rivals' mean, and that lead's sd.

    The rivals are weighted by precision, which makes the lead independent of what is left.
    """
    precision = np.where(np.arange(len(sds)) == variant, 0, sds**-2.0)
    shifts = np.tile(precision @ noise[:, -1] / precision.sum(), (len(sds), 1))
    shifts[variant] = noise[variant, -1]
    return noise - shifts[:, None], math.sqrt(sds[variant] ** 2 + 1 / precision.sum())


def gate(scenario: Scenario, lift: float, chances: Floats, *, at_end: bool) -> Floats:
    """The mean units an arm that give every arm the data that the rule asks for, with these chances."""
    shares, share = scenario.design.shares, scenario.design.shares.min()
    expected = scenario.expected(lift)
    rate = max((expected.evidence(expected.units) / expected.units)[0], SMALLEST)
    needed = scenario.kind.minimum.at_end if at_end else scenario.kind.minimum.before_end
    events = needed / share  # over all arms
    if rate > 1 - 1e-9:  # units are counted, so the wait is for the unluckiest of the smallest arms
        chances = chances ** (1 / np.isclose(shares, share).sum())
    else:  # an arm is as likely to be just under its share as just over it
        events = math.floor(events + 1e-6) + 1
    # The wait is about Gamma. Its variance comes from the events, and from the random assignment.
    shape = 1 / ((1 - rate) / events + (1 - share) * rate / needed)
    return np.asarray(gammaincinv(shape, chances) / shape * events / (rate * scenario.arms))


def normal_loss(z: Floats) -> Floats:
    """The expected loss of an arm whose lead is Normal(z, 1): pdf(z) − z·sf(z)."""
    return np.asarray(np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z))


def expected_max(sds: Floats) -> Floats:
    """E[max] of independent Normal(0, sd²) values on the last axis: any arm's loss in a dead heat."""
    tied = Means(np.zeros(sds.shape), sds * math.sqrt(MANY_UNITS), MANY_UNITS)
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
        self.unit_sd = float(scenario.population.unit_sd(self.means.mean()))
        self.sds = 1 / np.sqrt(scenario.weights)
        self.expected = whole = scenario.expected(lift)
        floored, pair = scenario.case(whole).metric.final.totals, [0, scenario.variant]
        raised, own = ((each.unit_variance / each.units)[pair].sum() for each in (floored, whole))
        self.flooring = math.sqrt(raised / own)  # what the floor on a small arm's variance adds to the bar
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
        means = scenario.population.typical(means, sizes)
        step = means[1] - means[0]
        gain = baseline.sign * step * np.mean(1 / baseline.population.unit_sd(means[0] + step * ranks(32)))
        if not scenario.kind.is_rate or scenario.arms > 2:
            return float(gain)
        # Textbooks give both arms the baseline's sd. Where that hardly matters, agree with them.
        textbook = abs(self.means[1] - self.means[0]) / baseline.population.unit_sd(self.means[0])
        return float(np.interp(abs(gain / textbook - 1), [SLIGHT, 2 * SLIGHT], [textbook, gain]))

    def _lead_needed(self, units: float) -> Floats:
        scenario, rule, own_sd = self.scenario, self.scenario.rule, self.sds[self.scenario.variant]
        t = stdtrit(np.maximum(self.expected.freedom(units * scenario.weights), 1), rule.threshold)
        widening = self.flooring * np.average(t, weights=self.sds**2) / ndtri(rule.threshold)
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


class Crossing:
    """Whether the variant with `lift`, give or take `lift_sd`, is shipped by a test that is checked daily.

    On each path and at each look, a lead above `ships` ends the test that way, and one below `stops` ends it
    early or with another arm. The lead is the same at every look, so its chance is a difference of two Φ.
    """

    def __init__(self, scenario: Scenario, lift: float, lift_sd: float) -> None:
        self.scenario, boundary = scenario, scenario.rule.boundary
        means, variant, tolerant = scenario.means(lift), scenario.variant, scenario.tolerance is not None
        self.gain, self.gain_sd = abs(means[variant] - means[0]), abs(means[0]) * lift_sd
        # An arm that runs high also looks more variable, which moves the bar along with it and so damps
        # its noise. Narrowing the gap a little, from either side, measures by how much.
        is_variant = np.arange(scenario.arms) == variant
        sides = np.array([np.zeros(scenario.arms), -1.0 * is_variant, ~is_variant])
        nudged = means + NUDGE * (means[variant] - means[0]) * sides
        expected = Bounds(scenario.population.totals(nudged, MANY_UNITS * scenario.weights), scenario.rule)
        errors = np.sqrt(MANY_UNITS * expected.variance(variant))
        own, theirs = 1 + (errors[1:] / errors[0] - 1) / NUDGE
        damping = np.where(is_variant, own[0], theirs).clip(0.1)
        sds = damping * scenario.population.unit_sd(means) / np.sqrt(scenario.weights)
        standard = paths(scenario.arms) if tolerant else paths(scenario.arms, MANY_PATHS)
        noise, self.lead_sd = without_lead(sds[:, None, None] * standard[:, DAILY], sds, variant)
        noise = noise - noise[variant]

        share, level = PROGRESS[DAILY, None], boundary.level(MANY_UNITS * scenario.weights, 0)
        from_control = np.sqrt(MANY_UNITS * expected.variance(0)[0, :, None, None] / share)
        bars = noise[0] + from_control * boundary.width(level, share)
        others = np.flatnonzero(~is_variant)[1:]
        best_other = noise[others].max(axis=0, initial=-np.inf)
        self.ending, self.accepts = None, np.full(best_other.shape, np.inf)
        if tolerant:  # then only a winner ships by the boundary, and nothing stops early
            to_rivals = errors[0, :, None, None] / np.sqrt(share)
            clear = noise + to_rivals * boundary.width(boundary.either_way, share)
            self.ships = np.maximum(bars[variant], clear[others].max(axis=0, initial=-np.inf))
            self.stops = np.full(best_other.shape, -np.inf)
            self.accepts = (noise + errors[0, :, None, None] * _sequence(scenario)[DAILY])[~is_variant].max(0)
            self.ending = Ending(scenario, lift, lift_sd)
        else:
            floors = noise[0] + from_control * boundary.futility(level, share)
            self.ships = np.maximum(bars[variant], best_other)
            self.stops = np.maximum(
                np.where((noise[others] < floors[others]).all(axis=0), floors[variant], -np.inf),
                np.where((noise[others] > bars[others]).any(axis=0), best_other, -np.inf),
            )
        if scenario.population.skewed and lift:

            def gaps(bounds: Bounds) -> Floats:
                lead = scenario.baseline.sign * (bounds.observed[:, variant] - bounds.observed[:, 0])
                return np.asarray(level * np.sqrt(bounds.variance(0)[:, variant]) - lead + self.gain)

            normal = np.add.outer(bars[variant, -1], self.lead_sd * ndtri(ranks(32)))
            allowance = _skew_allowance(scenario, lift, normal, gaps, 0.65)
            self.ships, self.stops = self.ships + allowance, self.stops + allowance
        self.opens = gate(scenario, lift, ranks(noise.shape[-1]), at_end=False)
        self._least: dict[int, Floats] = {}  # by the first look, where that is the same on every path

    def power(self, units: float) -> float:
        early, late = np.searchsorted(
            PROGRESS[DAILY], _first_share(self.scenario, self.opens[[0, -1]], units)
        )
        if (least := self._least.get(early) if early == late else None) is None:
            ships, stopped = self._bars(units)
            least = np.minimum(ships[0], np.maximum(ships[1:], stopped[:-1]).min(axis=0))
            if early == late and not self.ending:
                self._least[early] = least
        chances = self._above(least, units)
        return float((np.maximum(chances, self.ending.chances(units)) if self.ending else chances).mean())

    def average_units(self, units: float) -> float:
        ships, stopped = self._bars(units)
        running = self._above(stopped, units) - self._above(np.minimum.accumulate(ships), units)
        return units * float(1 + running[:-1].clip(0).mean(axis=1).sum()) / len(running)

    def _bars(self, units: float) -> tuple[Floats, Floats]:
        """The lead that ships at each look, and that below which the test has stopped by then."""
        judged = PROGRESS[DAILY, None] >= _first_share(self.scenario, self.opens, units)
        ships = np.minimum(self.ships, self.accepts - (self.scenario.tolerance or 0) * math.sqrt(units))
        return np.where(judged, ships, np.inf), np.maximum.accumulate(np.where(judged, self.stops, -np.inf))

    def _above(self, leads: Floats, units: float) -> Floats:
        root = math.sqrt(units)
        return np.asarray(ndtr((self.gain * root - leads) / math.hypot(self.lead_sd, self.gain_sd * root)))


class DeadHeat:
    """Among equal arms, the leader's loss bound must fall below the tolerance: the slowest case."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, sds = scenario, scenario.standard_errors
        noise = sds[:, None, None] * paths(scenario.arms, MANY_PATHS)
        leader = noise.argmax(axis=0)
        bars = noise + np.hypot(sds[:, None, None], sds[leader]) * _sequence(scenario)
        np.put_along_axis(bars, leader[None], -np.inf, axis=0)
        gaps = bars.max(axis=0) - noise.max(axis=0)
        if scenario.population.skewed:

            def bound(bounds: Bounds) -> Floats:
                everyone = np.full(bounds.observed.shape, True)
                return np.asarray(bounds.loss(scenario.baseline.sign, everyone)[1].min(axis=1))

            gaps += _skew_allowance(scenario, 0.0, gaps[-1], bound, 0.75)
        self.gaps = gaps[:-1]  # the last look is the horizon, where the posterior decides
        self.opens = gate(scenario, 0.0, ranks(gaps.shape[1]), at_end=False)

    def power(self, units: float) -> float:
        return float(self._closed(units).any(axis=0).mean())

    def average_units(self, units: float) -> float:
        stopped = np.logical_or.accumulate(self._closed(units))
        return units * float(LOOKS - stopped.mean(axis=1).sum()) / LOOKS

    def _closed(self, units: float) -> Bools:
        # Where the least days are the whole test, the last look before the horizon stands for that day.
        judged = PROGRESS[:-1, None] >= _first_share(self.scenario, self.opens, units, PROGRESS[-2])
        return np.asarray(judged & (self.gaps < (self.scenario.tolerance or 0) * math.sqrt(units)))


def _first_share(scenario: Scenario, opens: Floats, units: float, latest: float = 1) -> Floats:
    """How far along each path has both its minimum of data and its least days."""
    waiting = min(
        (scenario.rule.min_days - scenario.window) / (scenario.days_to_enter(units) or math.inf), latest
    )
    return np.maximum(opens / units, waiting - 1e-9)


def _sequence(scenario: Scenario) -> Floats:
    """The confidence sequence at each look, in standard errors at the last, which is the horizon."""
    horizon = scenario.units if scenario.rule.days else None  # a plan in days does not tune it
    rule = scenario.rule if horizon else scenario.rule.with_options(horizon=MANY_UNITS)
    width = rule.sequence.width(PROGRESS * (horizon or MANY_UNITS), scenario.arms)
    return np.asarray((width / np.sqrt(PROGRESS))[:, None])


def _skew_allowance(
    scenario: Scenario, lift: float, normal_gaps: Floats, gaps: Callable[[Bounds], Floats], crossed: float
) -> float:
    """How much wider the last look's `gaps` to a verdict are with lognormal spend than with Normal means.

    One large order raises an arm's mean and its variance together. The two are compared where a plan
    usually lies: at the size where a share `crossed` of tests are across at that look.
    """
    usual, gain = float(np.quantile(normal_gaps, crossed)), abs(lift) * scenario.baseline.mean
    least = gate(scenario, lift, np.array(0.5), at_end=False)
    units = float(np.clip(min(usual / (gain + (scenario.tolerance or 0)), 1e6) ** 2, least, 1e12))
    means = scenario.means(np.full(SPEND_DRAWS // scenario.arms, lift))
    sizes = np.broadcast_to(np.ceil(units * scenario.weights), (1, *means.shape))
    totals = scenario.population.draw(means, sizes, np.random.default_rng(0), rough=True)[0]
    bounds = Bounds(totals, scenario.rule.with_options(horizon=units))
    return float(np.quantile(gaps(bounds), crossed)) * math.sqrt(units) - usual

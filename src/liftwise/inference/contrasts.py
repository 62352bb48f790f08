"""The posterior of an arm's difference from the control, and of its lift.

Both come from one integral over the control c, for an arm θ:

    P(θ < slope·c + shift) = ∫ f_c(x) F_θ(slope·x + shift) dx

A difference d has slope 1 and shift d; a lift l has slope 1 ± l, by the sign of the control.
Functions here take pairs: parameters of shape (2, pairs), the control first.
"""

import numpy as np
from scipy.special import ndtri

from liftwise.inference.arrays import Bools, Floats, Ints
from liftwise.inference.curves import Curves, Resolution, by_resolution, solve
from liftwise.inference.posteriors import Posterior
from liftwise.inference.quadrature import gauss_rule

# Values beyond a metric's range map to infinite positions, which the clipping and `solve` expect.
_quiet = np.errstate(over="ignore", invalid="ignore", divide="ignore")


@_quiet
def intervals(pairs: Posterior, tail: float, with_lift: Bools) -> Floats:
    """Rows of diff_low, diff_high, lift_low, lift and lift_high, leaving `tail` beyond each end."""
    ends = np.empty((5, with_lift.size))
    for resolution, items in by_resolution(pairs.smoothness.min(axis=0), tail):
        ends[:, items] = _Contrasts(pairs[:, items], resolution).intervals(tail, with_lift[items])
    return ends


@_quiet
def diff_below(pairs: Posterior, diff: Floats) -> Floats:
    """P(arm − control < diff)."""
    chance = np.empty(diff.shape)
    for resolution, items in by_resolution(pairs.smoothness.min(axis=0), tail=0.5):
        contrasts = _Contrasts(pairs[:, items], resolution)
        chance[items] = contrasts.cdf(diff[items], np.arange(len(items)), np.zeros(len(items), bool))
    return chance.clip(0, 1)


class _Contrasts:
    """A block of pairs at one resolution. The lift of a positive metric is handled as ln(1 + lift)."""

    def __init__(self, pairs: Posterior, resolution: Resolution) -> None:
        self.count = pairs.mean.shape[1]
        # Measured from the control, means near 1e9 lose no digits.
        self.origin = np.zeros(self.count) if pairs.positive else pairs.mean[0]
        self.pairs, self.resolution = pairs.less(self.origin), resolution
        self.curves = Curves(self.pairs.map(np.ravel), resolution.scores)
        marks = self.curves.edges[:: resolution.stride]
        self.control_marks, self.arm_values = marks[:, : self.count], pairs.value(marks[:, self.count :])
        self.zero = pairs.position(-self.origin)

    def intervals(self, tail: float, with_lift: Bools) -> Floats:
        scores = -ndtri(tail) * np.array([-1, 1, -1, 0, 1])
        relative = np.array([False, False, True, True, True])
        guess, spread = self._guess(scores, relative)
        row, pair = np.nonzero(with_lift | ~relative[:, None])
        ends = np.full(guess.shape, np.nan)
        ends[row, pair] = solve(
            lambda x, which: self.cdf(x, pair[which], relative[row[which]]),
            scores[row],
            guess[row, pair],
            spread[row, pair],
            self.resolution.tolerance,
        )
        if self.pairs.positive:
            ends[relative] = np.expm1(ends[relative])
        return ends

    def _guess(self, scores: Floats, relative: Bools) -> tuple[Floats, Floats]:
        """Quantiles and their spread, from each contrast's mean, variance and third cumulant."""
        mean, variance = self.pairs.mean, self.pairs.sd**2 + 1e-260
        if self.pairs.positive:  # as if each arm were a Gamma, and so its logarithm a log-Gamma
            squared_cv = np.minimum(variance / mean**2, 4.0)
            by_arm = [
                [mean, np.log(mean) - squared_cv / 2],
                [variance, squared_cv],
                [2 * variance * (variance / mean), -(squared_cv**2)],
            ]
        else:
            scale = np.array([1 + mean[1] / self.origin, np.ones(self.count)]) / abs(self.origin)
            by_arm = [[mean, mean * scale], [variance, variance * scale**2], [0 * mean, 0 * mean]]
        control, arm = np.array(by_arm).take(relative, axis=1).transpose(2, 0, 1, 3)
        centre, variance, third = arm[0] - control[0], arm[1] + control[1], arm[2] - control[2]
        sd, scores = np.sqrt(variance), scores[:, None]
        bend = np.minimum(np.maximum(third / (6 * variance), sd / -20), sd / 20)  # Cornish and Fisher
        return centre + scores * sd + (scores * scores - 1) * bend, sd + 2 * scores * bend

    def cdf(self, x: Floats, pair: Ints, relative: Bools) -> Floats:
        """P(contrast < x) for each listed pair: of its lift where `relative`, else of its difference."""
        low, high = self.control_marks[0][pair], self.control_marks[-1][pair]
        if self.pairs.positive:
            slope = np.exp(np.minimum(np.maximum(x * relative, -700.0), 700.0))
            return self._below(slope, np.where(relative, 0.0, x), pair, low, high)
        zero = np.where(relative, self.zero[pair].clip(low, high), low)
        chance = np.zeros(x.shape)
        for sign, start, stop in ((1, zero, high), (-1, low, zero)):
            (at,) = np.nonzero(start < stop)
            if at.size:
                slope = np.where(relative, 1 + sign * x, 1)
                shift = np.where(relative, sign * x * self.origin[pair], x)
                slope[slope == 0] = 1e-16
                chance[at] += self._below(slope[at], shift[at], pair[at], start[at], stop[at])
        return chance

    def _below(self, slope: Floats, shift: Floats, pair: Ints, low: Floats, high: Floats) -> Floats:
        """P(arm < slope·control + shift, with the control positioned between `low` and `high`)."""
        value, position = self.pairs.value, self.pairs.position
        rule = gauss_rule(self.resolution.nodes, self.resolution.crowding)
        # Only where the line crosses the arm's range is there anything to integrate.
        crossings = position((self.arm_values.take(pair, axis=1) - shift) / slope)
        first, last = np.minimum(np.maximum(np.sort(crossings[:: len(crossings) - 1], axis=0), low), high)
        edges = np.concatenate([self.control_marks.take(pair, axis=1), crossings])
        edges = np.sort(np.minimum(np.maximum(edges, first), last), axis=0)
        width = edges[2:-1] - edges[1:-2]
        control = (edges[1:-2] + rule.nodes[:, None, None] * width).reshape(-1, len(pair))
        heights = self.curves.density(control, pair)
        heights *= self.curves.cdf(position(slope * value(control) + shift), pair + self.count)
        crossing = (rule.integral(heights.reshape(-1, *width.shape)) * width).sum(axis=0)
        clear_from, clear_to = self.curves.cdf(np.where(slope > 0, [last, high], [low, first]), pair)
        chance: Floats = crossing + clear_to - clear_from
        return chance

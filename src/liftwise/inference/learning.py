"""The centre and the scale of a prior on lift, from past tests.

A test's evidence for them is that of the joint model, ∫ ∏ Z_i(c) dc, with each arm's likelihood taken as
Normal in its log mean. Student's t is a mixture of Normals, so Z_i is then one too. A likelihood does not
depend on why a test stopped, so tests that a sequential rule ended need no correction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.inference import panels
from liftwise.inference.arrays import Floats
from liftwise.inference.likelihoods import Counted
from liftwise.inference.mixtures import Mixture
from liftwise.inference.priors import MAX_CENTRE, MAX_LIFT_SCALE, MIN_LIFT_SCALE, LiftPrior
from liftwise.inference.quadrature import apply, blocks, gauss_rule
from liftwise.inference.shrinkage import LEAST_ERROR, shrink, t_components
from liftwise.inference.totals import Totals

DF = 4.0
MIN_TESTS = 10
MIN_EVIDENCE = 10  # expected conversions or buyers, or units, for an arm's likelihood to be near Normal
SCALE_SPREAD = 0.5  # of the half-normal prior on the scale: wide, since to err that way is to shrink less
CENTRE_SPREAD = 0.1  # of the Normal prior on the centre
FIRST_LOOK = 100  # tests of each size that find roughly where the scale lies
MAX_MOVES = 30
_LOG_SCALES = np.log([MIN_LIFT_SCALE, MAX_LIFT_SCALE])

# For tests with as many arms, (3, arms, tests): log means, their variances, and 1 for each arm that is a
# variant set against a control. Any control comes first.
Group = Floats


@dataclass(frozen=True, eq=False)
class Learned:
    """The posterior of the scale and the centre, as a table over the scale."""

    scales: Floats
    centres: Mixture  # the chance of each scale and, given it, the centre's mean and variance

    @lazy
    def prior(self) -> LiftPrior:
        """The t whose mean and variance are those of a new test's lift, with both integrated out."""
        square = self.centres.average(self.scales**2) + self.centres.variance * (DF - 2) / DF
        centre = float(self.centres.mean.clip(-MAX_CENTRE, MAX_CENTRE))
        return LiftPrior(min(float(np.sqrt(square)), MAX_LIFT_SCALE), DF, centre=centre)

    @property
    def scale_interval(self) -> list[float]:
        """At 90%."""
        mass = self.centres.weights
        return [*map(float, np.interp([0.05, 0.95], np.cumsum(mass) - mass / 2, self.scales))]

    @property
    def centre_interval(self) -> list[float]:
        if not self.centres.variance:
            return [0.0, 0.0]
        return [*map(float, self.centres.quantiles(ndtri(np.array([0.05, 0.95]))))]


def learn_lifts(log_lifts: ArrayLike, errors: ArrayLike, tests: ArrayLike | None = None) -> Learned:
    """Learn from each variant's log lift against its control, and its standard error. NaN is left out.

    Variants with the same label in `tests` share a control, taken to be as large as the largest of them.
    """
    lifts, noise = np.asarray(log_lifts, float), np.maximum(errors, LEAST_ERROR) ** 2
    told = np.isfinite(lifts + noise)
    labels = np.arange(len(lifts)) if tests is None else np.asarray(tests)
    _, test, sizes = np.unique(labels[told], return_inverse=True, return_counts=True)
    order, groups = test.argsort(kind="stable"), []
    for size in np.unique(sizes).tolist():
        at = np.flatnonzero(told)[order[sizes[test[order]] == size]].reshape(-1, size).T
        shared, none = noise[at].min(axis=0, keepdims=True) / 2, np.zeros((1, at.shape[1]))
        variants = [lifts[at], noise[at] - shared, np.ones(at.shape)]
        groups.append(np.concatenate([[none, shared, none], variants], axis=1))
    if len(sizes) < MIN_TESTS:
        raise InputError(f"a prior needs at least {MIN_TESTS} past tests, and {len(sizes)} can be used.")
    return learn(groups)


@np.errstate(all="ignore")  # for arms that are left out
def groups_of(totals: Totals, *, has_control: bool) -> list[Group]:
    """From totals of shape (tests, arms) with any control first, by how many arms can be used."""
    likelihood, known = totals.likelihood(), totals.posterior((None,)).known
    units = np.where(known, totals.units, 0)
    share = units / units.sum(axis=1, keepdims=True)
    # Arms are chosen by what they should have seen. Choosing by what they did see would drop the losers.
    evidence = units
    if isinstance(likelihood, Counted):
        evidence = share * np.where(known, likelihood.events, 0).sum(axis=1, keepdims=True)
    usable = (evidence >= MIN_EVIDENCE) & likelihood.applies(known)[:, None]

    # The Normal that agrees with the likelihood at its peak and at the pooled mean. The usual standard
    # error is larger for an arm that came out low, and would make noise look like real differences.
    u = np.log(likelihood.anchor / np.nansum(share * likelihood.anchor, axis=1, keepdims=True))
    variance = likelihood.width**2
    if isinstance(likelihood, Counted):
        drop = -likelihood.log(-u)
        variance = np.where(drop > 1e-3, u * u / (2 * drop), variance)
    variant = usable[:, :1] & (np.arange(u.shape[1]) > 0) & has_control
    rows, counts = np.array([u, variance, variant]), usable.sum(axis=1)
    return [
        rows[:, usable & (counts == count)[:, None]].reshape(3, -1, count).swapaxes(1, 2)
        for count in np.unique(counts[counts > 1])
    ]


def learn(groups: Sequence[Group]) -> Learned:
    """A sample of the tests finds roughly where to look, cheaply."""
    sample = [group[..., :: group.shape[2] // FIRST_LOOK + 1] for group in groups]
    rough = _close_in(sample, _LOG_SCALES, depth=25)
    return _close_in(groups, np.log(rough.scales[[0, -1]]), depth=12)


def _close_in(groups: Sequence[Group], window: Floats, depth: float) -> Learned:
    """Move a window on the log scale until it just holds the density that is within `depth` of the peak."""
    window = np.where(np.isclose(window, _LOG_SCALES), _LOG_SCALES, window)
    for _ in range(MAX_MOVES):
        points, fine = panels.nodes(window)[0], np.linspace(window[0], window[1], 1001)
        scales = np.exp(points)
        log, centres, variances = np.array([_over_centre(groups, scale) for scale in scales.ravel()]).T
        log = log[:, None] + points - 0.5 * (scales / SCALE_SPREAD) ** 2
        log = panels.interpolate(window, log - log.max(), fine)
        ends, width = fine[log >= log.max() - depth][[0, -1]], np.ptp(window)
        cut_off = (ends == window) & (window != _LOG_SCALES)
        if not cut_off.any() and (np.ptp(ends) > width / 2 or width < 1):
            break
        window = (ends + np.where(cut_off, width, width / 20) * [-1, 1]).clip(*_LOG_SCALES)
    mass = np.exp(log - log.max())
    means = np.interp(fine, points.ravel(), centres)
    doubt = np.exp(np.interp(fine, points.ravel(), np.log(variances))) if variances.all() else 0 * fine
    return Learned(np.exp(fine), Mixture(mass / mass.sum(), means, doubt))


def _over_centre(groups: Sequence[Group], scale: float) -> tuple[float, float, float]:
    """The log evidence for a scale, and the centre's mean and variance, by a parabola about its peak."""
    if not any(group[2].any() for group in groups):
        return sum(log_evidence(group, scale) for group in groups), 0, 0
    guess, step = _rough_centre(groups, scale)
    before, at, after = (
        sum(log_evidence(group, scale, centre) for group in groups) - 0.5 * (centre / CENTRE_SPREAD) ** 2
        for centre in (guess - step, guess, guess + step)
    )
    slope, bend = (after - before) / 2, max(2 * at - before - after, 0.5)
    move = np.clip(slope / bend, -3, 3)
    variance = step**2 / bend
    return at + slope * move - bend * move**2 / 2 + np.log(variance) / 2, guess + step * move, variance


def _rough_centre(groups: Sequence[Group], scale: float) -> tuple[float, float]:
    """A robust mean of each test's variants against its control, and 1.5 of its standard errors."""

    def contrast(mean: Floats, variance: Floats, variant: Floats) -> Floats:
        spread = variance + scale**2 / 2
        weight = variant / spread
        total = weight.sum(axis=0)
        return np.array([(weight * mean).sum(axis=0) / total - mean[0], 1 / total + spread[0]])

    lifts, variances = np.concatenate([contrast(*group[..., group[2, -1] > 0]) for group in groups], axis=1)
    centre = float(np.median(lifts))
    for _ in range(20):
        weights = (DF + 1) / (DF * variances + (lifts - centre) ** 2)
        precision = weights.sum() + CENTRE_SPREAD**-2
        centre = weights @ lifts / precision
    return centre, 1.5 / np.sqrt(precision)


def log_evidence(group: Group, scale: float, centre: float = 0.0) -> float:
    """Σ over tests of ln ∫ ∏ Z_i(c) dc."""
    rule, total = gauss_rule(10), 0.0
    (arms, tests), (shares, spreads) = group.shape[1:], t_components(DF, 1)
    for block in blocks(np.ones(tests, bool), len(rule.nodes) * arms * arms):
        mean, variance, variant = group[..., block]
        mean = mean - centre * variant
        mean, variance = np.take_along_axis(np.array([mean, variance]), mean.argsort(axis=0)[None], axis=1)
        # Each arm takes the values of c that are nearest to it, so that no peak between far arms is missed.
        widths = np.sqrt(variance + scale**2 / 2)
        finest, outside = widths.min(axis=0), 12 * widths.max(axis=0, keepdims=True)
        halves = np.arcsinh(np.concatenate([outside, np.diff(mean, axis=0) / 2, outside]) / finest)
        span = halves[1:] + halves[:-1]
        v = rule.nodes[:, None, None] * span - halves[:-1]
        # Single precision is ample beside the Normal approximation, and three times as fast.
        squares = ((mean + finest * np.sinh(v) - mean[:, None, None]) ** 2).astype(np.float32)
        evidence = np.full(squares.shape, 1e-30, np.float32)
        for share, spread in zip(shares, scale**2 / 2 * spreads, strict=True):
            precision = (1 / (variance + spread)).astype(np.float32)[:, None, None]
            term = np.maximum(squares * (-0.5 * precision), -60)
            np.exp(term, out=term)
            term *= np.float32(share) * np.sqrt(precision)
            evidence += term
        log = np.log(evidence).sum(axis=0, dtype=float)
        peak = log.max(axis=(0, 1))
        mass = apply(rule.weights, np.exp(log - peak) * np.cosh(v)) * span * finest
        total += (np.log(mass.sum(axis=0)) + peak).sum()
    return total


def typical_winner(groups: Sequence[Group], prior: LiftPrior, direction: int) -> tuple[float, float]:
    """A lift as seen, and what the prior makes of it. Without any winner, the least lift that would be one.

    Its size is the median of those that reached a 95% chance to beat the first arm, either way round.
    """
    lift = np.concatenate([abs(mean[1:] - mean[0]).ravel() for mean, _, _ in groups])
    variance = np.concatenate([(each[1:] + each[0]).ravel() for _, each, _ in groups])
    least = ndtri(0.95) * np.sqrt(variance)
    won = lift > least
    seen, noise = np.median([lift[won], variance[won]] if won.any() else [least, variance], axis=1)
    shrunk = shrink(direction * seen, np.sqrt(noise), prior).mean
    return float(np.expm1(direction * seen)), float(np.expm1(shrunk))

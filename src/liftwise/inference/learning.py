"""The scale of a prior on lift, from past tests.

A test's evidence for the scale s is that of the joint model, ∫ ∏ Z_i(c) dc, with each arm's likelihood
taken as Normal in its log mean. Student's t is a mixture of Normals, so Z_i is then one too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.inference import panels
from liftwise.inference.arrays import Floats
from liftwise.inference.likelihoods import Counted
from liftwise.inference.priors import MAX_LIFT_SCALE, MIN_LIFT_SCALE, LiftPrior
from liftwise.inference.quadrature import apply, blocks, gauss_rule
from liftwise.inference.totals import Totals

DF = 4.0
MIN_TESTS = 10
MIN_EVIDENCE = 10  # expected conversions or buyers, or units, for an arm's likelihood to be near Normal
SCALE_SPREAD = 0.5  # of the half-normal prior on the scale: wide, since to err that way is to shrink less
FIRST_LOOK = 100  # tests of each size that find roughly where the scale lies
MAX_MOVES = 30
_LOG_SCALES = np.log([MIN_LIFT_SCALE, MAX_LIFT_SCALE])

# t = Normal/√λ for λ ~ Gamma(df/2, rate df/2), by the trapezoid rule in ln λ.
_LAMBDAS = np.exp(np.arange(-13, 2.5, 1.0))
_SHARES = _LAMBDAS ** (DF / 2) * np.exp(-DF / 2 * _LAMBDAS)
_SHARES /= _SHARES.sum()

# Log means in rising order and their variances, for tests with as many arms: (2, arms, tests).
Group = Floats


@dataclass(frozen=True, kw_only=True)
class Fit:
    prior: LiftPrior
    scale_low: float  # a 90% interval
    scale_high: float
    tests: int  # how many had two arms with enough data
    winner_lift: float  # the median lift that reached a 95% chance to beat the first arm, either way round
    shrunk_lift: float  # what the prior makes of it


def fit(batches: Sequence[Totals], invalid: int) -> Fit:
    """Learn from totals of shape (tests, arms), beside which `invalid` tests were left out."""
    pairs = [estimate for totals in batches for estimate in _estimates(totals)]
    count = sum(group.shape[2] for group in pairs)
    if count < MIN_TESTS:
        failed: list[str | Option] = (
            [f" ({invalid} more failed a health check: see ", Option("split"), ")"] if invalid else []
        )
        raise InputError(
            f"a prior needs at least {MIN_TESTS} past tests to learn from, and {count} can be used",
            *failed,
            f". A test needs two arms, each with {MIN_EVIDENCE} expected conversions or buyers, or as many "
            "units and a mean clearly above zero. Add tests, or state a prior on lift yourself.",
        )
    groups = [np.take_along_axis(group, group[:1].argsort(axis=1), axis=1) for group in pairs]
    scales, mass = _scale_posterior(groups)
    # The t whose variance is that of a new test's lift with the scale integrated out.
    prior = LiftPrior(float(np.sqrt(mass @ scales**2)), DF)
    low, high = np.interp([0.05, 0.95], np.cumsum(mass) - mass / 2, scales).tolist()
    seen, shrunk = np.expm1(_typical_winner(pairs, prior)).tolist()
    return Fit(prior=prior, scale_low=low, scale_high=high, tests=count, winner_lift=seen, shrunk_lift=shrunk)


@np.errstate(all="ignore")  # for arms that are left out
def _estimates(totals: Totals) -> list[Floats]:
    """Log means and their variances, in the arms' own order, grouped by how many arms can be used."""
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
    both, counts = np.array([u, variance]), usable.sum(axis=1)
    return [
        both[:, usable & (counts == count)[:, None]].reshape(2, -1, count).swapaxes(1, 2)
        for count in np.unique(counts[counts > 1])
    ]


def _scale_posterior(groups: list[Group]) -> tuple[Floats, Floats]:
    """Scales and their probabilities. A sample of the tests finds roughly where to look, cheaply."""
    sample = [group[..., :: group.shape[2] // FIRST_LOOK + 1] for group in groups]
    rough, _ = _close_in(sample, _LOG_SCALES, depth=25)
    log_scales, mass = _close_in(groups, rough[[0, -1]], depth=12)
    return np.exp(log_scales), mass / mass.sum()


def _close_in(groups: list[Group], window: Floats, depth: float) -> tuple[Floats, Floats]:
    """Move a window on the log scale until it just holds the density that is within `depth` of the peak."""
    for _ in range(MAX_MOVES):
        points, fine = panels.nodes(window)[0], np.linspace(window[0], window[1], 1001)
        scales = np.exp(points)
        log = np.array([[sum(log_evidence(group, scale) for group in groups)] for scale in scales.ravel()])
        log += points - 0.5 * (scales / SCALE_SPREAD) ** 2
        log = panels.interpolate(window, log - log.max(), fine)
        ends, width = fine[log >= log.max() - depth][[0, -1]], np.ptp(window)
        cut_off = (ends == window) & (window != _LOG_SCALES)
        if not cut_off.any() and (np.ptp(ends) > width / 2 or width < 1):
            break
        window = (ends + np.where(cut_off, width, width / 20) * [-1, 1]).clip(*_LOG_SCALES)
    return fine, np.exp(log - log.max())


def log_evidence(group: Group, scale: float) -> float:
    """Σ over tests of ln ∫ ∏ Z_i(c) dc."""
    rule, total = gauss_rule(10), 0.0
    arms, tests = group.shape[1:]
    for block in blocks(np.ones(tests, bool), len(rule.nodes) * arms * arms):
        mean, variance = group[..., block]
        # Each arm takes the values of c that are nearest to it, so that no peak between far arms is missed.
        widths = np.sqrt(variance + scale**2 / 2)
        finest, outside = widths.min(axis=0), 12 * widths.max(axis=0, keepdims=True)
        halves = np.arcsinh(np.concatenate([outside, np.diff(mean, axis=0) / 2, outside]) / finest)
        span = halves[1:] + halves[:-1]
        v = rule.nodes[:, None, None] * span - halves[:-1]
        # Single precision is ample beside the Normal approximation, and three times as fast.
        squares = ((mean + finest * np.sinh(v) - mean[:, None, None]) ** 2).astype(np.float32)
        evidence = np.full(squares.shape, 1e-30, np.float32)
        for share, spread in zip(_SHARES, scale**2 / 2 / _LAMBDAS, strict=True):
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


def _typical_winner(groups: list[Floats], prior: LiftPrior) -> tuple[float, float]:
    """A log lift as seen, and its posterior mean. Without any winner, the least lift that would be one."""
    lift = np.concatenate([abs(mean[1:] - mean[0]).ravel() for mean, _ in groups])
    variance = np.concatenate([(each[1:] + each[0]).ravel() for _, each in groups])
    least = ndtri(0.95) * np.sqrt(variance)
    won = lift > least
    seen, noise = np.median([lift[won], variance[won]] if won.any() else [least, variance], axis=1)
    signal = prior.arm_scale**2 * np.add.outer(1 / _LAMBDAS, 1 / _LAMBDAS)
    log = np.log(np.outer(_SHARES, _SHARES)) - 0.5 * (seen**2 / (signal + noise) + np.log(signal + noise))
    return seen, seen * np.average(signal / (signal + noise), weights=np.exp(log - log.max()))

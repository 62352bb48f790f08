"""What a lift should really be, once the luck in its estimate is taken out.

The prior on log lift is a mixture of Normals about one centre, so the posterior is a mixture too. Being a
posterior, it stays right for an arm that was picked because it won, and for a test that stopped early.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from liftwise.core.lazy import lazy
from liftwise.inference.arrays import Bools, Floats, divide
from liftwise.inference.mixtures import Mixture
from liftwise.inference.priors import LiftPrior
from liftwise.inference.student import LIFT_DISTANCE
from liftwise.inference.totals import Totals

# Without a prior, lifts may be of any usual size. The last scale lets a huge, well measured one stand.
SCALES = np.r_[np.geomspace(0.003, 0.3, 11), 1.0]
SHARES = np.r_[np.full(11, 0.999 / 11), 0.001]
LEAST_RATIO = 0.1  # of an arm to the control. Nearer zero, or across it, log lift gives way to lift itself
LEAST_ERROR = 1e-12  # of an estimate without variance


@dataclass(frozen=True, eq=False)
class Estimate:
    """Each arm against the control, from the data alone. NaN where that cannot be told."""

    change: Floats  # ln(arm/control) where `logged`, and elsewhere arm/control − 1
    error: Floats  # its standard error
    logged: Bools
    baseline: Floats  # the control's mean, (..., 1)

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, lift: Floats, error: Floats, baseline: Floats) -> "Estimate":
        """From arm/control − 1. The error is scaled to keep its z, which is what a verdict goes by."""
        logged = lift > LEAST_RATIO - 1
        change = np.where(logged, np.log1p(lift), lift)
        return cls(
            change, np.maximum(error * np.where(lift == 0, 1, change / lift), LEAST_ERROR), logged, baseline
        )

    @property
    def lift(self) -> Floats:
        """arm/control − 1."""
        return np.where(self.logged, np.expm1(self.change), self.change)

    def where(self, arms: Bools, others: "Estimate") -> "Estimate":
        change, error = np.where(arms, [self.change, self.error], [others.change, others.error])
        return Estimate(change, error, np.where(arms, self.logged, others.logged), self.baseline)


@np.errstate(all="ignore")  # for arms without data, which come out as NaN
def estimate(totals: Totals, control: int) -> Estimate:
    observed, weight = totals.observed, divide(1.0, totals.units)
    spread = totals.unit_variance / np.maximum(1 - 2 / totals.freedom(totals.units), 0)  # as Student's t has
    baseline, own_spread, own_weight = (each[..., control, None] for each in (observed, spread, weight))
    # A small arm that has yet to meet its big spenders looks certain, so the pooled variance is a floor.
    variance = np.maximum(
        spread * weight + own_spread * own_weight, spread * own_weight + own_spread * weight
    )
    told = (baseline**2 > LIFT_DISTANCE**2 * own_spread * own_weight) & np.isfinite(variance)
    told[..., control] = False
    lift = np.where(told, (observed - baseline) / baseline, np.nan)
    return Estimate.of(lift, np.sqrt(variance) / abs(baseline), baseline)


def shrink(log_lift: ArrayLike, error: ArrayLike, prior: LiftPrior | None = None) -> Mixture:
    """The posterior of each log lift, from its estimate and standard error. None is the default mixture."""
    shares, variances = lift_components(prior.df) if prior else (SHARES, SCALES**2)
    centre, scale = (prior.centre, prior.scale) if prior else (0.0, 1.0)
    away, noise = np.broadcast_arrays(np.asarray(log_lift, float) - centre, np.square(error))
    column = (-1, *(1,) * away.ndim)
    signal = variances.reshape(column) * scale**2
    both = signal + noise
    log = np.log(shares).reshape(column) - 0.5 * (away**2 / both + np.log(both))
    weights, kept = np.exp(log - log.max(axis=0)), signal / both
    return Mixture(weights / weights.sum(axis=0), centre + kept * away, kept * noise)


def t_components(df: float, step: float) -> tuple[Floats, Floats]:
    """Student's t as shares and variances: Normal/√λ for λ ~ Gamma(df/2, rate df/2), evenly in ln λ."""
    log_precision = np.arange(-np.ceil((6 + 28 / df) / step), 2.5 / step) * step
    shares = np.exp(df / 2 * (log_precision - np.exp(log_precision)))
    return shares / shares.sum(), np.exp(-log_precision)


@lru_cache(maxsize=8)
def lift_components(df: float) -> tuple[Floats, Floats]:
    """The same for the log lift between two arms under `LiftPrior(1, df)`. Like variances are merged."""
    shares, variances = t_components(df, 1 / df)
    shares, variances = np.outer(shares, shares).ravel(), np.add.outer(variances, variances).ravel() / 2
    group = np.unique(np.floor(np.arcsinh(np.log(variances)) * df), return_inverse=True)[1]
    merged = np.bincount(group, shares).astype(float)
    return merged, np.bincount(group, shares * variances) / merged


@dataclass(frozen=True, eq=False)
class Shrunk:
    """The posterior of arm/control − 1, for every arm of a batch."""

    seen: Estimate
    prior: LiftPrior | None

    @lazy
    def mean(self) -> Floats:
        return self._change.average(self._means)

    def quantiles(self, scores: Floats) -> Floats:
        """For each score a row: where the posterior reaches Φ(score)."""
        change = self._change.quantiles(scores)
        return np.where(self.seen.logged, np.expm1(change), change)

    @lazy
    def shortfall(self) -> tuple[Floats, Floats]:
        """The means of its part below zero and of its part above, both as sizes."""
        sd = np.sqrt(self._change.variances)
        z = self._change.means / sd

        def part(side: int) -> Floats:
            logged = side * ((1 + self._means) * ndtr(side * (z + sd)) - ndtr(side * z))
            plain = sd * (side * z * ndtr(side * z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
            return np.maximum(self._change.average(np.where(self.seen.logged, logged, plain)), 0)

        return part(-1), part(1)

    @lazy
    def _change(self) -> Mixture:
        return shrink(self.seen.change, self.seen.error, self.prior)

    @lazy
    def _means(self) -> Floats:
        """Under each Normal. A variance past 1 would make the mean all tail, and is cut there."""
        means, variances = self._change.means, np.minimum(self._change.variances, 1)
        return np.where(self.seen.logged, np.expm1(means + variances / 2), means)

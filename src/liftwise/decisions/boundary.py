"""How far ahead an arm must be, however often the test is checked."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from liftwise.inference.arrays import Floats

OVERRUN = 1.1  # totals are seldom taken just at the horizon, so the level holds until this share of it
EARLIEST = 0.01  # no lead counts before this share
NEVER = 1e9  # standard errors
OVERWHELMING = 0.0015  # a lead this much rarer than the level counts at any time: z = 4, by default
RESERVE = 0.035  # times 1 + c², the share of the risk that those two add, as simulated at 1,000 looks
CORRELATIONS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
PLANNED_LEAD = 0.84  # standard errors above the level: the lift that a plan has 80% power for
LAST_HOPE = 0.15  # a test stops once that lift has less chance than this
HASTE, SLACK = 0.6, 0.1  # daily looks spend less than continuous ones, so only part of an excess is charged


@lru_cache
def tuning(error: float) -> float:
    """The r at which the boundary is lowest: the root of r = 2 (2·error + s) ln(1 + s/(2·error)) / s."""
    r = 10.0
    for _ in range(60):
        s = math.sqrt(1 + r)
        r = 2 * (2 * error + s) * math.log1p(s / (2 * error)) / s
    return r


@dataclass(frozen=True)
class ConfidenceSequence:
    """The normal-mixture boundary, which is lowest at `planned` units an arm."""

    alpha: float
    planned: float

    def width(self, units: Floats | float, arms: int) -> Floats:
        """How many standard errors a lead must reach, at a mean of `units` an arm.

        b = sqrt(2 (1 + 1/r) ln(1 + sqrt(1 + r) / (2·alpha/k))). By chance, one arm's lead over another
        ever crosses it with probability alpha/k. r grows with the units.
        """
        error = self.alpha / arms
        r = tuning(error) * np.maximum(units, 1) / self.planned
        return np.asarray(np.sqrt(2 * (1 + 1 / r) * np.log1p(np.sqrt(1 + r) / (2 * error))))


@dataclass(frozen=True)
class Boundary:
    """For a planned test. `share` is t, how much of the planned information it has, as (..., 1).

    By the reflection principle, a lead of z standard errors ever brings z·√t to c, for t ≤ 1, with
    twice the chance that it ends there. So one level serves every look.
    """

    alpha: float

    def level(self, units: Floats, control: int) -> Floats | float:
        """c, for the best of the variants against the control."""
        if units.shape[-1] == 2:
            return _level(self.alpha, 1, 0)
        # Leads over one control are correlated, least so for the smallest variant.
        smallest = np.delete(units, control, axis=-1).min(axis=-1, keepdims=True)
        correlation = smallest / np.maximum(smallest + units[..., control, None], 1)
        return np.asarray(np.interp(correlation, CORRELATIONS, _levels(self.alpha, units.shape[-1] - 1)))

    @property
    def one_way(self) -> float:
        """c, for one claim that was named in advance."""
        return _level(self.alpha, 1, 0)

    @property
    def either_way(self) -> float:
        """c, for two arms of which either may be called the better."""
        return _level(self.alpha / 2, 1, 0)

    def width(self, level: Floats | float, share: Floats) -> Floats:
        """How many standard errors a lead must reach."""
        planned = np.where(share <= OVERRUN, level / np.sqrt(share.clip(EARLIEST, 1)), np.inf)
        return np.where(share < EARLIEST, NEVER, np.minimum(planned, -ndtri(ndtr(-level) * OVERWHELMING)))

    def futility(self, level: Floats | float, share: Floats) -> Floats:
        """The lead, in standard errors, below which even the planned lift is unlikely to reach the level."""
        left = 1 - share.clip(EARLIEST, 1)
        return np.asarray(
            (level - (level + PLANNED_LEAD) * left + ndtri(LAST_HOPE) * np.sqrt(left)) / np.sqrt(1 - left)
        )

    def haste(self, share: Floats, information: Floats) -> Floats:
        """How many times its due a test has risked by each day, on the first axis; 1 or more.

        A ramp, or units that go on adding to their values, make each day's lead less like the last than
        `share` supposes, so there are more chances to cross. Each step risks what it would have if the
        share had grown as the information did.
        """
        c, information = self.one_way, np.maximum.accumulate(information)
        kept = np.insert(information[:-1], 0, 0, axis=0) / np.maximum(information, 1e-300)
        now, before = (ndtr(-c / np.sqrt(t.clip(1e-9, 1))) for t in (share, share * kept))
        now = now * (information > 0)
        excess = (np.cumsum(now - before, axis=0) - now) / ndtr(-c)
        return np.asarray(1 + HASTE * np.maximum(excess - SLACK, 0))


def raised(level: Floats | float, haste: Floats | float) -> Floats:
    """The level that is reached `haste` times less often."""
    return np.asarray(-ndtri(ndtr(-level) / haste))


@lru_cache
def _levels(alpha: float, variants: int) -> list[float]:
    return [_level(alpha, variants, correlation) for correlation in CORRELATIONS]


@lru_cache
def _level(alpha: float, variants: int, correlation: float) -> float:
    """Dunnett's level for half of alpha, less what the overrun and an overwhelming lead may spend."""
    shared = np.linspace(-9, 9, 145)
    weights = np.exp(-(shared**2) / 2) / np.exp(-(shared**2) / 2).sum()
    c = -float(ndtri(alpha / 2))
    for _ in range(12):
        below = log_ndtr((c - math.sqrt(correlation) * shared) / math.sqrt(1 - correlation))
        risk = -2 * (weights @ np.expm1(variants * below)) * (1 + RESERVE * (1 + c**2))
        c += math.log(risk / alpha) / (c + 1 / (1 + c))
    return c

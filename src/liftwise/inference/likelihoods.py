"""What the data alone say of each arm's log mean, for a prior that is about lift."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from liftwise.inference.arrays import Bools, Floats, Index
from liftwise.inference.posteriors import Posterior
from liftwise.inference.revenue import BuyersSpend
from liftwise.inference.student import LIFT_DISTANCE, LIFT_MEAN_DISTANCE, Student

MAX_REACH = 2.0  # no likelihood is smooth over more than this in the log mean
# A numeric mean's likelihood never quite vanishes at zero, which is infinitely far off on this scale.
LOWEST_MEAN = 0.01  # as a share of the smallest arm's


@dataclass(frozen=True)
class Likelihood(ABC):
    """Arrays of one shape. An arm's mean is anchor·eᵘ, and its likelihood is greatest near u = 0."""

    anchor: Floats
    width: Floats  # the standard error of u
    reach: Floats  # how far from u = 0 the shape changes, as from a bell to a heavy tail
    events: Floats  # how steeply the likelihood falls towards a mean of zero, like a count of conversions
    lowest: Floats  # the bounds on the mean
    highest: Floats

    @abstractmethod
    def log(self, u: Floats) -> Floats:
        """The log likelihood, less that at the anchor."""

    @abstractmethod
    def _has_log(self, known: Bools) -> Bools: ...

    def applies(self, known: Bools) -> Bools:
        """For each test, whether log lift has a meaning among its `known` arms."""
        return np.asarray(self._has_log(known) & (known.sum(axis=-1) > 1))

    def __getitem__(self, index: Index) -> Self:
        return replace(self, **{name: values[index] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Counted(Likelihood):
    """a·u + b·ln(1 + q·(eᵘ − 1)): the binomial likelihood, and that of revenue."""

    a: Floats
    b: Floats
    q: Floats

    def log(self, u: Floats) -> Floats:
        return self.a * u + self.b * np.log1p(np.maximum(self.q * np.expm1(np.minimum(u, 100)), 1e-16 - 1))

    def _has_log(self, known: Bools) -> Bools:
        return np.asarray(((self.events >= 1) & known).any(axis=-1))


@dataclass(frozen=True)
class Measured(Likelihood):
    """Student's t, for a numeric or ratio metric."""

    df: Floats

    def log(self, u: Floats) -> Floats:
        return -(self.df + 1) / 2 * np.log1p((np.expm1(np.minimum(u, 100)) / self.width) ** 2 / self.df)

    def _has_log(self, known: Bools) -> Bools:
        """Not with a mean that may be zero or less."""
        return np.asarray(((self.anchor > 0) & (LIFT_DISTANCE * self.width < 1) | ~known).all(axis=-1))


_quiet = np.errstate(invalid="ignore", divide="ignore")  # for arms without data, which are never asked about


@_quiet
def of_rate(wins: Floats, units: Floats) -> Counted:
    losses = np.maximum(units - wins, 0)
    some, ones = np.maximum(wins, 1), np.ones(units.shape)
    width = np.sqrt(np.maximum(losses, 1) / (some * (some + losses)))
    odds = np.where(losses > 0, some / losses, 0)
    return Counted(some / (some + losses), width, MAX_REACH * ones, wins, 0 * ones, ones, wins, losses, -odds)


@_quiet
def of_revenue(flat: BuyersSpend) -> Counted:
    """The buying rate's Beta becomes the Gamma of the same mean and variance, which gives a closed form.

    Revenue is then Gamma(a + 1)/Gamma(s + 1), with a density ∝ θᵃ·(1 + θ/K)^−(a + s + 2).
    """
    buyers, s, ones = flat.a - 1, flat.s, np.ones(flat.s.shape)
    # The cap keeps `log` from cancelling where nearly everyone buys, and spend is all that is in doubt.
    a = buyers * np.minimum((flat.a + flat.b + 1) / flat.b, np.maximum(1e5 * s / flat.a, 1))
    some = np.maximum(a, 1)
    anchor = flat.mean * s / (s + 2) * some / (a + 1)
    width, q = np.sqrt(1 / some + 1 / (s + 2)), some / (some + s + 2)
    return Counted(anchor, width, MAX_REACH * ones, buyers, 0 * ones, np.inf * ones, a, -(a + s + 2), q)


@_quiet
def of_mean(flat: Posterior) -> Measured:
    assert isinstance(flat, Student)
    ones = np.ones(flat.df.shape)
    # An arm without variance is a spike, just wide enough to be resolved where it lies.
    distance = np.log(np.fmax.reduce(flat.mean, axis=-1, keepdims=True) / flat.mean)
    width = np.maximum(flat.sd / flat.mean, 1e-10 * distance + 1e-18)
    reach = np.minimum(1.3 * width * np.sqrt(flat.df), MAX_REACH)
    events = np.where(width * LIFT_MEAN_DISTANCE <= 1, width**-2, 1)
    lowest = LOWEST_MEAN * np.fmin.reduce(flat.mean, axis=-1, keepdims=True) * ones
    return Measured(flat.mean, width, reach, events, lowest, np.inf * ones, flat.df)

"""The posterior of a mean or of a ratio of means."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from liftwise.inference.arrays import Bools, Floats
from liftwise.inference.gamma import LOG_ROOT_TWO_PI, stirling_error
from liftwise.inference.posteriors import Posterior
from liftwise.inference.priors import ArmPriors, NormalPrior
from liftwise.inference.quadrature import gauss_rule

NORMAL_DF = 1e18  # a Student-t that no float can tell from a Normal
LIFT_DISTANCE = 3  # a lift needs this many standard errors between the control and zero
LIFT_MEAN_DISTANCE = 10  # standard errors between the control and zero
BULK = 8  # standard errors either side of the mean


@dataclass
class Student(Posterior):
    """Student-t, positioned as it is."""

    positive = False
    centre: Floats
    scale: Floats
    df: Floats

    @property
    def known(self) -> Bools:
        return np.isfinite(self.centre + self.scale)

    @property
    def mean(self) -> Floats:
        return self.centre

    @property
    def sd(self) -> Floats:
        """The standard error, which unlike the true sd is finite for three units."""
        return self.scale

    @property
    def smoothness(self) -> Floats:
        return (self.df - 4) / 4

    @property
    def inverse_excess(self) -> Floats:
        """E[x²/(1 − x²)] for x = (θ − mean)/mean, over the bulk, since 1/θ has no mean across zero."""
        rule = gauss_rule(32)
        clear = abs(self.centre) > LIFT_MEAN_DISTANCE * self.scale * (1 - 1e-12)
        z = np.multiply.outer(BULK * rule.nodes, np.ones(self.df.shape))
        squared = (z * self.scale / np.where(clear, self.centre, np.nan)) ** 2
        height = np.exp(-(self.df + 1) / 2 * np.log1p(z * z / self.df))
        return rule.integral(height * squared / (1 - squared)) / rule.integral(height)

    @property
    def _resolvable_scale(self) -> Floats:
        # An arm without variance becomes a spike one float wide, which needs no rules of its own.
        return np.maximum(self.scale, np.spacing(abs(self.centre)) + 1e-130)

    @staticmethod
    def value(position: Floats) -> Floats:
        return position

    @staticmethod
    def position(value: Floats) -> Floats:
        return value

    @staticmethod
    def stretch(value: Floats) -> Floats:
        return np.ones(value.shape)

    def landmark(self, score: Floats) -> Floats:
        # Wallace's bound with one degree fewer, since a loss weights the tail by its distance.
        reach = np.sqrt(self.df * np.expm1(score * score / (self.df - 1)))
        return self.centre + self._resolvable_scale * np.copysign(reach, score)

    def density(self, start: Floats, step: Floats) -> Floats:
        half, scale = self.df / 2, self._resolvable_scale
        error = stirling_error(np.array([half + 0.5, half]))
        peak = half * np.log1p(1 / self.df) - 0.5 + error[0] - error[1] - LOG_ROOT_TWO_PI
        z = (start - self.centre + step) / (scale * np.sqrt(self.df))
        return np.asarray(np.exp(peak - (half + 0.5) * np.log1p(z * z)) / scale)

    def quantile(self, probability: Floats) -> Floats:
        return self.centre + self.scale * stdtrit(self.df, probability)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.centre + self.scale * rng.standard_t(self.df, (count, *self.df.shape))

    def gap(self, start: Floats, step: Floats, reference: Floats) -> Floats:
        return start - reference + step

    def less(self, origin: Floats) -> Self:
        return type(self)(self.centre - origin, self.scale, self.df)


def of_mean(mean: Floats, variance: Floats, df: Floats, priors: ArmPriors) -> Student:
    """At an estimate with this `variance`, combined by precision with any Normal prior."""
    if any(priors):
        normal = [(p.mean, p.sd**2) if isinstance(p, NormalPrior) else (0, np.inf) for p in priors]
        prior_mean, prior_variance = np.array(normal).T
        weight = 1 / (1 + variance / prior_variance)
        mean, variance = weight * mean + (1 - weight) * prior_mean, weight * variance
        df = df / np.maximum(weight, 1e-9) ** 2  # Satterthwaite: only the data's share is an estimate
    return Student(mean, np.sqrt(variance), np.minimum(df, NORMAL_DF))

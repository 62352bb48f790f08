"""What a comparison needs to know about a posterior, and the Beta and Student-t families."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import betaincinv, expit, logit, stdtrit

from liftwise.inference.arrays import Bools, Floats, Index
from liftwise.inference.gamma import LOG_ROOT_TWO_PI, log_gamma_reach, stirling_error
from liftwise.inference.quadrature import gauss_rule

NORMAL_DF = 1e18  # a Student-t that no float can tell from a Normal
MIN_BETA_SHAPE = 0.05  # below this, much of the mass lies beyond the smallest float
LIFT_MEAN_DISTANCE = 10  # standard errors between the control and zero
BULK = 8  # standard errors either side of the mean


class Posterior(ABC):
    """The posteriors of many arms, as a dataclass of parameter arrays of one shape.

    Densities are over a *position*: the metric on a scale where they are smooth. Arguments
    broadcast against the parameters from the right.
    """

    positive: ClassVar[bool] = True

    @property
    @abstractmethod
    def known(self) -> Bools:
        """Which arms have a posterior. Nothing else may be asked of the others."""

    @property
    @abstractmethod
    def mean(self) -> Floats: ...

    @property
    @abstractmethod
    def sd(self) -> Floats: ...

    @property
    @abstractmethod
    def smoothness(self) -> Floats:
        """How close the density is to a bell curve, like a Gamma's shape: 1 is far and 100 close."""

    @property
    @abstractmethod
    def inverse_excess(self) -> Floats:
        """E[θ]·E[1/θ] − 1, or NaN where that does not exist."""

    @staticmethod
    @abstractmethod
    def value(position: Floats) -> Floats: ...

    @staticmethod
    @abstractmethod
    def position(value: Floats) -> Floats:
        """The inverse of `value`, infinite beyond the metric's range."""

    @staticmethod
    @abstractmethod
    def stretch(value: Floats) -> Floats:
        """The derivative of `position`."""

    @abstractmethod
    def landmark(self, score: Floats) -> Floats:
        """Roughly the position whose tail is that of a standard Normal beyond `score`."""

    @abstractmethod
    def density(self, start: Floats, step: Floats) -> Floats:
        """The density at `start + step`, which come apart because their sum would round."""

    @abstractmethod
    def quantile(self, probability: Floats) -> Floats: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Floats: ...

    def gap(self, start: Floats, step: Floats, reference: Floats) -> Floats:
        """The value at `start + step`, less `reference`."""
        return self.value(start + step) - reference

    def less(self, origin: Floats) -> Self:
        """The posterior of θ − origin. A positive family keeps its origin at zero."""
        return self

    def map(self, change: Callable[[Floats], Floats]) -> Self:
        return type(self)(*map(change, vars(self).values()))

    def __getitem__(self, index: Index) -> Self:
        return self.map(lambda parameter: parameter[index])


@dataclass
class Beta(Posterior):
    """A rate, positioned by its logit."""

    a: Floats
    b: Floats

    @property
    def known(self) -> Bools:
        return self.smoothness >= MIN_BETA_SHAPE

    @property
    def mean(self) -> Floats:
        return self.a / (self.a + self.b)

    @property
    def sd(self) -> Floats:
        total = self.a + self.b
        return np.sqrt(self.a * self.b / (total + 1)) / total

    @property
    def smoothness(self) -> Floats:
        return np.minimum(self.a, self.b)

    @property
    def inverse_excess(self) -> Floats:
        """From E[1/θ] = (a + b − 1)/(a − 1), which needs a > 1."""
        return self.b / ((self.a + self.b) * np.where(self.a > 1, self.a - 1, np.nan))

    @staticmethod
    def value(position: Floats) -> Floats:
        return expit(position)

    @staticmethod
    def position(value: Floats) -> Floats:
        return logit(value.clip(0, 1))

    @staticmethod
    def stretch(value: Floats) -> Floats:
        return 1 / (value * (1 - value))

    def landmark(self, score: Floats) -> Floats:
        # The logit is ln Gamma(a) − ln Gamma(b): a tail takes the lower side of one, the upper of the other.
        upper = score > 0
        below, _ = log_gamma_reach(np.where(upper, self.b, self.a), score)
        _, above = log_gamma_reach(np.where(upper, self.a, self.b), score)
        return np.log(self.a / self.b) + np.copysign(np.sqrt(below * below + above * above), score)

    def density(self, start: Floats, step: Floats) -> Floats:
        a, b, total = shapes = np.array([self.a, self.b, self.a + self.b])
        error = stirling_error(shapes)
        peak = 0.5 * np.log(a * b / total) - LOG_ROOT_TWO_PI + error[2] - error[0] - error[1]
        mode = np.log(a / b)
        log_density = self._log_change(start, step, total)
        log_density += peak + self._log_change(mode, start - mode, total)
        return np.exp(log_density, out=log_density)

    def _log_change(self, start: Floats, step: Floats, total: Floats) -> Floats:
        """a·step − (a + b)·ln(1 + p·(e^step − 1)) from rate p, mirrored where p > ½ so as not to cancel."""
        rare = start < 0
        step = step * np.where(rare, 1.0, -1.0)
        change = np.where(rare, self.a, self.b) * step
        change -= total * np.log1p(expit(-abs(start)) * np.expm1(step))
        return change

    def quantile(self, probability: Floats) -> Floats:
        return betaincinv(self.a, self.b, probability)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.beta(self.a, self.b, (count, *self.a.shape))


@dataclass
class Student(Posterior):
    """A mean, positioned as it is."""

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
        return self.df / 4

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
        return np.exp(peak - (half + 0.5) * np.log1p(z * z)) / scale

    def quantile(self, probability: Floats) -> Floats:
        return self.centre + self.scale * stdtrit(self.df, probability)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.centre + self.scale * rng.standard_t(self.df, (count, *self.df.shape))

    def gap(self, start: Floats, step: Floats, reference: Floats) -> Floats:
        return start - reference + step

    def less(self, origin: Floats) -> Self:
        return type(self)(self.centre - origin, self.scale, self.df)

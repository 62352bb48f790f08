"""The posterior of a rate."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, betaln, expit, logit

from liftwise.inference.arrays import Bools, Floats
from liftwise.inference.gamma import LOG_ROOT_TWO_PI, reach_above, reach_below, stirling_error
from liftwise.inference.posteriors import Posterior

MIN_SHAPE = 0.05  # below this, much of the mass lies beyond the smallest float
MAX_PLAIN_TOTAL = 200_000.0  # up to here the textbook density is good to 1e-9
_LOG_TWO = np.log(2)
_ANGLE_RANGE = 1e-30, np.pi / 2 - 3e-8  # keeps a root strictly between 0 and 1


def beta(a: Floats, b: Floats) -> "Beta":
    """Beta(a, b), in the quicker of two forms where that serves every arm."""
    if np.count_nonzero(a + b > MAX_PLAIN_TOTAL):
        return Beta(a, b)
    small = np.minimum(a, b) < 8.0  # where a fractional power is too sharp a corner
    sharp = np.count_nonzero(small) and np.count_nonzero(small & (a % 1 + b % 1 > 0))
    return Beta(a, b) if sharp else RootBeta(a, b)


@dataclass
class Beta(Posterior):
    """Positioned by its logit, on which any Beta is smooth."""

    a: Floats
    b: Floats

    @property
    def known(self) -> Bools:
        return np.minimum(self.a, self.b) >= MIN_SHAPE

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
        upper, drop = score > 0.0, score * score / 2.0
        below = reach_below(drop / np.where(upper, self.b, self.a))
        above = reach_above(drop / np.where(upper, self.a, self.b))
        return np.log(self.a / self.b) + np.copysign(np.sqrt(below * below + above * above), score)

    def density(self, start: Floats, step: Floats) -> Floats:
        a, b, total = self.a, self.b, self.a + self.b
        error = stirling_error(np.array([a, b, total]))
        peak = 0.5 * np.log(a * b / total) - LOG_ROOT_TWO_PI + error[2] - error[0] - error[1]
        mode = np.log(a / b)
        log_density = self._log_change(start, step, total)
        log_density += peak + self._log_change(mode, start - mode, total)
        return np.exp(log_density, out=log_density)

    def _log_change(self, start: Floats, step: Floats, total: Floats) -> Floats:
        """a·step − (a + b)·ln(1 + p·(e^step − 1)) from rate p, mirrored where p > ½ so as not to cancel."""
        rare = start < 0.0
        step = step * np.where(rare, 1.0, -1.0)
        change = np.where(rare, self.a, self.b) * step
        change -= total * np.log1p(expit(-abs(start)) * np.expm1(step))
        return change

    def quantile(self, probability: Floats) -> Floats:
        return np.asarray(betaincinv(self.a, self.b, probability), float)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.beta(self.a, self.b, (count, *self.a.shape))


class RootBeta(Beta):
    """Positioned by its square root t, where the density 2·t^(2a − 1)·(1 − t²)^(b − 1) / B(a, b) is a
    polynomial for whole counts and nearly symmetric. That takes a third of the nodes that the logit does.
    """

    @property
    def smoothness(self) -> Floats:
        return 2 * np.minimum(self.a, self.b)

    @staticmethod
    def value(position: Floats) -> Floats:
        return position * position

    @staticmethod
    def position(value: Floats) -> Floats:
        return np.sqrt(np.maximum(value, 0))

    @staticmethod
    def stretch(value: Floats) -> Floats:
        return 0.5 / np.sqrt(value)

    def landmark(self, score: Floats) -> Floats:
        # The angle whose sine is t has sd 1/(2√(a + b)), and a slight skew where a or b is small.
        root_a, root_b = np.sqrt(self.a), np.sqrt(self.b)
        skew = 0.05 / (root_a + 2.0) - 0.05 / (root_b + 2.0)
        angle = np.arctan2(root_a, root_b) + score * (0.5 + score * skew) / np.hypot(root_a, root_b)
        return np.sin(np.minimum(np.maximum(angle, _ANGLE_RANGE[0]), _ANGLE_RANGE[1]))

    def density(self, start: Floats, step: Floats) -> Floats:
        rate = np.square(start + step)
        log_density = (self.a - 0.5) * np.log(rate)
        log_density += (self.b - 1.0) * np.log1p(-rate)
        log_density += _LOG_TWO - betaln(self.a, self.b)
        return np.exp(log_density, out=log_density)

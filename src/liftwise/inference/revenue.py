"""The posterior of revenue per unit: a Beta buying rate times an inverse-Gamma spend per buyer."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from liftwise.inference.arrays import Bools, Floats
from liftwise.inference.beta import Beta
from liftwise.inference.curves import quantile_by_table
from liftwise.inference.gamma import Complexes, log_gamma_spectrum, reach_above, reach_below
from liftwise.inference.posteriors import Posterior
from liftwise.inference.quadrature import FAR

FIRST_TERMS = 24  # enough for a bell curve
MAX_TERMS = 6144
# A value e¹⁷ times the typical one adds 1e-7 to a loss; further out, rounding in the series would add more.
MAX_LOG_REACH = 17.0
_ANGLES = np.linspace(0, np.pi / 2, 7)


@dataclass
class BuyersSpend(Posterior):
    """Beta(a, b) × InverseGamma(shape s + 1, scale spend·s), positioned by its logarithm."""

    a: Floats
    b: Floats
    spend: Floats
    s: Floats

    @property
    def rate(self) -> Beta:
        return Beta(self.a, self.b)

    @property
    def known(self) -> Bools:
        return self.rate.known & (self.spend > 0)

    @property
    def mean(self) -> Floats:
        return self.rate.mean * self.spend

    @property
    def sd(self) -> Floats:
        rate, spend = (self.rate.sd / self.rate.mean) ** 2, 1 / (self.s - 1)
        return self.mean * np.sqrt(rate + spend + rate * spend)

    @property
    def smoothness(self) -> Floats:
        # The edge at a buying rate of 1 is blurred away wherever spend is the less certain factor.
        blurred = self.s * self.b < self.a * (self.a + self.b)
        return np.minimum(np.minimum(self.a, self.s) / 2, np.where(blurred, np.inf, self.b / 4))

    @property
    def inverse_excess(self) -> Floats:
        rate, spend = self.rate.inverse_excess, 1 / self.s
        return rate + spend + rate * spend

    @property
    def _centre(self) -> Floats:
        return np.log(self.mean * self.s / (self.s + 1))

    @staticmethod
    def value(position: Floats) -> Floats:
        return np.exp(position)

    @staticmethod
    def position(value: Floats) -> Floats:
        return np.log(value, where=value > 0, out=np.full(value.shape, -np.inf))

    @staticmethod
    def stretch(value: Floats) -> Floats:
        return 1 / value

    def landmark(self, score: Floats) -> Floats:
        # A tail can be shared between the two factors in any way: take the way that reaches furthest.
        score = score + np.zeros(self.a.shape)
        rate_score, spend_score = np.multiply.outer([np.cos(_ANGLES), np.sin(_ANGLES)], score)
        rate = abs(log_expit(self.rate.landmark(rate_score)) - np.log(self.rate.mean))
        # s, not s + 1, since a loss weights the upper tail by its value.
        fall = spend_score * spend_score / (2 * self.s)
        reach: Floats = (rate + np.where(score > 0, reach_below(fall), reach_above(fall))).max(axis=0)
        return self._centre + np.minimum(np.copysign(reach, score), MAX_LOG_REACH)

    def density(self, start: Floats, step: Floats) -> Floats:
        """A Fourier series: the product has no closed density, but its logarithm has a closed spectrum."""
        low, high = self.landmark(np.multiply.outer([-FAR, FAR], np.ones(self.a.shape))) - self._centre
        position = start - self._centre + step
        period = high - low
        turns = (position / period).reshape(position.size // max(period.size, 1), period.size)
        series = self.map(np.ravel)._series(period.ravel(), turns)
        density = (1 + 2 * series.reshape(position.shape)) / period
        return np.where((low <= position) & (position <= high), density, 0)

    def _series(self, period: Floats, turns: Floats, done: int = 0) -> Floats:
        """Re Σ φ(2πk/period)·exp(−2πik·turns) over k > done, with more terms for the arms that need them."""
        count = max(done, FIRST_TERMS)
        spectrum = self._spectrum(np.arange(done + 1, done + count + 1)[:, None] * (2 * np.pi / period))
        rotation = np.exp(-2j * np.pi * turns)
        total = np.zeros(turns.shape, complex)
        for term in spectrum[::-1]:
            total += term
            total *= rotation
        series: Floats = (total * np.exp(-2j * np.pi * done * turns) if done else total).real
        unfinished = abs(spectrum[-1]) > np.where(self.s < 8, 1e-16, 1e-11)
        if done + count < MAX_TERMS and unfinished.any():
            rest = self[unfinished]._series(period[unfinished], turns[:, unfinished], done + count)
            series[:, unfinished] += rest
        return series

    def _spectrum(self, frequency: Floats) -> Complexes:
        """The characteristic function of position − centre."""
        shapes = np.array([self.a, self.a + self.b, self.s + 1])[:, None]
        buyers, units, spend = log_gamma_spectrum(shapes, frequency)
        return np.asarray(np.exp(buyers - units + spend.conj()))

    def quantile(self, probability: Floats) -> Floats:
        return quantile_by_table(self, probability)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        rate = self.rate.draw(rng, count)
        return rate * self.spend * self.s / rng.gamma(self.s + 1, size=rate.shape)

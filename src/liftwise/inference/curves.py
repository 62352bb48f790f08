"""Posteriors' distribution functions as piecewise polynomials, and quantiles from any such function."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from scipy.special import ndtri

from liftwise.inference.arrays import Floats, Ints
from liftwise.inference.posteriors import Posterior
from liftwise.inference.quadrature import FAR, NEAR, apply, blocks, gauss_rule

DEGREE = 10
MAX_STEPS = 200


@dataclass(frozen=True)
class Resolution:
    """How finely to work on posteriors of at least some smoothness."""

    smoothness: float
    scores: Floats  # of the landmarks that bound a curve's pieces
    stride: int  # an integral over a curve has a panel for this many pieces
    nodes: int  # in each panel
    last_step: float  # a root is found once a step is this small, in standard deviations


RESOLUTIONS = (
    Resolution(12, np.linspace(-NEAR, NEAR, 13), 12, 32, 1e-5),
    Resolution(1, np.linspace(-NEAR, NEAR, 25), 3, 10, 1e-6),
    Resolution(0, np.linspace(-FAR, FAR, 69), 1, 8, 1e-9),
)
MIN_ORDINARY_TAIL = 2e-3  # quantiles further out always get the finest resolution


def by_resolution(smoothness: Floats, tail: float) -> Iterator[tuple[Resolution, Ints]]:
    """Blocks of items, each with the coarsest resolution that serves it."""
    pending = np.ones(smoothness.shape, bool)
    for resolution in RESOLUTIONS if tail >= MIN_ORDINARY_TAIL else RESOLUTIONS[-1:]:
        served = pending & (smoothness >= resolution.smoothness)
        pending &= ~served
        for items in blocks(np.flatnonzero(served), len(resolution.scores) * DEGREE):
            yield resolution, items


@cache
def _to_powers() -> Floats:
    """Legendre coefficients to those of 1, u, u², … for u from −½ to ½."""
    matrix = np.zeros((DEGREE, DEGREE))
    for degree in range(DEGREE):
        matrix[: degree + 1, degree] = Legendre.basis(degree, [-0.5, 0.5]).convert(kind=Polynomial).coef
    return matrix


class Curves:
    """The density and CDF, by position, of each of a flat list of posteriors."""

    def __init__(self, posterior: Posterior, scores: Floats) -> None:
        rule = gauss_rule(DEGREE)
        self.edges = posterior.landmark(scores[:, None])
        width = np.diff(self.edges, axis=0)
        density = posterior.density(self.edges[:-1], rule.nodes[:, None, None] * width)
        mass = rule.integral(density) * width
        powers = apply(_to_powers(), apply(rule.to_series, density)) / mass.sum(axis=0)
        exponents = np.arange(1, DEGREE + 1)
        rise = powers * width / exponents[:, None, None]
        at_middle = np.cumsum(mass, axis=0) / mass.sum(axis=0) - apply(0.5**exponents, rise)
        self._width = np.maximum(width, 1e-140).ravel()
        self._density = powers.reshape(DEGREE, -1)
        self._cdf = np.concatenate([at_middle[None], rise]).reshape(DEGREE + 1, -1)

    def density(self, position: Floats, which: Ints) -> Floats:
        """For positions within the edges, of shape (points, len(which))."""
        return self._evaluate(self._density, position, which)

    def cdf(self, position: Floats, which: Ints) -> Floats:
        return self._evaluate(self._cdf, position, which)

    def _evaluate(self, powers: Floats, position: Floats, which: Ints) -> Floats:
        passed = position >= self.edges[1:-1, None, which]
        piece = passed.view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.intp)
        piece *= self.edges.shape[1]
        piece += which
        u = ((position - self.edges.take(piece)) / self._width.take(piece)).clip(0, 1) - 0.5
        total = powers[-1].take(piece)
        for coefficients in powers[-2::-1]:
            total *= u
            total += coefficients.take(piece)
        return total


def solve(
    cdf: Callable[[Floats, Ints], Floats], score: Floats, guess: Floats, spread: Floats, last_step: float
) -> Floats:
    """Where each of many distribution functions reaches Φ(score). `cdf(x, which)` evaluates some of them.

    On the probit scale a CDF is nearly a line of slope 1/spread, so secant steps need about three rounds.
    A step that leaves the bracket found so far is replaced by bisection.
    """
    root, which = guess.copy(), np.arange(guess.size)
    x, low, high = guess, np.full(guess.size, -np.inf), np.full(guess.size, np.inf)
    run, last_x, last_miss = spread, guess, score
    for taken in range(MAX_STEPS):
        miss = ndtri(cdf(x, which).clip(1e-16, 1 - 1e-16)) - score[which]
        low, high = np.where(miss <= 0, x, low), np.where(miss >= 0, x, high)
        if taken:
            run = (x - last_x) / (miss - last_miss)
        stride = spread[which] * 4.0 ** min(taken + 1, 100)
        secant = x - (miss * run).clip(-stride, stride)
        # Now and then bisect regardless, so that a slow secant cannot stall.
        trusted = (low <= secant) & (secant <= high) & (taken < 8 or taken % 2 == 0)
        fallback = np.where(high - low < np.inf, (low + high) / 2, x - np.copysign(stride, miss))
        root[which] = ahead = np.where(trusted, secant, fallback)
        moving = abs(ahead - x) > last_step * spread[which] + np.spacing(abs(x))
        if not moving.any():
            break
        which, last_x, last_miss = which[moving], x[moving], miss[moving]
        x, low, high = ahead[moving], low[moving], high[moving]
    return root


@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # `solve` rejects such steps
def quantile_by_table(posterior: Posterior, probability: Floats) -> Floats:
    """Quantiles of a flat list of posteriors that have no formula for them, for a column of probabilities."""
    scores = ndtri(probability)
    quantiles = np.empty((len(scores), posterior.mean.size))
    tail = float(np.minimum(probability, 1 - probability).min())
    for resolution, items in by_resolution(posterior.smoothness, tail):
        quantiles[:, items] = _quantiles(posterior[items], scores, resolution)
    return quantiles


def _quantiles(posterior: Posterior, scores: Floats, resolution: Resolution) -> Floats:
    curves, guess = Curves(posterior, resolution.scores), posterior.landmark(scores)
    count = guess.shape[1]
    spread = (posterior.landmark(scores + 0.5) - posterior.landmark(scores - 0.5)).ravel()
    root = solve(
        lambda position, which: curves.cdf(position[None], which % count)[0],
        scores.repeat(count),
        guess.ravel(),
        spread,
        resolution.last_step / 100,
    )
    return posterior.value(root).reshape(guess.shape)

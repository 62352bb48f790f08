"""Posteriors' distribution functions as piecewise polynomials, and quantiles from any such function."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from liftwise.inference.arrays import Floats, Ints
from liftwise.inference.posteriors import Posterior
from liftwise.inference.quadrature import FAR, NEAR, apply, blocks, gauss_rule

TERMS = 8  # of the polynomial on each piece
MAX_STEPS = 200


@dataclass(frozen=True)
class Resolution:
    """How finely to work on posteriors of at least some smoothness, for quantiles with at least some tail."""

    smoothness: float
    tail: float
    scores: Floats  # of the landmarks that bound a curve's pieces
    stride: int  # an integral over a curve has a panel for this many pieces
    nodes: int  # in each panel
    crowding: float
    tolerance: float  # of a root, in standard deviations


RESOLUTIONS = (
    Resolution(12, 0.02, np.linspace(-NEAR, NEAR, 25), 24, 34, 0.15, 1e-6),
    Resolution(3, 0.02, np.linspace(-NEAR, NEAR, 37), 36, 64, 0.3, 1e-7),
    Resolution(1, 0.002, np.linspace(-7.2, 7.2, 61), 6, 12, 0, 1e-9),
    Resolution(-np.inf, 0, np.linspace(-FAR, FAR, 121), 3, 8, 0, 1e-12),
)


def by_resolution(smoothness: Floats, tail: float) -> Iterator[tuple[Resolution, Ints]]:
    """Blocks of items, each with the coarsest resolution that serves it."""
    pending = np.ones(smoothness.shape, bool)
    for resolution in RESOLUTIONS:
        served = pending & (smoothness >= resolution.smoothness) & (tail >= resolution.tail)
        pending &= ~served
        for items in blocks(served, len(resolution.scores) * TERMS):
            yield resolution, items


@cache
def _to_polynomials() -> Floats:
    """From a piece's density at the nodes to the powers of u, in [0, 1], of that density and its integral."""
    to_density = np.linalg.inv(np.vander(gauss_rule(TERMS - 1).nodes, increasing=True))
    none = np.zeros((1, TERMS - 1))
    return np.vstack([to_density, none, none, to_density / np.arange(1, TERMS)[:, None]])


class Curves:
    """The density and CDF, by position, of each of a flat list of posteriors."""

    def __init__(self, posterior: Posterior, scores: Floats) -> None:
        rule = gauss_rule(TERMS - 1)
        self.edges = posterior.landmark(scores[:, None])
        width = self.edges[1:] - self.edges[:-1]
        heights = posterior.density(self.edges[:-1], rule.nodes[:, None, None] * width)
        reached = np.cumsum(rule.integral(heights) * width, axis=0)
        powers = apply(_to_polynomials(), heights / reached[-1])
        powers[TERMS:] *= width
        powers[TERMS, 1:] = reached[:-1] / reached[-1]
        self._density, self._cdf = powers.reshape(2, TERMS, -1)
        self._width = np.maximum(width, 1e-140)

    def density(self, position: Floats, which: Ints) -> Floats:
        """For positions within the edges, of shape (points, len(which))."""
        return self._evaluate(self._density, position, which)

    def cdf(self, position: Floats, which: Ints) -> Floats:
        return self._evaluate(self._cdf, position, which)

    def _evaluate(self, powers: Floats, position: Floats, which: Ints) -> Floats:
        passed = position >= self.edges[1:-1, None].take(which, axis=2)
        piece = passed.view(np.uint8).sum(axis=0, dtype=np.uint8) * np.intp(self.edges.shape[1]) + which
        u = np.minimum(np.maximum(position - self.edges.take(piece), 0) / self._width.take(piece), 1)
        terms = powers.take(piece, axis=1)
        while len(terms) > 1:  # Estrin's scheme, which takes fewer array operations than Horner's
            terms[1::2] *= u
            terms[::2] += terms[1::2]
            terms, u = terms[::2], u * u
        return np.asarray(terms[0])


def solve(
    cdf: Callable[[Floats, Ints], Floats], score: Floats, guess: Floats, spread: Floats, tolerance: float
) -> Floats:
    """Where each of many distribution functions reaches Φ(score). `cdf(x, which)` evaluates some of them.

    On the probit scale a CDF is nearly a line of slope 1/spread, so secant steps need two or three rounds.
    A step that leaves the bracket found so far is replaced by bisection.
    """
    root, which = guess.copy(), np.arange(guess.size)
    x, low, high = guess, np.full(guess.size, -np.inf), np.full(guess.size, np.inf)
    last_x = last_miss = guess  # not used before the second round
    for taken in range(MAX_STEPS):
        miss = ndtri(np.minimum(np.maximum(cdf(x, which), 1e-16), 1 - 1e-16)) - score
        low, high = np.where(miss <= 0, x, low), np.where(miss >= 0, x, high)
        step = miss * (spread if taken == 0 else (x - last_x) / (miss - last_miss))
        ahead, stride = x - step, spread * 4.0 ** min(taken + 1, 100)
        trusted = (low <= ahead) & (ahead <= high) & (abs(step) < stride)
        if taken > 8 and taken % 3 == 0:  # bisect regardless, so that a slow secant cannot stall
            trusted &= high - low == np.inf
        # A secant step is wrong by about its own size times that of the step before.
        before = np.minimum(abs(x - last_x), spread) if taken else spread
        if np.count_nonzero(trusted) < len(x):
            fallback = np.where(high - low < np.inf, (low + high) / 2, x - np.copysign(stride, miss))
            ahead, before = np.where(trusted, ahead, fallback), np.where(trusted, before, spread)
        root[which] = ahead
        (moving,) = np.nonzero((abs(ahead - x) - np.spacing(abs(x))) * (before / spread) > tolerance * spread)
        if not moving.size:
            break
        which, state = which[moving], np.array([ahead, x, miss, low, high, score, spread])
        x, last_x, last_miss, low, high, score, spread = state.take(moving, axis=1)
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
        resolution.tolerance / 100,
    )
    return posterior.value(root).reshape(guess.shape)

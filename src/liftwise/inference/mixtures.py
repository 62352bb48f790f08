"""Mixtures of Normals: a prior or a posterior of log lift that has a closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from liftwise.core.lazy import lazy
from liftwise.inference.arrays import Floats, Index, Ints
from liftwise.inference.curves import solve
from liftwise.inference.quadrature import blocks


@dataclass(frozen=True, eq=False)
class Mixture:
    """Arrays of one shape. The Normals lie along the first axis, where the weights sum to 1."""

    weights: Floats
    means: Floats
    variances: Floats

    def __getitem__(self, index: Index) -> "Mixture":
        return Mixture(self.weights[:, index], self.means[:, index], self.variances[:, index])

    def average(self, figure: Floats) -> Floats:
        """Of a figure that each Normal has."""
        return np.asarray((self.weights * figure).sum(axis=0))

    @lazy
    def mean(self) -> Floats:
        return self.average(self.means)

    @lazy
    def variance(self) -> Floats:
        return self.average(self.variances + (self.means - self.mean) ** 2)

    @np.errstate(all="ignore")  # `solve` rejects such steps
    def quantiles(self, scores: Floats) -> Floats:
        """For each score a row: where each mixture reaches Φ(score)."""
        weights, means, sd = np.reshape(
            [self.weights, self.means, np.sqrt(self.variances)], (3, len(self.means), self.mean.size)
        )
        mean, spread = self.mean.ravel(), np.sqrt(self.variance).ravel()
        roots = np.full((len(scores), mean.size), np.nan)
        for block in blocks(~np.isnan(mean), len(scores) * len(means)):
            items = np.tile(block, len(scores))

            def cdf(x: Floats, which: Ints, items: Ints = items) -> Floats:
                at = items[which]
                return np.asarray((weights[:, at] * ndtr((x - means[:, at]) / sd[:, at])).sum(axis=0))

            wanted = scores.repeat(len(block))
            found = solve(cdf, wanted, mean[items] + wanted * spread[items], spread[items], 1e-8)
            roots[:, block] = found.reshape(len(scores), -1)
        return roots.reshape(len(scores), *self.mean.shape)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Along a new first axis."""
        edges = self.weights[:-1].cumsum(axis=0)[:, None]
        chosen = (edges < rng.random((count, *self.mean.shape))).sum(axis=0)
        mean, variance = (np.take_along_axis(each, chosen, 0) for each in (self.means, self.variances))
        return np.asarray(mean + np.sqrt(variance) * rng.standard_normal(mean.shape))

"""Counts, means and centred co-moments: totals that merge without losing digits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from liftwise.inference.arrays import Floats, Index, Ints, divide


def share(part: Floats, whole: Floats) -> Floats:
    """`part / whole`, and 0 where `whole` is zero."""
    return part / np.where(whole == 0, np.inf, whole)


def _outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]


def _spreads(squares: Floats) -> Floats:
    return np.sqrt(np.maximum(np.diagonal(squares, 0, -2, -1), 0))


def _sum_by(group: Ints, groups: int, values: Floats) -> Floats:
    sums = np.empty((groups, *values.shape[1:]))
    for at in np.ndindex(values.shape[1:]):
        sums[:, *at] = np.bincount(group, values[:, *at], groups)
    return sums


@dataclass(frozen=True, eq=False)
class Moments:
    """An array of samples, each of `count` units with k values a unit. An empty sample is all zeros."""

    count: Floats  # (...)
    mean: Floats  # (..., k)
    squares: Floats  # (..., k, k): Σ (x − mean)(x − mean)ᵀ

    @classmethod
    def constant(cls, count: Floats, *values: float) -> Self:
        """Units that all have the same values. With no values, just a count that merges."""
        mean = np.where((count > 0)[..., None], np.array(values, dtype=np.float64), 0)
        return cls(count, mean, np.zeros((*mean.shape, len(values))))

    def __getitem__(self, index: Index) -> "Moments":
        return Moments(self.count[index], self.mean[index], self.squares[index])

    def reshape(self, *shape: int) -> "Moments":
        k = self.mean.shape[-1]
        return Moments(
            self.count.reshape(shape), self.mean.reshape(*shape, k), self.squares.reshape(*shape, k, k)
        )

    def __add__(self, other: "Moments") -> "Moments":
        """Both samples as one: the squares gain δδᵀ·n·m/(n + m), for δ the gap between the means."""
        count = self.count + other.count
        pull, gap = share(other.count, count), other.mean - self.mean
        between = _outer(gap) * (self.count * pull)[..., None, None]
        return Moments(count, self.mean + pull[..., None] * gap, self.squares + other.squares + between)

    def merge(self, group: Ints, groups: int) -> "Moments":
        """A flat array of samples, merged into the `groups` samples that `group` numbers."""
        filled = self.count > 0
        parts, group = self[filled], group[filled]
        count = _sum_by(group, groups, parts.count)
        # Measured from one member's mean, so that equal means merge to exactly that mean and no spread.
        origin = np.zeros((groups, self.mean.shape[-1]))
        origin[group] = parts.mean
        gap = parts.mean - origin[group]
        shift = share(_sum_by(group, groups, parts.count[:, None] * gap), count[:, None])
        between = parts.count[:, None, None] * _outer(gap - shift[group])
        return Moments(count, origin + shift, _sum_by(group, groups, parts.squares + between))

    def pooled(self, axis: int) -> "Moments":
        """The samples along one axis, taken as one. The axis stays, with length 1."""
        shape = list(self.count.shape)
        shape[axis] = 1
        group = np.arange(np.prod(shape)).reshape(shape)
        spread = np.broadcast_to(group, self.count.shape).ravel()
        return self.reshape(self.count.size).merge(spread, group.size).reshape(*shape)

    def running(self, group: Ints, groups: int, since: Ints, till: Ints, days: int) -> "Moments":
        """(days, groups): each day's merge of the samples that hold on it, from `since` to before `till`.

        Adding a sample on one day and subtracting it on another would leave rounding behind. Instead each
        span is cut into blocks of 1, 2, 4... days, and a day merges the block of each size that covers it.
        """
        total = self[:0].merge(group[:0], days * groups).reshape(days, groups)
        for level in range(days.bit_length()):
            left = np.flatnonzero((since < till) & (since % 2 == 1))
            right = np.flatnonzero((since < till) & (till % 2 == 1))
            taken, block = np.r_[left, right], np.r_[since[left], till[right] - 1]
            blocks = (days >> level) + 1
            merged = self[taken].merge(block * groups + group[taken], blocks * groups)
            total += merged.reshape(blocks, groups)[np.arange(days) >> level]
            since, till = (since + 1) // 2, till // 2
        return total

    def without(self, value: Floats) -> "Moments":
        """Each sample less the unit whose first value is `value`; NaN removes nobody.

        Its other values are taken from their regression on the first, which runs through the unit
        whenever it is extreme enough to matter.
        """
        leaves = ~np.isnan(value) & (self.count > 1)
        count = self.count - leaves
        slope = share(self.squares[..., 0], self.squares[..., :1, 0])
        gap = np.where(leaves, value - self.mean[..., 0], 0)[..., None] * slope
        squares = self.squares - _outer(gap) * share(self.count, count)[..., None, None]
        return Moments(count, self.mean - share(gap, count[..., None]), squares)

    def cuped(self, outcomes: int) -> "Moments":
        """The first `outcomes` values, less what the rest predict. Arms lie on the last axis.

        ȳ_i − θᵀ(x̄_i − x̄), with the residual squares. The slope θ is fitted within arms and shared by them.
        """
        within = self.squares.sum(axis=-3, keepdims=True)
        scale = _outer(_spreads(within)[..., outcomes:])
        # Inverted as correlations, so that neither a covariate's units nor a constant one matter.
        correlation = share(within[..., outcomes:, outcomes:], scale)
        inverse = np.linalg.pinv(correlation, rtol=1e-10, hermitian=True).astype(np.float64)
        slope = share(inverse, scale) @ within[..., outcomes:, :outcomes]
        offset = (self.mean - self.pooled(-1).mean)[..., None, outcomes:]
        mean = self.mean[..., :outcomes] - (offset @ slope)[..., 0, :]
        identity = np.broadcast_to(np.eye(outcomes), (*slope.shape[:-2], outcomes, outcomes))
        residual = np.concatenate([identity, -slope], axis=-2)
        # Each fitted slope uses up a degree of freedom. With none left, nothing can be told.
        freedom = np.maximum(self.count - 1, 0).sum(axis=-1, keepdims=True)
        left = freedom - np.rint(np.trace(inverse @ correlation, 0, -2, -1))
        squares = residual.mT @ self.squares @ residual * share(freedom, left)[..., None, None]
        count = np.where((left > 0) | (freedom == 0), self.count, 0)
        return Moments(count, mean * (count > 0)[..., None], squares * (count > 0)[..., None, None])

    def balance(self) -> Floats:
        """For each value, the chance that equal arms differ as much in it. Arms lie on the last axis.

        It is 1 for a value that so few units carry that the means are far from Normal.
        """
        from scipy.special import chdtrc

        whole = self.pooled(-1)
        variance = share(np.diagonal(whole.squares, 0, -2, -1), whole.count[..., None])
        between = share(self.count[..., None] * (self.mean - whole.mean) ** 2, variance).sum(axis=-2)
        smallest = np.where(self.count > 0, self.count, np.inf).min(axis=-1, keepdims=True)
        square, noise = whole.mean[..., 0, :] ** 2, variance[..., 0, :]
        # By Kish, for values of one sign.
        carriers = share(square, square + noise) * np.minimum(smallest, 1e15)
        sparse = (carriers < 20) & (square * whole.count > noise) & (between < 50)
        freedom = np.maximum((self.count > 0).sum(axis=-1, keepdims=True) - 1, 1)
        return np.where(sparse | (smallest < 30), 1.0, chdtrc(freedom, between))

    def sd(self, value: int = 0) -> Floats:
        """The sample standard deviation; NaN without two units."""
        return np.sqrt(divide(np.maximum(self.squares[..., value, value], 0), np.maximum(self.count - 1, 0)))

    def described(self, value: int = 0) -> tuple[Floats, Floats, Floats]:
        """The mean and sd of one of the values, and the count."""
        return np.where(self.count > 0, self.mean[..., value], np.nan), self.sd(value), self.count

    def correlation(self) -> Floats:
        """Of the first two values."""
        spreads = _spreads(self.squares)
        return np.clip(share(self.squares[..., 0, 1], spreads[..., 0] * spreads[..., 1]), -1, 1)

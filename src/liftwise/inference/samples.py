"""From moments by phase and arm to the totals that each model takes."""

from dataclasses import dataclass, replace

import numpy as np

from liftwise.inference.arrays import Floats
from liftwise.inference.histograms import Histogram
from liftwise.inference.moments import Moments, share
from liftwise.inference.strata import Strata

# A unit stands out with this share of its arm's squared deviations, and this many sds from the rest.
EXTREME_SHARE = 0.2
EXTREME_SDS = 5


@dataclass(frozen=True, eq=False)
class Sample:
    """`units` of shape (..., phases, arms): those in `measured`, and the rest, whose values are all zero.

    What it gives has no phase axis: phases are stratified, or first taken as one with `unstratified`.
    """

    units: Floats
    measured: Moments
    histogram: Histogram | None = None  # for a quantile

    def thinned(self, factor: Floats) -> "Sample":
        """The smaller sample whose means vary `factor` times as much."""
        count, mean, squares = vars(self.measured).values()
        return Sample(self.units / factor, Moments(count / factor, mean, squares / factor[..., None, None]))

    def unstratified(self) -> "Sample":
        histogram = self.histogram and replace(
            self.histogram, counts=self.histogram.counts.sum(axis=-3, keepdims=True)
        )
        return Sample(self.units.sum(axis=-2, keepdims=True), self.measured.pooled(-2), histogram)

    def everyone(self) -> Moments:
        zeros = [0] * self.measured.mean.shape[-1]
        return self.measured + Moments.constant(self.units - self.measured.count, *zeros)

    def moments(self) -> Moments:
        everyone = self.everyone()
        merged = everyone if self.units.shape[-2] == 1 else Strata(self.units).merge(everyone)
        return merged.reshape(*self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.units.shape[:-2], self.units.shape[-1])

    def total(self, totals: Floats) -> Floats:
        """A total over phases; stratified, the total that the effective number of units would have."""
        if self.units.shape[-2] > 1:
            strata = Strata(self.units)
            totals = np.maximum(strata.mean(share(totals, self.units)), 0) * strata.units
        return totals.reshape(self.shape)

    def counted(self) -> tuple[Floats, Floats]:
        """How many units are in `measured`, and how many there are."""
        units = self.total(self.units)
        return np.minimum(self.total(self.measured.count), units), units

    def without_extremes(self, least: Floats, most: Floats) -> tuple["Sample", Floats]:
        """Each arm less its most extreme unit, and that unit's value where it stands out (else NaN)."""
        arms = self.measured.pooled(-2)
        ends = np.where(most - arms.mean[..., 0] >= arms.mean[..., 0] - least, most, least)
        gap = np.nan_to_num(abs(ends - arms.mean[..., 0]), nan=-1)
        furthest = np.arange(gap.shape[-2])[:, None] == gap.argmax(axis=-2, keepdims=True)
        value = np.where(furthest, ends, np.nan)
        measured = self.measured.without(value)
        rest = measured.pooled(-2)
        value = np.fmax.reduce(value, axis=-2, keepdims=True)
        stands_out = abs(value - rest.mean[..., 0]) > EXTREME_SDS * rest.sd()
        stands_out &= rest.squares[..., 0, 0] < (1 - EXTREME_SHARE) * arms.squares[..., 0, 0]
        trimmed = replace(self, units=self.units - (self.measured.count - measured.count), measured=measured)
        return trimmed, np.where(stands_out, value, np.nan).reshape(self.shape)

"""Pooling phases whose splits differ, so that a drifting baseline cannot pass for an effect."""

import numpy as np

from liftwise.inference.arrays import Floats
from liftwise.inference.moments import Moments, share

# An arm with less than this share of the runner-up's units is too thin to set a phase's weight.
THIN = 0.1


class Strata:
    """Weights for `units` of shape (..., phases, arms). Results keep the phase axis, with length 1.

    Every arm is averaged over the phases with the same weights, w_p ∝ 1 / Σ_i (1 / n_pi), which give the
    comparison its least variance. The exception is an arm that is thin or absent in some phase, and would
    waste that phase for everyone. It is measured against the other arms where it did run, with weights w_pi:

        mean_i = Σ_p w_p·ref_p + Σ_p w_pi·(ȳ_pi − ref_p)

    Here ref_p is the mean of the N_p units that the ordinary arms have in phase p.
    """

    def __init__(self, units: Floats) -> None:
        runner_up = np.sort(units)[..., -2:-1] if units.shape[-1] > 1 else np.zeros(units.shape)
        # A phase says nothing unless it has two arms, one of them the arm that overlaps the others most.
        overlap = np.minimum(units, runner_up).sum(axis=-2, keepdims=True)
        anchor = np.arange(units.shape[-1]) == overlap.argmax(axis=-1, keepdims=True)
        units = units * ((runner_up > 0) & (anchor & (units > 0)).any(axis=-1, keepdims=True))
        thin = (units < THIN * runner_up) & units.any(axis=-1, keepdims=True) & ~anchor
        bridged = thin.any(axis=-2, keepdims=True)

        rarity = share(np.ones(1), units)
        setters = np.where(thin, 0, rarity)
        self._common = _normalised(
            share(np.sign(setters).sum(-1, keepdims=True), setters.sum(-1, keepdims=True))
        )
        reference = np.where(bridged, 0, units)
        total = reference.sum(axis=-1, keepdims=True)
        self._reference = share(reference, total)
        self._own = np.where(bridged, _normalised(share(units * total, units + total)), self._common)
        self._per_unit = self._own * rarity

        # The reference's noise is charged to the bridged arm: exactly for its comparison with an ordinary arm,
        # and by Var(x − y) ≤ 2 Var x + 2 Var y for that with another bridged one.
        against_ordinary = share(self._own**2 - self._common**2, total).sum(axis=-2, keepdims=True)
        against_bridged = 2 * share((self._own - self._common) ** 2, total).sum(axis=-2, keepdims=True)
        ran = units.any(axis=-2, keepdims=True)
        several = (bridged & ran).sum(axis=-1, keepdims=True) > 1
        bridge = np.maximum(against_ordinary, several * against_bridged)
        # The size of the plain sample that would be as precise.
        self.units: Floats = share(
            ran * 1.0, (self._own * self._per_unit).sum(axis=-2, keepdims=True) + bridge
        )

    def mean(self, means: Floats) -> Floats:
        """The stratified mean of each arm, from its mean in each phase."""
        reference = (self._reference * means).sum(axis=-1, keepdims=True)
        mean = (self._common * reference).sum(axis=-2, keepdims=True)
        return np.where(
            self.units > 0, mean + (self._own * (means - reference)).sum(axis=-2, keepdims=True), 0
        )

    def merge(self, phases: Moments) -> Moments:
        """Stratified means, with the spread that units have within phases."""
        mean = np.stack([self.mean(means) for means in np.moveaxis(phases.mean, -1, 0)], axis=-1)
        weight = self._per_unit**2
        freedom = (weight * np.maximum(phases.count - 1, 0)).sum(axis=-2, keepdims=True)[..., None, None]
        within = share((weight[..., None, None] * phases.squares).sum(axis=-4, keepdims=True), freedom)
        # With one unit a phase there is no spread within phases to see, so that between them stands in.
        pooled = phases.pooled(-2)
        overall = share(pooled.squares, np.maximum(pooled.count - 1, 0)[..., None, None])
        covariance = np.where(freedom > 0, within, overall)
        return Moments(self.units, mean, covariance * np.maximum(self.units - 1, 0)[..., None, None])


def _normalised(weights: Floats) -> Floats:
    return share(weights, weights.sum(axis=-2, keepdims=True))

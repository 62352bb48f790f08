"""Pooling phases whose splits differ, so that a drifting baseline cannot pass for an effect."""

import numpy as np

from liftwise.inference.arrays import Floats, over_arms
from liftwise.inference.moments import Moments, share

# An arm with less than this share of the runner-up's units is too thin to set a phase's weight.
THIN = 0.1


class Strata:
    """Weights for `units` of shape (..., phases, arms). Results keep the phase axis, with length 1.

    Every arm is averaged over the phases with the same weights, w_p ∝ 1 / Σ_i (1 / n_pi), which give the
    comparison its least variance. The exception is an arm that is thin or absent in some phase, and would
    waste that phase for everyone. It is bridged: measured where it did run, with weights w_pi of its own,
    against the anchor, the arm that overlaps the others most.

        mean_i = Σ_p w_p·ȳ_p,anchor + Σ_p w_pi·(ȳ_pi − ȳ_p,anchor)
    """

    def __init__(self, units: Floats) -> None:
        runner_up = np.sort(units)[..., -2:-1] if units.shape[-1] > 1 else np.zeros(units.shape)
        # Among arms that overlap alike, the larger is the better anchor.
        overlap = _over_phases(np.minimum(units, runner_up) + 1e-6 * units * (runner_up > 0))
        self._anchor = np.arange(units.shape[-1]) == overlap.argmax(axis=-1, keepdims=True)
        anchor_units = over_arms(units * self._anchor)
        used = (runner_up > 0) & (anchor_units > 0)  # a phase says nothing without the anchor and a rival
        units = units * used
        thin = used & (units < THIN * runner_up) & ~self._anchor
        self._bridged = bridged = thin.any(axis=-2, keepdims=True)

        rarity = share(np.ones(1), units)
        self._common = _normalised(share(over_arms(1.0 * ~thin), over_arms(rarity * ~thin)))
        paired = _normalised(share(units * anchor_units, units + anchor_units))
        self._own = np.where(bridged, paired, self._common)
        self.per_unit = self._own * rarity

        # The anchor's noise is charged to a bridged arm: exactly, for its comparison with the anchor or
        # with an ordinary arm, and by Var(x − y) ≤ 2 Var x + 2 Var y for that with another bridged one.
        against_anchor = _over_phases(share(self._own**2 - self._common**2, anchor_units))
        against_others = _over_phases(share((self._own - self._common) ** 2, anchor_units))
        ran = units.any(axis=-2, keepdims=True)
        several = over_arms(1.0 * (bridged & ran)) > 1
        bridge = np.maximum(against_anchor, (1 + several) * against_others)
        # The size of the plain sample that would be as precise.
        self.units = share(np.where(ran, 1.0, 0.0), _over_phases(self._own * self.per_unit) + bridge)

    def mean(self, means: Floats) -> Floats:
        """The stratified mean of each arm, from its mean in each phase."""
        anchor = over_arms(means * self._anchor)
        bridged = _over_phases(self._common * anchor) + _over_phases(self._own * (means - anchor))
        # The same for an ordinary arm, but by a route that leaves a mean of zero exactly zero.
        return np.where(self._bridged, bridged, _over_phases(self._common * means)) * (self.units > 0)

    def merge(self, phases: Moments) -> Moments:
        """Stratified means, with the spread that units have within phases."""
        mean = np.stack([self.mean(means) for means in np.moveaxis(phases.mean, -1, 0)], axis=-1)
        weight = self.per_unit**2
        freedom = _over_phases(weight * np.maximum(phases.count - 1, 0))[..., None, None]
        within = share((weight[..., None, None] * phases.squares).sum(axis=-4, keepdims=True), freedom)
        # With one unit a phase there is no spread within phases to see, so that between them stands in.
        pooled = phases.pooled(-2)
        overall = share(pooled.squares, np.maximum(pooled.count - 1, 0)[..., None, None])
        covariance = np.where(freedom > 0, within, overall)
        return Moments(self.units, mean, covariance * np.maximum(self.units - 1, 0)[..., None, None])


def _over_phases(values: Floats) -> Floats:
    return np.asarray(values.sum(axis=-2, keepdims=True))


def _normalised(weights: Floats) -> Floats:
    return share(weights, _over_phases(weights))

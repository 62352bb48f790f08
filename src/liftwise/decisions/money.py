"""What the figures come to in money a year, and the two factors of an expected loss."""

import numpy as np

from liftwise.decisions.case import Measurement
from liftwise.inference.arrays import Floats
from liftwise.inference.comparison import Comparison

LEAST_CHANCE = 1e-6  # below this, the error of `prob_best` would swamp a ratio to it


def expected_cost(metric: Measurement) -> Floats:
    return metric.yearly_value * metric.comparison.expected_loss


def impact(metric: Measurement) -> Floats:
    return metric.sign * metric.yearly_value * metric.comparison.diff


def impact_interval(metric: Measurement) -> tuple[Floats, Floats]:
    low, high = (
        metric.yearly_value * metric.comparison.diff_low,
        metric.yearly_value * metric.comparison.diff_high,
    )
    return (low, high) if metric.sign > 0 else (-high, -low)


def chance_wrong(comparison: Comparison) -> Floats:
    return np.maximum(1 - comparison.prob_best, 0)


def loss_if_wrong(comparison: Comparison) -> Floats:
    """expected_loss = chance_wrong × loss_if_wrong."""
    chance = chance_wrong(comparison)
    return comparison.expected_loss / np.where(chance >= LEAST_CHANCE, chance, np.nan)

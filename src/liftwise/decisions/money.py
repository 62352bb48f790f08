"""What the figures come to in money a year, and the two factors of an expected loss."""

import numpy as np

from liftwise.decisions.case import Case
from liftwise.inference.arrays import Floats
from liftwise.inference.comparison import Comparison

LEAST_CHANCE = 1e-6  # below this, the error of `prob_best` would swamp a ratio to it


def expected_cost(case: Case) -> Floats:
    return case.yearly_value * case.comparison.expected_loss


def impact(case: Case) -> Floats:
    return case.sign * case.yearly_value * case.comparison.diff


def impact_interval(case: Case) -> tuple[Floats, Floats]:
    low, high = case.yearly_value * case.comparison.diff_low, case.yearly_value * case.comparison.diff_high
    return (low, high) if case.sign > 0 else (-high, -low)


def chance_wrong(comparison: Comparison) -> Floats:
    return np.maximum(1 - comparison.prob_best, 0)


def loss_if_wrong(comparison: Comparison) -> Floats:
    """expected_loss = chance_wrong × loss_if_wrong."""
    chance = chance_wrong(comparison)
    return comparison.expected_loss / np.where(chance >= LEAST_CHANCE, chance, np.nan)

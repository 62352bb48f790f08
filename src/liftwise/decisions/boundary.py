"""How far ahead an arm must be, however often the test is checked."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from liftwise.inference.arrays import Floats

DEFAULT_PLANNED_UNITS = 10_000


@lru_cache
def tuning(error: float) -> float:
    """The r at which the boundary is lowest: the root of r = 2 (2·error + s) ln(1 + s/(2·error)) / s."""
    r = 10.0
    for _ in range(60):
        s = math.sqrt(1 + r)
        r = 2 * (2 * error + s) * math.log1p(s / (2 * error)) / s
    return r


@dataclass(frozen=True)
class ConfidenceSequence:
    """The normal-mixture boundary, which is lowest at `planned` units an arm."""

    alpha: float
    planned: float

    def width(self, units: Floats | float, arms: int) -> Floats:
        """How many standard errors a lead must reach, at a mean of `units` an arm.

        b = sqrt(2 (1 + 1/r) ln(1 + sqrt(1 + r) / (2·alpha/k))). By chance, one arm's lead over another
        ever crosses it with probability alpha/k. r grows with the units.
        """
        error = self.alpha / arms
        r = tuning(error) * np.maximum(units, 1) / self.planned
        return np.asarray(np.sqrt(2 * (1 + 1 / r) * np.log1p(np.sqrt(1 + r) / (2 * error))))

"""How much data an arm needs before a rule may judge it."""

from typing import NamedTuple

import numpy as np

from liftwise.inference.arrays import Bools, Floats
from liftwise.inference.totals import BinaryTotals, RevenueTotals, Totals


class Minimum(NamedTuple):
    at_end: int
    before_end: int


# Expected conversions, expected buyers, or units. Below these the rules' error rates do not hold.
MINIMUM = {
    "binary": Minimum(5, 25),
    "revenue": Minimum(25, 100),
    "numeric": Minimum(10, 100),
    "ratio": Minimum(10, 100),
}


def evidence(measured: Totals, units: Floats) -> Floats:
    """What each arm has, to set against `MINIMUM`.

    Events are those expected at the rate of all arms together, so that an arm whose outage left it
    with none still counts. A rate near 100% is as hard to measure as one near 0.
    """
    if not isinstance(measured, BinaryTotals | RevenueTotals):
        return units
    everyone = measured.units.sum(axis=-1, keepdims=True)
    if isinstance(measured, BinaryTotals):
        conversions = measured.conversions.sum(axis=-1, keepdims=True)
        events = np.minimum(conversions, everyone - conversions)
    else:
        events = measured.buyers.sum(axis=-1, keepdims=True) * measured.revenue.any(axis=-1, keepdims=True)
    return np.asarray(units * events / np.maximum(everyone, 1))


def has_enough(totals: Totals, measured: Totals, at_end: Bools) -> Bools:
    """Which arms of `totals` can be judged. `measured` is the same metric before any adjustment."""
    needed = np.where(at_end, *MINIMUM[measured.kind])[..., None]
    units = np.minimum(totals.units, measured.units)  # an adjustment never adds evidence
    return (evidence(measured, units) >= needed) & np.isfinite(totals.unit_variance)

"""How much data an arm needs before a rule may judge it."""

from typing import NamedTuple

import numpy as np

from liftwise.inference.arrays import Bools, Floats, divide, over_arms
from liftwise.inference.totals import BinaryTotals, RatioTotals, RevenueTotals, Totals


class Minimum(NamedTuple):
    at_end: int
    before_end: int


# Expected conversions, expected buyers, or (effective) units. Below these the rules' error rates do not hold.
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
    everyone = over_arms(measured.units)
    if isinstance(measured, BinaryTotals):
        conversions = over_arms(measured.conversions)
        events = np.minimum(conversions, everyone - conversions)
    elif isinstance(measured, RevenueTotals):
        events = over_arms(measured.buyers) * (over_arms(measured.revenue) > 0)
    elif isinstance(measured, RatioTotals):
        # Kish's effective count, (Σx)² / Σx²: revenue per order is measured on those who ordered.
        mean, sd = np.nan_to_num([measured.denominator.mean, measured.denominator.sd])
        squares = over_arms(measured.units * (mean**2 + sd**2))
        events = np.nan_to_num(divide(over_arms(measured.units * mean) ** 2, squares)).round(6)
    else:
        return units
    return np.asarray(units * events / np.maximum(everyone, 1))


def has_enough(totals: Totals, measured: Totals, at_end: Bools) -> Bools:
    """Which arms of `totals` can be judged. `measured` is the same metric before any adjustment."""
    needed = np.where(at_end, *MINIMUM[measured.kind])[..., None]
    units = np.minimum(totals.units, measured.units)  # an adjustment never adds evidence
    variance = totals.unit_variance
    enough = (evidence(measured, units) >= needed) & np.isfinite(variance)
    if variance.all():
        return enough
    # A metric that is 0 for everyone so far would seem to be known exactly, and any loss to be 0.
    observed = totals.observed
    varies = ((variance > 0) | (observed != observed[..., :1])).any(axis=-1)
    return np.asarray(enough & (varies | at_end)[..., None])

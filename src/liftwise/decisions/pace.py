"""How fast units enter a test."""

import numpy as np

from liftwise.inference.arrays import Floats, divide, over_arms

YEAR = 365


def yearly_pace(running_units: Floats) -> Floats:
    """Units a year, (..., 1), from each arm's units so far on each day, (days, ..., arms)."""
    units = over_arms(running_units)
    day, grew = np.indices(units.shape)[0], np.diff(units, axis=0, prepend=0) > 0
    # Rows that come a week apart each stand for a week, and so does the last of them.
    last = np.maximum.accumulate(np.where(grew, day, -np.inf))
    gap = np.where(grew[1:], day[1:] - last[:-1], np.inf).min(axis=0, initial=np.inf)
    end = np.maximum(len(units), last[-1] + np.where(gap < np.inf, gap, 1))
    return divide(YEAR * units[-1], end - grew.argmax(axis=0))

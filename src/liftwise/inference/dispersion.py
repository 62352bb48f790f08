"""Whether arms' daily figures scatter more than independent units would make them."""

import numpy as np
from scipy.special import betainc, chdtrc

from liftwise.inference.arrays import Floats
from liftwise.inference.moments import share

CLEARLY = 0.02  # the chance that sound days look so scattered
MOSTLY = 0.65
STANDS_OUT = 0.003  # by an F test, for the best of the days


def dispersion(observed: Floats, variance: Floats) -> Floats:
    """χ² over its degrees of freedom, once each day's and arm's level is taken out; 1 unless clearly more.

    The arguments are (days, tests, arms).
    """
    usable = np.isfinite(observed) & (variance > 0) & np.isfinite(variance)
    usable &= usable.sum(axis=-1, keepdims=True) > 1
    weights, gaps = np.where(usable, 1 / np.where(usable, variance, 1), 0), np.where(usable, observed, 0)
    for axis in (-1, 0) * 8:  # alternating means converge to the least-squares fit
        gaps = gaps - share((weights * gaps).sum(axis, keepdims=True), weights.sum(axis, keepdims=True))
    squares = (weights * gaps**2).sum(axis=(0, 2))
    levels = usable.any(axis=2).sum(axis=0) + usable.any(axis=0).sum(axis=-1) - 1
    freedom = np.maximum(usable.sum(axis=(0, 2)) - levels, 1)
    # A lift that fades is no noise. One change of level is taken out, if it explains most of the scatter
    # or stands out from the rest of it.
    sums, before = (weights * gaps).cumsum(axis=0), weights.cumsum(axis=0)
    step = (share(sums**2, before) + share(sums**2, before[-1] - before))[:-1].sum(axis=-1).max(axis=0)
    lifts = np.maximum(usable.any(axis=0).sum(axis=-1) - 1, 1)
    by_chance = betainc(np.maximum(freedom - lifts, 1) / 2, lifts / 2, (1 - share(step, squares)).clip(0, 1))
    squares = np.where((step > MOSTLY * squares) | (by_chance < STANDS_OUT), squares - step, squares)
    return np.where(chdtrc(freedom, squares) < CLEARLY, squares / freedom, 1)

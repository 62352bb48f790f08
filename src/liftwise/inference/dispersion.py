"""Whether arms' daily figures scatter more than independent units would make them."""

import numpy as np
from scipy.special import chdtrc

from liftwise.inference.arrays import Floats
from liftwise.inference.moments import share

CLEARLY = 0.02  # the chance that sound days look so scattered
MOSTLY = 0.65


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
    # A lift that fades is no noise. Where one change of level explains most of the scatter, it is taken out.
    sums, before = (weights * gaps).cumsum(axis=0), weights.cumsum(axis=0)
    step = (share(sums**2, before) + share(sums**2, before[-1] - before))[:-1].sum(axis=-1).max(axis=0)
    squares = np.where(step > MOSTLY * squares, squares - step, squares)
    levels = usable.any(axis=2).sum(axis=0) + usable.any(axis=0).sum(axis=-1) - 1
    freedom = np.maximum(usable.sum(axis=(0, 2)) - levels, 1)
    return np.where(chdtrc(freedom, squares) < CLEARLY, squares / freedom, 1)

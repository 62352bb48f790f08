"""How each arm's mean, difference and lift are spread on a `Lattice`."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import comb

from liftwise.inference.arrays import Floats, Ints
from liftwise.inference.curves import solve
from liftwise.inference.lattice import Lattice, below_point, running

TAPS = 12  # points that a value between them is interpolated from
_NEIGHBOURS = np.arange(TAPS) - (TAPS // 2 - 1.0)
_BARYCENTRIC = comb(TAPS - 1, np.arange(TAPS)) * (-1.0) ** np.arange(TAPS)

_quiet = np.errstate(all="ignore")  # `solve` rejects such steps, and a logarithm of 0 is clipped away


@_quiet
def quantiles(lattice: Lattice, scores: Floats) -> Floats:
    """Of each arm's mean, a row for each score."""
    places = np.arange(lattice.x.shape[1])
    mass = np.tile(lattice.marginals().reshape(-1, len(places)), (len(scores), 1))
    middle, wanted = mass @ places, scores.repeat(lattice.offset.size)
    spread = np.sqrt(mass @ places**2 - middle**2)

    def cdf(at: Floats, which: Ints) -> Floats:
        return np.asarray((mass[which] * below_point(at[:, None] - places)).sum(axis=1))

    found = solve(cdf, wanted, middle + wanted * spread, spread, 1e-7).reshape(-1, *lattice.offset.shape)
    return lattice.unit * np.exp(lattice.x[:, :1] + lattice.step * found)


def diff_below(lattice: Lattice, limits: Floats) -> Floats:
    diff = np.delete(limits / lattice.unit, lattice.control, axis=1).ravel()
    chance = _Pairs(lattice).below(np.arange(diff.size), diff, np.zeros(diff.size))
    return np.insert(chance.reshape(len(limits), -1), lattice.control, np.nan, axis=-1)


@_quiet
def intervals(lattice: Lattice, score: float) -> Floats:
    """Rows of diff_low, diff_high, lift_low, lift and lift_high."""
    pairs = _Pairs(lattice)
    count = len(pairs.x)
    middle, spread = pairs.moments[:, [0, 0, 1, 1, 1]].reshape(2, -1)

    def cdf(limits: Floats, which: Ints) -> Floats:
        relative = which >= 2 * count
        return pairs.below(which % count, limits * ~relative, limits * relative)

    wanted = score * np.array([-1, 1, -1, 0, 1]).repeat(count)
    ends = solve(cdf, wanted, middle + wanted * spread, spread, 1e-7).reshape(5, len(lattice.x), -1)
    ends = np.concatenate([lattice.unit * ends[:2], np.expm1(ends[2:])])
    return np.insert(ends, lattice.control, np.nan, axis=-1)


class _Pairs:
    """Each variant with its control, in flat order, as a table of P(one is at x, and the other below y).

    The other is whichever has the larger mean, so that y = ln(eˣ + d) is no steeper than x near the middle.
    """

    def __init__(self, lattice: Lattice) -> None:
        test, arm = np.nonzero(np.indices(lattice.offset.shape)[1] != lattice.control)
        control, (mass, weights) = np.full_like(arm, lattice.control), lattice.given_centre()
        self.x, self.step, weights = lattice.x[test], lattice.step[test], weights[test, :, None]
        self.turned = lattice.mean[test, arm] < lattice.mean[test, control]
        one, other = np.where(self.turned, [arm, control], [control, arm])
        under = mass[test, other] @ running(self.x.shape[1], TAPS // 2)
        table = (mass[test, one] * weights).swapaxes(1, 2) @ under
        self._around = sliding_window_view(table[..., 1:], TAPS, axis=-1)

        # For first guesses: the mean and the sd, of the difference and of the log lift.
        values = np.stack([np.expm1(lattice.x), lattice.x], axis=-1)[:, None]
        means = mass @ values
        variances, apart = mass @ values**2 - means**2, means[test, arm] - means[test, control]
        middle = (weights * apart).sum(axis=1)
        squares = variances[test, arm] + variances[test, control] + (apart - middle[:, None]) ** 2
        self.moments = np.array([middle.T, np.sqrt((weights * squares).sum(axis=1).T)])

    @_quiet
    def below(self, pairs: Ints, diff: Floats, log_lift: Floats) -> Floats:
        """P(arm < control + diff), in units of the largest anchor; or else P(ln(arm/control) < log_lift)."""
        turned, x, places = self.turned[pairs], self.x[pairs], np.arange(self.x.shape[1])
        sign = np.where(turned, -1, 1)[:, None]
        ahead = sign * log_lift[:, None] + np.log1p(np.maximum(sign * diff[:, None] * np.exp(-x), -1))
        # Lagrange's interpolation along each row of the table, in barycentric form.
        y = (places + ahead / self.step[pairs]).clip(0, places[-1])
        whole = y.astype(np.intp)
        weights = _BARYCENTRIC / ((y - whole).clip(1e-15, 1 - 1e-15)[..., None] - _NEIGHBOURS)
        rows = np.einsum("...t,...t", weights, self._around[pairs[:, None], places, whole])
        chance = (rows / (weights @ np.ones(TAPS))).sum(axis=1)
        return np.asarray(np.where(turned, 1 - chance, chance).clip(0, 1))

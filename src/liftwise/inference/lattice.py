"""The joint posterior of `joint.py` for many tests at once, where their likelihoods are smooth bells.

On evenly spaced points, a plain sum integrates such a function to many digits, and a fixed matrix gives its
running integral. Every figure is then a few matrix products for a whole block of tests. Arrays here are
(tests, arms, values of c, points x), and log means are measured from each test's largest anchor.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import sici

from liftwise.core.lazy import lazy
from liftwise.inference.arrays import Floats, Ints
from liftwise.inference.joint import LEFT_OUT, t_kernel
from liftwise.inference.likelihoods import Likelihood
from liftwise.inference.priors import LiftPrior

SPACING = 0.45  # of the points, in the width of the narrowest arm given c
MAX_POINTS = 1024  # past this, and for a likelihood that is no bell, the panels of `Joint` are quicker
BLOCK = 400_000  # floats in one array
FLOOR = -150  # of a logarithm: it keeps products clear of denormal floats, which are slow
_TRIED = np.geomspace(4, 60, 32)  # distances from a peak, in standard errors, at which a likelihood may end


@np.errstate(all="ignore")  # tests that do not suit come out with no size
def lattices(likelihood: Likelihood, prior: LiftPrior, control: int) -> list[tuple[Ints, "Lattice"]]:
    """Blocks of the tests that suit, from (tests, arms). No test's points depend on the others'."""
    width, scale, arms = likelihood.width, prior.arm_scale, likelihood.width.shape[1]
    unit = likelihood.anchor.max(axis=1, keepdims=True)
    offset = np.log1p((likelihood.anchor - unit) / unit)
    # A centre can pull the outermost arm further out. The moments weight the tails by up to e^2u.
    pull = (prior.df + 1) / 2 * np.log1p(np.minimum(5 * width, abs(prior.centre)) ** 2 / prior.df / scale**2)
    u = np.multiply.outer(np.outer(_TRIED, [-1, 1]), width)
    ended = -likelihood.log(u) > pull - np.log(LEFT_OUT) + np.maximum(2 * u, -u)
    below, above = np.where(ended, abs(u), np.inf).min(axis=0)
    within = likelihood.anchor / np.exp(below) > likelihood.lowest
    within &= likelihood.anchor * np.exp(above) < likelihood.highest
    low, high = (offset - below).min(axis=1), (offset + above).max(axis=1)
    # No likelihood is smooth over more than 0.4, and the best of many arms is sharper than any one.
    step = SPACING / np.sqrt(width.min(axis=1) ** -2 + scale**-2 + 0.4**-2) / max(arms / 4, 1) ** 0.25

    peaks, spread = offset - prior.shifts(arms, control), np.hypot(width, scale)
    middle = (peaks.max(axis=1) + peaks.min(axis=1)) / 2
    core = np.ptp(peaks, axis=1) / 2 + 3 * spread.max(axis=1)
    reach = np.arcsinh(LEFT_OUT ** (-1 / ((prior.df + 1) * arms - 1)))
    gap = 0.65 / np.sqrt((spread**-2).sum(axis=1) + 0.4**-2)
    span = 2 * reach * core
    sizes = _round_up(np.array([(high - low) / step, span / gap, span / np.minimum(gap, 0.6 * scale)]))
    (suited,) = np.nonzero(within.all(axis=1) & (sizes[0] <= MAX_POINTS) & (sizes[2] <= 4 * MAX_POINTS))
    shapes, shape = np.unique(sizes[:, suited].astype(int), axis=1, return_inverse=True)
    found = []
    for number, (points, coarse, fine) in enumerate(shapes.T.tolist()):
        alike = suited[shape.ravel() == number]
        most = max(BLOCK // (points * max(arms * (coarse + points), fine)), 1)
        for tests in np.split(alike, range(most, len(alike), most)):
            x = np.linspace(low[tests], high[tests], points, axis=1)
            v = [np.linspace(-reach, reach, count) for count in (coarse, fine)]
            c = [
                Centres(middle[tests, None] + core[tests, None] * np.sinh(each), np.cosh(each)) for each in v
            ]
            found.append((tests, Lattice(likelihood[tests], prior, control, offset[tests], x, *c)))
    return found


def _round_up(counts: Floats) -> Floats:
    """To one of few sizes, so that tests share blocks."""
    return np.asarray(np.ceil(2 ** (np.ceil(4 * np.log2(counts)) / 4)))


@dataclass(frozen=True, eq=False)
class Centres:
    """A rule for the integral over c."""

    values: Floats
    widths: Floats


@dataclass(frozen=True, eq=False)
class Lattice:
    """Figures have (tests, arms) as their last axes. Large arrays are made again for each, and never kept."""

    likelihood: Likelihood
    prior: LiftPrior
    control: int
    offset: Floats  # of each arm's anchor
    x: Floats  # (tests, points)
    coarse: Centres
    fine: Centres  # as close as the prior is narrow, which only one arm's own distribution needs

    @property
    def mean(self) -> Floats:
        return self.likelihood.anchor * (1 + self._moments[0, ...])

    @property
    def sd(self) -> Floats:
        first, second, _ = self._moments
        return np.asarray(self.likelihood.anchor * np.sqrt(second - first**2))

    @property
    def lift_mean(self) -> Floats:
        lift = np.expm1(self.offset - self.offset[:, [self.control]] + np.log1p(self._moments[2]))
        lift[:, self.control] = np.nan
        return np.where(self.likelihood.events[:, [self.control]] < 2, np.nan, lift)

    def race(self, direction: int) -> tuple[Floats, Floats]:
        """`prob_best` and `expected_loss`."""
        mass, weights = self.given_centre()
        worse = mass @ running(self.x.shape[1])
        worse = (worse if direction > 0 else 1 - worse) + 1e-30
        wins = np.divide(worse.prod(axis=1, keepdims=True), worse, out=worse)
        wins *= mass
        best, own = ((weights[:, None, None] @ each)[:, :, 0] for each in (wins, mass))
        mean = np.expm1(self.offset + np.log1p(self._moments[0]))
        leader = np.arange(len(mean)), (direction * mean).argmax(axis=1)
        surplus = ((best.sum(axis=1) - own[leader]) * (np.expm1(self.x) - mean[leader][:, None])).sum(axis=1)
        loss = direction * self.unit * ((surplus + mean[leader])[:, None] - mean)
        chance = best.sum(axis=2).clip(0)
        return chance / chance.sum(axis=1, keepdims=True), np.maximum(loss, 0)

    def marginals(self) -> Floats:
        """The chance of each point, (tests, arms, points)."""
        kernels, height = self._kernels(self.fine), self._heights()
        evidence = self._through(height, [kernel.swapaxes(1, 2) for kernel in kernels])
        return height * self._through(_weights(evidence, self.fine)[:, None] / evidence, kernels)

    @property
    def unit(self) -> Floats:
        return np.asarray(self.likelihood.anchor.max(axis=1, keepdims=True))

    @property
    def step(self) -> Floats:
        return np.asarray((self.x[:, -1:] - self.x[:, :1]) / (self.x.shape[1] - 1))

    def _heights(self) -> Floats:
        """L_i(x), as (tests, arms, points)."""
        arms, mean = self.likelihood[..., None], self.unit[..., None] * np.exp(self.x[:, None])
        possible = (arms.lowest < mean) & (mean < arms.highest)
        log = np.where(possible, arms.log(self.x[:, None] - self.offset[..., None]), FLOOR)
        return np.asarray(np.exp(log.clip(FLOOR)))

    def _kernels(self, centres: Centres) -> list[Floats]:
        """t(x − c) as (tests, values of c, points): the control's and, if it differs, the variants'."""
        return [
            t_kernel(
                self.x[:, None] - (centres.values + shift)[..., None], self.prior.arm_scale, self.prior.df
            )
            for shift in dict.fromkeys([0, self.prior.centre])
        ]

    def _through(self, rows: Floats, matrices: list[Floats]) -> Floats:
        """Each arm's row times the control's matrix or the variants'."""
        product = rows @ matrices[-1]
        if len(matrices) > 1:
            product[:, [self.control]] = rows[:, [self.control]] @ matrices[0]
        return product

    def given_centre(self) -> tuple[Floats, Floats]:
        """The chance of each point given c, and that of each c."""
        kernels, height = self._kernels(self.coarse), self._heights()
        evidence = self._through(height, [kernel.swapaxes(1, 2) for kernel in kernels])
        mass = height[:, :, None] / evidence[..., None]
        for arm in range(mass.shape[1]):
            mass[:, arm] *= kernels[0 if arm == self.control else -1]
        return mass, _weights(evidence, self.coarse)

    @lazy
    def _moments(self) -> Floats:
        """With r for a mean over its anchor: E[r − 1], E[(r − 1)²] and E[r/r_control] − 1."""
        mass, weights = self.given_centre()
        u = self.x[:, None] - self.offset[..., None]
        excess = np.expm1(u)
        first, second, inverse = np.moveaxis(mass @ np.stack([excess, excess**2, np.expm1(-u)], -1), -1, 0)
        inverse = inverse[:, [self.control]]
        return np.asarray(
            (np.array([first, second, first * (1 + inverse) + inverse]) * weights[:, None]).sum(axis=-1)
        )


def _weights(evidence: Floats, centres: Centres) -> Floats:
    """The chance of each c, from each arm's Z(c)."""
    log = np.log(evidence).sum(axis=1)
    mass = np.exp((log - log.max(axis=1, keepdims=True)).clip(FLOOR)) * centres.widths
    return np.asarray(mass / mass.sum(axis=1, keepdims=True))


def below_point(distance: Floats) -> Floats:
    """How much of a point's chance lies below a place this many steps past it: the integral of its sinc."""
    return np.asarray(0.5 + sici(np.pi * distance)[0] / np.pi)


@lru_cache(maxsize=16)
def running(points: int, spare: int = 0) -> Floats:
    """From the chance of each point to that of lying below each, with `spare` more at either end."""
    reach = points + spare
    distance = np.arange(-spare, reach) - np.arange(points)[:, None]
    return below_point(np.arange(-reach, reach, dtype=float))[distance + reach]

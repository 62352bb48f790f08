"""Every posterior figure of a test, or of a batch of tests, computed on first use."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.inference import contrasts
from liftwise.inference.arrays import Bools, Floats, Index, Ints
from liftwise.inference.best import race
from liftwise.inference.posteriors import Posterior
from liftwise.inference.priors import ArmPriors, LiftPrior, Prior
from liftwise.inference.student import LIFT_DISTANCE
from liftwise.inference.totals import Totals

MAX_DRAWN = 500_000_000


@dataclass(frozen=True, eq=False)
class Comparison:
    """Figures have the shape of the totals, and are NaN where they cannot be told.

    An arm with too little data has none; the other arms are compared among themselves.
    """

    totals: Totals
    _: KW_ONLY
    control: int = 0
    prior: Prior = None
    level: float = 0.9
    lower_is_better: bool = False

    @lazy
    def posterior(self) -> Posterior:
        return self.totals.posterior(self._arm_priors)

    @lazy
    def known(self) -> Bools:
        return self.posterior.known

    @lazy
    def mean(self) -> Floats:
        return self._by_arm(lambda arms: arms.mean)

    @lazy
    def sd(self) -> Floats:
        return self._by_arm(lambda arms: arms.sd)

    @property
    def mean_low(self) -> Floats:
        return self._mean_interval[0, ...]

    @property
    def mean_high(self) -> Floats:
        return self._mean_interval[1, ...]

    @property
    def prob_best(self) -> Floats:
        return self._race[0]

    @property
    def expected_loss(self) -> Floats:
        return self._race[1]

    @lazy
    def chance_to_beat(self) -> Floats:
        if self.totals.shape[-1] == 2:
            return np.where(self._paired, self.prob_best, np.nan)
        return self._chance_in_pairs()

    @lazy
    def diff(self) -> Floats:
        return np.where(self._paired, self.mean - self._of_control(self.mean), np.nan)

    @property
    def diff_low(self) -> Floats:
        return self._intervals[0, ...]

    @property
    def diff_high(self) -> Floats:
        return self._intervals[1, ...]

    @property
    def lift_low(self) -> Floats:
        return self._intervals[2, ...]

    @property
    def lift(self) -> Floats:
        return self._intervals[3, ...]

    @property
    def lift_high(self) -> Floats:
        return self._intervals[4, ...]

    @lazy
    def lift_mean(self) -> Floats:
        """E[arm]·E[1/control] − 1, arranged so that nothing cancels."""
        excess = self._by_pair(lambda pairs: pairs[0].inverse_excess)
        return (self.diff + self.mean * excess) / self._lift_base

    @lazy
    def lift_withheld(self) -> Bools:
        """For each test, whether the control is too near zero to divide by."""
        near_zero = abs(self.mean) <= LIFT_DISTANCE * self.sd
        return near_zero[..., self.control] & (not self.posterior.positive)

    @lazy
    def uninformed(self) -> Bools:
        """Arms that, like the control, have only zeros or only conversions: any gap is the prior's."""
        totals = self.totals
        flat: Bools = totals.unit_variance == 0
        if not flat.any():
            return flat
        flat &= ((totals.observed == 0) | totals.is_rate) & [prior is None for prior in self._arm_priors]
        return np.asarray(
            flat & flat[..., self.control, None] & (totals.observed == self._of_control(totals.observed))
        )

    def diff_below(self, diff: ArrayLike) -> Floats:
        """P(arm − control < diff)."""
        limits = np.broadcast_to(np.asarray(diff, float), self.totals.shape)[self._paired]
        return self._by_pair(lambda pairs: contrasts.diff_below(pairs, limits))

    def draws(self, count: int, seed: int = 0) -> Floats:
        """Draws from the posterior, along a new first axis."""
        most = MAX_DRAWN // max(self.known.size, 1)
        if not isinstance(count, int | np.integer) or not 1 <= count <= most:
            raise InputError(f"the number of draws must be a whole number from 1 to {most:,}; got {count!r}.")
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"the seed must be a whole number, 0 or more; got {seed!r}.")
        return self._by_arm(lambda arms: arms.draw(np.random.default_rng(seed), count))

    def density(self, points: int = 120) -> tuple[Floats, Floats]:
        """Values across each arm's posterior and its density at them, along a new last axis."""

        def trace(arms: Posterior) -> Floats:
            low, high = arms.quantile(np.array([[5e-4], [1 - 5e-4]]))
            values = np.linspace(low, high, points)
            with np.errstate(all="ignore"):  # an arm without variance has no density to draw
                positions = arms.position(values)
                height = arms.density(positions, np.zeros(values.shape)) * arms.stretch(values)
            return np.array([values, np.where(np.isfinite(height) & (low < high), height, np.nan)])

        values, height = np.moveaxis(self._by_arm(trace), 1, -1)
        return values, height

    def priors(self, at: Index = ()) -> list[dict[str, Any]]:
        """The prior that each arm was given, in the test `at`, as records."""
        priors = [prior or self.totals.default_prior for prior in self._arm_priors]
        priors *= self.totals.shape[-1] // len(priors)
        return [prior.to_dict() if prior else {"family": "flat"} for prior in priors]

    def _chance_in_pairs(self) -> Floats:
        return self._by_pair(lambda pairs: race(pairs, self._direction)[0][1])

    @property
    def _arm_priors(self) -> ArmPriors:
        if isinstance(self.prior, LiftPrior):
            return (None,)
        return self.prior if isinstance(self.prior, tuple) else (self.prior,)

    @property
    def _direction(self) -> int:
        return -1 if self.lower_is_better else 1

    @property
    def _tail(self) -> float:
        return (1 - self.level) / 2

    @lazy
    def _race(self) -> tuple[Floats, Floats]:
        shape = self.totals.shape
        posterior = self.posterior.map(lambda parameter: parameter.reshape(-1, shape[-1]).T)
        known = posterior.known
        if np.count_nonzero(known) == known.size:
            prob_best, loss = race(posterior, self._direction)
        else:
            prob_best, loss = np.full((2, *known.shape), np.nan)
            for at in _groups_of_known(known):
                prob_best[at], loss[at] = race(posterior[at], self._direction)
        if not posterior.positive:  # where no arm varies, the spikes that stand in for them lose nothing
            merit, certain = self._direction * posterior.mean, np.fmax.reduce(posterior.sd) == 0
            shortfall = np.fmax.reduce(np.where(known, merit, np.nan)) - merit
            loss = np.where(certain & ~np.isnan(loss), shortfall, loss)
        return prob_best.T.reshape(shape), loss.T.reshape(shape)

    @lazy
    def _mean_interval(self) -> Floats:
        return self._by_arm(lambda arms: arms.quantile(np.array([[self._tail], [1 - self._tail]])))

    @lazy
    def _paired(self) -> Bools:
        paired = self.known & self.known[..., self.control, None]
        paired[..., self.control] = False
        return paired

    @lazy
    def _lift_base(self) -> Floats:
        return np.where(
            self.lift_withheld[..., None] | self.uninformed, np.nan, abs(self._of_control(self.mean))
        )

    @lazy
    def _intervals(self) -> Floats:
        lift = self.diff / self._lift_base
        with_lift = ~np.isnan(lift[self._paired])
        ends = self._by_pair(lambda pairs: contrasts.intervals(pairs, self._tail, with_lift))
        certain = self.sd + self._of_control(self.sd) == 0
        return np.where(certain, [self.diff, self.diff, lift, lift, lift], ends)

    def _of_control(self, figure: Floats) -> Floats:
        return figure[..., self.control, None]

    def _by_arm(self, figure: Callable[[Posterior], Floats]) -> Floats:
        return _scatter(figure(self.posterior[self.known]), self.known)

    def _by_pair(self, figure: Callable[[Posterior], Floats]) -> Floats:
        return _scatter(figure(self._pairs), self._paired)

    @lazy
    def _pairs(self) -> Posterior:
        """The control and each arm that can be set against it, with parameters of shape (2, pairs)."""
        (arm,) = np.nonzero(self._paired.ravel())
        control = arm - arm % self.totals.shape[-1] + self.control
        return self.posterior.map(lambda parameter: parameter.take([control, arm]))


def _scatter(values: Floats, where: Bools) -> Floats:
    """Spread the last axis of `values` over the true places of `where`, with NaN in the rest."""
    spread = np.full(values.shape[:-1] + where.shape, np.nan)
    spread[..., where] = values
    return spread


def _groups_of_known(known: Bools) -> list[tuple[Ints, Ints]]:
    """Indices into (arms, tests) of the known arms, for each group of tests with as many of them."""
    counts = known.sum(axis=0)
    groups = [np.flatnonzero(counts == count) for count in np.unique(counts[counts > 1])]
    return [(np.nonzero(known[:, tests].T)[1].reshape(len(tests), -1).T, tests) for tests in groups]

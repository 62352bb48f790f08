"""A comparison under a prior on lift."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from liftwise.core.lazy import lazy
from liftwise.inference import joint_spread, lattice_spread
from liftwise.inference.arrays import Bools, Floats, Index, Ints
from liftwise.inference.comparison import Comparison
from liftwise.inference.joint import Joint
from liftwise.inference.lattice import Lattice, lattices
from liftwise.inference.likelihoods import Likelihood
from liftwise.inference.priors import LiftPrior, Prior
from liftwise.inference.totals import Totals


def comparison_of(totals: Totals, *, prior: Prior = None, **terms: Any) -> Comparison:
    """The kind of comparison that the prior calls for."""
    kind = JointComparison if isinstance(prior, LiftPrior) else Comparison
    return kind(totals, prior=prior, **terms)


def recompare(like: Comparison, totals: Totals, prior: Prior, control: int | None = None) -> Comparison:
    """A comparison with the level and direction of `like`."""
    control = like.control if control is None else control
    return comparison_of(
        totals, control=control, prior=prior, level=like.level, lower_is_better=like.lower_is_better
    )


@dataclass
class _Test:
    """One test's known arms. Its figures have those alone on their last axis."""

    number: int
    arms: Ints
    control: int | None  # among `arms`
    likelihood: Likelihood  # of the whole batch
    prior: LiftPrior

    @lazy
    def joint(self) -> Joint:
        return Joint(self.likelihood[self.number, self.arms], self.prior, self.control)

    @lazy
    def marginals(self) -> list[joint_spread.Marginal]:
        return [joint_spread.Marginal(self.joint, arm) for arm in range(len(self.arms))]

    def quantiles(self, scores: Floats) -> Floats:
        return np.array([arm.quantile(scores) for arm in self.marginals]).T

    def against_control(self, figure: Callable[[int, Ints], ArrayLike]) -> Floats | float:
        if self.control is None:
            return np.nan
        values = np.asarray(figure(self.control, np.delete(np.arange(len(self.arms)), self.control)), float)
        return np.insert(values, self.control, np.nan, axis=-1)


class JointComparison(Comparison):
    """Most tests are worked in blocks on a lattice, and the hard ones one at a time.

    Tests in which log lift has no meaning keep the default prior: see `applies`.
    """

    prior: LiftPrior

    @property
    def applies(self) -> Bools:
        """For each test, whether the prior on lift was used."""
        return self._likelihood[1].reshape(self.totals.shape[:-1])

    @lazy
    def mean(self) -> Floats:
        return self._gather(lambda block, _: block.mean, lambda test: test.joint.mean, lambda rest: rest.mean)

    @lazy
    def sd(self) -> Floats:
        return self._gather(lambda block, _: block.sd, lambda test: test.joint.sd, lambda rest: rest.sd)

    def _chance_in_pairs(self) -> Floats:
        below = self.diff_below(0)
        chance = np.where(self.applies[..., None], below if self.lower_is_better else 1 - below, np.nan)
        chance[~self.applies] = self._rest.chance_to_beat
        return chance

    @lazy
    def lift_mean(self) -> Floats:
        return self._gather(
            lambda block, _: block.lift_mean,
            lambda test: test.against_control(lambda control, arms: test.joint.lift_mean(control)[arms]),
            lambda rest: rest.lift_mean,
        )

    @lazy
    def lift_withheld(self) -> Bools:
        withheld = np.zeros(self.applies.shape, bool)
        withheld[~self.applies] = self._rest.lift_withheld
        return withheld

    def diff_below(self, diff: ArrayLike) -> Floats:
        limits = np.broadcast_to(np.asarray(diff, float), self.totals.shape).reshape(self._flat.shape)

        def below(test: _Test) -> Floats | float:
            own = limits[test.number, test.arms]
            return test.against_control(
                lambda control, arms: [
                    joint_spread.below(test.joint, control, a, own[a], False) for a in arms
                ]
            )

        return self._gather(
            lambda block, at: lattice_spread.diff_below(block, limits[at]),
            below,
            lambda rest: rest.diff_below(limits[~self.applies.ravel()]),
        )

    def draws(self, count: int, seed: int = 0) -> Floats:
        drawn = super().draws(count, seed).reshape(count, *self._flat.shape)
        rng = np.random.default_rng([seed, 1])
        for test in self._all_tests():
            drawn[:, test.number, test.arms] = joint_spread.draw(test.joint, rng, count)
        return drawn.reshape(count, *self.totals.shape)

    def density(self, points: int = 120) -> tuple[Floats, Floats]:
        def trace(test: _Test) -> Floats:
            unit = test.joint.unit
            low, high = unit * np.exp(test.quantiles(ndtri(np.array([5e-4, 1 - 5e-4]))))
            values = np.maximum(np.linspace(low, high, points), 1e-100 * unit)
            height = [
                arm.density(np.log(x / unit)) / x for arm, x in zip(test.marginals, values.T, strict=True)
            ]
            return np.array([values, np.where(high - low > 1e-14 * high, np.transpose(height), np.nan)])

        traces = self._gather(
            None, trace, lambda rest: np.moveaxis(np.array(rest.density(points)), -1, 1), (2, points)
        )
        values, height = np.moveaxis(traces, 1, -1)
        return values, height

    def priors(self, at: Index = ()) -> list[dict[str, Any]]:
        if not self.applies[at].any():
            return super().priors()
        return [self.prior.to_dict() for _ in range(self.totals.shape[-1])]

    @lazy
    def _race(self) -> tuple[Floats, Floats]:
        prob_best, loss = self._gather(
            lambda block, _: block.race(self._direction),
            lambda test: test.joint.race(self._direction),
            lambda rest: rest._race,
            (2,),
        )
        return prob_best, loss

    @lazy
    def _mean_interval(self) -> Floats:
        scores = ndtri(self._tail) * np.array([1, -1])
        return self._gather(
            lambda block, _: lattice_spread.quantiles(block, scores),
            lambda test: test.joint.unit * np.exp(test.quantiles(scores)),
            lambda rest: rest._mean_interval,
            (2,),
        )

    @lazy
    def _intervals(self) -> Floats:
        score = -float(ndtri(self._tail))
        return self._gather(
            lambda block, _: lattice_spread.intervals(block, score),
            lambda test: test.against_control(
                lambda control, arms: joint_spread.intervals(test.joint, control, arms, score)
            ),
            lambda rest: rest._intervals,
            (5,),
        )

    @lazy
    def _flat(self) -> Totals:
        return self.totals.reshape(-1, self.totals.shape[-1])

    @lazy
    def _likelihood(self) -> tuple[Likelihood, Bools]:
        likelihood = self._flat.likelihood()
        return likelihood, likelihood.applies(self.known.reshape(self._flat.shape))

    @lazy
    def _blocks(self) -> list[tuple[Index, Lattice]]:
        """Each with the place of its tests' known arms."""
        (likelihood, applies), known = self._likelihood, self.known.reshape(self._flat.shape)
        (numbers,) = np.nonzero(applies & known[:, self.control])
        alike = defaultdict[bytes, list[int]](list)
        for number in numbers.tolist():
            alike[known[number].tobytes()].append(number)
        blocks = []
        for each in alike.values():
            tests, arms = np.array(each)[:, None], np.flatnonzero(known[each[0]])
            found = lattices(likelihood[tests, arms], self.prior, int(arms.searchsorted(self.control)))
            blocks += [((tests[some], arms), block) for some, block in found]
        return blocks

    @lazy
    def _hard(self) -> list[_Test]:
        easy = {number for (tests, _), _ in self._blocks for number in tests.ravel().tolist()}
        return [self._test(number) for number in np.flatnonzero(self.applies).tolist() if number not in easy]

    def _all_tests(self) -> Iterator[_Test]:
        return map(self._test, np.flatnonzero(self.applies).tolist())

    def _test(self, number: int) -> _Test:
        known = self.known.reshape(self._flat.shape)[number]
        control = int(known[: self.control].sum()) if known[self.control] else None
        return _Test(number, np.flatnonzero(known), control, self._likelihood[0], self.prior)

    @lazy
    def _rest(self) -> Comparison:
        return recompare(self, self._flat[~self.applies.ravel()], None)

    def _gather(
        self,
        of_block: Callable[[Lattice, Index], ArrayLike] | None,
        of_test: Callable[[_Test], ArrayLike],
        of_rest: Callable[[Comparison], ArrayLike],
        rows: tuple[int, ...] = (),
    ) -> Floats:
        figures = np.full(rows + self._flat.shape, np.nan)
        if of_block:
            for at, block in self._blocks:
                figures[(..., *at)] = of_block(block, at)
        for test in self._hard if of_block else self._all_tests():
            figures[..., test.number, test.arms] = of_test(test)
        if not self.applies.all():
            figures[..., ~self.applies.ravel(), :] = of_rest(self._rest)
        return figures.reshape(rows + self.totals.shape)

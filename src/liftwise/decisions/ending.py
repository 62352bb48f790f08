"""The posterior figures that decide a test at its planned end."""

from collections.abc import Iterator

import numpy as np

from liftwise.core.lazy import lazy
from liftwise.inference.arrays import Bools, Floats, Ints
from liftwise.inference.comparison import Comparison
from liftwise.inference.joint_comparison import recompare


def is_arm(arm: Ints, like: Bools) -> Bools:
    """One arm of each test, as a mask. -1 is no arm."""
    return np.asarray(np.arange(like.shape[-1]) == arm[..., None])


class Contest:
    """A comparison among the arms that may be chosen. Figures are NaN for the other arms.

    An arm too thin to judge is left out altogether: its wide prior would otherwise take most of the
    probability of being best, and no other arm could win.
    """

    def __init__(self, comparison: Comparison, entrants: Bools) -> None:
        self.comparison = comparison
        self.entrants = entrants & (entrants.sum(axis=-1, keepdims=True) > 1)

    @lazy
    def mean(self) -> Floats:
        return self._figure("mean", self._heats)

    @lazy
    def prob_best(self) -> Floats:
        return self._figure("prob_best", self._heats)

    @lazy
    def expected_loss(self) -> Floats:
        return self._figure("expected_loss", self._heats)

    def beating(self, rival: Ints, among: Bools, threshold: float) -> Bools:
        """Which arms `among` the entrants beat their test's `rival` with probability `threshold`."""
        # A rival that is the best of all with some chance beats any one arm with at least that chance.
        beatable = among & is_arm(rival, among) & (self.prob_best <= 1 - threshold)
        in_reach = beatable.any(axis=-1, keepdims=True)
        return self._chance_against(rival, among & in_reach) >= threshold

    def beaten_by(self, rival: Ints, among: Bools, threshold: float) -> Bools:
        in_reach = (among & (self.prob_best <= 1 - threshold)).any(axis=-1, keepdims=True)
        return self._chance_against(rival, among & in_reach) <= 1 - threshold

    def _chance_against(self, rival: Ints, among: Bools) -> Floats:
        if among.shape[-1] == 2:
            return np.where(among & ~is_arm(rival, among), self.prob_best, np.nan)
        return self._figure("chance_to_beat", list(self._group(among, rival)))

    @lazy
    def _heats(self) -> list[tuple[Bools, Comparison]]:
        control = self.comparison.control
        return list(self._group(self.entrants, np.where(self.entrants[..., control], control, -1)))

    def _group(self, entrants: Bools, rival: Ints) -> Iterator[tuple[Bools, Comparison]]:
        """One comparison for all the tests that share entrants and rival, and the cells that it fills."""
        whole = self.comparison
        if entrants.all() and (rival == whole.control).all():
            yield entrants, whole  # the figures on show, so nothing is computed twice
            return
        left = np.asarray(entrants.any(axis=-1))
        while left.any():
            first = np.unravel_index(left.argmax(), left.shape)
            arms = entrants[first]
            tests = np.asarray((entrants == arms).all(axis=-1) & (rival == rival[first]))
            prior = whole.prior
            if isinstance(prior, tuple):
                prior = tuple(each for each, kept in zip(prior, arms, strict=True) if kept)
            control = int(arms[: max(rival[first], 0)].sum())
            yield tests[..., None] & arms, recompare(whole, whole.totals[tests][:, arms], prior, control)
            left = np.asarray(left & ~tests)

    def _figure(self, name: str, heats: list[tuple[Bools, Comparison]]) -> Floats:
        figure = np.full(self.entrants.shape, np.nan)
        for cells, comparison in heats:
            figure[cells] = getattr(comparison, name).ravel()
        return figure

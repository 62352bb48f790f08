"""The check that arms got the traffic planned for them: Lindon and Malek's sequential test."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from liftwise.core.checks import Check
from liftwise.core.formats import count, percent
from liftwise.core.lazy import lazy
from liftwise.core.messages import worded
from liftwise.core.wording import At, quoted
from liftwise.inference.arrays import Bools, Floats

CONCENTRATION = 1000.0
ALARM = 1000.0  # a sound split ever sets it off with probability under 1 in this many
EMPTY_BY_CHANCE = 1e-4


def log_evidence(units: Floats, shares: Floats) -> Floats:
    """ln E against the planned shares w, for counts x that sum to N.

    ln E = lnΓ(c) − lnΓ(c + N) + Σ [lnΓ(c·w + x) − lnΓ(c·w) − x ln w]
    """
    prior = CONCENTRATION * np.where(shares > 0, shares, 1)  # an unplanned arm adds 0, or ∞ if it has units
    arms = gammaln(prior + units) - gammaln(prior) - xlogy(units, shares)
    total = gammaln(CONCENTRATION) - gammaln(CONCENTRATION + units.sum(axis=-1))
    return np.asarray(total + arms.sum(axis=-1))


_CURE = worded(
    " If another split was planned, give the plan's own shares with `split`. "
    "If it was ramped, the arms cover different days: declare each phase, or analyse just one."
)


class SplitTest:
    """The split check of a batch. With shares by phase, `units` are (..., phases, arms)."""

    def __init__(self, units: Floats, shares: Floats) -> None:
        self.units = units if shares.ndim > 1 else units[..., None, :]
        self.shares = np.atleast_2d(shares)

    @lazy
    def _evidence(self) -> Floats:
        """ln E of each phase. E is slow to notice an arm with no units at all, so that is tested apart."""
        empty_by_chance = xlog1py(self.units.sum(axis=-1, keepdims=True), -self.shares)
        starved = (self.units == 0) & (empty_by_chance < np.log(EMPTY_BY_CHANCE / self.shares.size))
        return np.where(starved.any(axis=-1), np.inf, log_evidence(self.units, self.shares))

    @lazy
    def failed(self) -> Bools:
        phases = len(self.shares)
        if phases == 1:
            return np.asarray(self._evidence[..., 0] >= np.log(ALARM))
        # The phases' product finds a steady leak and their mean one bad phase. Each gets half the error.
        steady, worst = self._evidence.sum(axis=-1), self._evidence.max(axis=-1) - np.log(phases)
        return np.asarray(np.maximum(steady, worst) >= np.log(2 * ALARM))

    def check(self, at: At, arms: Sequence[str]) -> Check:
        phased = len(self.shares) > 1
        if not self.failed[at]:
            return Check(
                "split", "pass", f"The arms' units fit the planned split{' in every phase' * phased}."
            )
        phase = int(self._evidence[at].argmax())
        units, planned = self.units[at][phase], self.shares[phase]
        seen = units / units.sum()
        arm = int(np.argmax((planned - seen) / np.sqrt(planned + seen + 1e-300)))
        found = (
            f"{f'in phase {phase + 1}, arm' if phased else 'arm'} {quoted(arms[arm])} has "
            f"{percent(seen[arm])} of the units ({count(units[arm])} of {count(units.sum())}), where "
            f"{percent(planned[arm])} was planned."
        )
        harm = "Units may have been lost or wrongly assigned, which biases every figure."
        return Check.failure("split", found, harm, "" if phased else _CURE)

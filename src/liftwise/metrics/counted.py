"""What conversion and revenue share: most units have 0, and the rest are counted."""

from abc import abstractmethod
from functools import lru_cache

import numpy as np

from liftwise.inference.arrays import Floats, divide, over_arms
from liftwise.inference.priors import ArmPriors, BetaPrior
from liftwise.inference.totals import Totals

FLAT_RATE = BetaPrior(1, 1)


class CountedTotals(Totals):
    default_prior = FLAT_RATE

    @property
    @abstractmethod
    def successes(self) -> Floats: ...

    def _expected(self, events: Floats, units: Floats) -> Floats:
        """At the rate of all arms together, so that an arm whose outage left it with none still counts."""
        return np.asarray(units * events / np.maximum(over_arms(self.units), 1))

    def _rate_shapes(self, priors: ArmPriors) -> tuple[Floats, Floats]:
        """The parameters of Beta(a + successes, b + failures)."""
        self._require_family(BetaPrior, priors)
        a, b = _shapes(priors)
        a = a + self.successes
        if np.count_nonzero(self.units) < a.size:
            # The default prior alone is no belief that anyone holds.
            a[(self.units == 0) & [prior is None for prior in priors]] = np.nan
        return a, self.units - self.successes + b

    def _padded(self, amounts: Floats, share: float) -> Floats:
        return amounts + share * divide(self.units, over_arms(self.units)) * over_arms(amounts)


@lru_cache
def _shapes(priors: ArmPriors) -> tuple[Floats, Floats]:
    rates = [prior if isinstance(prior, BetaPrior) else FLAT_RATE for prior in priors]
    return np.array([rate.a for rate in rates], float), np.array([rate.b for rate in rates], float)

"""From totals and a prior to each arm's posterior."""

from functools import lru_cache
from typing import Any

import numpy as np

from liftwise.core.errors import InputError
from liftwise.inference.arrays import Bools, Floats, divide
from liftwise.inference.beta import beta
from liftwise.inference.posteriors import Posterior
from liftwise.inference.priors import ArmPrior, BetaPrior, NormalPrior
from liftwise.inference.revenue import Revenue
from liftwise.inference.student import NORMAL_DF, Student
from liftwise.inference.totals import MIN_UNITS_FOR_SPREAD, BinaryTotals, RevenueTotals, Totals

ArmPriors = tuple[ArmPrior | None, ...]
FLAT_RATE = BetaPrior(1, 1)


def posterior_of(totals: Totals, priors: ArmPriors) -> Posterior:
    """`priors` holds one prior an arm, or one for them all, with None for the default."""
    if isinstance(totals, BinaryTotals):
        return beta(*_rate(totals.conversions, totals, priors))
    if isinstance(totals, RevenueTotals):
        return _revenue(totals, priors)
    return _mean(totals, priors)


def describe(totals: Totals, prior: ArmPrior | None) -> dict[str, Any]:
    """The prior that an arm is given, as a record."""
    if prior is None and not isinstance(totals, BinaryTotals | RevenueTotals):
        return {"family": "flat"}
    return (prior or FLAT_RATE).to_dict()


def _require(family: type[ArmPrior], totals: Totals, priors: ArmPriors) -> None:
    for prior in priors:
        if prior is not None and not isinstance(prior, family):
            raise InputError(
                f"a {totals.kind} metric takes a {family.__name__} or a LiftPrior, not {prior!r}."
            )


@lru_cache
def _beta_shapes(priors: ArmPriors) -> tuple[Floats, Floats]:
    rates = [prior if isinstance(prior, BetaPrior) else FLAT_RATE for prior in priors]
    return np.array([rate.a for rate in rates], float), np.array([rate.b for rate in rates], float)


def _rate(successes: Floats, totals: Totals, priors: ArmPriors) -> tuple[Floats, Floats]:
    """The parameters of Beta(a + successes, b + failures)."""
    _require(BetaPrior, totals, priors)
    a, b = _beta_shapes(priors)
    a = a + successes
    if np.count_nonzero(totals.units) < a.size:
        # The default prior alone is no belief that anyone holds.
        a[(totals.units == 0) & [prior is None for prior in priors]] = np.nan
    return a, totals.units - successes + b


def _revenue(totals: RevenueTotals, priors: ArmPriors) -> Revenue:
    """Spend per buyer starts from one imagined buyer who spends the average of all arms."""
    a, b = _rate(totals.buyers, totals, priors)
    average = divide(totals.revenue.sum(axis=-1, keepdims=True), totals.buyers.sum(axis=-1, keepdims=True))
    spend = (totals.revenue + average) / (totals.buyers + 1)
    # Where all but one unit or none bought at a single price the density has a cliff, which is blurred
    # by a hundredth of its sd.
    max_shape = np.where(b < 3, (100 * a) ** 2, 1e30)
    shape = ((totals.buyers + 1) / np.maximum(totals.spend_cv**2, 1e-30)).clip(2, max_shape)
    return Revenue(a, b, spend, shape)


def _mean(totals: Totals, priors: ArmPriors) -> Student:
    """Student-t at the observed mean; for a ratio, Normal by the delta method."""
    _require(NormalPrior, totals, priors)
    enough: Bools = totals.units >= MIN_UNITS_FOR_SPREAD
    units = np.where(enough, totals.units, np.nan)
    mean, variance = totals.observed, totals.unit_variance / units
    df = units - 1 if totals.kind == "numeric" else np.full(totals.shape, NORMAL_DF)
    if any(priors):
        normal = [(p.mean, p.sd**2) if isinstance(p, NormalPrior) else (0, np.inf) for p in priors]
        prior_mean, prior_variance = np.array(normal).T
        weight = 1 / (1 + variance / prior_variance)
        mean, variance = weight * mean + (1 - weight) * prior_mean, weight * variance
        # Satterthwaite: only the data's share of the precision is itself an estimate.
        df = np.minimum(df / np.maximum(weight, 1e-9) ** 2, NORMAL_DF)
    return Student(mean, np.sqrt(variance), df)

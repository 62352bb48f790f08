"""What many finished tests should really earn, under a prior that they learn together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum
from typing import Any, NamedTuple, Self

import numpy as np

from liftwise.decisions.case import Measurement
from liftwise.decisions.fading import Fading
from liftwise.decisions.money import Forecast
from liftwise.inference.arrays import Floats
from liftwise.inference.ideas import draw_together
from liftwise.inference.learning import MIN_TESTS, learn_lifts
from liftwise.inference.priors import LiftPrior
from liftwise.inference.shrinkage import Estimate, Shrunk, estimate, shrink

LEVEL = 0.9
DRAWS = 10_000  # a sum of posteriors has no closed form. The seed is fixed, so it repeats


class Variant(NamedTuple):
    """Against the control, from the data alone, as in `Estimate`."""

    change: float
    error: float
    logged: bool

    @property
    def measured(self) -> float:
        """arm/control − 1."""
        return float(np.expm1(self.change)) if self.logged else self.change


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that is needed of one test's deciding metric. It is stored, so its fields may only be added to."""

    metric: str
    variants: Mapping[str, Variant]  # as they are forecast: those of which anything can be told
    sign: int  # what turns a difference into a gain
    baseline: float
    worth: float | None  # money a year for a change of 100%; None unless it is money or has a value
    currency: str = ""
    prior: LiftPrior | None = None  # the test's own
    changes: Mapping[str, float] = field(default_factory=dict)  # of the metric itself, over the whole test

    @classmethod
    def of(cls, metric: Measurement, arms: Sequence[str], later: Fading | None = None) -> Self:
        """From a batch of one test."""
        forecast = Forecast(metric, later)
        seen, worth = forecast.seen, forecast.worth.item()
        variants = map(Variant, *(each.ravel().tolist() for each in (seen.change, seen.error, seen.logged)))
        whole = estimate(metric.totals, metric.comparison.control).lift.ravel().tolist()
        is_priced = metric.kind.is_money or (metric.stakes and metric.stakes.value)
        return cls(
            metric=metric.name,
            variants={arm: each for arm, each in zip(arms, variants, strict=True) if np.isfinite(each).all()},
            sign=metric.sign,
            baseline=float(np.nan_to_num(seen.baseline.item())),
            worth=worth if is_priced and np.isfinite(worth) else None,
            currency=metric.stakes.currency if metric.stakes else "",
            prior=forecast.prior,
            changes={arm: each for arm, each in zip(arms, whole, strict=True) if np.isfinite(each)},
        )

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"prior": self.prior and vars(self.prior)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        variants = {arm: Variant(*figures) for arm, figures in stored["variants"].items()}
        prior = stored["prior"] and LiftPrior(**stored["prior"])
        return cls(**{**stored, "variants": variants, "prior": prior})

    def measured(self, arm: str) -> float:
        """arm/control − 1 as the test's report has it, even where the forecast goes by a part of the test."""
        return self.changes.get(arm, self.variants[arm].measured)

    def lift(self, change: float) -> float:
        """From arm/control − 1, which has the other sign where the control is below zero."""
        return -change if self.baseline < 0 else change

    @property
    def best(self) -> str | None:
        """The variant that measured best."""
        return max(
            self.variants, key=lambda arm: self.sign * self.lift(self.variants[arm].measured), default=None
        )


class Outcome(NamedTuple):
    """A decided test's shipped arm or, where the control was kept, its best variant."""

    test: Evidence
    arm: str
    is_shipped: bool
    mean: float  # of the posterior of arm/control − 1
    draws: Floats


class Lesson(NamedTuple):
    """What the finished tests of one metric teach."""

    prior: LiftPrior
    tests: int
    draws: Mapping[tuple[str, str], Floats]  # of the true change, by test and variant


def learn(finished: Mapping[str, Evidence], count: int = DRAWS) -> dict[str, Lesson]:
    """For each metric that has enough tests. They must include the losers."""
    by_metric = defaultdict[str, dict[tuple[str, str], Variant]](dict)
    for name, test in finished.items():
        by_metric[test.metric] |= {(name, arm): variant for arm, variant in test.variants.items()}
    lessons = {}
    for seed, (metric, variants) in enumerate(by_metric.items()):
        names = [name for name, _ in variants]
        if len(set(names)) >= MIN_TESTS:
            change, error, _ = np.transpose([*variants.values()])
            prior = learn_lifts(change, error, names).prior
            draws = draw_together(change, error, prior, count=count, seed=seed)
            lessons[metric] = Lesson(prior, len(set(names)), dict(zip(variants, draws.T, strict=True)))
    return lessons


def outcomes(
    decided: Mapping[str, tuple[Evidence, str | None]], lessons: Mapping[str, Lesson], count: int = DRAWS
) -> dict[str, Outcome]:
    """From each test's evidence and any arm shipped. A test of which nothing can be told is left out."""
    found = {}
    for seed, (name, (test, shipped)) in enumerate(decided.items(), len(lessons)):
        if not (arm := shipped or test.best) or arm not in test.variants:
            continue
        variant = test.variants[arm]
        change, error, logged = (np.array([each]) for each in variant)
        if lesson := None if test.prior else lessons.get(test.metric):
            draws = lesson.draws[name, arm]
        else:
            draws = shrink(change, error, test.prior).draw(np.random.default_rng(seed), count)[:, 0]
        draws = np.expm1(draws) if variant.logged else draws
        # With nothing learned, it is exactly the forecast in the test's own report.
        seen = Estimate(change, error, logged, np.ones(1))
        mean = draws.mean() if lesson else Shrunk(seen, test.prior).mean
        found[name] = Outcome(test, arm, bool(shipped), mean.item(), draws)
    return found


def totals(found: Sequence[Outcome]) -> list[dict[str, Any]]:
    """Money a year, for each currency."""
    priced = defaultdict[str, list[tuple[Outcome, float]]](list)
    for each in found:
        if each.test.worth is not None:
            priced[each.test.currency].append((each, each.test.worth))
    return [{"currency": currency, **_total(priced[currency])} for currency in sorted(priced)]


def _total(priced: Sequence[tuple[Outcome, float]]) -> dict[str, float]:
    shipped = [(each, worth) for each, worth in priced if each.is_shipped]
    draws = sum((worth * each.draws for each, worth in shipped), np.zeros(1))
    low, high = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
    return {
        "shipped": len(shipped),
        "forecast": fsum(worth * each.mean for each, worth in shipped),
        "forecast_low": low,
        "forecast_high": high,
        "measured": fsum(worth * each.test.measured(each.arm) for each, worth in shipped),
        "losses_avoided": fsum(max(-worth * each.mean, 0) for each, worth in priced if not each.is_shipped),
    }

"""Every figure of an arm, declared once. `Result`, the records, CSV and the HTTP schema all follow this."""

from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from liftwise.core.wording import At
from liftwise.decisions import money
from liftwise.inference.arrays import Floats
from liftwise.results.findings import MetricFindings

Array = TypeVar("Array")
Words = NDArray[Any]
FIELDS: dict[str, "Field[Any]"] = {}


class Field(Generic[Array]):
    """Without `compute`, it is the comparison's figure of that name, which days and segments have too."""

    def __init__(
        self, help: str, compute: Callable[[MetricFindings], Array] | None = None, plain: Any = float | None
    ) -> None:
        self.__doc__, self.compute, self.plain = help, compute, plain

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, FIELDS[name] = name, self

    def __get__(self, figures: "Figures", owner: type | None = None) -> Array:
        field: Array = self if figures is None else self.of(figures._metric)[figures._at]
        return field

    def of(self, metric: MetricFindings) -> Any:
        """For the whole batch. It is shared, and so read-only."""
        if self.name not in metric.figures:
            figure: Any = self.compute(metric) if self.compute else getattr(metric.comparison, self.name)
            metric.figures[self.name] = figure = figure.view()
            figure.flags.writeable = False
        return metric.figures[self.name]


def _priced(help: str, price: Callable[[MetricFindings], Floats]) -> Field[Floats]:
    return Field(help, lambda of: price(of) if of.metric.stakes else np.full(of.names.shape, np.nan))


def _successes(of: MetricFindings) -> Floats:
    counted = of.metric.measured.successes
    return np.full(of.names.shape, np.nan) if counted is None else counted


class Figures:
    """Read-only arrays with one value an arm, NaN where it cannot be told. A batch has a row a test."""

    _metric: MetricFindings
    _at: At

    arm = Field[Words]("Its name.", lambda of: of.names, str)
    units = Field[NDArray[np.int64]](
        "Its sample size.", lambda of: np.rint(of.metric.measured.units).astype(np.int64), int
    )
    mean = Field[Floats]("The posterior mean of the metric.")
    mean_low = Field[Floats]("The low end of its credible interval.")
    mean_high = Field[Floats]("The high end.")
    prob_best = Field[Floats]("The probability that this arm is the best of all.")
    chance_to_beat = Field[Floats]("The probability that it beats the control.")
    expected_loss = Field[Floats](
        "What shipping it gives up against the unknown best, in the metric's units."
    )
    diff = Field[Floats]("The arm minus the control: the posterior mean.")
    diff_low = Field[Floats]("The low end of its credible interval.")
    diff_high = Field[Floats]("The high end.")
    lift = Field[Floats]("The relative change, as a fraction: the posterior median.")
    lift_low = Field[Floats]("The low end of its credible interval.")
    lift_high = Field[Floats]("The high end.")
    lift_mean = Field[Floats]("The posterior mean of the lift, where that exists.")
    status = Field[Words](
        "Where the arm stands, on the metric that decides.",
        lambda of: of.decision.status if of.decides else np.full(of.names.shape, None),
        Literal["winner", "acceptable", "loser", "undecided"] | None,
    )
    forecast = _priced("What shipping it should really bring, in money a year.", lambda of: of.forecast.gain)
    forecast_low = _priced("The low end of its credible interval.", lambda of: of.forecast.interval[0])
    forecast_high = _priced("The high end.", lambda of: of.forecast.interval[1])
    forecast_lift = Field[Floats](
        "The same as a lift: what is left once luck is taken out.", lambda of: of.forecast.lift
    )
    expected_cost = _priced(
        "The expected loss in money a year, as measured.", lambda of: money.expected_cost(of.metric)
    )
    impact = _priced(
        "The gain over the control in money a year, as measured.", lambda of: money.impact(of.metric)
    )
    impact_low = _priced(
        "The low end of its credible interval.", lambda of: money.impact_interval(of.metric)[0]
    )
    impact_high = _priced("The high end.", lambda of: money.impact_interval(of.metric)[1])
    chance_wrong = Field[Floats]("That another arm is better.", lambda of: money.chance_wrong(of.comparison))
    loss_if_wrong = Field[Floats](
        "The expected loss if one is.", lambda of: money.loss_if_wrong(of.comparison)
    )
    loss_bound = Field[Floats](
        "A bound on the loss that holds at every look.", lambda of: of.latest.loss_bound
    )
    safe_low = Field[Floats](
        "The low end of the always-valid interval of diff.", lambda of: of.latest.safe_interval[0]
    )
    safe_high = Field[Floats]("The high end.", lambda of: of.latest.safe_interval[1])
    observed = Field[Floats](
        "The metric as measured, before any prior, cap or covariate.", lambda of: of.metric.measured.observed
    )
    successes = Field[Floats]("Its conversions or, for revenue, its buyers.", _successes)


POSTERIOR_FIELDS = tuple(name for name, field in FIELDS.items() if field.compute is None)

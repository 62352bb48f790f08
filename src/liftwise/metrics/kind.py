"""All that the rest of liftwise knows of a kind of metric. Each kind's module ends with one of these."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from liftwise.core import formats
from liftwise.core.options import Declared
from liftwise.core.validation import require
from liftwise.inference.arrays import Floats
from liftwise.inference.totals import Totals
from liftwise.metrics.metric import Metric

if TYPE_CHECKING:
    from numpy.random import Generator

SMALLEST, LARGEST = 1e-15, 1e15  # of a planned mean or sd
MAX_LIFT = 1000
MANY_UNITS = 1e9  # enough that no small-sample correction shows


class Minimum(NamedTuple):
    """The `Totals.evidence` that each arm needs. Below it, the rules' error rates do not hold."""

    at_end: int
    before_end: int


@dataclass(frozen=True, kw_only=True)
class Population(ABC):
    """The control's true values, for plans and simulations. A kind's fields are those of `Baseline`."""

    skewed: ClassVar[bool] = False  # a few units can move both a mean and its variance
    # For a form, where totals can be typed: with a tolerance and a prior_sd in the same units.
    example: ClassVar[Mapping[str, str]]

    mean: float

    def __post_init__(self) -> None:
        require("baseline", self.mean, -LARGEST, LARGEST, "Give the control's mean per unit.")

    @classmethod
    def figures(cls, totals: Totals, metric: Metric) -> dict[str, float]:
        """The fields beside the mean, as one arm's totals of that metric show them."""
        return {}

    @property
    def lift_range(self) -> tuple[float, float]:
        """The lifts that leave the metric possible, ends excluded."""
        return -MAX_LIFT, MAX_LIFT

    @property
    def assumptions(self) -> list[str]:
        """Sentences on what was not given."""
        return []

    @abstractmethod
    def totals(self, means: Floats | float, units: Floats | float) -> Totals:
        """What arms with these true `means` show on average."""

    @abstractmethod
    def draw(self, means: Floats, units: Floats, rng: "Generator", *, rough: bool = False) -> Totals:
        """Running totals (looks, runs, arms) of arms with these true `means`, and `units` so far.

        The work is per look, not per unit, so a billion units cost about what a thousand do.
        A `rough` draw is quicker, and less exact in its tails.
        """

    def unit_sd(self, means: Floats | float) -> Floats:
        return np.sqrt(self.totals(means, MANY_UNITS).unit_variance)

    def typical(self, means: Floats, units: Floats) -> Floats:
        """Where the posteriors of arms with these true `means` tend to lie."""
        return means


@dataclass(frozen=True, kw_only=True)
class Kind:
    metric: type[Metric]
    totals: type[Totals]
    population: type[Population]
    minimum: Minimum
    is_money: bool = False  # so that it needs no value
    adds_up: bool = True  # over units, so that with no value it may be taken for money
    needs_events: bool = False
    # Totals as people type them, if they can:
    typed: Sequence[Declared] = ()
    from_typed: Callable[..., Totals] | None = None  # where `totals` does not take those very figures
    example: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # two arms
    # Words:
    title: str  # of its tab
    about: str = ""  # what to type
    default_name: str
    mean_label: str
    model: str
    evidence: str = "units"  # what the minimum counts
    needs: str  # for an arm to have a posterior

    @property
    def name(self) -> str:
        return self.metric.kind

    @property
    def is_rate(self) -> bool:
        return self.totals.is_rate

    def value(self, value: float | None, **digits: Any) -> str:
        """The metric itself, in print."""
        return (formats.percent if self.is_rate else formats.number)(value, **digits)

    def amount(self, value: float | None, **digits: Any) -> str:
        """A difference or a loss, in print."""
        return formats.amount(value, points=self.is_rate, **digits)

"""What the definition of every kind of metric has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from numbers import Real
from typing import Any, ClassVar, NoReturn, Self

from liftwise.core import grammar
from liftwise.core.errors import InputError, under
from liftwise.core.messages import Option, worded
from liftwise.core.options import option
from liftwise.core.periods import Window, as_window, require_period
from liftwise.core.validation import MAX_MAGNITUDE, expect, require, require_amount, require_flag
from liftwise.inference.priors import ArmPrior, Prior
from liftwise.metrics.aggregates import Aggregate, How, Needs, Read, Selection

BOUNDS = ("cap", "cap_at", "floor", "floor_at")
_PERCENTILES = (
    ("cap", 0.5, 1, "0.5 to below 1, such as 0.99"),
    ("floor", math.ulp(0), 0.5, "above 0 to below 0.5, such as 0.01"),
)
Objection = tuple[object, *tuple[str | Option, ...]]  # whether a rule is broken, and then the complaint


@dataclass(frozen=True, kw_only=True)
class Metric(ABC):
    """How a metric is judged, and how its noise is reduced. Each kind adds what it measures."""

    kind: ClassVar[str]
    parts: ClassVar[tuple[str, ...]] = ()  # options that may themselves be metrics
    for_totals: ClassVar[tuple[str, ...]] = ()  # its options for rows of totals. The first must be given
    refuses: ClassVar[tuple[str, ...]] = ()  # options that have no meaning for this kind

    name: str = option("Name", "The label. By default the column or the event.", default="")
    lower_is_better: bool = option("Lower is better", "The metric should go down.", default=False)
    prior: Prior | Mapping[str, ArmPrior] = option("Prior", "One prior, or one for each named arm.")
    value: float | None = option("Value", "The money that one of the metric is worth.", grammar.quantity)
    margin: float | str | None = option(
        "Guardrail margin",
        "Makes it a guardrail: the harm allowed, in the metric's units or as a share of the control (5%).",
        grammar.amount,
    )
    cap: float | None = option(
        "Cap", "A percentile to winsorise each unit at, such as 0.99.", grammar.fraction
    )
    cap_at: float | None = option("Cap at", "A fixed value to winsorise each unit at.", grammar.number)
    floor: float | None = option(
        "Floor", "A percentile to raise each unit to, such as 0.01.", grammar.fraction
    )
    floor_at: float | None = option("Floor at", "A fixed value to raise each unit to.", grammar.number)
    covariate: str | timedelta | Sequence[str | timedelta] | None = option(
        "Covariate",
        "For CUPED: a column from before the test, a time to look back at the metric, or several.",
    )
    table: str | None = option("Table", "Which of several tables of events it is read from.")
    window: str | timedelta | Sequence[str | timedelta] | None = option(
        "Window",
        "Count only events this soon after exposure; or from one length of time to another, for retention.",
        lambda text, _: text.split(",") if "," in text else text,
    )

    def __post_init__(self) -> None:
        expect("name", self.name, str | None, "text")
        object.__setattr__(self, "name", self.name or self._default_name())
        for name in self.refuses:
            if getattr(self, name) is not None:
                self._refuse(name, f"is {self.kind}, so ", Option(name), " has no meaning. Leave it out.")
        self._check_bounds()
        if isinstance(self.covariate, list | tuple):
            object.__setattr__(self, "covariate", tuple(dict.fromkeys(self.covariate)) or None)
        for covariate in self.covariates:
            if not isinstance(covariate, str):
                require_period(f'the covariate of metric "{self.name}", if not a column,', covariate)
        with under(f'metric "{self.name}"'):
            expect("table", self.table, str | None, "the name of a table")
            if self.window is not None:
                object.__setattr__(self, "window", as_window(self.window))
            require_flag("lower_is_better", self.lower_is_better)
            if self.value is not None:
                require("value", self.value, 0, 1e18, "Give what one of the metric is worth, above 0.")
            if self.margin is not None:
                cure = (
                    'Give the harm allowed, 0 or more: a number in the metric\'s units, or text such as "5%".'
                )
                require_amount("margin", self.margin, math.nextafter(0, -1), cure)

    @property
    def covariates(self) -> Sequence[str | timedelta]:
        given: Any = self.covariate
        return given if isinstance(given, tuple) else () if given is None else (given,)

    @property
    def is_bounded(self) -> bool:
        return any(getattr(self, name) is not None for name in BOUNDS)

    @classmethod
    @abstractmethod
    def from_text(cls, text: str, *, events: bool) -> Self:
        """The metric that one word names, as on a command line."""

    @property
    @abstractmethod
    def sides(self) -> Sequence["Measure"]:
        """What is measured of each unit: one thing, or a numerator and a denominator."""

    @abstractmethod
    def of_units(self, needs: Needs, before: timedelta | None = None) -> Aggregate:
        """From a row or more for each unit. With `before`, over that long before its first exposure."""

    def of_totals(self, needs: Needs) -> Aggregate:
        """From rows that each stand for `weight` units."""
        self._refuse(
            "count", f"is a {self.kind}, which rows of totals cannot give. Analyse the rows behind them."
        )

    def objections(self, *, totals: bool) -> Iterator[Objection]:
        """What does not suit rows of totals, or else rows of units."""
        return iter(())

    @abstractmethod
    def _default_name(self) -> str: ...

    def _check_bounds(self) -> None:
        for name, low, high, span in _PERCENTILES:
            if (share := getattr(self, name)) is None:
                continue
            if not (isinstance(share, Real) and low <= float(share) < high):
                percentile = f"has a {name} of {share!r}. Give a percentile from {span}"
                self._refuse(name, percentile, ", or use ", Option(f"{name}_at"), ".")
            if getattr(self, f"{name}_at") is not None:
                self._refuse(name, f"has a {name} as a percentile and as a value. Give one of them.")
        least, cure = -MAX_MAGNITUDE, "Give a value of the metric"
        with under(f'metric "{self.name}"'):
            if self.floor_at is not None:
                require("floor_at", self.floor_at, least, MAX_MAGNITUDE, f"{cure}.")
                least = self.floor_at
            if self.cap_at is not None:
                require("cap_at", self.cap_at, least, MAX_MAGNITUDE, f"{cure}, above any floor.")

    def _refuse(self, field: str, *complaint: str | Option) -> NoReturn:
        raise InputError(f'metric "{self.name}" ', *complaint, field=field)


@dataclass(frozen=True)
class Measure(Metric):
    """A metric of one column, or of the rows themselves where no column is named."""

    of_rows: ClassVar[str] = "count"  # its name where it has no column, event or condition

    column: str | None = option("Column", "Without one, the rows themselves are counted.")
    _: KW_ONLY
    event: str | None = option("Event", "Counts only events of this name.")
    where: str | None = option("Only where", "Counts only rows that meet a condition, such as amount > 10.")
    per: str | None = option("Per", "The id column of a session or page view, to measure per that.")

    def __post_init__(self) -> None:
        for name in ("column", "event", "where", "per"):
            expect(name, getattr(self, name), str | None, "text")
        super().__post_init__()

    @classmethod
    def from_text(cls, text: str, *, events: bool) -> Self:
        column, _, event = text.partition("@") if events else (text, "", "")
        return cls(None if column in ("", "*") else column, event=event or None)

    @property
    def sides(self) -> Sequence["Measure"]:
        return (self,)

    @property
    def idle_is_zero(self) -> bool:
        """Whether a unit with no rows has the value 0, rather than none."""
        return True

    @property
    def is_summed(self) -> bool:
        """Whether a unit's value is the sum of its rows, and so grows as it comes back."""
        return self.idle_is_zero

    @abstractmethod
    def unit_value(self, needs: Needs, before: timedelta | None) -> str:
        """SQL for a unit's value."""

    def filled(self, value: str) -> str:
        """That value, with an empty cell as what it means."""
        return f"CAST(COALESCE({value}, 0) AS DOUBLE)"

    def session_total(self, needs: Needs, before: timedelta | None) -> str:
        """SQL for the sum of a unit's values in each session."""
        return self.unit_value(needs, before)

    def objections(self, *, totals: bool) -> Iterator[Objection]:
        if not totals:
            for name in self.for_totals:
                cure = worded(", which is for rows of totals. Name their `count` too.")
                yield getattr(self, name) is not None, "has ", Option(name), cure
            return
        yield self.column is None, "is read from rows of totals, so it needs a column."
        for name in ("per", "where"):
            yield getattr(self, name), "is read from rows of totals, so it takes no ", Option(name), "."
        for name in self.for_totals[:1]:
            needs = f"is {self.kind}, so rows of totals need a column for its "
            yield not getattr(self, name), needs, Option(name), " too."

    @property
    def selection(self) -> Selection:
        window = self.window if isinstance(self.window, Window) else None
        return Selection(self.table, self.event, self.where, window)

    def _sum(self, needs: Needs, how: How, before: timedelta | None, **more: Any) -> str:
        return needs.sum(Read(how, self.column, self.selection, before=before, **more))

    def _default_name(self) -> str:
        name = self.column or self.event or self.where or self.of_rows
        return f"{name} per {self.per}" if self.per else name


def both(first: str | None, second: str | None) -> str | None:
    """Two filters as one. Either may end in a comment."""
    return f"({first}\n) AND ({second}\n)" if first and second else first or second

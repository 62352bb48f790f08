"""What a metric asks of the rows, and how a cell's sums come back as moments, which merge.

The SQL here names only aliases of our own. Users' columns and values enter in `Read`, as data.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from liftwise.core.checks import Check
from liftwise.core.periods import Window
from liftwise.inference.arrays import Bools, Floats
from liftwise.inference.moments import Moments, share
from liftwise.inference.samples import Sample
from liftwise.inference.totals import Totals

Sql = dict[str, str]  # by alias
Doubt = tuple[Bools | Floats, Callable[[int], Check]]  # which tests, and the check of one of them
How = Literal["flag", "number", "money", "count", "filled", "visit", "distinct", "max", "below", "step"]


class Selection(NamedTuple):
    """Which rows a metric takes."""

    table: str | None = None
    event: str | None = None
    where: str | None = None
    window: Window | None = None


@dataclass(frozen=True)
class Read:
    """One number from each row, to be summed over a unit's rows. A row that is not selected adds nothing.

    flag, number   the cell; without a column, 1
    money          a number, in whose sums and differences a blank is 0
    count          a number known to be whole
    filled         1 for a cell with a number in it
    visit          1 for any row, and for each exposure
    distinct       1 for each value of the column
    max            the greatest cell, in place of the sum
    below          1 for a cell at or below the `level` quantile of its arm's cells
    step           1 if the unit has such a row, no sooner than the step that it comes `after`
    """

    how: How
    column: str | None = None
    rows: Selection = Selection()
    _: KW_ONLY
    per: str | None = None  # count the distinct ids in this column, of the rows that give 1
    before: timedelta | None = None  # sum this long before the first exposure, not after it
    success: tuple[str | float, ...] | None = None  # for a flag: the values that mean yes
    level: float | None = None
    after: "Read | None" = None

    @property
    def counts_ids(self) -> bool:
        return bool(self.per) or self.how == "distinct"


class Fault(NamedTuple):
    """What cannot be true of a row of totals."""

    condition: str  # SQL
    value: str  # SQL for the number to quote
    complaint: str  # with {value} and {units}


class Percentile(NamedTuple):
    """Of a unit's value where that is not zero, over all arms."""

    value: str  # SQL
    share: float
    metric: str  # among whose units


class Covariate(NamedTuple):
    column: str
    level: str | None  # makes it 1 for that label, and 0 for the others


class Needs:
    """All that a study's metrics ask for, each under an alias. Metrics share them."""

    def __init__(self, ids: Collection[str], levels: Mapping[str, Sequence[str]], *, logged: bool) -> None:
        self.ids = ids  # the columns of the unit's id; without any, each row is a unit
        self.levels = levels  # of the covariates that are text: those common enough to stand alone
        self.logged = logged  # a unit's rows are what it did, so having none is a sum of 0
        self.reads: dict[Read, str] = {}
        self.gross: set[str] = set()  # the reads whose absolute values are summed too
        self.covariates: dict[Covariate, str] = {}
        self.asked: list[Read] = []  # in order, and as often as they were
        self.percentiles: dict[Percentile, str] = {}
        self.faults: list[Fault] = []

    def sum(self, read: Read) -> str:
        self.asked.append(read)
        return self.reads.setdefault(read, f"x{len(self.reads)}")

    def gross_sum(self, alias: str) -> str:
        self.gross.add(alias)
        return f"{alias}_gross"

    def covariate(self, column: str, level: str | None = None) -> str:
        return self.covariates.setdefault(Covariate(column, level), f"z{len(self.covariates)}")

    def percentile(self, value: str, share: float, metric: str) -> str:
        return self.percentiles.setdefault(Percentile(value, share, metric), f"p{len(self.percentiles)}")

    def count(self, column: str | None, noun: str) -> str:
        """In rows of totals, a column that counts some of a row's units."""
        count = self.sum(Read("count", column))
        self.faults += [
            Fault(f"{count} < 0", count, f"has {{value}} {noun}. Give a count of 0 or more."),
            Fault(
                f"ABS({count} - FLOOR({count} + 0.5)) > 1e-9 * ABS({count})",
                count,
                f"has {{value}} {noun}, which is not a count. If it is a rate, multiply it by the units in "
                "place of the column, as in round(rate * visitors).",
            ),
            Fault(
                f"{count} > weight",
                count,
                f"has {{value}} {noun} but only {{units}} units. Were events counted instead of users? "
                "For events per user, use a numeric metric.",
            ),
        ]
        return count

    def spread(self, column: str | None, noun: str, count: str) -> str:
        """In rows of totals, a column of spreads, which a row of a single unit may leave empty."""
        spread = self.sum(Read("number", column))
        self.faults.append(Fault(f"{spread} < 0", spread, f"has {noun} of {{value}}. Give 0 or more."))
        return f"CASE WHEN {count} > 1 THEN {spread} ELSE 0 END"


@dataclass(frozen=True, eq=False)
class Summary:
    """An aggregate in each cell. Values lie on the last axis, and are NaN in a cell that has none."""

    moments: Moments
    least: Floats
    most: Floats
    raw_squares: Floats  # as they were summed, which tells how many digits centring them lost
    units: Floats | None  # in rows of totals: how many the metric has
    notes: Mapping[str, Floats]


@dataclass(frozen=True, eq=False)
class Aggregate(ABC):
    """The values that each unit has for a metric, and the totals that they come to."""

    sparse: ClassVar[bool] = False  # only units that converted are summed: the rest are known by their number
    outcomes: ClassVar[int] = 1  # how many of the values are the metric's own. Covariates follow

    values: tuple[str, ...]  # SQL. A NULL leaves the unit out
    _: KW_ONLY
    idle_is_zero: bool = True  # or else a unit without events has no value
    never_null: Collection[str] = ()  # values that leave no unit out
    exclusive: Sequence[range] = ()  # runs of indicators, of which a unit has at most one
    ranked: str | None = None  # SQL for a unit's value, or the alias of a row's, to count in buckets
    once: str | None = None  # the alias of a read: a timeline needs only the day of its first row that counts
    notes: Mapping[str, str] = field(default_factory=dict)  # further SQL for each cell, by name
    # Rows of totals only:
    weight: str | None = None  # how many units share the values
    units: str | None = None  # how many units the row adds to the metric
    within: Mapping[tuple[int, int], str] = field(default_factory=dict)  # the centred squares inside the row

    def totals(self, sample: Sample) -> Totals:
        return self.adjusted(sample.moments())

    @abstractmethod
    def adjusted(self, moments: Moments) -> Totals:
        """The totals from every unit's moments alone, as an adjustment leaves them."""

    def between_days(self, daily: Sample) -> Self:
        """For rows of totals: the same, with whatever the spread of `daily` (days, tests, ...) can tell."""
        return self

    def details(self, summary: Summary, by_arm: Callable[[Floats], Floats]) -> list[tuple[str, Floats]]:
        """Its steps, if it has any, each with the units that reached it."""
        return []

    def misfits(self, summary: Summary) -> Bools:
        """Cells that the model cannot take. Their tests are analysed as plain means."""
        return np.zeros(summary.moments.count.shape, dtype=bool)

    def doubts(self, metric: Any, seen: "Seen") -> Iterator[Doubt]:
        """Where the columns may not mean what the metric takes them to."""
        return iter(())

    def of_unit(self, alias: str) -> Sql:
        """The values, NULL together so that all the sums cover the same units."""
        outcomes = [value for value in self.values[: self.outcomes] if value not in self.never_null]
        columns = {}
        for i, own in enumerate(self.values):
            # Adding 0 * x passes x's NULL on, at half the cost of a CASE.
            value = " + ".join([own, *(f"0 * {other}" for other in outcomes if other != own)])
            columns[f"{alias}_v{i}"] = (
                f"CASE WHEN {self.weight} > 0 THEN {value} END" if self.weight else value
            )
        return columns

    def centres(self, alias: str, partition: str) -> Sql:
        values = (value for i, value in enumerate(self.of_unit(alias)) if self._run(i) is None)
        return {f"{value}_centre": f"AVG({value}) OVER (PARTITION BY {partition})" for value in values}

    def of_cell(self, alias: str, *, centred: bool) -> Sql:
        """With `centred`, values are summed about their `centres`."""
        sums = self._sums([*self.of_unit(alias)], centred) | {**self.notes}
        if self.units:
            sums |= {"units": f"SUM({self.units})", "empty": f"COUNT(CASE WHEN {self.lacking} THEN 1 END)"}
        return {f"{alias}_{name}": sql for name, sql in sums.items()}

    @property
    def lacking(self) -> str:
        """SQL: whether a row of totals has units, but not the cells that would give them a value."""
        return f"(weight > 0 AND ({self.units}) IS NULL)"

    def read(self, alias: str, column: Callable[[str], Floats]) -> Summary:
        """From the columns of `of_cell`. Values that are all equal get exactly that mean and no spread."""

        def own(name: str) -> Floats:
            return np.nan_to_num(column(f"{alias}_{name}"), posinf=np.inf, neginf=-np.inf)

        places = range(len(self.values))
        sums, centre = (np.stack([own(f"{name}{i}") for i in places], -1) for name in ("sum", "centre"))
        least, most = (
            np.stack([column(f"{alias}_{name}{i}") for i in places], -1) for name in ("min", "max")
        )
        count, varies = own("n"), least < most
        mean, squares = share(sums, count[:, None]), np.zeros((*sums.shape, len(places)))
        for i, j in combinations_with_replacement(places, 2):
            between = np.where(
                varies[:, i] & varies[:, j], own(f"square{i}_{j}") - sums[:, i] * mean[:, j], 0
            )
            squares[:, i, j] = squares[:, j, i] = between + own(f"within{i}_{j}")
        return Summary(
            Moments(count, np.where(varies, centre + mean, np.where(np.isnan(least), 0, least)), squares),
            least,
            most,
            np.stack([own(f"square{i}_{i}") for i in places], -1) * varies,
            own("units") if self.units else None,
            {name: column(f"{alias}_{name}") for name in self.notes},
        )

    def _sums(self, values: list[str], centred: bool) -> Sql:
        weight = f"{self.weight} * " if self.weight else ""
        sums = {"n": f"SUM({self.weight})" if self.weight else f"COUNT({values[0]})"}
        gaps = [
            f"({x} - {x}_centre)" if centred and self._run(i) is None else x for i, x in enumerate(values)
        ]
        for i, (value, gap) in enumerate(zip(values, gaps, strict=True)):
            sums |= {f"sum{i}": f"SUM({weight}{gap})", f"min{i}": f"MIN({value})", f"max{i}": f"MAX({value})"}
            sums |= {f"centre{i}": f"MIN({value}_centre)"} if gap != value else {}
        for i, j in combinations_with_replacement(range(len(values)), 2):
            if i == j or j not in (self._run(i) or ()):
                sums[f"square{i}_{j}"] = f"SUM({weight}{gaps[i]} * {gaps[j]})"
        for (i, j), within in self.within.items():
            sums[f"within{i}_{j}"] = f"SUM(CASE WHEN {self.weight} > 0 THEN {within} END)"
        return sums

    def _run(self, value: int) -> range | None:
        return next((run for run in self.exclusive if value in run), None)


class Seen(NamedTuple):
    """An aggregate's cells, and how a figure of each cell becomes one of each test."""

    summary: Summary
    total: Callable[[Floats], Floats]
    greatest: Callable[[Floats], Floats]
    misfit: Bools  # tests with a cell that the model cannot take
    shared_rows: Bools  # tests in which an arm has several rows, and a row several units

"""How each metric is measured: what to read from a row, and what a unit's value is once its rows are summed.

The SQL text here names only aliases of our own. Users' columns and values enter in `Read`, as data.
"""

from dataclasses import dataclass, field
from datetime import timedelta
from itertools import combinations_with_replacement
from typing import Literal

from liftwise.metrics.metric import Measure, Metric, Numeric, Ratio, Revenue
from liftwise.scan.study import Study


@dataclass(frozen=True)
class Read:
    """One number from each row, to be summed over a unit's rows."""

    # "filled" is 1 for a cell with a number in it, and "visit" is 1 for any row of either log.
    # A "count" is a number known to be whole. A row that is not the event, or fails the condition, gives 0.
    how: Literal["flag", "number", "count", "filled", "visit"]
    column: str | None = None  # without one, every row gives 1
    event: str | None = None
    where: str | None = None
    per: str | None = None  # count the distinct ids in this column, of the rows that give 1
    before: timedelta | None = None  # sum this long before the first exposure, not after it


@dataclass(frozen=True)
class Series:
    """The values that each unit has for a metric, at one stage of its adjustment.

    Binary and revenue series hold only the units that converted: the others are known from their number.
    """

    name: str  # the prefix of its columns
    kind: str
    stage: Literal["plain", "cap", "cuped"]
    values: tuple[str, ...]  # SQL. Covariates follow the metric's own; a NULL leaves the unit out
    idle_is_zero: bool = True  # or else a unit without events has no value
    # Rows of totals only:
    weight: str | None = None  # how many units share the values
    units: str | None = None  # how many units the row adds to the metric
    within: dict[tuple[int, int], str] = field(default_factory=dict)  # the centred squares inside the row

    @property
    def outcomes(self) -> int:
        return 2 if self.kind == "ratio" else 1

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(len(self.values)), 2))


@dataclass(frozen=True)
class Cap:
    """A percentile of one side's non-zero values, over all arms."""

    name: str
    value: str  # SQL
    percentile: float


@dataclass(frozen=True)
class Fault:
    """What cannot be true of a row of totals."""

    condition: str  # SQL
    value: str  # SQL for the number to quote
    complaint: str  # with {value} and {units}


class Plan:
    """Everything that a study's query must compute."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.reads: dict[Read, str] = {}  # each with its alias; metrics share them
        self.gross: set[str] = set()  # the aliases whose absolute values are summed too
        self.covariates: dict[str, str] = {}  # aliases by column
        self.series: dict[str, list[Series]] = {}  # by metric, each stage in turn
        self.caps: dict[str, list[Cap]] = {}  # by metric
        self.blanks: dict[str, str] = {}  # by ratio: SQL for a unit with a denominator but no numerator
        self.never_null: set[str] = set()  # values that leave no unit out
        self.faults: list[Fault] = []
        if study.rows.count or study.visitors:
            self.faults.append(Fault("weight < 0", "weight", "has {value} units. Give a count of 0 or more."))
        for number, metric in enumerate(study.metrics):
            stages = self._from_totals if study.rows.count else self._from_units
            self.series[metric.name] = stages(f"m{number}", metric)

    @property
    def all_series(self) -> list[Series]:
        return [series for stages in self.series.values() for series in stages]

    @property
    def event_names(self) -> list[str]:
        return sorted({read.event for read in self.reads if read.event})

    @property
    def timeline(self) -> bool:
        return self.study.timeline and self.study.rows.time is not None

    @property
    def joined(self) -> bool:
        """Whether rows' times are set against their unit's first exposure. Rows may be their own events."""
        study = self.study
        looks_back = any(read.before for read in self.reads)
        return bool(study.rows.unit and (study.events or study.scope.window or self.timeline or looks_back))

    def _read(self, read: Read) -> str:
        return self.reads.setdefault(read, f"x{len(self.reads)}")

    def _from_units(self, name: str, metric: Metric) -> list[Series]:
        values = self._values(metric)
        kind = "ratio" if len(values) == 2 else metric.kind
        is_mean = any(map(_is_mean, metric.sides))

        def measured(values: list[str]) -> tuple[str, ...]:
            return (f"NULLIF({values[0]}, 0)",) if kind == "revenue" else tuple(values)

        stages = [Series(name, kind, "plain", measured(values), not is_mean)]
        if metric.cap is not None:
            caps = [Cap(f"{name}_cap{i}", value, float(metric.cap)) for i, value in enumerate(values)]
            self.caps[metric.name] = caps
            values = [f"CASE WHEN {c.value} > {c.name} THEN {c.name} ELSE {c.value} END" for c in caps]
            stages.append(Series(f"{name}_capped", kind, "cap", measured(values), not is_mean))
        if metric.covariate is not None:
            if isinstance(metric.covariate, str):
                known = [self.covariates.setdefault(metric.covariate, f"z{len(self.covariates)}")]
            else:
                known = self._values(metric, metric.covariate)
            covariates = [f"COALESCE({value}, 0)" for value in known]
            if isinstance(metric.covariate, str) or is_mean:
                # Having no history is itself fixed before the test, so it can have a slope of its own.
                covariates.append(f"CASE WHEN {' + '.join(known)} IS NULL THEN 1e0 ELSE 0e0 END")
            adjusted = "ratio" if kind == "ratio" else "numeric"
            stages.append(Series(f"{name}_cuped", adjusted, "cuped", (*values, *covariates), not is_mean))
        return stages

    def _values(self, metric: Metric, before: timedelta | None = None) -> list[str]:
        """A unit's value, or its numerator and denominator."""
        side, study = metric.sides[0], self.study
        if side.per in (None, study.rows.unit, (study.events or study.rows).unit):
            values = [self._value(side, before) for side in metric.sides]
            if len(values) == 1 and not metric.covariate:
                return values  # only those who converted are summed, so an empty cell needs no filling
            values = [
                value if side.kind == "numeric" else f"CAST(COALESCE({value}, 0) AS DOUBLE)"
                for side, value in zip(metric.sides, values, strict=True)
            ]
            if len(values) == 1 or any(map(_is_mean, metric.sides)):
                return values
            # One sum over another: an empty numerator adds nothing, as a LEFT JOIN leaves for non-buyers.
            top, bottom = values
            if before is None:
                self.blanks[metric.name] = f"{top} IS NULL AND {bottom} <> 0"
            self.never_null.add(filled := f"COALESCE({top}, 0)")
            return [filled, f"COALESCE({bottom}, CASE WHEN {top} <> 0 THEN NULL ELSE 0 END)"]
        sessions = self._read(Read("visit", per=side.per, before=before))
        if side.kind == "binary":
            top = self._read(Read("flag", side.column, side.event, side.where, side.per, before))
        else:
            top = self._value(side, before)
        return [top, sessions]

    def _value(self, side: Measure, before: timedelta | None) -> str:
        def read(how: Literal["flag", "number", "filled"]) -> str:
            return self._read(Read(how, side.column, side.event, side.where, before=before))

        study = self.study
        if side.kind == "binary":
            return f"CASE WHEN {read('flag')} > 0 THEN 1e0 ELSE 0e0 END" if study.rows.unit else read("flag")
        total = read("number")
        if _is_mean(side):
            return f"({total} / NULLIF({read('filled')}, 0))"
        if side.kind == "revenue" and study.rows.unit:
            # Orders and their refund can cancel to a rounding error, which is neither a sale nor a loss.
            self.gross.add(total)
            return f"CASE WHEN ABS({total}) > 1e-12 * {total}_gross THEN {total} ELSE 0 END"
        return (
            f"COALESCE({total}, 0)" if side.kind == "numeric" and (study.events or study.visitors) else total
        )

    def _from_totals(self, name: str, metric: Metric) -> list[Series]:
        if isinstance(metric, Revenue):
            return [self._revenue_from_totals(name, metric)]
        if metric.kind == "binary":
            conversions = self._count_of(metric.sides[0].column, "conversions")
            units = f"CASE WHEN {conversions} IS NOT NULL THEN weight END"
            return [Series(name, "binary", "plain", ("1e0",), weight=conversions, units=units)]
        sides = [side for side in metric.sides if isinstance(side, Numeric)]
        means = [self._read(Read("number", side.column)) for side in sides]
        sds = [self._spread(side.sd, "an sd", "weight") for side in sides]
        weight = f"CASE WHEN {' + '.join(means + sds)} IS NOT NULL THEN weight END"
        correlation = float(metric.correlation or 0) if isinstance(metric, Ratio) else 0.0
        within = {
            (i, j): f"(weight - 1) * {sds[i]} * {sds[j]}" + ("" if i == j else f" * {correlation!r}")
            for i, j in combinations_with_replacement(range(len(sides)), 2)
        }
        return [Series(name, metric.kind, "plain", tuple(means), weight=weight, units=weight, within=within)]

    def _revenue_from_totals(self, name: str, metric: Revenue) -> Series:
        revenue, buyers = self._read(Read("number", metric.column)), self._count_of(metric.buyers, "buyers")
        self.faults.append(
            Fault(f"{buyers} = 0 AND {revenue} <> 0", revenue, "has a revenue of {value} but no buyers.")
        )
        spend, needed, within = f"({revenue} / NULLIF({buyers}, 0))", f"{revenue} + {buyers}", {}
        if isinstance(metric.cv, str):
            cv = self._spread(metric.cv, "a cv", buyers)
            needed += f" + {cv}"
            within[0, 0] = f"({buyers} - 1) * {cv} * {cv} * {spend} * {spend}"
        weight, units = (f"CASE WHEN {needed} IS NOT NULL THEN {count} END" for count in (buyers, "weight"))
        return Series(name, "revenue", "plain", (spend,), weight=weight, units=units, within=within)

    def _count_of(self, column: str | None, noun: str) -> str:
        """A column that counts some of a row's units."""
        count = self._read(Read("count", column))
        self.faults += [
            Fault(f"{count} < 0", count, f"has {{value}} {noun}. Give a count of 0 or more."),
            Fault(
                f"{count} > weight",
                count,
                f"has {{value}} {noun} but only {{units}} units. Were events counted instead of users? "
                "For events per user, use a numeric metric.",
            ),
        ]
        return count

    def _spread(self, column: str | None, noun: str, count: str) -> str:
        """A column of spreads, which a row of a single unit may leave empty."""
        spread = self._read(Read("number", column))
        self.faults.append(Fault(f"{spread} < 0", spread, f"has {noun} of {{value}}. Give 0 or more."))
        return f"CASE WHEN {count} > 1 THEN {spread} ELSE 0 END"


def _is_mean(side: Measure) -> bool:
    return isinstance(side, Numeric) and side.mean

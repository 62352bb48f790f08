"""The options that say what to scan: sources, columns, metrics and scope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, Token

from liftwise.api.typed import parse_number
from liftwise.core.errors import InputError
from liftwise.core.periods import as_time, parse_period
from liftwise.core.wording import listed, quoted
from liftwise.metrics.metric import Binary, Measure, Metric, Numeric, Ratio, Revenue
from liftwise.scan.study import Events, Rows, Scope, Study, Visitors
from liftwise.sources import Database, File, Source

KINDS = {"--binary": Binary, "--numeric": Numeric, "--revenue": Revenue}
Column = Annotated[str | None, Parameter(metavar="COL")]
Columns = Annotated[tuple[str, ...], Parameter(metavar="COL", show_default=False)]
Names = Annotated[tuple[str, ...], Parameter(metavar="METRIC", show_default=False)]
ByMetric = Annotated[tuple[str, ...], Parameter(metavar="[METRIC=]VALUE", show_default=False)]


@Parameter(name="*", group=Group("Columns", sort_key=0.1))
@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    arm: Column = None
    "Each row's arm. With one file or sheet an arm, give `file` or `sheet`."
    unit: Column = None
    "The id of what was randomised: rows with one id become one unit. Without it, each row is a unit."
    count: Column = None
    "How many units each row stands for. With --visitors, that file's column of counts."
    test: Column = None
    "Splits the rows into many tests."
    by: Columns = ()
    "Gives segments. Repeat for more."
    time: Column = None
    "Gives a timeline."
    where: str | None = None
    """Keeps only some rows, as in "country = 'UK'"."""


def _with_flag(_: type, tokens: Sequence[Token]) -> tuple[str, ...]:
    return tuple(f"{token.keyword}={token.value}" for token in tokens)


@Parameter(name="*", group=Group("Metrics", sort_key=0.2))
@dataclass(frozen=True, kw_only=True)
class MetricOptions:
    # One parameter under four names, since the order in which they were typed says which decides.
    named: Annotated[Columns, Parameter(name=[*KINDS, "--ratio"], converter=_with_flag)] = ()
    "A metric: a column, COL/COL for a ratio, * for the rows themselves, or COL@EVENT with --events."
    primary: Annotated[str | None, Parameter(metavar="METRIC")] = None
    "The metric that decides, if not the first."
    guardrail: Annotated[ByMetric, Parameter(metavar="METRIC=MARGIN")] = ()
    "The harm to another metric, in its own units, that blocks shipping."
    lower: Names = ()
    "Another metric that should go down."
    mean: Names = ()
    "A numeric metric whose rows are averaged for each unit, not summed."
    per: ByMetric = ()
    "The id column of a session or page view, to measure per that."
    cap: ByMetric = ()
    "A percentile to cap each unit at, such as 0.99."
    covariate: ByMetric = ()
    "A column from before the test, for CUPED."
    look_back: ByMetric = ()
    """How far back to take the metric's own events for CUPED, such as "14 days"."""
    sd: ByMetric = ()
    "With --count: the column of standard deviations beside a numeric metric's means."
    buyers: ByMetric = ()
    "With --count: the column that counts a revenue metric's buyers."
    cv: ByMetric = ()
    "With --count: the sd of spend among buyers over its mean, as a number or a column."
    correlation: ByMetric = ()
    "With --count: the correlation of a ratio's two sides."

    def build(self, *, events: bool) -> list[Metric]:
        if not self.named:
            raise InputError("name a metric with --binary, --numeric, --revenue or --ratio.")
        metrics = [_metric(word, events) for word in self.named]
        # The same column may be two metrics, as the chance to spend and as the amount spent.
        names = [metric.name for metric in metrics]
        metrics = [
            replace(metric, name=f"{metric.name} ({metric.kind})") if metric.name in names[:at] else metric
            for at, metric in enumerate(metrics)
        ]
        for flag, option, read in _SETTINGS:
            for word in getattr(self, flag):
                metrics = _set(metrics, flag, option, word, read)
        for flag, option in ("lower", "lower_is_better"), ("mean", "mean"):
            for name in getattr(self, flag):
                metrics = _set(metrics, flag, option, f"{name}=", lambda _: True, named=True)
        return metrics


def _metric(word: str, events: bool) -> Metric:
    flag, _, text = word.partition("=")

    def measure(kind: type[Measure], side: str) -> Measure:
        column, _, event = side.partition("@") if events else (side, "", "")
        return kind(None if column in ("", "*") else column, event=event or None)

    if flag in KINDS:
        return measure(KINDS[flag], text)
    if len(sides := text.split("/")) != 2 or not all(sides):
        raise InputError(f"--ratio is {quoted(text)}. Give two columns, as in revenue/orders.")
    return Ratio(*(measure(Numeric, side) for side in sides))


def _number_or_column(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


# Each flag, the metric's option that it sets, and how its text is read.
_SETTINGS: list[tuple[str, str, Callable[[str], Any]]] = [
    ("guardrail", "margin", lambda text: parse_number(text, "the margin of --guardrail METRIC=MARGIN")),
    ("per", "per", str),
    ("cap", "cap", lambda text: parse_number(text, "--cap")),
    ("covariate", "covariate", str),
    ("look_back", "covariate", parse_period),
    ("sd", "sd", str),
    ("buyers", "buyers", str),
    ("cv", "cv", _number_or_column),
    ("correlation", "correlation", lambda text: parse_number(text, "--correlation")),
]


def _set(
    metrics: list[Metric],
    flag: str,
    option: str,
    word: str,
    read: Callable[[str], Any],
    *,
    named: bool = False,
) -> list[Metric]:
    """Apply METRIC=VALUE to that metric, or VALUE to every metric that takes it."""
    name, _, text = word.rpartition("=")

    def put(metric: Metric) -> Metric:
        if isinstance(metric, Ratio) and option == "sd":  # which belongs to a side
            top, bottom = (put(side) if side.name == name else side for side in metric.sides)
            return replace(metric, numerator=top, denominator=bottom)  # type: ignore[arg-type]
        takes = hasattr(metric, option) and not (option == "cap" and metric.kind == "binary")
        wanted = takes and (metric.name == name if name or named else True)
        return replace(metric, **{option: read(text)}) if wanted else metric

    changed = list(map(put, metrics))
    if changed == metrics:
        raise InputError(
            f"--{flag.replace('_', '-')} {word.rstrip('=')} fits none of the metrics, which are "
            + ", ".join(f"{quoted(metric.name)} ({metric.kind})" for metric in metrics)
            + "."
        )
    return changed


@Parameter(name="*", group=Group("Events and dates", sort_key=0.3))
@dataclass(frozen=True, kw_only=True)
class EventOptions:
    events: Annotated[str | None, Parameter(metavar="FILE")] = None
    "A log of events, to join to each unit's first exposure. Beside a database, a table."
    event_name: Column = None
    "The events' names."
    event_unit: Column = None
    "The events' unit ids, if not named as in the exposures."
    event_time: Column = None
    "The events' times, if not named as in the exposures."
    visitors: Annotated[str | None, Parameter(metavar="FILE")] = None
    "Counts of all visitors, where the rows hold only those who ordered."
    window: str | None = None
    """Count only events this soon after exposure, such as "7 days"."""
    start: str | None = None
    "The first date or time to count, such as 2026-03-01."
    end: str | None = None
    "The last date to count, or the time to stop at."
    time_zone: str = "UTC"
    "The zone of days, and of times that name none."

    def scope(self) -> Scope:
        window = None if self.window is None else parse_period(self.window)
        start, end = _moment("--start", self.start), _moment("--end", self.end)
        return Scope(start=start, end=end, time_zone=self.time_zone, window=window)


def _moment(flag: str, text: str | None) -> date | None:
    if text is None:
        return None
    if isinstance(moment := as_time(text), date):
        return moment
    raise InputError(f"{flag} is {quoted(text)}. Write it as 2026-03-01 or 2026-03-01T09:30.")


@Parameter(name="*", group=Group("Reading", sort_key=0.4))
@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    format: Literal["csv", "json", "parquet", "xlsx"] | None = None
    "Where the file's name does not say."
    separator: str | None = None
    "Between a text file's cells."
    decimal: Literal[".", ","] | None = None
    "The decimal mark, where 1,234 could be read either way."
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    "How to read 01/02/2026."
    encoding: str | None = None
    "If not UTF-8, such as cp1252."
    sheet: str | None = None
    "A workbook's sheet, or * for all."
    header_row: int | None = None
    "The row of column names, counted from 1."
    table: str | None = None
    "The table behind a postgresql:// URL."
    query: str | None = None
    "A query in place of a table."
    timeout: float | None = None
    "Seconds that a database query may take."
    memory_limit: str | None = None
    "Such as 2GB. Beyond it, work spills to disk."

    def source(self, places: Sequence[str], other: str | None = None) -> Source:
        """The rows at `places`, or the `other` file or table that goes with them."""
        if self.table or self.query or places[0].startswith(("postgresql://", "postgres://")):
            if len(places) > 1:
                raise InputError("give one database URL, and nothing beside it.")
            table, query = (other, None) if other else (self.table, self.query)
            return Database(places[0], table=table, query=query, timeout=self.timeout)
        given = {field.name: getattr(self, field.name, None) for field in fields(File)}
        options = {name: value for name, value in given.items() if value is not None}
        files = [File(place, **options) for place in ([other] if other else places)]
        return files[0] if len(files) == 1 else files


def study_of(
    places: Sequence[str],
    columns: ColumnOptions,
    metrics: MetricOptions,
    log: EventOptions,
    reading: ReadingOptions,
) -> Study:
    if not places:
        raise InputError("name the data to analyse: a file, a glob, a database URL, or - for standard input.")
    if columns.arm is None:
        raise InputError("name the column that holds each row's arm, as in --arm variant.")
    events = visitors = None
    if log.events:
        if not (columns.unit and columns.time):
            raise InputError("--events needs the exposures' --unit and --time.")
        unit, time = log.event_unit or columns.unit, log.event_time or columns.time
        events = Events(reading.source(places, log.events), unit=unit, time=time, name=log.event_name)
    elif stray := [name for name in ("event_name", "event_unit", "event_time") if getattr(log, name)]:
        raise InputError(f"{listed(['--' + name.replace('_', '-') for name in stray])} needs --events.")
    if log.visitors:
        if not columns.count:
            raise InputError("--visitors needs --count: that file's column of counts.")
        visitors = Visitors(reading.source(places, log.visitors), count=columns.count)
    rows = Rows(
        reading.source(places),
        arm=columns.arm,
        unit=columns.unit,
        count=None if visitors else columns.count,
        test=columns.test,
        time=columns.time,
        where=columns.where,
    )
    return Study(
        rows,
        metrics.build(events=events is not None),
        events=events,
        visitors=visitors,
        by=columns.by,
        scope=log.scope(),
        memory_limit=reading.memory_limit,
    )

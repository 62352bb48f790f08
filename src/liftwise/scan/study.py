"""What to scan: where the data is, which metrics to take from it, and over what stretch of the test."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import Any, Self
from zoneinfo import ZoneInfo

from liftwise.core.errors import InputError
from liftwise.core.messages import Message, Name, worded
from liftwise.core.options import option, required
from liftwise.core.periods import as_time, parse_period, require_period
from liftwise.core.validation import expect, require_flag
from liftwise.core.wording import listed
from liftwise.metrics import KINDS
from liftwise.metrics.metric import Measure, Metric, Objection

MAX_METRICS = 100
MAX_SEGMENT_COLUMNS = 20
MAX_PHASES = 1_000
_FROM_EXPOSURE = worded("from each unit's first exposure. Name the columns with `unit` and `time`.")


@dataclass(frozen=True)
class Rows:
    """Who was in which arm. Without `Events`, the metrics' columns are here too."""

    source: Any
    _: KW_ONLY
    arm: str = required("Arm", "The column of each row's arm. With one file or sheet an arm: file, or sheet.")
    unit: str | None = option("Unit id", "The id of what was randomised: rows with one id become one unit.")
    count: str | None = option("Count", "The column of how many units each row stands for.")
    test: str | None = option("Test", "The column that splits the rows into many tests.")
    time: str | None = option("Time", "The column that gives a timeline.")
    where: str | None = option("Only where", "Keeps only some rows, as in country = 'UK'.")
    rows_are_units: bool = option(
        "Each row is a unit", "Each row was randomised on its own, though an id repeats.", default=False
    )
    blanks_are_zero: bool | None = option(
        "Blanks are zero", "An empty cell of a metric means 0, and not unknown."
    )
    running: bool | None = option("Totals are running", "Each row of totals includes the days before it.")


@dataclass(frozen=True)
class Exposures(Rows):
    """Rows that say when each unit saw its arm. The first of a unit's rows is the one that counts."""

    _: KW_ONLY
    unit: str = field()
    time: str = field()


@dataclass(frozen=True)
class Events:
    """What units did. Only events from a unit's first exposure on are counted."""

    source: Any
    _: KW_ONLY
    unit: str
    time: str | None = None  # without one, every event of an exposed unit counts
    name: str | None = None  # the column that a metric's `event` is looked for in
    id: str | None = None  # a unit's events of one name and id count once
    where: str | None = None


@dataclass(frozen=True)
class Attributes:
    """A row for each unit, whose columns serve as segments, in filters and as covariates."""

    source: Any
    _: KW_ONLY
    unit: str


@dataclass(frozen=True)
class Identities:
    """Pairs of ids. An event under an `alias` counts for the `unit` that was randomised."""

    source: Any
    _: KW_ONLY
    unit: str
    alias: str


@dataclass(frozen=True)
class Visitors:
    """Counts of everyone in each arm, where the rows hold only those who ordered."""

    source: Any
    _: KW_ONLY
    count: str
    arm: str | None = None  # these two default to the columns of the same name as in the rows
    time: str | None = None
    where: str | None = None


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The stretch of the test to analyse. Nothing before `start` counts, so a version starts afresh.

    Times and the window may also be given as text, such as "2026-03-01" and "3 days".
    """

    start: datetime | date | None = option("Start", "The first date or time to count, such as 2026-03-01.")
    end: datetime | date | None = option("End", "The last date to count, or the time to stop at.")
    enrol_until: datetime | date | None = option(
        "Enrol until", "The last date on which units enter, or the time at which they stop. Events go on."
    )
    as_of: datetime | date | None = option(
        "As of",
        "Analyse the data as it stood at the end of this date, or at this time, and complete until then.",
    )
    time_zone: str = option("Time zone", "The zone of days, and of times that name none.", default="UTC")
    window: timedelta | None = option("Window", "Count only events this soon after exposure, such as 7 days.")
    arms: Sequence[str] = ()  # as declared
    phases: Sequence[datetime | date] = ()  # when each phase after the first began
    previous: datetime | date | None = None  # when the version before `start` began

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError, TypeError):
            raise InputError(
                f"there is no time zone {self.time_zone!r}. Give a name such as UTC or Europe/London."
            ) from None
        for name in ("start", "end", "previous", "enrol_until", "as_of"):
            object.__setattr__(self, name, mark := as_time(getattr(self, name)))
            expect(name, mark, date | None, "a date or a time, such as 2026-03-01 or 2026-03-01T09:30")
        object.__setattr__(self, "phases", tuple(map(as_time, self.phases)))
        if isinstance(self.window, str):
            object.__setattr__(self, "window", parse_period(self.window))
        if self.window is not None:
            require_period("the conversion window", self.window)
        if len(self.phases) >= MAX_PHASES:
            raise InputError(f"a version can have at most {MAX_PHASES:,} phases. Start a new version.")
        if self.previous is not None and self.start is None:
            raise InputError("a previous version ends where this one starts, so give a start too.")
        marks = [self.instant(mark) for mark in (self.previous, self.start, *self.phases) if mark is not None]
        for earlier, later in [
            *pairwise(marks),
            (self.since, self.after(self.end)),
            (self.since, self.after(self.enrol_until)),
        ]:
            if earlier and later and earlier >= later:
                raise InputError(
                    "the start, the phases and the end must come in that order, "
                    f"but {later.isoformat()} is not after {earlier.isoformat()}."
                )

    def instant(self, mark: datetime | date) -> datetime:
        """A time, or the start of a date, in UTC."""
        if not isinstance(mark, date):
            raise InputError(
                f"give a date or a datetime, such as 2026-03-01 or 2026-03-01T09:30; got {mark!r}."
            )
        moment = mark if isinstance(mark, datetime) else datetime.combine(mark, time())
        if not 1 < moment.year < 9999:
            raise InputError(f"{mark.isoformat()} is out of range. For no limit, leave it out.")
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(self.time_zone)).astimezone(UTC)

    def midnight_before(self, moment: datetime) -> datetime:
        return self.instant(moment.astimezone(ZoneInfo(self.time_zone)).date())

    @property
    def since(self) -> datetime | None:
        return None if self.start is None else self.instant(self.start)

    @property
    def until(self) -> datetime | None:
        """The first instant that is out of scope."""
        return min(filter(None, map(self.after, (self.end, self.as_of))), default=None)

    def after(self, mark: datetime | date | None) -> datetime | None:
        """A time, or the end of a date, in UTC."""
        if mark is None:
            return None
        return self.instant(mark + timedelta(days=1) if type(mark) is date and mark < date.max else mark)


@dataclass(frozen=True)
class Study:
    """Everything that `scan` needs."""

    rows: Rows
    metrics: Sequence[Metric]
    _: KW_ONLY
    events: Events | Mapping[str, Events] | None = None
    attributes: Attributes | None = None
    identities: Identities | None = None
    visitors: Visitors | None = None
    by: Sequence[str] = ()  # columns of the rows to give segments for
    timeline: bool = True  # where the rows have a time. It costs a sort of each unit's days
    scope: Scope = Scope()
    memory_limit: str | None = None  # for DuckDB, such as "2GB"; it spills to disk beyond that
    confined: bool = False  # DuckDB may read these sources and no other file

    def __post_init__(self) -> None:
        metrics = [self.metrics] if isinstance(self.metrics, Metric | str) else self.metrics
        object.__setattr__(self, "metrics", tuple(metrics))
        object.__setattr__(
            self, "by", (self.by,) if isinstance(self.by, str) else tuple(dict.fromkeys(self.by))
        )
        if not self.metrics or not all(isinstance(metric, Metric) for metric in self.metrics):
            raise InputError('name at least one metric, each of a kind such as Binary("purchased").')
        for name, kind in ("attributes", Attributes), ("identities", Identities), ("visitors", Visitors):
            expect(name, getattr(self, name), kind | None, f"{kind.__name__}(...)")
        for table in self.tables.values():
            expect("events", table, Events, "Events(...), or several by name")
        for name in ("rows_are_units", "blanks_are_zero", "running"):
            require_flag(name, False if getattr(self.rows, name) is None else getattr(self.rows, name))
        for broken, complaint in self._rules():
            if broken:
                raise InputError(complaint)
        names = [metric.name for metric in self.metrics]
        for metric in self.metrics:
            for broken, *parts in self._metric_rules(metric, names.count(metric.name)):
                if broken:
                    raise InputError(f'metric "{metric.name}" ', *parts)

    @property
    def tables(self) -> Mapping[str, Events]:
        """The tables of events, by name."""
        if isinstance(self.events, Mapping):
            return self.events
        return {"events": self.events} if self.events else {}

    @property
    def parts(self) -> list[Any]:
        """Everything that has a source."""
        given = self.rows, *self.tables.values(), self.visitors, self.attributes, self.identities
        return [each for each in given if each]

    def with_parts(self, change: Callable[[Any], Any]) -> Self:
        """The study with `change` made to everything that has a source."""

        def changed(part: Any) -> Any:
            if isinstance(part, Mapping):
                return {name: change(each) for name, each in part.items()}
            return change(part)

        names = ("rows", "events", "visitors", "attributes", "identities")
        return replace(self, **{name: changed(part) for name in names if (part := getattr(self, name))})

    def table_of(self, side: Measure) -> str | None:
        """The name of the table of events that a side is read from; None for the rows themselves."""
        return side.table or next(iter(self.tables), None)

    def _rules(self) -> Iterator[tuple[object, str]]:
        rows, scope = self.rows, self.scope
        yield len(self.metrics) > MAX_METRICS, f"a scan takes at most {MAX_METRICS} metrics."
        yield len(self.by) > MAX_SEGMENT_COLUMNS, f"segment by at most {MAX_SEGMENT_COLUMNS} columns."
        yield rows.count and rows.unit, worded("rows of totals hold no single units. Drop `unit` or `count`.")
        yield rows.count and self.visitors, worded("rows of totals count everyone. Drop `visitors`.")
        yield self.events and self.visitors, "give events or daily visitor counts, not both."
        yield (
            (scope.window or any(table.time for table in self.tables.values())) and not self._is_timed,
            Message("events and conversion windows start ", _FROM_EXPOSURE),
        )
        yield (
            (self.events or self.attributes) and not rows.unit,
            worded("events and attributes are joined by each unit's id. Name its column with `unit`."),
        )
        yield self.identities and not self.events, "identities join events to units, so give the events too."
        yield (
            self.attributes and self.visitors,
            "nothing is known of visitors who did not order, so leave out the attributes.",
        )
        yield (
            rows.rows_are_units and (rows.unit or rows.count),
            worded("if rows are units, leave out `unit` and `count`."),
        )
        yield (
            rows.running and not (rows.count and rows.time),
            worded("running totals need `count`, and `time` to put them in order."),
        )
        yield (
            rows.running and (scope.start or scope.phases),
            "running totals hold all that came before, so they take no start and no phases. "
            "Give each day's own.",
        )
        yield (
            self.visitors and scope.window,
            worded("daily visitor counts do not say when a buyer was first seen, so leave out `window`."),
        )
        yield (
            (scope.start or scope.until or scope.enrol_until or scope.phases) and not rows.time,
            worded("a start, an end or phases need each row's time. Name its column with `time`."),
        )

    def _metric_rules(self, metric: Metric, namesakes: int) -> Iterator[Objection]:
        looks_back = any(isinstance(each, timedelta) for each in metric.covariates)
        yield namesakes > 1, "is there twice. Leave one out, or give it another ", Name("name"), "."
        yield looks_back and not self._is_timed, "looks back ", _FROM_EXPOSURE
        yield (
            metric.covariate and self.visitors,
            "has a covariate, but nothing is known of the visitors who did not order. Leave it out.",
        )
        yield (
            (metric.is_bounded or metric.covariate) and self.rows.count,
            "has a cap or a covariate, which need a row for each unit, not rows of totals.",
        )
        for side in metric.sides:
            yield from self._side_rules(side, needs_times=looks_back or KINDS[metric.kind].needs_events)
        yield from metric.objections(totals=bool(self.rows.count))

    def _side_rules(self, side: Measure, *, needs_times: bool) -> Iterator[Objection]:
        tables = f"the tables are {listed(list(self.tables))}" if self.tables else "no events are given"
        events = self.tables.get(self.table_of(side) or "")
        yield (
            side.table and side.table not in self.tables,
            f'is read from the table "{side.table}", but {tables}.',
        )
        yield (
            not side.table and len(self.tables) > 1,
            f"names no table, and {tables}. ",
            worded("Choose one with `metric.table`."),
        )
        yield (
            events and not events.time and (side.window or needs_times),
            worded("needs to know when each event happened. Name that column with `events.time`."),
        )
        yield side.window and self.visitors, "has a window, but visitor counts have no first exposure."
        yield side.window and not self._is_timed, "has a window, which starts ", _FROM_EXPOSURE
        yield (
            side.event and not (events and events.name),
            f'counts "{side.event}" events, ',
            worded("so give the events, and the column of their names with `events.name`."),
        )
        yield (
            side.per and not self.rows.count and (self.visitors or not self.rows.unit),
            f'is per "{side.per}", ',
            worded("so it needs every unit's rows, and the column of their ids as `unit`."),
        )

    @property
    def _is_timed(self) -> bool:
        """Whether each unit's first exposure can be told."""
        return bool(self.rows.unit and self.rows.time)

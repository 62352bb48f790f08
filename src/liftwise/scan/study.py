"""What to scan: where the data is, which metrics to take from it, and over what stretch of the test."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from liftwise.core.errors import InputError
from liftwise.core.options import option, required
from liftwise.core.periods import as_time, parse_period, require_period
from liftwise.core.validation import expect
from liftwise.metrics.metric import Metric, Objection

MAX_METRICS = 100
MAX_SEGMENT_COLUMNS = 20
MAX_PHASES = 1_000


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
    time: str
    name: str | None = None  # the column that a metric's `event` is looked for in
    where: str | None = None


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
        for name in ("start", "end", "previous"):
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
        for earlier, later in [*pairwise(marks), (self.since, self.until)]:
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
        if self.end is None:
            return None
        whole_day = type(self.end) is date and self.end < date.max
        return self.instant(self.end + timedelta(days=1) if whole_day else self.end)


@dataclass(frozen=True)
class Study:
    """Everything that `scan` needs."""

    rows: Rows
    metrics: Sequence[Metric]
    _: KW_ONLY
    events: Events | None = None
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
        for broken, complaint in self._rules():
            if broken:
                raise InputError(complaint)
        names = [metric.name for metric in self.metrics]
        for metric in self.metrics:
            for broken, *parts in self._metric_rules(metric, names.count(metric.name)):
                if broken:
                    raise InputError(f'metric "{metric.name}" ', *parts)

    def _rules(self) -> Iterator[tuple[object, str]]:
        rows, scope = self.rows, self.scope
        yield len(self.metrics) > MAX_METRICS, f"a scan takes at most {MAX_METRICS} metrics."
        yield len(self.by) > MAX_SEGMENT_COLUMNS, f"segment by at most {MAX_SEGMENT_COLUMNS} columns."
        yield (
            rows.count and (rows.unit or self.visitors),
            "rows of totals (`count`) hold no single units, so leave out `unit` and `visitors`.",
        )
        yield self.events and self.visitors, "give events or daily visitor counts, not both."
        yield (
            (self.events or scope.window) and not (rows.unit and rows.time),
            "events and conversion windows start from each unit's first exposure, "
            "so name the `unit` and `time` columns of the exposures.",
        )
        yield (
            self.visitors and scope.window,
            "daily visitor counts do not say when a buyer was first seen, so leave out the window.",
        )
        yield (
            (scope.start or scope.end or scope.phases) and not rows.time,
            "a start, an end or phases need to know when each row happened. Name the `time` column.",
        )

    def _metric_rules(self, metric: Metric, namesakes: int) -> Iterator[Objection]:
        yield namesakes > 1, "is there twice. Give one of them another `name`."
        yield (
            isinstance(metric.covariate, timedelta) and not (self.rows.unit and self.rows.time),
            "looks back from each unit's first exposure, so name the `unit` and `time` columns.",
        )
        yield (
            metric.covariate and self.visitors,
            "has a covariate, but nothing is known of the visitors who did not order. Leave it out.",
        )
        yield (
            (metric.cap or metric.covariate) and self.rows.count,
            "has a cap or a covariate, which need a row for each unit, not rows of totals.",
        )
        for side in metric.sides:
            yield (
                side.event and not (self.events and self.events.name),
                f'counts "{side.event}" events, so give the events and the column of their `name`.',
            )
            yield (
                side.per and not self.rows.count and (self.visitors or not self.rows.unit),
                f'is per "{side.per}", so it needs every unit\'s rows and the `unit` column.',
            )
        yield from metric.objections(totals=bool(self.rows.count))

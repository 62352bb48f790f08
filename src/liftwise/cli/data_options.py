"""The flags that say what to scan: sources, columns, metrics and scope."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from cyclopts import Parameter, Token

from liftwise.cli.flags import Flags, flag, flags
from liftwise.core.errors import InputError
from liftwise.core.options import Declared, declared
from liftwise.core.periods import parse_period
from liftwise.core.wording import listed, quoted
from liftwise.metrics import KINDS
from liftwise.metrics.metric import Metric
from liftwise.scan.study import Events, Rows, Scope, Study, Visitors
from liftwise.sources import Database, File, Source

Column = Annotated[str | None, Parameter(metavar="COL")]
Words = tuple[str, ...]


@flags("Columns", 0.1, declared(Rows))
class ColumnOptions(Flags):
    by: Annotated[Words, Parameter(metavar="COL")] = ()
    "Gives segments. Repeat for more."


def _with_flag(_: type, tokens: Sequence[Token]) -> Words:
    return tuple(f"{token.keyword}={token.value}" for token in tokens)


def _settings() -> dict[str, Declared]:
    """By flag, each option of any kind that one word can set: not what names the metric, nor its prior."""
    unsaid = ("name", "prior", "column", "event", "where")
    options = [
        each for kind in KINDS.values() for each in declared(kind.metric, without=unsaid + kind.metric.parts)
    ]
    by_flag = {flag(f"metric.{each.name}"): each for each in options}
    help = "How far back to take the metric's own events for CUPED, such as 14 days."
    return by_flag | {
        "--look-back": by_flag["--covariate"]._replace(help=help, read=lambda text, _: parse_period(text))
    }


_SETTINGS = _settings()


def _setting_fields(group: type["MetricOptions"]) -> type["MetricOptions"]:
    for name, each in _SETTINGS.items():
        parameter = Parameter(
            name=name, help=each.help, metavar="METRIC" if each.is_flag else "[METRIC=]VALUE"
        )
        group.__annotations__[_attribute(name)] = Annotated[Words, parameter]
        setattr(group, _attribute(name), ())
    return group


def _attribute(name: str) -> str:
    return name.lstrip("-").replace("-", "_")


@flags("Metrics", 0.2)
@_setting_fields
class MetricOptions(Flags):
    # One parameter under every kind's name, since the order in which they were typed says which decides.
    named: Annotated[Words, Parameter(name=[*map(flag, KINDS)], converter=_with_flag, metavar="COL")] = ()
    "A metric: a column, COL/COL for a ratio, * for the rows themselves, or COL@EVENT with --events."
    primary: Annotated[str | None, Parameter(metavar="METRIC")] = None
    "The metric that decides, if not the first."

    def build(self, *, events: bool) -> list[Metric]:
        if not self.named:
            raise InputError(f"name a metric, with one of {', '.join(map(flag, KINDS))}.")
        words = (word.split("=", 1) for word in self.named)
        metrics = [KINDS[_attribute(kind)].metric.from_text(text, events=events) for kind, text in words]
        # The same column may be two metrics, as the chance to spend and as the amount spent.
        names = [metric.name for metric in metrics]
        metrics = [
            replace(metric, name=f"{metric.name} ({metric.kind})") if metric.name in names[:at] else metric
            for at, metric in enumerate(metrics)
        ]
        for name, option in _SETTINGS.items():
            for word in getattr(self, _attribute(name)):
                metrics = _set(metrics, name, option, word)
        return metrics


def _set(metrics: list[Metric], flag: str, option: Declared, word: str) -> list[Metric]:
    """Apply METRIC=VALUE to that metric or side, or VALUE to every metric that takes it."""
    name, _, text = (word, "", "") if option.is_flag else word.rpartition("=")

    def put(metric: Metric) -> Any:
        if not hasattr(metric, option.name):
            sides = {part: put(side) for part, side in zip(metric.parts, metric.sides, strict=False) if name}
            return replace(metric, **sides) if [*sides.values()] != [*metric.sides] else metric
        if option.name in metric.refuses or (name and metric.name != name):
            return metric
        value: Any = option.is_flag or option.parse(text, flag)
        return replace(metric, **{option.name: value})

    changed = list(map(put, metrics))
    if changed == metrics:
        known = ", ".join(f"{quoted(metric.name)} ({metric.kind})" for metric in metrics)
        raise InputError(f"{flag} {word} fits none of the metrics, which are {known}.")
    return changed


@flags("Events and dates", 0.3, declared(Scope))
class EventOptions(Flags):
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


@flags("Reading", 0.4, declared(File))
class ReadingOptions(Flags):
    table: str | None = None
    "The table behind a database URL."
    query: str | None = None
    "A query in place of a table."
    timeout: float | None = None
    "Seconds that a database query may take."
    memory_limit: str | None = None
    "Such as 2GB. Beyond it, work spills to disk."

    def source(self, places: Sequence[str], other: str | None = None) -> Source:
        """The rows at `places`, or the `other` file or table that goes with them."""
        from liftwise.sources.backends.registry import is_database  # which --help need not load

        if self.table or self.query or is_database(places[0]):
            if len(places) > 1:
                raise InputError("give one database URL, and nothing beside it.")
            table, query = (other, None) if other else (self.table, self.query)
            return Database(places[0], table=table, query=query, timeout=self.timeout)
        files = [File(place, **self.typed()) for place in ([other] if other else places)]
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
    named = columns.typed()
    if "arm" not in named:
        raise InputError("name the column that holds each row's arm, as in --arm variant.")
    events = visitors = None
    if log.events:
        if not ("unit" in named and "time" in named):
            raise InputError("--events needs the exposures' --unit and --time.")
        unit, time = log.event_unit or named["unit"], log.event_time or named["time"]
        events = Events(reading.source(places, log.events), unit=unit, time=time, name=log.event_name)
    elif stray := [name for name in ("event_name", "event_unit", "event_time") if getattr(log, name)]:
        raise InputError(f"{listed([*map(flag, stray)])} needs --events.")
    if log.visitors:
        if "count" not in named:
            raise InputError("--visitors needs --count: that file's column of counts.")
        visitors = Visitors(reading.source(places, log.visitors), count=named.pop("count"))
    return Study(
        Rows(reading.source(places), **named),
        metrics.build(events=events is not None),
        events=events,
        visitors=visitors,
        by=columns.by,
        scope=Scope(**log.typed()),
        memory_limit=reading.memory_limit,
    )

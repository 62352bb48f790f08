"""The flags that say what to scan: sources, columns, metrics and scope."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, Token

from liftwise.cli.flags import Flags, flag, flags
from liftwise.core.errors import InputError
from liftwise.core.options import Declared, declared
from liftwise.core.periods import parse_period
from liftwise.core.wording import listed, quoted
from liftwise.metrics import KINDS
from liftwise.metrics.metric import Metric
from liftwise.scan.study import Attributes, Events, Identities, Rows, Scope, Study, Visitors
from liftwise.sources import Database, File, Source

Column = Annotated[str | None, Parameter(metavar="COL")]
Words = tuple[str, ...]
OfTables = Annotated[Words, Parameter(metavar="[TABLE=]COL")]
OtherFile = Annotated[str | None, Parameter(metavar="FILE")]


@flags("Columns", 0.1, declared(Rows))
class ColumnOptions(Flags):
    by: Annotated[Words, Parameter(metavar="COL")] = ()
    "Gives segments. Repeat for more."


def _with_flag(_: type, tokens: Sequence[Token]) -> Words:
    return tuple(f"{token.keyword}={token.value}" for token in tokens)


def _settings() -> dict[str, Declared]:
    """By flag, each option of any kind that one word can set: not what names the metric, nor its prior."""
    unsaid = ("name", "prior", "column", "event", "where", "steps", "q")
    options = [
        each for kind in KINDS.values() for each in declared(kind.metric, without=unsaid + kind.metric.parts)
    ]
    by_flag = {flag(f"metric.{each.name}"): each for each in options}
    help = "How far back to take the metric's own events for CUPED, such as 14 days."
    look_back = by_flag["--covariate"]._replace(help=help, read=lambda text, _: parse_period(text))
    covariate = by_flag["--covariate"]._replace(
        help="For CUPED: a column from before the test. Repeat for more."
    )
    return by_flag | {"--covariate": covariate, "--look-back": look_back}


_SETTINGS = _settings()


def _setting_fields(group: type["MetricOptions"]) -> type["MetricOptions"]:
    for name, each in _SETTINGS.items():
        metavar = "METRIC" if each.is_flag else "[METRIC=]VALUE"
        parameter = Parameter(name=name, help=each.help, metavar=metavar)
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
    """A metric: a column or arithmetic on columns, * for the rows themselves, or COL@EVENT with --events.
    A ratio is COL/COL, a quantile COL:0.95 and a funnel EVENT,EVENT."""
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

    if option.name == "value" and not name and len(metrics) > 1:
        raise InputError(f"say which metric is worth that, as in {flag} {metrics[0].name}={text}.")

    def put(metric: Metric) -> Any:
        if not hasattr(metric, option.name):
            sides = {part: put(side) for part, side in zip(metric.parts, metric.sides, strict=False) if name}
            return replace(metric, **sides) if [*sides.values()] != [*metric.sides] else metric
        if option.name in metric.refuses or (name and metric.name != name):
            return metric
        value: Any = option.is_flag or option.parse(text, flag)
        if option.name == "covariate" and metric.covariates:  # they add up
            value = (*metric.covariates, value)
        return replace(metric, **{option.name: value})

    changed = list(map(put, metrics))
    if changed == metrics:
        known = ", ".join(f"{quoted(metric.name)} ({metric.kind})" for metric in metrics)
        raise InputError(f"{flag} {word} fits none of the metrics, which are {known}.")
    return changed


@flags("Events and dates", 0.3, declared(Scope))
class EventOptions(Flags):
    events: Annotated[Words, Parameter(metavar="[TABLE=]FILE")] = ()
    "A log of events, to join to each unit's first exposure. Beside a database, a table. Repeat for more."
    event_name: OfTables = ()
    "The events' names."
    event_unit: OfTables = ()
    "The events' unit ids, if not named as in the exposures."
    event_time: OfTables = ()
    "The events' times, if not named as in the exposures; none, for a table that has no times."
    event_id: OfTables = ()
    "Each event's own id, so that a repeated one counts once."
    event_where: Annotated[Words, Parameter(metavar="[TABLE=]SQL")] = ()
    "Keeps only the events that meet a condition."
    events_sheet: Annotated[Words, Parameter(metavar="[TABLE=]NAME")] = ()
    "The events' sheet in a workbook."
    attributes: OtherFile = None
    "One row a unit, whose columns serve as segments, in filters and as covariates."
    attribute_unit: Column = None
    "The attributes' unit ids, if not named as in the exposures."
    identities: OtherFile = None
    "Pairs of a unit's id and an --alias, under which its events may be logged."
    alias: Column = None
    "The identities' second ids."
    visitors: OtherFile = None
    "Counts of all visitors, where the rows hold only those who ordered."
    visitors_sheet: Annotated[str | None, Parameter(metavar="NAME")] = None
    "The visitors' sheet in a workbook."

    def tables(
        self, source: Callable[..., Source], rows: dict[str, Any], metrics: Sequence[Metric]
    ) -> dict[str, Events]:
        """Of several, each is named after its file unless it is given a name."""
        places: dict[str, str] = {}
        for word in self.events:
            name, _, place = word.partition("=")
            if not (place and name.isidentifier()):  # a folder may be called day=1
                name, place = Path(word).name.partition(".")[0] if len(self.events) > 1 else "events", word
            if places.setdefault(name, place) is not place:
                raise InputError(
                    f"two tables of events are called {quoted(name)}. Name them, as in --events orders=FILE."
                )

        def given(option: str, table: str) -> str | None:
            by_table = {}
            for word in getattr(self, option):
                name, sign, rest = word.partition("=")
                is_named = sign and (name in places or option != "event_where")  # a condition has its own =
                by_table[name if is_named else ""] = rest if is_named else word
            for name in by_table.keys() - {"", *places}:
                cause = f"{flag(option)} names the table {quoted(name)}"
                raise InputError(f"{cause}, but there are {listed([*places])}.")
            return by_table.get(table, by_table.get(""))

        named = {side.table for metric in metrics for side in metric.sides if side.event}
        tables = {}
        for name, place in places.items():
            time = given("event_time", name) or rows.get("time")
            if time is None or "unit" not in rows:
                raise InputError("--events needs the exposures' --unit and --time.")
            tables[name] = Events(
                source(place, given("events_sheet", name)),
                unit=given("event_unit", name) or rows["unit"],
                time=None if time == "none" else time,
                name=given("event_name", name) if name in named or len(places) == 1 else None,
                id=given("event_id", name),
                where=given("event_where", name),
            )
        return tables


_NEEDS = {
    "events": ("event_name", "event_unit", "event_time", "event_id", "event_where", "events_sheet"),
    "attributes": ("attribute_unit",),
    "identities": ("alias",),
    "alias": ("identities",),
    "visitors": ("visitors_sheet",),
}


@flags("Reading", 0.4, declared(File, without=["sheet"]))
class ReadingOptions(Flags):
    sheet: Annotated[Words, Parameter(metavar="NAME")] = ()
    "A workbook's sheet. Repeat to stack several."
    table: str | None = None
    "The table behind a database URL."
    query: str | None = None
    "A query in place of a table."
    timeout: float | None = None
    "Seconds that a database query may take."
    memory_limit: str | None = None
    "Such as 2GB. Beyond it, work spills to disk."

    def source(self, places: Sequence[str], other: str | None = None, sheet: str | None = None) -> Source:
        """The rows at `places`, or the `other` file or table that goes with them."""
        from liftwise.sources.backends.registry import is_database  # which --help need not load

        if self.table or self.query or is_database(places[0]):
            if len(places) > 1:
                raise InputError("give one database URL, and nothing beside it.")
            table, query = (other, None) if other else (self.table, self.query)
            return Database(places[0], table=table, query=query, timeout=self.timeout)
        sheets: Any = sheet if other else self.sheet[0] if len(self.sheet) == 1 else [*self.sheet] or None
        files = [File(place, sheet=sheets, **self.typed()) for place in ([other] if other else places)]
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
    for needed, needing in _NEEDS.items():
        if not getattr(log, needed) and (stray := [name for name in needing if getattr(log, name)]):
            raise InputError(f"{listed([*map(flag, stray)])} needs {flag(needed)}.")
    source, unit = partial(reading.source, places), named.get("unit", "")
    measured = metrics.build(events=bool(log.events))
    others: dict[str, Any] = {}
    if log.visitors:
        if "count" not in named:
            raise InputError("--visitors needs --count: that file's column of counts.")
        others["visitors"] = Visitors(source(log.visitors, log.visitors_sheet), count=named.pop("count"))
    if log.attributes:
        others["attributes"] = Attributes(source(log.attributes), unit=log.attribute_unit or unit)
    if log.alias:
        others["identities"] = Identities(source(log.identities), unit=unit, alias=log.alias)
    return Study(
        Rows(source(), **named),
        measured,
        events=log.tables(source, named, measured) or None,
        **others,
        by=columns.by,
        scope=Scope(**log.typed()),
        memory_limit=reading.memory_limit,
    )

"""Everything that a study's query must compute."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from liftwise.core.lazy import lazy
from liftwise.metrics.adjustments import Adjustment, adjustments_of, measured
from liftwise.metrics.aggregates import Aggregate, Fault, Needs, Read, Selection
from liftwise.metrics.metric import Metric
from liftwise.scan.study import Study


class Stage(NamedTuple):
    """A metric as it is measured, or after one of its adjustments."""

    alias: str  # the prefix of its columns
    aggregate: Aggregate
    adjustment: Adjustment | None = None


class Feed(NamedTuple):
    """The rows of one table that a metric takes. The ledger follows each feed."""

    table: str | None
    selections: tuple[Selection, ...]
    summed: bool  # whether a repeated row would count twice
    cells: tuple[Read, ...]  # those whose being empty leaves a row out
    session: Read | None  # the id that its rows need


class Recipe:
    def __init__(
        self, study: Study, levels: Mapping[str, Sequence[str]] | None = None, *, one_time: bool = False
    ) -> None:
        """With `one_time`, each unit's rows are presumed to share a time, which the cells then bear out."""
        self.study, rows, self._one_time = study, study.rows, one_time
        self.metrics = [self._settled(metric) for metric in study.metrics]
        ids = {*filter(None, [rows.unit, *(table.unit for table in study.tables.values())])}
        late = any(
            side.selection.window and side.selection.window.start
            for each in self.metrics
            for side in each.sides
        )
        self.needs = needs = Needs(ids, levels or {}, logged=bool(study.events or study.visitors or late))
        if rows.count or study.visitors:
            needs.faults.append(
                Fault("weight < 0", "weight", "has {value} units. Give a count of 0 or more.")
            )
        self.stages: dict[str, list[Stage]] = {}  # by metric, as are its feeds
        self.feeds_of: dict[str, list[Feed]] = {}
        self.first_reads: dict[str, Read] = {}
        for number, metric in enumerate(self.metrics):
            needs.asked.clear()
            stages = [Stage(f"m{number}", metric.of_totals(needs) if rows.count else measured(metric, needs))]
            self.feeds_of[metric.name] = self._feeds(needs.asked, stages[0].aggregate)
            self.first_reads[metric.name] = needs.asked[0]
            for step in adjustments_of(metric):
                stages.append(Stage(f"m{number}_{step.name}", step.apply(stages[-1].aggregate, needs), step))
            self.stages[metric.name] = stages

    @property
    def all_stages(self) -> list[Stage]:
        return [stage for stages in self.stages.values() for stage in stages]

    @lazy
    def feeds(self) -> dict[Feed, str]:
        """Each with the prefix of its columns."""
        feeds = dict.fromkeys(feed for own in self.feeds_of.values() for feed in own)
        return {feed: f"f{number}" for number, feed in enumerate(feeds)}

    def metrics_of(self, *feeds: Feed) -> list[str]:
        return [metric for metric, own in self.feeds_of.items() if {*own} & {*feeds}]

    def wait(self, metric: str) -> timedelta | None:
        """How long after its first exposure a unit's value is complete, if it ever is."""
        windows = [each.window for feed in self.feeds_of[metric] for each in feed.selections]
        return max((window.end for window in windows if window), default=None)

    def choice(self, rows: Selection) -> Selection:
        """Which rows of which table, whenever they happened."""
        return rows._replace(table=rows.table or next(iter(self.study.tables), None), window=None)

    @lazy
    def choices(self) -> dict[Selection, str]:
        """Each with the alias of the column that says whether a row is chosen."""
        rows = [read.rows for read in self.needs.reads] + [
            each for feed in self.feeds for each in feed.selections
        ]
        return {choice: f"s{number}" for number, choice in enumerate(dict.fromkeys(map(self.choice, rows)))}

    def chosen(self, rows: Selection) -> str:
        return self.choices[self.choice(rows)]

    def reads_of(self, table: str | None) -> dict[Read, str]:
        return {read: x for read, x in self.needs.reads.items() if self.choice(read.rows).table == table}

    def any_chosen(self, feed: Feed) -> str:
        """SQL: whether the feed takes a row."""
        return " OR ".join(map(self.chosen, feed.selections))

    def event_names(self, table: str | None) -> list[str]:
        return sorted({each.event for each in self.choices if each.event and each.table == table})

    @lazy
    def labels(self) -> dict[str, str]:
        """The covariates that are text, each with the alias of the number of its level."""
        return {column: f"t{number}" for number, column in enumerate(self.needs.levels)}

    @lazy
    def known(self) -> dict[str, str]:
        """The alias of each covariate's column."""
        return {
            each.column: self.labels.get(each.column, alias) for each, alias in self.needs.covariates.items()
        }

    @lazy
    def ranked(self) -> dict[str, str]:
        """The values that are counted in buckets, each with the first metric that ranks it."""
        firsts = {
            self._ranks(name): name for name in reversed(self.stages) if self.stages[name][0].aggregate.ranked
        }
        return {self.stages[name][0].aggregate.ranked or "": name for name in firsts.values()}

    def histogram(self, metric: str) -> int:
        """The number of its buckets by day. Those by segment are the next."""
        return 2 * [*map(self._ranks, self.ranked.values())].index(self._ranks(metric))

    def _ranks(self, metric: str) -> Read:
        return replace(self.first_reads[metric], level=None)

    @lazy
    def empty_is_zero(self) -> dict[str, str]:
        """The metrics of the rows in which an empty cell is no conversion or no spend, each with its sum."""
        if self.needs.logged or self.study.rows.count or self.study.rows.blanks_are_zero:
            return {}
        plain = {name: read for name, read in self.first_reads.items() if read.column and not read.rows.where}
        return {
            name: self.needs.reads[read]
            for name, read in plain.items()
            if self.stages[name][0].aggregate.sparse
        }

    @property
    def measures_idle(self) -> bool:
        """Whether a unit with no events can have values other than 0."""
        bounded = any((each.floor_at or 0) > 0 or (each.cap_at or 0) < 0 for each in self.metrics)
        return bool(bounded or self.needs.covariates or any(read.per for read in self.needs.reads))

    @property
    def timeline(self) -> bool:
        rows = self.study.rows
        return bool(rows.time and (self.study.timeline or rows.running))

    @lazy
    def once(self) -> dict[str, str]:
        """The metrics whose timeline takes each unit on one day, with the alias of the read that dates it."""
        plain = {name: stages[0].aggregate.once for name, stages in self.stages.items() if len(stages) == 1}
        return {name: x for name, x in plain.items() if x and self.timeline and not self.wait(name)}

    @lazy
    def growing(self) -> list[Feed]:
        """The feeds of metrics that change from day to day. With a window, a unit counts only once whole."""
        endless = [name for name in self.stages if not (self.wait(name) or name in self.once)]
        return [feed for name in endless for feed in self.feeds_of[name] if self.joined and self.timeline]

    @lazy
    def joined(self) -> bool:
        """Whether rows are set against their unit's first exposure. Rows may be their own events."""
        one_by_one = any(read.before or read.rows.window or read.how == "below" for read in self.needs.reads)
        by_day = self.timeline and not self._one_time
        return bool(self.study.rows.unit and (self.study.events or by_day or one_by_one))

    @property
    def presumes_one_time(self) -> bool:
        return bool(self.study.rows.unit and self.timeline and not self.joined)

    def _settled(self, metric: Metric) -> Metric:
        """With the scope's window, unless it has one of its own or reads a table without times."""
        tables = [self.study.tables.get(self.study.table_of(side) or "") for side in metric.sides]
        timed = all(table is None or table.time for table in tables)
        return replace(metric, window=self.study.scope.window) if timed and not metric.window else metric

    def _feeds(self, reads: Sequence[Read], aggregate: Aggregate) -> list[Feed]:
        by_table: dict[str | None, list[Read]] = {}
        for read in dict.fromkeys(reads):
            if read.how != "visit":
                by_table.setdefault(self.choice(read.rows).table, []).append(read)
        feeds = []
        for table, own in by_table.items():
            # Of the rows themselves, every one makes its unit count, and an empty yes or spend is a no.
            selections = (
                read.rows._replace(table=table) if table else Selection(window=read.rows.window)
                for read in own
            )
            valued = [read for read in own if read.column and read.how in ("number", "money", "max", "below")]
            is_summed = any(read.how in ("number", "money", "below") for read in own)
            cells = () if self.study.rows.count or (aggregate.sparse and not table) else tuple(valued)
            session = next((read for read in reads if read.how == "visit"), None)
            feeds.append(Feed(table, tuple(dict.fromkeys(selections)), is_summed, cells, session))
        return feeds

"""The outline of the HTML report: the blocks of `outline`, with charts, and the statistics folded away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from liftwise.reporting import ledger, method, outline, tables
from liftwise.reporting.blocks import Banner, Block, Column, Record, Text
from liftwise.reporting.columns import Columns
from liftwise.reporting.records import (
    focus,
    kind_of,
    measured,
    name_of,
    named,
    primary,
    ruled_out,
    segment_groups,
    view,
)
from liftwise.reporting.scorecard import scorecard

MOST_TESTS_CHARTED = 5
_MOST_TESTS_DETAILED = 100
_TIMELINE_ROWS = 17


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence["Part"]


@dataclass(frozen=True)
class Folded:
    """One click away on a screen; open on paper."""

    title: str
    parts: Sequence["Part"]


@dataclass(frozen=True)
class Tiles:
    """Headline figures: columns of one cell, each with its interval or else its meaning."""

    columns: Sequence[Column]


@dataclass(frozen=True)
class Figures:
    """Charts, side by side where there is room: a title, a caption and an SVG element each."""

    figures: Sequence[tuple[str, str, str]]


Part = Block | Section | Folded | Tiles | Figures


def report(records: Sequence[Record], *, charts: bool) -> list[Part]:
    if len(records) == 1:
        return _Test(records[0], charts).parts()
    parts: list[Part] = [*outline.brief(records)]
    if len(records) > _MOST_TESTS_DETAILED:
        return parts
    charts = charts and len(records) <= MOST_TESTS_CHARTED
    each = [
        Folded(f"{name_of(record, at)}: {outline.verdict(record).title}", _Test(record, charts).parts())
        for at, record in enumerate(records)
    ]
    return [*parts, Section("Each test", each)] if each else parts


@dataclass(frozen=True)
class _Test:
    record: Record
    charts: bool

    def parts(self) -> list[Part]:
        sections = {
            "Before you rely on this": self._concerns(),
            "What is at stake": self._stakes(),
            "Metrics": self._metrics(),
            "Segments": self._segments(),
            "Over time": self._timeline(),
            ledger.TITLE: self._ledger(),
            "Method and assumptions": self._method(),
        }
        filled = [Section(title, parts) for title, found in sections.items() if (parts := [*found])]
        return [self._verdict(), *scorecard(self.record), *self._tiles(), *filled]

    def _verdict(self) -> Banner:
        banner = outline.verdict(self.record)
        tells_a_loss = self.record["rule"]["tolerance"] or self.record["rule"]["mode"] == "final"
        if (metric := self._deciding()) and kind_of(metric).is_rate and tells_a_loss:
            return replace(banner, hints=[*banner.hints, "pp is percentage points: from 8% to 9% is 1 pp."])
        return banner

    @property
    def _zone(self) -> str:
        return f" ({self.record['time_zone']})" if self.record.get("time_zone") else ""

    def _deciding(self) -> Record | None:
        """The primary metric, unless its figures cannot be trusted with a headline."""
        return None if self.record["verdict"]["action"] == "invalid" else primary(self.record)

    def _tiles(self) -> Iterator[Part]:
        if not (metric := self._deciding()):
            return
        decided = self.record["verdict"]["arm"] is not None
        arm = named(self.record, metric["arms"]) if decided else focus(self.record, metric)
        if arm is None or arm["prob_best"] is None or arm["arm"] in ruled_out(self.record):
            return
        of, stakes = Columns(metric, [arm]), self.record.get("stakes")
        is_control, harmful = arm["arm"] == metric["control"], ruled_out(self.record)
        if is_control and harmful:  # the best may be an arm that is ruled out, and not to be it says nothing
            return
        columns = [of.mean(), of.chance_to_beat() if harmful else of.chance_best()]
        if is_control:
            columns.append(of.expected_loss())
        elif stakes and arm["forecast"] is not None:
            columns.append(of.forecast(stakes["currency"]))
        days = [day["day"] for day in view(metric, "timeline")]
        period = f", from {days[0]} to {days[-1]}{self._zone}" if days else ""
        yield Text(f'{metric["name"]}: "{arm["arm"]}"{period}', quiet=True)
        yield Tiles(columns)

    def _stakes(self) -> Iterator[Part]:
        if (metric := self._deciding()) and self.record.get("stakes"):
            yield tables.money(self.record, metric)
        yield from outline.waiting(self.record)

    def _concerns(self) -> Iterator[Part]:
        if (concerns := outline.checks(self.record, "fail", "warn")).checks:
            yield concerns

    def _metrics(self) -> Iterator[Part]:
        for metric in measured(self.record):
            yield outline.metric_heading(metric)
            yield tables.results(metric)
            yield from self._figures((metric, "lift"), (metric, "posterior"))
            if view(metric, "steps"):
                yield tables.steps(metric)
                yield from self._figures((metric, "steps"))
            yield from outline.adjustments(metric)
            behind: list[Part] = [tables.statistics(metric)]
            if metric["role"] == "primary":
                # Unpriced: the verdict has the risks in money, and a second set would contradict them.
                cost = replace(self, record={**self.record, "stakes": None})._figures((metric, "cost"))
                behind = [tables.risk(self.record, metric), *cost, *behind]
            yield Folded("The statistics behind this", behind)

    def _segments(self) -> Iterator[Part]:
        if metrics := [metric for metric in measured(self.record) if view(metric, "segments")]:
            yield Text(
                "Segments suggest what to test next. They do not change the verdict: "
                "among many segments, some stand out by luck alone."
            )
            yield from (text for metric in metrics for text in outline.standouts(metric))
            yield from self._figures(*((metric, "segments") for metric in metrics))
            figures = [
                tables.segments(metric, by, group)
                for metric in metrics
                for by, group in segment_groups(metric).items()
            ]
            yield Folded("The figures by segment", figures)

    def _timeline(self) -> Iterator[Part]:
        if metrics := [metric for metric in measured(self.record) if view(metric, "timeline")]:
            known = f"all that was known at the end of that day{self._zone}"
            yield Text(f"Each point uses {known}, and nothing later.")
            best = [(metric, "best_over_time") for metric in metrics if metric["role"] == "primary"]
            yield from self._figures(*best, *((metric, "lift_over_time") for metric in metrics))
            figures = [tables.timeline(self.record, metric, rows=_TIMELINE_ROWS) for metric in metrics]
            yield Folded("The figures by day", figures)
        yield from outline.versions(self.record)

    def _ledger(self) -> Iterator[Part]:
        if ledger.is_amiss(self.record):
            yield from ledger.blocks(self.record)
        elif blocks := [*ledger.blocks(self.record)]:
            yield Folded(ledger.summary(self.record), blocks)

    def _method(self) -> Iterator[Part]:
        yield from map(Text, method.paragraphs(self.record))
        if (passed := outline.checks(self.record, "pass")).checks:
            yield passed

    def _figures(self, *wanted: tuple[Record, str]) -> Iterator[Part]:
        if not self.charts:
            return
        from liftwise.reporting.charts import charts_of  # matplotlib is slow to load

        charts = [chart for metric, name in wanted for chart in charts_of(self.record, metric, name)]
        if charts:
            yield Figures([(chart.title, chart.caption, chart.svg()) for chart in charts])

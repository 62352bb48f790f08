"""Where every row went: counted, or left out for one reason, by arm where it has one."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from liftwise.core.lazy import lazy
from liftwise.core.wording import joined
from liftwise.inference.arrays import Bools, Floats
from liftwise.scan.cells import Cells
from liftwise.scan.census import Censuses
from liftwise.scan.fates import FATES
from liftwise.scan.steps import CONFLICTED, CONTESTED, INCOMPLETE, KEPT, LATE, STRAY

COUNTED, OPEN, EMPTY, NO_VALUE = "counted", "window open", "empty cell", "no value"
NO_ARM, NO_ID, NO_TIME, NO_COUNT, NO_SESSION = "no arm", "no id", "no time", "no count", "no session id"
STRANGER, UNCHOSEN = "unit not in the test", "another event"
EARLY, OUTSIDE = "before exposure", "outside the window"
OF_STATUS = {
    CONFLICTED: "in several arms",
    LATE: "after enrolment",
    STRAY: "stray arm",
    CONTESTED: "alias in several arms",
}
OF_FATE = dict(zip(FATES, (COUNTED, NO_TIME, EARLY, "repeated id", OUTSIDE, EMPTY, NO_SESSION), strict=True))


class Line(NamedTuple):
    """Its figures are as `Cells.by_arm` gives them. Units are counted once, with the rows that enrol them."""

    source: str
    reason: str
    rows: Floats
    units: Floats | float = 0.0


class Counts(NamedTuple):
    """What the ledger needs besides the cells."""

    censuses: Censuses
    lines: list[Line]


def rows_source(cells: Cells) -> str:
    study = cells.recipe.study
    name = "exposures" if study.events else "rows"
    return f"{name} (units)" if name in study.tables else name


class Ledger:
    def __init__(self, cells: Cells, counts: Counts, lacking: Mapping[str, Floats]) -> None:
        """`lacking` is each metric's units with no value, as (tests, arms)."""
        self._cells, self._counts, self.source = cells, counts, rows_source(cells)
        self._lines: dict[str, dict[tuple[str, str], Line]] = {}
        shared = [*self._left_out(), *counts.lines]
        for metric, units in lacking.items():
            own = [*self._of_rows(metric, np.pad(units, ((0, 0), (0, 1)))), *self._of_events(metric), *shared]
            self._lines[metric] = {(line.source, line.reason): line for line in own}

    def line(self, metric: str | None, source: str, reason: str) -> Line:
        """Without a metric, a line that all share."""
        lines = self._lines[metric or next(iter(self._lines))]
        none = np.zeros((len(self._cells.tests), self._cells.width + 1))
        found = lines.get((source, reason), Line(source, reason, none))
        return found._replace(units=found.units + none)

    def rows(self, metric: str, source: str, *, but: Sequence[str]) -> Floats:
        """For each test, a source's rows on all other lines."""
        lines = (
            line
            for (name, reason), line in self._lines[metric].items()
            if name == source and reason not in but
        )
        return np.asarray(sum(line.rows.sum(axis=-1) for line in lines))

    def records(self, test: int, arms: Sequence[str]) -> list[dict[str, Any]]:
        """With the arms in this order."""
        slots = [(arm, self._cells.slot(test, arm)) for arm in (*arms, None)]
        return [
            {
                "source": line.source,
                "arm": arm,
                "reason": line.reason,
                "rows": int(rows[at]),
                "units": _plain(units[at]),
                "metric": metric,
            }
            for metric, line, figures in self._listed
            for rows, units in [figures[test].tolist()]
            for arm, at in slots
            if rows[at] or units[at]
        ]

    @lazy
    def bounds(self) -> str | None:
        """Which rows it covers, unless that is all of them."""
        study = self._cells.recipe.study
        scope, named = study.scope, {self.source: study.rows, "visitors": study.visitors, **study.tables}

        def local(moment: datetime) -> str:
            return f"{moment.astimezone(ZoneInfo(scope.time_zone)):%Y-%m-%d %H:%M}"

        times = [f"{word} {local(at)}" for word, at in (("from", scope.since), ("before", scope.until)) if at]
        limits = [f"rows {' and '.join(times)} ({scope.time_zone})"] if times else []
        limits += [
            f"{name} where {where}" for name, part in named.items() if (where := getattr(part, "where", None))
        ]
        return f"It covers only {joined(limits)}." if limits else None

    @lazy
    def _listed(self) -> list[tuple[str | None, Line, Floats]]:
        """By source and metric. A line that is the same for every metric is given once."""
        listed: list[tuple[str | None, Line, Floats]] = []
        keys = [*dict.fromkeys(key for lines in self._lines.values() for key in lines)]
        sources = [source for source, _ in keys]
        for key in keys:
            lines = {metric: self.line(metric, *key) for metric in self._lines}
            figures = {metric: np.stack([line.rows, line.units], axis=1) for metric, line in lines.items()}
            first, *others = figures
            if all(np.array_equal(figures[first], figures[other]) for other in others):
                listed.append((None, lines[first], figures[first]))
            else:
                listed += [(metric, lines[metric], figures[metric]) for metric in lines]
        metrics = [None, *self._lines]
        listed.sort(key=lambda each: (sources.index(each[1].source), metrics.index(each[0])))
        return [each for each in listed if each[2].any()]

    def _sum(self, name: str, taken: Bools) -> Floats:
        return self._cells.by_arm(self._cells.counts(name), taken)

    def _left_out(self) -> Iterator[Line]:
        """Of the rows, for reasons that hold for every metric."""
        cells, study = self._cells, self._cells.recipe.study
        roster = "visitors" if study.visitors else self.source
        for status, reason in OF_STATUS.items():
            if (taken := cells.status == status).any():
                units = self._sum("enrolled", taken & np.isnan(cells.floats("till")))
                for source, lines in (self.source, "lines"), ("visitors", "visitor_lines"):
                    yield Line(source, reason, self._sum(lines, taken), units * (source == roster))
        current = partial(self._sum, taken=cells.current)
        if study.visitors:
            yield Line(roster, COUNTED, current("visitor_lines"), current("enrolled"))
            yield Line(roster, "incomplete", self._sum("visitor_lines", cells.status == INCOMPLETE))
        if study.events:
            yield Line(roster, "seen again", current("lines") - current("members"))
        if study.rows.running:
            superseded = (cells.status == KEPT) & ~cells.current
            yield Line(roster, "in a later total", self._sum("lines", superseded))

    def _of_rows(self, metric: str, lacking: Floats) -> Iterator[Line]:
        cells, recipe, source = self._cells, self._cells.recipe, self.source
        study, closed = recipe.study, cells.closed(metric)
        still_open, size = cells.current & ~closed, "members" if study.events else "lines"
        left = [Line(source, OPEN, self._sum(size, still_open), self._sum("enrolled", still_open))]
        if study.events:
            left.append(Line(source, NO_VALUE, lacking, lacking))
        else:
            (feed,) = recipe.feeds_of[metric]
            alias = recipe.stages[metric][0].alias if study.rows.count else recipe.feeds[feed]
            # Where no unit loses its value, an empty cell was a 0.
            empty = self._sum(f"{alias}_empty", cells.current if study.rows.count else closed)
            left.append(Line(source, EMPTY, empty * lacking.any(axis=-1, keepdims=True), lacking))
            left.append(Line(source, OUTSIDE, self._sum(f"{alias}_outside", closed)))
            left.append(
                Line(source, NO_SESSION, self._sum(f"{alias}_sessionless", closed) * (not feed.summed))
            )
        units = self._sum("enrolled", cells.current) - sum(line.units for line in left)
        rows = self._sum(size, cells.current) - sum(line.rows for line in left)
        yield Line(source, COUNTED, rows, 0.0 if study.visitors else units)
        yield from left

    def _of_events(self, metric: str) -> Iterator[Line]:
        cells, recipe, closed = self._cells, self._cells.recipe, self._cells.closed(metric)
        feeds = {feed.table: feed for feed in recipe.feeds_of[metric]}
        for name, census in self._counts.censuses.items():
            if name is None:
                continue
            chosen, nameless = census.chosen(feeds[name]) if name in feeds else (0, 0)
            lines: list[Line] = []
            if name in feeds:
                fates = {fate: cells.counts(f"{recipe.feeds[feeds[name]]}_{fate}") for fate in FATES}
                if feeds[name].summed:  # its amount counts, though its session does not
                    fates["counted"] = fates["counted"] + fates.pop("sessionless")
                lines += [
                    Line(name, OF_FATE[fate], cells.by_arm(rows, closed)) for fate, rows in fates.items()
                ]
                joined_rows = np.sum([*fates.values()], axis=0)
                lines.append(Line(name, OPEN, cells.by_arm(joined_rows, (cells.status == KEPT) & ~closed)))
                lines += [
                    Line(name, why, cells.by_arm(joined_rows, cells.status == it))
                    for it, why in OF_STATUS.items()
                ]
            strangers = chosen - nameless - sum(line.rows.sum(axis=-1) for line in lines)
            yield from lines
            for reason, rows in (
                (STRANGER, strangers),
                (NO_ID, nameless),
                (UNCHOSEN if name in feeds else "another table", census.rows - chosen),
            ):
                yield Line(name, reason, in_no_arm(cells, rows))


def in_no_arm(cells: Cells, rows: Floats | Sequence[float] | float) -> Floats:
    figures = np.zeros((len(cells.tests), cells.width + 1))
    figures[:, -1] = rows
    return figures


def _plain(units: float) -> float:
    return int(units) if units.is_integer() else units

"""What becomes of each row that a metric chooses, in SQL, and the counts that the ledger is made from."""

from datetime import timedelta
from typing import Any

from liftwise.core.periods import Window
from liftwise.metrics.aggregates import Sql
from liftwise.scan.reading import Reader
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import Merge, counting, counts
from liftwise.sources.fragments import micros

FATES = ("counted", "untimed", "early", "repeated", "outside", "empty", "sessionless")
ZONES = micros(timedelta(hours=14))  # no clock is further than this from UTC
SAME_VISIT = micros(timedelta(minutes=30))


def within(window: Window | None) -> str:
    """Whether a row's `age`, the time since its unit's first exposure, is in the window."""
    if window is None:
        return "age >= 0"
    return f"age >= {micros(window.start)} AND age < {micros(window.end)}"


class Fates:
    """Columns of each row, unit and cell. A cell's are named for their feed, as `f0_early`."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._recipe = reader, reader.recipe
        self.of_row: Sql = {}
        self.of_unit: dict[str, Merge] = {}
        self.of_cell: Sql = {}
        for feed, alias in self._recipe.feeds.items():
            if self._recipe.joined:
                self._follow(feed, alias)
            else:
                self._follow_rows(feed, alias)
        for mark in reader.lookalikes:
            events = self._unit(counts(f"{mark} AND age >= 0"))
            self.of_cell |= {mark: f"SUM({events})", f"{mark}_some": counting(f"{events} > 0")}

    def _follow_rows(self, feed: Feed, alias: str) -> None:
        """With no join, a row is lost only with its unit, which has no value in any of its rows."""
        recipe = self._recipe
        if empty := " OR ".join(f"{recipe.needs.reads[read]} IS NULL" for read in feed.cells):
            self.of_cell[f"{alias}_empty"] = (
                f"SUM(CASE WHEN {empty} THEN {'row_count' if recipe.study.rows.unit else 1} END)"
            )
        if feed.session:
            self.of_cell[f"{alias}_sessionless"] = (
                f"SUM({self._unit(counts(f'{recipe.needs.reads[feed.session]} IS NULL'))})"
            )

    def _follow(self, feed: Feed, alias: str) -> None:
        tests = self._tests(feed)
        fate = self._fate(feed, tests)
        notes = {name: self._unit(counts(f"{fate} = {FATES.index(name)}")) for name in tests}
        # What is lacking in a row that would count differs between feeds that share everything else.
        lacks, counted = self._lacks(feed), f"{fate} = 0"
        for name, lack in lacks.items():
            notes[name] = self._unit(counts(f"{counted} AND ({lack})"))
            counted += f" AND NOT ({lack})"
        if feed.table:
            rows = self._unit(counts(f"{fate} = 0"))
            notes["counted"] = " - ".join([rows, *(notes[name] for name in lacks)])
            self.of_cell |= {f"{alias}_some": counting(f"{rows} > 0"), f"{alias}_odd": f"SUM({rows} % 2)"}
        if "early" in tests:
            self.of_cell[f"{alias}_had"] = counting(f"{notes['early']} > 0")
            notes["delay"] = self._unit(Merge("SUM", f"CASE WHEN {fate} = 0 THEN CAST(age AS DOUBLE) END"))
            # How many more events came in the hours before the exposure than in the hours before those.
            surplus = f"CASE WHEN age >= {-ZONES - SAME_VISIT} THEN 1 ELSE -1 END"
            near = f"age < {-SAME_VISIT} AND age >= {-2 * ZONES - SAME_VISIT} AND {fate} >= 0"
            notes["onset"] = self._unit(Merge("SUM", f"CASE WHEN {near} THEN {surplus} END"))
            # Of the first feed that has times. Others are dated by their states, if they have any.
            self.of_unit.setdefault("first_event", Merge("MIN", f"CASE WHEN {fate} = 0 THEN happened_at END"))
        self.of_cell |= {f"{alias}_{name}": f"SUM({count})" for name, count in notes.items()}

    def _fate(self, feed: Feed, tests: Sql) -> str:
        """The column of a row's place in `FATES`, which is NULL where the feed does not choose it."""
        chosen = self._recipe.any_chosen(feed)
        if not feed.table:
            chosen = "age >= 0 AND logged_arm IS NOT NULL"  # the others are in the roster's own lines
        elif (start := self._reader.covered_from(feed.table)) is not None:
            chosen = f"({chosen}) AND COALESCE(happened_at, {start}) >= {start}"
        cases = " ".join(f"WHEN {test} THEN {FATES.index(fate)}" for fate, test in tests.items())
        return _shared(
            self.of_row, "fate", f"CASE WHEN {chosen} THEN {f'CASE {cases} ELSE 0 END' if cases else 0} END"
        )

    def _tests(self, feed: Feed) -> Sql:
        """What can keep a feed's rows from counting, in the order in which it is tried."""
        recipe, log, tests = self._recipe, self._reader.log(feed.table), dict[str, str]()
        if feed.table and log.time:
            tests |= {"untimed": "age IS NULL"} if self._reader.traits_of(feed.table).has_untimed else {}
            tests["early"] = "age < 0"
        if log.id:
            tests["repeated"] = "nth > 1"
        if any(each.window for each in feed.selections):
            inside = (f"{recipe.chosen(each)} AND {within(each.window)}" for each in feed.selections)
            tests["outside"] = f"NOT COALESCE({' OR '.join(inside)}, FALSE)"
        return tests

    def _lacks(self, feed: Feed) -> Sql:
        recipe, reads = self._recipe, self._recipe.needs.reads
        empty = (
            f"COALESCE({recipe.chosen(read.rows)}, FALSE) AND {reads[read]} IS NULL" for read in feed.cells
        )
        tests = {"empty": " OR ".join(empty)} if feed.cells else {}
        if feed.session and recipe.choice(feed.session.rows).table == feed.table:
            tests["sessionless"] = f"{reads[feed.session]} IS NULL"
        return tests

    def _unit(self, merge: Merge) -> str:
        return _shared(self.of_unit, "note", merge)


def _shared(columns: dict[str, Any], prefix: str, sql: str | Merge) -> str:
    """The alias of a column, which is added unless it is there."""
    alias = next((alias for alias, other in columns.items() if other == sql), f"{prefix}{len(columns)}")
    columns[alias] = sql
    return alias

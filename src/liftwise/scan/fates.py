"""What becomes of each row that a metric chooses, in SQL, and the counts that the ledger is made from."""

from datetime import timedelta

from liftwise.core.periods import Window
from liftwise.metrics.aggregates import Sql
from liftwise.scan.reading import Reader, microseconds
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import counting

FATES = ("counted", "untimed", "early", "repeated", "outside", "empty", "sessionless")
ZONES = microseconds(timedelta(hours=14))  # no clock is further than this from UTC
SAME_VISIT = microseconds(timedelta(minutes=30))


def within(window: Window | None) -> str:
    """Whether a row's `age`, the time since its unit's first exposure, is in the window."""
    if window is None:
        return "age >= 0"
    return f"age >= {microseconds(window.start)} AND age < {microseconds(window.end)}"


class Fates:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._recipe = reader, reader.recipe
        self.of_row: Sql = {}
        self.of_unit: Sql = {}
        self.of_cell: Sql = {}
        for feed, alias in self._recipe.feeds.items():
            self._follow(feed, alias)
        if self._recipe.names_events:
            self._note("misspelt", counting("misspelt AND age >= 0"))

    def _follow(self, feed: Feed, alias: str) -> None:
        recipe, tests = self._recipe, self._tests(feed)
        if not (tests or feed.table):
            return
        chosen = " OR ".join(map(recipe.chosen, feed.selections))
        if feed.table and (start := self._reader.covered_from(feed.table)) is not None:
            chosen = f"({chosen}) AND COALESCE(happened_at, {start}) >= {start}"
        elif not feed.table and recipe.joined:
            chosen = "age >= 0 AND logged_arm IS NOT NULL"  # the others are in the roster's own lines
        cases = " ".join(f"WHEN {test} THEN {FATES.index(fate)}" for fate, test in tests.items())
        self.of_row[alias] = f"CASE WHEN {chosen} THEN {f'CASE {cases} ELSE 0 END' if cases else 0} END"
        for fate in ["counted", *tests] if feed.table else tests:
            self._note(f"{alias}_{fate}", counting(f"{alias} = {FATES.index(fate)}"))
        if feed.table and feed.summed:
            self.of_cell[f"{alias}_some"] = counting(f"{alias}_counted > 0")
            self.of_cell[f"{alias}_odd"] = f"SUM({alias}_counted % 2)"
        if "early" in tests:
            self.of_cell[f"{alias}_had"] = counting(f"{alias}_early > 0")
            self._note(f"{alias}_last", f"MAX(CASE WHEN {alias} >= 0 THEN happened_at END)", "MAX")
            # How many more events came in the hours before the exposure than in the hours before those.
            surplus = f"CASE WHEN age >= {-ZONES - SAME_VISIT} THEN 1 ELSE -1 END"
            near = f"age < {-SAME_VISIT} AND age >= {-2 * ZONES - SAME_VISIT} AND {alias} >= 0"
            self._note(f"{alias}_onset", f"SUM(CASE WHEN {near} THEN {surplus} END)")

    def _tests(self, feed: Feed) -> Sql:
        """The fates that can befall a feed's rows, in the order in which they are tried."""
        recipe, log, tests = self._recipe, self._reader.log(feed.table), dict[str, str]()
        if feed.table and log.time:
            tests |= {"untimed": "age IS NULL", "early": "age < 0"}
        if log.id:
            tests["repeated"] = "nth > 1"
        if any(each.window for each in feed.selections):
            inside = (f"{recipe.chosen(each)} AND {within(each.window)}" for each in feed.selections)
            tests["outside"] = f"NOT COALESCE({' OR '.join(inside)}, FALSE)"
        if feed.cells:
            reads = recipe.needs.reads
            tests["empty"] = " OR ".join(
                f"{recipe.chosen(read.rows)} AND {reads[read]} IS NULL" for read in feed.cells
            )
        if feed.session and recipe.choice(feed.session.rows).table == feed.table:
            tests["sessionless"] = f"{recipe.needs.reads[feed.session]} IS NULL"
        return tests

    def _note(self, name: str, of_unit: str, across: str = "SUM") -> None:
        self.of_unit[name] = of_unit
        self.of_cell[name] = f"{across}({name})" if self._recipe.study.rows.unit else of_unit

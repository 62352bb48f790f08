"""The one query that takes a study from its tables to cells of sums, for any engine.

    scoped [-> units] -> placed [-> matched -> summed -> states] [-> capped] -> valued [-> centred] -> cells

A cell holds the units that share a test, arm, status, phase, segment and days. `enrolled` counts them all,
`active` those with rows to measure, and `lines` the units or rows that checks speak of. With a log of
events or orders these come from different cells, so units that did nothing are never joined to anything.
"""

from collections.abc import Iterable
from datetime import datetime

from sqlglot import exp, parse_one, select

from liftwise.metrics.aggregates import Sql
from liftwise.scan.reading import Reader, microseconds

# A unit's status.
KEPT, INCOMPLETE, CONFLICTED, OPEN = range(4)
MAX_CELLS = 3_000_000


def cells_query(reader: Reader, *, centred: bool = False) -> exp.Query:
    """With `centred`, values are summed about their arm's mean: slower, and exact however large that is."""
    return _Steps(reader).cells(centred)


def carry_over_query(reader: Reader, start: datetime) -> exp.Query:
    """For each test, how many units were in the previous version too, and how many of them in another arm."""
    test = ["test_name"] if reader.recipe.study.rows.test else []
    arms = (
        select(*test, f"MIN(CASE WHEN seen_at < {microseconds(start)} THEN arm END) AS arm_before")
        .select(f"MIN(CASE WHEN seen_at >= {microseconds(start)} THEN arm END) AS arm")
        .from_(reader.with_previous().subquery("scoped"))
        .where("unit_id IS NOT NULL")
        .group_by(*test, "unit_id")
    )
    return (
        select(*test, "COUNT(*) AS units", "COUNT(arm_before) AS carried")
        .select("COUNT(CASE WHEN arm <> arm_before THEN 1 END) AS changed")
        .from_(arms.subquery("units"))
        .where("arm IS NOT NULL")
        .group_by(*test)
    )


class _Steps:
    """Adds one named step after another. A method takes the name of a step and returns that of the next."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.recipe, self.study = reader, reader.recipe, reader.recipe.study
        self.steps: dict[str, exp.Query] = {}
        rows, scope = self.study.rows, self.study.scope
        self.test = ["test_name"] if rows.test else []
        self.unit = [*self.test, "unit_key"]
        self.segments = [f"by{number}" for number in range(len(self.study.by))]
        # Beyond its test, arm and segments, what tells one cell from another.
        self.places = [
            *(["status"] if rows.unit or rows.time or rows.count or self.study.visitors else []),
            *(["phase"] if scope.phases else []),
            *(["arrived"] if rows.time else []),
            *(["since"] if self.recipe.timeline else []),
        ]
        # Within a window a unit is counted only once it is complete, so its values never change.
        self.changing = self.recipe.joined and self.recipe.timeline and not scope.window
        # What checks need to know of a unit's events: how a unit sums it, and then how a cell does.
        self.notes: dict[str, tuple[str, str]] = {}
        if self.recipe.event_names:
            self.notes["misspelt"] = "COUNT(CASE WHEN misspelt THEN 1 END)", "SUM(misspelt)"
        if scope.window:
            self.notes["last_event"] = "MAX(happened_at)", "MAX(last_event)"

    def add(self, name: str, step: exp.Query) -> str:
        # Prefixed, so as not to hide a user's table of the same name.
        self.steps[f"lw_{name}"] = step
        return f"lw_{name}"

    def extend(self, name: str, step: str, columns: Sql) -> str:
        return self.add(name, _select(step, "*", *_named(columns))) if columns else step

    def cells(self, centred: bool) -> exp.Query:
        branches = self._branches(centred)
        # Typed, since PostgreSQL would take a bare NULL for text.
        blanks = {alias: "CAST(NULL AS DOUBLE)" for _, given in branches for alias in given}
        grouped = [self._grouped(step, blanks | given) for step, given in branches]
        cells = exp.union(*grouped, distinct=False, copy=False) if len(grouped) > 1 else grouped[0]
        # In a fixed order, since the last digit of a merge depends on it.
        order = [*self.test, "arm", *self.segments, *self.places, *(["till"] if self.changing else [])]
        query = _select(self.add("cells", cells), "*").order_by(*order).limit(MAX_CELLS + 1, copy=False)
        if self.study.events:
            query.join(self._unplaced(), join_type="cross", copy=False)
        for name, step in self.steps.items():
            query.with_(name, step, copy=False)
        return query

    def _unplaced(self) -> str:
        """One row, which every cell repeats: the events that no join can place."""
        since = self.study.scope.since
        no_id = "unit_id IS NULL" + (f" AND happened_at >= {microseconds(since)}" if since else "")
        count = f"COUNT(CASE WHEN happened_at IS NULL OR {no_id} THEN 1 END) AS unplaced"
        return self.add("unplaced", _select("lw_activity", count))

    def _branches(self, centred: bool) -> list[tuple[str, Sql]]:
        """The steps that are grouped into cells, and what is summed of each."""
        recipe, rows, visitors = self.recipe, self.study.rows, self.study.visitors
        scoped = self.add("scoped", self.reader.scoped())
        if rows.unit:
            placed = self._place("placed", self._units(scoped), self._unit_status())
        else:
            placed = self._place("placed", scoped, _row_status(rows.time, rows.count))
        units = "SUM(weight)" if rows.count else "COUNT(*)"
        roster = {"lines": f"SUM(CASE WHEN status = {INCOMPLETE} THEN row_count ELSE 1 END)"}
        roster = (roster if rows.unit else {"lines": "COUNT(*)"}) | ({} if visitors else {"enrolled": units})

        stages = recipe.all_stages
        values = _merged(stage.aggregate.of_unit(stage.alias) for stage in stages)
        valued = self.extend("valued", self._capped(self._states(placed)), values)
        if centred:
            arm = ", ".join([*self.test, "arm", *({"status"} & {*self.places})])
            valued = self.extend(
                "centred", valued, _merged(s.aggregate.centres(s.alias, arm) for s in stages)
            )
        measures = {"active": units} | _merged(s.aggregate.of_cell(s.alias, centred=centred) for s in stages)
        measures |= {name: of_cell for name, (_, of_cell) in self.notes.items()}
        measures |= self._faults() if rows.count else {"till": "till"} if self.changing else {}
        branches = [(valued, measures), (placed, roster)] if recipe.joined else [(valued, roster | measures)]
        if visitors:
            visits = self.add("visits", self.reader.visits())
            counts = {"enrolled": "SUM(weight)", "lines": f"COUNT(CASE WHEN status <> {KEPT} THEN 1 END)"}
            visits = self._place("visitors", visits, _row_status(rows.time, visitors.count))
            branches.append((visits, counts | self._faults()))
        return branches

    def _grouped(self, step: str, columns: Sql) -> exp.Select:
        keys = [*self.test, "arm", *self.places]
        query = _select(step, *keys, *self.segments, *_named(columns))
        keys += ["till"] if columns.get("till") == "till" else []
        if len(self.segments) < 2:
            return query.group_by(*keys, *self.segments, copy=False)
        # One set of cells a column, not a cell for every combination of segments.
        sets = ", ".join(f"({', '.join([*keys, segment])})" for segment in self.segments)
        return query.group_by(f"GROUPING SETS ({sets})", copy=False)

    def _units(self, scoped: str) -> str:
        """One row a unit. Rows that lack an arm, an id or a time make one more, which counts them."""
        timed, covariates = self.study.rows.time, self.recipe.needs.covariates.values()
        complete = "arm IS NOT NULL AND seen_at IS NOT NULL" if timed else "arm IS NOT NULL"
        keyed = self.extend("keyed", scoped, {"unit_key": f"CASE WHEN {complete} THEN unit_id END"})
        columns = {"arm": "MIN(arm)", "conflicted": "MIN(arm) <> MAX(arm)", "row_count": "COUNT(*)"}
        first, seen = self.reader.engine.first, exp.column("seen_at")
        firsts = [first(exp.column(name), seen).as_(name) for name in (*self.segments, *covariates) if timed]
        if timed:
            columns["seen_at"] = "MIN(seen_at)"
        else:
            columns |= {name: f"AVG({name})" for name in covariates}
            for name in self.segments:
                columns[name] = f"CASE WHEN MIN({name}) = MAX({name}) THEN MIN({name}) ELSE '(several)' END"
        if not self.recipe.joined:
            keyed = self._rank_sessions(keyed, "unit_key")
            columns |= self._read_sums()
        return self.add(
            "units", _select(keyed, *self.unit, *_named(columns), *firsts).group_by(*self.unit, copy=False)
        )

    def _unit_status(self) -> str:
        status = f"CASE WHEN unit_key IS NULL THEN {INCOMPLETE} WHEN conflicted THEN {CONFLICTED}"
        scope = self.study.scope
        if scope.window:
            # Until the end has passed, the data's last time stands for now: an export may be days old.
            if scope.until and scope.until <= self.reader.now:
                now = str(microseconds(scope.until))
            else:
                now = f"(SELECT MAX(ends) FROM {self.add('latest', self.reader.latest())})"
            status += f" WHEN seen_at + {microseconds(scope.window)} > {now} THEN {OPEN}"
        return f"{status} ELSE {KEPT} END"

    def _place(self, name: str, step: str, status: str) -> str:
        """Adds each unit's status, phase, first day, and the day from which the timeline counts it."""
        scope = self.study.scope
        starts = [microseconds(scope.instant(start)) for start in scope.phases]
        closes = f"seen_at + {microseconds(scope.window) - 1}" if scope.window else "seen_at"
        places = {"status": parse_one(status), "phase": parse_one(_phase(starts, 0))}
        places |= {"arrived": self._day("seen_at"), "since": self._day(closes)}
        columns = [places[place].as_(place) for place in self.places]
        return self.add(name, _select(step, "*", *columns)) if columns else step

    def _day(self, time: str) -> exp.Expr:
        return self.reader.engine.day(parse_one(time), self.study.scope.time_zone)

    def _states(self, placed: str) -> str:
        """Each active unit's sums; for a timeline, as they stood `since` one day and `till` another."""
        if not self.recipe.joined:
            return placed
        keys = [*self.unit, "arm", *self.segments, *self.recipe.needs.covariates.values(), *self.places]
        matched = self._rank_sessions(self._matched(placed, keys), "happened_at")
        totals = self._read_sums() | {name: of_unit for name, (of_unit, _) in self.notes.items()}
        summed = self.add("summed", _select(matched, *keys, *_named(totals)).group_by(*keys, copy=False))
        if not self.changing:
            return summed
        unit = f"PARTITION BY {', '.join(self.unit)} ORDER BY since"
        till = f"LEAD(since) OVER ({unit})"
        # Only a unit's last state is needed by segment; the others would multiply the cells.
        kept = {key: f"CASE WHEN {till} IS NULL THEN {key} ELSE '' END" for key in self.segments}
        running = {x: f"SUM({x}) OVER ({unit} ROWS UNBOUNDED PRECEDING)" for x in self._read_sums()}
        columns = {key: key for key in (*keys, *self.notes)} | kept | {"till": till} | running
        return self.add("states", _select(summed, *_named(columns)))

    def _matched(self, placed: str, keys: list[str]) -> str:
        """The events of each unit that is kept, from its first exposure or as far back as CUPED looks."""
        after = exp.condition("happened_at >= seen_at")
        if self.reader.by_date:
            after = exp.GTE(this=self._day("happened_at"), expression=exp.column("arrived"))
        columns = {key: parse_one(f"u.{key}") for key in keys} | {"happened_at": parse_one("happened_at")}
        columns["arrived"] = parse_one("CAST(NULL AS INT)")  # the roster has it, and it would multiply cells
        if self.changing:
            columns["since"] = self._day("GREATEST(happened_at, seen_at)")
        back = max((microseconds(read.before) for read in self.recipe.needs.reads if read.before), default=0)
        for read, alias in self.recipe.needs.reads.items():
            period = after
            if read.before:
                period = exp.and_(exp.not_(after), f"happened_at >= seen_at - {microseconds(read.before)}")
            columns[alias] = exp.case().when(period, alias) if back else exp.column(alias)
        if self.recipe.event_names:
            columns["misspelt"] = after.and_("misspelt")

        on = ["u.unit_key = a.unit_id", f"happened_at >= seen_at - {back}" if back else after]
        if window := self.study.scope.window:
            on.append(f"happened_at < seen_at + {microseconds(window)}")
        if not self.study.events:
            on += [*(f"u.{test} = a.{test}" for test in self.test), "has_arm OR happened_at < seen_at"]
        activity = self.add("activity", self.reader.activity())
        matched = _select(f"{activity} AS a", *(value.as_(alias) for alias, value in columns.items()))
        return self.add("matched", matched.join(f"{placed} AS u", on=exp.and_(*on)).where(f"status = {KEPT}"))

    def _rank_sessions(self, step: str, order: str) -> str:
        """Numbers the rows of each session, so that distinct sessions are a sum like any other."""
        ranks = {
            f"{x}_rank": f"ROW_NUMBER() OVER (PARTITION BY {', '.join([*self.unit, x])} ORDER BY {order})"
            for read, x in self.recipe.needs.reads.items()
            if read.per
        }
        return self.extend("ranked", step, ranks)

    def _read_sums(self) -> Sql:
        return {
            x: f"CAST(COUNT(CASE WHEN {x}_rank = 1 THEN {x} END) AS DOUBLE)" if read.per else f"SUM({x})"
            for read, x in self.recipe.needs.reads.items()
        } | {f"{x}_gross": f"SUM(ABS({x}))" for x in sorted(self.recipe.needs.gross)}

    def _faults(self) -> Sql:
        """For rows of totals: an example of each fault, and the largest count, which may be a subtotal."""
        return {"largest": "MAX(weight)"} | {
            f"fault{number}{suffix}": f"MIN(CASE WHEN {fault.condition} THEN {quoted} END)"
            for number, fault in enumerate(self.recipe.needs.faults)
            for suffix, quoted in (("", fault.value), ("_units", "weight"))
        }

    def _capped(self, step: str) -> str:
        if not self.recipe.needs.percentiles:
            return step
        kept = [f"status = {KEPT}" if "status" in self.places else "arm IS NOT NULL"]
        kept += ["till IS NULL"] if self.changing else []
        percentiles = {  # exact and interpolated, which is one definition on every engine
            alias: f"PERCENTILE_CONT({share!r}) WITHIN GROUP (ORDER BY NULLIF({value}, 0))"
            for (value, share), alias in self.recipe.needs.percentiles.items()
        }
        caps = _select(step, *self.test, *_named(percentiles)).where(*kept)
        limits = self.add("caps", caps.group_by(*self.test))
        how = "left" if self.test else "cross"
        return self.add("capped", _select(step, "*").join(limits, using=[*self.test], join_type=how))


def _select(step: str, *columns: str | exp.Expr) -> exp.Select:
    """Text is parsed in one go, which is quicker than a column at a time. Expression trees come after it."""
    texts = ", ".join(column for column in columns if isinstance(column, str))
    query = parse_one(f"SELECT {texts} FROM {step}", into=exp.Select)
    return query.select(*(column for column in columns if not isinstance(column, str)), copy=False)


def _merged(parts: Iterable[Sql]) -> Sql:
    return {alias: sql for part in parts for alias, sql in part.items()}


def _named(columns: Sql) -> list[str]:
    return [sql if sql == alias else f"{sql} AS {alias}" for alias, sql in columns.items()]


def _row_status(time: str | None, count: str | None) -> str:
    needed = ["arm", *(["seen_at"] if time else []), *(["weight"] if count else [])]
    return f"CASE WHEN {' OR '.join(f'{name} IS NULL' for name in needed)} THEN {INCOMPLETE} ELSE {KEPT} END"


def _phase(starts: list[int], first: int) -> str:
    """The number of the phase that `seen_at` falls in, by bisection."""
    if not starts:
        return str(first)
    half = len(starts) // 2
    earlier, later = _phase(starts[:half], first), _phase(starts[half + 1 :], first + half + 1)
    return f"CASE WHEN seen_at < {starts[half]} THEN {earlier} ELSE {later} END"

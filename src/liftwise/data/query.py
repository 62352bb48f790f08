"""The one query that takes a study from its tables to cells of sums, for any engine.

    scoped -> units -> placed [-> matched -> summed -> states] [-> capped] -> valued [-> centred] -> cells

A cell holds the units that share a test, arm, status, phase, segment and days. `enrolled` counts all of them,
and `active` those with rows to measure. The two come from different cells when the rows are a log of events or
of orders, so units that did nothing are never joined to anything.
"""

from datetime import UTC, datetime

from sqlglot import exp, parse_one, select

from liftwise.data.reading import Reader, microseconds
from liftwise.data.series import Series

# A unit's status.
KEPT, INCOMPLETE, CONFLICTED, OPEN = range(4)
MAX_CELLS = 3_000_000

Sums = dict[str, str]  # SQL by alias


def cells_query(reader: Reader, *, centred: bool = False, dialect: str | None = None) -> exp.Query:
    """With `centred`, values are summed about their arm's mean: slower, and exact however large that is."""
    return _Steps(reader, dialect or reader.engine.dialect).cells(centred)


def carry_over_query(reader: Reader, start: datetime) -> exp.Query:
    """For each test, how many units were in the previous version too, and how many of them in another arm."""
    test = ["test_name"] if reader.plan.study.rows.test else []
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
    """Adds one named step after another, each reading the one before."""

    def __init__(self, reader: Reader, dialect: str) -> None:
        self.dialect = dialect
        self.reader, self.plan, self.study = reader, reader.plan, reader.plan.study
        self.steps: dict[str, exp.Query] = {}
        self.test = ["test_name"] if self.study.rows.test else []
        self.segments = [f"by{number}" for number in range(len(self.study.by))]
        self.series = [series for stages in self.plan.series.values() for series in stages]
        rows = self.study.rows
        # Beyond its test, arm and segments, what tells one cell from another.
        self.places = [
            *(["status"] if rows.unit or rows.time or rows.count or self.study.visitors else []),
            *(["phase"] if self.study.scope.phases else []),
            *(["arrived"] if rows.time else []),
            *(["since"] if self.plan.timeline else []),
        ]
        self.changing = self.plan.joined and self.plan.timeline and not self.study.scope.window

    def add(self, name: str, step: exp.Query) -> str:
        # Prefixed so that a step can never hide a user's table of the same name.
        self.steps[f"lw_{name}"] = step
        return f"lw_{name}"

    def cells(self, centred: bool) -> exp.Query:
        rows, visitors = self.study.rows, self.study.visitors
        scoped = self.add("scoped", self.reader.scoped())
        if rows.unit:
            placed = self._place("placed", self._units(scoped), self._unit_status())
        else:
            placed = self._place("placed", scoped, _incomplete(rows.time, rows.count))
        roster = {"lines": "SUM(lines)" if rows.unit else "COUNT(*)"}
        if not visitors:
            roster["enrolled"] = "SUM(weight)" if rows.count else "COUNT(*)"

        valued = self._valued(self._capped(self._states(placed) if self.plan.joined else placed))
        sums = {"active": "SUM(weight)" if rows.count else "COUNT(*)", **self._sums(centred)}
        if self.changing:
            sums["till"] = "till"
        measured = self._centred(valued) if centred else valued
        branches = [(measured, sums), (placed, roster)] if self.plan.joined else [(measured, roster | sums)]
        if visitors:
            visits = self.add("visits", self.reader.visits())
            counts = {"enrolled": "SUM(weight)", "lines": f"COUNT(CASE WHEN status <> {KEPT} THEN 1 END)"}
            branches.append((self._place("visitors", visits, _incomplete(rows.time, visitors.count)), counts))

        aliases = dict.fromkeys(alias for _, given in branches for alias in given)
        grouped = [
            self._grouped(step, dict.fromkeys(aliases, "CAST(NULL AS DOUBLE)") | given)
            for step, given in branches
        ]
        query = exp.union(*grouped, distinct=False) if len(grouped) > 1 else grouped[0]
        query = select("*").from_(self.add("cells", query)).limit(MAX_CELLS + 1)
        for name, step in self.steps.items():
            query.with_(name, step, copy=False)
        return query

    def _grouped(self, step: str, sums: Sums) -> exp.Select:
        keys = [*self.test, "arm", *self.places]
        query = select(*keys, *self.segments, *_named(sums)).from_(step)
        keys += ["till"] if sums.get("till") == "till" else []
        if len(self.segments) < 2:
            return query.group_by(*keys, *self.segments)
        # One set of cells a column, not a cell for every combination of segments.
        sets = ", ".join(f"({', '.join([*keys, segment])})" for segment in self.segments)
        return query.group_by(f"GROUPING SETS ({sets})")

    def _units(self, scoped: str) -> str:
        """One row a unit. Rows that lack an arm, an id or a time make one more, which counts them."""
        timed = self.study.rows.time
        unit = f"CASE WHEN arm IS NOT NULL {'AND seen_at IS NOT NULL' if timed else ''} THEN unit_id END"
        sums = {"arm": "MIN(arm)", "other_arm": "MAX(arm)", "row_count": "COUNT(*)"}
        firsts = []
        if timed:
            sums["seen_at"] = "MIN(seen_at)"
            firsts = [
                self._first(name).as_(name) for name in (*self.segments, *self.plan.covariates.values())
            ]
        else:
            sums |= {
                s: f"CASE WHEN MIN({s}) = MAX({s}) THEN MIN({s}) ELSE '(several)' END" for s in self.segments
            }
            sums |= {name: f"AVG({name})" for name in self.plan.covariates.values()}
        keyed = self.add("keyed", select("*", f"{unit} AS unit_key").from_(scoped))
        if not self.plan.joined:
            keyed = self._once_per(keyed, "unit_key")
            sums |= self._read_sums()
        units = (
            select(*self.test, "unit_key", *_named(sums), *firsts)
            .from_(keyed)
            .group_by(*self.test, "unit_key")
        )
        return self.add("units", units)

    def _first(self, column: str) -> exp.Expr:
        """A column's value in a unit's first row; of several at one instant, the least."""
        is_label = column in self.segments
        if self.dialect == "postgres":
            order = f'{column} COLLATE "C"' if is_label else column
            return parse_one(f"(ARRAY_AGG({column} ORDER BY seen_at, {order}))[1]", dialect="postgres")
        if self.dialect not in ("duckdb", "spark"):
            return parse_one(f"MIN_BY({column}, seen_at)")
        tie = "" if is_label else f"{column} IS NULL AS is_empty,"
        return parse_one(f"MIN(STRUCT(seen_at AS seen, {tie} {column} AS own)).own")

    def _unit_status(self) -> str:
        status = f"CASE WHEN unit_key IS NULL THEN {INCOMPLETE} WHEN arm <> other_arm THEN {CONFLICTED}"
        scope = self.study.scope
        if scope.window:
            # Until the end has passed, the data's last time stands for now: an export may be days old.
            if scope.until and scope.until <= datetime.now(UTC):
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
        if self.study.rows.time:
            places |= {"arrived": self._day("seen_at"), "since": self._day(closes)}
        placed = select("*", *(exp.alias_(places[place], place) for place in self.places)).from_(step)
        if step == "lw_units":
            placed = placed.select("CASE WHEN unit_key IS NULL THEN row_count ELSE 1 END AS lines")
        return self.add(name, placed)

    def _day(self, time: str) -> exp.Expr:
        return self.reader.engine.day(parse_one(f"({time})"), self.study.scope.time_zone)

    def _states(self, placed: str) -> str:
        """Each active unit's sums; for a timeline, as they stood `since` one day and `till` another."""
        keys = [*self.test, "unit_key", "arm", *self.segments, *self.plan.covariates.values(), *self.places]
        matched = self._once_per(self._matched(placed, keys), "happened_at")
        summed = self.add("summed", select(*keys, *_named(self._read_sums())).from_(matched).group_by(*keys))
        if not self.changing:
            return summed
        unit = f"PARTITION BY {', '.join([*self.test, 'unit_key'])} ORDER BY since"
        till = f"LEAD(since) OVER ({unit})"
        # Only a unit's last state is needed by segment; the others would multiply the cells.
        kept = {key: f"CASE WHEN {till} IS NULL THEN {key} ELSE '' END" for key in self.segments}
        running = {x: f"SUM({x}) OVER ({unit} ROWS UNBOUNDED PRECEDING)" for x in self.plan.reads.values()}
        columns = {key: key for key in keys} | kept | {"till": till} | running
        return self.add("states", select(*_named(columns)).from_(summed))

    def _matched(self, placed: str, keys: list[str]) -> str:
        """The events of each unit that is kept, from its first exposure or from as far before as CUPED looks."""
        study = self.study
        back = max((microseconds(read.before) for read in self.plan.reads if read.before), default=0)
        # Units that arrived on different days can share a cell from here on: the roster has their arrivals.
        columns = {key: f"u.{key}" for key in keys} | {
            "arrived": "CAST(NULL AS INT)",
            "happened_at": "happened_at",
        }
        after = self._day("happened_at") >= exp.column("arrived", "u") if self.reader.by_date else None
        after = after or exp.condition("happened_at >= seen_at")
        values = []
        for read, alias in self.plan.reads.items():
            period = after
            if read.before:
                period = exp.and_(exp.not_(after), f"happened_at >= seen_at - {microseconds(read.before)}")
            values.append(exp.case().when(period, alias).as_(alias) if back else alias)
        on = ["u.unit_key = a.unit_id", f"happened_at >= seen_at - {back}" if back else after]
        if study.scope.window:
            on.append(f"happened_at < seen_at + {microseconds(study.scope.window)}")
        if not study.events:
            on += [*(f"u.{test} = a.{test}" for test in self.test), "has_arm OR happened_at < seen_at"]
        today = [self._day("GREATEST(happened_at, seen_at)").as_("since")] if self.changing else []
        if today:
            del columns["since"]
        matched = (
            select(*_named(columns), *values, *today)
            .from_(f"{self.add('activity', self.reader.activity())} AS a")
            .join(f"{placed} AS u", on=exp.and_(*on))
            .where(f"status = {KEPT}")
        )
        return self.add("matched", matched)

    def _once_per(self, step: str, order: str) -> str:
        """Marks the first row of each session, so that distinct sessions are a sum like any other."""
        marks = {
            f"{x}_rank": f"ROW_NUMBER() OVER (PARTITION BY {', '.join([*self.test, 'unit_key', x])} ORDER BY {order})"
            for read, x in self.plan.reads.items()
            if read.per
        }
        return self.add("ranked", select("*", *_named(marks)).from_(step)) if marks else step

    def _read_sums(self) -> Sums:
        return {
            x: f"CAST(COUNT(CASE WHEN {x}_rank = 1 THEN {x} END) AS DOUBLE)" if read.per else f"SUM({x})"
            for read, x in self.plan.reads.items()
        }

    def _capped(self, step: str) -> str:
        caps = {
            cap.name: f"PERCENTILE_CONT({cap.percentile!r}) WITHIN GROUP (ORDER BY NULLIF({cap.value}, 0))"
            for caps in self.plan.caps.values()
            for cap in caps
        }
        if not caps:
            return step
        kept = [f"status = {KEPT}" if "status" in self.places else "arm IS NOT NULL"]
        kept += ["till IS NULL"] if self.changing else []
        limits = self.add(
            "caps", select(*self.test, *_named(caps)).from_(step).where(*kept).group_by(*self.test)
        )
        capped = select("*").from_(step)
        if self.test:
            return self.add("capped", capped.join(limits, using=self.test, join_type="left"))
        return self.add("capped", capped.join(limits, join_type="cross"))

    def _valued(self, step: str) -> str:
        values = {}
        for series in self.series:
            counted = f"{' + '.join(series.values[: series.outcomes])} IS NOT NULL"
            if series.weight:
                counted = f"{series.weight} > 0"
            for i, value in enumerate(series.values):
                is_alone = len(series.values) == 1 and not series.weight
                values[f"{series.name}_v{i}"] = value if is_alone else f"CASE WHEN {counted} THEN {value} END"
        return self.add("valued", select("*", *_named(values)).from_(step))

    def _centred(self, step: str) -> str:
        arm = ", ".join([*self.test, "arm", *({"status"} & {*self.places})])
        centres = {
            f"{series.name}_c{i}": f"AVG({series.name}_v{i}) OVER (PARTITION BY {arm})"
            for series in self.series
            for i in range(len(series.values))
        }
        return self.add("centred", select("*", *_named(centres)).from_(step))

    def _sums(self, centred: bool) -> Sums:
        sums: Sums = {}
        for series in self.series:
            sums |= {f"{series.name}_{name}": sql for name, sql in _series_sums(series, centred).items()}
        for caps in self.plan.caps.values():
            sums |= {cap.name: f"MIN({cap.name})" for cap in caps}
            touched = " OR ".join(f"{cap.value} > {cap.name}" for cap in caps)
            sums[f"{caps[0].name}_touched"] = f"COUNT(CASE WHEN {touched} THEN 1 END)"
        for number, fault in enumerate(self.plan.faults):
            sums[f"fault{number}"] = f"MIN(CASE WHEN {fault.condition} THEN {fault.value} END)"
            sums[f"fault{number}_units"] = f"MIN(CASE WHEN {fault.condition} THEN weight END)"
        if self.study.rows.count:
            sums["largest"] = "MAX(weight)"
        return sums


def _series_sums(series: Series, centred: bool) -> Sums:
    name = series.name
    sums = {"n": f"SUM({series.weight})" if series.weight else f"COUNT({name}_v0)"}
    if series.units:
        sums["units"] = f"SUM({series.units})"
    if series.kind == "binary":
        return sums
    weight = f"{series.weight} * " if series.weight else ""
    gaps = [f"({name}_v{i} - {name}_c{i})" if centred else f"{name}_v{i}" for i in range(len(series.values))]
    for i, gap in enumerate(gaps):
        sums |= {
            f"sum{i}": f"SUM({weight}{gap})",
            f"min{i}": f"MIN({name}_v{i})",
            f"max{i}": f"MAX({name}_v{i})",
        }
        if centred:
            sums[f"centre{i}"] = f"MIN({name}_c{i})"
    sums |= {f"square{i}{j}": f"SUM({weight}{gaps[i]} * {gaps[j]})" for i, j in series.pairs}
    for (i, j), within in series.within.items():
        sums[f"within{i}{j}"] = f"SUM(CASE WHEN {series.weight} > 0 THEN {within} END)"
    return sums


def _named(columns: Sums) -> list[str]:
    return [sql if sql == alias else f"{sql} AS {alias}" for alias, sql in columns.items()]


def _incomplete(time: str | None, count: str | None) -> str:
    """The status of a row that is not part of a larger unit."""
    needed = ["arm", *(["seen_at"] if time else []), *(["weight"] if count else [])]
    return f"CASE WHEN {' OR '.join(f'{name} IS NULL' for name in needed)} THEN {INCOMPLETE} ELSE {KEPT} END"


def _phase(starts: list[int], first: int) -> str:
    """The number of the phase that `seen_at` falls in, by bisection."""
    if not starts:
        return str(first)
    half = len(starts) // 2
    earlier, later = _phase(starts[:half], first), _phase(starts[half + 1 :], first + half + 1)
    return f"CASE WHEN seen_at < {starts[half]} THEN {earlier} ELSE {later} END"

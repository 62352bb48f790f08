"""The steps that say who is in the test: one row a unit, with its arm, status, phase and days."""

from sqlglot import exp, parse_one

from liftwise.metrics.aggregates import Sql
from liftwise.scan.fates import Fates
from liftwise.scan.joining import rank_ids, read_sums
from liftwise.scan.steps import CONFLICTED, INCOMPLETE, KEPT, LATE, Steps, alike, grouped, named, pick
from liftwise.sources.fragments import micros


def placed_rows(steps: Steps, fates: Fates) -> str:
    rows, scoped = steps.study.rows, steps.add("scoped", steps.reader.scoped())
    if not rows.unit:
        return place(steps, "placed", scoped, rows.count)
    statuses = f"WHEN unit_key IS NULL THEN {INCOMPLETE} WHEN rival IS NOT NULL THEN {CONFLICTED}"
    return _place(steps, "placed", _units(steps, scoped, fates), statuses)


def place(steps: Steps, name: str, step: str, count: str | None) -> str:
    """For rows that have no ids."""
    needed = ["arm", *(["seen_at"] if steps.study.rows.time else []), *(["weight"] if count else [])]
    return _place(
        steps, name, step, f"WHEN {' OR '.join(f'{each} IS NULL' for each in needed)} THEN {INCOMPLETE}"
    )


def _units(steps: Steps, scoped: str, fates: Fates) -> str:
    """Rows that lack an arm, an id or a time make one more unit, which counts them.

    A unit whose own arm cannot be told has the least of its arms as `arm`, and the greatest as `rival`.
    """
    recipe, timed = steps.recipe, steps.study.rows.time
    complete = "arm IS NOT NULL AND seen_at IS NOT NULL" if timed else "arm IS NOT NULL"
    rows = steps.extend("keyed", scoped, {"unit_key": f"CASE WHEN {complete} THEN unit_id END"})
    columns = {"row_count": "COUNT(*)"} | _arms("arm")
    if not recipe.joined:
        rows = rank_ids(steps, rows, "unit_key")
        columns |= grouped(read_sums(steps) | fates.of_unit)
    if timed:
        first_seen = _by_joining if steps.profile.keeps_steps else _by_window
        columns |= {"last_at": "MAX(seen_at)"} if recipe.presumes_one_time else {}
        return first_seen(steps, rows, columns | {"seen_at": "MIN(seen_at)"})
    for column, z in recipe.known.items():
        columns[z] = f"{'MIN' if column in recipe.labels else 'AVG'}({z})"
    for name in steps.segments:
        columns[name] = f"CASE WHEN MIN({name}) = MAX({name}) THEN MIN({name}) ELSE '(several)' END"
    return _by_unit(steps, rows, columns)


def _by_window(steps: Steps, rows: str, columns: Sql) -> str:
    """Each unit as its first row shows it. This reads the rows once, as a warehouse would not keep them."""
    unit = ", ".join(steps.unit)
    rows = steps.extend("timed_rows", rows, {"first_at": f"MIN(seen_at) OVER (PARTITION BY {unit})"})
    first = "CASE WHEN seen_at = first_at OR first_at IS NULL THEN {} END".format
    columns |= {name: f"MIN({first(name)})" for name in _described(steps)}
    if not steps.study.visitors:  # a first order says nothing of the first arm seen
        columns |= _arms(first("arm")) | {"moved": "NULLIF(MAX(arm), MIN(arm))"}
    return _by_unit(steps, rows, columns)


def _by_joining(steps: Steps, rows: str, columns: Sql) -> str:
    """The same, twice as fast in DuckDB: only the few units with several arms are looked at again."""
    columns |= {name: f"STRUCT_EXTRACT_AT(MIN(ROW(seen_at, {name})), 2)" for name in _described(steps)}
    units = _by_unit(steps, rows, columns)
    if steps.study.visitors:
        return units
    unit, same = [f"k.{key}" for key in steps.unit], alike("k", "u", steps.unit)
    moved = pick("lw_keyed AS k", *unit, *named(_arms("k.arm"))).where("u.rival IS NOT NULL").group_by(*unit)
    moved = moved.join(f"{units} AS u", on=f"{same} AND k.seen_at = u.seen_at")
    kept = {name: f"u.{name}" for name in (*steps.unit, *columns)}
    kept |= {"arm": "COALESCE(k.arm, u.arm)", "rival": "k.rival", "moved": "k.arm"}
    settled = pick(f"{units} AS u", *named(kept))
    return steps.add("settled", settled.join(f"{steps.add('moved', moved)} AS k", on=same, join_type="left"))


def _arms(arm: str) -> Sql:
    return {"arm": f"MIN({arm})", "rival": f"NULLIF(MAX({arm}), MIN({arm}))"}


def _described(steps: Steps) -> list[str]:
    return [*steps.segments, *steps.recipe.known.values()]


def _by_unit(steps: Steps, rows: str, columns: Sql) -> str:
    return steps.add("units", pick(rows, *steps.unit, *named(columns)).group_by(*steps.unit, copy=False))


def _place(steps: Steps, name: str, step: str, statuses: str) -> str:
    """Adds each unit's status, phase and first day, and the days on which its windows closed."""
    scope = steps.study.scope
    if closes := scope.after(scope.enrol_until):
        statuses += f" WHEN seen_at >= {micros(closes)} THEN {LATE}"
    starts = [micros(scope.instant(start)) for start in scope.phases]
    places = {"status": parse_one(f"CASE {statuses} ELSE {KEPT} END"), "phase": parse_one(_phase(starts, 0))}
    places |= {"arrived": steps.day("seen_at"), "since": steps.day("seen_at")}
    for alias, (wait, reach) in steps.gates.columns.items():
        places[alias] = exp.case().when(f"seen_at <= {reach - wait}", steps.day(f"seen_at + {wait - 1}"))
    columns = [places[place].as_(place) for place in steps.places if place in places]
    if steps.study.rows.unit and name != "placed":
        columns.append(parse_one("CAST(NULL AS TEXT) AS rival"))
    return steps.add(name, pick(step, "*", *columns)) if columns else step


def _phase(starts: list[int], first: int) -> str:
    """The number of the phase that `seen_at` falls in, by bisection."""
    if not starts:
        return str(first)
    half = len(starts) // 2
    earlier, later = _phase(starts[:half], first), _phase(starts[half + 1 :], first + half + 1)
    return f"CASE WHEN seen_at < {starts[half]} THEN {earlier} ELSE {later} END"

"""The one query that takes a study from its tables to cells of sums, for any engine.

    scoped [-> units] -> placed [-> matched -> summed -> states] [-> capped] -> valued [-> centred] -> cells

A cell holds the units that share a test, arm, status, phase, segment and days. `enrolled` counts them all,
`active` those with rows to measure, and `lines` the rows that they came from. With a log of events or
orders these come from different cells, so units that did nothing are never joined to anything.
A quantile has further cells, each with the `tally` of one bucket.
"""

from collections.abc import Iterator
from datetime import datetime

from sqlglot import exp, select

from liftwise.metrics.aggregates import Sql
from liftwise.scan.fates import Fates
from liftwise.scan.joining import Joining
from liftwise.scan.ranking import histograms
from liftwise.scan.reading import Reader
from liftwise.scan.roster import place, placed_rows
from liftwise.scan.steps import Branch, Steps, counting, merged, named, pick
from liftwise.sources.backends.profile import Profile
from liftwise.sources.fragments import micros

MAX_CELLS = 3_000_000

_KEYS = ("till", "heard", "bucket")  # which only some branches have


def cells_query(reader: Reader, *, centred: bool = False, profile: Profile | None = None) -> exp.Query:
    """With `centred`, values are summed about their arm's mean: slower, and exact however large that is."""
    steps = Steps(reader, profile or reader.engine.profile)
    branches = [*_branches(steps, centred)]
    # Typed, since PostgreSQL would take a bare NULL for text.
    blanks = {alias: "CAST(NULL AS DOUBLE)" for _, own in branches for alias in own if alias != "since"}
    grouped = [_grouped(steps, step, blanks | given) for step, given in branches]
    cells = exp.union(*grouped, distinct=False, copy=False) if len(grouped) > 1 else grouped[0]
    # In a fixed order, since the last digit of a merge depends on it.
    order = [*steps.test, "arm", *steps.segments, *steps.places, *(key for key in _KEYS if key in blanks)]
    return steps.finish(
        pick(steps.add("cells", cells), "*").order_by(*order).limit(MAX_CELLS + 1, copy=False)
    )


def carry_over_query(reader: Reader, start: datetime) -> exp.Query:
    """For each test, how many units were in the previous version too, and how many of them in another arm."""
    test = ["test_name"] if reader.recipe.study.rows.test else []
    arms = (
        select(*test, f"MIN(CASE WHEN seen_at < {micros(start)} THEN arm END) AS arm_before")
        .select(f"MIN(CASE WHEN seen_at >= {micros(start)} THEN arm END) AS arm")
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


def _branches(steps: Steps, centred: bool) -> Iterator[Branch]:
    recipe, rows, visitors, fates = steps.recipe, steps.study.rows, steps.study.visitors, Fates(steps.reader)
    placed = states = placed_rows(steps, fates)
    if recipe.joined:
        states = Joining(steps, fates).states(placed)
    elif rows.running:
        states = _superseded(steps, placed)
    valued = _valued(steps, states, centred)
    sums = {
        metric: merged(stage.aggregate.of_cell(stage.alias, centred=centred) for stage in stages)
        for metric, stages in recipe.stages.items()
    }
    measures = {"active": "SUM(weight)" if rows.count else "COUNT(*)"} | (
        {} if recipe.joined else _roster(steps)
    )
    for number, (metric, x) in enumerate(recipe.once.items()):
        day = exp.Coalesce(this=steps.day(f"{x}_from"), expressions=[exp.column("since")]).as_(f"day{number}")
        dated = steps.add(
            f"dated{number}", pick(valued, "*", day).where("till IS NULL" if steps.changing else None)
        )
        if steps.changing or number:
            yield dated, sums.pop(metric) | {"since": f"day{number}"}
        else:  # no other metric has a use for `since`
            valued, measures["since"] = dated, f"day{number}"
    measures |= merged(sums.values()) | (_faults(steps) if rows.count else {})
    # Where an empty cell is a no, a file that also writes 0 may mean something else by it.
    for number, x in enumerate(recipe.empty_is_zero.values()):
        measures |= {f"blank{number}": f"COUNT(*) - COUNT({x})", f"zero{number}": counting(f"{x} = 0")}
    measures |= {"till": "till"} if steps.changing or rows.running else {}

    # With states, the ledger's counts go apart, so that they are not sorted with each unit's days.
    noted, notes = "lw_summed" if steps.changing else valued, fates.of_cell
    if "first_event" in fates.of_unit:
        noted = steps.add("heard", pick(noted, "*", steps.day("first_event").as_("heard")))
        notes = notes | {"heard": "heard"}
    if steps.changing:
        yield from [(valued, measures), *([(noted, notes)] if notes else [])]
    else:
        yield noted, measures | notes
    if recipe.joined:
        yield placed, _roster(steps)
    yield from histograms(steps, states)
    if visitors:
        visits = place(steps, "visitors", steps.add("visits", steps.reader.visits()), visitors.count)
        yield visits, {"enrolled": "SUM(weight)", "visitor_lines": "COUNT(*)"} | _faults(steps)


def _roster(steps: Steps) -> Sql:
    """What is counted of everyone, whether or not they did anything."""
    rows, visitors = steps.study.rows, steps.study.visitors
    counts = {"lines": "SUM(row_count)" if rows.unit else "COUNT(*)"}
    if not visitors:
        counts["enrolled"] = "SUM(weight)" if rows.count else "COUNT(*)"
    if rows.unit:
        counts |= {"members": "COUNT(*)", "odd": "SUM(row_count % 2)"}
    if rows.unit and rows.time and not visitors:
        counts["moved"] = "COUNT(moved)"
    if rows.time and steps.recipe.joined:
        counts["rounded"] = counting("seen_at % 1800000000 = 0")  # as midnight is, in every zone
    if steps.recipe.presumes_one_time:
        counts["returned"] = counting("last_at > seen_at")
    if steps.reader.watched:
        counts["watched"] = counting("watched")
    return counts


def _valued(steps: Steps, states: str, centred: bool) -> str:
    """Adds each unit's values for every metric, as measured and after each adjustment."""
    recipe, stages = steps.recipe, steps.recipe.all_stages
    levels = {}
    for (column, level), alias in recipe.needs.covariates.items():
        if level is not None:
            number = recipe.needs.levels[column].index(level)
            levels[alias] = f"CASE WHEN {recipe.labels[column]} = {number} THEN 1e0 ELSE 0e0 END"
    values = merged(stage.aggregate.of_unit(stage.alias) for stage in stages)
    valued = steps.extend("valued", _capped(steps, steps.extend("levels", states, levels)), values)
    arm = ", ".join([*steps.test, "arm", *({"status"} & {*steps.places})])
    centres = merged(stage.aggregate.centres(stage.alias, arm) for stage in stages if centred)
    return steps.extend("centred", valued, centres)


def _grouped(steps: Steps, step: str, columns: Sql) -> exp.Select:
    """A branch may give another column in the place of a key."""
    own = {key: columns.get(key, key) for key in (*steps.test, "arm", *steps.places)}
    keys, segments = [*own.values(), *(key for key in _KEYS if columns.get(key) == key)], steps.segments
    query = pick(step, *segments, *named(own | columns))
    if len(segments) < 2:
        return query.group_by(*keys, *segments, copy=False)
    # One set of cells a column, not a cell for every combination of segments.
    sets = ", ".join(f"({', '.join([*keys, segment])})" for segment in segments)
    return query.group_by(f"GROUPING SETS ({sets})", copy=False)


def _superseded(steps: Steps, placed: str) -> str:
    """A row of running totals holds `till` the day of the next."""
    series = ", ".join([*steps.test, "arm", "status", *steps.segments])
    order = f"OVER (PARTITION BY {series} ORDER BY seen_at)"
    later = f"CASE WHEN LEAD(seen_at) {order} > seen_at THEN LEAD(since) {order} END"
    till = f"MAX(next_day) OVER (PARTITION BY {series}, seen_at)"  # rows of one time go together
    return steps.extend("states", steps.extend("followed", placed, {"next_day": later}), {"till": till})


def _faults(steps: Steps) -> Sql:
    """For rows of totals: an example of each fault, and the largest count, which may be a subtotal."""
    return {"largest": "MAX(weight)"} | {
        f"fault{number}{suffix}": f"MIN(CASE WHEN {fault.condition} THEN {quoted} END)"
        for number, fault in enumerate(steps.recipe.needs.faults)
        for suffix, quoted in (("", fault.value), ("_units", "weight"))
    }


def _capped(steps: Steps, step: str) -> str:
    percentiles = {  # exact and interpolated, which is one definition on every engine
        alias: f"PERCENTILE_CONT({share!r}) WITHIN GROUP "
        f"(ORDER BY CASE WHEN {' AND '.join(steps.closed(metric))} THEN NULLIF({value}, 0) END)"
        for (value, share, metric), alias in steps.recipe.needs.percentiles.items()
    }
    if not percentiles:
        return step
    caps = pick(step, *steps.test, *named(percentiles)).where("till IS NULL" if steps.changing else None)
    limits, how = steps.add("caps", caps.group_by(*steps.test)), "left" if steps.test else "cross"
    return steps.add("capped", pick(step, "*").join(limits, using=[*steps.test], join_type=how))

"""The steps of a funnel: each is reached by a unit's first such event no sooner than the step before."""

from sqlglot import exp

from liftwise.metrics.aggregates import Read
from liftwise.scan.steps import Steps, alike, pick
from liftwise.sources.fragments import sql


def with_funnels(steps: Steps, states: str, events: str) -> str:
    """Beside each state, whether its unit had reached each step, and when it did."""
    reads = {read: x for read, x in steps.recipe.needs.reads.items() if read.how == "step"}
    paths: dict[Read | None, list[str]] = {None: []}
    for read, x in reads.items():
        paths[read] = [*paths[read.after], x]
        steps.add(f"{x}_step", _reached(steps, events, read, paths[read]))

    query, known = pick(f"{states} AS s", "s.*"), set[str]()
    for last in [read for read in reads if all(other.after != read for other in reads)]:
        step = f"lw_{reads[last]}_step"
        query.join(step, on=alike("s", step, steps.unit), join_type="left", copy=False)
        for x in sorted({*paths[last]} - known):  # funnels may begin alike
            moment = f"{step}.{x}_from"
            taken = exp.condition(f"{moment} IS NOT NULL")
            if steps.changing:
                taken = taken.and_(sql("till IS NULL OR day <= since", day=steps.day(moment)))
            query.select(sql("CASE WHEN x THEN 1e0 ELSE 0e0 END", x=taken).as_(x), copy=False)
            query.select(f"{moment} AS {x}_from", copy=False)
            known.add(x)
    return steps.add("funnels", query) if reads else states


def _reached(steps: Steps, events: str, read: Read, path: list[str]) -> exp.Select:
    """It carries the steps before, so that no engine works those out twice."""
    *before, x = path
    rows = steps.add(f"{x}_rows", pick(events, *steps.unit, "seen_at + age AS moment").where(f"{x} > 0"))
    if read.after is None:
        return pick(rows, *steps.unit, f"MIN(moment) AS {x}_from").group_by(*steps.unit)
    follows = ">" if read.after.rows == read.rows else ">="  # one event is not two steps
    first = f"MIN(CASE WHEN moment {follows} {before[-1]}_from THEN moment END) AS {x}_from"
    kept = [f"p.{key}" for key in (*steps.unit, *(f"{step}_from" for step in before))]
    reached = pick(f"lw_{before[-1]}_step AS p", *kept, first).group_by(*kept)
    return reached.join(f"{rows} AS e", on=alike("e", "p", steps.unit), join_type="left")

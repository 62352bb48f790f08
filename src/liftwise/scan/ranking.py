"""The steps of a quantile: values counted in buckets, and the bucket in which each arm's quantile lies."""

from collections.abc import Iterator

from liftwise.inference.histograms import bucket
from liftwise.metrics.aggregates import Read, Sql
from liftwise.scan.steps import NO_DAY, Branch, Steps, alike, named, pick


def with_thresholds(steps: Steps, step: str) -> str:
    """Beside each row, its bucket and the one that holds its arm's quantile."""
    ranked, arm = [*_ranked_rows(steps)], [*steps.test, "arm"]
    step = steps.extend("bucketed", step, {f"{x}_bucket": bucket(x) for _, _, x in ranked})
    if ranked and steps.recipe.timeline:
        step = steps.add("timed", pick(step, "*", steps.day("seen_at + age").as_("row_day")))
    query, over = pick(f"{step} AS e", "e.*"), f"PARTITION BY {', '.join(arm)}"
    for metric, read, x in ranked:
        keys = _keys_by_day(steps, metric, "row_day")
        own = [value for value in keys.values() if value.isidentifier()]
        sums = {
            "bucket": f"{x}_bucket",
            "n": "COUNT(*)",
            "least_value": f"MIN({x})",
            "most_value": f"MAX({x})",
        }
        daily = pick(step, *named(keys | sums)).where(f"{x} IS NOT NULL", *steps.closed(metric))
        daily = daily.group_by(*own, f"{x}_bucket")
        counts = pick(steps.add(f"{x}_daily", daily), *arm, "bucket", "SUM(n) AS tally").group_by(
            *arm, "bucket"
        )
        shares = {
            "below": f"SUM(tally) OVER ({over} ORDER BY bucket ROWS UNBOUNDED PRECEDING)",
            "everything": f"SUM(tally) OVER ({over})",
        }
        running = steps.extend(f"{x}_running", steps.add(f"{x}_counts", counts), shares)
        found = pick(running, *arm, f"MIN(bucket) AS {x}_at").where(f"below >= {read.level:e} * everything")
        threshold = steps.add(f"{x}_threshold", found.group_by(*arm))
        query = query.select(f"{x}_at").join(threshold, on=alike("e", threshold, arm), join_type="left")
    return steps.add("compared", query) if ranked else step


def histograms(steps: Steps, states: str) -> Iterator[Branch]:
    """Buckets are counted once by day and once by segment, since both at once would be too many.

    A value enters its bucket on the day `since`. One that a later state replaces leaves it again.
    """
    of_rows = {x for _, _, x in _ranked_rows(steps)}
    for value, metric in steps.recipe.ranked.items():
        gate, number = steps.gates.of.get(metric), steps.recipe.histogram(metric)
        is_state = steps.changing and value not in of_rows
        step, own = ("lw_bucketed", f"{value}_bucket") if value in of_rows else (states, bucket(f"({value})"))
        by_day, last = _keys_by_day(steps, metric, "since"), ["till IS NULL"] if is_state else []
        parts = {}
        if value in of_rows:
            yield f"lw_{value}_daily", _sums(number, "SUM(n)", "least_value", "most_value")
        else:
            parts["day"] = number, by_day, "COUNT(*)", last if gate else []
        if is_state and not gate:
            parts["left"] = number, by_day | {"since": "till"}, "-COUNT(*)", ["till IS NOT NULL"]
        if steps.segments:
            parts["segment"] = number + 1, _keys(steps) | ({gate: "0"} if gate else {}), "COUNT(*)", last
        for name, (histogram, keys, tally, conditions) in parts.items():
            taken = pick(step, *named(keys | {"ranked": value, "bucket": own}))
            taken = taken.where(f"({value}) IS NOT NULL", *steps.closed(metric), *conditions)
            yield steps.add(f"histogram{number}_{name}", taken), _sums(histogram, tally, "ranked", "ranked")


def _ranked_rows(steps: Steps) -> Iterator[tuple[str, Read, str]]:
    """Each read whose rows are ranked, with a metric that asks for it and its alias."""
    metrics = {stages[0].aggregate.ranked: name for name, stages in steps.recipe.stages.items()}
    return ((metrics[x], read, x) for read, x in steps.recipe.needs.reads.items() if read.how == "below")


def _keys(steps: Steps) -> Sql:
    """A cell's keys, with no days."""
    days = ("arrived", "since", *steps.gates.columns)
    return {
        key: NO_DAY if key in days else key for key in (*steps.test, "arm", *steps.segments, *steps.places)
    }


def _keys_by_day(steps: Steps, metric: str, since: str) -> Sql:
    """With no segments, and only the day from which the metric counts a value."""
    gate = steps.gates.of.get(metric)
    day = {gate: gate} if gate else {"since": since} if steps.recipe.timeline else {}
    return _keys(steps) | dict.fromkeys(steps.segments, "''") | day


def _sums(histogram: int, tally: str, least: str, most: str) -> Sql:
    ends = {"low": f"MIN({least})", "high": f"MAX({most})"}
    return {"histogram": str(histogram), "bucket": "bucket", "tally": tally} | ends

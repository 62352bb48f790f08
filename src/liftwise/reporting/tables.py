"""Every table of a result, described once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from liftwise.core import formats
from liftwise.core.wording import counted
from liftwise.reporting.blocks import Column, Record, Table
from liftwise.reporting.columns import Columns, chance_best, estimate
from liftwise.reporting.records import (
    challengers,
    focus,
    kind_of,
    label,
    name_of,
    named,
    primary,
    ruled_out,
    units_in,
)

ACTIONS = {
    "ship": "ship",
    "keep_control": "keep control",
    "continue": "keep testing",
    "inconclusive": "inconclusive",
    "invalid": "invalid",
}


def results(metric: Record) -> Table:
    of = Columns(metric, metric["arms"])
    last = of.guardrail() if metric["role"] == "guardrail" else of.chance_best()
    return Table([of.names(), of.units(), *of.successes(), of.mean(), of.change(), of.chance_to_beat(), last])


def counts(metric: Record) -> Table:
    of = Columns(metric, metric["arms"])
    return Table([of.names(), of.units(), *of.successes(), of.observed()], metric["name"]).bare()


def arms(record: Record, metric: Record) -> Table:
    """What the scorecard does not say of each arm."""
    of = Columns(metric, metric["arms"])
    columns = [of.choices(ruled_out(record)), of.units(), *of.successes(), of.mean(), of.chance_best()]
    return Table(columns if ruled_out(record) else [*columns, of.expected_loss()], metric["name"])


def steps(metric: Record) -> Table:
    """A funnel: how many of each arm's units got how far."""
    rows = [(step["name"], arm) for step in metric["steps"] for arm in step["arms"]]

    def column(heading: str, key: str, write: Callable[[float | None], str], meaning: str = "") -> Column:
        cells = ["" if arm[key] is None else write(arm[key]) for _, arm in rows]
        return Column(heading, cells, meaning=meaning)

    onward = "of those at the step before. An arm can change who those are, so a gap may not be its effect."
    columns = [
        Column("Step", [name for name, _ in rows], words=True),
        Column("Arm", [arm["arm"] for _, arm in rows], words=True),
        column("Reached it", "reached", formats.count),
        column("Of all units", "rate", formats.percent, "a fair comparison, since those were randomised."),
        column("Step to step (not causal)", "of_previous", formats.percent, onward),
    ]
    return Table(columns, f"{metric['name']} step by step")


def money(record: Record, metric: Record) -> Table:
    of, currency = Columns(metric, metric["arms"]), record["stakes"]["currency"]
    return Table([of.choices(ruled_out(record)), of.forecast(currency), of.impact(currency)])


def risk(record: Record, metric: Record) -> Table:
    """What each choice could cost. Before the end, the verdict rests on the last two columns."""
    of = Columns(metric, metric["arms"])
    columns = [of.status(), of.chance_wrong(), of.loss_if_wrong(), of.expected_loss()]
    if record["rule"]["mode"] == "sequential":
        columns += [of.loss_bound(), of.safe_range()]
    return Table([of.choices(ruled_out(record)), *columns], "The risk of choosing each arm")


def statistics(metric: Record) -> Table:
    of = Columns(metric, metric["arms"])
    cells = [_prior(arm.get("prior")) for arm in metric["arms"]]
    priors = Column("Prior", cells, words=True, meaning="what was believed before the test.")
    columns = [of.names(), of.observed(), of.difference(), of.mean_lift(), of.expected_loss(), priors]
    return Table(columns, "More figures")


def _prior(prior: Record | None) -> str:
    if not prior:
        return formats.UNKNOWN
    values = [f"{k}={formats.number(v)}" for k, v in prior.items() if isinstance(v, int | float)]
    return f"{prior['family']} ({', '.join(values)})" if values else str(prior["family"])


def adjustments(metric: Record) -> Table:
    """The change as it stood before each adjustment, and after them all."""
    before = ((f"before {s['name'].replace('cuped', 'CUPED')}", s["arms"]) for s in metric["adjustments"])
    stages = [*before, ("as reported", metric["arms"])]
    names, of = _stack(metric, "Stage", stages)
    return Table([*names, of.change(), of.chance_to_beat()], "What the adjustments changed")


def segments(metric: Record, by: str, group: Sequence[Record]) -> Table:
    names, of = _stack(metric, by, [(label(segment["segment"]), segment["arms"]) for segment in group])
    own, title = of.change(), f"{metric['name']} by {by}"
    sizes = [
        formats.count(next(arm["units"] for arm in segment["arms"] if arm["arm"] == metric["control"]))
        for segment in group
        for _ in challengers(metric, segment["arms"])
    ]
    theirs = "Control's units" if metric["has_control"] else "Baseline's units"
    names += [Column(theirs, sizes), replace(of.own_units(), meaning="")]
    if any(arm.get("pooled_lift") is not None for arm in of.arms):
        own = replace(own, label="Own lift", meaning="from that segment's data alone.")
        if any(arm["stands_out"] for arm in of.arms):
            return Table([*names, own, _minor(of.pooled_lift()), of.stands_out()], title)
        return Table([*names, of.pooled_lift(), _minor(own)], title)
    return Table([*names, own, of.chance_to_beat()], title)


def _minor(column: Column) -> Column:
    return replace(column, interval=column.interval and replace(column.interval, minor=True))


def _stack(
    metric: Record, heading: str, groups: Sequence[tuple[str, Sequence[Record]]]
) -> tuple[list[Column], Columns]:
    """One row for each challenger of each group: the columns that name the rows, and the rest on offer."""
    rows = [(name, arm) for name, arms in groups for arm in challengers(metric, arms)]
    of = Columns(metric, [arm for _, arm in rows])
    names = [Column(heading, [name for name, _ in rows], words=True)]
    return [*names, of.names()] if len(metric["arms"]) > 2 else names, of


def timeline(record: Record, metric: Record, *, rows: int) -> Table:
    """One challenger on at most `rows` evenly spaced days, the first and the last among them."""
    days, name = metric["timeline"], focus(record, metric)["arm"]
    if len(days) > rows:
        days = [days[round(row * (len(days) - 1) / (rows - 1))] for row in range(rows)]
    of = Columns(metric, [next(arm for arm in day["arms"] if arm["arm"] == name) for day in days])
    columns = [Column("Day", [day["day"] for day in days], words=True)]
    columns += [of.own_units(), of.change(), of.chance_best()]
    if any(day.get("action") for day in days):
        columns.append(Column("Verdict", [ACTIONS[day["action"]] for day in days], words=True))
    zone = f", by days in {record['time_zone']}" if record.get("time_zone") else ""
    return Table(columns, f'{metric["name"]} over time: "{name}" against "{metric["control"]}"{zone}')


def waiting(options: Sequence[Record], currency: str | None) -> Table:
    def column(heading: str, field: str, meaning: str = "") -> Column:
        cells = [formats.money(option[field], currency, signed=field == "net") for option in options]
        return Column(heading, cells, meaning=meaning)

    days = Column("Test on for", [counted(option["days"], "day") for option in options], words=True)
    value = column("Value", "value", "what the extra data is expected to add, through a better choice.")
    cost = column("Cost", "cost", "what is lost meanwhile by showing the worse arms.")
    return Table([days, value, cost, column("Net", "net")])


def when(moment: str | None) -> str:
    """A time in UTC, to the second. Midnight is just its date."""
    if not moment:
        return ""
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M:%SZ}".removesuffix(" 00:00:00Z")


def versions(records: Sequence[Record]) -> Table:
    def shares(split: Record) -> str:
        return ", ".join(f"{arm} {formats.percent(x / sum(split.values()))}" for arm, x in split.items())

    cells = {
        "Version": [f"{v['number']}{' (shown)' if v.get('current') else ''}" for v in records],
        "From": [when(v["start"]) for v in records],
        "Until": [when(v["end"]) for v in records],
        "Split": [shares(v["split"] or {}) for v in records],
        "Note": [v["note"] or "" for v in records],
    }
    return Table([Column(heading, own, words=True) for heading, own in cells.items()])


def history(records: Sequence[Record], *, marked: bool = False) -> Table:
    """A row a version, each followed by its phases. `marked` says which version is shown."""
    rows = []
    for version in records:
        details = [version["note"], *(f"{arm}: {shown}" for arm, shown in version["content"].items())]
        if any(other["stickiness"] != "user" for other in records):
            details.append(f"sticky by {version['stickiness'].replace('_', ' ')}")
        note = "; ".join(filter(None, details))
        rows.append({**version, "current": marked and version["current"], "note": note})
        for number, phase in enumerate(version["phases"], 2):
            rows.append({**phase, "number": f"{version['number']}, phase {number}", "end": None})
    return versions(rows)


def overview(records: Sequence[Record]) -> Table:
    """One line a test."""
    rows = [(name_of(record, at), *_overview_row(record)) for at, record in enumerate(records)]
    name, action, arm, units, change, best = zip(*rows, strict=True)
    columns = [
        Column("Test", name, words=True),
        Column("Verdict", action, words=True),
        Column("Leading arm", arm, words=True, meaning="the one chosen or, short of that, the one ahead."),
        Column("Units", units, minor=True),
        Column("Lift", change, meaning="that arm's change from the baseline, as a share of it."),
    ]
    return Table([*columns, chance_best(best)])


def _overview_row(record: Record) -> tuple[str, ...]:
    verdict, metric = record["verdict"], primary(record)
    action = ACTIONS[verdict["action"]]
    if metric is None:
        return action, *[formats.UNKNOWN] * 4
    arm, units = named(record, metric["arms"]), formats.count(units_in(metric))
    if arm is None:
        return action, formats.UNKNOWN, units, formats.UNKNOWN, formats.UNKNOWN
    lift = "baseline" if arm["arm"] == metric["control"] else estimate(kind_of(metric), "lift", arm)[0]
    return action, arm["arm"], units, lift, formats.probability(arm["prob_best"])

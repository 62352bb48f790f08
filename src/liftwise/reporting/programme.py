"""A project in words: what changed, where each experiment stands, and what they all come to.

A row is one experiment: its name, owner, decision, error, and its stored `record` with that one's `moment`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from liftwise.core import formats
from liftwise.core.messages import spelled
from liftwise.core.wording import counted, listed, quoted
from liftwise.reporting import outline, page, tables
from liftwise.reporting.blocks import Banner, Block, Column, Heading, Record, Table, Text, Tone, respelled
from liftwise.reporting.columns import estimate
from liftwise.reporting.keys import as_key
from liftwise.reporting.records import compared, focus, kind_of, units_in

MOST_CHARTED = 12  # running experiments. Charts take a second each
MOST_DETAILED = 100
NOT_STARTED = "Not started"

_CHANGES = {
    "error": "Cannot be analysed",
    "failed_check": "Failed checks",
    "guardrail_harmed": "Harmed guardrails",
    "verdict_withdrawn": "Verdicts withdrawn",
    "verdict": "Verdicts reached",
    "stale_data": "Stale data",
    "past_end": "Past their end",
    "no_file": "Tests with no file",
    "recovered": "Recovered",
    "definition_changed": "Changed definitions",
}
_STAGES = {
    "finished": "Awaiting a decision",
    "running": "Running",
    "planned": NOT_STARTED,
    "unknown": "No result",
}
_GRAVE = ("error", "failed_check", "guardrail_harmed")


def refreshed(rows: Sequence[Record], changes: Sequence[Record], moment: str) -> list[Block]:
    tone: Tone = "bad" if any(change["kind"] in _GRAVE for change in changes) else "neutral"
    title = counted(len(changes), "change") if changes else "No changes"
    banner = Banner(title, [_tally(rows)], tone, [f"As of {formats.minute(moment)}."])
    return [banner, *changed(changes), *(standing(some, title) for title, some in _undecided(rows))]


def changed(changes: Sequence[Record]) -> Iterator[Block]:
    for kind, heading in _CHANGES.items():
        if own := [change for change in changes if change["kind"] == kind]:
            yield Heading(heading)
            named = kind in ("error", "no_file")  # their messages open with a file, or name the test
            for each in own:
                yield Text(("" if named else f"{each['test']}: ") + spelled(each["message"], as_key))


def _undecided(rows: Sequence[Record]) -> Iterator[tuple[str, list[Record]]]:
    for stage, title in _STAGES.items():
        if some := [row for row in rows if row["stage"] == stage]:
            yield title, some


def standing(rows: Sequence[Record], title: str) -> Table:
    """One line an experiment."""
    metric, arm, units, change, interval = zip(*map(_figures, rows), strict=True)
    states = [_state(row) + " (outdated)" * (row["is_outdated"] and not row["error"]) for row in rows]
    owners = [row["owner"] for row in rows]
    meaning = "that variant against the control, as measured on the metric that decides."
    columns = [
        Column("Experiment", [row["name"] for row in rows], words=True),
        *([Column("Owner", owners, words=True, minor=True)] if any(owners) else []),
        Column("Verdict", states, words=True),
        Column("Metric", metric, words=True, minor=True),
        Column("Variant", arm, words=True),
        Column("Units", units, minor=True),
        Column("Lift", change, meaning=meaning, interval=Column("interval", interval, minor=True)),
    ]
    return Table(columns, title)


def _state(row: Record) -> str:
    if row["error"] or row["decision"]:
        return "cannot be analysed" if row["error"] else "decided"
    if row["stage"] == "planned":
        return NOT_STARTED.lower()
    return tables.ACTIONS[row["record"]["verdict"]["action"]] if row["record"] else "not refreshed yet"


def _figures(row: Record) -> tuple[str, ...]:
    record = row["record"]
    if row["error"] or not record or not (metric := compared(record)):
        return *[formats.UNKNOWN] * 4, ""
    arm, units = focus(record, metric), formats.count(units_in(metric))
    lift, interval = estimate(kind_of(metric), "lift", arm)
    return metric["name"], arm["arm"], units, directed(lift, metric), interval


def directed(text: str, about: Record) -> str:
    """So that a fall is not read as a loss, nor a rise as a gain."""
    return text + " (lower is better)" * bool(about["lower_is_better"])


def _tally(rows: Sequence[Record]) -> str:
    if not rows:
        return "There are no experiment files."
    counts = "; ".join(f"{words}: {count:,}" for words, count in Counter(map(_state, rows)).most_common())
    return f"{counted(len(rows), 'experiment')}. {counts.capitalize()}."


def decided(row: Record) -> list[Block]:
    decision, verdict = row["decision"], row["record"]["verdict"]
    title, moment = quoted(outline.verdict(row["record"]).title), formats.minute(row["moment"])
    lines = [f"It rests on the result as of {moment}, whose verdict was {title}."]
    is_its_arm = decision["arm"] in (None, verdict["arm"])
    if is_its_arm and verdict["money"]:
        lines.append(verdict["money"])
    tone: Tone = "neutral" if is_its_arm and decision["action"] == verdict["action"] else "caution"
    return [Banner(f"Recorded for {row['name']}: {done(decision['arm'])}", lines, tone)]


def done(shipped: str | None) -> str:
    return f"shipped {shipped}" if shipped else "kept the control"


def summary(figures: Record) -> list[Block]:
    """What the programme comes to."""
    return [_headline(figures), Table(_counts(figures)), *_details(figures)]


def overview(figures: Record, rows: Sequence[Record], changes: Sequence[Record]) -> list[page.Part]:
    """The project's page: its totals, what last changed, the running experiments, and each one's report."""
    running = [row for row in rows if not row["decision"]]
    parts: list[page.Part] = [_headline(figures), page.Tiles(_counts(figures))]
    if changes:
        parts.append(page.Section("Changed at the last refresh", list(changed(changes))))
    parts += (page.Section(title, [standing(some, "")]) for title, some in _undecided(rows))
    if details := [*_details(figures)]:
        parts.append(page.Section("Decided", details))
    charted = {row["name"] for row in running[:MOST_CHARTED]}
    shown = [*running, *(row for row in rows if row["decision"])][:MOST_DETAILED]
    reports = [_report(row, charts=row["name"] in charted) for row in shown if row["record"]]
    return [*parts, page.Section("Each experiment", reports)] if reports else parts


def _report(row: Record, *, charts: bool) -> page.Folded:
    decision = row["decision"]
    state = done(decision["arm"]) if decision else outline.verdict(row["record"]).title
    state = NOT_STARTED if row["stage"] == "planned" else state
    notes = {"Hypothesis": row["hypothesis"], "Decision": decision and decision["note"]}
    outdated = " Its definition has changed since." if row["is_outdated"] else ""
    parts = [
        *(Text(f"{label}: {note}") for label, note in notes.items() if note),
        Text(f"As of {formats.minute(row['moment'])}.{outdated}", quiet=True),
        *respelled(page.report([row["record"]], charts=charts), as_key),
    ]
    return page.Folded(f"{row['name']}: {state}", parts)


def _headline(figures: Record) -> Banner:
    shipped, level = figures["shipped"], formats.level(figures["level"])
    since = f" since {formats.minute(figures['since'])}" if figures["since"] else ""
    made = figures["refreshed"] and formats.minute(figures["refreshed"], figures["as_of"])
    hints = [f"Last refreshed {made}." if made else "Never refreshed."]
    totals = [total for total in figures["totals"] if total["shipped"]]
    if not totals:
        title = f"{counted(figures['tests'], 'test')}{since}, {shipped or 'none'} shipped"
        return Banner(title, figures["notes"], hints=hints)
    lines, sums = [], []
    for total in totals:
        low, high = total["forecast_low"], total["forecast_high"]
        middle, low, high = (
            formats.money(x, total["currency"], spread=high - low) for x in (total["forecast"], low, high)
        )
        sums.append(middle)
        lines.append(
            f"{counted(total['shipped'], 'arm')} shipped{since} should bring {middle} a year "
            f"({level} interval {low} to {high}). As measured, that would be "
            f"{formats.money(total['measured'], total['currency'])}."
        )
    tone: Tone = "good" if all(total["forecast_low"] > 0 for total in totals) else "neutral"
    return Banner(f"About {' and '.join(sums)} a year", [*lines, *figures["notes"]], tone, hints)


def _counts(figures: Record) -> list[Column]:
    days, wins = formats.number(figures["days_to_verdict"]), formats.percent(figures["win_rate"], digits=2)
    totals = [each for each in figures["totals"] if each["losses_avoided"]]
    avoided = " and ".join(formats.money(each["losses_avoided"], each["currency"]) for each in totals)
    losses = "what the best variants of tests that kept the control would have lost a year."
    return [
        Column("Tests", [formats.count(figures["tests"])]),
        Column("Decided", [formats.count(figures["decided"])]),
        Column("Win rate", [wins], meaning="the share of decided, valid tests that shipped a variant."),
        Column("Days to a verdict", [days], meaning="the median, among tests that have one."),
        Column("Losses avoided", [avoided or formats.UNKNOWN], meaning=losses),
    ]


def _details(figures: Record) -> Iterator[Block]:
    for is_shipped in True, False:
        if some := [each for each in figures["decisions"] if bool(each["arm"]) == is_shipped]:
            yield _decisions(some, is_shipped=is_shipped, is_priced=bool(figures["totals"]))
            yield from map(_why, filter(_is_puzzling, some))
    for prior in figures["priors"]:
        centre, scale = _signed(prior["centre"]), formats.percent(prior["scale"], digits=2)
        yield Text(
            f"From {counted(prior['tests'], 'finished test')}, a new idea moves {quoted(prior['metric'])} "
            f"by about {centre}, give or take {scale}. No verdict uses that. The forecasts here do, "
            "and so differ from those in each test's own report."
        )
    if waiting := figures["unlearned"]:
        until = f"until {figures['tests_to_learn']} tests of a metric have finished"
        yield Text(f"Forecasts of {listed(waiting)} use the default prior, {until}.", quiet=True)


def _is_puzzling(decision: Record) -> bool:
    """An arm that shipped without its verdict, or a gain that was passed up."""
    if decision["reason"] is None or decision["arm"]:
        return bool(decision["reason"]) and decision["arm"] != decision["verdict_arm"]
    sign = -1 if decision["lower_is_better"] else 1
    return any(sign * (decision[field] or 0) > 0 for field in ("lift", "forecast_lift"))


def _why(decision: Record) -> Text:
    verdict, reason = tables.ACTIONS[decision["verdict"]], spelled(decision["reason"], as_key)
    note = f" The decision's note: {decision['note']}" if decision["note"] else ""
    return Text(f"{decision['test']}: the verdict was {quoted(verdict)}. {reason}{note}")


def _decisions(some: Sequence[Record], *, is_shipped: bool, is_priced: bool) -> Table:
    """Of one kind, so that what a variant would have lost is never read as what was lost."""
    measured, forecast = ([_signed(each[field]) for each in some] for field in ("lift", "forecast_lift"))
    variants = [each["arm"] or each["variant"] or formats.UNKNOWN for each in some]
    lasting = "what should last, without luck or a lift that has faded. For a ratio, of its numerator."
    columns = [
        Column("Experiment", [each["test"] for each in some], words=True),
        Column("Decided", [each["at"][:10] for each in some], minor=True),
        Column("Arm" if is_shipped else "Best variant", variants, words=True),
        Column("Measured", [*map(directed, measured, some)], meaning="its lift on the metric that decides."),
        Column("Forecast", forecast, meaning=lasting),
    ]
    if is_priced:
        money = [formats.money(each["forecast"], each["currency"], signed=True) for each in some]
        money = [
            "unpriced" if each["metric"] and each["forecast"] is None else cell
            for each, cell in zip(some, money, strict=True)
        ]
        columns.append(Column("A year" if is_shipped else "A year, had it shipped", money))
    return Table(columns, "Shipped" if is_shipped else "Kept the control")


def _signed(lift: float | None) -> str:
    return formats.percent(lift, signed=True, digits=2)

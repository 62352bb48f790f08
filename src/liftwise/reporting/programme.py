"""A project in words: what changed, where each experiment stands, and what they all come to.

A row is one experiment: its name, owner, decision, error, and its stored `record` with that one's `moment`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from liftwise.core import formats
from liftwise.core.messages import Message
from liftwise.core.wording import counted, listed, quoted
from liftwise.reporting import outline, page, tables
from liftwise.reporting.blocks import Banner, Block, Column, Heading, Record, Table, Text, Tone
from liftwise.reporting.columns import estimate
from liftwise.reporting.records import focus, kind_of, primary

MOST_CHARTED = 12  # running experiments. Charts take a second each
MOST_DETAILED = 100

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
_GRAVE = ("error", "failed_check", "guardrail_harmed")


def refreshed(rows: Sequence[Record], changes: Sequence[Record], moment: str) -> list[Block]:
    running = [row for row in rows if not row["decision"]]
    tone: Tone = "bad" if any(change["kind"] in _GRAVE for change in changes) else "neutral"
    title = counted(len(changes), "change") if changes else "No changes"
    banner = Banner(title, [_tally(rows)], tone, [f"As of {_when(moment)}."])
    return [banner, *changed(changes), *([standing(running)] if running else [])]


def changed(changes: Sequence[Record]) -> Iterator[Block]:
    for kind, heading in _CHANGES.items():
        if own := [change for change in changes if change["kind"] == kind]:
            yield Heading(heading)
            named = kind in ("error", "no_file")  # their messages open with a file, or name the test
            yield from (
                Text(each["message"] if named else Message(f"{each['test']}: ", each["message"]))
                for each in own
            )


def standing(rows: Sequence[Record], title: str = "Running") -> Table:
    """One line an experiment."""
    name, state, arm, units, change, interval = zip(*map(_line, rows), strict=True)
    owners = [row["owner"] for row in rows]
    return Table(
        [
            Column("Experiment", name, words=True),
            *([Column("Owner", owners, words=True, minor=True)] if any(owners) else []),
            Column("Verdict", state, words=True),
            Column("Variant", arm, words=True),
            Column("Units", units, minor=True),
            Column(
                "Lift",
                change,
                meaning="that variant against the control, as measured on the metric that decides.",
                interval=Column("interval", interval, minor=True),
            ),
        ],
        title,
    )


def _line(row: Record) -> tuple[str, ...]:
    record, unknown = row["record"], [formats.UNKNOWN] * 3
    if row["error"] or not record:
        return row["name"], "cannot be analysed" if row["error"] else "not refreshed yet", *unknown, ""
    state = tables.ACTIONS[record["verdict"]["action"]] + (" (outdated)" if row["is_outdated"] else "")
    metric = primary(record)
    if metric is None or len(metric["arms"]) < 2 or record["verdict"]["action"] == "invalid":
        return row["name"], state, *unknown, ""
    arm, units = focus(record, metric), formats.count(sum(each["units"] for each in metric["arms"]))
    return row["name"], state, arm["arm"], units, *estimate(kind_of(metric), "lift", arm)


def _tally(rows: Sequence[Record]) -> str:
    def state(row: Record) -> str:
        if row["error"] or row["decision"]:
            return "cannot be analysed" if row["error"] else "decided"
        return tables.ACTIONS[row["record"]["verdict"]["action"]] if row["record"] else "not refreshed yet"

    counts = "; ".join(f"{words}: {count:,}" for words, count in Counter(map(state, rows)).most_common())
    return (
        f"{counted(len(rows), 'experiment')}. {counts.capitalize()}."
        if rows
        else "There are no experiment files."
    )


def decided(row: Record) -> list[Block]:
    decision, verdict = row["decision"], row["record"]["verdict"]
    lines = [
        f"It rests on the result as of {_when(row['moment'])}, whose verdict was "
        f"{quoted(outline.verdict(row['record']).title)}.",
        *filter(None, [verdict["money"]] if decision["arm"] in (None, verdict["arm"]) else []),
    ]
    agrees = decision["action"] == verdict["action"] and decision["arm"] in (None, verdict["arm"])
    return [
        Banner(f"Recorded for {row['name']}: {_done(decision)}", lines, "neutral" if agrees else "caution")
    ]


def _done(decision: Record) -> str:
    return f"shipped {decision['arm']}" if decision["arm"] else "kept the control"


def summary(figures: Record) -> list[Block]:
    """What the programme comes to."""
    return [_headline(figures), Table(_counts(figures)), *_details(figures)]


def overview(figures: Record, rows: Sequence[Record], changes: Sequence[Record]) -> list[page.Part]:
    """The project's page: its totals, what last changed, the running experiments, and each one's report."""
    running = [row for row in rows if not row["decision"]]
    parts: list[page.Part] = [_headline(figures), page.Tiles(_counts(figures))]
    if changes:
        parts.append(page.Section("Changed at the last refresh", list(changed(changes))))
    if running:
        parts.append(page.Section("Running", [standing(running, "")]))
    if details := _details(figures):
        parts.append(page.Section("What they earned", details))
    charted = {row["name"] for row in running[:MOST_CHARTED]}
    reports = [
        page.Folded(
            _title(row),
            [*_about(row), *page.report([row["record"]], charts=row["name"] in charted)],
        )
        for row in [*running, *(row for row in rows if row["decision"])][:MOST_DETAILED]
        if row["record"]
    ]
    return [*parts, page.Section("Each experiment", reports)] if reports else parts


def _title(row: Record) -> str:
    state = _done(row["decision"]) if row["decision"] else outline.verdict(row["record"]).title
    return f"{row['name']}: {state}"


def _about(row: Record) -> Iterator[Block]:
    if row["hypothesis"]:
        yield Text(f"Hypothesis: {row['hypothesis']}")
    if row["decision"] and row["decision"]["note"]:
        yield Text(f"Decision: {row['decision']['note']}")
    outdated = " Its definition has changed since." if row["is_outdated"] else ""
    yield Text(f"As of {_when(row['moment'])}.{outdated}", quiet=True)


def _headline(figures: Record) -> Banner:
    shipped, level = figures["shipped"], formats.level(figures["level"])
    since = f" since {_when(figures['since'])}" if figures["since"] else ""
    hints = [f"Last refreshed {_when(figures['refreshed'])}." if figures["refreshed"] else "Never refreshed."]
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
            f"({level} interval {low} to {high}). As measured, with luck left in, that would be "
            f"{formats.money(total['measured'], total['currency'])}."
        )
    tone: Tone = "good" if all(total["forecast_low"] > 0 for total in totals) else "neutral"
    return Banner(f"About {' and '.join(sums)} a year", [*lines, *figures["notes"]], tone, hints)


def _counts(figures: Record) -> list[Column]:
    days = figures["days_to_verdict"]
    avoided = [
        formats.money(each["losses_avoided"], each["currency"])
        for each in figures["totals"]
        if each["losses_avoided"]
    ]
    return [
        Column("Tests", [formats.count(figures["tests"])]),
        Column("Decided", [formats.count(figures["decided"])]),
        Column(
            "Win rate",
            [formats.percent(figures["win_rate"], digits=2)],
            meaning="the share of decided, valid tests that shipped a variant.",
        ),
        Column("Days to a verdict", [formats.number(days)], meaning="the median, among tests that have one."),
        Column(
            "Losses avoided",
            [" and ".join(avoided) or formats.UNKNOWN],
            meaning="what the best variants of tests that kept the control would have lost a year.",
        ),
    ]


def _details(figures: Record) -> list[Block]:
    blocks: list[Block] = []
    if done := figures["decisions"]:

        def column(label: str, field: str, meaning: str = "") -> Column:
            return Column(
                label, [formats.percent(each[field], signed=True, digits=2) for each in done], meaning=meaning
            )

        money = [formats.money(each["forecast"], each["currency"], signed=True) for each in done]
        columns = [
            Column("Experiment", [each["test"] for each in done], words=True),
            Column("Decided", [each["at"][:10] for each in done], minor=True),
            Column("Decision", [_done(each) for each in done], words=True),
            column(
                "Measured",
                "lift",
                "the lift of the arm shipped or, where the control was kept, of the best variant.",
            ),
            column("Forecast", "forecast_lift", "the same, with its luck taken out."),
            *([Column("A year", money, meaning="what that lift is worth.")] if figures["totals"] else []),
        ]
        blocks.append(Table(columns, "Decisions"))
    for prior in figures["priors"]:
        centre, scale = (
            formats.percent(prior["centre"], signed=True, digits=2),
            formats.percent(prior["scale"], digits=2),
        )
        blocks.append(
            Text(
                f"From {counted(prior['tests'], 'finished test')}, a new idea moves "
                f"{quoted(prior['metric'])} by about {centre}, give or take {scale}. "
                "The forecasts here learn from them; no verdict does."
            )
        )
    if waiting := figures["unlearned"]:
        least = figures["tests_to_learn"]
        blocks.append(
            Text(
                f"Forecasts of {listed(waiting)} use the default prior, "
                f"until {least} tests of a metric have finished.",
                quiet=True,
            )
        )
    return blocks


def _when(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M} UTC"

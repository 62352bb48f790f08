"""What a result says, and in which order: the plain words first, the statistics after."""

from collections import Counter
from collections.abc import Iterator, Sequence

from liftwise.core.messages import Message, Option
from liftwise.core.wording import joined, quoted
from liftwise.reporting import ledger, tables
from liftwise.reporting.blocks import Banner, Block, Checks, Heading, Record, Table, Text, Tone
from liftwise.reporting.columns import estimate
from liftwise.reporting.records import kind_of, label, measured, name_of, primary, segment_groups, view
from liftwise.reporting.scorecard import scorecard

FULL = Option("full", True)

_MOST_NAMED = 5
_HEADLINES: dict[str, tuple[str, Tone]] = {
    "ship": ("Ship {}", "good"),
    "keep_control": ("Keep {}", "neutral"),
    "continue": ("Keep testing", "caution"),
    "inconclusive": ("Inconclusive", "neutral"),
    "invalid": ("Invalid: do not act on these figures", "bad"),
}
_SCREENFUL = 30
_SEGMENT_ROWS = 6
_TIMELINE_ROWS = 7


def brief(records: Sequence[Record], *, full: bool = True) -> list[Block]:
    """For the terminal or a ticket: one test, in full or in a screenful, or many at a line each."""
    if len(records) == 1:
        (record,) = records
        name = [] if record["name"] is None else [Heading(name_of(record, 0))]
        return [*name, verdict(record), *(everything if full else _screenful)(record)]
    if not records:
        return [Text("There are no tests.")]
    top = tally(records)
    again = [Text(f"{top.title}. {top.lines[0]}")] if len(records) > _SCREENFUL else []
    return [top, tables.overview(records), *again, *concerns(records)]


def _screenful(record: Record) -> Iterator[Block]:
    """The answer, and all that should give its reader pause."""
    blocks = [*scorecard(record)]
    if metric := primary(record):
        blocks.append(tables.arms(record, metric))
        blocks += [tables.steps(metric)] if view(metric, "steps") else []
        groups = segment_groups(metric)
        if sum(map(len, groups.values())) * (len(metric["arms"]) - 1) <= _SEGMENT_ROWS:
            blocks += (tables.segments(metric, by, group) for by, group in groups.items())
    blocks += (text for each in measured(record) for text in standouts(each))
    if found := record.get("waiting"):
        blocks.append(Text(found["message"]))
    if ledger.is_amiss(record):
        blocks += ledger.blocks(record, short=True)
    yield from (block.bare() if isinstance(block, Table) else block for block in blocks)
    if (amiss := checks(record, "fail", "warn")).checks:
        yield amiss
    yield Text(Message("For ", joined(_the_rest(record)), ": ", FULL, "."), quiet=True)


def _the_rest(record: Record) -> list[str]:
    metrics = measured(record)
    parts = {
        "every figure explained": metrics,
        "segments": any(view(metric, "segments") for metric in metrics),
        "days": any(view(metric, "timeline") for metric in metrics),
        "where the rows went": record.get("ledger"),
        "all checks": True,
    }
    return [part for part, is_there in parts.items() if is_there]


def everything(record: Record) -> Iterator[Block]:
    if len(metrics := measured(record)) > 1:  # or its own table says the same
        yield from scorecard(record)
    for metric in metrics:
        yield metric_heading(metric)
        yield tables.results(metric)
        if view(metric, "steps"):
            yield tables.steps(metric)
        if metric["role"] == "primary":
            if record.get("stakes"):
                yield tables.money(record, metric)
            yield tables.risk(record, metric)
        yield from adjustments(metric)
        yield from standouts(metric)
        for by, group in segment_groups(metric).items():
            yield tables.segments(metric, by, group)
        if metric["role"] == "primary" and view(metric, "timeline"):
            yield tables.timeline(record, metric, rows=_TIMELINE_ROWS)
    yield from waiting(record)
    yield from versions(record)
    if record.get("ledger"):
        yield Heading(ledger.TITLE)
        yield from ledger.blocks(record)
    if record["checks"]:
        yield Heading("Checks and assumptions")
        yield checks(record, "fail", "warn", "pass")


def counted(record: Record) -> Iterator[Block]:
    """What was read, with nothing concluded from it: for checking the choice of columns."""
    if metric := primary(record):
        yield tables.counts(metric)
    if ledger.left_out(record) or record.get("ledger_bounds"):
        yield from ledger.blocks(record, short=True)
    if (failed := checks(record, "fail")).checks:
        yield failed


def verdict(record: Record) -> Banner:
    found = record["verdict"]
    headline, tone = _HEADLINES[found["action"]]
    lines = [line for line in (found["reason"], found["money"]) if line]
    advice = _not_begun(record) or found["advice"]
    return Banner(headline.format(found["arm"]), lines, tone, [advice] if advice else [])


def _not_begun(record: Record) -> str | None:
    """A version that is new or only planned has no units, and that is no sign of a fault."""
    shown = next((version for version in record.get("versions") or () if version["current"]), None)
    if shown is None or shown["start"] is None or measured(record):
        return None
    number = shown["number"]
    told = f"Version {number} counts units from {tables.when(shown['start'])}, and has none yet."
    earlier = " For the one before it, use ", Option("version", number - 1), "."
    return Message(told, *earlier) if number > 1 else told


def metric_heading(metric: Record) -> Heading:
    notes = ["decides the test" if metric["role"] == "primary" else metric["role"]]
    if metric["role"] == "guardrail":
        notes.append(f"margin {metric['relative_margin'] or kind_of(metric).amount(metric['margin'])}")
    if metric["lower_is_better"]:
        notes.append("lower is better")
    if window := metric.get("window"):
        notes.append(f"window {window}")
    return Heading(metric["name"], ", ".join(notes))


def checks(record: Record, *statuses: str) -> Checks:
    return Checks([check for status in statuses for check in record["checks"] if check["status"] == status])


def standouts(metric: Record) -> Iterator[Text]:
    """Segments that are unlike the rest, with their own lifts."""
    kind = kind_of(metric)
    for by, group in segment_groups(metric).items():
        found = [
            f"{quoted(arm['arm'])} has {estimate(kind, 'lift', arm)[0]} in {label(segment['segment'])}"
            for segment in group
            for arm in segment["arms"]
            if arm["stands_out"]
        ]
        if found:
            more = f"; and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
            some = "; ".join(found[:_MOST_NAMED])
            yield Text(f"Some lifts in {metric['name']} stand out by {by}: {some}{more}.")


def adjustments(metric: Record) -> Iterator[Block]:
    if view(metric, "adjustments"):
        yield tables.adjustments(metric)
        for step in metric["adjustments"]:
            yield Text(step["message"])


def waiting(record: Record) -> Iterator[Block]:
    if found := record.get("waiting"):
        yield Heading("Is waiting worth it?")
        yield Text(found["message"])
        # Where the advice goes by something other than these sums, they would only seem to contradict it.
        if found["options"] and found["worth_it"] == any((each["net"] or 0) > 0 for each in found["options"]):
            yield tables.waiting(found["options"], record["stakes"]["currency"])


def versions(record: Record) -> Iterator[Block]:
    found = record.get("versions") or ()
    if len(found) > 1 or any(each["phases"] or each["content"] for each in found):
        yield Heading("Versions", "each is analysed on its own data; these times are in UTC")
        yield tables.history(found, marked=True)


def tally(records: Sequence[Record]) -> Banner:
    counts = Counter(record["verdict"]["action"] for record in records)
    parts = [f"{words}: {counts[action]:,}" for action, words in tables.ACTIONS.items() if counts[action]]
    return Banner(f"{len(records):,} tests", ["; ".join(parts).capitalize() + "."])


def concerns(records: Sequence[Record]) -> Iterator[Block]:
    """Each check that failed or warned: in how many tests, and its message in the first of them."""
    found: dict[tuple[str, str], dict[int, str]] = {}
    for at, record in enumerate(records):
        for check in record["checks"]:
            if check["status"] != "pass":
                found.setdefault((check["status"], check["name"]), {}).setdefault(at, check["message"])
    notes = []
    for (status, _), messages in sorted(found.items()):
        at, message = next(iter(messages.items()))
        where = f'"{name_of(records[at], at)}"'
        among = f"{len(messages):,} tests, such as " if len(messages) > 1 else ""
        notes.append({"status": status, "message": Message(f"In {among}{where}: ", message)})
    if notes:
        yield Heading("Checks and assumptions", "each test's own are in the JSON")
        yield Checks(notes)

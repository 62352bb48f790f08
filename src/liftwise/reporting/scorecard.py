"""The scorecard: a row for each metric, and whether its change is good or bad, whatever its sign."""

from collections.abc import Iterator
from dataclasses import replace

from liftwise.reporting.blocks import Block, Column, Range, Ranges, Record, Table, Text, Tone
from liftwise.reporting.columns import Columns, estimate
from liftwise.reporting.records import effect, kind_of, left_out, measured, ruled_out, strongest

_MOST_ARMS = 3
_READING = "whether the interval is all on the good side or the bad. Only the verdict says when to act."
_GUARDRAILS: dict[str, tuple[str, Tone]] = {
    "harmful": ("harmful", "bad"),
    "safe": ("within margin", "good"),
    "unclear": ("may harm", "caution"),
}


def scorecard(record: Record) -> Iterator[Block]:
    names = strongest(record, _MOST_ARMS)
    metrics = sorted(measured(record), key=lambda metric: metric["role"] != "primary")
    rows = [(metric, arm) for metric in metrics for arm in metric["arms"] if arm["arm"] in names]
    if not rows:
        return
    first, trusted = metrics[0], record["verdict"]["action"] != "invalid"
    readings = [_reading(*row) if trusted else ("not valid", "neutral") for row in rows]
    estimates = [estimate(kind_of(metric), effect(metric), arm) for metric, arm in rows]
    (words, tones), (changes, ends) = zip(*readings, strict=True), zip(*estimates, strict=True)
    of = Columns(first, [arm for _, arm in rows])
    lift = of.lift()
    if withheld := {metric["name"] for metric in metrics if effect(metric) != "lift"}:
        label = "Difference" if len(withheld) == len(metrics) else "Lift or difference"
        lift = replace(lift, label=label, meaning="a difference is given where no lift can be told.")
    titles = [_title(metric, len(metrics)) * (arm["arm"] == names[0]) for metric, arm in rows]
    interval = lift.interval and replace(lift.interval, cells=ends)
    columns = [
        Column("Metric", titles, words=True),
        *[of.choices(ruled_out(record))] * (len(first["arms"]) > 2),
        replace(lift, cells=changes, tones=tones, interval=interval),
        Ranges("", [""] * len(rows), tones=tones, minor=True, ranges=_ranges(rows)),
        of.chance_to_beat(),
        Column("Reading", words, words=True, tones=tones, meaning=_READING),
    ]
    versus = f'"{names[0]}"' if len(first["arms"]) == 2 else "Each arm"
    yield Table(columns, f'{versus} against "{first["control"]}"', leads=True)
    if note := left_out(first, names):
        yield Text(note, quiet=True)


def _title(metric: Record, among: int) -> str:
    notes = [{"primary": "decides" * (among > 1), "guardrail": "guardrail"}.get(metric["role"], "")]
    notes += ["lower is better" * metric["lower_is_better"], metric.get("window", "")]
    return f"{metric['name']} ({', '.join(filter(None, notes))})" if any(notes) else str(metric["name"])


def _reading(metric: Record, arm: Record) -> tuple[str, Tone]:
    # By the difference, since a lift's sign is the other way where the control is below zero.
    low, high, state = arm["diff_low"], arm["diff_high"], arm.get("guardrail")
    if low is None or high is None:
        return "cannot tell", "neutral"
    better, worse = (high < 0, low > 0) if metric["lower_is_better"] else (low > 0, high < 0)
    if state:
        if state == "safe" and not better:  # green would pass a rise in errors off as good
            return ("worse, within margin", "caution") if worse else ("within margin", "neutral")
        return _GUARDRAILS[state]
    if better or worse:
        return ("likely better", "good") if better else ("likely worse", "bad")
    return "unclear", "neutral"


def _ranges(rows: list[tuple[Record, Record]]) -> list[Range | None]:
    """Lifts share one scale, from -1 to 1. A difference has units of its own, and so its own scale."""
    ends = [[arm[effect(metric) + end] for end in ("_low", "", "_high")] for metric, arm in rows]
    reach = [0 if None in each else max(map(abs, each)) for each in ends]
    is_lift = [effect(metric) == "lift" for metric, _ in rows]
    shared = max((size for size, lift in zip(reach, is_lift, strict=True) if lift), default=0)
    return [
        Range(*(end / (shared if lift else size) for end in each)) if size else None
        for each, size, lift in zip(ends, reach, is_lift, strict=True)
    ]

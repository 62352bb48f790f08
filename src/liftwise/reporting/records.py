"""Finding things in a test's record, and naming them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from liftwise.core.wording import listed
from liftwise.metrics import KINDS
from liftwise.metrics.kind import Kind
from liftwise.reporting.blocks import Record


def kind_of(metric: Record) -> Kind:
    return KINDS[metric["kind"]]


def measured(record: Record) -> list[Record]:
    """The metrics that have any units. A test whose data could not be read has none."""
    return [metric for metric in record["metrics"] if any(arm["units"] for arm in metric["arms"])]


def primary(record: Record) -> Record | None:
    """The metric that decides."""
    return next((metric for metric in measured(record) if metric["role"] == "primary"), None)


def compared(record: Record) -> Record | None:
    """The metric that decides, if it has a lift that a list of tests could show."""
    metric = primary(record)
    return metric if metric and len(metric["arms"]) > 1 and record["verdict"]["action"] != "invalid" else None


def is_planned(record: Record, moment: datetime) -> bool:
    """Whether the version on show has yet to start."""
    starts = (each["start"] for each in record.get("versions") or () if each["current"])
    return any(start and datetime.fromisoformat(start) > moment for start in starts)


def units_in(metric: Record) -> int:
    return sum(arm["units"] for arm in metric["arms"])


def named(record: Record, arms: Sequence[Record]) -> Record | None:
    """The arm that the verdict chose or has ahead, if it is among these."""
    name = record["verdict"]["arm"] or record["verdict"]["leader"]
    return next((arm for arm in arms if arm["arm"] == name), None)


def focus(record: Record, metric: Record) -> Record:
    """The challenger to follow where there is room for only one."""
    arms = challengers(metric, metric["arms"])
    return next((arm for arm in arms if arm["arm"] in strongest(record, 1)), arms[0])


def ruled_out(record: Record) -> set[str]:
    """The arms that harm a guardrail."""
    arms = (arm for metric in record["metrics"] for arm in metric["arms"])
    return {arm["arm"] for arm in arms if arm.get("guardrail") == "harmful"}


def strongest(record: Record, count: int) -> list[str]:
    """The challengers to show where not all fit, in the order given. They are the same for every metric."""
    if not (metric := primary(record) or next(iter(measured(record)), None)):
        return []
    arms, harmful = challengers(metric, metric["arms"]), ruled_out(record)
    chosen = named(record, arms)
    ranked = sorted(arms, key=lambda a: (a is not chosen, a["arm"] in harmful, -(a["prob_best"] or 0)))
    shown = {arm["arm"] for arm in ranked[:count]}
    return [arm["arm"] for arm in arms if arm["arm"] in shown]


def left_out(metric: Record, shown: Sequence[str]) -> str:
    """A sentence, if any challenger is not among those shown."""
    others = [arm["arm"] for arm in challengers(metric, metric["arms"]) if arm["arm"] not in shown]
    return f"Left out for room, as least likely to be chosen: {listed(others)}." if others else ""


def challengers(metric: Record, arms: Sequence[Record]) -> list[Record]:
    return [arm for arm in arms if arm["arm"] != metric["control"]]


def baseline(metric: Record) -> str:
    """What lifts are measured from, in words."""
    return "the control" if metric["has_control"] else "the baseline arm"


def effect(metric: Record) -> Literal["lift", "diff"]:
    """The field that shows the change: lift, or the difference where lift is withheld."""
    has_lift = any(arm["lift"] is not None for arm in metric["arms"])
    return "lift" if has_lift or all(arm["diff"] is None for arm in metric["arms"]) else "diff"


def view(metric: Record, name: Literal["adjustments", "segments", "steps", "timeline"]) -> Sequence[Record]:
    """A further view of a metric. There is none to show of only one arm."""
    return metric.get(name, ()) if len(metric["arms"]) > 1 else ()


def segment_groups(metric: Record) -> dict[str, list[Record]]:
    """A metric's segments, under the column that they come from."""
    groups: dict[str, list[Record]] = {}
    for segment in view(metric, "segments"):
        groups.setdefault(segment["by"], []).append(segment)
    return groups


def label(name: object) -> str:
    """A segment's name, which may be missing."""
    return "(empty)" if name is None or name == "" else str(name)


def name_of(record: Record, position: int) -> str:
    return f"test {position + 1}" if record["name"] is None else label(record["name"])

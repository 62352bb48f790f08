"""Finding things in a test's record, and naming them."""

from collections.abc import Sequence
from typing import Literal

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


def named(record: Record, arms: Sequence[Record]) -> Record | None:
    """The arm that the verdict chose or has ahead, if it is among these."""
    name = record["verdict"]["arm"] or record["verdict"]["leader"]
    return next((arm for arm in arms if arm["arm"] == name), None)


def focus(record: Record, metric: Record) -> Record:
    """The challenger to follow where there is room for only one."""
    arms = challengers(metric, metric["arms"])
    return named(record, arms) or max(arms, key=lambda arm: arm["prob_best"] or 0)


def challengers(metric: Record, arms: Sequence[Record]) -> list[Record]:
    return [arm for arm in arms if arm["arm"] != metric["control"]]


def baseline(metric: Record) -> str:
    """What lifts are measured from, in words."""
    return "the control" if metric["has_control"] else "the baseline arm"


def effect(metric: Record) -> Literal["lift", "diff"]:
    """The field that shows the change: lift, or the difference where lift is withheld."""
    has_lift = any(arm["lift"] is not None for arm in metric["arms"])
    return "lift" if has_lift or all(arm["diff"] is None for arm in metric["arms"]) else "diff"


def view(metric: Record, name: Literal["adjustments", "segments", "timeline"]) -> Sequence[Record]:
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

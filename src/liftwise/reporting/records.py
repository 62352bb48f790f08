"""Finding things in a test's record, and naming them."""

from collections.abc import Sequence
from typing import Literal

from liftwise.reporting.blocks import Record

MEAN_LABELS = {"binary": "Rate", "numeric": "Mean", "revenue": "Revenue per unit", "ratio": "Ratio"}


def primary(record: Record) -> Record | None:
    """The metric that decides. A test that could not be analysed has none."""
    return next((metric for metric in record["metrics"] if metric["role"] == "primary"), None)


def leader(arms: Sequence[Record]) -> Record:
    return max(arms, key=lambda arm: arm["prob_best"] or 0)


def challengers(metric: Record, arms: Sequence[Record]) -> list[Record]:
    return [arm for arm in arms if arm["arm"] != metric["control"]]


def baseline(metric: Record) -> str:
    """What lifts are measured from, in words."""
    return "the control" if metric["has_control"] else "the baseline arm"


def effect(metric: Record) -> Literal["lift", "diff"]:
    """The field that shows the change: lift, or the difference where lift is withheld."""
    has_lift = any(arm["lift"] is not None for arm in metric["arms"])
    return "lift" if has_lift or all(arm["diff"] is None for arm in metric["arms"]) else "diff"


def segment_groups(metric: Record) -> dict[str, list[Record]]:
    """A metric's segments, under the column that they come from."""
    groups: dict[str, list[Record]] = {}
    for segment in metric.get("segments") or ():
        groups.setdefault(segment["by"], []).append(segment)
    return groups


def label(name: object) -> str:
    """A segment's name, which may be missing."""
    return "(empty)" if name is None or name == "" else str(name)


def name_of(record: Record, position: int) -> str:
    return f"test {position + 1}" if record["name"] is None else label(record["name"])

"""What a scan of the data comes to: totals, and what was noticed on the way."""

from dataclasses import dataclass, field
from datetime import date

from liftwise.core.checks import Check
from liftwise.inference.arrays import Floats
from liftwise.inference.totals import Totals


@dataclass(frozen=True)
class Adjustment:
    """A cap, CUPED or stratification, with the totals as they stood before it."""

    name: str
    message: str
    before: Totals


@dataclass(frozen=True, kw_only=True)
class MetricTally:
    """One metric's totals. The last axis is always `Tally.arms`."""

    # What is compared: after every adjustment. Its kind is numeric after CUPED or with negative revenue,
    # and ratio for a metric per session. Stratified counts are effective ones, and need not be whole.
    totals: Totals
    units: Floats  # (arms,): how many units really have this metric
    adjustments: tuple[Adjustment, ...] = ()  # in the order applied
    without_extremes: Totals | None = None  # `totals` less each arm's most extreme units
    segments: dict[str, Totals] = field(default_factory=dict)  # by column: (segments, arms)
    timeline: Totals | None = None  # (days, arms): what was known at the end of each day
    segment_units: dict[str, Floats] = field(default_factory=dict)  # as `units`, for each segment
    daily_units: Floats | None = None  # likewise, for each day of the timeline


@dataclass(frozen=True, kw_only=True)
class Tally:
    """One test's totals."""

    name: str | None
    arms: tuple[str, ...]  # by name
    units: Floats  # (arms,): everyone randomised and kept, whichever metrics they have
    metrics: dict[str, MetricTally]
    checks: tuple[Check, ...] = ()
    segments: dict[str, tuple[str, ...]] = field(default_factory=dict)  # labels, by column
    days: tuple[date, ...] = ()
    arrivals: Floats | None = None  # (days, arms): units first seen on each day
    phase_units: Floats | None = None  # (phases, arms): units first seen in each phase

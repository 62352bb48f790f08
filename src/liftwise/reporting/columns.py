"""Each figure of an arm as a column: its label, its digits and what it means."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from liftwise.core import formats
from liftwise.metrics.kind import Kind
from liftwise.reporting.blocks import Column, Record
from liftwise.reporting.records import baseline, effect, kind_of


def write(kind: Kind, field: str, value: float | None, spread: float | None = None, digits: int = 3) -> str:
    """One value of `field` for a metric of this kind, with the digits that `spread` allows."""
    if "lift" in field:
        return formats.percent(value, spread=spread, digits=digits, signed=True)
    if field == "mean":
        return kind.value(value, spread=spread, digits=digits)
    return kind.amount(value, spread=spread, digits=digits, signed=field != "expected_loss")


def loss(kind: Kind, field: str, arm: Record) -> str:
    """A loss far below the arm's own uncertainty is negligible, however many zeros it has."""
    value, spread = arm.get(field), _spread(arm, "mean")
    floor = 10.0 ** (math.floor(math.log10(spread)) - 2) if spread else 0
    if value is not None and value < floor and (value > 0 or field != "loss_bound"):
        return "<" + kind.amount(floor)
    return kind.amount(value, spread=2 * (value or 0))  # two digits, a final zero included


def estimate(kind: Kind, field: str, arm: Record) -> tuple[str, str]:
    """A figure and its interval, rounded alike."""
    low, high = arm.get(f"{field}_low"), arm.get(f"{field}_high")
    if low is None or high is None:
        return write(kind, field, arm.get(field)), ""
    value, start, end = (write(kind, field, x, high - low) for x in (arm.get(field), low, high))
    return value, f"{start.removesuffix(' pp')} to {end}"


def chance_best(cells: Sequence[str]) -> Column:
    return Column("Chance to be best", cells, meaning="that it is truly better than every other arm.")


@dataclass(frozen=True)
class Columns:
    """The columns on offer for rows of one metric's arms: overall, or by segment or day."""

    metric: Record
    arms: Sequence[Record]

    def names(self) -> Column:
        return Column("Arm", [arm["arm"] for arm in self.arms], words=True)

    def choices(self, ruled_out: Collection[str]) -> Column:
        """The names, for a table of what choosing each arm would bring."""
        cells = [arm["arm"] + " (ruled out)" * (arm["arm"] in ruled_out) for arm in self.arms]
        meaning = "one that is ruled out harms a guardrail, however it does here." if ruled_out else ""
        return Column("Arm", cells, words=True, meaning=meaning)

    def successes(self) -> list[Column]:
        """A column, for the kinds of metric that count any."""
        cells = [formats.count(arm.get("successes")) for arm in self.arms]
        label = "Conversions" if kind_of(self.metric).is_rate else "Buyers"
        return [Column(label, cells)] if any(arm.get("successes") is not None for arm in self.arms) else []

    def observed(self) -> Column:
        kind = kind_of(self.metric)
        cells = [write(kind, "mean", arm.get("observed"), _spread(arm, "mean")) for arm in self.arms]
        return Column(
            "Observed" + ", uncapped" * self._is_capped,
            cells,
            meaning="the raw figure, before any prior or adjustment.",
        )

    @property
    def _is_capped(self) -> bool:
        return any(step["name"] == "cap" for step in self.metric.get("adjustments") or ())

    def units(self) -> Column:
        cells = [formats.count(arm["units"]) for arm in self.arms]
        return Column("Units", cells, meaning="how many users, sessions or the like were in the arm.")

    def own_units(self) -> Column:
        """For a table that has no row for the control."""
        meaning = f"those of {self._baseline} are not counted."
        return replace(self.units(), label="Arm's units", meaning=meaning)

    def mean(self) -> Column:
        meaning = "the best estimate, which with little data differs from the raw figure."
        label = kind_of(self.metric).mean_label + ", capped" * self._is_capped
        return self._estimate("mean", label, meaning, minor=True)

    def change(self) -> Column:
        return self.lift() if effect(self.metric) == "lift" else self.difference()

    def lift(self) -> Column:
        return self._estimate("lift", "Lift", f"the change from {self._baseline}, as a share of it.")

    def pooled_lift(self) -> Column:
        meaning = "pulled towards the other segments, so that luck in a small one is not read as an effect."
        return self._estimate("pooled_lift", "Pooled lift", meaning)

    def stands_out(self) -> Column:
        meaning = "its lift differs from the other segments' by more than luck, allowing for their number."
        cells = ["yes" if arm["stands_out"] else "" for arm in self.arms]
        return Column("Stands out", cells, meaning=meaning, words=True)

    def difference(self) -> Column:
        return self._estimate("diff", "Difference", f"the arm minus {self._baseline}{self._points}.")

    def mean_lift(self) -> Column:
        kind = kind_of(self.metric)
        cells = self._versus(lambda arm: write(kind, "lift", arm["lift_mean"], _spread(arm, "lift")))
        return Column("Mean lift", cells, meaning="the average of the likely lifts; Lift is their median.")

    def chance_to_beat(self) -> Column:
        cells = self._versus(lambda arm: formats.probability(arm["chance_to_beat"]))
        return Column("Chance to beat", cells, meaning=f"that the arm is truly better than {self._baseline}.")

    def chance_best(self) -> Column:
        return chance_best([formats.probability(arm["prob_best"]) for arm in self.arms])

    def status(self) -> Column:
        cells = [arm["status"] or formats.UNKNOWN for arm in self.arms]
        meaning = "a loser is shown to be worse; acceptable means within the tolerance."
        return Column("Status", cells, words=True, meaning=meaning)

    def guardrail(self) -> Column:
        meaning = "safe once harm beyond the margin is ruled out; harmful once it is shown."
        cells = self._versus(lambda arm: arm.get("guardrail") or formats.UNKNOWN)
        return Column("Guardrail", cells, meaning=meaning, words=True)

    def chance_wrong(self) -> Column:
        cells = [formats.probability(arm.get("chance_wrong")) for arm in self.arms]
        return Column("Chance wrong", cells, meaning="that you ship it, and another arm is better.")

    def loss_if_wrong(self) -> Column:
        return self._loss("loss_if_wrong", "Loss if wrong", f"what you then give up{self._points}.")

    def expected_loss(self) -> Column:
        return self._loss("expected_loss", "Expected loss", "the chance of being wrong times the loss if so.")

    def loss_bound(self) -> Column:
        return self._loss("loss_bound", "Loss at most", "a limit that holds however often you look.")

    def safe_range(self) -> Column:
        cells = self._versus(lambda arm: estimate(kind_of(self.metric), "safe", arm)[1] or formats.UNKNOWN)
        meaning = f"the arm minus {self._baseline}, in a range safe at every look."
        return Column("Always-valid interval", cells, meaning=meaning)

    def forecast(self, currency: str) -> Column:
        def ends(arm: Record) -> str:
            spread, both = _spread(arm, "forecast"), (arm["forecast_low"], arm["forecast_high"])
            low, high = (formats.money(end, currency, spread=spread, signed=True) for end in both)
            return "" if spread is None else f"{low} to {high}"

        meaning = f"what shipping the arm should really gain over {self._baseline}, with luck taken out."
        cells, interval = self._money("forecast", currency), self._interval(self._versus(ends))
        return Column("Forecast a year", cells, meaning=meaning, interval=interval)

    def impact(self, currency: str) -> Column:
        meaning = "the gain a year at face value, which tends to overstate a winner."
        return Column("As measured", self._money("impact", currency), meaning=meaning)

    @property
    def _control(self) -> str:
        return str(self.metric["control"])

    @property
    def _baseline(self) -> str:
        return baseline(self.metric)

    @property
    def _points(self) -> str:
        return ", in percentage points (pp)" if kind_of(self.metric).is_rate else ""

    def _versus(self, cell: Callable[[Record], str], blank: str = "") -> list[str]:
        """Cells that compare with the control, whose own is left blank: a dash would say "cannot tell"."""
        return [blank if arm["arm"] == self._control else cell(arm) for arm in self.arms]

    def _estimate(self, field: str, label: str, meaning: str, *, minor: bool = False) -> Column:
        kind, blank = kind_of(self.metric), None if field == "mean" else self._control
        pairs = [("baseline", "") if arm["arm"] == blank else estimate(kind, field, arm) for arm in self.arms]
        interval = replace(self._interval([ends for _, ends in pairs]), minor=minor)
        return Column(label, [value for value, _ in pairs], meaning=meaning, interval=interval)

    def _money(self, field: str, currency: str) -> list[str]:
        """With the digits that the verdict's sentence gives it."""
        return self._versus(lambda arm: formats.money(arm[field], currency, signed=True), "baseline")

    def _interval(self, cells: Sequence[str]) -> Column:
        level = formats.level(self.metric["level"])
        meaning = f"the true value lies in this range with {level} probability."
        return Column(f"{level} interval", cells, meaning=meaning)

    def _loss(self, field: str, label: str, meaning: str) -> Column:
        return Column(label, [loss(kind_of(self.metric), field, arm) for arm in self.arms], meaning=meaning)


def _spread(arm: Record, field: str) -> float | None:
    low, high = arm[f"{field}_low"], arm[f"{field}_high"]
    return None if low is None or high is None else float(high - low)

"""Is waiting worth it? What more data would gain, what it would cost, and how long a verdict is away."""

from dataclasses import dataclass

import numpy as np

from liftwise.core.formats import money
from liftwise.core.lazy import lazy
from liftwise.core.wording import At, counted, quoted
from liftwise.decisions.case import Case
from liftwise.decisions.pace import YEAR
from liftwise.decisions.timing import would_end
from liftwise.decisions.verdict import Decision
from liftwise.inference.arrays import Bools, Floats, divide
from liftwise.inference.joint_comparison import recompare
from liftwise.inference.totals import Means

WAITS = (1, 3, 7, 14, 28, 56, 91)  # in days: one week can fail to pay where four do
DAYS_TRIED = np.r_[1:14, 14:91:7, 91:YEAR:21].astype(float)
TRIFLE = 0.001  # of the metric's yearly worth, where the user has not said what is too little
_AS_NORMAL = 1e12  # units at which a Student-t posterior is Normal


@dataclass(frozen=True)
class Wait:
    """Testing on for `days`: what it should gain and cost over the coming year, in money."""

    days: int
    value: float
    cost: float
    net: float


@dataclass(frozen=True)
class Waiting:
    """Advice on a test that has no verdict yet. `worth_it` and `options` need stakes."""

    message: str
    worth_it: bool | None
    days_to_verdict: int | None
    options: tuple[Wait, ...] = ()


@dataclass(frozen=True, eq=False)
class Outlook:
    """The prospects of a batch. Arrays have the durations on a new first axis."""

    case: Case
    decision: Decision

    def tell(self, at: At) -> Waiting | None:
        if self._daily_units is None or not self._open[at]:
            return None
        days = int(self._days[at]) if np.isfinite(self._days[at]) else None
        away = f"a verdict is about {counted(days, 'day')} away" if days else None
        when = f"If the gap stays as it is, {away or 'no verdict will come within a year'}."
        if self.case.metric.stakes is None:
            return Waiting(when, None, days)
        value, cost = (np.moveaxis(figure, 0, -1)[at].tolist() for figure in self._value_and_cost)
        waits = (Wait(wait, v, c, v - c) for wait, v, c in zip(WAITS, value, cost, strict=True))
        options = tuple(wait for wait in waits if wait.days <= self._days_left[at])
        best = max(options, key=lambda option: option.net)
        worth_it, message = self._weigh(at, best, self.case.metric.stakes.currency)
        return Waiting(f"{message} {when}", worth_it, days, options)

    def pays(self, at: At) -> bool:
        """Whether to test on, as far as money can tell."""
        waiting = self.case.metric.stakes and self.tell(at)
        return not waiting or bool(waiting.worth_it)

    def _weigh(self, at: At, best: Wait, currency: str) -> tuple[bool, str]:
        """No sentence may offer an arm that has no verdict: whoever took it would ship by chance."""
        if (at_stake := self._at_stake(at)) <= self._trifle(at):
            risk = f"In a dead heat, keeping what you have would risk only {money(at_stake, currency)}"
            return False, f"Stop: too little is at stake. {risk} a year."
        length, unit = (best.days, "day") if best.days < 7 else (best.days // 7, "week")
        span = f"one more {unit}" if length == 1 else f"{length} more {unit}s"
        sums = f"{span} should gain {money(best.value, currency)} and cost {money(best.cost, currency)}"
        if best.net > 0:
            return True, f"Waiting is worth it: {sums}."
        # The sums are against taking the leader now. Only the control can be taken without a verdict.
        leader = np.nanargmax(self._score[at])
        if leader != self.case.comparison.control or not self.case.has_control:
            lead = f"{quoted(self.case.names(at)[leader])} leads, and to stop now is to give that up"
            return True, f"Test on: {lead}. But early leads often shrink, and it is not a proven win."
        return False, f"On these figures, waiting costs more than it gains: {sums}."

    def _at_stake(self, at: At) -> float:
        """The yearly loss in a dead heat, sd·φ(0), so that a lucky lead cannot make the stakes look small."""
        score = self._score[at]
        sd, leader = np.where(np.isnan(score), 0, self.case.comparison.sd[at]), np.nanargmax(score)
        spread = np.hypot(sd[leader], np.delete(sd, leader).max())
        return float(self.case.metric.yearly_value[at][0] * spread / np.sqrt(2 * np.pi))

    def _trifle(self, at: At) -> float:
        """An expected loss too small to test on for, in money a year."""
        case, cost = self.case, self.case.metric.stakes.weekly_cost if self.case.metric.stakes else 0
        loss = self._usual_trifle[at][0] * (cost == 0) if case.tolerance is None else case.tolerance[at][0]
        return float(case.metric.yearly_value[at][0] * loss + cost)

    @lazy
    def _open(self) -> Bools:
        """Tests that wait for their deciding metric, and have the data to say anything about it."""
        case, decision = self.case, self.decision
        judged = case.metric.has_enough(True) & case.comparison.known
        undecided = (decision.action == "continue") & ~decision.standings.acceptable.any(axis=-1)
        return np.asarray(undecided & judged.all(axis=-1))

    @lazy
    def _daily_units(self) -> Floats | None:
        """Each arm's new units a day: as given, else as on the timeline so far, else from all the traffic."""
        metric, stakes, units = self.case.metric, self.case.metric.stakes, self.case.totals.units
        shares = divide(units, units.sum(axis=-1, keepdims=True))
        if stakes and stakes.daily_units:
            return shares * stakes.daily_units
        if metric.timeline is not None:
            return shares * metric.pace * metric.coverage / YEAR
        return shares * metric.traffic / YEAR if stakes else None

    @lazy
    def _score(self) -> Floats:
        running = self._open[..., None] & ~self.decision.harmful
        return np.where(running, self.case.metric.sign * self.case.comparison.mean, np.nan)

    @lazy
    def _usual_trifle(self) -> Floats:
        return abs(self.case.totals.pooled) * TRIFLE

    @lazy
    def _value_and_cost(self) -> tuple[Floats, Floats]:
        case, stakes, daily = self.case, self.case.metric.stakes, self._daily_units
        assert stakes is not None
        assert daily is not None
        days = np.reshape(WAITS, (-1, *(1 for _ in case.shape)))
        yearly_value, traffic = case.metric.yearly_value[..., 0], case.metric.traffic[..., 0]
        value = self._gain(days[..., None] * daily) * yearly_value * (1 - days / YEAR)
        # Meanwhile the test's units meet arms that are probably worse, and everyone else the control.
        score = case.metric.sign * case.comparison.mean
        gap = np.fmax.reduce(self._score, axis=-1, keepdims=True) - score
        outside = np.maximum(traffic / YEAR - daily.sum(axis=-1), 0)
        forgone = (daily * gap).sum(axis=-1) + outside * gap[..., case.comparison.control]
        return value, days * (np.maximum(forgone, 0) * yearly_value / traffic + stakes.weekly_cost / 7)

    def _gain(self, more_units: Floats) -> Floats:
        """How much better a choice made after `more_units` should be, for each later unit.

        With posterior variance τ² and V the variance of the new data's mean, an arm's posterior mean will
        move by Normal(0, s²), s = τ²/√(τ² + V). The gain is E[best new mean] − best mean now, which is
        the leader's expected loss among those Normals: for two arms, s·ψ(|gap|/s).
        """
        comparison, totals = self.case.comparison, self.case.totals
        now = comparison.sd**2
        noise = divide(np.fmax(totals.unit_variance, now * totals.units), more_units)
        move = np.nan_to_num(divide(now, np.sqrt(now + noise)))
        units = np.where(np.isnan(self._score), 0, _AS_NORMAL)
        later = Means(comparison.mean, move * np.sqrt(_AS_NORMAL), units)
        return np.asarray(np.fmin.reduce(recompare(comparison, later, None).expected_loss, axis=-1))

    @lazy
    def _days(self) -> Floats:
        """Days until the rule decides or the horizon comes, if means and variances stay as they are."""
        totals, daily = self.case.totals, self._daily_units
        assert daily is not None
        days = DAYS_TRIED.reshape(-1, *(1 for _ in totals.shape))
        later = Means(totals.observed, np.sqrt(totals.unit_variance), totals.units + days * daily)
        first = np.where(would_end(self.decision, later, days[..., 0]), days[..., 0], np.inf).min(axis=0)
        return np.asarray(np.minimum(first, self._days_left))

    @lazy
    def _days_left(self) -> Floats:
        """Until a planned test ends, and infinite without a plan."""
        case, daily = self.case, self._daily_units
        assert daily is not None
        lacking = (case.rule.horizon or 0) - case.totals.units.mean(axis=-1)
        left = np.ceil(divide(lacking, daily.mean(axis=-1)))
        if self.decision.stage.day is not None and case.rule.planned:
            left = np.maximum(left, (case.rule.days or case.rule.min_days) - self.decision.day)
        return np.where(left > 0, left, np.inf)

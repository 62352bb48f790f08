"""All that is worked out about a batch of tests: once, on first use, and shared by its results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from liftwise.checks import Check
from liftwise.decisions import health, money, reasons
from liftwise.decisions.case import Case
from liftwise.decisions.verdict import Decision, Words, daily_actions, decide
from liftwise.decisions.waiting import Outlook
from liftwise.decisions.wording import At, Teller
from liftwise.inference.arrays import Floats

POSTERIOR_FIELDS = (
    *("mean", "mean_low", "mean_high", "prob_best", "chance_to_beat", "expected_loss"),
    *("diff", "diff_low", "diff_high", "lift", "lift_low", "lift_high", "lift_mean"),
)
MONEY_FIELDS = ("expected_cost", "impact", "impact_low", "impact_high")
RISK_FIELDS = ("chance_wrong", "loss_if_wrong")
BOUND_FIELDS = ("loss_bound", "safe_low", "safe_high")

_DERIVED: dict[str, Callable[["Findings"], Any]] = {
    "units": lambda found: np.rint(found.case.measured.units).astype(np.int64),
    "status": lambda found: found.decision.status,
    "expected_cost": lambda found: money.expected_cost(found.case),
    "impact": lambda found: money.impact(found.case),
    "impact_low": lambda found: money.impact_interval(found.case)[0],
    "impact_high": lambda found: money.impact_interval(found.case)[1],
    "chance_wrong": lambda found: money.chance_wrong(found.case.comparison),
    "loss_if_wrong": lambda found: money.loss_if_wrong(found.case.comparison),
    "loss_bound": lambda found: found.latest.loss_bound,
    "safe_low": lambda found: found.latest.safe_interval[0],
    "safe_high": lambda found: found.latest.safe_interval[1],
}


class Findings:
    def __init__(self, case: Case) -> None:
        self.case: Case = case
        self._fields: dict[str, Any] = {}

    def field(self, name: str) -> Any:
        """A figure for every arm. It is shared, and so read-only."""
        if name not in self._fields:
            if name in MONEY_FIELDS and self.case.stakes is None:
                figure = np.full(self.case.totals.shape, np.nan)
            else:
                figure = (
                    _DERIVED[name](self) if name in _DERIVED else getattr(self.case.comparison, name).view()
                )
            figure.flags.writeable = False
            self._fields[name] = figure
        return self._fields[name]

    @cached_property
    def decision(self) -> Decision:
        return decide(self.case)

    @cached_property
    def latest(self) -> Decision:
        """The decision on all the data, which differs only where the verdict stopped at the horizon."""
        return self.decision if self.decision.case is self.case else replace(self.decision, case=self.case)

    @cached_property
    def daily_actions(self) -> Words:
        return daily_actions(self.case, self.decision)

    @cached_property
    def outlook(self) -> Outlook:
        return Outlook(self.case, self.decision)

    @cached_property
    def curves(self) -> tuple[Floats, Floats]:
        return self.case.comparison.density()

    def checks(self, at: At) -> list[Check]:
        return [*_told(self._tellers, at), *self.case.scan_checks(at)]

    def warnings(self, at: At) -> list[Check]:
        """What is amiss with this metric where another one decides, under its name."""
        return [
            replace(check, message=f"{self.case.context.name}: {check.message}")
            for check in _told(self._bystander_tellers, at)
            if check.status != "pass"
        ]

    def places(self, at: At) -> list[At]:
        """Where each test under `at` lies, in flat order."""
        return [(*at, *rest) for rest in np.ndindex(self.case.shape[len(at) :])]

    @cached_property
    def _tellers(self) -> list[Teller]:
        return health.all_checks(self.case, self.decision)

    @cached_property
    def _bystander_tellers(self) -> list[Teller]:
        return health.metric_checks(self.case, None)


def _told(tellers: list[Teller], at: At) -> list[Check]:
    return [check for tell in tellers if (check := tell(at))]


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """What to do, and why. For a batch, each field is an array with one entry a test."""

    _found: Findings
    _at: At = ()

    @property
    def action(self) -> Any:
        """`ship`, `keep_control`, `continue`, `inconclusive` or `invalid`."""
        action = self._found.decision.action[self._at]
        return action.copy() if action.ndim else str(action)

    @property
    def arm(self) -> Any:
        """The arm to go with, or None."""
        return self._names(self._found.decision.choice)

    @property
    def leader(self) -> Any:
        """The arm that is ahead, chosen or not. None where the data are too thin or a check failed."""
        decision = self._found.decision
        return self._names(np.where(decision.failed, -1, decision.standings.leader))

    @cached_property
    def reason(self) -> Any:
        return self._each(reasons.reason)

    @cached_property
    def acceptable(self) -> Any:
        """Every arm that the rule would allow, once it has chosen one."""

        def names(decision: Decision, at: At) -> list[str]:
            allowed = decision.ready[at] & (decision.choice[at] >= 0)
            return [decision.case.arms[arm] for arm in np.flatnonzero(allowed)]

        return self._each(names)

    @cached_property
    def money(self) -> Any:
        """The yearly gain, with the risks of shipping and of holding back. None without stakes."""
        return self._each(lambda decision, at: reasons.money_sentence(self._found.case, decision, at))

    @cached_property
    def advice(self) -> Any:
        return self._each(reasons.advice)

    def to_dict(self) -> dict[str, Any]:
        parts = ("action", "arm", "reason", "acceptable", "leader", "money", "advice")
        return {part: getattr(self, part) for part in parts}

    def __repr__(self) -> str:
        if len(self._at) < len(self._found.case.shape):
            return f"Verdict(action={self.action!r}, arm={self.arm!r})"
        return f"Verdict(action={self.action!r}, arm={self.arm!r}, reason={self.reason!r})"

    def _names(self, arms: Any) -> Any:
        return np.array([*self._found.case.arms, None], dtype=object)[arms[self._at]]

    def _each(self, word: Callable[[Decision, At], Any]) -> Any:
        return for_each(self._found, self._at, lambda at: word(self._found.decision, at))


def for_each(found: Findings, at: At, word: Callable[[At], Any]) -> Any:
    """The words for one test, or an array of them for a batch."""
    shape = found.case.shape[len(at) :]
    return np.fromiter(map(word, found.places(at)), dtype=object).reshape(shape) if shape else word(at)

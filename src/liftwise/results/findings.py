"""All that is worked out about a batch of tests: once, on first use, and shared by its results."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftwise.core.checks import Check
from liftwise.core.lazy import lazy
from liftwise.core.wording import At, Teller
from liftwise.decisions import health, money
from liftwise.decisions.case import Case
from liftwise.decisions.timing import daily_actions, decide
from liftwise.decisions.verdict import Decision, Words
from liftwise.decisions.waiting import Outlook
from liftwise.inference.arrays import Floats

POSTERIOR_FIELDS = (
    *("mean", "mean_low", "mean_high", "prob_best", "chance_to_beat", "expected_loss"),
    *("diff", "diff_low", "diff_high", "lift", "lift_low", "lift_high", "lift_mean"),
)
MONEY_FIELDS = ("expected_cost", "impact", "impact_low", "impact_high")
RISK_FIELDS = ("chance_wrong", "loss_if_wrong")
BOUND_FIELDS = ("loss_bound", "safe_low", "safe_high")

_DERIVED: dict[str, Callable[["Findings"], Any]] = {
    "arm": lambda found: found.names,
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

    def __reduce__(self) -> tuple[type["Findings"], tuple[Case]]:
        """Pickle the case alone: the rest follows from it."""
        return Findings, (self.case,)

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

    @lazy
    def decision(self) -> Decision:
        return decide(self.case)

    @lazy
    def latest(self) -> Decision:
        """The decision on all the data, which differs only where the verdict stopped at the horizon."""
        return self.decision if self.decision.case is self.case else replace(self.decision, case=self.case)

    @lazy
    def daily_actions(self) -> Words:
        return daily_actions(self.case, self.decision)

    @lazy
    def outlook(self) -> Outlook:
        return Outlook(self.case, self.decision)

    @lazy
    def curves(self) -> tuple[Floats, Floats]:
        return self.case.comparison.density()

    @lazy
    def names(self) -> NDArray[np.object_]:
        """Each arm's name, in the shape of the figures."""
        case = self.case
        names = np.array(case.context.names or case.arms, dtype=object)
        return (
            names.reshape(case.totals.shape)
            if case.context.names
            else np.broadcast_to(names, case.totals.shape)
        )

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

    def for_each(self, at: At, tell: Callable[[At], Any]) -> Any:
        """What `tell` gives for one test, or an array of that for a batch."""
        shape = self.case.shape[len(at) :]
        return np.fromiter(map(tell, self.places(at)), dtype=object).reshape(shape) if shape else tell(at)

    @lazy
    def _tellers(self) -> list[Teller]:
        return health.all_checks(self.case, self.decision)

    @lazy
    def _bystander_tellers(self) -> list[Teller]:
        return health.metric_checks(self.case, None)


def _told(tellers: list[Teller], at: At) -> list[Check]:
    return [check for tell in tellers if (check := tell(at))]

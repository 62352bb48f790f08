"""All that is worked out about a batch of tests: once, on first use, and shared by its results."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftwise.core.checks import Check
from liftwise.core.lazy import lazy
from liftwise.core.messages import Message
from liftwise.core.wording import At, Teller
from liftwise.decisions import health
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.money import Forecast
from liftwise.decisions.timing import daily_actions, decide
from liftwise.decisions.verdict import Decision, Words
from liftwise.decisions.waiting import Outlook


class Findings:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.metrics = [MetricFindings(self, metric) for metric in case.metrics]
        self.deciding = self.metrics[case.deciding]

    def __reduce__(self) -> tuple[type["Findings"], tuple[Case]]:
        """Pickle the case alone: the rest follows from it."""
        return Findings, (self.case,)

    @lazy
    def decision(self) -> Decision:
        return decide(self.case)

    @lazy
    def daily_actions(self) -> Words:
        return daily_actions(self.case, self.decision)

    @lazy
    def outlook(self) -> Outlook:
        return Outlook(self.case, self.decision)

    @lazy
    def names(self) -> NDArray[np.object_]:
        """Each arm's name, in the shape of the figures."""
        names, shape = np.array(self.case.arms, dtype=object), self.case.totals.shape
        return names.reshape(shape) if len(names) > 1 else np.broadcast_to(names[0], shape)

    def checks(self, at: At) -> list[Check]:
        """Those of the test and of the metric that decides, and then what is amiss with the others."""
        warnings = [
            replace(check, message=Message(f"{name}: ", check.message))
            for name, tellers in self._other_tellers
            for check in _told(tellers, at)
            if check.status != "pass"
        ]
        return [*_told(self._tellers, at), *self.case.scan_checks(at), *warnings]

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
    def _other_tellers(self) -> list[tuple[str, list[Teller]]]:
        others = (metric for metric in self.case.metrics if metric is not self.case.metric)
        return [(metric.name, health.metric_checks(self.case.about(metric), None)) for metric in others]


class MetricFindings:
    """What the figures of one metric are made from."""

    def __init__(self, test: Findings, metric: Measurement) -> None:
        self.test, self.metric, self.comparison = test, metric, metric.comparison
        self.decides = metric is test.case.metric
        self.figures: dict[str, Any] = {}

    @property
    def names(self) -> NDArray[np.object_]:
        return self.test.names

    @property
    def decision(self) -> Decision:
        return self.test.decision

    @lazy
    def forecast(self) -> Forecast:
        return Forecast(self.metric, self.decision.fading if self.decides and self.metric.timeline else None)

    @lazy
    def latest(self) -> Decision:
        """The rule on all of this metric's data, though the verdict may have stopped at the horizon."""
        case = self.test.case if self.decides else self.test.case.about(self.metric)
        return self.decision if self.decision.case is case else replace(self.decision, case=case)


def _told(tellers: list[Teller], at: At) -> list[Check]:
    return [check for tell in tellers if (check := tell(at))]

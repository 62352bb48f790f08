"""How far each test of a batch has come."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from liftwise.core.wording import At
from liftwise.decisions.boundary import OVERRUN
from liftwise.decisions.rule import Rule
from liftwise.inference.arrays import Bools, Floats, Ints

NO = np.array(False)


@dataclass(frozen=True, eq=False)
class Stage:
    """Arrays that broadcast to the shape of the batch."""

    at_end: Bools  # the posterior decides, by the rule for one look
    over: Bools  # no more data is to come
    too_soon: Bools = field(default_factory=lambda: NO)  # for any verdict but harm
    shares: Mapping[str, Floats] = field(default_factory=dict)  # of the plan, by metric; inf once past it
    haste: Floats | float = 1.0  # see `Boundary.haste`
    day: Ints | None = None  # of the timeline, from 0: the one whose data are judged
    today: Ints | None = None  # the last one known, which is later where an earlier verdict stands

    def is_earlier(self, at: At) -> bool:
        """Whether the test's verdict is that of an earlier day."""
        return self.day is not None and self.today is not None and bool(self.day[at] < self.today[at])

    @classmethod
    def of_plan(cls, rule: Rule, shares: Mapping[str, Floats], share: Floats) -> "Stage":
        """By the deciding metric's `share` alone. Only a tolerance calls for the posterior at the end."""
        over = np.asarray(share >= 1)
        tolerant = rule.tolerance is not None or rule.money_tolerance is not None
        return cls(np.asarray(over & (share <= OVERRUN) & tolerant), over, shares=shares)

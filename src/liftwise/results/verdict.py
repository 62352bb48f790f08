"""The verdict as users meet it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from liftwise.core.lazy import lazy
from liftwise.core.wording import At
from liftwise.inference.arrays import Ints
from liftwise.reporting import reasons
from liftwise.reporting.money import money_sentence
from liftwise.results.findings import Findings


def _acceptable(found: Findings, at: At) -> list[str]:
    return found.names[at][found.decision.ready[at]].tolist() if found.decision.choice[at] >= 0 else []


def _advice(found: Findings, at: At) -> str | None:
    return reasons.advice(found.decision, at, waiting_pays=found.outlook.pays(at))


_WORDS: dict[str, Callable[[Findings, At], Any]] = {
    "reason": lambda found, at: reasons.reason(found.case, found.decision, at),
    "acceptable": _acceptable,
    "money": lambda found, at: money_sentence(found.case, found.decision, found.deciding.forecast, at),
    "advice": _advice,
}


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

    @lazy
    def arm(self) -> Any:
        """The arm to go with, or None."""
        return self._names(self._found.decision.choice)

    @lazy
    def leader(self) -> Any:
        """The arm that is ahead, chosen or not. None where the data are too thin or a check failed."""
        return self._names(self._found.decision.leader)

    @lazy
    def reason(self) -> Any:
        """One plain sentence."""
        return self._words("reason")

    @lazy
    def acceptable(self) -> Any:
        """Every arm that the rule would allow, once it has chosen one."""
        return self._words("acceptable")

    @lazy
    def money(self) -> Any:
        """The yearly gain, with the risks of shipping and of holding back. None without stakes."""
        return self._words("money")

    @lazy
    def advice(self) -> Any:
        """One line on how to get a verdict, where there is none."""
        return self._words("advice")

    def to_dicts(self) -> list[Any]:
        """One plain record a test, in flat order."""
        parts = ("action", "arm", "leader")
        columns = {part: np.ravel(np.asarray(getattr(self, part), dtype=object)).tolist() for part in parts}
        places = self._found.places(self._at)
        columns |= {part: [tell(self._found, at) for at in places] for part, tell in _WORDS.items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def __repr__(self) -> str:
        reason = f", reason={self.reason!r}" if isinstance(self.action, str) else ""
        return f"Verdict(action={self.action!r}, arm={self.arm!r}{reason})"

    def _names(self, arms: Ints) -> Any:
        arm = np.asarray(arms[self._at])[..., None]
        names = np.take_along_axis(self._found.names[self._at], arm, axis=-1)
        names[arm < 0] = None
        return names[..., 0][()]

    def _words(self, part: str) -> Any:
        return self._found.for_each(self._at, partial(_WORDS[part], self._found))

"""`learn_prior`: from past tests to a prior on lift."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftwise.core.errors import InputError
from liftwise.core.formats import count
from liftwise.core.messages import Message, worded
from liftwise.inference.learning import MIN_EVIDENCE, MIN_TESTS, groups_of, learn, typical_winner
from liftwise.inference.priors import LiftPrior
from liftwise.inference.totals import Totals
from liftwise.results.analysis import Analysis

Past = Totals | Iterable[Totals | Analysis] | Mapping[Any, Totals | Analysis]


@dataclass(frozen=True, kw_only=True)
class LearnedPrior:
    """`prior` is what `compare` and metrics take. Printing this says what it means."""

    prior: LiftPrior
    scale_low: float  # 90% intervals
    scale_high: float
    centre_low: float
    centre_high: float
    tests: int  # how many had two arms with enough data
    winner_lift: float  # that of a typical winner, as seen
    shrunk_lift: float  # what the prior makes of it
    invalid: int  # tests left out for a failed check, such as that of the split
    too_small: int  # tests left out for want of two arms with enough data

    @property
    def sentences(self) -> list[str]:
        left_out = {"failed a health check": self.invalid, "had too little data": self.too_small}
        reasons = [f"{count(tests)} that {reason}" for reason, tests in left_out.items() if tests]
        scale, low, high = (f"{each:.3g}" for each in (self.prior.scale, self.scale_low, self.scale_high))
        centre = (
            f"Its centre, the typical variant's lift, is {self.prior.centre:+.1%} "
            f"({self.centre_low:+.1%} to {self.centre_high:+.1%})."
            if self.prior.centre
            else "It is centred on zero, since no test names a control."
        )
        luck = 1 - self.shrunk_lift / self.winner_lift if self.winner_lift else 0
        return [
            f"Learned from {count(self.tests)} tests"
            + (f", leaving out {' and '.join(reasons)}." if reasons else "."),
            f"The prior on log lift has the scale {scale} (90% interval {low} to {high}). {centre}",
            f"A typical winner, seen at {self.winner_lift:+.1%}, is expected to deliver "
            f"{self.shrunk_lift:+.1%}"
            + (f": the prior takes {min(luck, 1):.0%} of its lift to be luck." if luck > 0 else "."),
        ]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "prior": self.prior.to_dict(), "summary": " ".join(self.sentences)}

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def learn_prior(tests: Past) -> LearnedPrior:
    """Learn a prior on lift from all of a team's past tests, the losers included.

    `tests` is what `analyze_many` returns, totals of shape (tests, arms), or a list of totals or analyses.
    An analysis gives its primary metric, and is left out if it is `invalid`. In totals, the control is first.
    """
    alike, invalid, direction = defaultdict[tuple[bool, Hashable], list[Totals]](list), 0, 1
    for number, test in enumerate(_listed(tests)):
        if not isinstance(test, Analysis):
            totals = _validated(test, number)
            alike[True, totals.layout].append(totals)
        elif test.verdict.action == "invalid":
            invalid += 1
        else:
            result = test.primary
            alike[result.has_control, result.totals.layout].append(result.totals)
            direction = -1 if result.lower_is_better else 1
    groups, sound = [], 0
    for (has_control, _), each in alike.items():
        batch = Totals.stack(each).reshape(-1, each[0].shape[-1])
        groups += groups_of(batch, has_control=has_control)
        sound += batch.shape[0]
    if (used := sum(group.shape[2] for group in groups)) < MIN_TESTS:
        failed = Message(f" ({invalid} more ", worded("failed a health check: see `split`)"))
        raise InputError(
            f"a prior needs at least {MIN_TESTS} past tests to learn from, and {used} can be used",
            failed if invalid else "",
            f". A test needs two arms, each with {MIN_EVIDENCE} expected conversions or buyers, or as many "
            "units and a mean clearly above zero. Add tests, or state a prior on lift yourself.",
        )
    learned = learn(groups)
    scale, centre = learned.scale_interval, learned.centre_interval
    seen, shrunk = typical_winner(groups, learned.prior, direction)
    return LearnedPrior(
        prior=learned.prior,
        scale_low=scale[0],
        scale_high=scale[1],
        centre_low=centre[0],
        centre_high=centre[1],
        tests=used,
        winner_lift=seen,
        shrunk_lift=shrunk,
        invalid=invalid,
        too_small=sound - used,
    )


def _listed(tests: Past) -> Iterable[Any]:
    if isinstance(tests, Totals | Analysis | str) or not isinstance(tests, Iterable):
        return [tests]
    return tests.values() if isinstance(tests, Mapping) else tests


def _validated(totals: Any, number: int) -> Totals:
    if not isinstance(totals, Totals) or not totals.shape or not np.prod(totals.shape):
        raise InputError(
            f"learn_prior takes totals with arms, or what analyze_many returns; got {totals!r:.80}."
        )
    try:
        totals.validate([str(arm + 1) for arm in range(totals.shape[-1])])
    except InputError as error:
        raise InputError(f"at index {number} of the past tests, {error}") from None
    return totals

"""`learn_prior`: from past tests to a prior on lift."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftwise.core.errors import InputError
from liftwise.core.formats import count
from liftwise.inference.learning import Fit, fit
from liftwise.inference.totals import Totals
from liftwise.results.analysis import Analysis

Past = Totals | Iterable[Totals | Analysis] | Mapping[Any, Totals | Analysis]


@dataclass(frozen=True, kw_only=True)
class LearnedPrior(Fit):
    """`prior` is what `compare` and metrics take. Printing this says what it means."""

    invalid: int  # tests left out for a failed check, such as that of the split
    too_small: int  # tests left out for want of two arms with enough data

    @property
    def sentences(self) -> list[str]:
        left_out = {"failed a health check": self.invalid, "had too little data": self.too_small}
        reasons = [f"{count(tests)} that {reason}" for reason, tests in left_out.items() if tests]
        scale, low, high = (f"{each:.3g}" for each in (self.prior.scale, self.scale_low, self.scale_high))
        return [
            f"Learned from {count(self.tests)} tests"
            + (f", leaving out {' and '.join(reasons)}." if reasons else "."),
            f"The prior on log lift has the scale {scale} (90% interval {low} to {high}).",
            f"A typical winner, seen at {self.winner_lift:+.1%}, is expected to deliver "
            f"{self.shrunk_lift:+.1%}: the prior takes "
            f"{1 - self.shrunk_lift / self.winner_lift:.0%} of its lift to be luck.",
        ]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "prior": self.prior.to_dict(), "summary": " ".join(self.sentences)}

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def learn_prior(tests: Past) -> LearnedPrior:
    """Learn a prior on lift from all of a team's past tests, the losers included.

    `tests` is what `analyze_many` returns, totals of shape (tests, arms), or a list of totals or analyses.
    An analysis gives its primary metric, and is left out if it is `invalid`.
    """
    alike, invalid = defaultdict[Hashable, list[Totals]](list), 0
    for number, test in enumerate(_listed(tests)):
        if isinstance(test, Analysis):
            if test.verdict.action == "invalid":
                invalid += 1
                continue
            totals = test.primary.totals
        else:
            totals = _validated(test, number)
        alike[totals.layout].append(totals)
    batches = [Totals.stack(each).reshape(-1, each[0].shape[-1]) for each in alike.values()]
    sound = sum(batch.shape[0] for batch in batches)
    found = fit(batches, invalid)
    return LearnedPrior(**vars(found), invalid=invalid, too_small=sound - found.tests)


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

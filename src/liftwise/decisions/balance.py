"""The check that the split holds within segments, as randomisation promises."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import chdtrc, xlogy

from liftwise.core.checks import Check
from liftwise.core.formats import count, percent
from liftwise.core.wording import quoted
from liftwise.inference.arrays import Floats
from liftwise.inference.moments import share

FALSE_ALARM = 1e-4  # at one look, shared among the segments and arms


def check_balance(segments: Mapping[str, tuple[Sequence[str], Floats]], arms: Sequence[str]) -> Check:
    """By column: its segments, and their units as (segments, phases, arms).

    An arm's share of each segment is set against its share of the rest in the same phase, by a G test.
    """
    tried = sum(len(labels) for labels, _ in segments.values()) * len(arms)
    for column, (labels, units) in segments.items():
        rest = units.sum(axis=0) - units
        evidence = 2 * (share_fit(units) + share_fit(rest) - share_fit(units + rest)).sum(axis=1)
        chance = chdtrc(units.shape[1], evidence.clip(0))
        if chance.min(initial=1) < FALSE_ALARM / max(tried, 1):
            at, arm = np.unravel_index(evidence.argmax(), evidence.shape)
            own, others = units[at].sum(axis=0), rest[at].sum(axis=0)
            return Check.failure(
                "segment balance",
                f"arm {quoted(arms[arm])} has {percent(own[arm] / own.sum())} of the "
                f"{count(own.sum())} units whose "
                f"{quoted(column)} is {quoted(labels[at])}, "
                f"but {percent(others[arm] / others.sum())} of the rest.",
                "If that is known before exposure, the arms are not alike: look for lost or wrongly assigned "
                "units there. If the test can change it, it cannot be a segment.",
            )
    return Check("segment balance", "pass", "The split is the same in every segment.")


def share_fit(units: Floats) -> Floats:
    """The log likelihood of each arm's units against all the others', at the share that it has."""
    everyone = units.sum(axis=-1, keepdims=True)
    own = share(units, everyone)
    return np.asarray(xlogy(units, own) + xlogy(everyone - units, 1 - own))

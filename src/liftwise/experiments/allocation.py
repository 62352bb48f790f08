"""Thompson sampling: each arm's share of new units is its probability of being the best."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from liftwise.core.formats import level
from liftwise.core.validation import require
from liftwise.core.wording import named
from liftwise.decisions.case import Case
from liftwise.decisions.ending import Contest
from liftwise.decisions.timing import decide
from liftwise.inference.arrays import Bools, Floats

DEFAULT_FLOOR = 0.05
LEAST_FLOOR = 0.001
PLACES = 4  # shares are kept to a hundredth of a percent


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """The next split and the one before it, as fractions by arm."""

    split: dict[str, float]
    previous: dict[str, float]
    prob_best: dict[str, float | None]  # None where it played no part
    reason: str


def checked_floor(floor: float | None, arms: int) -> float:
    """By default 5%, or half an even share where that is less."""
    if floor is None:
        return min(DEFAULT_FLOOR, 0.5 / arms)
    cure = f"With {arms} arms, give a fraction from {LEAST_FLOOR:g} to 1/{arms}, such as {0.1 / arms:.1g}."
    require("the floor", floor, np.nextafter(LEAST_FLOOR, 0), np.nextafter(1 / arms, 1), cure)
    return floor


def floored(weights: Floats, floor: float) -> Floats:
    """max(floor, λ·weights), with the λ that makes the shares sum to 1.

    If the m heaviest arms are the ones above the floor, λ = (1 − (arms − m)·floor) / their weight.
    The true m is the one that gives the least λ.
    """
    heaviest = np.cumsum(-np.sort(-weights, axis=-1), axis=-1)
    others = np.arange(weights.shape[-1])[::-1]
    scale = ((1 - others * floor) / heaviest).min(axis=-1, keepdims=True)
    return np.asarray(np.maximum(floor, scale * weights))


def thin_arms(case: Case) -> Bools:
    """An arm with almost no data owes its probability to its prior: beside a 4% rate, 0/0 is 96% best."""
    return ~case.metric.has_enough(True)


def chances(case: Case) -> Floats:
    """`prob_best` among the arms that no guardrail rules out. NaN for a test while any arm is thin."""
    sound = ~decide(case).harmful
    alone = sound.sum(axis=-1, keepdims=True) == 1
    best = np.where(sound, np.where(alone, 1, Contest(case.comparison, sound).prob_best), 0)
    return np.where(thin_arms(case).any(axis=-1, keepdims=True), np.nan, best)


def thompson_shares(prob_best: Floats, current: Floats, floor: float) -> Floats:
    """The next shares of a batch of tests. Those without probabilities keep their `current` shares."""
    return floored(np.where(np.isnan(prob_best).any(axis=-1, keepdims=True), current, prob_best), floor)


def propose(case: Case, current: Mapping[str, float], floor: float) -> Allocation:
    """The next split of a batch of one test. An arm that has been switched off stays off."""
    arms, total = case.arms[0], sum(current.values())
    previous = {arm: share / total for arm, share in current.items()}
    (best,), (thin,), (harmful,) = chances(case), thin_arms(case), decide(case).harmful
    shares = thompson_shares(best, np.array([previous[arm] for arm in arms]), floor).round(PLACES)
    shares[shares.argmax()] += 1 - shares.sum()
    if thin.any():
        reason = f"There is too little data on {named(arms, thin)} to move traffic, so the split stands"
    elif harmful.any():
        rest = "The rest share by their probability of being best"
        reason = f"A guardrail rules out {named(arms, harmful)}. {rest}"
    else:
        reason = "Each arm's share is its probability of being best"
    known = {arm: float(p) for arm, p in zip(arms, best, strict=True) if not np.isnan(p)}
    return Allocation(
        split=dict.fromkeys(current, 0.0) | dict(zip(arms, shares.round(PLACES).tolist(), strict=True)),
        previous=previous,
        prob_best={arm: known.get(arm) for arm in current},
        reason=f"{reason}, with a floor of {level(round(floor, PLACES))}.",
    )

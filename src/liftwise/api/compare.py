"""`compare`: from totals to a result."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np

from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.core.messages import worded
from liftwise.core.options import option
from liftwise.core.validation import expect, require_flag, require_probability
from liftwise.core.wording import listed, quoted
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.rule import Rule, Stakes
from liftwise.decisions.shares import Split, planned_shares
from liftwise.inference.joint_comparison import comparison_of
from liftwise.inference.priors import ArmPrior, LiftPrior, Prior
from liftwise.inference.totals import MAX_ARMS, Totals
from liftwise.metrics import KINDS
from liftwise.results.findings import Findings
from liftwise.results.result import Result

CONTROL_NAMES = ("control", "ctrl", "original", "baseline", "a")
_GROUP_WORDS = re.compile(r"^(variant|variation|group|version|arm)[ _-]|[ _-](group|variant|arm)$")

Priors = ArmPrior | LiftPrior | Mapping[str, ArmPrior | None] | Sequence[ArmPrior | None] | None

_DEFAULT_RULE = Rule()


@dataclass(frozen=True, kw_only=True)
class Terms:
    """How a test is judged, whether from totals or from rows."""

    control: str | None = option(
        "Control", "The arm that lifts are measured against. By default, by its name."
    )
    split: Split = option(
        "Planned split",
        "The planned shares, as in control=90,b=10 (equal by default), or any to skip the split check.",
        grammar.split,
    )
    level: float = option("Interval level", "Of the credible intervals.", grammar.fraction, 0.9)
    rule: Rule | None = None
    stakes: Stakes | None = None

    def __post_init__(self) -> None:
        check_terms(self.rule, self.stakes, self.level)


def compare(
    totals: Totals,
    arms: Iterable[str] | None = None,
    *,
    control: str | int | None = None,
    split: Split = None,
    rule: Rule | None = None,
    stakes: Stakes | None = None,
    prior: Priors = None,
    level: float = 0.9,
    lower_is_better: bool = False,
) -> Result:
    """Compare the arms of one test, or of many: arms lie on the last axis of the totals.

    `control` is a name or a position; by default it is the arm named like one, else the first. `split` is
    the planned shares, equal if not given, or "any" for counts that were not randomised. `prior` is one
    for all arms, or one an arm, by name or in order. `level` is that of the credible intervals.

    >>> from liftwise import BinaryTotals
    >>> compare(BinaryTotals(conversions=[400, 520], units=[10_000, 10_000])).verdict.action
    'ship'
    """
    expect("totals", totals, Totals, "totals of some kind, such as BinaryTotals")
    require_flag("lower_is_better", lower_is_better)
    check_terms(rule, stakes, level)
    names = _arm_names(arms, totals)
    totals.validate(names)
    found = find_control(names, control)
    comparison = comparison_of(
        totals,
        control=found or 0,
        prior=prior_by_arm(prior, names),
        level=level,
        lower_is_better=bool(lower_is_better),
    )
    if prior is not None:
        _ = comparison.posterior  # a prior of the wrong family is refused now, not on first use
    shares = planned_shares(split, names)
    if shares is not None and shares.ndim > 1:
        raise InputError("totals have no phases, so give one split: each arm's planned share.")
    if stakes and (stakes.value or 1) > 1 and KINDS[totals.kind].is_money:
        cause = f"the metric is money already, but the stakes give a value of {stakes.value:g}. "
        raise InputError(cause, worded("Leave out `value`, or give a profit margin below 1."), field="value")
    if stakes:
        stakes.require_traffic()
    metrics = (Measurement(comparison, stakes),)
    return Result(
        Findings(Case(metrics, [names], rule or _DEFAULT_RULE, shares, assumed_control=found is None))
    )


def check_terms(rule: Rule | None, stakes: Stakes | None, level: float = 0.9) -> None:
    require_probability("level", level, 0)
    if rule is not None:
        expect("rule", rule, Rule, "a Rule, such as Rule(final=True)")
    if stakes is not None:
        expect("stakes", stakes, Stakes, "Stakes, such as Stakes(traffic=1_000_000, value=28)")


def default_name(position: int) -> str:
    return ascii_uppercase[position] if position < len(ascii_uppercase) else f"arm {position + 1}"


def _arm_names(arms: Iterable[str] | None, totals: Totals) -> tuple[str, ...]:
    count = totals.shape[-1] if totals.shape else 1
    if arms is not None and (isinstance(arms, str) or not hasattr(arms, "__iter__")):
        raise InputError(f'arms must be a list of names, such as ["control", "b"]; got {arms!r:.60}.')
    if count > MAX_ARMS:
        raise InputError(
            f"there are {count:,} arms, and the limit is {MAX_ARMS:,}. Do arms lie on the last axis?"
        )
    names = tuple(map(default_name, range(count)) if arms is None else map(str, arms))
    if len(names) != count:
        raise InputError(f"there are {len(names)} names for {count} arms. Give one name for each arm.")
    if count < 2:
        found = f"only one arm, {quoted(names[0])}" if names else "no arm"
        raise InputError(f"there is {found}. A comparison needs at least two arms.")
    if len(set(names)) < count:
        name, times = Counter(names).most_common(1)[0]
        raise InputError(f"{times} arms are named {quoted(name)}. Give each arm its own name.")
    return names


def find_control(arms: Sequence[str], control: str | int | None = None) -> int | None:
    """The position of the given control, or else of the arm named like one. None if there is no such arm."""
    if control is None:
        plain = [_GROUP_WORDS.sub("", arm.strip().casefold()) for arm in arms]
        for name in CONTROL_NAMES:
            if name in plain:
                return plain.index(name)
        return None
    if str(control) in arms:
        return arms.index(str(control))
    if isinstance(control, int | np.integer) and 0 <= control < len(arms):
        return int(control)
    raise InputError(
        f"the control is given as {quoted(str(control))}, but the arms are {listed(arms)}.", field="control"
    )


def prior_by_arm(prior: Priors, arms: Sequence[str]) -> Prior:
    """The prior as inference takes it: one for the test, or a tuple in the arms' order."""
    if prior is None or isinstance(prior, ArmPrior | LiftPrior):
        return prior
    if isinstance(prior, Mapping):
        by_name = {str(arm): each for arm, each in prior.items()}
        if unknown := [arm for arm in by_name if arm not in arms]:
            raise InputError(f"there is a prior for {listed(unknown)}, but the arms are {listed(arms)}.")
        prior = [by_name.get(arm) for arm in arms]
    if not isinstance(prior, Sequence) or not all(isinstance(each, ArmPrior | None) for each in prior):
        raise InputError(
            "prior must be a BetaPrior or NormalPrior, for all arms or for each, or one LiftPrior "
            f"for the test; got {prior!r:.60}."
        )
    if len(prior) != len(arms):
        raise InputError(
            f"there are {len(prior)} priors for {len(arms)} arms. Give one an arm, None for the default."
        )
    return tuple(prior)

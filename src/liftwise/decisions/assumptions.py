"""Checks that state what was assumed for the user, and why a figure is blank."""

import numpy as np

from liftwise.core.checks import Check
from liftwise.core.formats import number, percent
from liftwise.core.messages import Message, Option
from liftwise.core.wording import At, Teller, named, quoted
from liftwise.decisions.boundary import OVERRUN
from liftwise.decisions.case import Case
from liftwise.decisions.sequential import Bounds
from liftwise.decisions.verdict import Decision
from liftwise.inference.arrays import Floats
from liftwise.inference.totals import Span

NEARLY_ALL = 0.995
HALVINGS = 7  # to within 2%


def control(case: Case) -> Teller | None:
    if not case.has_control:
        message = "No arm is named like a control, so lifts are against {}. Name one with "
    elif case.assumed_control:
        message = "The first arm, {}, is taken as the control. Name another with "
    else:
        return None

    def tell(at: At) -> Check:
        name = quoted(case.names(at)[case.comparison.control])
        return Check("control", "warn", Message(message.format(name), Option("control"), "."))

    return tell


def value(case: Case) -> Teller | None:
    stakes, is_money = case.metric.stakes, case.metric.kind.is_money
    if stakes is None:
        return None
    if is_money and stakes.value not in (None, 1):
        message = (
            f"Each 1 of revenue is counted as {number(stakes.value)} in money. "
            "Unless that is a margin or an exchange rate, leave out "
        )
    elif not is_money and stakes.value is None:
        message = "The metric is taken to be money already. If it is not, give what one unit is worth with "
    else:
        return None
    return lambda at: Check("value", "warn", Message(message, Option("value"), "."))


def coverage(case: Case) -> Teller | None:
    def tell(at: At) -> Check | None:
        if (share := case.metric.coverage[at][0]) > NEARLY_ALL:
            return None
        message = (
            f"The money counts {percent(share)} of the traffic: the share of units that have this metric."
        )
        return Check("coverage", "warn", message)

    return tell if case.metric.stakes else None


def denominator(case: Case) -> Teller | None:
    """A ratio can rise because its denominator fell, as order value does when small orders are lost."""
    message = (
        "The denominator per unit of {} differs from the control's, so a better ratio need not "
        "mean more in total, as the money as measured assumes. Judge the numerator per unit too."
    )
    per, control = case.metric.measured.denominator, case.comparison.control
    if per is None:
        return None
    bounds = Bounds(per, case.rule)
    moved = abs(bounds.observed - bounds.observed[..., control, None]) > bounds.radius(control)
    return case.warning(moved & (per.units >= case.metric.kind.minimum.before_end), "denominator", message)


def lift(case: Case) -> Teller:
    comparison = case.comparison
    no_mean = np.isnan(comparison.lift_mean) & ~np.isnan(comparison.diff)

    def tell(at: At) -> Check | None:
        name = quoted(case.names(at)[comparison.control])
        if comparison.lift_withheld[at]:
            message = (
                f"Lift is withheld: the mean of {name} is within 3 standard errors of zero, so a change "
                "relative to it could be anything. Read the difference instead."
            )
            return Check("lift", "warn", message)
        if arms := named(case.names(at), comparison.uninformed[at] & ~np.isnan(comparison.diff[at])):
            message = f"Lift and money cannot be told for {arms}: every unit there and in {name} is the same."
            return Check("lift", "warn", message)
        if no_mean[at].any():
            message = (
                f"The mean of the lift is blank: {name} may be so near zero that a change relative to it "
                "has no finite mean. The lift shown is its median."
            )
            # A mean that is 3 to 10 standard errors from zero is ordinary. A control with no events is not.
            return Check("lift mean", "warn" if comparison.posterior.positive else "pass", message)
        return None

    return tell


def horizon(case: Case, decision: Decision) -> Teller | None:
    """Where a planned test has gone on after its verdict or its end."""
    stage = decision.stage
    if not case.rule.planned:
        return None

    def tell(at: At) -> Check | None:
        if stage.is_earlier(at):
            message = f"The verdict is as it stood on day {decision.day[at]}; the figures use all the data."
        elif stage.shares[case.metric.name][at] > OVERRUN:
            message = "The test has run past its plan, so only an overwhelming lead can still ship an arm."
        else:
            return None
        return Check("horizon", "warn", message)

    return tell


def changing(decision: Decision) -> Teller | None:
    if decision.stage.today is None:
        return None
    found = decision.fading

    def tell(at: At) -> Check | None:
        names = decision.case.names(at)
        changes = [
            f"{quoted(names[arm])} had {found.phrase((*at, arm))}"
            for arm in np.flatnonzero(~np.isnan(found.lift[at])).tolist()
        ]
        message = f"The lift has changed, so its average may not last: {'; '.join(changes)}."
        return Check("changing effect", "warn", message) if changes else None

    return tell


def guessed(case: Case, decision: Decision | None) -> Teller | None:
    """A figure that the totals came without and, where that can be told, how far off it may be."""
    if (guess := case.totals.guess) is None:
        return None
    cure = f"{guess.cure}, or analyse the rows."
    if decision is None or guess.span is None:
        return lambda at: Check(guess.name, "warn", f"{guess.assumed} {cure}")
    (turn, changed), used = _turning_point(decision, guess.span), guess.span.used

    def tell(at: At) -> Check:
        shown, side = number(turn[at], digits=2), "more" if turn[at] > used else "less"
        if changed.choice[at] != decision.choice[at]:
            effect = f"At {shown} or {side}, the verdict would be {changed.phrase(at)}."
        else:
            effect = f"The verdict is the same at {shown}."
        return Check(guess.name, "warn", f"{guess.assumed} {effect} {cure}")

    return tell


def _turning_point(decision: Decision, span: Span) -> tuple[Floats, Decision]:
    """The nearest value of the guess that changes each verdict, by bisection, and the decision at it.

    A larger one can only undo a choice, and a smaller one bring it about.
    """
    least, used, most, totals_at = span

    def supposing(value: Floats) -> Decision:
        return decision.supposing(totals_at(np.asarray(value)[..., None]), decision.case.comparison.prior)

    near, far = np.full(decision.case.shape, used), np.where(decision.choice < 0, least, most)
    at_far = supposing(far)
    turns = at_far.choice != decision.choice
    if not turns.any():
        return far, at_far
    for _ in range(HALVINGS):
        middle = np.sqrt(near * far)
        changed = turns & (supposing(middle).choice != decision.choice)
        near, far = np.where(changed, near, middle), np.where(changed, middle, far)
    return far, supposing(far)

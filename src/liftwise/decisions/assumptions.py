"""Checks that state what was assumed for the user, and why a figure is blank."""

import numpy as np

from liftwise.core.checks import Check
from liftwise.core.formats import count, number, percent
from liftwise.core.wording import At, Teller, named, quoted
from liftwise.decisions.case import Case
from liftwise.decisions.timing import OVERRUN
from liftwise.decisions.verdict import Decision
from liftwise.inference.arrays import Floats
from liftwise.inference.totals import ASSUMED_CV, RatioTotals, RevenueTotals
from liftwise.reporting.reasons import outcome

CV_RANGE = (0.125, 32.0)  # from nearly one price for all, to far beyond any shop's spread
NEARLY_ALL = 0.995
CV_HALVINGS = 7  # to within 2%


def _always(check: Check) -> Teller:
    return lambda at: check


def control(case: Case) -> Teller | None:
    if not case.context.has_control:
        message = "No arm is named like a control, so lifts are against {}. Name one with --control."
    elif case.context.assumed_control:
        message = "The first arm, {}, is taken as the control. Name another with --control."
    else:
        return None
    return lambda at: Check(
        "control", "warn", message.format(quoted(case.names(at)[case.comparison.control]))
    )


def correlation(case: Case) -> Teller | None:
    if not isinstance(case.totals, RatioTotals) or case.totals.correlation is not None:
        return None
    message = (
        "The numerator and denominator are assumed to be independent. If they rise together, as revenue "
        "and orders do, the intervals are too wide; if one falls as the other rises, too narrow. "
        "Give their correlation, or analyse the rows."
    )
    return _always(Check("correlation", "warn", message))


def value(case: Case) -> Teller | None:
    if case.stakes is None:
        return None
    if case.kind == "revenue" and case.stakes.value not in (None, 1):
        message = (
            f"Each 1 of revenue is counted as {number(case.stakes.value)} in money. "
            "Unless that is a margin or an exchange rate, leave out --value."
        )
    elif case.kind != "revenue" and case.stakes.value is None:
        message = (
            "The metric is taken to be money already. If it is not, give what one unit is worth with --value."
        )
    else:
        return None
    return _always(Check("value", "warn", message))


def coverage(case: Case) -> Teller | None:
    def tell(at: At) -> Check | None:
        if (share := case.coverage[at][0]) > NEARLY_ALL:
            return None
        message = (
            f"The money counts {percent(share)} of the traffic: the share of units that have this metric."
        )
        return Check("coverage", "warn", message)

    return tell if case.stakes else None


def denominator(case: Case) -> Teller | None:
    """A ratio can rise because its denominator fell, as order value does when small orders are lost."""
    if not isinstance(case.measured, RatioTotals):
        return None

    def tell(at: At) -> Check | None:
        if not (arms := named(case.names(at), case.denominator_moved[at])):
            return None
        message = (
            f"The denominator per unit of {arms} differs from the control's, so a better ratio need not "
            "mean more in total, as any money figure assumes. Judge the numerator per unit too."
        )
        return Check("denominator", "warn", message)

    return tell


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
    planned = case.rule.horizon
    if planned is None or case.rule.final:
        return None

    def tell(at: At) -> Check | None:
        units = case.measured.units[at].mean()
        past = f"The test has {count(units)} units an arm, past its horizon of {count(planned)}."
        if decision.at_end[at] and decision.case.totals.units[at].sum() < case.totals.units[at].sum():
            message = "The verdict is as it stood on the day it got there; the figures use all the data."
        elif not decision.at_end[at] and case.context.timeline is not None and units >= planned:
            message = "Later data have overturned the verdict of that day, so the sequential rule applies."
        elif not decision.at_end[at] and units > OVERRUN * planned:
            message = (
                "The rule for the end is sound only when used once, so the sequential rule applies. "
                "If this is the only look at the results, use --final."
            )
        else:
            return None
        return Check("horizon", "warn", f"{past} {message}")

    return tell


def spend_cv(case: Case, decision: Decision | None) -> Teller | None:
    if not isinstance(case.totals, RevenueTotals) or case.totals.cv is not None:
        return None
    assumed = f"Spend among buyers is assumed to have a cv (sd over mean) of {ASSUMED_CV:g}."
    cure = "Give the cv, or analyse the rows."
    if decision is None:
        return _always(Check("cv", "warn", f"{assumed} {cure}"))
    cv, changed = _turning_cv(decision)

    def tell(at: At) -> Check:
        side = "more" if cv[at] > ASSUMED_CV else "less"
        if changed.choice[at] != decision.choice[at]:
            effect = f"At {number(cv[at], digits=2)} or {side}, the verdict would be {outcome(changed, at)}."
        else:
            effect = f"The verdict is the same at {number(cv[at], digits=2)}."
        return Check("cv", "warn", f"{assumed} {effect} {cure}")

    return tell


def _turning_cv(decision: Decision) -> tuple[Floats, Decision]:
    """The nearest cv that changes each verdict, by bisection, and the decision at it.

    A larger cv can only undo a choice, and a smaller one bring it about.
    """
    totals, prior = decision.case.totals, decision.case.comparison.prior
    assert isinstance(totals, RevenueTotals)

    def supposing(cv: Floats) -> Decision:
        by_arm = np.broadcast_to(np.asarray(cv)[..., None], totals.shape)
        return decision.supposing(RevenueTotals(totals.revenue, totals.buyers, totals.units, by_arm), prior)

    near, far = np.full(decision.case.shape, ASSUMED_CV), np.where(decision.choice < 0, *CV_RANGE)
    at_far = supposing(far)
    turns = at_far.choice != decision.choice
    if not turns.any():
        return far, at_far
    for _ in range(CV_HALVINGS):
        middle = np.sqrt(near * far)
        changed = turns & (supposing(middle).choice != decision.choice)
        near, far = np.where(changed, near, middle), np.where(changed, middle, far)
    return far, supposing(far)

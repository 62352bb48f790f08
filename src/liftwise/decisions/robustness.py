"""Checks of whether the answer rests on the prior, or on a few units, more than on the data."""

import numpy as np
from scipy.special import betainc, ndtr, stdtr

from liftwise.core.checks import Check
from liftwise.core.wording import At, Teller, quoted
from liftwise.decisions.case import Case
from liftwise.decisions.verdict import Decision
from liftwise.inference.arrays import Floats, divide
from liftwise.inference.joint_comparison import JointComparison
from liftwise.inference.priors import ArmPrior, BetaPrior, LiftPrior, NormalPrior, Prior

FEW_EVENTS = 5
SMALL_ARM = 25  # expected events
CONFLICT = 0.005  # the prior's probability of reaching within two standard errors of the data
SCEPTICISM = 0.25  # a sceptic's imagined data, as a share of the real: Spiegelhalter's handicap
JEFFREYS = BetaPrior(0.5, 0.5)


def _given_priors(case: Case) -> list[tuple[int, ArmPrior]]:
    prior = case.comparison.prior
    priors = prior if isinstance(prior, tuple) else (prior,) * case.width
    return [(arm, each) for arm, each in enumerate(priors) if isinstance(each, ArmPrior)]


def mostly_prior(case: Case) -> Teller | None:
    totals, events = case.totals, case.totals.successes
    flagged = np.zeros(totals.shape, dtype=bool)
    if events is not None:
        rarer = np.minimum(events, totals.units - events) if totals.is_rate else events
        # None in a thousand, where a hundred were expected, is a finding and not a lack of data.
        small = totals.evidence(totals.units) < SMALL_ARM
        small |= 100 * totals.units < totals.units.max(axis=-1, keepdims=True)
        flagged |= small & (rarer < FEW_EVENTS)
    for arm, prior in _given_priors(case):
        worth = (
            prior.a + prior.b
            if isinstance(prior, BetaPrior)
            else totals.unit_variance[..., arm] / prior.sd**2
        )
        flagged[..., arm] |= worth > totals.units[..., arm]
    message = "The figures for {} are mostly prior: the data are too few to outweigh it."
    return case.warning(flagged & case.comparison.known, "mostly prior", message)


def prior_conflict(case: Case) -> Teller | None:
    if case.comparison.prior is None:
        return None
    totals, events = case.totals, case.totals.successes
    seen, error = totals.observed, np.sqrt(divide(totals.unit_variance, totals.units))
    reach = np.ones(totals.shape)
    if isinstance(lift := case.comparison.prior, LiftPrior):
        size = np.where(seen > 0, seen, np.nan)
        control = np.s_[..., case.comparison.control, None]
        noise = np.hypot(error / size, (error / size)[control])
        gap = abs(np.log(size / size[control]) - lift.centre) - 2 * noise
        reach = stdtr(lift.df, -gap / lift.scale)
        reach[control] = 1
    if events is not None:
        seen = (events + 1) / (totals.units + 2)
        error = np.sqrt(seen * (1 - seen) / (totals.units + 2))
    for arm, prior in _given_priors(case):
        low, high = _mass_below(prior, seen[..., arm] + np.multiply.outer([-2, 2], error[..., arm]))
        reach[..., arm] = np.minimum(high, 1 - low)
    message = (
        "The prior and the data conflict for {}: the prior all but rules out what was seen. "
        "Check the prior and its units, or leave it out."
    )
    return case.warning(reach < CONFLICT, "prior conflict", message)


def unused_prior(case: Case) -> Teller | None:
    comparison = case.comparison
    if not isinstance(comparison, JointComparison) or comparison.applies.all():
        return None
    needs = "every mean clearly above zero" if case.totals.successes is None else "at least one conversion"
    message = (
        f"The prior on lift was not used, and the default was: it needs two arms with data, and {needs}."
    )
    return lambda at: None if comparison.applies[at] else Check("prior", "warn", message)


def _mass_below(prior: ArmPrior, values: Floats) -> Floats:
    if isinstance(prior, NormalPrior):
        return np.asarray(ndtr((values - prior.mean) / prior.sd))
    return np.asarray(betainc(prior.a, prior.b, values.clip(0, 1)))


def prior_sensitivity(decision: Decision) -> Teller:
    """Repeat a verdict that used the posterior under a flatter and a sceptical prior."""
    totals, prior = decision.case.totals, decision.case.comparison.prior
    others = {}
    if decision.at_end.any():
        flatter: Prior = JEFFREYS if prior is None and totals.successes is not None else None
        if flatter != prior:
            others["a flatter prior"] = decision.supposing(totals, flatter)
        others["a sceptical prior"] = decision.supposing(totals.diluted(SCEPTICISM), prior)

    def tell(at: At) -> Check | None:
        if decision.failed[at]:
            return None
        if not decision.at_end[at]:
            return Check(
                "prior sensitivity", "pass", "The verdict reads the data alone: no prior can change it."
            )
        changes = [
            f"under {name} it would be {other.phrase(at)}"
            for name, other in others.items()
            if other.choice[at] != decision.choice[at]
        ]
        if changes:
            return Check(
                "prior sensitivity", "warn", f"The verdict depends on the prior: {', and '.join(changes)}."
            )
        return Check("prior sensitivity", "pass", f"The verdict is the same under {' and '.join(others)}.")

    return tell


def extreme_units(case: Case, decision: Decision | None) -> Teller | None:
    """Warn if leaving out each arm's most extreme unit changes the verdict, or halves an arm's variance."""
    totals, trimmed, prior = case.totals, case.metric.without_extremes, case.comparison.prior
    if trimmed is None:
        return None
    share = np.nan_to_num(1 - divide(trimmed.unit_variance, totals.unit_variance))
    shift = np.nan_to_num(
        divide(abs(totals.observed - trimmed.observed), np.sqrt(divide(trimmed.unit_variance, trimmed.units)))
    )
    flagged = (share > 0.5) | (shift > 1)
    pair = [decision.supposing(each, prior) for each in (totals, trimmed)] if decision else []

    def tell(at: At) -> Check:
        findings = []
        if flagged[at].any():
            arm = np.argmax(np.where(flagged[at], shift[at], -1))
            before, after = (
                case.metric.kind.value(each.observed[at][arm], digits=4) for each in (totals, trimmed)
            )
            findings.append(f"{quoted(case.names(at)[arm])} would go from {before} to {after}")
        if pair and pair[0].choice[at] != pair[1].choice[at]:
            findings.append(f"the verdict would be {pair[1].phrase(at)}")
        if not findings:
            return Check("extreme units", "pass", "Leaving out each arm's most extreme unit changes little.")
        message = (
            f"The {'verdict rests' if decision else 'figures rest'} on a few units: without each arm's most "
            f"extreme one, {', and '.join(findings)}. Check that they are real, or cap the metric."
        )
        return Check("extreme units", "warn", message)

    return tell

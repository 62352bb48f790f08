"""Every check of a test. Each does its sums once for the batch, and words a test's result on request."""

import numpy as np

from liftwise.core.checks import Check
from liftwise.core.formats import number
from liftwise.core.wording import At, Teller, named, quoted
from liftwise.decisions import assumptions, robustness
from liftwise.decisions.case import Case
from liftwise.decisions.verdict import Decision
from liftwise.metrics import KINDS

SKIPPED_SPLIT = Check(
    "split", "warn", "The split check was skipped, so lost or wrongly assigned units would go unnoticed."
)


def metric_checks(case: Case, decision: Decision | None) -> list[Teller]:
    """The checks of one metric's figures. Give the `decision` if this is the metric that decides."""
    tellers = [
        _missing_figures(case),
        robustness.mostly_prior(case),
        robustness.prior_conflict(case),
        robustness.unused_prior(case),
        robustness.extreme_units(case, decision),
        assumptions.guessed(case, decision),
        assumptions.denominator(case),
        assumptions.value(case),
        assumptions.coverage(case),
        assumptions.lift(case),
    ]
    return [teller for teller in tellers if teller]


def all_checks(case: Case, decision: Decision) -> list[Teller]:
    """The checks of the metric that decides, and of the test as a whole."""
    tellers = [
        _split(case),
        _sample_size(decision),
        *(_guardrail(decision, position) for position in range(len(decision.guardrails))),
        *metric_checks(case, decision),
        robustness.prior_sensitivity(decision),
        assumptions.control(case),
        assumptions.horizon(case, decision),
        assumptions.changing(decision),
    ]
    return [teller for teller in tellers if teller]


def _split(case: Case) -> Teller:
    test = case.split_test
    return lambda at: test.check(at, case.names(at)) if test else SKIPPED_SPLIT


def _sample_size(decision: Decision) -> Teller:
    case, metric = decision.case, decision.case.metric

    mostly_yes = (metric.measured.pooled[..., 0] > 0.5) & metric.kind.is_rate

    def tell(at: At) -> Check:
        needed = metric.kind.minimum.at_end if decision.at_end[at] else metric.kind.minimum.before_end
        what, thin = metric.kind.evidence, ~decision.enough[at]
        if mostly_yes[at]:
            what = "expected non-conversions"
        if not thin.any():
            unbounded = decision.at_end[at] and np.isnan(decision.loss_bound[at][0])
            note = ", though too few for the always-valid bounds" if unbounded else ""
            return Check(
                "sample size", "pass", f"Every arm has the {needed} {what} that the rule needs{note}."
            )
        fewest = np.floor(10 * metric.evidence[at].min()) / 10
        lack = (
            f"the rule needs {needed} {what} an arm, and the smallest has {number(fewest)}"
            if fewest < needed
            else "the metric has no value there, or has not varied yet"
        )
        return Check(
            "sample size", "warn", f"Too little data to judge {named(case.names(at), thin)}: {lack}."
        )

    return tell


def _missing_figures(case: Case) -> Teller | None:
    needs = KINDS[case.totals.kind].needs
    message = f"Not enough data for {{}}: an arm needs {needs}. Figures that depend on it are blank."
    return case.warning(~case.comparison.known, "not enough data", message)


def _guardrail(decision: Decision, position: int) -> Teller:
    """Harm is a finding about an arm, not a fault in the test, so it warns and never fails."""
    guardrail, metric = decision.guardrails[position], decision.case.guardrails[position]
    margin = metric.margin if isinstance(metric.margin, str) else metric.kind.amount(metric.margin)
    harm = f"harm to {quoted(guardrail.name)} beyond its margin of {margin}"

    def tell(at: At) -> Check:
        arms = decision.case.names(at)
        harmful, unclear = named(arms, guardrail.harmful[at]), named(arms, guardrail.unclear[at])
        found = [f"shown for {harmful}"] * bool(harmful) + [f"not ruled out for {unclear}"] * bool(unclear)
        message = f"Any {harm} is ruled out." if not found else f"H{harm[1:]} is {', and '.join(found)}."
        if unclear and not metric.comparison.known[at].all():
            message += " The guardrail has no data to judge by."
        return Check("guardrail", "warn" if found else "pass", message)

    return tell

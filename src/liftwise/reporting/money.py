"""What one test's choice is worth, in plain words."""

import numpy as np

from liftwise.core.formats import money
from liftwise.core.wording import At
from liftwise.decisions.case import Case
from liftwise.decisions.verdict import Decision


def money_sentence(case: Case, decision: Decision, at: At) -> str | None:
    """The cost of shipping beside the cost of holding back, among the arms that can be judged."""
    comparison, control = case.comparison, case.comparison.control
    if case.metric.stakes is None or decision.leader[at] < 0:
        return None
    value, currency = case.metric.yearly_value[at][0], case.metric.stakes.currency
    loss = comparison.expected_loss[at]
    if decision.case is case and not decision.enough[at].all():  # a thin arm's prior would swamp every risk
        loss = np.where(np.isnan(among := decision.contest.expected_loss[at]), loss, among)
    cost, gain = value * loss, value * case.metric.sign * comparison.diff[at]
    arm = decision.leader[at]
    if arm == control:  # the variant that came nearest
        arm = np.argmax(np.where(decision.enough[at], np.fmax(gain, -np.inf), -np.inf))
    if not np.isfinite(gain[arm]):
        return None
    name, baseline, size = case.names(at)[arm], case.names(at)[control], money(abs(gain[arm]), currency)
    if case.denominator_moved[at][arm]:
        return (
            f"What {name} is worth cannot be told from this ratio: its denominator per unit differs from "
            f"that of {baseline}, so the total may have moved the other way. Judge the numerator per unit."
        )
    shipping, holding = money(cost[arm], currency), money(cost[control], currency)
    if case.has_control:
        against, keep, risks = "", "Keep", f"Shipping risks {shipping}; holding back risks {holding}."
    else:
        against, keep = f" against {baseline}", "Ship"
        risks = f"Shipping {name} risks {shipping}; shipping {baseline} risks {holding}."
    effect = f"{'is worth' if gain[arm] >= 0 else 'would lose'} about {size} a year{against}"
    if decision.harmful[at][arm]:
        effect += f", {'but' if gain[arm] >= 0 else 'and'} harms a guardrail"
    if decision.case is not case and (decision.choice[at] == arm) != (gain[arm] >= 0):
        return f"With the data since the horizon, {name} {effect}. {risks}"
    if decision.choice[at] == arm:
        return f"Ship {name}: it {effect}. {risks}"
    lead_in = f"{keep} {baseline}:" if decision.choice[at] == control else "On the data so far,"
    return f"{lead_in} {name} {effect}. {risks}"

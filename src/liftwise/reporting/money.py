"""What one test's choice is worth, in plain words."""

from collections.abc import Iterator

import numpy as np

from liftwise.core.formats import count, money, rounded
from liftwise.core.wording import At, joined, quoted
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.money import Forecast, impact
from liftwise.decisions.verdict import Decision
from liftwise.inference.priors import LiftPrior

YOUNG = 14  # days
NEGLIGIBLE = 0.01  # one risk as a share of the other


def money_sentence(case: Case, decision: Decision, forecast: Forecast, at: At) -> str | None:
    """What one variant should bring against the control, and the risks of shipping and of holding back."""
    if case.metric.stakes is None or decision.leader[at] < 0:
        return None
    if decision.choice[at] < 0 and np.broadcast_to(decision.stage.too_soon, case.shape)[at]:
        return "It is too soon to say what this is worth a year."
    control, currency = case.comparison.control, case.metric.stakes.currency
    gain, measured, arm = forecast.gain[at], forecast.as_measured[at], decision.leader[at]
    if arm == control:  # the variant that came nearest
        arm = np.argmax(np.where(decision.enough[at], np.fmax(measured, -np.inf), -np.inf))
    if not np.isfinite(measured[arm]):
        return None
    name, baseline = case.names(at)[arm], case.names(at)[control]
    way = "" if (measured[arm] < 0) == (gain[arm] < 0) else f"a {'loss' if measured[arm] < 0 else 'gain'} of "
    as_measured = f"{way}{money(abs(measured[arm]), currency)} as measured"
    if not np.isfinite(gain[arm]):
        return (
            f"What {name} is worth a year cannot be forecast, since {baseline} is too near zero for a lift. "
            f"It is {as_measured}, which tends to overstate a winner."
        )
    against, keep = ("", "Keep") if case.has_control else (f" against {baseline}", "Ship")
    verb = "is worth" if gain[arm] >= 0 else "would lose"
    effect = f"{verb} about {money(abs(gain[arm]), currency)} a year{against}"
    is_alike = case.metric.measured.numerator is None and not _outpaced(case, forecast, at)
    if is_alike and not isinstance(case.comparison.prior, LiftPrior):  # under which nothing is as measured
        effect += f" ({as_measured})"
    if decision.harmful[at][arm]:
        effect += f", {'but' if gain[arm] >= 0 else 'and'} harms another metric"
    if decision.case is not case and (decision.choice[at] == arm) != (measured[arm] >= 0):
        opening = f"With the data since the verdict, {name} {effect}."
    elif decision.choice[at] == arm:
        opening = f"Ship {name}: it {effect}." if gain[arm] >= 0 else f"But {name} {effect}."
    else:
        undecided = "On the data so far," if decision.action[at] == "continue" else "On the test's data,"
        lead_in = f"{keep} {baseline}:" if decision.choice[at] == control else undecided
        opening = f"{lead_in} {name} {effect}."
    left_out = _left_out(case, decision, at, arm) if gain[arm] >= 0 else None
    risks = left_out or _risks(case, forecast, at, arm, decision.choice[at], currency)
    return " ".join([opening, risks, *_terms(case, forecast, at, arm)])


def _left_out(case: Case, decision: Decision, at: At, arm: int) -> str | None:
    """The risks by one metric would mislead where another holds the arm back."""
    held = [each.name for each in decision.guardrails if each.harmful[at][arm] or each.unclear[at][arm]]
    held += [metric.name for metric, doubted in decision.doubted_revenue if doubted[at][arm]]
    costs = [quoted(metric.name) + _cost(metric, at, arm) for metric in case.metrics if metric.name in held]
    alone = f"That counts {quoted(case.metric.name)} alone"
    return f"{alone}, and not the change in {joined(costs)}." if costs else None


def _cost(metric: Measurement, at: At, arm: int) -> str:
    if metric.stakes and np.isfinite(cost := impact(metric)[at][arm]):
        return f" ({money(cost, metric.stakes.currency, signed=True)} a year as measured)"
    return ""


def _risks(case: Case, forecast: Forecast, at: At, arm: int, choice: int, currency: str) -> str:
    """They take no account of the error rate, so where they favour an unchosen arm, the sentence says so."""
    is_unproven = (choice != arm and forecast.gain[at][arm] >= 0) or (choice < 0 and not case.has_control)
    risks = [risk[at][arm] for risk in forecast.risks]
    shipping, holding = (
        "next to nothing" if risk <= NEGLIGIBLE * max(risks) else money(risk, currency) for risk in risks
    )
    caution = " But no win is proven, so that is no reason to ship." * bool(is_unproven)
    if case.has_control:
        return f"Shipping risks {shipping}; holding back risks {holding}.{caution}"
    name, baseline = case.names(at)[arm], case.names(at)[case.comparison.control]
    return f"Shipping {name} risks {shipping}; shipping {baseline} risks {holding}.{caution}"


def _terms(case: Case, forecast: Forecast, at: At, arm: int) -> Iterator[str]:
    """What the forecast rests on, where that is not what the user gave."""
    metric, traffic = case.metric, forecast.traffic[at][0]
    if forecast.later and forecast.later.faded[at][arm]:
        yield "The lift has faded, so the forecast goes by the later part of the test."
    elif case.days and case.days < YOUNG and forecast.gain[at][arm] > 0:
        yield "That is if the lift lasts: something new can draw attention for a week or two."
    if metric.measured.numerator is not None:
        yield "The forecast is of the numerator per unit, since a ratio can rise while the total falls."
    pace = f"the test's own pace of {count(rounded(traffic, 3))} units a year"
    if metric.stakes and metric.stakes.traffic is None:
        yield f"That is at {pace}."
    elif _outpaced(case, forecast, at):
        yield f"The forecast uses {pace}, not the traffic given, since this metric adds up over time."


def _outpaced(case: Case, forecast: Forecast, at: At) -> bool:
    return bool(forecast.traffic[at][0] > 1.005 * case.metric.traffic[at][0])

"""A plan in sentences, and its curve with labels."""

import json
from collections.abc import Iterator
from typing import Any

from liftwise.core.formats import count, level, number, percent, probability, rounded
from liftwise.core.messages import Message, Option
from liftwise.core.wording import counted
from liftwise.decisions.rule import Rule
from liftwise.planning.scenario import Scenario
from liftwise.planning.sizing import Sizing


def size(scenario: Scenario, units: int) -> str:
    """As in "5,000 units an arm (10,000 in all) over 10 days"."""
    total, days = count(units * scenario.arms), scenario.whole_days(units)
    text = f"{count(units)} units an arm ({total} in all)"
    if not scenario.even:
        text = f"{total} units in all (a mean of {count(units)} an arm)"
    return text if days is None else f"{text} over {counted(days, 'day')}"


def headline(scenario: Scenario, plan: Sizing) -> str:
    """The figure that was asked for."""
    if plan.solved_for == "lift":
        return f"You can detect a lift of {percent(plan.lift, signed=True)}"
    if plan.solved_for == "power":
        early = " before the horizon" if plan.goal == "tolerance" else ""
        return f"The power is {probability(plan.power)}{early}"
    if plan.solved_for == "loss":
        return f"The expected loss is at most {scenario.shown.amount(plan.loss)}"
    units, days = plan.units_per_arm, scenario.whole_days(plan.units_per_arm)
    size = f"{count(units)} units an arm" if scenario.even else f"{count(units * scenario.arms)} units"
    length = f": {counted(days, 'day')}" if days else ""
    return f"Plan for {'' if plan.rule.final else 'up to '}{size}{length}"


def summary(scenario: Scenario, plan: Sizing, *, filed: bool) -> str:
    span = size(scenario, plan.units_per_arm)
    if plan.goal == "profit":
        return (
            f"Test on {span}, then give the rest the best-looking arm. That should total "
            f"{number(plan.expected_total, digits=5)}, which is {number(plan.expected_gain)} better than "
            f"choosing without a test and {number(plan.regret)} from knowing the best arm already."
        )
    opening = f"With {'' if scenario.rule.final else 'up to '}{span}"
    if plan.goal == "tolerance":
        tolerance = scenario.shown.amount(scenario.tolerance)
        if plan.power is None:
            return (
                f"{opening}, the expected loss is at most {scenario.shown.amount(plan.loss)} even if the "
                f"arms tie. The tolerance is {tolerance}."
            )
        return (
            f"{opening}, it is {probability(plan.power)} likely, even if the arms are equal, that one is "
            f"shown to lose less than {tolerance} before the horizon."
        )
    unsure = f" ± {percent(plan.lift_sd)}" if plan.lift_sd else ""
    baseline = scenario.shown.value(scenario.baseline.mean, digits=3 if filed else 6)  # measured, or as typed
    lift = f"a lift of {percent(plan.lift, signed=True)}{unsure} on {baseline}"
    return f"{opening}, {lift} is {probability(plan.power)} likely to be shipped."


def notes(scenario: Scenario, plan: Sizing, *, filed: bool) -> Iterator[str]:
    """How to run the test, and what the figures rest on. A test that is `filed` has its terms in a file."""
    rule = plan.rule
    yield from _instructions(scenario, plan, filed)
    if not scenario.even:
        shares = [rounded(100 * share, 4) for share in scenario.design.shares]
        declare = Message("Declare the split too, as ", Option("split", shares))
        if filed:
            declare = Message(f"The file's [[versions]] must have the split {'/'.join(map(str, shares))}")
        yield Message(declare, ", or the split check will fail.")
    if plan.chance_wrong is not None:
        yield f"The chance of rolling out the worse arm is {probability(plan.chance_wrong)}."
    if plan.short_of_data:
        minimum, events = scenario.kind.minimum, scenario.kind.evidence
        needed = minimum.at_end if rule.final else minimum.before_end
        yield f"The rule waits for {needed} {events} in every arm, and that limits this test."
    days, entering = scenario.days(plan.units_per_arm), scenario.days_to_enter(plan.units_per_arm)
    if days is not None and scenario.window:
        yield (
            f"A unit counts once its window has closed, so that length includes "
            f"{number(scenario.window)} day{'s' * (scenario.window != 1)} of waiting for the last units."
        )
    if entering is not None and entering <= 6:
        yield "That is under a week. Weekdays differ, so a whole week would speak for more of your units."
    if days is not None and days <= rule.min_days - 1 and not (rule.final or rule.days):
        yield f"Rows with times get their verdict on day {rule.min_days}."
    yield from assumptions(scenario, plan.lift)


def _settings(scenario: Scenario, plan: Sizing, filed: bool) -> Message:
    """The rule to judge the test by, as far as it is not the default."""
    rule = plan.rule
    end = Option("days", rule.days) if rule.days else Option("horizon", plan.units_per_arm)
    options = [Option("final", True) if rule.final else end]
    if rule.min_days != Rule.min_days and not rule.final:
        options.append(Option("min_days", rule.min_days))
    if rule.threshold != Rule.threshold:
        options.append(Option("threshold", rule.threshold))
    if scenario.tolerance is not None:
        options.append(Option("tolerance", rule.tolerance or rounded(scenario.tolerance, 10)))
    if filed:
        keys = " and ".join(f"`{each.name} = {json.dumps(each.value)}`" for each in options)
        return Message(f"{keys} under the file's [rule]{'' if rule.final else ', as its only length,'}")
    return Message(options[0], *(Message(" and ", each) for each in options[1:]))


def _instructions(scenario: Scenario, plan: Sizing, filed: bool) -> Iterator[str]:
    rule, options = plan.rule, _settings(scenario, plan, filed)
    if plan.average_units_per_arm is None:
        then = ". Stopping earlier on a good result gives false winners."
        if plan.goal == "profit":
            then = ", and take the arm with the least expected loss."
        yield Message("Look once, at the end, with ", options, then)
        return

    def stop(units: float) -> str:
        days = scenario.whole_days(units)
        return f"{count(units)} units an arm{f' (day {days:,})' if days else ''}"

    averages = stop(plan.average_units_per_arm)
    if plan.average_units_if_equal is not None:
        averages += f" with that lift, and at {stop(plan.average_units_if_equal)} if the arms are equal"
    yield Message(
        "Set " if filed else "Pass ",
        options,
        f" from the first look, and look as often as you like. On average the test stops at {averages}.",
    )
    risk = f"A variant that is no better than the control ships in at most {level(rule.alpha)} of tests"
    if scenario.tolerance is not None:
        risk = "At its end, a test takes the arm of least expected loss, if that is within the tolerance"
    yield Message(f"{risk}. To look only once, with fewer units, plan with ", Option("plan.final", True), ".")


def assumptions(scenario: Scenario, lift: float | None) -> Iterator[str]:
    if lift is not None and scenario.arms > 2:
        which = "One variant" if scenario.even else "The smallest variant"
        yield f"{which} has the lift, and the others equal the control."
    yield from scenario.population.assumptions


def curve(scenario: Scenario, plan: Sizing) -> dict[str, Any]:
    label, style = plan.goal.capitalize(), "probability"
    if plan.goal == "profit":
        label, style = "Gain over not testing", "number"
    elif plan.power is None:
        label, style = "Expected loss in a tie", "number"
    elif plan.goal == "tolerance":
        label = "Chance of an early verdict"
    figures, days = dict(plan.curve), scenario.whole_days(plan.units_per_arm)
    return {
        "title": f"{label} by test size",
        "x_label": "Units an arm" if days is None else "Days",
        "y_label": label,
        "x": [scenario.days(units) or units for units in figures],
        "y": list(figures.values()),
        "y_format": style,
        "mark": {
            "x": scenario.days(plan.units_per_arm) or plan.units_per_arm,
            "y": figures[plan.units_per_arm],
            "label": f"{count(plan.units_per_arm)} an arm" if days is None else f"day {days:,}",
        },
    }

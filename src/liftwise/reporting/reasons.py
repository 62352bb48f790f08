"""One test's verdict in plain words."""

import math
from collections.abc import Iterator

import numpy as np

from liftwise.core.formats import count, level, money, number, percent, probability
from liftwise.core.messages import Message, Option, sentence, worded
from liftwise.core.wording import At, counted, joined, listed, named, quoted
from liftwise.decisions.boundary import OVERRUN
from liftwise.decisions.case import Case, Measurement
from liftwise.decisions.guardrails import harmed_segments
from liftwise.decisions.verdict import Decision
from liftwise.inference.arrays import Bools
from liftwise.inference.priors import LiftPrior

ANY_LOOK = "however often the test was checked"
CONVINCING = 0.9  # from this chance to beat the control, a reader will ask why the arm does not ship


def reason(case: Case, decision: Decision, at: At) -> str:
    """One sentence: why this action. `case` has all the data, which an earlier decision does not."""
    if decision.failed[at]:
        return _failure(case, at)
    ruled_out = list(_ruled_out(decision, at)) if len(case.metrics) > 1 else []
    if ruled_out and (~decision.harmful[at]).sum() == 1:
        return sentence("; ".join(ruled_out)) + "."
    first, *rest = clauses = [
        _finding(decision, at),
        *_since(case, decision, at),
        *_others(decision, at),
        *ruled_out,
        *_held_back(decision, at),
        *_conditions(case, decision, at),
        *_progress(decision, at),
    ]
    if any(isinstance(clause, Message) for clause in rest):
        return Message(sentence(first), *(Message("; ", clause) for clause in rest), ".")
    return sentence("; ".join(clauses)) + "."


def _failure(case: Case, at: At) -> str:
    checks = [
        *case.scan_checks(at),
        *([case.split_test.check(at, case.names(at))] if case.split_test else []),
    ]
    check = next(check for check in checks if check.status == "fail")
    return Message(f"The {check.name} check failed: ", check.cause or check.message)


def _finding(decision: Decision, at: At) -> str:
    case, stage, leader = decision.case, decision.stage, decision.leader[at]
    if leader < 0:
        thin = named(case.names(at), ~decision.enough[at] & ~decision.harmful[at])
        if _is_nil(case, at):
            opening = (
                "the test is over, and nothing can be told" if stage.over[at] else "it is too early to tell"
            )
            return f"{opening}, since {_metric(case.metric)} is 0 in every arm"
        if stage.over[at]:
            return f"the test is over, with too little data for {thin or 'a verdict'}"
        why = f"with so little data for {thin}" if thin else "since the metric has yet to vary in every arm"
        return f"it is too early to tell, {why}"
    if decision.at_end[at]:
        finding = _at_end(decision, at)
    elif not decision.standings.acceptable[at][leader]:
        finding = _undecided(decision, at)
    elif stage.today is not None and decision.withheld[at][leader]:
        finding = f"{_effect(case, at, leader)} over the whole test"
    else:
        finding = f"{_shown(decision, at)}, {ANY_LOOK}"
    if stage.is_earlier(at):
        return f"as of day {decision.day[at]}, {finding}"
    return f"at the planned end, {finding}" if decision.at_end[at] and case.rule.planned else finding


def _is_nil(case: Case, at: At) -> bool:
    return bool((case.metric.measured.observed[at] == 0).all())


def _since(case: Case, decision: Decision, at: At) -> Iterator[str]:
    """An earlier verdict comes with today's lift, since that on the day of a win runs high."""
    if decision.stage.is_earlier(at):
        yield f"on all the data so far, {_effect(case, at, int(decision.challenger[at]))}"


def _shown(decision: Decision, at: At) -> str:
    """What makes the leader acceptable before the end."""
    case, leader, arm = decision.case, decision.leader[at], int(decision.challenger[at])
    names, control = case.names(at), case.comparison.control
    name, on = quoted(names[leader]), f"on {_metric(case.metric)}"
    change = _change(case.metric, (*at, arm))
    if decision.stage.is_earlier(at):
        change = ""
    elif leader == control:
        change = f", where {quoted(names[arm])} has {change}"
    elif case.has_control:
        change = f", with {change}"
    else:
        change = f", with {change} over {quoted(names[control])}"
    if decision.standings.winner[at][leader]:
        rivals = decision.enough[at] & ~decision.harmful[at] & (np.arange(case.width) != leader)
        return f"{name} beats {named(names, rivals)} {on}{change}"
    if case.tolerance is None:
        return f"{name} looks the best and beats {quoted(names[control])} {on}{change}"
    loss = case.metric.kind.amount(decision.behind_at_most[at][leader])
    return f"choosing {name} loses at most {loss} {on}, within {_tolerance(case, at)}{change}"


def _undecided(decision: Decision, at: At) -> str:
    case, arm, over = decision.case, int(decision.challenger[at]), decision.stage.over[at]
    effect, control = _effect(case, at, arm), quoted(case.names(at)[case.comparison.control])
    if decision.futile[at]:
        win = "a win" if case.has_control else "a win over every other arm"
        return f"the test can stop early, since {win} by its planned end is now unlikely: {effect}"
    better = f"to beat {control}" if case.has_control else "to be the best"
    opening = f"the test is over, and no arm was shown {better}" if over else f"no arm is shown {better} yet"
    if case.tolerance is not None:
        leader = decision.leader[at]
        loss = case.metric.kind.amount(decision.behind_at_most[at][leader])
        risk = f"choosing {quoted(case.names(at)[leader])} could lose up to {loss}"
        opening = "the test is over, with no arm chosen" if over else "no arm can be chosen yet"
        return f"{opening}: {effect}, and {risk}, more than {_tolerance(case, at)}"
    # Past its end a test has a far higher bar than the one that it missed.
    finding, bar = f"{opening}: {effect}", "" if over else _bar(decision, at, arm)
    chance = (case.comparison.chance_to_beat if case.has_control else case.comparison.prob_best)[at][arm]
    if chance >= CONVINCING:
        doubt = "luck alone often gets that far in a test that is checked repeatedly"
        odds = f"a {probability(chance)} chance to be {'better' if case.has_control else 'the best'}"
        return f"{finding} and {odds}, but {doubt}{bar and ', so '}{bar}"
    if chance <= 1 - CONVINCING and case.has_control:
        return f"{finding}, and it looks worse: its chance to be better is {probability(chance)}"
    return f"{finding}{bar and ', and '}{bar}"


def _bar(decision: Decision, at: At, arm: int) -> str:
    """The lift that would ship the arm, where that can be put plainly."""
    case = decision.case
    needed = decision.needed[at][arm]
    if not (case.has_control and abs(needed) < 10 and math.isfinite(case.comparison.lift[at][arm])):
        return ""
    return f"shipping at this size takes {percent(needed, signed=True)}"


def _at_end(decision: Decision, at: At) -> str:
    case, contest, standings = decision.case, decision.contest, decision.standings
    leader, arm = decision.leader[at], int(decision.challenger[at])
    name, threshold = quoted(case.names(at)[leader]), level(case.rule.threshold)
    effect = _effect(case, at, arm)
    both = f"{effect}, and" if arm == leader else f"{effect}, and {name}"
    both = name if decision.stage.is_earlier(at) else both
    chosen = standings.acceptable[at][leader]
    if case.tolerance is not None:
        within = contest.expected_loss[at][leader] < case.tolerance[at][0]
        if chosen and not within:
            return f"{both} is shown to be the best"
        loss = f"{both} has the least expected loss, {_loss(decision, at)}"
        return f"{loss}, {'within' if within else 'but that is more than'} {_tolerance(case, at)}"
    chance = probability(contest.prob_best[at][leader])
    if standings.winner[at][leader]:
        return f"{both} is the best arm with probability {chance}, which meets the threshold of {threshold}"
    if chosen:
        control = quoted(case.names(at)[case.comparison.control])
        beats = probability(contest.comparison.chance_to_beat[at][leader])
        return (
            f"{effect}, and beats {control} with probability {beats}, but is not clearly the best ({chance})"
        )
    return (
        f"no arm reaches {threshold} to be the best: {effect}, and {name} comes nearest, at {chance}, "
        f"with an expected loss of {_loss(decision, at)}"
    )


def _others(decision: Decision, at: At) -> Iterator[str]:
    arms, leader = decision.case.names(at), decision.leader[at]
    if leader < 0:
        return
    acceptable, enough = decision.standings.acceptable[at].tolist(), decision.enough[at].tolist()
    acceptable[leader] = False
    if any(acceptable):
        yield f"{named(arms, acceptable)} would be acceptable too"
    if not all(enough) and (thin := named(arms, ~decision.enough[at] & ~decision.harmful[at])):
        yield f"that leaves out {thin}, with too little data to judge"


def _ruled_out(decision: Decision, at: At) -> Iterator[str]:
    case = decision.case
    for guardrail, metric in zip(decision.guardrails, case.guardrails, strict=True):
        if arms := _changes(case, metric, at, guardrail.harmful[at]):
            yield f"harm to the guardrail {quoted(guardrail.name)} rules out {arms}"
        if arms := _changes(case, metric, at, guardrail.beyond[at]):
            yield f"estimated harm beyond the margin of the guardrail {quoted(metric.name)} rules out {arms}"
    for metric, worse in decision.lost_revenue:
        if arms := _changes(case, metric, at, worse[at]):
            yield f"{quoted(metric.name)} is shown to be worse, which rules out {arms}"


def _held_back(decision: Decision, at: At) -> Iterator[str]:
    """What an acceptable leader is waiting for, or ships in spite of."""
    leader, stage = decision.leader[at], decision.stage
    if leader < 0 or not decision.standings.acceptable[at][leader]:
        return
    if unclear := [guardrail.name for guardrail in decision.guardrails if guardrail.unclear[at][leader]]:
        yield f"but harm to the guardrail{'s' * (len(unclear) > 1)} {listed(unclear)} is not ruled out"
    for metric, doubted in decision.doubted_revenue:
        if doubted[at][leader]:
            yield f"but {quoted(metric.name)} looks worse, by {_shortfall(metric, (*at, leader))}"
    if stage.day is None:
        return
    if decision.fading.faded[at][leader]:
        yield f"but the lift has faded: it was {decision.fading.phrase((*at, leader))}"
    if stage.too_soon[at] and decision.choice[at] < 0:
        least = decision.case.rule.least_days
        yield Message(
            f"but days differ, so with {counted(decision.day[at], 'day')} of data "
            f"the verdict waits until day {least} ",
            worded("(`min_days`)"),
        )


def _conditions(case: Case, decision: Decision, at: At) -> Iterator[str]:
    """What someone who acts on the verdict must know."""
    arm, metric = decision.choice[at], case.metric
    if arm < 0:
        return
    if (guess := case.totals.guess) and guess.span:
        yield f"that holds if the {guess.name}, which was not given, is at most {number(guess.span.used)}"
    if arm == case.comparison.control:
        return
    for other, worse in decision.side_effects:
        if worse[at][arm]:
            yield f"but {quoted(other.name)} is shown to be worse, by {_shortfall(other, (*at, arm))}"
    if (uncapped := metric.before.get("cap")) is not None:
        own, base = uncapped.observed[at][[arm, case.comparison.control]]
        if metric.sign * (own - base) < 0 < metric.sign * case.comparison.diff[at][arm]:
            yield f"but the uncapped figure disagrees, at {_gap(own, base)}"
    if metric.segments:
        places = [
            f"where {quoted(column)} is {quoted(segment) if segment else 'empty'} ({_gap(*means)})"
            for column, segment, means in harmed_segments(metric, case.rule, at[0], arm)
        ]
        if places:
            yield f"but it looks worse {joined(places)}"


def _gap(own: float, base: float) -> str:
    return percent((own - base) / abs(base), signed=True) if base else number(own, signed=True)


def _progress(decision: Decision, at: At) -> Iterator[str]:
    case, stage, rule = decision.case, decision.stage, decision.case.rule
    if not rule.planned or decision.choice[at] >= 0:
        return
    share = stage.shares[case.metric.name][at]
    if share > OVERRUN and stage.day is None:
        yield Message(
            f"it has {number(share, digits=2)} times its planned units, and if this is its only look, ",
            Option("final", True),
            " applies",
        )
    elif share >= 1:
        if stage.day is not None and stage.too_soon[at]:
            yield f"the test has its planned units, and is judged on day {rule.least_days}"
    elif rule.horizon:
        units = f"{count(share * rule.horizon)} of its {count(rule.horizon)} units per arm"
        yield f"the test has {units} ({int(100 * share)}%)"
    elif stage.day is not None:
        yield f"this is day {decision.day[at]} of {rule.days}"


def _metric(metric: Measurement) -> str:
    return quoted(metric.name) if metric.name else f"the {metric.kind.default_name}"


def _change(metric: Measurement, arm: At) -> str:
    """The relative lift; or the difference, where the control is too near zero for one."""
    if isinstance(metric.comparison.prior, LiftPrior):  # the rule goes by the data alone
        own, base = metric.totals.observed[arm[:-1]][[arm[-1], metric.comparison.control]]
        if base > 0:
            return f"a measured lift of {_gap(own, base)}"
    if math.isfinite(lift := round(metric.comparison.lift[arm], 7) + 0.0):  # past that is rounding error
        return f"a lift of {percent(lift, signed=True, digits=3 if abs(lift) > 0.01 else 2)}"
    return f"a difference of {metric.kind.amount(metric.comparison.diff[arm], signed=True)}"


def _shortfall(metric: Measurement, arm: At) -> str:
    """How much worse than the control the data are. It has no sign, since a harm's "+" reads as a gain."""
    own, base = metric.totals.observed[arm[:-1]][[arm[-1], metric.comparison.control]]
    if math.isfinite(metric.comparison.lift[arm]) and base:
        return percent(abs(own / base - 1))
    return metric.kind.amount(abs(own - base))


def _effect(case: Case, at: At, arm: int) -> str:
    names = case.names(at)
    against = "" if case.has_control else f" over {quoted(names[case.comparison.control])}"
    return f"{quoted(names[arm])} has {_change(case.metric, (*at, arm))}{against} on {_metric(case.metric)}"


def _changes(case: Case, metric: Measurement, at: At, arms: Bools) -> str:
    names = case.names(at)
    return joined(
        [
            f"{quoted(names[arm])} ({_shortfall(metric, (*at, arm))} worse)"
            for arm in np.flatnonzero(arms).tolist()
        ]
    )


def _tolerance(case: Case, at: At) -> str:
    assert case.tolerance is not None
    return f"the tolerance of {_priced(case, case.tolerance[at][0], case.rule.money_tolerance)}"


def _loss(decision: Decision, at: At) -> str:
    case, loss = decision.case, decision.contest.expected_loss[at][decision.leader[at]]
    return _priced(case, loss, loss * case.metric.yearly_value[at][0])


def _priced(case: Case, amount: float, yearly: float | None) -> str:
    size, stakes = case.metric.kind.amount(amount), case.metric.stakes
    return f"{size} ({money(yearly, stakes.currency)} a year)" if stakes and yearly is not None else size


def advice(decision: Decision, at: At, *, waiting_pays: bool) -> str | None:
    """What to do where no arm is chosen. Following it never adds a chance of a false ship."""
    case, action, leader = decision.case, decision.action[at], decision.leader[at]
    control = quoted(case.names(at)[case.comparison.control])
    keep = f"Keep {control if case.has_control else 'what you have'}"
    if action != "invalid" and leader < 0 and _is_nil(case, at):
        return "If that is a surprise, check that the metric is being logged, and what it is read from."
    if action == "inconclusive" and leader >= 0:
        ends = case.comparison.diff_high if case.metric.sign > 0 else -case.comparison.diff_low
        if case.has_control and not (np.delete(ends[at], case.comparison.control) > 0).any():
            return f"{keep}."
        return f"{keep}. A smaller lift is not ruled out, but finding it takes a new and larger test."
    if action != "continue":
        return None
    if not waiting_pays:
        return f"{keep} if you stop here: more data is unlikely to repay its cost, and no win has been shown."
    if case.rule.planned:
        return "Let the test run. It is safe to check every day, and stops early once the answer is clear."
    if leader >= 0 and decision.standings.acceptable[at][leader]:
        return None
    return Message(
        "A test with no plan runs until an arm is shown to be better. ",
        worded("If its size was fixed before any look, give that as `horizon`"),
        "; if this is also its only look, say so with ",
        Option("final", True),
        ".",
    )

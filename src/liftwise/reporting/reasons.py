"""One test's verdict in plain words."""

from collections.abc import Iterator

import numpy as np

from liftwise.core.formats import count, level, money, probability
from liftwise.core.messages import Message, Option, sentence
from liftwise.core.wording import At, listed, named, quoted
from liftwise.decisions.case import Case
from liftwise.decisions.verdict import Decision

ANY_LOOK = "however often the test was checked"


def reason(decision: Decision, at: At) -> str:
    """One sentence: why this action."""
    if decision.failed[at]:
        return _failure(decision.case, at)
    if (~decision.harmful[at]).sum() == 1:
        clauses = list(_harms(decision, at))
    else:
        finding = _at_end(decision, at) if decision.at_end[at] else _so_far(decision, at)
        if decision.at_end[at] and decision.case.rule.horizon and not decision.case.rule.final:
            finding = f"at the horizon, {finding}"
        clauses = [finding, *_others(decision, at), *_harms(decision, at)]
    return sentence("; ".join(clauses)) + "."


def _failure(case: Case, at: At) -> str:
    checks = [
        *case.scan_checks(at),
        *([case.split_test.check(at, case.names(at))] if case.split_test else []),
    ]
    check = next(check for check in checks if check.status == "fail")
    return Message(f"The {check.name} check failed: ", check.cause or check.message)


def _so_far(decision: Decision, at: At) -> str:
    case, standings = decision.case, decision.standings
    leader = decision.leader[at]
    if leader < 0:
        thin = named(case.names(at), ~decision.enough[at] & ~decision.harmful[at])
        why = f"with so little data for {thin}" if thin else "since the metric has yet to vary in every arm"
        return f"it is too early to tell, {why}"
    name, behind = quoted(case.names(at)[leader]), decision.behind_at_most[at][leader]
    size = case.metric.kind.amount(abs(behind))
    if standings.winner[at][leader]:
        return f"{name} is better than {_rivals(decision, at)} by at least {size}, {ANY_LOOK}"
    if standings.acceptable[at][leader]:
        return f"choosing {name} loses at most {size}, within {_tolerance(case, at)}, {ANY_LOOK}"
    beyond = "" if case.tolerance is None else f", more than {_tolerance(case, at)}"
    return f"no arm is shown to be the best yet, and choosing {name} now could lose up to {size}{beyond}"


def _at_end(decision: Decision, at: At) -> str:
    case, contest, standings = decision.case, decision.contest, decision.standings
    leader = decision.leader[at]
    if leader < 0:
        thin = named(case.names(at), ~decision.enough[at])
        return f"the test ended with too little data for {thin or 'a verdict'}"
    name, threshold = quoted(case.names(at)[leader]), level(case.rule.threshold)
    chosen = standings.acceptable[at][leader]
    if case.tolerance is not None:
        loss = f"{name} has the least expected loss, {_loss(decision, at)}"
        return f"{loss}, {'within' if chosen else 'but that is more than'} {_tolerance(case, at)}"
    chance = probability(contest.prob_best[at][leader])
    if standings.winner[at][leader]:
        return f"{name} is the best arm with probability {chance}, which meets the threshold of {threshold}"
    if chosen:
        control = quoted(case.names(at)[case.comparison.control])
        beats = probability(case.comparison.chance_to_beat[at][leader])
        return f"{name} beats {control} with probability {beats}, but is not clearly the best ({chance})"
    return (
        f"no arm reaches {threshold} to be the best: the safest choice is {name}, at {chance}, "
        f"with an expected loss of {_loss(decision, at)}"
    )


def _others(decision: Decision, at: At) -> Iterator[str]:
    arms, leader = decision.case.names(at), decision.leader[at]
    if leader < 0:
        return
    if also := named(arms, decision.standings.acceptable[at] & (np.arange(len(arms)) != leader)):
        yield f"{also} would be acceptable too"
    if thin := named(arms, ~decision.enough[at] & ~decision.harmful[at]):
        yield f"that leaves out {thin}, with too little data to judge"


def _harms(decision: Decision, at: At) -> Iterator[str]:
    for guardrail in decision.guardrails:
        if harmful := named(decision.case.names(at), guardrail.harmful[at]):
            yield f"harm to the guardrail {quoted(guardrail.name)} rules out {harmful}"
    leader = decision.leader[at]
    if leader >= 0 and decision.standings.acceptable[at][leader]:
        unclear = [guardrail.name for guardrail in decision.guardrails if guardrail.unclear[at][leader]]
        if unclear:
            yield f"but harm to the guardrail{'s' * (len(unclear) > 1)} {listed(unclear)} is not ruled out"


def _rivals(decision: Decision, at: At) -> str:
    rivals = ~decision.harmful[at] & (np.arange(decision.case.width) != decision.leader[at])
    return named(decision.case.names(at), rivals)


def _tolerance(case: Case, at: At) -> str:
    assert case.tolerance is not None
    size = case.metric.kind.amount(case.tolerance[at][0])
    if case.metric.stakes and case.rule.money_tolerance:
        size += f" ({money(case.rule.money_tolerance, case.metric.stakes.currency)} a year)"
    return f"the tolerance of {size}"


def _loss(decision: Decision, at: At) -> str:
    case, loss = decision.case, decision.contest.expected_loss[at][decision.leader[at]]
    size = case.metric.kind.amount(loss)
    return (
        f"{size} ({money(loss * case.metric.yearly_value[at][0], case.metric.stakes.currency)} a year)"
        if case.metric.stakes
        else size
    )


def advice(decision: Decision, at: At, *, waiting_pays: bool) -> str | None:
    """One line on how to get a verdict, where there is none."""
    rule, action = decision.case.rule, decision.action[at]
    if action == "inconclusive" and decision.case.tolerance is None and decision.leader[at] >= 0:
        return Message("If a small loss would not matter, say how small with ", Option("tolerance"), ".")
    if action != "continue":
        return None
    final = "say so with ", Option("final", True), "."
    if not waiting_pays:
        return Message("More data is unlikely to repay its cost. If you end the test here, ", *final)
    if rule.horizon and (units := decision.case.metric.measured.units[at].mean()) < rule.horizon:
        progress = f"The test has {count(units)} of its {count(rule.horizon)} units an arm."
        return Message(f"{progress} If it ends here, ", *final)
    return Message("If the test has reached its planned end, ", *final)

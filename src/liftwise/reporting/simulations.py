"""A simulation in words and tables."""

import math
from collections.abc import Callable

from liftwise.core.formats import count, money, number, percent
from liftwise.core.wording import counted
from liftwise.planning.scenario import Scenario
from liftwise.planning.simulation import Performance, Simulator
from liftwise.reporting import plans
from liftwise.reporting.blocks import Banner, Block, Column, Table, Text

Row = tuple[str, str, Callable[[float], str]]  # a label, the figure's name, and how to write it
_share = "{:.1%}".format
_IF_EQUAL: list[Row] = [
    ("False winners", "false_winners", _share),
    ("Average units an arm", "average_units_if_equal", count),
    ("Average days", "average_days_if_equal", number),
]


def blocks(simulator: Simulator, own: Performance, naive: Performance) -> list[Block]:
    scenario, rule = simulator.scenario, simulator.scenario.rule
    ending = f"with a horizon of {count(rule.horizon)}" if rule.horizon else "with no horizon"
    ending = f"with a plan of {rule.days} days" if rule.days else ending
    setting = (
        f"{count(simulator.runs.count)} simulated tests of up to "
        f"{plans.size(scenario, simulator.units)}, with {counted(simulator.looks, 'look')}. Your rule "
        + ("decides only at the last." if rule.final else f"is sequential, {ending}.")
    )
    title = f"False winners: {_share(own.false_winners)}, against {_share(naive.false_winners)}"
    parts: list[Block] = [
        Banner(f"{title} for naive peeking", [setting]),
        _table("When the arms are equal", _IF_EQUAL, own, naive),
    ]
    if simulator.lift is not None:
        unsure = f" ± {percent(simulator.lift_sd)}" if simulator.lift_sd else ""
        title = f"With a lift of {percent(simulator.lift, signed=True)}{unsure}"
        parts.append(_table(title, _with_lift(scenario), own, naive))
    margin = number(100 / math.sqrt(simulator.runs.count), digits=1)
    notes = [
        "Naive peeking applies the rule for a test's end at every look. "
        f"Shares are good to about ±{margin} pp.",
        *plans.assumptions(scenario, simulator.lift),
    ]
    return [*parts, Text(" ".join(notes), quiet=True)]


def _with_lift(scenario: Scenario) -> list[Row]:
    currency = scenario.stakes.currency if scenario.stakes else ""
    worse = "an arm worse by more than the tolerance" if scenario.tolerance else "a worse arm"
    return [
        ("Power: ships the variant", "power", _share),
        ("Ships it before the last look", "early_power", _share),
        (f"Chooses {worse}", "wrong", _share),
        ("No verdict", "undecided", _share),
        ("Average units an arm", "average_units", count),
        ("Average days", "average_days", number),
        ("Realised loss", "realised_loss", scenario.kind.amount),
        ("Realised cost a year", "realised_cost", lambda cost: money(cost, currency)),
    ]


def _table(title: str, rows: list[Row], own: Performance, naive: Performance) -> Table:
    rows = [row for row in rows if not math.isnan(getattr(own, row[1]))]
    figures = [
        Column(label, [write(getattr(performance, name)) for _, name, write in rows])
        for label, performance in (("Your rule", own), ("Naive peeking", naive))
    ]
    return Table([Column(title, [label for label, _, _ in rows], words=True), *figures])

"""What the cells say about the data itself: the problems that spoil a test."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.messages import Message, Option
from liftwise.scan.cells import Cells, Column
from liftwise.scan.steps import CONFLICTED, INCOMPLETE, KEPT, LATE
from liftwise.sources.parts import fold

TOTAL = re.compile(
    r"(?:(?:(?:grand|sub)[ -]?)?totals?|average|gesamt|summe|totaal|totale):?"
    r"|(?P<of>.+) (?:sub)?total|(?P<vague>all|sum|overall)",
    re.I,
)
TOTAL_CURE = Message("Delete such rows, or leave them out with a filter (", Option("where"), ").")
_ONE_WAY = "If they are one, spell it one way."


def problems(cells: Cells) -> dict[int, str]:
    """For each test that cannot be analysed, the first reason why."""
    found: dict[int, str] = {}
    for find in (_faults, _twin_arms, _twin_segments, _subtotal_arms, _too_few_visitors, _too_few_arms):
        for test, why in find(cells):
            found.setdefault(int(test), why)
    return found


def _faults(cells: Cells) -> Iterator[tuple[int, str]]:
    for number, fault in enumerate(cells.recipe.needs.faults):
        value, units = cells.floats(f"fault{number}"), cells.floats(f"fault{number}_units")
        for at in np.flatnonzero(~np.isnan(value) & (cells.status == KEPT)):
            complaint = fault.complaint.format(value=f"{value[at]:,.15g}", units=f"{units[at]:,.15g}")
            yield cells.test[at], f'a row of arm "{cells.columns["arm"][at]}" {complaint}'


def _twin_arms(cells: Cells) -> Iterator[tuple[int, str]]:
    declared = {*cells.recipe.study.scope.arms}
    for test, arms in enumerate(cells.arms):
        spellings = {_plain(arm): arm for arm in sorted(declared)}
        for arm in arms:
            twin = spellings.setdefault(_plain(arm), arm)
            if twin != arm and arm not in declared:
                said = (
                    f'the split names "{twin}" but the data has'
                    if twin in declared
                    else f'there is an arm "{twin}" and'
                )
                yield test, f'{said} an arm "{arm}". {_ONE_WAY}'


def _twin_segments(cells: Cells) -> Iterator[tuple[int, str]]:
    """Of segments, and of tests' names."""
    for column, (labels, _) in cells.segments.items():
        for test, names in enumerate(labels):
            for name, twin in _twins(names):
                yield test, f'column "{column}" has a segment "{twin}" and one "{name}". {_ONE_WAY}'
    for name, twin in _twins([name for name in cells.tests if name]):
        why = f'there is a test "{twin}" and one "{name}". {_ONE_WAY}'
        yield from ((cells.tests.index(each), why) for each in (name, twin))


def _twins(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    spellings: dict[str, str] = {}
    return ((name, twin) for name in names if (twin := spellings.setdefault(fold(name), name)) != name)


def _subtotal_arms(cells: Cells) -> Iterator[tuple[int, str]]:
    rows, declared = cells.recipe.study.rows, cells.recipe.study.scope.arms
    labels = {arm for arms in cells.arms for arm in arms} - {*declared}
    totals = {arm: match for arm in labels if (match := TOTAL.fullmatch(_plain(arm)))}
    sizes = cells.overall.total(cells.counts("enrolled" if rows.count else "lines"))[0].sum(axis=-2)
    for test, arms in enumerate(cells.arms):
        for arm in sorted(totals.keys() & arms):
            match, place = totals[arm], arms.index(arm)
            own, others = sizes[test, place], np.delete(sizes[test], place)
            # Among rows of units a subtotal is a stray row or two. Among rows of totals it adds up the rest.
            is_stray = own <= max(1, others.max(initial=0) / 100)
            fits = (not match["vague"] or own == others.sum()) if rows.count else is_stray
            if fits and match["of"] in (None, *map(_plain, arms)):
                cause = f'the row with "{arm}" in column "{rows.arm}" is a subtotal. '
                yield test, Message(cause, TOTAL_CURE)


def _plain(label: str) -> str:
    return fold(label).rstrip(".")


def _too_few_visitors(cells: Cells) -> Iterator[tuple[int, str]]:
    if not cells.recipe.study.visitors:
        return
    visitors, buyers = (cells.overall.total(cells.counts(name))[0] for name in ("enrolled", "active"))
    for test, phase, arm in np.argwhere(buyers > visitors):
        bought, came = (formats.count(counts[test, phase, arm]) for counts in (buyers, visitors))
        cure = "Do the orders and the visitor counts name the arms alike and cover the same days?"
        yield test, f'arm "{cells.arms[test][arm]}" has {bought} buyers but only {came} visitors. {cure}'
    days = np.fmax(cells.floats("arrived"), cells.floats("since"))
    places, dated = np.column_stack([cells.test, cells.arm, days]), (cells.status == KEPT) & ~np.isnan(days)
    visited, ordered = (
        set(map(tuple, places[dated & (cells.counts(name) > 0)].astype(int).tolist()))
        for name in ("enrolled", "active")
    )
    for test, arm, day in sorted(ordered - visited):
        gap = f'arm "{cells.arms[test][arm]}" has orders on {np.datetime64(day, "D")} but no visitors.'
        yield test, f"{gap} Add that day's count, or give a start and an end that both sources cover."


def _too_few_arms(cells: Cells) -> Iterator[tuple[int, str]]:
    rows = cells.recipe.study.rows
    conflicted, incomplete = (cells.by_test("lines", status) for status in (CONFLICTED, INCOMPLETE))
    for test, arms in enumerate(cells.arms):
        if len(arms) > 1:
            continue
        if conflicted[test]:
            cause = f'Values of "{rows.unit}" recur across arms. Is that the id of what was randomised?'
        elif arms:
            cause = "Does that column name the arms, and is every arm's data there?"
        elif cells.by_test("lines", LATE)[test]:
            cause = "Every unit came after enrolment had ended."
        elif incomplete[test]:
            cause = f"Every row lacks {_needed(cells)}."
        else:
            cause = "There are no rows, or the filter, start and end leave none."
        found = f'only the arm "{arms[0]}"' if arms else "no arms"
        yield test, f'a test needs two arms or more, and column "{rows.arm}" gives {found}. {cause}'


def _needed(cells: Cells) -> str:
    rows = cells.recipe.study.rows
    return " or ".join(f'"{column}"' for column in (rows.arm, rows.unit, rows.count, rows.time) if column)


def undeclared_arms(cells: Cells) -> Iterator[tuple[int, Check]]:
    declared = cells.recipe.study.scope.arms
    for test, arms in enumerate(cells.arms if declared else ()):
        if undeclared := [arm for arm in arms if arm not in declared]:
            names = ", ".join(f'"{arm}"' for arm in undeclared[:5])
            cure = "If the arms changed, start a new version from that day; if not, filter those rows out."
            cause = f"the data has arms that were not declared: {names}."
            yield test, Check.failure("declared arms", cause, cure)


def part_of(some: float, units: float) -> str:
    return f"{formats.count(some)} of {formats.count(units)} units ({formats.percent(some / units)})"


def carry_over(columns: Mapping[str, Column]) -> dict[str | None, Check]:
    """By test, from the result of `carry_over_query`."""
    names = columns.get("test_name", [None])
    return {
        name: Check(
            "carried over",
            "pass",
            f"{part_of(carried, units)} were in the previous version too, "
            f"{formats.count(changed)} of them in another arm. All start afresh here.",
        )
        for name, units, carried, changed in zip(
            names, columns["units"], columns["carried"], columns["changed"], strict=True
        )
        if units
    }

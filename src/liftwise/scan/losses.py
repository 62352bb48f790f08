"""Checks that read the ledger. Rows lost evenly and by design pass; lost unevenly, they make winners."""

from collections.abc import Iterator

import numpy as np
from scipy.special import betaln

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.messages import Option
from liftwise.core.wording import counted, joined, quoted
from liftwise.inference.arrays import Bools, Floats, divide
from liftwise.inference.moments import share
from liftwise.scan import ledger as reasons
from liftwise.scan.cells import Cells
from liftwise.scan.findings import part_of
from liftwise.scan.ledger import COUNTED, OF_STATUS, Ledger
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import CONFLICTED, CONTESTED, KEPT, STRAY

UNEVEN = 3_000  # a Bayes factor, so that it is safe at every look
LEAST_GAP = 0.005  # between arms' shares. As rows come in clusters, a smaller one looks surer than it is
MAX_CONFLICTED = 0.01
MUCH = 0.1  # of a table's rows: too many to lose unexplained, however evenly

_FILL_IN = (
    "If an empty cell means 0, say so: ",
    Option("blanks_are_zero", True),
    ". If not, fill it in, or mend the logging.",
)
BLANKS_CURE = (
    *_FILL_IN[:2],
    ". If it means unknown, fill it in, or leave those units out: ",
    Option("blanks_are_zero", False),
    ".",
)

Found = Iterator[tuple[int, Check]]


def uneven(lost: Floats, kept: Floats, least_gap: float = LEAST_GAP) -> Bools:
    """Of (tests, arms): whether each arm loses a share of its own, against one for all. Priors are flat."""
    evidence = betaln(1 + lost, 1 + kept).sum(axis=-1) - betaln(1 + lost.sum(axis=-1), 1 + kept.sum(axis=-1))
    shares = divide(lost, lost + kept)
    gap = np.fmax.reduce(shares, axis=-1) - np.fmin.reduce(shares, axis=-1)
    return np.asarray((evidence > np.log(UNEVEN)) & (gap > least_gap))


def contrast(cells: Cells, test: int, lost: Floats, kept: Floats) -> str:
    shares = divide(lost[test], lost[test] + kept[test])
    most, least = (
        f"{formats.percent(shares[arm])} in arm {quoted(cells.arms[test][arm])}"
        for arm in (np.nanargmax(shares), np.nanargmin(shares))
    )
    return f"{most} but {least}"


def which(tests: Bools | Floats) -> list[int]:
    return list(np.flatnonzero(tests).tolist())


def checks(cells: Cells, ledger: Ledger) -> Found:
    yield from _conflicts(cells)
    for check in _incomplete_rows, _unread, _open_windows, _incomplete_events:
        yield from check(cells, ledger)
    yield from _blanks_beside_zeros(cells)
    yield from _rounded_times(cells)
    for metric, feeds in cells.recipe.feeds_of.items():
        yield from _no_value(cells, ledger, metric)
        for feed in feeds:
            yield from _empty_rows(cells, ledger, metric, feed)
            yield from _no_session(cells, metric, feed)


def units_that_matter(dropped: float) -> Check:
    cause = f"the verdict would change if the {counted(dropped, 'unit')} seen in several arms were put back."
    cure = (
        "Name the ",
        Option("time"),
        " column, so that each unit stays in its first arm, or test for longer.",
    )
    return Check.failure("units left out", cause, *cure)


def nameless_events(cells: Cells, ledger: Ledger, metric: str) -> Found:
    """Events with no id may all be one arm's. This spoils a choice where they would close much of the gap."""
    for table in filter(None, (feed.table for feed in cells.recipe.feeds_of[metric])):
        units = np.asarray(ledger.line(metric, ledger.source, COUNTED).units)[:, :-1]
        kept, lost = (
            ledger.line(metric, table, COUNTED).rows[:, :-1],
            ledger.line(metric, table, reasons.NO_ID).rows[:, -1],
        )
        rates = divide(kept, units)
        gap = np.fmax.reduce((np.fmax.reduce(rates, axis=-1, keepdims=True) - rates) * units, axis=-1)
        # Among all the table's events, only this share would have counted anyway.
        at_stake = lost * share(
            kept.sum(axis=-1), ledger.rows(metric, table, but=(reasons.NO_ID, reasons.UNCHOSEN))
        )
        for test in which(at_stake > np.maximum(gap / 4, MUCH / 2 * kept.sum(axis=-1))):
            cause = (
                f'"{metric}" leaves out {counted(lost[test], "event")} with no id, '
                "enough to explain the gap between the arms."
            )
            cure = "Fill the ids in. If those are of people who cannot be in the test, filter them out: "
            yield test, Check.failure("incomplete events", cause, cure, Option("events.where"), ".")


def _conflicts(cells: Cells) -> Found:
    if not cells.recipe.study.rows.unit:
        return
    name = "units in several arms"
    dropped, moved = cells.by_test("members", CONFLICTED), cells.by_test("moved", KEPT)
    for test, units in enumerate((cells.by_test("members", KEPT) + dropped).tolist()):
        several, left = dropped[test] + moved[test], dropped[test]
        if not several:
            yield test, Check(name, "pass", "No unit was seen in more than one arm.")
            continue
        fate = "are left out" if not moved[test] else "stay in their first"
        fate += (
            f", but for {formats.count(left)} with no first arm, who are left out"
            if left and moved[test]
            else ""
        )
        message = f"{part_of(several, units)} were seen in more than one arm, and {fate}."
        broken = Check.failure(
            name, message, f"Above {MAX_CONFLICTED:.0%}, assignment or its logging is broken."
        )
        yield test, broken if several > MAX_CONFLICTED * units else Check(name, "warn", message)


def _incomplete_rows(cells: Cells, ledger: Ledger) -> Found:
    rows, name = cells.recipe.study.rows, "incomplete rows"
    columns = {
        reasons.NO_ARM: rows.arm,
        reasons.NO_ID: rows.unit,
        reasons.NO_TIME: rows.time,
        reasons.NO_COUNT: rows.count,
    }
    lost = {
        f'"{column}"': ledger.line(None, ledger.source, why).rows for why, column in columns.items() if column
    }
    every = np.sum([*lost.values()], axis=0)
    visits = ledger.line(None, "visitors", "incomplete").rows.sum(axis=-1)
    of_arms, kept = every[:, :-1], cells.of_arms("lines", cells.status == KEPT)
    untimed = ledger.line(None, ledger.source, reasons.NO_TIME).rows[:, :-1].sum(axis=-1)
    is_uneven = uneven(of_arms, kept)
    for test in which(every.sum(axis=-1) + visits):
        lacking = (
            " or ".join(column for column, own in lost.items() if own[test].any()) or "arm, count or time"
        )
        what = f"{counted(every[test].sum() + visits[test], 'row')} with no {lacking}"
        if is_uneven[test]:
            cause = f"{what} are left out, and that is {contrast(cells, test, of_arms, kept)}."
            cure = "The rest are not alike. Fill those cells in, or mend the logging."
            yield test, Check.failure(name, cause, cure)
        elif not rows.count and untimed[test] > max(MUCH * (untimed[test] + kept[test].sum()), 5):
            cause = f"{what} are left out, which is over a tenth of them."
            cure = (
                "The rest may be only those who did something. Name the time of exposure, which every unit "
            )
            yield test, Check.failure(name, cause, cure, "has, or leave out ", Option("time"), ".")
        else:
            yield test, Check(name, "warn", f"Left out {what}.")


def _rounded_times(cells: Cells) -> Found:
    """A date in place of a time starts a unit's window early, and counts what it did before."""
    rounded, units = (cells.of_arms(name, cells.current) for name in ("rounded", "members"))
    for test in which(uneven(rounded, units - rounded, MUCH / 2)):
        cause = (
            "the first exposures with a date or a rounded time are "
            f"{contrast(cells, test, rounded, units - rounded)}."
        )
        yield test, Check.failure("clocks", cause, "Log the time alike in every arm.")


def _unread(cells: Cells, ledger: Ledger) -> Found:
    """Lines of a file that are not rows, arms that are not arms, and units that nothing describes."""
    study = cells.recipe.study
    for source in (ledger.source, "visitors", "attributes", "identities", *study.tables):
        for reason in "cut short", "too long":
            lines = ledger.line(None, source, reason).rows.sum(axis=-1)
            for test in which(lines):
                message = (
                    f"Left out of the {source}: {counted(lines[test], 'line')} {reason}. Is the file whole?"
                )
                yield test, Check("broken lines", "warn", message)
    strays = cells.by_test("enrolled", STRAY)
    for test in which(strays):
        labels = sorted({*cells.columns["arm"][(cells.status == STRAY) & (cells.test == test)]})
        message = f"Left out {counted(strays[test], 'unit')} whose arm is {joined([*map(quoted, labels)])}."
        yield test, Check(OF_STATUS[STRAY], "warn", message)
    members = cells.of_arms("members", cells.current)
    for source in ("attributes", "identities"):
        rows = np.minimum(ledger.line(None, source, COUNTED).rows[:, :-1], members)
        rates = divide(rows, members)
        # A test can change how many people log in, though hardly tenfold.
        is_partial = np.fmin.reduce(rates, axis=-1) < MUCH * np.fmax.reduce(rates, axis=-1)
        for test in which(uneven(rows, members - rows) & is_partial):
            cause = f"the units with a row in the {source} are {contrast(cells, test, rows, members - rows)}."
            yield test, Check.failure(source, cause, "Give a table that covers every arm.")
    units, known = members.sum(axis=-1), ledger.line(None, "attributes", COUNTED).rows.sum(axis=-1)
    for test in which(known < (1 - MUCH) * units) if study.attributes else ():
        message = (
            f"{part_of(units[test] - known[test], units[test])} have no attributes. "
            "Are the ids written alike?"
        )
        yield test, Check("attributes", "warn", message)


def _open_windows(cells: Cells, ledger: Ledger) -> Found:
    groups: dict[str, list[str]] = {}
    for metric, gate in cells.gates.items():
        groups.setdefault(gate, []).append(metric)
    for metrics in groups.values():
        waiting, closed = (
            np.sum(ledger.line(metrics[0], ledger.source, why).units, axis=-1)
            for why in (reasons.OPEN, COUNTED)
        )
        of = "" if len(metrics) == len(cells.recipe.metrics) else f" of {joined([*map(quoted, metrics)])}"
        for test in which(waiting):
            message = (
                f"Left out{of} for now: {counted(waiting[test], 'unit')} whose conversion window is open."
            )
            yield test, Check("open windows", "pass" if closed[test] else "warn", message)


def _incomplete_events(cells: Cells, ledger: Ledger) -> Found:
    """A table's line is told once, for the metric that loses most by it."""
    name, recipe = "incomplete events", cells.recipe
    for table in recipe.study.tables:
        failed, most = set[int](), np.zeros(len(cells.tests))
        for metric in recipe.metrics_of(*(feed for feed in recipe.feeds if feed.table == table)):
            nameless, untimed, kept = (
                ledger.line(metric, table, why).rows for why in (reasons.NO_ID, reasons.NO_TIME, COUNTED)
            )
            most = np.maximum(most, (nameless + untimed).sum(axis=-1))
            lost, is_uneven = untimed.sum(axis=-1), uneven(untimed[:, :-1], kept[:, :-1])
            for test in which(is_uneven | (lost > np.maximum(MUCH * (lost + kept.sum(axis=-1)), 5))):
                how_many = contrast(cells, test, untimed, kept) if is_uneven[test] else "over a tenth"
                cause = f'{counted(lost[test], "event")} of "{metric}" have no time, which is {how_many}.'
                cure = "Fill those times in, or mend the logging."
                yield test, Check.failure(name, cause, cure, metric=metric)
                failed.add(test)
            yield from _contested(ledger, metric, table)
        of = f" of {quoted(table)}" if len(recipe.study.tables) > 1 else ""
        for test in sorted({*which(most)} - failed):
            message = f"Left out {counted(most[test], 'event')}{of} with no id or no time."
            yield test, Check(name, "warn", message)


def _contested(ledger: Ledger, metric: str, table: str) -> Found:
    lost, kept = (
        ledger.line(metric, table, why).rows.sum(axis=-1) for why in (OF_STATUS[CONTESTED], COUNTED)
    )
    for test in which(lost):
        events = counted(lost[test], "event")
        cause = f'"{metric}" leaves out {events} under an alias that units of several arms claim.'
        if lost[test] > MUCH * (lost[test] + kept[test]):
            cure = "Randomise by the id that people keep across devices."
            yield test, Check.failure("aliases", cause, cure, metric=metric)
        else:
            yield test, Check("aliases", "warn", cause)


def _no_value(cells: Cells, ledger: Ledger, metric: str) -> Found:
    """Units left out for an empty cell, which may have been meant as 0."""
    recipe, rows = cells.recipe, cells.recipe.study.rows
    reason = reasons.NO_VALUE if recipe.study.events else reasons.EMPTY
    lost, kept = (
        np.asarray(ledger.line(metric, ledger.source, why).units)[:, :-1] for why in (reason, COUNTED)
    )
    if not lost.any():
        return
    alias, aggregate, _ = recipe.stages[metric][0]
    is_uneven = uneven(lost, kept) & (not rows.count)  # whole rows are not lost independently
    has_zeros = cells.by_arm((cells.summaries[alias].least[:, 0] <= 0).astype(float), cells.current).any(
        axis=-1
    )
    two_readings = aggregate.idle_is_zero and not rows.count and rows.blanks_are_zero is None
    is_most = (lost.sum(axis=-1) > np.maximum(kept.sum(axis=-1), 20)) & kept.any(axis=-1) & ~has_zeros
    for test in which(lost.sum(axis=-1) > 0.5):
        units = counted(lost[test].sum(), "unit")
        if two_readings and (is_uneven[test] or is_most[test]):
            how_many = (
                contrast(cells, test, lost, kept) if is_uneven[test] else "most of them, and none has a 0"
            )
            cause = f'{units} have no value for "{metric}", which is {how_many}.'
            yield test, Check.failure("empty cells", cause, *BLANKS_CURE, metric=metric)
            continue
        message = (
            f'Left out of "{metric}": {units} '
            f"{'in rows with an empty cell' if rows.count else 'with no value'} for it."
        )
        if is_uneven[test]:
            message += (
                f" That is {contrast(cells, test, lost, kept)}, so the units left are not alike, "
                "and a difference in this metric may come from that alone."
            )
        yield test, Check("no value" if recipe.study.events else "empty cells", "warn", message)


def _empty_rows(cells: Cells, ledger: Ledger, metric: str, feed: Feed) -> Found:
    """Events with no amount, and rows with nothing to rank."""
    recipe = cells.recipe
    aggregate, closed = recipe.stages[metric][0].aggregate, cells.closed(metric)
    if not feed.cells or not (feed.table or aggregate.ranked):
        return
    lost = cells.of_arms(f"{recipe.feeds[feed]}_empty", closed)
    every = cells.of_arms("lines", closed)
    kept = ledger.line(metric, feed.table, COUNTED).rows[:, :-1] if feed.table else every - lost
    # Among events of every kind, most have no amount by nature.
    is_named = all(read.rows.event or read.rows.where for read in feed.cells)
    lost *= is_named or (lost <= kept).all(axis=-1, keepdims=True)
    is_uneven = uneven(lost, kept)
    for test in which(lost.sum(axis=-1)):
        what = f"{counted(lost[test].sum(), 'event' if feed.table else 'row')} with no value"
        if is_uneven[test]:
            cause = f'"{metric}" has {what}, which is {contrast(cells, test, lost, kept)}.'
            yield test, Check.failure("empty cells", cause, *_FILL_IN, metric=metric)
        elif feed.table and is_named:
            yield test, Check("empty cells", "warn", f'Left out of "{metric}": {what}.')


def _blanks_beside_zeros(cells: Cells) -> Found:
    """An empty cell is read as a no. If arms differ in how they write a no, it may mean unknown."""
    for number, metric in enumerate(cells.recipe.empty_is_zero):
        blank, zero = (cells.of_arms(f"{name}{number}", cells.current) for name in ("blank", "zero"))
        for test in which(uneven(blank, zero, MUCH / 2)):
            cause = (
                f'of the units with no "{metric}", an empty cell stands in place of 0 for '
                f"{contrast(cells, test, blank, zero)}."
            )
            yield test, Check.failure("empty cells", cause, *_FILL_IN, metric=metric)


def _no_session(cells: Cells, metric: str, feed: Feed) -> Found:
    if not feed.session:
        return
    alias, closed = cells.recipe.feeds[feed], cells.closed(metric)
    lost = cells.of_arms(f"{alias}_sessionless", closed)
    kept = cells.of_arms(f"{alias}_counted" if feed.table else "lines", closed)
    kept = kept if feed.table else kept - lost
    is_uneven = uneven(lost, kept)
    for test in which(lost.sum(axis=-1)):
        some = lost[test].sum()
        what = f'{counted(some, "row")} of "{metric}" with no "{feed.session.per}"'
        if is_uneven[test] or some > max(2 * MUCH * (some + kept[test].sum()), 5):
            how_many = contrast(cells, test, lost, kept) if is_uneven[test] else "over a fifth"
            cause = f"there are {what}, which is {how_many}."
            cure = "Fill those ids in, or measure per unit: leave out ", Option("per"), "."
            yield test, Check.failure("session ids", cause, *cure, metric=metric)
        else:
            yield test, Check("session ids", "warn", f"No session is counted for {what}.")

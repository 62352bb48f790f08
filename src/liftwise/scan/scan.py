"""From a study to the totals of each test in it. The rows stay in their engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sqlglot import Dialect

from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.scan import findings, log_checks, probes
from liftwise.scan.cells import Cells
from liftwise.scan.measuring import Measured
from liftwise.scan.query import carry_over_query, cells_query
from liftwise.scan.reading import EMPTY, Reader, sources
from liftwise.scan.series import Plan
from liftwise.scan.study import Study
from liftwise.scan.tally import Tally
from liftwise.sources.backends.registry import connect
from liftwise.sources.descriptions import Progress
from liftwise.sources.failures import StrayCellError
from liftwise.sources.parts import shown
from liftwise.sources.table import WHY


def scan(study: Study, *, progress: Progress | None = None) -> list[Tally]:
    """One tally a test, by name. Among many tests, a bad one gets a failed check; alone, it raises."""
    # Values too large to square become infinite here, and are then refused by name.
    with np.errstate(over="ignore", invalid="ignore"):
        with _open(study, progress) as reader:
            run = reader.engine.run
            probes.refuse_ids(reader)
            reader, cells = _read(reader)
            if not cells.tests:
                raise InputError(f"{reader.rows.name} has no rows, or the filter, start and end leave none.")
            problems = probes.hidden_subtotals(reader, cells) | findings.problems(cells)
            problems |= {
                at: why for at, name in enumerate(cells.tests) if (why := reader.unreadable.get(name))
            }
            if cells.lost_digits():
                cells = Cells(reader.plan, run(lambda: cells_query(reader, centred=True)))
            checks = findings.checks(cells)
            shared = [*log_checks.shared(reader, cells)]
            misspelt = log_checks.misspelt(reader, cells)
            carried = {}
            if study.scope.previous and study.rows.unit and (start := study.scope.since):
                carried = findings.carry_over(run(lambda: carry_over_query(reader, start)))
            for test, name in enumerate(cells.tests):
                checks[test] += [*shared, *filter(None, [misspelt.get(test), carried.get(name)])]

        cells.arms = [arms or (EMPTY,) for arms in cells.arms]  # even a test with no usable row gets a tally
        metrics = _measure(cells, problems)
        if impossible := {
            test: why for metric in reversed(metrics) for test, why in metric.problems().items()
        }:
            problems = impossible | problems
            metrics = _measure(cells, problems)
        if problems and not study.rows.test:
            raise InputError(f"{reader.rows.name}: {problems[0]}")
        for test, why in problems.items():
            checks[test].insert(0, Check("data", "fail", why[0].upper() + why[1:]))
        for metric in metrics:
            for test, check in metric.checks():
                checks[test].append(check)
        return list(_tallies(cells, metrics, checks))


def show_sql(study: Study, dialect: str | None = None) -> str:
    """The query that `scan` would run, in its engine's dialect or in any other that SQLGlot writes."""
    try:
        Dialect.get_or_raise(dialect)
    except ValueError as error:
        raise InputError(f"cannot write SQL for {dialect!r}. {error}") from None
    with _open(study, None) as reader:
        profile = reader.engine.profile
        return replace(profile, name=dialect or profile.name).write(cells_query(reader), pretty=True)


@contextmanager
def _open(study: Study, progress: Progress | None) -> Iterator[Reader]:
    with connect(
        sources(study), progress=progress, memory_limit=study.memory_limit, confined=study.confined
    ) as engine:
        yield Reader.open(Plan(study), engine)


def _read(reader: Reader) -> tuple[Reader, Cells]:
    """Among many tests, those with a number that cannot be read are set aside, a column at a time."""
    run = reader.engine.run
    try:
        return reader, Cells(reader.plan, run(lambda: cells_query(reader)))
    except StrayCellError as error:
        column, role = error.column, error.role
        if not (reader.plan.study.rows.test and role in ("number", "flag") and reader.rows.has(column)):
            raise
        found = run(lambda: reader.refused(column, role))
        unreadable = {
            test: f"column {column!r} has {shown(cell)}, {WHY[role]}."
            for test, cell in zip(found["test_name"], found["cell"], strict=True)
        }
        if unreadable.keys() <= reader.unreadable.keys():
            raise  # it was met in a filter, or in another table
    return _read(replace(reader, unreadable=unreadable | reader.unreadable))


def _measure(cells: Cells, problems: dict[int, str]) -> list[Measured]:
    sound = ~np.isin(np.arange(len(cells.tests)), list(problems))
    return [Measured(metric, cells, sound) for metric in cells.plan.study.metrics]


def _tallies(cells: Cells, metrics: list[Measured], checks: list[list[Check]]) -> Iterator[Tally]:
    enrolled = np.maximum(cells.counts("enrolled"), 0)
    by_phase = cells.overall.total(enrolled)[0]
    units = by_phase.sum(axis=-2)
    arrivals = cells.arrivals.total(enrolled).sum(axis=-2) if cells.arrivals else None
    for test, (name, arms, days) in enumerate(zip(cells.tests, cells.arms, cells.days, strict=True)):
        yield Tally(
            name=name,
            arms=arms,
            units=units[test, : len(arms)],
            metrics={metric.metric.name: metric.tally(test) for metric in metrics},
            checks=tuple(checks[test]),
            segments={column: names[test] for column, (names, _) in cells.segments.items()},
            days=days,
            arrivals=arrivals[: len(days), test, : len(arms)] if arrivals is not None and days else None,
            phase_units=by_phase[test, :, : len(arms)] if cells.phases > 1 else None,
        )

"""From a study to its cells, and what further queries say of them. The rows stay in their engine."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.scan import findings, log_checks, probes, repeats
from liftwise.scan.cells import Cells
from liftwise.scan.census import Censuses, take_census
from liftwise.scan.counts import further_lines
from liftwise.scan.join_checks import selective_losses
from liftwise.scan.ledger import Counts
from liftwise.scan.query import carry_over_query, cells_query
from liftwise.scan.reading import EMPTY, Reader
from liftwise.scan.recipe import Recipe
from liftwise.scan.steps import INCOMPLETE, Gates
from liftwise.scan.study import Study
from liftwise.scan.totals_rows import TotalsRows
from liftwise.sources.backends.registry import connect, profile_for
from liftwise.sources.descriptions import Progress
from liftwise.sources.failures import StrayCellError
from liftwise.sources.parts import shown
from liftwise.sources.table import WHY

Opener = Callable[[Study, datetime], Reader]  # on an engine that is open already


class Fetched(NamedTuple):
    source: str  # its name, for messages
    cells: Cells
    counts: Counts
    problems: dict[int, str]  # why some tests cannot be analysed
    checks: list[list[Check]]  # by test


@np.errstate(over="ignore", invalid="ignore")  # values too large to square are refused by name later
def fetch(
    study: Study, now: datetime, progress: Progress | None = None, opener: Opener | None = None
) -> Fetched:
    with _open(study, now, progress, opener) as (reader, censuses):
        run = reader.engine.run
        reader, cells = _read(reader)
        if not cells.tests:
            raise InputError(f"{reader.rows.name} has no rows, or the filter, start and end leave none.")
        totals = TotalsRows(reader, cells)
        # Beside visitor counts, the rows still give a true count of orders, though no verdict.
        repeated = dict(repeats.rows_that_are_not_units(reader, cells))
        problems = ({} if study.visitors else repeated) | dict(totals.problems())
        problems = probes.hidden_subtotals(reader, cells) | problems | findings.problems(cells)
        problems |= {at: why for at, name in enumerate(cells.tests) if (why := reader.unreadable.get(name))}
        if cells.lost_digits():
            cells = Cells(reader.recipe, run(lambda: cells_query(reader, centred=True)), cells.gates)
        found = [
            *findings.undeclared_arms(cells),
            *((test, Check.failure("units", why)) for test, why in repeated.items() if study.visitors),
            *totals.checks(),
            *log_checks.checks(reader, cells, censuses),
            *repeats.copied_rows(reader, cells, censuses),
            *selective_losses(reader, cells),
        ]
        if study.scope.previous and study.rows.unit and (start := study.scope.since):
            carried = findings.carry_over(run(lambda: carry_over_query(reader, start)))
            found += [(test, carried[name]) for test, name in enumerate(cells.tests) if name in carried]
        counts = Counts(censuses, [*further_lines(reader, cells)])
    checks: list[list[Check]] = [[] for _ in cells.tests]
    for test, check in found:
        checks[test].append(check)
    cells.arms = [arms or (EMPTY,) for arms in cells.arms]  # even a test with no usable row gets a tally
    return Fetched(reader.rows.name, cells, counts, problems, checks)


def show_sql(study: Study, dialect: str | None = None) -> str:
    """The query that `fetch` would run. Only tables can be read in another dialect than their engine's."""
    with _open(study, datetime.now(UTC), None) as (reader, _):
        profile = profile_for(reader.engine, dialect)
        return profile.write(cells_query(reader, profile=profile), pretty=True)


@contextmanager
def _open(
    study: Study, now: datetime, progress: Progress | None, opener: Opener | None = None
) -> Iterator[tuple[Reader, Censuses]]:
    with ExitStack() as cleanup:
        if opener:
            reader = opener(study, now)
        else:
            sources = [part.source for part in study.parts]
            own = connect(
                sources, progress=progress, memory_limit=study.memory_limit, confined=study.confined
            )
            reader = Reader.open(Recipe(study), cleanup.enter_context(own), now)
        if levels := probes.text_levels(reader):
            reader = replace(reader, recipe=Recipe(reader.recipe.study, levels))
        yield take_census(probes.glance(reader))


def _read(reader: Reader) -> tuple[Reader, Cells]:
    """Among many tests, those with a number that cannot be read are set aside, a column at a time."""
    run = reader.engine.run
    try:
        columns = run(lambda: cells_query(reader))
    except StrayCellError as error:
        column, role = error.column, error.role
        if not (reader.recipe.study.rows.test and role in ("number", "flag") and reader.rows.has(column)):
            raise
        found = run(lambda: reader.refused(column, role))
        unreadable = {
            test: f"column {column!r} has {shown(cell)}, {WHY[role]}."
            for test, cell in zip(found["test_name"], found["cell"], strict=True)
        }
        if unreadable.keys() <= reader.unreadable.keys():
            raise  # it was met in a filter, or in another table
        return _read(replace(reader, unreadable=unreadable | reader.unreadable))
    labels = ["arm", *(f"by{number}" for number in range(len(reader.recipe.study.by)))]
    if reader.trusts_labels and not all(probes.are_trimmed(columns[name]) for name in labels):
        return _read(replace(reader, trusts_labels=False))
    cells, recipe = Cells(reader.recipe, columns, Gates(reader).of), reader.recipe
    if cells.counts("returned")[cells.status != INCOMPLETE].any():
        return _read(replace(reader, recipe=Recipe(recipe.study, recipe.needs.levels)))
    return reader, cells

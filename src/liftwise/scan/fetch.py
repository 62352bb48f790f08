"""From a study to its cells, and what further queries say of them. The rows stay in their engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.scan import findings, log_checks, probes
from liftwise.scan.cells import Cells
from liftwise.scan.query import carry_over_query, cells_query
from liftwise.scan.reading import EMPTY, Reader, sources
from liftwise.scan.recipe import Recipe
from liftwise.scan.study import Study
from liftwise.sources.backends.registry import connect, in_dialect
from liftwise.sources.descriptions import Progress
from liftwise.sources.failures import StrayCellError
from liftwise.sources.parts import shown
from liftwise.sources.table import WHY


class Fetched(NamedTuple):
    source: str  # its name, for messages
    cells: Cells
    problems: dict[int, str]  # why some tests cannot be analysed
    checks: list[list[Check]]  # by test


@np.errstate(over="ignore", invalid="ignore")  # values too large to square are refused by name later
def fetch(study: Study, now: datetime, progress: Progress | None = None) -> Fetched:
    with _open(study, now, progress) as reader:
        run = reader.engine.run
        probes.refuse_ids(reader)
        reader, cells = _read(reader)
        if not cells.tests:
            raise InputError(f"{reader.rows.name} has no rows, or the filter, start and end leave none.")
        problems = probes.hidden_subtotals(reader, cells) | findings.problems(cells)
        problems |= {at: why for at, name in enumerate(cells.tests) if (why := reader.unreadable.get(name))}
        if cells.lost_digits():
            cells = Cells(reader.recipe, run(lambda: cells_query(reader, centred=True)))
        checks = findings.checks(cells)
        shared = [*log_checks.shared(reader, cells)]
        misspelt = log_checks.misspelt(reader, cells)
        carried = {}
        if study.scope.previous and study.rows.unit and (start := study.scope.since):
            carried = findings.carry_over(run(lambda: carry_over_query(reader, start)))
        for test, name in enumerate(cells.tests):
            checks[test] += [*shared, *filter(None, [misspelt.get(test), carried.get(name)])]
    cells.arms = [arms or (EMPTY,) for arms in cells.arms]  # even a test with no usable row gets a tally
    return Fetched(reader.rows.name, cells, problems, checks)


def show_sql(study: Study, dialect: str | None = None) -> str:
    """The query that `fetch` would run. Only tables can be read in another dialect than their engine's."""
    with _open(study, datetime.now(UTC), None) as reader:
        return in_dialect(reader.engine, cells_query(reader), dialect)


@contextmanager
def _open(study: Study, now: datetime, progress: Progress | None) -> Iterator[Reader]:
    with connect(
        sources(study), progress=progress, memory_limit=study.memory_limit, confined=study.confined
    ) as engine:
        yield Reader.open(Recipe(study), engine, now)


def _read(reader: Reader) -> tuple[Reader, Cells]:
    """Among many tests, those with a number that cannot be read are set aside, a column at a time."""
    run = reader.engine.run
    try:
        return reader, Cells(reader.recipe, run(lambda: cells_query(reader)))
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

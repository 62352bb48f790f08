"""From the cells that were fetched to batches of totals. Nothing here reads a source or the clock."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from liftwise.core.checks import Check
from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.inference.arrays import Floats
from liftwise.scan import losses
from liftwise.scan.fetch import Fetched
from liftwise.scan.ledger import Ledger
from liftwise.scan.measuring import Measured, MetricTally

# Values too large to square become infinite here, and are then refused by name.
_quiet = np.errstate(over="ignore", invalid="ignore")


@dataclass(frozen=True, kw_only=True)
class Tally:
    """A batch of tests of one shape."""

    names: list[str | None]
    metrics: dict[str, MetricTally]
    units: Floats  # (tests, phases, arms): everyone randomised and kept, whichever metrics they have
    segments: dict[str, list[tuple[str, ...]]]  # by column, each test's labels
    days: list[tuple[date, ...]]
    ledger: Ledger
    numbers: Sequence[int]  # each test's, in the ledger


class Scan:
    """Every test in a study, by number. Among many, a bad one gets a failed check; alone, it raises."""

    @_quiet
    def __init__(self, fetched: Fetched) -> None:
        self._cells = cells = fetched.cells
        self.names, self.arms, self.days = cells.tests, cells.arms, cells.days
        problems = fetched.problems
        self._metrics = self._measure(problems)
        if found := {test: why for each in reversed(self._metrics) for test, why in each.problems().items()}:
            problems = found | problems
            self._metrics = self._measure(problems)
        if problems and not cells.recipe.study.rows.test:
            raise InputError(f"{fetched.source}: ", problems[0])
        self.checks = [[*checks] for checks in fetched.checks]
        for test, why in problems.items():
            self.checks[test].insert(0, Check.failure("data", why))
        self.ledger = Ledger(
            cells, fetched.counts, {each.metric.name: each.lacking for each in self._metrics}
        )
        for test, check in chain(
            losses.checks(cells, self.ledger), *(each.checks() for each in self._metrics)
        ):
            self.checks[test].append(check)

    def arrivals(self, test: int) -> Floats | None:
        """(days, arms): the units first seen on each day."""
        days, arms = len(self.days[test]), len(self.arms[test])
        return self._arrivals[:days, test, :arms] if self._arrivals is not None and days else None

    def segments(self, test: int) -> dict[str, tuple[Sequence[str], Floats]]:
        """By column: the segments, and their units as (segments, phases, arms)."""
        labels = {by: names[test] for by, (names, _) in self._cells.segments.items()}
        arms = len(self.arms[test])
        return {by: (own, self._segment_units[by][: len(own), test, :, :arms]) for by, own in labels.items()}

    @_quiet
    def shape(self, test: int) -> Hashable:
        """What the tests of one batch have in common."""
        return len(self.arms[test]), len(self.days[test]), *(metric.shape(test) for metric in self._metrics)

    @_quiet
    def take(self, tests: ArrayLike, arms: ArrayLike) -> Tally:
        """Tests of one shape as a batch. `arms` gives the order of each one's arms."""
        tests, arms, cells = np.asarray(tests), np.asarray(arms), self._cells
        numbers: Sequence[int] = tests.ravel().tolist()
        return Tally(
            names=[self.names[test] for test in numbers],
            metrics={each.metric.name: each.take(tests, arms) for each in self._metrics},
            units=self._units[tests[..., None], :, arms].swapaxes(-1, -2),
            segments={by: [names[test] for test in numbers] for by, (names, _) in cells.segments.items()},
            days=[self.days[test] for test in numbers],
            ledger=self.ledger,
            numbers=numbers,
        )

    @lazy
    def _units(self) -> Floats:
        return np.asarray(self._cells.overall.total(np.maximum(self._cells.counts("enrolled"), 0))[0])

    @lazy
    def _arrivals(self) -> Floats | None:
        view = self._cells.arrivals
        if running := self._cells.recipe.study.rows.running:
            view = self._cells.timeline("")
        units = view.total(np.maximum(self._cells.counts("enrolled"), 0)).sum(axis=-2) if view else None
        return np.diff(units, axis=0, prepend=0).clip(0) if running and units is not None else units

    @lazy
    def _segment_units(self) -> dict[str, Floats]:
        units = np.maximum(self._cells.counts("enrolled"), 0)
        return {by: view.total(units) for by, (_, view) in self._cells.segments.items()}

    def _measure(self, problems: dict[int, str]) -> list[Measured]:
        sound = ~np.isin(np.arange(len(self.names)), list(problems))
        return [Measured(metric, self._cells, sound) for metric in self._cells.recipe.metrics]

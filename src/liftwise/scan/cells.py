"""The query's cells, numbered by test and arm, and the ways in which they merge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftwise.core.errors import InputError
from liftwise.core.lazy import lazy
from liftwise.inference.arrays import Bools, Floats, Ints
from liftwise.inference.moments import Moments
from liftwise.inference.totals import MAX_ARMS
from liftwise.metrics.aggregates import Summary
from liftwise.scan.query import CONFLICTED, INCOMPLETE, KEPT, MAX_CELLS
from liftwise.scan.recipe import Recipe

MAX_SEGMENTS = 1_000
MAX_TESTS = 200_000
MAX_DAYS = 3_660
MAX_FIGURES = 10_000_000  # tests × days or segments × phases × arms
# Plain sums of squares lose the digits of mean² / variance. Past this, the values are centred first.
MAX_CANCELLATION = 1e4

Column = NDArray[Any]


def require_few(count: int, limit: int, noun: str, column: str | None) -> None:
    if count > limit:
        raise InputError(
            f'column "{column}" gives more than {limit:,} {noun}, which is the limit. '
            f"Is it an id or a measurement? Name a column that has one value for each of the {noun}."
        )


@dataclass(frozen=True)
class View:
    """Merges cells into an array of (days or segments or 1, tests, phases, arms)."""

    cells: Bools
    group: Ints  # of each cell taken
    shape: tuple[int, int, int, int]
    spans: tuple[Ints, Ints] | None = None  # for a timeline: the days on which each cell holds

    def __post_init__(self) -> None:
        if prod(self.shape) > MAX_FIGURES:
            raise InputError(
                f"the days or segments, tests, phases and arms ({' × '.join(map(str, self.shape))}) make "
                f"over {MAX_FIGURES:,} figures. Analyse fewer tests at once, or without those breakdowns."
            )

    def merge(self, cells: Moments) -> Moments:
        if self.spans is None:
            return cells[self.cells].merge(self.group, prod(self.shape)).reshape(*self.shape)
        days, *rest = self.shape
        return cells[self.cells].running(self.group, prod(rest), *self.spans, days).reshape(*self.shape)

    def total(self, counts: Floats) -> Floats:
        def summed(group: Ints, size: int) -> Floats:
            return np.bincount(group, counts[self.cells], size).astype(np.float64)

        if self.spans is None:
            return summed(self.group, prod(self.shape)).reshape(self.shape)
        days, groups = self.shape[0], prod(self.shape[1:])
        joined, left = (summed(day * groups + self.group, (days + 1) * groups) for day in self.spans)
        return (joined - left)[: days * groups].reshape(self.shape).cumsum(axis=0)

    def greatest(self, values: Floats) -> Floats:
        """NaN where no cell has a value."""
        greatest = np.full(prod(self.shape), np.nan)
        np.fmax.at(greatest, self.group, values[self.cells])
        return greatest.reshape(self.shape)


class Cells:
    """What the query returned. A test with fewer arms, days or segments than others is padded."""

    def __init__(self, recipe: Recipe, columns: Mapping[str, Column]) -> None:
        self.recipe, self.columns, study = recipe, columns, recipe.study
        size = len(columns["arm"])
        self.test = np.zeros(size, dtype=np.intp)
        self.tests: Sequence[str | None] = [None]
        if study.rows.test:
            self.test, self.tests = _numbered(columns["test_name"])
            require_few(len(self.tests), MAX_TESTS, "tests", study.rows.test)

        self.status = columns.get("status", np.where(_given(columns["arm"]), KEPT, INCOMPLETE))
        # With several segment columns, each has its own set of cells. Any one set holds every unit once.
        self.whole = _given(columns["by0"]) if study.by else np.ones(size, dtype=bool)
        in_an_arm = (self.status != INCOMPLETE) & (self.status != CONFLICTED)
        self.arm, self.arms = self._within_tests(columns["arm"], in_an_arm, study.scope.arms)
        self.width = max([1, *map(len, self.arms)])
        require_few(self.width, MAX_ARMS, "arms", study.rows.arm)

        self.phase = self.counts("phase").astype(np.intp)
        self.phases = len(study.scope.phases) + 1
        self.current = (self.status == KEPT) & np.isnan(self.floats("till"))
        self.overall = self._view(self.current & self.whole, 0, 1)
        self.segments = {
            column: self._segments(column, columns[f"by{i}"]) for i, column in enumerate(study.by)
        }
        if size > MAX_CELLS:
            raise InputError(
                f"the tests, arms, phases, segments and days make more than {MAX_CELLS:,} groups. "
                "Analyse fewer tests or segments at once, or without a timeline."
            )
        self.days: list[tuple[date, ...]] = [()] * len(self.tests)
        self.arrivals: View | None = None
        self.timeline: View | None = None
        if study.rows.time and self.current.any():
            self._add_days()

    def floats(self, name: str) -> Floats:
        """A column, with NaN where a cell has no value."""
        return np.asarray(self.columns.get(name, np.full(len(self.test), np.nan)), dtype=np.float64)

    def counts(self, name: str) -> Floats:
        """A column, with 0 where a cell has no value."""
        values = self.floats(name)
        return np.where(np.isnan(values), 0, values)

    def by_test(self, name: str, status: int) -> Floats:
        return self.total(self.counts(name), status)

    def total(self, values: Floats, status: int = KEPT) -> Floats:
        """For each test, the sum of a figure over its cells."""
        taken = self.whole & (self.status == status) & np.isnan(self.floats("till"))
        return np.bincount(self.test[taken], np.nan_to_num(values[taken]), len(self.tests)).astype(np.float64)

    def greatest(self, values: Floats) -> Floats:
        """For each test, the greatest of a figure, or NaN."""
        return np.asarray(np.fmax.reduce(self.overall.greatest(values), axis=(0, 2, 3)))

    @lazy
    def summaries(self) -> dict[str, Summary]:
        """By the alias of each stage."""
        return {alias: each.read(alias, self.floats) for alias, each, _ in self.recipe.all_stages}

    def lost_digits(self) -> bool:
        """Whether some arm's spread is so small beside its mean that plain sums of squares cannot hold it."""
        return any(
            (self.overall.total(raw) > MAX_CANCELLATION * self.overall.total(centred)).any()
            for summary in self.summaries.values()
            for raw, centred in zip(
                summary.raw_squares.T, summary.moments.squares.diagonal(0, 1, 2).T, strict=True
            )
        )

    def _within_tests(
        self, labels: Column, taken: Bools, always: Sequence[str] = ()
    ) -> tuple[Ints, list[tuple[str, ...]]]:
        """Each test's labels in order, and the place among them of each cell taken."""
        tests = len(self.tests)
        test = np.r_[self.test[taken], np.repeat(np.arange(tests), len(always))]
        code, names = _numbered([*labels[taken], *list(always) * tests])
        pairs, pair = np.unique(test * len(names) + code, return_inverse=True)
        owner, label = np.divmod(pairs, max(len(names), 1))
        bounds = np.searchsorted(owner, np.arange(tests + 1))
        place = np.zeros(len(labels), dtype=np.intp)
        place[taken] = (pair - bounds[test])[: taken.sum()]
        ordered = [names[at] for at in label.tolist()]
        return place, [tuple(ordered[start:end]) for start, end in pairwise(bounds.tolist())]

    def _view(
        self, taken: Bools, place: Ints | int, places: int, spans: tuple[Ints, Ints] | None = None
    ) -> View:
        group = ((place * len(self.tests) + self.test) * self.phases + self.phase) * self.width + self.arm
        return View(taken, group[taken], (places, len(self.tests), self.phases, self.width), spans)

    def _segments(self, column: str, labels: Column) -> tuple[list[tuple[str, ...]], View]:
        taken = self.current & _given(labels)
        place, names = self._within_tests(labels, taken)
        most = max([0, *map(len, names)])
        require_few(most, MAX_SEGMENTS, "segments", column)
        return names, self._view(taken, place, most)

    def _add_days(self) -> None:
        taken = (self.status == KEPT) & self.whole
        arrived, since, till = (self.floats(name) for name in ("arrived", "since", "till"))
        first, last = np.full((2, len(self.tests)), np.nan)
        np.fmin.at(first, self.test[taken], np.fmin(arrived, since)[taken])
        np.fmax.at(last, self.test[taken], np.fmax(arrived, since)[taken])
        first, lengths = np.nan_to_num(first), np.nan_to_num(last - first + 1).astype(np.intp)
        days, longest = int(lengths.max()), lengths.argmax()
        if days > MAX_DAYS or first.min() < -719_162 or np.nanmax(last) > 2_932_896:  # the years 1 and 9999
            ends = (np.datetime64(int(end[longest]), "D") for end in (first, last))
            raise InputError(
                f"the times run from {' to '.join(map(str, ends))}, and a test can last at most {MAX_DAYS:,} "
                "days. Correct the stray times, or give a start and an end."
            )
        calendars = {
            (start, length): tuple(date(1970, 1, 1) + timedelta(start + day) for day in range(length))
            for start, length in set(zip(first.tolist(), lengths.tolist(), strict=True))
        }
        self.days = [calendars[span] for span in zip(first.tolist(), lengths.tolist(), strict=True)]

        def numbered(day: Floats) -> Ints:
            return np.where(np.isnan(day), days, day - first[self.test]).astype(np.intp)

        self.arrivals = self._view(taken & ~np.isnan(arrived), numbered(arrived), days)
        if self.recipe.timeline:
            self.timeline = self._view(taken, 0, days, (numbered(since)[taken], numbered(till)[taken]))


def _given(labels: Column) -> Bools:
    return np.array([label is not None for label in labels], dtype=bool)


def _numbered(labels: Sequence[str] | Column) -> tuple[Ints, list[str]]:
    names = sorted(set(labels))
    number = {name: at for at, name in enumerate(names)}
    return np.array([number[label] for label in labels], dtype=np.intp), names

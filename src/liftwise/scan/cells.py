"""The query's cells, numbered by test and arm, and the ways in which they merge."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import lru_cache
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
from liftwise.scan.query import MAX_CELLS
from liftwise.scan.recipe import Recipe
from liftwise.scan.steps import CONFLICTED, CONTESTED, INCOMPLETE, KEPT, STRAY
from liftwise.sources.parts import fold

MAX_SEGMENTS = 1_000
MAX_TESTS = 200_000
MAX_DAYS = 3_660
MAX_FIGURES = 10_000_000  # tests × days or segments × phases × arms
# Plain sums of squares lose the digits of mean² / variance. Past this, the values are centred first.
MAX_CANCELLATION = 1e4

LONG_GAP = 60  # days with no data, which a timeline passes over
NO_ARM = {"undefined", "null", "none", "nan", "n/a", "(not set)", "unknown"}  # what code logs for no value
MOST_STRAY = 0.01
_EPOCH = date(1970, 1, 1).toordinal()
_LAST_DAY = date.max.toordinal() - _EPOCH
_SPAN = 2**32  # makes one number of a test and a day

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
    is_by_segment: bool = False

    def __post_init__(self) -> None:
        if prod(self.shape) > MAX_FIGURES:
            raise InputError(
                f"the days or segments, tests, phases and arms ({' × '.join(map(str, self.shape))}) make "
                f"over {MAX_FIGURES:,} figures. Analyse fewer tests at once, or without those breakdowns."
            )

    def among(self, cells: Bools) -> "View":
        own = cells[self.cells]
        spans = self.spans and (self.spans[0][own], self.spans[1][own])
        return replace(self, cells=self.cells & cells, group=self.group[own], spans=spans)

    def buckets(self, counts: Floats, bucket: Ints, size: int) -> Floats:
        """With a last axis for the buckets. `bucket` is that of each cell taken."""
        *outer, arms = self.shape
        wide = View(
            self.cells, self.group * size + bucket, (outer[0], outer[1], outer[2], arms * size), self.spans
        )
        return wide.total(counts).reshape(*self.shape, size)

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

    def __init__(self, recipe: Recipe, columns: Mapping[str, Column], gates: Mapping[str, str]) -> None:
        self.recipe, self.columns, self.gates, study = recipe, columns, gates, recipe.study
        size = len(columns["arm"])
        self.test = np.zeros(size, dtype=np.intp)
        self.tests: Sequence[str | None] = [None]
        if study.rows.test:
            self.test, self.tests = _numbered(columns["test_name"])
            require_few(len(self.tests), MAX_TESTS, "tests", study.rows.test)

        self.status = columns.get("status", np.where(_given(columns["arm"]), KEPT, INCOMPLETE))
        # With several segment columns, each has its own set of cells. Any one set holds every unit once.
        self.whole = _given(columns["by0"]) if study.by else np.ones(size, dtype=bool)
        self.status = np.where(self._strays(), STRAY, self.status)
        self.arm, self.arms = self._within_tests(columns["arm"], self.status == KEPT, study.scope.arms)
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
        self._place_of: Callable[[Floats], Ints] | None = None  # of a day, in its test's calendar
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
        return np.asarray(self.by_arm(self.counts(name), self.status == status).sum(axis=-1))

    def by_arm(self, values: Floats, taken: Bools) -> Floats:
        """(tests, arms + 1): a figure summed over some cells. The last column is for those in no arm."""
        taken, width = taken & self.whole, self.width + 1
        sums = np.bincount(self._slots[taken], np.nan_to_num(values[taken]), len(self.tests) * width)
        return sums.astype(np.float64).reshape(-1, width)

    def of_arms(self, name: str, taken: Bools) -> Floats:
        """(tests, arms): a column summed over some cells."""
        return self.by_arm(self.counts(name), taken)[:, :-1]

    @lazy
    def _slots(self) -> Ints:
        others, arm = np.flatnonzero(self.status != KEPT), self.arm.copy()
        labels = self.columns["arm"].astype(object)
        labels[np.isin(self.status, (INCOMPLETE, CONFLICTED, CONTESTED))] = None
        arm[others] = [self.slot(self.test[at], labels[at]) for at in others.tolist()]
        return self.test * (self.width + 1) + arm

    def slot(self, test: int, arm: str | None) -> int:
        """An arm's column in `by_arm`."""
        return self.arms[test].index(arm) if arm in self.arms[test] else self.width

    def spread(self, found: Mapping[str, Column], name: str) -> Floats:
        """A column of another query, whose rows are tests or their arms, in the shape of `by_arm`."""
        sums = np.zeros((len(self.tests), self.width + 1))
        tests = {test: at for at, test in enumerate(self.tests)}
        nothing = [None] * len(found[name])
        for test, arm, value in zip(
            found.get("test_name", nothing), found.get("arm", nothing), found[name], strict=True
        ):
            if test in tests:
                sums[tests[test], self.slot(tests[test], arm)] += np.nan_to_num(value)
        return sums

    def closed(self, metric: str) -> Bools:
        """The cells of units that a metric counts: those kept, whose window has closed."""
        gate = self.gates.get(metric)
        return np.asarray((self.status == KEPT) & (~np.isnan(self.floats(gate)) if gate else True))

    def timeline(self, metric: str) -> View | None:
        """A unit with a window counts from the day that it closes, with its last values."""
        if not (self._place_of and self.arrivals and self.recipe.timeline):
            return None
        gate, taken = self.gates.get(metric), self.closed(metric) & self.whole
        taken = taken & self.current if gate else taken
        since, till = (self._place_of(self.floats(name))[taken] for name in (gate or "since", "till"))
        return self._view(taken, 0, self.arrivals.shape[0], (since, till))

    def daily(self, values: Floats, day: str) -> Floats:
        """(days, tests, arms): a figure of the units that are kept, by the days in that column."""
        assert self.arrivals
        assert self._place_of
        taken = (self.status == KEPT) & self.whole & ~np.isnan(self.floats(day))
        last = np.array([days[-1].toordinal() - _EPOCH if days else 0 for days in self.days])
        taken &= self.floats(day) <= last[self.test]
        view = self._view(taken, self._place_of(self.floats(day)), self.arrivals.shape[0])
        return np.asarray(view.total(np.nan_to_num(values)).sum(axis=-2))

    def put_back(self, column: str) -> "Cells":
        """With the units that have no first arm in the least of theirs ("arm"), or the greatest ("rival")."""
        is_conflicted, columns = self.status == CONFLICTED, self.columns
        arms = np.where(is_conflicted, columns[column], columns["arm"])
        return Cells(
            self.recipe,
            {**columns, "arm": arms, "status": np.where(is_conflicted, KEPT, columns["status"])},
            self.gates,
        )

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

    def _strays(self) -> Bools:
        """The cells of an arm like "undefined", where it has very few of the units."""
        labels, kept = self.columns["arm"], self.status == KEPT
        names = [
            label for label in {*labels} - {None, *self.recipe.study.scope.arms} if fold(label) in NO_ARM
        ]
        units = np.maximum(self.counts("enrolled"), 0) * (kept & self.whole)
        strays = np.zeros(len(labels), dtype=bool)
        for name in names:
            own = kept & (labels == name)
            some, everyone = (np.bincount(self.test, each, len(self.tests)) for each in (units * own, units))
            strays |= own & (some <= MOST_STRAY * everyone)[self.test]
        return strays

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
        taken = self.current & _given(labels) & (labels != "")
        place, names = self._within_tests(labels, taken)
        most = max([0, *map(len, names)])
        require_few(most, MAX_SEGMENTS, "segments", column)
        return names, replace(self._view(taken, place, most), is_by_segment=True)

    def _add_days(self) -> None:
        taken = (self.status == KEPT) & self.whole & np.isnan(self.floats("histogram"))
        names = ["arrived", "since", *({*self.gates.values()} if self.recipe.timeline else ())]
        days = np.concatenate([self.floats(name)[taken] for name in names])
        tests = np.tile(self.test[taken], len(names))[~np.isnan(days)]
        days = days[~np.isnan(days)].clip(-_SPAN / 4, _SPAN / 4).astype(np.int64)
        used = np.unique(tests * _SPAN + days + _SPAN // 2)
        tests, days = used // _SPAN, used % _SPAN - _SPAN // 2
        starts = np.flatnonzero(np.diff(tests, prepend=-1))
        ends = np.r_[starts[1:], len(used)] - 1
        longest = (days[ends] - days[starts]).argmax()
        first, last = int(days[starts[longest]]), int(days[ends[longest]])
        if last - first >= MAX_DAYS or not 1 - _EPOCH <= days.min() <= days.max() <= _LAST_DAY:
            raise InputError(
                f"the times run from {np.datetime64(first, 'D')} to {np.datetime64(last, 'D')}, "
                f"and a test can last at most {MAX_DAYS:,} days. "
                "Correct the stray times, or give a start and an end."
            )
        gaps = np.diff(used, prepend=used[0] - _SPAN)
        places = np.where(gaps > LONG_GAP, 1, gaps).cumsum()
        places -= np.repeat(places[starts], ends - starts + 1)
        runs = np.flatnonzero(gaps > LONG_GAP)
        for start, stop in zip(runs.tolist(), [*runs[1:].tolist(), len(used)], strict=True):
            self.days[tests[start]] += _calendar(int(days[start]), int(days[stop - 1]))
        length = int(places.max()) + 1

        def place_of(day: Floats) -> Ints:
            key = self.test * _SPAN + np.nan_to_num(day).astype(np.int64) + _SPAN // 2
            owner = np.searchsorted(tests[starts], self.test).clip(max=len(starts) - 1)
            at = np.searchsorted(used, key)
            # A day between two that are used is as far before the later one. Others go to the nearest end.
            at = at.clip(starts[owner], ends[owner])
            place = (places[at] - np.maximum(used[at] - key, 0)).clip(0)
            return np.where(np.isnan(day), length, place)

        self._place_of, arrived = place_of, self.floats("arrived")
        self.arrivals = self._view(taken & ~np.isnan(arrived), place_of(arrived), length)


@lru_cache(maxsize=256)
def _calendar(first: int, last: int) -> tuple[date, ...]:
    return tuple(date(1970, 1, 1) + timedelta(day) for day in range(first, last + 1))


def _given(labels: Column) -> Bools:
    return np.array([label is not None for label in labels], dtype=bool)


def _numbered(labels: Sequence[str] | Column) -> tuple[Ints, list[str]]:
    names = sorted(set(labels))
    number = {name: at for at, name in enumerate(names)}
    return np.array([number[label] for label in labels], dtype=np.intp), names

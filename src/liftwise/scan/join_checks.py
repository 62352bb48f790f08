"""A join that partly fails: a clock in another zone, one arm's events gone missing."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sqlglot import exp, select

from liftwise.core import formats
from liftwise.core.checks import Check
from liftwise.core.wording import counted, quoted
from liftwise.inference.arrays import Floats
from liftwise.inference.moments import share
from liftwise.scan.cells import Cells
from liftwise.scan.census import HOUR, Census
from liftwise.scan.fates import FATES, ZONES
from liftwise.scan.losses import Found, contrast, uneven, which
from liftwise.scan.reading import JOINED, Reader
from liftwise.scan.recipe import Feed
from liftwise.scan.steps import INCOMPLETE, KEPT, counting
from liftwise.sources.fragments import MICROS_A_DAY as DAY

MOST_MISSES = 0.005  # of the events that do join
SILENCE = 25  # active units that an arm should have had, for having none to be no accident

Fault = tuple[int, str, str, str]  # a test, and the name, cause and cure of its failed check


@dataclass(frozen=True)
class Join:
    """Of one feed's events to the units."""

    reader: Reader
    cells: Cells
    feed: Feed
    census: Census

    def faults(self) -> Iterator[Fault]:
        if self.reader.log(self.feed.table).time:
            yield from self._other_zone()
            yield from self._uneven_past()
            yield from self._silent_arm()

    @property
    def _log(self) -> str:
        return self.reader.tables.events[self.feed.table].name

    def _note(self, name: str) -> Floats:
        return self.cells.floats(f"{self.reader.recipe.feeds[self.feed]}_{name}")

    def _by_arm(self, *names: str) -> Floats:
        figures = np.nansum([*map(self._note, names)], axis=0)
        return self.cells.by_arm(figures, self.cells.status == KEPT)[:, :-1]

    def events(self, use: str = JOINED) -> exp.Select:
        own = self.reader.events(self.feed.table, use).subquery("own")
        chosen = self.reader.recipe.any_chosen(self.feed)
        return select("unit_id", "happened_at").from_(own).where(chosen)

    def _units(self, *columns: str) -> exp.Select:
        return (
            select("unit_id AS known", *columns)
            .from_(self.reader.scoped().subquery("scoped"))
            .group_by("unit_id")
        )

    @property
    def has_strangers(self) -> bool:
        chosen, nameless = self.census.chosen(self.feed)
        joined = self._by_arm(*FATES).sum(axis=-1).max()
        return bool(chosen - nameless - joined > MOST_MISSES * joined)

    def _other_zone(self) -> Iterator[Fault]:
        """Events that an exposure sets off begin sharply. If that is hours before it, the clocks differ."""
        surplus = self._by_arm("onset").sum(axis=-1)
        suspects = which(surplus > np.maximum(0.03 * self._by_arm("counted").sum(axis=-1), 15))
        if not suspects or self.reader.traits_of(self.feed.table).grain == DAY:
            return
        step, steps = HOUR // 4, 8 * ZONES // HOUR

        def build() -> exp.Query:
            slot = f"FLOOR((seen_at - happened_at - 1) / {step:e})"
            pairs = select(f"{slot} AS slot", "COUNT(DISTINCT known) AS n").from_(
                self.events().subquery("events")
            )
            pairs = pairs.join(self._units("MIN(seen_at) AS seen_at").subquery("units"), on="unit_id = known")
            return pairs.where(f"happened_at - seen_at BETWEEN {-steps * step} AND {step - 1}").group_by(slot)

        found = self.reader.engine.run(build)
        counts = np.bincount(found["slot"].astype(int) + 1, found["n"], steps + 1)
        just_after, before = counts[0], counts[1:]  # by quarters of an hour back
        onsets = {
            back: before[back - 1] - before[back]
            for back in range(4, steps // 2 + 1, 2)
            # Behaviour that leads up to an exposure rises towards it. Behaviour that follows one falls away.
            if (near := before[back // 2 : back].mean()) >= 0.7 * before[: back // 2].mean()
            and near * back >= 30
            and just_after < before[back - 1] * 0.7 + 3 * np.sqrt(just_after)  # or they begin on time too
            and before[back - 1] >= 0.7 * near
            and min(near, before[back - 1]) > 4 * before[back : 2 * back].mean()
        }
        if onsets:
            hours = max(onsets, key=onsets.__getitem__) / 4
            cause = (
                f"the events in {self._log} begin sharply {hours:g} h before their units' exposures, "
                "and those are left out."
            )
            cure = (
                "They are probably in local time. Write them with their offset, "
                "or put both tables in one zone."
            )
            yield from ((test, "clocks", cause, cure) for test in suspects)

    def _uneven_past(self) -> Iterator[Fault]:
        """No arm can change what came before it."""
        had = self._by_arm("had")
        others = np.maximum(self.cells.of_arms("members", self.cells.current) - had, 0)
        for test in which(uneven(had, others)):
            cause = (
                f"the units with events in {self._log} before their first exposure are "
                f"{contrast(self.cells, test, had, others)}."
            )
            cure = "Log the exposure at the same moment in every arm, and by the same clock."
            yield test, "before exposure", cause, cure

    def _silent_arm(self) -> Iterator[Fault]:
        """Days on which an arm has next to no events, though it has units and the other arms have events."""
        cells, recipe = self.cells, self.reader.recipe
        is_first = self.feed == next(
            feed for feed in recipe.feeds if feed.table and self.reader.log(feed.table).time
        )
        if not cells.arrivals or not (is_first or self.feed in recipe.growing):
            return
        active = cells.daily(self._note("some"), "heard" if is_first else "since")
        arrivals = cells.daily(cells.floats("enrolled"), "arrived")
        today, so_far = (share(own, _others(own)) for own in (arrivals, arrivals.cumsum(axis=0)))
        delays = share(self._by_arm("delay"), self._by_arm("counted", "empty", "sessionless")) / DAY
        days = np.arange(len(active))[:, None, None]
        # An arm whose units take longer has nothing to show in the first days. A quicker one, in the last.
        lags = np.floor(2 * (delays - delays.min(axis=-1, keepdims=True)))
        came = arrivals.sum(axis=-1, keepdims=True)
        after = days - (days * (came > came.mean(axis=0) / 2)).max(axis=0)  # the last full day of enrolment
        weights = np.where(
            came > 0, np.minimum(today, so_far), so_far * (after > 0) * (after <= delays + 0.4)
        )
        weights *= days >= lags
        likely = _others(active) * weights
        usual = share(active.sum(axis=0), (active > 0).sum(axis=0))
        due = np.minimum(likely * share((active * (likely > 0)).sum(axis=0), likely.sum(axis=0)), usual)
        is_silent, run = active <= due / 10, np.zeros(due.shape)
        for day in range(len(due)):
            run[day] = (run[day - 1] + due[day]) * is_silent[day]
        for test, arm in np.argwhere(run.max(axis=0) >= SILENCE).tolist():
            last = int(run[:, test, arm].argmax())
            first = last + 1 - int((run[last::-1, test, arm] > 0).cumprod().sum())
            dates = " to ".join(dict.fromkeys(str(cells.days[test][day]) for day in (first, last)))
            cause = (
                f"arm {quoted(cells.arms[test][arm])} has next to no events in {self._log} on {dates}, "
                "though the other arms have."
            )
            cure = "Either its logging broke, or the arm itself did. Mend that, or start afresh after it."
            yield test, "silent arm", cause, cure


def _others(counts: Floats) -> Floats:
    return np.asarray(counts.sum(axis=-1, keepdims=True) - counts)


def selective_losses(reader: Reader, cells: Cells) -> Found:
    """Rows with no id or time are left out, which is harmless only if they are like the others."""
    recipe, rows = reader.recipe, reader.recipe.study.rows
    needed = [alias for alias, column in (("unit_id", rows.unit), ("seen_at", rows.time)) if column]
    lost, kept = (cells.by_test("lines", status) for status in (INCOMPLETE, KEPT))
    if recipe.study.events or rows.count or not needed or not (lost > 0.01 * kept).any():
        return
    outcomes = {
        metric: recipe.needs.reads[read]
        for metric, read in recipe.first_reads.items()
        if read.column and not read.per
    }

    def build() -> exp.Query:
        keys, lacks = [*reader.test(reader.rows, rows)], " OR ".join(f"{alias} IS NULL" for alias in needed)
        sums = [f"{counting(lacks)} AS lost", "COUNT(*) AS every"]
        for x in dict.fromkeys(outcomes.values()):
            sums += [
                f"{counting(f'({lacks}) AND {x} <> 0')} AS {x}_lost",
                f"{counting(f'{x} <> 0')} AS {x}_every",
            ]
        own = reader.scoped(**reader.values(None)).subquery("scoped")
        return select(*keys, *sums).from_(own).where("arm IS NOT NULL").group_by(*keys)

    found = reader.engine.run(build)
    for metric, x in outcomes.items():
        lost, every, some_lost, some = (
            cells.spread(found, name)[:, -1] for name in ("lost", "every", f"{x}_lost", f"{x}_every")
        )
        sizes, active = np.column_stack([lost, every - lost]), np.column_stack([some_lost, some - some_lost])
        rates = share(active, sizes)
        for test in which(uneven(active, sizes - active) & (rates.max(axis=-1) > 1.5 * rates.min(axis=-1))):
            cause = (
                f"the {counted(lost[test], 'row')} with no id or no time, which are left out, "
                "are not like the rest: "
                f'{formats.percent(rates[test, 0])} of them have some "{metric}", '
                f"against {formats.percent(rates[test, 1])}."
            )
            cure = "Name an id and a time that every unit has, whatever it did."
            yield test, Check.failure("incomplete rows", cause, cure, metric=metric)

"""The steps that set each event against its unit's first exposure, and sum what counts.

activity -> matched [-> numbered] -> judged -> gated [-> compared] [-> ranked]
         -> summed [-> states] [-> funnels]
"""

from collections.abc import Mapping

from sqlglot import exp, parse_one

from liftwise.scan.aliases import with_aliases
from liftwise.scan.fates import Fates, within
from liftwise.scan.funnels import with_funnels
from liftwise.scan.ranking import with_thresholds
from liftwise.scan.steps import NO_DAY, Merge, Steps, grouped, named, pick
from liftwise.sources.fragments import MICROS_A_DAY, micros


class Joining:
    def __init__(self, steps: Steps, fates: Fates) -> None:
        self._steps, self._fates, self._recipe, self._reader = steps, fates, steps.recipe, steps.reader
        self._reads = steps.recipe.needs.reads
        self._keys = [*steps.unit, "arm", *steps.segments, *self._recipe.known.values(), *steps.places]
        self._timed = ["seen_at"] if steps.study.rows.time else []

    def states(self, placed: str) -> str:
        """Each active unit's sums; for a timeline, as they stood `since` one day and `till` another."""
        steps, keys, sums = self._steps, self._keys, read_sums(self._steps)
        gated = self._gated(steps.extend("judged", self._numbered(self.matched(placed)), self._fates.of_row))
        rows = rank_ids(steps, with_thresholds(steps, gated), "age")
        for x in sorted(sums.keys() & self._recipe.once.values()):
            sums[f"{x}_from"] = Merge("MIN", f"CASE WHEN {x} IS NOT NULL THEN seen_at + age END")
        merges = sums | self._fates.of_unit
        if steps.changing and steps.profile.keeps_steps and not steps.study.events:
            # A unit has few such rows a day, and DuckDB sorts them far faster than it groups them.
            summed = pick(rows, *keys, *named({alias: each.of_row for alias, each in merges.items()}))
        else:
            summed = pick(rows, *keys, *named(grouped(merges))).group_by(*keys, copy=False)
        states = steps.add("summed", summed)
        return with_funnels(steps, self._running(states, sums) if steps.changing else states, gated)

    def _running(self, summed: str, sums: Mapping[str, Merge]) -> str:
        steps = self._steps
        unit = f"PARTITION BY {', '.join(steps.unit)} ORDER BY since"
        columns = {key: key for key in self._keys} | {"till": f"LEAD(since) OVER ({unit})"}
        for x, (function, _) in sums.items():
            columns[x] = f"{function}({x}) OVER ({unit} ROWS UNBOUNDED PRECEDING)"
        running = steps.add("running", pick(summed, *named(columns)))
        # Only a unit's last state is needed by segment; the others would multiply the cells.
        last = {key: f"CASE WHEN till IS NULL THEN {key} ELSE '' END" for key in steps.segments}
        states = pick(running, *named({name: name for name in columns} | last))
        return steps.add("states", states.where("till IS NULL OR till > since"))

    def matched(self, placed: str) -> str:
        """Every event of every unit, with its `age`: the time since that unit's first exposure."""
        steps, activity = self._steps, self._reader.activity()
        own = [f"a.{name}" for name in activity.named_selects if name not in ("unit_id", "test_name")]
        columns = {key: parse_one(f"u.{key}") for key in (*self._keys, *self._timed)} | {"age": self._age()}
        if self._timed:
            columns["arrived"] = parse_one(NO_DAY)  # the roster has it, and it would multiply cells
        if steps.changing:
            columns["since"] = steps.day(self._moment())
        on = [f"u.{'known_as' if steps.study.identities else 'unit_key'} = a.unit_id"]
        on += [] if steps.study.events else [f"u.{test} = a.{test}" for test in steps.test]
        theirs = (value.as_(name) for name, value in columns.items())
        matched = pick(f"{steps.add('activity', activity)} AS a", *own, *theirs)
        units = with_aliases(steps, placed, [*self._keys, *self._timed]) if steps.study.identities else placed
        return steps.add("matched", matched.join(f"{units} AS u", on=exp.and_(*on), copy=False))

    def _moment(self) -> str:
        """When a row enters the timeline. One that cannot change it goes with the exposure."""
        recipe, moment = self._recipe, "GREATEST(COALESCE(happened_at, seen_at), seen_at)"
        if {*recipe.growing} == {*recipe.feeds}:
            return moment
        rows = [each for feed in recipe.growing for each in feed.selections]
        rows += [feed.session.rows for feed in recipe.growing if feed.session]
        chosen = " OR ".join(dict.fromkeys(map(recipe.chosen, rows)))
        return f"CASE WHEN origin < 0 OR {chosen} THEN {moment} ELSE seen_at END"

    def _age(self) -> exp.Expr:
        """At the coarser precision: an event stamped with the second of its exposure follows it."""
        if not self._timed:
            return exp.convert(0)
        age = exp.case().when("happened_at >= seen_at", "happened_at - seen_at")
        age = age.when("happened_at IN (seen_at - seen_at % 1000, seen_at - seen_at % 1000000)", "0")
        for number, name in enumerate(self._reader.tables.events):
            grain, own = self._reader.traits_of(name).grain, exp.condition(f"origin = {number}")
            if not self._reader.log(name).time:
                age = age.when(own, "0")
            elif grain == MICROS_A_DAY:
                age = age.when(own.and_(self._steps.day("happened_at").eq(exp.column("arrived", "u"))), "0")
            elif grain > 1:
                age = age.when(own.and_(f"happened_at = seen_at - seen_at % {grain}"), "0")
        return age.else_("happened_at - seen_at")

    @property
    def _has_ids(self) -> bool:
        return any(self._reader.log(name).id for name in self._reader.tables.events)

    def _numbered(self, step: str) -> str:
        """Of the events with one name and id, the first is the 1st."""
        same = ", ".join([*self._steps.unit, "origin", "event_name", "event_id"])
        order = ", ".join(["happened_at", *self._reads.values()])
        place = f"ROW_NUMBER() OVER (PARTITION BY {same} ORDER BY {order})"
        nth = f"CASE WHEN event_id IS NULL THEN 1 ELSE {place} END"
        return self._steps.extend("numbered", step, {"nth": nth} if self._has_ids else {})

    def _gated(self, step: str) -> str:
        """A row keeps a number only where that counts."""
        values = {}
        for read, x in self._reads.items():
            counts = [
                f"age < 0 AND age >= {-micros(read.before)}" if read.before else within(read.rows.window)
            ]
            counts += ["nth = 1"] if self._has_ids else []
            counts += [] if self._steps.study.events or read.before else ["logged_arm IS NOT NULL"]
            values[x] = f"CASE WHEN {' AND '.join(counts)} THEN {x} END"
        kept = [*self._keys, *self._timed, "happened_at", "age", *self._fates.of_row]
        kept += [*self._reader.lookalikes, *self._recipe.choices.values()]
        return self._steps.add("gated", pick(step, *kept, *named(values)))


def rank_ids(steps: Steps, step: str, order: str) -> str:
    """Numbers the rows of each session or value, so that distinct ones are a sum like any other."""
    ranks = {
        f"{x}_rank": f"ROW_NUMBER() OVER (PARTITION BY {', '.join([*steps.unit, x])} ORDER BY {order})"
        for read, x in steps.recipe.needs.reads.items()
        if read.counts_ids
    }
    return steps.extend("ranked", step, ranks)


def read_sums(steps: Steps) -> dict[str, Merge]:
    """What a unit's rows come to."""
    needs, sums = steps.recipe.needs, {}
    for read, x in needs.reads.items():
        if read.counts_ids or read.how == "below":
            adds = f"{x}_rank = 1 AND {x} IS NOT NULL" if read.counts_ids else f"{x}_bucket <= {x}_at"
            sums[x] = Merge("SUM", f"CASE WHEN {adds} THEN 1e0 ELSE 0e0 END")
        elif read.how != "step":
            sums[x] = Merge("MAX" if read.how == "max" else "SUM", x)
    return sums | {f"{x}_gross": Merge("SUM", f"ABS({x})") for x in sorted(needs.gross)}

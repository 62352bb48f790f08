"""The steps that set each event against its unit's first exposure, and sum what counts.

activity -> matched [-> numbered] -> judged -> gated [-> compared] [-> ranked]
         -> summed [-> states] [-> funnels]
"""

from sqlglot import exp, parse_one

from liftwise.metrics.aggregates import Read, Sql
from liftwise.scan.fates import Fates, within
from liftwise.scan.ranking import with_thresholds
from liftwise.scan.steps import CONTESTED, NO_DAY, Steps, alike, counting, named, pick
from liftwise.sources.fragments import MICROS_A_DAY, micros, sql


class Joining:
    def __init__(self, steps: Steps, fates: Fates) -> None:
        self._steps, self._fates, self._recipe, self._reader = steps, fates, steps.recipe, steps.reader
        self._reads = steps.recipe.needs.reads
        self._keys = [*steps.unit, "arm", *steps.segments, *self._recipe.known.values(), *steps.places]
        self._timed = ["seen_at"] if steps.study.rows.time else []

    def states(self, placed: str) -> str:
        """Each active unit's sums; for a timeline, as they stood `since` one day and `till` another."""
        steps, keys, notes = self._steps, self._keys, self._fates.of_unit
        gated = self._gated(steps.extend("judged", self._numbered(self.matched(placed)), self._fates.of_row))
        ranked = rank_ids(steps, with_thresholds(steps, gated), "age")
        sums = read_sums(steps)
        ranks = (x for x in self._recipe.once.values() if x in sums)
        firsts = {f"{x}_from": f"MIN(CASE WHEN {x} IS NOT NULL THEN seen_at + age END)" for x in ranks}
        sums |= firsts
        states = steps.add("summed", pick(ranked, *keys, *named(sums | notes)).group_by(*keys, copy=False))
        if steps.changing:
            unit = f"PARTITION BY {', '.join(steps.unit)} ORDER BY since"
            till = f"LEAD(since) OVER ({unit})"
            # Only a unit's last state is needed by segment; the others would multiply the cells.
            kept = {key: f"CASE WHEN {till} IS NULL THEN {key} ELSE '' END" for key in steps.segments}
            merges = {x: "MAX" for read, x in self._reads.items() if read.how == "max"}
            merges |= dict.fromkeys(firsts, "MIN")
            running = {x: f"{merges.get(x, 'SUM')}({x}) OVER ({unit} ROWS UNBOUNDED PRECEDING)" for x in sums}
            columns = {key: key for key in keys} | kept | {"till": till} | running
            states = steps.add("states", pick(states, *named(columns)))
        return self._funnels(states, gated)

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
        matched = pick(
            f"{steps.add('activity', activity)} AS a",
            *own,
            *(value.as_(name) for name, value in columns.items()),
        )
        units = self._with_aliases(placed) if steps.study.identities else placed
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

    def _with_aliases(self, placed: str) -> str:
        """Each unit under its own id, and again under each alias that is no other unit's id."""
        steps, keys = self._steps, [*self._keys, *self._timed]
        pairs = steps.add("identities", self._reader.aliases())
        aliased = pick(pairs, *keys, "known_as", "1 AS is_alias").join(placed, on="unit_key = owner_id")
        themselves = pick(placed, *keys, "unit_key AS known_as", "0 AS is_alias")
        claims = steps.add("claims", exp.union(themselves, aliased, distinct=False))
        name, order = ", ".join([*steps.test, "known_as"]), ", ".join(["is_alias", *self._timed, "unit_key"])
        # One window, and so one sort. Its first row is the only one that is kept.
        whole = f"PARTITION BY {name} ORDER BY {order}"
        rest = f"OVER ({whole} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
        judged = {
            "claim": f"ROW_NUMBER() OVER ({whole})",
            "least_arm": f"MIN(arm) {rest}",
            "last_arm": f"MAX(arm) {rest}",
        }
        status = f"CASE WHEN is_alias = 1 AND least_arm <> last_arm THEN {CONTESTED} ELSE status END"
        contested = {"status": status, "unit_key": f"CASE WHEN {status} <> {CONTESTED} THEN unit_key END"}
        known = pick(
            steps.extend("rivals", claims, judged), *named({key: key for key in keys} | contested), "known_as"
        )
        return steps.add("known", known.where("claim = 1"))

    @property
    def _has_ids(self) -> bool:
        return any(self._reader.log(name).id for name in self._reader.tables.events)

    def _numbered(self, step: str) -> str:
        """Of the events with one name and id, the first is the 1st."""
        same = ", ".join([*self._steps.unit, "origin", "event_name", "event_id"])
        order = ", ".join(["happened_at", *self._reads.values()])
        nth = (
            "CASE WHEN event_id IS NULL THEN 1 ELSE ROW_NUMBER() OVER (PARTITION "
            f"BY {same} ORDER BY {order}) END"
        )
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
        kept = [
            *self._keys,
            *self._timed,
            "happened_at",
            "age",
            *self._reader.lookalikes,
            *self._fates.of_row,
            *self._recipe.choices.values(),
        ]
        return self._steps.add("gated", pick(step, *kept, *named(values)))

    def _funnels(self, states: str, events: str) -> str:
        """Whether a unit had reached each step: by its first such event no sooner than the step before."""
        steps, query = self._steps, pick(f"{states} AS s", "s.*")
        chain = {read: x for read, x in self._reads.items() if read.how == "step"}
        paths: dict[Read | None, list[str]] = {None: []}
        for read, x in chain.items():
            own = pick(events, *steps.unit, "seen_at + age AS moment").where(f"{x} > 0")
            rows, before = steps.add(f"{x}_rows", own), paths[read.after]
            paths[read] = [*before, x]
            if read.after:  # it carries the steps before, so that no engine works those out twice
                follows = ">" if read.after.rows == read.rows else ">="  # one event is not two steps
                kept = [f"p.{key}" for key in (*steps.unit, *(f"{step}_from" for step in before))]
                first = f"MIN(CASE WHEN moment {follows} {before[-1]}_from THEN moment END) AS {x}_from"
                reached = pick(f"lw_{before[-1]}_step AS p", *kept, first).group_by(*kept)
                reached = reached.join(f"{rows} AS e", on=alike("e", "p", steps.unit), join_type="left")
            else:
                reached = pick(rows, *steps.unit, f"MIN(moment) AS {x}_from").group_by(*steps.unit)
            steps.add(f"{x}_step", reached)
        ends = [paths[read] for read in chain if all(other.after != read for other in chain)]
        for x, step in {x: f"lw_{path[-1]}_step" for path in ends for x in path}.items():
            taken = exp.condition(f"{step}.{x}_from IS NOT NULL")
            if steps.changing:
                taken = taken.and_(sql("till IS NULL OR day <= since", day=steps.day(f"{step}.{x}_from")))
            query.select(
                sql("CASE WHEN x THEN 1e0 ELSE 0e0 END", x=taken).as_(x),
                f"{step}.{x}_from AS {x}_from",
                copy=False,
            )
        for step in (f"lw_{path[-1]}_step" for path in ends):
            query.join(step, on=alike("s", step, steps.unit), join_type="left", copy=False)
        return steps.add("funnels", query) if chain else states


def rank_ids(steps: Steps, step: str, order: str) -> str:
    """Numbers the rows of each session or value, so that distinct ones are a sum like any other."""
    ranks = {
        f"{x}_rank": f"ROW_NUMBER() OVER (PARTITION BY {', '.join([*steps.unit, x])} ORDER BY {order})"
        for read, x in steps.recipe.needs.reads.items()
        if read.counts_ids
    }
    return steps.extend("ranked", step, ranks)


def read_sums(steps: Steps) -> Sql:
    """What a unit's rows come to."""
    needs, sums = steps.recipe.needs, {}
    for read, x in needs.reads.items():
        if read.counts_ids:
            sums[x] = f"CAST(COUNT(CASE WHEN {x}_rank = 1 THEN {x} END) AS DOUBLE)"
        elif read.how == "below":
            sums[x] = f"CAST({counting(f'{x}_bucket <= {x}_at')} AS DOUBLE)"
        elif read.how != "step":
            sums[x] = f"{'MAX' if read.how == 'max' else 'SUM'}({x})"
    return sums | {f"{x}_gross": f"SUM(ABS({x}))" for x in sorted(needs.gross)}

"""Clean experiments with a known truth, damaged as real data is: python evidence/damage.py [runs]

A damage takes a case and the arms that it hits, and changes the case's tables or what is asked of them.
"""

import sys
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID

import exports
import numpy as np
import pandas as pd
from common import print_table

import liftwise as lw

START, HOUR, DAY = pd.Timestamp("2026-03-02"), pd.Timedelta(hours=1), pd.Timedelta(days=1)
OUTCOMES = ["the clean answer", "refused", "invalid", "same verdict", "no verdict yet", "another verdict"]


@dataclass
class Case:
    rng: np.random.Generator
    rows: pd.DataFrame
    metric: object
    options: dict
    events: pd.DataFrame | None = None  # with each event's `arm`, which the analysis is not given
    logins: list = field(default_factory=list)
    event_id: str | None = None
    filtered: int = 0  # rows that `where` should leave out
    files: dict = field(default_factory=dict)  # the faults that each writer is to make
    saved_arms: tuple = ()

    @property
    def outcome(self):
        return "amount" if self.events is not None else self.metric.column

    def some(self, table, arms, share=1.0):
        return table.arm.isin(arms) & (self.rng.random(len(table)) < share)

    def purchases(self, arms, share=1.0):
        return self.some(self.events, arms, share) & (self.events.event == "purchase")

    def save(self, arms, writer, **faults):
        """These arms' rows, or in a log their purchases, will come from a file."""
        self.saved_arms, self.files[writer] = arms, self.files.get(writer, {}) | faults

    def analyze(self):
        rows, options = self.rows, dict(self.options)
        if self.logins:
            options["identities"] = lw.Identities(pd.concat(self.logins), unit="user_id", alias="login")
        with TemporaryDirectory() as folder:
            if self.events is None:
                rows = self._source(rows, self.some(rows, self.saved_arms), Path(folder))
            else:
                log = self._source(
                    self.events.drop(columns="arm"), self.purchases(self.saved_arms), Path(folder)
                )
                options["events"] = lw.Events(log, unit="user_id", time="at", name="event", id=self.event_id)
            return lw.analyze(rows, arm="arm", metrics=[self.metric], timeline=False, **options)

    def _source(self, table, is_hit, folder):
        """The writers share the rows that are hit. A sound Parquet file has the others."""
        if not self.files:
            return table
        sources = []
        if not is_hit.all():
            sources.append(folder / "others.parquet")
            table[~is_hit].to_parquet(sources[0], index=False)
        shares = np.array_split(np.flatnonzero(is_hit), len(self.files))
        for (writer, faults), own in zip(self.files.items(), shares, strict=True):
            sources.append(writer(table.iloc[own], folder / writer.__name__, self.rng, **faults))
        return sources


def users(rng, lift, size=4_000):
    arm = rng.choice(["control", "b"], size)
    phone = rng.random(size) < 0.5
    bought = rng.random(size) < np.where(phone, 0.1, 0.3) * (1 + lift * (arm == "b"))
    return pd.DataFrame(
        {
            "user_id": [f"{each:012x}-ab" for each in rng.integers(2**47, size=size)],
            "arm": arm,
            "at": START + pd.to_timedelta(rng.integers(21 * 86_400_000, size=size), "ms"),
            "device": np.where(phone, "phone", "desktop"),
            "bought": bought.astype(float),
            "past": rng.normal(size=size),
        }
    )


def rows(rng, lift):
    return Case(rng, users(rng, lift), lw.Binary("bought"), {"unit": "user_id", "time": "at", "by": "device"})


def log(rng, lift):
    """A third of the buyers order at once, and the rest within days: sooner in b."""
    exposed = users(rng, lift)
    orders, views = exposed[exposed.bought > 0], exposed.sample(8_000, replace=True, random_state=rng)
    days = rng.uniform(0, np.where(orders.arm == "b", 1, 6)) * (rng.random(len(orders)) < 0.67)
    orders = orders.assign(
        event="purchase", amount=rng.gamma(9, 5, len(orders)), at=orders["at"] + days * DAY
    )
    views = views.assign(event="view", at=views["at"] + rng.uniform(-3, 7, len(views)) * DAY)
    events = pd.concat([orders, views], ignore_index=True)[["user_id", "arm", "at", "event", "amount"]]
    events = events[events["at"] < START + 21 * DAY].assign(
        session=lambda own: own.user_id + own["at"].dt.day.astype(str)
    )
    options = {"unit": "user_id", "time": "at", "scope": lw.Scope(window="7 days")}
    metric = lw.Revenue("amount", event="purchase")
    return Case(rng, exposed[["user_id", "arm", "at"]], metric, options, events.reset_index(drop=True))


def totals(rng, lift):
    days = pd.DataFrame(
        {"day": np.repeat([f"2026-03-{day:02}" for day in range(1, 15)], 2), "arm": ["control", "b"] * 14}
    )
    days["visitors"] = rng.poisson(300, 28)
    days["orders"] = rng.binomial(days.visitors, 0.1 * (1 + lift * (days.arm == "b"))).astype(float)
    return Case(
        rng,
        days,
        lw.Binary("orders"),
        {"count": "visitors"} | ({"time": "day"} if rng.random() < 0.5 else {}),
    )


def stacked(*tables):
    return pd.concat(tables, ignore_index=True)


def rows_are_visits(case, arms):
    again = case.rows[case.some(case.rows, arms, 0.3)]
    case.rows = stacked(case.rows, *(again.assign(at=again["at"] + visit * HOUR) for visit in (1, 2, 3)))
    case.options.pop("unit", None)


def rows_repeated(case, arms):
    case.rows = stacked(case.rows, case.rows[case.some(case.rows, arms, 0.3)])
    case.metric = lw.Revenue("bought", covariate=case.metric.covariate)


def buyers_in_two_arms(case, arms):
    moved = case.rows[case.some(case.rows, arms, 0.035) & (case.rows.bought > 0)]
    case.rows = stacked(
        case.rows, moved.assign(arm=moved.arm.map({"b": "control", "control": "b"}), at=moved["at"] + DAY)
    )


def no_times(case, arms):
    case.options.pop("time", None)


def ids_written_null(case, arms):
    case.rows = case.rows.assign(user_id=case.rows.user_id.mask(case.some(case.rows, arms, 0.4), "NULL"))


def no_id_unless_bought(case, arms):
    case.rows.loc[case.some(case.rows, arms, 0.5) & (case.rows.bought == 0), "user_id"] = None


def no_time_unless_bought(case, arms):
    case.rows.loc[case.some(case.rows, arms) & (case.rows.bought == 0), "at"] = pd.NaT


def zeros_left_blank(case, arms):
    case.rows.loc[case.some(case.rows, arms) & (case.rows.bought == 0), "bought"] = np.nan
    case.metric = lw.Numeric("bought", covariate=case.metric.covariate)


def segments_split_unevenly(case, arms):
    case.rows = case.rows[
        ~(
            case.some(case.rows, ["b", "control"], 0.34)
            & ((case.rows.arm == "b") == (case.rows.device == "phone"))
        )
    ]


def segment_spelt_two_ways(case, arms):
    case.rows.loc[case.some(case.rows, arms, 0.2) & (case.rows.device == "phone"), "device"] = "PHONE"


def covariate_that_the_test_changed(case, arms):
    case.rows = case.rows.assign(past=case.rows.past * 0.2 + case.rows.bought.fillna(0))
    case.metric = replace(case.metric, covariate="past")


def ramp(case, arms):
    case.rows = case.rows[~(case.some(case.rows, ["b"], 0.95) & (case.rows["at"] < START + 10 * DAY))]


def stray_arm(case, arms):
    case.rows = stacked(case.rows, case.rows[:2].assign(arm="undefined", user_id=["x", "y"]))


def purchases_repeated(case, arms):
    case.events = stacked(case.events, case.events[case.purchases(arms, case.rng.choice([0.3, 1]))])


def purchases_repeated_with_their_ids(case, arms):
    case.events["order"], case.event_id = np.arange(len(case.events)), "order"
    purchases_repeated(case, arms)


def ids_in_upper_case(case, arms):
    hit = case.purchases(arms, 0.6)
    case.events.loc[hit, "user_id"] = case.events.user_id[hit].str.upper()


def rename_users(case, new_id):
    names = {user: new_id(at) for at, user in enumerate(case.rows.user_id.unique()) if user != "NULL"}
    case.rows = case.rows.assign(user_id=case.rows.user_id.map(names))
    case.events["user_id"] = case.events.user_id.map(names)


def uuids_in_upper_case(case, arms):
    rename_users(case, lambda _: str(UUID(bytes=case.rng.bytes(16), version=4)))
    ids_in_upper_case(case, arms)


def ids_rounded_by_a_float(case, arms):
    rename_users(case, lambda at: 10**8 + at)
    case.events["user_id"] = case.events.user_id.astype("float32")


def rounded_ids_made_whole_again(case, arms):
    ids_rounded_by_a_float(case, arms)
    case.events["user_id"] = case.events.user_id.astype("float64").astype("Int64")


def long_ids_rounded_in_part(case, arms):
    rename_users(case, lambda at: str(10**18 + 7_919_003 * at))
    hit = case.purchases(arms, 0.5) & case.events.user_id.notna()
    case.events.loc[hit, "user_id"] = [str(int(float(user))) for user in case.events.user_id[hit]]


def ids_that_a_float_holds(case, arms):
    rename_users(case, lambda at: 10**7 + at)
    case.events["user_id"] = case.events.user_id.astype("float32")


def ids_as_spark_writes_floats(case, arms, first=10**7, precision=np.float64):
    """10000981 becomes 1.0000981E7."""
    rename_users(case, lambda at: str(first + at))
    hit = case.purchases(arms) & case.events.user_id.notna()
    case.events.loc[hit, "user_id"] = [
        np.format_float_scientific(precision(user), trim="0", exp_digits=1).replace("e+", "E")
        for user in case.events.user_id[hit]
    ]


def ids_as_spark_writes_rounded_floats(case, arms):
    ids_as_spark_writes_floats(case, arms, 10**8, np.float32)


def events_in_seconds(case, arms):
    hit = case.some(case.events, arms)
    case.events.loc[hit, "at"] = case.events["at"][hit].dt.floor("s")


def events_in_local_time(case, arms):
    case.events.loc[case.some(case.events, arms), "at"] -= 5 * HOUR


def orders_under_a_login(case, arms):
    hit = case.purchases(arms, 0.4) & case.events.user_id.notna()
    logins = "login " + case.events.user_id[hit].astype(str)
    case.logins.append(pd.DataFrame({"user_id": case.events.user_id[hit], "login": logins}))
    case.events.loc[hit, "user_id"] = logins


def purchases_renamed(case, arms, name="purchase_v2"):
    case.events.loc[case.purchases(arms, 0.4), "event"] = name


def purchases_without_names(case, arms):
    purchases_renamed(case, arms, None)


def purchases_without_ids(case, arms):
    case.events.loc[case.purchases(arms, 0.4), "user_id"] = None


def purchases_without_times(case, arms):
    case.events.loc[case.purchases(arms, 0.4), "at"] = pd.NaT


def purchases_dated_1970(case, arms):
    case.events.loc[case.purchases(arms, 0.4), "at"] = pd.Timestamp("1970-01-01", tz=START.tz)
    case.options["scope"] = replace(case.options["scope"], start=(START - 4 * DAY).date())


def purchases_sent_again_a_second_later(case, arms):
    again = case.events[case.purchases(arms, 0.4) & (len(arms) == 1)]  # in all arms, they pass for real ones
    case.events = stacked(case.events, again.assign(at=again["at"] + DAY / 86_400))


def purchases_without_amounts(case, arms):
    case.events.loc[case.purchases(arms, 0.4), "amount"] = np.nan


def purchases_without_sessions(case, arms):
    case.events.loc[case.purchases(arms), "session"] = None
    case.metric = lw.Binary(event="purchase", per="session")


def orders_six_days_stale(case, arms):
    case.events = case.events[~(case.purchases(arms) & (case.events["at"] > START + 15 * DAY))].copy()


def outage(case, arms):
    days = case.events["at"].between(START + 6 * DAY, START + 11 * DAY)
    case.events = case.events[~(case.some(case.events, arms) & days)].copy()


def fast_clocks(case, arms):
    fast = case.events[case.some(case.events, arms) & (case.events.event == "view")][:20]
    ahead = [pd.Timestamp("2031-01-01"), *(START + 21 * DAY + case.rng.uniform(0, 6, 19) * DAY)]
    case.events = stacked(case.events, fast.assign(at=ahead))


def events_long_after_enrolment(case, arms):
    """Some arms go on being shown after day 14, and page views run to day 60."""
    case.options["scope"] = replace(case.options["scope"], enrol_until=START + 14 * DAY)
    case.rows = case.rows[case.some(case.rows, arms) | (case.rows["at"] < START + 14 * DAY)]
    later = case.events[case.events.event == "view"][:2_000]
    case.events = stacked(case.events, later.assign(at=START + case.rng.uniform(21, 60, len(later)) * DAY))


def running_totals(case, arms):
    case.rows[["visitors", "orders"]] = case.rows.groupby("arm")[["visitors", "orders"]].cumsum()


def subtotal_rows(case, arms):
    own = case.rows[case.some(case.rows, arms)].groupby("arm")
    parts = {"Subtotal (3 days)": own.head(3).groupby("arm"), "Total": own}
    case.rows = stacked(
        case.rows,
        *(part[["visitors", "orders"]].sum().reset_index().assign(day=name) for name, part in parts.items()),
    )


def days_pasted_twice(case, arms):
    case.rows = stacked(case.rows, case.rows[case.some(case.rows, arms)][:8])


def days_left_blank(case, arms):
    case.rows.loc[case.some(case.rows, arms) & (case.rows.orders < case.rows.orders.median()), "orders"] = (
        np.nan
    )


def filter_out_staff(case, arms, where, column, others, staff):
    """Rows of staff come first, and only `where` tells them apart. They all buy, but in a log none does."""
    theirs = case.rows[case.some(case.rows, arms, 0.5)].assign(**{column: staff})
    if "user_id" in theirs and pd.api.types.is_string_dtype(theirs.user_id):
        theirs["user_id"] = "staff" + theirs.user_id
    if case.events is None:
        theirs[case.outcome] = theirs.get("visitors", 1.0)
    case.rows, case.filtered = (
        stacked(theirs, case.rows.assign(**{column: others})),
        case.filtered + len(theirs),
    )
    case.options["where"] = " and ".join(filter(None, [case.options.get("where"), where]))


def filter_by_the_hour_in_cet(case, arms):
    """In summer, when CET is two hours ahead."""
    case.options["scope"] = replace(case.options.get("scope", lw.Scope()), time_zone="CET")
    joined = (pd.Timestamp(f"2025-07-01 {hour}:30Z") for hour in (9, 7))
    filter_out_staff(case, arms, "extract(hour from joined) > 9", "joined", *joined)


def filter_that_divides_by_zero(case, arms):
    filter_out_staff(case, arms, "10 / pages > 1", "pages", 3, 0)


def filter_on_a_float32(case, arms):
    filter_out_staff(case, arms, "price >= 9.99", "price", np.float32(9.99), np.float32(9.98))


def filter_with_a_backslash(case, arms):
    escape = case.rng.choice(["", " escape '\\'"])
    filter_out_staff(case, arms, f"team like 'web\\_%'{escape}", "team", "web_shop", "webmaster")


def exports_that_overlap(case, arms):
    if case.events is None:
        again = case.rows[case.some(case.rows, arms, 0.6)]
        case.rows = stacked(case.rows, again)
    else:
        again = case.events[case.purchases(arms, 0.6)]
        case.events = stacked(case.events, again)
    case.save(arms, exports.csv, later=len(again))


def header_of_two_lines(case, arms):
    case.save(arms, exports.csv, wrapped=True)


def last_line_cut_short(case, arms):
    case.save(arms, exports.csv, cut_short=True)


def last_line_too_long(case, arms):
    case.save(arms, exports.csv, too_long=True)


def zipped_copy_beside_it(case, arms):
    case.save(arms, exports.csv, zipped_too=True)


def merged_cells(case, arms):
    case.save(arms, exports.xlsx, merged="arm" if case.events is None else "event")


def formulas_never_calculated(case, arms):
    case.save(arms, exports.xlsx, uncalculated=case.outcome)


def division_errors(case, arms):
    case.save(arms, exports.xls, errors=case.outcome)


def overwritten_delta_table(case, arms):
    case.save(arms, exports.delta)


OF_ANY_TABLE = [
    exports_that_overlap,
    *(filter_by_the_hour_in_cet, filter_that_divides_by_zero, filter_on_a_float32, filter_with_a_backslash),
    *(header_of_two_lines, last_line_cut_short, last_line_too_long, zipped_copy_beside_it),
    *(merged_cells, formulas_never_calculated, division_errors, overwritten_delta_table),
]
DAMAGES = {  # in the order in which a pair of them is done
    rows: [
        *(segments_split_unevenly, ramp, covariate_that_the_test_changed, buyers_in_two_arms, no_times),
        *(rows_are_visits, rows_repeated, ids_written_null, no_id_unless_bought, no_time_unless_bought),
        *(zeros_left_blank, segment_spelt_two_ways, stray_arm, *OF_ANY_TABLE),
    ],
    log: [
        *(events_long_after_enrolment, orders_six_days_stale, outage, fast_clocks, events_in_seconds),
        *(events_in_local_time, purchases_repeated_with_their_ids, purchases_repeated, ids_written_null),
        *(purchases_sent_again_a_second_later, purchases_dated_1970),
        *(purchases_without_times, purchases_without_amounts, purchases_without_sessions),
        *(purchases_without_ids, uuids_in_upper_case, ids_as_spark_writes_floats),
        *(ids_as_spark_writes_rounded_floats, ids_in_upper_case, orders_under_a_login),
        *(ids_that_a_float_holds, ids_rounded_by_a_float, rounded_ids_made_whole_again),
        *(long_ids_rounded_in_part, purchases_renamed, purchases_without_names, *OF_ANY_TABLE),
    ],
    totals: [running_totals, days_left_blank, days_pasted_twice, subtotal_rows, *OF_ANY_TABLE],
}


def choice(analysis):
    return analysis.verdict.arm if analysis.verdict.action in ("ship", "keep_control") else None


@lru_cache(maxsize=300)
def clean(shape, seed, lift):
    case = shape(np.random.default_rng(seed), lift)
    analysis = case.analyze()
    return case, analysis.verdict.action, choice(analysis), analysis.primary.totals.observed


def adds_up(case, analysis):
    lines = Counter({"rows" if case.events is None else "exposures": case.filtered})
    for line in analysis.ledger:
        lines[line["source"]] += line["rows"] if line["rows"] >= 0 else np.inf
    tables = {"rows": case.rows} if case.events is None else {"exposures": case.rows, "events": case.events}
    tables |= {"identities": pd.concat(case.logins)} if case.logins else {}
    sizes = Counter({name: len(table) for name, table in tables.items()})
    # A line that is cut within its last cell is still a row, which the filter may then leave out.
    is_cut = case.filtered and case.files.get(exports.csv, {}).get("cut_short")
    return lines == sizes or bool(is_cut and lines + Counter(rows=1) == sizes)


def trial(shape, damages, arms, seed, lift):
    """What came of it, and whether the ledger added up."""
    case, action, chosen, observed = clean(shape, seed, lift)
    case = deepcopy(case)
    for damage in damages:
        damage(case, arms)
    try:
        analysis = case.analyze()
    except lw.InputError:
        return "refused", True
    if analysis.verdict.action == "invalid":
        outcome = "invalid"
    elif choice(analysis) != chosen and action != "invalid":
        outcome = "another verdict" if choice(analysis) else "no verdict yet"
    else:
        outcome = (
            "the clean answer" if np.allclose(analysis.primary.totals.observed, observed) else "same verdict"
        )
    return outcome, adds_up(case, analysis)


def trials(runs, seed=0):
    """Half of the damages come in pairs. The true lift is 0 or 60%."""
    rng = np.random.default_rng(seed)
    for _ in range(runs):
        shape = rng.choice([*DAMAGES], p=[0.4, 0.42, 0.18])
        picks = sorted(rng.choice(len(DAMAGES[shape]), rng.integers(1, 3), replace=False))
        arms = [["b"], ["control"], ["b", "control"], ["b", "control"]][rng.integers(4)]
        yield shape, [DAMAGES[shape][at] for at in picks], arms, int(rng.integers(40)), rng.choice([0, 0.6])


def table(runs):
    counts = {(shape, size): Counter() for shape in DAMAGES for size in (1, 2)}
    for each in trials(runs):
        outcome, is_whole = trial(*each)
        counts[each[0], len(each[1])].update({"runs": 1, outcome: 1, "ledger out": not is_whole})
        if outcome == "another verdict" or not is_whole:
            print(outcome, [damage.__name__ for damage in each[1]], *each[2:], file=sys.stderr, flush=True)
    for (shape, size), own in counts.items():
        figures = {name: f"{own[name]:,}" for name in ("runs", *OUTCOMES, "ledger out")}
        yield {"data": shape.__name__, "damages": size} | figures


if __name__ == "__main__":
    print_table("Damaged data", table(int(sys.argv[1]) if sys.argv[1:] else 5_000))

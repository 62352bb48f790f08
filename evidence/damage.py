"""Clean experiments with a known truth, damaged as real data is: python evidence/damage.py [runs]

A damage takes a case and the arms that it hits, and changes the case's tables or what is asked of them.
"""

import sys
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache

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

    def some(self, table, arms, share=1.0):
        return table.arm.isin(arms) & (self.rng.random(len(table)) < share)

    def purchases(self, arms, share=1.0):
        return self.some(self.events, arms, share) & (self.events.event == "purchase")

    def analyze(self):
        options = dict(self.options)
        if self.events is not None:
            options["events"] = lw.Events(
                self.events.drop(columns="arm"), unit="user_id", time="at", name="event"
            )
        if self.logins:
            options["identities"] = lw.Identities(pd.concat(self.logins), unit="user_id", alias="login")
        return lw.analyze(self.rows, arm="arm", metrics=[self.metric], timeline=False, **options)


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


def ids_in_upper_case(case, arms):
    hit = case.purchases(arms, 0.6)
    case.events.loc[hit, "user_id"] = case.events.user_id[hit].str.upper()


def ids_rounded_by_a_float(case, arms):
    numbers = {user: 10**8 + number for number, user in enumerate(case.rows.user_id.unique())}
    case.rows = case.rows.assign(user_id=case.rows.user_id.map(numbers))
    case.events["user_id"] = case.events.user_id.map(numbers).astype("float32")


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


def purchases_without_ids(case, arms):
    case.events.loc[case.purchases(arms, 0.4), "user_id"] = None


def purchases_without_times(case, arms):
    case.events.loc[case.purchases(arms, 0.4), "at"] = pd.NaT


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


DAMAGES = {  # in the order in which a pair of them is done
    rows: [
        *(
            segments_split_unevenly,
            ramp,
            covariate_that_the_test_changed,
            buyers_in_two_arms,
            no_times,
            rows_are_visits,
            rows_repeated,
        ),
        *(
            ids_written_null,
            no_id_unless_bought,
            no_time_unless_bought,
            zeros_left_blank,
            segment_spelt_two_ways,
            stray_arm,
        ),
    ],
    log: [
        *(
            orders_six_days_stale,
            outage,
            fast_clocks,
            events_in_seconds,
            events_in_local_time,
            purchases_repeated,
            ids_written_null,
        ),
        *(
            purchases_without_times,
            purchases_without_amounts,
            purchases_without_sessions,
            purchases_without_ids,
        ),
        *(ids_in_upper_case, orders_under_a_login, ids_rounded_by_a_float),
    ],
    totals: [running_totals, days_left_blank, days_pasted_twice, subtotal_rows],
}


def choice(analysis):
    return analysis.verdict.arm if analysis.verdict.action in ("ship", "keep_control") else None


@lru_cache(maxsize=300)
def clean(shape, seed, lift):
    case = shape(np.random.default_rng(seed), lift)
    analysis = case.analyze()
    return case, analysis.verdict.action, choice(analysis), analysis.primary.totals.observed


def adds_up(case, analysis):
    lines = Counter()
    for line in analysis.ledger:
        lines[line["source"]] += line["rows"] if line["rows"] >= 0 else np.inf
    tables = {"rows": case.rows} if case.events is None else {"exposures": case.rows, "events": case.events}
    tables |= {"identities": pd.concat(case.logins)} if case.logins else {}
    return lines == {name: len(table) for name, table in tables.items()}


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
        shape = rng.choice([*DAMAGES], p=[0.45, 0.35, 0.2])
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

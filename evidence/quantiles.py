"""Quantiles, funnels and several covariates, on simulated users whose truth is known."""

import numpy as np
import pandas as pd
from common import first_verdict, print_table
from scipy import stats

import liftwise as lw

START, DAY = pd.Timestamp("2026-03-02"), pd.Timedelta(days=1)
BETWEEN, WITHIN = 0.5, 0.6  # the sd of a load time's logarithm, between users and within one


def people(rng, tests, size):
    user = np.arange(tests * size)
    arm, at = (
        np.where(rng.random(user.size) < 0.5, "b", "control"),
        START + rng.uniform(0, 14, user.size) * DAY,
    )
    return pd.DataFrame({"user": user, "test": user // size, "arm": pd.Categorical(arm), "at": at})


def page_loads(rng, users):
    """Some users load a page or two, and some dozens. Each has a speed of their own."""
    owner = users.index.repeat(rng.geometric(1 / 6, len(users)))
    logs = 6.5 + rng.normal(0, BETWEEN, len(users))[owner] + rng.normal(0, WITHIN, len(owner))
    return users.loc[owner].assign(ms=np.exp(logs))


def coverage(batches=12, tests=100):
    """Of 90% intervals: of an arm's quantile, and of the gap between equal arms."""
    levels = (0.5, 0.95, 0.99)
    found = {level: [] for level in levels}
    for batch in range(batches):
        rng = np.random.default_rng(batch)
        rows, metrics = page_loads(rng, people(rng, tests, 2_000)), [lw.Quantile("ms", q) for q in levels]
        for analysis in lw.analyze_many(rows, test="test", arm="arm", unit="user", metrics=metrics).values():
            for level, result in zip(levels, analysis.values(), strict=True):
                truth = np.exp(6.5 + stats.norm.ppf(level) * np.hypot(BETWEEN, WITHIN))
                own = (result.mean_low < truth) & (truth < result.mean_high)
                found[level].append((own.mean(), result.diff_low[1] < 0 < result.diff_high[1]))
    for level, (arms, gaps) in ((level, np.mean(each, axis=0)) for level, each in found.items()):
        yield {
            "quantile": f"p{100 * level:.0f}",
            "tests": f"{batches * tests:,}",
            "an arm's": arms,
            "the gap's": gaps,
        }


def activity(rng, users):
    """Views from two weeks before exposure to a few days after, by users of unequal keenness."""
    keen = rng.gamma(2, 0.5, len(users)) * np.where(users.user % 3 == 0, 2, 1)
    users = users.assign(
        plan=np.where(users.user % 3 == 0, "team", "solo"), past=keen * rng.gamma(2, 1, len(users))
    )
    owner = users.index.repeat(rng.poisson(5 * keen))
    events = users.loc[owner, ["user", "at"]].assign(
        step=rng.choice(["home", "cart", "pay"], len(owner), p=[0.5, 0.3, 0.2])
    )
    events["at"] += (
        np.where(rng.random(len(owner)) < 0.4, rng.uniform(-14, 0, len(owner)), rng.uniform(0, 2, len(owner)))
        * DAY
    )
    speed = rng.normal(6.5, BETWEEN, len(users))[owner]
    return users, events.assign(ms=np.exp(speed + rng.normal(0, WITHIN, len(owner))))


METRICS = {
    "p95": lw.Quantile("ms", 0.95),
    "funnel": lw.Funnel(["home", "cart", "pay"], window="2 days"),
    "count, three covariates": lw.Numeric(covariate=["past", "plan", 14 * DAY], window="2 days"),
}


def analyzed(users, events, metric, **options):
    log = lw.Events(events, unit="user", time="at", name="step")
    return lw.analyze_many(
        users, test="test", arm="arm", unit="user", time="at", events=log, metrics=[metric], **options
    )


def false_winners(name, batches=20, tests=30):
    """Between equal arms, looked at every day: how often either is chosen."""
    chosen = []
    for batch in range(batches):
        rng = np.random.default_rng(batch)
        users, events = activity(rng, people(rng, tests, 1_500))
        for analysis in analyzed(users, events, METRICS[name], rule=lw.Rule(min_days=0)).values():
            action, _ = first_verdict(np.array([day["action"] for day in analysis.timeline()]))
            chosen.append(action in ("ship", "keep_control"))
    return {"metric": name, "tests": f"{len(chosen):,}", "false winners": np.mean(chosen)}


def variance_left():
    """Of a user's count of events, beside NumPy's least squares on the same three columns."""
    rng = np.random.default_rng(0)
    users, events = activity(rng, people(rng, 1, 50_000))
    age = events["at"] - users["at"][events.user]
    after, before = (
        np.bincount(events.user[own], minlength=len(users)) for own in (age >= 0 * DAY, age < 0 * DAY)
    )
    design = np.column_stack([users.arm == "b", users.arm != "b", users.past, users.plan == "team", before])
    (squares,) = np.linalg.lstsq(design.astype(float), after)[1]
    (analysis,) = analyzed(
        users, events, lw.Numeric(covariate=["past", "plan", 14 * DAY]), timeline=False
    ).values()
    totals = analysis.primary.totals
    ours = np.average(totals.sd**2, weights=totals.units - 1)
    return {"liftwise": ours / after.var(ddof=1), "NumPy": squares / (len(users) - 5) / after.var(ddof=1)}


if __name__ == "__main__":
    print_table("Coverage", coverage())
    print_table("False winners", map(false_winners, METRICS))
    print_table("Variance left", [variance_left()])

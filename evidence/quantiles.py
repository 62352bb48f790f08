"""Quantiles, funnels and several covariates, on simulated users whose truth is known."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import first_verdict, print_table, sums_by_cell
from scipy import stats

import liftwise as lw
from liftwise.inference.histograms import Histogram
from liftwise.inference.moments import Moments
from liftwise.inference.samples import Sample
from liftwise.metrics.funnel import FunnelTotals
from liftwise.metrics.quantile import ClusteredRanks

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


STEPS = {"home": 1, "cart": 0.3, "pay": 0.2}  # the share who go on to each
PLANNED = {
    **{f"p{level}": lw.Quantile("ms", level / 100, lower_is_better=True) for level in (50, 95, 99)},
    "funnel": lw.Funnel(list(STEPS)),
}


def visits(rng, tests, size, daily):
    """Users who come in these proportions each day, with their page loads and their later steps."""
    users = people(rng, tests, size)
    days = rng.choice(len(daily), len(users), p=daily / daily.sum()) + rng.uniform(0, 0.99, len(users))
    users["at"] = START + days * DAY
    steps, left = [page_loads(rng, users[["user", "at"]]).assign(step="home")], users[["user", "at"]]
    for step in "cart", "pay":
        left = left[rng.random(len(left)) < STEPS[step]]
        steps.append(left.assign(step=step))
    return users, pd.concat(steps, ignore_index=True).astype({"step": "category"})


def funnels(arrivals, lift, rng):
    """The running totals of such users, who come as `arrivals` (looks, tests, arms)."""
    lifts = 1 + lift * (np.arange(arrivals.shape[-1]) == 1)
    finished = rng.binomial(rng.binomial(arrivals, STEPS["cart"]), STEPS["pay"] * lifts)
    return FunnelTotals(finished.cumsum(axis=0), arrivals.cumsum(axis=0))


def percentiles(arrivals, level, lift, rng):
    """Likewise for their page loads, by the estimator that an analysis uses.

    Its SQL would take hours over so many looks, so the buckets are counted here: 0.15% wide at the true
    quantile, and wider away from it. The rows that are alike are judged at the true quantile too.
    """
    truth, buckets = stats.norm.ppf(level) * np.hypot(BETWEEN, WITHIN), 80
    edges = np.exp(6.5 + truth + 0.01 * np.sinh(0.15 * (np.arange(buckets + 1) - buckets / 2)))
    shifts, tests = np.log1p(lift * (np.arange(arrivals.shape[-1]) == 1)), []
    for own in np.moveaxis(arrivals[:, :, None, None], 1, 0):  # one test, of one phase
        loads = rng.geometric(1 / 6, own.sum())
        gaps = rng.normal(-truth, BETWEEN, len(loads)).repeat(loads) + rng.normal(0, WITHIN, loads.sum())
        below = np.add.reduceat(gaps <= 0, loads.cumsum() - loads, dtype=float)
        cell = np.arange(own.size).repeat(own.ravel()).repeat(loads)
        gaps += shifts[cell % len(shifts)] if lift else 0
        bucket = (np.arcsinh(gaps / 0.01) / 0.15 + buckets / 2).clip(0, buckets - 1).astype(int)
        counts = np.bincount(cell * buckets + bucket, minlength=own.size * buckets).reshape(*own.shape, -1)
        sums = sums_by_cell(own, below, loads, below**2, below * loads, below * loads, loads**2)
        units, sums = own.cumsum(axis=0, dtype=float), np.stack(sums, axis=-1).cumsum(axis=0)
        mean = sums[..., :2] / units[..., None].clip(1)
        squares = sums[..., 2:].reshape(*own.shape, 2, 2) - mean[..., None] * sums[..., None, :2]
        moments = Moments(units, mean, squares)
        histogram = Histogram(counts.cumsum(axis=0, dtype=float), edges[:-1], edges[1:], moments)
        tests.append(ClusteredRanks((), level=level).totals(Sample(units, moments, histogram))[:, 0])
    return tests[0].stack(tests).map(lambda values: values.swapaxes(0, 1))


PROJECT = """format = 1
exposures = {source = "users.parquet", unit = "user", arm = "arm", time = "at"}
tables.events = {source = "events.parquet", unit = "user", time = "at", name = "step"}
metrics.funnel = {kind = "funnel", steps = ["home", "cart", "pay"]}
""" + "".join(
    f'metrics.p{q} = {{kind = "quantile", column = "ms", q = 0.{q}, lower_is_better = true}}\n'
    for q in (50, 95, 99)
)
LIFTS = {"p50": -0.06, "p95": -0.1, "p99": -0.12, "funnel": 0.2}


def planned_power(name, histories=10, tests=400):
    """Each history of 40,000 users gives a plan of its own, which tests of 28 looks then follow."""
    rng, lift, horizons, powers = np.random.default_rng(0), LIFTS[name], [], []
    for _ in range(histories):
        with tempfile.TemporaryDirectory() as folder:
            for table, rows in zip(("users", "events"), visits(rng, 1, 40_000, np.ones(28)), strict=True):
                rows.to_parquet(Path(folder, f"{table}.parquet"))
            Path(folder, "liftwise.toml").write_text(PROJECT)
            Path(folder, "next.toml").write_text(f'format = 1\nname = "next"\nmetrics = ["{name}"]')
            baseline = lw.Project.load(folder).plan("next", lift=lift).scenario.baseline
        rule = lw.plan(baseline, lift=lift).rule  # for 80%, and not for whole weeks
        arrivals = np.full((28, tests, 2), -(-rule.horizon // 28))
        if name == "funnel":
            totals = funnels(arrivals, lift, rng)
        else:
            totals = percentiles(arrivals, PLANNED[name].q, lift, rng)
        actions = lw.compare(totals, rule=rule, lower_is_better=lift < 0).verdict.action
        horizons.append(rule.horizon)
        powers.append((first_verdict(actions, early_stops=True)[0] == "ship").mean())
    return {
        "metric": name,
        "lift": f"{lift:+.0%}",
        "horizon": f"{min(horizons):,} to {max(horizons):,}",
        "power": np.mean(powers),
    }


if __name__ == "__main__":
    print_table("Coverage", coverage())
    print_table("False winners", map(false_winners, METRICS))
    print_table("Planned power", map(planned_power, PLANNED))
    print_table("Variance left", [variance_left()])

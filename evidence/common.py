"""What the evidence scripts share. Their data are drawn unit by unit, apart from liftwise's own simulator."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np

import liftwise as lw


def public_data():
    return Path(os.environ.get("LIFTWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))


def print_table(title, rows):
    """Markdown for a list of dicts. A float is a share, shown as a percentage."""
    print(f"\n### {title}\n")
    for number, row in enumerate(rows):
        if number == 0:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        cells = (f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)


def first_verdict(actions, *, early_stops=False):
    """The first action that chooses an arm or stops early, and its look, from actions of shape (looks, ...).

    Where there is none, they are those of the last look.
    """
    chosen = np.isin(actions, ["ship", "keep_control", *["inconclusive"] * early_stops])
    look = np.where(chosen.any(axis=0), chosen.argmax(axis=0), len(actions) - 1)
    return np.take_along_axis(actions, look[None], axis=0)[0], look


def gbstats_stops(tests, tuning=None, *, sign=1, ships_only=False):
    """Each test's last look, its chosen arm and the least gain claimed for that, from totals (looks, arms).

    Its boundary is never under 2.7 standard errors, so it is spared the looks at which no lift comes near.
    It has no minimum of data, so it is lent the least of ours.
    """
    looks, sums = [], []
    for totals in tests:
        with np.errstate(all="ignore"):
            mean, noise = totals.observed, totals.unit_variance / totals.units
            z = sign * (mean - mean[:, :1]) / np.sqrt(noise + noise[:, :1] * (mean / mean[:, :1]) ** 2)
        enough = totals.evidence(totals.units).min(axis=1) >= 25
        near = np.flatnonzero(enough & ((z if ships_only else abs(z)) > 2.6).any(axis=1))
        looks.append(np.r_[near, len(z) - 1])
        sums.append(sums_of(totals[near]).tolist())
    here = Path(__file__).parent
    python = runpy.run_path(str(here.parent / "benchmarks" / "harness.py"))["peer_python"]("gbstats")
    job = json.dumps({"tests": sums, "tuning": tuning, "sign": sign})
    answer = subprocess.check_output([python, here / "gbstats_sequential.py"], input=job, text=True)
    stops, arms, lows = zip(*json.loads(answer), strict=True)
    stops = [own[stop] for own, stop in zip(looks, stops, strict=True)]
    return np.array(stops), np.array(arms), np.array(lows)


def sums_of(totals):
    """Units, the sum and, unless it is a rate, the squares of a mean with the same value and variance."""
    units, mean = totals.units, np.nan_to_num(totals.observed)
    squares = (units - 1) * np.nan_to_num(totals.unit_variance) + units * mean**2
    return np.stack([units, units * mean, squares][: 3 - totals.is_rate], axis=-1)


def shop(arrivals, rate, lift, rng):
    """Running totals of one shop's orders, read as three metrics. Spend is lognormal, with sigma 1.5."""
    buyers = rng.binomial(arrivals, rate)
    orders = 1 + rng.poisson(0.3, buyers.sum())
    spend = orders / 1.3 * rng.lognormal(-(1.5**2) / 2, 1.5, orders.size)
    lifts = 1 + lift * (np.arange(arrivals.shape[-1]) == 1)
    spend *= np.repeat(np.broadcast_to(lifts, arrivals.shape), buyers.ravel())
    sums = sums_by_cell(buyers, spend, spend**2, orders, orders**2, spend * orders)
    units, buyers, spend, spend2, orders, orders2, products = np.cumsum([arrivals, buyers, *sums], axis=1)
    per_unit = numeric_totals(units, spend, spend2)
    return {
        "revenue": revenue_totals(units, buyers, spend, spend2),
        "numeric": per_unit,
        "ratio": ratio_totals(per_unit, numeric_totals(units, orders, orders2), products),
    }


def sums_by_cell(counts, *values):
    """Each of `values`, which list the cells' members one after another, summed for each cell."""
    cell = np.repeat(np.arange(counts.size), counts.ravel())
    return [np.bincount(cell, each, counts.size).reshape(counts.shape) for each in values]


def numeric_totals(units, total, squares):
    count = np.maximum(units, 1)
    variance = np.maximum(squares - total**2 / count, 0) / np.maximum(units - 1, 1)
    return lw.NumericTotals(total / count, np.sqrt(variance), units)


def ratio_totals(top, bottom, products):
    covariance = (products - top.units * top.mean * bottom.mean) / (top.units - 1)
    correlation = np.divide(covariance, spread := top.sd * bottom.sd, out=0 * spread, where=spread > 0)
    return lw.RatioTotals(top, bottom, correlation.clip(-1, 1))


def revenue_totals(units, buyers, revenue, squares):
    """With the cv that an analysis of rows uses: the larger of the arm's own and that of all buyers."""
    sums = buyers, revenue, squares
    own, everyone = numeric_totals(*sums), numeric_totals(*(each.sum(-1, keepdims=True) for each in sums))
    cvs = [spend.sd / np.maximum(spend.mean, 1e-300) for spend in (own, everyone)]
    return lw.RevenueTotals(revenue, buyers, units, np.maximum(*cvs))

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


def gbstats_stops(tests, tuning=None):
    """Each test's last look and chosen arm, from (looks, arms, [units, sum and perhaps squares])."""
    here = Path(__file__).parent
    python = runpy.run_path(str(here.parent / "benchmarks" / "harness.py"))["peer_python"]("gbstats")
    job = json.dumps({"tests": [each.tolist() for each in tests], "tuning": tuning})
    answer = subprocess.check_output([python, here / "gbstats_sequential.py"], input=job, text=True)
    return np.array(json.loads(answer)).T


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

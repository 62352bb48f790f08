"""The HTML report as a whole process, and every output for 5,000 tests."""

import csv
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import LIFTWISE, fresh_rng, heading, process, report, seconds

import liftwise as lw
from liftwise.reporting import export, html, markdown, terminal

USERS, DAYS, SEGMENTS, TESTS = 100_000, 30, 10, 5000


def write_users(path, rng):
    treated = rng.random(USERS) < 0.5
    bought = rng.random(USERS) < 0.1 + 0.01 * treated
    columns = {
        "variant": np.where(treated, "b", "control"),
        "day": np.datetime64("2026-03-01") + rng.integers(DAYS, size=USERS),
        "country": np.char.add("country ", rng.integers(SEGMENTS, size=USERS).astype(str)),
        "bought": bought.astype(int),
        "returned": (rng.random(USERS) < 0.3).astype(int),
        "spend": (bought * rng.lognormal(3, 1, USERS)).round(2),
        "sessions": 1 + rng.poisson(2, USERS),
    }
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def whole_report(rng):
    with tempfile.TemporaryDirectory() as folder:
        users, page = Path(folder, "users.csv"), Path(folder, "report.html")
        write_users(users, rng)
        options = (
            "--arm variant --binary bought --binary returned --revenue spend --numeric sessions "
            "--ratio spend/sessions --by country --time day --traffic 1000000 --value 30"
        )
        ours, _ = process(LIFTWISE, "analyze", users, *options.split(), "--html", page)
        theirs, _ = process(sys.executable, "-c", "import matplotlib.pyplot")
        size, charts = page.stat().st_size, page.read_text(encoding="utf-8").count("<figure>")
    notes = f"{charts} charts, {size / 1000:,.0f} kB" + ("" if size < 1e6 else ", **over 1 MB**")
    work = f"report of 5 metrics, {DAYS} days and {SEGMENTS} segments, from {USERS:,} rows"
    report(work, ours, "`import matplotlib.pyplot`", theirs, within=5, notes=notes)


def many_tests(rng):
    units = np.full((TESTS, 4), 4000)
    records = lw.compare(lw.BinaryTotals(conversions=rng.binomial(units, 0.05), units=units)).records()
    theirs = seconds(lambda: json.dumps(records))
    for write in (terminal.to_text, markdown.to_markdown, html.to_html, export.to_json, export.to_csv):
        ours = seconds(lambda write=write: write(records))
        report(f"`{write.__name__}`, {TESTS:,} four-arm tests", ours, "`json.dumps` of their records", theirs)


def main():
    rng = fresh_rng()
    heading("Reports")
    whole_report(rng)
    many_tests(rng)


if __name__ == "__main__":
    main()

"""Scanning rows and event logs, beside queries written by hand and beside tea-tasting.

    python benchmarks/rows.py [--rows 10000000] [PART ...]

`scale` writes ten times as many rows, about 2 GB at the default size.
"""

import argparse
import pickle
import re
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import duckdb
from harness import LIFTWISE, fresh_rng, heading, peer_python, process, report, seconds

import liftwise as lw
from liftwise.scan.fetch import fetch
from liftwise.scan.study import Rows, Study
from liftwise.scan.tally import Scan
from liftwise.sources.backends.duckdb import DuckDB

METRICS = [
    lw.Binary("purchased"),
    lw.Revenue("revenue"),
    lw.Numeric("load_ms"),
    lw.Ratio("orders", "sessions"),
]
SUMS = """
    COUNT(*), SUM(purchased),
    COUNT(NULLIF(revenue, 0)), SUM(revenue), SUM(revenue * revenue), MIN(revenue), MAX(revenue),
    COUNT(load_ms), SUM(load_ms), SUM(load_ms * load_ms), MIN(load_ms), MAX(load_ms),
    SUM(orders), SUM(orders * orders), MIN(orders), MAX(orders),
    SUM(sessions), SUM(sessions * sessions), MIN(sessions), MAX(sessions), SUM(orders * sessions)
"""
SCAN = """
import datetime, pickle, sys
from liftwise.scan.fetch import fetch
fetch(pickle.load(open(sys.argv[1], "rb")), datetime.datetime.now(datetime.UTC))
"""
OF_CHECKS = r"f\d+_.*|(blank|zero)\d+|m\d+_blank|lines|members|odd|moved|rounded|watched|heard"
BY_UNIT = """(
    SELECT MIN(variant) AS variant, MAX(purchased) AS purchased, SUM(revenue) AS revenue,
        SUM(load_ms) AS load_ms, SUM(orders::DOUBLE) AS orders, SUM(sessions::DOUBLE) AS sessions
    FROM '{}' GROUP BY user_id HAVING MIN(variant) = MAX(variant)
)"""
EXPOSED = """
    WITH exposed AS (
        SELECT user_id, MIN(variant) AS variant, MIN(seen_at) AS seen_at
        FROM '{0}' GROUP BY user_id HAVING MIN(variant) = MAX(variant)
    )"""
JOIN = """, bought AS (
        SELECT user_id, SUM(amount) AS spend FROM exposed JOIN '{1}' USING (user_id)
        WHERE event = 'purchase' AND happened_at >= seen_at GROUP BY user_id
    )
    SELECT variant, COUNT(*), COUNT(spend), SUM(spend), SUM(spend * spend), MIN(spend), MAX(spend)
    FROM exposed LEFT JOIN bought USING (user_id) GROUP BY variant
"""
FIVE = """, sums AS (
        SELECT user_id, MAX((event = 'purchase')::INT) AS bought, MAX((event = 'cart')::INT) AS cart,
            MAX((event = 'error')::INT) AS failed, SUM(amount) AS spend, COUNT_IF(event = 'view') AS views
        FROM exposed JOIN '{1}' USING (user_id) WHERE happened_at >= seen_at GROUP BY user_id
    )
    SELECT variant, COUNT(*), SUM(bought), SUM(cart), SUM(failed), COUNT(spend), SUM(spend),
        SUM(spend * spend), SUM(views), SUM(views * views)
    FROM exposed LEFT JOIN sums USING (user_id) GROUP BY variant
"""
FUNNEL = """, viewed AS (
        SELECT user_id, variant, MIN(happened_at) AS reached FROM exposed JOIN '{1}' USING (user_id)
        WHERE event = 'page_view' AND happened_at >= seen_at GROUP BY ALL
    ), carted AS (
        SELECT user_id, variant, MIN(happened_at) AS reached FROM viewed JOIN '{1}' USING (user_id)
        WHERE event = 'cart' AND happened_at >= viewed.reached GROUP BY ALL
    ), paid AS (
        SELECT DISTINCT user_id, variant FROM carted JOIN '{1}' USING (user_id)
        WHERE event = 'purchase' AND happened_at >= reached
    )
    SELECT 0, variant, COUNT(*) FROM exposed GROUP BY ALL
    UNION ALL SELECT 1, variant, COUNT(*) FROM viewed GROUP BY ALL
    UNION ALL SELECT 2, variant, COUNT(*) FROM carted GROUP BY ALL
    UNION ALL SELECT 3, variant, COUNT(*) FROM paid GROUP BY ALL
"""
QUANTILE = """, loads AS (
        SELECT user_id, variant, load_ms FROM exposed JOIN '{1}' USING (user_id)
        WHERE event = 'page_view' AND happened_at >= seen_at AND load_ms IS NOT NULL
    ), levels AS (
        SELECT variant, QUANTILE_DISC(load_ms, [0.949, 0.95, 0.951]) AS ms FROM loads GROUP BY variant
    ), users AS (
        SELECT variant, COUNT(*) AS k, COUNT_IF(load_ms <= ms[2])::DOUBLE AS b
        FROM loads JOIN levels USING (variant) GROUP BY variant, user_id
    )
    SELECT * FROM (SELECT variant, COUNT(*) FROM exposed GROUP BY 1) JOIN levels USING (variant)
    JOIN (SELECT variant, COUNT(*), SUM(k), SUM(b), SUM(k * k), SUM(b * k), SUM(b * b) FROM users GROUP BY 1)
    USING (variant)
"""


def scan(study):
    found = Scan(fetch(study, datetime.now(UTC)))
    return found.take(0, range(len(found.arms[0])))


def bare(query):
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        return database.execute(query).fetchall()


def write(path, size, columns):
    """Columns over row numbers `i`, where `chance(i, k)` is the k-th random number of row i."""
    if not path.exists():
        chance = (
            f"CREATE MACRO chance(i, k) AS hash(i, k + {fresh_rng().integers(10**9)}) % 1000003 / 1000003"
        )
        bare(f"{chance}; COPY (SELECT {columns} FROM range({size}) AS numbers(i)) TO '{path}'")
    return path


def moment(share, days):
    return f"make_timestamp(1772323200000000 + ({share} * {days} * 86400e6)::BIGINT)"


def users(folder, size, unit=None):
    """Ids repeat if they are to be the `unit`."""
    user = "chance(i, 0) * 1000 + i // 1000 * 1000" if unit else f"i * 7919 % {size}"
    return write(
        folder / f"users_{size}_{unit}.parquet",
        size,
        f"""({user})::BIGINT AS user_id,
        IF(chance(user_id, 1) < 0.5, 'control', 'b') AS variant, (chance(i, 2) < 0.05)::INT AS purchased,
        purchased * ROUND(EXP(2 + 3 * chance(i, 3)), 2) AS revenue,
        ROUND(200 + 900 * chance(i, 4), 1) AS load_ms,
        (1 + 9 * chance(i, 5))::BIGINT AS sessions, (purchased * sessions * chance(i, 6))::BIGINT AS orders,
        'region ' || FLOOR(50 * chance(user_id, 7))::INT AS region,
        {moment("chance(i, 8)", 365)} AS seen_at""",
    )


def peak_memory(study):
    with tempfile.NamedTemporaryFile() as saved:
        Path(saved.name).write_bytes(pickle.dumps(study))
        return process(sys.executable, "-c", SCAN, saved.name, runs=1)[1]


def working(work):
    """CPU seconds outside the kernel, whose time for fresh memory varies too much to take differences."""
    start = resource.getrusage(resource.RUSAGE_SELF).ru_utime
    found = work()
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime - start, found


def share_of_checks(study):
    """The time of every query, less that of the main one with only the sums that the metrics need."""
    timed, execute = [], DuckDB._execute

    def recorded(engine, query):
        timed.append((query, *working(lambda: execute(engine, query))))
        return timed[-1][-1]

    def once():
        timed.clear()
        with patch.object(DuckDB, "_execute", recorded):
            whole, _ = working(lambda: scan(study))
        main, columns = next((query, found) for query, _, found in timed if "lw_cells" in query)
        needed = ", ".join(name for name in columns if not re.fullmatch(OF_CHECKS, name))
        sums = main.replace("SELECT * FROM lw_cells", f"SELECT {needed} FROM lw_cells")
        alone = working(lambda: bare(sums))[0] - working(lambda: bare("SELECT 1"))[0]
        return whole, sum(spent for _, spent, _ in timed), alone

    whole, every, alone = map(min, zip(once(), once(), strict=True))
    return (every - alone) / whole


def compare(work, study, query, notes="", **target):
    ours = seconds(lambda: scan(study))
    costs = f"{peak_memory(study):,.0f} MB; the ledger and checks take {share_of_checks(study):.0%}"
    notes = "; ".join(filter(None, [notes, costs]))
    report(work, ours, "DuckDB by hand", seconds(lambda: bare(query)), notes=notes, **target)


def rows(folder, size):
    path = users(folder, size)
    study = Study(Rows(path, arm="variant"), METRICS)
    compare(
        f"{size:,} rows, four metrics", study, f"SELECT variant, {SUMS} FROM '{path}' GROUP BY 1", within=1.35
    )
    path = users(folder, size, "user_id")
    study = replace(study, rows=replace(study.rows, source=path, unit="user_id"))
    compare(
        "the same, with unit ids", study, f"SELECT variant, {SUMS} FROM {BY_UNIT.format(path)} GROUP BY 1"
    )


def whole_process(folder, size):
    path = users(folder, size)
    options = "--arm variant --binary purchased --revenue revenue --numeric load_ms --ratio orders/sessions"
    ours, memory = process(LIFTWISE, "analyze", path, *options.split(), runs=3)
    script = Path(__file__).with_name("peers") / "tea_tasting_rows.py"
    theirs, their_memory = process(peer_python("tea-tasting"), script, path, runs=3)
    notes = f"{memory:,.0f} MB (target: under 250) against {their_memory:,.0f} MB"
    report(f"{size:,} rows, as a whole process", ours, "tea-tasting", theirs, faster=2, notes=notes)


def logs(folder, size):
    user = f"(hash({{}}) % {2 * size})::BIGINT AS user_id"
    exposures = write(
        folder / "exposures.parquet",
        size,
        f"""{user.format("i")}, IF(chance(user_id, 1) < 0.5, 'control', 'b') AS variant,
        {moment(f"i / {size}", 28)} AS seen_at""",
    )
    log = write(
        folder / "events.parquet",
        3 * size,
        f"""{user.format(f"(hash(i, 2) % {size})::BIGINT")}, {moment(f"i / {3 * size}", 28)} AS happened_at,
        IF(chance(i, 3) < 0.1, 'purchase', IF(chance(i, 3) < 0.3, 'cart', 'page_view')) AS event,
        IF(event = 'page_view', ROUND(200 * EXP(3 * chance(i, 5)), 1), NULL) AS load_ms,
        IF(event = 'purchase', ROUND(EXP(2 + 3 * chance(i, 4)), 2), NULL) AS amount""",
    )
    study = Study(
        lw.Exposures(exposures, unit="user_id", arm="variant", time="seen_at"),
        [lw.Binary(event="purchase"), lw.Revenue("amount", event="purchase")],
        events=lw.Events(log, unit="user_id", time="happened_at", name="event"),
    )
    return exposures, log, study


def events(folder, size):
    exposures, log, study = logs(folder, size)
    query = (EXPOSED + JOIN).format(exposures, log)
    compare(f"{size:,} exposures, {3 * size:,} events", replace(study, timeline=False), query, within=1.3)
    compare("the same, with a timeline", study, query, notes="the query by hand has no timeline")


def kinds(folder, size):
    exposures, log, study = logs(folder, size)
    funnel, p95 = (
        lw.Funnel(["page_view", "cart", "purchase"]),
        lw.Quantile("load_ms", 0.95, event="page_view"),
    )
    for metric, query in (funnel, FUNNEL), (p95, QUANTILE):
        own, work = (
            replace(study, metrics=[metric]),
            f"a {metric.kind} over {3 * size:,} events, with a timeline",
        )
        compare(work, own, (EXPOSED + query).format(exposures, log), within=1.5)


def one_of_forty(folder, size):
    user = f"'user-' || (hash({{}}) % {size // 2}) AS user_id"
    exposures = write(
        folder / "tests.parquet",
        size,
        f"""{user.format("i")}, 'test-' || i % 40 AS test, {moment(f"i / {size}", 28)} AS seen_at,
        IF(chance(hash(user_id, test), 1) < 0.5, 'control', 'b') AS variant""",
    )
    log = write(
        folder / "all_events.parquet",
        3 * size,
        f"""{user.format("i, 2")}, {moment(f"i / {3 * size}", 28)} AS happened_at,
        ['purchase', 'cart', 'error', 'view'][1 + LEAST(FLOOR(20 * chance(i, 3))::INT, 3)] AS event,
        IF(event = 'purchase', ROUND(EXP(2 + 3 * chance(i, 4)), 2), NULL) AS amount""",
    )
    metrics = [lw.Binary(event=name) for name in ("purchase", "cart", "error")]
    study = Study(
        lw.Exposures(exposures, unit="user_id", arm="variant", time="seen_at", where="test = 'test-7'"),
        [*metrics, lw.Revenue("amount", event="purchase"), lw.Numeric(event="view")],
        events=lw.Events(log, unit="user_id", time="happened_at", name="event"),
        timeline=False,
    )
    query = EXPOSED.replace("GROUP BY", "WHERE test = 'test-7' GROUP BY") + FIVE
    compare(
        f"one test of 40, over {3 * size:,} events with text ids",
        study,
        query.format(exposures, log),
        within=1.5,
    )


def percentile(folder, size):
    path, resamples = users(folder, size // 10), 100
    ours = seconds(
        lambda: lw.analyze(path, arm="variant", metrics=[lw.Quantile("load_ms", 0.95)]).primary.lift_low
    )
    script = Path(__file__).with_name("peers") / "tea_tasting_quantile.py"
    theirs = float(subprocess.check_output([peer_python("tea-tasting"), script, path, str(resamples)]))
    notes = f"theirs is scaled from {resamples} resamples to its default 10,000, with percentile intervals"
    report(
        f"a p95 of {size // 10:,} rows",
        ours,
        "tea-tasting",
        theirs * 10_000 / resamples,
        faster=100,
        notes=notes,
    )


def breakdowns(folder, size):
    path = users(folder, size)
    study = Study(Rows(path, arm="variant", time="seen_at"), METRICS, by=["region"])
    query = f"SELECT variant, region, seen_at::DATE, {SUMS} FROM '{path}' GROUP BY ALL"
    compare(f"{size:,} rows, 365 days and 50 segments", study, query)
    path = users(folder, size, "user_id")
    study = replace(study, rows=replace(study.rows, source=path, unit="user_id"))
    query = f"SELECT variant, {SUMS} FROM {BY_UNIT.format(path)} GROUP BY 1"
    compare(
        "the same, with unit ids", study, query, within=3, notes="the query by hand has no days or segments"
    )


def scale(folder, size):
    for unit in (None, "user_id"):
        small, large = (
            Study(Rows(users(folder, count, unit), arm="variant", unit=unit), METRICS, memory_limit="2GB")
            for count in (size, 10 * size)
        )
        work = f"{10 * size:,} rows in 2 GB" + (", with unit ids" if unit else "")
        times = (seconds(lambda study=study: scan(study)) for study in (large, small))
        report(work, next(times), f"{size:,} rows", next(times), within=12)


PARTS = {
    "rows": rows,
    "process": whole_process,
    "events": events,
    "kinds": kinds,
    "one": one_of_forty,
    "percentile": percentile,
    "breakdowns": breakdowns,
    "scale": scale,
}


def main(size=10_000_000, parts=tuple(PARTS)):
    heading("Rows and event logs")
    with tempfile.TemporaryDirectory() as folder:
        for part in parts:
            PARTS[part](Path(folder), size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--rows", type=int, default=10_000_000)
    given = parser.parse_args()
    main(given.rows, given.parts or PARTS)

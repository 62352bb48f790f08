"""Scanning rows and event logs, beside queries written by hand and beside tea-tasting.

    python benchmarks/rows.py [--rows 10000000] [rows] [process] [events] [breakdowns] [scale]

`scale` writes ten times as many rows, about 2 GB at the default size.
"""

import argparse
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import duckdb
from harness import LIFTWISE, fresh_rng, heading, peer_python, process, report, seconds

import liftwise as lw
from liftwise.scan.fetch import fetch
from liftwise.scan.study import Rows, Study
from liftwise.scan.tally import Scan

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
BY_UNIT = """(
    SELECT MIN(variant) AS variant, MAX(purchased) AS purchased, SUM(revenue) AS revenue,
        SUM(load_ms) AS load_ms, SUM(orders::DOUBLE) AS orders, SUM(sessions::DOUBLE) AS sessions
    FROM '{}' GROUP BY user_id HAVING MIN(variant) = MAX(variant)
)"""
JOIN = """
    WITH exposed AS (
        SELECT user_id, MIN(variant) AS variant, MIN(seen_at) AS seen_at
        FROM '{}' GROUP BY user_id HAVING MIN(variant) = MAX(variant)
    ), bought AS (
        SELECT user_id, SUM(amount) AS spend FROM exposed JOIN '{}' USING (user_id)
        WHERE event = 'purchase' AND happened_at >= seen_at GROUP BY user_id
    )
    SELECT variant, COUNT(*), COUNT(spend), SUM(spend), SUM(spend * spend), MIN(spend), MAX(spend)
    FROM exposed LEFT JOIN bought USING (user_id) GROUP BY variant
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


def users(folder, size):
    return write(
        folder / f"users_{size}.parquet",
        size,
        f"""(chance(i, 0) * 1000 + i // 1000 * 1000)::BIGINT AS user_id,
        IF(chance(user_id, 1) < 0.5, 'control', 'b') AS variant, (chance(i, 2) < 0.05)::INT AS purchased,
        purchased * ROUND(EXP(2 + 3 * chance(i, 3)), 2) AS revenue,
        ROUND(200 + 900 * chance(i, 4), 1) AS load_ms,
        (1 + 9 * chance(i, 5))::BIGINT AS sessions, (purchased * sessions * chance(i, 6))::BIGINT AS orders,
        'region ' || FLOOR(50 * chance(user_id, 7))::INT AS region,
        {moment("chance(i, 8)", 365)} AS seen_at""",
    )


def compare(work, study, query, **target):
    report(work, seconds(lambda: scan(study)), "DuckDB by hand", seconds(lambda: bare(query)), **target)


def rows(folder, size):
    path = users(folder, size)
    study = Study(Rows(path, arm="variant"), METRICS)
    compare(
        f"{size:,} rows, four metrics", study, f"SELECT variant, {SUMS} FROM '{path}' GROUP BY 1", within=1.25
    )
    study = replace(study, rows=replace(study.rows, unit="user_id"))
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


def events(folder, size):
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
        IF(chance(i, 3) < 0.1, 'purchase', 'page_view') AS event,
        IF(event = 'purchase', ROUND(EXP(2 + 3 * chance(i, 4)), 2), NULL) AS amount""",
    )
    study = Study(
        lw.Exposures(exposures, unit="user_id", arm="variant", time="seen_at"),
        [lw.Binary(event="purchase"), lw.Revenue("amount", event="purchase")],
        events=lw.Events(log, unit="user_id", time="happened_at", name="event"),
    )
    query = JOIN.format(exposures, log)
    compare(f"{size:,} exposures, {3 * size:,} events", replace(study, timeline=False), query, within=1.3)
    compare("the same, with a timeline", study, query, notes="the query by hand has no timeline")


def breakdowns(folder, size):
    path = users(folder, size)
    study = Study(Rows(path, arm="variant", time="seen_at"), METRICS, by=["region"])
    query = f"SELECT variant, region, seen_at::DATE, {SUMS} FROM '{path}' GROUP BY ALL"
    compare(f"{size:,} rows, 365 days and 50 segments", study, query)
    study = replace(study, rows=replace(study.rows, unit="user_id"))
    query = f"SELECT variant, {SUMS} FROM {BY_UNIT.format(path)} GROUP BY 1"
    compare("the same, with unit ids", study, query, notes="the query by hand has no days or segments")


def scale(folder, size):
    for unit in (None, "user_id"):
        small, large = (
            Study(Rows(users(folder, count), arm="variant", unit=unit), METRICS, memory_limit="2GB")
            for count in (size, 10 * size)
        )
        work = f"{10 * size:,} rows in 2 GB" + (", with unit ids" if unit else "")
        times = (seconds(lambda study=study: scan(study)) for study in (large, small))
        report(work, next(times), f"{size:,} rows", next(times), within=12)


PARTS = {"rows": rows, "process": whole_process, "events": events, "breakdowns": breakdowns, "scale": scale}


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

"""A project's refresh against a query by hand for each experiment. SCALE=0.1 gives a tenth of the size."""

import os
import sys
import tempfile
from pathlib import Path

import duckdb
from harness import LIFTWISE, fresh_rng, heading, process, report

SCALE = float(os.environ.get("SCALE", "1"))
TESTS, DAYS = 40, 28
UNITS, USERS, EVENTS = (int(SCALE * size) for size in (250_000, 5_000_000, 30_000_000))

PROJECT = """\
format = 1

[exposures]
source = "exposures.parquet"
test = "experiment"
unit = "user_id"
arm = "variant"
time = "seen_at"

[tables.events]
source = "events.parquet"
unit = "user_id"
time = "at"
name = "event"

[metrics]
conversion = { kind = "binary", event = "purchase" }
revenue = { kind = "revenue", event = "purchase", column = "amount" }
cart = { kind = "binary", event = "cart" }
views = { kind = "numeric", event = "view" }
errors = { kind = "binary", event = "error", lower_is_better = true, margin = "10%" }
"""
EXPERIMENT = """\
format = 1
name = "test-{number}"
metrics = ["conversion", "revenue", "cart", "views", "errors"]

[[versions]]
start = 2026-03-{day:02}
split = {{ control = 50, b = 50 }}
"""
# First exposures, units in two arms left out, events from the exposure on: but no timeline, and no checks.
BY_HAND = """
import sys, duckdb
for number in range({tests}):
    duckdb.sql(f'''
        WITH units AS (
            SELECT user_id, MIN(variant) AS arm, MIN(seen_at) AS seen_at
            FROM '{folder}/exposures.parquet' WHERE experiment = 'test-{{number}}'
            GROUP BY user_id HAVING MIN(variant) = MAX(variant)
        ), sums AS (
            SELECT user_id, MAX((event = 'purchase')::INT) AS bought, MAX((event = 'cart')::INT) AS cart,
                SUM(amount) FILTER (event = 'purchase') AS spent, COUNT(*) FILTER (event = 'view') AS views,
                MAX((event = 'error')::INT) AS failed
            FROM '{folder}/events.parquet' JOIN units USING (user_id) WHERE "at" >= seen_at GROUP BY user_id
        )
        SELECT arm, COUNT(*), SUM(bought), SUM(cart), SUM(spent), SUM(spent * spent), SUM(views),
            SUM(views * views), SUM(failed)
        FROM units LEFT JOIN sums USING (user_id) GROUP BY arm
    ''').fetchall()
"""


def generate(folder, seed):
    """Both logs are in order of time. A user is in two experiments on average, which start on seven days."""

    def uniform(*keys):
        return f"(HASH(CONCAT_WS('-', {', '.join(keys)}, {seed})) / 2 ** 64)"

    def day(share):
        return f"TIMESTAMP '2026-03-01' + TO_MICROSECONDS(CAST({share} * 86400e6 AS BIGINT))"

    with duckdb.connect() as db:
        db.sql(f"""
            SELECT 'test-' || t AS experiment, (i * 7919 + HASH(t) % {USERS})::BIGINT % {USERS} AS user_id,
                IF({uniform("t", "i")} < 0.5, 'control', 'b') AS variant,
                {day(f"(t % 7 + ({DAYS} - t % 7) * {uniform('t', 'i', '1')})")} AS seen_at
            FROM RANGE({TESTS}) AS tests(t), RANGE({UNITS}) AS units(i) ORDER BY seen_at
        """).write_parquet(str(folder / "exposures.parquet"))
        db.sql(f"""
            SELECT CAST(FLOOR({uniform("i")} * {USERS}) AS BIGINT) AS user_id,
                {day(f"i / {EVENTS} * {DAYS}")} AS "at",
                CASE WHEN u < 0.05 THEN 'purchase' WHEN u < 0.15 THEN 'cart' WHEN u < 0.17 THEN 'error'
                    WHEN u < 0.7 THEN 'view' ELSE 'scroll' END AS event,
                CASE WHEN u < 0.05 THEN ROUND(5 - 30 * LN(u / 0.05), 2) END AS amount
            FROM (SELECT i, {uniform("i", "2")} AS u FROM RANGE({EVENTS}) AS events(i))
        """).write_parquet(str(folder / "events.parquet"))
    (folder / "liftwise.toml").write_text(PROJECT)
    for number in range(TESTS):
        (folder / f"test-{number}.toml").write_text(EXPERIMENT.format(number=number, day=1 + number % 7))


def main():
    heading("A project")
    with tempfile.TemporaryDirectory() as name:
        generate(Path(name), fresh_rng().integers(10**6))
        theirs, _ = process(sys.executable, "-c", BY_HAND.format(tests=TESTS, folder=name), runs=1)
        ours, memory = process(LIFTWISE, "refresh", name, runs=1)
    work = f"refresh {TESTS} experiments of {UNITS:,} units over {EVENTS:,} events"
    notes = f"{memory:,.0f} MB at the peak" + ("" if memory < 4_000 else ", **over 4 GB**")
    report(work, ours, f"{TESTS} queries by hand", theirs, faster=2, notes=notes)


if __name__ == "__main__":
    main()

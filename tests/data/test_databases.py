"""PostgreSQL and Spark, for real: the same values as DuckDB, and nothing left behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from datetime import datetime

import pytest
from sqlglot import exp
from support.databases import PASSWORD, free_port
from support.reading import read

import liftwise as lw
from liftwise.sources.backends.registry import connect

DIALECTS = [
    pytest.param("postgres", marks=pytest.mark.postgres),
    pytest.param("spark", marks=pytest.mark.spark),
]


def micros(text):
    return round(datetime.fromisoformat(text).timestamp() * 1e6)


@pytest.fixture(params=DIALECTS)
def column(request):
    """Makes a source whose column x holds these values, of this PostgreSQL type."""
    home = request.getfixturevalue("postgres_url" if request.param == "postgres" else "spark")

    def source(kind, *values):
        if request.param == "spark":
            kind = {
                "text": "string",
                "float8": "double",
                "timestamp": "timestamp_ntz",
                "timestamptz": "timestamp",
            }.get(kind, kind)
        rows = ", ".join(f"(CAST({exp.convert(value).sql(request.param)} AS {kind}))" for value in values)
        return lw.Database(home, query=f"SELECT * FROM (VALUES {rows}) AS t(x); -- a note")

    return source


@pytest.mark.parametrize(
    ("role", "kind", "values", "expected"),
    [
        ("label", "text", [" NA ", "007", "", None, "it's 100%"], ["NA", "007", None, None, "it's 100%"]),
        ("label", "int", [1, None], ["1", None]),
        ("id", "bigint", [2**62 + 1, 2**62 + 2], [2**62 + 1, 2**62 + 2]),
        ("id", "float8", [7.0, 8.0], [7, 8]),
        ("id", "text", ["7.0", " a "], ["7", "a"]),
        ("number", "float8", ["1.5", "NaN", None], [1.5, None, None]),
        ("number", "decimal(9,2)", ["12.50"], [12.5]),
        ("number", "boolean", [True, False], [1, 0]),
        ("number", "text", ["1e3", " 2 ", "NA"], [1000, 2, None]),
        ("number", "text", ["1.234,5 €", "-3"], [1234.5, -3]),
        ("flag", "boolean", [True, False, None], [1, 0, None]),
        ("flag", "smallint", [1, 0], [1, 0]),
        ("flag", "text", ["Yes", "FALSE", "1.0", ""], [1, 0, 1, None]),
    ],
)
def test_cells_read_as_in_files(column, role, kind, values, expected):
    assert read(column(kind, *values), **{role: "X"}) == expected


@pytest.mark.parametrize(
    ("kind", "value", "instant"),
    [
        (
            "timestamp",
            "2026-03-08 02:30:00.123456",
            "2026-03-08T02:30:00.123456+09:00",
        ),  # not on the session's clocks
        ("timestamptz", "2026-07-01 23:30:00+02:00", "2026-07-01T21:30:00Z"),
        ("date", "2026-07-01", "2026-07-01T00:00:00+09:00"),
        ("text", "2026-07-01T23:30:00Z", "2026-07-01T23:30:00Z"),
        ("text", "2026-07-01T23:30:00-05:00", "2026-07-02T04:30:00Z"),
        ("text", "2026-07-01 23:30", "2026-07-01T23:30:00+09:00"),
        ("bigint", 1782948600000, "2026-07-01T23:30:00Z"),
    ],
)
def test_times_ignore_the_sessions_zone(column, kind, value, instant):
    expected = micros(instant)
    in_tokyo = (expected + 9 * 3600 * 10**6) // (86400 * 10**6)
    assert read(column(kind, value), timestamp="x", day="x", zone="Asia/Tokyo") == [[expected], [in_tokyo]]


@pytest.mark.parametrize(
    ("role", "kind", "value", "message"),
    [
        ("flag", "int", 2, "has '2', which is not yes or no"),
        ("number", "float8", "Infinity", "has 'Infinity', which is not a finite number"),
        ("number", "text", "1,234", "decimal mark"),
        ("timestamp", "text", "13/02/2024", "has '13/02/2024', which is not a date.*Write it as"),
    ],
)
def test_bad_cells_are_shown(column, role, kind, value, message):
    with pytest.raises(lw.InputError, match=message):
        read(column(kind, value), **{role: "x"})


def test_filters_and_missing_columns(column):
    assert read(column("text", "9", "10"), number="x", where="x > 9") == [10]
    assert read(column("date", "2026-03-01", "2026-03-02"), day="x", where="x > '2026-03-01'") == [20514]
    with pytest.raises(lw.InputError, match=r"no column 'spend'\. Its columns are 'x'"):
        read(column("int", 1), number="spend")


def running(postgres):
    others = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%pg_sleep%' AND pid <> pg_backend_pid()"
    return postgres.execute(f"{others} AND state = 'active'").fetchone()[0]


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


SLEEP = "SELECT 1 AS x FROM pg_sleep(60)"


@pytest.mark.postgres
class TestPostgres:
    def test_hostile_names_and_json_keys(self, postgres):
        name = '"; drop table t; -- %s'
        postgres.execute('CREATE TEMP TABLE "Odd Name" ("""; drop table t; -- %s" int, extra jsonb)')
        postgres.execute("""INSERT INTO "Odd Name" VALUES (1, '{"cart": {"total": 2.5}}')""")
        source = lw.Database(postgres, table='"Odd Name"')
        assert read(source, flag=name, number="extra.cart.total") == [[1], [2.5]]

    def test_nothing_can_be_written(self, postgres, postgres_url):
        postgres.execute("CREATE SEQUENCE counter")
        with pytest.raises(lw.InputError, match="read-only"):
            read(lw.Database(postgres_url, query="SELECT nextval('counter') AS x"), number="x")
        for query in (
            "SELECT 1 AS x; DROP SEQUENCE counter",
            "DROP SEQUENCE counter",
            "SELECT 1) AS a, (SELECT 2",
        ):
            with pytest.raises(lw.InputError, match="single SELECT"):
                read(lw.Database(postgres_url, query=query), number="x")
        with pytest.raises(lw.InputError, match="not a table's name"):
            read(lw.Database(postgres_url, table="t; DROP SEQUENCE counter"), number="x")
        assert postgres.execute("SELECT nextval('counter')").fetchone() == (1,)

    def test_a_users_connection_is_left_as_it_was(self, postgres_url):
        import psycopg

        with psycopg.connect(postgres_url, row_factory=psycopg.rows.dict_row) as mine:
            assert read(lw.Database(mine, query="SELECT 1 AS x"), number="x") == [1]
            assert mine.info.transaction_status.name == "IDLE"
            mine.execute("CREATE TEMP TABLE uncommitted AS SELECT 2 AS x")
            settings = mine.execute("SHOW ALL").fetchall()
            assert read(lw.Database(mine, table="uncommitted"), number="x") == [2]
            with pytest.raises(lw.InputError, match="not yes or no"):
                read(lw.Database(mine, table="uncommitted"), flag="x")
            with pytest.raises(lw.InputError, match="timeout"):
                read(lw.Database(mine, query=SLEEP, timeout=0.3), number="x")
            assert mine.info.transaction_status.name == "INTRANS"
            assert mine.execute("SHOW ALL").fetchall() == settings
            assert mine.execute("INSERT INTO uncommitted VALUES (3)").rowcount == 1

    def test_two_passes_see_the_same_rows(self, postgres, postgres_url):
        postgres.execute("CREATE TABLE live AS SELECT 1 AS x")
        source = lw.Database(postgres_url, table="public.live")
        with connect([source]) as engine:
            table = engine.open(source)
            postgres.execute("INSERT INTO live VALUES (2)")
            assert engine.run(lambda: exp.select("x").from_(table.relation))["x"].tolist() == [1]

    def test_failures_to_connect_show_no_password(self, postgres_url):
        closed = f"postgresql://analyst:{PASSWORD}@127.0.0.1:{free_port()}/postgres"
        for url, message in [
            (closed, "Connection refused"),
            (postgres_url.replace("battery", "staple"), "authentication failed"),
            (postgres_url.replace("-horse", "%zz-horse"), "URL cannot be read"),
            (postgres_url.replace("postgresql", "oracle"), "URL cannot be read"),
        ]:
            source = lw.Database(url, table="t")
            with pytest.raises(lw.InputError, match=message) as raised:
                read(source, number="x")
            assert "horse" not in f"{raised.value} {source!r}"
            assert "\n" not in str(raised.value)

    def test_a_timeout_stops_the_query(self, postgres, postgres_url):
        with pytest.raises(lw.InputError, match=r"timeout of 0\.5 s"):
            read(lw.Database(postgres_url, query=SLEEP, timeout=0.5), number="x")
        assert running(postgres) == 0

    @pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
    def test_ctrl_c_or_a_kill_stops_the_query(self, postgres, postgres_url, stop):
        script = (
            "import signal, liftwise as lw; from support.reading import read;"
            "signal.signal(signal.SIGINT, signal.default_int_handler);"
            f"read(lw.Database({postgres_url!r}, query={SLEEP!r}), number='x')"
        )
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with subprocess.Popen(
            [sys.executable, "-c", script], env=environment, stderr=subprocess.DEVNULL
        ) as child:
            asleep = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
            eventually(lambda: postgres.execute(asleep).fetchone()[0])
            child.send_signal(stop)
            child.wait(timeout=5)
        eventually(lambda: running(postgres) == 0, seconds=0 if stop == signal.SIGINT else 5)


@pytest.mark.spark
class TestSpark:
    ENDLESS = "SELECT max(hash(id)) AS x FROM range(1000000000000)"

    def test_a_frame_stays_cached_and_leaves_no_view(self, spark):
        frame = spark.sql(
            "SELECT 1 AS `a``; --`, named_struct('total', 2.5) AS cart, map('k', '3') AS tags"
        ).cache()
        assert read(frame, flag="a`; --", number="cart.total", label="tags.k") == [[1], [2.5], ["3"]]
        assert frame.storageLevel.useMemory
        assert not [table for table in spark.catalog.listTables() if table.name.startswith("liftwise")]

    def test_bad_cells_are_refused_without_ansi_mode(self, spark):
        lax = spark.newSession()
        lax.conf.set("spark.sql.ansi.enabled", "false")
        with pytest.raises(lw.InputError, match="has 'many'"):
            read(lax.sql("SELECT 'many' AS x"), number="x")

    def test_a_missing_table_gets_one_line(self, spark):
        with pytest.raises(lw.InputError, match=r"^[^\n]*`nowhere` cannot be found[^\n]*$"):
            read(lw.Database(spark, table="nowhere"), number="x")

    def test_a_timeout_stops_the_job(self, spark):
        with pytest.raises(lw.InputError, match="timeout of 3 s"):
            read(lw.Database(spark, query=self.ENDLESS, timeout=3), number="x")
        eventually(lambda: not spark.sparkContext.statusTracker().getActiveJobsIds(), seconds=5)

    def test_ctrl_c_stops_the_job(self, spark):
        jobs = spark.sparkContext.statusTracker().getActiveJobsIds
        # Python's own handler, as under Spark Connect: the local session's would cancel every job for us.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=lambda: (eventually(jobs), signal.raise_signal(signal.SIGINT))).start()
        try:
            with pytest.raises(KeyboardInterrupt):
                read(lw.Database(spark, query=self.ENDLESS), number="x")
        finally:
            signal.signal(signal.SIGINT, before)
        eventually(lambda: not jobs(), seconds=5)
        assert read(spark.range(1), number="id") == [0]

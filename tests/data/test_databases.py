"""What is particular to each real engine: its types, and that nothing is written or left running."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pytest
from sqlglot import exp
from support.databases import PASSWORD, free_port, mysql_connection, trino_connection
from support.engines import on
from support.reading import read

import liftwise as lw
from liftwise.cli import main
from liftwise.core.errors import redacted
from liftwise.sources.backends.registry import connect


def joined(*sources):
    """How many pairs of rows have the same id in column x."""
    with connect(sources) as engine:
        a, b = map(engine.open, sources)

        def pairs():
            same = a.id("x", match=(b, "x")).eq(b.id("x", match=(a, "x")))
            return exp.select("COUNT(*) AS pairs").from_(a.relation).join(b.relation, on=same)

        return engine.run(pairs)["pairs"][0]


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

    def test_its_own_types(self, postgres):
        postgres.execute("CREATE EXTENSION IF NOT EXISTS citext")
        postgres.execute("CREATE TYPE pg_temp.plan AS ENUM ('free', 'paid')")
        row = "CAST(1234.5 AS money) AS paid, CAST('infinity' AS timestamptz) AS seen"
        row += ", CAST('paid' AS pg_temp.plan) AS plan"
        found = read(lw.Database(postgres, query=f"SELECT {row}"), number="paid", timestamp="seen", id="plan")
        assert found == [[1234.5], [None], ["paid"]]
        uuid = "0b7e5c1a-9d3f-4e2b-8a6c-1f2e3d4c5b6a"
        for kind, value, text in ("citext", "Ann", "aNN"), ("uuid", uuid, uuid.upper()):
            sides = (f"SELECT CAST('{value}' AS {kind}) AS x", f"SELECT CAST('{text}' AS text) AS x")
            assert joined(*(lw.Database(postgres, query=side) for side in sides)) == 1

    @pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
    def test_a_database_in_another_encoding(self, postgres, postgres_url, encoding):
        import psycopg

        name = encoding.lower()
        postgres.execute(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
        url = postgres_url.rpartition("/")[0] + f"/{name}"
        with psycopg.connect(url) as mine:
            before = mine.info.encoding
            for home in (url, mine):
                source = lw.Database(home, query="SELECT 'é' AS année, '£1,5' AS x")
                assert read(source, label="année", number="x", where="année <> 'ü'") == [["é"], [1.5]]
            assert mine.info.encoding == before

    def test_too_many_metrics_get_a_cure(self, postgres):
        source = lw.Database(
            postgres, query="SELECT n % 2 AS arm, n AS y, n % 7 AS x FROM generate_series(1, 99) AS n"
        )
        metrics = [lw.Numeric("y", cap=0.99, covariate="x", name=f"m{n}") for n in range(100)]
        with pytest.raises(lw.InputError, match=r"1,664 columns.*fewer"):
            lw.analyze(source, arm="arm", metrics=metrics, control="0")

    def test_bounds_on_time_prune_partitions(self, postgres):
        postgres.execute("CREATE TEMP TABLE log (seen timestamptz) PARTITION BY RANGE (seen)")
        for month in (1, 2, 3):
            limits = f"FROM ('2026-0{month}-01Z') TO ('2026-0{month + 1}-01Z')"
            postgres.execute(f"CREATE TEMP TABLE month{month} PARTITION OF log FOR VALUES {limits}")
        source = lw.Database(postgres, table="log")
        with connect([source]) as engine:
            table = engine.open(source)
            within = table.during("seen", datetime(2026, 2, 1, tzinfo=UTC), datetime(2026, 3, 1, tzinfo=UTC))
            query = engine.profile.write(exp.select("*").from_(table.relation).where(within))
        assert re.findall(r"month\d", str(postgres.execute(f"EXPLAIN {query}").fetchall())) == ["month2"]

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

    def test_variants_and_collations(self, spark):
        frame = spark.sql(
            """SELECT PARSE_JSON('{"cart": {"total": 2.5}}') AS v, PARSE_JSON('"a"') AS arm,"""
            " 'U1' COLLATE UTF8_LCASE AS id"
        )
        assert read(frame, number="v.cart.total", label="arm", where="id <> 'u1'") == [[2.5], ["a"]]

    def test_connect_stops_a_query_and_leaves_a_local_session_working(self, spark, spark_connect_url):
        with pytest.raises(lw.InputError, match="timeout of 4 s"):
            read(lw.Database(spark_connect_url, query=self.ENDLESS, timeout=4), number="x")
        eventually(lambda: not spark.sparkContext.statusTracker().getActiveJobsIds(), seconds=5)
        assert read(spark.createDataFrame([(1,)], "x int"), number="x") == [1]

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


@contextmanager
def going_silent(url, word):
    """The URL through a proxy that passes nothing on any connection once the client has sent `word`."""
    port, silent, opened = int(re.search(r":(\d+)/", url)[1]), threading.Event(), []

    def carry(source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and not silent.is_set():
                silent.set() if word in data else sink.sendall(data)

    def serve(listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                opened.extend(ends)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=carry, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        try:
            yield url.replace(f":{port}/", f":{listener.getsockname()[1]}/"), silent
        finally:
            for end in (listener, *opened):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
                end.close()


@on("postgres", "trino")
def test_a_timeout_holds_when_the_connection_goes_silent(site):
    with (
        going_silent(site.home, b"hush") as (url, silent),
        pytest.raises(lw.InputError, match="timeout of 2 s"),
    ):
        read(lw.Database(url, query="SELECT 1 AS hush", timeout=2), number="hush")
    assert silent.is_set()


@pytest.mark.postgres
def test_an_answer_is_kept_if_the_connection_goes_silent_after_it(postgres_url):
    with going_silent(postgres_url, b"ROLLBACK") as (url, silent):
        assert read(lw.Database(url, query="SELECT 1 AS x"), number="x") == [1]
    assert silent.is_set()


@pytest.mark.parametrize(
    "text",
    [
        "mysql://me:hunter2@db/x",
        " postgresql://me:hunter2 and more@db/x",
        "snowflake://me@corp.com:hunter2@account/x",
        "postgresql://me:a@b/hunter2@db/x",
        "host=db password = hunter2",
        "host=db password='a hunter2'",
        "databricks://host?access_token=hunter2",
        "postgresql://db/x?sslpassword=hunter2",
        "sc://db/;token=hunter2",
    ],
)
def test_no_message_holds_a_password(text):
    assert "hunter2" not in redacted(f"cannot open {text!r}.")


@pytest.mark.parametrize(
    ("connection", "dialect", "message"),
    [
        (object(), None, "dialect of a object cannot be told.*snowflake"),
        (object(), "snowflake", "not a database"),
        (object(), "oracle", "no dialect 'oracle'"),
        ("oracle://me:hunter2@127.0.0.1/x", None, "no dialect's name"),
        ("mysql://me:hun/ter2@127.0.0.1/x", None, "URL cannot be read.*MYSQL_PWD"),
        ("mysql://me@127.0.0.1/x?init_command=DO 1", None, "takes only ssl_ca"),
        ("duckdb:///absent.duckdb", None, "no database at"),
    ],
)
def test_what_is_not_a_database(connection, dialect, message):
    with pytest.raises(lw.InputError, match=message):
        read(lw.Database(connection, table="t", dialect=dialect), number="x")


class TestDuckDB:
    @pytest.fixture
    def path(self, tmp_path):
        with duckdb.connect(tmp_path / "shop.duckdb") as mine:
            mine.execute(
                "CREATE TABLE users AS SELECT 'ab'[n % 2 + 1] AS arm, n % 3 = 0 AS won FROM range(60) t(n)"
            )
        return tmp_path / "shop.duckdb"

    def test_a_file_is_read_by_path_or_url(self, path, monkeypatch):
        monkeypatch.chdir(path.parent)
        before = path.read_bytes()
        for place in (path, path.name, f"duckdb:///{path}", f"duckdb://{path}", f"duckdb:///{path.name}"):
            assert sum(read(lw.Database(place, table="users"), flag="won")) == 20
        assert path.read_bytes() == before

    def test_its_own_types(self):
        row = "{'a': 2.5}::VARIANT AS doc, 'a'::VARIANT AS arm, 'infinity'::TIMESTAMP AS seen"
        source = lw.Database(duckdb.connect(), query=f"SELECT {row}")
        assert read(source, number="doc.a", label="arm", timestamp="seen") == [[2.5], ["a"], [None]]
        with pytest.raises(lw.InputError, match="seen, as text"):
            read(source, label="arm", where="seen like '2026%'")

    def test_an_experiment_file_finds_it_in_its_own_folder(self, path):
        (path.parent / "test.toml").write_text(
            "format = 1\nname = 't'\n[connection]\nurl = 'duckdb:///shop.duckdb'\n"
            "[rows]\nsource = 'users'\narm = 'arm'\n[[metrics]]\nkind = 'binary'\ncolumn = 'won'\n"
        )
        assert lw.Experiment.load(path.parent / "test.toml").analyze().primary.units.tolist() == [30, 30]

    def test_the_sql_shown_runs_and_only_a_table_has_other_dialects(self, path, capsys):
        command = ["analyze", str(path), "--arm", "arm", "--binary", "won", "--show-sql"]
        assert main([*command, "--query", "FROM users"]) == 0
        with duckdb.connect(path, read_only=True) as mine:
            assert len(mine.sql(capsys.readouterr().out).fetchall()) == 2
        assert main([*command, "--table", "users", "--dialect", "bigquery"]) == 0
        assert "INT64" in capsys.readouterr().out
        assert main([*command, "--query", "FROM users", "--dialect", "snowflake"]) == 2
        assert "Snowflake could not run this SQL" in capsys.readouterr().err

    def test_nothing_is_written_and_the_users_transaction_lives(self):
        mine = duckdb.connect().execute("CREATE SEQUENCE counter")
        with pytest.raises(lw.InputError, match="read-only"):
            read(lw.Database(mine, query="SELECT nextval('counter') AS x"), number="x")
        mine.execute("BEGIN; CREATE TEMP TABLE uncommitted AS SELECT 2 AS x")
        with pytest.raises(lw.InputError, match="not yes or no"):
            read(lw.Database(mine, table="uncommitted"), flag="x")
        assert mine.execute("COMMIT; FROM uncommitted").fetchall() == [(2,)]

    def test_a_timeout_stops_the_query(self):
        mine = duckdb.connect()
        with pytest.raises(lw.InputError, match="timeout"):
            read(
                lw.Database(mine, query="SELECT MAX(HASH(range)) AS x FROM range(1e12::BIGINT)", timeout=0.3),
                id="x",
            )
        assert mine.execute("SELECT 1").fetchall() == [(1,)]


@pytest.mark.warehouse
class TestMySQL:
    def test_nothing_is_written_and_the_users_transaction_lives(self, mysql_url):
        import pymysql

        mine = mysql_connection(
            mysql_url, cursorclass=pymysql.cursors.DictCursor, sql_mode="NO_BACKSLASH_ESCAPES"
        )
        cursor = mine.cursor()
        cursor.execute("CREATE TABLE notes (x TEXT)")
        cursor.execute(
            "CREATE FUNCTION scribble() RETURNS INT BEGIN INSERT INTO notes VALUES (1); RETURN 1; END"
        )
        with pytest.raises(lw.InputError, match="READ ONLY"):
            read(lw.Database(mine, query="SELECT scribble() AS x"), number="x")
        cursor.execute(r"INSERT INTO notes VALUES ('a\b')")
        assert read(lw.Database(mine, table="notes"), label="x", where=r"x = 'a\b'") == [r"a\b"]
        mine.rollback()
        assert read(lw.Database(mine, table="notes"), label="x") == []

    def test_its_own_types(self, mysql_url):
        row = """UNHEX('FF01') AS id, CAST('{"a": 2.5, "b": null}' AS JSON) AS doc"""
        row += ", CONVERT('é' USING latin1) AS arm"
        found = read(lw.Database(mysql_url, query=f"SELECT {row}"), id="id", number="doc.a", label="arm")
        assert found == [["FF01"], [2.5], ["é"]]

    def test_the_password_may_be_in_the_environment_and_is_never_shown(self, mysql_url, monkeypatch):
        source = lw.Database(mysql_url.replace(f":{PASSWORD}", ""), query="SELECT 1 AS x")
        monkeypatch.setenv("MYSQL_PWD", PASSWORD)
        assert read(source, number="x") == [1]
        monkeypatch.setenv("MYSQL_PWD", "Access")  # a word of the server's answer
        with pytest.raises(lw.InputError, match=r"cannot connect to MySQL.*\*\*\* denied"):
            read(source, number="x")

    def test_a_timeout_stops_the_query(self, mysql_url):
        with pytest.raises(lw.InputError, match="timeout of 1 s"):
            read(lw.Database(mysql_url, query="SELECT SLEEP(60) AS x", timeout=1), number="x")
        cursor = mysql_connection(mysql_url).cursor()
        assert not cursor.execute("SELECT 1 FROM performance_schema.processlist WHERE state = 'User sleep'")


@pytest.mark.warehouse
class TestTrino:
    def test_its_own_types_on_a_users_connection(self, trino_url):
        row = "CAST(ROW(2.5) AS ROW(total DOUBLE)) AS cart, MAP(ARRAY['k'], ARRAY['v']) AS tags"
        row += """, JSON '{"a": 1}' AS doc"""
        source = lw.Database(trino_connection(trino_url), query=f"SELECT {row}")
        assert read(source, number="cart.total", label="tags.k", flag="doc.a") == [[2.5], ["v"], [1]]

    def test_too_large_a_plan_gets_a_cure(self, trino_url):
        mine = trino_connection(trino_url)
        mine.cursor().execute("SET SESSION query_max_stage_count = 1").fetchall()
        with pytest.raises(lw.InputError, match="one at a time"):
            read(lw.Database(mine, query="SELECT x FROM ready GROUP BY x"), number="x")

    def test_a_timeout_stops_the_query(self, trino_url):
        numbers = "UNNEST(SEQUENCE(1, 10000))"
        endless = f"SELECT MAX(a * b + c) AS x FROM {numbers} x(a), {numbers} y(b), {numbers} z(c)"
        with pytest.raises(lw.InputError, match="timeout of 3 s"):
            read(lw.Database(trino_url, query=endless, timeout=3), number="x")
        live = "SELECT 1 FROM system.runtime.queries WHERE source = 'liftwise' AND state = 'RUNNING'"
        eventually(lambda: not trino_connection(trino_url).cursor().execute(live).fetchall(), seconds=5)


@pytest.mark.warehouse
class TestClickHouse:
    def test_its_own_types(self, clickhouse):
        row = "CAST((2.5,) AS Tuple(total Float64)) AS cart, map('k', 1) AS tags"
        row += ", CAST('b' AS Enum8('b' = 1)) AS arm"
        row += ", toLowCardinality('u1') AS id, toDateTime(1782948600, 'Asia/Tokyo') AS seen"
        source = lw.Database(clickhouse, query=f"SELECT {row}")
        found = read(source, number="cart.total", flag="tags.k", label="arm", id="id", timestamp="seen")
        assert found == [[2.5], [1], ["b"], ["u1"], [1782948600 * 10**6]]

    def test_the_driver_of_a_server(self, clickhouse, clickhouse_path):
        """Its own DB-API layer, over its embedded back end."""
        from clickhouse_connect import dbapi

        with dbapi.connect(interface="chdb", path=str(clickhouse_path)) as mine:
            source = lw.Database(mine, query="SELECT '100%%' AS x, 1.5 AS y")
            assert read(source, label="x", number="y") == [["100%%"], [1.5]]

    def test_a_timeout_stops_the_query(self, clickhouse):
        endless = "SELECT max(cityHash64(number)) AS x FROM numbers(1000000000000)"
        with pytest.raises(lw.InputError, match="timeout of 1 s"):
            read(lw.Database(clickhouse, query=endless, timeout=1), number="x")
        assert read(lw.Database(clickhouse, query="SELECT 1 AS x", timeout=5), number="x") == [1]


@on("snowflake")
def test_a_bad_cell_costs_no_second_query(site):
    source = site.load(pa.table({"x": [0, 1, 2]}))
    site.home.sent.clear()
    with pytest.raises(lw.InputError, match="has '2'"):
        read(source, flag="x")
    assert [query.endswith("LIMIT 0") for query in site.home.sent] == [True, False]

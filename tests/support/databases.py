"""Real servers on loopback, each started once a run, in a time zone that is not UTC."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "correct-horse-battery"
SERVERS = Path(os.environ.get("LIFTWISE_SERVERS", Path(__file__).parents[2] / "build" / "servers"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _server_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    assert found[-1], "install PostgreSQL: initdb was not found"
    return Path(found[-1]).parent


@pytest.fixture(scope="session")
def postgres_url():
    """The URL, with its password, of an empty database whose time zone is not UTC."""
    programs, port = _server_programs(), free_port()
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory(prefix="liftwise-postgres-") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, user)

        def run(program, *arguments):
            subprocess.run([programs / program, "-D", "data", *arguments], cwd=folder, user=user, check=True)

        run(
            "initdb",
            "-U",
            "analyst",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--locale=C.UTF-8",
            "-N",
        )
        settings = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off -c timezone=America/Los_Angeles"
        run("pg_ctl", "-w", "-l", "log", "-o", settings, "start")
        try:
            yield f"postgresql://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


@pytest.fixture
def postgres(postgres_url):
    """A connection in autocommit mode, for setting tables up."""
    import psycopg

    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A `local[2]` session whose time zone is not UTC."""
    from pyspark.sql import SparkSession

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    session = (
        SparkSession.builder.master("local[2]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.session.timeZone", "America/Los_Angeles")
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .config("spark.plugins", "org.apache.spark.sql.connect.SparkConnectPlugin")
        .config("spark.connect.grpc.binding.address", "127.0.0.1")
        .config("spark.connect.grpc.binding.port", free_port())
        .getOrCreate()
    )
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def spark_connect_url(spark):
    return f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"


@contextmanager
def _serving(command, folder, is_ready):
    assert Path(command[0]).exists(), f"{command[0]} is missing: run `make servers`"
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 240
            while not _succeeds(is_ready):
                assert server.poll() is None, (folder / "log").read_text()[-3000:]
                assert time.monotonic() < deadline
                time.sleep(0.3)
            yield
        finally:
            server.kill()


def _succeeds(attempt):
    try:
        attempt()
    except Exception:
        return False
    return True


def mysql_connection(url, **options):
    import pymysql

    port = int(url.rpartition(":")[2].partition("/")[0])
    return pymysql.connect(
        host="127.0.0.1", port=port, user="analyst", password=PASSWORD, database="shop", **options
    )


@pytest.fixture(scope="session")
def mysql_url(tmp_path_factory):
    """With the default collation, which ignores case, and with no named time zones."""
    folder, port = tmp_path_factory.mktemp("mysql"), free_port()
    (folder / "start.sql").write_text(
        f"CREATE DATABASE shop;\nCREATE USER analyst IDENTIFIED BY '{PASSWORD}';\n"
        "GRANT ALL ON *.* TO analyst;\n"
    )
    command = [SERVERS / "mysql" / "bin" / "mysqld", "--no-defaults", f"--datadir={folder / 'data'}"]
    command += ["--user=root"] if os.geteuid() == 0 else []
    assert command[0].exists(), "MySQL is missing: run `make servers`"
    subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
    command += [
        f"--port={port}",
        "--bind-address=127.0.0.1",
        "--socket=socket",
        "--mysqlx=OFF",
        "--skip-log-bin",
    ]
    command += [f"--init-file={folder / 'start.sql'}", "--default-time-zone=-08:00"]
    url = f"mysql://analyst:{PASSWORD}@127.0.0.1:{port}/shop"
    with _serving(command, folder, lambda: mysql_connection(url).close()):
        yield url


def trino_connection(url):
    import trino

    port = int(url.rpartition(":")[2].partition("/")[0])
    session = {"catalog": "memory", "schema": "default", "timezone": "America/Los_Angeles"}
    return trino.dbapi.connect("127.0.0.1", port, "analyst", max_attempts=1, **session)


@pytest.fixture(scope="session")
def trino_url(tmp_path_factory):
    """One node, with only the connector that keeps tables in memory."""
    folder, port = tmp_path_factory.mktemp("trino"), free_port()
    home = SERVERS / "trino" / "opt" / "trino-server"
    for each in ("plugin", "etc/catalog"):
        (folder / each).mkdir(parents=True)
    (folder / "plugin" / "memory").symlink_to(home / "plugin" / "memory")
    (folder / "etc/catalog/memory.properties").write_text("connector.name=memory")
    (folder / "etc/config.properties").write_text(
        f"http-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\nhttp-server.log.enabled=false"
    )
    settings = ["config=etc/config.properties", "node.environment=test", "plugin.dir=plugin"]
    settings += [
        "node.bind-ip=127.0.0.1",
        "node.internal-address=127.0.0.1",
        "jdk.attach.allowAttachSelf=true",
    ]
    command = [
        SERVERS / "trino" / "lib" / "jvm" / "bin" / "java",
        "-Xmx3G",
        "-XX:+UseG1GC",
        "-XX:TieredStopAtLevel=1",
        "-XX:ReservedCodeCacheSize=512m",
    ]
    command += [
        *(f"-D{setting}" for setting in settings),
        "-cp",
        home / "lib" / "*",
        "io.trino.server.TrinoServer",
    ]
    url = f"trino://analyst@127.0.0.1:{port}/memory/default"
    ready = "CREATE TABLE IF NOT EXISTS ready AS SELECT 1 AS x"
    with _serving(command, folder, lambda: trino_connection(url).cursor().execute(ready).fetchall()):
        yield url


@pytest.fixture(scope="session")
def clickhouse_path(tmp_path_factory):
    return tmp_path_factory.mktemp("clickhouse")


@pytest.fixture(scope="session")
def clickhouse(clickhouse_path):
    """ClickHouse's own engine, in this process."""
    from chdb import dbapi

    connection = dbapi.connect(str(clickhouse_path))
    connection.cursor().execute("SET session_timezone = 'America/Los_Angeles'")
    yield connection
    connection.close()

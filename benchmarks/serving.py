"""The web server: what HTTP adds to each call, its memory, and what a large upload costs others."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import duckdb
import httpx
from harness import LIFTWISE, fresh_rng, heading, report

import liftwise as lw

REQUESTS = 10_000
RULE = {"threshold": 0.95, "tolerance": 0.0005, "horizon": 100_000}
STAKES = {"traffic": 12_000_000, "value": 28, "currency": "£", "daily_units": 20_000, "weekly_cost": 500}
FIELDS = {"arm": "variant", "metrics": '[{"kind": "binary", "column": "bought"}]'}
EMPTY_SERVER = """
import socket, uvicorn
from fastapi import FastAPI, Response

app = FastAPI()
app.post("/")(lambda: Response())
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print("http://%s:%d" % listener.getsockname(), flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
"""
UPLOADER = """
import httpx, json, sys
with open(sys.argv[2], "rb") as file:
    site = httpx.Client(timeout=600, trust_env=False)
    site.post(sys.argv[1], files={"source": file}, data=json.loads(sys.argv[3])).raise_for_status()
"""


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://(\S+)", process.stdout.readline())[1], process.pid
        finally:
            process.terminate()


def ask(connection, path, body=None):
    connection.request("GET" if body is None else "POST", path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, answer


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*works, runs):
    """Taken in turn, so that a busy moment falls on all alike."""
    times = [[timed(work) for work in works] for _ in range(runs + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def comparison(rng):
    units = rng.integers(20_000, 20_200, 3)
    totals = {"conversions": rng.binomial(units, 0.05).tolist(), "units": units.tolist()}
    return {"totals": totals, "arms": ["control", "b", "c"], "rule": RULE, "stakes": STAKES}


def write_rows(path, count, rng):
    duckdb.sql(f"SELECT setseed({rng.random()})")
    duckdb.sql(
        f"""COPY (SELECT i AS user_id, IF(i % 2 = 0, 'control', 'b') AS variant,
        (random() < 0.05)::INT AS bought, round(100 * random(), 2) AS minutes
        FROM range({count}) t(i)) TO '{path}'"""
    )
    return f"{count:,} rows ({path.stat().st_size / 1e6:.0f} MB of CSV)"


def calls(connection, empty, rng):
    body = comparison(rng)

    def compare():
        totals, rule, stakes = lw.BinaryTotals(**body["totals"]), lw.Rule(**RULE), lw.Stakes(**STAKES)
        return lw.compare(totals, body["arms"], rule=rule, stakes=stakes).to_json()

    def plan():
        return lw.plan(0.04, lift=0.05).to_json()

    for name, sent, call in ("compare", body, compare), ("plan", {"baseline": 0.04, "lift": 0.05}, plan):
        post = partial(ask, connection, f"/api/{name}", json.dumps(sent).encode())
        ours, nothing, library = medians(post, partial(ask, empty, "/", b""), call, runs=300)
        notes = f"empty endpoint {1e3 * nothing:.2f} ms, library call {1e3 * library:.2f} ms"
        against = "5 empty endpoints + the library call"
        report(f"POST /api/{name}", ours, against, 5 * nothing + library, within=1, notes=notes)


def memory(connection, pid, rng):
    sizes = []
    for count in (500, REQUESTS // 2, REQUESTS // 2):
        for _ in range(count):
            ask(connection, "/api/compare", json.dumps(comparison(rng)).encode())
        sizes.append(f"{resident_mb(pid):.1f}")
    print(
        f"\nResident memory after 0, {REQUESTS // 2:,} and {REQUESTS:,} comparisons: {', '.join(sizes)} MB."
    )


def uploads(address, path, rng):
    def post():
        with path.open("rb") as file:
            site.post("/api/analyze", files={"source": file}, data=FIELDS).raise_for_status()

    def analyze():
        return lw.analyze(path, arm="variant", metrics=[lw.Binary("bought")]).to_json()

    with httpx.Client(base_url=f"http://{address}", timeout=600, trust_env=False) as site:
        for count, runs in (50_000, 9), (10_000_000, 2):
            size = write_rows(path, count, rng)
            ours, library = medians(post, analyze, runs=runs)
            report(f"POST /api/analyze, {size}", ours, "the library call", library)

    calculator = partial(ask, HTTPConnection(address), "/")
    (idle,) = medians(calculator, runs=30)
    command = [sys.executable, "-c", UPLOADER, f"http://{address}/api/analyze", path, json.dumps(FIELDS)]
    times = []
    with subprocess.Popen(command) as uploader:
        while uploader.poll() is None:
            times.append(timed(calculator))
    assert uploader.returncode == 0
    notes = f"slowest of {len(times)}: {1e3 * max(times):.0f} ms"
    report(
        "the calculator's page, during that upload", statistics.median(times), "when idle", idle, notes=notes
    )


def main():
    rng = fresh_rng()
    heading("Over HTTP (medians)")
    with running(LIFTWISE, "serve", "--port", "0") as (address, pid), tempfile.TemporaryDirectory() as folder:
        with running(sys.executable, "-c", EMPTY_SERVER) as (empty, _):
            calls(HTTPConnection(address), HTTPConnection(empty), rng)
        uploads(address, Path(folder) / "rows.csv", rng)
    with running(LIFTWISE, "serve", "--port", "0") as (address, pid):
        memory(HTTPConnection(address), pid, rng)


if __name__ == "__main__":
    main()

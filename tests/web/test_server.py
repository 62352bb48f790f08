"""The real command, and its limits."""

import asyncio
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from support.pages import Page
from support.web import eventually, server, users_csv

from liftwise.cli import main
from liftwise.web import limits
from liftwise.web.app import create_app

FIELDS = {"arm": "variant", "metrics": '[{"kind": "binary", "column": "purchased"}]'}
FILES = {"source": ("users.csv", users_csv())}
OPENING = b'--x\r\nContent-Disposition: form-data; name="source"; filename="a.csv"\r\n\r\n'


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def site(scratch):
    with (
        server(scratch=scratch) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=30) as site,
    ):
        yield site


def begin_upload(site, length):
    connection = socket.create_connection((site.base_url.host, site.base_url.port), timeout=30)
    head = (
        "POST /api/analyze HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=x\r\n"
    )
    connection.sendall(f"{head}Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n".encode())
    return connection


def test_it_listens_on_loopback_and_refuses_foreign_hosts(site):
    assert site.base_url.host == "127.0.0.1"
    expected = {"localhost:1": 200, "[::1]:1": 200, "example.test": 400, "localhost.example.test": 400}
    assert {host: site.get("/api", headers={"Host": host}).status_code for host in expected} == expected


def test_another_sites_page_cannot_post(site):
    assert site.post("/upload", files=FILES, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


@pytest.mark.parametrize("path", ["/", "/plan", "/upload", "/api", "/docs"])
def test_pages_load_nothing_from_elsewhere(site, path):
    response = site.get(path)
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    links = [value for name, value in Page(response.text).attributes if name in ("src", "href", "action")]
    assert all(link.startswith(("/", "#")) and not link.startswith("//") for link in links)
    assert all(site.get(link).status_code == 200 for link in links if link.startswith("/static"))


def test_a_large_upload_is_refused_before_it_is_sent(site):
    with begin_upload(site, limits.MAX_UPLOAD_BYTES + 1) as connection, connection.makefile("rb") as answer:
        assert b"413" in answer.readline()
        assert any(b"limit of 500 MB" in line for line in answer)


def test_a_large_request_is_refused_even_if_it_hides_its_length(site):
    response = site.post("/api/compare", content=(b" " * 100_000 for _ in range(11)))
    assert response.status_code == 413
    assert "limit of 1 MB" in response.json()["detail"]


def test_past_the_limit_analyses_are_refused_and_abandoned_ones_leave_nothing(site, scratch):
    def analyze():
        return site.post("/api/analyze", files=FILES, data=FIELDS)

    with ExitStack() as uploads:
        for _ in range(limits.MAX_ANALYSES + limits.MAX_WAITING):
            connection = uploads.enter_context(begin_upload(site, 9_000_000))
            assert b"100 Continue" in connection.recv(100)
            connection.sendall(OPENING + b"1,2\n" * 500_000)
        assert analyze().status_code == 429
        assert "Retry-After" in analyze().headers
        assert "lw-banner" in site.get("/").text
    eventually(lambda: analyze().status_code == 200)
    assert list(scratch.iterdir()) == []


def test_a_stalled_upload_loses_its_place(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SILENCE", 0.05)

    async def stalling():
        yield OPENING
        await asyncio.sleep(30)

    async def post():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app())) as site:
            headers = {"Content-Type": "multipart/form-data; boundary=x"}
            return await site.post("http://localhost/upload", content=stalling(), headers=headers)

    assert asyncio.run(post()).status_code == 408


@pytest.mark.slow
def test_analyses_wait_their_turn(site):
    def analyze(_):
        return site.post("/api/analyze", files=FILES, data=FIELDS).status_code

    with ThreadPoolExecutor(limits.MAX_ANALYSES + 1) as threads:
        assert set(threads.map(analyze, range(limits.MAX_ANALYSES + 1))) == {200}


def test_bad_arguments_are_explained(site, tmp_path, capsys):
    for words, says in [
        (["--port", site.base_url.port], "already in use"),
        (["--port", 70000], "65535"),
        ([tmp_path / "gone"], "there is no folder"),
    ]:
        assert main(["serve", *map(str, words)]) == 2
        assert says in capsys.readouterr().err


@pytest.mark.slow
def test_generated_requests_find_no_server_error(site, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        str(site.base_url.join("/openapi.json")),
    ]
    command += ["--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"]
    command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "150", "--seed", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout[-6000:]
    assert re.search(r"Tested: 3\b", done.stdout)

"""A served project: listed from its store, with no query."""

import csv
import io

import httpx
import pytest
from support.commands import run
from support.databases import PASSWORD
from support.pages import Page
from support.web import client, eventually, figures, server, users_csv

import liftwise as lw

PROJECT = """format = 1
[exposures]
source = "{source}"
unit = "user_id"
arm = "variant"
time = "day"
[metrics.bought]
kind = "binary"
column = "purchased"
"""
VERSION = "[[versions]]\nstart = {}\nsplit = {{ control = 1, b = 1 }}\n"


def write_project(folder, source, more=""):
    (folder / "liftwise.toml").write_text(PROJECT.format(source=source) + more)
    (folder / "web").mkdir()
    versions = VERSION.format("2026-03-01") + VERSION.format("2999-01-01")
    (folder / "web" / "checkout.toml").write_text(
        f'format = 1\nname = "checkout"\nmetrics = ["bought"]\n{versions}'
    )


def text(site, path):
    return Page(site.get(path).text).text


def test_a_project_is_shown_as_it_was_last_refreshed(tmp_path):
    (tmp_path / "users.csv").write_text(users_csv())
    write_project(tmp_path, "users.csv")
    site, project, file = client(tmp_path), lw.Project.load(tmp_path), tmp_path / "web" / "checkout.toml"
    assert "never been refreshed" in text(site, "/experiments")
    assert "no result yet" in text(site, "/experiments/web/checkout")
    assert not (tmp_path / "liftwise.sqlite").exists()

    verdict, _ = figures("analyze", file, "--version", "1")
    refreshed = project.refresh().at
    (tmp_path / "users.csv").unlink()  # so that no query could be run
    listed = text(site, "/experiments")
    for part in (verdict["reason"], f"Last refreshed on {refreshed:%Y-%m-%d %H:%M} UTC", "2 is planned"):
        assert part in listed
    assert verdict["reason"] in text(site, "/experiments/web/checkout?download=1")
    assert "no file named 'users.csv'" in text(site, "/experiments/web/checkout?version=now")

    file.write_text(file.read_text() + "[rule]\nthreshold = 0.99\n")
    assert "definition has changed" in text(site, "/experiments")
    project.refresh()
    for path in ("/experiments", "/experiments/web/checkout"):
        shown = text(site, path)
        assert ("'users.csv'" in shown, "Ship b" in shown, tmp_path.name in shown) == (True, True, False)


def test_a_cure_in_a_project_is_a_key_on_its_pages_and_on_the_command_line(tmp_path):
    (tmp_path / "users.csv").write_bytes(users_csv().replace("UK", "Éire").encode("cp1252"))
    write_project(tmp_path, "users.csv")
    cure = """“encoding = "cp1252"” in its source's read"""
    for command in (f"refresh {tmp_path}", f"analyze {tmp_path}/web/checkout.toml --version 1"):
        assert cure in " ".join("".join(run(command)[1:]).split())
    for path in ("/experiments", "/experiments/web/checkout"):
        assert cure in text(client(tmp_path), path)

    (tmp_path / "users.csv").write_text(users_csv(600))
    lw.Project.load(tmp_path).refresh()
    assert "“final = true” under [rule]" in text(client(tmp_path), "/experiments/web/checkout")
    assert "Use --keep-control." in run(f"decide {tmp_path}/web/checkout.toml --ship control")[2]


def test_a_fault_in_the_projects_own_file_is_told(tmp_path):
    (tmp_path / "liftwise.toml").write_text("format = [")
    response = client(tmp_path).get("/experiments")
    assert (response.status_code, "liftwise.toml: this is not valid TOML" in response.text) == (422, True)


@pytest.mark.postgres
def test_a_project_on_postgres_is_listed_without_a_connection(postgres, postgres_url, tmp_path, monkeypatch):
    def sessions():
        postgres.execute("SELECT pg_stat_clear_snapshot()")
        return postgres.execute("SELECT sum(sessions) FROM pg_stat_database").fetchone()[0]

    rows = [
        (row["user_id"], row["variant"], row["day"], row["purchased"])
        for row in csv.DictReader(io.StringIO(users_csv()))
    ]
    postgres.execute("CREATE TABLE served (user_id int, variant text, day date, purchased int)")
    postgres.cursor().executemany("INSERT INTO served VALUES (%s, %s, %s, %s)", rows)
    bought = sum(row[1] == "b" and row[3] == "1" for row in rows)
    monkeypatch.setenv("SHOP_URL", postgres_url)
    write_project(tmp_path, "served", '[connection]\nurl_env = "SHOP_URL"\n')
    lw.Project.load(tmp_path).refresh()
    postgres.execute("UPDATE served SET purchased = 0 WHERE variant = 'b'")
    with (
        server(tmp_path, scratch=tmp_path) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as site,
    ):
        before = sessions()
        assert "Ship b" in text(site, "/experiments")
        assert f"b 1,500 {bought} " in text(site, "/experiments/web/checkout")
        assert sessions() == before
        assert "b 1,500 0 " in text(site, "/experiments/web/checkout?version=now")
        eventually(lambda: sessions() > before)
        postgres.execute("DROP TABLE served")
        gone = text(site, "/experiments/web/checkout?version=1")
        assert ("served" in gone, PASSWORD in gone) == (True, False)

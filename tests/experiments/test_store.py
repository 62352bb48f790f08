"""The store under kills, a full disk, and company."""

import multiprocessing
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support.commands import run
from support.projects import experiment, logs, refreshed, write

import liftwise as lw
from liftwise.cli import main
from liftwise.experiments import store

SAMPLE = Path(__file__).with_name("samples") / "store-format-1.sqlite"


@pytest.fixture
def shop(tmp_path):
    return write(
        tmp_path, logs({"win": 1, "flat": 0}, units=1_000), win=experiment("win"), flat=experiment("flat")
    )


def test_the_format_1_sample_opens_whole(shop):
    """It holds two refreshes of this project, and then the decision below."""
    shutil.copy(SAMPLE, shop / store.NAME)
    write(shop, win=experiment("win", more='[decision]\nat = 2026-03-15T09:00:00Z\nship = "b"\n'))
    project = lw.Project.load(shop)
    flat, win = project.entries()
    assert (win.result.record["verdict"]["arm"], win.is_outdated, flat.is_outdated) == ("b", False, False)
    assert [
        sum(arm["units"] for arm in each.record["metrics"][0]["arms"]) for each in project.history("flat")
    ][-1] == 1_000
    summary = project.summary()
    assert summary.forecast == pytest.approx(win.result.record["metrics"][0]["arms"][1]["forecast"], rel=0.05)
    assert "<svg" in summary.to_html()
    assert refreshed(shop)["changes"] == []
    assert len(project.history("flat")) == 3


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 2", "Upgrade liftwise"),
        ("CREATE TABLE mine (x)", "another program's"),
        (None, "move it away"),
    ],
)
def test_a_store_that_cannot_be_used_is_left_as_it_is(shop, statement, message):
    path = shop / store.NAME
    if statement:
        with closing(sqlite3.connect(path)) as db:
            db.execute(statement)
    else:
        path.write_text("not a database " * 100)
    before = path.read_bytes()
    status, _, err = run(f"refresh {shop}")
    assert (status, message in err, path.read_bytes()) == (2, True, before)


def test_a_full_disk_loses_nothing(shop):
    refreshed(shop)
    before = lw.Project.load(shop).history("win")
    write(shop, **{f"n{n}": experiment(f"n{n}", more="[exposures]\ntest = ''\n") for n in range(2)})
    limit = (shop / store.NAME).stat().st_size
    code = f"import resource as r, sys; r.setrlimit(r.RLIMIT_FSIZE, ({limit},) * 2)"
    code += "; from liftwise.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-B", "-c", code, "refresh", shop], capture_output=True, text=True)
    assert (done.returncode, "What it held before is safe" in done.stderr) == (2, True)
    assert lw.Project.load(shop).history("win") == before


def test_refreshes_at_once_tell_a_change_once_and_a_reader_sees_only_whole_ones(shop):
    project = lw.Project.load(shop)
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(project.refresh, as_of="2026-03-14") for _ in range(3)]
        while not all(each.done() for each in runs):
            assert len({entry.result and entry.result.at for entry in project.entries()}) == 1
            time.sleep(0.02)
    assert [(change.test, change.kind) for each in runs for change in each.result().changes] == [
        ("win", "verdict")
    ]
    assert project.entries()[1].result.at == max(each.result().at for each in runs)


@pytest.mark.slow
def test_history_survives_100_kills(shop, tmp_path_factory, monkeypatch):
    """Half come at any moment of a refresh, and half while it is writing."""
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("left-behind")))
    context, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(
        ["liftwise.cli.refresh", "liftwise.api.projects.refresh", "liftwise.sources.backends.duckdb"]
    )
    project, journal = lw.Project.load(shop), shop / f"{store.NAME}-journal"

    def started():
        child = context.Process(target=main, args=(["refresh", str(shop), "--markdown"],))
        child.start()
        return child

    for _ in range(2):
        child, began = started(), time.monotonic()
        child.join()
    length, history, kills, mid_write = time.monotonic() - began, project.history("win"), 0, 0
    while kills < 100:
        journal.unlink(missing_ok=True)  # an empty one, which SQLite has no need to clear
        child = started()
        while kills % 2 and child.is_alive() and not journal.exists():
            time.sleep(0.0002)
        time.sleep(rng.uniform(0, 0.005 if kills % 2 else length))
        child.kill()
        child.join()
        kills, mid_write = kills + (child.exitcode == -9), mid_write + journal.exists()
        after = project.history("win")
        assert after[: len(history)] == history
        assert len(after) == len(project.history("flat")) <= len(history) + 1
        assert project.entries()[1].result.at == after[-1].at == project.last_refresh().at
        history = after
    with closing(sqlite3.connect(shop / store.NAME)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    print(f"{kills} kills, {mid_write} in the middle of a write")
    assert mid_write >= 10
    assert not project.refresh().errors

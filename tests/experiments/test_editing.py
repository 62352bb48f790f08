import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.experiments import CHECKOUT, EVEN, HEAD, TABLES, experiment, march, write

import liftwise as lw
from liftwise.cli import main

RULE = "\n# Agreed with finance\n[rule]\nthreshold = 0.9   # not 0.95\n"


def notes(path):
    return [version.note for version in lw.Experiment.load(path).versions]


@pytest.mark.parametrize(
    "text",
    [CHECKOUT, CHECKOUT + RULE, CHECKOUT + "# no final newline", "\ufeff" + CHECKOUT.replace("\n", "\r\n")],
)
def test_changes_only_add_to_the_end_of_the_users_text(tmp_path, text):
    path = write(tmp_path, text)
    loaded = lw.Experiment.load(path)
    loaded.add_phase({"control": 20, "b": 80}, start=march(3))
    loaded.revise({"control": 33.5, "b": 66.5}, note="Wider", start=march(8, 9))
    after = path.read_bytes().decode()
    assert after.startswith(text)
    assert after.count("\r\n") in (0, after.count("\n"))
    assert after.splitlines()[-5:] == [
        "",
        "[[versions]]",
        "start = 2026-03-08T09:00:00Z",
        "split = { control = 33.5, b = 66.5 }",
        'note = "Wider"',
    ]
    assert loaded.versions == lw.Experiment.load(path).versions
    assert loaded.versions[0].phases == (lw.Phase({"control": 20, "b": 80}, start=march(3)),)
    assert os.listdir(tmp_path) == ["checkout.toml"]  # noqa: PTH208


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "versions = [\n  { split = { control = 1, b = 1 } },  # launch\n]\n" + TABLES,
        CHECKOUT + "phases = []  # launch\n" + RULE,
    ],
)
def test_lists_written_inline_are_extended_in_place(tmp_path, text):
    path = write(tmp_path, text)
    loaded = lw.Experiment.load(path)
    loaded.add_phase(EVEN, start=march(2))
    loaded.add_phase(EVEN, start=march(3), note="Two\nlines")
    loaded.revise(note="Next")
    assert [len(version.phases) for version in lw.Experiment.load(path).versions] == [2, 0]
    assert "# launch" in path.read_text()
    assert TABLES in path.read_text()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.text(min_size=1), st.text(min_size=1).filter(lambda arm: arm == arm.strip()))
def test_any_text_comes_back_as_written(tmp_path, note, arm):
    lw.Experiment.load(write(tmp_path)).revise({"control": 1, arm: 1e-7}, content={arm: note}, note=note)
    version = lw.Experiment.load(tmp_path / "checkout.toml").versions[1]
    assert (version.note, version.content, version.split[arm]) == (note, {arm: note}, 1e-7)


def test_the_mode_and_a_symlink_are_kept(tmp_path):
    path = write(tmp_path)
    path.chmod(0o640)
    link = tmp_path / "link.toml"
    link.symlink_to(path.name)
    lw.Experiment.load(link).revise(note="Through the link")
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert notes(path) == ["", "Through the link"]


def test_a_revision_takes_effect_at_once_and_carries_the_rest_forward():
    opening = lw.Version({"control": 90, "b": 10}, phases=[lw.Phase(EVEN, start=march(8))])
    running = experiment(opening, ids={"session": "session_id"})
    before = datetime.now(UTC)
    assert before <= running.revise(stickiness="session").start <= datetime.now(UTC)
    latest = running.revise(content={"b": "Green"})
    assert (latest.split, latest.stickiness, latest.phases) == (opening.split, "session", ())
    assert (running.assign(range(99)) == running.assign(range(99), version=3)).all()
    assert (running.assign(range(99)) != running.assign(range(99), version=2)).any()


def test_the_control_changes_only_when_asked():
    running = experiment(lw.Version(EVEN))
    assert running.revise({"b": 70, "control": 30}).arms == ("control", "b")
    assert running.revise(["c", "b", "control"]).split == {"control": 1, "c": 1, "b": 1}
    assert running.revise(control="b").arms == ("b", "control", "c")


def test_a_new_version_cuts_off_planned_phases():
    running = experiment(lw.Version(EVEN, phases=[lw.Phase(EVEN, start=march(day)) for day in (2, 9)]))
    running.revise({"control": 1, "b": 0}, start=march(5))
    assert running.study(1).scope.phases == (march(2),)
    assert set(running.assign(range(50), march(10))) == {"control"}


def test_a_stale_object_builds_on_the_file_as_it_now_is(tmp_path):
    path = write(tmp_path)
    stale = lw.Experiment.load(path)
    lw.Experiment.load(path).revise(["control", "b", "c"], note="Theirs")
    with pytest.raises(lw.InputError, match="revised since"):
        stale.add_phase(EVEN)
    assert stale.revise(note="Mine").arms == ("control", "b", "c")
    assert notes(path) == ["", "Theirs", "Mine"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "say what changed"),
        (["--split", "control=0,b=0"], "shares are all 0"),
        (["--split", "50,50"], "name each arm"),
        (["--split", "control=1"], "two arms"),
        (["--arms", "a,a"], "named twice"),
        (["--arms", "a,b", "--split", "a=1,b=1"], "not both"),
        (["--control", "z"], 'the control is "z"'),
        (["--content", "green"], "ARM=TEXT"),
        (["--content", "z=green"], "the content must be"),
        (["--stickiness", "session"], "[ids]"),
        (["--note", "\udcff"], "Unicode"),
        (["--note", "x", "--start", "2026-02-01"], "versions[2].start"),
        (["--note", "x", "--start", "tomorrow"], "not a date"),
    ],
)
def test_a_bad_revision_changes_nothing(tmp_path, capsys, options, message):
    path = write(tmp_path)
    assert main(["revise", str(path), *options]) == 2
    assert message in capsys.readouterr().err
    assert path.read_text() == CHECKOUT
    assert list(tmp_path.iterdir()) == [path]


def test_revise_and_history_on_the_command_line(tmp_path, capsys):
    path = str(write(tmp_path))
    options = [
        "--split",
        "control=80,b=20",
        "--content",
        "b=a=b",
        "--note",
        "[bold]",
        "--start",
        "2026-03-08",
    ]
    assert main(["revise", path, *options]) == 0
    assert "version 2" in capsys.readouterr().out
    main(["history", path])
    assert "[bold]" in capsys.readouterr().out
    main(["history", path, "--json"])
    first, second = json.loads(capsys.readouterr().out)["versions"]
    assert (first["end"], first["current"]) == ("2026-03-08T00:00:00Z", False)
    assert (second["split"], second["content"]) == ({"control": 80, "b": 20}, {"b": "a=b"})


WRITER = """
import os, resource, signal, sys
import liftwise as lw
path, name, count = sys.argv[1:]
experiment = lw.Experiment.load(path)
print(flush=True)
exec(sys.stdin.readline())
for n in range(int(count)):
    experiment.revise(note=f"{name}-{n}")
    print(f"{name}-{n}", flush=True)
"""


def writers(path, names, count, prelude=""):
    """Real processes, which start revising together once all have loaded the file."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    started = [
        subprocess.Popen([sys.executable, "-c", WRITER, path, name, str(count)], **pipes) for name in names
    ]
    for process in started:
        process.stdout.readline()
    for process in started:
        print(prelude, file=process.stdin, flush=True)
    return started


def test_writers_at_once_lose_nothing(tmp_path):
    path = write(tmp_path)
    for process in writers(path, "abc", 15):
        assert process.communicate()[1] == ""
    assert sorted(notes(path)[1:]) == sorted(f"{name}-{n}" for name in "abc" for n in range(15))


@pytest.mark.parametrize(
    ("prelude", "complaint"),
    [
        ("os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)", ""),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", "cannot change"),
    ],
    ids=["killed", "out of space"],
)
def test_a_write_that_is_cut_short_leaves_the_file_whole_and_unlocked(tmp_path, prelude, complaint):
    path = write(tmp_path)
    (process,) = writers(path, "a", 1, prelude)
    assert complaint in process.communicate()[1]
    assert process.returncode != 0
    assert path.read_text() == CHECKOUT
    lw.Experiment.load(path).revise(note="After")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_writers_killed_at_any_moment_lose_nothing_that_they_finished(tmp_path):
    for turn in range(12):
        path = write(tmp_path)
        started = writers(path, "ab", 400)
        time.sleep(0.02 + turn * 0.013)
        for process in started:
            process.kill()
        finished = [note for process in started for note in process.communicate()[0].split()]
        assert set(finished) <= set(notes(path))
        assert path.read_text().startswith(CHECKOUT)

"""A full disk or a signal leaves no fragment, no copy of the data and no traceback."""

import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

import liftwise as lw
from liftwise.core.files import write_file

LIFTWISE = [sys.executable, "-m", "liftwise"]
WRITER = """
import os, resource, sys
from liftwise.core.files import write_file
{}
write_file(sys.argv[1], "x" * 999)
"""


def write_in_a_process(path, prelude="pass", **options):
    command = [sys.executable, "-c", WRITER.format(prelude), path]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("old", [None, "good"])
def test_a_full_disk_leaves_things_as_they_were(tmp_path, old):
    if old:
        (tmp_path / "report").write_text(old)
    done = write_in_a_process(tmp_path / "report", "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    assert "cannot write" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ([old] if old else [])


def test_a_kill_leaves_the_old_file(tmp_path):
    (tmp_path / "report").write_text("good")
    done = write_in_a_process(tmp_path / "report", "os.fsync = lambda _: os.kill(os.getpid(), 9)")
    assert (done.returncode, (tmp_path / "report").read_text()) == (-9, "good")


def test_a_report_is_replaced_behind_its_symlink_with_its_mode(tmp_path):
    report, link = tmp_path / "report.html", tmp_path / "link.html"
    report.write_text("old")
    report.chmod(0o640)
    link.symlink_to(report)
    with report.open() as reader:
        page = lw.compare(lw.BinaryTotals([10, 12], [100, 100])).to_html(link)
        assert reader.read() == "old"
    assert (link.is_symlink(), report.read_text(), stat.S_IMODE(report.stat().st_mode)) == (True, page, 0o640)


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    write_file(tmp_path / "ours", "")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_standard_output_is_written_to_even_where_it_is_a_file(tmp_path):
    assert write_in_a_process("/dev/stdout", stdout=subprocess.PIPE).stdout == "x" * 999
    with (tmp_path / "log").open("a+") as log:
        print("before", file=log, flush=True)
        write_in_a_process("/dev/stdout", stdout=log)
        log.seek(0)
        assert log.read() == "before\n" + "x" * 999


def test_output_that_does_not_fit_gets_a_message():
    with Path("/dev/full").open("w") as full:
        command = [*LIFTWISE, "compare", "10/100", "12/100", "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        2,
        "liftwise: cannot write the output: No space left on device.\n",
    )


def test_sigterm_removes_the_copy_of_the_data(tmp_path):
    command = [*LIFTWISE, "analyze", "-", "--arm", "arm", "--binary", "won"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        while not list(tmp_path.glob("*/copy-*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())

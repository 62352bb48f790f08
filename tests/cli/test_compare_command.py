"""`liftwise compare`, and what every command shares."""

import csv
import os
import pty
import subprocess
import sys

import pytest
from support.commands import record, run

import liftwise as lw
from liftwise.cli import COMMANDS, compare
from liftwise.cli.options import RuleOptions, StakesOptions, rule_of, stakes_of
from liftwise.core import grammar

TWO_ARMS = "compare control=400/10000 b=560/10000"
RATIO = "numerator:{},numerator_sd:21,denominator:0.09,denominator_sd:0.35,units:4717,correlation:0.9"


@pytest.mark.parametrize(
    ("typed", "totals"),
    [
        ("A=381/4,717 B=328/4733", lw.BinaryTotals([381, 328], [4717, 4733])),
        ("381/4717 conversions:328,units:4733", lw.BinaryTotals([381, 328], [4717, 4733])),
        (
            "mean:52.1,sd:19,units:400 'units:410, SD:20, mean:-3e1'",
            lw.NumericTotals([52.1, -30], [19, 20], [400, 410]),
        ),
        (
            "revenue:13,908.33,buyers:122,units:21,306 revenue:30311.69,buyers:267,units:21307",
            lw.RevenueTotals([13908.33, 30311.69], [122, 267], [21306, 21307]),
        ),
        (
            f"{RATIO.format(4.1)} {RATIO.format(4.4)}",
            lw.RatioTotals(
                lw.NumericTotals([4.1, 4.4], 21, 4717), lw.NumericTotals([0.09] * 2, 0.35, 4717), 0.9
            ),
        ),
    ],
)
def test_every_kind_of_typed_totals(typed, totals):
    assert record(f"compare {typed}") == lw.compare(totals).records()[0]


def test_every_option_reaches_the_library():
    typed = record(
        "compare x=400/9000 y=50/1000 --control y --split x=90,y=10 --lower-is-better --level 0.8 "
        "--prior x=beta:4,96 --horizon 20,000 --threshold 0.9 --money-tolerance 900 "
        "--traffic 1e6 --value 28 --currency £ --daily-units 500 --weekly-cost 100"
    )
    result = lw.compare(
        lw.BinaryTotals([400, 50], [9000, 1000]),
        ["x", "y"],
        control="y",
        split=[9, 1],
        lower_is_better=True,
        level=0.8,
        prior={"x": lw.BetaPrior(4, 96)},
        rule=lw.Rule(horizon=20_000, threshold=0.9, money_tolerance=900),
        stakes=lw.Stakes(1e6, 28, "£", daily_units=500, weekly_cost=100),
    )
    assert typed == result.records()[0]


@pytest.mark.parametrize(
    ("text", "split"),
    [
        ("ANY", "any"),
        ("90/10", [90, 10]),
        ("control=90%, b=10%", {"control": 90, "b": 10}),
        ("Hello, you=1,x=y=2", {"Hello, you": 1, "x=y": 2}),
    ],
)
def test_spellings_of_a_split(text, split):
    assert grammar.split(text) == split


def test_flags_are_laid_over_saved_terms():
    saved = lw.Rule(horizon=500, tolerance=0.1)
    assert rule_of(RuleOptions(money_tolerance="9"), saved) == lw.Rule(horizon=500, money_tolerance=9)
    assert stakes_of(StakesOptions(value="3"), lw.Stakes(100, 1, "£")) == lw.Stakes(100, 3, "£")


def test_each_output(tmp_path):
    assert run(TWO_ARMS)[1].startswith("Ship b\n")
    assert run(f"{TWO_ARMS} --markdown")[1].startswith("## Ship b\n")
    status, out, _ = run(f"{TWO_ARMS} --csv --html {tmp_path / 'report.html'}")
    assert (status, [row["arm"] for row in csv.DictReader(out.splitlines())]) == (0, ["control", "b"])
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_invalid_test_is_still_an_answer():
    assert record("compare control=400/9000 b=56/1000")["verdict"]["action"] == "invalid"


@pytest.mark.parametrize("name", ["[bold]", "=1+1", "{0}", "<script>", "$x$"])
def test_names_stay_text(name):
    status, out, _ = run(f"compare 'control=40/1000' '{name}=3/1000'")
    assert status == 0
    assert f'"{name}" are mostly prior' in " ".join(out.split())


def test_escape_codes_never_reach_the_terminal():
    assert "\x1b" not in run("compare a=1/9 '\x1b[2J=10/8'")[2] + run("compare a=1/9 '\x1b[2J=1/9'")[1]


def test_help_and_version():
    assert all(name in run("--help")[1] for name in COMMANDS)
    assert "control=mean:" in run("compare --help")[1]
    assert run("--version")[1].startswith("liftwise 0.")
    assert 'Did you mean "compare"' in run("compar")[2]


def test_ctrl_c_is_quiet(monkeypatch):
    def interrupt(words):
        raise KeyboardInterrupt

    monkeypatch.setattr(compare, "parse_totals", interrupt)
    assert run(TWO_ARMS) == (130, "", "liftwise: interrupted.\n")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "liftwise", *TWO_ARMS.split()], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_compare_loads_nothing_heavy_and_prints_in_any_encoding():
    command = [sys.executable, "-X", "importtime", "-m", "liftwise", *TWO_ARMS.split()]
    command += ["--traffic", "1e6", "--value", "1", "--currency", "₹"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "numpy" in loaded) == (0, True)
    assert not loaded & {"duckdb", "sqlglot", "matplotlib", "pydantic", "jinja2", "scipy.stats"}


def test_progress_shows_on_a_terminal_alone():
    script = "from liftwise.cli.output import *\nwith progress_bar('Reading') as at: at(None); at(0.5)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", script], stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"Reading" in shown.read(10_000)

"""Experiments analysed through their versions and phases."""

import csv
import json
import runpy
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support.databases import PASSWORD
from support.experiments import CHECKOUT, EVEN, HEAD, TABLES, experiment, march, traffic, write

import liftwise as lw
from liftwise.cli import main

EXPOSURES = """\
user_id,session_id,variant,seen_at
early,s0,b,2026-02-28T23:59:59Z
ann,s1,control,2026-03-01T00:00:00Z
bob,s2,b,2026-03-02T10:00:00Z
cat,s3,b,2026-03-07T23:00:00Z
ann,s4,b,2026-03-08T00:00:00Z
bob,s5,b,2026-03-09T10:00:00Z
bob,s6,b,2026-03-10T10:00:00Z
dan,s7,control,2026-03-09T10:00:00Z
eve,s8,control,2026-03-09T10:00:00Z
"""
EVENTS = """\
user_id,session_id,at,event,amount
early,s0,2026-03-02T00:00:00Z,purchase,1
ann,s1,2026-03-03T00:00:00Z,purchase,2
cat,s3,2026-03-08T00:00:00Z,purchase,4
bob,s2,2026-03-08T12:00:00Z,purchase,8
dan,s7,2026-03-09T11:00:00Z,purchase,16
"""
SECOND = "\n[[versions]]\nstart = 2026-03-08\nsplit = { control = 50, b = 50 }\n"


def load(folder, text):
    return lw.Experiment.load(write(folder, text, exposures=EXPOSURES, events=EVENTS))


def assert_counts(analysis, units, conversions):
    rate = analysis["purchase rate"]
    assert rate.units.tolist() == units
    assert rate.mean == pytest.approx((np.array(conversions) + 1) / (np.array(units) + 2))


def checks(analysis):
    return {check.name: check for check in analysis.checks}


def test_the_example_file_matches_a_plain_join(tmp_path, capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "generate.py")["generate"](tmp_path)
    exposures, events = (
        list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))
        for name in ("exposures", "events")
    )
    first = {row["user_id"]: row for row in sorted(exposures, key=lambda row: row["seen_at"], reverse=True)}
    purchases = [row for row in events if row["event"] == "purchase" and row["user_id"] in first]
    buyers = {row["user_id"] for row in purchases if row["at"] >= first[row["user_id"]]["seen_at"]}
    arms = [{user for user, row in first.items() if row["variant"] == arm} for arm in ("control", "b")]
    analysis = lw.Experiment.load(tmp_path / "checkout.toml").analyze()
    assert_counts(analysis, [len(arm) for arm in arms], [len(arm & buyers) for arm in arms])
    assert main(["analyze", str(tmp_path / "checkout.toml"), "--json"]) == 0
    (printed,) = json.loads(capsys.readouterr().out)["tests"]
    assert printed["metrics"][0] == json.loads(analysis.to_json())["tests"][0]["metrics"][0]


def test_each_version_has_its_own_exposures_and_events(tmp_path):
    revised = load(tmp_path, CHECKOUT + SECOND)
    assert_counts(revised.analyze(version=1), units=[1, 2], conversions=[1, 0])
    current = revised.analyze()
    assert_counts(current, units=[2, 2], conversions=[1, 0])
    assert checks(current)["units in several arms"].status == "pass"  # though ann changed arm
    assert "50%" in checks(current)["carried over"].message
    assert [version["current"] for version in revised.analyze(1).records()[0]["versions"]] == [True, False]


def test_a_version_that_is_yet_to_start_points_to_the_one_before(tmp_path):
    planned = load(tmp_path, CHECKOUT + SECOND)
    planned.revise(note="Next", start=datetime(2999, 3, 8, tzinfo=UTC))
    banner = " ".join(str(planned.analyze()).split("\n\n")[0].split())
    assert "Version 3 counts units from 2999-03-08, and has none yet" in banner
    assert "version=2" in banner
    assert "none yet" not in str(planned.analyze(2))


@pytest.mark.parametrize("version", [0, 3, -1, "1", True])
def test_a_version_that_does_not_exist(tmp_path, version):
    with pytest.raises(lw.InputError, match="has versions 1 to 2"):
        load(tmp_path, CHECKOUT + SECOND).analyze(version)


def test_stickiness_picks_the_unit(tmp_path):
    revised = load(tmp_path, CHECKOUT + SECOND + "stickiness = 'session'\n[ids]\nsession = 'session_id'")
    assert_counts(revised.analyze(), units=[2, 3], conversions=[1, 0])
    assert_counts(revised.analyze(1), units=[1, 2], conversions=[1, 0])


def test_stickiness_needs_no_versions(tmp_path):
    text = HEAD + "stickiness = 'session'\nids.session = 'session_id'\n" + TABLES
    assert_counts(load(tmp_path, text).analyze(), units=[3, 6], conversions=[2, 3])


def test_a_date_starts_at_midnight_in_the_experiments_zone(tmp_path):
    text = (CHECKOUT + SECOND).replace(HEAD, HEAD + "time_zone = 'Europe/Athens'\n")
    assert_counts(load(tmp_path, text).analyze(), units=[2, 3], conversions=[1, 1])


def test_without_versions_all_the_data_counts(tmp_path):
    analysis = load(tmp_path, HEAD + "end = 2026-03-07\n" + TABLES).analyze()
    assert_counts(analysis, units=[1, 3], conversions=[1, 1])


def test_the_first_arm_is_the_control_and_one_switched_off_is_left_out(tmp_path):
    text = CHECKOUT + SECOND.replace("control = 50, b = 50", "b = 1, off = 0, control = 1")
    assert load(tmp_path, text).analyze().arms == ("b", "control")


def test_an_undeclared_arm_is_invalid(tmp_path):
    analysis = load(tmp_path, CHECKOUT + SECOND.replace("b = 50", "c = 50")).analyze()
    assert (analysis.verdict.action, checks(analysis)["declared arms"].status) == ("invalid", "fail")


def test_priors_by_arm_may_name_an_arm_of_another_version(tmp_path):
    prior = 'event = "purchase"\nprior = { b = { a = 3, b = 5 }, c = { a = 9, b = 9 } }\n'
    text = CHECKOUT.replace('event = "purchase"\n', prior, 1) + SECOND.replace("b = 50", "b = 50, c = 1")
    assert load(tmp_path, text).analyze(1)["purchase rate"].mean == pytest.approx([2 / 3, 3 / 10])


def test_a_saved_prior_is_read_only_for_analysis(tmp_path):
    loaded = load(tmp_path, CHECKOUT.replace('kind = "binary"', 'kind = "binary"\nprior = "past.json"'))
    with pytest.raises(lw.InputError, match=r"past\.json"):
        loaded.analyze()
    lw.save_prior(lw.LiftPrior(0.07), tmp_path / "past.json")
    assert loaded.analyze()["purchase rate"].prior[1]["scale"] == 0.07


@pytest.mark.parametrize("source", ["'part-*.csv'", "['part-1.csv', 'part-2.csv']", "'../[x]'"])
def test_plain_rows_are_found_from_the_files_folder(tmp_path, monkeypatch, source):
    folder = tmp_path / "[x]"
    folder.mkdir()
    rows = f"[rows]\nsource = {source}\narm = 'arm'\nread = {{ decimal = ',' }}\n"
    parts = {
        "part-1": "arm;spend\nold;1,000\nold;2,000\nold;3,000\n",
        "part-2": "arm;spend\nnew;4\nnew;5\nnew;6\n",
    }
    text = (
        HEAD
        + rows
        + "[[metrics]]\nkind = 'numeric'\ncolumn = 'spend'\n[[versions]]\nsplit = {old = 1, new = 1}"
    )
    monkeypatch.chdir(folder)
    loaded = lw.Experiment.load(write(Path(), text, **parts))
    loaded.path.unlink()
    monkeypatch.chdir(tmp_path)
    assert loaded.analyze()["spend"].mean == pytest.approx([2, 5])


OPENING = {"control": 90, "b": 10}


def ramp_verdicts(seed):
    """A week at 10% and a week at 50%, over a baseline that falls from 12% to 6%. The arms are alike."""
    rates = np.linspace(0.12, 0.06, 14)[:, None]
    rows = traffic(np.random.default_rng(seed), [OPENING] * 7 + [EVEN] * 7, rates, daily=5000)
    opening = lw.Version(OPENING, start=march(1))
    phased = lw.Version(OPENING, start=march(1), phases=[lw.Phase(EVEN, start=march(8))])
    return {
        "pooled": lw.analyze(rows, arm="arm", metrics=[lw.Binary("bought")], split="any"),
        "versions": experiment(opening, lw.Version(EVEN, start=march(8)), rows=rows).analyze(),
        "phases": experiment(phased, rows=rows).analyze(),
        # The split declared is the one that the totals show, so only the days can give it away.
        "undeclared": experiment(lw.Version({"control": 70, "b": 30}), rows=rows).analyze(),
    }


def test_a_ramp_over_a_falling_baseline():
    analyses = ramp_verdicts(0)
    actions = {way: analysis.verdict.action for way, analysis in analyses.items()}
    assert actions == {
        "pooled": "keep_control",
        "versions": "continue",
        "phases": "continue",
        "undeclared": "invalid",
    }
    assert checks(analyses["undeclared"])["split"].status == "pass"
    assert "2026-03-08" in analyses["undeclared"].verdict.reason


@pytest.mark.slow
def test_many_ramps_over_a_falling_baseline():
    runs = [ramp_verdicts(seed) for seed in range(100)]
    false = {way: sum(run[way].verdict.action in ("ship", "keep_control") for run in runs) for way in runs[0]}
    dated = sum("2026-03-08" in checks(run["undeclared"])["drift"].message for run in runs)
    print(f"\nfalse winners in 100 ramps: {false}; the undeclared change dated rightly in {dated}")
    assert false["pooled"] > 80
    assert max(false["versions"], false["phases"], false["undeclared"]) <= 5
    assert not any(run[way].verdict.action == "invalid" for run in runs for way in ("versions", "phases"))
    assert dated == 100


def test_assigned_units_pass_every_check_through_a_mid_day_ramp_in_another_zone():
    seen = np.datetime64("2026-03-01T00:00:00") + np.arange(20_000) * np.timedelta64(40, "s")
    phases = [lw.Phase(EVEN, start=datetime(2026, 3, 4, 21)), lw.Phase(OPENING, start=date(2026, 3, 7))]
    terms = {"scope": lw.Scope(time_zone="America/Los_Angeles")}
    version = lw.Version(OPENING, start=date(2026, 3, 1), phases=phases)
    ids = np.arange(seen.size)
    rows = {
        "id": ids,
        "arm": experiment(version, **terms).assign(ids, seen),
        "seen": seen,
        "bought": ids % 9 == 0,
    }
    analysis = experiment(version, rows=pa.table(rows), **terms).analyze()
    assert {check.status for check in analysis.checks} == {"pass"}


def file_on(connection, exposures, events):
    text = (CHECKOUT + SECOND).replace("exposures.csv", exposures).replace("events.csv", events)
    return f"{text}[connection]\n{connection}\n"


@pytest.mark.postgres
def test_a_file_reads_postgresql(tmp_path, monkeypatch, postgres, postgres_url):
    for name, text in ("seen", EXPOSURES), ("done", EVENTS):
        columns = ", ".join(f'"{column}" text' for column in text.partition("\n")[0].split(","))
        postgres.execute(f"CREATE TABLE lifecycle_{name} ({columns})")
        with postgres.cursor().copy(f"COPY lifecycle_{name} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(text)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    url = postgres_url.replace(f":{PASSWORD}", "")
    text = file_on(f"url = '{url}'", "public.lifecycle_seen", "select * from lifecycle_done")
    assert_counts(lw.Experiment.load(write(tmp_path, text)).analyze(), units=[2, 2], conversions=[1, 0])


@pytest.mark.spark
def test_a_file_reads_spark(tmp_path, spark):
    text = file_on(
        f"spark = '{spark.sparkContext.master}'", "lifecycle_exposures", "select * from lifecycle_events"
    )
    loaded = load(tmp_path, text)
    for name in ("exposures", "events"):
        spark.read.csv(str(tmp_path / f"{name}.csv"), header=True).createOrReplaceTempView(
            f"lifecycle_{name}"
        )
    assert_counts(loaded.analyze(), units=[2, 2], conversions=[1, 0])

"""The doctor passes on every engine, and fails on a profile that is broken on purpose."""

import json
import os
from dataclasses import replace

import duckdb
import pytest
from support.engines import ENGINES, on

import liftwise as lw
from liftwise.cli import main
from liftwise.sources.backends import rewrites
from liftwise.sources.backends.registry import engine_for


def failures(site):
    checks = lw.doctor(site.home, dialect=site.dialect)
    assert len(checks) == 7
    return {check.name: check.message for check in checks if check.status != "pass"}


@on(*(name for name in ENGINES if name not in ("duckdb", "spark")), "spark connect")
def test_every_engine_is_well(site):
    assert failures(site) == {}
    assert "SPARK_CONNECT_MODE_ENABLED" not in os.environ  # or local sessions would be taken for remote ones


def without(profile, *names):
    templates = {name: text for name, text in profile.templates.items() if name not in names}
    return replace(
        profile, templates=templates, rewrites=[step for step in profile.rewrites if step not in names]
    )


def changed(profile, **templates):
    return replace(profile, templates={**profile.templates, **templates})


@on("mysql")
@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        (lambda profile: without(profile, "as_stored"), "an experiment in UTC"),  # u1 is U1
        (lambda profile: changed(profile, text_number="CAST($x AS DOUBLE)"), "bad cells"),
        (lambda profile: without(profile, rewrites.percentiles_by_rank), "an experiment in UTC"),
        (lambda profile: changed(profile, look_up="0"), "times"),
        (lambda profile: replace(profile, types={**profile.types, "12": "timestamptz"}), "times"),
    ],
)
def test_a_broken_profile_fails(site, monkeypatch, damage, finding):
    monkeypatch.setattr(engine_for("mysql"), "profile", damage(engine_for("mysql").profile))
    assert finding in failures(site)


@pytest.mark.warehouse
def test_the_command_says_what_is_wrong(tmp_path, monkeypatch, capsys):
    duckdb.connect(path := str(tmp_path / "empty.duckdb")).close()
    assert main(["doctor", f"duckdb:///{path}"]) == 0
    printed = capsys.readouterr().out
    assert "Every answer is right" in printed
    assert "Bad cells: All 3 answers are right." in printed
    engine = engine_for("duckdb")
    monkeypatch.setattr(engine, "profile", changed(engine.profile, min="MAX($x)"))
    assert main(["doctor", path, "--json"]) == 1
    failed = [check for check in json.loads(capsys.readouterr().out)["checks"] if check["status"] == "fail"]
    assert len(failed) == 2
    assert "is right" in failed[0]["message"]

"""Refreshing a project: its figures, what it reports, and decisions."""

import json
import re
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from support.commands import record, run
from support.databases import PASSWORD
from support.projects import MARCH, PROJECT, assert_same, experiment, logs, refreshed, told, write

import liftwise as lw
from liftwise.api.projects import refresh as refreshing
from liftwise.sources.backends.duckdb import DuckDB

EVEN = "split = { control = 1, b = 1 }\n"
RICH = PROJECT + (
    '[metrics.spend]\nkind = "numeric"\ntable = "events"\nevent = "purchase"\ncolumn = "amount"\n'
    'cap = 0.99\ncovariate = { look_back = "3 days" }\n'
    '[metrics.basket]\nkind = "ratio"\ntable = "events"\nevent = "purchase"\n'
    'numerator = "amount"\ndenominator = {}\n'
    '[metrics.return]\nkind = "binary"\ntable = "events"\nevent = "view"\nwindow = ["1 day", "4 days"]\n'
    '[metrics.dear]\nkind = "quantile"\ntable = "events"\nevent = "purchase"\ncolumn = "amount"\n'
    "q = 0.75\n"
    '[metrics.path]\nkind = "funnel"\ntable = "events"\nsteps = ["view", "purchase"]\n'
)
VARIED = {
    "plain": experiment("plain", '"conversion", "revenue", "errors"'),
    "twin": experiment("twin", '"conversion", "revenue", "errors"'),
    "windowed": experiment(
        "windowed", '"revenue", "return"', "window = '2 days'\nsegments = ['country']\n[rule]\ndays = 9"
    ),
    "ended": experiment("ended", '"spend", "basket"', "end = 2026-03-09\ntime_zone = 'Asia/Kolkata'"),
    "filtered": experiment(
        "filtered", '"path", "dear"', "enrol_until = 2026-03-08\n[exposures]\nwhere = \"country = 'UK'\""
    ),
    "revised": experiment(
        "revised",
        more=f"[[versions]]\n{EVEN}[[versions]]\nstart = 2026-03-04T09:20:00Z\n{EVEN}"
        f"[[versions.phases]]\nstart = 2026-03-09\n{EVEN}",
    ),
}


def untidy_logs():
    """With repeats, a unit in two arms, rows with no id or time, and events of strangers."""
    tables = logs(dict.fromkeys(VARIED, 0.2), units=1_500, users=4_000)
    seen, done = tables["exposures"], tables["events"]

    def changed(table, column, values):
        return table.set_column(
            table.column_names.index(column), column, pa.array(values, table[column].type)
        )

    again = seen.take(list(range(0, len(seen), 500)))
    tables["exposures"] = pa.concat_tables(
        [seen, again, changed(again[:3], "variant", ["b"] * 3), changed(again[:4], "user_id", [None] * 4)]
    )
    tables["events"] = pa.concat_tables(
        [
            done,
            changed(done[:5], "user_id", [None] * 5),
            changed(done[:7], "at", [None] * 7),
            changed(done[:9], "user_id", range(-9, 0)),
        ]
    )
    return tables


def assert_equals_analyze(folder, names=VARIED):
    tests = {test["name"]: test for test in refreshed(folder, "")["tests"]}
    assert tests.keys() == set(names)
    for name, test in tests.items():
        assert test["metrics"][0]["arms"][0]["units"] > 100
        alone = json.dumps(record(f"analyze {folder}/{name}.toml"))
        assert_same(
            test, json.loads(alone.replace(f"{folder}/", "")), name
        )  # a store names files from its folder
    return tests


@pytest.fixture
def _only_shared(monkeypatch):
    """An experiment that fell back on reading for itself would equal `analyze` for nothing."""
    real = refreshing.analysed
    monkeypatch.setattr(refreshing, "analysed", lambda *given: real(*given[:5], given[5]))


@pytest.mark.usefixtures("_only_shared")
def test_refreshed_figures_equal_those_of_analyze(tmp_path):
    assert_equals_analyze(write(tmp_path, untidy_logs(), RICH, **VARIED))


@pytest.mark.usefixtures("_only_shared")
@pytest.mark.parametrize(
    "more",
    ["", '[identities]\nsource = "logins.csv"\nunit = "id"\nalias = "account"\n'],
    ids=["ids", "aliases"],
)
@pytest.mark.slow
def test_so_they_do_from_text_files_with_ids_that_nearly_join(tmp_path, more):
    seen, done = (table.to_pandas() for table in logs({"a": 0, "b": 0}, units=800, users=1_200).values())
    seen["user_id"], done["user_id"] = "u-" + seen.user_id.astype(str), "u-" + done.user_id.astype(str)
    logins = (
        done.user_id[::9]
        .rename("id")
        .to_frame()
        .assign(account=done.user_id[::9].str.replace("u", "a" if more else "U"))
    )
    done.loc[::9, "user_id"] = logins.account
    logins.drop_duplicates().to_csv(tmp_path / "logins.csv", index=False)
    seen[["user_id", "country"]].drop_duplicates().to_csv(tmp_path / "users.csv", index=False)
    seen.drop(columns="country").to_csv(tmp_path / "exposures.csv", index=False)
    done.to_csv(tmp_path / "events.csv", index=False, sep=";", decimal=",")
    project = (
        PROJECT.replace(".parquet", ".csv") + more + '[attributes]\nsource = "users.csv"\nunit = "user_id"\n'
    )
    own = '{ name = "revenue", where = "amount > 15.5" }'
    write(tmp_path, project=project, a=experiment("a", own), b=experiment("b", more="segments = ['country']"))
    tests = assert_equals_analyze(tmp_path, "ab")
    assert any(check["name"] == "ids" for check in tests["b"]["checks"]) == (not more)


def test_each_file_is_read_once(tmp_path, monkeypatch):
    names, queries, execute = "abc", [], DuckDB._execute
    write(tmp_path, logs(dict.fromkeys(names, 0), units=500), **{name: experiment(name) for name in names})
    monkeypatch.setattr(DuckDB, "_execute", lambda self, query: queries.append(query) or execute(self, query))
    assert not lw.Project.load(tmp_path).refresh().errors
    scans = [
        query
        for query in queries
        if "READ_PARQUET" in query and not re.search("^DESCRIBE|LIMIT [01]$", query)
    ]
    assert [sum(name in query for query in scans) for name in ("exposures.parquet", "events.parquet")] == [
        1,
        1,
    ]


@pytest.mark.postgres
def test_so_they_do_on_postgres_and_no_secret_is_stored(tmp_path, postgres, postgres_url, monkeypatch):
    columns = {
        "exposures": "experiment text, user_id bigint, variant text, seen_at timestamp, country text",
        "events": 'user_id bigint, "at" timestamp, event text, amount float8',
    }
    for name, table in untidy_logs().items():
        postgres.execute(f"CREATE TABLE project_{name} ({columns[name]})")
        with postgres.cursor().copy(f"COPY project_{name} FROM STDIN") as copy:
            for row in table.to_pylist():
                copy.write_row(list(row.values()))
        postgres.execute(f"ANALYZE project_{name}")
    monkeypatch.setenv("WAREHOUSE", postgres_url)
    project = (
        RICH.replace('source = "', 'source = "project_').replace(".parquet", "")
        + '[connection]\nurl_env = "WAREHOUSE"\n'
    )
    assert_equals_analyze(write(tmp_path, project=project, **VARIED))
    (tmp_path / "lost.toml").write_text(experiment("lost", more="[exposures]\nwhere = 'absent = 1'"))
    assert [*lw.Project.load(tmp_path).refresh().errors] == ["lost.toml"]
    assert PASSWORD not in repr([(each.result, each.error) for each in lw.Project.load(tmp_path).entries()])


@pytest.fixture(scope="module")
def _shop(tmp_path_factory):
    files = {"win": experiment("win"), "flat": experiment("flat")}
    return write(tmp_path_factory.mktemp("shop"), logs({"win": 0.5, "flat": 0}), **files)


@pytest.fixture
def shop(_shop, tmp_path):
    return shutil.copytree(_shop, tmp_path / "shop")


def test_each_change_is_told_once(shop):
    assert told(refreshed(shop, "--as-of 2026-03-02")) == []
    assert told(refreshed(shop)) == [("win", "verdict")]
    assert told(refreshed(shop)) == []
    assert told(refreshed(shop, "--as-of 2026-03-02")) == [("win", "verdict_withdrawn")]
    assert [each.record["verdict"]["action"] for each in lw.Project.load(shop).history("win")] == [
        "continue",
        "ship",
        "ship",
        "continue",
    ]


def test_every_kind_of_change(tmp_path):
    tables = logs(dict.fromkeys(["harm", "srm", "over", "stopped", "stray"], 0), errors=["harm"])
    seen = tables["exposures"].to_pandas()
    lost = (seen.experiment == "srm") & (seen.variant == "b") & (seen.user_id % 3 == 0)
    halted = (seen.experiment == "stopped") & (seen.seen_at > "2026-03-05")
    files = {name: experiment(name) for name in ("srm", "stopped")}
    files |= {
        "harm": experiment("harm", '"conversion", "errors"'),
        "over": experiment("over", more="end = 2026-03-10"),
    }
    write(tmp_path, tables | {"exposures": pa.table(seen[~lost & ~halted])}, **files)
    assert {change for change in told(refreshed(tmp_path)) if change[1] != "verdict"} == {
        ("harm", "guardrail_harmed"),
        ("srm", "failed_check"),
        ("over", "past_end"),
        ("stopped", "stale_data"),
        ("stray", "no_file"),
    }
    write(tmp_path, tables)
    assert told(refreshed(tmp_path)) == [("srm", "recovered")]


def test_a_test_that_has_run_its_days_is_past_its_end(tmp_path):
    plans = {
        name: experiment(name, more=f"[rule]\ndays = {days}") for name, days in (("short", 7), ("long", 60))
    }
    write(tmp_path, logs(dict.fromkeys(plans, 0)), **plans)
    assert [name for name, kind in told(refreshed(tmp_path)) if kind == "past_end"] == ["short"]


def test_events_that_stop_early_are_stale(shop):
    events = logs({"win": 0.5, "flat": 0})["events"]
    write(shop, {"events": events.filter(pc.less(events["at"], pa.scalar((MARCH + 6 * 86_400).item())))})
    stale = [change["message"] for change in refreshed(shop, "")["changes"] if change["kind"] == "stale_data"]
    assert sum('"conversion" stop on 2026-03-06' in message for message in stale) == 2


def test_a_fault_in_one_experiment_stops_no_other(shop):
    faulty = {
        "syntax": "format = ",
        "column": experiment("column", more="segments = ['absent']"),
        "copy": experiment("win"),
        "unseen": experiment("unseen"),
    }
    write(shop, **faulty, ruff="line-length = 100")
    report = refreshed(shop, status=1)
    assert [test["name"] for test in report["tests"]] == ["flat", "win"]
    errors = [
        change["message"].partition(":")[0] for change in report["changes"] if change["kind"] == "error"
    ]
    assert sorted(errors) == sorted(f"{name}.toml" for name in faulty)
    assert sum(bool(entry.error) for entry in lw.Project.load(shop).entries()) == 4


def test_a_test_with_no_rows_is_misnamed_unless_it_is_planned(shop):
    write(
        shop,
        later=experiment("later", more=f"[[versions]]\nstart = 2026-04-01\n{EVEN}"),
        slip=experiment("flatt"),
    )
    assert lw.Project.load(shop).refresh(as_of="2026-03-14").errors == {
        "slip.toml": 'slip.toml: name is "flatt", but the exposures have no such test. Did you mean "flat"?'
    }


def test_an_outage_loses_no_result_and_withdraws_no_verdict(shop):
    refreshed(shop)
    (shop / "events.parquet").rename(shop / "away")
    assert told(refreshed(shop, status=1)) == [("flat", "error"), ("win", "error")]
    assert lw.Project.load(shop).entries()[1].result.record["verdict"]["arm"] == "b"
    (shop / "away").rename(shop / "events.parquet")
    assert told(refreshed(shop)) == []


def test_listing_runs_no_query_and_marks_a_changed_definition(shop):
    project = lw.Project.load(shop)
    assert [entry.result for entry in project.entries()] == [None, None]
    assert not (shop / "liftwise.sqlite").exists()
    refreshed(shop)
    write(shop, win=experiment("win", more="window = '1 day'"))
    (shop / "exposures.parquet").rename(shop / "away")
    assert [(entry.name, entry.is_outdated) for entry in project.entries()] == [
        ("flat", False),
        ("win", True),
    ]
    (shop / "away").rename(shop / "exposures.parquet")
    assert told(refreshed(shop)) == [("win", "definition_changed")]
    assert not any(entry.is_outdated for entry in project.entries())


def test_text_and_markdown_keep_names_as_text(tmp_path):
    write(tmp_path, logs({"a": 0, "<b>@all\x1b[2J": 0}, units=200), a=experiment("a"))
    assert "\\<b\\>\\@all" in run(f"refresh {tmp_path} --markdown")[1]
    (tmp_path / "liftwise.sqlite").unlink()
    assert "<b>@all\\x1b[2J" in run(f"refresh {tmp_path}")[1]


def test_progress_only_rises(shop):
    shares = []
    lw.Project.load(shop).refresh(progress=shares.append)
    assert len(shares) > 1
    assert shares == sorted(shares)
    assert 0 <= shares[0] < shares[-1] <= 1


def test_a_decision_is_recorded_and_freezes_its_result(shop):
    (_, rested_on) = refreshed(shop, "--as-of 2026-03-10")["tests"]
    before = (shop / "win.toml").read_text()
    assert run(f"decide {shop}/win.toml --ship b --note 'It \"won\"'")[0] == 0
    assert (shop / "win.toml").read_text().startswith(before)
    decision = lw.Experiment.load(shop / "win.toml").decision
    assert (decision.ship, decision.note) == ("b", 'It "won"')
    assert refreshed(shop)["tests"][1]["metrics"] == rested_on["metrics"]
    # Another clone has the file, but not the store.
    (shop / "liftwise.sqlite").unlink()
    assert_same(refreshed(shop)["tests"][1]["metrics"], rested_on["metrics"])
    write(shop, logs({"win": -0.5, "flat": 0}))
    assert_same(refreshed(shop)["tests"][1]["metrics"], rested_on["metrics"])


def test_a_decision_with_no_refresh_behind_it_analyses_now(shop):
    entry = lw.Project.load(shop).decide("flat", keep_control=True)
    assert sum(arm["units"] for arm in entry.result.record["metrics"][0]["arms"]) == 4_000
    assert lw.Project.load(shop).entries()[0].result.record == entry.result.record
    for line in ("decide {} --ship b", "revise {} --arms control,b"):
        status, _, err = run(line.format(shop / "flat.toml"))
        assert (status, "delete [decision]" in err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "either"),
        ("--ship b --keep-control", "either"),
        ("--ship c", 'no arm "c"'),
        ("--ship control", "is the control"),
    ],
)
def test_a_decision_that_cannot_be_leaves_the_file_alone(shop, flags, message):
    status, _, err = run(f"decide {shop}/win.toml {flags}")
    assert (status, message in err) == (2, True)
    assert (shop / "win.toml").read_text() == experiment("win")


def test_a_folder_that_is_no_project_is_refused(shop):
    (shop / "web").mkdir()
    assert f"Its project is {shop}" in run(f"refresh {shop}/web")[2]
    assert "liftwise init" in run(f"summary {shop.parent}")[2]


def test_tests_are_listed_by_how_far_they_have_come(shop):
    write(
        shop, next=experiment("next", more="[[versions]]\nstart = 2026-04-01\nsplit = {control = 1, b = 1}")
    )
    tables = lw.Project.load(shop).refresh(as_of="2026-03-14").blocks()[-3:]
    assert {table.title: [*table.columns[0].cells] for table in tables} == {
        "Awaiting a decision": ["win"],
        "Running": ["flat"],
        "Not started": ["next"],
    }


def test_a_verdict_that_replaces_another_is_one_change(shop):
    refreshed(shop)
    for metric, kind in [
        ('{name = "conversion", lower_is_better = true}', "verdict_withdrawn"),
        ('"conversion"', "verdict"),
    ]:
        write(shop, win=experiment("win", metric))
        changes = [each for _, each in told(refreshed(shop)) if each.startswith("verdict")]
        assert changes == [kind]

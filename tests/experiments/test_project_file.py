"""What an experiment file takes from liftwise.toml."""

import re
import shutil
import tomllib
from copy import copy
from datetime import timedelta

import pyarrow as pa
import pytest
import tomlkit
from support import experiments
from support.commands import record, run
from support.projects import PROJECT, assert_same, experiment, logs, write

import liftwise as lw
from liftwise.experiments.digest import digest

RULED = "window = '2 days'\n" + PROJECT + "[rule]\ndays = 21\ntolerance = '1%'\nthreshold = 0.9\n"


def load(folder, text, project=PROJECT):
    return lw.Experiment.load(write(folder, project=project, a=text) / "a.toml")


def test_three_lines_mean_what_the_whole_call_does(tmp_path):
    tables = logs({"a": 0.2, "other": -0.2}, users=6_000)
    write(tmp_path, tables)
    (tmp_path / "web").mkdir()
    (tmp_path / "web/a.toml").write_text(experiment("a", '"conversion", "revenue"'))
    own = tables["exposures"].to_pandas().query("experiment == 'a'")
    expected = lw.analyze(
        own,
        arm="variant",
        unit="user_id",
        time="seen_at",
        events=lw.Events(tables["events"], unit="user_id", time="at", name="event"),
        metrics=[
            lw.Binary(event="purchase", name="conversion", value=20),
            lw.Revenue("amount", event="purchase", name="revenue"),
        ],
        stakes=lw.Stakes(1e6, currency="£"),
    ).records()[0]
    found = record(f"analyze {tmp_path}/web/a.toml")
    for key in ("metrics", "verdict", "stakes"):
        assert_same(found[key], expected[key])


@pytest.mark.parametrize("name", ["it's", "2026-03-01", "7", 'a" OR 1=1 --', "Zoë\\"])
def test_a_name_is_only_ever_text(tmp_path, name):
    tables = logs({name: 0, "other": 0}, units=300)
    text = f"format = 1\nname = '''{name}'''\nmetrics = ['conversion']"
    analysis = lw.Experiment.load(write(tmp_path, tables, a=text) / "a.toml").analyze()
    assert analysis.primary.units.sum() == 300


def test_tests_may_be_numbered(tmp_path):
    tables = logs({"7": 0, "8": 0}, units=300)
    tables["exposures"] = tables["exposures"].set_column(
        0, "experiment", tables["exposures"][0].cast(pa.int32())
    )
    assert (
        lw.Experiment.load(write(tmp_path, tables, a=experiment("7")) / "a.toml")
        .analyze()
        .primary.units.sum()
        == 300
    )


def test_a_file_lays_its_own_keys_over_the_projects(tmp_path):
    found = load(tmp_path, experiment("a", more="[rule]\nhorizon = 500\n[stakes]\ntraffic = 5\n"), RULED)
    assert found.rule == lw.Rule(horizon=500, tolerance="1%", threshold=0.9)
    assert found.stakes == lw.Stakes(5, currency="£")
    assert found.study().scope.window == timedelta(days=2)
    found = load(tmp_path, experiment("a", '"revenue", { name = "conversion", margin = "2%" }'))
    assert found.study().metrics[1] == lw.Binary(
        event="purchase", name="conversion", table="events", value=20, margin="2%"
    )


def test_a_files_filter_is_added_to_the_projects(tmp_path):
    tables = logs({"a": 0, "other": 0}, units=1_000)
    project = PROJECT.replace("[exposures]", '[exposures]\nwhere = "user_id < 600 -- staff"')
    write(tmp_path, tables, project, a=experiment("a", more="[exposures]\nwhere = \"country = 'UK'\""))
    assert lw.Experiment.load(tmp_path / "a.toml").analyze().primary.units.sum() == 300


@pytest.mark.parametrize("project", [RULED, "this is not TOML"])
def test_a_file_with_its_own_sources_and_metrics_takes_nothing(tmp_path, project):
    alone = lw.Experiment.load(experiments.write(tmp_path)).definition
    (tmp_path / "liftwise.toml").write_text(project)
    assert lw.Experiment.load(tmp_path / "checkout.toml").definition == alone


def test_the_projects_stakes_suit_every_metric(tmp_path):
    project = PROJECT.replace("value = 20\n", "") + "value = 30\n"
    assert load(tmp_path, experiment("a"), project).stakes.value == 30
    assert load(tmp_path, experiment("a", '"revenue"'), project).stakes.value is None
    assert load(tmp_path, experiment("a"), PROJECT.replace("value = 20\n", "")).stakes is None


def test_several_tables_attributes_and_identities(tmp_path):
    project = PROJECT + (
        '[tables.orders]\nsource = "orders.csv"\nunit = "user_id"\ntime = "at"\nid = "order"\n'
        '[tables.unused]\nsource = "absent.csv"\nunit = "user_id"\n'
        '[attributes]\nsource = "users.csv"\nunit = "id"\n'
        '[identities]\nsource = "logins.csv"\nunit = "user_id"\nalias = "account"\n'
        '[metrics.spend]\nkind = "revenue"\ntable = "orders"\ncolumn = "amount"\n'
        'window = ["0 days", "2 days"]\n'
        'covariate = ["age", { look_back = "7 days" }]\n'
        '[metrics.slow]\nkind = "quantile"\ntable = "events"\ncolumn = "amount"\nq = 0.9\n'
        '[metrics.path]\nkind = "funnel"\ntable = "events"\nsteps = ["view", "purchase"]\n'
    )
    more = "as_of = 2026-03-09\nenrol_until = 2026-03-05\n"
    study = load(tmp_path, experiment("a", '"spend", "slow", "path"', more), project).study()
    assert list(study.events) == ["events", "orders"]
    assert study.events["orders"] == lw.Events(
        lw.File(tmp_path / "orders.csv"), unit="user_id", time="at", id="order"
    )
    assert (study.attributes.unit, study.identities.alias) == ("id", "account")
    assert study.scope == lw.Scope(as_of="2026-03-09", enrol_until="2026-03-05")
    assert study.metrics == (
        lw.Revenue(
            "amount", name="spend", table="orders", window="2 days", covariate=["age", timedelta(days=7)]
        ),
        lw.Quantile("amount", 0.9, name="slow", table="events"),
        lw.Funnel(["view", "purchase"], name="path", table="events"),
    )


@pytest.mark.parametrize(
    ("project", "text", "message"),
    [
        (PROJECT, experiment("a", '"convertion"'), r'a\.toml: metrics\[1\] .*Did you mean "conversion"'),
        (
            PROJECT.replace("value =", "valeu ="),
            experiment("a"),
            r"liftwise\.toml: metrics\.conversion\.valeu",
        ),
        (
            PROJECT.replace('arm = "variant"', ""),
            experiment("a"),
            r"liftwise\.toml: exposures\.arm is missing",
        ),
        (
            PROJECT + "[rule]\ndays = 'x'",
            experiment("a", more="[rule]\nthreshold = 0.9"),
            r"liftwise\.toml: rule\.days",
        ),
        (RULED, experiment("a", more="[rule]\nthreshold = 'x'"), r"a\.toml: rule\.threshold"),
        ("name = 'x'\n" + PROJECT, experiment("a"), r"liftwise\.toml: name belongs in an experiment"),
        (
            PROJECT.replace("format = 1", "format = 2"),
            experiment("a"),
            r"liftwise\.toml: format is 2.*Upgrade",
        ),
        (
            PROJECT + "[connection]\npassword = 'hunter2'",
            experiment("a"),
            r"liftwise\.toml: connection\.password: a pass",
        ),
        (PROJECT.replace('table = "events"', 'table = "evnts"'), experiment("a"), r'table "evnts".*"events"'),
    ],
    ids=range(9),
)
def test_a_mistake_names_its_file_and_its_key(tmp_path, project, text, message):
    with pytest.raises(lw.InputError, match=message) as caught:
        load(tmp_path, text, project)
    assert "hunter2" not in str(caught.value)


def test_a_fault_in_one_metric_stops_only_those_that_use_it(tmp_path):
    assert load(tmp_path, experiment("a", '"revenue"'), PROJECT.replace("value =", "valeu =")).name == "a"


def test_metrics_by_name_need_a_project(tmp_path):
    (tmp_path / "a.toml").write_text(experiment("a"))
    with pytest.raises(lw.InputError, match=r"no liftwise\.toml"):
        lw.Experiment.load(tmp_path / "a.toml")


def test_a_digest_follows_what_changes_a_result_and_nothing_else(tmp_path):
    def of(text, project=PROJECT, folder=tmp_path / "one"):
        return digest(load(folder, text, project).definition, folder)

    plain = of(experiment("a"))
    assert of(experiment("a", more='owner = "Zoë" # note\ntags = ["x"]')) == plain
    assert of(experiment("a"), PROJECT.replace('margin = "20%"', 'margin = "5%"')) == plain
    assert of(experiment("a"), folder=tmp_path / "two") == plain
    changed = [
        of(experiment("a"), PROJECT.replace("purchase", "order")),
        of(experiment("a"), PROJECT.replace("events.parquet", "new.parquet")),
        of(experiment("a", more="level = 0.8")),
        of(experiment("a", more="[rule]\ndays = 9")),
        of(experiment("a", more="[[versions]]\nsplit = { control = 1, b = 1 }")),
        of(experiment("a", more="[[versions]]\nsplit = { control = 2, b = 1 }")),
    ]
    assert len({plain, *changed}) == 7


def test_init_writes_a_project_that_runs_and_replaces_nothing(tmp_path):
    folder = tmp_path / "new"
    assert run(f"init {folder}")[0] == 0
    for table in write(tmp_path / "data", logs({"checkout": 0.3})).glob("*.parquet"):
        shutil.copy(table, folder)
    (test,) = lw.Project.load(folder).refresh().tests
    assert test["rule"]["days"] == 4 * 7 + 7  # whole weeks of units, and the window
    assert [step["name"] for step in test["metrics"][0]["adjustments"]] == ["cuped"]
    # Every line that is offered in a comment is valid too.
    for path in folder.glob("*.toml"):
        path.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", path.read_text()))
    assert lw.Experiment.load(folder / "checkout.toml").stakes.currency == "£"
    before = (folder / "liftwise.toml").read_text()
    assert run(f"init {folder}")[0] == 2
    assert (folder / "liftwise.toml").read_text() == before


def _spoilt(document):
    """The document with each of its values, in turn, of each wrong type."""
    for key in document.keys() if isinstance(document, dict) else range(len(document)):
        inner = _spoilt(document[key]) if isinstance(document[key], dict | list) else ()
        for value in (*inner, 7, "", True, [], [[1]], {}, {"x": {}}):
            changed = copy(document)
            changed[key] = value
            yield changed


@pytest.mark.slow
def test_no_value_of_a_wrong_type_gets_past_as_anything_but_an_error_of_that_file(tmp_path):
    own = "[rule]\ndays = 9\n[stakes]\nvalue = 2\n[exposures]\nwhere = 'a'\n[tables.events]\nid = 'b'\n"
    own += "[decision]\nat = 2026-03-01\nship = 'b'\n"
    files = {
        "liftwise": RULED,
        "a": experiment("a", '{ name = "conversion", table = "events" }, "revenue"', own),
    }
    project, refused = lw.Project.load(write(tmp_path, **files)), 0
    assert project.entries()[0].error is None
    for name, text in files.items():
        for document in _spoilt(tomllib.loads(text)):
            write(tmp_path, **files | {name: tomlkit.dumps(document)})
            for entry in project.entries():
                assert entry.experiment or entry.error.startswith("a.toml: ")
                refused += not entry.experiment
    assert refused > 250

import pytest
from support.pages import Page
from support.web import client, experiment_toml, figures, users_csv

from liftwise.api.experiment import Experiment
from liftwise.web.experiments import live_row

VERSION = "[[versions]]\nstart = 2026-03-0{}\nsplit = {{ control = 1, b = 1 }}\n"
EVENTS = '[events]\nsource = "users.csv"\nunit = "user_id"\ntime = "day"\nname = "country"\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    outer = tmp_path_factory.mktemp("private-place")
    folder = outer / "our tests [1]"
    folder.mkdir()
    (outer / "outside.toml").write_text(experiment_toml("outside", folder / "users.csv"))
    files = {
        "users.csv": users_csv(),
        "sound #1.toml": experiment_toml("<b>Sound</b>") + VERSION.format(1) + VERSION.format(2),
        "broken.toml": "format = [",
        "missing.toml": experiment_toml("missing", outer / "private data" / "gone.csv"),
        "pattern.toml": experiment_toml("pattern", "gone/*.csv"),
        "quiet.toml": experiment_toml("quiet") + 'event = "refund"\n' + EVENTS,
        "junk.duckdb": "no database",
        "junk.toml": experiment_toml("junk", "users") + '[connection]\nurl = "junk.duckdb"\n',
        "pyproject.toml": "[project]",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def test_the_list_gives_each_verdict_despite_broken_files(folder):
    page = Page(client(folder).get("/experiments").text)
    verdict, _ = figures("analyze", folder / "sound #1.toml")
    assert verdict["reason"] in page.text
    assert "<b>Sound</b>" in page.text
    assert ("href", "/experiments/sound%20%231") in page.attributes
    assert page.text.count("Cannot be analysed") == 4
    assert "broken.toml: this is not valid TOML" in page.text


def test_no_message_says_where_the_files_are(folder):
    site = client(folder)
    for key, says in {
        "missing": "../private data/gone.csv",
        "pattern": "&#39;gone/*.csv",
        "quiet": "users.csv has no",
        "junk": "junk.duckdb",
        "broken": "",
    }.items():
        text = site.get(f"/experiments/{key}").text
        assert says in text
        assert "private-place" not in text
        assert "our tests" not in text


def test_an_earlier_version_is_shown_as_it_stood(folder):
    site = client(folder)
    verdict, _ = figures("analyze", folder / "sound #1.toml", "--version", "1")
    assert verdict["reason"] in Page(site.get("/experiments/sound%20%231?version=1").text).text
    for version in ("9", "0", "x", "1" * 5000):
        assert site.get(f"/experiments/sound%20%231?version={version}").status_code == 422


@pytest.mark.parametrize("key", ["..%2Foutside", "%2E%2E", "users.csv", "pyproject", "*", "%00"])
def test_only_listed_experiments_can_be_named(folder, key):
    assert client(folder).get(f"/experiments/{key}").status_code == 404


def test_a_fault_of_our_own_is_a_row_like_any_other(folder, monkeypatch):
    monkeypatch.setattr(Experiment, "analyze", lambda *_, **__: 1 / 0)
    assert live_row(folder, "quiet.toml").verdict.title == "Cannot be analysed"


def test_without_a_folder_the_page_says_how_to_give_one():
    assert "liftwise serve FOLDER" in client().get("/experiments").text
    assert "/experiments" not in client().get("/upload").text

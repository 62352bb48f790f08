import json
from pathlib import Path

import numpy as np
import pytest

import liftwise as lw
from liftwise.cli import main

COLUMNS = ["--arm", "arm", "--count", "visitors", "--binary", "orders"]
ORDERS = np.random.default_rng(0).integers(350, 450, (12, 2))


@pytest.fixture
def past(tmp_path):
    rows = [f"t{test},{'ab'[arm]},10000,{orders}" for (test, arm), orders in np.ndenumerate(ORDERS)]
    broken = ["lopsided,a,10000,400", "lopsided,b,5000,400", "impossible,a,10,40", "impossible,b,10,4"]
    (path := tmp_path / "past.csv").write_text("\n".join(["test,arm,visitors,orders", *rows, *broken]))
    return str(path)


def test_a_prior_is_learned_from_the_sound_tests_saved_and_used(past, tmp_path, capsys):
    saved = str(tmp_path / "prior.json")
    assert main(["priors", past, "--test", "test", *COLUMNS, "--out", saved]) == 0
    assert "Learned from 12 tests, leaving out 2 that failed a health check." in capsys.readouterr().out
    prior = lw.load_prior(saved)
    assert prior.scale == pytest.approx(lw.learn_prior(lw.BinaryTotals(ORDERS, 10000)).prior.scale)

    assert main(["compare", "a=40/1000", "b=60/1000", "--prior", saved, "--json"]) == 0
    arm = json.loads(capsys.readouterr().out)["tests"][0]["metrics"][0]["arms"][1]
    assert arm["prior"] == prior.to_dict()
    assert 0 < arm["lift"] < 0.25


def test_a_centre_is_learned_only_against_a_control(past, capsys):
    assert main(["priors", past, "--test", "test", *COLUMNS, "--json"]) == 0
    assert "centre" in json.loads(capsys.readouterr().out)["prior"]
    Path(past).write_text(Path(past).read_text().replace(",a,", ",x,"))
    assert main(["priors", past, "--test", "test", *COLUMNS, "--json"]) == 0
    assert "centre" not in json.loads(capsys.readouterr().out)["prior"]


def test_an_uneven_split_can_be_allowed(past, capsys):
    assert main(["priors", past, "--test", "test", *COLUMNS, "--split", "any", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["tests"] == 13


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--test"),
        (["--test", "test", "--binary", "visitors"], "one metric"),
        (["--test", "test", "--where", "test = 't1'"], "at least 10 past tests"),
    ],
)
def test_bad_input_gets_a_message(past, capsys, words, message):
    assert main(["priors", past, *COLUMNS, *words]) == 2
    assert message in capsys.readouterr().err

import json
from pathlib import Path

import pytest

import liftwise as lw


def test_a_file_of_the_first_format_always_opens():
    assert lw.load_prior(Path(__file__).parent / "samples" / "prior-format-1.json") == lw.LiftPrior(
        0.05, df=4
    )


def test_a_centre_needs_the_second_format_and_nothing_else_does(tmp_path):
    samples = {1: lw.LiftPrior(0.05), 2: lw.LiftPrior(0.05, centre=-0.02)}
    for number, prior in samples.items():
        sample = Path(__file__).parent / "samples" / f"prior-format-{number}.json"
        lw.save_prior(prior, tmp_path / "prior.json")
        assert json.loads((tmp_path / "prior.json").read_text()) == json.loads(sample.read_text())
        assert lw.load_prior(sample) == prior


def test_a_saved_prior_comes_back_exactly_and_can_be_replaced(tmp_path):
    for prior in lw.LiftPrior(0.1 / 3), lw.LiftPrior(0.2, df=7):
        lw.save_prior(prior, tmp_path / "prior.json")
        assert lw.load_prior(tmp_path / "prior.json") == prior
    assert [path.name for path in tmp_path.iterdir()] == ["prior.json"]


def test_saving_never_replaces_another_kind_of_file(tmp_path):
    (path := tmp_path / "past.csv").write_text("test,arm\n")
    with pytest.raises(lw.InputError, match="left as it is"):
        lw.save_prior(lw.LiftPrior(0.1), path)
    assert path.read_text() == "test,arm\n"
    with pytest.raises(lw.InputError, match="cannot write"):
        lw.save_prior(lw.LiftPrior(0.1), tmp_path / "missing" / "prior.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"\xff\x00{", "not a prior"),
        (b"[0.05]", "not a prior"),
        (b'{"format": 3}', "Upgrade liftwise"),
        (b'{"format": 1, "family": "lift", "scale": 0.05}', "must hold"),
        (b'{"format": 1, "family": "lift", "scale": -1, "df": 4}', "scale .* got -1"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    if content:
        (tmp_path / "prior.json").write_bytes(content)
    with pytest.raises(lw.InputError, match=f"prior.json: .*{message}"):
        lw.load_prior(tmp_path / "prior.json")

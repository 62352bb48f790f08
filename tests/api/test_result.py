"""Using a result: its fields, its tests and its ways out."""

import csv
import json
import pickle

import numpy as np
import pytest

import liftwise as lw

ARMS = ["control", "b", "c"]
FIELDS = (
    *(
        "arm",
        "units",
        "mean",
        "mean_low",
        "mean_high",
        "prob_best",
        "chance_to_beat",
        "expected_loss",
        "status",
    ),
    *("diff", "diff_low", "diff_high", "lift", "lift_low", "lift_high", "lift_mean"),
    *("expected_cost", "impact", "impact_low", "impact_high", "loss_bound", "safe_low", "safe_high"),
)


@pytest.fixture(scope="module")
def result():
    totals = lw.BinaryTotals(conversions=[400, 560, 410], units=10_000)
    return lw.compare(totals, arms=ARMS, stakes=lw.Stakes(traffic=12_000_000, value=28, currency="£"))


@pytest.fixture(scope="module")
def batch():
    return lw.compare(lw.BinaryTotals([[400, 560, 410], [560, 400, 410], [400, 410, 420]], 10_000), ARMS)


def test_records_hold_the_fields_with_none_for_nan(result):
    rows = result.to_dicts()
    for name in FIELDS:
        assert [row[name] for row in rows] == [None if x != x else x for x in getattr(result, name).tolist()]
    assert (rows[0]["lift"], rows[0]["units"], type(rows[0]["units"])) == (None, 10_000, int)


def test_one_verdict_is_plain_text(result):
    verdict = result.verdict
    assert [type(part) for part in (verdict.action, verdict.arm, verdict.reason)] == [str] * 3
    assert str(result).startswith(f"Ship b\n{verdict.reason[:40]}")


def test_a_batch_has_a_row_a_test(batch):
    assert (len(batch), batch.prob_best.shape, batch.verdict.reason.shape) == (3, (3, 3), (3,))
    assert batch.verdict.action.tolist() == ["ship", "keep_control", "continue"]
    assert batch.verdict.arm.tolist() == ["b", "control", None]
    assert [row["test"] for row in batch.to_dicts()] == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_one_test_of_a_batch_shares_its_figures(batch):
    assert np.shares_memory(batch[-1].prob_best, batch.prob_best)
    assert batch[1].records() == [{**batch.records()[1], "name": None}]
    with pytest.raises(IndexError):
        batch[3]


def test_figures_cannot_be_changed_under_the_verdict(result):
    with pytest.raises(ValueError, match="read-only"):
        result.prob_best[0] = 1


def test_a_huge_batch_shows_its_size_not_its_figures():
    assert repr(lw.compare(lw.BinaryTotals(np.ones((5000, 2)), 9))) == "<Result of 5,000 tests of 2 arms>"


@pytest.mark.parametrize(
    ("arms", "control", "expected"),
    [
        (["new", " Control"], None, " Control"),
        (["A", "baseline"], None, "baseline"),
        (["x", "y"], None, "x"),
        (["x", "y"], 1, "y"),
        ([1, 2], 1, "1"),
        (None, None, "A"),
    ],
)
def test_finding_the_control(arms, control, expected):
    assert lw.compare(lw.BinaryTotals([1, 2], 9), arms, control=control).control == expected


@pytest.mark.parametrize("prior", [{"b": lw.BetaPrior(10, 90)}, [None, lw.BetaPrior(10, 90)]])
def test_priors_by_arm(prior):
    result = lw.compare(lw.BinaryTotals([5, 5], 100), ARMS[:2], prior=prior)
    assert result.mean == pytest.approx([6 / 102, 15 / 200])
    assert result.prior == [{"family": "beta", "a": 1, "b": 1}, {"family": "beta", "a": 10, "b": 90}]


def test_draws_follow_the_seed_and_the_posterior(batch):
    draws = batch[2].draws(40_000, seed=3)
    assert (draws == batch[2].draws(40_000, seed=3)).all()
    assert np.bincount(draws.argmax(axis=1)) / len(draws) == pytest.approx(batch.prob_best[2], abs=0.01)
    assert batch.draws(5).shape == (5, 3, 3)


def test_files(result, tmp_path):
    for write in result.to_json, result.to_csv, result.to_markdown, result.to_html:
        assert write(tmp_path / write.__name__) == (tmp_path / write.__name__).read_text(encoding="utf-8")
    assert json.loads(result.to_json()) == {"schema": 1, "tests": result.records()}
    assert [float(row["prob_best"]) for row in csv.DictReader(result.to_csv().splitlines())] == list(
        result.prob_best
    )
    assert "<table" in result._repr_html_()
    assert result.plot("lift").axes


def test_frames(batch):
    expected = batch.prob_best.ravel().tolist()
    assert batch.to_pandas()["prob_best"].tolist() == expected
    assert batch.to_pandas()["impact"].dtype == float
    assert batch.to_polars()["prob_best"].to_list() == expected
    assert batch.to_arrow()["prob_best"].to_pylist() == expected


def test_a_used_result_can_go_to_another_process(result):
    records = result.records()
    assert pickle.loads(pickle.dumps(result)).records() == records

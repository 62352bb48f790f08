import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from support.experiments import EVEN, HEAD, experiment, march, traffic, write

import liftwise as lw
from liftwise.cli import main
from liftwise.experiments.allocation import floored

THREE = {"control": 1, "b": 1, "c": 1}


def rows_of(**arms):
    """Rows on one day, from each arm's (conversions, units)."""
    arm = [name for name, (_, units) in arms.items() for _ in range(units)]
    bought = [unit < conversions for conversions, units in arms.values() for unit in range(units)]
    return pa.table({"id": range(len(arm)), "arm": arm, "seen": [march(2)] * len(arm), "bought": bought})


@given(
    st.lists(st.floats(0, 1).map(lambda x: round(x, 9)), min_size=2, max_size=8).filter(any),
    st.floats(0.01, 0.99),
)
def test_shares_match_a_root_finder(weights, tightness):
    weights, floor = np.array(weights) / max(weights), tightness / len(weights)
    scale = brentq(lambda scale: np.maximum(floor, scale * weights).sum() - 1, 0, 1)
    assert floored(weights, floor) == pytest.approx(np.maximum(floor, scale * weights))


def test_shares_are_the_probabilities_of_being_best_down_to_the_floor():
    rows = rows_of(control=(381, 4717), b=(328, 4733), c=(10, 90))  # Insider's example
    running = experiment(lw.Version({"control": 4717, "b": 4733, "c": 90}), rows=rows)
    assert running.allocate(floor=0.001).split == {"control": 0.1181, "b": 0.0015, "c": 0.8804}
    rest = 0.95 / (0.1181450 + 0.8803683)
    expected = {"control": 0.1181450 * rest, "b": 0.05, "c": 0.8803683 * rest}
    assert running.allocate().split == pytest.approx(expected, abs=1e-4)
    assert running.versions[0].phases == ()


def test_lower_is_better_turns_the_split():
    rows, metrics = rows_of(control=(100, 1000), b=(300, 1000)), [lw.Binary("bought", lower_is_better=True)]
    assert experiment(lw.Version(EVEN), rows=rows, metrics=metrics).allocate().split == {
        "control": 0.95,
        "b": 0.05,
    }


@pytest.mark.parametrize("units", [0, 2])
def test_an_arm_with_almost_no_data_does_not_win_traffic_by_its_prior(units):
    rows = rows_of(control=(40, 1000), b=(60, 1000), c=(0, units))
    allocation = experiment(lw.Version({"control": 1000, "b": 1000, "c": 1}), rows=rows).allocate()
    assert allocation.split == {"control": 0.475, "b": 0.475, "c": 0.05}
    assert 'too little data on "c"' in allocation.reason


def test_a_version_with_no_data_yet_keeps_its_split():
    running = experiment(lw.Version(EVEN), rows=rows_of(control=(4, 100), b=(60, 100)))
    running.revise({"control": 80, "b": 20})
    assert running.allocate().split == {"control": 0.8, "b": 0.2}


def test_an_arm_that_is_off_stays_off():
    running = experiment(lw.Version({**EVEN, "c": 0}), rows=rows_of(control=(100, 1000), b=(300, 1000)))
    running.allocate(apply=True)
    assert running.versions[0].phases[0].split == {"control": 5, "b": 95, "c": 0}


def test_an_arm_that_breaks_a_guardrail_gets_the_floor():
    rows = rows_of(control=(100, 1000), b=(100, 1000), c=(400, 1000))
    rows = rows.append_column("crashed", [[n % (2 if n >= 2000 else 20) == 0 for n in range(3000)]])
    metrics = [lw.Binary("bought"), lw.Binary("crashed", lower_is_better=True, margin=0.05)]
    allocation = experiment(lw.Version(THREE), rows=rows, metrics=metrics).allocate()
    assert allocation.split == {"control": 0.475, "b": 0.475, "c": 0.05}


def test_an_invalid_test_moves_nothing():
    running = experiment(lw.Version(EVEN), rows=rows_of(control=(100, 2000), b=(300, 1000)))
    with pytest.raises(lw.InputError, match=r"invalid, so no traffic is moved\..*50% was planned"):
        running.allocate(apply=True)
    assert running.versions[0].phases == ()


@pytest.mark.parametrize("floor", [0, -0.1, 0.34, 5, np.nan, "0.1"])
def test_a_floor_that_cannot_be_met(floor):
    with pytest.raises(lw.InputError, match="With 3 arms, give a fraction"):
        experiment(lw.Version(THREE)).allocate(floor=floor)


def test_a_planned_ramp_is_not_overtaken():
    planned = lw.Phase({"control": 1, "b": 9}, start=datetime.now(UTC) + timedelta(days=1))
    running = experiment(lw.Version(EVEN, phases=[planned]), rows=rows_of(control=(10, 99), b=(30, 99)))
    assert running.allocate().previous == {"control": 0.5, "b": 0.5}
    with pytest.raises(lw.InputError, match=r"phases\[2\].start"):
        running.allocate(apply=True)
    running.allocate(apply=True, start=planned.start + timedelta(days=1))
    assert running.versions[0].phases[1].split == {"control": 5, "b": 95}


def test_applying_resets_nothing_and_moves_only_new_units(tmp_path, capsys):
    traffic(np.random.default_rng(0), [EVEN] * 3, [0.1, 0.2], daily=1000).to_pandas().to_csv(
        tmp_path / "rows.csv"
    )
    text = HEAD + (
        "rows = { source = 'rows.csv', unit = 'id', arm = 'arm', time = 'seen' }\n"
        "metrics = [{ kind = 'binary', column = 'bought' }]\n"
        "[[versions]]\nsplit = { control = 50, b = 50 }\n"
    )
    path = write(tmp_path, text)
    before = lw.Experiment.load(path)
    assert main(["allocate", str(path)]) == 0
    assert "--apply" in capsys.readouterr().out
    assert path.read_text() == text
    assert main(["allocate", str(path), "--apply", "--floor", "0.1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["split"] == {"control": 0.1, "b": 0.9}
    after, ids = lw.Experiment.load(path), range(2000)
    assert after.analyze()["bought"].mean == pytest.approx(before.analyze()["bought"].mean)
    assert (after.assign(ids, march(2)) == before.assign(ids)).all()
    assert np.mean(after.assign(ids) == "b") == pytest.approx(0.9, abs=0.025)

import hashlib
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from itertools import accumulate
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.experiments import EVEN, experiment, march, write

import liftwise as lw

# Digests from coreutils: printf 'checkout\n1\nuser-42' | sha256sum
VECTORS = [
    ("checkout", 1, "user-42", "16f32432e701"),
    ("checkout", 2, "user-42", "afcd75c6d825"),
    ("search", 1, "user-42", "a3ce1bd3010e"),
    ("checkout", 1, 42, "3caed174a9ce"),
    ("checkout", 1, "Zoë", "be5858f5e2a4"),
    ("checkout", 1, UUID("A1B2C3D4-0000-4000-8000-000000000000"), "c734ae1b59e9"),
]
HUNDRED = {f"{n:02}": 1 for n in range(100)}


def versions(split, count):
    return [lw.Version(split, start=march(day + 1)) for day in range(count)]


def ramp(**options):
    phase = lw.Phase({"b": 90, "control": 10}, start=march(8))
    return experiment(lw.Version({"control": 90, "b": 10}, start=march(1), phases=[phase]), **options)


@pytest.mark.parametrize(("name", "version", "unit", "digest"), VECTORS)
def test_vectors_fall_on_the_exact_edge(name, version, unit, digest):
    position = int(digest, 16)
    for edge, arm in (position, "above"), (position + 1, "below"):
        split = {"below": edge, "above": 2**48 - edge}
        assert experiment(*versions(split, version), name=name).assign(unit) == arm


@given(
    st.text(min_size=1).filter(str.strip), st.lists(st.integers(0, 99), min_size=2, max_size=6).filter(any)
)
def test_agrees_with_the_documented_recipe(unit, weights):
    digest = hashlib.sha256(f"checkout\n1\n{unit}".encode()).hexdigest()
    position = Fraction(int(digest[:12], 16), 2**48) * sum(weights)
    expected = next(arm for arm, edge in enumerate(accumulate(weights)) if position < edge)
    split = {str(arm): weight for arm, weight in enumerate(weights)}
    assert experiment(lw.Version(split)).assign(unit) == str(expected)


def test_a_number_and_its_text_agree():
    assign = experiment(lw.Version(HUNDRED)).assign
    assert {assign(unit) for unit in (42, "42", np.int8(42), np.uint64(42), np.str_("42"))} == {"23"}
    assert assign(2**63 + 1) == assign("9223372036854775809")


@pytest.mark.parametrize(
    "unit",
    [42.0, np.float64(1), np.nan, "", "  ", None, True, b"42", "\ud800", {"a": 1}, {1, 2}, [[1]], [1, None]],
)
def test_what_is_no_id_is_refused(unit):
    with pytest.raises(lw.InputError, match=r"not an id|Unicode"):
        experiment(lw.Version(EVEN)).assign(unit)


@pytest.mark.parametrize("container", [list, tuple, iter, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("ids", [[2**60 + n for n in range(20)], [f"u{n}" for n in range(20)], []])
def test_arrays_agree_with_single_ids(container, ids):
    assign = experiment(lw.Version(HUNDRED)).assign
    assert assign(container(ids)).tolist() == [assign(unit) for unit in ids]


def test_a_whole_frame_is_not_taken_for_its_column_names():
    with pytest.raises(lw.InputError, match="one column"):
        experiment(lw.Version(EVEN)).assign(pd.DataFrame({"id": [1, 2]}))


def test_a_unit_keeps_the_arm_of_the_phase_in_which_it_was_first_seen():
    ids = range(2000)
    before = experiment(lw.Version({"control": 90, "b": 10})).assign(ids)
    after = experiment(lw.Version({"control": 10, "b": 90})).assign(ids)
    assign = ramp().assign
    assert (assign(ids, march(8) - timedelta(microseconds=1)) == before).all()
    assert (assign(ids, date(2020, 1, 1)) == before).all()
    assert (assign(ids, march(8)) == after).all()
    assert (assign(ids) == after).all()


def test_times_by_id_keep_their_zone_and_naive_ones_take_the_experiments():
    assign = ramp(scope=lw.Scope(time_zone="Asia/Tokyo")).assign
    aware = [march(7, 23), march(8, 1)]
    tokyo = [datetime(2026, 3, 8, 8), datetime(2026, 3, 8, 10)]
    for times in aware, pd.Series(aware), pl.Series(aware), pa.array(aware), tokyo, np.array(tokyo, "M8[ns]"):
        assert assign([42, 42], times).tolist() == ["control", "b"]


@pytest.mark.parametrize("times", [[march(1)], [march(1), None], [march(1), pd.NaT], 1_770_000_000, "soon"])
def test_bad_times_are_refused(times):
    with pytest.raises(lw.InputError, match=r"time"):
        ramp().assign([1, 2], times)


def test_a_planned_version_or_phase_takes_over_at_its_start(monkeypatch):
    soon = datetime.now(UTC) + timedelta(days=1)
    planned = experiment(lw.Version({"control": 1, "b": 0}), lw.Version({"control": 0, "b": 1}, start=soon))
    assert (planned.assign(1), planned.assign(1, version=2)) == ("control", "b")
    monkeypatch.setattr("liftwise.experiments.assignment.time", soon.timestamp)
    assert (planned.assign(1), planned.assign(1, version=1)) == ("b", "control")
    assert planned.assign(1, first_seen=march(1)) == "b"  # a returning unit starts afresh


def test_without_a_split_there_is_nothing_to_assign():
    with pytest.raises(lw.InputError, match=r"\[\[versions\]\]"):
        experiment().assign("user-42")


def test_an_experiment_survives_pickling(tmp_path):
    loaded = lw.Experiment.load(write(tmp_path))
    copy = pickle.loads(pickle.dumps(loaded))
    assert (copy.assign(range(50)) == loaded.assign(range(50))).all()
    assert copy.path == loaded.path


def test_assigning_needs_no_data_and_no_engine(tmp_path):
    script = (
        "import sys, liftwise as lw; print(lw.Experiment.load(sys.argv[1]).assign('user-42'),"
        " {'duckdb', 'sqlglot', 'matplotlib'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, write(tmp_path)], text=True)
        == "control set()\n"
    )


@pytest.mark.parametrize("count", [20_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("spell", [int, "user-{}".format], ids=["numbers", "text"])
def test_assignments_are_uniform_and_independent(count, spell):
    ids = [spell(n) for n in range(count)]
    revised = experiment(*versions(HUNDRED, 2))
    first, second = (revised.assign(ids, version=number).astype(int) for number in (1, 2))
    other = experiment(lw.Version(HUNDRED), name="checkout2").assign(ids).astype(int)
    uneven = experiment(lw.Version({"0": 89, "1": 10, "2": 1})).assign(ids).astype(int)

    def independent(one, another):
        return stats.chi2_contingency(stats.contingency.crosstab(one // 10, another // 10).count).pvalue

    p_values = {
        "uniform": stats.chisquare(np.bincount(first)).pvalue,
        "follows 89/10/1": stats.chisquare(np.bincount(uneven), np.array([0.89, 0.1, 0.01]) * count).pvalue,
        "versions": independent(first, second),
        "experiments": independent(first, other),
        "neighbouring ids": independent(first[::2], first[1::2]),
    }
    print(p_values)
    assert min(p_values.values()) > 0.001

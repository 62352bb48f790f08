import csv
import io
import json
import math

import pytest

import liftwise as lw
from liftwise.reporting.export import dumps, to_csv, to_json


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("count", [0, 1, 3])
def test_json_has_one_shape_and_loses_nothing(hostile, count):
    records = hostile.records() * count
    text = to_json(records)
    assert strict(text) == {"schema": 1, "tests": records}
    assert text.isascii()


def test_json_has_no_nan_or_infinity():
    assert strict(dumps({"NaN": [math.nan, -math.inf, 0.1]})) == {"NaN": [None, None, 0.1]}


def test_csv_keeps_numbers_unrounded_and_negative():
    result = lw.compare(lw.NumericTotals(mean=[-5, -10], sd=[1, 1], units=[300, 300]), arms=["control", "b"])
    control, b = table(result.to_csv())
    assert (b["arm"], b["units"], b["verdict"]) == ("b", "300", "keep_control")
    assert float(b["diff"]) == pytest.approx(-5)
    assert float(b["lift_low"]) == result.lift_low[1]
    assert control["lift"] == ""


def test_csv_has_a_row_for_each_arm_of_each_metric(analysis):
    found = [(row["metric"], row["arm"]) for row in table(analysis.to_csv())]
    assert found == [(metric, arm) for metric in ("bought", "spend", "load_ms") for arm in ("control", "b")]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+cmd", "'+cmd"),
        ("-2+3", "'-2+3"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("\t=1", r"\t=1"),
        ('a,"b"\n=c', r'a,"b"\n=c'),
        ("新しい", "新しい"),
    ],
)
def test_csv_text_is_never_a_formula(winner, name, cell):
    record = winner.records()[0] | {"name": name}
    assert [row["test"] for row in table(to_csv([record], ["mean"]))] == [cell, cell]


def test_a_test_without_figures_keeps_its_row(winner):
    verdict = {"action": "invalid", "arm": None, "reason": "One arm."}
    [row] = table(to_csv([winner.records()[0] | {"name": "t", "metrics": [], "verdict": verdict}], ["mean"]))
    assert (row["test"], row["verdict"], row["reason"], row["units"]) == ("t", "invalid", "One arm.", "")

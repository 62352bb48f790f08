import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from rich.cells import cell_len

import liftwise as lw
from liftwise.reporting import tables, terminal
from liftwise.reporting.blocks import Range
from liftwise.reporting.terminal import to_text


def rows(text, start):
    return [" ".join(line.split()) for line in text.splitlines() if line.startswith(start)]


def test_the_verdict_and_the_money_come_before_any_table(winner):
    opening = to_text(winner.records()).split("\n\n")[0]
    assert opening.startswith("Ship b\n")
    assert "\nShip b: it is worth about £" in opening
    assert "a year (£1,000,000 as measured)" in opening
    assert winner.verdict.money.startswith("Ship b: it is worth")


def test_the_table_holds_the_reference_figures():
    totals = lw.BinaryTotals(conversions=[381, 328, 10], units=[4717, 4733, 90])
    text = to_text(lw.compare(totals, arms=["control", "b", "c"], split="any").records(), full=True)
    # Integrated apart from liftwise: P(best) 0.1181, 0.0015, 0.8804; loss 0.0401, 0.0515, 0.0015.
    for arm, best, loss in [
        ("control", "11.8%", "4.0 pp"),
        ("b", "0.1%", "5.2 pp"),
        ("c", "88.0%", "0.15 pp"),
    ]:
        result, risk = rows(text, arm + "  ")
        assert result.endswith(" " + best)
        assert f" pp {loss}" in risk


def test_labels_follow_the_level():
    result = lw.compare(lw.BinaryTotals(conversions=[50, 60], units=[500, 500]), level=0.8)
    for text in (str(result), result.to_markdown(), result.to_html()):
        assert "80% interval" in text
        assert "90% interval" not in text


def test_a_withheld_lift_gives_way_to_the_difference():
    totals = lw.NumericTotals(mean=[0.26, 0.9], sd=[5.1, 5.0], units=[381, 390])
    text = to_text(lw.compare(totals, arms=["control", "b"]).records())
    assert "Difference" in rows(text, "Metric")[0]
    assert " +0.64 " in rows(text, "mean ")[0]


def test_an_arm_without_enough_data_shows_dashes():
    totals = lw.NumericTotals(mean=[2, 3, 4], sd=[1, 1, 0], units=[100, 100, 1])
    text = to_text(lw.compare(totals, arms=["control", "b", "thin"], split="any").records())
    assert rows(text, "thin")[0] == "thin 1 – – –"


def test_a_failed_check_is_the_headline_and_the_figures_remain():
    totals = lw.BinaryTotals(conversions=[500, 400], units=[5000, 4000])
    text = to_text(lw.compare(totals, arms=["control", "b"]).records())
    assert text.startswith("Invalid")
    assert "4,000" in rows(text, "b ")[0]
    assert len(rows(text, "Failed")) == 1


@pytest.mark.parametrize("name", ["winner", "hostile", "analysis"])
@pytest.mark.parametrize("full", [False, True])
def test_everything_fits_80_columns(name, full, request):
    text = to_text(request.getfixturevalue(name).records(), full=full)
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "\x1b" not in text


def test_segments_timeline_adjustments_and_guardrails_are_shown(analysis):
    text = to_text(analysis.records(), full=True)
    assert [row.split()[:3] for row in rows(text, "UK")] == [["UK", "1,000", "1,000"]] * 3
    days = rows(text, "2026-03-")
    assert days[0].startswith("2026-03-01 300 ")
    assert days[-1].startswith("2026-03-10 3,000 ")
    assert len(rows(text, "before ")) == len(rows(text, "as reported")) == 1
    assert "load_ms (guardrail, margin 25, lower is better)" in rows(text, "load_ms (")
    assert any(row.endswith(" safe") for row in rows(text, "b "))


def test_many_tests_take_a_line_each():
    conversions = np.array([[1000, 1300], [1300, 1000], [1000, 1001], [1000, 500]])
    units = np.array([[10_000, 10_000]] * 3 + [[10_000, 5000]])
    text = to_text(
        lw.compare(lw.BinaryTotals(conversions=conversions, units=units), arms=["control", "b"]).records()
    )
    assert "Ship: 1; keep control: 1; keep testing: 1; invalid: 1." in text
    assert rows(text, "0 ") == ["0 ship b 20,000 +30.0% >99.9%"]
    assert rows(text, "1 ") == ["1 keep control control 20,000 baseline >99.9%"]
    assert rows(text, "Failed")[0].startswith('Failed In "3": ')


def test_many_tests_state_a_shared_assumption_once():
    totals = lw.BinaryTotals(conversions=np.full((40, 2), 100), units=np.full((40, 2), 1000))
    text = to_text(lw.compare(totals, arms=["control", "b"], split="any").records())
    [note] = rows(text, "Note")
    assert note.startswith("Note In 40 tests, such as ")


def test_versions_show_their_shares_and_which_is_analysed():
    first = {"number": 1, "start": "2026-03-01T00:00:00+00:00", "end": "2026-03-08T09:30:00.123456Z"}
    second = {"number": 2, "start": first["end"], "end": None}
    history = [
        first | {"split": {"a": 9, "b": 1}, "note": None, "current": False},
        second | {"split": {"a": 1, "b": 1}, "note": "ramp", "current": True},
    ]
    assert rows(terminal.render([tables.versions(history)]), ("1", "2")) == [
        "1 2026-03-01 2026-03-08 09:30:00Z a 90%, b 10%",
        "2 (shown) 2026-03-08 09:30:00Z a 50%, b 50% ramp",
    ]


def test_text_outputs_load_no_heavy_library():
    script = """
import sys, liftwise as lw
result = lw.compare(lw.BinaryTotals(conversions=[1, 2], units=[10, 10]))
str(result), result.to_json(), result.to_csv(), result.to_markdown()
print({"jinja2", "matplotlib", "rich.console"} & set(sys.modules))
result.to_html()
print({"matplotlib.pyplot"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["set()", "set()"]


def test_five_metrics_fit_a_screen_and_the_rest_is_on_request():
    rng = np.random.default_rng(2)
    columns = {f"m{number}": rng.normal(10, 1, 4000) for number in range(5)}
    frame = pa.table({"arm": ["control", "b"] * 2000, **columns})
    analysis = lw.analyze(frame, arm="arm", metrics=[*map(lw.Numeric, columns)])
    text = to_text(analysis.records())
    assert len(text.splitlines()) <= 24
    assert [len(rows(text, f"{name} ")) for name in columns] == [1] * 5
    assert text.endswith("to_text(full=True).")
    assert "The risk of choosing each arm" in analysis.to_text(full=True)


@pytest.mark.parametrize(
    ("means", "lower_is_better", "reading", "code"),
    [
        ([10, 12], False, "likely better", "32"),
        ([10, 12], True, "likely worse", "31"),
        ([10, 8], True, "likely better", "32"),
        ([-10, -12], False, "likely worse", "31"),
    ],
)
def test_the_scorecard_reads_good_and_bad_whatever_the_sign(means, lower_is_better, reading, code):
    result = lw.compare(lw.NumericTotals(means, [1, 1], [900, 900]), lower_is_better=lower_is_better)
    assert f"\x1b[1;{code}m{reading}" in to_text(result.records(), colour=True)


def test_the_small_plot_touches_zero_only_if_the_interval_holds_it():
    drawn = [terminal._plot(Range(*ends)) for ends in [(0.01, 0.6, 1), (-0.01, 0.4, 1), (-1, -0.8, -0.6)]]
    assert drawn == ["     |--o--", "    -+-o---", "-o-  |     "]


def test_raw_counts_are_those_given(winner):
    assert (winner.successes.tolist(), winner.observed.tolist()) == ([2000, 2400], [0.1, 0.12])
    assert rows(str(winner), "b ")[0].startswith("b 20,000 2,400 ")

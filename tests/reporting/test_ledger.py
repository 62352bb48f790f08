"""Where the rows went, and a funnel's steps."""

import pyarrow as pa
import pytest
from support.pages import Page

import liftwise as lw


def squeezed(text):
    return " ".join(text.split())


@pytest.mark.parametrize(("armless", "amiss"), [(0, False), (2, False), (100, True)])
def test_the_ledger_is_out_of_the_way_unless_rows_are_amiss(armless, amiss):
    arms = ["control", "b"] * 500 + [None] * armless
    frame = pa.table({"arm": arms, "bought": [int(row % 10 < 2) for row in range(len(arms))]})
    analysis = lw.analyze(frame, arm="arm", metrics=[lw.Binary("bought")])
    for text in analysis.to_text(full=True), Page(analysis.to_html()).text:
        assert "counted 1,000 500 500 1,000" in squeezed(text)
        assert (f"no arm {armless}" in squeezed(text)) == bool(armless)
    assert ("Where the rows went" in str(analysis)) == amiss
    assert ("Where the rows went</h2>\n<details>" in analysis.to_html()) != amiss


def test_a_funnel_is_tabled_and_drawn_with_its_onward_rates_marked():
    users = range(400)
    exposures = pa.table({"id": users, "arm": ["control", "b"] * 200, "at": ["2026-03-01 09:00"] * 400})
    steps = [(user, "view", "2026-03-01 10:00") for user in users[:200]]
    steps += [(user, "buy", "2026-03-01 11:00") for user in users[:80]]
    log = pa.table(dict(zip(("id", "event", "at"), map(list, zip(*steps, strict=True)), strict=True)))
    events = lw.Events(log, unit="id", time="at", name="event")
    funnel = lw.Funnel(["view", "buy"])
    analysis = lw.analyze(exposures, arm="arm", unit="id", time="at", events=events, metrics=[funnel])
    for text in str(analysis), Page(analysis.to_html()).text:
        assert "buy b 40 20% 40%" in squeezed(text)
        assert "not causal" in squeezed(text)
    bars = analysis.plot("steps").axes[0].patches
    assert [bar.get_width() for bar in bars] == [0.5, 0.5, 0.2, 0.2]

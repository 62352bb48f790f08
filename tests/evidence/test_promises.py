"""The limits that docs/evidence.md claims for forecasts."""

import forecast
import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("arms", [2, 5])
@pytest.mark.parametrize("scale", forecast.SCALES)
def test_shipped_arms_deliver_their_forecasts(scale, arms):
    row = forecast.promises(scale, arms)
    assert 0.85 <= float(row["forecast / delivered"]) <= 1.45
    assert row["truth below `forecast_low`"] <= 0.1


def test_a_learned_prior_does_so_where_most_ideas_lose():
    row = forecast.promises(0.02, centre=-0.02, learned=True)
    assert 0.85 <= float(row["forecast / delivered"]) <= 1.45 < float(row["`impact` / delivered"])
    assert row["truth below `forecast_low`"] <= 0.1

"""Figures that others have published for the same models."""

import pytest

import liftwise as lw


def test_insiders_three_arm_example():
    result = lw.compare(lw.BinaryTotals([381, 328, 10], [4717, 4733, 90]))
    assert result.prob_best == pytest.approx([0.1181449962, 0.0014867049, 0.8803682989], abs=1e-9)
    assert result.expected_loss == pytest.approx([0.0400817911, 0.0515485682, 0.0014659274], abs=1e-9)


def test_bayestest_rust():
    result = lw.compare(lw.BinaryTotals([100, 250], [200, 400]))
    assert result.prob_best[1] == pytest.approx(0.99824356868812, abs=1e-9)


def test_growthbooks_losses():
    result = lw.compare(lw.BinaryTotals([49, 51], [100, 100]))
    assert result.expected_loss == pytest.approx([0.03872, 0.01912], abs=5e-6)


def test_john_d_cooks_inequality():
    result = lw.compare(lw.BinaryTotals([2, 90], [2, 100]))
    assert result.chance_to_beat[1] == pytest.approx(0.713, abs=5e-4)

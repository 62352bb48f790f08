"""What must hold whatever the data: agreement with sampling, and symmetry."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import liftwise as lw
from liftwise.inference.comparison import Comparison
from liftwise.results.fields import POSTERIOR_FIELDS

UNITLESS = ("prob_best", "chance_to_beat", "lift", "lift_low", "lift_high", "lift_mean")


@st.composite
def totals(draw, kinds=("binary", "numeric", "ratio", "revenue")):
    kind, arms = draw(st.sampled_from(kinds)), draw(st.integers(2, 5))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    units = np.rint(10 ** (draw(st.floats(1.5, 8)) + rng.uniform(0, 1, arms)))
    hits = rng.binomial(units.astype(int), draw(st.floats(0.3, 0.8)))
    mean = lw.NumericTotals(
        50 + 20 * rng.normal(size=arms) / np.sqrt(units), rng.uniform(10, 30, arms), units
    )
    if kind == "ratio":
        return lw.RatioTotals(mean, lw.NumericTotals(2, 0.5, units), draw(st.floats(-0.9, 0.9)))
    if kind == "revenue":
        return lw.RevenueTotals(hits * mean.mean, hits, units, draw(st.sampled_from([None, 0.0, 0.5, 1.0])))
    return mean if kind == "numeric" else lw.BinaryTotals(hits, units)


def assert_same(ours, theirs, result, fields=POSTERIOR_FIELDS):
    width = (result.mean_high - result.mean_low).max()
    for field in fields:
        slack = 1e-8 if field in UNITLESS else 1e-7 * width
        assert_allclose(ours(field), theirs(field), rtol=1e-7, atol=slack, err_msg=field)


@settings(max_examples=25)
@given(totals(), st.booleans())
def test_figures_agree_with_sampling(totals, lower):
    result, count = lw.compare(totals, lower_is_better=lower), 40_000
    draws = result.draws(count, seed=1)
    merit = -draws if lower else draws
    diff, control = (draws - draws[:, :1])[:, 1:], abs(draws[:, :1])

    def assert_mean(samples, expected):
        error = samples.std(axis=0) / np.sqrt(count) + 2 * abs(samples).max() / count
        assert (abs(samples.mean(axis=0) - expected) <= 5 * error + 1e-4 * (samples.dtype == bool)).all()

    assert_mean(draws - result.mean, 0)
    assert_mean(merit == merit.max(axis=1, keepdims=True), result.prob_best)
    assert_mean(merit.max(axis=1, keepdims=True) - merit, result.expected_loss)
    assert_mean((merit > merit[:, :1])[:, 1:], result.chance_to_beat[1:])
    assert_mean(diff / control, np.nan_to_num(result.lift_mean[1:], nan=(diff / control).mean(axis=0)))
    for samples, ends, share in [
        (draws, result.mean_low, 0.05),
        (draws, result.mean_high, 0.95),
        (diff, result.diff_low[1:], 0.05),
        (diff, result.diff_high[1:], 0.95),
        (diff / control, result.lift_low[1:], 0.05),
        (diff / control, result.lift[1:], 0.5),
        (diff / control, result.lift_high[1:], 0.95),
    ]:
        assert_mean(samples < ends, share)


@given(totals(), st.randoms())
def test_arms_in_another_order_keep_their_figures(totals, random):
    arms = [f"arm {at}" for at in range(totals.shape[-1])]
    order = random.sample(range(len(arms)), len(arms))
    result = lw.compare(totals, arms)
    shuffled = lw.compare(totals[order], [arms[at] for at in order], control="arm 0")
    assert_same(lambda field: getattr(shuffled, field), lambda field: getattr(result, field)[order], result)


@given(totals(("numeric", "ratio", "revenue")), st.sampled_from([1e-30, 0.01, 100, 1e30]))
def test_a_change_of_units_changes_only_the_units(totals, factor):
    def convert(side):
        return lw.NumericTotals(side.mean * factor, side.sd * factor, side.units)

    if totals.kind == "revenue":
        converted = lw.RevenueTotals(totals.revenue * factor, totals.buyers, totals.units, totals.cv)
    elif totals.kind == "ratio":
        converted = lw.RatioTotals(convert(totals.numerator), totals.denominator, totals.correlation)
    else:
        converted = convert(totals)
    result, other = lw.compare(totals), lw.compare(converted)
    assert_same(
        lambda field: getattr(other, field) / (1 if field in UNITLESS else factor),
        lambda field: getattr(result, field),
        result,
    )


@given(totals(("binary",)))
def test_fewer_failures_is_more_successes(totals):
    result = lw.compare(totals)
    failures = lw.compare(
        lw.BinaryTotals(totals.units - totals.conversions, totals.units), lower_is_better=True
    )
    fields = ("prob_best", "chance_to_beat", "expected_loss")
    assert_same(lambda field: getattr(failures, field), lambda field: getattr(result, field), result, fields)
    assert_allclose(
        -failures.diff_high, result.diff_low, atol=1e-6 * np.nanmax(result.diff_high - result.diff_low)
    )


@pytest.mark.parametrize("kind", ["binary", "numeric", "revenue"])
def test_a_batch_gives_each_test_its_own_figures(kind):
    rng = np.random.default_rng(5)
    units = np.rint(10 ** rng.uniform(-0.5, 5, (3, 4, 3)))
    hits = rng.binomial(units.astype(int), 0.2)
    batch = {
        "binary": lw.BinaryTotals(hits, units),
        "numeric": lw.NumericTotals(9 + rng.normal(size=units.shape), 2, units),
        "revenue": lw.RevenueTotals(hits * 30.0, hits, units),
    }[kind]
    result = lw.compare(batch)
    assert np.isnan(result.prob_best).any()
    for at in np.ndindex(3, 4):
        alone = lw.compare(batch[at])
        for field in POSTERIOR_FIELDS:
            assert_allclose(getattr(result, field)[at], getattr(alone, field), rtol=1e-8, atol=1e-12)


def test_an_empty_batch_has_empty_figures():
    nothing = np.zeros((0, 3))
    for totals in lw.BinaryTotals(nothing, nothing), lw.RevenueTotals(nothing, nothing, nothing):
        assert all(getattr(lw.compare(totals), field).shape == (0, 3) for field in POSTERIOR_FIELDS)


def test_a_normal_prior_weights_by_precision():
    totals = lw.NumericTotals(mean=[10, 14], sd=2000, units=1_000_000)
    result = lw.compare(totals, prior=[None, lw.NormalPrior(mean=9, sd=1)])
    assert result.mean == pytest.approx([10, (14 / 4 + 9) / (1 / 4 + 1)])
    assert result.mean_high[1] - result.mean[1] == pytest.approx(1.644854 * (1 / 4 + 1) ** -0.5, rel=1e-5)


@pytest.mark.parametrize(
    "totals",
    [
        lw.BinaryTotals([3, 40], [50, 400]),
        lw.BinaryTotals([3e5, 4e5], [5e6, 5e6]),
        lw.NumericTotals([5, 6], 3, 30),
        lw.RevenueTotals([900, 1200], [30, 35], 500),
    ],
)
def test_a_charts_density_holds_nearly_all_the_mass(totals):
    values, heights = Comparison(totals).density(400)
    assert np.trapezoid(heights, values) == pytest.approx([0.999, 0.999], abs=1e-4)


@pytest.mark.parametrize("shape", [0.05, 0.1, 0.5])
def test_the_lift_over_a_control_without_conversions_under_a_thin_prior(shape):
    rng, count = np.random.default_rng(0), 200_000

    def log_gamma(size):  # a direct draw would underflow
        return np.log(rng.gamma(size + 1, size=count)) + np.log(rng.random(count)) / size

    control, arm = (-np.logaddexp(0, log_gamma(shape + 1000 - x) - log_gamma(shape + x)) for x in (0, 50))
    result = lw.compare(lw.BinaryTotals([0, 50], 1000), prior=lw.BetaPrior(shape, shape))
    ends = np.log1p([result.lift_low[1], result.lift[1], result.lift_high[1]])
    assert ends == pytest.approx(np.quantile(arm - control, [0.05, 0.5, 0.95]), rel=0.02)

import numpy as np
import pytest
from scipy import integrate, special, stats

import liftwise as lw
from liftwise.inference.comparison import Comparison
from liftwise.inference.mixtures import Mixture
from liftwise.inference.pooling import SPREAD, pooled_lifts, shrink


def pooled(totals, **options):
    return np.array(pooled_lifts(Comparison(totals, **options))[:3])


def normal_model_cdf(x, segment, centre, sd):
    """The same model as one multivariate Normal for each τ, with a very wide prior on μ."""

    def given(tau):
        prior = tau**2 * np.eye(len(centre)) + 1e4
        seen = prior + np.diag(sd**2)
        gain = np.linalg.solve(seen, prior[segment])
        log_mass = -0.5 * (centre @ np.linalg.solve(seen, centre) + np.linalg.slogdet(seen)[1])
        mass = np.exp(log_mass) * stats.halfnorm.pdf(tau, scale=SPREAD)
        return mass * np.array([special.ndtr((x - gain @ centre) / np.sqrt(gain[segment]) / sd[segment]), 1])

    below, total = integrate.quad_vec(given, 0, 3, epsrel=1e-7, points=[0.01, 0.1])[0]
    return below / total


def binomial_model(conversions, units):
    """Quantiles of lift from the exact binomial likelihood, with everything summed on grids."""
    log_lift, base = np.linspace(-2, 2, 401), np.linspace(-14, -2.6, 600)[:, None]
    likelihood = np.array(
        [
            (stats.binom.pmf(x[0], n[0], np.exp(base)) * stats.binom.pmf(x[1], n[1], np.exp(base + log_lift)))
            .sum(axis=0)
            for x, n in zip(conversions, units, strict=True)
        ]
    )  # fmt: skip
    mass = 0
    for tau in np.arange(0.01, 1, 0.02):
        kernel = np.exp(-0.5 * np.minimum(((log_lift - log_lift[:, None]) / tau) ** 2, 200))
        kernel /= kernel[200].sum()
        given_mu = likelihood @ kernel + 1e-60
        others = given_mu.prod(axis=0) / given_mu
        mass = mass + stats.halfnorm.pdf(tau, scale=SPREAD) * likelihood * (others @ kernel)
    cdf = (mass.cumsum(axis=1) - mass / 2) / mass.sum(axis=1, keepdims=True)
    return np.array([np.interp([0.5, 0.05, 0.95], row, log_lift) for row in cdf]).T


@pytest.mark.parametrize(
    ("centre", "sd"),
    [([0.02, 0.1], [0.03, 0.05]), ([0.0, 0.3, -0.1, 0.05], [0.01, 0.2, 0.05, 1]), ([0, 1], [0.02, 0.02])],
)
def test_the_normal_model_matches_a_slow_reference(centre, sd):
    centre, sd = np.array(centre, float), np.array(sd, float)
    quantiles = Mixture(*np.broadcast_arrays(*shrink(centre, sd**-2))).quantiles(
        special.ndtri(np.array([0.05, 0.5]))
    )
    for segment in (0, len(centre) - 1):
        found = [normal_model_cdf(x, segment, centre, sd) for x in quantiles[:, segment]]
        assert found == pytest.approx([0.05, 0.5], abs=1e-5)


def test_counts_agree_with_the_binomial_likelihood_even_at_zero():
    conversions = [[400, 460], [90, 85], [0, 4], [12, 0], [30, 48]]
    units = [[20000, 20000], [9000, 9000], [300, 300], [2700, 300], [2000, 2000]]
    expected = binomial_model(conversions, units)
    found = np.log1p(pooled(lw.BinaryTotals(conversions, units))[..., 1])
    assert (abs(found - expected) < 0.04 * (expected[2] - expected[1])).all()


@pytest.mark.parametrize("kind", ["binary", "revenue", "numeric"])
def test_intervals_cover_truths_drawn_from_the_model(kind):
    rng = np.random.default_rng(1)
    covered = []
    for _ in range(150):
        lift = np.expm1(0.1 + abs(rng.normal(0, SPREAD)) * rng.normal(size=6))
        units = np.outer(rng.choice([100, 1000, 10000], 6), [4, 1])
        mean = rng.uniform(0.01, 0.05, (6, 1)) * np.column_stack([np.ones(6), 1 + lift])
        buyers = rng.binomial(units, mean)
        totals = {
            "binary": lw.BinaryTotals(buyers, units),
            "revenue": lw.RevenueTotals(rng.gamma(buyers, 30), buyers, units, cv=1),
            "numeric": lw.NumericTotals(rng.normal(mean, 0.03 / np.sqrt(units)), 0.03, units),
        }[kind]
        _, low, high = pooled(totals)[..., 1]
        covered.append((low < lift) & (lift < high))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.035)


def test_many_sparse_segments_at_an_uneven_split_invent_no_lift():
    units = np.tile([900, 100], (400, 1))
    conversions = np.random.default_rng(2).binomial(units, 0.004)
    overall = conversions.sum(axis=0) / units.sum(axis=0)
    lift = pooled(lw.BinaryTotals(conversions, units))[0, :, 1]
    assert lift.mean() == pytest.approx(overall[1] / overall[0] - 1, abs=0.02)


def twenty_segments(kind, lifts, runs, units=(10_000, 10_000)):
    rng = np.random.default_rng(4)
    mean = rng.uniform(0.04, 0.06, (runs, 20, 1)) * np.column_stack([np.ones(20), 1 + lifts])
    buyers = rng.binomial(units, mean)
    totals = {
        "binary": lw.BinaryTotals(buyers, units),
        "revenue": lw.RevenueTotals(rng.gamma(4 * buyers, 30), buyers, units, cv=0.5),
        "numeric": lw.NumericTotals(rng.normal(mean, 0.2 / np.sqrt(units)), 0.2, units),
    }[kind]
    return pooled_lifts(Comparison(totals))


@pytest.mark.parametrize("kind", ["binary", "revenue", "numeric"])
def test_one_broken_segment_stands_out_and_keeps_its_lift(kind):
    found = twenty_segments(kind, np.r_[-0.2, np.full(19, 0.05)], 100)
    flagged = found.stands_out[:, 0, 1]
    assert flagged.mean() > 0.7  # its z is about 4
    assert found.stands_out[:, 1:].any(axis=(1, 2)).mean() < 0.1
    assert found.pooled_lift[flagged, 0, 1].mean() == pytest.approx(-0.2, abs=0.02)
    assert found.pooled_lift[flagged, 1:, 1].mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("kind", ["binary", "revenue", "numeric"])
def test_like_segments_seldom_stand_out(kind):
    found = twenty_segments(kind, np.full(20, 0.05), 400, units=(9000, 1000))
    assert found.stands_out.any(axis=(1, 2)).mean() < 0.08


def test_large_segments_keep_their_own_lifts_whatever_their_baselines():
    lift = pooled(lw.BinaryTotals([[1e6, 3e6], [5e7, 2.5e7]], [1e8, 1e8]))[0, :, 1]
    assert lift == pytest.approx([2, -0.5], abs=1e-3)
    lift = pooled(lw.NumericTotals([[-10, -5], [2, 8], [5, 6]], [[1, 1], [1, 1], [0, 0]], [1e7, 1e7]))[
        0, :, 1
    ]
    assert lift == pytest.approx([0.5, 3, 0.2], abs=1e-3)


@pytest.mark.parametrize("arm", [[0.5, -0.34], [1.1, -2.0], [-0.5, -0.4]])
def test_a_large_segment_keeps_its_own_lift_where_the_mean_changes_sign(arm):
    lift = pooled(lw.NumericTotals(np.column_stack([[1, 1], arm]), 0.3, [1e6, 1e6]))[0, :, 1]
    assert lift == pytest.approx(np.subtract(arm, 1), abs=1e-3)


@pytest.mark.parametrize("kind", ["binary", "revenue", "numeric"])
def test_each_test_of_a_batch_is_pooled_as_if_alone(kind):
    rng = np.random.default_rng(3)
    units = rng.choice([0, 30, 1000, 100_000], (8, 4, 3))
    buyers = rng.binomial(units, rng.choice([1e-5, 0.1], (8, 1, 3)))
    totals = {
        "binary": lw.BinaryTotals(buyers, units),
        "revenue": lw.RevenueTotals(rng.gamma(buyers, 30), buyers, units),
        "numeric": lw.NumericTotals(rng.normal(5, 1, units.shape), 3, units),
    }[kind]
    alone = np.stack([pooled(totals[test], control=1) for test in range(8)], axis=1)
    np.testing.assert_allclose(pooled(totals, control=1), alone, rtol=1e-6, atol=1e-8)


def test_a_single_segment_keeps_its_own_figures():
    alone = Comparison(lw.BinaryTotals([[3, 0, 9]], [100, 100, 100]), control=2, level=0.8)
    np.testing.assert_array_equal(pooled_lifts(alone)[:3], [alone.lift, alone.lift_low, alone.lift_high])


def test_what_cannot_be_told_is_nan():
    figures = pooled(lw.BinaryTotals([[5, 9, 0], [0, 0, 0], [7, 0, 0]], [[90] * 3, [90] * 3, [90, 0, 90]]))
    assert np.isnan(figures[0]).tolist() == [[True, False, True], [True, False, True], [True, True, True]]
    figures = pooled(lw.NumericTotals([[5, 6], [0.1, 3], [4, 5]], 2, [100, 100]))
    assert np.isnan(figures[0, :, 1]).tolist() == [False, True, False]

import numpy as np
import pytest
from scipy import integrate, stats

import liftwise as lw
from liftwise.inference.learning import learn_lifts, log_evidence
from liftwise.inference.shrinkage import shrink


def true_means(rng, scale, tests, arms):
    baseline = rng.uniform(0.02, 0.06, (tests, 1))
    return baseline * np.exp(scale / np.sqrt(2) * rng.standard_t(4, (tests, arms)))


def past_tests(kind, scale, tests=400, arms=3, units=20_000):
    rng = np.random.default_rng(7)
    mean = true_means(rng, scale, tests, arms)
    buyers = rng.binomial(units, mean)
    noisy = lw.NumericTotals(rng.normal(mean, 0.1 / np.sqrt(units)), 0.1, units)
    return {
        "binary": lw.BinaryTotals(buyers, units),
        "revenue": lw.RevenueTotals(rng.gamma(buyers, 30), buyers, units, cv=1),
        "numeric": noisy,
        "ratio": lw.RatioTotals(noisy, lw.NumericTotals(np.full(mean.shape, 2), 0, units)),
    }[kind]


@pytest.mark.parametrize("means", [[0, 0.05], [-0.1, 0, 0.02], [0, 1.5]])
def test_the_evidence_for_a_scale_matches_plain_sums(means):
    sds, x = np.array([0.02, 0.1, 0.04])[: len(means)], np.linspace(-1.5, 3, 1501)
    likelihoods = stats.norm.pdf(x[:, None], means, sds)

    def expected(scale):
        evidence = stats.t.pdf(x - x[:, None], 4, scale=scale / np.sqrt(2)) @ likelihoods
        return np.log(integrate.trapezoid(evidence.prod(axis=1), x))

    group = np.array([means, sds**2, 0 * sds])[..., None]
    found = log_evidence(group, 0.03) - log_evidence(group, 0.2)
    assert found == pytest.approx(expected(0.03) - expected(0.2), abs=0.02)


@pytest.mark.parametrize("kind", ["binary", "revenue", "numeric", "ratio"])
def test_the_true_scale_is_recovered(kind):
    learned = lw.learn_prior(past_tests(kind, 0.08))
    assert learned.prior.scale == pytest.approx(0.08, rel=0.1)
    assert learned.scale_low < learned.prior.scale < learned.scale_high
    assert 0 < learned.shrunk_lift < learned.winner_lift


def losing_tests(rng, tests, variants=1, error=0.02):
    """True log lifts about −3%, and their estimates, which share the noise of each test's control."""
    arms = 0.02 / np.sqrt(2) * rng.standard_t(4, (tests, variants + 1))
    seen = arms + rng.normal(0, error / np.sqrt(2), arms.shape)
    return ((each[:, 1:] - each[:, :1] - 0.03).ravel() for each in (arms, seen))


def test_the_centre_and_its_doubt_match_a_plain_sum():
    _, seen = losing_tests(np.random.default_rng(1), 15)
    centres, scales, u = np.linspace(-0.08, 0.02, 81), np.linspace(5e-4, 0.1, 100), np.linspace(-40, 40, 801)
    pair = np.convolve(*[stats.t.pdf(u, 4)] * 2, "same")
    away = (seen - centres[:, None])[..., None]
    mass = np.array(
        [(np.exp(-0.5 * ((away - u * s / 2**0.5) / 0.02) ** 2) @ pair).prod(axis=1) for s in scales]
    )
    mass *= stats.norm.pdf(scales, 0, 0.5)[:, None] * stats.norm.pdf(centres, 0, 0.1)
    mass /= mass.sum()
    mean = mass.sum(axis=0) @ centres
    learned = learn_lifts(seen, np.full(15, 0.02))
    assert learned.prior.centre == pytest.approx(mean, abs=5e-4)
    sd = np.sqrt(mass.sum(axis=0) @ (centres - mean) ** 2)
    assert np.sqrt(learned.centres.variance) == pytest.approx(sd, rel=0.1)  # by a parabola, from 15 tests
    assert learned.centres.average(learned.scales) == pytest.approx(mass.sum(axis=1) @ scales, rel=0.03)


def test_variants_that_share_a_control_teach_the_centre_and_the_scale():
    _, seen = losing_tests(np.random.default_rng(2), 400, variants=3)
    order = np.random.default_rng(3).permutation(1200)[:1100]
    seen[order[0]] = np.nan
    prior = learn_lifts(seen[order], np.full(1100, 0.02), [f"test {at // 3}" for at in order]).prior
    assert (prior.centre, prior.scale) == pytest.approx((-0.03, 0.02), abs=0.003)
    with pytest.raises(lw.InputError, match="at least 10"):
        learn_lifts(seen[:12], np.full(12, 0.02), np.arange(12) // 3)


def test_where_most_ideas_lose_winners_are_promised_what_they_deliver():
    rng = np.random.default_rng(4)
    rates = 0.04 * np.exp(np.outer(rng.normal(-0.03, 0.03, 20_000), [0, 1]))
    totals = lw.BinaryTotals(rng.binomial(50_000, rates), 50_000)
    learned = lw.learn_prior(totals[:300])
    assert learned.centre_low < -0.03 < learned.centre_high
    won = lw.compare(totals).chance_to_beat[:, 1] > 0.95
    promised = lw.compare(totals[won], prior=learned.prior).forecast_lift[:, 1].mean()
    assert promised == pytest.approx((rates[won, 1] / 0.04 - 1).mean(), abs=0.01)
    assert lw.compare(totals[won]).lift[:, 1].mean() > promised + 0.04


@pytest.mark.parametrize("prior", [None, lw.LiftPrior(0.02, centre=-0.03)])
def test_draws_of_lifts_follow_their_posterior(prior):
    seen, errors = np.array([0.05, -0.01]), np.array([0.02, 0.005])
    posterior = shrink(seen, errors, prior)
    draws = posterior.draw(np.random.default_rng(0), 40_000)
    assert draws.mean(axis=0) == pytest.approx(posterior.mean, abs=5e-4)
    assert draws.var(axis=0) == pytest.approx(posterior.variance, rel=0.04)
    assert (draws < posterior.quantiles(np.array([-1.0]))).mean() == pytest.approx(0.1587, abs=0.005)


def test_the_order_of_the_tests_does_not_matter():
    units = np.full((398, 2), 10**7)
    conversions = np.full((398, 2), 400_000)
    conversions[:, 1] += np.where(np.arange(398) % 4 == 0, 2_000, 100_000)
    scales = [
        lw.learn_prior(lw.BinaryTotals(each, units)).prior.scale
        for each in (conversions, np.sort(conversions, axis=0))
    ]
    assert scales[0] == pytest.approx(scales[1], rel=1e-3)


def test_noise_in_small_tests_is_not_taken_for_real_differences():
    learned = lw.learn_prior(past_tests("binary", 0, tests=1000, units=600))
    assert learned.prior.scale < 0.05  # beside a standard error of 0.3
    assert learned.shrunk_lift < 0.1 * learned.winner_lift


def test_the_interval_from_few_tests_covers_the_true_scale():
    rng = np.random.default_rng(8)
    fits = [
        lw.learn_prior(lw.BinaryTotals(rng.binomial(20_000, true_means(rng, 0.1, 15, 2)), 20_000))
        for _ in range(40)
    ]
    assert 31 <= sum(fit.scale_low < 0.1 < fit.scale_high for fit in fits) < 40


def test_the_typical_winner_is_shrunk_as_compare_would_shrink_it():
    learned = lw.learn_prior(lw.BinaryTotals([[4000, 4200]] * 3 + [[4000, 4010]] * 20, 100_000))
    assert learned.winner_lift == pytest.approx(0.05)
    result = lw.compare(lw.BinaryTotals([4000, 4200], 100_000), prior=learned.prior)
    assert learned.shrunk_lift == pytest.approx(result.lift_mean[1], rel=0.03)


def test_a_list_gives_what_a_batch_does_and_thin_tests_are_counted():
    batch = past_tests("binary", 0.1, tests=30)
    learned = lw.learn_prior([*(batch[test] for test in range(30)), lw.BinaryTotals([1, 3], 40)])
    assert learned.prior.scale == pytest.approx(lw.learn_prior(batch).prior.scale)
    assert "Learned from 30 tests, leaving out 1 that had too little data." in str(learned)


@pytest.mark.parametrize(
    ("past", "message"),
    [
        ([], "at least 10 past tests to learn from, and 0 can be used"),
        (past_tests("binary", 0.1, tests=9), "9 can be used"),
        (lw.NumericTotals([[-3, -2]] * 20, 1, 100), "clearly above zero"),
        ("past.csv", "what analyze_many returns"),
        ([lw.BinaryTotals([1, 2], 9), lw.BinaryTotals([1, 20], 9)], "index 1 .* 20 conversions but only 9"),
    ],
)
def test_what_cannot_be_learned_from_gets_a_message(past, message):
    with pytest.raises(lw.InputError, match=message):
        lw.learn_prior(past)

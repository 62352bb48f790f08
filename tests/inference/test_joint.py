import numpy as np
import pytest
from scipy import special, stats
from support.joint_reference import JointReference, grid

import liftwise as lw
from liftwise.inference import lattice
from liftwise.inference.comparison import Comparison
from liftwise.inference.joint_comparison import comparison_of

FIELDS = (
    "mean mean_low mean_high sd prob_best chance_to_beat expected_loss diff diff_low diff_high "
    "lift lift_low lift_high lift_mean"
).split()


def binary(conversions, units):
    def likelihood(x, n):
        return lambda rate: special.xlogy(x, rate) + special.xlog1py(n - x, -np.minimum(rate, 1))

    totals = lw.BinaryTotals(conversions, units)
    return totals, list(map(likelihood, totals.conversions, totals.units))


def numeric(mean, sd, units):
    totals = lw.NumericTotals(mean, sd, units)
    arms = zip(totals.mean, totals.sd, totals.units, strict=True)
    return totals, [stats.t(n - 1, m, s / np.sqrt(n)).logpdf for m, s, n in arms]


def revenue(amounts, buyers, units):
    likelihoods = []
    for amount, x, n in zip(amounts, buyers, units, strict=True):
        spend, s = (amount + sum(amounts) / sum(buyers)) / (x + 1), max((x + 1) / 4, 2)
        shape, mean = 1 + x * (n + 3) / (n - x + 1), spend * (x + 1) / (n + 2)
        likelihoods.append(stats.betaprime(shape, s + 1, scale=mean * s / shape).logpdf)
    return lw.RevenueTotals(amounts, buyers, units), likelihoods


# The data, the prior, and the reference's grid: its middle, width and ends, as log means.
CASES = {
    "ordinary": (binary([381, 328, 10], [4717, 4733, 90]), lw.LiftPrior(0.1), (-2.6, 0.3, -6, 0)),
    "centred": (binary([400, 460, 431], 10000), lw.LiftPrior(0.03, centre=-0.04), (-3.15, 0.2, -3.7, -2.7)),
    "centred, few": (binary([0, 6, 2], [200, 200, 100]), lw.LiftPrior(0.5, centre=-0.3), (-4, 1, -200, 0)),
    "wide prior": (binary([400, 420, 431], 10000), lw.LiftPrior(1), (-3.18, 0.05, -3.8, -2.6)),
    "narrow prior": (binary([40, 55], 1000), lw.LiftPrior(0.02), (-3.05, 1, -4.1, -2.2)),
    "conflict": (binary([1000, 1250], 20000), lw.LiftPrior(0.01), (-2.88, 1, -3.25, -2.55)),
    "no conversions": (binary([0, 6, 2], [200, 200, 100]), lw.LiftPrior(0.5), (-4, 1, -200, 0)),
    "one conversion": (binary([1, 0], [30, 40]), lw.LiftPrior(1), (-4, 2, -300, 0)),
    "nearly all": (binary([20, 18, 9], [20, 20, 12]), lw.LiftPrior(0.1), (-0.05, 0.2, -3, 0)),
    "billion": (binary([5e7, 5.001e7], 1e9), lw.LiftPrior(0.05), (np.log(0.05), 2e-4, -2.9975, -2.994)),
    "lopsided": (binary([5e4, 50300, 4], [1e6, 1e6, 90]), lw.LiftPrior(0.1), (-2.993, 0.01, -7, 0)),
    "thin tails": (binary([100, 170], 2000), lw.LiftPrior(0.1, df=30), (-2.7, 0.5, -4, -1.8)),
    "numeric": (numeric([10, 11, 9.5], [3, 4, 2], [40, 25, 12]), lw.LiftPrior(0.05, 3), (2.3, 0.3, -2.35, 5)),
    "revenue": (revenue([900, 1500], [30, 41], [1000, 1000]), lw.LiftPrior(0.2), (0.1, 1, -4, 5)),
}


def check_against_reference(name, points, centres, within):
    (totals, likelihoods), prior, (middle, width, low, high) = CASES[name]
    reach = 60 * prior.scale * (4 if name == "one conversion" else 1)
    c = grid(middle, max(width, prior.scale), low - reach, high + reach, centres)
    reference = JointReference(likelihoods, prior, grid(middle, width, low, high, points), c)
    sd = reference.sd()
    for direction in (-1, 1):
        found = comparison_of(totals, prior=prior, lower_is_better=direction < 0)
        prob_best, loss = reference.race(direction)
        assert found.prob_best == pytest.approx(prob_best, abs=within)
        assert found.expected_loss == pytest.approx(loss, abs=2 * within * sd.max())
    assert found.mean == pytest.approx(reference.mean(), abs=2 * within * sd.max())
    assert found.sd == pytest.approx(sd, rel=20 * within)
    arm = totals.shape[0] - 1
    assert found.chance_to_beat[arm] == pytest.approx(1 - reference.diff_below(arm, 0), abs=within)
    chances = [
        *(reference.mean_below(arm, end[arm]) for end in (found.mean_low, found.mean_high)),
        *(reference.diff_below(arm, end[arm]) for end in (found.diff_low, found.diff_high)),
        *(reference.lift_below(arm, end[arm]) for end in (found.lift_low, found.lift_high, found.lift)),
    ]
    assert chances == pytest.approx([0.05, 0.95] * 3 + [0.5], abs=within)
    if name in ("no conversions", "one conversion", "centred, few"):
        assert np.isnan(found.lift_mean).all()
    else:
        assert found.lift_mean[arm] == pytest.approx(reference.lift_mean(arm), abs=10 * within)


@pytest.fixture(params=["lattice", "panels"])
def either_way(request, monkeypatch):
    if request.param == "panels":
        monkeypatch.setattr(lattice, "MAX_POINTS", 0)


@pytest.mark.parametrize("name", ["ordinary", "centred", "no conversions", "billion", "numeric", "revenue"])
def test_every_figure_is_near_a_coarse_reference(name):
    check_against_reference(name, points=601, centres=301, within=5e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@pytest.mark.usefixtures("either_way")
def test_every_figure_matches_the_reference(name):
    # With one conversion a difference reaches a rate of zero, a kink for the reference's grid.
    points, centres = (7201, 401) if name == "one conversion" else (2401, 1201)
    check_against_reference(name, points, centres, within=1e-6)


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 150))]
)
def test_a_batch_on_the_lattice_agrees_with_its_tests_on_panels(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    arms, scale = rng.choice([2, 3, 6]), 10 ** rng.uniform(-1.7, 0)
    units = np.rint(10 ** rng.uniform(3, 5, (2, 1))).astype(int) * rng.choice([1, 1, 9], arms)
    mean = rng.choice([0.03, 0.3]) * np.exp(rng.normal(0, 0.1, units.shape))
    buyers = rng.binomial(units, mean)
    totals = [
        lw.BinaryTotals(buyers, units),
        lw.RevenueTotals(rng.gamma(buyers, 30), buyers, units, cv=1),
        lw.NumericTotals(mean, mean.mean(), units),
    ][seed % 3]
    prior = lw.LiftPrior(scale, rng.choice([3, 4, 30]), centre=rng.choice([0, -scale]))
    terms = {"prior": prior, "control": int(rng.integers(arms)), "lower_is_better": seed % 2 == 1}
    found = comparison_of(totals, **terms)
    assert found._blocks
    monkeypatch.setattr(lattice, "MAX_POINTS", 0)
    expected = comparison_of(totals, **terms)
    for name in FIELDS:
        size = expected.sd.max(axis=1, keepdims=True) / (expected.mean if "lift" in name else 1)
        size = 1 if name in ("prob_best", "chance_to_beat") else 5 * size
        np.testing.assert_allclose(getattr(found, name) / size, getattr(expected, name) / size, 0, 1e-6)


@pytest.mark.parametrize("scale", [1e-5, 1e-3])
def test_a_prior_far_narrower_than_the_data_pools_the_arms(scale):
    found = comparison_of(lw.BinaryTotals([30, 41, 0], [1000, 1200, 5]), prior=lw.LiftPrior(scale))
    pooled = stats.beta(71, 2205 - 71 + 1)  # flat in the log rate
    assert found.mean_low == pytest.approx(pooled.ppf(0.05), rel=scale)
    assert found.mean == pytest.approx(pooled.mean(), rel=scale)
    assert found.prob_best == pytest.approx(1 / 3, abs=3 * scale)
    # The log lift is left as the prior has it: the difference of two Student-t's.
    u = np.linspace(-200, 200, 40001)
    limit = np.log1p(found.lift_high[1]) / (scale / np.sqrt(2))
    assert np.trapezoid(stats.t.pdf(u, 4) * stats.t.cdf(u + limit, 4), u) == pytest.approx(
        0.95, abs=2 * scale
    )


@pytest.mark.parametrize(
    "totals",
    [
        lw.BinaryTotals([5e7, 5.001e7, 5.0005e7], 1e9),
        lw.NumericTotals([1e9, 1e9 + 0.02, 1e9 + 0.01], 1, 10000),
        lw.RevenueTotals([3e8, 3.002e8, 3.001e8], 1e7, 1e9),
        lw.RatioTotals(lw.NumericTotals([5, 5.001, 5], 3, 1e8), lw.NumericTotals([2, 2, 2], 1, 1e8), 0.5),
    ],
    ids=lambda totals: totals.kind,
)
def test_plenty_of_data_outweighs_the_prior(totals):
    flat, found = Comparison(totals, control=1), comparison_of(totals, control=1, prior=lw.LiftPrior(0.3))
    for name in FIELDS:
        scale = 1 if name in ("prob_best", "chance_to_beat") else flat.sd[0]
        scale /= flat.mean[0] if "lift" in name else 1
        np.testing.assert_allclose(getattr(found, name), getattr(flat, name), atol=2e-3 * scale, rtol=0)


@pytest.mark.parametrize("name", ["ordinary", "centred", "narrow prior", "no conversions", "revenue"])
def test_draws_and_densities_agree_with_the_figures(name):
    (totals, _), prior, _ = CASES[name]
    found = comparison_of(totals, prior=prior)
    draws = found.draws(100_000, seed=3)
    assert np.bincount(draws.argmax(axis=1)) / len(draws) == pytest.approx(found.prob_best, abs=0.006)
    assert (draws < found.mean_low).mean(axis=0) == pytest.approx(0.05, abs=0.003)
    assert (draws[:, 1] / draws[:, 0] - 1 < found.lift_high[1]).mean() == pytest.approx(0.95, abs=0.003)
    np.testing.assert_array_equal(found.draws(5, seed=1), found.draws(5, seed=1))
    x, y = found.density(2000)
    assert np.trapezoid(y[1], x[1]) == pytest.approx(0.999, abs=1e-4)


def test_a_batch_gives_each_test_its_own_figures_and_leaves_out_unknown_arms():
    conversions = np.array([[[30, 41, 35], [0, 0, 0]], [[30, 0, 41], [0, 30, 41]]])
    units = np.array([[[900, 900, 900], [50, 60, 70]], [[900, 0, 900], [0, 900, 900]]])
    totals, prior = lw.BinaryTotals(conversions, units), lw.LiftPrior(0.1)
    batch = comparison_of(totals, prior=prior)
    pair = comparison_of(lw.BinaryTotals([30, 41], 900), prior=prior)
    assert batch.applies.tolist() == [[True, False], [True, True]]
    for name in FIELDS:
        figures = getattr(batch, name)
        np.testing.assert_allclose(figures[0, 0], getattr(comparison_of(totals[0, 0], prior=prior), name))
        np.testing.assert_allclose(figures[0, 1], getattr(Comparison(totals[0, 1]), name))
        np.testing.assert_allclose(figures[1, 0], np.insert(getattr(pair, name), 1, np.nan), rtol=1e-6)
    assert np.isnan(batch.lift[1, 1]).all()
    assert batch.prob_best[1, 1, 1:] == pytest.approx(pair.prob_best)
    assert batch.draws(4).shape == (4, 2, 2, 3)
    assert batch.density(7)[1].shape == (2, 2, 3, 7)


@pytest.mark.parametrize("means", [[-10, -5], [0.26, 3], [3, 0.1]])
def test_means_that_may_not_be_positive_keep_the_default_prior_and_say_so(means):
    totals = lw.NumericTotals(means, 5.1, 381)
    result = lw.compare(totals, prior=lw.LiftPrior(0.05))
    np.testing.assert_array_equal(result.diff_low, lw.compare(totals).diff_low)
    assert result.to_dicts()[0]["prior"] == {"family": "flat"}
    assert any("prior on lift was not used" in check.message for check in result.checks)


@pytest.mark.parametrize("control", [0, 1])
def test_the_centre_is_the_lift_expected_of_every_arm_but_the_control(control):
    prior = lw.LiftPrior(0.001, centre=-0.03)
    found = comparison_of(lw.BinaryTotals([30, 30, 30], 1000), control=control, prior=prior)
    assert np.delete(found.lift, control) == pytest.approx(np.expm1(-0.03), abs=1e-4)
    assert found.prob_best[control] > 0.999


def test_arms_without_variance_and_many_like_arms():
    prior = lw.LiftPrior(0.05)
    spikes = comparison_of(lw.NumericTotals([5, 6, 6], 0, 100), prior=prior)
    assert spikes.prob_best == pytest.approx([0, 0.5, 0.5], abs=1e-6)
    assert spikes.lift_low[1:] == pytest.approx(0.2)
    assert comparison_of(lw.BinaryTotals([50] * 200, 1000), prior=prior).prob_best == pytest.approx(1 / 200)


def test_truths_drawn_from_the_prior_are_calibrated():
    rng, prior = np.random.default_rng(5), lw.LiftPrior(0.1)
    rates = 0.03 * np.exp(prior.scale / np.sqrt(2) * rng.standard_t(4, (600, 3)))
    found = comparison_of(lw.BinaryTotals(rng.binomial(2000, rates), 2000), prior=prior)
    tests, choice = np.arange(600), found.prob_best.argmax(axis=1)
    assert (rates.argmax(axis=1) == choice).mean() == pytest.approx(
        found.prob_best.max(axis=1).mean(), abs=0.05
    )
    loss = rates.max(axis=1) - rates[tests, choice]
    assert loss.mean() == pytest.approx(found.expected_loss[tests, choice].mean(), rel=0.2)


@pytest.mark.parametrize("given", [(0,), (5,), ("0.1",), (float("nan"),), (0.1, 1), (True,)])
def test_an_impossible_prior_is_refused(given):
    with pytest.raises(lw.InputError, match="lift prior's"):
        lw.LiftPrior(*given)

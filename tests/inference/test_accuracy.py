"""Every figure against references that share no code with the engine."""

import mpmath as mp
import numpy as np
import pytest
from support import dense, exact

import liftwise as lw

slow = pytest.mark.slow


def binary(*arms, prior=(1, 1)):
    conversions, units = zip(*arms, strict=True)
    result = lw.compare(lw.BinaryTotals(conversions, units), prior=lw.BetaPrior(*prior))
    return result, [exact.beta(prior[0] + x, prior[1] + n - x) for x, n in arms]


def numeric(*arms):
    result = lw.compare(lw.NumericTotals(*zip(*arms, strict=True)))
    return result, [exact.student(mean, sd / mp.sqrt(n), n - 1) for mean, sd, n in arms]


def ratio(*arms, correlation):
    y, y_sd, x, x_sd, n = np.array(arms).T
    totals = lw.RatioTotals(lw.NumericTotals(y, y_sd, n), lw.NumericTotals(x, x_sd, n), correlation)
    r = y / x
    variance = (y_sd**2 - 2 * r * correlation * y_sd * x_sd + r**2 * x_sd**2) / n / x**2
    return lw.compare(totals), list(map(exact.normal, r, np.sqrt(variance)))


def revenue(*arms, cv):
    money, buyers, units = zip(*arms, strict=True)
    average = sum(money) / sum(buyers)
    return lw.compare(lw.RevenueTotals(money, buyers, units, cv)), [
        exact.revenue(1 + b, 1 + n - b, (m + average) / (b + 1), max((b + 1) / cv**2, 2)) for m, b, n in arms
    ]


def case(name, build, *arms, marks=slow, **options):
    return pytest.param(lambda: build(*arms, **options), id=name, marks=marks)


BILLION = 10**9
CASES = [
    case("ordinary rates", binary, (381, 4717), (10, 90), marks=()),
    case("one unit each", binary, (0, 1), (1, 1)),
    case("none beside none", binary, (0, 100), (0, 10**6)),
    case("none beside some", binary, (0, 1000), (10, 1000)),
    case("thin beside huge", binary, (50_000, 10**6), (4, 90), (50_300, 10**6)),
    case("a billion", binary, (40_000_000, BILLION), (40_010_000, BILLION)),
    case("a billion at one half", binary, (500_000_000, BILLION), (500_020_000, BILLION)),
    case("nearly all of a billion", binary, (BILLION - 3, BILLION), (BILLION, BILLION)),
    case("few in a billion", binary, (0, BILLION), (2, BILLION)),
    case("the largest plain density", binary, (99_000, 199_990), (99_300, 199_990)),
    case("Jeffreys", binary, (0, 40), (3, 50), prior=(0.5, 1)),
    case("forty stores", numeric, (58.1, 16.5, 43), (55.4, 16.8, 47)),
    case("three units", numeric, (10, 1, 3), (11, 2, 3)),
    case("three beside a billion", numeric, (10, 3, BILLION), (10.5, 1, 3)),
    case("negative means", numeric, (-10, 20, 50), (-5, 20, 50)),
    case("a ratio", ratio, (4.1, 21, 0.09, 0.35, 4717), (4.6, 23, 0.095, 0.37, 4733), correlation=0.9),
    case("revenue", revenue, (1300, 12, 210), (2900, 27, 215), cv=1.5),
    case("one buyer", revenue, (30, 1, 1), (0, 0, 4), cv=2),
    case("nearly one price", revenue, (90, 9, 10), (61, 6, 10), cv=0.3),
]


@pytest.mark.parametrize("build", CASES)
def test_agrees_with_mpmath(build):
    result, arms = build()
    chances, losses = exact.best(arms)
    widths = np.array([arm.width() for arm in arms], float)
    float_steps = 4 * np.spacing(abs(result.mean))

    assert result.prob_best == pytest.approx(np.array(chances, float), abs=1e-8)
    assert (abs(result.expected_loss - np.array(losses, float)) <= 1e-6 * widths + float_steps).all()
    for figure, reference in [
        (result.mean, [arm.mean() for arm in arms]),
        (result.mean_low, [arm.quantile(0.05) for arm in arms]),
        (result.mean_high, [arm.quantile(0.95) for arm in arms]),
    ]:
        assert (abs(figure - np.array(reference, float)) <= 1e-6 * widths + float_steps).all()
    assert 1 - result.chance_to_beat[1] == pytest.approx(exact.contrast_cdf(*arms[:2], 0, False), abs=1e-8)


@slow
@pytest.mark.parametrize("build", CASES)
def test_contrasts_agree_with_mpmath(build):
    result, arms = build()
    assert_ends_are_quantiles(result, lambda value, relative: exact.contrast_cdf(*arms[:2], value, relative))


def assert_ends_are_quantiles(result, cdf):
    """The true quantile lies within a millionth of the central 68% width of each end."""
    central = lw.compare(result.totals, prior=result._metric.comparison.prior, level=0.68)
    tail = (1 - result.level) / 2
    for name in "diff", "lift":
        low, middle, high = (getattr(result, name + end)[1] for end in ("_low", "", "_high"))
        width = getattr(central, name + "_high")[1] - getattr(central, name + "_low")[1]
        slack = 1e-6 * width + 4 * np.spacing(1.0 if name == "lift" else abs(result.mean).max())
        ends = [(low, tail), (high, 1 - tail), *([(middle, 0.5)] if name == "lift" else [])]
        for end, probability in ends if not np.isnan(middle) else ():
            assert cdf(end - slack, name == "lift") < probability < cdf(end + slack, name == "lift"), name


@pytest.mark.parametrize(
    "counts", [pytest.param([100, 99, 1], marks=slow), pytest.param([49, 1, 1], marks=slow)]
)
def test_many_arms_agree_with_mpmath(counts):
    conversions, units = [400, 410, 3], [10_000, 10_000, 50]
    result = lw.compare(lw.BinaryTotals(np.repeat(conversions, counts), np.repeat(units, counts)))
    arms = [exact.beta(1 + x, 1 + n - x) for x, n in zip(conversions, units, strict=True)]
    chances, losses = exact.best(arms, counts)
    assert result.prob_best == pytest.approx(np.repeat(np.array(chances, float), counts), abs=1e-8)
    assert result.expected_loss == pytest.approx(np.repeat(np.array(losses, float), counts), abs=4e-9)


@slow
def test_many_revenue_arms_agree_with_mpmath():
    counts, money, buyers = [120, 80], [1300, 2900], [12, 27]
    average = np.dot(counts, money) / np.dot(counts, buyers)
    arms = [
        exact.revenue(1 + b, 211 - b, (m + average) / (b + 1), (b + 1) / 1.5**2)
        for m, b in zip(money, buyers, strict=True)
    ]
    chances, losses = (np.repeat(np.array(figure, float), counts) for figure in exact.best(arms, counts))
    result = lw.compare(lw.RevenueTotals(np.repeat(money, counts), np.repeat(buyers, counts), 210, cv=1.5))
    assert result.prob_best == pytest.approx(chances, abs=1e-8)
    assert result.expected_loss == pytest.approx(losses, abs=1e-6 * float(arms[0].width()))


def random_totals(kind, arms, rng):
    """From one unit to a billion, with arms alike or far apart in size, and events rare or common."""
    units = np.rint(10 ** rng.uniform(0, rng.choice([2, 4, 9]), rng.choice([1, arms]))) * np.ones(arms)
    rate = min(10 ** rng.uniform(-1, 3) / units.max(), 0.9) if rng.random() < 0.6 else rng.random()
    hits = rng.binomial(units.astype(int), rate)
    if kind == "binary":
        return lw.BinaryTotals(hits, units)
    if kind == "revenue":
        hits[0] = max(hits[0], 1)
        spend = rng.lognormal(3, 1 / np.sqrt(hits + 1))
        return lw.RevenueTotals(hits * spend, hits, units, cv=rng.choice([0.7, 1, 2, 5]))
    units, sd = units + 3, rng.lognormal(0, 0.7, arms)
    error = sd / np.sqrt(units)
    mean = rng.choice([-1, 1]) * error[0] * 10 ** rng.uniform(0, 2.5) + error * rng.normal(size=arms)
    if kind == "numeric":
        return lw.NumericTotals(mean, sd, units)
    sides = lw.NumericTotals(mean, sd, units), lw.NumericTotals(2, 0.5, units)
    return lw.RatioTotals(*sides, correlation=rng.uniform(-0.9, 0.9))


@pytest.mark.parametrize(
    ("kind", "arms", "tests"),
    [
        ("binary", 3, 12),
        ("numeric", 3, 12),
        ("ratio", 2, 6),
        pytest.param("binary", 2, 300, marks=slow),
        pytest.param("binary", 14, 40, marks=slow),
        pytest.param("binary", 200, 6, marks=slow),
        pytest.param("numeric", 2, 200, marks=slow),
        pytest.param("numeric", 200, 6, marks=slow),
        pytest.param("ratio", 200, 4, marks=slow),
        pytest.param("revenue", 2, 10, marks=slow),
    ],
)
def test_random_tests_agree_with_brute_force(kind, arms, tests):
    rng = np.random.default_rng([arms, tests])
    for _ in range(tests):
        totals, lower = random_totals(kind, arms, rng), rng.random() < 0.3
        result = lw.compare(totals, lower_is_better=lower, level=rng.choice([0.8, 0.9, 0.99]))
        reference = dense.arms_of(totals)
        chances, losses = dense.best(reference, lower)
        widest = np.max(result.mean_high - result.mean_low) / 3

        assert result.prob_best == pytest.approx(chances, abs=1e-6 if kind == "revenue" else 1e-8), totals
        assert result.expected_loss == pytest.approx(losses, abs=1e-6 * widest), totals
        with np.errstate(divide="ignore"):
            assert_ends_are_quantiles(result, lambda *at, two=reference[:2]: dense.contrast_cdf(*two, *at))


def test_a_tiny_loss_keeps_its_digits():
    totals = lw.NumericTotals(mean=[0, 6 * 2**0.5 / 1e6], sd=1, units=1e12)
    expected = 2**0.5 / 1e6 * (mp.npdf(6) - 6 * mp.ncdf(-6))
    assert lw.compare(totals).expected_loss[1] == pytest.approx(float(expected), rel=1e-2)

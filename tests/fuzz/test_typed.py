"""What is typed reads back as what was meant, or is refused. It is never read as something else."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from operator import attrgetter

import pytest
from hypothesis import strategies as st
from support.fuzzing import AMOUNTS, COUNTS, LOCALES, PLAIN, fuzz, garbled

import liftwise as lw
from liftwise.api.typed import parse_priors, parse_totals
from liftwise.core.grammar import split as parse_split
from liftwise.core.periods import parse_period

NAMES = st.sampled_from(
    ["control", "b", "1", "007", "new page", "a=b", "x:y", "50/50", "red, large", "1,000 points", "日本"]
)
ARMS = st.lists(NAMES, min_size=2, max_size=4, unique=True)
GAPS = st.sampled_from(["", " "])
POSITIVE = AMOUNTS.map(abs).filter(bool)
# A measurement such as 1.200 is asked about, since it may be thousands.
CLEAR = AMOUNTS.filter(lambda amount: amount.as_tuple().exponent != -3 or amount.as_tuple().digits[-1])
# What is typed for each kind of metric, and where it must end up.
KINDS = {
    "binary": {"conversions": "conversions", "units": "units"},
    "numeric": {"mean": "mean", "sd": "sd", "units": "units"},
    "revenue": {"revenue": "revenue", "buyers": "buyers", "units": "units", "cv": "cv"},
    "ratio": {
        "numerator": "numerator.mean",
        "numerator_sd": "numerator.sd",
        "denominator": "denominator.mean",
        "denominator_sd": "denominator.sd",
        "units": "units",
    },
}


def read_back(parse, typed, locale):
    """None where it is refused, which plain numbers never may be."""
    try:
        return parse(typed)
    except lw.InputError:
        assert locale != PLAIN
        return None


@fuzz(st.data(), st.sampled_from(list(KINDS)), ARMS, LOCALES, GAPS, quick=60, long=500)
def test_totals_read_back(data, kind, arms, locale, gap):
    counted = ("conversions", "buyers", "units")
    numbers = {field: COUNTS.map(Decimal) if field in counted else CLEAR for field in KINDS[kind]}
    if "revenue" in numbers:  # money with three decimals is always asked about, and a cv never
        numbers |= {"revenue": AMOUNTS.filter(lambda amount: amount.as_tuple().exponent != -3), "cv": AMOUNTS}
    meant = [data.draw(st.fixed_dictionaries(numbers)) for _ in arms]
    words = []
    for arm, each in zip(arms, meant, strict=True):
        text = f",{gap}".join(f"{field}:{gap}{locale.write(value)}" for field, value in each.items())
        if kind == "binary" and data.draw(st.booleans()):
            text = f"{locale.write(each['conversions'])}{gap}/{gap}{locale.write(each['units'])}"
        words.append(f"{arm}{gap}={gap}{text}")
    if found := read_back(parse_totals, words, locale):
        totals, names = found
        assert (totals.kind, names) == (kind, arms)
        for field, place in KINDS[kind].items():
            for value, each in zip(attrgetter(place)(totals), meant, strict=True):
                # Typed alone, an amount such as 1.234 has a decimal point.
                dotted = field not in counted and locale.group == "." and 1000 <= abs(each[field]) < 10**6
                assert value == float(locale.write(each[field]) if dotted else each[field])


SHARES = st.integers(1, 99).map(Decimal) | st.integers(1, 9999).map(lambda n: Decimal(n).scaleb(-2))


@fuzz(
    st.dictionaries(NAMES.filter(lambda name: "=" not in name), SHARES, min_size=2, max_size=4),
    LOCALES,
    GAPS,
    st.sampled_from(["", "%"]),
    quick=100,
    long=1000,
)
def test_a_split_reads_back(shares, locale, gap, percent):
    written = {arm: locale.write(share) + percent for arm, share in shares.items()}
    named = f",{gap}".join(f"{arm}{gap}={gap}{share}" for arm, share in written.items())
    assert read_back(parse_split, named, locale) in (None, {arm: float(x) for arm, x in shares.items()})
    for mark in {"/", ","} - {locale.decimal}:
        listed = f"{mark}{gap}".join(written.values())
        assert read_back(parse_split, listed, locale) in (None, [*map(float, shares.values())])


PRIORS = st.tuples(st.just("beta"), POSITIVE, POSITIVE) | st.tuples(st.just("Normal"), AMOUNTS, POSITIVE)


@fuzz(
    st.dictionaries(NAMES, PRIORS, min_size=1, max_size=3),
    LOCALES.filter(lambda locale: locale.group != "."),
    GAPS,
    quick=60,
    long=500,
)
def test_priors_read_back(priors, locale, gap):
    families = {"beta": lw.BetaPrior, "Normal": lw.NormalPrior}
    meant = {arm: families[family](float(a), float(b)) for arm, (family, a, b) in priors.items()}
    texts = {
        arm: f"{family}:{gap}{locale.write(a)},{gap}{locale.write(b)}"
        for arm, (family, a, b) in priors.items()
    }
    words = [f"{gap}{arm}{gap}={gap}{text}" for arm, text in texts.items()]
    assert read_back(parse_priors, words, locale) in (None, meant)
    for arm, text in texts.items():
        assert read_back(parse_priors, [text], locale) in (None, meant[arm])


SECONDS = {"min": 60, "minutes": 60, "h": 3600, "Hours": 3600, "d": 86_400, "day": 86_400, "WEEKS": 604_800}
UNKNOWN_UNITS = ["", "m", "months", "ms", "s", "y"]  # "m" could be minutes or months


@fuzz(SHARES, st.sampled_from([*SECONDS, *UNKNOWN_UNITS]), LOCALES, GAPS, quick=60, long=500)
def test_a_period_reads_back(count, unit, locale, gap):
    text = f"{gap}{locale.write(count)}{gap}{unit}"
    if unit in SECONDS:
        meant = timedelta(microseconds=int(count * SECONDS[unit] * 10**6))
        assert read_back(parse_period, text, locale) in (None, meant)
    else:
        with pytest.raises(lw.InputError, match="not a length of time"):
            parse_period(text)


TOTALS = [
    "381/4717",
    "mean:52.1,sd:19.4,units:4717",
    "revenue:13908.33,buyers:122,units:21306,cv:1.1",
    "numerator:4.1,numerator_sd:21,denominator:0.09,denominator_sd:0.35,units:4717,correlation:0.9",
]
PIECES = [*"=,:/.-+%e_ 0", "nan", "inf", "e99", "e-99", "e400", "9" * 20, "units:", "any", "٣", "²"]


def compared(words, **options):
    totals, arms = parse_totals(words)
    result = lw.compare(totals, arms=arms, **options)
    chances = [arm["prob_best"] for arm in result.to_dicts() if arm["prob_best"] is not None]
    assert not chances or sum(chances) == pytest.approx(1, abs=1e-6)
    assert all(line.isprintable() or not line.isascii() for line in str(result).split("\n"))


@fuzz(st.data(), st.sampled_from(TOTALS), quick=100, long=1000)
def test_garbled_totals_are_compared_or_refused(data, sound):
    with suppress(lw.InputError):
        compared([f"control={sound}", data.draw(garbled(st.just(f"b={sound}"), PIECES))])


@fuzz(garbled(st.sampled_from(["control=90,b=10", "90/10", "50%,50%"]), PIECES), quick=60, long=500)
def test_a_garbled_split_is_used_or_refused(text):
    with suppress(lw.InputError):
        compared(["control=381/4717", "b=328/4733"], split=parse_split(text))


@fuzz(
    garbled(st.sampled_from(["beta:10,90", "b=beta:1,9", "normal:50,5", "lift:0.05"]), PIECES),
    st.sampled_from(TOTALS),
    quick=60,
    long=500,
)
def test_a_garbled_prior_is_used_or_refused(text, sound):
    with suppress(lw.InputError):
        compared([f"control={sound}", f"b={sound}"], prior=parse_priors([text]))


@fuzz(garbled(st.sampled_from(["7 days", "1.5w", "0.01 min"]), [*PIECES, "0" * 12]), quick=60, long=500)
def test_a_garbled_period_is_a_length_or_refused(text):
    with suppress(lw.InputError):
        assert parse_period(text) > timedelta(0)

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftwise.core import formats


def parsed(text):
    return float(text.replace(",", ""))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0, "<0.1%"),
        (1e-30, "<0.1%"),
        (0.001, "0.1%"),
        (0.8803, "88.0%"),
        (0.99951, ">99.9%"),
        (1.0, ">99.9%"),
    ],
)
def test_a_probability_is_never_written_as_certain(value, text):
    assert formats.probability(value) == text


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (0.190213, 0.0061, "19.02%"),
        (0.190213, 0.061, "19.0%"),
        (0.190213, 0.61, "19%"),
        (0.2, 0.0061, "20.00%"),
        (-0.00001, 0.061, "0.0%"),
    ],
)
def test_digits_follow_the_width_of_the_interval(value, spread, text):
    assert formats.percent(value, spread=spread) == text


def test_means_near_a_billion_keep_the_digits_that_differ():
    assert formats.number(1e9 + 0.1234, spread=0.1) == "1,000,000,000.123"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (formats.money(412_345, "£"), "£412,000"),
        (formats.money(-412_345, "£", signed=True), "-£412,000"),
        (formats.money(412_345, "EUR", signed=True), "+412,000 EUR"),
        (formats.money(-0.2, "$", signed=True), "$0"),
        (formats.money(412_345, "£", spread=500_000), "£410,000"),
        (formats.money(0.2, "£"), "<£1"),
        (formats.money(0, "£"), "<£1"),
        (formats.price(28.5, "£"), "£28.5"),
        (formats.amount(0.0005, points=True), "0.05 pp"),
        (formats.amount(-1.234, points=False), "-1.2"),
        (formats.level(0.8), "80%"),
        (formats.level(1 - 0.975), "2.5%"),
        (formats.count(1e9), "1,000,000,000"),
        (formats.number(1200), "1,200"),
        (formats.number(3.14159e-12), "3.14e-12"),
    ],
)
def test_sums_and_units(text, expected):
    assert text == expected


@pytest.mark.parametrize("unknown", [None, math.nan, math.inf])
@pytest.mark.parametrize("write", [formats.number, formats.percent, formats.probability, formats.money])
def test_what_cannot_be_told_is_a_dash(write, unknown):
    assert write(unknown) == "–"


@given(st.floats(-1e100, 1e100, allow_subnormal=False))
def test_a_number_reads_back_to_three_digits(value):
    assert parsed(formats.number(value)) == pytest.approx(value, rel=0.005, abs=0)


@given(st.floats(-1e9, 1e9), st.floats(1e-5, 1e9))
def test_rounding_is_small_beside_the_interval(value, spread):
    assert abs(parsed(formats.number(value, spread=spread)) - value) <= spread / 35

"""Seeded fuzz tests, each in a quick and a long run, and the ways in which people write numbers."""

from dataclasses import dataclass
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def fuzz(*strategies, quick, long):
    """Run a check on `quick` cases by default, and on `long` under the `slow` marker."""

    def decorate(check):
        @pytest.mark.parametrize("cases", [quick, pytest.param(long, marks=pytest.mark.slow)])
        def test(cases):
            settings(max_examples=cases, suppress_health_check=list(HealthCheck))(given(*strategies)(check))()

        return test

    return decorate


@dataclass(frozen=True)
class Locale:
    decimal: str = "."
    group: str = ""
    indian: bool = False  # 12,34,567

    def write(self, value: Decimal) -> str:
        whole, point, fraction = f"{value:,f}".partition(".")
        if self.indian and abs(value) >= 100_000:
            lakhs, rest = divmod(int(abs(value)), 100_000)
            crores, lakhs = divmod(lakhs, 100)
            start = f"{crores},{lakhs:02}" if crores else str(lakhs)
            whole = f"{'-' * (value < 0)}{start},{rest // 1000:02},{rest % 1000:03}"
        return whole.replace(",", self.group) + (self.decimal + fraction if point else "")


PLAIN = Locale()
LOCALES = st.sampled_from(
    [
        *(Locale(".", group) for group in ("", ",", " ", "'", "’")),
        *(Locale(",", group) for group in ("", ".", " ", "\u00a0", "\u202f")),
        Locale(".", ",", indian=True),
    ]
)

# Whole thousands and three decimal places are where a mark is most easily mistaken.
COUNTS = st.integers(0, 999) | st.integers(1, 999).map(lambda n: 1000 * n) | st.integers(0, 10**9 - 1)
AMOUNTS = st.builds(
    lambda count, places, sign: Decimal(sign * count).scaleb(-places),
    COUNTS,
    st.integers(0, 4),
    st.sampled_from([1, 1, -1]),
)


@st.composite
def garbled(draw, texts, pieces):
    """One of `texts` with a few stretches replaced by `pieces` of its grammar, or by any character."""
    text = draw(texts)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.sampled_from(range(len(text) + 1)))
        piece = draw(st.sampled_from(["", *pieces]) | st.characters(codec="utf-8"))
        text = text[:at] + piece + text[at + draw(st.integers(0, 2)) :]
    return text

"""Numbers as people type them: one grammar for flags, forms and typed totals.

A point sets off decimals, and commas thousands. Where either could be meant, the user is asked.
"""

import re
from decimal import Decimal

from liftwise.core.errors import InputError
from liftwise.core.wording import quoted

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DOTTED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")


def number(text: str, what: str) -> float:
    """A measurement, which may well have three decimals: 1.234 is read as such, and 1,234 is asked about."""
    text = text.strip()
    grouped = _GROUPED.fullmatch(text) and ("." in text or text.count(",") > 1)
    try:
        return float(text.replace(",", "") if grouped else text)
    except ValueError:
        cure = "Write it without commas, with a point for decimals" if "," in text else "Give a number"
        raise InputError(f"{what} is {quoted(text[:60])}. {cure}.") from None


def quantity(text: str, what: str) -> float:
    """A count or money, which seldom has three decimals: 61,400 is thousands, and 1.200 is asked about."""
    text = text.strip()
    if _DOTTED_THOUSANDS.fullmatch(text):
        raise InputError(
            f"{what} is {quoted(text[:60])}, where a point may set off thousands. "
            "Write digits alone, or a fourth decimal if those are decimals."
        )
    found = number(text.replace(",", "") if _GROUPED.fullmatch(text) else text, what)
    return int(found) if found.is_integer() and abs(found) < 1e15 else found


def fraction(text: str, what: str) -> float:
    """0.05, or 5%."""
    text = text.strip()
    return _hundredth(text[:-1], what) if text.endswith("%") else number(text, what)


def amount(text: str, what: str) -> float | str:
    """A difference in a metric: in its own units, in points of a rate (0.05pp), or relative (5%).

    A relative one stays text, as Python takes it.
    """
    text = text.strip()
    if text.endswith("pp"):
        return _hundredth(text[:-2], what)
    return text if text.endswith("%") else number(text, what)


def _hundredth(text: str, what: str) -> float:
    return float(Decimal(repr(number(text, what))) / 100)  # so that 4.1% is the very number that 0.041 is

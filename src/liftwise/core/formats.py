"""Numbers as people read them: no more digits than the answer has, and a dash for "cannot tell"."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from typing import Concatenate, ParamSpec

UNKNOWN = "–"

_Options = ParamSpec("_Options")


def _or_unknown(
    write: Callable[Concatenate[float, _Options], str],
) -> Callable[Concatenate[float | None, _Options], str]:
    @wraps(write)
    def guarded(value: float | None, /, *args: _Options.args, **options: _Options.kwargs) -> str:
        if value is None or not math.isfinite(value):
            return UNKNOWN
        return write(float(value), *args, **options)

    return guarded


def _places(size: float, digits: int) -> int:
    """Decimal places that leave `size` with `digits` significant digits; negative for tens and up."""
    return digits - 1 - int(f"{size:.{digits - 1}e}".partition("e")[2]) if size else 0


@_or_unknown
def number(value: float, *, spread: float | None = None, signed: bool = False, digits: int = 3) -> str:
    """`digits` significant digits or, given an interval's width, as far as two digits of its margin."""
    places = _places(value, digits)
    if spread:
        places = max(_places(spread / 2, 2), min(places, 0))  # 117 is not worth rounding to 120
    value = round(value, places) + 0.0  # adding zero turns -0.0 into 0.0
    sign = "+" if signed and value else ""
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-6:
        return f"{value:{sign}.{min(max(places - _places(value, 1) + 1, 1), 15)}g}"
    text = f"{value:{sign},.{min(max(places, 0), 15)}f}"
    return text.rstrip("0").rstrip(".") if "." in text and not spread else text


@_or_unknown
def percent(value: float, *, spread: float | None = None, signed: bool = False, digits: int = 3) -> str:
    """A rate or a lift, given as a fraction."""
    return number(100 * value, spread=100 * (spread or 0), signed=signed, digits=digits) + "%"


@_or_unknown
def amount(
    value: float, *, points: bool, spread: float | None = None, signed: bool = False, digits: int = 2
) -> str:
    """A difference or a loss in a metric's own units: percentage `points`, for a rate."""
    scale, unit = (100, " pp") if points else (1, "")
    return number(scale * value, spread=scale * (spread or 0), signed=signed, digits=digits) + unit


@_or_unknown
def probability(value: float) -> str:
    """A posterior probability is never certainty, however it rounds."""
    if value < 0.001:
        return "<0.1%"
    return ">99.9%" if value > 0.999 else f"{value:.1%}"


@_or_unknown
def money(
    value: float, currency: str | None = "", *, spread: float | None = None, signed: bool = False
) -> str:
    """Three significant digits and no pence: "-£410,000", "<£1", or "410,000 EUR" for a currency code."""
    whole = round(value, min(_places(spread / 2, 2) if spread else _places(value, 3), 0))
    if value >= 0 and not (whole or signed or spread):  # a risk is never nothing, though it may underflow
        return "<" + price(1, currency)
    return ("+" if signed and whole > 0 else "") + price(whole, currency)


@_or_unknown
def price(value: float, currency: str | None = "") -> str:
    """A sum that the user gave, unrounded."""
    sign, size, currency = "-" if value < 0 else "", number(abs(value), digits=12), currency or ""
    return f"{sign}{size} {currency}" if currency.isalpha() else f"{sign}{currency}{size}"


@_or_unknown
def count(value: float) -> str:
    return f"{value:,.0f}"


def level(value: float) -> str:
    """A level or threshold that the user chose, exactly as chosen: "80%", "97.5%"."""
    return f"{100 * value:.10g}%"


def minute(moment: datetime | str, as_of: datetime | str | None = None) -> str:
    """A time in UTC. With `as_of`, it is when something was worked out, from the data before that."""
    time = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    data = f", from the data up to {minute(as_of)}" if as_of else ""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC{data}"


def rounded(value: float, digits: int) -> float:
    """To `digits` significant ones, as a number that prints with no others."""
    value = float(f"{value:.{digits}g}")
    return int(value) if value.is_integer() else value

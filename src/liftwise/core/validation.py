"""Refusing a value, in the name of the option that it was given for."""

from numbers import Integral, Real
from types import UnionType
from typing import Any

from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.core.messages import Name

MAX_MAGNITUDE = 1e100  # squares and products of values must stay finite


def require(name: str, value: Any, low: float, high: float, cure: str, what: str = "") -> None:
    """Refuse anything but a number strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        shown = f"{float(value):,.15g}" if isinstance(value, float) else repr(value)
        raise InputError(what or Name(name), f" is {shown:.60}. {cure}", field=name)


def require_probability(name: str, value: Any, low: float) -> None:
    if isinstance(value, float) and low < value < 1:
        return
    if isinstance(value, int | float) and max(100 * low, 1) < value < 100:
        cure = f"Give it as a fraction: {value / 100:g} for {value:g}%."
        raise InputError(Name(name), f" is {value:g}. {cure}", field=name)
    require(name, value, low, 1, f"Give a probability above {low:g} and below 1, such as 0.95.")


def require_whole(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        cure = f"Give a whole number from {low:,} to {high:,}."
        raise InputError(f"{name} is {value!r:.60}. {cure}", field=name)


def require_flag(name: str, value: Any) -> None:
    if type(value).__name__ != "bool":  # NumPy's has that name too
        raise InputError(Name(name), f" is {value!r:.60}. Give True or False.", field=name)


def require_amount(name: str, value: Any, low: float, cure: str) -> None:
    """Refuse anything but a number above `low`, or the same as a percentage: text such as "5%"."""
    share = relative(value)
    require(name, value if share is None else share, low, MAX_MAGNITUDE if share is None else 1000, cure)


def relative(amount: object) -> float | None:
    """The share of the control that an amount such as "5%" stands for. None for any other value."""
    if isinstance(amount, str) and amount.rstrip().endswith("%"):
        return grammar.fraction(amount, "the percentage")
    return None


def expect(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(Name(name), f" must be {wanted}; got {value!r:.60}.", field=name)

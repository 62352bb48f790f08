"""Numbers and splits as people type them: one grammar for flags, forms and typed totals.

A point sets off decimals, and commas thousands. Where either could be meant, the user is asked.
"""

import re
from decimal import Decimal
from typing import Literal

from liftwise.core.errors import InputError
from liftwise.core.wording import quoted

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DOTTED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")
_REST_OF_A_SHARE = re.compile(r"\d+%?,(?!\d{3}\D)")  # the 5 of a=33,5,b=66, but not "1,000 points"


class Points(float):
    """A difference that was typed in percentage points, and so suits only a share."""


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
    if could_be_thousands(text):
        raise InputError(
            f"{what} is {quoted(text[:60])}, where a point may set off thousands. "
            "Write digits alone, or a fourth decimal if those are decimals."
        )
    found = number(text.replace(",", "") if _GROUPED.fullmatch(text) else text, what)
    return int(found) if found.is_integer() and abs(found) < 1e15 else found


def could_be_thousands(text: str) -> bool:
    return bool(_DOTTED_THOUSANDS.fullmatch(text.strip()))


def whole(text: str, what: str) -> int | float:
    """Likewise, but with every digit kept."""
    return int(text) if text.strip().isdecimal() and len(text) < 100 else quantity(text, what)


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
        return Points(_hundredth(text[:-2], what))
    return text if text.endswith("%") else number(text, what)


def _hundredth(text: str, what: str) -> float:
    return float(Decimal(repr(number(text, what))) / 100)  # so that 4.1% is the very number that 0.041 is


def split(text: str, what: str = "the split") -> dict[str, float] | list[float] | Literal["any"]:
    """`control=90,b=10`, the shares in the arms' order as `90,10` or `90/10`, or `any`."""
    if text.strip().lower() == "any":
        return "any"
    if "=" not in text:
        return [_share(share) for share in text.split("/" if "/" in text else ",")]
    shares: dict[str, float] = {}
    pending: list[str] = []
    for part in text.split(","):  # a part with no share belongs to a name with a comma in it
        pending.append(part)
        if "=" in part:
            name, _, share = ",".join(pending).rpartition("=")
            if shares and _REST_OF_A_SHARE.match(name):
                raise InputError(
                    f"the split has a comma within a share, or an arm named {quoted(name[:60])}. "
                    "Write decimals with a point, and put a space before such a name."
                )
            if name.strip() in shares:
                raise InputError(f"the split names {quoted(name.strip())} twice. Give each arm one share.")
            shares[name.strip()], pending = _share(share), []
    if any(pending):
        raise InputError(f"the split has no share for {quoted(','.join(pending))}. Write control=90,b=10.")
    return shares


def _share(text: str) -> float:
    return number(text.strip().removesuffix("%"), "a share in the split")

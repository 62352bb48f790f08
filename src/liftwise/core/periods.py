"""Times and lengths of time as people type them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from liftwise.core.errors import InputError

_PERIOD = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(min|minutes?|h|hours?|d|days?|w|weeks?)")
MAX_PERIOD = timedelta(days=3650)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Window(NamedTuple):
    """From `start` after a unit's first exposure, to just before `end`."""

    start: timedelta
    end: timedelta

    def __str__(self) -> str:
        start, end = (f"{each / timedelta(days=1):.6g}" for each in self)
        return f"days {start} to {end}" if self.start else f"{end} day{'s' * (end != '1')}"


def as_time(value: object) -> object:
    """ISO text as a date or, with a time of day, a datetime. Anything else is for the caller to judge."""
    if isinstance(value, str):
        with suppress(ValueError):
            return (datetime if len(value) > len("2026-03-01") else date).fromisoformat(value)
    return value


def parse_period(text: str, *, or_zero: bool = False) -> timedelta:
    """Read "7 days", "36h" or "1.5 weeks". A bare number is refused: it could be days or seconds."""
    match = _PERIOD.fullmatch(str(text).strip().lower())
    if not match or not (float(match[1]) or or_zero):
        raise InputError(
            f'{text!r:.60} is not a length of time. Give minutes, hours, days or weeks, such as "7 days".'
        )
    return timedelta(**{_UNITS[match[2][0]]: float(match[1])})


def require_period(name: str, period: object) -> None:
    if not (isinstance(period, timedelta) and timedelta(0) < period <= MAX_PERIOD):
        raise InputError(
            f"{name} must be a length of time above zero and up to ten years, "
            f"such as timedelta(days=7); got {period!r}."
        )


def as_window(given: str | timedelta | Sequence[str | timedelta]) -> Window:
    """From one length of time, or from two: when it starts and when it ends."""
    ends: Any = given if isinstance(given, list | tuple) else [timedelta(0), given]
    if len(ends) != 2:
        raise InputError('give a window as a length, or as two: ("7 days", "8 days").', field="window")
    start, end = (parse_period(each, or_zero=True) if isinstance(each, str) else each for each in ends)
    require_period("a window's end", end)
    if not (isinstance(start, timedelta) and timedelta(0) <= start < end):
        cure = "Give when it starts and then when it ends, such as 7 days and then 8 days."
        raise InputError(f"the window {given!r:.60} ends before it starts. {cure}", field="window")
    return Window(start, end)

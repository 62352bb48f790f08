"""Times and lengths of time as people type them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from liftwise.core.errors import InputError

_PERIOD = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(min|minutes?|h|hours?|d|days?|w|weeks?)")
MAX_PERIOD = timedelta(days=3650)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def as_time(value: object) -> object:
    """ISO text as a date or, with a time of day, a datetime. Anything else is for the caller to judge."""
    if isinstance(value, str):
        with suppress(ValueError):
            return (datetime if len(value) > len("2026-03-01") else date).fromisoformat(value)
    return value


def parse_period(text: str) -> timedelta:
    """Read "7 days", "36h" or "1.5 weeks". A bare number is refused: it could be days or seconds."""
    match = _PERIOD.fullmatch(str(text).strip().lower())
    if not match or not float(match[1]):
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

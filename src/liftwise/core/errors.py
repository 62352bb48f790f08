"""Everything liftwise raises on purpose."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from liftwise.core.messages import Message, Option, edited

_SECRET = re.compile(
    r"(://[^\s:/]{0,200}:)(?:\S{0,1000}|[^/@\n]{0,200})(?=@)"
    r"|((?:password|passwd|pwd|passphrase|token|secret)(?:=| = ))(?:'[^']*'|\"[^\"]*\"|[^\s&;'\"]+)",
    re.IGNORECASE,
)


def redacted(text: str) -> str:
    """Without the password of any URL or connection string in it."""
    return _SECRET.sub(r"\1\2***", text)


class LiftwiseError(Exception):
    """The base of every error that liftwise raises.

    `message` names the cause and the cure, and never holds a password. `field` is the option at fault,
    where one is.
    """

    def __init__(self, *parts: str | Option, field: str | None = None) -> None:
        self.message, self.field = edited(Message(*parts), redacted), field
        super().__init__(self.message)


class InputError(LiftwiseError, ValueError):
    """Input that cannot be analysed."""


@contextmanager
def under(place: object) -> Iterator[None]:
    """Put `place`, such as a file or a key, before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: ", error.message, field=error.field) from None

"""Sentences that name an option, which each shell spells as its own users would type it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self


@dataclass(frozen=True)
class Option:
    """An option under its name in Python, with the value to give it where one can be named."""

    name: str  # where two things have an option of one name, `metric.value` tells them apart
    value: object = None

    def __str__(self) -> str:
        name, value = self.name.rpartition(".")[2], self.value
        if value is None:
            return f"`{name}`"
        return f"{name}={value if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)}"

    @property
    def typed(self) -> str:
        """The value as one would type it after a flag or into a field."""
        if isinstance(self.value, dict):
            return ",".join(f"{key}={value}" for key, value in self.value.items())
        return ",".join(map(str, self.value)) if isinstance(self.value, list) else str(self.value)


class Name(Option):
    """An option that a complaint is about. Only a form, whose users never see that name, respells it."""

    def __str__(self) -> str:
        return self.name


Spelling = Callable[[Option], str]


class Message(str):
    """Text as Python and JSON spell it, which remembers its options. An f-string would forget them."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        flat = tuple(each for part in parts for each in getattr(part, "parts", (part,)))
        message = super().__new__(cls, "".join(map(str, flat)))
        message.parts = flat
        return message


@cache
def worded(literal: str) -> Message:
    """A message with each `name` in backticks as that option. For a literal only, never a user's text."""
    return Message(*(Option(part) if at % 2 else part for at, part in enumerate(literal.split("`"))))


def spelled(text: str, spelling: Spelling) -> str:
    """The text with each option in it spelled another way."""
    if not isinstance(text, Message):
        return text
    return "".join(spelling(part) if isinstance(part, Option) else part for part in text.parts)


def edited(text: str, edit: Callable[[str], str]) -> Message:
    """The text with `edit` applied to all but its options, as to hide a secret."""
    return Message(*(edit(part) if isinstance(part, str) else part for part in Message(text).parts))


def sentence(clause: str) -> str:
    """A clause with a capital. Clauses open with a word of ours or with a quote, so no name is changed."""
    if isinstance(clause, Message):
        first, *rest = clause.parts
        return Message(sentence(first), *rest) if isinstance(first, str) else clause
    return clause[:1].upper() + clause[1:]

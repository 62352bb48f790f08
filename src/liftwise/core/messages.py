"""Sentences that name an option, which each shell spells as its own users would type it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Option:
    """An option under its name in Python, with the value to give it where one can be named."""

    name: str
    value: object = None

    def __str__(self) -> str:
        if self.value is None:
            return f"`{self.name}`"
        if isinstance(self.value, bool):
            return f"{self.name}={self.value}"
        return f"{self.name}={json.dumps(self.value, ensure_ascii=False)}"


Spelling = Callable[[Option], str]


class Message(str):
    """Text as Python and JSON spell it, which remembers its options. An f-string would forget them."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> Self:
        flat = tuple(each for part in parts for each in getattr(part, "parts", (part,)))
        message = super().__new__(cls, "".join(map(str, flat)))
        message.parts = flat
        return message


def spelled(text: str, spelling: Spelling) -> str:
    """The text with each option in it spelled another way."""
    if not isinstance(text, Message):
        return text
    return "".join(spelling(part) if isinstance(part, Option) else part for part in text.parts)


def sentence(clause: str) -> str:
    """A clause with a capital. Clauses open with a word of ours or with a quote, so no name is changed."""
    if isinstance(clause, Message):
        first, *rest = clause.parts
        return Message(sentence(first), *rest) if isinstance(first, str) else clause
    return clause[:1].upper() + clause[1:]

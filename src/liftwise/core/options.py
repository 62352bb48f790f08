"""Options, each declared once on a dataclass. Flags, forms, TOML keys and the HTTP schema follow."""

import dataclasses
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from liftwise.core.errors import InputError

Read = Callable[[str, str], Any]  # typed text, and what to call it in a complaint
_FLAGS = (bool, bool | None)


class Declared(NamedTuple):
    name: str
    default: Any  # `dataclasses.MISSING` if it must be given
    label: str
    help: str
    read: Read | None  # None for a flag, or for text that is taken as it is
    is_flag: bool

    def parse(self, text: str, what: str) -> Any:
        try:
            return self.read(text, what) if self.read else text
        except InputError as error:
            raise InputError(error.message, field=self.name) from None


def option(label: str, help: str, read: Read | None = None, default: Any = None) -> Any:
    """A field of a dataclass, with its label on a form, its help, and how typed text becomes its value."""
    return dataclasses.field(default=default, metadata={"title": label, "description": help, "read": read})


def required(label: str, help: str, read: Read | None = None) -> Any:
    return option(label, help, read, dataclasses.MISSING)


def declared(holder: Any, *, without: Collection[str] = ()) -> list[Declared]:
    """The options of a dataclass, in order."""
    return [
        Declared(
            each.name, each.default, about["title"], about["description"], about["read"], each.type in _FLAGS
        )
        for each in dataclasses.fields(holder)
        if (about := each.metadata) and each.name not in without
    ]


hints = cache(get_type_hints)

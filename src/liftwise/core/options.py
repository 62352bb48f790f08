"""Options, each declared once on a dataclass. Flags, forms, TOML keys and the HTTP schema follow."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

Read = Callable[[str, str], Any]  # typed text, and what to call it in a complaint


class Declared(NamedTuple):
    name: str
    default: Any  # `dataclasses.MISSING` if it must be given
    label: str
    help: str
    read: Read | None  # None for a flag, or for text that is taken as it is


def option(label: str, help: str, read: Read | None = None, default: Any = None) -> Any:
    """A field of a dataclass, with its label on a form, its help, and how typed text becomes its value."""
    return dataclasses.field(default=default, metadata={"title": label, "description": help, "read": read})


def required(label: str, help: str, read: Read | None = None) -> Any:
    return option(label, help, read, dataclasses.MISSING)


def declared(holder: Any) -> list[Declared]:
    """The options of a dataclass, in order."""
    return [
        Declared(each.name, each.default, *(each.metadata[key] for key in ("title", "description", "read")))
        for each in dataclasses.fields(holder)
        if each.metadata
    ]

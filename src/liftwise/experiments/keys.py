"""TOML tables into the dataclasses that already describe them, with errors that name the key.

pydantic checks each value, but not whole tables. In strict mode it takes no dict for a plain dataclass,
and in lax mode it reads `start = 20260301` as a day in 1970 and `covariate = 7` as seven seconds.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from functools import cache, partial
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from liftwise.core.errors import InputError, under
from liftwise.core.options import hints

Reader = Callable[[Any, str], Any]  # a value as TOML gave it, and its key
Built = TypeVar("Built")


class UnknownKeyError(InputError):
    def __init__(self, key: str, known: Collection[str]) -> None:
        self.key = key
        near = get_close_matches(key.rpartition(".")[2].lower(), known, 1)
        cure = f"Did you mean {near[0]}?" if near else f"The keys here are {', '.join(known)}."
        super().__init__(f"{key:.200} is an unknown key. {cure}")


@cache
def typed(annotation: Any) -> Reader:
    """Strictly: "5" is no number, and `true` is not 1."""
    adapter = TypeAdapter(annotation)

    def read(value: Any, key: str) -> Any:
        try:
            return adapter.validate_python(value, strict=True)
        except ValidationError as error:
            # The value is not shown: a misplaced one may be a password.
            first = error.errors()[0]
            inner = f".{first['loc'][0]}" if isinstance(value, dict) and first["input"] is not value else ""
            wanted = first["msg"].replace("Input should be ", "").replace("a valid ", "a ")
            wanted = wanted.replace("a dictionary", "a table").replace("a integer", "a whole number")
            raise InputError(f"{key}{inner} should be {wanted}.") from None

    return read


def parsed(parse: Callable[[Any], Any]) -> Reader:
    def read(value: Any, key: str) -> Any:
        with under(key):
            return parse(value)

    return read


def each(reader: Reader) -> Reader:
    """An array of tables, counted from 1 as versions are."""

    def read(value: Any, key: str) -> list[Any]:
        if not isinstance(value, list):
            raise InputError(
                f"{key} should be a list of tables, each under a heading in [[double brackets]]."
            )
        return [reader(item, f"{key}[{number}]") for number, item in enumerate(value, 1)]

    return read


def by_name(reader: Reader) -> Reader:
    """A table of tables, each under [key.NAME]."""
    return lambda value, key: {
        name: reader(item, f"{key}.{name}") for name, item in typed(dict)(value, key).items()
    }


def read_table(
    table: Any, key: str, readers: Mapping[str, Reader], required: Collection[str] = ()
) -> dict[str, Any]:
    prefix = f"{key}." if key else ""
    for name in typed(dict)(table, key):
        if name not in readers:
            raise UnknownKeyError(prefix + name, readers)
    for name in required:
        if name not in table:
            raise InputError(f"{prefix}{name} is missing.")
    return {name: readers[name](value, prefix + name) for name, value in table.items()}


def field_readers(kind: type, /, **readers: Reader) -> dict[str, Reader]:
    """A reader for each field of a dataclass: as given, or by its annotation."""
    return {
        each.name: readers.get(each.name) or typed(hints(kind)[each.name])
        for each in dataclasses.fields(kind)
    }


def build(kind: type[Built], table: Any, key: str, like: Built | None = None, /, **readers: Reader) -> Built:
    """`readers` replace those of the fields, or admit further keys that the caller deals with.

    What the table leaves out is as in `like`, if that is given.
    """
    fields = field_readers(kind, **readers)
    values = read_table(table, key, fields | readers, () if like else required_keys(kind))
    make: Any = partial(dataclasses.replace, like) if like else kind
    with under(key):
        built: Built = make(**{name: values[name] for name in fields if name in values})
    return built


def required_keys(kind: Any) -> list[str]:
    fields = dataclasses.fields(kind)
    return [each.name for each in fields if each.default is each.default_factory is dataclasses.MISSING]

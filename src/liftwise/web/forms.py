"""A form as it was typed, and what is wrong with each of its fields."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any, Literal

from starlette.exceptions import HTTPException

from liftwise.api.typed import parse_number
from liftwise.core.errors import InputError
from liftwise.web.wording import for_forms

_USERS_TEXT = re.compile(r""""[^"]*"|(?<!\w)'[^']*'|(?<!\S)\S+\.[a-z]+""")  # quoted, or a file's name


@dataclass(frozen=True)
class Field:
    name: str  # as in the Python API, and so in its messages
    label: str
    kind: Literal["number", "count", "fraction", "text", "flag", "choice"] = "number"
    _: KW_ONLY
    hint: str = ""
    placeholder: str = ""
    choices: Sequence[tuple[str, str]] = ()  # a value and its label; for text, only suggestions
    required: bool = False

    def parse(self, text: str) -> Any:
        match self.kind:
            case "text":
                return text
            case "flag":
                return text.lower() not in ("0", "false", "no", "off")
            case "choice" if text in dict(self.choices):
                return text
            case "choice":
                raise InputError(f'"{text[:60]}" is not one of the choices. Pick one from the list.')
            case "fraction" if text.endswith("%"):
                # In decimal, so that 4.1% is the very number that 0.041 is.
                return float(Decimal(repr(parse_number(text[:-1], self.label))) / 100)
        number = parse_number(text, self.label, whole=self.kind == "count")
        return int(number) if self.kind == "count" and number.is_integer() and number < 1e15 else number


@dataclass(frozen=True)
class Group:
    """Fields that fold away together."""

    title: str
    fields: Sequence[Field]


class Form:
    def __init__(self, typed: Mapping[str, str], *, row: int | None = None) -> None:
        self.typed = dict(typed)
        self.errors: dict[str, str] = {}  # by field; under "" for one that no field is to blame for
        self._row = row  # where the same fields come once an arm

    def id(self, field: Field) -> str:
        return field.name if self._row is None else f"{field.name}-{self._row}"

    def text(self, field: Field) -> str:
        return self.typed.get(field.name, "")

    def uses(self, fields: Sequence[Field]) -> bool:
        return any(self.text(field).strip() or field.name in self.errors for field in fields)

    def tab(self, name: str, tabs: Collection[str]) -> str:
        """Which of a page's tabs is open: the first, unless the address names another."""
        chosen = self.typed.get(name) or next(iter(tabs))
        if chosen not in tabs:
            raise HTTPException(404, f'there is no {name} "{chosen[:60]}". Choose from {", ".join(tabs)}.')
        return chosen

    def read(self, fields: Sequence[Field]) -> dict[str, Any]:
        """The values of the fields that are filled in. One that cannot be read gets its message."""
        values = {}
        for field in fields:
            text = self.text(field) if field.kind == "choice" else self.text(field).strip()
            with self.blaming([field], default=field.name):
                if text:
                    values[field.name] = field.parse(text)
                elif field.required:
                    raise InputError("choose one." if field.choices else f"fill in “{field.label}”.")
        return values

    @contextmanager
    def blaming(self, fields: Sequence[Field], *, default: str = "") -> Iterator[None]:
        """Catch an `InputError`, and put it beside the first of `fields` that its message names."""
        try:
            yield
        except InputError as error:
            labels = {field.name: field.label for field in fields}
            words = map(str.lower, re.findall(r"[A-Z]?[a-z_]+", _USERS_TEXT.sub("", str(error))))
            message = re.sub(
                r'"[^"]*"|\b[a-z]+_[a-z_]+\b',
                lambda word: f"“{labels[word[0]]}”" if word[0] in labels else word[0],
                for_forms(str(error)),
            )
            self.errors.setdefault(next((word for word in words if word in labels), default), message)

"""A form as it was typed, and what is wrong with each of its fields."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, MISSING, dataclass, replace
from typing import Any, Literal

from starlette.exceptions import HTTPException

from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.core.formats import level
from liftwise.core.messages import spelled
from liftwise.core.options import Declared, Read, declared
from liftwise.web.wording import as_field


@dataclass(frozen=True)
class Field:
    name: str  # as in the Python API, and so in its errors
    label: str
    kind: Literal["number", "count", "text", "flag", "choice"] = "text"
    _: KW_ONLY
    read: Read | None = None
    hint: str = ""
    placeholder: str = ""
    choices: Sequence[tuple[str, str]] = ()  # a value and its label; for text, only suggestions
    required: bool = False

    @classmethod
    def of(cls, option: Declared, **changes: Any) -> "Field":
        unset = option.default in (None, MISSING, "", 0)
        field = cls(
            option.name,
            option.label,
            "flag" if option.is_flag else _KINDS.get(option.read, "number"),
            read=option.read,
            hint=option.help,
            placeholder=""
            if unset
            else level(option.default)
            if option.read is grammar.fraction
            else option.default,
            required=option.default is MISSING,
        )
        return replace(field, **changes)

    def parse(self, text: str) -> Any:
        if self.kind == "flag":
            return text.lower() not in ("0", "false", "no", "off")
        if self.kind == "choice" and text not in dict(self.choices):
            raise InputError(f'"{text[:60]}" is not one of the choices. Pick one from the list.')
        return self.read(text, self.label) if self.read else text


_KINDS: dict[Any, Any] = {None: "text", grammar.split: "text", grammar.quantity: "count"}


def fields_of(holder: type, **changes: Any) -> dict[str, Field]:
    """A field for each option of a dataclass, by name."""
    return {each.name: Field.of(each, **changes) for each in declared(holder)}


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
                    raise InputError("Choose one." if field.choices else f"Fill in “{field.label}”.")
        return values

    @contextmanager
    def blaming(self, fields: Sequence[Field], *, default: str = "") -> Iterator[None]:
        """Catch an `InputError`, and put it beside its field if that is one of `fields`."""
        try:
            yield
        except InputError as error:
            name = next((field.name for field in fields if field.name == error.field), default)
            self.errors.setdefault(name, spelled(error.message, as_field))

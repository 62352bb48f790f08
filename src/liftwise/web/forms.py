"""A form as it was typed, and what is wrong with each of its fields."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, MISSING, dataclass, replace
from typing import Any, Literal

from starlette.exceptions import HTTPException

from liftwise.core import grammar
from liftwise.core.errors import InputError
from liftwise.core.formats import level
from liftwise.core.messages import Spelling, spelled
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
    suffix: str = ""  # tells it from its namesakes, as where each column of a file has one

    @classmethod
    def of(cls, option: Declared, **changes: Any) -> "Field":
        unset = option.default in (None, MISSING, "", 0, ())
        shown: Any = level if option.read is grammar.fraction else str
        field = cls(
            option.name,
            option.label,
            "flag" if option.is_flag else _KINDS.get(option.read, "number"),
            read=option.read,
            hint=option.help,
            placeholder="" if unset else shown(option.default),
            required=option.default is MISSING,
        )
        if option.is_flag and option.default is None:  # a box could not say both "no" and "you tell"
            field = replace(field, kind="choice", choices=_YES_OR_NO, read=lambda text, _: text == "yes")
        return replace(field, **changes)

    @property
    def key(self) -> str:
        """Its name in the form."""
        return self.name + self.suffix

    def parse(self, text: str) -> Any:
        if self.kind == "flag":
            return text.lower() not in ("0", "false", "no", "off")
        if self.kind == "choice" and text not in dict(self.choices):
            raise InputError(f'"{text[:60]}" is not one of the choices. Pick one from the list.')
        return self.read(text, self.label) if self.read else text


_YES_OR_NO = [("", "detect"), ("yes", "yes"), ("no", "no")]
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
    def __init__(
        self, typed: Mapping[str, str], *, row: int | None = None, spelling: Spelling = as_field
    ) -> None:
        self.typed = dict(typed)
        self.errors: dict[str, str] = {}  # by field; under "" for one that no field is to blame for
        self._row = row  # where the same fields come once an arm
        self._spelling = spelling

    def id(self, field: Field) -> str:
        return field.key if self._row is None else f"{field.key}-{self._row}"

    def text(self, field: Field) -> str:
        return self.typed.get(field.key, "")

    def uses(self, fields: Sequence[Field]) -> bool:
        return any(self.text(field).strip() or field.key in self.errors for field in fields)

    def filled(self, fields: Sequence[Field]) -> dict[str, str]:
        """What was typed into these, for a link."""
        return {field.key: self.text(field) for field in fields if self.text(field)}

    def faults(self, fields: Sequence[Field]) -> list[tuple[str, str]]:
        """The id and the label of each of these that has a message."""
        arm = "" if self._row is None else f" of arm {self._row}"
        return [(self.id(field), field.label + arm) for field in fields if field.key in self.errors]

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
            with self.blaming([field], default=field.key):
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
            name = next((field.key for field in fields if field.name == error.field), default)
            self.errors.setdefault(name, spelled(error.message, self._spelling))

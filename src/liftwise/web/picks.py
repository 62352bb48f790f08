"""One column of an upload: what it is to be used as, and the options of that kind of metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from liftwise.core.options import declared
from liftwise.metrics import KINDS, PLAIN
from liftwise.metrics.metric import BOUNDS, Metric
from liftwise.sources.preview import ColumnPreview
from liftwise.web.forms import Field, Form

SEGMENTS = "by"
_KINDS = {name: kind for name, kind in KINDS.items() if not kind.needs_events}
_USES = [("", "skip"), *((name, kind.title.lower()) for name, kind in _KINDS.items()), (SEGMENTS, "segments")]
_COLUMNS = ("denominator", "sd", "buyers", "per", "covariate")  # the options whose value is another column
_NOT_OFFERED = ("event", "table", "prior")
_NOT_FOR_TOTALS = ("where", "per", "covariate", "mean", "window", "success", *BOUNDS)
_IN_SIGHT = ("q", "lower_is_better", "margin")


def key_of(name: str) -> str:
    """A column's name as a form carries it. A browser would change the line breaks in the name itself."""
    return name if name.isprintable() else quote(name)


def column_field(field: Field, columns: Sequence[ColumnPreview]) -> Field:
    """`field` as a choice among columns."""
    names = {key_of(column.name): column.name for column in columns}
    choices = [(key, " ".join(name.split())) for key, name in names.items()]
    unchosen = ("", "choose" if field.required else "none")
    return replace(field, kind="choice", choices=[unchosen, *choices], read=lambda key, _: names[key])


@dataclass(frozen=True)
class Pick:
    column: ColumnPreview
    use: Field
    kind: str | None  # of metric, if it is used as one
    fields: Sequence[Field]

    @classmethod
    def of(cls, column: ColumnPreview, form: Form, columns: Sequence[ColumnPreview]) -> "Pick":
        use = use_field(column)
        if (kind := form.text(use)) not in _KINDS:
            return cls(column, use, None, [])
        fields = _fields(_KINDS[kind].metric, totals=bool(form.typed.get("count")))
        fields = [column_field(each, columns) if each.name.endswith(_COLUMNS) else each for each in fields]
        return cls(column, use, kind, [replace(field, suffix=use.suffix) for field in fields])

    @property
    def key(self) -> str:
        return key_of(self.column.name)

    @property
    def in_sight(self) -> list[Field]:
        return [field for field in self.fields if field.required or field.name in _IN_SIGHT]

    @property
    def folded(self) -> list[Field]:
        return [field for field in self.fields if field not in self.in_sight]

    def metric(self, form: Form) -> Metric | None:
        """None if it is not one, or once each of its faults has a message."""
        given = form.read([self.use, *self.fields])
        if self.kind is None or form.faults([self.use, *self.fields]):
            return None
        holder: Any = _KINDS[self.kind].metric
        given[_own_option(holder)] = self.column.name
        del given[self.use.name]
        with form.blaming(self.fields, default=self.use.key):
            for part in holder.parts:
                keys = {name: f"{part}_{name}" for name in PLAIN.metric.for_totals}
                own = {name: given.pop(key) for name, key in keys.items() if key in given}
                given[part] = PLAIN.metric(given[part], **own) if own else given[part]  # type: ignore[call-arg]
            metric: Metric = holder(**given)
            return metric
        return None


def use_field(column: ColumnPreview) -> Field:
    uses = _USES if column.looks != "time" else [_USES[0], _USES[-1]]
    return Field("use", "Use as", "choice", choices=uses, suffix=f"-{quote(column.name, safe='')}")


def _own_option(holder: type[Metric]) -> str:
    """The option that the picked column itself fills."""
    return holder.parts[0] if holder.parts else "column"


def _fields(holder: type[Metric], *, totals: bool) -> list[Field]:
    unsuited = _NOT_FOR_TOTALS if totals else (*holder.for_totals, "correlation")
    options = declared(holder, without=(_own_option(holder), *_NOT_OFFERED, *holder.refuses, *unsuited))
    fields = [Field.of(each) for each in options]
    if not totals:
        return fields
    fields = [replace(each, required=True) if each.name in holder.for_totals[:1] else each for each in fields]
    of_side = [each for each in declared(PLAIN.metric) if each.name in PLAIN.metric.for_totals]
    return fields + [
        Field.of(each, name=f"{part}_{each.name}", label=f"{each.label} of the {part}", required=True)
        for part in holder.parts
        for each in of_side
    ]

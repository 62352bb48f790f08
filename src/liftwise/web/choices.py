"""What an upload's form asks about its columns: guessed at first, then kept, and read into an analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from liftwise.core.errors import InputError
from liftwise.scan.study import Rows, Scope
from liftwise.sources.preview import Preview
from liftwise.web import options
from liftwise.web.forms import Field, Form, Group, fields_of
from liftwise.web.guesses import guess
from liftwise.web.picks import SEGMENTS, Pick, column_field, key_of, use_field

_ROLES = ("arm", "unit", "count", "time", "test")
_OF_ROWS = fields_of(Rows)
_ROW_OPTIONS = [field for name, field in _OF_ROWS.items() if name not in _ROLES]
_SCOPE = [*fields_of(Scope).values()]
_CONTROL, *_TERMS = options.TERMS.values()
_ANY_FILES = (options.STAKES, options.RULE)  # choices that do not depend on the columns
GROUPS = (
    Group("Which rows count", [*_ROW_OPTIONS, *_SCOPE]),
    *_ANY_FILES,
    Group("Split and intervals", _TERMS),
)


@dataclass(frozen=True)
class Choices:
    form: Form
    roles: Sequence[Field]
    picks: Sequence[Pick]
    are_guesses: bool

    @classmethod
    def of(cls, form: Form, seen: Preview, *, keep: Sequence[Field]) -> "Choices":
        """The form's choices if they were made for columns like these. If not, guesses and `keep`."""
        guessed, uses = guess(seen), {column.name: use_field(column) for column in seen.columns}
        known = [name for name, use in uses.items() if use.key in form.typed]
        are_guesses = not any(form.text(uses[name]) for name in known) and len(known) < len(uses)
        if are_guesses:
            form.typed = form.filled([*keep, *(field for group in _ANY_FILES for field in group.fields)])
            form.typed |= {role: key_of(name) for role, name in guessed.roles.items()}
            form.typed |= {uses[name].key: kind for name, kind in guessed.metrics.items()}
            form.typed["primary"] = key_of(next(iter(guessed.metrics), ""))
        elif len(known) < len(uses) and form.typed.get("step") == "columns" and not form.typed.get("arm"):
            form.typed["arm"] = key_of(guessed.roles.get("arm", ""))  # new files or sheets may answer that
        arm, *others = (column_field(_OF_ROWS[name], seen.columns) for name in _ROLES)
        arms = next((c.examples for c in seen.columns if key_of(c.name) == form.text(arm)), ())
        control = replace(_CONTROL, choices=[(name, name) for name in arms])
        place = {name: at for at, name in enumerate(guessed.metrics)}
        likeliest_first = sorted(seen.columns, key=lambda column: place.get(column.name, len(place)))
        picks = [Pick.of(column, form, seen.columns) for column in likeliest_first]
        return cls(form, [arm, control, *others], picks, are_guesses)

    @property
    def fields(self) -> list[Field]:
        of_picks = (field for pick in self.picks for field in (pick.use, *pick.fields))
        return [*self.roles, *of_picks, *(field for group in GROUPS for field in group.fields)]

    @property
    def lost(self) -> list[str]:
        """The columns that were in use in an earlier copy of the file, and are not in this one."""
        here = {pick.use.key for pick in self.picks}
        uses = (key for key, text in self.form.typed.items() if key.startswith("use-") and text)
        return [unquote(key.removeprefix("use-")) for key in uses if key not in here]

    def keywords(self) -> dict[str, Any] | None:
        """For `Received.analyze`. None once every fault has its message."""
        form = self.form
        keywords = form.read([*self.roles, *_ROW_OPTIONS]) | options.read_options(form)
        if not form.text(self.roles[0]):
            form.errors["arm"] = "Which column says which arm each row was in? Or choose one file an arm."
        with form.blaming(_SCOPE):
            keywords["scope"] = Scope(**form.read(_SCOPE))
        # The deciding metric goes first. Without a choice, the first listed decides.
        ordered = sorted(self.picks, key=lambda pick: pick.key != form.typed.get("primary"))
        keywords["metrics"] = [metric for pick in ordered if (metric := pick.metric(form))]
        keywords["by"] = [pick.column.name for pick in self.picks if form.text(pick.use) == SEGMENTS]
        with form.blaming([]):
            if not (keywords["metrics"] or form.errors):
                raise InputError("Use at least one column as a metric.")
        return None if form.errors else keywords

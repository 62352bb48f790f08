"""Flags from the options that dataclasses declare, and options in messages as flags."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass
from typing import Annotated, Any, ClassVar, TypeVar, cast

from cyclopts import Group, Parameter

from liftwise.core.messages import Name, Option
from liftwise.core.options import Declared

# Where a flag is not named after its option.
RENAMED = {
    "metric.margin": "guardrail",
    "metric.value": "worth",
    "metric.lower_is_better": "lower",
    "metric.window": "metric_window",
    "metric.table": "metric_table",
    "events.id": "event_id",
    "events.name": "event_name",
    "events.time": "event_time",
    "events.where": "event_where",
}
_OPPOSITES = {
    "day_first": "--month-first",
    "running": "--not-running",
    "blanks_are_zero": "--blanks-are-unknown",
}
_NOT_KEYS = ("full", "version", "dialect", "ship", "keep_control", "baseline", "lift", "plan.final")


def flag(name: str) -> str:
    return "--" + RENAMED.get(name, name.rpartition(".")[2]).replace("_", "-")


def as_flag(option: Option) -> str:
    if isinstance(option, Name):
        return option.name
    if option.value is False:
        return _OPPOSITES.get(option.name, f"no {flag(option.name)}")
    bare = option.value is None or option.value is True
    return flag(option.name) if bare else f"{flag(option.name)} {shlex.quote(option.typed)}"


def beside_a_file(option: Option) -> str:
    """An experiment file says nearly everything for itself, and its commands refuse most flags."""
    from liftwise.reporting.keys import as_key  # which --help need not load

    return as_flag(option) if option.name in _NOT_KEYS else as_key(option)


@dataclass(frozen=True, kw_only=True)
class Flags:
    """A group of flags. One that was not typed is None."""

    options: ClassVar[list[Declared]] = []

    def typed(self) -> dict[str, Any]:
        """The options that were given, by name."""
        texts = ((each, getattr(self, each.name)) for each in self.options)
        return {each.name: each.parse(text, flag(each.name)) for each, text in texts if text is not None}


_Group = TypeVar("_Group", bound=type[Flags])


def flags(title: str, place: float, options: Iterable[Declared] = ()) -> Callable[[_Group], _Group]:
    """Makes a class a group of flags: one for each of `options`, and then its own fields."""

    def decorate(group: _Group) -> _Group:
        group.options, hints = list(options), {}
        for each in group.options:
            unset = each.default in (None, MISSING, "", 0)
            parameter = Parameter(
                help=each.help if unset else f"{each.help} {each.default} by default.",
                negative=_OPPOSITES.get(each.name, ()),
                allow_leading_hyphen=each.read is not None,
                metavar="VALUE",
            )
            hints[each.name] = Annotated[(bool if each.is_flag else str) | None, parameter]
            setattr(group, each.name, None)
        group.__annotations__ = hints | group.__annotations__
        settings = Parameter(name="*", group=Group(title, sort_key=place), show_default=False)
        return cast(_Group, settings(dataclass(frozen=True, kw_only=True)(group)))

    return decorate

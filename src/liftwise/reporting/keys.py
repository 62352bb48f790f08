"""How a message names an option to someone who can only set it in an experiment file."""

import json

from liftwise.core.messages import Name, Option
from liftwise.core.options import declared
from liftwise.decisions.rule import Rule, Stakes
from liftwise.sources import File

_TABLES = {Rule: "under [rule]", Stakes: "under [stakes]", File: "in its source's read"}
_PLACES = {each.name: place for holder, place in _TABLES.items() for each in declared(holder)}
_RENAMED = {"by": "segments", "query": "source", "table": "source"}


def as_key(option: Option) -> str:
    if isinstance(option, Name):
        return str(option)
    if option.name == "control":
        return "the first arm of a version's split"
    key = _RENAMED.get(option.name, option.name.rpartition(".")[2])
    given = [option.value] if option.name == "by" else option.value
    value = "" if option.value is None else f" = {json.dumps(given, ensure_ascii=False)}"
    place = f" {_PLACES[option.name]}" if option.name in _PLACES else ""
    return f"“{key}{value}”{place} in the experiment file"

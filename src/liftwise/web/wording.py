"""The library's messages, fit for a page: they point to fields and not to flags, and name no folder."""

import os
import re

from liftwise.api.compare import Terms
from liftwise.core.messages import Option
from liftwise.core.options import declared
from liftwise.decisions.rule import Rule, Stakes
from liftwise.planning.scenario import Baseline, Design, Effect, Goal
from liftwise.scan.study import Rows
from liftwise.sources import File

_HOLDERS = Baseline, Effect, Goal, Design, File, Rows, Terms, Rule, Stakes
LABELS = {each.name: each.label for holder in _HOLDERS for each in declared(holder)}
LABELS |= {"baseline": LABELS["mean"], "plan.final": "Look only once"}


def as_field(option: Option) -> str:
    if option.name not in LABELS:
        return str(option)
    label = f"“{LABELS[option.name]}”"
    if isinstance(option.value, bool):
        return f"{label} {'ticked' if option.value else 'off'}"
    return label if option.value is None else f"{option.typed} under {label}"


def without_folders(message: str, *folders: object) -> str:
    """With each path in or under one of `folders` cut down to its file's name."""
    for folder in sorted(map(str, folders), key=len, reverse=True):
        if os.sep in folder.rstrip(os.sep):  # the root would match every slash
            message = re.sub(rf"{re.escape(folder)}(?:[/\\][^\s/\\]+)*[/\\]", "", message)
    return message

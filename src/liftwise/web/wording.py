"""The library's messages, fit for a page: they point to fields and not to flags, and name no folder."""

import os
import re
from collections.abc import Callable, Sequence

from liftwise.reporting.blocks import visible
from liftwise.results.exports import Record

_FLAGS = {
    r"say so with --final \(final=True in Python\)|use --final": "tick “The test has ended”",
    r"with --tolerance \(tolerance= in Python\)": "under “Tolerance”",
    r"with --control": "under “Control”",
    r"with --value": "under “Value”",
    r"declare them: --split '?(.+?)'? on the command .+ in Python": r"type \1 under “Planned split”",
    r"Declare the split too, as --split \S+": "Keep the split that the link below fills in,",
    r"use --split any": "type any there",
    r"plan with --final": "tick “Look only once”",
    r"Pass --horizon .+? from": "Judge it by the rule linked below from",
    r"at the end, with --final( --\w+ \S+\d)*": "at the end, by the rule linked below",
    r" \(--encoding\)": "",
    r'with sheet=NAME \(--sheet\), or all with sheet="\*"': "under “Sheet”, or all with *",
    r': decimal="\." or decimal="," \(--decimal\)': " under “Decimal mark”",
    r": day_first=True or day_first=False \(--day-first, --month-first\)": " under “Dates”",
}


def for_forms(message: str) -> str:
    for flag, field in _FLAGS.items() if "--" in message else ():
        message = re.sub(flag, field, message)
    return message


def reworded(records: Sequence[Record], reword: Callable[[str], str]) -> list[Record]:
    """The records, with `reword` applied to the verdict's and the checks' sentences."""

    def changed(part: Record, *keys: str) -> Record:
        return part | {key: reword(part[key]) for key in keys if part[key]}

    return [
        record
        | {
            "verdict": changed(record["verdict"], "reason", "advice"),
            "checks": [changed(check, "message") for check in record["checks"]],
        }
        for record in records
    ]


def without_folders(message: str, *folders: object) -> str:
    """With each path in or under one of `folders` cut down to its file's name."""
    for folder in sorted(map(str, folders), key=len, reverse=True):
        if os.sep in folder.rstrip(os.sep):  # the root would match every slash
            message = re.sub(rf"{re.escape(folder)}(?:[/\\][^\s/\\]+)*[/\\]", "", message)
    return message


def sentence(message: str) -> str:
    """With a capital, unless it opens with the name of a file or a key."""
    return visible(message[:1].upper() + message[1:] if re.match(r"[a-z]+[ ,]", message) else message)
